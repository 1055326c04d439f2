"""RDDL's operators and functions, in terms of the model's exact ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from fractions import Fraction

from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.tree import FALSE, TRUE, Const, Expr, make

_MINUS_ONE, _HALF, _TWO = Const(-1), Const(Fraction(1, 2)), Const(2)
_DECISIVE = {ops.ALL: FALSE, ops.ANY: TRUE, ops.MULTIPLY: FALSE}


def gathered(op: ops.Operator, terms: Iterable[Expr]) -> Expr:
    """One flat operator. Terms after one that settles the result are never made."""
    flat: list[Expr] = []
    for term in terms:
        if term is _DECISIVE.get(op):
            return term
        flat += term.args if term.op is op else [term]
    if op in ops.CONDITIONS:
        flat = _without_repeats(flat)
    return make(op, *flat)


def _without_repeats(terms: list[Expr]) -> list[Expr]:
    return terms if any(term.random for term in terms) else list(dict.fromkeys(terms))


def negative(a: Expr) -> Expr:
    return gathered(ops.MULTIPLY, (_MINUS_ONE, a))


def negation(a: Expr) -> Expr:
    return make(ops.NOT, a)


def _floor(a: Expr) -> Expr:
    return make(ops.FLOOR_DIVIDE, a, TRUE)


def _sign(a: Expr) -> Expr:
    return make(ops.ADD, make(ops.LESS, FALSE, a), negative(make(ops.LESS, a, FALSE)))


def _round(a: Expr) -> Expr:
    """Halves go to the even neighbour, as in pyRDDLGym."""
    rounds_down = make(ops.EQUAL, make(ops.MODULO, a, _TWO), _HALF)
    return make(ops.IF, rounds_down, _floor(a), _floor(make(ops.ADD, a, _HALF)))


def _of(op: ops.Operator) -> Callable[[Expr, Expr], Expr]:
    return lambda a, b: make(op, a, b)


BINARY: dict[str, Callable[[Expr, Expr], Expr]] = {
    "/": _of(ops.DIVIDE),
    "==": _of(ops.EQUAL),
    "~=": lambda a, b: negation(make(ops.EQUAL, a, b)),
    "<": _of(ops.LESS),
    "<=": _of(ops.AT_MOST),
    ">": lambda a, b: make(ops.LESS, b, a),
    ">=": lambda a, b: make(ops.AT_MOST, b, a),
    "<=>": lambda a, b: make(ops.EQUAL, negation(a), negation(b)),
}

# By name and number of arguments. An argument may be used twice, so it must not draw.
EXACT: dict[tuple[str, int], Callable[..., Expr]] = {
    ("abs", 1): lambda a: make(ops.ABS, a),
    ("sgn", 1): _sign,
    ("floor", 1): _floor,
    ("ceil", 1): lambda a: negative(_floor(negative(a))),
    ("round", 1): _round,
    ("div", 2): _of(ops.FLOOR_DIVIDE),
    ("mod", 2): _of(ops.MODULO),
    ("fmod", 2): _of(ops.MODULO),
    ("min", 2): _of(ops.MIN),
    ("max", 2): _of(ops.MAX),
}

_LIKE_MATH = "exp sqrt cos sin tan acos asin atan cosh sinh tanh gamma"
ROUNDED: dict[tuple[str, int], Callable[..., float]] = {
    **{(name, 1): getattr(math, name) for name in _LIKE_MATH.split()},
    ("ln", 1): math.log,
    ("lngamma", 1): math.lgamma,
    ("log", 2): math.log,
    ("hypot", 2): math.hypot,
    ("pow", 2): math.pow,
}
