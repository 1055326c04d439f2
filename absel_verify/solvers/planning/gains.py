"""Bounds on the best reward per step within each end component.

For any values h, that gain lies between the least and the greatest advantage of h in the
component. As in `stopping`, h is a floating-point solution plus a correction that is kept apart.
"""

from __future__ import annotations

import contextlib

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.model.flat.end_components import EndComponents, steps_to, towards
from absel_verify.model.flat.sparse import Array, SparseMDP
from absel_verify.solvers.chains.markov_chains import Chain, scaled
from absel_verify.solvers.planning.bellman import Bellman
from absel_verify.solvers.solution import NARROW, NodeValues

_MAX_REFINEMENTS = 4
_MAX_POLICIES = 500


def gains_of(mdp: SparseMDP, ends: EndComponents, budget: Budget) -> tuple[Array, NodeValues]:
    """A choice that stays in each component, and the gains by component."""
    problem = _Gains(mdp, ends, budget)
    best = choice = problem.first_choice()
    lower, upper = problem.reward_bounds(choice)
    guess = (lower + upper) / 2
    bias, advantage = np.zeros(mdp.size), mdp.reward
    with contextlib.suppress(np.linalg.LinAlgError):
        for _ in range(_MAX_REFINEMENTS):
            if (upper - lower <= NARROW * abs(lower)).all():
                break
            choice, gain, correction = problem.optimised(advantage, choice)
            if not np.isfinite(bias := bias + correction).all():
                break
            advantage, error = problem.bellman.advantages(bias)
            below = -problem.at_most(error - advantage, error, choice, fixed=True)
            above = problem.at_most(error + advantage, error, choice, fixed=False)
            below = np.fmax(below, problem.reward_bounds(choice)[0])
            width, better = upper - lower, below >= lower
            best = np.where(better[ends.component[mdp.node]], choice, best)
            guess = np.where(better, gain, guess)
            lower, upper = np.fmax(lower, below), np.fmin(upper, above)
            if not (upper - lower < width / 2).any():
                break
    return best, NodeValues(np.fmin(np.fmax(guess, lower), upper), lower, upper)


class _Gains:
    def __init__(self, mdp: SparseMDP, ends: EndComponents, budget: Budget) -> None:
        self.mdp, self.ends, self.budget = mdp, ends, budget
        self.bellman = Bellman(mdp, 1.0, 0.0, ends.inside)
        self.member = ends.component >= 0
        self._chain: tuple[Array, Chain] | None = None

    def _highest(self, by_node: Array) -> Array:
        highest = np.full(self.ends.component.max() + 1, -np.inf)
        by_node = np.where(np.isnan(by_node), np.inf, by_node)
        np.maximum.at(highest, self.ends.component[self.member], by_node[self.member])
        return highest

    def _node_highest(self, by_situation: Array) -> Array:
        return np.maximum.reduceat(by_situation, self.mdp.first_situation)

    def first_choice(self) -> Array:
        """Head for the best reward: improvement then has little left to carry."""
        mdp, rewards = self.mdp, self.mdp.reward + self.bellman.barred
        if not self.bellman.has_choice:
            return mdp.first_pair
        by_node = self._node_highest(mdp.best(rewards))
        goal = self.member & (by_node == self._highest(by_node)[self.ends.component])
        return np.where(goal[mdp.node], mdp.argbest(rewards), towards(mdp, goal, self.ends.inside))

    def reward_bounds(self, choice: Array) -> tuple[Array, Array]:
        """No gain is below the least reward that `choice` gets, or above the greatest of any."""
        mdp = self.mdp
        error = 2 * mdp.reward_error  # doubled for the rounding of the sum
        greatest = mdp.best(mdp.reward + error + self.bellman.barred)
        least = -self._highest(self._node_highest((error - mdp.reward)[choice]))
        return least, self._highest(self._node_highest(greatest))

    def chain(self, choice: Array) -> Chain:
        self.budget.spend(150 + 8 * self.mdp.work)
        if self._chain is None or not np.array_equal(self._chain[0], choice):
            self._chain = (
                choice,
                Chain(scaled(self.bellman.moves_away(choice), self.member), self.budget),
            )
        return self._chain[1]

    def evaluated(self, reward: Array, choice: Array) -> tuple[Array, Array, Array]:
        """`choice`, led to its best recurrent class in each component; its gains; its bias."""
        mdp, component = self.mdp, self.ends.component
        while True:
            chain = self.chain(choice)
            earned = np.where(self.member, mdp.averaged(reward[choice]), 0)
            counted = self.member[chain.anchors]
            anchors, gains = chain.anchors[counted], chain.class_gains(earned)[counted]
            order = np.argsort(-gains, kind="stable")
            best = order[np.unique(component[anchors[order]], return_index=True)[1]]
            if len(best) == len(anchors):
                return choice, gains[best], chain.until_anchor(earned - gains[best][component])
            goal = np.isin(np.arange(mdp.size), anchors[best])
            arriving = np.isfinite(
                steps_to(mdp, goal, (mdp.playing(choice) > 0) & self.ends.inside)
            )
            choice = np.where(arriving[mdp.node], choice, towards(mdp, arriving, self.ends.inside))

    def optimised(self, reward: Array, choice: Array) -> tuple[Array, Array, Array]:
        """Policy iteration. A choice that comes back ends it: it changed only by rounding."""
        found = self.evaluated(reward, choice)
        tried: set[int] = set()
        while (
            self.bellman.has_choice
            and hash(found[0].tobytes()) not in tried
            and len(tried) < _MAX_POLICIES
        ):
            choice, gain, bias = found
            tried.add(hash(choice.tobytes()))
            surplus = reward - gain[self.ends.component[self.mdp.pair_node]]
            better = self.bellman.improved(surplus, bias, choice, self.member, self.budget)
            if np.array_equal(better, choice):
                break
            try:
                found = self.evaluated(reward, better)
            except np.linalg.LinAlgError:
                break
        return found

    def at_most(self, reward: Array, error: Array, choice: Array, *, fixed: bool) -> Array:
        """By component, an upper bound on the gain of `reward` under `choice`, or any policy.

        The margin keeps the rounding at a node that is seldom visited from setting the bound.
        """
        mdp = self.mdp
        margin = mdp.averaged((error + 8 * mdp.rounding * abs(reward))[choice])
        solve = self.evaluated if fixed else self.optimised
        bias = solve(reward + margin[mdp.pair_node], choice)[2]
        return self._highest(self.bellman.at_most(reward, bias, choice if fixed else None))
