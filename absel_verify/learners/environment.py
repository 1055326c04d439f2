"""A problem being played, with its own record of every outcome."""

from __future__ import annotations

import bisect
import operator
import reprlib
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from absel_verify.core.errors import InputError
from absel_verify.learners.problem import Array, Problem

_BLOCK = 1_000

Watch = Callable[[], None]


class Learner(Protocol):
    """All that a learner needs. There is no base class."""

    def act(self, state: int, /) -> int: ...

    def observe(self, state: int, action: int, reward: float, next_state: int, /) -> None: ...


class BadActionError(InputError):
    """`act` gave something that is no action."""


class World:
    """Regret and the checks on episodes come from `tally`, never from a learner's own counts."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng = problem, rng
        starts = np.flatnonzero(problem.start)
        self.state = int(rng.choice(starts, p=problem.start[starts]))
        self.time = 0
        self.tally = np.zeros(len(problem.pair), np.int64)
        # Called after each block of steps that a learner takes through act and observe.
        self.on_progress: Watch = lambda: None

    @property
    def table(self) -> tuple[Array, Array, Array, Array, Array]:
        problem = self.problem
        return problem.first_outcome, problem.cumulative, problem.target, problem.reward, self.tally

    def total(self, by_outcome: Array) -> float:
        return float(self.tally @ by_outcome)

    def step_through(self, learner: Learner, steps: int, watch: Watch | None = None) -> None:
        """Take `steps` through `act` and `observe`.

        `watch` is called when `learner.episodes` has grown, before the new episode's first step.
        """
        first, cumulative, target, reward = (part.tolist() for part in self.table[:4])
        seen, n_actions = self.problem.observation.tolist(), self.problem.n_actions
        act, observe, tally = learner.act, learner.observe, memoryview(self.tally)  # type: ignore[arg-type]
        exposed: Any = learner
        episodes = len(exposed.episodes) if watch and self.time else 0
        for done in range(0, steps, _BLOCK):
            for draw in self.rng.random(min(_BLOCK, steps - done)).tolist():
                state = self.state
                action = act(seen[state])
                if type(action) is not int or not 0 <= action < n_actions:
                    action = checked_action(action, n_actions)
                if watch and len(exposed.episodes) != episodes:
                    episodes = len(exposed.episodes)
                    watch()
                pair = state * n_actions + action
                outcome = bisect.bisect(cumulative, draw, first[pair], first[pair + 1])
                tally[outcome] += 1
                self.state = following = target[outcome]
                observe(seen[state], action, reward[outcome], seen[following])
                self.time += 1
            self.on_progress()


def checked_action(action: Any, n_actions: int) -> int:
    try:
        if 0 <= (number := operator.index(action)) < n_actions:
            return int(number)
    except TypeError:
        pass
    raise BadActionError(
        f"act returned the bad action {reprlib.repr(action)} ({type(action).__name__})",
        f"An action is an integer from 0 to {n_actions - 1}.",
    )
