"""From decision diagrams to the model's expressions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError
from absel_verify.formats.importers.spudd.diagrams import Branching, Diagram, Diagrams
from absel_verify.formats.importers.tables import among, lookup
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Number, Value
from absel_verify.model.expressions.tree import Const, Expr, Var, make

_MOST_CONDITIONS = 3  # a variable with more cases gets a table

Leaf = Callable[[Sequence[Number]], Expr]


class Translator:
    def __init__(self, diagrams: Diagrams) -> None:
        self.diagrams = diagrams
        self._tables: dict[tuple[object, ...], Expr] = {}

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
                    cases = zip(*(self.diagrams.cases(part, top) for part in parts), strict=True)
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
