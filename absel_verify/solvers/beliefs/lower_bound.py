"""A floor on the value of every belief, from policies whose value in each state is known.

A *vector* is at most what some policy earns in each state of a block. Its *plan* is an action and,
for each label, the vector to go on with; its *witness* is the belief that it was made for. Backing
a vector up by its plan, rounded down, gives such a vector again, whatever became of the others.
An action that is not available earns -inf, so a finite value shows that none is ever played.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from absel_verify.model.flat.sparse import Array
from absel_verify.solvers.beliefs import kernels
from absel_verify.solvers.beliefs.hidden_model import HiddenModel, Successors, pushed


class Plans(NamedTuple):
    """The best plan for each of some beliefs."""

    action: Array
    value: Array
    following: sparse.csr_array  # beliefs × labels: vectors
    successors: Successors  # of the chosen actions


class LowerBound:
    def __init__(self, model: HiddenModel, policies: Array) -> None:
        """`policies` has a row for each of some policies: at most what it earns by state."""
        self.model, blocks = model, len(model.block_bounds) - 1
        self._reward = np.where(
            model.available, pushed(model.reward - model.reward_error, -model.error), -np.inf
        )
        self._offset = (model.state - model.block_bounds[model.block[model.state]]).astype(np.int32)
        self._typical = model.split(sparse.csr_array(np.ones((1, len(model.label))))).beliefs
        layout = np.arange(model.size), model.block_bounds
        rows = [sparse.csr_array((row, *layout), (blocks, model.size)) for row in policies]
        self.vectors = sparse.vstack(rows, "csr")
        self.witnesses = self.vectors.copy()
        self.witnesses.data[:] = 1
        self._fixed = self.vectors.shape[0]
        self._action = np.zeros(self._fixed, np.int64)
        self._plans = sparse.csr_array((self._fixed, self._typical.shape[0]), dtype=np.int32)
        self._planned_at = np.zeros(self._fixed, np.int64)
        self._used_at = np.zeros(self._fixed, np.int64)
        self._round, self.effort = 0, 0.0
        self._tabulate()

    @property
    def count(self) -> int:
        """The vectors that the search has made."""
        return len(self._action) - self._fixed

    def _tabulate(self) -> None:
        self._table = kernels.parts(self.vectors.tocsc())
        self.default = self.best(self._typical)[0]

    def best(self, beliefs: sparse.csr_array) -> tuple[Array, Array]:
        """Each belief's best vector, and its value there."""
        best, value = np.empty(beliefs.shape[0], np.int32), np.empty(beliefs.shape[0])
        totals = np.empty(len(self._action))
        kernels.best_vectors(kernels.parts(beliefs), self._table, totals, best, value)
        self.effort += kernels.products(beliefs, self._table[0]) / 5 + 50 * beliefs.nnz
        return best, value

    def planned(self, beliefs: sparse.csr_array) -> Plans:
        count, actions = beliefs.shape[0], self.model.actions
        each, action = np.divmod(np.arange(count * actions), actions)
        following, origin, label = self.model.successors(beliefs[each], action)
        best, value = self.best(following)
        ahead = np.bincount(origin, value, count * actions).reshape(count, actions)
        scores = beliefs @ self._reward + ahead
        action = scores.argmax(axis=1)
        taken = np.flatnonzero(origin % actions == action[origin // actions])
        origin, label = origin[taken] // actions, label[taken]
        bounds = np.searchsorted(origin, np.arange(count + 1))
        plans = sparse.csr_array((best[taken], label, bounds), (count, self._plans.shape[1]))
        return Plans(action, scores.max(axis=1), plans, Successors(following[taken], origin, label))

    def offer(self, beliefs: sparse.csr_array, most: int, enough: float) -> Plans:
        """Make vectors for those beliefs, at `most`, that gain more than `enough` from one."""
        self._round += 1
        plans, (best, value) = self.planned(beliefs), self.best(beliefs)
        self._used_at[best] = self._used_at[plans.following.data] = self._round
        gain = np.nan_to_num(plans.value - value, nan=0.0)
        digest = plans.following.copy().astype(float)
        digest.data = np.sqrt(digest.data + 2.0) * np.log(digest.indices + 2.0)
        block = self.model.block[beliefs.indices[beliefs.indptr[:-1]]]
        keys = digest.sum(axis=1) + np.pi * (plans.action + self.model.actions * block)
        order = np.argsort(-gain)[: np.count_nonzero(gain > enough)]
        chosen = order[np.sort(np.unique(keys[order], return_index=True)[1])][:most]
        if len(chosen):
            vectors = self.model.over_blocks(beliefs[chosen])
            vectors.data[:] = -np.inf
            self.vectors = sparse.vstack([self.vectors, vectors], "csr")
            self.witnesses = sparse.vstack([self.witnesses, beliefs[chosen]], "csr")
            self._plans = sparse.vstack([self._plans, plans.following[chosen]], "csr")
            self._action = np.append(self._action, plans.action[chosen])
            now = np.full(len(chosen), self._round)
            self._planned_at = np.append(self._planned_at, now)
            self._used_at = np.append(self._used_at, now)
        return plans

    def replan(self, most: int) -> None:
        """Renew the oldest plans. The newest vectors have no values yet, and wait."""
        ready = self._fixed + np.flatnonzero(self._planned_at[self._fixed :] < self._round)
        chosen = ready[np.argsort(self._planned_at[ready], kind="stable")[:most]]
        if len(chosen):
            plans, row = self.planned(self.witnesses[chosen]), np.arange(len(self._action))
            row[chosen] = len(row) + np.arange(len(chosen))
            self._plans = sparse.vstack([self._plans, plans.following], "csr")[row]
            self._action[chosen], self._planned_at[chosen] = plans.action, self._round

    def settle(self, sweeps: int, enough: float) -> None:
        """Back every vector up by its plan, until they rise by less than `enough`."""
        model = self.model
        arguments = (
            np.arange(self._fixed, len(self._action))[::-1].copy(),
            self._action,
            kernels.parts(self._plans),
            self.default,
            kernels.parts(self.witnesses),
            kernels.parts(self.vectors),
            kernels.parts(model.moves),
            model.label,
            self._offset,
            self._reward,
            model.error,
            self.default.copy(),
            np.empty(model.size),
        )
        entries = self.vectors.nnz - self.vectors.indptr[self._fixed]
        for _ in range(sweeps):
            self.effort += 2.0 * entries * (1 + model.moves.nnz / model.moves.shape[0])
            if kernels.back_up_vectors(*arguments) <= enough:
                break
        self._tabulate()

    def prune(self, rounds: int) -> None:
        """Drop the vectors that no belief of the last `rounds` leads to."""
        count, plans = len(self._action), self._plans
        wanted = self._used_at >= self._round - rounds
        wanted[: self._fixed] = wanted[self.default] = True
        arcs = sparse.csr_array(
            (np.ones(plans.nnz), plans.data, plans.indptr), (count,) * 2, copy=True
        )
        steps = csgraph.dijkstra(arcs, indices=np.flatnonzero(wanted), min_only=True, limit=2)
        kept = np.flatnonzero(np.isfinite(steps))
        number = np.full(count, -1, np.int32)
        number[kept] = np.arange(len(kept))
        self.vectors, self.witnesses = self.vectors[kept], self.witnesses[kept]
        self._action, self._used_at = self._action[kept], self._used_at[kept]
        self._planned_at, self._plans = self._planned_at[kept], plans[kept]
        self._tabulate()
        # A plan that loses a vector goes on with the one that is best where that one was made.
        following = number[self._plans.data]
        lost = following < 0
        following[lost] = self.default[self._plans.indices[lost]]
        self._plans.data = following
