"""What the paper describes or expects without running it: sections 5.2.1, 8.1 and 8.2."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from functools import cache, partial

from absel_verify.core.results import Check
from absel_verify.learners.switching import Scheme
from absel_verify.model.factored_mdp import Model
from absel_verify.model.spec.builder import build_model
from absel_verify.model.spec.selection import selection_of
from absel_verify.paper.experiments.definition import (
    ComparedMethod,
    Experiment,
    Measured,
    Plot,
    SetUp,
    agreement,
    beats,
    ordering,
)
from absel_verify.paper.experiments.rover import ALWAYS_ON_THE_PLAIN_ROVER, ROVER


@cache
def _pages(*candidates: tuple[int, ...]) -> SetUp:
    model = build_model(
        name="ad placement",
        actions=[0, 1],
        components={"x": {"count": 10, "values": "range(5)", "start": "uniform(range(5))"}},
        reward="bernoulli(0.7 if (x_0 + x_1 + x_2 > 6) == action else 0.3)",
        terminal=True,
    )
    return model, selection_of(model, [[f"x_{k}" for k in kept] for kept in candidates])


def _ads(name: str, *candidates: tuple[int, ...]) -> ComparedMethod:
    warm_up = 1000 * (len(candidates) > 1)
    scheme = Scheme(
        "bandit",
        epsilon=0.2,
        warm_up=warm_up,
        step_size=None,
        switch_step_size=0.002,
        switch_decay=0,
    )
    return ComparedMethod(name, lambda seed: _pages(*candidates), scheme, f"ε = 0.2, z = {warm_up}")


_AD_METHODS = (
    _ads("the right three", (0, 1, 2)),
    _ads("switch among 120", *itertools.combinations(range(10), 3)),
    _ads("one wrong of three", (0, 1, 3)),
    _ads("all ten", tuple(range(10))),
)
ADS = Experiment(
    "ads",
    "Ad placement",
    paper_runs=0,
    batch=1,
    plots=(Plot("Section 5.2.1", "ad placement", "pull", 50_000, 1000, _AD_METHODS),),
    assumptions=(
        "The paper gives the sizes only: ten components of five values, and candidates of three. "
        "It counts 1,140 candidates, which is for twenty components; ten give 120.",
        "There are two ads. The right one is clicked with probability 0.7, and the other with 0.3. "
        "Which is right depends on whether the first three components sum to over 6.",
        "The off-policy rules are the unbiased ones, and a switch's step size is 0.002.",
    ),
    claims=lambda found, runs: [
        beats("switching-beats-all-components", found, runs, ("switch among 120", "all ten")),
        beats(
            "switching-beats-a-near-guess", found, runs, ("switch among 120", "one wrong of three")
        ),
    ],
)

_AT_THE_START = [m for m in ROVER.plots[0].methods if m.name in ("MC, 5", "Q-learning, 5")]
ROVER_ALWAYS = Experiment(
    "rover-always",
    "Switching at every step on the plain rover",
    paper_runs=0,
    batch=1,
    plots=(
        Plot(
            "Section 8.1",
            "switching at every step",
            "episode",
            1000,
            10,
            (*ALWAYS_ON_THE_PLAIN_ROVER, *_AT_THE_START),
            2500,
        ),
    ),
    assumptions=(
        "The settings are those of Tables 7 and 10, with the assumptions of `rover` and "
        "`rover-extended`. None was tuned for this experiment.",
        "'Shared' also updates the unchosen switches on exploratory steps. That reading was chosen "
        "after the fact, because it fits Table 10.",
    ),
    claims=lambda found, runs: [
        beats("every-step-beats-monte-carlo", found, runs, ("n-step, always", "MC, 5")),
        beats("every-step-beats-q-learning", found, runs, ("n-step, always", "Q-learning, 5")),
        beats("shared-beats-q-learning", found, runs, ("n-step, always, shared", "Q-learning, 5")),
        agreement(
            "as-on-the-extended-rover",
            found["n-step, always"].overall,
            found["n-step, always, extended"].overall,
            runs,
        ),
    ],
)


@cache
def toll_road() -> Model:
    """In each of two rooms, a toll of 9 leads to a prize of 10, and the free way to nothing."""
    coin = {"values": [0, 1], "start": "bernoulli(1/2)", "next": "bernoulli(1/2)"}
    return build_model(
        name="toll road",
        actions=[0, 1],
        components={
            "room": {"values": "range(3)", "start": 0, "next": "min(2, room + (place > 0))"},
            "place": {"values": "range(3)", "start": 0, "next": "0 if place else 1 + action"},
            "coin": coin,
        },
        reward="[-9 * action, 0, 10][place]",
        terminal="room == 2",
        abstractions={
            "place": ["room", "place"],
            "place-and-coin": ["room", "place", "coin"],
            "on-the-way": ["room", "place > 0"],
        },
    )


_SWITCH_POINTS: dict[str, dict[str, object]] = {
    "start": {},
    "borders": {"switch": ["room"], "context": "room"},
    "always": {"switch": ["room", "place"], "always": True},
    "always, not Markov": {"switch": ["room", "place > 0"], "always": True},
}
_MISLEADING, _MARKOV = ("place", "on-the-way"), ("place", "place-and-coin")


@cache
def _toll_set_up(candidates: tuple[str, ...], switch_points: str) -> SetUp:
    model = toll_road()
    return model, selection_of(model, list(candidates), **_SWITCH_POINTS[switch_points])  # type: ignore[arg-type]


def _toll(
    name: str, update: str, candidates: tuple[str, ...] = _MISLEADING, switch_points: str = "start"
) -> ComparedMethod:
    scheme = Scheme(update, step_size=0.05, decay=0, switch_step_size=0.05, switch_decay=0)
    parameters = f"ε_sw = {scheme.switch_epsilon:g}"
    return ComparedMethod(
        name, lambda seed: _toll_set_up(candidates, switch_points), scheme, parameters
    )


def _toll_claims(found: Mapping[str, Measured], runs: int) -> list[Check]:
    believed, earned = found["Q-learning"].beliefs["on-the-way"], found["not Markov, alone"].overall
    good, bad = (found["MC"].beliefs[name] for name in _MISLEADING)
    return [
        beats("non-markov-earns-little", found, runs, ("Markov, alone", "not Markov, alone")),
        ordering(
            "its-switch-value-is-wrong",
            [(believed, earned)],
            runs,
            f"Q-learning values its switch at {believed.mean:.3g}, and it earns {earned.mean:.3g}",
        ),
        beats("q-learning-is-misled", found, runs, ("Q-learning, both Markov", "Q-learning")),
        ordering(
            "monte-carlo-avoids-it",
            [(good, bad)],
            runs,
            f"Monte Carlo values its switch at {bad.mean:.3g}, and the other at {good.mean:.3g}",
        ),
        beats("monte-carlo-copes-better", found, runs, ("MC", "Q-learning")),
        beats(
            "q-learning-is-misled-at-borders",
            found,
            runs,
            ("Q-learning, borders, both Markov", "Q-learning, borders"),
        ),
        beats("n-step-copes-better", found, runs, ("n-step", "Q-learning, borders")),
        beats(
            "the-switch-has-to-be-markov",
            found,
            runs,
            ("n-step, always", "n-step, always, switch not Markov"),
        ),
    ]


_ALONE = (
    _toll("Markov, alone", "monte-carlo", ("place",)),
    _toll("not Markov, alone", "monte-carlo", ("on-the-way",)),
)
_ONCE = (
    _toll("MC", "monte-carlo"),
    _toll("Q-learning", "q-learning"),
    _toll("Q-learning, both Markov", "q-learning", _MARKOV),
)
_BY_CONTEXT = (
    _toll("n-step", "n-step", _MISLEADING, "borders"),
    _toll("Q-learning, borders", "q-learning", _MISLEADING, "borders"),
    _toll("Q-learning, borders, both Markov", "q-learning", _MARKOV, "borders"),
    _toll("n-step, always", "n-step", _MARKOV, "always"),
    _toll("n-step, always, switch not Markov", "n-step", _MARKOV, "always, not Markov"),
)
_toll_plot = partial(Plot, unit="episode", episodes=20_000, window=400, max_steps=4)
NON_MARKOV = Experiment(
    "non-markov",
    "Switching among candidates that are not all Markov",
    paper_runs=0,
    batch=10,
    plots=(
        _toll_plot(
            "Section 8.2",
            "a non-Markov candidate",
            methods=(*_ONCE, *_ALONE),
            start={"room": 0, "place": 0, "coin": 0},
        ),
        _toll_plot("Section 8.2 by context", "switching within an episode", methods=_BY_CONTEXT),
    ),
    assumptions=(
        "The model was built to show the effects, so it says that they exist and not how common "
        "they are. In each of two rooms, a toll of 9 leads to a prize of 10. The optimum is 2.",
        "`check` proves one candidate Markov. It refutes the other, which cannot tell whether the "
        "toll was paid, and so expects the prize for free. 'Both Markov' replaces that one.",
        "Step sizes are 0.05, and ε is 0.1. 'n-step' and 'borders' pick again in each room. "
        "'Always' picks at each step, among Markov candidates. Its switch abstraction is the "
        "Markov candidate, or else the refuted one.",
    ),
    claims=_toll_claims,
)
