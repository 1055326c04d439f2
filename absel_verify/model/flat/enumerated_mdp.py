"""An enumerated MDP together with the components' values in each of its states."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import Expr, Var
from absel_verify.model.factored_mdp import Abstraction, State
from absel_verify.model.flat.batch_inference import Column, grouped, rows_of
from absel_verify.model.flat.sparse import Array, SparseMDP

MAX_TRANSITIONS = 20_000_000
BYTES_A_TRANSITION = 80  # at the peak, while the matrix is put together


class Labelling(NamedTuple):
    labels: Array  # by situation, a number for what it looks like; the end has the last to itself
    entries: Sequence[Column]  # by label but the end's

    @property
    def size(self) -> int:
        return int(self.labels[-1])

    def views(self) -> list[State]:
        """The abstract state of each label but the end's."""
        return rows_of(self.entries, np.arange(self.size))


@dataclass(frozen=True)
class EnumeratedMDP:
    """`columns` give each component's value in each situation but the end."""

    mdp: SparseMDP
    columns: dict[Var, Column]
    _derived: dict[Expr, Column] = field(default_factory=dict, init=False, repr=False)

    def labelling(self, abstraction: Abstraction) -> Labelling:
        seen = list(map(self._column, abstraction.entries.values()))
        examples, labels = grouped(seen, len(self.mdp.node) - 1)
        return Labelling(np.append(labels, len(examples)), [one.take(examples) for one in seen])

    def labels(self, abstraction: Abstraction) -> Array:
        return self.labelling(abstraction).labels

    def _column(self, rule: Rule) -> Column:
        if isinstance(rule.expr, Var):
            return self.columns[rule.expr]
        if rule.expr not in self._derived:  # each remedy asks for the same entries again
            self._derived[rule.expr] = self._evaluated(rule)
        return self._derived[rule.expr]

    def _evaluated(self, rule: Rule) -> Column:
        reads = sorted(rule.expr.reads)
        columns = [self.columns[var] for var in reads]
        examples, case = grouped(columns, len(self.mdp.node) - 1)
        rows = rows_of(columns, examples)
        shown = [rule.value(dict(zip(reads, row, strict=True))) for row in rows]
        codes = {item: code for code, item in enumerate(dict.fromkeys(shown))}
        return Column(np.array([codes[item] for item in shown])[case], list(codes))
