"""The tasks about exploring, which every learner gets, and those about selecting a candidate."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from absel_verify.learners.checks.harness import goals, problems
from absel_verify.learners.checks.harness.tasks import Shuffled, Task
from absel_verify.learners.problem import Array, Problem
from absel_verify.learners.world import Arena

# No state comes twice within so many steps, so on the full state nothing beats random play.
_CLOCK = 2**16
_STEPS = 2**18
_FIRST_LOOK = 2**14
# Of what random play loses. It leaves room for a constant ε of 0.1 on actions and on candidates.
_GOAL = 0.4


def standard_tasks() -> list[Task]:
    return [
        Task(
            "stops-exploring",
            "its mistakes died out where one try shows the best action",
            Shuffled(problems.bandit("sure-thing", [0, 1])),
            goals.settles,
            steps=2**16,
            telling_steps=2**16,
        ),
        Task(
            "stops-exploring-in-noise",
            "its mistakes died out where rewards are noisy",
            Shuffled(problems.bandit("close-call", [0.4, 0.6])),
            functools.partial(goals.settles, done_from=4 * goals.FIRST_LOOK),
            steps=2**16,
            telling_steps=2**16,
        ),
        Task(
            "explores-after-bad-luck",
            "it found the best action though that seldom pays",
            Shuffled(problems.bandit("long-shots", [0.25, *[0.08] * 7])),
        ),
        Task(
            "explores-past-good-enough",
            "it found the best action though the others pay well too",
            Shuffled(problems.bandit("good-enough", [0.9, *[0.72] * 7])),
        ),
        Task(
            "explores-deeply",
            "it found a reward three unpaid steps away",
            Shuffled(problems.corridor()),
        ),
        Task(
            "uses-the-state",
            "it chose its action by the state",
            Shuffled(problems.signpost(0.6, 6)),
        ),
        Task(
            "plans-ahead",
            "it gave up a reward now for more later",
            Shuffled(problems.detour()),
        ),
    ]


def _among(
    problem: Problem, candidates: Sequence[Sequence[int]], rng: np.random.Generator
) -> Arena:
    arena = Shuffled(problem, alike=True)(rng)
    return replace(arena, candidates=_in_any_order([np.array(row) for row in candidates], rng))


def _beside_a_clock(rng: np.random.Generator) -> Arena:
    """Two states that matter, each shown with a count of steps. Two decoys read only that count."""
    arena = Shuffled(problems.alternate_clearly(), alike=True)(rng)
    decoys = [np.tile(rng.integers(size, size=_CLOCK), 2) for size in (2, 3)]
    labels = _in_any_order([np.arange(2).repeat(_CLOCK), *decoys], rng)
    return replace(arena, clock=_CLOCK, candidates=labels)


def _in_any_order(labels: Sequence[Array], rng: np.random.Generator) -> list[Array]:
    """So that no habit is lucky."""
    return [labels[k] for k in rng.permutation(len(labels))]


def selection_tasks() -> list[Task]:
    chooses_well = functools.partial(goals.chooses_well, first_look=_FIRST_LOOK)
    whole, blind = [0, 1, 2, 3], [0, 0, 0, 0]
    return [
        Task(
            "drops-a-boastful-candidate",
            "it did not settle on a non-Markov candidate that predicts more than it earns",
            functools.partial(_among, problems.pump(), [whole, blind, blind, blind]),
            functools.partial(chooses_well, goal=_GOAL),
            steps=_STEPS,
            telling_steps=_FIRST_LOOK,
        ),
        Task(
            "drops-a-modest-candidate",
            "it did not settle on a non-Markov candidate that earns a little less",
            functools.partial(
                _among, problems.carousel(), [whole, [0, 1, 2, 1], [0, 1, 0, 1], blind]
            ),
            chooses_well,
            steps=_STEPS,
            telling_steps=_FIRST_LOOK,
        ),
        Task(
            "beats-the-full-state",
            "it halved random play's loss before any state had come twice, which no tabular "
            "learner can do on the full state",
            _beside_a_clock,
            lambda steps: goals.learns(min(steps, _CLOCK), goal=0.5),
            steps=_CLOCK,
        ),
    ]
