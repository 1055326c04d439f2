"""The finite models that a log leaves plausible, and bounds on the values in each.

Models are drawn by the Bayesian bootstrap, with one more row for each state and action, which
stands for all that was not seen. That row counts at its best in an upper bound, and at its worst
in a lower one. For the mean of a coin this is Clopper and Pearson's interval.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from absel_verify.logs.data.columns import Array
from absel_verify.logs.data.episode_order import run_lengths
from absel_verify.logs.data.log import Log
from absel_verify.model.flat.sparse import SparseMDP
from absel_verify.solvers.criterion import Criterion

DRAWS = 400
WORST, BEST = 0, 1

# Where a row leads, if to no state. A cut says nothing, and what is unknown may be anything.
_END, _CUT, _UNKNOWN = -1, -2, -3
_NEGLIGIBLE_WEIGHT = 1e-4
_NUMBERS_AT_ONCE = 2_000_000


class Tally:
    """The rows of a log by state, action and where they lead. A *pair* is state × actions + action.

    `states` and `actions` number each row's, and are negative where a cell is missing.
    """

    def __init__(self, log: Log, states: Array, actions: Array, criterion: Criterion) -> None:
        self.criterion, self.n_states = criterion, int(states.max()) + 1
        self.n_actions = int(actions.max()) + 1
        self.n_pairs = self.n_states * self.n_actions
        usable = (states >= 0) & (actions >= 0) & np.isfinite(log.reward)
        pairs = states.astype(np.int64) * self.n_actions + actions
        rows = pd.DataFrame({"pair": pairs, "to": _next_states(log, states), "paid": log.reward})
        groups = rows[usable].astype({"paid": float}).groupby(["pair", "to"])["paid"]
        found = groups.agg(["size", "mean", "std"]).fillna(0).reset_index()
        self.pair, self.to, self.rows, self.paid, self.spread = (found[k].to_numpy() for k in found)
        self.visits = np.bincount(self.pair, self.rows, self.n_pairs).reshape(-1, self.n_actions)
        self.starts = np.bincount(states[log.starts & (states >= 0)], minlength=self.n_states)
        self.is_one_run = log.summary.episodes == 1
        self.rewards = reward_range(log)
        self.by_pair = _adding(self.pair, self.n_pairs)
        # Under a discount, values start from their bounds, so they hold after any number of steps.
        self.steps = criterion.horizon or math.ceil(
            math.log(_NEGLIGIBLE_WEIGHT, max(criterion.discount, _NEGLIGIBLE_WEIGHT))
        )

    def extremes(self, side: int) -> Iterator[float]:
        """The worst or the best return with 0 steps to go, 1 step and so on."""
        criterion, reward = self.criterion, self.rewards[side]
        total = 0.0 if criterion.horizon else reward / criterion.leak
        while True:
            yield total
            total = reward + criterion.discount * total

    def drawn(self, seed: int) -> Iterator[Models]:
        rng = np.random.default_rng(seed)
        at_once = max(1, _NUMBERS_AT_ONCE // ((len(self.pair) + self.n_pairs) * self.n_actions))
        for first in range(0, DRAWS, at_once):
            ones = np.ones(min(at_once, DRAWS - first))
            counts = self.rows, np.ones(self.n_pairs), np.append(self.starts, 1)
            rows, unseen, starts = [rng.gamma(np.outer(one, ones)) for one in counts]
            errors = rng.normal(0, np.outer(self.spread / np.sqrt(self.rows), ones))
            yield self._weighed(rows, unseen, starts, self.paid[:, None] + errors)

    @cached_property
    def estimate(self) -> Models:
        counts = self.rows, np.ones(self.n_pairs), np.append(self.starts, 1), self.paid
        return self._weighed(*(one[:, None] * 1.0 for one in counts))

    def _weighed(self, rows: Array, unseen: Array, starts: Array, paid: Array) -> Models:
        def summed(marked: Array) -> Array:
            return self.by_pair @ (rows * marked[:, None])

        total, moving = self.by_pair @ rows + unseen, summed(self.to != _CUT) + unseen
        earned = self.by_pair @ (rows * paid)
        return Models(
            tally=self,
            rewards=[(earned + unseen * extreme) / total for extreme in self.rewards],
            moves=rows * (self.to >= 0)[:, None] / moving[self.pair],
            unseen=(unseen + summed(self.to == _UNKNOWN)) / moving,
            starts=starts / starts.sum(axis=0),
        )

    @cached_property
    def mdp(self) -> SparseMDP:
        """The estimate, in which what is unseen leads to one more state, which pays the worst."""
        model, worst, seen = self.estimate, self.n_states, self.to >= 0
        pairs, size = np.arange(self.n_pairs), self.n_pairs + self.n_actions + 1
        ending = 1 - model.unseen - self.by_pair @ model.moves
        last = np.append(np.full(self.n_actions, worst), worst + 1)
        entries = [
            (model.moves[seen, 0], self.pair[seen], self.to[seen]),
            (model.unseen[:, 0], pairs, np.full(self.n_pairs, worst)),
            (ending[:, 0] * (ending[:, 0] > 1e-12), pairs, np.full(self.n_pairs, worst + 1)),
            (np.ones(len(last)), np.arange(self.n_pairs, size), last),
        ]
        chances, sources, targets = map(np.concatenate, zip(*entries, strict=True))
        moves = csr_array((chances, (sources, targets)), (size, worst + 2))
        moves.eliminate_zeros()
        situation, action = np.divmod(np.arange(size), self.n_actions)
        return SparseMDP(
            start=np.append(model.starts[:, 0], 0),
            node=np.arange(worst + 2),
            weight=np.ones(worst + 2),
            situation=situation,
            action=action,
            reward=np.r_[model.rewards[WORST][:, 0], [self.rewards[WORST]] * self.n_actions, 0],
            sparse_moves=moves,
        )


@dataclass(frozen=True, eq=False)
class Models:
    """Each array has a column for each model. Values have a last row for an unseen start."""

    tally: Tally
    rewards: list[Array]  # by pair, with the unseen at its worst and at its best
    moves: Array  # by the tally's groups
    unseen: Array  # by pair
    starts: Array  # by state, and then the unseen

    def mean(self, values: Array, side: int) -> Array:
        """Over the starts. One long run shows no other start, and any of its states may be one."""
        if self.tally.is_one_run:
            values = np.vstack([values[:-1], values[:-1].max(0) if side else values[:-1].min(0)])
        return (self.starts * values).sum(axis=0)

    def _scores(self, side: int, ahead: Array, extreme: float) -> Array:
        """States × actions × models, from what is expected `ahead` after each pair."""
        tally = self.tally
        later = tally.criterion.discount * (ahead + self.unseen * extreme)
        return (self.rewards[side] + later).reshape(tally.n_states, tally.n_actions, -1)

    def _ahead(self, values: Array, moves: Array | None = None) -> Array:
        moves = self.moves if moves is None else moves
        return self.tally.by_pair @ (moves * values[np.maximum(self.tally.to, 0)])

    def _filled(self, value: float) -> Array:
        return np.full((self.tally.n_states, self.moves.shape[1]), value)

    def values(self, side: int, allowed: Array, policy: Array | None = None) -> Array:
        """Of the best `allowed` actions, or of a policy by step, state and action."""
        extremes = self.tally.extremes(side)
        values = self._filled(extreme := next(extremes))
        for step in range(self.tally.steps)[::-1]:
            scores = self._scores(side, self._ahead(values), extreme)
            if policy is None:
                values = np.where(allowed[..., None], scores, -np.inf).max(axis=1)
            else:
                values = np.einsum("sa,sam->sm", policy[min(step, len(policy) - 1)], scores)
            extreme = next(extremes)
        return np.vstack([values, self._filled(extreme)[:1]])

    def informed_ceiling(self, allowed: Array, labels: Array) -> Array:
        """What an agent earns at most that sees the label, and the whole state a step late."""
        tally, extremes = self.tally, self.tally.extremes(BEST)
        to, n_labels = np.maximum(tally.to, 0), int(labels.max()) + 1
        views, kinds = pd.factorize(tally.pair * n_labels + labels[to])
        by_view, by_pair = _adding(views, len(kinds)), _adding(kinds // n_labels, tally.n_pairs)
        worst = min(itertools.islice(tally.extremes(WORST), tally.steps + 1))
        scores = np.stack([self._filled(extreme := next(extremes))] * tally.n_actions, axis=1)
        for _ in range(tally.steps):
            weighed = by_view @ (self.moves[:, None] * scores[to]).reshape(len(to), -1)
            ahead = by_pair @ weighed.reshape(len(kinds), tally.n_actions, -1).max(axis=1)
            scores = np.where(allowed[..., None], self._scores(BEST, ahead, extreme), worst)
            extreme = next(extremes)
        first = _adding(labels, n_labels) @ (self.starts[:-1, None] * scores).reshape(
            len(labels), -1
        )
        seen = first.reshape(n_labels, tally.n_actions, -1).max(axis=1).sum(axis=0)
        return seen + self.starts[-1] * (scores.max(axis=(0, 1)) if tally.is_one_run else extreme)

    def excess(self, allowed: Array) -> Array:
        """The most by which any agent earns more here than in the estimate."""
        tally, estimate = self.tally, self.tally.estimate
        more, less = (np.maximum(sign * (self.moves - estimate.moves), 0) for sign in (1, -1))
        extremes = zip(tally.extremes(WORST), tally.extremes(BEST), strict=True)
        worst, best = next(extremes)
        low, high, excess = (
            estimate._filled(worst),
            estimate._filled(best),
            self._filled(best - worst),
        )
        for _ in range(tally.steps):
            ahead = self._ahead(excess) + self._ahead(high, more) - self._ahead(low, less)
            gains = self._scores(BEST, ahead, best) - estimate._scores(WORST, np.zeros(1), worst)
            excess = np.where(allowed[..., None], gains, -np.inf).max(axis=1)
            scores = estimate._scores(WORST, estimate._ahead(low), worst)
            low = np.where(allowed[..., None], scores, np.inf).min(axis=1)
            high = estimate._scores(WORST, estimate._ahead(high), worst).max(axis=1)
            worst, best = next(extremes)
        shift = (self.starts - estimate.starts)[:-1]
        seen = self.starts[:-1] * excess + shift * np.where(shift > 0, high, low)
        return seen.sum(axis=0) + self.starts[-1] * best - estimate.starts[-1] * worst


def reward_range(log: Log) -> tuple[float, float]:
    """It holds 0, which is what an episode earns once it has ended."""
    return float(np.nanmin(log.reward, initial=0)), float(np.nanmax(log.reward, initial=0))


def time_limit(log: Log) -> int | None:
    """The length at which most episodes that were cut off were, if none is longer."""
    steps = np.isfinite(log.reward)
    lengths = run_lengths(log.continues) + 1
    is_cut = steps & ~(log.continues & np.append(steps[1:], False)) & (log.ended != 1)
    longest = int(lengths[steps].max(initial=0))
    at_limit = np.count_nonzero(lengths[is_cut] == longest)
    return longest if at_limit >= max(2, is_cut.sum() / 2) else None


def _next_states(log: Log, states: Array) -> Array:
    """An end always shows, so to leave out the rows that show nothing would make ends likelier."""
    later = np.append(states[1:], -1)
    is_cut = log.end_known & ~log.continues & ~(log.ended == 1).any()
    found = np.where(log.continues & (later >= 0), later, np.where(is_cut, _CUT, _UNKNOWN))
    found[log.ended == 1] = _END
    is_last = run_lengths(log.continues) + 1 == time_limit(log)
    if (found[is_last] < _END).any():
        found[is_last] = _CUT
    return found


def _adding(groups: Array, size: int) -> csr_array:
    return csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), (size, len(groups)))
