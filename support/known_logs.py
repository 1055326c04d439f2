"""Logs whose features have known types, and finite tasks whose losses are known."""

from __future__ import annotations

import itertools

import numpy as np
import pandas as pd


def framed(features, action, reward, length):
    """A log of episodes of one length."""
    episode, step = np.divmod(np.arange(len(action)), length)
    marks = {"terminated": False, "truncated": step == length - 1}
    return pd.DataFrame(
        {"episode": episode, "step": step, **features, "action": action, "reward": reward, **marks}
    )


def slow(rng, rows, persistence=0.99):
    from scipy.signal import lfilter

    shocks = rng.normal(size=rows + 500) * (1 - persistence**2) ** 0.5
    return lfilter([1], [1, -persistence], shocks)[500:]


def with_needless(log, seed, copied, noise=4, distractors=4):
    """`log` with i.i.d. noise, slow distractors, and a copy and a square of one feature."""
    rng, rows = np.random.default_rng(seed), len(log)
    added = {f"noise{k}": rng.normal(size=rows) for k in range(noise)}
    added |= {f"slow{k}": slow(rng, rows) for k in range(distractors)}
    added |= {"copy": 2 * log[copied] + 1, "square": log[copied] ** 2}
    return pd.concat([log, pd.DataFrame(added)], axis=1), list(added)


def random_factored(seed, rows, matter=4, needless=6, length=50):
    """Features of 2 or 3 values with random tables. Each `x` feeds the one before, and `x0` the
    reward. Each `n` reads any other feature, and only an `n` reads it."""
    rng, episodes = np.random.default_rng(seed), rows // length
    names = [f"x{k}" for k in range(matter)] + [f"n{k}" for k in range(needless)]
    sizes = rng.integers(2, 4, len(names))
    others = [min(k + 1, matter - 1) for k in range(matter)]
    others += list(rng.integers(len(names), size=needless))
    tables = [rng.dirichlet([0.7] * size, (3, 3, 2)).cumsum(axis=-1) for size in sizes]
    states = np.empty((length, len(names), episodes), int)
    states[0], actions = (
        rng.integers(0, sizes[:, None], states[0].shape),
        rng.integers(2, size=(length, episodes)),
    )
    for step, k in itertools.product(range(length - 1), range(len(names))):
        chances = tables[k][states[step, k], states[step, others[k]], actions[step]]
        states[step + 1, k] = (rng.random((episodes, 1)) > chances[:, :-1]).sum(axis=1)
    features = {name: states[:, k].T.ravel() for k, name in enumerate(names)}
    action = actions.T.ravel()
    reward = (features["x0"] == action) + rng.normal(0, 0.5, len(action))
    return framed(features, action, reward, length), names[:matter]


class TwoFeatures:
    """A random task with the features `seen` and `hidden`, small enough to try every policy."""

    horizon = 3

    def __init__(self, seed, hidden_matters=1.0):
        rng = np.random.default_rng(seed)

        def mixed(table):
            by_seen = table.reshape(2, 2, *table.shape[1:])[:, [0, 0]].reshape(table.shape)
            return hidden_matters * table + (1 - hidden_matters) * by_seen

        self.moves = mixed(rng.dirichlet([0.4] * 4, (4, 2)))
        self.chances = mixed(rng.beta(0.5, 0.5, (4, 2)))
        self.start = rng.dirichlet([1] * 4)

    def loss(self):
        """Of the best policy that sees `seen` and the time."""
        best, values, states = np.zeros(4), [np.zeros(4)], np.arange(4)
        rules = [np.repeat(rule, 2) for rule in itertools.product(range(2), repeat=2)]
        for _ in range(self.horizon):
            best = (self.chances + self.moves @ best).max(axis=1)
            values = [(self.chances + self.moves @ v)[states, k] for v in values for k in rules]
        return self.start @ best - max(self.start @ one for one in values)

    def log(self, seed, rows, first_action=0.5):
        """`first_action` is the chance of action 0, in all states or in each."""
        rng, episodes = np.random.default_rng(seed), rows // self.horizon
        state, steps = rng.choice(4, episodes, p=self.start), []
        for _ in range(self.horizon):
            action = (rng.random(episodes) >= np.broadcast_to(first_action, 4)[state]).astype(int)
            steps.append([state, action, rng.random(episodes) < self.chances[state, action]])
            chances = self.moves[state, action].cumsum(axis=1)[:, :-1]
            state = (rng.random((episodes, 1)) > chances).sum(axis=1)
        state, action, reward = np.array(steps).transpose(1, 2, 0).reshape(3, -1)
        return framed({"seen": state // 2, "hidden": state % 2}, action, reward, self.horizon)
