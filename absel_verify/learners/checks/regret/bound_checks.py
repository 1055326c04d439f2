"""Runs against each bound on regret. A bound above what random play loses is vacuous."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from absel_verify.core.results import Check
from absel_verify.learners.checks.harness.result import BinomialThreshold
from absel_verify.learners.checks.regret import bounds
from absel_verify.learners.checks.regret.trials import Trial, TrialRun
from absel_verify.learners.optimistic import DELTA


class Bound(StrEnum):
    WORST_CASE = "regret-bound"
    BY_EPISODE = "episode-bound"
    BY_GAP = "gap-bound"
    UNKNOWN_SIZE = "unknown-size-bound"


def bounds_for(trial: Trial) -> tuple[Bound, ...]:
    applies = {
        Bound.WORST_CASE: True,
        Bound.BY_EPISODE: trial.models is None or "diameter" in trial.options,
        Bound.BY_GAP: trial.models is None and trial.truth.problem.n_states == 1,
        Bound.UNKNOWN_SIZE: trial.options.get("guess") == "diameter-times-size",
    }
    return tuple(bound for bound in Bound if applies[bound])


def bound_check(
    name: str,
    bound: Bound,
    trial: Trial,
    runs: Sequence[TrialRun],
    steps: int,
    tolerance: BinomialThreshold,
) -> Check:
    if unmet := trial.unmet:
        return Check(name, "skipped", 0, unmet)
    over = [fault for run in runs if (fault := _excess(bound, trial, run))]
    if len(over) >= tolerance.misses:
        return Check(name, "failed", len(runs), f"{over[0]} ({len(over)} of {len(runs)} runs)")
    if any(run.times[-1:] != [steps] for run in runs):
        return Check(name, "skipped", 0, "the runs were given up: it replans far too often")
    limit, random = max(_limits(bound, trial, run)[-1] for run in runs), trial.random_loss * steps
    by_gaps, realised = max(run.regret[-1] for run in runs), max(run.realised[-1] for run in runs)
    detail = (
        f"at T = {steps:.3g}: regret up to {by_gaps:.3g} in Bellman gaps and {realised:.3g} "
        f"realised, bound {limit:.3g}, random play {random:.3g}"
    )
    if bound is Bound.UNKNOWN_SIZE:
        shares = (max(np.divide(run.realised, _limits(bound, trial, run))) for run in runs)
        needed = bounds.JAKSCH_CONSTANT * max(shares)
        detail += f"; its constant is taken as {bounds.JAKSCH_CONSTANT}, and {needed:.2g} would do"
    if limit < random:
        return Check(name, "passed", len(runs), detail)
    when = "yet"
    if bound is Bound.WORST_CASE:
        worst = functools.partial(trial.bound, largest_guess=max(r.largest_guess for r in runs))
        until = bounds.vacuous_until(worst, trial.random_loss)
        when = "at any horizon" if until == math.inf else f"before T = {until:.2g}"
    return Check(name, "vacuous", len(runs), f"{detail}; the bound says nothing {when}")


def _excess(bound: Bound, trial: Trial, run: TrialRun) -> str | None:
    """The sum over episodes bounds only the realised regret, and the gaps only their own sum."""
    kinds = {"realised regret": run.realised} if bound is not Bound.BY_GAP else {}
    kinds |= {"sum of Bellman gaps": run.regret} if bound is not Bound.BY_EPISODE else {}
    limits = _limits(bound, trial, run)
    for kind, regrets in kinds.items():
        for time, regret, limit in reversed(list(zip(run.times, regrets, limits, strict=True))):
            if regret > limit:
                return f"at T = {time:.3g} the {kind} {regret:.3g} is over the bound {limit:.3g}"
    return None


def _limits(bound: Bound, trial: Trial, run: TrialRun) -> Sequence[float]:
    truth = trial.truth
    if bound is Bound.BY_EPISODE:
        return run.episode_bound
    if bound is Bound.WORST_CASE:
        return [trial.bound(time, run.largest_guess) for time in run.times]
    if bound is Bound.BY_GAP:
        gaps = truth.best.gaps[0] / np.ptp(truth.problem.reward_range)
        return [bounds.bandit_bound(time, gaps.tolist(), DELTA) for time in run.times]
    models = zip(truth.diameters, truth.lifted.sizes, strict=True)
    product = min(max(1, diameter) * size for diameter, size in models if diameter is not None)
    sizes = truth.lifted.effective_size, len(truth.diameters), truth.problem.n_actions
    return [bounds.unknown_size_bound(time, product, *sizes, DELTA) for time in run.times]
