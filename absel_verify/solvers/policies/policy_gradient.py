"""Local search among stationary tables, guided by their value under a discount below 1."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import linalg as dense
from scipy import sparse
from scipy.sparse import linalg

from absel_verify.core.budget import Budget
from absel_verify.model.flat.sparse import Array
from absel_verify.solvers.chains.krylov import iterated
from absel_verify.solvers.chains.markov_chains import solver
from absel_verify.solvers.policies.policy_space import PolicySpace

_DENSE_NODES = 150
_ITERATE_FROM_NODES = 600
_FACTORISE_UP_TO = 4_000
_MOST_BATCH_ENTRIES = 2_000_000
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
        if isinstance(leaky, np.ndarray) or mdp.size <= _DENSE_NODES:
            self.budget.spend(30 + mdp.size**2 / 100 + mdp.size**3 / 40_000)
            factors = dense.lu_factor(np.eye(mdp.size) - leaky, check_finite=False)
            return (
                dense.lu_solve(factors, reward, check_finite=False),
                dense.lu_solve(factors, mdp.start, trans=1, check_finite=False),
            )
        system = sparse.csr_array(sparse.eye_array(mdp.size) - leaky)
        is_large = mdp.size > _FACTORISE_UP_TO
        if self._iterates:
            # Successive tables are close, so each solve begins where the last one ended.
            solve = functools.partial(
                iterated, budget=self.budget, tolerance=1e-8, tries=10 if is_large else 2
            )
            # The end does not matter, and would slow the iteration down.
            going = system[:-1, :-1]
            values = solve(going, reward[:-1], first=self._last[0])
            visits = None if values is None else solve(going.T, mdp.start[:-1], first=self._last[1])
            if values is not None and visits is not None:
                self._last = values, visits
                return np.append(values, 0.0), np.append(visits, 1.0)
            self._iterates = False
        if is_large:
            return solver(leaky, self.budget)(reward), solver(leaky.T, self.budget)(mdp.start)
        factors = linalg.splu(system.T)
        self.budget.spend(600 + factors.nnz / 20 + factors.nnz**2 / mdp.size / 8_000)
        return factors.solve(reward, "T"), factors.solve(mdp.start)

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

    @property
    def is_small(self) -> bool:
        """Whether many deterministic tables can be valued at once."""
        return self.space.mdp.size**2 * self.space.somewhere.size <= _MOST_BATCH_ENTRIES

    @functools.cached_property
    def _by_cell(self) -> tuple[Array, Array]:
        """What each cell adds to the discounted transitions, flattened, and to the rewards."""
        space, mdp, cells = self.space, self.space.mdp, self.space.somewhere.size
        rows = space.cell * mdp.size + mdp.pair_node
        shape = cells * mdp.size, len(rows)
        mixing = sparse.csr_array((mdp.pair_weight, (rows, np.arange(len(rows)))), shape)
        moves = self.discount * (mixing @ mdp.sparse_moves).toarray()
        return moves.reshape(cells, -1), (mixing @ mdp.reward).reshape(cells, -1)

    def values(self, actions: Array) -> Array:
        """The value of each row of `actions`, a playable deterministic policy by label."""
        size, (moves, rewards) = self.space.mdp.size, self._by_cell
        found = []
        for batch in np.array_split(actions, 1 + len(actions) * size**2 // _MOST_BATCH_ENTRIES):
            self.budget.spend(60 + len(batch) * (1 + size**2 / 60 + moves.size / 10_000))
            tables = self.space.pure(batch).reshape(len(batch), -1)
            systems = np.eye(size) - (tables @ moves).reshape(-1, size, size)
            found.append(np.linalg.solve(systems, (tables @ rewards)[..., None])[..., 0])
        return np.concatenate(found) @ self.space.mdp.start

    def swapped(self, actions: Array, allowed: Array) -> Array:
        """A deterministic policy that no change at one label improves, starting from `actions`."""
        label, action = np.nonzero(allowed)
        value = -math.inf
        for _ in range(2 * len(actions)):
            neighbours = np.tile(actions, (len(label), 1))
            neighbours[np.arange(len(label)), label] = action
            values = self.values(neighbours)
            if not values.max() > value:
                break
            actions, value = neighbours[values.argmax()], values.max()
        return actions
