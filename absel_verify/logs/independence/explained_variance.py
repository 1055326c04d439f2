"""What share of a target's variance do some extra inputs explain, beyond the usual inputs?

An imperfect regressor gains from any extra input that restates the usual ones, as history does in
a smooth system. So each row is paired with a placebo: the most similar row of another stretch of
the log. Only what the extra inputs explain of the difference between the two counts.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtr, stdtrit
from sklearn.neighbors import NearestNeighbors

from absel_verify.logs.data.columns import Array
from absel_verify.logs.features import numeric
from absel_verify.logs.independence.kernel_ridge import AdaptiveKernelRidge

_FOLDS = 3
_LANDMARKS = 300
_SPREAD_LANDMARKS = 120
_EXTRA_LANDMARKS = 200
_SINGLE_TARGET_LANDMARKS = 400
# The further placebo comes from one in this many stretches.
_THINNING = 8
# Rows are matched in the learnt metric, and with this weight in the plain one.
_PLAIN_WEIGHT = 0.3
_TIE_BREAK = 1e-4
_WIDEST_FOR_TREES = 6
_DECISIVE = 1e-6
_MOST_FINALISTS = 4
_NEARLY_ITS_RANKS = 0.995


@dataclass(frozen=True, eq=False)
class Response:
    """Something to predict, with a variance of 1."""

    name: str
    values: Array
    is_reward: bool = False

    @cached_property
    def has_spread(self) -> bool:
        """With two values, the mean says all."""
        return bool(((self.values > self.values.min()) & (self.values < self.values.max())).any())


@dataclass(frozen=True, eq=False)
class Share:
    """The estimated share of `target`'s variance, picked as the best of `tried`.

    `gains` are the rows' parts in it. Of all targets, `apparent` is the largest share before any
    placebo, and `possible` the largest that the placebos leave open.
    """

    target: str
    estimate: float
    error: float
    degrees_of_freedom: int
    tried: int
    index: int
    gains: Array
    placebos: Array | None = None
    is_reward: bool = False
    apparent: float = 0.0
    possible: float = 0.0

    def p_value(self, floor: float) -> float:
        """Of the hypothesis that no share exceeds `floor`, by Student's t and Bonferroni."""
        if self.estimate <= floor:
            return 1.0
        tail = stdtr(self.degrees_of_freedom, (floor - self.estimate) / max(self.error, 1e-12))
        return float(np.clip(tail * self.tried, 1e-300, 1))

    def interval(self, alpha: float) -> tuple[float, float]:
        below, above = (
            stdtrit(self.degrees_of_freedom, [alpha / self.tried, alpha / 2]) * self.error
        )
        low, high = np.clip([self.estimate + min(below, 0), self.estimate - above], 0, 1).tolist()
        return low, high


@dataclass(frozen=True, eq=False)
class _Finalist:
    """One target's residuals from a regression of its own, and each row's two placebos."""

    residuals: Array
    near: Array
    far: Array


