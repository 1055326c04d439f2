"""Bellman backups on the tensor of all states, and the ranges that follow from them.

Any values give a range: if one backup changes them by between a and b, then all further backups
change them by between a and b times the discounted number of steps. So the iteration is free to
extrapolate, and may stop at any time.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.core.progress import announce
from absel_verify.model.factored_mdp import CriterionKind
from absel_verify.model.flat.sparse import EPSILON, UNDERFLOW, Array
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.factored.expectation import Expectation
from absel_verify.solvers.factored.tables import RuleTables, Term
from absel_verify.solvers.ranges import UNKNOWN, Range

Backup = Callable[[Array, Budget], Array]
Shares = Callable[[int], Array]  # a policy: for an action, its probability by state

_MEMORY = 10  # iterates that an extrapolation draws on
_WORKING_TENSORS = 2 * _MEMORY + 18
_STALLED = 60  # backups in which the range does not narrow
_LARGEST_REWARD = 1e100


class Values(NamedTuple):
    range: Range
    by_state: Array  # a guess


class TensorMDP:
    """Tensors are flat, with the last of `tables.state` varying fastest."""

    def __init__(self, tables: RuleTables, criterion: Criterion, budget: Budget) -> None:
        self.tables, self.criterion = tables, criterion
        self.shape = tuple(map(tables.size, tables.state))
        self.states = math.prod(self.shape)
        self.work_a_pass = 2 + self.states / 700  # of one operation on a tensor
        budget.reserve(8 * self.states * _WORKING_TENSORS)
        self.expectation = Expectation(tables, budget)
        is_common = [len(term.actions) == tables.actions for term in tables.terms]
        self.common = np.zeros(self.states)
        self.common += self._summed([t for t, c in zip(tables.terms, is_common, strict=True) if c])
        own: list[list[Term]] = [[] for _ in range(tables.actions)]
        for term in [
            t for t, c in zip(tables.terms, is_common, strict=True) if not c
        ] + tables.barred:
            for action in term.actions:
                own[action].append(term)
        budget.reserve(8 * self.states * sum(any(t.table.axes for t in terms) for terms in own))
        self.own = [self._summed(terms) for terms in own]  # by action: a number, or by state
        is_open, self._largest_reward = np.zeros(self.states, bool), 0.0
        for reward in self.own:
            is_open |= reward > -np.inf
            self._largest_reward = max(
                self._largest_reward, abs(reward[reward > -np.inf]).max(initial=0)
            )
        self._largest_reward += abs(self.common).max()
        if not is_open.all():
            raise TooLarge("some state, which may never be reached, has no available action")
        if not self._largest_reward < _LARGEST_REWARD:
            raise TooLarge("a reward is too large for floating point")
        self.start, self._start_error = self._started(budget)

    def _summed(self, terms: Sequence[Term]) -> Array:
        total = np.zeros([1] * len(self.shape))
        for term in terms:
            total = total + term.table.over(self.tables.state)
        return total.ravel() if total.size == 1 else np.broadcast_to(total, self.shape).ravel()

    def _started(self, budget: Budget) -> tuple[Array, float]:
        state, parts = self.tables.state, self.tables.start_tables(self.tables.state)
        axes = [*(part.axes[-1] for part in parts if part.axes[-1] not in state), *state]
        cells = math.prod(map(self.tables.size, axes))
        if cells > max(self.states, 1 << 24):
            raise TooLarge("the start depends on too many other components")
        budget.reserve(16 * cells)
        start = np.ones([1] * len(axes))
        for part in parts:
            start = start * part.over(axes)
        error = len(parts) * (self.tables.error + EPSILON) + (cells // self.states + 64) * EPSILON
        return start.reshape(-1, self.states).sum(axis=0), 2 * error

    def best(self, values: Array, budget: Budget) -> Array:
        """The backup of the optimum."""
        budget.spend(self.work_a_pass * (self.tables.actions + 10))
        best, scores = np.full(self.states, -np.inf), np.empty(self.states)
        for actions, ahead in self.expectation.ahead(self.criterion.discount * values, budget):
            for action in actions:
                np.maximum(best, np.add(ahead, self.own[action], out=scores), out=best)
        return best + self.common

    def following(self, shares: Shares) -> Backup:
        """The backup of a policy that plays only available actions."""
        reward, room = self.common.copy(), 3 * self.states
        # Most actions are played in few states, which are worth listing.
        listed: dict[int, tuple[Array, Array]] = {}
        for action in range(self.tables.actions):
            where = np.flatnonzero(share := shares(action))
            reward += share * self.paid(action)
            if len(where) <= room:
                listed[action], room = (where, share[where]), room - len(where)

        def backup(values: Array, budget: Budget) -> Array:
            budget.spend(self.work_a_pass * (3 * self.tables.actions + 10))
            mean = reward.copy()
            for actions, ahead in self.expectation.ahead(self.criterion.discount * values, budget):
                for action in actions.tolist():
                    if action in listed:
                        where, share = listed[action]
                        mean[where] += share * ahead[where]
                    else:
                        mean += shares(action) * ahead
            return mean

        return backup

    def paid(self, action: int) -> Array:
        """The action's own reward; 0 where it is not available."""
        own = self.own[action]
        return np.where(own > -np.inf, own, 0) if self.tables.barred else own

    def slack(self, values: Array) -> float:
        """The most that rounding can move a backup of `values`, or its difference from them."""
        error = self.expectation.error + (2 * self.tables.actions + 16) * EPSILON
        size = max(values.max(), -values.min()) + self._largest_reward
        return float(error * size + self.tables.reward_error + UNDERFLOW)

    def at_start(self, values: Array, low: float, high: float) -> Range:
        """The mean of `values` at the start, with between `low` and `high` added."""
        # Summed in short runs, so that the error does not grow with the number of states.
        terms, error = self.start * values, self._start_error
        mean = math.fsum(np.add.reduceat(terms, np.arange(0, self.states, 32)).tolist())
        slack = error * float(abs(terms).sum()) + UNDERFLOW * (1 + float(abs(values).max()))
        return Range(mean + low - slack - error * abs(low), mean + high + slack + error * abs(high))

    def in_time(self, backup: Callable[[int], Backup], budget: Budget, title: str) -> Range:
        """Under a horizon, with the backup of each step."""
        values, slack, last = np.zeros(self.states), 0.0, 0.0
        for done, step in enumerate(reversed(range(self.criterion.horizon))):
            # Half a pass is worth nothing, so the effort is better left to others.
            budget.afford(last * (step + 1) * (done >= 2))
            began = budget.work_spent
            announce(f"{title}: {step + 1:,} steps to go")
            slack = (1 + 4 * EPSILON) * (self.criterion.discount * slack + self.slack(values))
            values = backup(step)(values, budget)
            last = budget.work_spent - began
        return self.at_start(values, -slack, slack)

    def settled(
        self, backup: Backup, guess: Array | None, tolerance: float, budget: Budget, title: str
    ) -> Values:
        """Without a horizon: iterate until the range is within `tolerance`, or the budget ends."""
        values = np.zeros(self.states) if guess is None else guess
        best, mixer, stalled = Values(UNKNOWN, values), Extrapolation(self.states), 0
        is_average, least = self.criterion.name is CriterionKind.AVERAGE, math.inf
        with contextlib.suppress(TooLarge):
            while stalled < _STALLED:
                change = backup(values, budget) - values
                low, high, slack = float(change.min()), float(change.max()), self.slack(values)
                found = best.range & self._range(values, low - slack, high + slack)
                size = high - low if is_average else max(high, -low)
                best = Values(found, values if size < least else best.by_state)
                stalled, least = 0 if size < 0.999 * least else stalled + 1, min(least, size)
                announce(f"{title}: {found.low:.8g} to {found.high:.8g}")
                scale = max(float(abs(self.start @ values)), self._largest_reward)
                if found.is_within(tolerance) or size <= slack:
                    break
                if self.criterion.name is CriterionKind.TOTAL and size <= 1e-3 * tolerance * scale:
                    break
                # Half steps settle on periodic models too.
                step = (change - change.mean()) * 0.7 if is_average else change
                values = mixer.after(values, step)
        return best

    def _range(self, values: Array, low: float, high: float) -> Range:
        if self.criterion.name is CriterionKind.AVERAGE:
            return Range(low, high)
        if self.criterion.name is CriterionKind.TOTAL:
            return UNKNOWN
        if self.tables.can_end:
            low, high = min(low, 0), max(high, 0)
        return self.at_start(values, low / self.criterion.leak, high / self.criterion.leak)

    def total(self, backup: Backup, tolerance: float, budget: Budget, title: str) -> Values:
        """A total has no known number of steps, so a small bonus and fine take its place.

        If a backup lowers all values, no policy earns more than them, for one that never ends
        loses without bound. If it raises all, the policy of that backup earns at least them.
        """
        guess = self.settled(backup, None, tolerance, budget.part(share=0.5), title).by_state
        ends = [-math.inf, math.inf]
        with contextlib.suppress(TooLarge):
            residual = abs(backup(guess, budget) - guess).max()
            bonus = 8 * (residual + self.slack(guess))
            for end, side in enumerate((-1, 1)):
                values, mixer, part = (
                    guess,
                    Extrapolation(self.states),
                    budget.part(share=(end + 1) / 2),
                )
                for _ in range(10 * _STALLED):
                    change = backup(values, part) - values
                    if (side * change).max() < -self.slack(values):
                        ends[end] = self.at_start(values, 0, 0)[end]
                        break
                    values = mixer.after(values, change + side * bonus)
        return Values(Range(*ends), guess)


