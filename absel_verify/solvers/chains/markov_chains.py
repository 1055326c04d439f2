"""Linear systems of Markov chains, in floating point. Nothing here bounds its own error."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph, linalg

from absel_verify.core.budget import Budget
from absel_verify.model.flat.sparse import Array, Matrix

Solver = Callable[[Array], Array]

_FACTORISE_UP_TO = 4_000
_NARROW_BAND = 800
ROUNDING = 1e-11


def solver(leaky: Matrix, budget: Budget | None = None) -> Solver:
    """Solves x = b + `leaky` x, for transitions that lose all their mass sooner or later.

    The factors pivot on the diagonal. That is stable for such systems, and keeps the rounding of
    a huge value away from the nodes that cannot reach it.
    """
    size, budget = leaky.shape[0], budget or Budget()
    if isinstance(leaky, np.ndarray):
        budget.spend(30 + size**2 / 100 + size**3 / 40_000)
        both, pivots, singular = lapack.dgetrf((np.eye(size) - leaky).T, overwrite_a=True)

        def substitute(right: Array) -> Array:
            if singular:
                raise np.linalg.LinAlgError("the system is singular")
            return lapack.dgetrs(both, pivots, right, trans=1)[0]

        return substitute
    system = sparse.csc_array(sparse.eye_array(size) - leaky)

    @functools.cache
    def factors() -> linalg.SuperLU:
        try:
            found = linalg.splu(system, diag_pivot_thresh=0)
        except RuntimeError as error:
            raise np.linalg.LinAlgError(str(error)) from None
        budget.spend(600 + size + found.nnz / 20 + found.nnz**2 / size / 8_000)
        return found

    if size <= _FACTORISE_UP_TO or _bandwidth(system) <= _NARROW_BAND:
        return lambda right: factors().solve(right)

    # Where all is close to all, factors fill in but iteration converges.
    def iterate(right: Array) -> Array:
        if not factors.cache_info().currsize:
            scale = abs(right).max() or 1.0
            # From 0, the method breaks down on a sparse `right` that is never returned to.
            for first in (None, np.random.default_rng(0).random(size)):
                found, status = linalg.bicgstab(
                    system,
                    right / scale,
                    first,
                    rtol=1e-13,
                    maxiter=1_500,
                    callback=lambda _: budget.spend(50 + system.nnz / 400 + size / 100),
                )
                if abs(system @ found - right / scale).max() <= 1e-10:
                    return found * scale
                if status > 0:
                    break
        return factors().solve(right)

    return iterate


def scaled(matrix: Matrix, by_row: Array) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return matrix * by_row[:, None]
    matrix = matrix.tocsr(copy=True)
    matrix.data *= np.repeat(by_row, np.diff(matrix.indptr))
    return matrix


def without_loops(moves: Matrix, own: Array) -> Matrix:
    """`moves` with 0 where a row leads to its `own` column."""
    if isinstance(moves, np.ndarray):
        away = moves.copy()
        away[np.arange(len(own)), own] = 0
        return away
    away = moves.tocsr(copy=True)
    away.data[away.indices == np.repeat(own.astype(away.indices.dtype), np.diff(away.indptr))] = 0
    away.eliminate_zeros()
    return away


def stopping_solver(away: Matrix, outflow: Array, going: Array, budget: Budget) -> Solver:
    """Solves `outflow` x = b + `away` x at the nodes that are `going`, with x = b at the others.

    With the chance of leaving given as `outflow`, a chance of staying that is near 1 does no harm.
    """
    stay = 1 / np.where(going, outflow, 1)
    solve = solver(scaled(away, stay * going), budget)
    return lambda right: solve(right * stay)


def _bandwidth(matrix: Matrix) -> int:
    position = np.argsort(csgraph.reverse_cuthill_mckee(matrix))
    rows, columns = matrix.nonzero()
    return int(abs(position[rows] - position[columns]).max())


def reaching(transitions: Matrix, targets: Array) -> Array:
    """The number of steps from each node to the nearest target; infinite if there is no way."""
    if not len(targets):
        return np.full(transitions.shape[0], np.inf)
    backwards = sparse.csr_array(transitions.T)
    return csgraph.dijkstra(backwards, indices=targets, unweighted=True, min_only=True)


class Chain:
    """The long run of a chain that may have several recurrent classes, periodic ones too.

    Each class gets an anchor. All else follows from what is collected before the next anchor.
    The chance of staying at a node is taken to be what its other transitions leave.
    """

    def __init__(self, transitions: Matrix, budget: Budget | None = None) -> None:
        budget = budget or Budget()
        self._away = away = without_loops(transitions, np.arange(transitions.shape[0]))
        outflow = away @ np.ones(away.shape[0])
        graph = sparse.csr_array(away)
        sweep = 15 + graph.nnz / 700 + graph.shape[0] / 200
        budget.spend(600 + 30 * sweep)
        count, group = csgraph.connected_components(graph, connection="strong")
        rows, columns = graph.nonzero()
        is_closed = np.ones(count, bool)
        is_closed[group[rows[group[rows] != group[columns]]]] = False
        recurrent = np.flatnonzero(is_closed[group])
        # An anchor that is visited often keeps the linear system well conditioned.
        visits = is_closed[group].astype(float)
        arriving = away.T
        for _ in range(200 if len(recurrent) > max(8, is_closed.sum()) else 0):
            budget.spend(sweep)
            visits = visits + (arriving @ visits - outflow * visits) / 2
        by_visits = recurrent[np.argsort(-visits[recurrent], kind="stable")]
        self.anchors = by_visits[np.unique(group[by_visits], return_index=True)[1]]
        self._is_free = np.ones(len(group), bool)
        self._is_free[self.anchors] = False
        self._solve = stopping_solver(away, outflow, self._is_free, budget)
        self._cycle_length = self._per_cycle(np.ones(len(group)))

    def _per_cycle(self, amounts: Array) -> Array:
        return (amounts + self._away @ self.until_anchor(amounts))[self.anchors]

    def class_gains(self, reward: Array) -> Array:
        """The long-run reward per step at each anchor."""
        return self._per_cycle(reward) / self._cycle_length

    def until_anchor(self, amounts: Array) -> Array:
        return self._solve(amounts * self._is_free)

    def gain(self, reward: Array) -> Array:
        """The long-run reward per step from each node. Where it is 0, it is exactly 0."""
        at_anchors = self._per_cycle(reward)
        at_anchors[abs(at_anchors) <= ROUNDING * self._per_cycle(abs(reward))] = 0
        if not at_anchors.any():
            return np.zeros(len(reward))
        right = np.zeros(len(reward))
        right[self.anchors] = at_anchors / self._cycle_length
        matters = np.isfinite(reaching(self._away, self.anchors[at_anchors != 0]))
        return np.where(matters, self._solve(right), 0)

    def bias(self, surplus: Array) -> Array:
        """The total of `surplus`, whose gain is 0; its Cesàro limit if it keeps swinging."""
        relative = self.until_anchor(surplus)
        return relative - self.gain(relative)
