"""Exact joint laws in a network of rules, by carrying forward only the variables still needed."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from absel_verify.errors import InputError
from absel_verify.model.evaluation import TooLarge
from absel_verify.model.expression import Expr, Var, make
from absel_verify.model.numbers import ONE, Probability, Value
from absel_verify.model.rule import Network, Rule, in_order

Row = tuple[Value, ...]
Joint = dict[Row, Probability]

_MAX_OPEN_READS = 6
_MAX_REMEMBERED = 200_000


def picker(positions: Sequence[Any]) -> Callable[[Any], Row]:
    """Like `operator.itemgetter`, but it always gives a tuple."""
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    if positions:
        [only] = positions
        return lambda row: (row[only],)
    return lambda row: ()


@dataclass
class Stage:
    """One variable of a plan: where its parents stand in a row, and what stays in the next."""

    var: Var
    rule: Rule
    reads: list[Var]
    parent_columns: list[int]
    surviving_columns: list[int]
    observed: tuple[Value, ...]
    remembered: dict[Row, list[tuple[Row, Probability]]] = field(default_factory=dict)

    def outcomes(self, parents: Row) -> list[tuple[Row, Probability]]:
        try:
            law = self.rule.law(dict(zip(self.reads, parents, strict=True)))
        except InputError as error:
            if self.var.kind != "part":
                raise
            # The branch that holds this part may never be taken, so fail only if it is read.
            law = {error: ONE}
        found = [((v,), p) for v, p in law.items() if not self.observed or v in self.observed]
        if len(self.remembered) < _MAX_REMEMBERED:
            self.remembered[parents] = found
        return found


class Query:
    """The joint law of `wanted` given values for `given`, weighted by the chance of `evidence`."""

    def __init__(
        self,
        network: Network,
        given: Sequence[Var],
        wanted: Sequence[Var],
        evidence: Mapping[Var, Value] | None = None,
        max_rows: int = 300_000,
    ) -> None:
        evidence = evidence or {}
        targets = [*evidence, *wanted]
        rules, order = _narrowed(network, targets, frozenset(given))
        last_use = {read: k for k, var in enumerate(order) for read in rules[var].expr.reads}
        last_use.update(dict.fromkeys(wanted, len(order)))
        self.stages: list[Stage] = []
        columns = list(given)
        for k, var in enumerate(order):
            where = {column: number for number, column in enumerate(columns)}
            reads = sorted(rules[var].expr.reads)
            columns.append(var)
            surviving = [n for n, column in enumerate(columns) if last_use.get(column, -1) > k]
            observed = (evidence[var],) if var in evidence else ()
            parents = [where[read] for read in reads]
            self.stages.append(Stage(var, rules[var], reads, parents, surviving, observed))
            columns = [columns[n] for n in surviving]
        self.wanted_columns = [columns.index(var) for var in wanted]
        self._plan = [
            (picker(s.parent_columns), picker(s.surviving_columns), s.remembered, s.outcomes)
            for s in self.stages
        ]
        self._arranged = picker(self.wanted_columns)
        self._max_rows = max_rows

    def law(self, *values: Value, checkpoint: Callable[[], None] | None = None) -> Joint:
        """`checkpoint` is called after each variable, and may raise to stop the work."""
        rows: Joint = {values: ONE}
        for parents_of, surviving, remembered, outcomes in self._plan:
            following: Joint = {}
            for row, weight in rows.items():
                parents = parents_of(row)
                if (found := remembered.get(parents)) is None:
                    found = outcomes(parents)
                for drawn, chance in found:
                    key = surviving(row + drawn)
                    share = weight if chance is ONE else weight * chance
                    following[key] = following[key] + share if key in following else share
                if len(following) > self._max_rows:
                    raise TooLarge(f"one step has over {self._max_rows:,} outcomes")
            rows = following
            if checkpoint:
                checkpoint()
        if not self._plan:
            return {self._arranged(values): ONE}
        arranged = self._arranged
        return {arranged(row): weight for row, weight in rows.items()}


def _narrowed(
    network: Network, targets: Sequence[Var], given: frozenset[Var]
) -> tuple[dict[Var, Rule], list[Var]]:
    """The rules that `targets` need, with wide sums and the like split into running totals."""
    rules: dict[Var, Rule] = {}
    shared: dict[Expr, Expr] = {}

    def narrow(expr: Expr) -> Expr:
        if expr.op is None or len(expr.reads - given) <= _MAX_OPEN_READS:
            return expr
        if expr in shared:
            return shared[expr]
        args = [narrow(arg) for arg in expr.args]
        if expr.op.associative:
            result = args[0]
            for arg in args[1:]:
                total = make(expr.op, result, arg)
                result = Var("part", f"{len(rules):08}")
                rules[result] = Rule(total)
        else:
            result = make(expr.op, *args)
        if not expr.random:
            shared[expr] = result
        return result

    for var in in_order(network, targets):
        rule = network[var].rewritten(narrow(network[var].expr))
        rules[var] = rule
    return rules, in_order(rules, targets)
