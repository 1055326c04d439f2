"""The checks on episodes, for a user's learner that has a list `episodes` with promises."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from absel_verify.core.parallel import seeds_from
from absel_verify.learners.checks.harness import problems
from absel_verify.learners.checks.harness.groups import (
    CheckGroup,
    Findings,
    Settings,
    Tolerance,
    for_each_task,
)
from absel_verify.learners.checks.harness.subjects import AnySubject, Breakdown, Subject
from absel_verify.learners.checks.harness.tasks import Task, always
from absel_verify.learners.checks.regret import invariants
from absel_verify.learners.checks.regret.invariants import Tried, field_of
from absel_verify.learners.checks.regret.premises import truth_of
from absel_verify.learners.optimistic import UcbMs
from absel_verify.learners.state_models import of_observation

_STEPS = 40_000
_GLANCE = 200


class _Watched(NamedTuple):
    """It travels as a JSON list."""

    runs: list[Tried]
    models: int


def exposed_group(learner: AnySubject, own: Sequence[Task] = ()) -> CheckGroup:
    standard = problems.alternate(), problems.river_swim()
    tasks = own or [Task(p.name, "", always(truth_of(p).arena)) for p in standard]
    names = tuple(f"{learner.name}/{rule}" for rule in invariants.RULES)
    return CheckGroup(names, functools.partial(_find, learner, tasks))


def _find(learner: AnySubject, tasks: Sequence[Task], settings: Settings) -> Findings:
    tolerance, watched = Tolerance(settings.seeds or invariants.RUNS), []
    job = functools.partial(_watched_runs, tolerance, settings.steps or _STEPS)
    for one in for_each_task(learner, tasks, job, _Watched, f"{learner.name}'s episodes", settings):
        if isinstance(one, Breakdown):
            return Findings().broke_down(f"{learner.name}/episodes", one)
        watched.append(one)
    if not any(runs := [one.runs for one in watched]):
        return Findings(
            notes=["The learner has no list `episodes` with a `promise`, so none were checked."]
        )
    several = any(one.models > 1 for one in watched)
    rules = invariants.RULES if several else invariants.OF_ONE_MODEL
    return Findings(
        [invariants.episode_check(learner.name, rule, runs, tolerance) for rule in rules],
        notes=[tolerance.note("What holds with probability 1 − δ")],
        false_alarm=len(tasks) * tolerance.false_alarm,
    )


def _watched_runs(
    tolerance: Tolerance, steps: int, task: Task, seed: int, player: Subject
) -> _Watched:
    problem = task.example.problem
    glance = player.start(task.example, np.random.default_rng(seed), endless=True)
    glance.play_until(_GLANCE)
    learner, episodes = glance.learner, field_of(glance.learner, "episodes")
    # Many learners have something else by that name, such as a count.
    if not isinstance(episodes, list) or all(field_of(e, "promise") is None for e in episodes):
        return _Watched([], 0)
    if isinstance(learner, UcbMs):
        if not all(model.window for model in learner.models):
            return _Watched([], 0)
        truth, sizes = truth_of(problem, learner.models), learner.sizes
        labels = learner._label_tables(glance.world)
    else:
        says_which = any(field_of(episode, "model") is not None for episode in episodes)
        given = getattr(learner, "models", ()) if says_which else ()
        rows = np.array(list(given) or [range(problem.n_observations)], int)
        models = [of_observation(row.tolist(), name=f"model {k}") for k, row in enumerate(rows)]
        truth, sizes = truth_of(problem, models), tuple(rows.max(1) + 1)
        labels = list(rows[:, problem.observation])
    runs = []
    for own in seeds_from(seed, tolerance.runs):
        match = player.start(task.example, np.random.default_rng(own), endless=True)
        monitor = invariants.EpisodeMonitor(match.world, match.learner, truth, labels, sizes)
        match.watch = monitor
        with contextlib.suppress(invariants.RunawayError):
            match.play_until(steps)
        runs.append(monitor.finish())
        if sum(not invariants.has_fault(run) for run in runs) >= tolerance.hits:
            break
    return _Watched(runs, len(sizes))
