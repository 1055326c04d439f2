"""The factored MDP, and abstractions of its state."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum, auto
from functools import cached_property

from absel_verify.core.errors import InputError, Place
from absel_verify.core.results import magnitude
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.memory import HIDDEN as HIDDEN
from absel_verify.model.expressions.memory import REWARD as REWARD
from absel_verify.model.expressions.memory import Memory
from absel_verify.model.expressions.numbers import Number, Value, numbers_first, show
from absel_verify.model.expressions.rule import Rule, topological_order
from absel_verify.model.expressions.tree import (
    ACTION,
    FALSE,
    TRUE,
    Const,
    Expr,
    Kind,
    Var,
    local,
    lookup_of,
    make,
    next_value,
    now,
)
from absel_verify.model.expressions.value_sets import Ranges
from absel_verify.model.transition_kernel import NextStateLookup, TransitionKernel

State = tuple[Value, ...]

END = Var(Kind.OUTPUT, "end")
OBSERVED = "observed"  # the abstraction that keeps a source's own observations


class CriterionKind(StrEnum):
    """How rewards add up to a return. It equals its word."""

    HORIZON = auto()
    DISCOUNTED = auto()
    TOTAL = auto()
    AVERAGE = auto()


@dataclass(frozen=True, eq=False)
class Component:
    name: str
    values: tuple[Value, ...]
    start: Rule
    next: Rule


def component(
    name: str, values: Iterable[Value], start: Expr, step: Expr, place: Place
) -> Component:
    """A component whose rules are held to its values."""
    allowed = frozenset(values := tuple(values))
    return Component(name, values, Rule(start, place, allowed), Rule(step, place, allowed))


@dataclass(frozen=True, eq=False)
class Abstraction:
    """What an agent sees: for each label, an expression of the current state.

    `memory` has the `prev(...)` that they read, which `remembering` adds to a model.
    """

    name: str
    entries: Mapping[str, Rule]
    memory: Mapping[str, Memory] = field(default_factory=dict)

    @cached_property
    def keep(self) -> tuple[str, ...]:
        """The labels, less those of components that are hidden in every context."""
        hidden = Const(HIDDEN)
        return tuple(k for k, rule in self.entries.items() if rule.expr is not hidden)

    @cached_property
    def kept_components(self) -> frozenset[str]:
        """The components that are always seen as they are."""
        return frozenset(r.expr.name for r in self.entries.values() if isinstance(r.expr, Var))

    @cached_property
    def reads(self) -> frozenset[str]:
        return frozenset(var.name for rule in self.entries.values() for var in rule.expr.reads)

    def view(self, state: Mapping[Var, Value]) -> State:
        """The abstract state, given the value of each component that it reads."""
        env = dict(state)
        return tuple(
            env[rule.expr] if isinstance(rule.expr, Var) else rule.value(env)
            for rule in self.entries.values()
        )


def keeping(names: Iterable[str], name: str | None = None) -> Abstraction:
    """The abstraction that sees exactly these components."""
    entries = {kept: Rule(now(kept)) for kept in names}
    return Abstraction(name or ",".join(entries) or "nothing", entries)


@dataclass(frozen=True, eq=False)
class Selection:
    """The agent picks a candidate while it sees `switch`: at the start, whenever the value of
    `context` changes and, if `always`, after every step. `offers` is the paper's β: the positions
    of the candidates available in each context. A context that it leaves out offers all."""

    candidates: tuple[Abstraction, ...]
    switch: Abstraction
    context: Rule | None = None
    offers: Mapping[Value, tuple[int, ...]] | None = None
    always: bool = False

    @property
    def switches_inside_episodes(self) -> bool:
        return self.always or self.context is not None

    def on_offer(self, context: Value) -> tuple[int, ...]:
        return (self.offers or {}).get(context, tuple(range(len(self.candidates))))


@dataclass(frozen=True)
class ModelSummary:
    """Which model a result is about. `notes` say what was rounded or estimated."""

    name: str
    hash: str
    components: int
    actions: int
    states: str
    notes: tuple[str, ...]
    estimated: str | None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A factored MDP. Get one from `load` or `build_model`.

    `name`, `actions`, the keys of `components` and `abstractions`, each component's `values`,
    `discount`, `horizon` and `criterion` are public; the rules are internal.
    """

    name: str
    actions: tuple[Value, ...]
    components: Mapping[str, Component]
    locals: Mapping[str, Rule] = field(default_factory=dict)
    reward: tuple[Rule, ...] = ()
    terminal: Rule = field(default=Rule(FALSE))  # reads the next state
    available: Rule = field(default=Rule(TRUE))
    episodic: bool = False  # a `terminal` was given, even one that never holds
    discount: Number = 1
    horizon: int | None = None
    reward_noise: Number = 0
    abstractions: Mapping[str, Abstraction] = field(default_factory=dict)
    families: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    constants: Mapping[str, Value] = field(default_factory=dict)
    selection: Selection | None = None
    estimated: str | None = None
    notes: tuple[str, ...] = ()
    features: Mapping[str, Rule] = field(default_factory=dict)  # named expressions of the state
    memory: Mapping[str, Memory] = field(default_factory=dict)  # the components that remember
    hidden: str = HIDDEN  # shown for what a context hides or has not happened; it is no value
    base: Model | None = None  # the model before those were added

    def __repr__(self) -> str:
        return (
            f"<Model {self.name}: {len(self.components)} components, {len(self.actions)} actions>"
        )

    def __getstate__(self) -> dict[str, object]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @property
    def criterion(self) -> CriterionKind:
        if self.horizon is not None:
            return CriterionKind.HORIZON
        if self.discount < 1:
            return CriterionKind.DISCOUNTED
        return (
            CriterionKind.TOTAL
            if self.episodic or self.terminal.expr is not FALSE
            else CriterionKind.AVERAGE
        )

    def with_notes(self, notes: Iterable[str]) -> Model:
        """The same model, with these notes before its own."""
        merged = tuple(dict.fromkeys([*notes, *self.notes]))
        return self if merged == self.notes else replace(self, notes=merged)

    @property
    def without_memory(self) -> Model:
        return self.base or self

    @property
    def kernel(self) -> TransitionKernel | None:
        """The arrays behind a flat model. Its rules say the same, so only fast paths need them."""
        only = next(iter(self.components.values())) if len(self.components) == 1 else None
        lookup = only and lookup_of(only.next.expr)
        return lookup.kernel if isinstance(lookup, NextStateLookup) else None

    @cached_property
    def state_vars(self) -> tuple[Var, ...]:
        return tuple(map(now, self.components))

    @cached_property
    def start_network(self) -> dict[Var, Rule]:
        return {now(name): part.start for name, part in self.components.items()}

    @cached_property
    def step_network(self) -> dict[Var, Rule]:
        """The rules of one step: locals, next values, `REWARD` (the sum) and `END` (0 or 1)."""
        network = {local(name): rule for name, rule in self.locals.items()}
        network.update({next_value(name): part.next for name, part in self.components.items()})
        total = make(ops.ADD, *(term.expr for term in self.reward))
        network[REWARD] = (self.reward[0] if self.reward else Rule(FALSE)).rewritten(total)
        network[END] = self.terminal.rewritten(make(ops.ANY, self.terminal.expr))
        return network

    @cached_property
    def ranges(self) -> Ranges:
        found: dict[Var, Iterable[Value] | None] = {}
        ranges = Ranges(lambda var: found[var] if var.kind == Kind.LOCAL else self.values_of(var))
        for var in topological_order(self.step_network, map(local, self.locals)):
            if var.kind == Kind.LOCAL:
                found[var] = ranges.of(self.locals[var.name].expr).values
        return ranges

    def values_of(self, var: Var) -> Sequence[Value] | None:
        """The values of a variable; None for a local whose values are too many to tell."""
        if var is ACTION:
            return self.actions
        if var.kind != Kind.LOCAL:
            return self.components[var.name].values
        values = self.ranges.of(var).values
        return None if values is None else sorted(values, key=str)

    def values_of_expression(self, expr: Expr) -> Sequence[Value] | None:
        """All values that an expression may take, in a fixed order; None if they are too many."""
        if isinstance(expr, Var):
            return self.values_of(expr)
        values = self.ranges.of(expr).values
        return None if values is None else sorted(values, key=numbers_first)

    def available_actions(self, state: Mapping[Var, Value]) -> tuple[Value, ...]:
        """Given the value of each component that `available` reads."""
        if self.available.expr is TRUE:
            return self.actions
        seen = {var: state[var] for var in sorted(self.available.expr.reads) if var is not ACTION}
        key = tuple(seen.values())
        if (found := self._available_in.get(key)) is None:
            found = tuple(a for a in self.actions if self.available.value(seen | {ACTION: a}))
            if not found:
                where = ", ".join(f"{var} = {show(item)}" for var, item in seen.items())
                raise InputError(
                    "no action is available" + (f" when {where}" if where else ""),
                    "Every state needs at least one.",
                    self.available.place,
                )
            self._available_in[key] = found
        return found

    @cached_property
    def _available_in(self) -> dict[State, tuple[Value, ...]]:
        return {}

    @cached_property
    def summary(self) -> ModelSummary:
        if self.base:
            return self.base.summary
        sizes = [len(part.values) for part in self.components.values()]
        digits = sum(map(math.log10, sizes))
        states = f"{math.prod(sizes):,}" if digits < 9 else magnitude(digits)
        counts = len(self.components), len(self.actions)
        return ModelSummary(self.name, _hash(self), *counts, states, self.notes, self.estimated)


def _hash(model: Model) -> str:
    """A digest of the dynamics and the criterion, not of layout, comments or abstractions."""
    known: dict[Expr, str] = {}

    def digest(*parts: object) -> str:
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def of(expr: Expr) -> str:
        if expr not in known:
            if isinstance(expr, Const):
                known[expr] = digest(expr.value)
            elif isinstance(expr, Var):
                known[expr] = digest(expr.kind.value, expr.name)
            elif expr.op:
                patterns = getattr(expr.op.apply, "patterns", None)
                patterns = lookup.digest if (lookup := lookup_of(expr)) else patterns
                known[expr] = digest(expr.op.name, patterns, *map(of, expr.args))
        return known[expr]

    return digest(
        model.actions,
        [(name, part.values, of(part.start.expr)) for name, part in model.components.items()],
        [(var.kind.value, var.name, of(rule.expr)) for var, rule in model.step_network.items()],
        of(model.available.expr),
        (model.criterion.value, model.discount, model.horizon, model.reward_noise),
    )
