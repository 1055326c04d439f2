"""Logs held as named arrays: a dict, an .npz or HDF5 file, or a Minari dataset."""

from __future__ import annotations

import importlib
import math
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.files import PathLike
from absel_verify.core.results import listed
from absel_verify.logs.data.columns import Array
from absel_verify.logs.data.table import MAX_COLUMNS, RawTable, frame_table, too_wide, unused_name

MINARI_PREFIX = "minari:"

_OBSERVATIONS, _NEXT = "observations", "next_observations"
# D4RL's names first, then Minari's and others in common use.
_ROLE_ARRAYS = {
    "action": ("actions", "action"),
    "reward": ("rewards", "reward"),
    "terminated": ("terminals", "terminations", "terminated", "dones"),
    "truncated": ("timeouts", "truncations", "truncated"),
    "episode": ("episode", "episodes", "episode_ids"),
    "step": ("step",),
}


def _library(name: str, what: str, source: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        fix = "Install it with: pip install 'absel-verify[minari]'"
        raise InputError(f"reading {what} needs {name}", fix, Place(source)) from None


def read_npz(path: PathLike, named: Mapping[str, str], ignore: Sequence[str]) -> RawTable:
    try:
        with open(path, "rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
            return array_table(arrays, str(path), named, ignore)
    except (OSError, zipfile.BadZipFile) as error:
        cause = f"cannot read it as NumPy arrays ({error})"
        raise InputError(cause, "Save it with numpy.savez.", Place(str(path))) from None


def read_hdf5(path: PathLike, named: Mapping[str, str], ignore: Sequence[str]) -> RawTable:
    h5py, place = _library("h5py", "HDF5", str(path)), Place(str(path))
    try:
        with h5py.File(os.fspath(path), "r") as arrays:
            if "episode_0" in arrays and _OBSERVATIONS not in arrays:
                fix = "Give the folder that holds it, or minari:ID."
                raise InputError("this is one file of a Minari dataset", fix, place)
            return array_table(arrays, str(path), named, ignore)
    except OSError as error:
        raise InputError(f"cannot read it as HDF5 ({error})", "Check the file.", place) from None


def minari_folder(path: PathLike) -> str | None:
    """The folder that Minari reads, if `path` is that or the dataset's own."""
    folders = (os.path.join(path, "data"), os.fspath(path))
    return next((one for one in folders if os.path.isfile(f"{one}/metadata.json")), None)


def read_minari(source: PathLike, named: Mapping[str, str], ignore: Sequence[str]) -> RawTable:
    """`source` is a folder, or minari:ID of a dataset on this machine. Nothing is downloaded."""
    name = str(source)
    minari, identifier = _library("minari", "a Minari dataset", name), name[len(MINARI_PREFIX) :]
    folder = minari_folder(source)
    try:
        dataset = minari.MinariDataset(folder) if folder else minari.load_dataset(identifier)
        episodes = list(dataset.iterate_episodes())
    except Exception as error:  # a damaged dataset makes Minari raise anything
        if isinstance(error, FileNotFoundError) and not folder:
            fix = f"Fetch it with: minari download {identifier}"
            raise InputError("there is no such dataset on this machine", fix, Place(name)) from None
        cause = f"Minari cannot read it ({type(error).__name__}: {str(error).rstrip('.')})"
        raise InputError(cause, "Check it with minari.load_dataset.", Place(name)) from None
    if not episodes:
        raise InputError("the dataset has no episodes", place=Place(name))
    lengths = [len(episode) for episode in episodes]
    arrays = {
        key: _joined([getattr(episode, key) for episode in episodes], lengths)
        for key in (_OBSERVATIONS, "actions", "rewards", "terminations", "truncations")
    }
    arrays["episode"] = np.repeat(np.arange(len(episodes)), lengths)
    return array_table(arrays, name, named, ignore)


def _joined(parts: Sequence[Any], lengths: Sequence[int]) -> Any:
    """The episodes' nested arrays end to end, less the observation after each one's last step."""
    if isinstance(parts[0], Mapping | tuple):
        keys = parts[0] if isinstance(parts[0], Mapping) else range(len(parts[0]))
        return {key: _joined([part[key] for part in parts], lengths) for key in keys}
    return np.concatenate([part[:length] for part, length in zip(parts, lengths, strict=True)])


def array_table(
    arrays: Mapping[str, Any], name: str, named: Mapping[str, str], ignore: Sequence[str]
) -> RawTable:
    """`named` maps roles to the arrays that play them, where the user said so.

    With `observations`, those are the features. Without, every array is a column.
    """
    roles = {
        key: role
        for role, usual in _ROLE_ARRAYS.items()
        if role not in named and (key := next((key for key in usual if key in arrays), None))
    }
    keys = [key for key in arrays if key != _NEXT and key not in ignore]
    unread = []
    if _OBSERVATIONS in arrays:
        asked = {part.strip() for names in named.values() for part in names.split(",")}
        unread = [key for key in keys if key not in (_OBSERVATIONS, *roles, *asked)]
        keys = [key for key in keys if key not in unread]
    for role in ("action", "reward"):
        if role not in named and role not in roles.values():
            fix = f"{near_name(role + 's', arrays)} Name it with --{role}, or pass --{role} none."
            raise InputError(f"there is no array '{role}s'", fix.strip(), Place(name))
    columns: dict[str, Array] = {}
    families, taken = {}, {roles.get(key, key) for key in keys}
    for key in keys:
        stem = roles.get(key, str(key))
        parts = list(_columns(arrays, key, name))
        if not parts:
            raise InputError(f"array '{key}' has no columns", "Give it some.", Place(name))
        if len(parts) == 1 and key != _OBSERVATIONS:
            found = {stem: parts[0][1]}
        else:
            found = {unused_name(stem + (end or "_0"), taken): cells for end, cells in parts}
            families[stem] = tuple(found)
        if stem in _ROLE_ARRAYS and stem != "action" and len(parts) != 1:
            cause = f"array '{key}' has {len(parts):,} numbers a row"
            raise InputError(
                cause, "Give one a row, and one environment after another.", Place(name)
            )
        _refuse_other_lengths(found, key, columns, keys[0], name)
        columns |= found
    table = frame_table(pd.DataFrame(columns, copy=False), name)
    table.families.update(families)
    if unread:
        table.notes.append(f"These arrays were not read: {listed([*map(str, unread)])}.")
    if _NEXT in arrays and _OBSERVATIONS in keys and _NEXT not in ignore:
        following = [cells for _, cells in _columns(arrays, _NEXT, name)]
        _mark_breaks(table, [columns[member] for member in families[_OBSERVATIONS]], following)
    for ignored in ignore:
        if ignored not in arrays:
            table.leave_out(ignored)
    return table


def _columns(holder: Any, key: Any, source: str, path: str = "") -> Iterator[tuple[str, Array]]:
    """The columns of `holder[key]`, which may be nested, each with the ending of its name."""
    path = f"{path}/{key}" if path else str(key)
    try:
        item = holder[key]
        is_nested = isinstance(item, Mapping) or (
            isinstance(item, tuple) and all(isinstance(part, np.ndarray | Mapping) for part in item)
        )
        if not is_nested and math.prod(getattr(item, "shape", ())[1:]) > MAX_COLUMNS:
            raise too_wide(source)
        cells = None if is_nested else np.asarray(item)
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        cause = f"cannot read array '{path}' ({str(error).rstrip('.')})"
        raise InputError(cause, "Give plain numbers, as many on each row.", Place(source)) from None
    if cells is None:
        for inner in item if isinstance(item, Mapping) else range(len(item)):
            yield from (
                (f"_{inner}{end}", part) for end, part in _columns(item, inner, source, path)
            )
        return
    if not cells.ndim or cells.dtype.kind in "cV":
        what = f"holds {cells.dtype}" if cells.ndim else "is a single value"
        raise InputError(
            f"array '{path}' {what}", "Give plain numbers, a row a step.", Place(source)
        )
    cells = cells.astype(cells.dtype.newbyteorder("="), copy=False)
    if cells.ndim == 1:
        yield "", cells
    else:
        flat = cells.reshape(len(cells), math.prod(cells.shape[1:]))
        yield from ((f"_{k}", column) for k, column in enumerate(flat.T))


def _refuse_other_lengths(
    found: Mapping[str, Array], key: str, earlier: Mapping[str, Array], first: str, source: str
) -> None:
    rows = len(next(iter((earlier or found).values()), ()))
    for cells in found.values():
        if len(cells) != rows:
            cause = f"array '{key}' has {len(cells):,} rows and '{first}' has {rows:,}"
            fix = "Give each one row a step, without the observation after the last step."
            raise InputError(cause, fix, Place(source))


def _mark_breaks(table: RawTable, observed: Sequence[Array], following: Sequence[Array]) -> None:
    """Where the next row does not show a row's next observation, the history breaks."""
    place, rows = Place(table.name), len(observed[0])
    if len(following) != len(observed) or any(len(cells) != rows for cells in following):
        cause = f"array '{_NEXT}' has another shape than '{_OBSERVATIONS}'"
        raise InputError(cause, "Give them one shape, or leave it out with --ignore.", place)
    if "step" in table.columns or "episode" in table.columns:
        return
    broken = np.zeros(max(rows - 1, 0), bool)
    for now, then in zip(observed, following, strict=True):
        if now.dtype.kind == "f" and then.dtype.kind == "f":
            broken |= ~np.isclose(now[1:], then[:-1], rtol=1e-5, atol=0, equal_nan=True)
        else:
            broken |= now[1:] != then[:-1]
    marked = np.zeros(rows, bool)
    for role in ("terminated", "truncated"):
        marked |= np.asarray(table.columns.get(role, 0) == 1)
    unmarked = broken & ~marked[:-1]
    if 2 * unmarked.sum() > (~marked[:-1]).sum():
        cause = f"on most rows '{_NEXT}' is not the next row of '{_OBSERVATIONS}'"
        fix = "Give the steps in the order of time, and one environment after another."
        raise InputError(cause, fix, place)
    if unmarked.any():
        table.columns["truncated"] = (marked | np.append(unmarked, False)).astype(np.int8)
        table.notes.append(
            f"{unmarked.sum():,} rows count as the end of an episode, because their '{_NEXT}' "
            "is not the next row."
        )
