"""Running a query on many rows at once: each rule is evaluated once for each distinct input."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Network, Rule, topological_order
from absel_verify.model.expressions.tree import Expr, Kind, Var, make
from absel_verify.model.expressions.whole_numbers import whole_values
from absel_verify.model.factored_mdp import Model
from absel_verify.model.flat.sparse import EPSILON, SMALLEST, Array
from absel_verify.model.inference.variable_elimination import Joint, Query, Row, Stage

_MAX_OUTCOMES_A_ROW = 70_000
_MANY_INPUTS = 5_000
_MANY_CASES = 32
_MANY_ROWS = 500_000
_MAX_CELLS = 120_000_000


class Column(NamedTuple):
    codes: Array  # positions in `values`
    values: Sequence[Value]

    def take(self, rows: Array) -> Column:
        return Column(self.codes[rows], self.values)


class Outcomes(NamedTuple):
    origin: Array  # the input row, ascending
    chance: Array
    columns: list[Column]
    error: float  # of the chances, relative; one below `SMALLEST` is raised to that


def grouped(columns: Sequence[Column], length: int) -> tuple[Array, Array]:
    """One row of each distinct combination, in sorted order, and each row's combination."""
    key, size = np.zeros(length, np.int64), 1
    for codes, values in columns:
        if size * len(values) >= 2**62:
            distinct, key = np.unique(key, return_inverse=True)
            size = len(distinct)
        key *= len(values)
        key += codes
        size *= len(values)
    if size > 4 * length + 64:
        return np.unique(key, return_index=True, return_inverse=True)[1:]
    row = np.full(size, -1)
    row[key] = np.arange(length)
    return row[row >= 0], (np.cumsum(row >= 0) - 1)[key]


def rows_of(columns: Sequence[Column], rows: Array) -> list[Row]:
    decoded = ([values[code] for code in codes[rows].tolist()] for codes, values in columns)
    return list(zip(*decoded, strict=True)) if columns else [()] * len(rows)


def _in_small_steps(model: Model, network: Network, wanted: Sequence[Var]) -> Network:
    """In a rule with many inputs, each part with fewer values than inputs becomes a variable."""
    rules = {var: network[var] for var in topological_order(network, wanted)}
    parts: dict[Expr, Expr] = {}

    def size(expr: Expr) -> float:
        values = model.ranges.of(expr).values
        return math.inf if values is None else len(values)

    def inputs(expr: Expr) -> float:
        return math.prod(map(size, expr.reads)) if len(expr.reads) < 40 else math.inf

    def split(expr: Expr) -> Expr:
        if expr.op is None or len(expr.reads) < 2:
            return expr
        if expr not in parts:
            parts[expr] = make(expr.op, *map(split, expr.args))
            if not expr.random and expr.op is not ops.LIST and 2 * size(expr) < inputs(expr):
                part = Var(Kind.PART, f"shared {len(parts)}")
                rules[part], parts[expr] = Rule(parts[expr]), part
        return parts[expr]

    for var, rule in list(rules.items()):
        if rule.expr.op and _MANY_INPUTS < inputs(rule.expr) < math.inf:
            rules[var] = rule.rewritten(make(rule.expr.op, *map(split, rule.expr.args)))
    return rules


