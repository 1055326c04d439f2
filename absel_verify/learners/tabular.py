"""What the built-in learners share: checked arguments, rescaled rewards and a compiled loop."""

from __future__ import annotations

import math

from absel_verify.core.errors import InputError
from absel_verify.learners.environment import Watch, World
from absel_verify.learners.problem import Problem

UNIT = (0.0, 1.0)


class Tabular:
    def __init__(self, n_states: int, n_actions: int, reward_range: tuple[float, float]) -> None:
        require(n_states >= 1, "n_states", n_states, "1 or more")
        require(n_actions >= 1, "n_actions", n_actions, "1 or more")
        low, high = reward_range
        require(0 < high - low < math.inf, "reward_range", reward_range, "(lowest, highest)")
        self.n_states, self.n_actions, self.reward_range = n_states, n_actions, (low, high)

    def _checked(self, state: int) -> int:
        if not 0 <= state < self.n_states:
            raise InputError(f"the state is {state}", f"States run from 0 to {self.n_states - 1}.")
        return state

    def _scaled(self, action: int, reward: float) -> float:
        """The reward within [0, 1]. Compiled code checks no index, so the action is checked too."""
        if not 0 <= action < self.n_actions:
            last = self.n_actions - 1
            raise InputError(f"the action is {action}", f"Actions run from 0 to {last}.")
        low, high = self.reward_range
        if not low <= reward <= high:
            raise InputError(
                f"the reward {reward} lies outside [{low:g}, {high:g}]",
                "Give reward_range=(lowest, highest), and rewards are rescaled.",
            )
        return (reward - low) / (high - low)

    def _stage(self, problem: Problem) -> Problem:
        """The form of `problem` that the learner runs on, once it is known to fit."""
        if problem.n_actions != self.n_actions or problem.n_observations > self.n_states:
            raise InputError(
                f"{problem.name} has {problem.n_observations} observations and "
                f"{problem.n_actions} actions, and the learner {self.n_states} and {self.n_actions}"
            )
        return problem

    def _advance(self, world: World, steps: int, watch: Watch | None) -> None:
        """Take `steps` in compiled code, exactly as `act` and `observe` would."""
        raise NotImplementedError


def require(holds: bool, name: str, value: object, wanted: str) -> None:
    if not holds:
        raise InputError(f"{name} is {value!r}", f"Use {wanted}.")
