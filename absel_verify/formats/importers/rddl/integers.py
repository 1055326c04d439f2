"""The values of integer fluents, which RDDL does not declare."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError
from absel_verify.formats.importers.rddl.bounds import Bounds
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value, numbers_first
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

MAX_INTEGER = 1_000
_MAX_ROUNDS = 2 * MAX_INTEGER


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
