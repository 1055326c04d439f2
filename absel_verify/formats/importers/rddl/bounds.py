"""Intervals for expressions: enough to see that `sum <= 2` has failed after three of its terms."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value, is_number
from absel_verify.model.expressions.tree import Const, Expr, Var

Interval = tuple[Value, Value]

_ANY_NUMBER: Interval = (-math.inf, math.inf)
_OF_TRUTH = {True: (1, 1), False: (0, 0), None: (0, 1)}


class Bounds:
    def __init__(self, values_of: Callable[[Var], Sequence[Value] | None]) -> None:
        self._values_of = values_of
        self._known: dict[Expr, Interval] = {}

    def assuming(self, var: Var, interval: Interval) -> Bounds:
        bounds = Bounds(self._values_of)
        bounds._known[var] = interval
        return bounds

    def truth(self, expr: Expr) -> bool | None:
        """None where it depends on the variables, or the intervals cannot tell."""
        low, high = self.of(expr)
        return True if low > 0 or high < 0 else False if low == high else None

    def of(self, expr: Expr) -> Interval:
        if expr not in self._known:
            self._known[expr] = self._find(expr)
        return self._known[expr]

    def _find(self, expr: Expr) -> Interval:
        if isinstance(expr, Const | Var):
            values = [expr.value] if isinstance(expr, Const) else self._values_of(expr)
            return (min(values), max(values)) if values and is_number(values[0]) else _ANY_NUMBER
        if expr.op in ops.CONDITIONS:
            return _OF_TRUTH[self._holds(expr)]
        lows, highs = zip(*map(self.of, expr.args), strict=True) if expr.args else ((), ())
        if expr.op is ops.ADD:
            return sum(lows), sum(highs)
        if expr.op is ops.MULTIPLY:
            return functools.reduce(_product, zip(lows, highs, strict=True))
        if expr.op is ops.DIVIDE and lows[1] == highs[1] != 0:
            return _product((lows[0], highs[0]), (Fraction(1, lows[1]),) * 2)
        if expr.op is ops.POWER and expr.args[1] is Const(2):
            return _product(*[_size(lows[0], highs[0])] * 2)
        if expr.op is ops.ABS:
            return _size(lows[0], highs[0])
        if expr.op in (ops.MIN, ops.MAX):
            return (min(lows), min(highs)) if expr.op is ops.MIN else (max(lows), max(highs))
        if expr.op is ops.IF:
            return min(lows[1:]), max(highs[1:])
        return _ANY_NUMBER

    def _holds(self, expr: Expr) -> bool | None:
        if expr.op in (ops.ALL, ops.ANY, ops.NOT):
            truths, decisive = set(map(self.truth, expr.args)), expr.op is not ops.ALL
            found = decisive if decisive in truths else None if None in truths else not decisive
            return not found if expr.op is ops.NOT and found is not None else found
        (low, high), (other_low, other_high) = map(self.of, expr.args)
        if expr.op is ops.LESS:
            return True if high < other_low else False if low >= other_high else None
        if expr.op is ops.AT_MOST:
            return True if high <= other_low else False if low > other_high else None
        return False if expr.op is ops.EQUAL and (high < other_low or low > other_high) else None


def _size(low: Value, high: Value) -> Interval:
    return max(low, -high, 0), max(high, -low)


def _product(first: Interval, second: Interval) -> Interval:
    corners = [a * b if a and b else 0 for a in first for b in second]
    return min(corners), max(corners)
