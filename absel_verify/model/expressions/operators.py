"""What each operator of an expression does to exact values, and to arrays of floats."""

from __future__ import annotations

import functools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from absel_verify.core.errors import InputError
from absel_verify.model.expressions import array_arithmetic as arrays
from absel_verify.model.expressions.limits import MAX_NUMBER_BITS, MAX_VALUES
from absel_verify.model.expressions.numbers import (
    ONE,
    ZERO,
    Distribution,
    Number,
    Value,
    is_number,
    probability,
    show,
    tidy,
    too_many_bits,
)

ANYTHING = None  # the table pattern `_`


@dataclass(frozen=True, eq=False)
class Operator:
    """`apply` maps argument values to a value or, if the operator draws, to a distribution.

    `on_arrays` does the same to arrays of floats; for an associative operator, to two at a time.
    """

    name: str
    apply: Callable[..., Value]
    draws: bool = False
    associative: bool = False
    on_arrays: Callable[..., np.ndarray] | None = None

    @property
    def is_built_in(self) -> bool:
        return _BUILT_IN.get(self.name) is self

    def __reduce__(self) -> str | tuple[object, ...]:
        # The built-in operators are told apart by identity, which pickling has to keep.
        if self.is_built_in:
            return _built_in, (self.name,)
        return Operator, (self.name, self.apply, self.draws, self.associative)


class Rows:
    """The patterns of a table. Called with values, it gives the first matching row's number.

    A filler is a last row that the user did not write, and that no reachable state may need.
    """

    def __init__(
        self, patterns: Sequence[tuple[Value, ...]], ends_in_a_filler: bool = False
    ) -> None:
        self.patterns, self.ends_in_a_filler = tuple(patterns), ends_in_a_filler
        self._by_shape: dict[tuple[int, ...], dict[tuple[Value, ...], int]] = {}
        for number, pattern in enumerate(self.patterns):
            shape = tuple(k for k, cell in enumerate(pattern) if cell is not ANYTHING)
            self._by_shape.setdefault(shape, {}).setdefault(
                tuple(pattern[k] for k in shape), number
            )

    def __call__(self, *values: Value) -> int:
        matches = [
            rows.get(tuple(values[k] for k in shape)) for shape, rows in self._by_shape.items()
        ]
        first = min((number for number in matches if number is not None), default=None)
        if first is None:
            raise InputError(
                f"the table has no row for {show(values)}",
                "Add that row, or a last one with _ for the rest.",
            )
        return first


class Lookup(ABC):
    """The `apply` of an operator that reads arrays too large to hold as a table of rules."""

    @abstractmethod
    def __call__(self, *values: Value, **keywords: Value) -> Value: ...

    @property
    @abstractmethod
    def digest(self) -> str:
        """What stands for its content in the model's hash."""

    @property
    @abstractmethod
    def size(self) -> int:
        """About how many numbers it has as a table."""

    @abstractmethod
    def outcomes(self) -> frozenset[Value] | None:
        """All that it can give; None if that is too many values."""

    @abstractmethod
    def cases(self) -> Iterator[tuple[Value, ...]]:
        """The arguments that a table needs a row for. All others give 0."""


_BUILT_IN: dict[str, Operator] = {}


def _built_in(name: str) -> Operator:
    return _BUILT_IN[name]


def _define(
    name: str,
    apply: Callable[..., Value],
    on_arrays: Callable[..., np.ndarray] | None = None,
    **traits: bool,
) -> Operator:
    return _BUILT_IN.setdefault(name, Operator(name, apply, on_arrays=on_arrays, **traits))


def number(value: Value) -> Number:
    if not is_number(value):
        raise InputError(
            f"'{show(value)}' is used as a number", "Words and lists can only be compared."
        )
    return value


def _whole(value: Value) -> int:
    if type(value) is not int:
        raise InputError(f"'{show(value)}' is used as a whole number", "Divide with // instead.")
    return value


def _items(value: Value) -> tuple[Value, ...]:
    if not isinstance(value, tuple):
        raise InputError(f"'{show(value)}' is used as a list", "Write a list as [a, b].")
    return value


def _divisor(value: Value) -> Number:
    if number(value) == 0:
        raise InputError("division by zero", "Guard it: a / b if b else 0.")
    return value


