"""Bounds on the reward until the end: with a discount, or where every loop loses reward.

Values u whose advantages are all negative lie above the optimum, and values whose advantages under
a policy are all positive lie below what it earns. As in optimistic value iteration (Hartmanns and
Kaminski, 2020), such values are guessed and then checked. The guess is the floating-point solution
v plus a correction, which solves the same MDP with the advantages of v, and their errors, as its
rewards. It is kept apart from v, so it can be far smaller than the last digit of v.
"""

from __future__ import annotations

import contextlib

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.model.flat.end_components import steps_to
from absel_verify.model.flat.sparse import Array
from absel_verify.solvers.chains.markov_chains import Solver, stopping_solver
from absel_verify.solvers.planning.bellman import Bellman
from absel_verify.solvers.solution import NARROW, NodeValues

_MAX_REFINEMENTS = 4
_MAX_MARGINS = 6
_MAX_NOISY_STEPS = 5


def until_stopped(
    bellman: Bellman, going: Array, choice: Array, budget: Budget
) -> tuple[Array, NodeValues]:
    """The best choice and the values. Nodes that are not `going` are worth 0.

    Without a discount, `choice` has to stop surely, and a policy that may not has to lose reward
    without bound.
    """
    mdp, problem = bellman.mdp, _Stopping(bellman, going, budget)
    best, width = (choice, NodeValues.unknown(mdp.size)), np.inf
    values, advantage = np.zeros(mdp.size), mdp.reward
    with contextlib.suppress(np.linalg.LinAlgError):
        for _ in range(_MAX_REFINEMENTS):
            choice, correction = problem.optimised(advantage, choice)
            if not np.isfinite(values := values + correction).all():
                break
            advantage, error = bellman.advantages(values)
            below = problem.at_most(error - advantage, error, choice, fixed=True)
            above = problem.at_most(error + advantage, error, choice, fixed=False)
            lower, upper = (
                np.nextafter(values - below, -np.inf),
                np.nextafter(values + above, np.inf),
            )
            found = problem.with_signs(NodeValues(values, lower, upper), choice)
            bounds = found.at_start(mdp)
            if bounds.width <= width:
                best = choice, found
            if bounds.is_within(NARROW) or bounds.width > width / 2:
                break
            width = bounds.width
    return best


class _Stopping:
    def __init__(self, bellman: Bellman, going: Array, budget: Budget) -> None:
        self.bellman, self.mdp, self.going, self.budget = bellman, bellman.mdp, going, budget
        self._factored: tuple[Array, Solver] | None = None

    def values(self, reward: Array, choice: Array) -> Array:
        self.budget.spend(150 + 8 * self.mdp.work)
        if self._factored is None or not np.array_equal(self._factored[0], choice):
            outflow = self.mdp.averaged(self.bellman.outflow[choice])
            away = self.bellman.moves_away(choice)
            self._factored = choice, stopping_solver(away, outflow, self.going, self.budget)
        values = self._factored[1](np.where(self.going, self.mdp.averaged(reward[choice]), 0))
        return np.where(self.going, values, 0)

    def optimised(self, reward: Array, choice: Array) -> tuple[Array, Array]:
        """Policy iteration. A choice that comes back ends it: it changed only by rounding."""
        values, tried = self.values(reward, choice), {hash(choice.tobytes())}
        noisy_steps = 0
        while self.bellman.has_choice and noisy_steps < _MAX_NOISY_STEPS:
            better = self.bellman.improved(reward, values, choice, self.going, self.budget)
            if hash(better.tobytes()) in tried:
                break
            tried.add(hash(better.tobytes()))
            try:
                higher = self.values(reward, better)
            except np.linalg.LinAlgError:
                break
            # No value falls in exact arithmetic, so a fall shows the error of the solver.
            rise, fall = (higher - values).max(), (values - higher).max()
            if not fall <= rise + 1e-6 * abs(values).max():
                break
            noisy_steps += fall > rise / 10
            choice, values = better, higher
        return choice, values

    def at_most(self, reward: Array, error: Array, choice: Array, *, fixed: bool) -> Array:
        """An upper bound on what `reward` adds up to under `choice`, or under any policy."""
        bellman, mdp = self.bellman, self.mdp
        margin = mdp.averaged((error + 8 * mdp.rounding * abs(reward))[choice])
        for _ in range(_MAX_MARGINS):
            raised = reward + margin[mdp.pair_node]
            choice, bound = (
                (choice, self.values(raised, choice)) if fixed else self.optimised(raised, choice)
            )
            excess = bellman.at_most(reward, bound, choice if fixed else None)
            if not (failed := self.going & ~(excess < 0)).any():
                return bound
            rounding = mdp.averaged(bellman.drift_error(reward, bound)[choice])
            margin = np.maximum(margin, 4 * rounding) + 4 * np.where(failed, excess + margin, 0)
        return np.where(self._may_reach(failed, choice if fixed else None), np.inf, bound)

    def with_signs(self, found: NodeValues, choice: Array) -> NodeValues:
        """Where no gain or no cost can be reached, the graph shows that 0 is a bound."""
        mdp, (values, lower, upper) = self.mdp, found
        lower, upper = np.where(self.going, lower, 0), np.where(self.going, upper, 0)
        if ((lower < 0) & (upper > 0)).any():
            gains = (mdp.reward + self.bellman.barred > -mdp.reward_error).astype(float)
            costs = (mdp.reward < mdp.reward_error)[choice].astype(float)
            may_gain = self._may_reach(self.going & (np.bincount(mdp.pair_node, gains) > 0), None)
            may_lose = self._may_reach(self.going & (np.bincount(mdp.node, costs) > 0), choice)
            lower = np.where(may_lose, lower, np.maximum(lower, 0))
            upper = np.where(may_gain, upper, np.minimum(upper, 0))
        return NodeValues(values, lower, upper)

    def _may_reach(self, nodes: Array, choice: Array | None) -> Array:
        allowed = self.bellman.barred == 0 if choice is None else self.mdp.playing(choice) > 0
        return np.isfinite(steps_to(self.mdp, nodes, allowed & self.going[self.mdp.pair_node]))
