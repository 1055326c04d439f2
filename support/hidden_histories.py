"""Logs in which a violation is easy to miss, or easy to imagine."""

from __future__ import annotations

import numpy as np
import pandas as pd


def corridor(
    episodes: int,
    length: int,
    seed: int = 0,
    *,
    cue_at: int = 0,
    dawdling: float = 0,
    blur: float = 0,
    expert: bool = False,
) -> pd.DataFrame:
    """A sign in one cell says which action pays in the last. `dawdling` is the chance to stay.

    With `blur` the features are real numbers. The `expert` always takes the action that pays.
    """
    rng, parts = np.random.default_rng(seed), []
    for episode, cue in enumerate(rng.integers(2, size=episodes)):
        stays = rng.geometric(1 - dawdling, length - 2)
        cells = np.repeat(np.arange(length), [1, *stays, 1])
        actions = rng.integers(2, size=len(cells))
        actions[-1] = cue if expert else actions[-1]
        last = cells == length - 1
        sign = np.where(cells == cue_at, 2 * cue - 1, 0)
        parts.append(
            np.column_stack(
                [0 * cells + episode, cells, sign, actions, last & (actions == cue), last]
            )
        )
    names = ["episode", "cell", "sign", "action", "reward", "terminated"]
    log = pd.DataFrame(np.vstack(parts), columns=names)
    if blur:
        log[["cell", "sign"]] = log[["cell", "sign"]] + rng.normal(0, blur, (len(log), 2))
    return log


def late_reward(rows: int, lag: int, seed: int = 0, *, real: bool = False) -> pd.DataFrame:
    """One long episode, whose reward follows what was seen `lag` steps ago."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows) if real else rng.integers(2, size=rows)
    earlier = np.roll(x, lag)
    reward = earlier + rng.normal(size=rows) if real else rng.random(rows) < 0.25 + earlier / 2
    return pd.DataFrame({"x": x, "action": rng.integers(2, size=rows), "reward": reward * 1})


def echo(rows: int, seed: int = 0, repeats: float = 0.7) -> pd.DataFrame:
    """A bit that `repeats` the one before the last. At one half it is Markov."""
    flips = np.random.default_rng(seed).random((-(-rows // 2), 2)) > repeats
    return pd.DataFrame({"x": (flips.cumsum(axis=0) % 2).ravel()[:rows], "action": 0, "reward": 0})


def catalogue(rows: int, items: int, seed: int = 0, *, lag: int = 1) -> pd.DataFrame:
    """Arbitrary identifiers. The reward belongs to the one `lag` steps ago."""
    rng = np.random.default_rng(seed)
    shown, pays = rng.integers(items, size=rows), rng.integers(2, size=items)
    return pd.DataFrame({"item": shown, "action": 0, "reward": np.roll(pays[shown], lag)})


def mud(rows: int, seed: int = 0, patches: int = 40) -> pd.DataFrame:
    """Markov, but rough: each patch of ground has a grip of its own, which sets the stride."""
    rng, walkers = np.random.default_rng(seed), rows // 100
    grip, place = rng.choice([0.1, 1], (patches, patches)), rng.uniform(0, patches, (walkers, 2))
    actions, places = rng.integers(4, size=(100, walkers)), []
    for action in actions:
        places.append(place)
        heading = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])[action]
        stride = 0.2 * grip[tuple(place.astype(int).T)][:, None] * heading
        place = np.clip(place + stride + rng.normal(0, 0.005, place.shape), 0, patches - 1e-3)
    log = pd.DataFrame(np.stack(places, axis=1).reshape(-1, 2), columns=["x", "y"])
    return log.assign(episode=np.arange(len(log)) // 100, action=actions.T.ravel(), reward=0)


def shrinking_prize(episodes: int, seed: int = 0, side: int = 6) -> pd.DataFrame:
    """A room, seen one-hot. The prize in its far corner shrinks with the unseen time."""
    moves = np.random.default_rng(seed).integers(4, size=(100, episodes))
    place, cells = np.zeros((episodes, 2), int), [np.zeros(episodes, int)]
    for move in moves:
        place = np.clip(place + np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])[move], 0, side - 1)
        cells.append(place @ (1, side))
    path = np.array(cells).T
    arrives = path[:, 1:] == side**2 - 1
    episode, step = np.nonzero(arrives.cumsum(axis=1) - arrives == 0)
    seen = pd.DataFrame(path[episode, step, None] == np.arange(side**2), dtype=np.int8)
    there = arrives[episode, step]
    return seen.add_prefix("at_").assign(
        episode=episode,
        action=moves[step, episode],
        reward=there * (1 - step / 100),
        terminated=there,
    )
