"""The checks on episodes, for a user's learner that has a list `episodes` with promises."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from absel_verify.core.parallel import seeds_from
from absel_verify.core.results import Check
from absel_verify.learners.average_reward import long_run
from absel_verify.learners.checks.behaviour.black_box import for_each_task
from absel_verify.learners.checks.behaviour.tasks import Task, always
from absel_verify.learners.checks.harness import problems
from absel_verify.learners.checks.harness.assumptions import truth_of
from absel_verify.learners.checks.harness.learners import Player, UserLearner
from absel_verify.learners.checks.harness.result import (
    BinomialThreshold,
    CheckGroup,
    Findings,
    Settings,
)
from absel_verify.learners.checks.regret.checks import LEVEL, SEEDS, delta_note
from absel_verify.learners.checks.regret.episode_invariants import (
    OF_ONE_MODEL,
    RULES,
    EpisodeMonitor,
    RunawayError,
    Tried,
    episode_check,
    field_of,
)
from absel_verify.learners.episode_world import continuing_arena
from absel_verify.learners.optimistic import DELTA, UcbMs
from absel_verify.learners.running import Match
from absel_verify.learners.state_models import of_observation

_STEPS = 40_000
_GLANCE = 200


class _Watched(NamedTuple):
    """It travels as a JSON list."""

    runs: Sequence[Tried]
    models: int


def exposed_group(learner: UserLearner, own: Sequence[Task] = ()) -> CheckGroup:
    standard = problems.alternate(), problems.river_swim()
    tasks = own or [Task(p.name, "", "", always(continuing_arena(long_run(p)))) for p in standard]
    names = tuple(f"{learner.name}/{rule}" for rule in RULES)
    return CheckGroup(names, functools.partial(_find, learner, tasks))


def _find(learner: UserLearner, tasks: Sequence[Task], settings: Settings) -> Findings:
    tolerance = BinomialThreshold(settings.seeds or SEEDS, DELTA, LEVEL)
    steps = settings.steps or _STEPS
    job = functools.partial(_watched_runs, tolerance.runs, steps)
    inputs = {"runs": tolerance.runs, "steps": steps}
    outcomes = for_each_task(learner, tasks, job, f"{learner.name}'s episodes", inputs, settings)
    for outcome in outcomes:
        if outcome.fault:
            return Findings([Check(f"{learner.name}/episodes", "failed", 1, outcome.fault)])
    watched = [_Watched(*outcome.value) for outcome in outcomes]
    runs = [one.runs for one in watched]
    if not any(runs):
        return Findings(
            notes=["The learner has no list `episodes` with a `promise`, so none were checked."]
        )
    rules = tuple(RULES) if any(one.models > 1 for one in watched) else OF_ONE_MODEL
    return Findings(
        [episode_check(learner.name, rule, runs, tolerance) for rule in rules],
        notes=[delta_note(tolerance)],
        false_alarm=len(tasks) * tolerance.false_alarm,
    )


def _watched_runs(count: int, steps: int, task: Task, seed: int, player: Player) -> _Watched:
    problem = task.example.problem
    best = long_run(problem)
    glance = player.start(best, np.random.default_rng(seed))
    glance.play_until(_GLANCE)
    if not _exposes_episodes(glance.learner):
        return _Watched([], 0)
    truth, runs = truth_of(problem, _models(glance.learner)), []
    labels, sizes = _labels(glance)
    for own in seeds_from(seed, count):
        match = player.start(best, np.random.default_rng(own))
        match.watch = monitor = EpisodeMonitor(match.world, match.learner, truth, labels, sizes)
        with contextlib.suppress(RunawayError):
            match.play_until(steps)
        runs.append(monitor.finish())
    return _Watched(runs, len(truth.diameters))


def _exposes_episodes(learner: Any) -> bool:
    """Many learners have something else by that name, such as a count."""
    episodes = getattr(learner, "episodes", None)
    if isinstance(learner, UcbMs) and not all(model.window for model in learner.models):
        return False
    return isinstance(episodes, list) and any(field_of(e, "promise") is not None for e in episodes)


def _models(learner: Any) -> Any:
    if isinstance(learner, UcbMs):
        return learner.models
    return [of_observation(row, name=f"model {k}") for k, row in enumerate(_rows(learner))] or None


def _rows(learner: Any) -> list[list[int]]:
    """Each model as the number that it gives each state, if episodes say which model they play."""
    if all(field_of(episode, "model") is None for episode in learner.episodes):
        return []
    return [[int(label) for label in row] for row in getattr(learner, "models", ())]


def _labels(match: Match) -> tuple[Any, Any]:
    learner, problem = match.learner, match.world.problem
    if isinstance(learner, UcbMs):
        return learner._label_tables(match.world), learner.sizes
    rows = np.array(_rows(learner) or [list(range(problem.n_observations))])
    return rows[:, problem.observation], (rows.max(1) + 1).tolist()
