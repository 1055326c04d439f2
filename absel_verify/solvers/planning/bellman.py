"""One step of an MDP as differences of values, with bounds on the rounding error.

The *advantage* of a pair at node i, for values v, is r + γ Σ pⱼ (vⱼ − vᵢ) − (1 − γ) vᵢ. Written so,
it needs neither a chance of staying that is near 1 nor the part that all values have in common.
Each pair's error bound is made of its own terms, so a huge reward elsewhere does not widen it.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from absel_verify.core.budget import Budget
from absel_verify.model.flat.sparse import EPSILON, UNDERFLOW, Array, Matrix, SparseMDP
from absel_verify.solvers.chains.markov_chains import without_loops

_TRANSITIONS_A_CHUNK = 1_000_000
_MAX_SWEEPS = 300


class Bellman:
    """Only the `allowed` pairs are ever chosen, where a situation has any."""

    def __init__(self, mdp: SparseMDP, discount: float, leak: float, allowed: Array) -> None:
        self.mdp, self.discount, self.leak = mdp, discount, leak
        self.barred = np.where(allowed, 0.0, -np.inf)
        self.has_choice = len(mdp.action) > len(mdp.node)
        self._away = without_loops(mdp.moves, mdp.pair_node)
        self.outflow = discount * (self._away @ np.ones(mdp.size)) + leak
        self._underflow = UNDERFLOW * mdp.rounding / EPSILON

    def moves_away(self, choice: Array) -> Matrix:
        """Between nodes, discounted, with one pair played in each situation."""
        mdp, weight = self.mdp, self.discount * self.mdp.weight
        if isinstance(self._away, np.ndarray):
            return np.add.reduceat(self._away[choice] * weight[:, None], mdp.first_situation)
        bounds = np.append(mdp.first_situation, len(choice))
        shape = mdp.size, len(mdp.action)
        return sparse.csr_array((weight, choice, bounds), shape=shape) @ self._away

    def advantages(self, values: Array) -> tuple[Array, Array]:
        """By pair, with a bound on the error."""
        mdp, moves = self.mdp, self.mdp.sparse_moves
        own = values[mdp.pair_node]
        change, size = np.empty((2, len(own)))
        step = max(1, _TRANSITIONS_A_CHUNK * len(own) // moves.nnz)
        for first in range(0, len(own), step):
            pairs, bounds = slice(first, first + step), moves.indptr[first : first + step + 1]
            entries = slice(bounds[0], bounds[-1])
            terms = values[moves.indices[entries]] - np.repeat(own[pairs], np.diff(bounds))
            terms *= moves.data[entries]
            change[pairs] = np.add.reduceat(terms, bounds[:-1] - bounds[0])
            size[pairs] = np.add.reduceat(abs(terms), bounds[:-1] - bounds[0])
        advantage = mdp.reward + self.discount * change - self.leak * own
        error = mdp.rounding * size + 4 * EPSILON * (abs(mdp.reward) + self.leak * abs(own))
        return advantage, error + mdp.reward_error + self._underflow * (1 + 2 * abs(values).max())

    def drift(self, values: Array) -> Array:
        """The advantages without the reward, by a quicker and rougher sum."""
        return self.discount * (self._away @ values) - self.outflow * values[self.mdp.pair_node]

    def drift_error(self, reward: Array, values: Array) -> Array:
        """It covers `reward` + `drift`, and the averaging of that over a node's situations."""
        size = abs(values)
        spread = self._away @ size + self.outflow * size[self.mdp.pair_node] + abs(reward)
        return 2 * self.mdp.rounding * spread + self._underflow * (1 + 2 * size.max())

    def at_most(self, reward: Array, values: Array, choice: Array | None) -> Array:
        """By node, an upper bound on the advantage of `choice`, or of the best allowed pairs."""
        mdp = self.mdp
        scores = reward + self.drift(values) + self.drift_error(reward, values)
        counted = mdp.best(scores + self.barred) if choice is None else scores[choice]
        return mdp.averaged(counted + self._underflow * np.maximum(counted, 0))

    def improved(
        self, reward: Array, values: Array, choice: Array, going: Array, budget: Budget
    ) -> Array:
        """`choice`, changed at the nodes that are `going` where another pair is clearly better.

        Sweeps carry each improvement on, since they cost less than solving.
        """
        mdp = self.mdp
        slack, reward = self.drift_error(reward, values), reward + self.barred
        free = going[mdp.node]
        for _ in range(_MAX_SWEEPS):
            budget.spend(3 * mdp.work)
            scores = reward + self.drift(values)
            best = mdp.argbest(scores - slack)
            better = free & ((scores - slack)[best] > (scores + slack)[choice])
            if not better.any():
                break
            choice = np.where(better, best, choice)
            # Without a leak, a node that never leaves has no value to solve for.
            outflow = mdp.averaged(self.outflow[choice])
            moving = going & (outflow > 0)
            rise = np.where(moving, mdp.averaged(np.where(free, scores[choice], 0)), 0)
            values = values + rise / np.where(moving, outflow, 1)
        return choice
