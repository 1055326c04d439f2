"""The exact values of a rule on many rows at once, where it only computes with small integers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from absel_verify.core.errors import InputError
from absel_verify.model.expressions import evaluation
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.tree import Const, Expr, Var

_LIMIT = 2**31  # so that no product of two overflows
_FEW_VALUES = 64

_OF_TWO: dict[ops.Operator, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    ops.ADD: np.add,
    ops.MULTIPLY: np.multiply,
    ops.XOR: np.bitwise_xor,
    ops.MIN: np.minimum,
    ops.MAX: np.maximum,
    ops.FLOOR_DIVIDE: np.floor_divide,
    ops.MODULO: np.mod,
    ops.EQUAL: np.equal,
    ops.LESS: np.less,
    ops.AT_MOST: np.less_equal,
}
_OF_ALL: dict[ops.Operator, Callable[..., np.ndarray]] = {
    ops.ANY: lambda *terms: functools.reduce(np.logical_or, terms, np.array(False)),
    ops.ALL: lambda *terms: functools.reduce(np.logical_and, terms, np.array(True)),
    ops.NOT: np.logical_not,
    ops.ABS: np.abs,
    ops.IF: np.where,
}

Columns = Mapping[Var, tuple[np.ndarray, Sequence[Value]]]  # positions, and what they stand for


def whole_values(expr: Expr, columns: Columns) -> np.ndarray | None:
    """None if any part draws, fails or is no small integer, even in a branch that is not taken.

    The caller then evaluates row by row, which also finds the fault.
    """

    @functools.cache
    def values(part: Expr) -> np.ndarray:
        if isinstance(part, Const):
            return _integers([part.value])
        if len(part.reads) == 1:
            [var] = part.reads
            codes, known = columns[var]
            if part is var:
                return _integers(known)[codes]
            if len(known) <= _FEW_VALUES:  # these may be words, or pick from a list
                return _integers([evaluation.value(part, {var: one}) for one in known])[codes]
        if part.op in _OF_ALL:
            return _small(_OF_ALL[part.op](*map(values, part.args)))
        if part.op not in _OF_TWO:
            raise ArithmeticError
        apply = _OF_TWO[part.op]
        return functools.reduce(lambda a, b: _small(apply(a, b)), map(values, part.args))

    try:
        with np.errstate(all="raise"):
            return None if expr.random or not expr.reads else values(expr)
    except (ArithmeticError, InputError):
        return None
    finally:
        values.cache_clear()  # it refers to itself, so its arrays would wait for a collection


def _integers(values: Sequence[Value]) -> np.ndarray:
    if set(map(type, values)) != {int}:
        raise ArithmeticError
    return _small(np.array(values, np.int64))


def _small(numbers: np.ndarray) -> np.ndarray:
    numbers = numbers.astype(np.int64, copy=False)
    if not -_LIMIT < numbers.min() <= numbers.max() < _LIMIT:
        raise ArithmeticError
    return numbers
