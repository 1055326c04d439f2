"""The file of `--resume`, which keeps the result of each seed as it finishes."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike
from absel_verify.version import __version__

STORE_FORMAT = 1
_STORE_MARK = int.from_bytes(b"absl")


def as_json(item: Any) -> str:
    def unwrap(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise TypeError(f"a {type(value).__name__} is not JSON data")

    return json.dumps(item, default=unwrap)


@contextmanager
def opened(path: PathLike | None) -> Iterator[sqlite3.Connection]:
    """An SQLite file in which each statement commits, so a kill loses no finished seed."""
    place = Place(str(path))
    fix = "Give --resume a new file, or one that an earlier run wrote."
    try:
        if path is not None:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write it ({error.strerror})", fix, place) from None
    target = ":memory:" if path is None else Path(path).absolute()
    try:
        with closing(sqlite3.connect(target, isolation_level=None)) as store:
            store.execute("BEGIN IMMEDIATE")
            if not store.execute("SELECT 1 FROM sqlite_master").fetchone():
                if path is not None and Path(path).stat().st_size == 1:
                    # SQLite takes a file of one byte for an empty one.
                    raise InputError("the file is not a store of finished seeds", fix, place)
                store.execute(f"PRAGMA application_id = {_STORE_MARK}")
                store.execute(f"PRAGMA user_version = {STORE_FORMAT}")
                store.execute("CREATE TABLE works (name TEXT PRIMARY KEY, inputs TEXT)")
                store.execute(
                    "CREATE TABLE results"
                    " (name TEXT, seed TEXT, result TEXT, PRIMARY KEY (name, seed))"
                )
            store.execute("COMMIT")
            if store.execute("PRAGMA application_id").fetchone()[0] != _STORE_MARK:
                raise InputError("the file is not a store of finished seeds", fix, place)
            if (found := store.execute("PRAGMA user_version").fetchone()[0]) != STORE_FORMAT:
                cause = f"the store has format {found}, and this version reads {STORE_FORMAT}"
                raise InputError(cause, "Give --resume a new file.", place)
            yield store
    except sqlite3.DatabaseError as error:
        raise InputError(f"cannot keep finished seeds in it ({error})", fix, place) from None


def claim(
    store: sqlite3.Connection, name: str, inputs: Any, path: PathLike | None
) -> dict[int, Any]:
    """The stored results of this work, by seed."""
    named = inputs if isinstance(inputs, dict) else {"inputs": inputs}
    ours = json.loads(as_json({**named, "absel-verify version": __version__}))
    store.execute("INSERT OR IGNORE INTO works VALUES (?, ?)", (name, as_json(ours)))
    [text] = store.execute("SELECT inputs FROM works WHERE name = ?", (name,)).fetchone()
    rows = store.execute("SELECT seed, result FROM results WHERE name = ?", (name,))
    try:
        theirs, results = dict(json.loads(text)), {int(k): json.loads(held) for k, held in rows}
    except (TypeError, ValueError):
        raise sqlite3.DataError("a row is damaged") from None
    # Compared as text, because NaN does not equal itself.
    if changed := [
        key
        for key in ours | theirs
        if json.dumps(ours.get(key), sort_keys=True) != json.dumps(theirs.get(key), sort_keys=True)
    ]:
        raise InputError(
            f"its results for '{name}' come from other work (it differs in: {', '.join(changed)})",
            "Repeat the earlier command, or give --resume a new file.",
            Place(str(path)),
        )
    return results


def keep(store: sqlite3.Connection, name: str, seed: int, result: str) -> None:
    store.execute("REPLACE INTO results VALUES (?, ?, ?)", (name, str(seed), result))
