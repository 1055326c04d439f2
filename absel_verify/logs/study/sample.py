"""Rows of a log as numbers: each feature's basis, and the outcomes that features may predict."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from absel_verify.logs.data.columns import Array, Column, combined, is_words, rounded
from absel_verify.logs.data.log import Log
from absel_verify.logs.features import numeric
from absel_verify.logs.independence.kernel_ridge import AdaptiveKernelRidge
from absel_verify.logs.independence.regression_rows import RegressionRows

# Stand-ins for a feature's name, which no column can have.
REWARD, END = "\0reward", "\0end"

_FEW_VALUES = 12
_WAVES = 6
_TAIL = 0.01
_LANDMARKS, _ROWS_A_LANDMARK = (100, 200), 40
_VISITS_A_CELL = 8
# How often a function of one feature may turn, and the rows that it takes to show each turn.
_TURNS, _ROWS_A_TURN = 8, 1000


class Coded:
    """A column on some rows. `ranks` number its values in order, with a missing one first."""

    def __init__(self, column: Column, rows: Array) -> None:
        self.is_words = is_words(column)
        self.values = (column.codes if self.is_words else column)[rows].astype(float)
        codes, distinct = pd.factorize(rounded(self.values), sort=True)
        self.ranks, self.size = codes - codes.min(), len(distinct) - int(codes.min())
        is_whole = self.size <= numeric.MOST_WORDS and not np.any(distinct % 1)
        self.is_discrete = self.is_words or is_whole or self.size <= _FEW_VALUES

    @cached_property
    def basis(self) -> Array:
        """Standardized functions of the value, the plainest first."""
        value = numeric.as_inputs(np.where(np.isfinite(self.values), self.values, np.nan)[:, None])
        if self.is_discrete:
            parts = [self.indicators] if self.size <= 2 else [value, self.indicators]
        else:
            counts = np.bincount(self.ranks)
            place = ((np.cumsum(counts) - counts / 2) / len(self.ranks))[self.ranks, None]
            waves = np.cos(np.pi * place * np.arange(1, _WAVES + 1))
            parts = [value, waves, place < _TAIL, place > 1 - _TAIL, np.isnan(self.values)[:, None]]
        found = numeric.standardized(np.hstack(parts, dtype=float)).astype(np.float32)
        return found[:, found.any(axis=0)]

    @property
    def indicators(self) -> Array:
        commonest = np.argsort(-np.bincount(self.ranks), kind="stable")[: numeric.MOST_WORDS]
        return (self.ranks[:, None] == (commonest if self.size > 2 else [1])).astype(np.float32)

    @property
    def has_levels(self) -> bool:
        """Whether each value is a case of its own, rather than a point on a scale."""
        return self.is_words or self.size <= _FEW_VALUES

    @property
    def core(self) -> Array:
        """The part of the basis that enters products."""
        return self.basis[:, : _FEW_VALUES + 1 if self.has_levels else 3]

    @property
    def inputs(self) -> Array:
        return self.basis if self.has_levels else self.basis[:, :1]


def lacks_an_action(log: Log) -> bool:
    """Whether the log shows only one action, or skips one of 0, 1, 2 and so on."""
    parts = [pd.Series(column).dropna().unique() for column in log.actions.values()]
    numbers = (one for one in parts if not is_words(one) and not np.any(one % 1))
    skips = any(one.min() == 0 and len(one) == one.max() < numeric.MOST_WORDS for one in numbers)
    return skips or all(len(one) == 1 for one in parts)


class Sample:
    """`rows` of a log that have an action and a reward. Alternate stretches make two folds."""

    def __init__(self, trace: RegressionRows, rows: Array, seed: int) -> None:
        self.trace, self.log, self.rows, self.seed = trace, trace.log, rows, seed
        self.features = {name: Coded(one, rows) for name, one in self.log.features.items()}
        self.actions = [Coded(one, rows) for one in trace.actions.values()]
        self.stretches = trace.stretches(rows)
        self.moved = self.log.continues[rows]
        self._outcomes: dict[str, tuple[Array, Array]] = {}
        self._orders: dict[str, Array] = {}

    def joined(self, parts: Iterable[Array]) -> Array:
        return np.hstack([np.empty((len(self.rows), 0), np.float32), *parts])

    def given(self, names: Iterable[str], acted: bool = True) -> list[Coded]:
        return [*(self.features[name] for name in names), *(self.actions if acted else ())]

    def outcome(self, subject: str) -> tuple[Array, Array]:
        """Columns for the reward, the end or a feature's next value, and the rows that show it.

        A column's variance is its weight: 1 for a number, and 1 in all for its values' indicators.
        """
        if subject not in self._outcomes:
            known, groups = self._raw_outcome(subject)
            columns = np.zeros((len(known), sum(one.shape[1] for one in groups)))
            if known.any() and groups:
                centred = (one - one.mean(axis=0) for one in groups)
                columns[known] = np.hstack([k / (k.var(axis=0).sum() ** 0.5 or 1) for k in centred])
            self._outcomes[subject] = columns[:, columns.any(axis=0)].astype(np.float32), known
        return self._outcomes[subject]

    def _raw_outcome(self, subject: str) -> tuple[Array, list[Array]]:
        log, rows = self.log, self.rows
        if subject == END:
            return (known := log.end_known[rows]), [log.ended[rows[known], None] * 1.0]
        if subject == REWARD:
            paid = Coded(log.reward, rows)
            shape = paid.indicators if paid.has_levels else paid.basis[:, 1:2]
            groups = [numeric.standardized(paid.values[:, None]), shape]
            return np.ones(len(rows), bool), groups[: 1 + (paid.size > 2)]
        column, later = log.features[subject], np.minimum(rows + 1, len(log.reward) - 1)
        known = self.moved & ~pd.isna(column[rows]) & ~pd.isna(column[later])
        if not known.any():
            return known, []
        both = Coded(column, np.concatenate([rows[known], later[known]]))
        now, then = np.split(both.indicators if both.has_levels else both.values[:, None], 2)
        # A slow feature's next value is nearly its last, so its change is what to explain.
        change = then - now if (then - now).var() < then.var(axis=0).mean() else then
        resolution = np.finfo(column.dtype if column.dtype.kind == "f" else float).eps
        varies = np.ptp(change) > 4 * resolution * np.abs(then).max()
        return known, [change] if varies else []

    def cells(self, given: Sequence[Coded]) -> Array:
        joint, _ = combined([(one.ranks, one.size) for one in given], len(self.rows))
        return pd.factorize(joint)[0]

    def table(self, given: Sequence[Coded]) -> Array | None:
        """Each row's cell, if the log comes back to the cells often enough to average in each."""
        if any(one.size * _VISITS_A_CELL > len(self.rows) for one in given):
            return None
        cells = self.cells(given)
        visits = np.count_nonzero(np.diff(cells)) + 1
        return cells if cells.max() * _VISITS_A_CELL < visits else None

    def residuals(self, given: Sequence[Coded], columns: Array, known: Array | None) -> Array:
        """What `given` leaves of `columns`. It is 0 on the rows that are not `known`."""
        known = np.ones(len(columns), bool) if known is None else known
        left = np.zeros_like(columns)
        if (cells := self.table(given)) is not None:
            frame = pd.DataFrame(columns[known], dtype=float)
            left[known] = frame - frame.groupby(cells[known]).transform("mean")
            return left
        inputs = self.joined(one.inputs for one in given).astype(float)
        landmarks = int(np.clip(len(inputs) // _ROWS_A_LANDMARK, *_LANDMARKS))
        for fold in range(2):
            own = self.stretches % 2 == fold
            taught, asked = known & ~own, known & own
            left[asked] = columns[asked]
            if len(np.unique(self.stretches[taught])) > 2 and asked.any() and columns.size:
                regressor = AdaptiveKernelRidge(landmarks, self.seed)
                regressor.fit(inputs[taught], columns[taught].astype(float), self.stretches[taught])
                left[asked] -= regressor.predict(inputs[asked])
        return left

    def fixed_by(self, name: str, kept: Sequence[str]) -> tuple[str, ...] | None:
        """A few of `kept` of which the feature is an exact function on these rows, if any."""
        own = self.features[name]
        for other in kept:
            is_real = not self.features[other].is_discrete
            if self._is_function(own, [other]) or (is_real and self._follows(own, other)):
                return (other,)
        twins = [other for other in kept if self.features[other].is_discrete]
        if not self._is_function(own, twins):
            return None
        for other in twins[::-1]:
            fewer = [twin for twin in twins if twin != other]
            twins = fewer if self._is_function(own, fewer) else twins
        return tuple(twins)

    def _is_function(self, own: Coded, names: Sequence[str]) -> bool:
        given = self.given(names, acted=False)
        if own.size > math.prod(one.size for one in given) or (cells := self.table(given)) is None:
            return False
        last = np.empty(cells.max() + 1, int)
        last[cells] = own.ranks
        return bool((last[cells] == own.ranks).all())

    def _follows(self, own: Coded, name: str) -> bool:
        """Whether, in the order of that feature, `own` runs through its values only a few times."""
        turns = min(_TURNS, 1 + len(self.rows) / _ROWS_A_TURN)
        # What changes only a few times in the whole log follows any clock.
        if np.abs(np.diff(own.ranks)).sum() < 2 * turns * own.size:
            return np.array_equal(own.values, self.features[name].values)
        if name not in self._orders:
            shuffled = np.random.default_rng(0).permutation(len(self.rows))
            self._orders[name] = shuffled[np.argsort(self.features[name].ranks[shuffled])]
        return bool(np.abs(np.diff(own.ranks[self._orders[name]])).sum() <= turns * (own.size - 1))
