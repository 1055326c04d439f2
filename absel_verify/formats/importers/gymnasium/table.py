"""An environment's `P` table and start: read, checked, and as a flat model."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import gymnasium
import numpy as np
from scipy import sparse

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError, Place
from absel_verify.formats.importers.environments import Key
from absel_verify.formats.importers.tabular import model_of_rows
from absel_verify.formats.importers.tabular.kernel import checked_rows
from absel_verify.formats.importers.tabular.layouts import numeric
from absel_verify.model.expressions.numbers import Rounding, Value
from absel_verify.model.factored_mdp import Model
from absel_verify.model.spec.builder import SETTINGS

_RESETS_TRIED = 300


class TableEntry(NamedTuple):
    chance: Value
    state: Key
    reward: Value
    ended: bool


@dataclass
class EnvironmentTable:
    """Entries with no chance are left out, and so are actions with no entries."""

    moves: dict[Key, dict[Key, list[TableEntry]]]
    start: dict[Key, Value]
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


def read_table(core: object, start: object) -> EnvironmentTable:
    states, actions = (getattr(core, f"{k}_space", None) for k in ("observation", "action"))
    moves = {
        state: {
            action: _entries(entries, state, action)
            for action, entries in _by_key(row, actions, f"P[{state}]").items()
        }
        for state, row in _by_key(getattr(core, "P", None), states, "P").items()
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


def _by_key(container: object, space: object, what: str) -> Mapping[Key, Value]:
    """A list has an item for each member of the `space`, which need not count from 0."""
    if isinstance(container, Mapping):
        return container
    if not isinstance(container, Collection):
        raise InputError(f"cannot read {what}", "Give a dict or a list.")
    if isinstance(space, gymnasium.spaces.Discrete) and len(container) <= space.n:
        return dict(enumerate(container, int(space.start)))
    return dict(enumerate(container))


def _entries(
    entries: Iterable[tuple[Value, Key, Value, bool]], state: Key, action: Key
) -> list[TableEntry]:
    checkpoint()
    try:
        found = [TableEntry(p, entered, r, bool(ended)) for p, entered, r, ended in entries]
        hash(tuple(found))
    except (TypeError, ValueError):
        fix = "Each entry is (probability, next state, reward, terminated)."
        raise InputError(f"cannot read P[{state}][{action}]", fix) from None
    return found


def _start(core: object, given: object, space: object, notes: list[str]) -> dict[Key, Value]:
    for stated in (given, *(getattr(core, k, None) for k in ("initial_state_distrib", "isd"))):
        if stated is not None:
            is_state = isinstance(stated, int | str | np.integer)
            by_state = {stated: 1} if is_state else _by_key(stated, space, "the start")
            chances = numeric(list(by_state.values()), "start")
            checked_rows(chances, np.array([0, len(chances)]), lambda _: "the start", Rounding())
            return {state: chance for state, chance in by_state.items() if chance}
    # Verdicts depend on the exact start, so frequencies from resets will not do.
    seen = [core.reset(seed=k)[0] for k in range(_RESETS_TRIED)] if hasattr(core, "reset") else []
    if not all(isinstance(state, Hashable) for state in seen) or len(set(seen)) != 1:
        raise InputError(
            "the environment does not state its start distribution",
            "Give it initial_state_distrib, or pass start={state: probability}.",
        )
    notes.append(f"The start is the one state that {_RESETS_TRIED} resets all gave.")
    return {seen[0]: 1}


def flat_model_of(table: EnvironmentTable, keys: Mapping[str, Value], place: Place) -> Model | None:
    """None unless the states count from 0, and the state entered tells the reward and the end."""
    states, (going, ending) = table.states(), table.reachable()
    actions = list({action for row in table.moves.values() for action in row})
    if (
        not all(isinstance(key, int | np.integer) for key in (*states, *actions))
        or set(states) != set(range(len(states)))
        or ending & {*going, *table.start}
        or not keys.keys() <= {*SETTINGS, "features"}
    ):
        return None
    position = {action: k for k, action in enumerate(sorted(map(int, actions)))}
    available = np.zeros((len(states), len(actions)), bool)
    rows, entered, chances, paid = [], [], [], []
    for state, action, entries in table.rows():
        available[state, position[action]] = True
        rewards = {entry.state: entry.reward for entry in entries}
        if any(rewards[entry.state] != entry.reward for entry in entries):
            return None
        rows += [int(state) * len(actions) + position[action]] * len(entries)
        entered += [entry.state for entry in entries]
        chances += [entry.chance for entry in entries]
        # The matrices add up what is listed twice, which is right for chances alone.
        paid += [rewards.pop(entry.state, 0 * entry.reward) for entry in entries]
    terminal = np.count_nonzero(available, axis=1) == 0
    terminal[list(ending)] = True
    start = np.zeros(len(states), (weights := numeric(list(table.start.values()), "start")).dtype)
    start[list(table.start)] = weights
    transitions, rewards_by_entry = (
        sparse.csr_array((_floats(numbers), (rows, entered)), shape=(available.size, len(states)))
        for numbers in (chances, paid)
    )
    if not ending:
        available[terminal] = True  # never reached, and no reason to make the task episodic
        loops = np.flatnonzero(np.repeat(terminal, len(actions)))
        stay = np.ones(len(loops), transitions.dtype), (loops, loops // len(actions))
        transitions += sparse.csr_array(stay, shape=transitions.shape)
    arrays = {"start": start, "terminal": terminal if ending else None, "available": available}
    features = (settings := dict(keys)).pop("features", None)
    return model_of_rows(
        transitions, rewards_by_entry, arrays, features, list(position), settings, place
    )


def _floats(numbers: list[Value]) -> np.ndarray:
    array = numeric(numbers, "P")
    return array if array.dtype == np.float32 else array.astype(float)
