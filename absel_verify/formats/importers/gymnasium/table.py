"""An environment's `P` table and start, read and checked."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError
from absel_verify.formats.importers.tabular.kernel import checked_rows
from absel_verify.formats.importers.tabular.layouts import numeric
from absel_verify.model.expressions.numbers import Rounding

Key = Any  # a state or an action, as the environment has it

_RESETS_TRIED = 300


class TableEntry(NamedTuple):
    chance: Any
    state: Key
    reward: Any
    ended: bool


@dataclass
class EnvironmentTable:
    """Entries with no chance are left out, and so are actions with no entries."""

    moves: dict[Key, dict[Key, list[TableEntry]]]
    start: dict[Key, Any]
    notes: list[str]

    def rows(self) -> Iterator[tuple[Key, Key, list[TableEntry]]]:
        for state, row in self.moves.items():
            checkpoint()
            yield from ((state, action, entries) for action, entries in row.items())

    def states(self) -> list[Key]:
        entered = (entry.state for _, _, entries in self.rows() for entry in entries)
        return list(dict.fromkeys(itertools.chain(self.moves, entered, self.start)))

    def reachable(self) -> tuple[set[Key], set[Key]]:
        """The states that are entered with the episode going on, and with it ending."""
        going, ending, pending = set[Key](), set[Key](), list(self.start)
        while pending:
            checkpoint()
            if not self.moves.get(state := pending.pop()):
                raise InputError(f"P has no moves for state {state}", "Add them.")
            for entry in itertools.chain(*self.moves[state].values()):
                if not entry.ended and entry.state not in going:
                    pending.append(entry.state)
                (ending if entry.ended else going).add(entry.state)
        return going, ending


def read_table(core: Any, start: Any) -> EnvironmentTable:
    states, actions = (getattr(core, f"{k}_space", None) for k in ("observation", "action"))
    moves = {
        state: {
            action: _entries(entries, state, action)
            for action, entries in _by_key(row, actions, f"P[{state}]").items()
        }
        for state, row in _by_key(core.P, states, "P").items()
    }
    table = EnvironmentTable(
        {state: {a: row[a] for a in row if row[a]} for state, row in moves.items()}, {}, []
    )
    rows = list(table.rows())
    chances = numeric([entry.chance for _, _, entries in rows for entry in entries], "P")
    first_entry = np.cumsum([0, *(len(entries) for _, _, entries in rows)])
    checked_rows(chances, first_entry, lambda k: f"P[{rows[k][0]}][{rows[k][1]}]", Rounding())
    rewards = numeric([entry.reward for _, _, entries in rows for entry in entries], "P")
    if not np.isfinite(rewards).all():
        raise InputError("P holds a reward that is not finite", "Correct it.")
    for state, action, entries in rows:
        table.moves[state][action] = [entry for entry in entries if entry.chance]
    table.start = _start(core, start, states, table.notes)
    return table


def _by_key(container: Any, space: Any, what: str) -> Mapping[Key, Any]:
    """A list has an item for each member of the `space`, which need not count from 0."""
    if isinstance(container, Mapping):
        return container
    if not isinstance(container, Collection):
        raise InputError(f"cannot read {what}", "Give a dict or a list.")
    fits = isinstance(space, gymnasium.spaces.Discrete) and len(container) <= space.n
    return dict(enumerate(container, int(space.start) if fits else 0))


def _entries(entries: Any, state: Key, action: Key) -> list[TableEntry]:
    checkpoint()
    try:
        found = [TableEntry(p, entered, r, bool(ended)) for p, entered, r, ended in entries]
        hash(tuple(found))
    except (TypeError, ValueError):
        fix = "Each entry is (probability, next state, reward, terminated)."
        raise InputError(f"cannot read P[{state}][{action}]", fix) from None
    return found


def _start(core: Any, given: Any, space: Any, notes: list[str]) -> dict[Key, Any]:
    for stated in (given, *(getattr(core, k, None) for k in ("initial_state_distrib", "isd"))):
        if stated is not None:
            is_state = isinstance(stated, int | str | np.integer)
            by_state = {stated: 1} if is_state else _by_key(stated, space, "the start")
            chances = numeric(list(by_state.values()), "start")
            checked_rows(chances, np.array([0, len(chances)]), lambda _: "the start", Rounding())
            return {state: chance for state, chance in by_state.items() if chance}
    # Verdicts depend on the exact start, so frequencies from resets will not do.
    seeds = range(_RESETS_TRIED) if hasattr(core, "reset") else ()
    seen = [core.reset(seed=seed)[0] for seed in seeds]
    if not all(isinstance(state, Hashable) for state in seen) or len(set(seen)) != 1:
        raise InputError(
            "the environment does not state its start distribution",
            "Give it initial_state_distrib, or pass start={state: probability}.",
        )
    notes.append(f"The start is the one state that {_RESETS_TRIED} resets all gave.")
    return {seen[0]: 1}
