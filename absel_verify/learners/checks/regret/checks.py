"""UCRL2 and UCB-MS against their bounds, episode by episode, and on what they eliminate."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from absel_verify.core.parallel import run_seeds, seeds_from
from absel_verify.core.results import Check
from absel_verify.learners.checks.harness import problems
from absel_verify.learners.checks.harness.assumptions import truth_of
from absel_verify.learners.checks.harness.result import (
    BinomialThreshold,
    CheckGroup,
    Curve,
    Findings,
    Settings,
)
from absel_verify.learners.checks.regret import bounds
from absel_verify.learners.checks.regret.bound_checks import Bound, bound_check, bounds_for
from absel_verify.learners.checks.regret.episode_invariants import (
    OF_ONE_MODEL,
    RULES,
    episode_check,
)
from absel_verify.learners.checks.regret.trials import Trial, TrialRun
from absel_verify.learners.optimistic import DELTA

SEEDS = 4
LEVEL = 0.025
_CLIMB_STEPS = 10**8
_UNKNOWN_SIZE_STEPS = 4 * 10**7
# Stuck on the low ground of the long climb, a learner loses 2/3 − 0.55 a step.
_UNSTUCK_LOSS = 0.03


@dataclass(frozen=True)
class ExpectedRun:
    """What each run of a trial should show by `steps`. `fault` says what a run shows instead."""

    name: str
    claim: str
    fault: Callable[[TrialRun], str | None]
    steps: int


@dataclass(frozen=True)
class TrialSpec:
    trial: Trial
    expectation: ExpectedRun | None = None
    only: tuple[Bound, ...] | None = None  # the bounds to check, if not all that apply
    least_steps: int = 0

    @property
    def bounds(self) -> tuple[Bound, ...]:
        return bounds_for(self.trial) if self.only is None else self.only


def ucrl2_entries() -> list[TrialSpec]:
    listed = (
        problems.alternate(),
        problems.river_swim(),
        problems.bandit("three-arms", [0.9, 0.7, 0.5]),
    )
    return [TrialSpec(Trial(problem.name, truth_of(problem))) for problem in listed]


def ucb_ms_entries() -> list[TrialSpec]:
    def known(problem: Any, models: Any) -> Trial:
        truth = truth_of(problem, models)
        return Trial(problem.name, truth, models, {"diameter": truth.diameter})

    def guessing(guess: str) -> TrialSpec:
        models = problems.full_and_blind()
        truth = truth_of(problems.long_climb(), models)
        claim = f"guessing the {guess.replace('-', ' ')}, it did not settle for the low ground"
        expectation = ExpectedRun(f"unknown-{guess}", claim, _stuck, _CLIMB_STEPS)
        return TrialSpec(
            Trial(f"long-climb, {guess}", truth, models, {"guess": guess}), expectation, ()
        )

    windows = problems.windows()
    among_windows = Trial(
        "alternate-in-windows",
        truth_of(problems.alternate(), windows),
        windows,
        {"guess": "diameter-times-size"},
    )
    harmless = "the harmless model 'side and chime' was played and kept"
    return [
        TrialSpec(
            known(problems.alternate(), problems.full_and_blind()), _eliminates("blind", 10**5)
        ),
        TrialSpec(known(problems.two_bits(), problems.windows()), _eliminates("last 1", 10**6)),
        TrialSpec(
            known(problems.idle_clock(), problems.side_and_chime()),
            ExpectedRun("keeps-harmless", harmless, _drops_harmless, 10**5),
        ),
        guessing("diameter"),
        guessing("diameter-times-size"),
        TrialSpec(among_windows, only=(Bound.UNKNOWN_SIZE,), least_steps=_UNKNOWN_SIZE_STEPS),
    ]


def _eliminates(model: str, steps: int) -> ExpectedRun:
    def fault(run: TrialRun) -> str | None:
        gone = any(one.model == model and one.eliminated for one in run.eliminations)
        return None if gone else f"'{model}' predicts more than it earns, and was not eliminated"

    claim = f"'{model}', which predicts more than it earns, was eliminated"
    return ExpectedRun(f"eliminates-{model.replace(' ', '-')}", claim, fault, steps)


def _drops_harmless(run: TrialRun) -> str | None:
    for one in run.eliminations:
        return f"'{one.model}' earns its optimistic gain, and was dropped at step {one.time:,}"
    return None if 1 in run.played else "the harmless model was never played"


def _stuck(run: TrialRun) -> str | None:
    times, regret = run.times, run.regret
    loss = (regret[-1] - regret[-3]) / (times[-1] - times[-3]) if len(times) > 2 else 0
    if any(one.model == "full" and one.eliminated for one in run.eliminations):
        return "the bisimulation was eliminated while the guess was small"
    return f"it still loses {loss:.3f} a step" if loss > _UNSTUCK_LOSS else None


def theory_group(learner: str, kind: type[Any], entries: Sequence[TrialSpec]) -> CheckGroup:
    """The checks on `kind`, a subclass of `Ucrl2` or `UcbMs`, under the name `learner`."""
    several = any(len(entry.trial.models or ()) > 1 for entry in entries)
    rules = tuple(RULES) if several else OF_ONE_MODEL
    names = [
        *(f"{bound}/{entry.trial.label}" for entry in entries for bound in entry.bounds),
        *(entry.expectation.name for entry in entries if entry.expectation),
        *rules,
    ]
    find = functools.partial(_find, learner, kind, entries, rules)
    return CheckGroup(tuple(f"{learner}/{name}" for name in names), find)


def _find(
    learner: str,
    kind: type[Any],
    entries: Sequence[TrialSpec],
    rules: Sequence[str],
    settings: Settings,
) -> Findings:
    tolerance = BinomialThreshold(settings.seeds or SEEDS, DELTA, LEVEL)
    found, expected, watched = Findings(), [], []
    for entry in entries:
        trial, expectation = entry.trial, entry.expectation
        steps = settings.steps or max(
            trial.horizon, entry.least_steps, expectation.steps if expectation else 0
        )
        runs = _runs(f"{learner} on {trial.label}", kind, trial, steps, tolerance.runs, settings)
        if unmet := trial.unmet:
            found.unmet_premises.append(unmet)
        for bound in entry.bounds:
            name = f"{learner}/{bound}/{trial.label}"
            found.checks.append(bound_check(name, bound, trial, runs, steps, tolerance))
        # The bounds and the invariants fail together, on the one event that δ allows.
        found.false_alarm += tolerance.false_alarm * (1 + bool(expectation)) * bool(runs)
        if expectation:
            expected.append(_expected(learner, expectation, runs, tolerance))
        if runs:
            found.curves.append(_curve(f"{learner} on {trial.label}", entry, runs))
        watched.append([run.tried for run in runs])
    found.checks += [*expected, *(episode_check(learner, r, watched, tolerance) for r in rules)]
    found.notes += [
        "Regret is measured in two ways. The realised regret is T ρ* less the rewards, which the "
        "bounds are about. The summed Bellman gaps of the actions played leave out the luck in it.",
        delta_note(tolerance),
    ]
    return found


def delta_note(tolerance: BinomialThreshold) -> str:
    return (
        f"What holds with probability 1 − δ (δ = {DELTA}) fails at {tolerance.misses} misses in "
        f"{tolerance.runs} runs: by chance at most {tolerance.false_alarm:.1%} for each problem."
    )


def _runs(
    name: str, kind: type[Any], trial: Trial, steps: int, count: int, settings: Settings
) -> list[TrialRun]:
    if not trial.truth.best.gain_is_constant:
        return []
    inputs = {
        "learner": kind.__qualname__,
        "problem": trial.truth.problem.fingerprint,
        "models": [labels.tolist() for labels in trial.truth.lifted.labels],
        "options": trial.options,
        "steps": steps,
    }
    work, seeds = functools.partial(trial.run, kind, steps), seeds_from(settings.seed, count)
    stored = run_seeds(work, seeds, name=name, inputs=inputs, options=settings.runs)
    return [TrialRun(*run) for run in stored]


def _expected(
    learner: str, expectation: ExpectedRun, runs: Sequence[TrialRun], tolerance: BinomialThreshold
) -> Check:
    name = f"{learner}/{expectation.name}"
    if min((run.times or [0])[-1] for run in runs) < expectation.steps:
        return Check(name, "vacuous", len(runs), f"it takes runs of {expectation.steps:.0e} steps")
    faults = [fault for run in runs if (fault := expectation.fault(run))]
    if len(faults) >= tolerance.misses:
        return Check(name, "failed", len(runs), f"{faults[0]} ({len(faults)} of {len(runs)} runs)")
    detail = f"{expectation.claim} in {len(runs) - len(faults)} of {len(runs)} runs"
    if times := [one.time for run in runs for one in run.eliminations[-1:]]:
        detail += f"; the last shortfall came between steps {min(times):,} and {max(times):,}"
    return Check(name, "passed", len(runs), detail)


def _curve(name: str, entry: TrialSpec, runs: Sequence[TrialRun]) -> Curve:
    trial, worst = entry.trial, max(runs, key=lambda run: list(run.regret[-1:]))
    limit = functools.partial(trial.bound, largest_guess=worst.largest_guess)
    held = () if trial.unmet else entry.bounds
    applies = Bound.WORST_CASE in held
    return Curve(
        name=name,
        times=tuple(worst.times),
        regret=tuple(worst.regret),
        random_loss=trial.random_loss,
        bound=tuple(map(limit, worst.times)) if applies else None,
        vacuous_until=bounds.vacuous_until(limit, trial.random_loss) if applies else None,
        eliminations=tuple(worst.eliminations),
        realised=tuple(worst.realised),
        episode_bound=tuple(worst.episode_bound) if Bound.BY_EPISODE in held else None,
    )
