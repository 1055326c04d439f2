"""Whether the runs support a choice."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import stdtrit

from absel_verify.live.selection.results import Baseline, Doubt
from absel_verify.live.selection.run import Run

FEWEST_SEEDS = 3
_AGREEMENT = 0.8

Objection = tuple[Doubt, int | None]  # and the rival that it is about


class Tally:
    """Runs of one plan. Each end of an interval errs with chance `alpha`.

    A choice needs every test to pass, so that no rival's test has to share out the error.
    """

    def __init__(self, runs: Sequence[Run], alpha: float) -> None:
        self.runs, self._alpha = runs, alpha
        self.states = np.mean([run.states for run in runs], axis=0)
        self._by_size = np.argsort(self.states, kind="stable").tolist()
        self.leading: int = max(self._by_size, key=self.share)
        self._agreeing = [run for run in runs if run.pick == self.leading]
        # Picked on other episodes than those that `earned` is measured on.
        self.best = max(self._agreeing, key=lambda run: run.returns[self.leading])
        self.tolerance = statistics.fmean(run.tolerance for run in runs)

    def share(self, candidate: int) -> float:
        return statistics.fmean(run.pick == candidate for run in self.runs)

    def tells_more(self, candidate: int) -> bool:
        return _in_half(run.tells_more[candidate] for run in self._agreeing)

    def lead(self, candidate: int) -> tuple[float, float]:
        return self._interval([r.leads[candidate] - r.leads[self.leading] for r in self.runs])

    def eliminated_at(self, candidate: int) -> int | None:
        """The step by which most runs had left it."""
        step = statistics.median_high(r.eliminated_at[candidate] or math.inf for r in self.runs)
        return None if step == math.inf or candidate == self.leading else int(step)

    def objection(self, alone: Sequence[Baseline | None] = ()) -> Objection | None:
        if len(self.runs) < FEWEST_SEEDS:
            return Doubt.FEW_SEEDS, None
        rivals = [k for k in self._by_size if k != self.leading]
        gains = [run.returns[self.leading] - run.random_play for run in self.runs]
        if self._interval(gains)[0] <= self.tolerance:
            return Doubt.NOTHING_LEARNED, None
        for k in rivals:
            if _in_half(run.unfinished[k] for run in self._agreeing):
                return Doubt.UNFINISHED, k
        if self.share(self.leading) < _AGREEMENT:
            return Doubt.SEEDS_DISAGREE, max(rivals, key=self.share)
        for k in rivals:
            if not self._is_dismissed(k):
                return Doubt.TOO_CLOSE, k
        own = [one.interval[1] for one in alone[self.leading : self.leading + 1] if one]
        to_beat = max([self.best.interval[1], *own]) + self.tolerance
        for k, one in enumerate(alone):
            if one and one.interval[0] > to_beat and self.tells_more(k):
                return Doubt.BETTER_ALONE, k
        return None

    def _is_dismissed(self, rival: int) -> bool:
        """A smaller one has to earn less. A larger one has to earn no more or, if it sees nothing
        more that matters, at least not be shown to."""
        low, high = self.lead(rival)
        if self._by_size.index(rival) < self._by_size.index(self.leading):
            return high < 0
        return (high if self.tells_more(rival) else low) <= self.tolerance

    def _interval(self, by_run: Sequence[float]) -> tuple[float, float]:
        mean, count = statistics.fmean(by_run), len(by_run)
        if count < 2:
            return -math.inf, math.inf
        half = float(stdtrit(count - 1, 1 - self._alpha)) * statistics.stdev(by_run) / count**0.5
        return mean - half, mean + half


def _in_half(flags: Iterable[bool]) -> bool:
    return statistics.fmean(flags) >= 0.5
