"""What a solver returns: a policy, with bounds that hold for its value."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from absel_verify.model.flat.sparse import EPSILON, UNDERFLOW, Array, SparseMDP
from absel_verify.solvers.ranges import Range, up

# A weight by pair; or one such array for each step of a horizon; or a function of the step.
PairPolicy = Array | Callable[[int], Array]

NARROW = 1e-10  # solvers stop working on a range that is this narrow, relative to its figure


class NodeValues(NamedTuple):
    """By node. The bounds hold, and are infinite where nothing is known."""

    guess: Array
    lower: Array
    upper: Array

    @staticmethod
    def unknown(size: int) -> NodeValues:
        return NodeValues(np.full(size, np.nan), np.full(size, -np.inf), np.full(size, np.inf))

    def take(self, nodes: Array) -> NodeValues:
        return NodeValues(self.guess[nodes], self.lower[nodes], self.upper[nodes])

    def at_start(self, mdp: SparseMDP) -> Range:
        return Range(-_mean_at_most(mdp, -self.lower), _mean_at_most(mdp, self.upper))


def _mean_at_most(mdp: SparseMDP, upper: Array) -> float:
    chances, bounds = mdp.start[mdp.start > 0], upper[mdp.start > 0]
    if not np.isfinite(bounds).all():
        return -math.inf if (bounds < math.inf).all() else math.inf
    if bounds.min() == (highest := float(bounds.max())):
        return highest
    size = float(chances @ abs(bounds))
    error = (mdp.probability_error + 2 * EPSILON) * size + UNDERFLOW * (1 + abs(bounds).sum())
    return min(highest, up(math.fsum((chances * bounds).tolist()) + error))


@dataclass(frozen=True, eq=False)
class Solution:
    """`range` holds the value of the policy and, from `solve`, the optimum as well.

    `value` is the likeliest figure in it, and or NaN. `lower` and `upper` are by node.
    """

    value: float
    range: Range
    lower: Array
    upper: Array
    policy_at: Callable[[int], Array]  # the weights by pair at a step, counted from 0
    exact: Fraction | None = None
    # Under a horizon, the policy is the same at all steps before this one.
    first_change: int | None = None

    @cached_property
    def policy(self) -> Array:
        """That of the first step, which without a horizon is that of every step."""
        return self.policy_at(0)

    @staticmethod
    def of(
        mdp: SparseMDP,
        values: NodeValues,
        policy_at: Callable[[int], Array],
        first_change: int | None = None,
    ) -> Solution:
        bounds, starts = values.at_start(mdp), mdp.start > 0
        guess = float(mdp.start[starts] @ values.guess[starts])
        if math.isnan(guess) and bounds.width < math.inf:
            guess = bounds.low
        value = guess if math.isnan(guess) else bounds.nearest(guess)
        return Solution(value, bounds, values.lower, values.upper, policy_at, None, first_change)

    def for_policy(self, policy_at: Callable[[int], Array]) -> Solution:
        """A chain's solution, as that of the policy which made the chain."""
        return replace(self, policy_at=policy_at)


def by_step(policy: PairPolicy) -> Callable[[int], Array]:
    if callable(policy):
        return policy
    return policy.__getitem__ if policy.ndim == 2 else lambda step: policy
