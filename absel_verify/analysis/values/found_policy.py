"""A policy that a solver found, as a table over what an abstraction shows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from absel_verify.model.expressions.numbers import Value, simplest_near
from absel_verify.model.factored_mdp import Abstraction, State
from absel_verify.model.flat.enumerated_mdp import EnumeratedMDP, Labelling
from absel_verify.model.flat.sparse import Array
from absel_verify.solvers.policies.policy_space import PolicySpace
from absel_verify.solvers.solution import PairPolicy

_MOST_PLAIN_ROWS = 200_000

# An abstract state, a step or None for every other, an action's position, and its probability.
PolicyRow = tuple[State, int | None, int, float]


@dataclass(frozen=True, eq=False)
class FoundPolicy:
    """It reads the entries of `seen`. Outside the steps in `changes`, it is as at step 0."""

    seen: Abstraction
    views: Callable[[], Sequence[State]]  # by label
    table_at: Callable[[int], Array]  # by step: probabilities by label and action
    changes: range = range(0)

    @staticmethod
    def of_tables(seen: Abstraction, labelling: Labelling, tables: Array) -> FoundPolicy:
        """`tables` are by step, label and action. A single step stands for all."""
        tables = tables[:1] if (tables == tables[0]).all() else tables
        last = len(tables) - 1
        return FoundPolicy(
            seen, labelling.views, lambda step: tables[min(step, last)], range(1, len(tables))
        )

    def by_pair(self, listing: EnumeratedMDP, horizon: int) -> Array:
        """Probabilities by step and pair, in an enumeration that has all that it reads."""
        labelling, number = listing.labelling(self.seen), {v: k for k, v in enumerate(self.views())}
        known = np.array([*(number.get(view, -1) for view in labelling.views()), -1])
        space = PolicySpace(listing.mdp, labelling.labels)

        def at(step: int) -> Array:
            table = self.table_at(step)[known, : space.shape[1]] * (known >= 0)[:, None]
            table = np.pad(table, ((0, 0), (0, space.shape[1] - table.shape[1])))
            policy, lacking = space.spread(table), space.lacking(table > 0)
            policy[lacking[listing.mdp.situation]] = 0
            policy[listing.mdp.first_pair[lacking]] = 1
            return policy

        return np.array([at(step) for step in range(horizon if self.changes else 1)])

    def rows(self, horizon: int) -> Iterator[PolicyRow]:
        """The first row that matches counts. A long table has only the steps that differ."""
        views, first = self.views(), self.table_at(0)
        is_plain = bool(self.changes) and horizon * len(views) <= _MOST_PLAIN_ROWS
        for step in range(horizon) if is_plain else self.changes:
            table = self.table_at(step)
            differs = is_plain | (table != first).any(axis=1, keepdims=True)
            yield from _rows(views, step, table * differs)
        if not is_plain:
            yield from _rows(views, None, first)


def _rows(views: Sequence[State], step: int | None, table: Array) -> Iterator[PolicyRow]:
    for label, action in np.argwhere(table[: len(views)]).tolist():
        yield views[label], step, action, float(table[label, action])


def as_read_back(space: PolicySpace, tables: Array, *, exact: bool) -> PairPolicy:
    """The weights by pair that `tables` have once they are written to a file and read again."""
    distinct, position = np.unique(tables, return_inverse=True)
    numbers: list[Value] = list(map(simplest_near, distinct.tolist()))
    weights = np.array(numbers, object if exact else float)[position.reshape(tables.shape)]
    if len(tables) == 1 or (tables == tables[0]).all():
        return space.by_pair(weights[0])
    return lambda step: space.by_pair(weights[step])
