"""A ceiling on the value of every belief, from the values of some.

The best value is convex in the belief, so a belief that is a mix of *points* is worth at most the
same mix of their values. The first points are the *corners*, one for each state. A *row* writes all
successors of a point and an action as such mixes. The rows make a small MDP, whose values are
cheap to lower again and again, and whose visits show where one more point would help most. This
follows Poupart, Kim and Kim, "Closing the gap: improved bounds on optimal POMDP solutions", 2011.

Rounding: a computed mix b' differs from the true successor b by a share e in each state. If the
best agent at b earns α by state, then b·α ≤ b'·α + e·b'·|α|, and |α| ≤ 2u − α for any u ≥ α, 0.
So it is enough to raise each value by a share e of its size, and to add 2e·b'·u.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from absel_verify.model.flat.sparse import Array
from absel_verify.solvers.beliefs import kernels
from absel_verify.solvers.beliefs.hidden_model import HiddenModel, Successors, pushed

_SIMPLEX_STEPS = 16
_TIE = 1e-10  # of a value
_NEGLIGIBLE = 1e-9  # a point leaves out states that are less likely than this


class Mixes(NamedTuple):
    weights: sparse.csr_array  # successors × points; a row is empty where `constant` is lower
    constant: Array
    value: Array
    novelty: Array  # 0 for a successor that is a point already, and at most 1


class Expansion(NamedTuple):
    """New rows: their points and actions, and what they are made of."""

    points: Array
    actions: Array
    successors: Successors
    mixes: Mixes


def normalised(beliefs: sparse.csr_array) -> sparse.csr_array:
    scaled = beliefs.copy()
    scaled.data /= np.repeat(beliefs.sum(axis=1), np.diff(beliefs.indptr))
    scaled.data[scaled.data < _NEGLIGIBLE] = 0
    scaled.eliminate_zeros()
    return scaled


class UpperBound:
    def __init__(self, model: HiddenModel, informed: Array) -> None:
        """`informed` are the scores of the fast informed bound."""
        self.model, self._informed = model, pushed(informed, model.error)
        self.points = sparse.eye_array(model.size, format="csr")
        self.scores, self.value = informed.copy(), informed.max(axis=1)
        self._allowance = 2 * model.error * np.maximum(self.value, 0)
        reward = pushed(model.reward + model.reward_error, model.error)
        self._reward = np.where(model.available, reward, informed)
        self._row = np.full(informed.shape, -1)
        self._keys, self._constant = np.zeros(0, np.int64), np.zeros(0)
        self._rows = sparse.csr_array((0, model.size))
        self._stored = sparse.csr_array((0, model.size))
        self._table, self._spread = self._stored.tocsc(), np.zeros(0)
        self.effort = 0.0

    @property
    def entries(self) -> int:
        return self._stored.nnz + self._rows.nnz

    def has_row(self, points: Array) -> Array:
        """Whether the best action of each point has a row."""
        return self._row[points, self.scores[points].argmax(axis=1)] >= 0

    def add_points(self, beliefs: sparse.csr_array) -> Array:
        first, scores = len(self.value), beliefs @ self._informed
        self.points = sparse.vstack([self.points, beliefs], "csr")
        self._stored = sparse.vstack([self._stored, self.model.over_blocks(beliefs)], "csr")
        self._table = self._stored.tocsc()
        self._spread = np.append(self._spread, 1 - beliefs.power(2).sum(axis=1))
        self.scores = np.vstack([self.scores, scores])
        self.value = np.append(self.value, scores.max(axis=1))
        self._row = np.vstack([self._row, np.full(scores.shape, -1)])
        self._rows.resize(len(self._keys), len(self.value))
        return np.arange(first, len(self.value))

    def expand(self, points: Array, actions: Array | None = None) -> Expansion:
        """Write the row of each point's best action anew, with the points that there are now."""
        model, beliefs = self.model, self.points[points]
        actions = self.scores[points].argmax(axis=1) if actions is None else actions
        successors = model.successors(beliefs, actions)
        mixes = self.mixed(successors.beliefs)
        count = len(successors.origin)
        bounds = np.searchsorted(successors.origin, np.arange(len(points) + 1))
        summing = sparse.csr_array((np.ones(count), np.arange(count), bounds), (len(points), count))
        constant = (beliefs @ self._reward)[np.arange(len(points)), actions] + summing @ (
            mixes.constant + successors.beliefs @ self._allowance
        )
        keys = points * model.actions + actions
        self._keys = np.append(self._keys, keys)
        self._constant = np.append(self._constant, constant)
        self._rows = sparse.vstack([self._rows, summing @ mixes.weights], "csr")
        self._row[points, actions] = np.arange(len(self._keys) - len(keys), len(self._keys))
        self._sweep(len(self._keys) - len(keys))
        return Expansion(points, actions, successors, mixes)

    def mixed(self, beliefs: sparse.csr_array, *, informed: bool = True) -> Mixes:
        """Each belief as a mix of points or, if that is lower, at its `informed` bound."""
        corners, count = self.model.size, beliefs.shape[0]
        widest = np.diff(beliefs.indptr).max(initial=1)
        saving = self._stored @ self.value[:corners] - self.value[corners:]
        # A tie goes to the most mixed point. Else the search never gets past points whose values
        # fall only once their successors are known.
        saving += _TIE * (abs(self.value[0]) + abs(self.value[corners:])) * self._spread
        room = beliefs.nnz + min(beliefs.nnz, count * _SIMPLEX_STEPS)
        bounds, points, shares = (
            np.zeros(count + 1, np.int32),
            np.empty(room, np.int32),
            np.empty(room),
        )
        kernels.mix_points(
            kernels.parts(beliefs),
            kernels.parts(self._table),
            saving,
            np.diff(self.points.indptr)[corners:].astype(float),
            np.empty((3, len(saving))),
            np.empty((4, widest)),
            np.empty((_SIMPLEX_STEPS, widest)),
            np.empty((2, max(widest, _SIMPLEX_STEPS)), np.int64),
            (bounds, points, shares),
        )
        self.effort += 2 * kernels.products(beliefs, self._table.indptr) + 200 * beliefs.nnz
        weights = sparse.csr_array((shares, points, bounds), (count, len(self.value)))
        value, constant = weights @ self.value, np.zeros(count)
        novelty = 1 - np.maximum.reduceat(weights.data, bounds[:-1]) / beliefs.sum(axis=1)
        if informed:
            direct = (beliefs @ self._informed).max(axis=1)
            is_lower = (direct < value - 1e-9 * abs(value)) & (novelty > 1e-6)
            weights.data[np.repeat(is_lower, np.diff(bounds))] = 0
            weights.eliminate_zeros()
            constant[is_lower] = value[is_lower] = direct[is_lower]
        return Mixes(weights, constant, value, novelty)

    def settle(self, sweeps: int, enough: float) -> None:
        """Carry new values along the rows, until they fall by less than `enough`."""
        current = self._row[self._row >= 0]
        self._keys, self._constant = self._keys[current], self._constant[current]
        self._rows = self._rows[current]
        self._row[self._row >= 0] = np.arange(len(current))
        for _ in range(sweeps):
            if self._sweep() <= enough:
                break

    def _sweep(self, first: int = 0) -> float:
        bounds, points, weights = kernels.parts(self._rows)
        rows = bounds[first:], points, weights
        self.effort += float(bounds[-1] - bounds[first])
        keys, constant = self._keys[first:], self._constant[first:]
        return kernels.sweep_points(keys, constant, rows, self.scores, self.value, self.model.error)

    def visits(self, earlier: Array, sweeps: int) -> Array:
        """About how often the best actions lead to each point, refining an `earlier` answer."""
        expanded = np.unique(self._keys // self.model.actions)
        row = self._row[expanded, self.scores[expanded].argmax(axis=1)]
        sources, flow = expanded[row >= 0], self._rows[row[row >= 0]].T
        visits = np.append(earlier, np.zeros(len(self.value) - len(earlier)))
        for _ in range(sweeps):
            # A slight discount keeps loops without an end from taking all the attention.
            visits = 0.995 * (flow @ visits[sources])
            visits[0] = 1
        return visits
