"""What the built-in learners share, and the two that need no plan: Q-learning and random play."""

from __future__ import annotations

import math

import numpy as np

from absel_verify.core.errors import InputError
from absel_verify.learners.problem import UNIT, require
from absel_verify.learners.world import Arena


class Tabular:
    """Checked arguments, and rewards that are rescaled to [0, 1]."""

    def __init__(
        self, n_states: int, n_actions: int, reward_range: tuple[float, float] = UNIT
    ) -> None:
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

    def _stage(self, arena: Arena) -> Arena:
        """The form of `arena` that the learner runs on, once it is known to fit."""
        problem = arena.problem
        if problem.n_actions != self.n_actions or problem.n_observations > self.n_states:
            raise InputError(
                f"{problem.name} has {problem.n_observations} observations and "
                f"{problem.n_actions} actions, and the learner {self.n_states} and {self.n_actions}"
            )
        return arena


class QLearning(Tabular):
    """Discounted Q-learning from optimistic `values`, which are in rescaled rewards.

    Unless they are given, the step size is (H + 1) / (H + n) after n visits of a pair, with
    H = 1 / (1 − discount), and ε is 1 / sqrt(n) on the n-th visit of a state.
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        rng: np.random.Generator | int,
        *,
        discount: float = 0.95,
        step_size: float | None = None,
        epsilon: float | None = None,
        reward_range: tuple[float, float] = UNIT,
    ) -> None:
        super().__init__(n_states, n_actions, reward_range)
        require(0 <= discount < 1, "discount", discount, "at least 0 and less than 1")
        require(step_size is None or 0 < step_size <= 1, "step_size", step_size, "(0, 1]")
        require(epsilon is None or 0 <= epsilon <= 1, "epsilon", epsilon, "[0, 1]")
        self.discount, self._step_size, self._epsilon = discount, step_size, epsilon
        self.values = np.full((n_states, n_actions), 1 / (1 - discount))
        self._visits = [[0] * n_actions for _ in range(n_states)]
        self._rng = np.random.default_rng(rng)

    def act(self, state: int) -> int:
        visits, draw = self._visits[self._checked(state)], self._rng.random()
        epsilon = 1 / math.sqrt(1 + sum(visits)) if self._epsilon is None else self._epsilon
        if draw < epsilon:
            return min(self.n_actions - 1, int(draw / epsilon * self.n_actions))
        return int(self.values[state].argmax())

    def observe(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool = False
    ) -> None:
        scaled, horizon = self._scaled(action, reward), 1 / (1 - self.discount)
        ahead = max(self.values[self._checked(next_state)].tolist())
        if terminated:
            # What follows an end is a reward of 0 for ever, which rescaling has moved.
            low, high = self.reward_range
            ahead = -horizon * low / (high - low)
        visits = self._visits[self._checked(state)]
        visits[action] += 1
        step = self._step_size or (horizon + 1) / (horizon + visits[action])
        value = self.values.item(state, action)
        self.values[state, action] = value + step * (scaled + self.discount * ahead - value)


class RandomPlay(Tabular):
    """Every action is equally likely."""

    def __init__(self, n_states: int, n_actions: int, rng: np.random.Generator | int) -> None:
        super().__init__(n_states, n_actions)
        self._rng = np.random.default_rng(rng)

    def act(self, state: int) -> int:
        return int(self._rng.random() * self.n_actions)

    def observe(self, state: int, action: int, reward: float, next_state: int) -> None:
        """There is nothing to learn."""
