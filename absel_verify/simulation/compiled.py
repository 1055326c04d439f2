"""The compiled sampler: episodes of uniform play, or one step of many states at once.

Values travel as codes: a component's code is the position in its `values`, and an action's in the
model's `actions`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from absel_verify.core.errors import InputError
from absel_verify.core.progress import announce
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Rule, topological_order
from absel_verify.model.expressions.tree import (
    ACTION,
    TRUE,
    Const,
    Var,
    make,
    next_value,
    substitute,
)
from absel_verify.model.factored_mdp import END, Abstraction, Model
from absel_verify.simulation import kernel
from absel_verify.simulation.kernel import ACTION_SLOT, CURSOR, FAULT, MISSING, TIME_SLOT, Array
from absel_verify.simulation.tables import Slots, Tabulator, summands

_CELLS_A_CHUNK = 2**22
_BITS = (0, 1)

# Numbers in [0, 1), a row for each state, or a generator that draws them.
Uniforms = np.ndarray | np.random.Generator


class Coded(NamedTuple):
    codes: Array
    values: Sequence[Value]


class BatchStep(NamedTuple):
    states: Array
    rewards: Array  # without `reward_noise`
    ended: Array  # by `terminal`; the horizon is the caller's to count


@dataclass(frozen=True)
class Rollout:
    """A row a step. The reward is the sum of its terms, and `step` counts within the episode."""

    state: dict[str, Coded]
    action: Coded
    reward_terms: list[Coded]
    ended: Array
    step: Array


class _Program(NamedTuple):
    nodes: Array
    results: Sequence[Var]
    draws: int

    def work(self, rows: int) -> float:
        return 80 + 3 * len(self.results) + rows * (len(self.nodes) + len(self.results)) / 70


def run_model(model: Model, steps: int, rng: np.random.Generator) -> Rollout:
    return CompiledSampler(model).run(steps, rng)


class CompiledSampler:
    """Each draw has its own column of uniform numbers, whatever the state and the action. So equal
    numbers, or generators with equal seeds, give paired episodes under two policies."""

    def __init__(self, model: Model) -> None:
        self.model, self._slots = model, Slots(model.actions)
        self._state_slots = [
            self._slots.declare(var, model.components[var.name].values) for var in model.state_vars
        ]
        self._tabulator = Tabulator(self._slots)
        self._views: dict[Abstraction, _Program] = {}
        self._work = 0.0

    def work(self, count: int) -> float:
        """The units of work in a step of so many states."""
        return self._step.work(count)

    def take_work(self) -> float:
        """The units of work of the batches since the last call."""
        work, self._work = self._work, 0.0
        return work

    @property
    def step_draws(self) -> int:
        return self._step.draws

    def start(self, count: int, uniforms: Uniforms) -> Array:
        """`count` first states, a row each."""
        return self._batch(self._start, [], np.zeros((count, 0), np.int32), uniforms)

    def step(self, states: Array, actions: Array, uniforms: Uniforms) -> BatchStep:
        """One step from each state. The actions are taken to be available."""
        given = np.column_stack([states, actions])
        found = self._batch(self._step, [*self._state_slots, ACTION_SLOT], given, uniforms)
        size, rewards = len(self._state_slots), np.zeros(len(found))
        for codes, term in zip(found.T[size:-1], self._step.results[size:-1], strict=True):
            rewards += self._payments(term)[codes]
        return BatchStep(found[:, :size], rewards, found[:, -1] == 1)

    def available(self, states: Array) -> Array:
        """States × actions: whether the action is available there."""
        if self.model.available.expr is TRUE:
            return np.ones((len(states), len(self.model.actions)), bool)
        found = self._batch(self._gates, self._state_slots, states) == 1
        for state in np.asarray(states)[~found.any(1)][:1]:
            values = (self._slots.values[var] for var in self.model.state_vars)
            decoded = (own[code] for own, code in zip(values, state, strict=True))
            self.model.available_actions(
                dict(zip(self.model.state_vars, decoded, strict=True))
            )  # raises
        return found

    def view(self, abstraction: Abstraction, states: Array) -> dict[str, Coded]:
        """Each entry of the abstraction. A code keeps its meaning for the life of the sampler."""
        if abstraction not in self._views:
            shown = [self._tabulator.variable_for(rule) for rule in abstraction.entries.values()]
            self._views[abstraction] = self._program(shown)
        program = self._views[abstraction]
        columns = self._batch(program, self._state_slots, states).T
        coded = map(Coded, columns, (self._slots.values[var] for var in program.results))
        return dict(zip(abstraction.entries, coded, strict=True))

    def run(self, steps: int, rng: np.random.Generator) -> Rollout:
        """`steps` steps of one episode after another, under uniform play."""
        start, step, slots = self._start, self._step, self._slots
        self._tabulator.define_uniform_play(self.model)
        nodes = np.concatenate([start.nodes, self._tabulator.take_nodes(), step.nodes])
        draws, size = _number_draws(nodes), len(self._state_slots)
        recorded = [*self.model.state_vars, ACTION, *step.results[size:]]
        wanted = np.array([*(slots.of[var] for var in recorded), TIME_SLOT], np.uint32)
        entered = [slots.of[var] for var in step.results[:size]]
        moves = np.array([self._state_slots, entered], np.uint32).T.copy()
        shape = nodes, len(start.nodes), moves, slots.of[END], min(self.model.horizon or 0, FAULT)
        held, cursor = np.zeros(slots.count, np.uint32), np.zeros(1, CURSOR)
        chunk, pieces = max(1, _CELLS_A_CHUNK // max(draws, len(wanted))), []
        for done in range(0, steps, chunk):
            announce(f"step {done:,} of {steps:,}")
            uniforms = rng.random((min(chunk, steps - done), draws))
            rows = np.empty((len(uniforms), len(wanted)), np.int32)
            self._finish(kernel.run_episodes, (*shape, wanted, rows, uniforms), held, cursor)
            pieces.append([_compact(np.ascontiguousarray(column)) for column in rows.T])
        *columns, time = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
        coded = list(map(Coded, columns, (slots.values[var] for var in recorded)))
        return Rollout(
            state=dict(zip(self.model.components, coded[:size], strict=True)),
            action=coded[size],
            reward_terms=coded[size + 1 : -1],
            ended=columns[-1].astype(bool),
            step=time,
        )

    @cached_property
    def _start(self) -> _Program:
        network = self.model.start_network
        for var in topological_order(network, self.model.state_vars):
            self._tabulator.define(var, network[var], self.model.components[var.name].values)
        return self._program(self.model.state_vars)

    @cached_property
    def _step(self) -> _Program:
        """Its results are the next state, the reward's terms, and the end."""
        model, network = self.model, self.model.step_network
        values = {next_value(name): part.values for name, part in model.components.items()}
        terms = [
            Rule(term, rule.place, numeric=True)
            for rule in model.reward
            for term in summands(rule.expr)
        ]
        read = (var for term in terms for var in sorted(term.expr.reads))
        for var in topological_order(network, [*values, *read, END]):
            self._tabulator.define(var, network[var], _BITS if var is END else values.get(var))
        return self._program([*values, *map(self._tabulator.variable_for, terms), END])

    @cached_property
    def _gates(self) -> _Program:
        rule = self.model.available
        tests = (substitute(rule.expr, {ACTION: Const(action)}) for action in self.model.actions)
        flags = [rule.rewritten(make(ops.ANY, test)) for test in tests]
        distinct = {flag.expr: flag for flag in flags}
        held = {expr: self._tabulator.variable_for(flag, _BITS) for expr, flag in distinct.items()}
        return self._program([held[flag.expr] for flag in flags])

    def _program(self, results: Sequence[Var]) -> _Program:
        nodes = self._tabulator.take_nodes()
        return _Program(nodes, results, _number_draws(nodes))

    def _payments(self, term: Var) -> Array:
        try:
            return np.array(self._slots.values[term], float)
        except OverflowError:
            raise InputError("a reward is too large to sample", "Scale the rewards down.") from None

    def _batch(
        self, program: _Program, slots: Sequence[int], given: Array, source: Uniforms | None = None
    ) -> Array:
        given, shape = np.ascontiguousarray(given, np.int32), (len(given), program.draws)
        if isinstance(source, np.random.Generator):
            uniforms = source.random(shape)
        else:
            uniforms = np.zeros(shape) if source is None else np.ascontiguousarray(source, float)
        # Compiled code checks no index.
        if uniforms.shape != shape or not ((uniforms >= 0) & (uniforms < 1)).all():
            raise ValueError(f"the uniform numbers need the shape {shape}, and to lie in [0, 1)")
        sizes = self._sizes[: len(slots)]
        if given.shape[1:] != sizes.shape or ((given < 0) | (given >= sizes)).any():
            raise ValueError("a state or an action is not given by its codes")
        wanted = np.array([self._slots.of[var] for var in program.results], np.uint32)
        found = np.empty((len(given), len(wanted)), np.int32)
        arguments = program.nodes, np.array(slots, np.uint32), given, wanted, found, uniforms
        held = np.zeros(self._slots.count, np.uint32)
        self._work += program.work(len(given))
        self._finish(kernel.run_batch, arguments, held, np.zeros(1, CURSOR))
        return found

    @cached_property
    def _sizes(self) -> Array:
        return np.array([len(self._slots.values[v]) for v in (*self.model.state_vars, ACTION)])

    def _finish(
        self, loop: Callable[..., int], arguments: tuple[Array, ...], held: Array, cursors: Array
    ) -> None:
        """Run `loop` to its end, and work out each row that it misses on the way."""
        keys, cursor, tabulator = arguments[0]["key"], cursors[0], self._tabulator
        cursor["row"] = 0
        while stop := loop(*arguments, *tabulator.store.tables, held, cursors):
            if stop != MISSING:
                raise self._slots.faults[stop - FAULT]
            self._work += 60
            tabulator.fill(keys.item(cursor["node"]), held, cursor)


def _number_draws(nodes: Array) -> int:
    """Give each node that draws its own column of uniform numbers, and count them."""
    draws = np.flatnonzero(nodes["width"] > 1)
    nodes["draw"][draws] = np.arange(len(draws))
    return len(draws)


def _compact(codes: Array) -> Array:
    return codes.astype(np.int8) if codes.max() < np.iinfo(np.int8).max else codes
