"""Playing many episodes of a simulator side by side, so that a network serves all in one call."""

from __future__ import annotations

import copy
import math
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple, SupportsFloat

import gymnasium
import numpy as np
from numpy.typing import NDArray

from absel_verify.core.argument_types import ModelLike
from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike
from absel_verify.formats.exporters.gymnasium import to_gymnasium
from absel_verify.formats.importers.environments import layers_of, name_of, time_limit_of
from absel_verify.formats.importers.sensor_names import Names
from absel_verify.formats.sources import simulator_of
from absel_verify.live.agent.sensors import sensors_of
from absel_verify.model.factored_mdp import Model
from absel_verify.simulation.agents import Actor, Player
from absel_verify.simulation.spaces import MAX_COLUMNS, Feature, Layout, Part, Rows, Word, layout_of

DEFAULT_TIME_LIMIT = 1000

Environment = gymnasium.Env[Any, Any]

_idle = threading.local()


class Experience(NamedTuple):
    """Steps in order, one episode after the other. `advised` is what the agent would have done."""

    observations: Rows
    actions: Rows
    advised: Rows
    times: NDArray[np.int64]

    @classmethod
    def joined(cls, several: Sequence[Experience]) -> Experience:
        return cls(*map(np.concatenate, zip(*several, strict=True)))


class Played(NamedTuple):
    returns: Rows
    steps: int
    experience: Experience | None


@dataclass(frozen=True)
class RandomPlayer:
    actions: Layout

    def start(self, seeds: Sequence[int]) -> Actor:
        rng = np.random.default_rng(seeds)
        return lambda seen, _: self.actions.items(self.actions.at_random(len(seen), rng))


@dataclass(frozen=True)
class Simulator:
    """`time_limit` is ours, for an environment that has none. `only` is for one that cannot be
    made again, whose episodes then run one after the other."""

    name: str
    make: Callable[[], Environment]
    sensors: Layout
    actions: Layout
    time_limit: int | None
    discount: float = 1.0
    only: Environment | None = None
    _key: uuid.UUID = field(default_factory=uuid.uuid4)

    def __post_init__(self) -> None:
        if (width := max(self.sensors.width, self.actions.width)) > MAX_COLUMNS:
            cause = f"a space has {width:,} numbers and values, over the limit of {MAX_COLUMNS:,}"
            raise InputError(cause, "Wrap the environment so that it has fewer.", Place(self.name))

    def play(self, player: Player, seeds: Sequence[int], adviser: Player | None = None) -> Played:
        """One episode for each seed. With an `adviser`, the steps are recorded."""
        try:
            if self.only is None:
                return self._side_by_side(self._environments(len(seeds)), player, seeds, adviser)
            each = [self._side_by_side([self.only], player, [seed], adviser) for seed in seeds]
        except InputError as error:
            raise error.at(Place(self.name)) from None
        except Exception as error:  # a user's environment may raise anything
            fix = "Check it with gymnasium.utils.env_checker.check_env."
            cause = f"running it raised {type(error).__name__}: {error}"
            raise InputError(cause, fix, Place(self.name)) from error
        returns, steps, recorded = zip(*each, strict=True)
        experience = Experience.joined(recorded) if adviser else None
        return Played(np.concatenate(returns), sum(steps), experience)

    def _environments(self, count: int) -> list[Environment]:
        """A worker keeps those of the last simulator, since making one can take a while."""
        if getattr(_idle, "key", None) != self._key:
            _idle.key, _idle.environments = self._key, []
        while len(_idle.environments) < count:
            _idle.environments.append(self.make())
        return _idle.environments[:count]

    def _side_by_side(
        self,
        environments: Sequence[Environment],
        player: Player,
        seeds: Sequence[int],
        adviser: Player | None,
    ) -> Played:
        act = player.start(seeds)
        advise = adviser.start(seeds) if adviser and adviser is not player else None
        seen = [env.reset(seed=seed)[0] for env, seed in zip(environments, seeds, strict=True)]
        running, returns, record = list(range(len(seeds))), [0.0] * len(seeds), []
        time = steps = 0
        while running and time != self.time_limit:
            rows = self._rows(seen).copy() if adviser else None
            advice = advise(seen, running) if advise else None
            actions = act(seen, running)
            if adviser:
                taken = self.actions.rows(actions)
                advised = taken if advice is None else self.actions.rows(advice)
                record.append((rows, taken, advised, np.full(len(running), time), running))
            weight, seen, going_on = self.discount**time, [], []
            for k, action in zip(running, actions, strict=True):
                observation, reward, ended, cut, _ = environments[k].step(action)
                returns[k] += weight * float(reward)
                if not (ended or cut):
                    seen.append(observation)
                    going_on.append(k)
            running, time, steps = going_on, time + 1, steps + len(running)
        if not all(map(math.isfinite, returns)):
            raise InputError("a reward is not finite", "Check the environment's step.")
        if not adviser:
            return Played(np.array(returns), steps, None)
        *columns, episodes = map(np.concatenate, zip(*record, strict=True))
        order = np.argsort(episodes, kind="stable")
        return Played(np.array(returns), steps, Experience(*(one[order] for one in columns)))

    def _rows(self, observations: Sequence[object]) -> Rows:
        try:
            return self.sensors.rows(observations)
        except (ValueError, TypeError, LookupError):
            fix = "Check it with gymnasium.utils.env_checker.check_env."
            raise InputError("an observation is not finite, or not of its space", fix) from None


