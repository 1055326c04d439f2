"""A ceiling on every agent with memory, and a controller, from the search over beliefs.

The search runs on the checker's own hidden states. Its points and mixes are rounded to short
numbers, and their values are then worked out again, so that the checker's inequalities hold.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from flint import fmpq
from scipy import sparse

from absel_verify.analysis.certifying.bounds import bound_of, power_of_two_below
from absel_verify.certificates import format
from absel_verify.certificates.format import value_json
from absel_verify.certificates.memory import (
    TimedSteps,
    controlled,
    hidden_components,
    hidden_process,
)
from absel_verify.certificates.values import BELOW, Backups
from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.numbers import ONE, ZERO, Value
from absel_verify.model.factored_mdp import Abstraction, CriterionKind, Model, State
from absel_verify.model.flat.sparse import Array, SparseMDP, with_end
from absel_verify.solvers.beliefs.hidden_model import observe
from absel_verify.solvers.beliefs.search import endless_search
from absel_verify.solvers.beliefs.upper_bound import normalised
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.dynamic_programming import solve_in_floats
from absel_verify.solvers.ranges import Range

MAX_TRANSITIONS = 300_000
_MAX_NODES = 5_000
_CLOSED = 1e-8
_WEIGHT_BITS, _MARGIN_BITS, _PENALTY_BITS = 18, 24, -16
_WORK_A_TRANSITION, _WORK_A_CALL = 12, 1_000


class _Rows(NamedTuple):
    """Backups of points. Each has successors, and each of those a mix of points."""

    point: Array
    action: Array
    constant: Array  # the reward, and what the scores give all that is in no mix
    origin: Array  # by successor: its row
    label: Array  # by successor
    mixes: sparse.csr_array  # successors × points


class MemorySearch:
    """`model` has the components that `abstraction` remembers. It may raise `TooLarge`."""

    def __init__(self, model: Model, abstraction: Abstraction, budget: Budget) -> None:
        self._model = model
        self._process = hidden_process(model, abstraction, hidden_components(model, abstraction))
        self._steps = TimedSteps(model, self._process)
        mdp, arrivals, states = _enumerated(model, self._steps, budget)
        # With the time in the labels too, the search keeps the beliefs of each step apart.
        self._labels: dict[tuple[State, int], int] = {}
        labels = [self._labels.setdefault((y, s[0]), len(self._labels)) for y, s in arrivals]
        hidden = np.array([states[state] for _, state in arrivals])
        observed = observe(mdp, np.array([*labels, len(labels)]), hidden)
        # The search has a state 0 before the start, and an order of its own for the others.
        self._states = [arrivals[k][1] for k in np.unique(observed.state, return_index=True)[1]]
        kind = CriterionKind.DISCOUNTED if model.discount < 1 else CriterionKind.TOTAL
        criterion = Criterion.of(model)._replace(name=kind, horizon=0)
        upper = solve_in_floats(mdp, criterion, budget).upper
        self._search = endless_search(observed, criterion, upper, budget)
        self._views = {view: k for k, view in enumerate(dict.fromkeys(y for y, _ in self._labels))}

    def run(self, wanted: Range, spare: float, budget: Budget) -> None:
        """Until its range is within `spare` of `wanted`, or so narrow that it cannot get there."""

        def is_done(found: Range) -> bool:
            is_there = found.low >= wanted.low - spare and found.high <= wanted.high + spare
            return is_there or found.width <= max(spare / 10, _CLOSED * (1 + abs(found.high)))

        self._search.run(budget, spare, is_done)

    def controller(self, budget: Budget) -> format.ControllerRecord | None:
        """It follows the search's best plans from the start. Beliefs with one plan share a node."""
        search, actions = self._search, self._model.actions
        corner = {state: k + 1 for k, state in enumerate(self._states)}
        nodes: list[tuple[Value, dict[State, int]]] = [(actions[0], {})]
        ahead = [search.model.successors(search.upper.points[[0]], np.zeros(1, int))]
        node_of: dict[Hashable, int] = {}

        def node_after(node: int, before: State | None, view: State, left: int) -> int:
            if view in (arcs := nodes[node][1]):
                return arcs[view]
            if len(nodes) > _MAX_NODES:
                raise TooLarge(f"its controller has over {_MAX_NODES:,} nodes")
            budget.spend(_WORK_A_CALL)
            label, following = self._labels[view, left], ahead[node]
            if before and label not in following.label:
                # The belief that the node was made for cannot lead there, but another one can.
                action = np.array([actions.index(nodes[node][0])])
                following = search.model.successors(search.upper.points[[corner[before]]], action)
            plan = search.lower.planned(normalised(following.beliefs[following.label == label]))
            key = left, plan.action[0], *plan.following.indices, *plan.following.data
            if node_of.setdefault(key, len(nodes)) == len(nodes):
                nodes.append((actions[plan.action[0]], {}))
                ahead.append(plan.successors)
            return arcs.setdefault(view, node_of[key])

        pending = list(
            dict.fromkeys((node_after(0, None, y, s[0]), s) for y, s in self._steps.start)
        )
        met = set(pending)
        for node, state in pending:
            if (step := self._steps.of(state, nodes[node][0])) is None:
                return None
            budget.spend(_WORK_A_TRANSITION * len(step[1]))
            entered = dict.fromkeys((node_after(node, state, y, s[0]), s) for y, s in step[1])
            pending += [pair for pair in entered if pair not in met]
            met.update(entered)
        process, choices = controlled(self._process, nodes)
        earns = bound_of(self._model, Backups(self._model, process), choices, BELOW, budget)
        stored = [
            (value_json(action), [(self._views[y], node) for y, node in arcs.items()])
            for action, arcs in nodes
        ]
        views = list(map(value_json, self._views))
        return format.ControllerRecord(views, stored, earns) if earns else None

    def ceiling(self, slack: float, budget: Budget) -> format.CeilingRecord:
        """It leaves out what lowers a backup by less than `slack`. It is yet to be checked."""
        model, upper = self._search.model, self._search.upper
        size = max(abs(upper.value[: model.size]).max(), abs(model.reward).max())
        margin, penalty = (power_of_two_below(size, bits) for bits in (_MARGIN_BITS, _PENALTY_BITS))
        grid = float(margin) / 2
        # Twice the margin also covers rounding up, and iterations that have not quite settled.
        reward = np.where(model.available, model.reward, -float(penalty)) + 4 * grid
        ahead = model.split(model.moves)

        def informed(scores: Array) -> Array:
            later = _scored(ahead.beliefs, scores, ahead.origin, reward.size)
            return reward + later.reshape(reward.shape)

        scores = _settled(
            informed, reward + upper.value[: model.size, None], grid, budget, model.work
        )
        points = _shortened(upper.points)
        rows = self._rows(points, reward, scores, slack, budget)
        used = np.union1d(0, rows.mixes.indices)
        summing = _summing(rows.origin, len(rows.point))
        weights, linear = (summing @ rows.mixes)[:, used], points[used] @ scores + 2 * grid
        row_at = np.searchsorted(used, rows.point), rows.action

        def backed_up(values: Array) -> Array:
            table = linear.copy()
            table[row_at] = rows.constant + weights @ values
            table[0, 1:] = -np.inf
            return table.max(axis=1)

        values = _settled(backed_up, upper.value[used], grid, budget, 50 + weights.nnz / 500)
        stored_rows = self._stored_rows(rows, used)
        never = [-penalty + margin] * (len(self._model.actions) - model.actions)
        return format.CeilingRecord(
            bound=_exact(values[0]),
            margin=margin,
            penalty=-penalty,
            components=self._process.names,
            views=list(map(value_json, self._views)),
            states=list(map(value_json, self._states)),
            scores=[[*map(_exact, row), *never] for row in scores[1:]],
            points=[
                format.PointRecord(_entries(points, point, -1), _exact(value), stored_rows[point])
                for point, value in zip(used[1:], values[1:], strict=True)
            ],
            start=stored_rows[0][0][1],
        )

    def _rows(
        self, points: sparse.csr_array, reward: Array, scores: Array, slack: float, budget: Budget
    ) -> _Rows:
        """From the start on, a row for each point and action that the scores alone put too high."""
        model, upper = self._search.model, self._search.upper
        linear = points @ scores
        saving, needs_row = linear.max(axis=1) - upper.value, linear > upper.value[:, None] + slack
        needs_row[0] = np.arange(model.actions) == 0
        parts: list[_Rows] = []
        met = pending = np.zeros(1, int)
        while needs_row[pending].any():
            position, action = np.nonzero(needs_row[pending])
            point = pending[position]
            following, origin, label = model.successors(points[point], action)
            paid = (points[point] @ reward)[np.arange(len(point)), action]
            mixes = sparse.csr_array((0, len(saving)))
            if len(origin):
                mixes = _shortened(upper.mixed(following).weights * (1 - 1e-9))
            budget.spend(_WORK_A_CALL + 5 * following.nnz + upper.entries * len(origin) / 1_000)
            unmixed = paid + _scored(following, scores, origin, len(point))
            lowest = paid + _scored(following - mixes @ points, scores, origin, len(point))
            lowest += np.bincount(origin, mixes @ upper.value, len(point))
            room = np.maximum(upper.value[point] - lowest, 0) + slack
            _thin_out(mixes, origin, saving, np.where(unmixed <= lowest + room, np.inf, room))
            rests = _scored(following - mixes @ points, scores, origin, len(point))
            earlier = sum(len(part.point) for part in parts)
            parts.append(_Rows(point, action, paid + rests, origin + earlier, label, mixes))
            pending = np.setdiff1d(mixes.indices, met)
            met = np.append(met, pending)
        *columns, all_mixes = zip(*parts, strict=True)
        point, action, constant, origin, label = map(np.concatenate, columns)
        return _Rows(point, action, constant, origin, label, sparse.vstack(all_mixes, "csr"))

    def _stored_rows(
        self, rows: _Rows, used: Array
    ) -> dict[int, list[tuple[int, format.StoredRow]]]:
        view_of = [self._views[view] for view, _ in self._labels]
        mixes = sparse.csr_array(rows.mixes[:, used])
        stored: list[list[tuple[int, format.StoredWeights]]] = [[] for _ in rows.point]
        for k in np.flatnonzero(np.diff(mixes.indptr)).tolist():
            stored[rows.origin[k]].append((view_of[rows.label[k]], _entries(mixes, k, -1)))
        by_point: dict[int, list[tuple[int, format.StoredRow]]] = {point: [] for point in used}
        for point, action, row in zip(rows.point, rows.action.tolist(), stored, strict=True):
            by_point[point].append((action, row))
        return by_point


