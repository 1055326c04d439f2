"""Named columns of numbers or words, made from Arrow's columns or a DataFrame's."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from absel_verify.core import delimited
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.results import listed
from absel_verify.logs.data.columns import Column, compact, words_column
from absel_verify.logs.data.layouts import layout_of, unread_among
from absel_verify.logs.data.number_parsing import Locate, parse_columns
from absel_verify.logs.data.packed import PACKED, unpack

MAX_COLUMNS = 10_000

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
# As Python and NumPy print them.
_PRINTED_LIST = rf"^\s*(\[\s*{_NUMBER}([,\s]+{_NUMBER})*\s*\])?\s*$"


@dataclass(frozen=True)
class Request:
    """What the user said of a log: the column of some roles, and columns to leave out."""

    named: Mapping[str, str]
    ignore: Sequence[str]


@dataclass(frozen=True)
class RawTable:
    """`locate` tells where a row stands. `families` are the columns that each nested one became.

    `header` has the names as they came, and `extras` the columns that may not become features.
    """

    name: str
    columns: dict[str, Column]
    locate: Locate
    families: dict[str, tuple[str, ...]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    header: list[str] = field(default_factory=list)
    extras: set[str] = field(default_factory=set)

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def members(self, name: str) -> tuple[str, ...]:
        """The column that `name` means, or those of its family."""
        if (column := delimited.find_column(name, self.columns)) is not None:
            return (column,)
        families = numbered_families(list(self.columns)) | self.families
        return families.get(delimited.find_column(name, families) or "", ())

    def leave_out(self, name: str) -> None:
        if not (members := self.members(name)):
            fix = near_name(name, [*self.families, *self.columns])
            raise InputError(f"there is no column '{name}'", fix, Place(self.name))
        for member in members:
            self.columns.pop(member, None)


def numbered_families(names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """`ditch` stands for `ditch_0`, `ditch_1`, ..., as it does in a model."""
    known, families = set(names), {}
    for stem in (name[:-2] for name in names if name.endswith("_0")):
        count = sum(bool(re.fullmatch(re.escape(stem) + r"_\d+", name)) for name in names)
        members = tuple(f"{stem}_{k}" for k in range(count))
        if stem not in known and known >= set(members):
            families[stem] = members
    return families


def by_row(name: str) -> Locate:
    return lambda row: Place(name, part=f"row {row + 1:,}")


def frame_table(
    frame: pd.DataFrame,
    name: str,
    request: Request | Sequence[str] = (),
    locate: Locate | None = None,
) -> RawTable:
    """If `request` is only the columns to leave out, all others are read, whatever their names."""
    levels = [level for level in frame.index.names if level and level not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame

    def arrow(k: int) -> pa.ChunkedArray:
        column = frame.iloc[:, k]
        if column.dtype == object and len(column) and isinstance(column.iloc[0], np.ndarray):
            column = column.map(np.ravel, na_action="ignore")
        try:
            return pa.chunked_array(pa.table([pa.array(column, from_pandas=True)], [""])[0])
        except (pa.ArrowException, OverflowError, TypeError):  # numbers among words, or objects
            return pa.chunked_array(
                [pa.array(column.map(str, na_action="ignore").astype("string"))]
            )

    return arrow_table(
        RawTable(name, {}, locate or by_row(name)), [*map(str, frame.columns)], arrow, request
    )


def arrow_table(
    table: RawTable,
    header: Sequence[str],
    arrow: Callable[[int], pa.ChunkedArray],
    request: Request | Sequence[str],
    separator: str | None = None,
) -> RawTable:
    """Fill `table` from `arrow(k)`, the column under `header[k]`. Text files give a `separator`."""
    ignore = request.ignore if isinstance(request, Request) else request
    wanted, ignored_later = _wanted(table.name, header, ignore)
    table.header.extend(header)
    if isinstance(request, Request) and (
        unread := unread_among(wanted, layout_of(header), request.named)
    ):
        table.notes.append(
            f"These columns are not observations, and were not read: {listed(unread)}."
        )
        wanted = {column: k for column, k in wanted.items() if column not in unread}
    texts, taken = {}, set(wanted)
    for column, k in wanted.items():
        members = []
        for name, cells in _flattened(table, column, arrow(k)):
            members.append(name := column if name == column else unused_name(name, taken))
            table.columns[name] = numbers = _numbers(cells)
            if numbers is None and separator:
                texts[name] = cells
            elif numbers is None:
                table.columns.update(parse_columns({name: cells}, None, table.locate, table.notes))
            if len(table.columns) > MAX_COLUMNS:
                raise too_wide(table.name)
        if members != [column]:
            table.families[column] = tuple(members)
    # Together, since one column's decimal mark settles another's.
    table.columns.update(parse_columns(texts, separator, table.locate, table.notes))
    for name in ignored_later:
        table.leave_out(name)
    return table


def unused_name(name: str, taken: set[str]) -> str:
    """`name`, lengthened until it is not `taken`; from then on it is."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def too_wide(name: str) -> InputError:
    cause = f"there are over the limit of {MAX_COLUMNS:,} columns"
    return InputError(cause, "Encode images first, or leave some out with --ignore.", Place(name))