def simulator_from(
    source: ModelLike,
    constants: Mapping[str, object] | None,
    instance: PathLike | None,
    names: Names | None,
) -> Simulator:
    first = simulator_of(source, constants, instance)
    if isinstance(first, Model):
        return _of_model(first)
    if isinstance(first, gymnasium.vector.VectorEnv) or hasattr(first, "num_envs"):
        cause = f"{type(first).__name__} is a vector environment"
        raise InputError(cause, "Give one of the environments in it, as gymnasium.make does.")
    name, is_given = name_of(first), first is source
    make = partial(copy.deepcopy, first) if is_given else partial(simulator_of, source, constants)
    try:
        layouts = sensors_of(first, names), layout_of(first.action_space, "action")
    except InputError as error:
        raise error.at(Place(name)) from None
    is_limited = any(map(time_limit_of, layers_of(first)))
    simulator = Simulator(name, make, *layouts, None if is_limited else DEFAULT_TIME_LIMIT)
    return _repeatable(simulator, first)


def _is_same(first: Played, second: Played) -> bool:
    return all(
        map(
            np.array_equal,
            (first.returns, *(first.experience or ())),
            (second.returns, *(second.experience or ())),
        )
    )


@dataclass(frozen=True)
class _Script:
    """The same random actions for each episode, whatever else is played beside it."""

    actions: Layout

    def start(self, seeds: Sequence[int]) -> Actor:
        each = [RandomPlayer(self.actions).start([seed]) for seed in seeds]
        return lambda _, episodes: [each[k]([None], [0])[0] for k in episodes]


def _repeatable(simulator: Simulator, first: Environment) -> Simulator:
    """Pairs of episodes need a seed that fixes the luck, and copies that act as the original."""
    script, seeds = _Script(simulator.actions), range(8)
    brief = replace(simulator, time_limit=40)
    once, again = (replace(brief, only=first).play(script, seeds, script) for _ in range(2))
    if not _is_same(once, again):
        raise InputError(
            "it ignores its seed: the same seed and actions gave different episodes",
            "Call super().reset(seed=seed), draw from self.np_random, and freeze any wrapper "
            "that keeps running statistics.",
            Place(simulator.name),
        )
    try:
        if _is_same(once, brief.play(script, seeds, script)):
            return simulator
    except InputError:
        pass  # it cannot be copied, or made twice
    return replace(simulator, only=first)


def _of_model(model: Model) -> Simulator:
    features = tuple(
        Feature(name, values=tuple(map(_word, component.values)))
        for name, component in model.components.items()
    )
    sensors = Layout(features, tuple(Part((name,)) for name in model.components))
    actions = Layout((Feature("action", values=tuple(map(_word, model.actions))),), (Part(()),))
    make = partial(_InWords, model, actions.features[0])
    time_limit = None if model.horizon else DEFAULT_TIME_LIMIT
    return Simulator(model.name, make, sensors, actions, time_limit, float(model.discount))


def _word(value: Word | Fraction) -> Word:
    return float(value) if isinstance(value, Fraction) else value


def _in_words(info: Mapping[str, Any]) -> dict[str, Word]:
    return {name: _word(value) for name, value in info["state"].items()}


class _InWords(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A model that shows a dict of its components, and takes its actions by name."""

    def __init__(self, model: Model, actions: Feature) -> None:
        super().__init__(to_gymnasium(model))
        self._actions = actions

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[object, dict[str, Any]]:
        _, info = self.env.reset(seed=seed)
        return _in_words(info), info

    def step(self, action: Word) -> tuple[object, SupportsFloat, bool, bool, dict[str, Any]]:
        _, reward, ended, cut, info = self.env.step(self._actions.positions[action])
        return _in_words(info), reward, ended, cut, info
