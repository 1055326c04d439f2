"""Local search among stationary tables, guided by their value under a discount below 1."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.model.flat.sparse import Array
from absel_verify.solvers.chains.markov_chains import (
    FACTORISE_UP_TO,
    Factors,
    iterated,
    solver,
    system_of,
)
from absel_verify.solvers.policies.policy_space import PolicySpace

_DENSE_NODES = 150
_ITERATE_FROM_NODES = 600
# A climb ends when the gain in sight is this share of what seeing the state would gain.
_NEGLIGIBLE_SHARE = 1e-5
_FIRST_STEP, _LONGEST_STEP, _GROWTH, _SHRINKAGE = 0.4, 2.0, 1.25, 0.5
_LOWEST_LOGIT = -25.0


class Slope(NamedTuple):
    value: float
    advantage: Array  # by cell, summed over the visits to its label
    is_flat: bool


class Peak(NamedTuple):
    table: Array
    value: float


class GradientGuide:
    """Values and gradients of tables. They steer the search, and are never reported."""

    def __init__(self, space: PolicySpace, discount: float, budget: Budget) -> None:
        self.space, self.discount, self.budget = space, discount, budget
        self._iterates = space.mdp.size >= _ITERATE_FROM_NODES
        self._last: tuple[Array | None, Array | None] = None, None

    def slope(self, policy: Array) -> Slope:
        """For a policy by pair."""
        mdp = self.space.mdp
        self.budget.spend(100 + 5 * mdp.work)
        values, visits = self._solved(policy)
        action_values = mdp.reward + self.discount * (mdp.moves @ values)
        baseline = np.bincount(mdp.situation, policy * action_values)
        gains = self.space.weights(visits) * (action_values - baseline[mdp.situation])
        advantage = self.space.summed(gains)
        is_flat = advantage.max(axis=1).sum() <= _NEGLIGIBLE_SHARE * mdp.best(gains).sum()
        return Slope(float(mdp.start @ values), advantage, bool(is_flat))

    def _solved(self, policy: Array) -> tuple[Array, Array]:
        """Each node's value, and the visits to it."""
        mdp = self.space.mdp
        transitions, reward = mdp.chain(policy)
        leaky = self.discount * transitions
        if self._iterates and not isinstance(leaky, np.ndarray):
            # Successive tables are close, so each solve begins where the last one ended.
            steps = 1_000 if mdp.size > FACTORISE_UP_TO else 200
            solve = functools.partial(iterated, budget=self.budget, tolerance=1e-8, steps=steps)
            # The end does not matter, and would slow the iteration down.
            going = system_of(leaky)[:-1, :-1]
            values = solve(going, reward[:-1], guess=self._last[0])
            visits = None if values is None else solve(going.T, mdp.start[:-1], guess=self._last[1])
            if values is not None and visits is not None:
                self._last = values, visits
                return np.append(values, 0.0), np.append(visits, 1.0)
            self._iterates = False
        if mdp.size > FACTORISE_UP_TO:
            return solver(leaky, self.budget)(reward), solver(leaky.T, self.budget)(mdp.start)
        is_small = mdp.size <= _DENSE_NODES and not isinstance(leaky, np.ndarray)
        factors = Factors(leaky.toarray() if is_small else leaky, self.budget)
        return factors(reward), factors(mdp.start, transposed=True)

    def ascended(self, table: Array, allowed: Array, steps: int) -> Array:
        """The best table on a path of softmax gradient steps.

        Only the gradient's signs count, each cell having a step size of its own (Riedmiller and
        Braun's Rprop), so that neither the scale of rewards nor a label's rarity slows it down.
        """
        with np.errstate(divide="ignore"):
            logits = np.log(table)
        sizes, last = np.full(table.shape, _FIRST_STEP), np.zeros(table.shape)
        best, best_value = table, -math.inf
        for _ in range(steps):
            slope = self.slope(self.space.by_pair(table))
            if slope.value > best_value:
                best, best_value = table, slope.value
                if slope.is_flat:
                    break
            signs = np.sign(slope.advantage)
            turned = signs * last
            sizes *= np.where(turned > 0, _GROWTH, np.where(turned < 0, _SHRINKAGE, 1))
            sizes = np.minimum(sizes, _LONGEST_STEP)
            last = np.where(turned < 0, 0, signs)
            logits = np.where(allowed, logits + last * sizes, -np.inf)
            logits = np.maximum(logits - logits.max(axis=1, keepdims=True), _LOWEST_LOGIT)
            table = np.exp(logits) * allowed
            table /= table.sum(axis=1, keepdims=True)
        return best

    def polished(self, table: Array, allowed: Array, steps: int) -> Peak:
        """Move towards the greedy table, wholly or in part, for as long as that is better."""
        slope = self.slope(self.space.by_pair(table))
        while steps > 0 and not slope.is_flat:
            greedy = self.space.greedy(slope.advantage, allowed)
            for share in (1, 0.5, 0.15, 0.03):
                steps -= 1
                trial = (1 - share) * table + share * greedy
                if (ahead := self.slope(self.space.by_pair(trial))).value > slope.value:
                    table, slope = trial, ahead
                    break
            else:
                break
        return Peak(table, slope.value)
