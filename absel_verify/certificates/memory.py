"""Checking bounds on agents with memory. proofs/Ceiling.v and Advice.v prove the arguments.

With its node in the state, a controller needs no memory, so its floor is checked as a policy's is.

For the ceiling, what a fixed agent earns is linear in the weights of the hidden states. So weights
that are a mix of *points* and a rest are worth at most the same mix of the points' ceilings, and
what the *scores* give the rest. The scores bound what follows each action in each state. By
induction on the steps, all these bounds hold if no backup raises any of them.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from flint import fmpq

from absel_verify.certificates.format import (
    CeilingRecord,
    ControllerRecord,
    StoredRow,
    distinct,
    read_value,
    require,
)
from absel_verify.certificates.process import Moves, Process, Vector
from absel_verify.certificates.reduction import upstream
from absel_verify.certificates.values import BELOW, Backups, Choices, check_bound
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.numbers import ONE, ZERO, Value, probability
from absel_verify.model.expressions.tree import ACTION, next_value, now
from absel_verify.model.factored_mdp import END, REWARD, Abstraction, CriterionKind, Model, State
from absel_verify.model.inference.variable_elimination import Query

MAX_NUMBERS = 2_000_000

# For each node, its action and its next node by abstract state. Node 0 is before the start,
# and wherever no next node is given.
Controller = Sequence[tuple[Value, dict[State, int]]]


def hidden_components(model: Model, abstraction: Abstraction) -> list[str]:
    """What later steps read. A mere observation is shown, and is no part of the hidden state."""
    shown = map(next_value, abstraction.reads)
    read = upstream(model, [REWARD, END, *model.available.expr.reads, *shown])
    return [name for name in model.components if name in read]


def hidden_process(model: Model, abstraction: Abstraction, listed: Sequence[str]) -> Process:
    """Its states are pairs: an abstract state, and the values of `listed`, which alone move it."""
    names = distinct(listed)
    is_whole = set(names) == set(hidden_components(model, abstraction))
    require(is_whole, "its hidden components are not the model's")
    read = [*names, *sorted(abstraction.reads.difference(names))]
    current = list(map(now, names))
    step = Query(model.step_network, [ACTION, *current], [REWARD, END, *map(next_value, read)])

    @functools.cache
    def arrival(values: State) -> State:
        view = abstraction.view(dict(zip(map(now, read), values, strict=True)))
        return view, values[: len(names)]

    @functools.cache
    def moves(hidden: State) -> Moves:
        return {
            action: [
                (row[0], None if row[1] else arrival(row[2:]), chance)
                for row, chance in step.distribution(action, *hidden).items()
            ]
            for action in model.available_actions(dict(zip(current, hidden, strict=True)))
        }

    start: Vector = defaultdict(fmpq)
    for row, chance in Query(model.start_network, [], list(map(now, read))).distribution().items():
        start[arrival(row)] += chance
    return Process(names, [dict(start)], lambda state: moves(state[1]), lambda state: state[0])


def check_controller(model: Model, abstraction: Abstraction, record: ControllerRecord) -> None:
    process = hidden_process(model, abstraction, record.earns.components)
    nodes, choices = controlled(process, read_controller(record))
    check_bound(model, Backups(model, nodes), record.earns, BELOW, choices)


def read_controller(record: ControllerRecord) -> Controller:
    views = list(map(read_value, record.views))
    return [(read_value(a), {views[y]: node for y, node in arcs}) for a, arcs in record.nodes]


def controlled(process: Process, controller: Controller) -> tuple[Process, Choices]:
    """The hidden process with a node in place of each abstract state, and what is played there."""

    def enter(node: int, state: State) -> State:
        following = controller[node][1].get(state[0], 0)
        require(0 <= following < len(controller), "its controller lacks a node that it needs")
        return following, state[1]

    @functools.cache
    def moves(state: State) -> Moves:
        node, action = state[0], controller[state[0]][0]
        if (outcomes := process.moves(state).get(action)) is None:
            return {}
        return {action: [(r, after and enter(node, after), p) for r, after, p in outcomes]}

    start: Vector = defaultdict(fmpq)
    for state, chance in process.starts[0].items():
        start[enter(0, state)] += chance
    nodes = replace(process, starts=[dict(start)], moves=moves)
    return nodes, lambda _, state: [{controller[state[0]][0]: ONE}]


class TimedSteps:
    """Steps between hidden states that count the steps left, or have 0 without a horizon."""

    def __init__(self, model: Model, process: Process) -> None:
        self._backups = Backups(model, process)
        left = model.horizon or 0
        self.start: Vector = {(y, (left, s)): p for (y, s), p in process.starts[0].items()}
        self.of = functools.cache(self._of)

    def _of(self, state: State, action: Value) -> tuple[fmpq, Vector] | None:
        """The mean reward, and the chance of each abstract and hidden state; None if the action is
        not available."""
        left, untimed = state[0], ((), state[1])
        if action not in self._backups.process.moves(untimed):
            return None
        mean, entered = self._backups.step(untimed, action)
        later = {(y, (max(0, left - 1), s)): p for (y, s), p in entered.items()}
        return mean, {} if left == 1 else later


def numbers_in(record: CeilingRecord) -> int:
    """The size of a ceiling: its scores, and the weights of its points and mixes."""
    rows = [record.start, *(row for point in record.points for _, row in point.rows)]
    weights = sum(1 + len(point.weights) for point in record.points)
    return sum(map(len, record.scores)) + weights + sum(len(m) for row in rows for _, m in row)


def check_ceiling(model: Model, abstraction: Abstraction, record: CeilingRecord) -> None:
    require(model.criterion != CriterionKind.AVERAGE, "it has values, and the criterion is average")
    if numbers_in(record) > MAX_NUMBERS:
        raise TooLarge(f"its ceiling has over {MAX_NUMBERS:,} numbers")
    steps = TimedSteps(model, hidden_process(model, abstraction, record.components))
    _Ceiling(model, steps, record).check()


class _Ceiling:
    """An action that is not available pays the penalty and ends the episode. No agent that keeps
    to the available ones meets that, so any penalty gives a ceiling on those."""

    def __init__(self, model: Model, steps: TimedSteps, record: CeilingRecord) -> None:
        self._steps, self._record = steps, record
        self._actions, self._discount = model.actions, probability(model.discount)
        self._views = list(map(read_value, record.views))
        states = list(map(read_value, record.states))
        self._scores = dict(zip(states, record.scores, strict=True))
        self._points = {
            k: ({states[s]: weight for s, weight in point.weights}, point.ceiling)
            for k, point in enumerate(record.points)
        }

    def check(self) -> None:
        record, failure = self._record, "a backup raises its ceiling on agents with memory"
        # The induction starts from 0, which may be above a ceiling. The margins make up for that.
        require(record.margin > 0, "its ceiling needs a positive margin")
        for state, scores in self._scores.items():
            for action, score in zip(self._actions, scores, strict=True):
                require(self._backup({state: ONE}, action, ()) <= score, failure)
        for (weights, ceiling), point in zip(self._points.values(), record.points, strict=True):
            rows = dict(point.rows)
            for k, informed in enumerate(self._scored(weights)):
                most = self._backup(weights, self._actions[k], rows[k]) if k in rows else informed
                require(most <= ceiling, failure)
        at_start = self._ahead(self._steps.start, record.start)
        require(at_start <= record.bound, "its ceiling is not what its points give at the start")

    def _backup(self, weights: Vector, action: Value, row: StoredRow) -> fmpq:
        total = ZERO
        following: Vector = defaultdict(fmpq)
        for state, weight in weights.items():
            mean, entered = self._steps.of(state, action) or (self._record.penalty, {})
            total += weight * (mean + self._record.margin)
            discounted = weight * self._discount
            for arrival, chance in entered.items():
                following[arrival] += discounted * chance
        return total + self._ahead(following, row)

    def _ahead(self, arrivals: Vector, row: StoredRow) -> fmpq:
        """The agent tells the abstract states apart, so each has its own mix and its own action."""
        mixes = {self._views[view]: mix for view, mix in row}
        by_view: dict[State, Vector] = defaultdict(lambda: defaultdict(fmpq))
        for (view, state), weight in arrivals.items():
            by_view[view][state] = weight
        total = ZERO
        for view, rest in by_view.items():
            for number, share in mixes.get(view, ()):
                require(share >= 0, "a mix has a negative weight")
                weights, ceiling = self._points[number]
                total += share * ceiling
                for state, weight in weights.items():
                    rest[state] -= share * weight
            total += max(self._scored(rest))
        return total

    def _scored(self, weights: Vector) -> list[fmpq]:
        totals = [ZERO] * len(self._actions)
        for state, weight in weights.items():
            require(weight >= 0, "a belief has a negative weight, or does not hold its mix")
            require(state in self._scores, "its scores leave out a state that can be reached")
            totals = [t + weight * q for t, q in zip(totals, self._scores[state], strict=True)]
        return totals
