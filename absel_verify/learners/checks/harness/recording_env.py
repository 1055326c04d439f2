"""A problem as a Gymnasium environment that records its own regret."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from absel_verify.learners.environment import checked_action
from absel_verify.learners.episode_world import Arena, EpisodeWorld

Observation = int | np.ndarray


class RecordingEnv(gymnasium.Env[Observation, int]):
    """`regret` sums what the actions so far lost against the best ones, over `steps` steps."""

    def __init__(self, arena: Arena, rng: np.random.Generator, *, one_hot: bool = False) -> None:
        self._world, self._one_hot, self._needs_reset = EpisodeWorld(arena, rng), one_hot, True
        self._n_states, self._n_actions = arena.n_states, arena.problem.n_actions
        self.action_space = gymnasium.spaces.Discrete(self._n_actions)  # type: ignore[assignment]
        self.observation_space = gymnasium.spaces.Discrete(self._n_states)  # type: ignore[assignment]
        if one_hot:
            self.observation_space = gymnasium.spaces.Box(0, 1, (self._n_states,), np.float32)
        self.on_step: Callable[[EpisodeWorld], None] | None = None

    @property
    def steps(self) -> int:
        return self._world.time

    @property
    def regret(self) -> float:
        return float(self._world.totals().losses.sum())

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._world.draw_from(self.np_random)
        self._needs_reset = False
        return self._shown(self._world.reset()), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._needs_reset:
            raise gymnasium.error.ResetNeeded("Call reset() before the first step of an episode.")
        state, reward, terminated, truncated = self._world.step(
            checked_action(action, self._n_actions)
        )
        self._needs_reset = terminated or truncated
        if self.on_step:
            self.on_step(self._world)
        return self._shown(state), reward, terminated, truncated, {}

    def _shown(self, state: int) -> Observation:
        if not self._one_hot:
            return state
        shown = np.zeros(self._n_states, np.float32)
        shown[state] = 1
        return shown
