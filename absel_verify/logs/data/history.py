"""Where the episodes of an ordered log end, of what kind each end is, and what was seen after it.

Next values are never features. They check the order of the rows, and show an episode's last state.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from absel_verify.logs.data.columns import MISSING, Array, Column, compact, is_words, spread_sample
from absel_verify.logs.data.episode_order import run_lengths
from absel_verify.logs.data.layouts import is_next, may_be_next, role_named, subject_of

_COMPARED_ROWS = 2000
# In standard errors of a correlation.
_CLEARLY_RELATED, _UNRELATED = 4.5, 3.5


@dataclass(frozen=True, eq=False)
class Steps:
    """Rows in order. `following` has the next value of some features, or of all."""

    features: dict[str, Column]
    following: dict[str, Column]
    actions: dict[str, Column]
    reward: Array
    ended: Array
    end_known: Array
    starts: Array
    continues: Array
    cut: Array  # the row is flagged as cut off
    streams: Array  # the row is the first of its environment
    places: Array  # where the row stood in the table, from 0

    def at(self, rows: Array) -> Steps:
        named = (self.features, self.following, self.actions)
        features, following, actions = ({k: v[rows] for k, v in one.items()} for one in named)
        marks = (self.reward, self.ended, self.end_known, self.starts, self.continues)
        more = (self.cut, self.streams, self.places)
        return Steps(features, following, actions, *(one[rows] for one in (*marks, *more)))


def differ(first: Column, second: Column) -> Array:
    """Where two columns are both known and unlike, beyond the rounding of a narrow float."""
    known = ~pd.isna(first) & ~pd.isna(second)
    if is_words(first) or is_words(second):
        codes = _joined(first, second).codes
        return known & (codes[: len(first)] != codes[len(first) :])
    if first.dtype.kind != "f" and second.dtype.kind != "f":
        return first != second
    return known & ~np.isclose(first, second, rtol=1e-5, atol=0)


def _joined(first: Column, second: Column) -> Column:
    if not is_words(first) and not is_words(second):
        return np.concatenate([first, second])
    parts = (pd.Categorical(one) for one in (first, second))
    return union_categoricals([p.rename_categories(p.categories.astype(object)) for p in parts])


def next_values(
    columns: Mapping[str, Column], continues: Array, observed: set[str], header: Iterable[str]
) -> dict[str, str | None]:
    """The columns that tell the future, each with the feature that it is the next value of, if any.

    The name has to hint at it, as the cells alone would make `x` the future of `previous_x`.
    Those that were `observed` together, in one record, are features whatever their names. The
    `header` also has the columns that were left out.
    """
    hinted = [name for name in columns if name not in observed and may_be_next(name)]
    if any(re.fullmatch(r"(obs|state|s)[03]", name) for name in columns):  # s1, s2, s3 are a row
        hinted = [name for name in hinted if not re.fullmatch(r"(obs|state|s)2", name)]
    if not hinted:
        return {}
    present = [name for name in columns if name not in hinted]
    by_subject = {subject_of(name): name for name in reversed(present)}
    known = {subject_of(name) for name in header if not may_be_next(name)}
    rows = spread_sample(np.flatnonzero(continues), _COMPARED_ROWS)

    def follows(name: str, feature: str) -> bool:
        later, then = columns[name][rows], columns[feature][rows + 1]
        unlike = differ(later, then).sum()
        return bool(4 * unlike < differ(later, then[_scrambled(len(rows))]).sum())

    def is_of_the_step(subject: tuple[str, ...]) -> bool:
        stem = tuple(word for word in subject if not word.isdigit())
        return subject[:1] == ("obs",) or bool(
            {subject, stem} & known or role_named("_".join(stem))
        )

    found: dict[str, str | None] = {}
    for name in hinted:
        subject = subject_of(name)
        namesake = by_subject.get(subject)
        if namesake and (is_next(name) or follows(name, namesake)):
            found[name] = namesake
        elif not namesake and (feature := next((k for k in present if follows(name, k)), None)):
            found[name] = feature
        elif is_next(name) and (is_of_the_step(subject) or name.startswith("next.")):
            found[name] = None
    return found


def _scrambled(count: int) -> Array:
    return np.random.default_rng(0).permutation(count)


def _unlike(steps: Steps, rows: Array, others: Array) -> Array:
    """Whether the next values on `rows` differ from the features on `others`."""
    found = np.zeros(len(rows), bool)
    for name, later in steps.following.items():
        found |= differ(later[rows], steps.features[name][others])
    return found


def breaks_in(steps: Steps) -> Array | None:
    """The rows whose next row does not show their next values; None if the rows have no order.

    Rows without order agree by chance, and those that did would look Markov.
    """
    rows = np.flatnonzero(steps.continues)
    broken = rows[_unlike(steps, rows, rows + 1)]
    some = spread_sample(rows, _COMPARED_ROWS)
    if len(broken) > 1:
        by_chance = _unlike(steps, some, some[_scrambled(len(some))] + 1).mean()
        if len(broken) > 0.6 * by_chance * len(rows):
            return None
    return broken


def are_reset_rows(steps: Steps, after: Array, first: Array) -> bool:
    """Whether the rows `after` each end are those that Gymnasium's vector environments add.

    Such a row shows the final observation, earns 0 and ends nothing, and the next row is the start.
    An ordinary start may earn 0 too, so more has to speak for it. `first` are the log's first rows.
    """
    if len(after) < 3 or steps.reward[after].any() or steps.ended[after].any():
        return False
    after = after[after + 1 < len(steps.reward)]
    if steps.following and _unlike(steps, after - 1, after).any():
        return False
    pays = steps.reward != 0
    share = pays[after + 1].mean()
    fits = pays[first].all() and share > 0.5 and (1 - share) ** len(after) < 1e-3
    for column in steps.features.values():
        values = column.codes if is_words(column) else column
        end, row, start = (values[after + k].astype(float) for k in (-1, 0, 1))
        before, later = _related(end, row), _related(row, start)
        if later > _CLEARLY_RELATED and before < _UNRELATED:
            return False
        fits |= before > _CLEARLY_RELATED and later < _UNRELATED
        fits |= len({*start, *values[first]}) == 1 and start[0] not in row
    return bool(fits)


def _related(first: Array, second: Array) -> float:
    known = np.isfinite(first + second)
    if known.sum() < 3 or not np.ptp(first[known]) or not np.ptp(second[known]):
        return 0.0
    return float(abs(np.corrcoef(first[known], second[known])[0, 1]) * np.sqrt(known.sum()))


def without_final_rows(steps: Steps, final: Array, shows: Array) -> Steps:
    """Drop the rows `final`, which are no steps. Those of `shows` hold a next state."""
    count = len(steps.reward)
    later = np.full(count, count)
    later[shows - 1] = shows
    nothing = np.full(1, np.nan, np.float32)
    following = {k: _joined(column, nothing)[later] for k, column in steps.features.items()}
    continues, starts = steps.continues.copy(), steps.starts.copy()
    continues[shows - 1] = False
    starts[np.minimum(final + 1, count - 1)] = True
    kept = np.setdiff1d(np.arange(count), final, assume_unique=True)
    return replace(steps, following=following, continues=continues, starts=starts).at(kept)


def masked_ends(steps: Steps) -> Array:
    """The time limits that may hide a terminal state, as none is on record that many steps in."""
    ages = run_lengths(steps.continues)
    return steps.cut & (steps.ended == 0) & ~np.isin(ages, ages[steps.ended == 1])


def with_final_observations(steps: Steps, broken: Array) -> Steps:
    """After each end that is not terminal, a row with the next values and nothing else.

    `broken` are the ends that only the next values gave away.
    """
    # A terminal state is never shown, so one that passed for a time limit would stand out there.
    shown = (steps.end_known | ~(steps.ended == 1).any()) & (steps.ended == 0)
    ends = np.flatnonzero(~steps.continues & shown)
    if not steps.following or not len(ends):
        return steps
    ends = ends[~np.logical_and.reduce([pd.isna(one[ends]) for one in steps.following.values()])]
    marked = np.setdiff1d(ends[~np.roll(steps.streams, -1)[ends]], broken)
    if _are_filler(steps, marked) or not len(marked) + len(broken):
        ends = np.intersect1d(ends, broken).astype(int)
    if not len(ends):
        return steps
    count = len(steps.reward)
    sources = np.insert(np.arange(count), ends + 1, ends)
    added = ends + 1 + np.arange(len(ends))
    both = sources.copy()
    both[added] = count + np.arange(len(ends))
    longer = replace(steps, features={}, following={}).at(sources)
    for name, column in steps.features.items():
        last = (
            steps.following[name][ends] if name in steps.following else np.full(len(ends), np.nan)
        )
        longer.features[name] = _joined(column, _like(column, last))[both]
    reward = longer.reward if longer.reward.dtype.kind == "f" else longer.reward.astype(float)
    reward[added], longer.ended[added], longer.end_known[added] = np.nan, MISSING, False
    longer.starts[added], longer.continues[added - 1] = False, True
    return replace(longer, reward=reward)


def _like(column: Column, values: Column) -> Column:
    """`values` in the type of `column` where they fit it, so that equal values stay equal."""
    if is_words(column) or is_words(values):
        return values
    if column.dtype.kind == "f":
        return values.astype(column.dtype)
    is_whole = values.dtype.kind == "f" and np.isfinite(values).all() and not (values % 1).any()
    return compact(values.astype(np.int64)) if is_whole else values


def _are_filler(steps: Steps, ends: Array) -> bool:
    """Whether the next values at `ends` are the next start, the row itself, or always the same."""
    if not len(ends):
        return False
    is_constant = not any(
        differ(one[ends], one[ends[[0] * len(ends)]]).any() for one in steps.following.values()
    )
    return is_constant or any(_unlike(steps, ends, ends + k).mean() < 0.1 for k in (0, 1))
