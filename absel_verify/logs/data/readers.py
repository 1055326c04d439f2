"""Files of rows: delimited text, Parquet files and folders, and JSON lines."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet

from absel_verify.core import delimited
from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike
from absel_verify.logs.data.columns import Array
from absel_verify.logs.data.table import RawTable, arrow_table, by_row, frame_table
from absel_verify.logs.data.writers import FORMULA


def _unreadable(path: PathLike, form: str, error: Exception, fix: str) -> InputError:
    return InputError(f"cannot read it as {form} ({str(error).rstrip('.')})", fix, Place(str(path)))


def read_parquet(path: PathLike, ignore: Sequence[str]) -> RawTable:
    try:
        with pyarrow.parquet.ParquetFile(os.fspath(path)) as file:
            names, empty = file.schema_arrow.names, RawTable(str(path), {}, by_row(str(path)))
            # A column at a time, so that only its compact form stays in memory.
            return arrow_table(empty, names, lambda k: file.read([names[k]]).column(0), ignore)
    except (OSError, pa.ArrowException) as error:
        raise _unreadable(path, "Parquet", error, "Check the path and the file.") from None


def read_parquet_folder(path: PathLike, ignore: Sequence[str]) -> RawTable:
    """The files in the order of their names, with part-2 before part-10."""

    def numbers_by_value(name: str) -> list[str | int]:
        return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))]

    folder, fix = os.path.abspath(path), "Give a folder of Parquet files, or a Minari dataset."
    try:
        files = sorted(
            pyarrow.dataset.dataset(folder, schema=pa.schema([])).files, key=numbers_by_value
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
        table, empty = whole.to_table(), RawTable(str(path), {}, by_row(str(path)))
        return arrow_table(empty, table.column_names, table.column, ignore)
    except (OSError, pa.ArrowException) as error:
        raise _unreadable(path, "Parquet", error, fix) from None


def read_json_lines(path: PathLike, ignore: Sequence[str]) -> RawTable:
    """Arrow's reader would refuse the NaN that Python writes, and name no line."""
    records, lines, fix = [], [], "Write one JSON object a line, and nothing else."
    try:
        with open(path, encoding="utf-8-sig") as stream:
            for line, text in enumerate(stream, 1):
                if text.strip():
                    lines.append(line)
                    records.append(json.loads(text))
                    if not isinstance(records[-1], dict):
                        raise ValueError("it is not an object")
    except (OSError, UnicodeDecodeError) as error:
        raise _unreadable(path, "JSON lines", error, "Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        cause = f"cannot read the line ({getattr(error, 'msg', error)})"
        raise InputError(cause, fix, Place(str(path), lines[-1])) from None
    if not records:
        raise InputError("the file is empty", fix, Place(str(path)))
    frame = pd.DataFrame(records, dtype=object)
    return frame_table(frame, str(path), ignore, lambda row: Place(str(path), lines[row]))


def read_delimited(path: PathLike, required: Sequence[str], ignore: Sequence[str]) -> RawTable:
    layout = delimited.find_layout(path, required)
    header = [re.sub(f"^'({FORMULA})", r"\1", name) for name in layout.header]
    cells = _cells(path, layout)
    filled = _filled_rows(cells)

    def locate(row: int) -> Place:
        line, _ = next(itertools.islice(delimited.rows_below(path, layout), row, None))
        return Place(str(path), line)

    def column(k: int) -> pa.ChunkedArray:
        return cells[k] if filled.all() else cells[k].filter(filled)

    return arrow_table(RawTable(str(path), {}, locate), header, column, ignore, layout.separator)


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
