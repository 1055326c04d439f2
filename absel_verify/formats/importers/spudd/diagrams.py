"""Decision diagrams with numbers at their leaves: SPUDD's arithmetic on them, and their rules."""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError
from absel_verify.formats.importers.tables import among, lookup
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Number, Value, tidy
from absel_verify.model.expressions.tree import Const, Expr, Var, make

MAX_NODES = 2_000_000
_MOST_CONDITIONS = 3  # a variable with more cases gets a table

Leaf = Callable[[Sequence[Number]], Expr]
Operation = Callable[[Number, Number], Number]


@dataclass(frozen=True, eq=False)
class Variable:
    """Without a `var`, it stands for whichever variable a row of probabilities is used for."""

    var: Var | None
    values: Sequence[Value]


@dataclass(frozen=True, eq=False)
class Branching:
    variable: Variable
    children: tuple[Diagram, ...]
    tested: frozenset[Variable]


Diagram = Number | Branching


class Combination(NamedTuple):
    """A sum or product that is not worked out, as that can take exponentially many nodes."""

    operation: Operation
    operands: tuple[Diagram | Combination, ...]


def tested_in(diagram: Diagram) -> frozenset[Variable]:
    return diagram.tested if isinstance(diagram, Branching) else frozenset()


def operands_of(item: Diagram | Combination, operation: Operation) -> list[Diagram | Combination]:
    is_such = isinstance(item, Combination) and item.operation is operation
    return list(item.operands) if is_such else [item]  # type: ignore[union-attr]


class Diagrams:
    """Makes the diagrams of one file. Equal ones are the same object."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], Diagram] = {}
        self._tables: dict[tuple[object, ...], Expr] = {}
        self._worked_out: dict[int, tuple[Combination, Diagram]] = {}

    def _remember(self, key: tuple[object, ...], diagram: Diagram) -> Diagram:
        checkpoint()
        if len(self._known) > MAX_NODES:
            cause = f"the diagrams take over the limit of {MAX_NODES:,} nodes"
            raise InputError(cause, "Let each depend on fewer variables.")
        return self._known.setdefault(key, diagram)

    def branching(self, variable: Variable, children: Iterable[Diagram]) -> Diagram:
        children = tuple(self.fixed(child, variable, k) for k, child in enumerate(children))
        if variable.var and len(set(children)) == 1:
            return children[0]
        if (found := self._known.get(key := (variable, children))) is None:
            tested = frozenset({variable}).union(*map(tested_in, children))
            found = self._remember(key, Branching(variable, children, tested))
        return found

    def fixed(self, diagram: Diagram, variable: Variable, position: int) -> Diagram:
        """`diagram` where the variable has its value at that position."""
        if not isinstance(diagram, Branching) or variable not in diagram.tested:
            return diagram
        if diagram.variable is variable:
            return diagram.children[position]
        if (found := self._known.get(key := (diagram, variable, position))) is None:
            children = [self.fixed(child, variable, position) for child in diagram.children]
            found = self._remember(key, self.branching(diagram.variable, children))
        return found

    def cases(self, diagram: Diagram, variable: Variable) -> list[Diagram]:
        return [self.fixed(diagram, variable, k) for k in range(len(variable.values))]

    def weights(self, diagram: Diagram, own: Variable) -> tuple[Diagram, ...]:
        """For each value of `own`, its weight."""
        cases = self.cases(diagram, own)
        for row in (variable for variable in tested_in(diagram) if variable.var is None):
            if len(row.values) != len(own.values):
                cause = f"a row has {len(row.values)} numbers for {len(own.values)} values"
                raise InputError(cause, "Give one for each value, in their declared order.")
            cases = [self.fixed(case, row, k) for k, case in enumerate(cases)]
        return tuple(cases)

    def applied(self, operation: Operation, first: Diagram, second: Diagram) -> Diagram:
        top = first if isinstance(first, Branching) else second
        if not isinstance(top, Branching):
            return tidy(operation(first, second))  # type: ignore[arg-type]
        if operation is operator.mul and 0 in (first, second):
            return 0
        if (found := self._known.get(key := (operation, first, second))) is None:
            pairs = zip(*(self.cases(side, top.variable) for side in (first, second)), strict=True)
            children = [self.applied(operation, *pair) for pair in pairs]
            found = self._remember(key, self.branching(top.variable, children))
        return found

    def worked_out(self, item: Diagram | Combination) -> Diagram:
        if not isinstance(item, Combination):
            return item
        if id(item) not in self._worked_out:
            neutral: Diagram = int(item.operation is operator.mul)
            apply = functools.partial(self.applied, item.operation)
            found = functools.reduce(apply, map(self.worked_out, item.operands), neutral)
            self._worked_out[id(item)] = item, found
        return self._worked_out[id(item)][1]

    def summed_over(self, diagram: Diagram, variable: Variable) -> Diagram:
        return self.worked_out(Combination(operator.add, tuple(self.cases(diagram, variable))))

    def expression(self, diagrams: Sequence[Diagram], leaf: Leaf) -> Expr:
        """Branches until each of the `diagrams` is a number, and gives those to `leaf`."""
        known: dict[tuple[Diagram, ...], Expr] = {}

        def of(parts: tuple[Diagram, ...]) -> Expr:
            if parts not in known:
                checkpoint()
                top = next((part.variable for part in parts if isinstance(part, Branching)), None)
                if top is None:
                    known[parts] = leaf(parts)  # type: ignore[arg-type]
                elif top.var is None:
                    raise InputError("a leaf has several numbers", "Give one, as in (0.5).")
                else:
                    cases = zip(*(self.cases(part, top) for part in parts), strict=True)
                    by_value = dict(zip(top.values, map(of, cases), strict=True))
                    known[parts] = self.by_cases(top.var, by_value)
            return known[parts]

        return of(tuple(diagrams))

    def by_cases(self, var: Var, cases: Mapping[Value, Expr]) -> Expr:
        """Equal cases give the same object, so that a variable that changes nothing is not read."""
        if len(set(cases.values())) > 1 and all(e is Const(v) for v, e in cases.items()):
            return var
        groups: dict[Expr, list[Value]] = defaultdict(list)
        for value, expr in cases.items():
            groups[expr].append(value)
        if len(groups) > _MOST_CONDITIONS + 1:
            if (key := (var, *cases.values())) not in self._tables:
                self._tables[key] = lookup([var], {(v,): expr for v, expr in cases.items()})
            return self._tables[key]
        *others, result = sorted(groups, key=lambda expr: len(groups[expr]))
        for expr in others:
            result = make(ops.IF, among(var, groups[expr]), expr, result)
        return result
