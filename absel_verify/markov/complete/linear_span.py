"""A growing linear span of sparse vectors, over the rationals or modulo a prime."""

from __future__ import annotations

import math
from typing import Any

from flint import fmpq, nmod

Entry = Any  # `fmpq` or `nmod`, whose stubs share no arithmetic
Vector = dict[int, Entry]  # the entries are all of one kind, and never zero

PRIME = 2**61 - 1


class Span:
    """Kept in reduced echelon form, which stays sparse where beliefs are nearly unit vectors."""

    def __init__(self) -> None:
        self.rows: dict[int, Vector] = {}  # by pivot, where the row is 1 and all others are 0
        self.work = 0.0
        self._ages: dict[int, int] = {}
        self._holders: dict[int, set[int]] = {}  # for each other column, the rows that use it

    def add(self, vector: Vector) -> Vector | None:
        """Take in `vector`. Gives what is new in it, or None if the span already held it."""
        rows, rest = self.rows, dict(vector)
        self.work += 3 + len(vector) // 2
        for pivot, weight in vector.items():
            if pivot in rows:
                self._subtract(rest, weight, rows[pivot])
        if not rest:
            return None
        # The column that came last is in the fewest rows.
        pivot = max(rest, key=lambda column: self._ages.setdefault(column, len(self._ages)))
        self.work += 2 * len(rest) * cost_of_arithmetic(rest)
        scale = 1 / rest[pivot]
        row = {column: entry * scale for column, entry in rest.items()}
        changed = self._holders.pop(pivot, set())
        for other in changed:
            if pivot in rows[other]:
                self._subtract(rows[other], rows[other][pivot], row)
        rows[pivot] = row
        for column in row:
            if column != pivot:
                self._holders.setdefault(column, set()).update(changed, (pivot,))
        return dict(row)

    def _subtract(self, target: Vector, weight: Entry, row: Vector) -> None:
        self.work += 1 + len(row) * cost_of_arithmetic(row)
        for column, entry in row.items():
            if column not in target:
                target[column] = -weight * entry
            elif left := target[column] - weight * entry:
                target[column] = left
            else:
                del target[column]


def cost_of_arithmetic(vector: Vector) -> float:
    """The work of a product and a sum, judged by the length of the vector's first number."""
    entry = next(iter(vector.values()), None)
    return 0.7 + entry.height_bits() / 60 if isinstance(entry, fmpq) else 0.7


def modular(number: fmpq) -> nmod:
    return nmod(number.p, PRIME) / nmod(number.q, PRIME)


def rational(residue: nmod) -> fmpq:
    """The fraction with small terms that has this residue, if there is one (Wang's method)."""
    before, remainder, earlier, multiplier = PRIME, int(residue), 0, 1
    while remainder > math.isqrt(PRIME // 2):
        quotient = before // remainder
        before, remainder = remainder, before - quotient * remainder
        earlier, multiplier = multiplier, earlier - quotient * multiplier
    return fmpq(remainder, multiplier)
