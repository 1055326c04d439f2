"""A task is a problem with a goal. These are the ones about exploring, which every learner gets."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from absel_verify.learners.average_reward import long_run
from absel_verify.learners.checks.behaviour import goals
from absel_verify.learners.checks.harness import problems
from absel_verify.learners.checks.harness.referee import Goal
from absel_verify.learners.episode_world import Arena, continuing_arena
from absel_verify.learners.problem import Problem

STEPS = 2**17

Deal = Callable[[np.random.Generator], Arena]


@dataclass(frozen=True, eq=False)
class Task:
    """`deal` gives the arena of one run. `cause` is what a failure most likely means.

    A run of fewer than `telling_steps` shows little. A user's own task has `yardsticks`: unless a
    built-in learner reaches the goal on one of those arenas, a miss may be the problem's fault.
    """

    name: str
    claim: str
    cause: str
    deal: Deal
    goal: Goal = goals.learns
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


def standard_tasks() -> list[Task]:
    never_stops = "its exploration or its step size never fades, or it settled on the wrong action"
    too_little = "it explores too little"
    return [
        Task(
            "stops-exploring",
            "its mistakes died out where one try shows the best action",
            never_stops,
            Shuffled(problems.bandit("sure-thing", [0, 1])),
            goals.settles,
            steps=2**16,
            telling_steps=2**16,
        ),
        Task(
            "stops-exploring-in-noise",
            "its mistakes died out where rewards are noisy",
            never_stops,
            Shuffled(problems.bandit("close-call", [0.4, 0.6])),
            functools.partial(goals.settles, done_from=4 * goals.FIRST_LOOK),
            steps=2**16,
            telling_steps=2**16,
        ),
        Task(
            "explores-after-bad-luck",
            "it found the best action though that seldom pays",
            f"{too_little}, or its step size is too large for noisy rewards",
            Shuffled(problems.bandit("long-shots", [0.25, *[0.08] * 7])),
        ),
        Task(
            "explores-past-good-enough",
            "it found the best action though the others pay well too",
            f"{too_little}, or its step size is too large for noisy rewards",
            Shuffled(problems.bandit("good-enough", [0.9, *[0.72] * 7])),
        ),
        Task(
            "explores-deeply",
            "it found a reward three unpaid steps away",
            f"{too_little}, or values do not pass from one state to the one before",
            Shuffled(problems.corridor()),
        ),
        Task(
            "uses-the-state",
            "it chose its action by the state",
            "it ignores the state, or credits a reward to another state or action",
            Shuffled(problems.signpost(0.6, 6)),
        ),
        Task(
            "plans-ahead",
            "it gave up a reward now for more later",
            "its backup leaves out the next state's value",
            Shuffled(problems.detour()),
        ),
    ]
