"""The regression test: does history help to predict the mean or the spread of the next step?"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

from absel_verify.core.progress import announce
from absel_verify.logs.data.columns import Array, is_words, spread_sample
from absel_verify.logs.data.episode_order import run_lengths
from absel_verify.logs.data.log import Log
from absel_verify.logs.features import numeric
from absel_verify.logs.features.observed import Feature
from absel_verify.logs.independence.explained_variance import Baseline, Response, Share
from absel_verify.logs.independence.findings import (
    AuditSettings,
    Effect,
    LogEvidence,
    OmittedFeature,
    TestKind,
)

_FEWEST_ROWS = 200
_ROWS_AN_INPUT = 5
# Enough to measure a share of 0.01. A longer log is sampled from end to end.
_MOST_ROWS = 20_000
_MOST_CELLS = 1_000_000
_HINT_ROWS = 6000
_MOST_HINTS = 6
_STRETCHES = 48
# The steps before the last are reduced to their principal components, this many in all.
_OLDER_INPUTS = 128
_TIME = "the step number or the place in the log"


class RegressionTest:
    kind = TestKind.REGRESSION
    binned: tuple[str, ...] = ()

    def __init__(self, log: Log, features: Mapping[str, Feature], settings: AuditSettings) -> None:
        self.log, self.features, self.settings = log, features, settings
        self.actions = {name: numeric.as_choices(column) for name, column in log.actions.items()}
        known = np.ones(len(log.reward), bool)
        for feature in features.values():
            known &= numeric.is_known(feature.values) | feature.hidden
        usable = known & np.isfinite(log.reward) & (log.ended >= 0)
        for column in self.actions.values():
            usable &= numeric.is_known(column)
        has_next = usable & log.continues & np.append(known[1:], False)
        self.age = run_lengths(has_next)
        self.usable, self.moved = np.flatnonzero(usable), np.flatnonzero(has_next)
        width = max(1, self._state(self.usable[:1]).shape[1])
        self.fewest = max(_FEWEST_ROWS, _ROWS_AN_INPUT * width)
        self.most = max(min(_MOST_ROWS, _MOST_CELLS // width), 2 * self.fewest)

    @property
    def testable_rows(self) -> int:
        # Steps that are on record must not go untested behind rewards that are tested.
        unmet = 0 < len(self.moved) < self.fewest or len(self.usable) < self.fewest
        return 0 if unmet else len(self.usable)

    def evidence(self) -> LogEvidence:
        if not self.testable_rows:
            return LogEvidence()
        floor, depth = self.settings.floor, min(self.settings.depth, max(1, int(self.age.max())))
        predictor = "the previous step" if depth == 1 else f"the last {depth} steps"
        found, tested = [], min(len(self.usable), self.most)
        with threadpool_limits(1):
            for rows, baseline in self._baselines(self.most):
                steps = self._history(rows, depth)
                share = baseline.explained_by(np.hstack([steps, self._time(rows)]), floor)
                by_time = share.p_value(floor) <= self.settings.alpha and (
                    baseline.share_of(share.index, steps).estimate < share.estimate / 2
                )
                found.append((share, _TIME if by_time else predictor))
        if not found:
            return LogEvidence(effect=Effect(0.0, 0.0, 0.0), rows_tested=tested)
        alpha = self.settings.alpha / len(found)
        share, predictor = max(found, key=lambda one: _strength(one[0], alpha, floor))
        high = max(one.interval(self.settings.alpha)[1] for one, _ in found)
        return LogEvidence(
            p_value=min(1.0, len(found) * share.p_value(floor)),
            effect=Effect(_bounded(share), share.interval(alpha)[0], high),
            predictor=predictor,
            target=share.target,
            rows_tested=tested,
            placebo_distance=share.placebo_distance,
        )

    def worth_adding(self, dropped: Sequence[str]) -> tuple[OmittedFeature, ...]:
        if not dropped or not self.testable_rows:
            return ()
        with threadpool_limits(1):
            baselines = list(self._baselines(_HINT_ROWS))
            found = [
                one for pair in baselines for one in self._helpers(*pair, dropped, len(baselines))
            ]
        best = {hint.feature: hint for hint in sorted(found, key=lambda hint: hint.effect)}
        return tuple(sorted(best.values(), key=lambda hint: -hint.effect))

    def confounders(self, dropped: Sequence[str]) -> tuple[str, ...]:
        if not dropped or not self.testable_rows:
            return ()
        rows = spread_sample(self.usable, max(_HINT_ROWS, self.fewest))
        if not (outcomes := _outcomes("the action", self._action(rows))):
            return ()
        remembered = [self._acted(rows, lag) for lag in range(1, min(self.settings.depth, 3) + 1)]
        inputs = np.hstack([self._state(rows), *remembered, rows[:, None]])
        with threadpool_limits(1):
            found = self._helpers(rows, self._baseline(rows, inputs, outcomes), dropped, 1)
        return tuple(hint.feature for hint in sorted(found, key=lambda hint: -hint.effect))

    def _helpers(
        self, rows: Array, baseline: Baseline, dropped: Sequence[str], families: int
    ) -> list[OmittedFeature]:
        """The dropped features that explain more than the floor. Only the likeliest are tried."""

        def inputs(name: str) -> Array:
            return numeric.as_inputs(numeric.numbers_at(self.log.features[name], rows))

        def promise(name: str) -> float:
            shapes = np.hstack([own := inputs(name), numeric.as_inputs(np.abs(own))])
            return float(np.abs(shapes.T @ baseline.residuals).max(initial=0))

        found, floor = [], self.settings.floor
        for name in sorted(dropped, key=promise, reverse=True)[:_MOST_HINTS]:
            share = baseline.explained_by(inputs(name), floor)
            chance = min(1.0, share.p_value(floor) * len(dropped) * families)
            if chance <= self.settings.alpha:
                found.append(OmittedFeature(name, share.target, _bounded(share), chance))
        return found

    def _baselines(self, most: int) -> Iterator[tuple[Array, Baseline]]:
        """One for the next state, and one for the reward and the end, which more rows show."""
        parts: list[tuple[Array, Callable[[Array], list[Response]]]]
        parts = [(self.moved, self._next_state), (self.usable, self._reward_and_end)]
        for pool, outcomes_at in parts:
            rows = spread_sample(pool, max(most, self.fewest))
            if len(rows) and (outcomes := outcomes_at(rows)):
                announce(f"regression on {len(rows):,} rows")
                inputs = np.hstack([self._state(rows), self._action(rows)])
                yield rows, self._baseline(rows, inputs, outcomes)

    def _baseline(self, rows: Array, inputs: Array, outcomes: list[Response]) -> Baseline:
        scaled = numeric.as_inputs(inputs)
        scaled = numeric.with_ranks(scaled) if scaled.size else np.zeros((len(rows), 1))
        return Baseline(scaled, outcomes, self._stretches(rows), self.settings.seed % 2**32)

    def _stretches(self, rows: Array) -> Array:
        """Consecutive parts of about equal size, cut between episodes wherever that is near."""
        length = len(rows) / _STRETCHES
        cuts = np.arange(1, _STRETCHES) * length
        borders = np.flatnonzero(np.diff(rows - self.age[rows])) + 1
        if len(borders):
            nearest = np.array([borders[np.abs(borders - cut).argmin()] for cut in cuts])
            cuts = np.where(np.abs(nearest - cuts) < length / 2, nearest, cuts)
        places = np.searchsorted(cuts, np.arange(len(rows)), "right")
        return np.unique(places, return_inverse=True)[1]

    @cached_property
    def _newest(self) -> dict[str, Feature]:
        """The features, less those that only repeat another a step later."""
        return {label: one for label, one in self.features.items() if one.follows is None}

    def _state(self, rows: Array) -> Array:
        """An earlier value counts by its distance from the next, since that is where a speed is."""
        parts = [np.empty((len(rows), 0))]
        for feature in self.features.values():
            own, later = feature.numbers_at(rows), self.features.get(feature.follows or "")
            if later and not is_words(feature.values):
                own = later.numbers_at(rows) - own
            parts.append(own)
        # Many features are hidden on the same rows.
        hidden = {one.hidden.tobytes(): one.hidden for one in self.features.values() if one.hides}
        return np.hstack([*parts, *(mask[rows, None] for mask in hidden.values())])

    def _action(self, rows: Array) -> Array:
        return np.hstack([numeric.numbers_at(column, rows) for column in self.actions.values()])

    def _next_state(self, rows: Array) -> list[Response]:
        found = []
        for label, feature in self._newest.items():
            now, then = feature.numbers_at(rows), feature.numbers_at(rows + 1)
            if feature.hides:
                now, then = (np.nan_to_num(part) for part in (now, then))
                found += _outcomes(f"the next {label}", feature.hidden[rows + 1, None] * 1.0)
            # A slow feature's next value is nearly its last, so its change is what to explain.
            size = np.maximum(np.abs(then).max(axis=0), 1e-300)
            slow = ((then - now) / size).std(axis=0) < (then / size).std(axis=0)
            change = np.where(slow, then - now, then)
            # A constant change varies by rounding alone.
            varies = np.ptp(change, axis=0) > 4 * feature.resolution * size
            found += _outcomes(f"the next {label}", change[:, varies])
        return found

    def _reward_and_end(self, rows: Array) -> list[Response]:
        reward, ended = (numeric.numbers_at(one, rows) for one in (self.log.reward, self.log.ended))
        return _outcomes("the reward", reward) + _outcomes("the end", ended)

    def _acted(self, rows: Array, lag: int) -> Array:
        """The action and the reward `lag` steps ago, and whether there was such a step."""
        then, reaches = np.maximum(rows - lag, 0), self.age[rows, None] >= lag
        acted = np.hstack([self._action(then), self.log.reward[then, None]])
        return np.hstack([np.where(reaches, acted, np.nan), reaches])

    def _history(self, rows: Array, depth: int) -> Array:
        """How each feature changed in each of the last steps, and what was done and earned.

        The newest changes come by their size too, since a spread often follows that.
        """
        parts = []
        for lag in range(1, depth + 1):
            then, reaches = np.maximum(rows - lag, 0), self.age[rows, None] >= lag
            changes = [np.empty((len(rows), 0))]
            for feature in self._oldest:
                before = feature.numbers_at(then)
                after = feature.numbers_at(np.minimum(then + 1, rows))
                changes.append(before if is_words(feature.values) else after - before)
            changed = numeric.as_inputs(np.where(reaches, np.hstack(changes), np.nan))
            if lag == 1:
                parts.append(numeric.as_inputs(np.abs(changed)))
            elif changed.shape[1] > (room := _OLDER_INPUTS // (depth - 1)):
                changed = numeric.as_inputs(PCA(room, random_state=0).fit_transform(changed))
            parts += [changed, numeric.as_inputs(self._acted(rows, lag))]
        return np.hstack(parts)

    @cached_property
    def _oldest(self) -> list[Feature]:
        """The features whose past is news: each oldest frame, and what has no frames."""
        followed = {feature.follows for feature in self.features.values()}
        return [feature for label, feature in self.features.items() if label not in followed]

    def _time(self, rows: Array) -> Array:
        return numeric.as_inputs(np.column_stack([self.age[rows], rows]).astype(float))


def _outcomes(name: str, columns: Array) -> list[Response]:
    return [Response(name, one) for column in columns.T for one in numeric.as_targets(column)]


def _strength(share: Share, alpha: float, floor: float) -> tuple[float, float]:
    low = share.interval(alpha)[0]
    return (low, 0.0) if low >= floor else (0.0, share.estimate)


def _bounded(share: Share) -> float:
    return min(max(share.estimate, 0.0), 1.0)
