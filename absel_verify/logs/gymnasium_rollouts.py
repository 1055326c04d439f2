"""Sampling a Gymnasium environment, under a uniformly random policy or the user's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
import pandas as pd

from absel_verify.core.errors import InputError, Place
from absel_verify.core.progress import announce
from absel_verify.formats.importers.environments import factors_of, name_of
from absel_verify.logs.data.columns import Array
from absel_verify.logs.data.table import unused_name

MAX_FEATURES = 1000

Columns = dict[str, Array]
Act = Callable[[Any], Any]

_FEATURE_NAMES = {
    "CartPoleEnv": ("position", "velocity", "angle", "angular_velocity"),
    "MountainCarEnv": ("position", "velocity"),
    "Continuous_MountainCarEnv": ("position", "velocity"),
    "PendulumEnv": ("cos_angle", "sin_angle", "angular_velocity"),
}
_WRAP_IT = "Wrap the environment so that it shows the features to test."


def refuse_vectors(env: object) -> None:
    if isinstance(env, gymnasium.vector.VectorEnv) or hasattr(env, "num_envs"):
        cause = f"{type(env).__name__} is a vector environment"
        raise InputError(cause, "Give one of the environments in it, as gymnasium.make does.")


def run_environment(
    env: gymnasium.Env[Any, Any], steps: int, rng: np.random.Generator, act: Act | None = None
) -> tuple[Columns, Columns]:
    """The features, and the other columns of a log. `act` maps an observation to an action."""
    refuse_vectors(env)
    try:
        return _run(env, steps, rng, act)
    except InputError as error:
        raise error.at(Place(name_of(env))) from None
    except Exception as error:  # a user's environment may raise anything
        raise InputError(
            f"running it raised {type(error).__name__}: {error}",
            "Check it with gymnasium.utils.env_checker.check_env.",
            Place(name_of(env)),
        ) from error


def _run(
    env: gymnasium.Env[Any, Any], steps: int, rng: np.random.Generator, act: Act | None
) -> tuple[Columns, Columns]:
    observation, info = env.reset(seed=int(rng.integers(2**31)))
    (names, split), at_random = _splitter(env, observation), _random_play(env, rng)
    states, others, step = [], [], 0
    for done in range(steps):
        if done % 1000 == 0:
            announce(f"step {done:,} of {steps:,}")
        states.append(split(observation))
        if len(states[-1]) != len(names):
            cause = f"one observation has {len(names):,} numbers and another {len(states[-1]):,}"
            raise InputError(cause, _WRAP_IT)
        action = _checked(act(observation), env.action_space) if act else at_random(info)
        shown = _shown(action)
        observation, reward, ended, cut, info = env.step(action)
        others.append((step, shown, float(reward), bool(ended), bool(cut and not ended)))
        step += 1
        if ended or cut:
            (observation, info), step = env.reset(), 0
    features = pd.DataFrame(states, columns=names)
    rest = pd.DataFrame(others, columns=["step", "action", "reward", "terminated", "truncated"])
    return dict(features.items()), {name: column.to_numpy() for name, column in rest.items()}


def _splitter(env: Any, example: Any) -> tuple[list[str], Callable[[Any], list[Any]]]:
    """The names of an observation's features, and how to get their values."""
    core = getattr(env, "unwrapped", env)
    # A wrapper that changes the observation makes the names of the inner one wrong.
    unchanged = getattr(env, "observation_space", None) is getattr(core, "observation_space", None)
    factors = factors_of(env) if unchanged else None
    width = len(_values(example))
    if factors and width in (1, len(factors[0])):
        names, decode = factors
        return list(names), lambda seen: _values(tuple(decode(seen)))
    if width > MAX_FEATURES:
        cause = f"an observation has {width:,} numbers, over the limit of {MAX_FEATURES:,}"
        raise InputError(cause, _WRAP_IT)
    known = _FEATURE_NAMES.get(type(core).__name__, ()) if unchanged else ()
    if len(known) == width:
        return list(known), _values
    stem = "" if isinstance(example, Mapping) else "obs" if np.iterable(example) else "state"
    taken: set[str] = set()
    return [unused_name(name, taken) for name in _names(stem, example)], _values


def _parts(item: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(item, Mapping):
        return sorted(item.items(), key=lambda part: str(part[0]))
    return list(enumerate(item)) if isinstance(item, tuple | list) else None


def _names(name: str, item: Any) -> Iterator[str]:
    if isinstance(item, np.ndarray) and item.ndim:
        yield from (f"{name}_{k}" for k in range(item.size))
    elif (parts := _parts(item)) is None:
        yield name
    else:
        for key, part in parts:
            yield from _names(f"{name}_{key}" if name else str(key), part)


def _values(item: Any) -> list[Any]:
    if isinstance(item, np.ndarray | np.generic):
        return item.ravel().tolist()
    parts = _parts(item)
    return [item] if parts is None else [one for _, part in parts for one in _values(part)]


def _shown(action: Any) -> Any:
    """An action of several numbers is logged as a printed list, which reads back as a family."""
    parts = _values(action)
    return parts[0] if len(parts) == 1 else str(parts)


def _checked(action: Any, space: gymnasium.Space[Any]) -> Any:
    try:
        if isinstance(space, gymnasium.spaces.Box):
            # Environments commonly clip what is out of bounds.
            return np.asarray(action, space.dtype).reshape(space.shape)
        if isinstance(space, gymnasium.spaces.Discrete):
            if int(chosen := np.asarray(action).item()) == chosen and space.contains(int(chosen)):
                return int(chosen)
        elif space.contains(action):
            return action
    except (TypeError, ValueError):
        pass
    raise InputError(f"the policy chose {action!r}", f"Return an action of {space}.")


def _random_play(env: Any, rng: np.random.Generator) -> Callable[[Any], Any]:
    """From the last `info` to an action."""
    space = env.action_space
    space.seed(int(rng.integers(2**31)))
    # Taxi's mask only marks the moves that do nothing. They are available all the same.
    masked = type(getattr(env, "unwrapped", env)).__name__ != "TaxiEnv"

    def discrete(info: Any) -> int:
        mask = info.get("action_mask") if masked else None
        available = range(space.n) if mask is None else np.flatnonzero(mask)
        return int(space.start + available[int(rng.random() * len(available))])

    def continuous(_: Any) -> Array:
        # Actions that recur suit both tests, so each axis takes an end or its middle.
        low = np.where(space.bounded_below, space.low, np.minimum(-1, space.high - 2))
        high = np.where(space.bounded_above, space.high, np.maximum(1, low + 2))
        return (low + (high - low) * rng.integers(3, size=space.shape) / 2).astype(space.dtype)

    if isinstance(space, gymnasium.spaces.Discrete):
        return discrete
    return continuous if isinstance(space, gymnasium.spaces.Box) else lambda _: space.sample()
