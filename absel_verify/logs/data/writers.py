"""Writing a log as CSV, TSV or Parquet."""

from __future__ import annotations

import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike, replacing
from absel_verify.model.spellings import as_text

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}

# What follows the apostrophe that keeps a spreadsheet from running a cell as a formula.
FORMULA = r"'*[-=+@]"
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]')


def check_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (*_SEPARATORS, *PARQUET_SUFFIXES):
        fix = "End its name in .csv, .tsv or .parquet."
        raise InputError("cannot tell which format to write", fix, Place(str(path)))


def write_log(log: pd.DataFrame, path: PathLike) -> None:
    check_suffix(path)
    suffix = Path(path).suffix.lower()
    with replacing(path) as scratch:
        if suffix in PARQUET_SUFFIXES:
            pyarrow.parquet.write_table(pa.Table.from_pandas(log, preserve_index=False), scratch)
        else:
            _write_text(log, scratch, _SEPARATORS[suffix])


def _as_text(word: object) -> str:
    return str(word) if re.fullmatch(r"-[\d.]+", str(word)) else as_text(str(word))


def _write_text(log: pd.DataFrame, path: Path, separator: str) -> None:
    columns, words = {}, set()
    for name, column in log.items():
        if not pd.api.types.is_numeric_dtype(column):
            column = column.astype("category").cat.rename_categories(_as_text)
            words.update(column.cat.categories)
        columns[_as_text(name)] = pa.array(column)
    # Arrow quotes every word or none.
    plain = not any(map(_NEEDS_QUOTES.search, words))
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="none" if plain else "needed"
    )
    with open(path, "wb") as stream:
        header = pd.DataFrame(columns=list(columns))
        stream.write(header.to_csv(sep=separator, index=False, lineterminator="\n").encode())
        pyarrow.csv.write_csv(pa.table(columns), stream, options)
