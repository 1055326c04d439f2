"""UCRL2 and UCB-MS against their bounds, episode by episode, and on what they eliminate."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from absel_verify.core.parallel import run_seeds, seeds_from
from absel_verify.core.results import Check, CheckStatus
from absel_verify.learners.checks.harness import problems
from absel_verify.learners.checks.harness.groups import CheckGroup, Findings, Settings, Tolerance
from absel_verify.learners.checks.harness.result import Curve
from absel_verify.learners.checks.regret import bounds, invariants
from absel_verify.learners.checks.regret.premises import truth_of
from absel_verify.learners.checks.regret.trials import Bound, Expectation, Kind, Trial, TrialRun
from absel_verify.learners.optimistic import UcbMs, Ucrl2
from absel_verify.learners.problem import Problem
from absel_verify.learners.running import Match
from absel_verify.learners.state_models import StateModel

_CLIMB_STEPS = 10**8
_UNKNOWN_SIZE_STEPS = 4 * 10**7
# Stuck on the low ground of the long climb, a learner loses 2/3 − 0.55 a step.
_UNSTUCK_LOSS = 0.03
# The worst gap at horizon T is near 25 / √T, so these cover it at every horizon.
_GAPS = [0.4 / 2 ** (k / 2) for k in range(13)]
_HORIZONS = [4**k for k in range(7, 12)]
_SLOPES, _GROWTH_RUNS = (0.4, 0.65), 4
_GIVEN_UP = "the runs were given up: it replans far too often"


def optimistic_groups(
    name: str, kind: type[Ucrl2 | UcbMs], sets: str = "paper"
) -> list[CheckGroup]:
    """What theory says of `kind`."""
    several = issubclass(kind, UcbMs)
    growth = functools.partial(_growth, f"{name}/sqrt-growth", kind, several, sets)
    trials = ucb_ms_trials() if several else ucrl2_trials()
    if sets == "kl":
        # These sets need no diameter, so the trials of guessing one go, but for the first climb.
        trials = [replace(trial, sets=sets, options={}) for trial in trials[:4]]
    return [theory_group(name, kind, trials), CheckGroup((f"{name}/sqrt-growth",), growth)]


def ucrl2_trials() -> list[Trial]:
    listed = problems.alternate(), problems.river_swim(), problems.three_arms()
    return [Trial(problem.name, truth_of(problem)) for problem in listed]


def ucb_ms_trials() -> list[Trial]:
    def known(problem: Problem, models: Sequence[StateModel], expectation: Expectation) -> Trial:
        truth = truth_of(problem, models)
        return Trial(problem.name, truth, models, {"diameter": truth.diameter}, expectation)

    def guessing(guess: str) -> Trial:
        truth = truth_of(problems.long_climb(), both)
        claim = f"not knowing the {guess.replace('-', ' ')}, it did not settle for the low ground"
        expectation = Expectation(f"unknown-{guess}", claim, _stuck, _CLIMB_STEPS)
        return Trial(f"long-climb, {guess}", truth, both, {"guess": guess}, expectation, only=())

    both, windows = problems.full_and_blind(), problems.windows()
    kept = "the harmless model 'side and chime' was played and kept"
    harmless = Expectation("keeps-harmless", kept, _drops_harmless, 10**5)
    return [
        known(problems.alternate(), both, _eliminates("blind", 10**5)),
        known(problems.two_bits(), windows, _eliminates("last 1", 10**6)),
        known(problems.idle_clock(), problems.side_and_chime(), harmless),
        guessing("diameter"),
        guessing("diameter-times-size"),
        Trial(
            "alternate-in-windows",
            truth_of(problems.alternate(), windows),
            windows,
            {"guess": "diameter-times-size"},
            only=(Bound.UNKNOWN_SIZE,),
            least_steps=_UNKNOWN_SIZE_STEPS,
        ),
    ]


def _eliminates(model: str, steps: int) -> Expectation:
    def fault(run: TrialRun) -> str | None:
        gone = any(one.model == model and one.eliminated for one in run.eliminations)
        return None if gone else f"'{model}' predicts more than it earns, and was not eliminated"

    claim = f"'{model}', which predicts more than it earns, was eliminated"
    return Expectation(f"eliminates-{model.replace(' ', '-')}", claim, fault, steps)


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


def theory_group(learner: str, kind: Kind, trials: Sequence[Trial]) -> CheckGroup:
    several = any(len(trial.models or ()) > 1 for trial in trials)
    rules = tuple(invariants.RULES) if several else invariants.OF_ONE_MODEL
    names = [
        *(f"{bound}/{trial.label}" for trial in trials for bound in trial.bounds),
        *(trial.expectation.name for trial in trials if trial.expectation),
        *rules,
    ]
    find = functools.partial(_find, learner, kind, trials, rules)
    return CheckGroup(tuple(f"{learner}/{name}" for name in names), find)


def _find(
    learner: str, kind: Kind, trials: Sequence[Trial], rules: Sequence[str], settings: Settings
) -> Findings:
    tolerance = Tolerance(settings.seeds or invariants.RUNS)
    found, watched = Findings(), []
    for trial in trials:
        title, steps = f"{learner} on {trial.label}", settings.steps or trial.horizon
        runs = _runs(title, kind, trial, steps, tolerance, settings)
        found.unmet_premises += filter(None, [trial.unmet])
        for bound in trial.bounds:
            name = f"{learner}/{bound}/{trial.label}"
            found.checks.append(_bound_check(name, bound, trial, runs, steps, tolerance))
        if trial.expectation:
            found.checks.append(_expected(learner, trial.expectation, runs, tolerance))
        if runs:
            # The bounds and the invariants fail together, on the one event that δ allows.
            found.false_alarm += tolerance.false_alarm * (1 + bool(trial.expectation))
            found.curves.append(_curve(title, trial, max(runs, key=lambda run: run.regret[-1])))
        watched.append([run.tried for run in runs])
    found.checks += [invariants.episode_check(learner, r, watched, tolerance) for r in rules]
    found.notes += [
        "Regret is measured in two ways. The realised regret is T ρ* less the rewards, which the "
        "bounds are about. The summed Bellman gaps of the actions played leave out the luck in it.",
        tolerance.note("What holds with probability 1 − δ"),
    ]
    return found


def _runs(
    name: str, kind: Kind, trial: Trial, steps: int, tolerance: Tolerance, settings: Settings
) -> list[TrialRun]:
    """As few as rule out a failure, or all of them if one of those shows a fault."""
    inputs = {
        "problem": trial.truth.problem.fingerprint,
        "models": [labels.tolist() for labels in trial.truth.lifted.labels],
        "options": trial.options,
        "steps": steps,
    }

    def made(seeds: Sequence[int]) -> list[TrialRun]:
        work = functools.partial(trial.run, kind, steps)
        stored = run_seeds(work, seeds, name=name, inputs=inputs, options=settings.runs)
        return msgspec.convert(stored, list[TrialRun])

    def is_faulty(run: TrialRun) -> bool:
        over = not trial.unmet and any(_excess(bound, trial, run) for bound in trial.bounds)
        unexpected = trial.expectation and trial.expectation.fault(run)
        return bool(over or unexpected or invariants.has_fault(run.tried))

    seeds = seeds_from(settings.seed, tolerance.runs) if trial.truth.best.gain_is_constant else []
    runs = made(seeds[: tolerance.hits])
    return runs + made(seeds[tolerance.hits :]) if any(map(is_faulty, runs)) else runs


def _failure(
    name: str, runs: Sequence[TrialRun], fault: Callable[[TrialRun], str | None], enough: int
) -> Check | None:
    if len(faults := list(filter(None, map(fault, runs)))) < enough:
        return None
    return Check(name, "failed", len(runs), f"{faults[0]} ({len(faults)} of {len(runs)} runs)")


def _bound_check(
    name: str,
    bound: Bound,
    trial: Trial,
    runs: Sequence[TrialRun],
    steps: int,
    tolerance: Tolerance,
) -> Check:
    """A bound above what random play loses is vacuous."""
    if unmet := trial.unmet:
        return Check(name, "skipped", 0, unmet)
    if failure := _failure(name, runs, functools.partial(_excess, bound, trial), tolerance.misses):
        return failure
    if any(run.times[-1] != steps for run in runs):
        return Check(name, "skipped", 0, _GIVEN_UP)
    limit = max(trial.limits(bound, run)[-1] for run in runs)
    random = trial.truth.arena.random_loss * steps
    by_gaps, realised = max(run.regret[-1] for run in runs), max(run.realised[-1] for run in runs)
    detail = (
        f"at T = {steps:.3g}: regret up to {by_gaps:.3g} in Bellman gaps and {realised:.3g} "
        f"realised, bound {limit:.3g}, random play {random:.3g}"
    )
    if bound is Bound.UNKNOWN_SIZE:
        shares = (max(np.divide(run.realised, trial.limits(bound, run))) for run in runs)
        needed = bounds.JAKSCH_CONSTANT * max(shares)
        detail += f"; its constant is taken as {bounds.JAKSCH_CONSTANT}, and {needed:.2g} would do"
    if limit < random:
        return Check(name, "passed", len(runs), detail)
    when = "yet"
    if bound is Bound.WORST_CASE:
        until = trial.vacuous_until(max(run.largest_guess for run in runs))
        when = "at any horizon" if until == math.inf else f"before T = {until:.2g}"
    return Check(name, "vacuous", len(runs), f"{detail}; the bound says nothing {when}")


def _excess(bound: Bound, trial: Trial, run: TrialRun) -> str | None:
    """The sum over episodes bounds only the realised regret, and the gaps only their own sum."""
    kinds = {"realised regret": run.realised} if bound is not Bound.BY_GAP else {}
    kinds |= {"sum of Bellman gaps": run.regret} if bound is not Bound.BY_EPISODE else {}
    limits = trial.limits(bound, run)
    for kind, regrets in kinds.items():
        for time, regret, limit in reversed(list(zip(run.times, regrets, limits, strict=True))):
            if regret > limit:
                return f"at T = {time:.3g} the {kind} {regret:.3g} is over the bound {limit:.3g}"
    return None


def _expected(
    learner: str, expectation: Expectation, runs: Sequence[TrialRun], tolerance: Tolerance
) -> Check:
    name = f"{learner}/{expectation.name}"
    if min(run.times[-1] for run in runs) < expectation.steps:
        return Check(name, "vacuous", len(runs), f"it takes runs of {expectation.steps:.0e} steps")
    if failure := _failure(name, runs, expectation.fault, tolerance.misses):
        return failure
    hits = sum(not expectation.fault(run) for run in runs)
    detail = f"{expectation.claim} in {hits} of {len(runs)} runs"
    if times := [one.time for run in runs for one in run.eliminations[-1:]]:
        detail += f"; the last shortfall came between steps {min(times):,} and {max(times):,}"
    return Check(name, "passed", len(runs), detail)


def _curve(name: str, trial: Trial, run: TrialRun) -> Curve:
    held = () if trial.unmet else trial.bounds
    applies = Bound.WORST_CASE in held
    return Curve(
        name=name,
        times=run.times,
        regret=run.regret,
        random_loss=trial.truth.arena.random_loss,
        bound=trial.limits(Bound.WORST_CASE, run) if applies else None,
        vacuous_until=trial.vacuous_until(run.largest_guess) if applies else None,
        eliminations=run.eliminations,
        realised=run.realised,
        episode_bound=run.episode_bound if Bound.BY_EPISODE in held else None,
    )


def _growth(name: str, kind: Kind, several_models: bool, sets: str, settings: Settings) -> Findings:
    """Regret grows as √T in the worst case over gaps. On any one problem it does not."""
    horizons = [steps for steps in _HORIZONS if steps <= (settings.steps or steps)]
    if len(horizons) < 4:
        return Findings([Check(name, "vacuous", 0, f"it takes runs of {_HORIZONS[3]:,} steps")])
    models = problems.full_and_blind() if several_models else None

    def regrets(gap: float, seed: int) -> list[float] | None:
        truth, found = truth_of(problems.signpost(gap), models), []
        learner = Trial("", truth, models, sets=sets).learner(kind)
        match = Match(learner, truth.arena, np.random.default_rng(seed))
        for steps in horizons:
            match.play_until(steps)
            if len(learner.episodes) > invariants.RUNAWAY * bounds.most_episodes(steps, 3, 2):
                return None
            found.append(match.world.regret)
        return found

    runs = run_seeds(
        lambda seed: list(map(regrets, _GAPS, seeds_from(seed, len(_GAPS)))),
        seeds_from(settings.seed, settings.seeds or _GROWTH_RUNS),
        name=name,
        inputs=horizons,
        options=settings.runs,
    )
    if any(None in run for run in runs):
        return Findings([Check(name, "skipped", 0, _GIVEN_UP)])
    worst = np.maximum(1e-9, np.mean(runs, axis=0).max(axis=0))
    slope = np.polyfit(np.log(horizons), np.log(worst), 1)[0]
    detail = (
        f"the worst regret over {len(_GAPS)} gaps grows as T^{slope:.2f} from T = "
        f"{horizons[0]:.1e} to {horizons[-1]:.1e}; {_SLOPES[0]} to {_SLOPES[1]} passes"
    )
    status: CheckStatus = "passed" if _SLOPES[0] <= slope <= _SLOPES[1] else "failed"
    return Findings([Check(name, status, len(runs) * len(_GAPS), detail)])
