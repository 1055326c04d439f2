"""Rules from the rows of numbers that other formats list."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction

from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Number, Value, tidy
from absel_verify.model.expressions.tree import Const, Expr, make, table

Pattern = tuple[Value, ...]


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
