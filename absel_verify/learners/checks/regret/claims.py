"""Holding any learner to the bound that is claimed for it, and to how that bound grows.

A loose constant hides a wrong rate from every run that could be made. So growth is tested with no
regard to the constant: what a small problem needs of it has to do for a far harder one.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from absel_verify.core.parallel import seeds_from
from absel_verify.core.results import Check, CheckStatus
from absel_verify.learners.average_reward import diameter_of, long_run
from absel_verify.learners.checks.behaviour.black_box import Attempt, attempt, attempts
from absel_verify.learners.checks.harness import goals, problems
from absel_verify.learners.checks.harness.groups import (
    QUICK_RUNS,
    CheckGroup,
    Findings,
    Settings,
    Tolerance,
    for_each_task,
)
from absel_verify.learners.checks.harness.result import Curve
from absel_verify.learners.checks.harness.subjects import (
    AnySubject,
    Breakdown,
    Subject,
    UserSubject,
)
from absel_verify.learners.checks.harness.tasks import Shuffled, Task, always
from absel_verify.learners.checks.regret.bounds import vacuous_until
from absel_verify.learners.checks.regret.formula import Formula
from absel_verify.learners.checks.regret.invariants import RUNS
from absel_verify.learners.problem import Problem
from absel_verify.learners.world import Arena, continuing_arena

MOST_STEPS, MOST_STEPS_OF_A_TRAINER = 2**20, 2**17
_LEAST_STEPS, _GROWTH_STEPS, _SMALL_STEPS = 2**16, 2**18, 2**16
# A bound is about long runs, so no earlier step is held to it.
_FIRST_STEP = 64
# A run lasts this many times as long as the bound takes to bite.
_PAST_THE_BITE = 1.5
# Regret is compared over two stretches, of which the later is this many times as long.
_STRETCH = 16
# Doubling a count makes regret double at once, which is no trend.
_MORE_THAN_A_BURST = 2.5
# The hard problem may need this many times the constant that any run on the easy one did.
_MARGIN = 2.0
# Of what random play loses in the whole run: where a run may end, and what it must come to.
_LEARNED, _LEARNING = 0.3, 0.7
_HARD_RUNS, _EASY_RUNS_EACH = 5, 5


class Family(NamedTuple):
    """Problems that differ in one thing, which a regret bound has to pay for."""

    name: str
    problem: Callable[..., Problem]
    label: str
    easy: float
    hard: float


FAMILIES = (
    Family("growth/small-gaps", problems.close_arms, "a gap of", 0.24, 0.02),
    Family("growth/S", problems.many_signposts, "S =", 4, 64),
    Family("growth/A", problems.many_arms, "A =", 8, 128),
    Family("growth/D", problems.slow_swing, "D =", 3, 24),
)


class Held:
    """A claim on one problem. A selector's candidates include the whole state."""

    def __init__(
        self, formula: Formula, arena: Arena, *, selects: bool, shuffles: bool = True
    ) -> None:
        problem = arena.problem
        self.name, self.random_loss = problem.name, arena.random_loss
        sizes = problem.n_states, problem.n_actions, max(1, diameter_of(problem))
        self.limit = functools.partial(formula, *sizes)
        self._deal = Shuffled(problem, alike=selects) if shuffles else always(arena)
        others = arena.candidates or [np.zeros(problem.n_states, int)]
        self._candidates = [*others, np.arange(problem.n_states)] if selects else []
        self.bites_at = vacuous_until(self.limit, self.random_loss, _FIRST_STEP)

    def task(self, name: str, goal: goals.Goal, steps: int) -> Task:
        def deal(rng: np.random.Generator) -> Arena:
            return replace(self._deal(rng), candidates=self._candidates)

        return Task(name, "", deal, goal, steps)

    @property
    def vacuity(self) -> str:
        when = "at any horizon" if self.bites_at == math.inf else f"before T = {self.bites_at:.2g}"
        return f"on {self.name} the bound is above what random play loses, and says nothing {when}"

    def stays_under(self, steps: int) -> goals.Looks:
        for time in goals.halvings(steps):
            window = yield time
            if time >= _FIRST_STEP and (regret := window.regret) > (limit := self.limit(time)):
                cause = f"at T = {time:,} its regret {regret:.3g} is over the bound {limit:.3g}"
                return goals.Miss(cause, excusable=False)
        return None

    def grows_no_faster(self, steps: int) -> goals.Looks:
        """Each mistake costs 1 here, so a stretch's regret is a count, with a count's noise."""
        times, windows = [max(1, steps // _STRETCH**k) for k in (2, 1, 0)], []
        for time in times:
            windows.append((yield time))
        early, late = np.diff([window.regret for window in windows])
        claimed_early, claimed_late = np.maximum(1e-9, np.diff(list(map(self.limit, times))))
        allowed = claimed_late / claimed_early * (early + 2 * math.sqrt(early) + 2)
        if windows[1].loss > 1 / 2:
            return goals.Miss(f"by step {times[1]:,} it has hardly begun to learn")
        if late <= allowed or windows[2].regret <= _MORE_THAN_A_BURST * windows[1].regret:
            return None
        rate, claimed = np.log([late / max(1, early), claimed_late / claimed_early]) / np.log(
            _STRETCH
        )
        cause = (
            f"up to step {steps:,} its regret grows as T^{rate:.2f}, the bound as T^{claimed:.2f}"
        )
        return goals.Miss(cause, excusable=False)

    def share(self, time: int, regret: float) -> float:
        """The least factor of the bound that covers this regret."""
        return regret / limit if time >= _FIRST_STEP and (limit := self.limit(time)) > 0 else 0.0

    def learns_within(self, factor: float, steps: int) -> goals.Looks:
        """Regret is largest beside a bound when learning ends, so the run ends soon after."""
        for time in sorted(
            {math.ceil(steps / 2 ** (k / 4)) for k in range(4 * steps.bit_length())}
        ):
            regret = (yield time).regret
            if self.share(time, regret) > factor:
                return goals.Miss("over", excusable=False)
            if time >= goals.FIRST_LOOK and regret <= _LEARNED * self.random_loss * time:
                return None
        return None if regret <= _LEARNING * self.random_loss * steps else goals.Miss("not learned")


def claim_groups(
    learner: AnySubject, text: str, steps: int | None, own: Arena | None = None
) -> list[CheckGroup]:
    """The checks of the bound `text`: on a user's `own` problem, or else on ours."""
    formula, is_users = Formula(text), isinstance(learner, UserSubject)
    most = steps or (MOST_STEPS_OF_A_TRAINER if getattr(learner, "is_trainer", 0) else MOST_STEPS)
    selects = is_users and learner.interface.candidates

    def held(problem: Problem) -> Held:
        return Held(formula, continuing_arena(long_run(problem)), selects=selects)

    def group(names: Sequence[str], find: Callable[..., Findings], *given: object) -> CheckGroup:
        whole = tuple(f"{learner.name}/{name}" for name in names)
        return CheckGroup(whole, functools.partial(find, learner, text, most, *given))

    if own:
        mine = Held(formula, own, selects=selects, shuffles=False)
        return [group([f"bound/{mine.name}"], _bounded, [mine], [])]
    turns = held(problems.sure_turns())
    easiest = held(problems.bandit("sure-thing", [0, 1]))
    listed = [
        turns,
        *map(held, (problems.three_arms(), problems.corridor(), problems.river_swim())),
    ]
    biting = [easiest, *(one for one in listed if _PAST_THE_BITE * one.bites_at <= most)]
    others = [one for one in listed if one not in biting]
    families = FAMILIES[:1] if formula.is_in_time_alone else FAMILIES
    pairs = [(one, held(one.problem(one.easy)), held(one.problem(one.hard))) for one in families]
    unclaimed = tuple(f"{learner.name}/{one.name}" for one in FAMILIES if one not in families)
    why = "the bound names none of S, A and D, so it is taken to claim only a rate in T"
    skipped = [Check(name, "skipped", 0, why) for name in unclaimed]
    return [
        group([f"bound/{one.name}" for one in biting], _bounded, biting, others),
        group(["growth/T"], _growth_in_time, turns),
        group([one.name for one in families], _growth_by_family, pairs),
        CheckGroup(unclaimed, lambda _: Findings(skipped, left_out=unclaimed)),
    ]


def _attempted(
    learner: AnySubject, text: str, tasks: Sequence[Task], settings: Settings, found: Findings
) -> dict[str, list[Attempt]]:
    """By the name of each check that has neither broken down nor failed: its runs."""
    tolerance = Tolerance(settings.seeds or (QUICK_RUNS if settings.quick else RUNS))
    tasks = [task for task in tasks if f"{learner.name}/{task.name}" not in settings.skip]
    found.false_alarm += len(tasks) * tolerance.false_alarm
    found.notes += [tolerance.note("A claimed bound")] * bool(tasks)
    job, title = functools.partial(attempts, tolerance, None), f"{learner.name} against {text}"
    title += ", growth" * any(task.name == "growth/T" for task in tasks)
    outcomes, standing = for_each_task(learner, tasks, job, list[Attempt], title, settings), {}
    for task, runs in zip(tasks, outcomes, strict=True):
        name = f"{learner.name}/{task.name}"
        if isinstance(runs, Breakdown):
            found.broke_down(name, runs)
            continue
        standing[name] = runs
        if len(misses := [run for run in runs if run.miss]) >= tolerance.misses:
            over = [run for run in misses if not run.excusable]
            detail = f"{(over or misses)[0].miss} ({len(over or misses)} of {len(runs)} runs)"
            status: CheckStatus = "failed" if len(over) >= tolerance.misses else "vacuous"
            found.checks.append(Check(name, status, len(runs), detail))
    return standing


def _bounded(
    learner: AnySubject,
    text: str,
    most: int,
    held: Sequence[Held],
    others: Sequence[Held],
    settings: Settings,
) -> Findings:
    found, by_name, tasks = Findings(), {}, []
    for one in held:
        by_name[name := f"{learner.name}/bound/{one.name}"] = one
        if one.bites_at >= most:
            found.checks.append(Check(name, "vacuous", 0, f"{one.vacuity} (raise --steps)"))
            continue
        steps = settings.steps or int(min(most, max(_LEAST_STEPS, _PAST_THE_BITE * one.bites_at)))
        tasks.append(one.task(f"bound/{one.name}", one.stays_under, steps))
    for name, runs in _attempted(learner, text, tasks, settings, found).items():
        one, worst = by_name[name], max(runs, key=lambda run: run.regret[-1])
        limits = tuple(one.limit(max(time, _FIRST_STEP)) for time in worst.times)
        found.curves.append(
            Curve(
                name=name,
                times=worst.times,
                regret=worst.regret,
                random_loss=one.random_loss,
                bound=limits,
                vacuous_until=one.bites_at,
            )
        )
        time = worst.times[-1]
        detail = (
            f"at T = {time:,}: regret up to {worst.regret[-1]:.3g}, bound {limits[-1]:.3g}, "
            f"random play {one.random_loss * time:.3g}"
        )
        found.unless_judged(Check(name, "passed", len(runs), detail))
    found.notes += [f"It was not run where it is vacuous: {one.vacuity}." for one in others]
    return found


def _growth_in_time(
    learner: AnySubject, text: str, most: int, held: Held, settings: Settings
) -> Findings:
    found, steps = Findings(), settings.steps or min(most, _GROWTH_STEPS)
    if held.bites_at == math.inf or steps < _LEAST_STEPS:
        why = held.vacuity if steps >= _LEAST_STEPS else f"it takes runs of {_LEAST_STEPS:,} steps"
        return Findings([Check(f"{learner.name}/growth/T", "vacuous", 0, why)])
    task = held.task("growth/T", held.grows_no_faster, steps)
    for name, runs in _attempted(learner, text, [task], settings, found).items():
        early, late = np.mean([run.regret[1:] for run in runs], axis=0)
        detail = (
            f"its regret grew no faster than the bound: from {early:.3g} at step "
            f"{steps // _STRETCH:,} to {late:.3g} at step {steps:,}"
        )
        found.unless_judged(Check(name, "passed", len(runs), detail))
    return found


class _Needs(NamedTuple):
    """The factors of the bound that runs needed. It travels as a JSON list."""

    easy: float  # the most
    hard: list[float]
    learned: int  # how many of those got there


def _growth_by_family(
    learner: AnySubject,
    text: str,
    most: int,
    pairs: Sequence[tuple[Family, Held, Held]],
    settings: Settings,
) -> Findings:
    pairs = [pair for pair in pairs if f"{learner.name}/{pair[0].name}" not in settings.skip]
    runs = settings.seeds or _HARD_RUNS
    enough, by_name = max(1, runs - 1), {family.name: both for family, *both in pairs}

    def needed(
        held: Held, factor: float, steps: int, seed: int, player: Subject
    ) -> tuple[float, bool]:
        task = held.task("", functools.partial(held.learns_within, factor), steps)
        run = attempt(task, steps, seed, player)
        return max(map(held.share, run.times, run.regret)), run.miss is None

    def job(task: Task, seed: int, player: Subject) -> _Needs:
        (easy, hard), seeds = by_name[task.name], seeds_from(seed, runs * (1 + _EASY_RUNS_EACH))
        factor, unlearned = 0.0, 0
        for own in seeds[runs:]:
            share, learned = needed(easy, math.inf, min(most, _SMALL_STEPS), own, player)
            factor, unlearned = max(factor, share), unlearned + (not learned)
            if unlearned >= runs:
                return _Needs(factor, [], 0)
        shares, hits = list[float](), 0
        for own in seeds[:runs]:
            share, learned = needed(hard, _MARGIN * factor, most, own, player)
            shares, hits = [*shares, share], hits + learned
            over = sum(one > _MARGIN * factor for one in shares)
            if over >= enough or len(shares) - over > runs - enough:
                break
        return _Needs(factor, shares, hits)

    # Were both problems alike but for the margin, any of all the runs could be those on top.
    false_alarm = math.comb(runs, enough) / math.comb(runs * (1 + _EASY_RUNS_EACH), enough)
    found = Findings(false_alarm=len(pairs) * false_alarm)
    tasks = [hard.task(family.name, goals.learns, most) for family, _, hard in pairs]
    title = f"{learner.name} against {text}, on harder problems"
    outcomes = for_each_task(learner, tasks, job, _Needs, title, settings)
    for (family, *_), needs in zip(pairs, outcomes, strict=True):
        name = f"{learner.name}/{family.name}"
        if isinstance(needs, Breakdown):
            found.broke_down(name, needs)
        else:
            found.checks.append(_compared(name, family, needs, enough, most))
    return found


def _compared(name: str, family: Family, needs: _Needs, enough: int, steps: int) -> Check:
    easy, hard = (f"{family.label} {size:g}" for size in (family.easy, family.hard))
    if not needs.hard or not needs.easy:
        why = f"it did not learn with {easy}" if needs.easy else f"it has no regret with {easy}"
        return Check(name, "vacuous", 0, f"{why}, so there is nothing to compare with")
    detail = (
        f"its regret came to {np.median(needs.hard):.2g} times the bound with {hard}, and to at "
        f"most {needs.easy:.2g} times with {easy}"
    )
    if sum(one > _MARGIN * needs.easy for one in needs.hard) >= enough:
        return Check(name, "failed", len(needs.hard), f"it grows faster than the bound: {detail}")
    if not needs.learned:
        unlearned = f"{detail}, but it had not learned in {steps:,} steps (raise --steps)"
        return Check(name, "vacuous", len(needs.hard), unlearned)
    return Check(name, "passed", len(needs.hard), detail)
