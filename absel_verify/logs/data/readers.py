"""Each format of file as a table: delimited text, Parquet, JSON, NumPy, HDF5, Arrow and Minari."""

from __future__ import annotations

import importlib
import itertools
import json
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.dataset
import pyarrow.ipc
import pyarrow.parquet

from absel_verify.core import delimited
from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike
from absel_verify.logs.data import layouts
from absel_verify.logs.data.arrays import Arrays, array_table, episodes_table
from absel_verify.logs.data.columns import Array
from absel_verify.logs.data.number_parsing import Locate
from absel_verify.logs.data.table import RawTable, Request, arrow_table, by_row, frame_table
from absel_verify.logs.data.writers import FORMULA

MINARI_PREFIX = "minari:"
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def _unreadable(path: PathLike, form: str, error: Exception, fix: str) -> InputError:
    return InputError(f"cannot read it as {form} ({str(error).rstrip('.')})", fix, Place(str(path)))


def read_parquet(path: PathLike, request: Request) -> RawTable:
    try:
        with pyarrow.parquet.ParquetFile(os.fspath(path)) as file:
            names, empty = file.schema_arrow.names, RawTable(str(path), {}, by_row(str(path)))
            # A column at a time, so that only its compact form stays in memory.
            return arrow_table(empty, names, lambda k: file.read([names[k]]).column(0), request)
    except (OSError, pa.ArrowException) as error:
        raise _unreadable(path, "Parquet", error, "Check the path and the file.") from None


def _numbers_by_value(name: PathLike) -> list[str | int]:
    """An order of files with part-2 before part-10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", str(name)))]


def read_folder(path: PathLike, request: Request) -> RawTable:
    """The files of a folder, in the order of their names."""
    folder = Path(path)
    if (folder / "meta/info.json").is_file() and (folder / "data").is_dir():  # LeRobot
        return _parquet_folder(path, folder / "data", request)
    if arrows := sorted(folder.glob("*.arrow"), key=_numbers_by_value):  # imitation
        try:
            rows = [row for one in arrows for row in pa.ipc.open_stream(one).read_all().to_pylist()]
        except (OSError, pa.ArrowException) as error:
            raise _unreadable(path, "Arrow", error, "Save it with save_to_disk.") from None
        return records_table(rows, str(path), request)
    files = sorted(
        (one for one in folder.iterdir() if one.name[0] not in "._"), key=_numbers_by_value
    )
    if files and all(one.suffix.lower() in JSON_SUFFIXES for one in files):  # RLlib
        return records_table([row for one in files for row in _json(one)[0]], str(path), request)
    return _parquet_folder(path, folder, request)


def _parquet_folder(path: PathLike, within: Path, request: Request) -> RawTable:
    folder, fix = os.path.abspath(within), "Give a folder of Parquet or JSON files, or a dataset."
    try:
        files = sorted(
            pyarrow.dataset.dataset(folder, schema=pa.schema([])).files, key=_numbers_by_value
        )
        if not files:
            raise InputError("the folder holds no log", fix, Place(str(path)))
        whole = pyarrow.dataset.dataset(files, partitioning="hive", partition_base_dir=folder)
        # Arrow would go by the first file, and drop what only the others have.
        schemas = [whole.schema, *(part.physical_schema for part in whole.get_fragments())]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        whole = pyarrow.dataset.dataset(
            files, schema, partitioning="hive", partition_base_dir=folder
        )
        names, empty = schema.names, RawTable(str(path), {}, by_row(str(path)))
        # A column at a time, so that images are never loaded.
        return arrow_table(empty, names, lambda k: _column_of(whole, names[k]), request)
    except (OSError, pa.ArrowException) as error:
        raise _unreadable(path, "Parquet", error, fix) from None


def _column_of(files: pyarrow.dataset.Dataset, name: str) -> pa.ChunkedArray:
    # As an expression, since a dot in a plain name would mean a field of a record.
    return files.to_table({"cells": pa.compute.field(name)}).column(0)


def read_json(path: PathLike, request: Request) -> RawTable:
    records, lines = _json(path)
    locate = (lambda row: Place(str(path), lines[row])) if lines else None
    return records_table(records, str(path), request, locate)


def _json(path: PathLike) -> tuple[list[Arrays], list[int]]:
    """The objects of a file, and the line of each if it has one a line.

    Arrow's reader would refuse the NaN that Python writes, and name no line.
    """
    fix = "Write one JSON object a line, or one list of them."
    try:
        texts = Path(path).read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise _unreadable(path, "JSON", error, "Save it as UTF-8.") from None
    if not (lines := [line for line, text in enumerate(texts, 1) if text.strip()]):
        raise InputError("the file is empty", fix, Place(str(path)))
    first, line = texts[lines[0] - 1].strip(), 1
    is_one = Path(path).suffix.lower() == ".json" and not re.fullmatch(r"\{.*\}", first)
    try:
        records: list[Arrays] = []
        for line in [1] if is_one else lines:
            found = json.loads("\n".join(texts) if is_one else texts[line - 1])
            for record in found if is_one and isinstance(found, list) else [found]:
                if not isinstance(record, dict):
                    raise ValueError("it is not an object")
                records.append(record)
    except (ValueError, RecursionError) as error:
        cause = f"cannot read the line ({getattr(error, 'msg', error)})"
        place = Place(str(path), line + getattr(error, "lineno", 1) - 1)
        raise InputError(cause, fix, place) from None
    return records, [] if is_one else lines


def records_table(
    records: Sequence[Arrays], name: str, request: Request, locate: Locate | None = None
) -> RawTable:
    """Each record is a step, or else an episode, or one of RLlib's batches of steps."""
    if not records:
        raise InputError("the log has no rows", "Give one row a step.", Place(name))
    if "policy_batches" in records[0] or records[0].get("type") == "SampleBatch":
        return episodes_table(_rllibs_batches(records, name), name, request, are_whole=False)
    if isinstance(records[0].get("steps"), list):  # RLDS
        steps = [
            {"episode": k, **step}
            for k, record in enumerate(records)
            if isinstance(own := record.get("steps"), list)
            for step in own
            if isinstance(step, Mapping)
        ]
        return records_table(steps, name, request)
    if any(map(_has_many_steps, records[:100])):
        if len(records) == 1:
            return array_table(records[0], name, request)
        return episodes_table(records, name, request)
    return frame_table(pd.DataFrame(records, dtype=object), name, request, locate)


