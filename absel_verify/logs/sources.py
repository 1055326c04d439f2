"""From whatever a user names as a log, or as a simulator of one, to a `Log`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from absel_verify.core.argument_types import ModelLike
from absel_verify.core.defaults import DEFAULT_STEPS, REQUIRED
from absel_verify.core.delimited import MissingColumn, rereadable
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.files import PathLike
from absel_verify.core.progress import announce
from absel_verify.formats.sources import is_simulator, simulator_of
from absel_verify.logs.data import arrays, readers
from absel_verify.logs.data.log import NO_COLUMN, Log, log_of, missing_role, role_names
from absel_verify.logs.data.table import RawTable, frame_table
from absel_verify.logs.data.writers import PARQUET_SUFFIXES
from absel_verify.logs.simulate import LoggingPolicy, sample
from absel_verify.model.factored_mdp import Model

LogLike: TypeAlias = pd.DataFrame | Mapping[str, object] | PathLike
"""A DataFrame, a dict of arrays, a log file or folder, or minari:ID."""

_ARRAY_READERS = {".npz": arrays.read_npz, ".hdf5": arrays.read_hdf5, ".h5": arrays.read_hdf5}
_ROW_READERS = dict.fromkeys(PARQUET_SUFFIXES, readers.read_parquet)
_ROW_READERS |= dict.fromkeys((".jsonl", ".ndjson"), readers.read_json_lines)
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".gz", ".zip", ".npy", ".pkl", ".pt")
_FORMATS_READ = (
    "Give a DataFrame, a dict of arrays, a Minari dataset, or a CSV, TSV, Parquet, .jsonl, .npz "
    "or .hdf5 file."
)


def read_log(
    source: LogLike, columns: Mapping[str, str] | None = None, ignore: Sequence[str] = ()
) -> Log:
    ignore = [ignore] if isinstance(ignore, str) else ignore
    named = {role: _column_text(name) for role, name in (columns or {}).items()}
    role_names(named)
    if isinstance(source, pd.DataFrame):
        return log_of(frame_table(source, "DataFrame", ignore), named)
    if isinstance(source, Mapping):
        return log_of(arrays.array_table(source, "arrays", named, ignore), named)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a {type(source).__name__} is not a log", _FORMATS_READ)
    announce(f"reading {source}")
    with rereadable(source) as path:
        return log_of(_file_table(path, named, ignore), named)


def _column_text(name: object) -> str:
    """A role's columns as the command line spells them."""
    if isinstance(name, list | tuple):
        return ",".join(map(str, name))
    return NO_COLUMN if name is None else str(name)


def _file_table(path: PathLike, named: Mapping[str, str], ignore: Sequence[str]) -> RawTable:
    suffix, place = Path(path).suffix.lower(), Place(str(path))
    is_id = str(path).startswith(arrays.MINARI_PREFIX) and not os.path.exists(path)
    if is_id or arrays.minari_folder(path):
        return arrays.read_minari(path, named, ignore)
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
        return readers.read_parquet_folder(path, ignore)
    if suffix in _ARRAY_READERS:
        return _ARRAY_READERS[suffix](path, named, ignore)
    if suffix in _ROW_READERS:
        return _ROW_READERS[suffix](path, ignore)
    if suffix in _OTHER_FORMATS:
        raise InputError(f"cannot read {suffix} files", _FORMATS_READ, place)
    return _delimited_table(path, role_names(named), ignore)


def _delimited_table(path: PathLike, names: Mapping[str, str], ignore: Sequence[str]) -> RawTable:
    """The header is found by the columns of the action and the reward."""
    action, reward = (
        [] if names[role].lower() == NO_COLUMN else [names[role]] for role in REQUIRED
    )
    several = [part.strip() for name in action for part in name.split(",")]
    errors = []
    for acted in dict.fromkeys(map(tuple, (several, action, [f"{name}_0" for name in action]))):
        try:
            return readers.read_delimited(path, [*acted, *reward], ignore)
        except MissingColumn as error:
            errors.append(error)
    first = next((error for error in errors if error.column in reward), errors[0])
    role = "reward" if first.column in reward else "action"
    raise missing_role(role, first.column, first.fix, first.place)


def sample_log(
    source: ModelLike,
    steps: int | None,
    seed: int,
    constants: Mapping[str, Any] | None,
    instance: PathLike | None,
    ignore: Sequence[str] = (),
    policy: LoggingPolicy | None = None,
) -> tuple[Log, Model | None]:
    """A log of a simulator, and its model if it is one."""
    simulator = simulator_of(source, constants, instance)
    features, rest = sample(simulator, DEFAULT_STEPS if steps is None else steps, seed, policy)
    # No feature can be named like these, so a component may be called `step`.
    columns = {role: f"`{role}`" for role in rest}
    frame = pd.DataFrame(features | {columns[role]: rest[role] for role in rest}, copy=False)
    model = simulator if isinstance(simulator, Model) else None
    if model:
        name = model.name
    else:
        from absel_verify.formats.importers.environments import name_of

        name = name_of(simulator)
    log = log_of(frame_table(frame, name, ignore), columns)
    actions = {label.replace("`", ""): column for label, column in log.actions.items()}
    return replace(log, actions=actions), model