class BatchQuery:
    """A component's codes are positions in its declared values."""

    def __init__(
        self, model: Model, network: Network, given: Sequence[Var], wanted: Sequence[Var]
    ) -> None:
        self._query = Query(_in_small_steps(model, network, wanted), given, wanted)
        self._codes: list[dict[Value, int]] = []
        for stage in self._query.stages:
            declared = (
                model.values_of(stage.var) if stage.var.kind in (Kind.NOW, Kind.NEXT) else None
            )
            self._codes.append({item: code for code, item in enumerate(declared or ())})
        self._values = [list(codes) for codes in self._codes]

    def run(
        self, given: Sequence[Column], length: int, budget: Budget, *, whole: bool = False
    ) -> Outcomes:
        """With `whole` the chances are exact: Python integers, which all have one denominator."""
        chance: Array = np.ones(length, object if whole else float)
        origin, columns = np.arange(length), list(given)
        roundings, least = 0, 1.0
        for number, stage in enumerate(self._query.stages):
            budget.spend(60 + len(origin) * (len(columns) + 20 + 60 * whole) / 400)
            parents = [columns[k] for k in stage.parent_columns]
            examples, case = grouped(parents, len(origin))
            cases = [column.take(examples) for column in parents]
            counts, codes, chances = self._computed(number, cases, budget) or self._tabulated(
                number, rows_of(parents, examples), budget, whole
            )
            spent = stage.surviving_columns != list(range(len(columns) + 1))
            if len(codes) == len(counts):
                columns.append(Column(codes[case], self._values[number]))
                columns = [columns[k] for k in stage.surviving_columns]
            else:
                copies = counts[case]
                if (total := copies.sum()) > _MAX_OUTCOMES_A_ROW * length:
                    raise TooLarge(f"one step has over {_MAX_OUTCOMES_A_ROW:,} outcomes")
                if total * (len(stage.surviving_columns) + 4) > _MAX_CELLS:
                    raise TooLarge("there are too many transitions to enumerate")
                if total > _MANY_ROWS:
                    budget.reserve(total * (4 * len(stage.surviving_columns) + 48))
                row = np.repeat(np.arange(len(origin)), copies)
                entry = np.arange(total) - (np.cumsum(copies) - np.cumsum(counts)[case])[row]
                origin, chance = origin[row], chance[row] * chances[entry]
                roundings, least = roundings + 2, least if whole else least * float(chances.min())
                if least < SMALLEST:
                    chance = np.maximum(chance, SMALLEST)
                drawn = Column(codes[entry], self._values[number])
                last = len(columns)
                columns = [
                    drawn if k == last else columns[k].take(row) for k in stage.surviving_columns
                ]
            if spent and len(origin) > length and self._forgets_a_draw(stage):
                rows, case = grouped([Column(origin, range(length)), *columns], len(origin))
                origin, shares, chance = origin[rows], chance, np.zeros(len(rows), chance.dtype)
                np.add.at(chance, case, shares)
                roundings += int(np.bincount(case).max()) - 1
                columns = [column.take(rows) for column in columns]
        wanted = [columns[k] for k in self._query.wanted_columns]
        return Outcomes(origin, chance, wanted, roundings * EPSILON)

    def exactly(self, row: Row) -> Joint:
        """The exact distribution for one row of values."""
        return self._query.distribution(*row)

    @staticmethod
    def _forgets_a_draw(stage: Stage) -> bool:
        reads = zip(stage.reads, stage.parent_columns, strict=True)
        return any(
            var.kind not in (Kind.NOW, Kind.ACTION) and k not in stage.surviving_columns
            for var, k in reads
        )

    def _computed(
        self, number: int, cases: Sequence[Column], budget: Budget
    ) -> tuple[Array, Array, Array] | None:
        """What `_tabulated` gives, if there are many cases and arrays can give it."""
        stage, count = self._query.stages[number], len(cases[0].codes) if cases else 0
        if count < _MANY_CASES + sum(len(one.values) for one in cases) / 20:
            return None
        budget.spend(min(stage.rule.expr.size, 40) * (10 + count / 100))
        found = whole_values(stage.rule.expr, dict(zip(stage.reads, cases, strict=True)))
        if found is None:
            return None
        distinct, case = np.unique(found, return_inverse=True)
        items = distinct.tolist()
        budget.spend(len(items) / 3)
        if not all(map(stage.rule.allows, items)):
            return None
        return np.ones(count, np.int64), self._coded(number, items)[case], np.ones(count)

    def _coded(self, number: int, items: Sequence[Value]) -> Array:
        known, values = self._codes[number], self._values[number]
        for item in itertools.filterfalse(known.__contains__, items):
            known[item] = len(values)
            values.append(item)
        return np.fromiter(map(known.__getitem__, items), np.int32, len(items))

    def _tabulated(
        self, number: int, cases: Sequence[Row], budget: Budget, whole: bool
    ) -> tuple[Array, Array, Array]:
        """For each case the number of outcomes, and all outcomes' codes and probabilities."""
        stage, counts, items, chances = self._query.stages[number], [], [], []
        for k, case in enumerate(cases):
            if k % 256 == 0:
                budget.spend(3 * min(256, len(cases) - k))
            if not (outcomes := stage.remembered.get(case)):
                outcomes = stage.outcomes(case)
                budget.spend(min(10 + stage.rule.expr.size, 40) + 2 * len(outcomes))
            counts.append(len(outcomes))
            for (item,), chance in outcomes:
                items.append(item)
                chances.append(chance)
        if whole:
            scale = math.lcm(*{int(chance.q) for chance in chances})
            weights = np.array([int(chance * scale) for chance in chances], object)
        else:
            weights = np.array(list(map(float, chances)))
        return np.array(counts, np.int64), self._coded(number, items), weights
