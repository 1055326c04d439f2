"""Some rules of a model as a small process of their own, with the rest as free inputs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Rule, topological_order
from absel_verify.model.expressions.tree import (
    FALSE,
    TRUE,
    Const,
    Expr,
    Kind,
    Var,
    make,
    next_value,
    now,
    substitute,
)
from absel_verify.model.expressions.value_sets import representatives
from absel_verify.model.factored_mdp import END, REWARD, State
from absel_verify.model.flat.exact import POMDP, ExactMDP, max_rows
from absel_verify.model.graph.partition import AVAILABLE, ObservationPartition
from absel_verify.model.inference.variable_elimination import Joint, Query, tuple_getter

WIDE = 8
_MAX_INPUT_CASES = 2_048
_MAX_TRACKED = 40


class OpenSubsystem:
    """A region as `ExactMDP`. An action is a case of the free inputs, and the followed values.

    Once it is `observed`, `inputs` holds for each case values of the free inputs that give it.
    """

    def __init__(
        self, partition: ObservationPartition, rules: Sequence[Var], budget: Budget
    ) -> None:
        self.partition, self.budget = partition, budget
        budget.spend(50 + len(partition.start) // 2)
        self.inputs: list[dict[Var, Value]] = []
        self.step = {var: partition.step[var] for var in rules if var in partition.step}
        terms = [self.step.pop(var).expr for var in rules if var.kind == Kind.TERM]
        self.step[REWARD] = Rule(make(ops.ADD, *terms), numeric=True)
        self.step.setdefault(END, Rule(FALSE))
        self.step.setdefault(AVAILABLE, Rule(TRUE))
        with_rules = [var.name for var in rules if var.kind == Kind.NEXT]
        hidden_starts = {v: r for v, r in partition.start.items() if partition.is_hidden(v)}
        hidden_starts.update(
            (v, partition.start[v]) for v in map(now, with_rules) if v in partition.start
        )
        self.start = {
            v: partition.start[v] for v in topological_order(hidden_starts, map(now, with_rules))
        }
        reads = [v for rule in self.step.values() for v in rule.expr.reads if v.kind == Kind.NEXT]
        reads += [var for rule in self.start.values() for var in rule.expr.reads]
        self.followed = sorted(
            {v.name for v in reads if v.name in partition.seen} - set(with_rules)
        )
        matter = partition.seen | set(partition.hidden)
        self.names = [*(name for name in with_rules if name in matter), *self.followed]
        if len(self.names) > _MAX_TRACKED:
            raise TooLarge("a group is too large")
        self.current = [now(name) for name in self.names]
        self.view = tuple_getter([k for k, name in enumerate(self.names) if name in partition.seen])
        self.free_values = [partition.model.components[name].values for name in self.followed]
        if math.prod(map(len, self.free_values)) > _MAX_INPUT_CASES:
            raise TooLarge("a group has too many inputs")

    def observed(self) -> POMDP:
        given = [*self.current, *map(next_value, self.followed)]
        wanted = [*map(next_value, self.names), REWARD, END]
        cases = [
            (rules[AVAILABLE], Query(rules, given, wanted, max_rows=max_rows(len(wanted)) // 8))
            for rules in self._input_cases()
        ]
        self.budget.spend(sum(query.work_to_plan for _, query in cases))

        def steps(state: State) -> Iterator[tuple[Value, list[Value]]]:
            seen = dict(zip(self.current, state, strict=True))
            for number, (available, query) in enumerate(cases):
                if available.value(dict(seen)):
                    for free in itertools.product(*self.free_values):
                        distribution = query.distribution(*state, *free, budget=self.budget)
                        yield (
                            (number, free),
                            [self._outcome(*pair) for pair in distribution.items()],
                        )

        return POMDP(ExactMDP(self.names, self._start_distributions, steps), self.view)

    def _outcome(self, row: State, chance: Value) -> tuple[Value, ...]:
        state, reward, ended = row[:-2], row[-2], row[-1]
        return ((reward, self.view(state)), None, chance) if ended else (reward, state, chance)

    def _start_distributions(self) -> Iterator[Joint]:
        given = [now(name) for name in self.followed]
        query = Query(self.start, given, self.current, max_rows=max_rows(len(self.names)) // 8)
        ranges = [
            self.partition.model.ranges.of(self.partition.start[var].expr).values for var in given
        ]
        possible = [
            [item for item in values if starts is None or item in starts]
            for values, starts in zip(self.free_values, ranges, strict=True)
        ]
        return (
            query.distribution(*free, budget=self.budget) for free in itertools.product(*possible)
        )

    def _input_cases(self) -> list[dict[Var, Rule]]:
        """The rules with the free inputs filled in, once for each different result."""
        inside = {*self.current, *self.step, *map(next_value, self.followed)}
        stand_ins: dict[Expr, Var] = {}
        cases: dict[tuple[Expr, ...], dict[Var, Value]] = {
            tuple(self._cut(rule.expr, inside, stand_ins) for rule in self.step.values()): {}
        }
        ranges = {
            var: self.partition.model.ranges.of(expr).values for expr, var in stand_ins.items()
        }
        for var in sorted(frozenset().union(*(expr.reads for expr in next(iter(cases)))) - inside):
            values = sorted(ranges[var] or (), key=str) if var in ranges else None
            values = values or list(self.partition.model.values_of(var) or ())
            filled: dict[tuple[Expr, ...], dict[Var, Value]] = {}
            for case, inputs in cases.items():
                for item in representatives(case, var, values):
                    self.budget.spend(10 + sum(expr.size for expr in case))
                    done: dict[Expr, Expr] = {}
                    result = tuple(substitute(e, {var: Const(item)}, done) for e in case)
                    filled.setdefault(result, inputs if result == case else inputs | {var: item})
                if len(filled) > _MAX_INPUT_CASES:
                    raise TooLarge("a group has too many inputs")
            cases = filled
        self.inputs = list(cases.values())
        return [
            {var: rule.rewritten(e) for (var, rule), e in zip(self.step.items(), case, strict=True)}
            for case in cases
        ]

    def _cut(self, expr: Expr, inside: set[Var], stand_ins: dict[Expr, Var]) -> Expr:
        """`expr` with each wide part that reads only free inputs replaced by one free input."""
        if expr.op is None or len(expr.reads - inside) <= WIDE:
            return expr

        def is_outside(part: Expr) -> bool:
            return not part.random and part.reads.isdisjoint(inside)

        if is_outside(expr):
            if not self.partition.model.ranges.of(expr).values:
                raise TooLarge("a group has too many inputs")
            return stand_ins.setdefault(expr, Var(Kind.INPUT, f"{len(stand_ins):04}"))
        args = list(expr.args)
        if expr.op.associative and len(outside := list(filter(is_outside, args))) > 1:
            args = [make(expr.op, *outside), *itertools.filterfalse(is_outside, args)]
        return make(expr.op, *(self._cut(arg, inside, stand_ins) for arg in args))
