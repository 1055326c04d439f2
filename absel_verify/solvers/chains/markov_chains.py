"""Linear systems of Markov chains, in floating point. Nothing here bounds its own error."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph, linalg

from absel_verify.core.budget import Budget
from absel_verify.model.flat.sparse import Array, Matrix, steps_from

Solver = Callable[[Array], Array]

FACTORISE_UP_TO = 4_000
_NARROW_BAND = 800
ROUNDING = 1e-11


class Factors:
    """Solves x = b + `leaky` x, for transitions that lose all their mass sooner or later.

    The factors pivot on the diagonal. That is stable for such systems, and keeps the rounding of
    a huge value away from the nodes that cannot reach it.
    """

    def __init__(self, leaky: Matrix, budget: Budget) -> None:
        size, self._is_dense = leaky.shape[0], isinstance(leaky, np.ndarray)
        if self._is_dense:
            budget.spend(30 + size**2 / 100 + size**3 / 40_000)
            *self._dense, singular = lapack.dgetrf((np.eye(size) - leaky).T, overwrite_a=True)
            if singular:
                raise np.linalg.LinAlgError("the system is singular")
            return
        try:
            self._sparse = linalg.splu(system_of(leaky).tocsc(), diag_pivot_thresh=0)
        except RuntimeError as error:
            raise np.linalg.LinAlgError(str(error)) from None
        budget.spend(600 + size + self._sparse.nnz / 20 + self._sparse.nnz**2 / size / 8_000)

    def __call__(self, right: Array, *, transposed: bool = False) -> Array:
        if self._is_dense:
            return lapack.dgetrs(*self._dense, right, trans=int(not transposed))[0]
        return self._sparse.solve(right, "T" if transposed else "N")


def system_of(leaky: Matrix) -> sparse.csr_array:
    return sparse.csr_array(sparse.eye_array(leaky.shape[0]) - leaky)


def iterated(
    system: Matrix,
    right: Array,
    budget: Budget,
    *,
    tolerance: float = 1e-13,
    steps: int = 1_500,
    guess: Array | None = None,
) -> Array | None:
    """The solution by BiCGSTAB, or None if so many `steps` do not find it."""
    scale, work = abs(right).max() or 1.0, 50 + system.nnz / 300 + len(right) / 100
    # From 0, the method breaks down on a sparse `right` that is never returned to.
    anywhere = np.random.default_rng(0).random(len(right))
    for first in (None if guess is None else guess / scale, anywhere):
        with np.errstate(all="ignore"):
            found, status = linalg.bicgstab(
                system,
                right / scale,
                first,
                rtol=tolerance,
                maxiter=steps,
                callback=lambda _: budget.spend(work),
            )
            if abs(system @ found - right / scale).max() <= 1_000 * tolerance:
                return found * scale
        if status > 0:
            break
    return None


def solver(leaky: Matrix, budget: Budget | None = None) -> Solver:
    """As `Factors`; but where all is close to all, factors fill in while iteration converges."""
    budget, is_small = budget or Budget(), leaky.shape[0] <= FACTORISE_UP_TO
    factors = functools.cache(lambda: Factors(leaky, budget))
    if isinstance(leaky, np.ndarray) or is_small:
        return factors()
    system = system_of(leaky)
    if _bandwidth(system) <= _NARROW_BAND:
        return factors()

    def solve(right: Array) -> Array:
        found = None if factors.cache_info().currsize else iterated(system, right, budget)
        return factors()(right) if found is None else found

    return solve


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
    return steps_from(transitions.T, targets)


def classes_of(graph: sparse.csr_array) -> tuple[Array, Array]:
    """Each node's strongly connected class, and for each class whether it is never left."""
    count, group = csgraph.connected_components(graph, connection="strong")
    rows, columns = graph.nonzero()
    is_closed = np.ones(count, bool)
    is_closed[group[rows[group[rows] != group[columns]]]] = False
    return group, is_closed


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
        group, is_closed = classes_of(graph)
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
