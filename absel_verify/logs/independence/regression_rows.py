"""A log as seen through an abstraction, in numbers: the state, what follows, and the history."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from absel_verify.logs.data.columns import Array, Column, is_words
from absel_verify.logs.data.episode_order import run_lengths
from absel_verify.logs.data.log import Log
from absel_verify.logs.features import numeric
from absel_verify.logs.features.observed import Feature
from absel_verify.logs.independence.e_values import LONGEST_LAG
from absel_verify.logs.independence.explained_variance import Baseline, Response

_STRETCHES = 48
# The steps before the last are reduced to their principal components, this many in all.
_OLDER_INPUTS = 128
_MOST_LOGGED = 128
# The scan of the distant past correlates so many past numbers with so many products of a residual
# and an action, on the rows that the baseline predicts worst.
_SCANNED_NUMBERS = 2000
_SCANNED_PRODUCTS = 64
_SCANNED_ROWS = 2000
_FEWEST_LAGS = 16
_SUMMARIES = (
    "{} at the start",
    "the mean of {} so far",
    "the largest {} so far",
    "the smallest {} so far",
)


class RegressionRows:
    """`usable` are the rows with a state, an action and a reward. `moved` have a next state too."""

    def __init__(self, log: Log, features: Mapping[str, Feature]) -> None:
        self.log, self.features = log, features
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

    @cached_property
    def unusual_rewards(self) -> Array:
        """The rows with another reward than the median of those that end, or that go on."""
        rewards = pd.Series(self.log.reward[self.usable])
        usual = rewards.groupby(self.log.ended[self.usable]).transform("median")
        return self.usable[(rewards != usual).to_numpy()]

    def stretches(self, rows: Array) -> Array:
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

    def state(self, rows: Array) -> Array:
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

    def action(self, rows: Array) -> Array:
        return np.hstack([numeric.numbers_at(column, rows) for column in self.actions.values()])

    def logged(self, names: Sequence[str], rows: Array) -> Array:
        """Features of the log, kept or not, as inputs. Many are mixed down to fewer."""
        columns = (numeric.numbers_at(self.log.features[name], rows) for name in names)
        found = numeric.as_inputs(np.hstack([np.empty((len(rows), 0)), *columns]))
        if found.shape[1] <= _MOST_LOGGED:
            return found
        mixing = np.random.default_rng(0).normal(size=(found.shape[1], _MOST_LOGGED))
        return numeric.as_inputs(found @ mixing)

    def next_state(self, rows: Array) -> list[Response]:
        found = []
        for label, feature in self._newest.items():
            now, then = feature.numbers_at(rows), feature.numbers_at(rows + 1)
            if feature.hides:
                now, then = (np.nan_to_num(part) for part in (now, then))
                found += responses(f"the next {label}", feature.hidden[rows + 1, None] * 1.0)
            # A slow feature's next value is nearly its last, so its change is what to explain.
            size = np.maximum(np.abs([now, then]).max(axis=(0, 1)), 1e-300)
            slow = ((then - now) / size).std(axis=0) < (then / size).std(axis=0)
            change = np.where(slow, then - now, then)
            # A constant change varies by rounding alone.
            varies = np.ptp(change, axis=0) > 4 * feature.resolution * size
            found += responses(f"the next {label}", change[:, varies])
        return found

    def reward_and_end(self, rows: Array) -> list[Response]:
        reward, ended = (numeric.numbers_at(one, rows) for one in (self.log.reward, self.log.ended))
        # An end of unknown kind may hide a terminal state, so its row takes the usual value.
        ended[~self.log.end_known[rows]] = ended.mean()
        return responses("the reward", reward, is_reward=True) + responses("the end", ended)

    def acted(self, rows: Array, lag: int) -> Array:
        """The action and the reward `lag` steps ago, and whether there was such a step."""
        then, reaches = np.maximum(rows - lag, 0), self.age[rows, None] >= lag
        acted = np.hstack([self.action(then), self.log.reward[then, None]])
        return np.hstack([np.where(reaches, acted, np.nan), reaches])

    def history(self, rows: Array, depth: int) -> Array:
        """How each feature changed in each of the last steps, and what was done and earned.

        The newest changes come by their size too, since a spread often follows that.
        """
        parts = []
        for lag in range(1, depth + 1):
            then, reaches = np.maximum(rows - lag, 0), self.age[rows, None] >= lag
            changes = [np.empty((len(rows), 0))]
            for feature in self.oldest.values():
                before = feature.numbers_at(then)
                after = feature.numbers_at(np.minimum(then + 1, rows))
                changes.append(before if is_words(feature.values) else after - before)
            changed = numeric.as_inputs(np.where(reaches, np.hstack(changes), np.nan))
            if lag == 1:
                parts.append(numeric.as_inputs(np.abs(changed)))
            elif changed.shape[1] > (room := _OLDER_INPUTS // (depth - 1)):
                changed = numeric.as_inputs(PCA(room, random_state=0).fit_transform(changed))
            parts += [changed, numeric.as_inputs(self.acted(rows, lag))]
        return np.hstack(parts)

    @cached_property
    def oldest(self) -> dict[str, Feature]:
        """The features whose past is news: each oldest frame, and what has no frames."""
        followed = {feature.follows for feature in self.features.values()}
        return {label: one for label, one in self.features.items() if label not in followed}

    def time(self, rows: Array) -> Array:
        return numeric.as_inputs(np.column_stack([self.age[rows], rows]).astype(float))

    @cached_property
    def _remembered(self) -> dict[str, Column]:
        columns = {label: feature.values for label, feature in self.oldest.items()}
        return (
            columns
            | {f"the {k}": one for k, one in self.actions.items()}
            | {"the reward": self.log.reward}
        )

    @cached_property
    def reach(self) -> int:
        """How many single steps back `distant_past` tries."""
        first = self.usable[:1]
        width = sum(numeric.numbers_at(one, first).shape[1] for one in self._remembered.values())
        return min(max(_SCANNED_NUMBERS // width, _FEWEST_LAGS), int(self.age.max()), LONGEST_LAG)

    def distant_past(self, rows: Array, baseline: Baseline, depth: int) -> tuple[str, Array] | None:
        """What, from before the last `depth` steps, goes most clearly with the baseline's errors.

        It is one earlier number, or a summary that reaches the start of the episode. It comes as
        inputs to a regression, which include its products with the action and the prediction.
        """
        worst = np.sort(np.argsort(-(baseline.residuals**2).sum(axis=1))[:_SCANNED_ROWS])
        factors = np.hstack([np.ones((len(rows), 1)), numeric.as_inputs(self.action(rows))])
        noisiest = np.argsort(-baseline.residuals.var(axis=0))
        noisiest = noisiest[: max(1, _SCANNED_PRODUCTS // factors.shape[1])]
        products = baseline.residuals[worst][:, noisiest, None] * factors[worst, None]
        products = products.reshape(len(worst), -1).astype(np.float32)
        products -= products.mean(axis=0)
        lags, found, tried = np.arange(depth + 1, self.reach + 1), [], 0
        for name, column in self._remembered.items():
            past = self._earlier(column, rows[worst], lags).reshape(len(worst), -1)
            past = numeric.standardized(numeric.filled(past)).astype(np.float32)
            scores = np.abs(past.T @ products) / np.sqrt((past**2).T @ products**2 + 1e-9)
            tried += scores.size
            if scores.size:
                place, product = np.unravel_index(scores.argmax(), scores.shape)
                found.append((scores.max(), name, int(place), product // factors.shape[1]))
        if not found or max(found)[0] < math.sqrt(2 * math.log(tried)) + 1:
            return None
        _, name, place, target = max(found)
        column = self._remembered[name]
        when, part = divmod(place, numeric.numbers_at(column, rows[:1]).shape[1])
        summary = when - len(lags)
        past = self._earlier(column, rows, lags[when : when + 1])
        past = past[:, max(summary, 0), part, None]
        inputs = numeric.standardized(numeric.filled(past)) * factors
        predicted = numeric.standardized(baseline.predictions[:, noisiest[target], None])
        label = _SUMMARIES[summary] if summary >= 0 else f"{{}} {lags[when]} steps ago"
        return label.replace("{}", name), numeric.as_inputs(np.hstack([inputs, inputs * predicted]))

    def _earlier(self, column: Column, rows: Array, lags: Array) -> Array:
        """Rows × (`lags`, then the summaries) × numbers. It is NaN where there was no such step."""
        ages = self.age[rows]
        steps = np.column_stack([np.broadcast_to(lags, (len(rows), len(lags))), ages])
        then = np.maximum(rows[:, None] - steps, 0)
        values = numeric.numbers_at(column, then.ravel()).reshape(*then.shape, -1)
        values[steps > ages[:, None]] = np.nan
        # Only the episodes that hold one of the rows are summed up.
        episodes = np.arange(len(self.age)) - self.age
        span = np.flatnonzero(np.isin(episodes, rows - ages, kind="table"))
        steps_so_far = pd.DataFrame(numeric.numbers_at(column, span)).groupby(episodes[span])
        before = np.maximum(np.searchsorted(span, rows) - 1, 0)
        total, largest, smallest = (
            so_far().to_numpy()[before, None]
            for so_far in (steps_so_far.cumsum, steps_so_far.cummax, steps_so_far.cummin)
        )
        mean = total / np.maximum(ages, 1)[:, None, None]
        found = np.concatenate([values, mean, largest, smallest], axis=1)
        found[ages == 0] = np.nan
        return found


def responses(name: str, columns: Array, is_reward: bool = False) -> list[Response]:
    found = (one for column in columns.T for one in numeric.as_targets(column))
    return [Response(name, one, is_reward) for one in found]