def _power(base: Value, exponent: Value) -> Number:
    if type(number(exponent)) is not int:
        raise InputError(f"the power {exponent} has no exact value", "Use a whole power.")
    size = max(abs(number(base).numerator), base.denominator)
    if (size.bit_length() - 1) * abs(exponent) > MAX_NUMBER_BITS:
        raise too_many_bits()
    return tidy(Fraction(_divisor(base) if exponent < 0 else base) ** exponent)


def _range(*bounds: Value) -> tuple[int, ...]:
    if bounds[2:] == (0,):
        raise InputError("range has a step of 0", "Use another step.")
    values = range(*map(_whole, bounds))
    if values[MAX_VALUES:]:
        raise InputError(f"a range is over the limit of {MAX_VALUES:,} values", "Use fewer.")
    return tuple(values)


def position(index: Value, length: int) -> int:
    if not -length <= _whole(index) < length:
        raise InputError(
            f"index {index} is out of range for {length} items", "Indices start at 0; % wraps them."
        )
    return index


def _categorical(values: Value, chances: Value) -> Distribution:
    if len(_items(values)) != len(_items(chances)):
        raise InputError(
            f"there are {len(values)} values and {len(chances)} probabilities", "Give one each."
        )
    distribution: Distribution = {}
    for value, chance in zip(values, chances, strict=True):
        if not 0 <= number(chance) <= 1:
            raise InputError(f"the probability {chance} is out of range", "Keep it within 0 to 1.")
        if chance:
            distribution[value] = distribution.get(value, ZERO) + probability(chance)
    if (total := sum(chances)) != 1:
        raise InputError(
            f"the probabilities sum to {float(total):.12g}, not 1",
            "Correct them; fractions such as 1/3 are exact.",
        )
    return distribution


def _bernoulli(chance: Value) -> Distribution:
    if not 0 <= number(chance) <= 1:
        raise InputError(f"the probability {chance} is out of range", "Keep it within 0 to 1.")
    if type(chance) is int:
        return {chance: ONE}
    return {0: ONE - probability(chance), 1: probability(chance)}


def _uniform(values: Value) -> Distribution:
    if not _items(values):
        raise InputError("uniform has nothing to choose from", "Give it at least one value.")
    distribution: Distribution = {}
    share = ONE / len(values)
    for value in values:
        distribution[value] = distribution.get(value, ZERO) + share
    return distribution


ADD = _define("+", lambda *terms: tidy(sum(map(number, terms))), np.add, associative=True)
MULTIPLY = _define(
    "*", lambda *terms: tidy(math.prod(map(number, terms))), np.multiply, associative=True
)
XOR = _define(
    "^",
    lambda *terms: functools.reduce(operator.xor, map(_whole, terms)),
    arrays.xor,
    associative=True,
)
MIN = _define("min", lambda *terms: min(map(number, terms)), np.minimum, associative=True)
MAX = _define("max", lambda *terms: max(map(number, terms)), np.maximum, associative=True)
ANY = _define("any", lambda *terms: int(any(map(number, terms))), np.logical_or, associative=True)
ALL = _define("all", lambda *terms: int(all(map(number, terms))), np.logical_and, associative=True)
DIVIDE = _define("/", lambda a, b: tidy(Fraction(number(a), _divisor(b))), np.divide)
FLOOR_DIVIDE = _define("//", lambda a, b: number(a) // _divisor(b), arrays.floor_divide)
MODULO = _define("%", lambda a, b: tidy(number(a) % _divisor(b)), arrays.modulo)
POWER = _define("**", _power, np.power)
ABS = _define("abs", lambda a: abs(number(a)), np.abs)
EQUAL = _define("==", lambda a, b: int(a == b), arrays.equal)
LESS = _define("<", lambda a, b: int(number(a) < number(b)), arrays.less)
AT_MOST = _define("<=", lambda a, b: int(number(a) <= number(b)), arrays.at_most)
IN = _define("in", lambda a, items: int(a in _items(items)))
NOT = _define("not", lambda a: int(not number(a)), np.logical_not)
IF = _define("if", lambda condition, a, b: a if number(condition) else b)
LIST = _define("list", lambda *items: items)
RANGE = _define("range", _range)
INDEX = _define("index", lambda items, k: items[position(k, len(_items(items)))])
BERNOULLI = _define("bernoulli", _bernoulli, draws=True)
UNIFORM = _define("uniform", _uniform, draws=True)
CATEGORICAL = _define("categorical", _categorical, draws=True)

CONDITIONS = frozenset({ANY, ALL, EQUAL, LESS, AT_MOST, IN, NOT})
