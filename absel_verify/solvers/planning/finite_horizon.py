"""Backward induction on a lower and an upper bound at once, each rounded away from the truth."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.model.flat.mixtures import shares_of
from absel_verify.model.flat.sparse import EPSILON, UNDERFLOW, Array, SparseMDP
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.solution import NodeValues, Solution

_MANY_STEPS_LEFT = 2_000
_SIDES = np.array([[0.0], [-1.0], [1.0]])


class _Backup:
    def __init__(self, mdp: SparseMDP, criterion: Criterion, rounding: float) -> None:
        self.mdp, self.discount, self.rounding = mdp, criterion.discount, rounding
        self.reward_error = mdp.reward_error + rounding * (abs(mdp.reward) + mdp.reward_error)
        self._underflow = UNDERFLOW * mdp.rounding / EPSILON
        self._largest = float((abs(mdp.reward) + self.reward_error).max())

    def scores(self, values: NodeValues) -> Array:
        """Three rows by pair: near, below and above the exact backup, even once averaged."""
        stacked = np.array(values)
        size = abs(stacked)
        ahead = (self.mdp.moves @ (stacked + _SIDES * self.rounding * size).T).T
        underflow = self._underflow * (size.max() + self._largest + (self._largest > 0))
        return self.mdp.reward + self.discount * ahead + _SIDES * (self.reward_error + underflow)


def _signed(mdp: SparseMDP, values: NodeValues) -> NodeValues:
    """Without gains or without costs, 0 is a bound."""
    guess, lower, upper = values
    if (mdp.reward >= mdp.reward_error).all():
        lower = np.maximum(lower, 0)
    if (mdp.reward <= -mdp.reward_error).all():
        upper = np.minimum(upper, 0)
    lower, upper = np.fmax(lower, -np.inf), np.fmin(upper, np.inf)  # in place of NaN
    lower[-1] = upper[-1] = 0
    return NodeValues(guess, lower, upper)


def best_in_time(mdp: SparseMDP, criterion: Criterion, budget: Budget) -> Solution:
    backup = _Backup(mdp, criterion, 2 * mdp.rounding)
    values, choice = NodeValues(*np.zeros((3, mdp.size))), mdp.first_pair
    choices: list[Array] = []  # by steps to go, less 1; equal ones are one array
    for left in range(criterion.horizon - 1, -1, -1):
        budget.spend(4 * mdp.work)
        guess, lower, upper = backup.scores(values)
        if len(mdp.action) > len(mdp.node):
            # A tie keeps the later step's action, so that the policy reads the time less.
            best = mdp.argbest(lower)
            tied = lower[choice] + backup.rounding * abs(lower[choice])
            if (clearly := lower[best] > tied).any():
                choice = np.where(clearly, best, choice)
        choices.append(choice)
        later = values
        values = NodeValues(*map(mdp.averaged, (guess[choice], lower[choice], mdp.best(upper))))
        if left > _MANY_STEPS_LEFT and np.array_equal(values.guess, later.guess):
            values = _extrapolated(later, values, left, criterion.leak)
            break
    return Solution.of(mdp, _signed(mdp, values), *played_in_time(mdp, criterion.horizon, choices))


def played_in_time(
    mdp: SparseMDP, horizon: int, choices: list[Array]
) -> tuple[Callable[[int], Array], int | None]:
    """The policy by step and its first change, from choices that begin with the last step's."""
    same = next((k for k, c in enumerate(reversed(choices)) if c is not choices[-1]), None)
    first_change = None if same is None else horizon - len(choices) + same

    def policy_at(step: int) -> Array:
        return mdp.playing(choices[max(1, min(horizon - step, len(choices))) - 1])

    return policy_at, first_change


def _extrapolated(later: NodeValues, values: NodeValues, left: int, leak: float) -> NodeValues:
    """No further step moves a bound by more than the last one moved it at any node."""
    steps = (1 + 8 * EPSILON) * (min(left, 1 / leak) if leak else left)
    lower = values.lower - steps * max(0.0, (later.lower - values.lower).max())
    upper = values.upper + steps * max(0.0, (values.upper - later.upper).max())
    return NodeValues(values.guess, np.nextafter(lower, -np.inf), np.nextafter(upper, np.inf))


def earned_in_time(
    mdp: SparseMDP, policy_at: Callable[[int], Array], criterion: Criterion, budget: Budget
) -> Solution:
    most_pairs = float(np.bincount(mdp.pair_node).max())
    backup = _Backup(mdp, criterion, 2 * mdp.rounding + (2 * most_pairs + 4) * EPSILON)
    values = NodeValues(*np.zeros((3, mdp.size)))
    for step in reversed(range(criterion.horizon)):
        budget.spend(4 * mdp.work)
        used, share, _ = shares_of(mdp, policy_at(step))
        scores = backup.scores(values)
        values = NodeValues(*(np.bincount(mdp.pair_node[used], share * s[used]) for s in scores))
    return Solution.of(mdp, _signed(mdp, values), policy_at)
