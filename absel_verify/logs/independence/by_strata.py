"""The strata test: among rows with one abstract state and action, does history tell more?"""

from __future__ import annotations

import bisect
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from absel_verify.logs.audit_result import Doubt, OmittedFeature, TestKind
from absel_verify.logs.data.columns import MISSING, Array, combined
from absel_verify.logs.features.discretization import Discretizer
from absel_verify.logs.features.observed import Feature
from absel_verify.logs.independence import betting_kernels as kernels
from absel_verify.logs.independence import count_tables, omitted_features, whole_history
from absel_verify.logs.independence.e_values import (
    EValue,
    Strata,
    Target,
    answer,
    answers,
    effect_of,
    p_value,
)
from absel_verify.logs.independence.explanations import telling_contexts
from absel_verify.logs.independence.findings import AuditSettings, LogEvidence, Power
from absel_verify.logs.independence.lagged_features import AbstractLog


class _Shares(NamedTuple):
    """How α is divided among the four parts of the test."""

    bets: float
    scan: float
    last_step: float
    time: float


# A short log gives the bets too little to learn from, so its share goes to Pearson's test.
_SHORT_LOG, _LONG_LOG = 2000, 200_000
_SHARES_OF_SHORT_LOGS = _Shares(bets=0.09, scan=0.01, last_step=0.85, time=0.05)
_SHARES = _Shares(bets=0.46, scan=0.04, last_step=0.4, time=0.1)
_LEAST_EXPECTED = 0.25
# Visits come in bursts, so the parts of a log need far fuller tables than histories do.
_LEAST_EXPECTED_BY_TIME = 20
_EFFECTS_COMPARED = 8
_STRONGER = 1.5
_SCANNED_ROWS = 60_000
# A violation counts as found if it is found this many times out of as many.
_PLANTINGS = 4
_PLANTED_SIZES = [0.5 / 1.2**k for k in range(36, -1, -1)]
# Where the outcome never varied, a violation would have changed it in this many rows.
_UNMISSABLE_ROWS = 20
# Fewer would not even show a cue that decides the reward.
_FEWEST_OPEN_REWARDS = 100
# Over the square of a size, the rows that show it. Each stratum costs more, by their square root.
_ROWS_TO_SHOW = 20
_ROWS_A_STRATUM = 4


