"""UCB-MS on the bundled models, with the papers' confidence sets and with those by KL."""

from __future__ import annotations

import math
import sys

import numpy as np

from absel_verify import load
from absel_verify.learners import UcbMs
from absel_verify.learners.checks.harness import problems
from absel_verify.learners.checks.regret.premises import Truth, truth_of
from absel_verify.learners.checks.regret.trials import Trial
from absel_verify.learners.from_model import problem_and_models
from absel_verify.learners.running import Match
from absel_verify.learners.state_models import StateModel, of_observation
from benchmarks.record import table, write_report

# Two are made small, as the learners hold states² × actions counts.
MODELS = {
    "figure-1": {},
    "hover": {},
    "inventory": {},
    "n-component-bandit": {"n": 2},
    "reversed-controls": {},
    "two-arm-bandit": {},
    "ring": {"n": 3},
}
STEPS, SHORT_STEPS = 10**7, 20_000


def played(truth: Truth, learner: UcbMs, steps: int, seed: int) -> tuple[float, float, int]:
    """The realised regret, the summed gaps, and how many bisimulations were eliminated."""
    match = Match(learner, truth.arena, np.random.default_rng(seed))
    match.play_until(steps)
    gone = sum(e.eliminated and truth.diameters[e.model] is not None for e in learner.episodes)
    return steps * truth.gain - match.world.reward, match.world.regret, gone


def candidates(name: str) -> tuple[Truth, list[StateModel]]:
    model = load(name, constants=MODELS[name])
    problem, models = problem_and_models(model, list(model.abstractions.values()))
    models.append(of_observation(int, name="the whole state"))
    return truth_of(problem, models), models


def main() -> None:
    seeds, runs = map(int, sys.argv[1:] or (5, 1000))
    rows, left_out, small = [], [], []
    for name in MODELS:
        truth, models = candidates(name)
        if truth.unmet() or not truth.arena.random_loss:
            left_out.append(f"`{name}` ({truth.unmet() or 'random play is optimal'})")
            continue
        means, bites = [], []
        for sets, options in (("paper", {"diameter": truth.diameter}), ("kl", {})):
            trial = Trial(name, truth, models, options, sets=sets)
            found = [played(truth, trial.learner(UcbMs), STEPS, seed) for seed in range(seeds)]
            means.append(np.mean(found, axis=0))
            bites.append(f"{trial.vacuous_until():.1g}")
        (paper, paper_gaps, _), (kl, kl_gaps, _) = means
        cut = f"{paper / kl:.0f}" if kl > 0 else math.inf
        rows.append(
            [
                name,
                truth.problem.n_states,
                f"{paper:,.0f}",
                f"{kl:,.0f}",
                cut,
                f"{paper_gaps / kl_gaps:.0f}",
                " → ".join(bites),
            ]
        )
        print(rows[-1], file=sys.stderr, flush=True)
        small += [(truth, models)] * (truth.problem.n_states <= 8)
    for problem, models in (
        (problems.two_bits(), problems.windows()),
        (problems.long_climb(), problems.full_and_blind()),
    ):
        small.append((truth_of(problem, models), models))
    gone = 0
    for seed in range(runs):
        truth, models = small[seed % len(small)]
        gone += played(truth, UcbMs(models, truth.problem, sets="kl"), SHORT_STEPS, seed)[2]
    write_report(
        "regret-sets",
        "What the tighter confidence sets save",
        f"UCB-MS chooses among each model's own abstractions and the whole state, for {STEPS:,} "
        "steps. With the papers' sets it is told the true diameter, and with those by KL nothing. "
        f"Regret is the mean over {seeds} seeds, with rewards in [0, 1]. The realised regret "
        "includes the luck of the draws, and the summed Bellman gaps do not.",
        table(
            [
                "Model",
                "States",
                "Realised, paper",
                "Realised, KL",
                "Cut by",
                "In gaps, by",
                "The bound bites at",
            ],
            rows,
        ),
        f"`ring` has 3 machines, and `n-component-bandit` 2 components. Left out: "
        f"{'; '.join([*left_out, 'the rovers and `small-or-large`, which are too large'])}.",
        f"In {runs:,} further runs of {SHORT_STEPS:,} steps, the sets by KL eliminated {gone} "
        f"bisimulations. The runs go in turn to {', '.join(t.problem.name for t, _ in small)}.",
    )


if __name__ == "__main__":
    main()