def _has_many_steps(record: Arrays) -> bool:
    """Whether it has several rewards, or is a trajectory of imitation, which may have none."""
    rewards = (item for key, item in record.items() if layouts.role_named(key) == "reward")
    several = any(isinstance(item, list | np.ndarray) and np.size(item) > 1 for item in rewards)
    return several or {"obs", "acts", "terminal"} <= record.keys()


def _rllibs_batches(records: Iterable[Arrays], name: str) -> Iterator[Arrays]:
    for record in records:
        policies = record.get("policy_batches", {"": record})
        if not isinstance(policies, Mapping) or len(policies) != 1:
            fix = "Write the batches of one policy to a log of their own."
            raise InputError("the log has the steps of several policies", fix, Place(name))
        yield from policies.values()


def _library(name: str, what: str, source: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        fix = f"Install it with: pip install {name}"
        raise InputError(f"reading {what} needs {name}", fix, Place(source)) from None


def read_npz(path: PathLike, request: Request) -> RawTable:
    try:
        with open(path, "rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
            return array_table(arrays, str(path), request)
    except (OSError, zipfile.BadZipFile) as error:
        raise _unreadable(path, "NumPy arrays", error, "Save it with numpy.savez.") from None


def read_hdf5(path: PathLike, request: Request) -> RawTable:
    h5py, place = _library("h5py", "HDF5", str(path)), Place(str(path))
    try:
        with h5py.File(os.fspath(path), "r") as arrays:
            if "num_episodes" in arrays and "columns" in arrays:
                return episodes_table(_d3rlpys_episodes(arrays), str(path), request)
            if "episode_0" in arrays and "observations" not in arrays:
                fix = "Give the folder that holds it, or minari:ID."
                raise InputError("this is one file of a Minari dataset", fix, place)
            return array_table(arrays, str(path), request)
    except OSError as error:
        raise _unreadable(path, "HDF5", error, "Check the file.") from None


def _d3rlpys_episodes(arrays: Arrays) -> list[Arrays]:
    """Its arrays are named `rewards_7` for episode 7, and `observations_7_1` for a part."""
    episodes: dict[int, dict[str, dict[str, Array]]] = {}
    for name in sorted(arrays, key=_numbers_by_value):
        if match := re.fullmatch(r"(\D+)_(\d+)(?:_(\d+))?", name):
            parts = episodes.setdefault(int(match[2]), {}).setdefault(match[1], {})
            parts[match[3] or ""] = np.asarray(arrays[name])
    return [
        {key: parts.get("", parts) for key, parts in episodes[k].items()} for k in sorted(episodes)
    ]


def minari_folder(path: PathLike) -> str | None:
    """The folder that Minari reads, if `path` is that or the dataset's own."""
    folders = (os.path.join(path, "data"), os.fspath(path))
    return next((one for one in folders if os.path.isfile(f"{one}/metadata.json")), None)


def read_minari(source: PathLike, request: Request) -> RawTable:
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
    return episodes_table(map(vars, episodes), name, request)


def read_delimited(path: PathLike, required: Sequence[str], request: Request) -> RawTable:
    """The header is the row that has the `required` columns, or other tools' names for them."""

    def key(cell: str) -> str:
        role = layouts.role_named(re.sub(r"[\W_]0\W?$", "", cell))
        return role if role and role in required and role not in request.named else cell

    layout = delimited.find_layout(path, required, key)
    header = [re.sub(f"^'({FORMULA})", r"\1", name) for name in layout.header]
    cells = _cells(path, layout)
    filled = _filled_rows(cells)

    def locate(row: int) -> Place:
        line, _ = next(itertools.islice(delimited.rows_below(path, layout), row, None))
        return Place(str(path), line)

    def column(k: int) -> pa.ChunkedArray:
        return cells[k] if filled.all() else cells[k].filter(filled)

    return arrow_table(RawTable(str(path), {}, locate), header, column, request, layout.separator)


def _cells(path: PathLike, layout: delimited.Layout) -> list[pa.ChunkedArray]:
    names = [str(k) for k in range(len(layout.header))]
    try:
        return pyarrow.csv.read_csv(
            os.fspath(path),
            pyarrow.csv.ReadOptions(skip_rows=layout.header_line, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns
    except pa.ArrowInvalid:
        # Arrow wants rows of one width. Row by row, short ones are filled and faults get a line.
        rows = (cells for _, cells in delimited.rows_below(path, layout))
        chunks: list[list[pa.Array]] = [[] for _ in names]
        while batch := list(itertools.islice(rows, 100_000)):
            for chunk, column in zip(chunks, zip(*batch, strict=True), strict=True):
                chunk.append(pa.array(column, pa.string()))
        return [pa.chunked_array(chunk, pa.string()) for chunk in chunks]


def _filled_rows(cells: Iterable[pa.ChunkedArray]) -> Array:
    filled = np.array(False)
    for column in cells:
        trimmed = pa.compute.utf8_trim_whitespace(column)
        filled = filled | pa.compute.not_equal(trimmed, "").to_numpy()
        if filled.all():
            break
    return filled