class StrataTest:
    kind = TestKind.STRATA

    def __init__(
        self, coding: Discretizer, features: Mapping[str, Feature], settings: AuditSettings
    ) -> None:
        self.trace, self.settings = AbstractLog(coding, features), settings
        self.rng = np.random.default_rng(settings.seed)

    @property
    def testable_rows(self) -> int:
        return len(self.trace.cells.rows)

    @property
    def longest_history(self) -> int:
        return int(self.trace.age.max())

    @property
    def _shares(self) -> _Shares:
        return _SHARES_OF_SHORT_LOGS if self.testable_rows <= _SHORT_LOG else _SHARES

    @property
    def _size(self) -> float:
        return max(self.settings.size_to_rule_out(self.kind), _PLANTED_SIZES[0])

    @cached_property
    def _varying(self) -> dict[Target, Array]:
        """For each target, the strata in which it varies. No history can matter in the others."""
        found = {target: self.trace.cells.varies(target) for target in self.trace.single_targets}
        return {target: cells for target, cells in found.items() if cells.any()}

    def _sample(self, cells: Array) -> Strata:
        wanted = max(_SCANNED_ROWS, 2 * _ROWS_TO_SHOW / self._size**2)
        return self.trace.cells.thinned(cells, int(wanted))

    @cached_property
    def _scan(self) -> whole_history.Scan:
        samples = [(target, self._sample(cells)) for target, cells in self._varying.items()]
        return whole_history.scan(self.trace, samples)

    def evidence(self) -> LogEvidence:
        if not self.testable_rows:
            return LogEvidence()
        trace, alpha = self.trace, self.settings.alpha
        cells, hypotheses = trace.cells, trace.questions(self.settings.depth)
        shares = self._shares
        sample = cells.sample(len(hypotheses), self.rng)
        found = answers(cells, sample, hypotheses)
        by_bets = p_value(found, len(hypotheses)) / shares.bets
        # On a long log the scan is most of the work, and could only rename a sure rejection.
        is_sure = by_bets <= self.settings.level and self.settings.tolerance is None
        is_long = self.testable_rows > _LONG_LOG
        scan = whole_history.Scan([], 0, 0) if is_sure and is_long else self._scan
        scanned = answers(cells, cells, scan.promising)
        by_scan = p_value(scanned, scan.asked) / shares.scan
        full, broadest, drifts = count_tables.fullest(cells), hypotheses[0], trace.drifts()
        by_table = 1.0
        if count_tables.are_dense(cells):
            by_table = (
                count_tables.pearson_p_value(full, broadest, _LEAST_EXPECTED) / shares.last_step
            )
        chances = [
            count_tables.pearson_p_value(full, one, _LEAST_EXPECTED_BY_TIME) for one in drifts
        ]
        by_time = min(chances) * len(drifts) / shares.time
        chance = min(by_bets, by_scan, by_table, by_time, 1.0)
        named: EValue | None = None
        if by_time == chance <= alpha:
            named = answer(cells, drifts[int(np.argmin(chances))])
        elif by_bets <= alpha:
            clear = min(found[0].log_e, math.log(len(hypotheses) / alpha))
            rivals = [one for one in found[:_EFFECTS_COMPARED] if one.log_e >= clear]
            named = max(rivals, key=lambda one: effect_of(sample, one.question, alpha).low)
        elif by_table <= alpha:
            named = next(one for one in found if one.question is broadest)
        if by_scan <= alpha:
            # A recent step is easier to act on, so the scan's find has to be clearly stronger.
            lows = [effect_of(cells, one.question, alpha).low for one in (scanned[0], named) if one]
            named = scanned[0] if len(lows) == 1 or lows[0] > _STRONGER * lows[1] else named
        predictor, target = hypothesis = named.question if named else broadest
        return LogEvidence(
            p_value=chance,
            effect=effect_of(
                cells, hypothesis, alpha, len(hypotheses) + scan.asked if named else 1
            ),
            predictor=predictor.name,
            target=target.name,
            rows_tested=self.testable_rows,
            contexts=telling_contexts(trace, named) if named else (),
            steps_back=max(scan.steps_back, min(self.settings.depth, self.longest_history)),
        )

    def power(self, dropped: Sequence[str]) -> Power:
        """The size is a mean over all tested rows, so it is small if few have an open outcome."""
        trace, size = self.trace, self._size
        visited = Strata.by(*trace.keys, trace.age, fewest=1)
        needed = (_ROWS_TO_SHOW + _ROWS_A_STRATUM * math.sqrt(len(visited.bounds))) / size**2
        needed = max(needed, 20 * len(visited.bounds))
        if not self.testable_rows:
            return Power(None, needed)
        if not self.settings.explored and self.needs_exploration(dropped):
            return Power(doubt=Doubt.NO_EXPLORATION)
        if 0 < (payouts := self._open_rewards()) < _FEWEST_OPEN_REWARDS:
            return Power(None, 2 * trace.coding.rows * _FEWEST_OPEN_REWARDS / payouts)
        if not self._varying:
            # What varies only in strata too small to test has not been tested at all.
            if any(visited.varies(target).any() for target in trace.single_targets):
                return Power(None, 8 * trace.coding.rows)
            return Power(_UNMISSABLE_ROWS / self.testable_rows, 2 * _UNMISSABLE_ROWS / size)
        varying = np.logical_or.reduce(list(self._varying.values()))
        rows = int(np.diff(trace.cells.bounds)[varying].sum())
        if (planted := self._smallest_found(self._sample(varying))) is None:
            return Power(None, max(needed, _ROWS_TO_SHOW / 0.5**2 * 4 * trace.coding.rows / rows))
        found = max(planted * rows, _UNMISSABLE_ROWS) / self.testable_rows
        return Power(found, 2 * trace.coding.rows * (found / size) ** 2)

    def _open_rewards(self) -> int:
        """The rows whose reward the state, the action and the end leave open."""
        trace, log = self.trace, self.trace.coding.log
        doubtful = trace.usable & ~log.end_known
        is_early = doubtful & (trace.age < trace.age[trace.usable].max())
        ends = np.where(doubtful, 1, log.ended)
        # At the longest length an end may be of either kind, so the earlier ones speak for it.
        ends[doubtful & ~is_early & np.isin(trace.state, trace.state[is_early])] = MISSING
        keys = combined([trace.keys, (ends, 2)], trace.coding.rows)
        strata = Strata.by(*keys, trace.age, fewest=2)
        rewards = (target for target in trace.single_targets if target.is_reward)
        return sum(int(np.diff(strata.bounds)[strata.varies(one)].sum()) for one in rewards)

    def _smallest_found(self, strata: Strata) -> float | None:
        """Plant a cue in the past that shifts the real outcomes, each stratum's its own way."""
        sizes, real = np.diff(strata.bounds), np.full(len(strata.rows), -1, np.int8)
        for target in self._varying:
            real = np.where(np.repeat(strata.varies(target), sizes), strata.outcomes(target), real)
        asked = max(self._scan.asked, 1)
        enough = math.log(asked / (self.settings.level * self._shares.scan))
        rng = np.random.default_rng(self.settings.seed)
        plantings = [
            (
                rng.integers(2, size=len(real), dtype=np.int32),
                np.repeat(rng.integers(2, size=len(sizes)), sizes),
                rng.random(len(real)),
            )
            for _ in range(_PLANTINGS)
        ]

        def log_e(size: float, cue: Array, way: Array, draws: Array) -> float:
            shifted = np.where((draws < 2 * size) & (real >= 0), real & ~1 | cue ^ way, real)
            won, variance, doubt = kernels.bet(strata.bounds, cue, shifted.astype(np.int8), False).T
            return kernels.log_e_value(won - doubt, variance.copy())

        def is_found(size: float) -> bool:
            return all(log_e(size, *planting) >= enough for planting in plantings)

        place = bisect.bisect_left(_PLANTED_SIZES, True, key=is_found)
        return _PLANTED_SIZES[place] if place < len(_PLANTED_SIZES) else None

    def needs_exploration(self, dropped: Sequence[str]) -> bool:
        return omitted_features.gives_away(self.trace, dropped)

    def worth_adding(self, dropped: Sequence[str]) -> tuple[OmittedFeature, ...]:
        if not self.testable_rows:
            return ()
        return omitted_features.worth_adding(self.trace, dropped, self.settings.alpha, self.rng)

    def confounders(self, dropped: Sequence[str]) -> tuple[str, ...]:
        return omitted_features.used_by_policy(self.trace, dropped, self.settings.alpha)
