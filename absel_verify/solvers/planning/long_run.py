"""The average and the total reward, by collapsing the end components.

What is left of the MDP then stops surely, or loses reward without bound.
"""

from __future__ import annotations

import contextlib
import math
from dataclasses import replace

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.model.flat.end_components import (
    almost_surely_reaching,
    collapsed,
    lifted,
    maximal_end_components,
    may_enter,
    steps_to,
    towards,
)
from absel_verify.model.flat.mixtures import under
from absel_verify.model.flat.sparse import EPSILON, Array, SparseMDP
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.bellman import Bellman
from absel_verify.solvers.planning.gains import gains_of
from absel_verify.solvers.planning.stopping import until_stopped
from absel_verify.solvers.planning.unverified import undiscounted_choice
from absel_verify.solvers.ranges import Range
from absel_verify.solvers.solution import NodeValues, Solution


def stationary(mdp: SparseMDP, choice: Array, values: NodeValues) -> Solution:
    return Solution.of(mdp, values, lambda step: mdp.playing(choice))


def end_of(mdp: SparseMDP) -> Array:
    return np.arange(mdp.size) == mdp.size - 1


def average_reward(mdp: SparseMDP, budget: Budget) -> Solution:
    ends = maximal_end_components(mdp, None, budget)
    staying, gains = gains_of(mdp, ends, budget)
    if ends.inside.all():
        return stationary(mdp, staying, gains.take(ends.component))
    error = (1 + 2 * EPSILON) * np.maximum(gains.upper - gains.guess, gains.guess - gains.lower)
    unpaid = replace(mdp, reward=np.zeros(len(mdp.action)), reward_error=np.zeros(len(mdp.action)))
    quotient = collapsed(unpaid, ends, gains.guess, error)
    small = quotient.mdp
    bellman = Bellman(small, 1.0, 0.0, np.ones(len(small.action), bool))
    choice, values = until_stopped(bellman, ~end_of(small), small.argbest(small.reward), budget)
    # Every policy stops in some component, so those bound it even where the check fails.
    entered = np.arange(len(error)) != ends.component[-1]
    entered |= may_enter(mdp, end_of(mdp))[:-1].any()
    guess, lower, upper = values.take(quotient.node)
    lower[:-1] = np.maximum(lower[:-1], gains.lower[entered].min())
    upper[:-1] = np.minimum(upper[:-1], gains.upper[entered].max())
    policy = lifted(mdp, ends, quotient, choice, staying)
    return stationary(mdp, policy, NodeValues(guess, lower, upper))


def total_reward(mdp: SparseMDP, criterion: Criterion, budget: Budget) -> Solution:
    """The limit of the expected sum. Staying for ever on pairs that pay nothing is an option."""
    ends = maximal_end_components(mdp, _pays_nothing(mdp), budget)
    nothing = np.zeros(ends.component.max() + 1)
    quotient = collapsed(mdp, ends, nothing, nothing) if len(nothing) > 1 else None
    small = quotient.mdp if quotient else mdp
    end, doubtful = end_of(small), _may_reach_a_loop_that_may_pay(small, budget)
    able, safe = almost_surely_reaching(small, end, budget)
    going = able & ~doubtful & ~end
    bellman = Bellman(small, 1.0, 0.0, safe)
    choice, values = until_stopped(bellman, going, towards(small, end, safe), budget)
    values = NodeValues(
        *(
            np.where(doubtful, unknown, np.where(able, known, -np.inf))
            for known, unknown in zip(values, (np.nan, -np.inf, np.inf), strict=True)
        )
    )
    if quotient:
        choice = lifted(mdp, ends, quotient, choice, mdp.argbest(ends.inside.astype(float)))
        values, doubtful = values.take(quotient.node), doubtful[quotient.node]
    if doubtful[mdp.start > 0].any():
        return _with_loops_that_may_pay(mdp, criterion, values, budget)
    return stationary(mdp, choice, values)


def _pays_nothing(mdp: SparseMDP) -> Array:
    return (mdp.reward == 0) & (mdp.reward_error == 0)


def _may_reach_a_loop_that_may_pay(mdp: SparseMDP, budget: Budget) -> Array:
    """By node. In `mdp`, only the end can be kept up on pairs that pay nothing."""
    may_pay = (mdp.reward >= -mdp.reward_error) & ~_pays_nothing(mdp)
    lasting = ~may_enter(mdp, end_of(mdp))
    if (may_pay & lasting).any():
        ends = maximal_end_components(mdp, lasting, budget)
        if len(suspects := ends.component[mdp.pair_node[may_pay & ends.inside]]):
            suspects = suspects[gains_of(mdp, ends, budget)[1].upper[suspects] >= 0]
            return np.isfinite(steps_to(mdp, np.isin(ends.component, suspects)))
    return np.zeros(mdp.size, bool)


def _with_loops_that_may_pay(
    mdp: SparseMDP, criterion: Criterion, values: NodeValues, budget: Budget
) -> Solution:
    """Unbounded, if the average reward has a sign. If it may be 0, floats give no upper bound."""
    average = average_reward(mdp, budget)
    if average.range.low > 0 or average.range.high < 0:
        value = math.copysign(math.inf, average.value)
        lower = np.where(average.lower > 0, np.inf, -np.inf)
        return Solution(value, Range(value, value), lower, values.upper, average.policy_at)
    choice, found = mdp.first_pair, NodeValues.unknown(mdp.size)._replace(upper=values.upper)
    if len(mdp.action) > mdp.size:
        with contextlib.suppress(np.linalg.LinAlgError):
            choice = undiscounted_choice(mdp, criterion, budget)
        earned = total_reward(under(mdp, mdp.playing(choice)), criterion, budget).lower
        found = found._replace(guess=np.where(np.isfinite(earned), earned, np.nan), lower=earned)
    return stationary(mdp, choice, found)
