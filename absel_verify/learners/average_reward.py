"""Gain, bias, span and diameter, by policy iteration on the true probabilities."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csgraph

from absel_verify.core.argument_types import ModelLike
from absel_verify.core.budget import Budget
from absel_verify.learners.problem import Array, Problem
from absel_verify.model.factored_mdp import CriterionKind
from absel_verify.model.flat.conversion import mdp_of_arrays
from absel_verify.solvers.chains.markov_chains import Chain, reaching, solver
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.unverified import undiscounted_choice

_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class LongRun:
    """What the best policy earns for ever, in the model's own reward units.

    `gains` is the best average reward from each state. `gaps[s, a]` is what playing `a` once in
    `s` loses; summed over a run, that is its regret without the luck of its draws.
    """

    problem: Problem
    gains: Array
    bias: Array
    policy: Array
    gaps: Array

    @property
    def gain(self) -> float:
        """The best average reward from the start."""
        return float(self.problem.start @ self.gains)

    @property
    def span(self) -> float:
        return float(np.ptp(self.bias))

    @cached_property
    def diameter(self) -> float:
        """The most expected steps from one state to another; infinite if there is no way."""
        return diameter_of(self.problem)

    @property
    def gain_is_constant(self) -> bool:
        """Whether no mistake is final. If one is, no learner can have sublinear regret."""
        return bool(np.ptp(self.gains) <= _ROUNDING * np.ptp(self.problem.reward_range))

    @cached_property
    def random_loss(self) -> float:
        """What uniformly random play loses a step."""
        problem = self.problem
        chain = Chain(problem.graph.toarray() / problem.n_actions)
        low, high = problem.reward_range
        earned = problem.start @ chain.gain(problem.mean_rewards.mean(1))
        loss = self.gain - float(low + (high - low) * earned)
        return loss if loss > _ROUNDING * (high - low) else 0.0


def long_run(problem: Problem | ModelLike) -> LongRun:
    """Solve a `Problem`, or anything that `load` takes, for the average reward.

    Args:
        problem: The problem, or a model.

    Returns:
        The best gain, with its bias, policy and gaps.

    Raises:
        InputError: If the model is not valid, or too large to enumerate.

    Example:
        >>> long_run(Problem.from_arrays([[[1], [1]]], [[0.25, 0.75]])).gain
        0.75
    """
    if not isinstance(problem, Problem):
        from absel_verify.learners.from_model import problem_of

        problem = problem_of(problem)
    rewards = problem.mean_rewards
    mdp = mdp_of_arrays(problem.start, rewards, problem.pair, problem.target, problem.chance)
    chosen = undiscounted_choice(mdp, Criterion(CriterionKind.AVERAGE, 1.0, 0), Budget())[:-1]
    chain, earned = Chain(problem.moves[chosen].toarray()), rewards.ravel()[chosen]
    gains = chain.gain(earned)
    bias = chain.bias(earned - gains)
    gaps = (gains + bias)[:, None] - rewards - (problem.moves @ bias).reshape(rewards.shape)
    gaps[abs(gaps) <= _ROUNDING * (1 + np.ptp(bias))] = 0
    low, high = problem.reward_range
    scale = high - low
    return LongRun(problem, low + scale * gains, scale * bias, mdp.action[chosen], scale * gaps)


def constant_losses(best: LongRun) -> Array:
    """By action: what playing it for ever loses a step."""
    problem, count = best.problem, best.problem.n_actions
    chains = (Chain(problem.moves[action::count]) for action in range(count))
    return np.array(
        [problem.start @ c.gain(gaps) for c, gaps in zip(chains, best.gaps.T, strict=True)]
    )


def no_way(problem: Problem) -> tuple[int, int] | None:
    """Two states such that no policy leads from the first to the second, if there are any."""
    count, group = csgraph.connected_components(problem.graph, connection="strong")
    if count == 1:
        return None
    stuck = int(recurrent_states(problem)[0])
    return stuck, int(np.flatnonzero(group != group[stuck])[0])


def recurrent_states(problem: Problem) -> Array:
    """The states that can be reached again from wherever they lead."""
    _, group = csgraph.connected_components(problem.graph, connection="strong")
    sources, targets = problem.graph.nonzero()
    return np.flatnonzero(~np.isin(group, group[sources[group[sources] != group[targets]]]))


def diameter_of(problem: Problem) -> float:
    if no_way(problem):
        return math.inf
    return max(float(_steps_to(problem, goal).max()) for goal in range(problem.n_states))


def _steps_to(problem: Problem, goal: int) -> Array:
    """The fewest expected steps from each state, starting from a policy that surely arrives."""
    states, shape = np.arange(problem.n_states), problem.mean_rewards.shape
    distance = reaching(problem.graph, np.array([goal]))
    closer = distance[problem.target] < distance[problem.pair // problem.n_actions]
    choice = np.bincount(problem.pair, problem.chance * closer).reshape(shape).argmax(1)
    away = (states != goal).astype(float)
    while True:
        chain = problem.moves[states * problem.n_actions + choice].multiply(away[:, None])
        steps = solver(chain.toarray() if len(states) < 100 else chain.tocsr())(away)
        ahead = (problem.moves @ steps).reshape(shape)
        better = (ahead.min(1) < ahead[states, choice] - _ROUNDING * steps.max()) & (states != goal)
        if not better.any():
            return steps
        choice = np.where(better, ahead.argmin(1), choice)
