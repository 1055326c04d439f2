"""Exact numbers, and how floats from other tools become exact.

Values are `int`, `Fraction` or a word. Probabilities are FLINT rationals, which are faster.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

from flint import fmpq

from absel_verify.core.errors import InputError
from absel_verify.model.expressions.limits import MAX_NUMBER_BITS

Number = int | Fraction
Value = Any  # a Number, a word, or inside an expression a tuple of values
Probability = fmpq
Distribution = dict[Value, Probability]

ZERO, ONE = fmpq(0), fmpq(1)
_FLOAT_PARTS = 10**12  # a float is trusted to one part in so many
_LARGE = 1000
_FLOAT_NOISE = 5e-16  # a few roundings of a number near 1
ROW_TOLERANCE = Fraction(1, 10**6)
_LARGEST_SHOWN = 10**300

DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def is_number(value: Value) -> bool:
    return type(value) is int or type(value) is Fraction


def tidy(number: Number) -> Number:
    """A whole number as an `int`, refusing one that has outgrown the limit."""
    if type(number) is int and number.bit_length() <= MAX_NUMBER_BITS:
        return number
    if max(number.numerator.bit_length(), number.denominator.bit_length()) > MAX_NUMBER_BITS:
        raise too_many_bits()
    return number.numerator if number.denominator == 1 else number


def too_many_bits() -> InputError:
    return InputError(
        f"a number is over the limit of {MAX_NUMBER_BITS:,} bits", "Use a smaller power."
    )


def from_decimal(text: str) -> Number:
    """The exact value of a decimal such as 0.1 or 2e-3."""
    exponent = text.lower().partition("e")[2]
    if len(text) > MAX_NUMBER_BITS // 3 or len(exponent.lstrip("+-0")) > 4:
        raise too_many_bits()
    return tidy(Fraction(Decimal(text)))


def probability(number: Number) -> Probability:
    return fmpq(number.numerator, number.denominator)


def fraction(chance: Probability) -> Fraction:
    return Fraction(int(chance.p), int(chance.q))


def _simplest(a: int, b: int, c: int, d: int) -> tuple[int, int]:
    """The fraction with the least denominator in [a/b, c/d]. Integers are faster than fractions."""
    top, bottom, earlier_top, earlier_bottom = 1, 0, 0, 1
    while (whole := -(-a // b)) * d > c:
        whole -= 1
        top, earlier_top = whole * top + earlier_top, top
        bottom, earlier_bottom = whole * bottom + earlier_bottom, bottom
        a, b, c, d = d, c - whole * d, b, a - whole * b
    return whole * top + earlier_top, whole * bottom + earlier_bottom


def simplest_near(number: float) -> Number:
    """The simplest fraction within a relative 1e-12 of a finite float.

    It stays nearer where that much would wipe out what matters: the difference between two large
    rewards, or between a probability and certainty.
    """
    if number.is_integer():
        return int(number)
    size = abs(number)
    top, bottom = size.as_integer_ratio()
    room, unit = top, bottom * _FLOAT_PARTS
    if size > _LARGE:
        room, unit = max(_LARGE / _FLOAT_PARTS, math.ulp(size) / 2).as_integer_ratio()
    elif _FLOAT_NOISE < 1 - size < _LARGE / _FLOAT_PARTS:
        room, unit = ((1 - size) / _LARGE).as_integer_ratio()
    middle, room, unit = top * unit, room * bottom, bottom * unit
    top, bottom = _simplest(middle - room, unit, middle + room, unit)
    return tidy(Fraction(top if number > 0 else -top, bottom))


class Rounding:
    """Makes floats exact and rows sum to 1, and remembers to tell the user."""

    def __init__(self) -> None:
        self._notes: dict[str, str] = {}
        self._farthest: Number = 0

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self._notes.values())

    def note(self, text: str) -> None:
        self._notes[text] = text

    def exact(self, number: float) -> Number:
        if not math.isfinite(number):
            raise InputError(f"{number} is not a finite number", "Use a finite one.")
        result = simplest_near(number)
        if not number.is_integer() and result != Fraction(repr(number)):
            what = "Floats were rounded to the simplest fraction within a relative 1e-12"
            self._notes.setdefault("float", f"{what} (such as {number!r} to {result}).")
        return result

    def row(self, chances: Sequence[Value]) -> list[Value]:
        """`chances`, rescaled if their sum is just off 1. Other faults are left to be found."""
        if not all(map(is_number, chances)) or not 0 < abs(sum(chances) - 1) <= ROW_TOLERANCE:
            return list(chances)
        self.check_sum(total := sum(chances), ROW_TOLERANCE, "the probabilities")
        return [tidy(Fraction(chance) / total) for chance in chances]

    def check_sum(self, total: Number, slack: Number, what: str) -> None:
        """Refuses a sum that is over `slack` off 1. The caller rescales any other."""
        if (off := max(total - 1, 1 - total)) > slack:
            cause = f"{what} sum to {float(min(total, _LARGEST_SHOWN)):.12g}, not 1"
            raise InputError(cause, f"Correct them; {float(slack):.2g} is allowed for rounding.")
        if off > self._farthest:
            self._farthest, what = off, "Rounded probabilities were rescaled to sum to 1"
            self._notes["sum"] = f"{what} (the farthest sum was {float(total):.12g})."


def numbers_first(value: Value) -> tuple[bool, Value]:
    """A sort key for values of mixed kinds."""
    return (False, value) if is_number(value) else (True, str(value))


def show(value: Value) -> str:
    """A value as a user would type it."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(show, value[:8]))}{', ...' if len(value) > 8 else ''}]"
    return str(value)