@dataclass(eq=False)
class Baseline:
    """Cross-fitted regressions of the outcomes' means and spreads on the usual `inputs`.

    `stretches` numbers the parts of the log from 0. A spread is the size of the mean's residual,
    and like a mean it is measured against the outcome's variance.
    """

    inputs: Array
    outcomes: Sequence[Response]
    stretches: Array
    seed: int
    _finalists: dict[int, _Finalist] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._plain, self.inputs = self.inputs, numeric.with_ranks(self.inputs)
        means = np.column_stack([outcome.values for outcome in self.outcomes])
        left = means - self._cross_fitted(self.inputs, means, _LANDMARKS)[0]
        spread = [k for k, outcome in enumerate(self.outcomes) if outcome.has_spread]
        sizes = np.abs(left[:, spread])
        fitted = self._cross_fitted(self.inputs, sizes, _SPREAD_LANDMARKS)[0] if spread else sizes
        self._targets = np.hstack([means, sizes])
        self.residuals = np.hstack([left, sizes - fitted])
        self.predictions = self._targets - self.residuals
        self._outcome_of = [*self.outcomes, *(self.outcomes[k] for k in spread)]

    @property
    def unexplained_reward(self) -> float:
        paid = [k for k, outcome in enumerate(self.outcomes) if outcome.is_reward]
        return float(self.residuals[:, paid].var(axis=0).max(initial=0))

    def explained_by(self, extra: Array, floor: float, size: float = 1.0) -> Share:
        """The largest share that `extra` explains.

        All targets are screened together. Only those above `floor` are worth a closer look, which
        is against the placebos and almost always lowers the share. The two likeliest get it, and a
        few more if they seem to be above `size`.
        """
        both = np.hstack([self.inputs, extra])
        predicted = self._cross_fitted(both, self.residuals, _EXTRA_LANDMARKS)[0]
        gains = predicted * (2 * self.residuals - predicted)
        screened = [self._share(k, column) for k, column in enumerate(gains.T)]
        screened.sort(key=lambda share: -share.estimate)
        largest = screened[0]
        clearest = min(screened, key=lambda share: share.p_value(floor))
        likely = [largest, clearest, *(share for share in screened if share.estimate > size)]
        found: dict[int, Share] = {}
        finalists = list(dict.fromkeys(likely))[:_MOST_FINALISTS]
        for share in finalists if largest.estimate > floor else ():
            found[share.index] = self.share_of(share.index, extra)
            if found[share.index].p_value(floor) <= _DECISIVE:
                break
        best = max(
            found.values(),
            key=lambda share: (share.estimate - 3 * share.error, share.estimate),
            default=largest,
        )
        possible = max(found.get(share.index, share).gains.mean() for share in screened)
        return replace(best, apparent=largest.estimate, possible=float(possible))

    def smallest_found(
        self, extra: Array, sizes: Sequence[float], floor: float, level: float
    ) -> float | None:
        """Plant a cue among the `extra` inputs that explains each size of the noisiest target."""
        cue = np.random.default_rng(self.seed).normal(size=(len(extra), 1))
        noise = self.residuals[:, self.residuals.var(axis=0).argmax(), None]
        planted = noise * np.sqrt(1 - np.array(sizes)) + cue * np.sqrt(sizes)
        inputs = np.hstack([self.inputs, extra, cue])
        predicted = self._cross_fitted(inputs, planted, _SPREAD_LANDMARKS)[0]
        for size, gains in zip(sizes, (predicted * (2 * planted - predicted)).T, strict=True):
            # Against a placebo each row counts twice towards the error.
            share = self._share(0, gains, np.arange(len(gains)), np.ones(len(gains)))
            if share.p_value(floor) <= level:
                return size
        return None

    def among(self, share: Share, rows: Array) -> Share:
        """What `share` would be if the marked `rows` were typical of the log."""
        return self._share(
            share.index, share.gains * rows / rows.mean(), share.placebos, rows * 1.0
        )

    def share_of(self, index: int, extra: Array) -> Share:
        """The share of one target that `extra` explains and the placebos do not."""
        finalist, both = self._finalist(index), np.hstack([self.inputs, extra])
        left = finalist.residuals
        predicted = self._cross_fitted(both, left[:, None], _EXTRA_LANDMARKS)[0][:, 0]

        def gains(placebos: Array) -> Array:
            gap, predicted_gap = left - left[placebos], predicted - predicted[placebos]
            return predicted_gap * (2 * gap - predicted_gap) / 2

        near = gains(finalist.near)
        # A gain that shrinks as the placebo comes closer would shrink on with a closer one still.
        shrinking = max(0.0, float(gains(finalist.far).mean() - near.mean()))
        share = self._share(index, near, finalist.near)
        return replace(share, estimate=share.estimate - shrinking)

    def _share(
        self, index: int, gains: Array, placebos: Array | None = None, weights: Array | None = None
    ) -> Share:
        """The mean gain. Its error treats whole stretches as the independent draws.

        A row is expected to gain by its weight, which is by default the square of its outcome.
        """
        outcome, count = self._outcome_of[index], int(self.stretches.max()) + 1
        if weights is None:
            squares = outcome.values**2
            weights = squares if placebos is None else (squares + squares[placebos]) / 2
        mean = float(gains.mean())
        deviations = gains - mean * weights / max(weights.mean(), 1e-12)
        totals = np.bincount(self.stretches, deviations, count)
        if placebos is not None:
            totals += np.bincount(self.stretches[placebos], deviations, count)
        return Share(
            target=outcome.name if index < len(self.outcomes) else f"the spread of {outcome.name}",
            estimate=mean,
            error=float(np.sqrt(totals @ totals * count / (count - 1))) / len(gains),
            degrees_of_freedom=count - 1,
            tried=len(self._outcome_of),
            index=index,
            gains=gains,
            placebos=placebos,
            is_reward=outcome.is_reward and index < len(self.outcomes),
        )

    @cached_property
    def _ranked(self) -> Array:
        """The inputs for a closer look. Ranks undo any distortion that keeps a feature's order."""
        return numeric.with_ranks(self._plain, _NEARLY_ITS_RANKS)

    def _finalist(self, index: int) -> _Finalist:
        if index not in self._finalists:
            target, shared = self._targets[:, index], self.residuals[:, index]
            fitted, metric = self._cross_fitted(
                self._ranked, target[:, None], _SINGLE_TARGET_LANDMARKS
            )
            # The best blend of this regression and the one for all targets.
            step = target - fitted[:, 0] - shared
            residuals = shared + step * np.clip(-(step @ shared) / (step @ step + 1e-12), 0, 1)
            places = self._places(metric, target - residuals)
            near, far = (self._placebos(places, every) for every in (1, _THINNING))
            self._finalists[index] = _Finalist(residuals, near, far)
        return self._finalists[index]

    def _places(self, metric: Array, predictions: Array) -> Array:
        width = self._ranked.shape[1]
        blended = metric @ metric.T + np.eye(width) * _PLAIN_WEIGHT**2 / width
        places = np.column_stack([self._ranked @ np.linalg.cholesky(blended), predictions])
        return places + np.random.default_rng(self.seed).normal(0, _TIE_BREAK, places.shape)

    def _placebos(self, places: Array, every: int) -> Array:
        """Each row's nearest in the other folds, of which one stretch in `every` is searched."""
        found = np.zeros(len(places), np.int64)
        algorithm = "kd_tree" if places.shape[1] <= _WIDEST_FOR_TREES else "brute"
        for fold in range(_FOLDS):
            own = self.stretches % _FOLDS == fold
            searched = np.unique(self.stretches[~own])[fold % every :: every]
            others = np.flatnonzero(np.isin(self.stretches, searched))
            search = NearestNeighbors(n_neighbors=1, algorithm=algorithm).fit(places[others])
            found[own] = others[search.kneighbors(places[own], return_distance=False)[:, 0]]
        return found

    def _cross_fitted(self, inputs: Array, targets: Array, landmarks: int) -> tuple[Array, Array]:
        """Each row's prediction by a regression that did not see its stretch, and one's metric."""
        predicted = np.empty_like(targets)
        for fold in range(_FOLDS):
            own = self.stretches % _FOLDS == fold
            regressor = AdaptiveKernelRidge(landmarks, self.seed)
            regressor.fit(inputs[~own], targets[~own], self.stretches[~own])
            predicted[own] = regressor.predict(inputs[own])
        return predicted, regressor.metric
