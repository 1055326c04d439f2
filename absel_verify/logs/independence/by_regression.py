"""The regression test: does history help to predict the mean or the spread of the next step?"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import structs

from absel_verify.core.progress import announce
from absel_verify.logs.audit_result import Doubt, OmittedFeature, TestKind
from absel_verify.logs.data.columns import Array, spread_sample
from absel_verify.logs.data.log import Log
from absel_verify.logs.features import numeric
from absel_verify.logs.features.observed import Feature
from absel_verify.logs.independence import blind_spots
from absel_verify.logs.independence.explained_variance import Baseline, Response, Share
from absel_verify.logs.independence.findings import AuditSettings, Effect, LogEvidence, Power
from absel_verify.logs.independence.regression_rows import RegressionRows, responses

_FEWEST_ROWS = 200
_ROWS_AN_INPUT = 5
# Enough to measure a share of 0.01. A longer log is sampled from end to end.
_MOST_ROWS = 20_000
_MOST_CELLS = 1_000_000
# A sample keeps the unusual rewards if they are at most this share of the rows.
_RARE = 0.05
_HINT_ROWS = 6000
_MOST_HINTS = 6
_TIME = "the step number or the place in the log"
# The part of α that goes to the distant past.
_DISTANT_SHARE = 0.05
_PLANTED_ABOVE_FLOOR = (0.005, 0.01, 0.02, 0.04, 0.06, 0.09, 0.14, 0.24)
# Over a size, the rows that show it in a target that is all noise.
_ROWS_TO_SHOW = 600
_FEWEST_EVENTS = 40

# With this share of returns their mean speaks for itself. With fewer it has to be significant.
_MANY_RETURNS = 0.25
_FEWEST_RETURNS = 50
# Shares of the action's variance that are noise: under the first a policy may give away what is
# dropped, under the second it all but follows one path, and over the third it is random.
_LITTLE_NOISE, _NO_NOISE, _ALL_NOISE = 0.3, 0.1, 0.8
# With less of the last step unknown than this, a state is only ever reached in one way.
_ONE_PAST = 0.01


@dataclass(frozen=True, eq=False)
class _Finding:
    """What `predictor` explains. If it `is_rough`, dynamics that were not learnt may be why."""

    share: Share
    predictor: str
    p_value: float
    is_rough: bool = False


class RegressionTest:
    kind = TestKind.REGRESSION

    def __init__(self, log: Log, features: Mapping[str, Feature], settings: AuditSettings) -> None:
        self.log, self.settings, self.trace = log, settings, RegressionRows(log, features)
        width = max(1, self.trace.state(self.trace.usable[:1]).shape[1])
        self.fewest = max(_FEWEST_ROWS, _ROWS_AN_INPUT * width)
        self.most = max(min(_MOST_ROWS, _MOST_CELLS // width), 2 * self.fewest)
        self.depth = min(settings.depth, max(1, self.longest_history))
        self.size = settings.size_to_rule_out(self.kind)

    @property
    def testable_rows(self) -> int:
        # Steps that are on record must not go untested behind rewards that are tested.
        usable, moved = len(self.trace.usable), len(self.trace.moved)
        return 0 if 0 < moved < self.fewest or usable < self.fewest else usable

    @property
    def longest_history(self) -> int:
        return int(self.trace.age.max())

    def evidence(self) -> LogEvidence:
        if not self.testable_rows:
            return LogEvidence()
        tested, floor = min(len(self.trace.usable), self.most), self.settings.floor
        found = LogEvidence(
            effect=Effect(0.0, 0.0, 0.0),
            rows_tested=tested,
            steps_back=max(self.trace.reach, min(self.depth, self.longest_history)),
        )
        if not self._findings:
            return found
        alpha = self.settings.alpha / len(self._fitted)

        def strength(one: _Finding) -> tuple[bool, float, float]:
            low = one.share.interval(alpha)[0]
            return one.p_value <= self.settings.alpha, low * (low >= floor), one.share.estimate

        best = max(self._findings, key=strength)
        high = max(one.share.interval(self.settings.alpha)[1] for one in self._findings)
        low = 0.0 if best.is_rough else best.share.interval(alpha)[0]
        return replace(
            found,
            p_value=min(one.p_value for one in self._findings),
            effect=Effect(_bounded(best.share), low, high),
            predictor=best.predictor,
            target=best.share.target,
        )

    @cached_property
    def _fitted(self) -> list[tuple[Array, Baseline, Array]]:
        """The rows, their baseline and their recent history."""
        pairs = self._baselines(self.most)
        return [(rows, one, self.trace.history(rows, self.depth)) for rows, one in pairs]

    @cached_property
    def _findings(self) -> list[_Finding]:
        floor, found = self.settings.floor, []
        recent = "the previous step" if self.depth == 1 else f"the last {self.depth} steps"
        for rows, baseline, steps in self._fitted:
            extra = np.hstack([steps, self.trace.time(rows)])
            one = self._finding(rows, baseline, recent, extra, 1 - _DISTANT_SHARE)
            by_time = one.p_value <= self.settings.alpha and (
                baseline.share_of(one.share.index, steps).estimate < one.share.estimate / 2
            )
            found.append(replace(one, predictor=_TIME) if by_time else one)
        is_rejected = any(one.p_value <= self.settings.level for one in found)
        if is_rejected and self.settings.tolerance is None:
            return found
        for rows, baseline, _ in self._fitted:
            is_open = self.longest_history > self.depth and baseline.residuals.var(0).max() > floor
            if is_open and (past := self.trace.distant_past(rows, baseline, self.depth)):
                found.append(self._finding(rows, baseline, *past, _DISTANT_SHARE))
        return found

    def _finding(
        self, rows: Array, baseline: Baseline, predictor: str, extra: Array, part_of_alpha: float
    ) -> _Finding:
        """A rejection stands only if rough dynamics cannot account for it."""
        floor, alpha = self.settings.floor, self.settings.alpha
        share, correction = baseline.explained_by(extra, floor, self.size), len(self._fitted)
        chance = min(1.0, share.p_value(floor) * correction / part_of_alpha)
        if chance > alpha or self._holds_on_returns(rows, baseline, share):
            return _Finding(share, predictor, chance)
        if self._action_noise >= _ALL_NOISE:
            # Random actions say nothing about the place, however rough it is.
            acted = (self.trace.acted(rows, lag)[:, :-2] for lag in range(1, self.depth + 1))
            by_actions = baseline.share_of(share.index, numeric.as_inputs(np.hstack([*acted])))
            if by_actions.p_value(floor) * correction <= alpha:
                return _Finding(share, predictor, max(chance, by_actions.p_value(floor)))
        return _Finding(share, predictor, 1.0, is_rough=True)

    def _holds_on_returns(self, rows: Array, baseline: Baseline, share: Share) -> bool:
        assert share.placebos is not None
        if (
            returns := blind_spots.returns(self.trace, rows, share.placebos)
        ).sum() < _FEWEST_RETURNS:
            return False
        there = baseline.among(share, returns)
        is_sure = there.p_value(self.settings.floor) <= self.settings.alpha
        return there.estimate >= share.estimate / 2 and (is_sure or returns.mean() >= _MANY_RETURNS)

    def power(self, dropped: Sequence[str]) -> Power:
        floor, rows = self.settings.floor, self.log.summary.rows
        needed = _ROWS_TO_SHOW / (self.size - floor) if self.size > floor else None
        if not self.testable_rows:
            return Power(None, needed and max(needed, 2 * self.fewest))
        if not self.settings.explored and self._follows_one_path(dropped):
            return Power(doubt=Doubt.NO_EXPLORATION)
        if any(one.is_rough for one in self._findings):
            return Power(doubt=Doubt.ROUGH_DYNAMICS)
        for sample, baseline, _ in self._fitted:
            share = blind_spots.share_by_lookup(self.trace, sample, baseline.residuals, self.depth)
            if share > self.size:
                return Power(None, 10 * rows, Doubt.IDENTIFIERS)
            if baseline.unexplained_reward > self.size and (
                0 < (events := len(self.trace.unusual_rewards)) < _FEWEST_EVENTS
            ):
                return Power(None, 2 * rows * _FEWEST_EVENTS / events)
        # More rows than the regression takes would not help.
        planted, may_grow = self._smallest_found(), rows < self.most
        if planted is None or planted > self.size:
            return Power(planted, needed if may_grow else None)
        if (left_open := max(map(self._left_open, self._findings), default=0)) > self.size:
            return Power(None, 4 * rows if may_grow else None, Doubt.UNSURE_EFFECT)
        return Power(max(planted, left_open))

    def _smallest_found(self) -> float | None:
        floor, level = self.settings.floor, self.settings.level / max(len(self._fitted), 1)
        sizes = {self.size, *(min(floor + excess, 1) for excess in _PLANTED_ABOVE_FLOOR)}
        found = [one.smallest_found(k, sorted(sizes), floor, level) for _, one, k in self._fitted]
        return None if None in found else max(filter(None, found), default=floor)

    def _left_open(self, finding: _Finding) -> float:
        """The largest share that may be real. If one is there but not rejected, it may be any."""
        share, alpha = finding.share, self.settings.alpha
        is_there = share.estimate > 2 * self.settings.floor and share.p_value(0) <= alpha
        if is_there and finding.p_value > self.settings.level:
            return 1.0
        return max(share.interval(alpha)[1], share.possible)

    def _follows_one_path(self, dropped: Sequence[str]) -> bool:
        """A placebo on the same path shares the row's history too, and cancels any effect of it."""
        if not self.needs_exploration(dropped):
            return False
        if self._action_noise < _NO_NOISE and blind_spots.unknown_past(self.trace) < _ONE_PAST:
            return True
        negligible = self.settings.floor * (0.5 if self._action_noise < _NO_NOISE else 2)
        helps = any(one.share.apparent > negligible for one in self._findings)
        return helps or blind_spots.gives_away(self.trace, dropped)

    def needs_exploration(self, dropped: Sequence[str]) -> bool:
        return self._action_noise < _LITTLE_NOISE

    @cached_property
    def _action_noise(self) -> float:
        return blind_spots.action_noise(self.trace)

    def worth_adding(self, dropped: Sequence[str]) -> tuple[OmittedFeature, ...]:
        if not dropped or not self.testable_rows:
            return ()
        is_short = len(self.trace.usable) <= min(_HINT_ROWS, self.most)
        pairs = [one[:2] for one in self._fitted] if is_short else list(self._baselines(_HINT_ROWS))
        found = [one for pair in pairs for one in self._helpers(*pair, dropped, len(pairs))]
        paying = {hint.feature for hint in found if hint.predicts_reward}
        best = {hint.feature: hint for hint in sorted(found, key=lambda hint: hint.effect)}
        hints = (structs.replace(one, predicts_reward=k in paying) for k, one in best.items())
        return tuple(sorted(hints, key=lambda hint: -hint.effect))

    def confounders(self, dropped: Sequence[str]) -> tuple[str, ...]:
        if not dropped or not self.testable_rows:
            return ()
        trace = self.trace
        rows = spread_sample(trace.usable, max(_HINT_ROWS, self.fewest))
        if not (outcomes := responses("the action", trace.action(rows))):
            return ()
        remembered = [trace.acted(rows, lag) for lag in range(1, min(self.settings.depth, 3) + 1)]
        inputs = np.hstack([trace.state(rows), *remembered, rows[:, None]])
        found = self._helpers(rows, self._baseline(rows, inputs, outcomes), dropped, 1)
        return tuple(hint.feature for hint in sorted(found, key=lambda hint: -hint.effect))

    def _helpers(
        self, rows: Array, baseline: Baseline, dropped: Sequence[str], families: int
    ) -> list[OmittedFeature]:
        """The dropped features that explain more than the floor. Only the likeliest are tried."""
        factors = np.hstack(
            [np.ones((len(rows), 1)), numeric.as_inputs(self.trace.action(rows))[:, :4]]
        )

        def promise(name: str) -> float:
            shapes = np.hstack(
                [own := self.trace.logged([name], rows), numeric.as_inputs(np.abs(own))]
            )
            products = ((shapes * one[:, None]).T @ baseline.residuals for one in factors.T)
            return max(float(np.abs(one).max(initial=0)) for one in products)

        found, floor = [], self.settings.floor
        for name in sorted(dropped, key=promise, reverse=True)[:_MOST_HINTS]:
            share = baseline.explained_by(self.trace.logged([name], rows), floor)
            chance = min(1.0, share.p_value(floor) * len(dropped) * families)
            if chance <= self.settings.alpha:
                found.append(
                    OmittedFeature(
                        feature=name,
                        target=share.target,
                        effect=_bounded(share),
                        p_value=chance,
                        predicts_reward=share.is_reward,
                    )
                )
        return found

    def _baselines(self, most: int) -> Iterator[tuple[Array, Baseline]]:
        """One for the next state, and one for the reward and the end, which more rows show."""
        trace = self.trace
        for pool, outcomes_at in (
            (trace.moved, trace.next_state),
            (trace.usable, trace.reward_and_end),
        ):
            rows = spread_sample(pool, max(most, self.fewest))
            if pool is trace.usable and len(rare := trace.unusual_rewards) <= len(pool) * _RARE:
                rows = np.union1d(rows, spread_sample(rare, int(most * _RARE)))
            if len(rows) and (outcomes := outcomes_at(rows)):
                announce(f"regression on {len(rows):,} rows")
                inputs = np.hstack([trace.state(rows), trace.action(rows)])
                yield rows, self._baseline(rows, inputs, outcomes)

    def _baseline(self, rows: Array, inputs: Array, outcomes: list[Response]) -> Baseline:
        scaled = numeric.as_inputs(inputs)
        scaled = scaled if scaled.size else np.zeros((len(rows), 1))
        return Baseline(scaled, outcomes, self.trace.stretches(rows), self.settings.seed % 2**32)


def _bounded(share: Share) -> float:
    return min(max(share.estimate, 0.0), 1.0)
