"""Logs with real-valued or sparse features whose truth is known by construction.

Each source gives a DataFrame that holds only what the agent is shown. `expert` play reads the true
state, and takes a random action one time in ten.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import gymnasium
import numpy as np
import pandas as pd

from absel_verify.logs.data.columns import Array

PLAYS = ("random", "expert")
_SLIPS = 0.1


@dataclass(frozen=True)
class Play:
    observations: Array
    actions: Array
    rewards: Array
    terminated: Array
    truncated: Array

    def log(self, shown: Array) -> pd.DataFrame:
        features = {f"x_{k}": column for k, column in enumerate(shown.T)}
        return pd.DataFrame(features).assign(
            action=self.actions,
            reward=self.rewards,
            terminated=self.terminated,
            truncated=self.truncated,
        )


def _swing_up(state: Array) -> float:
    angle, speed = np.arctan2(np.sin(state[0]), np.cos(state[0])), state[1]
    if abs(angle) < 0.6:
        return -10 * angle - 2 * speed
    return -speed * (speed**2 / 2 + 15 * (np.cos(angle) - 1))


def _balance(state: Array) -> int:
    return int(np.dot(state, [0.1, 0.5, 10, 2]) > 0)


_EXPERTS = {
    "CartPole": _balance,
    "Pendulum": _swing_up,
    "MountainCarContinuous": lambda state: np.sign(state[1]),
    "MountainCar": lambda state: 2 * int(state[1] > 0),
    "Acrobot": lambda state: 2 * int(state[3] > 0),
}


@functools.lru_cache(maxsize=16)
def played(name: str, rows: int, play: str, seed: int) -> Play:
    env, rng = gymnasium.make(name, disable_env_checker=True), np.random.default_rng(seed)
    expert = next(rule for key, rule in _EXPERTS.items() if key in name)
    space, steps = env.action_space, []
    observation, _ = env.reset(seed=seed)
    for slip, draw in rng.random((rows, 2)):
        by_chance = play == "random" or slip < _SLIPS
        if isinstance(space, gymnasium.spaces.Discrete):
            shown = action = int(draw * space.n) if by_chance else expert(env.unwrapped.state)
        else:
            most = float(space.high[0])
            wanted = most * (2 * draw - 1) if by_chance else expert(env.unwrapped.state)
            shown = min(max(wanted, -most), most)
            action = np.array([shown], np.float32)
        entered, reward, ended, cut, _ = env.step(action)
        steps.append((observation, shown, reward, ended, cut and not ended))
        observation = env.reset()[0] if ended or cut else entered
    return Play(*map(np.array, zip(*steps, strict=True)))


Step = Callable[[Array, Array, np.random.Generator], Array]


def system(step: Step, size: int, rows: int, play: str, seed: int, length: int = 100) -> Play:
    """Episodes of `length` steps of `step(states, actions, rng)`. The expert steers x_0 to 0."""
    rng, episodes = np.random.default_rng(seed), -(-rows // length)
    state, states, actions = rng.normal(size=(episodes, size)), [], []
    for _ in range(length):
        action = rng.uniform(-1, 1, episodes)
        if play == "expert":
            steered = np.clip(-state[:, 0] - state[:, min(1, size - 1)], -1, 1)
            action = np.where(rng.random(episodes) < _SLIPS, action, steered)
        states.append(state)
        actions.append(action)
        state = step(state, action, rng)
    seen = np.stack(states, axis=1).reshape(-1, size)[:rows]
    taken = np.stack(actions, axis=1).ravel()[:rows]
    cut = np.arange(1, rows + 1) % length == 0
    return Play(seen, taken, -np.abs(seen[:, 0]), np.zeros(rows, bool), cut)


def _mixing(size: int) -> Array:
    return np.linalg.qr(np.random.default_rng(size).normal(size=(size, size)))[0]


def linear(state, action, rng):
    pushed = 0.7 * state + 0.25 * state @ _mixing(state.shape[1]) + 0.3 * action[:, None]
    return pushed + 0.3 * rng.normal(size=state.shape)


def network(state, action, rng):
    drift = np.tanh(2 * state @ _mixing(state.shape[1]) + action[:, None])
    return 0.8 * state + 0.3 * drift + 0.1 * rng.normal(size=state.shape)


def oscillator(state, action, rng):
    """Van der Pol's, with a position and a velocity."""
    x, v = state.T
    kick = 0.1 * rng.normal(size=len(x))
    v = v + 0.1 * (np.clip(1 - x**2, -5, 1) * v - x + action) + kick
    return np.column_stack([x + 0.1 * v, v])


