"""Any model as a Gymnasium environment, with or without an abstraction applied."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from absel_verify.core.argument_types import AbstractionLike, ModelLike
from absel_verify.core.errors import InputError
from absel_verify.formats.sources import load
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.factored_mdp import Abstraction, Model, State, keeping
from absel_verify.model.memory import remembering
from absel_verify.model.spec.abstractions import abstraction_of
from absel_verify.simulation.sampler import Sampler

Observation = np.ndarray


def to_gymnasium(
    model: ModelLike, keep: AbstractionLike | None = None
) -> gymnasium.Env[Observation, np.int64]:
    """An environment that shows the whole state, or the abstraction `keep`.

    An action is a position in `model.actions`. An observation holds each entry's position among
    its values, and `info["state"]` has the values themselves. `info["action_mask"]` marks the
    available actions. Any other is replaced by the first available one, and `info["action"]` is
    the one played.

    Args:
        model: A model, or anything that `load` takes.
        keep: What the agent sees. By default it is every component.

    Returns:
        The environment. It can be pickled, and run in Gymnasium's vector environments.

    Raises:
        InputError: If the model or the abstraction cannot be read.

    Example:
        >>> to_gymnasium("mars-rover", "position").reset(seed=0)[1]["state"]
        {'row': 0, 'col': 0}
    """
    loaded = load(model)
    seen = keeping(loaded.components) if keep is None else abstraction_of(loaded, keep)
    return _Recipe(remembering(loaded, [seen]), seen)()


@dataclass(frozen=True)
class _Recipe:
    """The entry point of an environment's spec."""

    model: Model
    abstraction: Abstraction

    def __call__(self, **_: object) -> _ModelEnvironment:
        return _ModelEnvironment(self)

    def __deepcopy__(self, _: object) -> _Recipe:
        return self  # each wrapper copies the spec, and a model never changes


class _AmongOthers(int):
    """A whole number of an entry that has words or fractions too.

    A vector environment gathers plain integers in an integer array, which the others do not fit.
    """


def _as_shown(values: Sequence[Value]) -> dict[Value, Value]:
    is_plain = all(type(item) is int and abs(item) < 2**63 for item in values)
    return {v: _AmongOthers(v) if type(v) is int and not is_plain else v for v in values}


class _ModelEnvironment(gymnasium.Env[Observation, np.int64]):
    def __init__(self, recipe: _Recipe) -> None:
        model, entries = recipe.model, recipe.abstraction.entries
        self._recipe, self._sampler = recipe, Sampler(model)
        self._seen = Abstraction("", {label: entries[label] for label in recipe.abstraction.keep})
        self._positions: list[dict[Value, int]] = []
        self._values: list[list[Value]] = []
        for label, rule in self._seen.entries.items():
            if (values := model.values_of_expression(rule.expr)) is None:
                raise InputError(f"'{label}' has too many values to list", "Keep its parts.")
            self._positions.append({value: k for k, value in enumerate(values)})
            self._values.append(list(_as_shown(values).values()))
        self._actions = _as_shown(model.actions)
        # A space cannot be empty, so keeping nothing shows one constant.
        self.observation_space = gymnasium.spaces.MultiDiscrete(list(map(len, self._values)) or [1])
        self.action_space = gymnasium.spaces.Discrete(len(model.actions))
        self.spec = EnvSpec("AbselVerify-v0", recipe)
        self._state: State | None = None
        self._steps, self.estimated = 0, model.estimated

    def __getstate__(self) -> dict[str, Value]:
        return {name: part for name, part in vars(self).items() if name != "_sampler"}

    def __setstate__(self, state: dict[str, Value]) -> None:
        vars(self).update(state, _sampler=Sampler(state["_recipe"].model))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Value] | None = None
    ) -> tuple[Observation, dict[str, Value]]:
        super().reset(seed=seed)
        self._state, self._steps = self._sampler.start(self.np_random.random), 0
        return self._shown(self._state, ended=False)

    def step(
        self, action: np.int64 | int
    ) -> tuple[Observation, float, bool, bool, dict[str, Value]]:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset() before the first step of an episode.")
        if not self.action_space.contains(action):
            raise gymnasium.error.InvalidAction(f"{action!r} is not in {self.action_space}.")
        model, available = self._recipe.model, self._available(self._state)
        played = model.actions[action] if model.actions[action] in available else available[0]
        state, reward, ended = self._sampler.step(self._state, played, self.np_random.random)
        noise = self.np_random.normal(0, float(model.reward_noise)) if model.reward_noise else 0.0
        self._state, self._steps = None if ended else state, self._steps + 1
        truncated = not ended and model.horizon is not None and self._steps >= model.horizon
        observation, info = self._shown(state, ended)
        info["action"] = self._actions[played]
        return observation, float(reward) + noise, ended, truncated, info

    def _available(self, state: State) -> tuple[Value, ...]:
        return self._recipe.model.available_actions(self._sampler.environment(state))

    def _shown(self, state: State, ended: bool) -> tuple[Observation, dict[str, Value]]:
        view = self._seen.view(self._sampler.environment(state))
        codes = [positions[value] for positions, value in zip(self._positions, view, strict=True)]
        shown = map(list.__getitem__, self._values, codes)
        available = () if ended else self._available(state)
        mask = np.array([action in available for action in self._actions], np.int8)
        info = {"state": dict(zip(self._seen.entries, shown, strict=True)), "action_mask": mask}
        return np.array(codes or [0], np.int64), info
