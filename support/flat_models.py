"""Random flat models whose states are copies of a few, so that much can be lumped."""

from __future__ import annotations

import numpy as np

from absel_verify.formats.importers.tabular import from_arrays
from absel_verify.model.factored_mdp import Model


def copied_states(seed: int) -> tuple[Model, np.ndarray]:
    """A model, and for each state the one that it copies. Now and then one copy is spoilt."""
    rng = np.random.default_rng(seed)
    originals, n_actions = rng.integers(2, 5), rng.integers(1, 3)
    labels = np.append(np.arange(originals), rng.integers(originals, size=rng.integers(1, 5)))
    count = len(labels)
    transitions = np.zeros((count, n_actions, count))
    # Thirds, so that equal exact sums come from different floats.
    targets = rng.integers(originals, size=(originals, n_actions, 3))
    for state, action, third in np.ndindex(count, n_actions, 3):
        copies = np.flatnonzero(labels == targets[labels[state], action, third])
        transitions[state, action, rng.choice(copies)] += 1 / 3
    rewards = (rng.random((originals, n_actions, originals)) < 0.2)[labels][:, :, labels] * 0.1
    available = (rng.random((originals, n_actions)) < 0.8)[labels]
    available[:, 0] = True
    terminal = (labels == originals - 1) & (rng.random() < 0.3)
    match rng.integers(8):
        case 0:
            rewards[-1, 0] += 1
        case 1:
            transitions[-1, 0] = np.roll(transitions[-1, 0], 1)
        case 2:
            available[-1, -1] = True
        case 3:
            terminal[-1] = True
    start = (rng.random(count) < 0.6) & ~terminal
    start[0] = True
    model = from_arrays(
        transitions,
        rewards,
        start=start / start.sum(),
        terminal=terminal,
        available=available,
        discount=0.9,
    )
    return model, labels