def _enumerated(
    model: Model, steps: TimedSteps, budget: Budget
) -> tuple[SparseMDP, list[State], dict[State, int]]:
    """An MDP, its nodes (pairs of an abstract and a hidden state), and the hidden states."""
    arrivals = {arrival: k for k, arrival in enumerate(steps.start)}
    order = list(dict.fromkeys(state for _, state in arrivals))
    states = {state: k for k, state in enumerate(order)}
    rewards: list[float] = []
    moves: list[
        tuple[int, int, float]
    ] = []  # the pair, 1 + the arrival or 0 for the end, its chance
    for state in order:
        for action in model.actions:
            mean, entered = steps.of(state, action) or (np.nan, {})
            budget.spend(_WORK_A_TRANSITION * (1 + len(entered)))
            for arrival, chance in entered.items():
                moves.append(
                    (len(rewards), 1 + arrivals.setdefault(arrival, len(arrivals)), float(chance))
                )
                if states.setdefault(arrival[1], len(order)) == len(order):
                    order.append(arrival[1])
            moves.append((len(rewards), 0, float(ONE - sum(entered.values(), ZERO))))
            rewards.append(float(mean))
        if len(moves) > MAX_TRANSITIONS:
            raise TooLarge(f"its hidden states have over {MAX_TRANSITIONS:,} transitions")
    pair, target, chances = zip(*moves, strict=True)
    hidden = np.array([states[state] for _, state in arrivals])
    reward = np.reshape(rewards, (len(order), -1))[hidden]
    situation, action = np.nonzero(~np.isnan(reward))
    rows = sparse.csr_array((chances, (pair, target)))[
        hidden[situation] * len(model.actions) + action
    ]
    listed = sparse.coo_array(rows)
    start = np.zeros(len(arrivals))
    start[: len(steps.start)] = list(map(float, steps.start.values()))
    mdp = with_end(
        start,
        (np.arange(len(arrivals)), np.ones(len(arrivals))),
        (situation, action, reward[situation, action]),
        [listed.row, listed.col - 1, listed.data],
    )
    return mdp, list(arrivals), states


