"""Trained agents as people have them, behind one interface that plays many episodes at once."""

from __future__ import annotations

import copy
import functools
import importlib
import inspect
import io
import os
import pickle
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np

from absel_verify.core.errors import InputError, Place
from absel_verify.core.factories import find_object, is_factory_name
from absel_verify.core.files import PathLike, read_bytes
from absel_verify.simulation.spaces import Layout

MAX_FILE_BYTES = 2_000_000_000

Actor: TypeAlias = Callable[[Sequence[object], Sequence[int]], Sequence[object]]
"""From the observations of the episodes that still run, and their positions, to their actions."""


class Player(Protocol):
    def start(self, seeds: Sequence[int]) -> Actor:
        """Begin one episode for each seed."""


@runtime_checkable
class Predicting(Protocol):
    predict: Callable[..., Any]


AgentLike: TypeAlias = PathLike | Predicting | Callable[..., object]
"""A .zip of Stable-Baselines3, an .onnx file, "module:function", a function, or an object with
`predict`."""

# By the module of its policy. PPO's loader reads the files of A2C and TRPO, and TD3's DDPG's.
_ALGORITHMS = {
    "sb3_contrib.common.recurrent.policies": "sb3_contrib.RecurrentPPO",
    "sb3_contrib.common.maskable.policies": "sb3_contrib.MaskablePPO",
    "sb3_contrib.qrdqn.policies": "sb3_contrib.QRDQN",
    "sb3_contrib.tqc.policies": "sb3_contrib.TQC",
    "sb3_contrib.crossq.policies": "sb3_contrib.CrossQ",
    "sb3_contrib.ars.policies": "sb3_contrib.ARS",
    "stable_baselines3.dqn.policies": "stable_baselines3.DQN",
    "stable_baselines3.sac.policies": "stable_baselines3.SAC",
    "stable_baselines3.td3.policies": "stable_baselines3.TD3",
    "stable_baselines3.common.policies": "stable_baselines3.PPO",
}
# What only training needs. A schedule that another Python pickled may not load, and the replay
# buffer would be allocated at its full size.
_NOT_FOR_PLAYING: dict[str, object] = {
    "learning_rate": 0.0,
    "lr_schedule": None,
    "clip_range": 0.0,
    "clip_range_vf": None,
    "exploration_schedule": None,
    "buffer_size": 1,
    "replay_buffer_class": None,
    "replay_buffer_kwargs": {},
    "optimize_memory_usage": False,
    "seed": None,
}
_ONNX_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


class AgentFailed(InputError):
    """The agent raised, or gave something that is no action."""


@dataclass(frozen=True)
class Agent:
    """A user's agent, whose failures have a cause and a place."""

    name: str
    player: Player
    actions: Layout
    normalisation: bytes | None = None

    def start(self, seeds: Sequence[int]) -> Actor:
        act, place = self.player.start(seeds), Place(self.name)
        normalise = _unpickled(self.normalisation).normalize_obs if self.normalisation else None

        def checked(observations: Sequence[object], episodes: Sequence[int]) -> Sequence[object]:
            try:
                if normalise:
                    observations = _apart(normalise(_stacked(observations)))
                chosen = act(observations, episodes)
            except Exception as error:  # a user's agent may raise anything
                cause = f"the agent raised {type(error).__name__}: {' '.join(str(error).split())}"
                fix = "Check that it was made for this environment's observations."
                raise AgentFailed(cause[:300].rstrip("."), fix, place) from error
            try:
                return self.actions.items(self.actions.rows(chosen))
            except (ValueError, TypeError, LookupError):
                raise self._no_action(chosen) from None

        return checked

    def _no_action(self, chosen: Sequence[object]) -> AgentFailed:
        def fits(action: object) -> bool:
            try:
                return bool(len(self.actions.rows([action])))
            except (ValueError, TypeError, LookupError):
                return False

        wrong = next((action for action in chosen if not fits(action)), chosen)
        features = self.actions.features
        if values := features[0].values if len(features) == 1 else None:
            wanted = f"one of {', '.join(map(str, values[:8]))}{', …' * (len(values) > 8)}"
        else:
            wanted = f"{len(features)} finite number{'s' * (len(features) > 1)}"
        cause = f"the agent chose {' '.join(repr(wrong).split())[:100]}"
        return AgentFailed(cause, f"An action of this environment is {wanted}.", Place(self.name))


