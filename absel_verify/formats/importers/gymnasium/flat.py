"""A `P` table over numbered states as a flat model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from absel_verify.core.errors import Place
from absel_verify.formats.importers.gymnasium.table import EnvironmentTable
from absel_verify.formats.importers.tabular import model_of_rows
from absel_verify.formats.importers.tabular.layouts import numeric
from absel_verify.model.factored_mdp import Model
from absel_verify.model.spec.builder import SETTINGS


def flat_model_of(table: EnvironmentTable, keys: Mapping[str, Any], place: Place) -> Model | None:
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


def _floats(numbers: list[Any]) -> np.ndarray:
    array = numeric(numbers, "P")
    return array if array.dtype == np.float32 else array.astype(float)
