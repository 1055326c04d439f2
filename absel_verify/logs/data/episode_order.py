"""Putting rows in order, and finding those that follow one another in an episode."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from absel_verify.core.errors import InputError, Place
from absel_verify.logs.data.columns import MISSING, Array, Column, is_words
from absel_verify.logs.data.table import RawTable


@dataclass(frozen=True)
class Order:
    rows: Array | None  # None if the table is in order as it stands
    starts: Array
    continues: Array
    opens: Array  # the row is the first on record of an episode, which may be late for a start
    streams: Array  # the row is the first of its environment
    gaps: int

    def of(self, column: Column) -> Column:
        return column if self.rows is None else column[self.rows]


def arrange(
    table: RawTable,
    filled: Array,
    *,
    stream: Column | None,
    episode: Column | None,
    step: Array | None,
    over: Array,
    first: Array,
    unsure: Array,
) -> Order:
    """`over` marks rows that end an episode, `first` those that begin one, and `unsure` those that
    may end one. `stream` tells several environments apart.
    """
    placed = filled.copy()
    for role, column in (("environment", stream), ("episode", episode), ("step", step)):
        if column is not None:
            placed &= ~pd.isna(column)
            if 2 * placed.sum() < filled.sum():
                cause = f"most rows have no {role}"
                raise InputError(cause, "Fill it in on every row.", Place(table.name))
    rows = np.flatnonzero(placed)
    source = np.zeros(len(rows), np.int8) if stream is None else pd.factorize(stream[rows])[0]
    if (grouped := _sorting(source, None)) is not None:
        rows, source = rows[grouped], source[grouped]
    steps = None if step is None else step[rows].astype(np.int64)
    if episode is not None:
        owner = _episode_numbers(episode[rows], steps)
    else:
        owner = _episodes_by_step(table, rows, steps, over[rows], source)
    if source[-1]:
        owner = source * len(rows) + pd.factorize(owner, sort=True)[0]
    if (moved := _sorting(owner, steps)) is not None:
        rows, owner, steps = rows[moved], owner[moved], None if steps is None else steps[moved]
    same = (owner[1:] == owner[:-1]) & ~over[rows[:-1]] & ~first[rows[1:]]
    starts = np.append(True, ~same)
    if steps is None:
        # A row of no known episode may belong to any that was going on at the time.
        broken = same & (np.diff(np.cumsum(filled & ~placed)[rows]) > 0)
        gaps = 0
    else:
        _refuse_repeats(table, rows, steps, (owner[1:] == owner[:-1]) & (steps[1:] == steps[:-1]))
        broken = same & (np.diff(steps) > 1)
        _refuse_strides(table, same, broken)
        late = starts & (steps > steps.min())
        # Where steps are counted on across episodes, no start is late.
        late &= 2 * late.sum() < starts.sum()
        gaps = int(broken.sum() + late.sum())
        starts &= ~late
    continues = np.append(same & ~broken & ~unsure[rows[:-1]], False)
    untouched = grouped is None and moved is None and len(rows) == len(filled)
    opens, streams = np.append(True, ~same), np.append(True, np.diff(source) != 0)
    return Order(None if untouched else rows, starts, continues, opens, streams, gaps)


def _episode_numbers(episode: Column, steps: Array | None) -> Array:
    """Numbers that put the episodes in the order of time, as far as the log tells it."""
    if not is_words(episode):
        return episode
    by_appearance = pd.factorize(episode.codes)[0]
    grouped = np.argsort(by_appearance, kind="stable")
    if steps is None or _sorting(by_appearance[grouped], steps[grouped]) is None:
        return by_appearance
    names = episode.categories.astype(str)
    ranks = np.argsort(np.lexsort((np.arange(len(names)), names.str.len())))
    return np.append(ranks, MISSING)[episode.codes]


def _episodes_by_step(
    table: RawTable, rows: Array, steps: Array | None, over: Array, source: Array
) -> Array:
    """Without an episode column, a step that falls back begins an episode."""
    if steps is None or pd.Index(steps).is_unique:
        return np.zeros(len(rows), np.int8)
    falls = (np.diff(steps) <= 0) & (np.diff(source) == 0)
    midway = falls & (steps[1:] > steps.min())
    if 4 * midway.sum() > falls.sum():
        raise InputError(
            "the steps of several episodes are mixed, and no column tells them apart",
            "Add an episode column, or name it with --episode.",
            table.locate(int(rows[midway.argmax() + 1])),
        )
    return np.cumsum(np.append(False, falls | over[:-1]))


def _sorting(owner: Array, steps: Array | None) -> Array | None:
    """The order by episode and step, or None if the rows are in it."""
    in_order = owner[1:] >= owner[:-1]
    if steps is not None:
        in_order &= (owner[1:] > owner[:-1]) | (steps[1:] >= steps[:-1])
    if in_order.all():
        return None
    if steps is None:
        return np.argsort(owner, kind="stable")
    ranks, step_ranks = (pd.factorize(key, sort=True)[0] for key in (owner, steps))
    return np.argsort(ranks * (step_ranks.max() + 1) + step_ranks)


def _refuse_repeats(table: RawTable, rows: Array, steps: Array, repeated: Array) -> None:
    if repeated.any():
        k = int(repeated.argmax())
        raise InputError(
            f"step {steps[k]} comes twice in one episode",
            "Remove the repeated row, or give each episode its own number.",
            table.locate(int(rows[k : k + 2].max())),
        )


def _refuse_strides(table: RawTable, same: Array, broken: Array) -> None:
    if same.sum() > 1 and broken.sum() == same.sum():
        raise InputError(
            "no step is followed by the next one",
            "Count the steps 0, 1, 2, ..., or leave the column out with --ignore.",
            Place(table.name),
        )


def run_lengths(continues: Array) -> Array:
    """For each row, how many rows lead up to it without a break."""
    rows = np.arange(len(continues), dtype=np.int32)
    return rows - np.maximum.accumulate(np.where(np.append(False, continues[:-1]), 0, rows))