def agent_of(source: AgentLike, actions: Layout, vecnormalize: PathLike | None = None) -> Agent:
    """`vecnormalize` is the file that Stable-Baselines3's `VecNormalize.save` wrote."""
    normalisation = None if vecnormalize is None else _normalisation(vecnormalize)
    if not isinstance(source, str | os.PathLike):
        name = getattr(source, "__name__", type(source).__name__)
        return Agent(name, _player_of(source, name), actions, normalisation)
    name, suffix = os.fspath(source), Path(source).suffix.lower()
    if is_factory_name(name) and not os.path.exists(name):
        return Agent(name, _player_of(find_object(name), name), actions, normalisation)
    if suffix not in (".zip", ".onnx"):
        fix = "Give a .zip of Stable-Baselines3, an .onnx file, or module:function."
        raise InputError("this is no agent that can be read", fix, Place(name))
    content = read_bytes(name, max_bytes=MAX_FILE_BYTES)
    player = _Zipped(content) if suffix == ".zip" else _Onnx(content, actions)
    try:
        player.start([0])
    except InputError as error:
        raise error.at(Place(name)) from None
    except Exception as error:  # loading runs other libraries' code on the user's file
        cause = f"cannot load it ({type(error).__name__}: {' '.join(str(error).split())[:200]})"
        raise InputError(cause, "Save or export it again.", Place(name)) from error
    return Agent(name, player, actions, normalisation)


def _player_of(item: object, name: str) -> Player:
    modules = {kind.__module__.partition(".")[0] for kind in type(item).__mro__}
    if isinstance(item, Predicting) and "stable_baselines3" in modules:
        return _Batched(getattr(item, "policy", item))
    if isinstance(item, Predicting) or callable(item):
        return OneByOne(item)
    fix = "Give a function from the observation to the action, or an object with predict."
    raise InputError(f"a {type(item).__name__} is no agent", fix, Place(name))


@dataclass(frozen=True)
class OneByOne:
    """A function or an object that takes one observation. One with `reset` has a memory, so each
    episode gets a copy of it."""

    agent: Any

    def start(self, seeds: Sequence[int]) -> Actor:
        agent = self.agent
        predicts, remembers = isinstance(agent, Predicting), hasattr(agent, "reset")
        try:
            parameters = dict(inspect.signature(agent.predict if predicts else agent).parameters)
        except ValueError:
            parameters = {}
        second = [*parameters.values()][1:2]
        takes_rng = any(one.default in (one.empty, None) for one in second)

        def begin(seed: int) -> Callable[[object], object]:
            own = copy.deepcopy(agent) if remembers else agent
            if remembers:
                own.reset()
            if predicts:
                return _predicting(own, parameters)
            if not takes_rng:
                return own
            # The environment gets the seed itself, and must not draw the same numbers.
            rng = np.random.default_rng([seed, 1])
            return lambda observation: own(observation, rng)

        players = [begin(seed) for seed in seeds]
        return lambda seen, episodes: [players[k](x) for k, x in zip(episodes, seen, strict=True)]


def _predicting(agent: Predicting, parameters: Container[str]) -> Callable[[object], object]:
    """`predict` gives the action or, as in Stable-Baselines3, that and its state."""
    offered = {"state": None, "episode_start": np.array([True]), "deterministic": True}

    def act(observation: object) -> object:
        found = agent.predict(observation, **{k: offered[k] for k in offered if k in parameters})
        is_pair = isinstance(found, tuple) and len(found) == 2
        if is_pair and (found[1] is None or "state" in parameters):
            found, offered["state"] = found
        offered["episode_start"] = np.array([False])
        return found

    return act


