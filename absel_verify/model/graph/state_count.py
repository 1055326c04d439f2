"""How many abstract states an abstraction has, at most."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.tree import Const, Expr, Var, nodes, substitute
from absel_verify.model.factored_mdp import Abstraction, Model

_MOST_SUBSTITUTIONS = 50_000


def log10_states(model: Model, abstraction: Abstraction) -> float:
    """Each entry's values, multiplied; for a context-specific one, summed over its contexts."""
    entries = [rule.expr for rule in abstraction.entries.values() if rule.expr.reads]
    whole = _log10_values(model, entries)
    if not (views := _views_by_context(model, entries)):
        return whole
    sizes = [_log10_values(model, view) for view in views]
    largest = max(sizes)
    return min(whole, largest + math.log10(sum(10 ** (size - largest) for size in sizes)))


def _log10_values(model: Model, entries: Sequence[Expr]) -> float:
    def of_components(reads: Iterable[str]) -> float:
        return sum(math.log10(len(model.components[name].values)) for name in sorted(reads))

    if all(isinstance(expr, Var) for expr in entries):
        return of_components({expr.name for expr in entries if isinstance(expr, Var)})
    total = 0.0
    for expr in entries:
        values = model.ranges.of(expr).values
        total += math.log10(len(values)) if values else of_components(v.name for v in expr.reads)
    return min(total, of_components({var.name for expr in entries for var in expr.reads}))


def _views_by_context(model: Model, entries: Sequence[Expr]) -> set[tuple[Expr, ...]]:
    """The entries with each value of what decides the context filled in, if those are few."""
    hidden = Const(model.hidden)
    choosing = [expr for expr in entries if expr.op and hidden in nodes([expr])]
    guards = sorted({v for e in nodes(choosing) if e.op is ops.IF for v in e.args[0].reads})
    axes = [model.components[var.name].values for var in guards]
    if not guards or math.prod(map(len, axes)) * len(entries) > _MOST_SUBSTITUTIONS:
        return set()
    views = set()
    for values in itertools.product(*axes):
        filled = dict(zip(guards, map(Const, values), strict=True))
        views.add(tuple(substitute(expr, filled) for expr in entries))
    return views
