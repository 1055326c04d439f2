"""A problem as a Gymnasium environment that records its own regret."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import gymnasium
import numpy as np

from absel_verify.learners.checks.harness.goals import Referee
from absel_verify.learners.interface import LearnerFault, checked_action
from absel_verify.learners.world import Arena, World

Observation = int | np.ndarray

# A trainer may round its steps down to whole batches.
_LEAST_SHARE_OF_STEPS = 0.75


class _Decided(BaseException):
    """Takes a trainer out of its loop. No `except Exception` of its own catches it."""


class RecordingEnv(gymnasium.Env[Observation, int]):
    """`regret` sums what the actions so far lost against the best ones, over `steps` steps."""

    def __init__(self, arena: Arena, rng: np.random.Generator, *, one_hot: bool = False) -> None:
        self.world = World(arena.with_time_limit(), rng)
        self._one_hot, self._needs_reset = one_hot, True
        self._n_states, self._n_actions = arena.n_states, arena.problem.n_actions
        self.action_space = gymnasium.spaces.Discrete(self._n_actions)  # type: ignore[assignment]
        self.observation_space = gymnasium.spaces.Discrete(self._n_states)  # type: ignore[assignment]
        if one_hot:
            self.observation_space = gymnasium.spaces.Box(0, 1, (self._n_states,), np.float32)
        self._referee: Referee | None = None

    @property
    def steps(self) -> int:
        return self.world.time

    @property
    def regret(self) -> float:
        return self.world.regret

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[Observation, dict[str, object]]:
        super().reset(seed=seed)
        if seed is not None:
            self.world.draw_from(self.np_random)
        self._needs_reset = False
        # A trainer that seeds every episode must not escape a problem that carries on.
        return self._shown(self.world.reset(afresh=seed is not None and not self._referee)), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, object]]:
        if self._needs_reset:
            raise gymnasium.error.ResetNeeded("Call reset() before the first step of an episode.")
        state, reward, terminated, truncated = self.world.step(
            checked_action(action, self._n_actions)
        )
        self._needs_reset = terminated or truncated
        if referee := self._referee:
            while referee.due is not None and self.steps >= referee.due:
                referee.look(self.world)
            if referee.due is None:
                raise _Decided
        return self._shown(state), reward, terminated, truncated, {}

    def train(self, trainer: Callable[..., object], referee: Referee, seed: int) -> None:
        """Let `trainer` run its own loop, for as long as the referee looks."""
        self._referee = referee
        with contextlib.suppress(_Decided):
            trainer(self, referee.steps, seed)
        if referee.due is not None and self.steps < _LEAST_SHARE_OF_STEPS * referee.steps:
            raise LearnerFault(
                f"it returned after {self.steps:,} of {referee.steps:,} steps on the environment "
                "that it was given; steps on a copy do not count"
            )
        while referee.due is not None:
            referee.look(self.world)

    def _shown(self, state: int) -> Observation:
        if not self._one_hot:
            return state
        shown = np.zeros(self._n_states, np.float32)
        shown[state] = 1
        return shown