@dataclass(frozen=True)
class _Batched:
    """A policy of Stable-Baselines3. A recurrent one has arrays of (layers, episodes, units)."""

    policy: Predicting

    def start(self, seeds: Sequence[int]) -> Actor:
        memory: list[np.ndarray] = []

        def act(observations: Sequence[object], episodes: Sequence[int]) -> Sequence[object]:
            state = tuple(part[:, episodes] for part in memory) or None
            starts = np.full(len(episodes), state is None)
            actions, state = self.policy.predict(_stacked(observations), state, starts, True)
            if state is not None and not memory:
                memory.extend(np.array(part) for part in state)
            for part, new in zip(memory, state or (), strict=True):
                part[:, episodes] = new
            return actions

        return act


@dataclass(frozen=True)
class _Zipped:
    """It holds the file and not the network, so that it can be sent to a worker."""

    content: bytes

    def start(self, seeds: Sequence[int]) -> Actor:
        return _Batched(_unzipped(self.content)).start(seeds)


@functools.lru_cache(maxsize=2)
def _unzipped(content: bytes) -> Predicting:
    saving = _library("stable_baselines3.common.save_util", "stable-baselines3")
    options = {"custom_objects": _NOT_FOR_PLAYING, "device": "cpu"}
    data, _, _ = saving.load_from_zip_file(io.BytesIO(content), **options)
    modules = [kind.__module__ for kind in data["policy_class"].__mro__]
    known = next(_ALGORITHMS[module] for module in modules if module in _ALGORITHMS)
    package, name = known.split(".")
    return getattr(_library(package, package), name).load(io.BytesIO(content), **options).policy


@dataclass(frozen=True)
class _Onnx:
    """Its inputs are the observation or a dict's entries. Its first output is the action, or a
    score for each discrete one."""

    content: bytes
    actions: Layout

    def start(self, seeds: Sequence[int]) -> Actor:
        session = _session(self.content)
        inputs, output = session.get_inputs(), session.get_outputs()[0].name

        def run(observations: Sequence[object]) -> np.ndarray:
            stacked, count = _stacked(observations), len(observations)
            given = stacked if isinstance(stacked, Mapping) else {inputs[0].name: stacked}
            feed = {}
            for one in inputs:
                array = given[one.name].astype(_ONNX_TYPES.get(one.type, one.type[7:-1]))
                flat = -1 if len(one.shape) == 1 else (count, -1)
                feed[one.name] = array if len(one.shape) > 2 else array.reshape(flat)
            return session.run([output], feed)[0].reshape(count, -1)

        def act(observations: Sequence[object], _: Sequence[int]) -> Sequence[object]:
            takes_one = isinstance(inputs[0].shape[0], int)
            found = np.vstack([run([x]) for x in observations]) if takes_one else run(observations)
            if found.shape[1] == self.actions.width and np.isfinite(found).all():
                return self.actions.items(self.actions.likeliest(found))
            return list(found)

        return act


@functools.lru_cache(maxsize=2)
def _session(content: bytes) -> Any:
    runtime = _library("onnxruntime", "onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _normalisation(path: PathLike) -> bytes:
    _library("stable_baselines3", "stable-baselines3")
    content = read_bytes(path, max_bytes=MAX_FILE_BYTES)
    try:
        _ = _unpickled(content).normalize_obs
    except Exception as error:  # unpickling may raise anything
        fix = "Give the file that VecNormalize.save wrote."
        raise InputError("this is no saved VecNormalize", fix, Place(str(path))) from error
    return content


# `VecNormalize.load` does no more, but for attaching an environment.
_unpickled = functools.lru_cache(maxsize=2)(pickle.loads)


def _library(module: str, package: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"it needs {package}", f"Run: pip install {package}") from None


def _stacked(observations: Sequence[Any]) -> Any:
    if isinstance(first := observations[0], Mapping):
        return {key: np.array([one[key] for one in observations]) for key in first}
    return np.array(observations)


def _apart(stacked: Any) -> Sequence[object]:
    if isinstance(stacked, Mapping):
        return [dict(zip(stacked, one, strict=True)) for one in zip(*stacked.values(), strict=True)]
    return list(stacked)
