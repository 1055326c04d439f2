"""Which components each local feature reads, and which features share their weights."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from absel_verify.model.expressions.tree import Var, next_value
from absel_verify.model.flat.sparse import Array
from absel_verify.solvers.factored.tables import RuleTable, RuleTables

_WIDEST = 6
_REFINEMENTS = 8


class Window(NamedTuple):
    """A component, then the nearest of those that it depends on, by number.

    A feature asks the first for one of its values but the first, and each other one either for
    such a value or for nothing.
    """

    components: tuple[int, ...]
    weights: slice

    def basis(self, sizes: Sequence[int]) -> Array:
        """Cells of the components, in ascending order × features."""
        basis: Array = np.eye(sizes[self.components[0]])[:, 1:]
        for k in self.components[1:]:
            basis = np.kron(basis, np.hstack([np.ones((sizes[k], 1)), np.eye(sizes[k])[:, 1:]]))
        by_component = basis.reshape(*(sizes[k] for k in self.components), -1)
        return by_component.transpose(*np.argsort(self.components), -1).reshape(basis.shape)


def ever_wider(tables: RuleTables) -> Iterator[list[Window]]:
    """No windows; then one for each component, growing by a component at a time.

    Components that the rules treat alike share their weights, which keeps the program small.
    """
    yield []
    sizes = [tables.size(var) for var in tables.state]
    parents = _parents(tables, sizes)
    kinds = _kinds(tables, parents)
    near = {k: _ancestors(k, parents) for k, size in enumerate(sizes) if size > 1}
    for width in range(1, max(map(len, near.values()), default=0) + 1):
        shared: dict[Hashable, slice] = {}
        windows, count = [], 0
        for k, components in near.items():
            shape = tuple(sizes[other] for other in components[:width])
            key = kinds[k], tuple(sizes[other] for other in components)
            if key not in shared:
                first, count = count, count + (shape[0] - 1) * math.prod(shape[1:])
                shared[key] = slice(first, count)
            windows.append(Window(components[:width], shared[key]))
        yield windows


def widened(weights: Array, narrow: Sequence[Window], wide: Sequence[Window]) -> Array:
    """The weights that give the same values with the wider windows."""
    result = np.zeros(max((window.weights.stop for window in wide), default=0))
    for old, new in zip(narrow, wide, strict=False):
        known = weights[old.weights]
        result[new.weights].reshape(len(known), -1)[:, 0] = known
    return result


def _parents(tables: RuleTables, sizes: Sequence[int]) -> list[list[int]]:
    """By component: the others that its rule reads, in an order that is alike around a ring."""
    number = {var: k for k, var in enumerate(tables.state)}

    def of(k: int, var: Var) -> list[int]:
        behind = [next_value(var.name)]
        for drawn in behind:
            if drawn not in number:
                read = {a for table in tables.conditionals[drawn].tables for a in table.axes}
                behind += read - {*behind}
        others = {number[a] for a in behind if a in number and sizes[number[a]] > 1} - {k}
        return sorted(others, key=lambda other: (k - other) % len(sizes))

    return [of(k, var) for var, k in number.items()]


def _ancestors(component: int, parents: Sequence[Sequence[int]]) -> tuple[int, ...]:
    found = [component]
    for k in found:
        found += [other for other in parents[k] if other not in found][: _WIDEST - len(found)]
    return tuple(found)


def _kinds(tables: RuleTables, parents: Sequence[Sequence[int]]) -> list[int]:
    """Colour refinement, from each component's rule, start and rewards."""

    def digest(table: RuleTable) -> bytes:
        return np.sort(table.entries, axis=None).tobytes()

    def numbered(keys: Sequence[Hashable]) -> list[int]:
        numbers: dict[Hashable, int] = {}
        return [numbers.setdefault(key, len(numbers)) for key in keys]

    marks = {
        var: list(map(digest, tables.conditionals[next_value(var.name)].tables))
        for var in tables.state
    }
    for term in tables.terms:
        for var in term.table.axes:
            marks[var].append(b"reward" + digest(term.table))
    starts = tables.model.start_network
    kinds = numbered([(starts[var].expr, *sorted(marks[var])) for var in tables.state])
    for _ in range(_REFINEMENTS):
        children: list[list[int]] = [[] for _ in parents]
        for k, others in enumerate(parents):
            for other in others:
                children[other].append(kinds[k])
        around = zip(kinds, parents, children, strict=True)
        kinds = numbered([(k, tuple(kinds[p] for p in ps), *sorted(cs)) for k, ps, cs in around])
    return kinds
