"""Rules from the rows of numbers that other formats list."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction

from absel_verify.core.errors import InputError
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Number, Value, tidy
from absel_verify.model.expressions.tree import Const, Expr, make, table

Pattern = tuple[Value, ...]

_LARGEST_SHOWN = Fraction(10**300)
_LARGEST_SLACK = Fraction(1, 100)


def drawn(weights: Mapping[Value, Number]) -> Expr:
    """A draw of each value in proportion to its weight."""
    total = sum(weights.values())
    chances = {value: tidy(Fraction(weight) / total) for value, weight in weights.items() if weight}
    return make(ops.CATEGORICAL, Const(tuple(chances)), Const(tuple(chances.values())))


def among(var: Expr, values: Sequence[Value]) -> Expr:
    if len(values) == 1:
        return make(ops.EQUAL, var, Const(values[0]))
    return make(ops.IN, var, Const(tuple(values)))


def first_match(
    given: Sequence[Expr], rows: Sequence[tuple[Pattern, Expr]], otherwise: Expr
) -> Expr:
    """A table with a last row for the rest, less the columns that no row looks at."""
    used = [k for k in range(len(given)) if any(row[k] is not ops.ANYTHING for row, _ in rows)]
    narrow: dict[Pattern, Expr] = {}
    rest = (ops.ANYTHING,) * len(used)
    for pattern, rule in [*rows, ((ops.ANYTHING,) * len(given), otherwise)]:
        narrow.setdefault(tuple(pattern[k] for k in used), rule)
        if rest in narrow:
            break
    if len(set(narrow.values())) == 1:
        return narrow[rest]
    return table([given[k] for k in used], list(narrow.items()))


def lookup(
    given: Sequence[Expr], rows: Mapping[Pattern, Expr], otherwise: Expr | None = None
) -> Expr:
    """A table of rows that do not overlap. `otherwise` is by default the commonest rule."""
    if otherwise is None:
        [(otherwise, _)] = Counter(rows.values()).most_common(1)
    return first_match(given, [row for row in rows.items() if row[1] is not otherwise], otherwise)


class RoundedRows:
    """Accepts rows whose sum is off 1 only since they were printed with four digits or more."""

    def __init__(self) -> None:
        self._worst = Fraction(1)

    def check(self, chances: Sequence[Number], what: str) -> None:
        total = Fraction(sum(chances))
        if total == 1:
            return
        # Each entry may be off by a unit in its fourth digit or, if it has more, its fifth.
        slack = sum(1 if chance * 10_000 % 1 else 10 for chance in chances if 0 < chance < 1)
        if abs(total - 1) > min(Fraction(max(slack, 1), 100_000), _LARGEST_SLACK):
            fix = "Correct them; rounding to four digits or more is allowed for."
            raise InputError(f"{what} sum to {float(min(total, _LARGEST_SHOWN)):.12g}, not 1", fix)
        if abs(total - 1) > abs(self._worst - 1):
            self._worst = total

    @property
    def notes(self) -> tuple[str, ...]:
        note = "Rounded probabilities were rescaled to sum to 1 (the farthest sum was {:.12g})."
        return () if self._worst == 1 else (note.format(float(self._worst)),)
