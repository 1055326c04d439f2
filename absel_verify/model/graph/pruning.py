"""The same model with fewer arcs: locals that only name something are spelled out, arcs that
change nothing are pruned, and the reward is split into its terms."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, Limit, TooLarge
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.evaluation import distribution
from absel_verify.model.expressions.numbers import Distribution, Value
from absel_verify.model.expressions.rule import Rule, topological_order
from absel_verify.model.expressions.tree import Const, Expr, Kind, Var, local, make, substitute
from absel_verify.model.expressions.value_sets import representatives
from absel_verify.model.factored_mdp import Model

_MAX_INLINED_SIZE, _MAX_INLINED_DEPTH = 5_000, 30
_MAX_COMBINATIONS = 4_096
_ALWAYS_AFFORDABLE = 16
_TOTAL_EFFORT = 1_500_000  # parts of expressions evaluated
_EFFORT_NEVER_CUT = 500_000  # so that an ordinary model has the same graph under any timeout
_MAX_PARENTS = 16

Axes = tuple[tuple[Value, ...], ...]
# A model with memory has all the rules of the model without it. For each rule and its parents'
# values, this holds which parents are idle, and the effort that it took to find them.
_IDLE: WeakKeyDictionary[Expr, dict[Axes, tuple[list[int], int]]] = WeakKeyDictionary()


def simplified(model: Model, budget: Budget) -> Model:
    """It has a fixed effort of its own, so that the graph does not depend on what else is asked.

    Past the deadline of `budget`, the rules that are left keep all their arcs.
    """
    simplifier = _Simplifier(model, budget)
    kept_locals = {}
    for var in topological_order(model.step_network, map(local, model.locals)):
        if var.kind == Kind.LOCAL:
            rule = simplifier.rule(model.locals[var.name])
            expr = rule.expr
            if expr.random or expr.size > _MAX_INLINED_SIZE or expr.depth > _MAX_INLINED_DEPTH:
                kept_locals[var.name] = rule
            else:
                simplifier.inlined[var] = expr
    components = {
        name: replace(part, start=simplifier.rule(part.start), next=simplifier.rule(part.next))
        for name, part in model.components.items()
    }
    reward = [
        simplifier.rule(rule.rewritten(term))
        for rule in map(simplifier.rule, model.reward)
        for term in _terms(rule.expr)
    ]
    return replace(
        model,
        components=components,
        locals=kept_locals,
        reward=tuple(reward),
        terminal=simplifier.rule(model.terminal),
        available=simplifier.rule(model.available),
        episodic=model.criterion == "total",
    )


def _terms(expr: Expr) -> Iterator[Expr]:
    """The summands of `expr`, looking through a constant factor or divisor."""
    if expr.op is ops.ADD:
        for arg in expr.args:
            yield from _terms(arg)
    elif expr.op in (ops.MULTIPLY, ops.DIVIDE) and _is_scaled(expr):
        yield from (make(expr.op, term, expr.args[1]) for term in _terms(expr.args[0]))
    else:
        yield expr


def _is_scaled(expr: Expr) -> bool:
    return len(expr.args) == 2 and isinstance(expr.args[1], Const)


class _Simplifier:
    def __init__(self, model: Model, budget: Budget) -> None:
        self.model, self._budget = model, budget
        self.inlined: dict[Var, Expr] = {}
        self._substituted: dict[Expr, Expr] = {}
        self._pruned: dict[Expr, Expr] = {}
        self._effort = _TOTAL_EFFORT

    def rule(self, rule: Rule) -> Rule:
        expr = substitute(rule.expr, self.inlined, self._substituted) if self.inlined else rule.expr
        if expr not in self._pruned:
            self._pruned[expr] = self._without_idle_parents(expr)
        return rule.rewritten(self._pruned[expr])

    def _is_out_of_time(self) -> bool:
        try:
            if _TOTAL_EFFORT - self._effort >= _EFFORT_NEVER_CUT:
                self._budget.spend()
        except TooLarge as error:
            return error.limit is not Limit.WORK
        return False

    def _without_idle_parents(self, expr: Expr) -> Expr:
        """An arc is pruned only if the whole table shows that it changes nothing."""
        if not 0 < len(expr.reads) <= _MAX_PARENTS or self._is_out_of_time():
            return expr
        parents = sorted(expr.reads)
        axes = tuple(
            tuple(representatives([expr], var, self.model.values_of(var) or ())) for var in parents
        )
        size = math.prod(map(len, axes))
        if not 0 < size <= (_MAX_COMBINATIONS if self._effort > 0 else _ALWAYS_AFFORDABLE):
            return expr
        known = _IDLE.setdefault(expr, {})
        idle, effort = known[axes] = known.get(axes) or self._idle_parents(expr, parents, axes)
        self._effort -= effort
        return substitute(expr, {parents[k]: Const(axes[k][0]) for k in idle}) if idle else expr

    def _idle_parents(self, expr: Expr, parents: list[Var], axes: Axes) -> tuple[list[int], int]:
        distributions: dict[tuple[Value, ...], Distribution | None] = {}

        def distribution_at(values: tuple[Value, ...]) -> Distribution | None:
            if values not in distributions:
                try:
                    distributions[values] = distribution(
                        expr, dict(zip(parents, values, strict=True))
                    )
                except (InputError, TooLarge):
                    distributions[values] = None
            return distributions[values]

        def is_idle(k: int) -> bool:
            for values in itertools.product(*axes[:k], axes[k][:1], *axes[k + 1 :]):
                first = distribution_at(values)
                others = ((*values[:k], other, *values[k + 1 :]) for other in axes[k][1:])
                if first is None or any(distribution_at(other) != first for other in others):
                    return False
            return True

        idle = list(filter(is_idle, range(len(parents))))
        return idle, len(distributions) * min(expr.size, 100)
