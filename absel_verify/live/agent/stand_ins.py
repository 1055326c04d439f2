"""Policies that read only the kept sensors, and the file in which one is deployed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike, read_text, write_text
from absel_verify.core.results import plain
from absel_verify.live.agent.results import Way
from absel_verify.simulation.agents import Actor, Agent, AgentLike, agent_of
from absel_verify.simulation.spaces import Feature, Layout, Part, Rows

POLICY_FORMAT = 1
POLICY_KIND = "sensor-policy"
MAX_FILE_BYTES = 200_000_000


@dataclass(frozen=True)
class Network:
    """A linear map of the standardised inputs, plus ReLU layers for what that leaves."""

    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray
    layers: tuple[tuple[np.ndarray, np.ndarray], ...] = ()

    def __call__(self, inputs: Rows) -> Rows:
        standard = (inputs - self.centre) / self.scale
        outputs = standard @ self.weights + self.intercept
        if not self.layers:
            return outputs
        hidden = standard.astype(np.float32)
        *inner, (last_weights, last_bias) = self._single_precision
        for weights, bias in inner:
            hidden = np.maximum(hidden @ weights + bias, 0)
        return outputs + hidden @ last_weights + last_bias

    @cached_property
    def _single_precision(self) -> list[list[NDArray[np.float32]]]:
        return [[part.astype(np.float32) for part in layer] for layer in self.layers]


@dataclass(frozen=True)
class Window:
    """The last frames of the kept sensors, and the actions between them."""

    sensors: Layout
    actions: Layout
    kept: tuple[int, ...]
    frames: int

    @cached_property
    def dropped(self) -> list[int]:
        return [k for k in range(len(self.sensors.features)) if k not in self.kept]

    @cached_property
    def shown(self) -> Layout:
        return self.sensors.only(self.kept)

    @cached_property
    def hidden(self) -> Layout:
        return self.sensors.only(self.dropped)

    def inputs(self, frames: Rows, actions: Rows, times: NDArray[np.int64]) -> Rows:
        """The newest comes first. Before an episode began, its first frame stands again, with
        actions of 0. Frames enter as differences, which is where a rate of change shows."""
        seen = self.shown.one_hot(frames)
        changes = seen[:, :-1] - seen[:, 1:]
        if self.frames > 2:
            changes[:, 1] -= changes[:, 0]
        begun = times[:, None] == np.arange(self.frames - 1)
        parts = (seen[:, 0], changes, self.actions.one_hot(actions), begun, np.zeros(len(times)))
        return np.hstack([part.reshape(len(times), -1) for part in parts])

    def inputs_along(self, observations: Rows, actions: Rows, times: NDArray[np.int64]) -> Rows:
        """For each step of whole episodes in order."""
        lags, steps = np.arange(self.frames), np.arange(len(times))[:, None]
        rows = steps - np.minimum(lags, times[:, None])
        before = actions[rows[:, 1:]] * (lags[1:] <= times[:, None])[..., None]
        return self.inputs(observations[:, self.kept][rows], before, times)


class Recent:
    """What a window holds in each of several running episodes."""

    def __init__(self, window: Window, count: int) -> None:
        self.frames = np.zeros((count, window.frames, len(window.kept)))
        self.actions = np.zeros((count, window.frames - 1, len(window.actions.features)))
        self._time = 0

    def see(self, rows: Rows, episodes: Sequence[int]) -> tuple[Rows, Rows, NDArray[np.int64]]:
        frames = self.frames[episodes]
        frames[:, 1:] = frames[:, :-1] if self._time else rows[:, None]
        frames[:, 0] = rows
        self.frames[episodes] = frames
        return frames, self.actions[episodes], np.full(len(rows), self._time)

    def did(self, actions: Rows, episodes: Sequence[int]) -> None:
        self._time += 1
        if self.actions.size:
            self.actions[episodes, 1:] = self.actions[episodes, :-1]
            self.actions[episodes, 0] = actions


@dataclass(frozen=True)
class StandIn:
    """A student's network gives the action. An observer's gives the dropped sensors, on which
    the agent acts; `levels` has the values of those that were seen to take only a few."""

    way: Way
    window: Window
    network: Network | None = None
    levels: tuple[np.ndarray, ...] = ()

    def filled(self, kept: Rows, inputs: Rows) -> Rows:
        assert self.network
        window = self.window
        guessed = window.hidden.likeliest(self.network(inputs))
        for k, levels in enumerate(self.levels):
            if len(levels):
                guessed[:, k] = levels[np.abs(guessed[:, [k]] - levels).argmin(axis=1)]
        rows = np.empty((len(kept), len(window.sensors.features)))
        rows[:, window.kept], rows[:, window.dropped] = kept, guessed
        return rows

    def start(
        self, agent: Agent | None, seeds: Sequence[int]
    ) -> Callable[[Rows, Sequence[int]], Sequence[object]]:
        """As an `Actor`, on rows of the kept sensors."""
        window, recent = self.window, Recent(self.window, len(seeds))
        ask = agent.start(seeds) if agent and self.way != "student" else None

        def act(kept: Rows, episodes: Sequence[int]) -> Sequence[object]:
            held = recent.see(kept, episodes)
            if ask is None:
                assert self.network
                scores = self.network(window.inputs(*held))
                actions = window.actions.items(window.actions.likeliest(scores))
            elif self.way == "retrained":
                actions = ask(list(as_observations(*held[:2])), episodes)
            else:
                rows = self.filled(kept, window.inputs(*held))
                actions = ask(window.sensors.items(rows), episodes)
            recent.did(window.actions.rows(actions) if window.frames > 1 else kept, episodes)
            return actions

        return act


def as_observations(frames: Rows, actions: Rows) -> NDArray[np.float32]:
    """What a retrained agent sees: the frames, newest first, and then the actions between."""
    parts = [part.reshape(len(frames), -1) for part in (frames, actions)]
    return np.hstack(parts, dtype=np.float32)


@dataclass(frozen=True)
class Blinded:
    """A stand-in as a player of the whole simulator."""

    stand_in: StandIn
    agent: Agent

    def start(self, seeds: Sequence[int]) -> Actor:
        act, window = self.stand_in.start(self.agent, seeds), self.stand_in.window
        return lambda seen, episodes: act(window.sensors.rows(seen)[:, window.kept], episodes)


class SensorPolicy:
    """A policy to deploy. Call `reset` before each episode, and `act` on each step."""

    def __init__(self, stand_in: StandIn, agent: Agent | None) -> None:
        self._stand_in, self._agent = stand_in, agent
        self._features = stand_in.window.shown.features
        self._layout = Layout(self._features, tuple(map(_part, range(len(self._features)))))
        self.reset()

    @property
    def keep(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self._features)

    def reset(self) -> None:
        self._act: Callable[[Rows, Sequence[int]], Sequence[object]] | None = None

    def act(
        self, observation: Mapping[str, object], rng: np.random.Generator | None = None
    ) -> object:
        """`observation` has each kept sensor, by any of its names. `rng` seeds a random agent."""
        values = [_value(feature, observation) for feature in self._features]
        try:
            rows = self._layout.rows([values]) if values else np.empty((1, 0))
        except (ValueError, TypeError, LookupError):
            cause = f"{dict(zip(self.keep, values, strict=True))} is no observation"
            raise InputError(cause, "Give one finite value of each sensor.") from None
        if self._act is None:
            seed = int(np.random.default_rng(rng).integers(2**31))
            self._act = self._stand_in.start(self._agent, [seed])
        return self._act(rows, [0])[0]


def _part(position: int) -> Part:
    return Part((position,))


def _value(feature: Feature, observation: Mapping[str, object]) -> object:
    for name in (feature.name, *feature.aliases):
        if name in observation:
            return observation[name]
    raise InputError(f"the observation lacks '{feature.name}'", "Give each kept sensor by name.")


class _Header(msgspec.Struct):
    format: int
    kind: str


class _File(_Header):
    policy: StandIn


def save_stand_in(stand_in: StandIn, path: PathLike) -> None:
    content = msgspec.json.encode(plain(_File(POLICY_FORMAT, POLICY_KIND, stand_in)))
    write_text(path, content.decode() + "\n")


def load_stand_in(
    path: PathLike, agent: AgentLike | None, vecnormalize: PathLike | None
) -> SensorPolicy:
    text, place = read_text(path, max_bytes=MAX_FILE_BYTES), Place(str(path))
    try:
        header = msgspec.json.decode(text, type=_Header)
        if (header.kind, header.format) != (POLICY_KIND, POLICY_FORMAT):
            cause = f"it is a '{header.kind}' in format {header.format}, and no policy of ours"
            raise InputError(cause, "Give a file that --policies wrote, or upgrade.", place)
        found = msgspec.json.decode(text, type=_File, dec_hook=lambda _, x: np.array(x, float))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"this is no policy ({error})", "Write it again.", place) from None
    stand_in = found.policy
    if stand_in.way == "student":
        return SensorPolicy(stand_in, None)
    if agent is None:
        which = "retrained" if stand_in.way == "retrained" else "trained"
        raise InputError(f"this policy needs the {which} agent", "Give it as agent=.", place)
    return SensorPolicy(stand_in, agent_of(agent, stand_in.window.actions, vecnormalize))
