"""Judging a learner by its actions alone, over several runs of each task."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from absel_verify.core.parallel import run_seeds, seeds_from
from absel_verify.core.results import Check
from absel_verify.learners.checks.behaviour.tasks import Task, always
from absel_verify.learners.checks.harness.learners import (
    BUILT_IN,
    PATIENT_Q_LEARNING,
    AnyLearner,
    BuiltInLearner,
    Outcome,
    Player,
)
from absel_verify.learners.checks.harness.referee import Referee
from absel_verify.learners.checks.harness.result import (
    BinomialThreshold,
    CheckGroup,
    Curve,
    Findings,
    Settings,
)

RUNS = 12
_SLIP, _LEVEL = 0.05, 2e-4
_EVERY_RUN = BinomialThreshold(4, 0.0, 0.0)


class Attempt(NamedTuple):
    """One run. It travels as a JSON list."""

    miss: str | None
    excusable: bool
    times: Sequence[int]
    regret: Sequence[float]
    random_loss: float  # a step


def black_box_group(learner: AnyLearner, tasks: Sequence[Task]) -> CheckGroup:
    names = tuple(f"{learner.name}/{task.name}" for task in tasks)
    return CheckGroup(names, functools.partial(_find, learner, tasks))


def for_each_task(
    learner: AnyLearner,
    tasks: Sequence[Task],
    job: Callable[[Task, int, Player], Any],
    name: str,
    inputs: Mapping[str, object],
    settings: Settings,
) -> list[Outcome]:
    """`job` on each task, as one piece of work to share out and resume. It gives JSON data.

    A task's seed follows its name, so that leaving out one task changes no other.
    """
    by_seed = {
        seeds_from(settings.seed << 32 | zlib.crc32(task.name.encode()), 1)[0]: task
        for task in tasks
    }

    def work(seed: int) -> Outcome:
        return learner.carry_out(functools.partial(job, by_seed[seed], seed))

    inputs = {
        **inputs,
        "learner": learner.version,
        "interface": asdict(learner.interface),
        "problems": [task.fingerprint for task in tasks],
    }
    stored = run_seeds(work, by_seed, name=name, inputs=inputs, options=settings.runs)
    return [Outcome(*one) for one in stored]


def tolerance_for(runs: int | None) -> BinomialThreshold:
    return BinomialThreshold(runs or RUNS, _SLIP, _LEVEL)


def _find(learner: AnyLearner, tasks: Sequence[Task], settings: Settings) -> Findings:
    tasks = [task for task in tasks if f"{learner.name}/{task.name}" not in settings.skip]
    tolerance = tolerance_for(settings.seeds)
    found = Findings(false_alarm=len(tasks) * tolerance.false_alarm)
    job = functools.partial(_attempts, tolerance, settings.steps)
    inputs = {"runs": tolerance.runs, "steps": settings.steps}
    outcomes = for_each_task(
        learner, tasks, job, f"{learner.name} as a black box", inputs, settings
    )
    for task, outcome in zip(tasks, outcomes, strict=True):
        name = f"{learner.name}/{task.name}"
        if outcome.fault:
            found.checks.append(Check(name, "failed", 1, outcome.fault))
            continue
        runs = [Attempt(*run) for run in outcome.value]
        found.checks.append(_judged(name, task, runs, learner, settings))
        if runs and (task.yardsticks or not isinstance(learner, BuiltInLearner)):
            worst = max(runs, key=lambda run: run.regret[-1])
            series = tuple(worst.times), tuple(worst.regret)
            found.curves.append(Curve(name, *series, worst.random_loss))
    found.notes.append(
        f"A black-box check fails at {tolerance.misses} missed goals in {tolerance.runs} runs. "
        f"For a learner that meets each goal in {1 - _SLIP:.0%} of its runs, the false-alarm "
        f"rate of one such check is at most {100 * tolerance.false_alarm:.2g}%."
    )
    return found


def _attempts(
    tolerance: BinomialThreshold, steps: int | None, task: Task, seed: int, player: Player
) -> list[Attempt]:
    """Runs, until the rest could no longer change the outcome."""
    runs: list[Attempt] = []
    for own in seeds_from(seed, tolerance.runs):
        rng = np.random.default_rng(own)
        if not (arena := task.deal(rng)).random_loss:
            break
        player.play(referee := Referee(arena, task.goal, steps or task.steps), rng)
        totals = referee.totals
        pace = 1 if arena.unplayed is None else totals.episodes / totals.time
        miss, excusable = referee.miss or (None, True)
        runs.append(
            Attempt(miss, excusable, referee.times, referee.regret, pace * arena.random_loss)
        )
        misses = sum(run.miss is not None for run in runs)
        if misses >= tolerance.misses or len(runs) - misses > tolerance.runs - tolerance.misses:
            break
    return runs


def _judged(
    name: str, task: Task, runs: Sequence[Attempt], learner: AnyLearner, settings: Settings
) -> Check:
    steps, enough = settings.steps or task.steps, tolerance_for(settings.seeds).misses
    if not runs:
        return Check(name, "vacuous", 0, "random play is optimal here, so nothing can be learned")
    misses = sorted((run for run in runs if run.miss), key=lambda run: run.excusable)
    if len(misses) >= enough:
        detail = f"{misses[0].miss} ({len(misses)} of {len(runs)} runs)"
        is_mostly_excusable = misses[enough // 2].excusable
        if is_mostly_excusable and (excuse := _excuse(task, steps, learner, settings.seed)):
            return Check(name, "vacuous", len(runs), f"{detail}, but {excuse}")
        cause = f". Likely cause: {task.cause}" if task.cause else ""
        return Check(name, "failed", len(runs), detail + cause)
    needed = max(run.times[-1] for run in runs if not run.miss)
    detail = f"{task.claim}, in {len(runs) - len(misses)} of {len(runs)} runs by step {needed:,}"
    if steps < task.telling_steps:
        return Check(name, "vacuous", len(runs), f"{detail}, but so short a run shows little")
    return Check(name, "passed", len(runs), detail)


def _excuse(task: Task, steps: int, learner: AnyLearner, seed: int) -> str | None:
    """Why a sound learner might miss too."""
    if not task.yardsticks:
        return f"a sound learner may need {task.steps:,} steps" if steps < task.steps else None
    yardstick, title, part, share = BUILT_IN["ucrl2"], "UCRL2", "half", 2
    if learner.interface.terminated and task.example.unplayed is not None:
        # Q-learning is quick where it works, so a slower method is given more time.
        yardstick, title, part, share = PATIENT_Q_LEARNING, "Q-learning", "an eighth of", 8
    for arena in task.yardsticks:
        own = Task(task.name, "", "", always(arena), task.goal)
        runs = _attempts(_EVERY_RUN, max(1, steps // share), own, seed, yardstick)
        if not any(run.miss for run in runs):
            return None
    return f"{title} does not get there in {part} that time either (raise --steps, or keep more)"