def _wanted(
    name: str, header: Sequence[str], ignore: Sequence[str]
) -> tuple[dict[str, int], list[str]]:
    """The position of each column that is read, and what in `ignore` is no whole column."""
    names, later = [column.strip() for column in header], []
    if len(names) > MAX_COLUMNS:
        raise too_wide(name)
    named = [column for column in names if not delimited.is_index_column(column)]
    for column, count in Counter(named).items():
        if count > 1:
            raise InputError(f"there are two columns '{column}'", "Rename one.", Place(name))
    for column in dict.fromkeys(ignore):
        if (found := delimited.find_column(column, named)) is None:
            later.append(column)
        else:
            named.remove(found)
    return {column: names.index(column) for column in named}, later


def _flattened(
    table: RawTable, name: str, cells: pa.ChunkedArray
) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """A column of lists or records as one column for each item."""
    cells = _plain(cells)
    if pa.types.is_struct(cells.type):
        for part, values in zip(cells.type, cells.flatten(), strict=True):
            yield from _flattened(table, f"{name}_{part.name}", values)
    elif pa.types.is_map(cells.type):
        keys = pc.unique(
            pa.chunked_array([part.keys for part in cells.chunks], cells.type.key_type)
        )
        for key in keys.sort():
            yield from _flattened(table, f"{name}_{key}", pc.map_lookup(cells, key, "last"))
    elif pa.types.is_nested(cells.type):
        for k in range(_list_length(table, name, cells)):
            yield from _flattened(table, f"{name}_{k}", pc.list_element(cells, k))
    else:
        yield name, cells


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells as numbers, times, text, lists or records."""
    if pa.types.is_dictionary(cells.type):
        parts = [
            _plain(pa.chunked_array([one.dictionary])).take(one.indices) for one in cells.chunks
        ]
        return pa.chunked_array([one for part in parts for one in part.chunks] or [pa.nulls(0)])
    kind = cells.type
    if isinstance(kind, pa.FixedShapeTensorType):
        return pa.chunked_array([one.storage for one in cells.chunks], kind.storage_type)
    is_bytes = pa.types.is_binary(kind) or pa.types.is_large_binary(kind)
    if isinstance(kind, pa.BaseExtensionType) or is_bytes or pa.types.is_fixed_size_binary(kind):
        return pa.chunked_array([[*map(_as_word, cells.to_pandas())]], pa.string())
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        if len(cells) and pc.all(pc.starts_with(cells, PACKED), skip_nulls=False).as_py():
            return pa.chunked_array([[unpack(cell).ravel() for cell in cells.to_pylist()]])
        return _printed_lists(cells)
    return cells


def _as_word(cell: object) -> str | None:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return None if pd.isna(cell) is True else str(cell)


def _printed_lists(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text such as `[0.5, 2]` as lists, if all of it is lists of numbers of one length."""
    if not pc.any(pc.starts_with(cells[:100], "[")).as_py():
        return cells
    if not pc.all(pc.match_substring_regex(cells, _PRINTED_LIST)).as_py():
        return cells
    inner = pc.utf8_trim(cells, "[] \t\r\n")
    lists = pc.split_pattern_regex(pc.if_else(pc.equal(inner, ""), None, inner), r"[,\s]+")
    lengths = pc.min_max(pc.list_value_length(lists))
    return lists.cast(pa.list_(pa.float64())) if lengths["min"] == lengths["max"] else cells


def _list_length(table: RawTable, name: str, cells: pa.ChunkedArray) -> int:
    fix = "Give every row as many items, or leave the column out with --ignore."
    if pa.types.is_union(cells.type):
        raise InputError(f"column '{name}' holds items that vary by row", fix, Place(table.name))
    lengths = pc.list_value_length(cells).fill_null(-1).to_numpy()
    usual = int(np.bincount(lengths[lengths >= 0], minlength=1).argmax())
    if (odd := (lengths >= 0) & (lengths != usual)).any():
        row = int(odd.argmax())
        cause = f"column '{name}' has a list of {lengths[row]:,}, and most have {usual:,} items"
        raise InputError(cause, fix, table.locate(row))
    return usual


def _numbers(cells: pa.ChunkedArray) -> Column | None:
    """The column, unless it is text."""
    kind = cells.type
    if pa.types.is_boolean(kind):
        cells = cells.cast(pa.int8())
    elif pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        cells = cells.cast(pa.int64())
    elif pa.types.is_decimal(kind):
        cells = cells.cast(pa.float64())
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return None
    numbers = cells.to_numpy()
    if pa.types.is_integer(cells.type) and cells.null_count and (np.abs(numbers) > 2**53).any():
        # Identifiers or fine times, which floats would merge.
        encoded = cells.combine_chunks().dictionary_encode()
        return words_column(
            encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
        )
    return compact(numbers)
