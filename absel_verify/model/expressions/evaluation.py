"""The exact distribution of an expression, given a value for every variable that it reads.

A branch that is not taken is not evaluated, so `a / b if b else 0` is valid.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from absel_verify.core.errors import InputError, TooLarge
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import ONE, ZERO, Distribution, Probability, Value
from absel_verify.model.expressions.tree import Const, Expr

# Values by variable. Large parts leave their values here too, so that rules can share them:
# add variables to an environment freely, but never change one.
Environment = dict[Any, Value]

_WORTH_REMEMBERING = 40
_MAX_OUTCOMES = 4_000_000


def value(expr: Expr, env: Environment) -> Value:
    """The value of an expression that does not draw."""
    op, args = expr.op, expr.args
    if op is None:
        if isinstance(expr, Const):
            return expr.value
        if isinstance(found := env[expr], InputError):
            raise found
        return found
    if expr in env:
        return env[expr]
    if op is ops.IF:
        result = value(args[1 if ops.number(value(args[0], env)) else 2], env)
    elif op is ops.ANY:
        result = int(any(ops.number(value(arg, env)) for arg in args))
    elif op is ops.ALL:
        result = int(all(ops.number(value(arg, env)) for arg in args))
    elif op is ops.INDEX and args[0].op is ops.LIST:
        result = value(_item(args[0], value(args[1], env)), env)
    else:
        result = op.apply(*[value(arg, env) for arg in args])
    if expr.size > _WORTH_REMEMBERING:
        env[expr] = result
    return result


def distribution(expr: Expr, env: Environment) -> Distribution:
    """Each value that `expr` can take, with its probability, which is never 0."""
    op, args = expr.op, expr.args
    if op is None or not expr.random:
        return {value(expr, env): ONE}
    if op is ops.IF and not args[0].random:
        return distribution(args[1 if ops.number(value(args[0], env)) else 2], env)
    if op is ops.IF:
        return _mixture(
            (distribution(args[1 if ops.number(condition) else 2], env), chance)
            for condition, chance in distribution(args[0], env).items()
        )
    if op is ops.INDEX and args[0].op is ops.LIST:
        if not args[1].random:
            return distribution(_item(args[0], value(args[1], env)), env)
        return _mixture(
            (distribution(_item(args[0], index), env), chance)
            for index, chance in distribution(args[1], env).items()
        )
    if op is ops.ANY or op is ops.ALL:
        return _short_circuit(args, env, decisive=int(op is ops.ANY))
    drawn = [k for k, arg in enumerate(args) if arg.random]
    if not drawn:
        return op.apply(*[value(arg, env) for arg in args]) if expr.reads else dict(_fixed(expr))
    if len(drawn) == 1 and not op.draws:
        return _mapped(op, args, drawn[0], env)
    distributions = [distribution(arg, env) for arg in args]
    if not op.associative:
        return _combined(op, distributions)
    result = distributions[0]
    for following in distributions[1:]:
        result = _combined(op, [result, following])
    return result


@functools.lru_cache(maxsize=256)
def _fixed(draw: Expr) -> Distribution:
    assert draw.op is not None
    return draw.op.apply(*[value(arg, {}) for arg in draw.args])


def _mapped(op: ops.Operator, args: Sequence[Expr], drawn: int, env: Environment) -> Distribution:
    """The commonest case, and much quicker than the general one: only one argument draws."""
    values = [None if k == drawn else value(arg, env) for k, arg in enumerate(args)]
    mapped: Distribution = {}
    for outcome, chance in distribution(args[drawn], env).items():
        values[drawn] = outcome
        result = op.apply(*values)
        mapped[result] = mapped[result] + chance if result in mapped else chance
    return mapped


def _item(items: Expr, index: Value) -> Expr:
    return items.args[ops.position(index, len(items.args))]


def _mixture(parts: Iterable[tuple[Distribution, Probability]]) -> Distribution:
    mixed: Distribution = {}
    for part, weight in parts:
        for outcome, chance in part.items():
            mixed[outcome] = mixed.get(outcome, ZERO) + weight * chance
    return mixed


def _combined(op: ops.Operator, distributions: Sequence[Distribution]) -> Distribution:
    if math.prod(map(len, distributions)) > _MAX_OUTCOMES:
        raise TooLarge(f"one rule has over {_MAX_OUTCOMES:,} outcomes")

    def outcome(choice: tuple[tuple[Value, Probability], ...]) -> tuple[Distribution, Probability]:
        result = op.apply(*[item for item, _ in choice])
        weight = math.prod((chance for _, chance in choice), start=ONE)
        return (result if op.draws else {result: ONE}), weight

    return _mixture(map(outcome, itertools.product(*(part.items() for part in distributions))))


def _short_circuit(args: Sequence[Expr], env: Environment, decisive: int) -> Distribution:
    undecided = ONE
    for arg in args:
        outcomes = distribution(arg, env).items()
        undecided *= sum((p for item, p in outcomes if bool(ops.number(item)) != decisive), ZERO)
        if not undecided:
            break
    return {item: p for item, p in ((1 - decisive, undecided), (decisive, ONE - undecided)) if p}
