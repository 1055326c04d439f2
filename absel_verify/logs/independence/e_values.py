"""Does a predictor tell more about a target than the cell does, and by how much?"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist

import numpy as np

from absel_verify.core.defaults import FEWEST_VISITS
from absel_verify.logs.data.columns import MISSING, Array, Codes, combined, spread_sample
from absel_verify.logs.independence import betting_kernels as kernels
from absel_verify.logs.independence.findings import Effect

LONGEST_LAG = 2000

# A long log is screened: every question on a sample, and the most promising on all of it.
_SCREENING_BETS = 20_000_000
_SMALLEST_SAMPLE = 50_000
_SAMPLED_A_CELL = 2000
_FEWEST_A_CELL = 32
_FINALISTS = 3
_REMEMBERED_CODES = 60_000_000


@dataclass(frozen=True, eq=False)
class LaggedColumn:
    """Something in the log, `lag` steps ago; -1 is the next step. `shown` are its named parts."""

    codes: Array
    size: int
    lag: int
    shown: Mapping[str, Codes]

    @classmethod
    def of(cls, name: str, column: Codes, lag: int = 0) -> LaggedColumn:
        return cls(column.codes, column.size, lag, {name: column})


@dataclass(frozen=True, eq=False)
class Predictor:
    name: str
    readings: tuple[LaggedColumn, ...]


@dataclass(frozen=True, eq=False)
class Target:
    """`seen` marks the rows on which the next step is on record, if the target reads it.

    A `pooled` target has two classes, low and high, and all cells learn together which way a
    context pushes it. That finds a push that no one cell has the rows to show.
    """

    name: str
    readings: tuple[LaggedColumn, ...]
    classes: int
    seen: Array | None = None
    pooled: bool = False
    is_reward: bool = False


Hypothesis = tuple[Predictor, Target]


@dataclass(eq=False)
class Strata:
    """Rows grouped by what is held fixed. `age` counts the unbroken steps before each log row."""

    rows: Array
    bounds: Array
    age: Array
    _outcomes: dict[Target, Array] = field(default_factory=dict)
    _readings: dict[tuple[int, int], tuple[Array, Array]] = field(default_factory=dict)
    _latest: tuple[Predictor | None, Array | None] = (None, None)

    @classmethod
    def by(cls, keys: Array, size: int, age: Array, fewest: int = FEWEST_VISITS) -> Strata:
        return cls(*kernels.grouped(keys, size, fewest), age)

    @cached_property
    def _ages(self) -> Array:
        return np.minimum(self.age, LONGEST_LAG).astype(np.int16)[self.rows]

    @cached_property
    def _in_time(self) -> tuple[Array, Array]:
        """The places of the rows in time order, and the cell of each."""
        places = np.full(len(self.age), MISSING, np.int32)
        places[self.rows] = np.arange(len(self.rows), dtype=np.int32)
        order = places[places >= 0]
        sizes = np.diff(self.bounds)
        return order, np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)[order]

    def only(self, cells: Sequence[int] | Array, most: int | None = None) -> Strata:
        """Some of the cells, each thinned to `most` rows."""
        parts = [self.rows[self.bounds[cell] : self.bounds[cell + 1]] for cell in cells]
        parts = [spread_sample(part, most or len(part)) for part in parts]
        return Strata(np.concatenate(parts), np.cumsum([0, *map(len, parts)]), self.age)

    def sample(self, questions: int, rng: np.random.Generator) -> Strata:
        """As many rows as that many questions can afford."""
        wanted = max(_SCREENING_BETS // max(questions, 1), _SMALLEST_SAMPLE)
        if len(self.rows) <= 1.5 * wanted:
            return self
        sizes = np.diff(self.bounds)
        most = max(_SAMPLED_A_CELL, wanted // len(sizes))
        # Large cells first, by chance: they hold the most evidence for their rows.
        order = np.argsort(rng.exponential(size=len(sizes)) / sizes)
        enough = np.searchsorted(np.cumsum(np.minimum(sizes[order], most)), wanted) + 1
        return self.only(np.sort(order[:enough]), most)

    def varies(self, target: Target) -> Array:
        """For each cell, whether the target has more than one outcome in it."""
        return np.maximum.reduceat(self.outcomes(target), self.bounds[:-1]) > 0

    def thinned(self, chosen: Array, wanted: int) -> Strata:
        """The `chosen` cells in about `wanted` rows. The large ones give way to the small.

        Only where that would leave over twice as many are some left out, by chance and by size.
        """
        sizes = np.diff(self.bounds)
        order = np.argsort(np.random.default_rng(0).exponential(size=len(sizes)) / sizes)
        fewest = np.cumsum((np.minimum(sizes, _FEWEST_A_CELL) * chosen)[order])
        chosen = chosen.copy()
        chosen[order[fewest > 2 * wanted]] = False
        sizes = sizes * chosen
        ordered = np.sort(sizes)
        totals = np.cumsum(ordered) + ordered * np.arange(len(sizes) - 1, -1, -1)
        whole = int(np.searchsorted(totals, wanted))
        most = (wanted - int(ordered[:whole].sum())) // max(len(sizes) - whole, 1)
        if whole < len(sizes):
            sizes = np.minimum(sizes, max(most, _FEWEST_A_CELL))
        sizes, cells = sizes[chosen], np.flatnonzero(chosen)
        bounds = np.append(0, np.cumsum(sizes))
        share = (np.arange(bounds[-1]) - np.repeat(bounds[:-1], sizes)) / np.repeat(sizes, sizes)
        places = np.round(share * np.repeat(np.diff(self.bounds)[cells], sizes)).astype(np.int64)
        return Strata(self.rows[np.repeat(self.bounds[cells], sizes) + places], bounds, self.age)

    def _read(self, part: LaggedColumn) -> Array:
        """A reading on these rows; MISSING where the history does not reach back to it."""
        key = id(part.codes), part.lag
        if key in self._readings:
            return self._readings[key][1]
        codes = part.codes.take(self.rows - part.lag, mode="clip")
        if part.lag > 0:
            codes[self._ages < part.lag] = MISSING
        if (len(self._readings) + 1) * len(codes) <= _REMEMBERED_CODES:
            # Holding on to the source keeps its id from being reused.
            self._readings[key] = part.codes, codes
        return codes

    def contexts(self, predictor: Predictor) -> Array:
        latest, contexts = self._latest
        if contexts is None or latest is not predictor:
            contexts = np.zeros(len(self.rows), np.int32)
            for part in predictor.readings:
                kernels.refine(contexts, self._read(part), part.size)
            self._latest = predictor, contexts
        return contexts

    def outcomes(self, target: Target) -> Array:
        if target not in self._outcomes:
            parts = [(self._read(part), part.size) for part in target.readings]
            values, size = combined(parts, len(self.rows))
            if target.seen is not None:
                values[~target.seen[self.rows]] = MISSING
            self._outcomes[target] = kernels.classes(self.bounds, values, size, target.classes)
        return self._outcomes[target]

    def bet(self, question: Hypothesis, signs: bool = False) -> Array:
        predictor, target = question
        contexts, outcomes = self.contexts(predictor), self.outcomes(target)
        if not target.pooled:
            return kernels.bet(self.bounds, contexts, outcomes, signs).T
        (order, cells), count = self._in_time, len(self.bounds) - 1
        return kernels.bet_pooled(cells, count, contexts[order], outcomes[order], signs).T


@dataclass(frozen=True)
class EValue:
    question: Hypothesis
    log_e: float
    telling_cells: Array


def answer(cells: Strata, question: Hypothesis) -> EValue:
    won, variance, doubt = cells.bet(question)
    won = won - doubt
    telling = np.argsort(-won / np.sqrt(variance + 1e-9), kind="stable")[:8]
    return EValue(question, kernels.log_e_value(won, variance.copy()), telling)


def answers(cells: Strata, sample: Strata, questions: Sequence[Hypothesis]) -> list[EValue]:
    """Answers on all of `cells`, strongest first. The first question always gets one.

    Leaving questions out only lowers the evidence, so the screening cannot cause a false alarm.
    """
    found = _strongest_first([answer(sample, question) for question in questions])
    if sample is cells:
        return found
    finalists = dict.fromkeys([questions[0], *(one.question for one in found[:_FINALISTS])])
    return _strongest_first([answer(cells, question) for question in finalists])


def _strongest_first(found: list[EValue]) -> list[EValue]:
    return sorted(found, key=lambda one: -one.log_e)


def p_value(found: Sequence[EValue], asked: int) -> float:
    """By Markov's inequality, from the mean e-value of the questions that were asked."""
    if not found:
        return 1.0
    log_mean = np.logaddexp.reduce([one.log_e for one in found]) - math.log(asked)
    return max(math.exp(min(-log_mean, 0)), 1e-300)


def effect_of(cells: Strata, question: Hypothesis, alpha: float, chosen_from: int = 1) -> Effect:
    """The mean total variation between predictions with and without the predictor.

    The estimate is what stakes learnt from earlier rows win, so it errs low. The interval's lower
    end allows for the question having been picked among `chosen_from`.
    """
    contexts, outcomes = cells.contexts(question[0]), cells.outcomes(question[1])
    if not (seen := int(np.count_nonzero(outcomes >= 0))):
        return Effect(0.0, 0.0, 1.0)
    won, variance, doubt = cells.bet(question, signs=True).sum(axis=1).tolist()
    quantile = NormalDist().inv_cdf
    low = won - doubt + quantile(alpha / 2 / chosen_from) * math.sqrt(variance)
    high = kernels.largest_distance(cells.bounds, contexts, outcomes, -quantile(alpha / 2))
    # An outcome that never came may still have this many expected rows.
    high -= math.log(alpha / 2)
    estimate = min(max(won, 0.0), high, seen)
    return Effect(estimate / seen, min(max(low, 0), estimate) / seen, min(high / seen, 1.0))


def holm(p_values: Sequence[float]) -> list[float]:
    """Each p-value corrected for their number, by Holm's step-down method."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted.tolist()
