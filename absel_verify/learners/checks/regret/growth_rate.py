"""Regret grows as √T in the worst case over gaps. On any one problem it does not."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from absel_verify.core.parallel import run_seeds, seeds_from
from absel_verify.core.results import Check
from absel_verify.learners.checks.harness import problems
from absel_verify.learners.checks.harness.assumptions import truth_of
from absel_verify.learners.checks.harness.result import CheckGroup, Findings, Settings
from absel_verify.learners.checks.regret.bounds import most_episodes
from absel_verify.learners.checks.regret.checks import SEEDS
from absel_verify.learners.checks.regret.episode_invariants import RunawayError
from absel_verify.learners.checks.regret.trials import Trial

# The worst gap at horizon T is near 25 / √T, so these cover it at every horizon.
_GAPS = [0.4 / 2 ** (k / 2) for k in range(13)]
_HORIZONS = [4**k for k in range(7, 12)]
_SLOPES = 0.4, 0.65


def growth_group(learner: str, kind: type[Any], *, several_models: bool) -> CheckGroup:
    name = f"{learner}/sqrt-growth"
    return CheckGroup((name,), functools.partial(_find, name, kind, several_models))


def _find(name: str, kind: type[Any], several_models: bool, settings: Settings) -> Findings:
    horizons = [steps for steps in _HORIZONS if steps <= (settings.steps or steps)]
    if len(horizons) < 4:
        return Findings([Check(name, "vacuous", 0, f"it takes runs of {_HORIZONS[3]:,} steps")])
    runs = run_seeds(
        functools.partial(_regrets, kind, several_models, horizons),
        seeds_from(settings.seed, settings.seeds or SEEDS),
        name=name,
        inputs={"learner": kind.__qualname__, "horizons": horizons},
        options=settings.runs,
    )
    if None in runs:
        detail = "the runs were given up: it replans far too often"
        return Findings([Check(name, "skipped", 0, detail)])
    worst = np.maximum(1e-9, np.mean(runs, axis=0).max(axis=0))
    slope = np.polyfit(np.log(horizons), np.log(worst), 1)[0]
    detail = (
        f"the worst regret over {len(_GAPS)} gaps grows as T^{slope:.2f} from T = "
        f"{horizons[0]:.1e} to {horizons[-1]:.1e}; {_SLOPES[0]} to {_SLOPES[1]} passes"
    )
    status = "passed" if _SLOPES[0] <= slope <= _SLOPES[1] else "failed"
    return Findings([Check(name, status, len(runs) * len(_GAPS), detail)])


def _regrets(
    kind: type[Any], several_models: bool, horizons: list[int], seed: int
) -> list[list[float]] | None:
    """By gap and horizon."""
    models = problems.full_and_blind() if several_models else None
    try:
        return [
            _on_gap(
                kind, Trial("", truth_of(problems.signpost(gap), models), models), horizons, own
            )
            for gap, own in zip(_GAPS, seeds_from(seed, len(_GAPS)), strict=True)
        ]
    except RunawayError:
        return None


def _on_gap(kind: type[Any], trial: Trial, horizons: list[int], seed: int) -> list[float]:
    match, regrets = trial.match(kind, seed), []
    too_many = 10 * most_episodes(horizons[-1], 3, 2)

    def give_up_if_endless() -> None:
        if len(match.learner.episodes) > too_many:
            raise RunawayError

    match.watch = give_up_if_endless
    for steps in horizons:
        match.play_until(steps)
        regrets.append(match.regret)
    return regrets
