"""What the names in an expression stand for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

from absel_verify.core.errors import InputError, near_name
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.memory import HIDDEN, REWARD, Memories
from absel_verify.model.expressions.numbers import Rounding, Value
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import (
    ACTION,
    Const,
    Expr,
    Kind,
    Var,
    local,
    make,
    next_value,
    now,
    substitute,
)
from absel_verify.model.expressions.value_sets import Ranges, Types


@dataclass
class Scope:
    """Declared names. A component's values are None where they are not known, as in a log."""

    components: Mapping[str, Sequence[Value] | None] = field(default_factory=dict)
    families: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    constants: Mapping[str, Value] = field(default_factory=dict)
    actions: Sequence[Value] = ()
    locals: Mapping[str, Callable[[], Expr]] = field(default_factory=dict)
    rounding: Rounding = field(default_factory=Rounding)
    compiled: dict[object, Expr] = field(default_factory=dict)
    features: Mapping[str, Rule] = field(default_factory=dict)
    feature_values: Sequence[Sequence[Value]] = ()
    memories: Memories = field(default_factory=Memories)
    hidden: str = HIDDEN  # as in `Model`
    terms: int = 0  # how many the loops have spelled out so far

    word_for_component: ClassVar[str] = "component"

    @cached_property
    def words(self) -> frozenset[str]:
        lists = {id(values): values or () for values in self.components.values()}.values()
        return frozenset(
            _words_in([self.actions, *lists, *self.feature_values, *self.constants.values()])
        )

    @cached_property
    def component_rules(self) -> dict[str, Rule]:
        """The entry that keeps each component. Abstractions share them, to save memory."""
        return {name: Rule(now(name)) for name in self.components}

    @cached_property
    def named(self) -> dict[str, Rule]:
        return {**self.component_rules, **self.features}

    @property
    def droppable(self) -> Mapping[str, Rule]:
        """The parts of the state: a flat model's features, or else the components."""
        return (
            self.features if self.features and len(self.components) == 1 else self.component_rules
        )

    def declared_name(self, name: str) -> str:
        """A component's name as it was declared, where other spellings are allowed."""
        return name

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.values_of)

    @cached_property
    def types(self) -> Types:
        return Types(self._definition, self.hidden)

    def _definition(self, var: Var) -> Expr | Sequence[Value] | None:
        if var.kind == Kind.LOCAL:
            return self.locals[var.name]()
        if var.kind == Kind.NOW and var.name in self.memories:
            return self.memories[var.name].source
        return (
            (0,) if var is REWARD else self.actions if var is ACTION else self.components[var.name]
        )

    def values_of(self, var: Var) -> Iterable[Value] | None:
        if var.kind == Kind.LOCAL:
            return self.ranges.of(self.locals[var.name]()).values
        if var is REWARD:
            return None
        if var.kind == Kind.NOW and var.name in self.memories:
            values = self.ranges.of(self.memories[var.name].source).values
            return None if values is None else {self.hidden, *values}
        return self.actions if var is ACTION else self.components[var.name]

    def knows(self, name: str) -> bool:
        """Whether `name` is declared as something other than a word."""
        tables = (self.components, self.families, self.constants, self.locals, self.features)
        return name == "action" or any(name in names for names in tables)

    def resolve(self, name: str, when: Kind) -> Expr:
        """What `name` stands for, with components read `now` or `next`."""
        if name in self.components:
            return Var(when, name)
        if name in self.locals:
            return local(name)
        if (name, when) not in self.compiled:
            self.compiled[name, when] = self._resolve_other(name, when)
        return self.compiled[name, when]

    def _resolve_other(self, name: str, when: Kind) -> Expr:
        if name in self.families:
            return make(ops.LIST, *(self.resolve(member, when) for member in self.families[name]))
        if name in self.features:
            expr = self.features[name].expr
            later = {var: next_value(var.name) for var in expr.reads if when == Kind.NEXT}
            return substitute(expr, later)
        if name in self.constants:
            return Const(self.constants[name])
        if name == "action":
            return ACTION
        if name in self.words:
            return Const(name)
        if name == "i":
            raise InputError("'i' is only known in a family", "Add count: n, or use another name.")
        known = [*self.families, *self.components, *self.features, *self.locals, *self.constants]
        raise InputError(
            f"unknown name '{name}'", near_name(name, [*known, *sorted(self.words), "action"])
        )


def _words_in(items: Iterable[Value]) -> Iterable[str]:
    for item in items:
        if isinstance(item, str):
            yield item
        elif isinstance(item, tuple | list):
            yield from _words_in(item)