class Extrapolation:
    """Anderson acceleration: the next iterate mixes the last ones so that their steps cancel."""

    def __init__(self, size: int) -> None:
        self._steps, self._reached = np.empty((_MEMORY, size)), np.empty((_MEMORY, size))
        self._products, self._count = np.zeros((_MEMORY, _MEMORY)), 0
        self._least, self._fallback, self._pause = math.inf, np.zeros(0), 0

    def after(self, values: Array, step: Array) -> Array:
        size = float(abs(step).max())
        if self._count > 1 and not size < 30 * self._least:
            # A maximum is not linear, and the mix went astray: take plain steps for a while.
            self._count, self._pause = 0, _MEMORY
            return self._fallback
        reached = values + step
        if size < self._least or not self._count:
            self._least, self._fallback = size, reached
        if self._pause:
            self._pause -= 1
            return reached
        slot, self._count = self._count % _MEMORY, self._count + 1
        used = min(self._count, _MEMORY)
        self._steps[slot], self._reached[slot] = step, reached
        self._products[slot, :used] = self._products[:used, slot] = self._steps[:used] @ step
        norms = np.sqrt(self._products.diagonal()[:used]) + 1e-150
        system = self._products[:used, :used] / np.outer(norms, norms) + 1e-11 * np.eye(used)
        weights = np.linalg.solve(system, 1 / norms) / norms
        return (weights / weights.sum()) @ self._reached[:used]
