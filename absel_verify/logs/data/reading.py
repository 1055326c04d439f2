"""From whatever a user names as a log to a `Log`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable

import pandas as pd

from absel_verify.core.defaults import REQUIRED, ROLES
from absel_verify.core.delimited import MissingColumn, rereadable
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.files import PathLike
from absel_verify.core.progress import announce
from absel_verify.formats.sources import is_simulator
from absel_verify.logs.data import readers
from absel_verify.logs.data.arrays import array_table, episodes_table
from absel_verify.logs.data.log import Log, log_of
from absel_verify.logs.data.roles import NO_COLUMN, missing_role
from absel_verify.logs.data.table import RawTable, Request, frame_table
from absel_verify.logs.data.writers import PARQUET_SUFFIXES


@runtime_checkable
class Buffer(Protocol):
    """Holds its arrays as attributes, as the buffers of Stable-Baselines3 do."""

    observations: object
    actions: object


@runtime_checkable
class MinariDataset(Protocol):
    def iterate_episodes(self) -> Sequence[object]: ...


LogLike: TypeAlias = (
    pd.DataFrame | Mapping[str, object] | Sequence[object] | Buffer | MinariDataset | PathLike
)
"""A DataFrame, a dict of arrays, a list of episodes, a buffer, a file or folder, or minari:ID."""

_READERS = {".npz": readers.read_npz, ".hdf5": readers.read_hdf5, ".h5": readers.read_hdf5}
_READERS |= dict.fromkeys(PARQUET_SUFFIXES, readers.read_parquet)
_READERS |= dict.fromkeys(readers.JSON_SUFFIXES, readers.read_json)
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".gz", ".zip", ".npy", ".pt", ".tfrecord")
_FORMATS_READ = (
    "Give a DataFrame, a dict of arrays, a Minari dataset, or a CSV, TSV, Parquet, JSON, .npz "
    "or .hdf5 file."
)


def read_log(
    source: LogLike, columns: Mapping[str, str] | None = None, ignore: Sequence[str] = ()
) -> Log:
    named = {role: _column_text(name) for role, name in (columns or {}).items()}
    for role in named.keys() - ROLES:
        raise InputError(f"a log has no '{role}' column to name", near_name(role, ROLES))
    request = Request(named, [ignore] if isinstance(ignore, str) else ignore)
    if not isinstance(source, str | os.PathLike):
        return log_of(_object_table(source, request), named)
    announce(f"reading {source}")
    with rereadable(source) as path:
        return log_of(_file_table(path, request), named)


def _column_text(name: object) -> str:
    """A role's columns as the command line spells them."""
    if isinstance(name, list | tuple):
        return ",".join(map(str, name))
    return NO_COLUMN if name is None else str(name)


def _object_table(source: object, request: Request) -> RawTable:
    if isinstance(source, pd.DataFrame):
        return frame_table(source, "DataFrame", request)
    if isinstance(source, Mapping):
        return array_table(source, "arrays", request)
    if isinstance(source, Buffer):
        return array_table(vars(source), type(source).__name__, request)
    if isinstance(source, MinariDataset):
        source = list(source.iterate_episodes())
    if isinstance(source, list | tuple):
        if all(isinstance(one, Mapping) for one in source):
            return readers.records_table(source, "records", request)
        if all(hasattr(one, "__dict__") for one in source):
            return episodes_table(map(vars, source), "episodes", request)
    raise InputError(f"a {type(source).__name__} is not a log", _FORMATS_READ)


def _file_table(path: PathLike, request: Request) -> RawTable:
    suffix, place = Path(path).suffix.lower(), Place(str(path))
    is_id = str(path).startswith(readers.MINARI_PREFIX) and not os.path.exists(path)
    if is_id or readers.minari_folder(path):
        return readers.read_minari(path, request)
    if not os.path.exists(path):
        if is_simulator(path):
            fix = "Write a log of it with `simulate` first."
            raise InputError("there is no such log", fix, place)
        folder = Path(path).parent
        nearby = sorted(map(str, folder.glob(f"*{suffix}"))) if folder.is_dir() else []
        raise InputError(
            "there is no such log", near_name(path, nearby) or "Check the path.", place
        )
    if os.path.isdir(path):
        return readers.read_folder(path, request)
    if suffix in _READERS:
        return _READERS[suffix](path, request)
    if suffix == ".pkl":
        fix = "Load it in Python, and pass the buffer or the list of episodes."
        raise InputError("a pickle can run code, so it is not opened", fix, place)
    if suffix in _OTHER_FORMATS:
        raise InputError(f"cannot read {suffix} files", _FORMATS_READ, place)
    return _delimited_table(path, request)


def _delimited_table(path: PathLike, request: Request) -> RawTable:
    """The header is found by the columns of the action and the reward."""
    names = (request.named.get(role, role) for role in REQUIRED)
    action, reward = ([] if name.lower() == NO_COLUMN else [name] for name in names)
    several = [part.strip() for name in action for part in name.split(",")]
    attempts = [[*acted, *reward] for acted in (several, action, [f"{k}_0" for k in action])]
    if "reward" not in request.named:
        attempts.append([*several, "episode_index", "frame_index"])  # LeRobot may have no reward
    errors = []
    for required in dict.fromkeys(map(tuple, attempts)):
        try:
            return readers.read_delimited(path, required, request)
        except MissingColumn as error:
            errors.append(error)
    first = next((error for error in errors if error.column in reward), errors[0])
    role = "reward" if first.column in reward else "action"
    raise missing_role(role, first.column, first.fix, first.place)
