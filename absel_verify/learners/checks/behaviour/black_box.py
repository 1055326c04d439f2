"""Judging a learner by its actions alone, over several runs of each task."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from absel_verify.core.parallel import seeds_from
from absel_verify.core.results import Check
from absel_verify.learners.checks.behaviour import known_bugs
from absel_verify.learners.checks.behaviour.causes import LIKE_SLOWNESS, likely_causes
from absel_verify.learners.checks.harness.goals import Referee
from absel_verify.learners.checks.harness.groups import (
    QUICK_RUNS,
    CheckGroup,
    Findings,
    Settings,
    Tolerance,
    for_each_task,
)
from absel_verify.learners.checks.harness.result import Curve, LikelyCause
from absel_verify.learners.checks.harness.subjects import (
    BUILT_IN,
    PATIENT_Q_LEARNING,
    AnySubject,
    Breakdown,
    Subject,
    UserSubject,
)
from absel_verify.learners.checks.harness.tasks import STEPS, Task, always
from absel_verify.learners.interface import LOWEST_DISCOUNT

_RUNS, _YARDSTICK_RUNS = 11, 4
_STEPS_TO_MEASURE = 2**14
# A wider bracket around a discount is given as it is, and not as one number.
_NARROW = 0.02
_CONTROL = "plans-ahead"


class Attempt(NamedTuple):
    """One run. It travels as a JSON list."""

    miss: str | None
    excusable: bool
    times: tuple[int, ...]
    regret: tuple[float, ...]
    random_loss: float  # a step


def black_box_group(learner: AnySubject, tasks: Sequence[Task]) -> CheckGroup:
    names = tuple(f"{learner.name}/{task.name}" for task in tasks)
    return CheckGroup(names, functools.partial(_find, learner, tasks))


def _find(learner: AnySubject, tasks: Sequence[Task], settings: Settings) -> Findings:
    tasks = [task for task in tasks if f"{learner.name}/{task.name}" not in settings.skip]
    tolerance = Tolerance(settings.seeds or (QUICK_RUNS if settings.quick else _RUNS))
    found = Findings(
        notes=[tolerance.note("A black-box check")], false_alarm=len(tasks) * tolerance.false_alarm
    )
    job = functools.partial(attempts, tolerance, settings.steps)
    title = f"{learner.name} as a black box"
    outcomes = for_each_task(learner, tasks, job, list[Attempt], title, settings)
    judged: dict[str, Check] = {}
    for task, runs in zip(tasks, outcomes, strict=True):
        name = f"{learner.name}/{task.name}"
        if isinstance(runs, Breakdown):
            found.broke_down(name, runs)
            continue
        judged[task.name] = _judged(name, task, runs, learner, tolerance.misses, settings)
        if runs and (task.yardsticks or isinstance(learner, UserSubject)):
            *_, times, regret, pace = max(runs, key=lambda run: run.regret[-1])
            found.curves.append(Curve(name=name, times=times, regret=regret, random_loss=pace))
    if not any(task.yardsticks for task in tasks):
        decided = (name for name, check in judged.items() if check.status != "vacuous")
        found.causes = likely_causes({name: judged[name].status == "failed" for name in decided})
    is_short = any(task.name == _CONTROL and task.steps < STEPS for task in tasks)
    found.checks += (_explained(one, name, found.causes, is_short) for name, one in judged.items())
    return found


def _explained(check: Check, task: str, causes: Sequence[LikelyCause], is_short: bool) -> Check:
    """In a short run, what looks like a learner that does not learn may be one that is slow."""
    if check.status != "failed":
        return check
    cause = next((f". Likely cause: {one.text}" for one in causes if task in one.explains), "")
    if is_short and any(one.name in LIKE_SLOWNESS for one in causes):
        excuse = ". But it may only be slow: run it without --quick"
        return replace(check, status="vacuous", detail=check.detail + cause + excuse)
    return replace(check, detail=check.detail + cause)


def attempt(task: Task, steps: int, seed: int, player: Subject) -> Attempt:
    rng, referee = np.random.default_rng(seed), Referee(task.goal, steps)
    player.play(arena := task.deal(rng), referee, rng)
    times, regret = zip(*((one.whole.time, one.regret) for one in referee.windows), strict=True)
    pace = 1 if arena.unplayed is None else referee.windows[-1].whole.episodes / times[-1]
    miss, excusable = referee.miss or (None, True)
    return Attempt(miss, excusable, times, regret, pace * arena.random_loss)


def attempts(
    tolerance: Tolerance, steps: int | None, task: Task, seed: int, player: Subject
) -> list[Attempt]:
    """Runs, until the rest could no longer change the outcome."""
    runs: list[Attempt] = []
    for own in seeds_from(seed, tolerance.runs) if task.example.random_loss else ():
        runs.append(attempt(task, steps or task.steps, own, player))
        misses = sum(run.miss is not None for run in runs)
        if misses >= tolerance.misses or len(runs) - misses >= tolerance.hits:
            break
    return runs


def _judged(
    name: str,
    task: Task,
    runs: Sequence[Attempt],
    learner: AnySubject,
    enough: int,
    settings: Settings,
) -> Check:
    steps = settings.steps or task.steps
    if not runs:
        return Check(name, "vacuous", 0, "random play is optimal here, so nothing can be learned")
    misses = sorted((run for run in runs if run.miss), key=lambda run: run.excusable)
    if len(misses) >= enough:
        detail = f"{misses[0].miss} ({len(misses)} of {len(runs)} runs)"
        is_mostly_excusable = misses[enough // 2].excusable
        if is_mostly_excusable and (excuse := _excuse(task, steps, learner, settings.seed)):
            return Check(name, "vacuous", len(runs), f"{detail}, but {excuse}")
        return Check(name, "failed", len(runs), detail)
    needed = max(run.times[-1] for run in runs if not run.miss)
    detail = f"{task.claim}, in {len(runs) - len(misses)} of {len(runs)} runs by step {needed:,}"
    if steps < task.telling_steps:
        return Check(name, "vacuous", len(runs), f"{detail}, but so short a run shows little")
    return Check(name, "passed", len(runs), detail)


def _excuse(task: Task, steps: int, learner: AnySubject, seed: int) -> str | None:
    """Why a sound learner might miss too."""
    if not task.yardsticks:
        return f"a sound learner may need {task.steps:,} steps" if steps < task.steps else None
    yardstick, title, part, share = BUILT_IN["ucrl2"], "UCRL2", "half", 2
    if learner.interface.terminated and task.example.unplayed is not None:
        # Q-learning is quick where it works, so a slower method is given more time.
        yardstick, title, part, share = PATIENT_Q_LEARNING, "Q-learning", "an eighth of", 8
    for arena in task.yardsticks:
        own = Task(task.name, "", always(arena), task.goal)
        seeds = seeds_from(seed, _YARDSTICK_RUNS)
        if not any(attempt(own, max(1, steps // share), k, yardstick).miss for k in seeds):
            return None
    return f"{title} does not get there in {part} that time either (raise --steps, or keep more)"


def discount_group(learner: AnySubject) -> CheckGroup:
    """The discount checks have nothing to hold this learner to, so its discount is measured."""
    names = tuple(f"{learner.name}/{name}" for name in known_bugs.DISCOUNT_CHECKS)
    return CheckGroup(names, functools.partial(_measure_discount, learner, names))


def _measure_discount(learner: AnySubject, names: Sequence[str], settings: Settings) -> Findings:
    steps = min(settings.steps or _STEPS_TO_MEASURE, _STEPS_TO_MEASURE)
    task = Task("discount", "", known_bugs.waiting_game(LOWEST_DISCOUNT), steps=steps)
    job, title = known_bugs.discount_between, f"{learner.name}'s discount"
    [bracket] = for_each_task(learner, [task], job, tuple[float, float], title, settings)
    if isinstance(bracket, Breakdown):
        return Findings().broke_down(names[0], bracket)
    (low, high), measured = bracket, None
    if bracket == (LOWEST_DISCOUNT, 1):
        shown = "unclear"
    elif low == LOWEST_DISCOUNT:
        shown = f"at most {high:.2f}"
    elif high - low > _NARROW:
        shown = f"between {low:.2f} and {high:.2f}"
    else:
        shown = f"about {(measured := round((low + high) / 2, 2)):.2f}"
    why = "it claims no discount (--discount, or an attribute discount or gamma)"
    if claimed := learner.interface.discount:
        why = f"a discount of {claimed:g} is too near 1 to be told from its square, or from none"
    detail = f"{why}; by its choices, its discount is {shown}"
    checks = [Check(name, "skipped", 0, detail) for name in names]
    return Findings(checks, left_out=names, discount=measured)
