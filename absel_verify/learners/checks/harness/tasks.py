"""A task is a problem with a goal."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from absel_verify.learners.average_reward import long_run
from absel_verify.learners.checks.harness import goals, problems
from absel_verify.learners.problem import Problem
from absel_verify.learners.world import Arena, continuing_arena

STEPS = 2**17

Deal = Callable[[np.random.Generator], Arena]


@dataclass(frozen=True, eq=False)
class Task:
    """`deal` gives the arena of one run.

    A run of fewer than `telling_steps` shows little. A user's own task has `yardsticks`: unless a
    built-in learner reaches the goal on one of those arenas, a miss may be the problem's fault.
    """

    name: str
    claim: str
    deal: Deal
    goal: goals.Goal = goals.learns
    steps: int = STEPS
    telling_steps: int = goals.FIRST_LOOK
    yardsticks: Sequence[Arena] = ()

    @functools.cached_property
    def example(self) -> Arena:
        return self.deal(np.random.default_rng(0))

    @property
    def fingerprint(self) -> str:
        """What a baseline knows the problem by."""
        if isinstance(self.deal, Shuffled):
            return self.deal.problem.fingerprint
        arena = self.example
        if arena.unplayed is None:
            return arena.problem.fingerprint
        return f"{arena.problem.fingerprint}-{arena.limit}-{arena.random_loss:.6g}"


def always(arena: Arena) -> Deal:
    return lambda rng: arena


@dataclass(frozen=True, eq=False)
class Shuffled:
    """Deals a continuing problem with its actions in a new order."""

    problem: Problem
    alike: bool = False

    def __call__(self, rng: np.random.Generator) -> Arena:
        return continuing_arena(long_run(problems.shuffled(self.problem, rng, alike=self.alike)))
