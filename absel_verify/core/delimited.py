"""Delimited text as people save it: which separator, where the header is, how numbers are spelt."""

from __future__ import annotations

import csv
import itertools
import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.files import PathLike, is_stream

MAX_ROWS_ABOVE_HEADER = 100
MAX_SMALL_ROWS = 2_000_000

_SEPARATORS = ",;\t|"
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")

Row = tuple[int, list[str]]  # the line on which a row ends, and its cells


@dataclass(frozen=True)
class Layout:
    """`header` holds the names as written, less the spaces around them."""

    separator: str
    header: tuple[str, ...]
    header_line: int


class MissingColumn(InputError):
    """A column that has to be there is not."""

    column: str

    @classmethod
    def named(cls, column: str, fix: str, place: Place) -> MissingColumn:
        error = cls(f"there is no column '{column}'", fix, place)
        error.column = column
        return error


@dataclass(frozen=True)
class _PipeCopy(os.PathLike[str]):
    """It opens as the copy, and messages show it under the pipe's name."""

    name: str
    copy: str

    def __fspath__(self) -> str:
        return self.copy

    def __str__(self) -> str:
        return self.name


@contextmanager
def rereadable(path: PathLike) -> Iterator[PathLike]:
    """`path`, or a copy of what comes out of it if it is a pipe, which can be read only once."""
    if not is_stream(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = os.path.join(folder, os.path.basename(path))
        try:
            with open(path, "rb") as pipe, open(copy, "wb") as stream:
                # A device may have no end, so it counts as empty.
                if pipe.isatty() or not Path(path).is_char_device():
                    shutil.copyfileobj(pipe, stream)
        except OSError as error:
            cause = f"cannot read it ({error.strerror})"
            raise InputError(cause, "Save it as a file first.", Place(str(path))) from None
        yield _PipeCopy(str(path), copy)


def column_key(name: object) -> str:
    """What two spellings of one column share: `Stock Level` is `stock_level`."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def find_column(name: str, header: Iterable[str]) -> str | None:
    """The column that `name` means: the one spelt exactly so, or else the only one like it."""
    alike = [column for column in header if column_key(column) == column_key(name)]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def rows_of(path: PathLike, separator: str) -> Iterator[Row]:
    """The rows that are not empty, with the spaces around each cell removed."""
    place = Place(str(path))
    try:
        with open(path, encoding="utf-8-sig", newline="") as stream:
            reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
            for cells in reader:
                if any(stripped := [cell.strip() for cell in cells]):
                    yield reader.line_num, stripped
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror})", "Check the path.", place) from None
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text", "Save it as UTF-8 CSV.", place) from None
    except csv.Error as error:
        place = Place(str(path), reader.line_num)
        raise InputError(f"cannot read the row ({error})", "Close its quotes.", place) from None


def find_layout(
    path: PathLike, required: Sequence[str], meaning: Callable[[str], str] = str
) -> Layout:
    """The header is the first row that names the `required` columns, under some separator.

    A cell also counts as the name that is its `meaning`.
    """
    wanted = {column_key(name) for name in required}
    tops = _tops(path)
    width = max((_usual_width(rows) for rows in tops.values() if rows), default=0)
    found = [
        # A title may mention the columns too, but it is not as wide as the rows below it.
        (len(cells) < width, line, -len(cells), separator, cells)
        for separator, rows in tops.items()
        for line, cells in rows
        if wanted <= {column_key(meaning(cell)) for cell in cells}
    ]
    if not found:
        raise _no_header(path, tops, required, meaning)
    _, line, _, separator, cells = min(found)
    repeated = [name for name, count in Counter(cells).items() if name and count > 1]
    keys = {*map(column_key, cells)}
    repeated += [k for k in required if column_key(k) in keys and find_column(k, cells) is None]
    if repeated:
        place = Place(str(path), line)
        raise InputError(f"there are two columns '{repeated[0]}'", "Rename one.", place)
    return Layout(separator, tuple(cells), line)


def rows_below(path: PathLike, layout: Layout) -> Iterator[Row]:
    """The rows below the header, each as wide as it. Empty cells at the end may be left off."""
    width = len(layout.header)
    for line, cells in rows_of(path, layout.separator):
        if line <= layout.header_line:
            continue
        if any(cells[width:]):
            raise InputError(
                f"the row has {len(cells)} cells and the header has {width}",
                f"Put quotes around cells that hold {layout.separator!r}.",
                Place(str(path), line),
            )
        yield line, cells[:width] + [""] * (width - len(cells))


def read_rows(path: PathLike, required: Sequence[str]) -> tuple[list[str], list[Row]]:
    """The header and the rows of a small file.

    The `required` columns are spelt as asked; match the others with `find_column`. Columns without
    a name, such as a pandas index, are left out. Decimal commas become points.
    """
    with rereadable(path) as readable:
        layout = find_layout(readable, required)
        rows = list(itertools.islice(rows_below(readable, layout), MAX_SMALL_ROWS + 1))
    if len(rows) > MAX_SMALL_ROWS:
        cause = f"the table is over the limit of {MAX_SMALL_ROWS:,} rows"
        raise InputError(cause, place=Place(str(path)))
    spelling = {find_column(name, layout.header): name for name in required}
    named = [k for k, name in enumerate(layout.header) if not is_index_column(name)]

    def tidy(cell: str) -> str:
        is_decimal = layout.separator != "," and _DECIMAL_COMMA.fullmatch(cell)
        return cell.replace(",", ".") if is_decimal else cell

    header = [spelling.get(layout.header[k], layout.header[k]) for k in named]
    return header, [(line, [tidy(cells[k]) for k in named]) for line, cells in rows]


def is_index_column(name: str) -> bool:
    """Whether pandas wrote this column for its index, or nobody named it."""
    return bool(re.fullmatch(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__", name))


def _tops(path: PathLike) -> dict[str, list[Row]]:
    """The first rows under each separator that can read them."""
    tops, errors = {}, []
    for separator in _SEPARATORS:
        try:
            tops[separator] = list(
                itertools.islice(rows_of(path, separator), MAX_ROWS_ABOVE_HEADER + 1)
            )
        except InputError as error:
            errors.append(error)
    if not tops:
        raise errors[0]
    return tops


def _usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _no_header(
    path: PathLike,
    tops: dict[str, list[Row]],
    required: Sequence[str],
    meaning: Callable[[str], str],
) -> InputError:
    if not all(tops.values()):
        return InputError("the file is empty", "Give a header and rows.", Place(str(path)))
    rows = max(tops.values(), key=_usual_width)
    width, wanted = _usual_width(rows), set(map(column_key, required))
    line, cells = max(
        (row for row in rows if len(row[1]) == width),
        key=lambda row: (len(wanted & set(map(column_key, row[1]))), all(row[1][1:])),
    )
    if any("\0" in cell for cell in cells):
        return InputError("the file is not UTF-8 text", "Save it as UTF-8 CSV.", Place(str(path)))
    named = {column_key(meaning(cell)) for cell in cells}
    missing = next(name for name in required if column_key(name) not in named)
    fix = near_name(missing, filter(None, cells))
    if width == 1 and len(cells[0].split()) > 1:
        fix = "Separate the columns with commas, semicolons or tabs."
    return MissingColumn.named(missing, fix, Place(str(path), line))