def _scored(beliefs: sparse.csr_array, scores: Array, origin: Array, count: int) -> Array:
    """For each of `count` rows, the sum over its beliefs of what the best action scores."""
    return np.bincount(origin, (beliefs @ scores).max(axis=1), count)


def _thin_out(mixes: sparse.csr_array, origin: Array, saving: Array, room: Array) -> None:
    """Drops from each row the points that save least, as far as that stays within its `room`."""
    row = np.repeat(origin, np.diff(mixes.indptr))
    saved = np.maximum(mixes.data * saving[mixes.indices], 0)
    order = np.lexsort((saved, row))
    total = np.append(0, np.cumsum(saved[order]))
    in_its_row = total[1:] - total[np.searchsorted(row, row)]
    mixes.data[order[in_its_row <= room[row]]] = 0
    mixes.eliminate_zeros()


def _settled(
    backup: Callable[[Array], Array], values: Array, grid: float, budget: Budget, work: float
) -> Array:
    """Nearly the fixed point of `backup`, rounded up to the grid."""
    while True:
        budget.spend(work)
        values, earlier = backup(values), values
        if abs(values - earlier).max() <= grid / 2:
            return np.ceil(values / grid) * grid


def _shortened(matrix: sparse.csr_array) -> sparse.csr_array:
    """Each entry rounded down to a few bits."""
    short = sparse.csr_array(matrix, copy=True)
    digits, exponents = np.frexp(np.maximum(short.data, 0))
    short.data = np.ldexp(np.floor(np.ldexp(digits, _WEIGHT_BITS)), exponents - _WEIGHT_BITS)
    short.eliminate_zeros()
    return short


def _summing(origin: Array, count: int) -> sparse.csr_array:
    entries = np.ones(len(origin)), (origin, np.arange(len(origin)))
    return sparse.csr_array(entries, shape=(count, len(origin)))


def _entries(matrix: sparse.csr_array, row: int, shift: int) -> list[tuple[int, fmpq]]:
    span = slice(matrix.indptr[row], matrix.indptr[row + 1])
    columns = (matrix.indices[span] + shift).tolist()
    return list(zip(columns, map(_exact, matrix.data[span]), strict=True))


def _exact(number: float) -> fmpq:
    return fmpq(*float(number).as_integer_ratio())
