"""Exact joint distributions in a network of rules, carrying only the variables still needed."""

from __future__ import annotations

import bisect
import itertools
import operator
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.model.expressions.numbers import ONE, Probability, Value
from absel_verify.model.expressions.rule import Network, Rule, topological_order
from absel_verify.model.expressions.tree import Kind, Var
from absel_verify.model.inference.parent_divorcing import Divorcer

Row = tuple[Value, ...]
Joint = dict[Row, Probability]

_MAX_REMEMBERED = 200_000
_WIDE_ROW, _MANY_ROWS = 64, 32
_WORK_TO_PLAN_A_STAGE, _WORK_TO_EVALUATE = 40, 12
_WORK_WORTH_REPORTING = 1_000


def tuple_getter(positions: Sequence[object]) -> Callable[[Value], Row]:
    """Like `operator.itemgetter`, but it always gives a tuple."""
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    if positions:
        [only] = positions
        return lambda row: (row[only],)
    return lambda row: ()


@dataclass
class Stage:
    """One variable of a plan: where its parents stand in a row, and which columns then go."""

    var: Var
    rule: Rule
    reads: list[Var]
    parent_columns: list[int]
    width: int  # of a row with this variable added
    spent_columns: list[int]
    allowed: Container[Value] | None
    remembered: dict[Row, list[tuple[Row, Probability]]] = field(default_factory=dict)

    @cached_property
    def surviving_columns(self) -> list[int]:
        return sorted(set(range(self.width)).difference(self.spent_columns))

    def narrowing(self) -> Callable[[Row], Row]:
        """From a row to its surviving columns."""
        if not self.spent_columns:
            return tuple
        if self.width <= _WIDE_ROW:
            return tuple_getter(self.surviving_columns)
        # Slices keep the plan's size linear in the number of variables.
        cuts = itertools.pairwise([-1, *self.spent_columns, self.width])
        runs = [slice(before + 1, after) for before, after in cuts if before + 1 < after]
        return lambda row: tuple(itertools.chain.from_iterable(map(row.__getitem__, runs)))

    def outcomes(self, parents: Row) -> list[tuple[Row, Probability]]:
        try:
            distribution = self.rule.distribution(dict(zip(self.reads, parents, strict=True)))
        except InputError as error:
            if self.var.kind != Kind.PART:
                raise
            # The branch that holds this part may never be taken, so fail only if it is read.
            distribution = {error: ONE}
        found = [
            ((v,), p) for v, p in distribution.items() if self.allowed is None or v in self.allowed
        ]
        if len(self.remembered) < _MAX_REMEMBERED:
            self.remembered[parents] = found
        return found


class Query:
    """The joint distribution of `wanted` at values of `given`, times the chance of `evidence`."""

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
        divorcer = Divorcer(network, given, evidence)
        for var in topological_order(network, targets):
            divorcer.add(var)
        rules, order = divorcer.rules, divorcer.order(wanted)
        last_use = {read: k for k, var in enumerate(order) for read in rules[var].expr.reads}
        last_use.update(dict.fromkeys(wanted, len(order)))
        self.stages: list[Stage] = []
        # Columns stay in the order in which they were added, so bisection finds each.
        added = {var: number for number, var in enumerate([*given, *order])}
        columns = list(range(len(given)))

        def positions(variables: Iterable[Var]) -> list[int]:
            return [bisect.bisect_left(columns, added[var]) for var in variables]

        for k, var in enumerate(order):
            reads = sorted(rules[var].expr.reads)
            columns.append(added[var])
            may_end = {var, *(reads if k else given)}
            spent = sorted(positions(v for v in may_end if last_use.get(v, -1) <= k))
            allowed = divorcer.allowed.get(var)
            self.stages.append(
                Stage(var, rules[var], reads, positions(reads), len(columns), spent, allowed)
            )
            for position in reversed(spent):
                del columns[position]
        self.wanted_columns = positions(wanted)
        self._plan = [(s, tuple_getter(s.parent_columns), s.narrowing()) for s in self.stages]
        self._arranged = tuple_getter(self.wanted_columns)
        self._max_rows = max_rows
        self.work_to_plan = _WORK_TO_PLAN_A_STAGE * (len(order) + 1)

    def distribution(self, *values: Value, budget: Budget | None = None) -> Joint:
        """The work that is counted does not depend on what earlier calls have left remembered."""
        rows: Joint = {values: ONE}
        work = 3.0
        for stage, parents_of, surviving in self._plan:
            following: Joint = {}
            remembered = stage.remembered
            for row, weight in rows.items():
                parents = parents_of(row)
                if (found := remembered.get(parents)) is None:
                    found = stage.outcomes(parents)
                for drawn, chance in found:
                    key = surviving(row + drawn)
                    share = weight if chance is ONE else weight * chance
                    before = following.get(key)
                    following[key] = share if before is None else before + share
                if len(following) > self._max_rows:
                    raise TooLarge(f"one step has over {self._max_rows:,} outcomes")
            work += 1 + (len(rows) + len(following)) * (0.5 + stage.width / 64)
            if len(following) > _MANY_ROWS:  # hashing a Fraction costs more than all the rest
                work += 3 * len(following) * sum(type(item) is Fraction for item in key)
            if not values:  # nothing was given, so this is the one call that evaluates the rules
                work += len(remembered) * (_WORK_TO_EVALUATE + stage.rule.expr.size // 2)
            if budget and work > _WORK_WORTH_REPORTING:
                budget.spend(work)
                work = 0
            rows = following
        if budget:
            budget.spend(work)
        arranged = self._arranged
        return {arranged(row): weight for row, weight in rows.items()}
