"""A model's values in the cells of a table, as spreadsheets and pandas write them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fractions import Fraction

from absel_verify.core.errors import InputError, near_name
from absel_verify.model.expressions.numbers import Number, Value, from_decimal, tidy

_FLAGS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_FORMULA = re.compile(r"'*[-=+@\t\r]")


def as_text(value: Value) -> str:
    """A cell. A word that a spreadsheet would run as a formula gets a leading apostrophe."""
    is_formula = isinstance(value, str) and _FORMULA.match(value)
    return f"'{value}" if is_formula else str(value)


def number_in(text: str) -> Number | None:
    """A decimal, with a point or a comma, or a fraction."""
    top, _, bottom = text.replace(",", ".").partition("/")
    try:
        return tidy(Fraction(from_decimal(top), from_decimal(bottom or "1")))
    except (ArithmeticError, ValueError):
        return None


class Spellings:
    """Finds the value that a cell means: in any case, 1.0 for 1, True for 1."""

    def __init__(self, values: Sequence[Value]) -> None:
        self._values = {str(value): value for value in values}
        self._values.update((as_text(value), value) for value in values if isinstance(value, str))
        folded = [str(value).casefold() for value in values]
        is_clear = len(set(folded)) == len(folded)
        self._folded = dict(zip(folded, values, strict=True)) if is_clear else {}

    def value(self, text: str, column: str) -> Value:
        if text in self._values:
            return self._values[text]
        if text.casefold() in self._folded:
            return self._folded[text.casefold()]
        if (number := str(_FLAGS.get(text.casefold(), number_in(text)))) in self._values:
            return self._values[number]
        if not text:
            fix = "Give a value; _ matches any state."
            raise InputError(f"the cell for {column} is empty", fix)
        raise InputError(f"'{text}' is not a value of {column}", near_name(text, self._values))
