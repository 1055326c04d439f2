"""The contextual bandits: Figures 3 and 4. The paper tabulates neither, so its text is checked."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from functools import cache

from absel_verify.core.files import shipped_folder
from absel_verify.core.results import Check
from absel_verify.formats.sources import load
from absel_verify.learners.switching import Scheme
from absel_verify.model.spec.selection import selection_of
from absel_verify.paper.experiments.definition import (
    ComparedMethod,
    Estimate,
    Experiment,
    Measured,
    Plot,
    SetUp,
    agreement,
    ordering,
)

_EPSILON = 0.2
_FIXED = Scheme("bandit", off_policy="printed", epsilon=_EPSILON, step_size=None, switch_decay=0)


@cache
def _bandit(name: str, n: int | None, candidates: tuple[str, ...]) -> SetUp:
    model = load(shipped_folder("models") / f"{name}.yaml", constants={"n": n} if n else {})
    return model, selection_of(model, list(candidates), switch=[])


def _first(n: int, *candidates: str) -> Callable[[int], SetUp]:
    return lambda seed: _bandit("n-component-bandit", n, candidates)


def _second(*candidates: str) -> Callable[[int], SetUp]:
    return lambda seed: _bandit("small-or-large", None, candidates)


def _switching(
    name: str, set_up: Callable[[int], SetUp], step: float, warm_up: int
) -> ComparedMethod:
    scheme = dataclasses.replace(_FIXED, switch_step_size=step, warm_up=warm_up)
    return ComparedMethod(name, set_up, scheme, f"z = {warm_up}, α_sw = {step:g}")


_FIGURE_3 = Plot(
    "Figure 3",
    "one relevant component among n",
    "pull",
    episodes=1000,
    window=10,
    methods=(
        ComparedMethod("perfect information", _first(3, "only-x_0"), _FIXED, ""),
        *(_switching(f"switch, {n}", _first(n, "only-x"), 0.01, 50) for n in (3, 4, 50)),
        *(ComparedMethod(f"all components, {n}", _first(n, "x"), _FIXED, "") for n in (3, 4)),
    ),
    read_at=(200, 1000),
)
_FIGURE_4 = Plot(
    "Figure 4",
    "a small and a large abstraction",
    "pull",
    episodes=20_000,
    window=100,
    methods=(
        ComparedMethod("small", _second("small"), _FIXED, ""),
        ComparedMethod("large", _second("large"), _FIXED, ""),
        _switching("switch", _second("small", "large"), 0.001, 100),
    ),
    read_at=(1000, 5000, 20_000),
    paper_crossing=5000,
)


def _plateau(name: str, found: Estimate, best: float, runs: int) -> Check:
    # A random arm pays 0 on average, so exploring costs a share ε of the best reward.
    return agreement(name, found, Estimate((1 - _EPSILON) * best, 0), runs)


def _claims(measured: Mapping[str, Measured], runs: int) -> list[Check]:
    perfect, small, large, switch = (
        measured[name] for name in ("perfect information", "small", "large", "switch")
    )
    switching = {n: measured[f"switch, {n}"].overall for n in (3, 4, 50)}
    pairs = list(zip(small.curve, large.curve, strict=True))
    crossing = _FIGURE_4.window * sum(ours.mean > other.mean for ours, other in pairs)
    after_warm_up = list(zip(switch.curve, large.curve, strict=True))[1:]
    at_each_point = ordering("", after_warm_up, runs, "").status
    return [
        ordering(
            "switching-beats-all-components",
            [(switching[n], measured[f"all components, {n}"].overall) for n in (3, 4)],
            runs,
            "with 3 and with 4 components, switching earns more over the first 1,000 pulls",
        ),
        ordering(
            "perfect-information-is-an-upper-bound",
            [(perfect.overall, one) for one in switching.values()],
            runs,
            f"over the first 1,000 pulls it earns {perfect.overall.mean:.3f} a pull; switching "
            f"among 3, 4 and 50 earns {', '.join(f'{e.mean:.3f}' for e in switching.values())}",
        ),
        _plateau("perfect-information-levels-off", perfect.at(1000), 1, runs),
        _plateau("small-levels-off", small.at(20_000), 0.75, runs),
        ordering(
            "small-first-and-large-later",
            [(small.at(1000), large.at(1000)), (large.at(20_000), small.at(20_000))],
            runs,
            f"small leads for about {crossing:,} pulls; the paper says about 5,000",
        ),
        ordering(
            "switch-dips",
            [(switch.at(1500), switch.at(2600))],
            runs,
            f"it earns {switch.at(1500).mean:.3f} at pull 1,500 and {switch.at(2600).mean:.3f} at "
            "pull 2,600 (both places were read off our own curve)",
        ),
        ordering(
            "switch-beats-large",
            after_warm_up if at_each_point == "failed" else [(switch.overall, large.overall)],
            runs,
            "it should earn more in all, and clearly less in no window after its random start; "
            f"it leads in {sum(a.mean > b.mean for a, b in after_warm_up)} of "
            f"{len(after_warm_up)} windows",
        ),
    ]


BANDITS = Experiment(
    "bandits",
    "The contextual bandits",
    paper_runs=10_000,
    batch=50,
    plots=(_FIGURE_3, _FIGURE_4),
    assumptions=(
        "The paper has no table for Figures 3 and 4, and their curves were not available as "
        "numbers. No row has a number to agree with, so the claims of its text are checked.",
        "Action values are sample averages from 0, switch values start at 0, ties break at random "
        "and ε is 0.2. Only switching starts with z random pulls.",
        "The off-policy rules are the printed ones. An action counts as exploratory when the "
        "ε-coin fired, and as greedy if it was among the best before the update.",
        "Rewards have Gaussian noise with a standard deviation of 2 in both experiments; the "
        "paper states it for the first.",
        "Figure 3 runs for 1,000 pulls, in windows of 10. Figure 4 has windows of 100, where the "
        "paper has 10. A row is the window that ends at its pull. A number after a method's name "
        "counts the components.",
    ),
    claims=_claims,
)
