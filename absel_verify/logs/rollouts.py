"""Running a Gymnasium environment under a policy, and naming the numbers that it shows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias, cast

import gymnasium
import numpy as np
import pandas as pd
from gymnasium.spaces import Box, Discrete

from absel_verify.core.errors import InputError, Place
from absel_verify.core.factories import find_factory
from absel_verify.core.files import PathLike
from absel_verify.core.progress import announce
from absel_verify.formats.importers.environments import factors_of, name_of
from absel_verify.formats.importers.sensor_names import own_names, shows_its_core
from absel_verify.logs.data.columns import Array
from absel_verify.logs.data.table import unused_name
from absel_verify.simulation.agents import Agent, AgentLike, agent_of
from absel_verify.simulation.spaces import layout_of

MAX_FEATURES = 1000

# Observations and actions are whatever the user's environment and policy agree on.
Environment: TypeAlias = gymnasium.Env[Any, Any]
PolicyLike: TypeAlias = Callable[[Any, np.random.Generator], object] | str
"""`function(observation, rng)`, which gives the action, or its name as module:function."""
Act: TypeAlias = Callable[[object, int], object]
"""From an observation, and the steps that its episode has had, to the action."""

_WRAP_IT = "Wrap the environment so that it shows the features to test."
# Larger bounds, such as the largest float, stand for no bound.
_LARGEST_BOUND = 1e15


def logging_policy(
    simulator: object,
    policy: PolicyLike | None,
    agent: AgentLike | None,
    vecnormalize: PathLike | None,
) -> PolicyLike | Agent | None:
    """Whichever was given. On a model an agent is a function, as a policy is."""
    if policy is not None and agent is not None:
        raise InputError("both a policy and an agent are given", "Leave one out.")
    space = getattr(simulator, "action_space", None)
    if agent is not None and space is not None:
        return agent_of(agent, layout_of(space, "action"), vecnormalize)
    if vecnormalize is not None:
        raise InputError("vecnormalize goes with an agent on an environment", "Leave it out.")
    return policy if agent is None else cast(PolicyLike, agent)


def policy_name(policy: PolicyLike | Agent) -> str:
    if isinstance(policy, Agent):
        return policy.name
    return policy if isinstance(policy, str) else getattr(policy, "__name__", "a function")


def _played_by(agent: Agent, rng: np.random.Generator) -> Act:
    actor = agent.start([0])

    def act(observation: object, step: int) -> object:
        nonlocal actor
        actor = actor if step else agent.start([int(rng.integers(2**31))])
        return actor([observation], [0])[0]

    return act


def load_policy(policy: PolicyLike | Agent, rng: np.random.Generator) -> Act:
    """What the policy raises is bad input."""
    if isinstance(policy, Agent):
        return _played_by(policy, rng)
    function = find_factory(policy) if isinstance(policy, str) else policy

    def act(observation: object, _: int) -> object:
        try:
            return function(observation, rng)
        except Exception as error:  # a user's function may raise anything
            fix = "It is called as function(observation, rng), and returns the action."
            cause = f"the policy raised {type(error).__name__}: {error}"
            raise InputError(cause, fix, Place(policy_name(policy))) from error

    return act


def chance_of_random_action(noise: float, episode: int) -> float:
    """Every other episode has a tenth of the noise, so that long paths are still completed."""
    return noise / 10 if episode % 2 else noise


class Explorer:
    """Random actions in an environment, and noise on chosen ones."""

    def __init__(self, env: Environment, rng: np.random.Generator) -> None:
        self.space, self.rng = env.action_space, rng
        self.space.seed(int(rng.integers(2**31)))
        # Taxi's mask only marks the moves that do nothing. They are available all the same.
        self._obeys_mask = type(getattr(env, "unwrapped", env)).__name__ != "TaxiEnv"
        if isinstance(self.space, Box):
            low, high = self._bounds = self.space.low.astype(float), self.space.high.astype(float)
            self._low = np.where(low > -_LARGEST_BOUND, low, np.minimum(-1, high - 2))
            high = np.where(high < _LARGEST_BOUND, high, np.maximum(1, self._low + 2))
            self._half = (high - self._low) / 2

    def random(self, info: Mapping[str, object]) -> object:
        """Actions that recur suit both tests, so each real axis takes an end or its middle."""
        if isinstance(self.space, Box):
            return self._within(self._low + self._half * self.rng.integers(3, size=self._low.shape))
        if not isinstance(self.space, Discrete):
            return self.space.sample()
        mask = info.get("action_mask") if self._obeys_mask else None
        available = range(self.space.n) if mask is None else np.flatnonzero(np.asarray(mask))
        return int(self.space.start + available[int(self.rng.random() * len(available))])

    def noisy(
        self, action: object, noise: float, episode: int, info: Mapping[str, object]
    ) -> object:
        """Real actions get Gaussian noise, in units of half their range. Others may be replaced."""
        if isinstance(self.space, Box) and self.space.low.dtype.kind == "f":
            shift = noise * self._half * self.rng.normal(size=self._low.shape)
            return self._within(np.asarray(action) + shift)
        is_random = self.rng.random() < chance_of_random_action(noise, episode)
        return self.random(info) if is_random else action

    def _within(self, action: Array) -> Array:
        return np.clip(action, *self._bounds).astype(self.space.dtype)


def run_environment(
    env: Environment, steps: int, rng: np.random.Generator, act: Act | None, noise: float = 0
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The features, and the other columns of a log. Without `act`, the actions are random."""
    if isinstance(env, gymnasium.vector.VectorEnv) or hasattr(env, "num_envs"):
        cause = f"{type(env).__name__} is a vector environment"
        raise InputError(cause, "Give one of the environments in it, as gymnasium.make does.")
    try:
        return _run(env, steps, rng, act, noise)
    except InputError as error:
        raise error.at(Place(name_of(env))) from None
    except Exception as error:  # a user's environment may raise anything
        raise InputError(
            f"running it raised {type(error).__name__}: {error}",
            "Check it with gymnasium.utils.env_checker.check_env.",
            Place(name_of(env)),
        ) from error


