"""The simulator as an abstraction shows it, for a user's own trainer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, SupportsFloat, TypeAlias

import gymnasium
import numpy as np

from absel_verify.core.errors import InputError, Place
from absel_verify.core.factories import find_factory
from absel_verify.core.progress import announce
from absel_verify.live.agent.simulator import Environment, Simulator
from absel_verify.live.agent.stand_ins import Blinded, Recent, StandIn, Window, as_observations
from absel_verify.simulation.agents import AgentLike, agent_of

Trainer: TypeAlias = Callable[[Environment], AgentLike] | str


def retrained(trainer: Trainer, simulator: Simulator, window: Window) -> Blinded:
    name = trainer if isinstance(trainer, str) else getattr(trainer, "__name__", "the trainer")
    function = find_factory(trainer) if isinstance(trainer, str) else trainer
    if not window.kept:
        raise InputError("there is no sensor to train on", "Keep at least one.", Place(name))
    env = simulator.only or simulator.make()
    if simulator.time_limit:
        env = gymnasium.wrappers.TimeLimit(env, simulator.time_limit)
    announce(f"training with {name}")
    try:
        agent = function(_Abstracted(env, window))
    except Exception as error:  # a user's function may raise anything
        cause = f"the trainer raised {type(error).__name__}: {error}"
        fix = "It is called as function(env), and returns the trained agent."
        raise InputError(cause, fix, Place(name)) from error
    return Blinded(StandIn("retrained", window), agent_of(agent, simulator.actions))


class _Abstracted(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Environment, window: Window) -> None:
        super().__init__(env)
        self._window = window
        frames = np.tile(window.shown.bounds, window.frames)
        # Before the episode began, the actions are 0.
        actions = np.tile(window.actions.bounds, window.frames - 1)
        actions = np.array([np.minimum(actions[0], 0), np.maximum(actions[1], 0)])
        self.observation_space = gymnasium.spaces.Box(*as_observations(frames, actions))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[object, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._recent = Recent(self._window, 1)
        return self._shown(observation), info

    def step(self, action: object) -> tuple[object, SupportsFloat, bool, bool, dict[str, Any]]:
        self._recent.did(self._window.actions.rows([action]), [0])
        observation, reward, ended, cut, info = self.env.step(action)
        return self._shown(observation), reward, ended, cut, info

    def _shown(self, observation: object) -> object:
        rows = self._window.sensors.rows([observation])[:, self._window.kept]
        return as_observations(*self._recent.see(rows, [0])[:2])[0]
