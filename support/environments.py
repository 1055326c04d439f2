"""Environments without a table, and the same tasks as models written by hand."""

import gymnasium
import numpy as np

from absel_verify import build_model

MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]


class Gridworld(gymnasium.Env):
    """A move fails one time in ten. The far corner pays 5 if the key was fetched, and else 1."""

    def __init__(self, size=3):
        self.size, self.moves, self.action_space = (
            size,
            np.array(MOVES),
            gymnasium.spaces.Discrete(4),
        )
        self.observation_space = gymnasium.spaces.MultiDiscrete([size, size])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pos, self.has_key = np.array([self.np_random.integers(2), 0]), False
        self.steps, self.facing = 0, None
        return self.pos.copy(), {}

    def step(self, action):
        self.steps, self.facing = self.steps + 1, action
        if self.np_random.random() >= 0.1:
            self.pos += self.moves[action]
            np.clip(self.pos, 0, self.size - 1, out=self.pos)
        self.has_key |= tuple(self.pos) == (0, self.size - 1)
        is_there = min(self.pos) == self.size - 1
        reward = (5 if self.has_key else 1) if is_there else -0.1
        return self.pos.copy(), reward, is_there, self.steps >= 30, {}

    def render(self):
        return f"at {self.pos}, facing {self.facing}"


def gridworld_by_hand():
    def axis(k, start):
        step = f"clip(pos_{k} + moves * {[move[k] for move in MOVES]}[action], 0, 2)"
        return {"values": "range(3)", "start": start, "next": step}

    key = {"values": [0, 1], "start": 0, "next": "has_key or next([pos_0, pos_1]) == [0, 2]"}
    return build_model(
        actions="range(4)",
        horizon=30,
        locals={"moves": "bernoulli(0.9)"},
        components={"pos_0": axis(0, "bernoulli(1/2)"), "pos_1": axis(1, 0), "has_key": key},
        reward="1 + 4 * has_key if next(pos_0 + pos_1) == 4 else -0.1",
        terminal="pos_0 + pos_1 == 4",
    )


def sticky_lake_by_hand():
    """FrozenLake-v1 inside StickyAction(0.25)."""

    def axis(name, steps):
        return {"values": "range(4)", "start": 0, "next": f"clip({name} + {steps}[way], 0, 3)"}

    return build_model(
        actions="range(4)",
        horizon=100,
        locals={
            "played": "last if last != none and bernoulli(1/4) else action",
            "way": "(played + uniform([-1, 0, 1])) % 4 if played != none else 0",
        },
        components={
            "row": axis("row", [0, 1, 0, -1]),
            "column": axis("column", [-1, 0, 1, 0]),
            "last": {"values": ["none", 0, 1, 2, 3], "start": "none", "next": "played"},
        },
        reward="next(4 * row + column) == 15",
        terminal="4 * row + column in [5, 7, 11, 12, 15]",
    )


def untabled(name, **options):
    """A toy task whose table cannot be seen from outside."""
    env = gymnasium.make(name, **options)
    core = env.unwrapped
    kind, table = type(core), vars(core).pop("P")

    def step(self, action):
        self.P = table
        try:
            return kind.step(self, action)
        finally:
            del self.P

    core.__class__ = type("Untabled", (kind,), {"step": step})
    return env