def heavy_tails(state, action, rng):
    x, v = state.T
    v = 0.9 * v - 0.1 * x + 0.2 * action + 0.2 * rng.standard_t(2, len(x))
    return np.column_stack([x + 0.2 * v + 0.02 * rng.standard_t(2, len(x)), v])


def wrap_around(state, action, rng):
    angle, v = state.T
    v = 0.95 * v + 0.2 * action + 0.3 * np.sin(angle) + 0.1 * rng.normal(size=len(v))
    return np.column_stack([(angle + 0.4 * v + np.pi) % (2 * np.pi) - np.pi, v])


def resets(state, action, rng):
    """A level that fills at a speed, and empties at once when it is full."""
    level, v = state.T
    v = 0.9 * v + 0.1 * action + 0.3 * rng.normal(size=len(v))
    return np.column_stack([np.where(level > 2, -2, level + 0.2 * np.exp(v / 2)), v])


def volatile(state, action, rng):
    """The second number is the last shock, which sets the spread of the next and not its mean."""
    x, last = state.T
    shock = np.where(np.abs(last) > 0.7, 1.5, 0.5) * rng.normal(size=len(x))
    return np.column_stack([0.8 * x + 0.3 * action + shock, shock])


def delayed(state, action, rng):
    x, first, second = state.T
    return np.column_stack([0.8 * x + second + 0.3 * rng.normal(size=len(x)), action, first])


def rough(state, action, rng):
    """It moves slowly through a field that changes quickly from place to place."""
    field = np.sin(3 * np.roll(state, 1, axis=1)) * np.cos(2 * np.roll(state, 2, axis=1))
    return state + 0.1 * (field - 0.2 * state) + 0.02 * rng.normal(size=state.shape)


def lorenz(state, action, rng):
    """Lorenz's chaotic ring of 1996."""
    flow = (np.roll(state, -1, axis=1) - np.roll(state, 2, axis=1)) * np.roll(state, 1, axis=1)
    return state + 0.02 * (flow - state + 6 + action[:, None]) + 0.01 * rng.normal(size=state.shape)


def counters(state, action, rng):
    """Whole numbers, too many for their combinations to recur. The first drifts by the second."""
    state = np.round(state)
    moved = state + rng.integers(-1, 2, state.shape) - (np.abs(state) > 4) * np.sign(state)
    moved[:, 0] = np.round(0.9 * state[:, 0] + state[:, 1] + action)
    return moved


def embedded(size: int) -> Callable[[Array, int], Array]:
    """A random network of two layers, wide enough to lose nothing."""

    def embed(seen: Array, seed: int) -> Array:
        rng, width = np.random.default_rng(seed), seen.shape[1]
        scaled = (seen - seen.mean(axis=0)) / seen.std(axis=0)
        hidden = np.tanh(scaled @ rng.normal(size=(width, 64)) / width**0.5 + rng.normal(size=64))
        return np.tanh(hidden @ rng.normal(size=(64, size)) / 8)

    return embed


def with_noise(columns: int) -> Callable[[Array, int], Array]:
    def widen(seen: Array, seed: int) -> Array:
        return np.hstack([seen, np.random.default_rng([seed, 1]).normal(size=(len(seen), columns))])

    return widen


