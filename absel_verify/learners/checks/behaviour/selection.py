"""Tasks for a learner that is given candidate abstractions, and has to select among them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from absel_verify.learners.checks.behaviour import goals
from absel_verify.learners.checks.behaviour.tasks import Shuffled, Task
from absel_verify.learners.checks.harness import problems
from absel_verify.learners.episode_world import Arena
from absel_verify.learners.problem import Array, Problem

# No state comes twice within so many steps, so on the full state nothing beats random play.
_CLOCK = 2**16
_STEPS = 2**18
_FIRST_LOOK = 2**14
# Of what random play loses. It leaves room for a constant ε of 0.1 on actions and on candidates.
_GOAL = 0.4


@dataclass(frozen=True, eq=False)
class _Among:
    """Deals the candidates in a new order, so that no habit is lucky."""

    problem: Problem
    candidates: Sequence[Sequence[int]]

    def __call__(self, rng: np.random.Generator) -> Arena:
        labels = [np.array(row) for row in self.candidates]
        return replace(
            Shuffled(self.problem, alike=True)(rng), candidates=_in_any_order(labels, rng)
        )


def _beside_a_clock(rng: np.random.Generator) -> Arena:
    """Two states that matter, each shown with a count of steps. Two decoys read only that count."""
    arena = Shuffled(problems.alternate_clearly(), alike=True)(rng)
    decoys = [np.tile(rng.integers(size, size=_CLOCK), 2) for size in (2, 3)]
    labels = _in_any_order([np.arange(2).repeat(_CLOCK), *decoys], rng)
    return replace(arena, clock=_CLOCK, candidates=labels)


def _in_any_order(labels: Sequence[Array], rng: np.random.Generator) -> list[Array]:
    return [labels[k] for k in rng.permutation(len(labels))]


def selection_tasks() -> list[Task]:
    chooses_well = functools.partial(goals.chooses_well, first_look=_FIRST_LOOK)
    return [
        Task(
            "drops-a-boastful-candidate",
            "it did not settle on a non-Markov candidate that predicts more than it earns",
            "it selects by a candidate's own estimates, or its position, and not by what it earns",
            _Among(problems.pump(), [[0, 1, 2, 3], *[[0, 0, 0, 0]] * 3]),
            functools.partial(chooses_well, goal=_GOAL),
            steps=_STEPS,
            telling_steps=_FIRST_LOOK,
        ),
        Task(
            "drops-a-modest-candidate",
            "it did not settle on a non-Markov candidate that earns a little less",
            "it commits to a candidate too early, or prefers the smallest",
            _Among(problems.carousel(), [[0, 1, 2, 3], [0, 1, 2, 1], [0, 1, 0, 1], [0, 0, 0, 0]]),
            chooses_well,
            steps=_STEPS,
            telling_steps=_FIRST_LOOK,
        ),
        Task(
            "beats-the-full-state",
            "it halved random play's loss before any state had come twice, which no tabular "
            "learner can do on the full state",
            "it learns on the full state, prefers the largest candidate, or never settles on one",
            _beside_a_clock,
            _faster_than_the_full_state,
            steps=_CLOCK,
        ),
    ]


def _faster_than_the_full_state(steps: int) -> goals.Looks:
    return goals.learns(min(steps, _CLOCK), goal=0.5)
