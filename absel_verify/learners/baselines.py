"""Q-learning, and the two baselines that learn nothing."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from absel_verify.core.errors import InputError
from absel_verify.learners import kernels
from absel_verify.learners.average_reward import long_run
from absel_verify.learners.environment import Watch, World
from absel_verify.learners.episodic import NEVER, STRETCH, Episodic, Plan, untested
from absel_verify.learners.problem import Array, Problem
from absel_verify.learners.tabular import UNIT, Tabular, require

_FADING = -1.0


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
        self._rates = (
            float(discount),
            _FADING if step_size is None else float(step_size),
            _FADING if epsilon is None else float(epsilon),
        )
        self.values = np.full((n_states, n_actions), 1 / (1 - discount))
        self._visits = np.zeros((n_states, n_actions), np.int64)
        self._rng = np.random.default_rng(rng)

    def act(self, state: int) -> int:
        state, epsilon = self._checked(state), self._rates[2]
        return kernels.q_action(self.values, self._visits, state, epsilon, self._rng.random())

    def observe(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool = False
    ) -> None:
        scaled, (discount, step_size, _) = self._scaled(action, reward), self._rates
        if terminated:
            # What follows an end is a reward of 0 for ever, which rescaling has moved.
            low, high = self.reward_range
            scaled -= discount / (1 - discount) * low / (high - low)
        step = self._checked(state), action, scaled, self._checked(next_state)
        kernels.q_update(self.values, self._visits, *step, discount, step_size, not terminated)

    def _advance(self, world: World, steps: int, watch: Watch | None) -> None:
        own = world.problem.observation, self._rng, self.values, self._visits, self._rates
        for part in _stretches(world, steps):
            world.state = kernels.play_q_learning(world.table, world.rng, world.state, part, *own)


class RandomPlay(Tabular):
    """Every action is equally likely."""

    def __init__(self, n_states: int, n_actions: int, rng: np.random.Generator | int) -> None:
        super().__init__(n_states, n_actions, UNIT)
        self._rng = np.random.default_rng(rng)

    def act(self, state: int) -> int:
        return int(self._rng.random() * self.n_actions)

    def observe(self, state: int, action: int, reward: float, next_state: int) -> None:
        """There is nothing to learn."""

    def _advance(self, world: World, steps: int, watch: Watch | None) -> None:
        for part in _stretches(world, steps):
            world.state = kernels.play_randomly(
                world.table, world.rng, world.state, part, self._rng, self.n_actions
            )


class OptimalPlay(Episodic):
    """The policy with the best average reward, for a problem whose state is seen whole."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.n_observations, problem.n_actions, UNIT)
        _require_whole_state(problem)
        self._policy = long_run(problem).policy[np.argsort(problem.observation)]

    def observe(self, state: int, action: int, reward: float, next_state: int) -> None:
        """There is nothing to learn."""

    def _new_plan(self) -> Plan:
        return untested(self._policy, np.full(self.n_states, NEVER))


class OptimalEpisodes:
    """The action without a gap, given `gaps` by time, state and action."""

    def __init__(self, problem: Problem, gaps: Array) -> None:
        _require_whole_state(problem)
        self._policy, self._time = gaps.argmin(2)[:, np.argsort(problem.observation)], 0

    def act(self, state: int) -> int:
        return int(self._policy[self._time % len(self._policy), state])

    def observe(
        self,
        state: int,
        action: int,
        reward: float,
        next_state: int,
        terminated: bool,
        truncated: bool,
    ) -> None:
        self._time = 0 if terminated or truncated else self._time + 1


def _require_whole_state(problem: Problem) -> None:
    if problem.n_observations < problem.n_states:
        raise InputError(
            f"the optimal policy needs the whole state, and {problem.name} hides some",
            "Leave out the abstraction.",
        )


def _stretches(world: World, steps: int) -> Iterator[int]:
    for done in range(0, steps, STRETCH):
        yield (part := min(STRETCH, steps - done))
        world.time += part