def blurred(seen: Array, seed: int) -> Array:
    return seen + np.random.default_rng([seed, 1]).normal(0, 0.3, seen.shape) * seen.std(axis=0)


@dataclass(frozen=True)
class RealSource:
    """`world` is an environment's name, or a system's step and size. `shown` picks columns."""

    name: str
    markov: bool
    world: str | tuple[Step, int]
    shown: tuple[int, ...] | None = None
    view: Callable[[Array, int], Array] | None = None
    length: int = 100

    def log(self, rows: int, play: str = "random", seed: int = 0) -> pd.DataFrame:
        if isinstance(self.world, str):
            run = played(self.world, rows, play, seed)
        else:
            run = system(*self.world, rows, play, seed, self.length)
        seen = run.observations if self.shown is None else run.observations[:, self.shown]
        return run.log(self.view(seen, seed) if self.view else seen)


def _whole(seen: Array, _: int) -> Array:
    return np.round(seen).astype(int)


def _hidden(name: str, world, shown=None, view=None) -> RealSource:
    return RealSource(name, False, world, shown, view)


_CART, _PENDULUM, _CAR, _ACROBOT = "CartPole-v1", "Pendulum-v1", "MountainCar-v0", "Acrobot-v1"
SOURCES = (
    RealSource("CartPole", True, _CART),
    RealSource("Pendulum", True, _PENDULUM),
    RealSource("MountainCar", True, _CAR),
    RealSource("Acrobot", True, _ACROBOT),
    RealSource("CartPole in 16 numbers", True, _CART, view=embedded(16)),
    RealSource("Pendulum in 64 numbers", True, _PENDULUM, view=embedded(64)),
    RealSource("Pendulum through tanh", True, _PENDULUM, view=lambda seen, _: np.tanh(seen)),
    RealSource("Pendulum and 5 noise columns", True, _PENDULUM, view=with_noise(5)),
    RealSource("linear, 16 numbers, long episodes", True, (linear, 16), length=2000),
    RealSource("nonlinear, 8 numbers", True, (network, 8)),
    RealSource("chaotic, 16 numbers", True, (lorenz, 16)),
    RealSource("rough, 3 numbers", True, (rough, 3)),
    RealSource("oscillator", True, (oscillator, 2)),
    RealSource("heavy tails", True, (heavy_tails, 2)),
    RealSource("wrap-around", True, (wrap_around, 2)),
    RealSource("resets", True, (resets, 2)),
    RealSource("spread set by the state", True, (volatile, 2)),
    RealSource("6 counters", True, (counters, 6), view=_whole),
    _hidden("CartPole, positions", _CART, (0, 2)),
    _hidden("Pendulum, angle", _PENDULUM, (0, 1)),
    _hidden("MountainCar, position", _CAR, (0,)),
    _hidden("Acrobot, angles", _ACROBOT, (0, 1, 2, 3)),
    _hidden("CartPole, positions in 16 numbers", _CART, (0, 2), embedded(16)),
    _hidden("Pendulum, angle in 64 numbers", _PENDULUM, (0, 1), embedded(64)),
    _hidden("CartPole, positions and 5 noise columns", _CART, (0, 2), with_noise(5)),
    _hidden("heavy tails, position", (heavy_tails, 2), (0,)),
    _hidden("wrap-around, angle", (wrap_around, 2), (0,)),
    _hidden("resets, level", (resets, 2), (0,)),
    _hidden("CartPole, blurred positions", _CART, (0, 2), blurred),
    RealSource("spread set by the last shock", False, (volatile, 2), (0,)),
    RealSource("action two steps late", False, (delayed, 3), (0,)),
    RealSource("5 of 6 counters", False, (counters, 6), (0, 2, 3, 4, 5), _whole),
)
# Markov, but no regression learns it from so few rows, and no placebo is near.
VERY_ROUGH = RealSource("rough, 8 numbers", True, (rough, 8))
BY_NAME = {source.name: source for source in SOURCES}
