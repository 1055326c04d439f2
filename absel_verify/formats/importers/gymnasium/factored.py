"""A `P` table as the description of a model with a component for each factor of the state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from absel_verify.core.errors import InputError
from absel_verify.formats.importers.environments import Factors, Key
from absel_verify.formats.importers.gymnasium.table import EnvironmentTable
from absel_verify.formats.importers.tables import drawn
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Number, Rounding, Value, numbers_first
from absel_verify.model.expressions.tree import (
    ACTION,
    FALSE,
    TRUE,
    Const,
    Expr,
    local,
    next_value,
    now,
    table,
)
from absel_verify.model.factored_mdp import Model, State
from absel_verify.model.flat_model import STATE
from absel_verify.model.spec.builder import build_model
from absel_verify.model.spec.rules import exact

_OUTCOME = "which outcome"
_ENDED = "episode_over"


class _Outcome(NamedTuple):
    state: Key
    reward: Number
    ended: bool


def _lookup(given: Sequence[Expr], rows: Mapping[State, Expr], otherwise: Expr) -> Expr:
    listed = [(pattern, rule) for pattern, rule in rows.items() if rule is not otherwise]
    rest = (ops.ANYTHING,) * len(given), otherwise
    return table(given, [*listed, rest]) if listed else otherwise


def factored_model(source: EnvironmentTable, factors: Factors, keys: Mapping[str, object]) -> Model:
    reader = _FactoredTable(source, factors)
    return build_model(**reader.description() | dict(keys)).with_notes(reader.rounding.notes)


class _FactoredTable:
    def __init__(self, source: EnvironmentTable, factors: Factors) -> None:
        self.source, self.rounding = source, Rounding()
        self.names, decode = factors
        self.parts = {s: tuple(map(self._exact, decode(s))) for s in source.states()}
        if len(set(self.parts.values())) < len(self.parts):
            raise InputError("two states have the same factors", "Add one that tells them apart.")
        self.distributions = {
            (*self.parts[state], self._exact(action)): self._summed(
                (_Outcome(e.state, self._exact(e.reward), e.ended), e.chance) for e in entries
            )
            for state, action, entries in source.rows()
        }

    def _exact(self, item: object) -> Value:
        return exact(item, self.rounding)

    def _summed(self, entries: Iterable[tuple[Key, Value]]) -> dict[Key, Number]:
        outcomes, chances = zip(*entries, strict=True)
        distribution: dict[Key, Number] = defaultdict(int)
        exact_chances = self.rounding.row(list(map(self._exact, chances)))
        for outcome, chance in zip(outcomes, exact_chances, strict=True):
            distribution[outcome] += chance
        return distribution

    def description(self) -> dict[str, object]:
        current, distributions = [now(name) for name in self.names], self.distributions
        draws = any(len(distribution) > 1 for distribution in distributions.values())
        given = [*current, ACTION, *[local(_OUTCOME)] * draws]
        outcomes = {
            (*pair, *[k] * draws): outcome
            for pair, distribution in distributions.items()
            for k, outcome in enumerate(distribution)
        }

        def moving(k: int) -> Expr:
            values = {key: self.parts[outcome.state][k] for key, outcome in outcomes.items()}
            changes = {key: Const(value) for key, value in values.items() if value != key[k]}
            return _lookup(given, changes, current[k])

        start = self._summed(self.source.start.items())
        components = {
            name: {
                "values": sorted({p[k] for p in self.parts.values()}, key=numbers_first),
                "start": self._start_rule(start, k),
                "next": moving(k),
            }
            for k, name in enumerate(self.names)
        }
        going, ending = self.source.reachable()
        ends = {self.parts[state]: TRUE for state in self.parts if state in ending}
        terminal: Expr | str = _lookup([next_value(name) for name in self.names], ends, FALSE)
        if going & ending:
            flags = {key: Const(outcome.ended) for key, outcome in outcomes.items()}
            components[_ENDED] = {
                "values": [0, 1],
                "start": 0,
                "next": _lookup(given, flags, FALSE),
            }
            terminal = _ENDED
            self.rounding.note(f"The state entered does not tell the end, so {_ENDED} was added.")
        actions = sorted({pair[-1] for pair in distributions}, key=numbers_first)
        withheld = {
            pair: FALSE
            for state, row in self.source.moves.items()
            for pair in ((*self.parts[state], action) for action in actions)
            if row and pair not in distributions
        }
        chances = {
            pair: drawn(dict(enumerate(distribution.values())))
            for pair, distribution in distributions.items()
        }
        return {
            "actions": actions,
            "components": components,
            "features": self._state_number(current),
            "locals": {_OUTCOME: _lookup([*current, ACTION], chances, FALSE)} if draws else None,
            "reward": _lookup(given, {k: Const(o.reward) for k, o in outcomes.items()}, FALSE),
            "terminal": terminal if ending else None,
            "available": _lookup([*current, ACTION], withheld, TRUE),
        }

    def _state_number(self, current: Sequence[Expr]) -> dict[str, Expr] | None:
        """The environment's own number for a state, by which an array of labels is ordered."""
        is_numbered = all(isinstance(state, int | np.integer) for state in self.parts)
        if STATE in self.names or len(self.names) == 1 or not is_numbered:
            return None
        numbers: dict[State, Expr] = {p: Const(int(state)) for state, p in self.parts.items()}
        return {STATE: _lookup(current, numbers, next(iter(numbers.values())))}

    def _start_rule(self, start: Mapping[Key, Number], k: int) -> Expr:
        """The start of factor `k` given the earlier ones."""
        distributions: dict[State, dict[Value, Number]] = defaultdict(lambda: defaultdict(int))
        for state, chance in start.items():
            distributions[self.parts[state][:k]][self.parts[state][k]] += chance
        rules = {earlier: drawn(distribution) for earlier, distribution in distributions.items()}
        return _lookup([now(name) for name in self.names[:k]], rules, next(iter(rules.values())))
