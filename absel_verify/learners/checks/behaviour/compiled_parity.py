"""The other checks run the compiled loop, so this one holds `act` and `observe` to it."""

from __future__ import annotations

import functools

import numpy as np

from absel_verify.core.results import Check
from absel_verify.learners.average_reward import long_run
from absel_verify.learners.checks.harness import problems
from absel_verify.learners.checks.harness.learners import BuiltInLearner
from absel_verify.learners.checks.harness.result import CheckGroup, Findings, Settings
from absel_verify.learners.running import checkpoints

# Long enough for UCB-MS to eliminate a model.
_STEPS = 20_000


def agreement_group(learner: BuiltInLearner) -> CheckGroup:
    name = f"{learner.name}/compiled-loop"
    return CheckGroup((name,), functools.partial(_find, name, learner))


def _find(name: str, learner: BuiltInLearner, settings: Settings) -> Findings:
    listed = problems.alternate(), problems.river_swim()
    for problem in listed:
        best = long_run(problem)
        fast, slow = (
            learner.start(best, np.random.default_rng(settings.seed), compiled=compiled)
            for compiled in (True, False)
        )
        for time in checkpoints(_STEPS):
            fast.play_until(time)
            slow.play_until(time)
            if not np.array_equal(fast.world.tally, slow.world.tally):
                detail = f"on {problem.name} it and act/observe have parted by step {time:,}"
                return Findings([Check(name, "failed", len(listed), detail)])
    detail = f"it and act/observe made the same moves for {_STEPS:,} steps"
    return Findings([Check(name, "passed", len(listed), detail)])
