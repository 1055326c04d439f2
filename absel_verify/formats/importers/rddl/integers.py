"""The values of integer fluents, which RDDL does not declare, and intervals for expressions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value, is_number, numbers_first
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import (
    ACTION,
    FALSE,
    Const,
    Expr,
    Kind,
    Var,
    now,
    substitute,
)
from absel_verify.model.expressions.value_sets import Ranges, representatives

Interval = tuple[Value, Value]

MAX_INTEGER = 1_000
_MAX_ROUNDS = 2 * MAX_INTEGER
_ANY_NUMBER: Interval = (-math.inf, math.inf)
_OF_TRUTH = {True: (1, 1), False: (0, 0), None: (0, 1)}


class Bounds:
    """Enough to see that `sum <= 2` has failed after three of its terms."""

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


def allowed_integers(var: Var, conditions: Iterable[Expr], bounds: Bounds) -> list[int] | None:
    """The values that `conditions` do not rule out; None unless they bound it on both sides."""
    own = [condition for condition in conditions if var in condition.reads]

    def may_be(item: int) -> bool:
        return all(bounds.truth(substitute(c, {var: Const(item)})) is not False for c in own)

    for beyond in ((-math.inf, -MAX_INTEGER - 1), (MAX_INTEGER + 1, math.inf)):
        if False not in map(bounds.assuming(var, beyond).truth, own):
            return None
    narrow = [c for c in own if len(c.reads) == 1 and c.op in (ops.LESS, ops.AT_MOST)]
    candidates = range(-MAX_INTEGER, MAX_INTEGER + 1)
    for condition in narrow:
        candidates = [k for k in candidates if substitute(condition, {var: Const(k)}) is not FALSE]  # type: ignore[assignment]
    return list(filter(may_be, candidates))


def closed_values(
    starts: Mapping[str, Value],
    bounded: Mapping[str, Sequence[int]],
    rules: Mapping[str, Rule],
    local_rules: Mapping[str, Rule],
    available: Expr,
    values_of: Callable[[Var], Sequence[Value] | None],
) -> dict[str, tuple[Value, ...]]:
    """The values that integers' own rules can lead to.

    Those without stated bounds are followed from their `starts`. One that an invariant keeps
    `bounded` is followed one step past its bounds, where the episode ends.
    """
    found = {name: {start} for name, start in starts.items()}
    done: set[tuple[object, ...]] = set()

    def known(var: Var) -> Iterable[Value] | None:
        if var.kind == Kind.LOCAL:
            return ranges.of(local_rules[var.name].expr).values
        if var is ACTION or var.name not in found or (var.kind == Kind.NOW and var.name in bounded):
            return values_of(var)
        return found[var.name]

    found |= {name: set(values) for name, values in bounded.items()}
    actions = {
        name: representatives([rules[name].expr, available], ACTION, values_of(ACTION) or ())
        for name in found
    }
    for _ in range(_MAX_ROUNDS):
        ranges, new = Ranges(known), []
        for name, own in found.items():
            rule = rules[name]
            if name in bounded and (ranges.of(rule.expr).values or {None}) <= own:
                continue
            others = [var for var in sorted(rule.expr.reads) if var is not now(name)]
            context = tuple(len(ranges.of(var).values or ()) for var in others)
            for item in [k for k in bounded.get(name, own) if (name, k, context) not in done]:
                checkpoint()
                done.add((name, item, context))
                for action in actions[name]:
                    case = {now(name): Const(item), ACTION: Const(action)}
                    if substitute(available, case) is not FALSE:
                        new.append((name, _next_values(ranges, rule, case, name in bounded)))
        if all(values <= found[name] for name, values in new):
            break
        for name, values in new:
            found[name] |= values
    return {name: tuple(sorted(values, key=numbers_first)) for name, values in found.items()}


def _next_values(
    ranges: Ranges, rule: Rule, case: Mapping[Var, Expr], is_bounded: bool
) -> frozenset[int]:
    values = ranges.of(substitute(rule.expr, case)).values
    whole = frozenset(item for item in values or () if type(item) is int)
    if values is None and is_bounded:
        cause = "this integer's next values are too many to tell whether it keeps its bounds"
        raise InputError(cause, "Clip the rule with min[...] and max[...].", rule.place)
    if values is None or (not is_bounded and max(map(abs, whole), default=0) > MAX_INTEGER):
        raise InputError(
            f"this integer is not seen to stay within ±{MAX_INTEGER:,}",
            "Only finite domains can be decided. Bound it on both sides under state-invariants.",
            rule.place,
        )
    return whole
