"""What candidates make of observations that arrive one at a time."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from absel_verify.core.errors import InputError, Place
from absel_verify.learners.state_models import History
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.memory import HIDDEN, REWARD
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import ACTION, Const, Expr, Var, now
from absel_verify.model.factored_mdp import Abstraction
from absel_verify.simulation.spaces import Layout, Rows

Observation = Any  # whatever an environment shows
Row = list[Value]
HistoryFunction = Callable[[History], Hashable]

_ON_FLOATS: dict[ops.Operator, Callable[..., Value]] = {
    ops.ADD: lambda *terms: sum(terms),
    ops.MULTIPLY: lambda *terms: math.prod(terms),
    ops.MIN: min,
    ops.MAX: max,
    ops.ANY: lambda *terms: int(any(terms)),
    ops.ALL: lambda *terms: int(all(terms)),
    ops.DIVIDE: operator.truediv,
    ops.FLOOR_DIVIDE: lambda a, b: math.floor(a / b + 1e-12),  # so that 0.3 // 0.1 is 3
    ops.MODULO: operator.mod,
    ops.POWER: math.pow,
    ops.ABS: abs,
    ops.LESS: lambda a, b: int(a < b),
    ops.AT_MOST: lambda a, b: int(a <= b),
    ops.NOT: lambda a: int(not a),
}


@dataclass(frozen=True)
class Encoder:
    """A function from rows × features to rows × outputs, as `audit` takes one."""

    name: str
    function: Callable[[Rows], object]
    outputs: tuple[str, ...] = ()

    def __call__(self, features: Row) -> Row:
        place = Place(part=f"encoder {self.name}")
        try:
            encoded = np.asarray(self.function(np.array([features], np.float32)))
        except Exception as error:  # a user's function may raise anything
            fix = f"It gets a float32 array of shape (1, {len(features)}), and returns an array."
            raise InputError(f"it raised {type(error).__name__}: {error}", fix, place) from error
        is_numeric = encoded.dtype.kind in "biuf" and np.isfinite(encoded).all()
        if not is_numeric or not 0 < encoded.size == (len(self.outputs) or encoded.size):
            fix = "Return finite numbers, and as many each time."
            raise InputError(f"it returned {encoded!r:.60}", fix, place)
        return list((encoded.ravel() * 1).tolist())


@dataclass(frozen=True)
class Senses:
    """The variables that candidates read: features, encoders' outputs and functions' states.

    An observation without `parts` in its layout is a dict of the features, or a list of them.
    """

    layout: Layout
    encoders: Sequence[Encoder] = ()
    functions: Mapping[str, HistoryFunction] = field(default_factory=dict)
    hidden: str = HIDDEN

    def reader(self) -> Callable[[Observation], Row]:
        features, parts = self.layout.features, self.layout.parts
        if self.layout.numbered:
            table = [
                [(feature.values or ())[k] for feature, k in zip(features, row, strict=True)]
                for row in self.layout.numbered
            ]
            return lambda number: table[number].copy()

        def by_name(observation: Observation) -> Row:
            if isinstance(observation, Mapping):
                return [observation[feature.name] for feature in features]
            return np.ravel(observation).tolist() if features else []

        def by_part(observation: Observation) -> Row:
            row: Row = []
            for part in parts:
                leaf = functools.reduce(operator.getitem, part.path, observation)
                row += np.asarray(leaf).ravel().tolist() if part.dtype else [int(leaf)]
            return row

        return by_part if parts else by_name

    def reals(self, candidates: Sequence[Abstraction]) -> set[Var]:
        """The variables that may hold floats."""
        names = [feature.name for feature in self.layout.features if feature.values is None]
        found = {REWARD, *map(now, names), *(now(n) for one in self.encoders for n in one.outputs)}
        for name, memory in (item for one in candidates for item in one.memory.items()):
            if not found.isdisjoint(memory.source.reads):
                found.add(now(name))
        return found


class Watcher:
    """Gives each candidate's state: the value of its one entry, or else a tuple of them.

    A row has the features, encoders' outputs, functions' states, memories and expressions, in
    that order, so what several candidates share is worked out once.
    """

    def __init__(self, senses: Senses, candidates: Sequence[Abstraction]) -> None:
        memories = {name: memory for one in candidates for name, memory in one.memory.items()}
        reads = {name for one in candidates for name in one.reads}
        reads |= {var.name for memory in memories.values() for var in memory.source.reads}
        self._read, self._width = senses.reader(), len(senses.layout.features)
        self._encoders = [one for one in senses.encoders if not reads.isdisjoint(one.outputs)]
        self._functions = {name: one for name, one in senses.functions.items() if name in reads}
        names = [feature.name for feature in senses.layout.features]
        names += [name for one in self._encoders for name in one.outputs]
        places: dict[Expr, int] = {
            now(name): k for k, name in enumerate([*names, *self._functions, *memories])
        }
        reals, self._entries = senses.reals(candidates), list[Callable[[Row], Value]]()
        for one in candidates:
            for label, rule in one.entries.items():
                if rule.expr not in places:
                    self._entries.append(_evaluator(label, rule, places, reals))
                    places[rule.expr] = len(places)
        self._views = [_getter([places[r.expr] for r in c.entries.values()]) for c in candidates]
        places |= {ACTION: len(places), REWARD: len(places) + 1}
        self._sources = [_evaluator(k, Rule(m.source), places, reals) for k, m in memories.items()]
        self._nothing_yet = [senses.hidden] * len(memories)
        self._row: Row = []
        self._history: list[object] = []

    def start(self, observation: Observation) -> list[Hashable]:
        self._history = [observation]
        return self._states(observation, self._nothing_yet)

    def step(self, action: Value, reward: float, observation: Observation) -> list[Hashable]:
        if self._functions:
            self._history += action, reward, observation
        if not self._sources:
            return self._states(observation, self._nothing_yet)
        last = [*self._row, action, reward]
        return self._states(observation, [source(last) for source in self._sources])

    def _states(self, observation: Observation, remembered: Row) -> list[Hashable]:
        try:
            row = self._read(observation)
        except (ValueError, TypeError, LookupError):
            row = None
        if row is None or len(row) != self._width:
            fix = "Check it against the observation space, or the features that you named."
            raise InputError(f"cannot read the features of {observation!r:.60}", fix)
        for encoder in self._encoders:
            row += encoder(row[: self._width])
        for name, function in self._functions.items():
            row.append(_state_of(name, function, self._history))
        row += remembered
        for entry in self._entries:
            row.append(entry(row))
        self._row = row
        return [view(row) for view in self._views]


def _state_of(name: str, function: HistoryFunction, history: History) -> Hashable:
    try:
        state = function(history)
    except Exception as error:  # a user's function may raise anything
        fix = "It gets the episode so far, as [observation, action, reward, …, observation]."
        cause = f"it raised {type(error).__name__}: {error}"
        raise InputError(cause, fix, Place(part=name)) from error
    try:
        hash(state)
    except TypeError:
        cause = f"it returned an unhashable {type(state).__name__}"
        fix = "Return a number, a word or a tuple of them."
        raise InputError(cause, fix, Place(part=name)) from None
    return state


def _getter(places: Sequence[int]) -> Callable[[Row], Hashable]:
    return operator.itemgetter(*places) if places else lambda row: ()


def _evaluator(
    label: str, rule: Rule, places: Mapping[Expr, int], reals: set[Var]
) -> Callable[[Row], Value]:
    """Exact on discrete features, as on a model, and in floats on real ones."""
    reads = sorted(rule.expr.reads)
    if isinstance(rule.expr, Var):
        return operator.itemgetter(places[rule.expr])
    if reals.isdisjoint(reads):
        given = _getter([places[var] for var in reads])

        @functools.lru_cache(maxsize=2**16)
        def exactly(values: Value) -> Value:
            several = values if len(reads) != 1 else [values]
            return rule.value(dict(zip(reads, several, strict=True)))

        return lambda row: exactly(given(row))
    in_floats = _in_floats(rule.expr, places)

    def checked(row: Row) -> Value:
        try:
            return in_floats(row)
        except (ArithmeticError, TypeError, ValueError):
            when = ", ".join(f"{var} = {row[places[var]]}" for var in reads)
            fix = "Check the observation, and guard divisions as in a / b if b else 0."
            raise InputError(f"'{label}' has no value when {when}", fix) from None

    return checked


def _in_floats(expr: Expr, places: Mapping[Expr, int]) -> Callable[[Row], Value]:
    if isinstance(expr, Const):
        value = float(expr.value) if isinstance(expr.value, Fraction) else expr.value
        return lambda row: value
    if expr.op is None:
        return operator.itemgetter(places[expr])
    parts = [_in_floats(arg, places) for arg in expr.args]
    apply = _ON_FLOATS.get(expr.op, expr.op.apply)
    if expr.op is ops.IF:
        return lambda row: parts[1 if parts[0](row) else 2](row)
    if len(parts) == 2:
        first, second = parts
        return lambda row: apply(first(row), second(row))
    return lambda row: apply(*[part(row) for part in parts])