def _run(
    env: Environment, steps: int, rng: np.random.Generator, act: Act | None, noise: float
) -> tuple[dict[str, Array], dict[str, Array]]:
    observation, info = env.reset(seed=int(rng.integers(2**31)))
    (names, split), explorer = observed_features(env, observation), Explorer(env, rng)
    states, others, episode, step = [], [], 0, 0
    for done in range(steps):
        if done % 1000 == 0:
            announce(f"step {done:,} of {steps:,}")
        states.append(split(observation))
        if len(states[-1]) != len(names):
            cause = f"one observation has {len(names):,} numbers and another {len(states[-1]):,}"
            raise InputError(cause, _WRAP_IT)
        action = (
            valid_action(act(observation, step), env.action_space) if act else explorer.random(info)
        )
        if act and noise:
            action = explorer.noisy(action, noise, episode, info)
        # An action of several numbers is logged as a printed list, which reads back as a family.
        shown = parts[0] if len(parts := _values(action)) == 1 else str(parts)
        observation, reward, ended, cut, info = env.step(action)
        others.append((step, shown, float(reward), bool(ended), bool(cut and not ended)))
        step += 1
        if ended or cut:
            (observation, info), episode, step = env.reset(), episode + 1, 0
    features = pd.DataFrame(states, columns=names)
    rest = pd.DataFrame(others, columns=["step", "action", "reward", "terminated", "truncated"])
    return dict(features.items()), {name: column.to_numpy() for name, column in rest.items()}


def observed_features(
    env: Environment, example: object
) -> tuple[list[str], Callable[[object], list[object]]]:
    """The names of an observation's features, and how to get their values."""
    factors = factors_of(env) if shows_its_core(env) else None
    width = len(_values(example))
    if factors and width in (1, len(factors[0])):
        names, decode = factors
        return list(names), lambda seen: _values(tuple(decode(seen)))
    if width > MAX_FEATURES:
        cause = f"an observation has {width:,} numbers, over the limit of {MAX_FEATURES:,}"
        raise InputError(cause, _WRAP_IT)
    if len(known := own_names(env)) == width:
        return known, _values
    stem = "" if isinstance(example, Mapping) else "obs" if np.iterable(example) else "state"
    taken: set[str] = set()
    return [unused_name(name, taken) for name in _names(stem, example)], _values


def _parts(item: object) -> list[tuple[object, object]] | None:
    if isinstance(item, Mapping):
        return sorted(item.items(), key=lambda part: str(part[0]))
    return list(enumerate(item)) if isinstance(item, tuple | list) else None


def _names(name: str, item: object) -> Iterator[str]:
    if isinstance(item, np.ndarray) and item.ndim:
        yield from (f"{name}_{k}" for k in range(item.size))
    elif (parts := _parts(item)) is None:
        yield name
    else:
        for key, part in parts:
            yield from _names(f"{name}_{key}" if name else str(key), part)


def _values(item: object) -> list[object]:
    if isinstance(item, np.ndarray | np.generic):
        return item.ravel().tolist()
    parts = _parts(item)
    return [item] if parts is None else [one for _, part in parts for one in _values(part)]


def valid_action(action: object, space: gymnasium.Space[object]) -> object:
    """`action` in the form that the space takes."""
    try:
        if isinstance(space, Box):
            # Environments commonly clip what is out of bounds.
            return np.asarray(action, space.dtype).reshape(space.shape)
        if isinstance(space, Discrete):
            if int(chosen := np.asarray(action).item()) == chosen and space.contains(int(chosen)):
                return int(chosen)
        elif space.contains(action):
            return action
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"the policy chose {action!r}", f"Return an action of {space}.")
