"""The variables of a fitted model, and its rules as tables of counted frequencies."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from absel_verify.logs.data.columns import Array, Codes, combined, plain_number
from absel_verify.model.spec.writer import inline

ANYTHING = "_"

# Under a uniform policy, an available action is missed in this many visits an action once in e^15.
_VISITS_TO_MISS = 15


@dataclass(frozen=True, eq=False)
class FittedNode:
    """A variable of the network, known on `rows`. A real one has its `numbers` beside its codes."""

    name: str
    column: Codes
    rows: Array
    numbers: Array | None = None


def configurations(parents: Sequence[FittedNode], rows: Array) -> tuple[Array, int]:
    return combined([(one.column.codes[rows], one.column.size) for one in parents], len(rows))


def as_value(label: object) -> int | str:
    """A component's values are integers or words. Quotes keep `a)` or `a?` one word in YAML."""
    if type(label) is int:
        return label
    is_plain = re.fullmatch(r"\w+|next\(\w+\)", text := str(label))
    return text if is_plain else DoubleQuotedScalarString(text)


def _groups(parents: Sequence[FittedNode], rows: Array) -> list[tuple[list[int | str], Array]]:
    """Each combination of the parents' values that was seen, with its rows."""
    keys, _ = configurations(parents, rows)
    order = np.argsort(keys, kind="stable")
    groups = np.split(rows[order], np.flatnonzero(np.diff(keys[order])) + 1)
    return [
        ([as_value(one.column.labels[one.column.codes[own[0]]]) for one in parents], own)
        for own in groups
    ]


def combinations(parents: Sequence[FittedNode], rows: Array) -> tuple[int, int]:
    """How many combinations of the parents' values were seen, and how many there are."""
    sizes = (sum(label != ANYTHING for label in one.column.labels) for one in parents)
    every = math.prod(sizes)
    return min(len(pd.unique(configurations(parents, rows)[0])), every), every


def _table(given: Sequence[FittedNode], rows: Sequence[Sequence[object]]) -> dict[str, object]:
    return {"given": inline([as_value(node.name) for node in given]), "table": [*map(inline, rows)]}


def rule_of(
    child: FittedNode, parents: Sequence[FittedNode], names: Collection[str], is_reward: bool
) -> object:
    """A combination that was never seen gets the variable's distribution over all rows."""

    def distribution(rows: Array) -> object:
        if child.numbers is not None:
            return plain_number(float(f"{child.numbers[rows].mean():.6g}"))
        codes, counts = np.unique(child.column.codes[rows], return_counts=True)
        values = [child.column.labels[code] for code in codes]
        values = values if is_reward else [*map(as_value, values)]
        # A word that is also a name can only be told from it as the key of a map.
        if len(values) == 1 and values[0] not in names:
            return values[0]
        return inline({v: f"{n}/{len(rows)}" for v, n in zip(values, counts, strict=True)})

    if not parents:
        return distribution(child.rows)
    groups = _groups(parents, child.rows)
    rows = [[*cells, distribution(own)] for cells, own in groups]
    seen, every = combinations(parents, child.rows)
    if seen < every or any(ANYTHING in cells for cells, _ in groups):
        rows.append([*[ANYTHING] * len(parents), distribution(child.rows)])
    return _table(parents, rows)


def noise_of(child: FittedNode, parents: Sequence[FittedNode]) -> float:
    """The standard deviation around the table of means."""
    if child.numbers is None:
        return 0
    groups = [child.numbers[own] for _, own in _groups(parents, child.rows)]
    squares = sum(len(own) * own.var() for own in groups)
    noise = math.sqrt(squares / max(len(child.rows) - len(groups), 1))
    return float(f"{noise:.4g}") if noise > 1e-9 * child.numbers[child.rows].std() else 0


def availability_of(action: FittedNode, parents: Sequence[FittedNode]) -> dict[str, object] | None:
    """An action that was never taken in a well-visited place counts as not available there."""
    column = action.column
    withheld = [
        [*cells, as_value(column.labels[code]), 0]
        for cells, own in _groups(parents, action.rows)
        if len(own) >= _VISITS_TO_MISS * column.size
        for code in np.setdiff1d(np.arange(column.size), column.codes[own])
    ]
    rest = [*[ANYTHING] * (len(parents) + 1), 1]
    return _table([*parents, action], [*withheld, rest]) if withheld else None
