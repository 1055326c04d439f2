"""The variables of a network that is being fitted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from absel_verify.logs.data.columns import Array, Codes, combined


@dataclass(frozen=True, eq=False)
class FittedNode:
    """A variable of the network, known on `rows`. A real one has its `numbers` beside its codes."""

    name: str
    column: Codes
    rows: Array
    numbers: Array | None = None


def configurations(parents: Sequence[FittedNode], rows: Array) -> tuple[Array, int]:
    return combined([(one.column.codes[rows], one.column.size) for one in parents], len(rows))
