"""What the paper describes or expects without running it: sections 5.2.1, 8.1 and 8.2."""

from __future__ import annotations

import itertools
from functools import cache, partial

from absel_verify.learners.switching import Scheme
from absel_verify.model.factored_mdp import Model
from absel_verify.model.spec.builder import build_model
from absel_verify.model.spec.selection import selection_of
from absel_verify.paper.experiments.definition import (
    ComparedMethod,
    Experiment,
    Plot,
    SetUp,
    agreement,
    beats,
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


@cache
def _toll_set_up(rival: str, at_borders: bool) -> SetUp:
    model, borders = toll_road(), {"switch": ["room"], "context": "room"}
    return model, selection_of(model, ["place", rival], **(borders if at_borders else {}))  # type: ignore[arg-type]


def _toll(name: str, update: str, rival: str = "on-the-way") -> ComparedMethod:
    scheme = Scheme(update, step_size=0.05, decay=0, switch_step_size=0.05, switch_decay=0)
    set_up = partial(_toll_set_up, rival, update == "n-step")
    return ComparedMethod(name, lambda seed: set_up(), scheme, f"ε_sw = {scheme.switch_epsilon:g}")


_TOLL_METHODS = (
    _toll("MC", "monte-carlo"),
    _toll("n-step", "n-step"),
    _toll("Q-learning", "q-learning"),
    _toll("Q-learning, both Markov", "q-learning", "place-and-coin"),
)
NON_MARKOV = Experiment(
    "non-markov",
    "Switching among candidates that are not all Markov",
    paper_runs=0,
    batch=10,
    plots=(
        Plot("Section 8.2", "a non-Markov candidate", "episode", 20_000, 400, _TOLL_METHODS, 4),
    ),
    assumptions=(
        "The model was built to show the effect, so it says that the effect exists and not how "
        "common it is. In each of two rooms, a toll of 9 leads to a prize of 10. The optimum is 2.",
        "`check` proves one candidate Markov. It refutes the other, which cannot tell whether the "
        "toll was paid, and so expects the prize for free. 'Both Markov' replaces that one.",
        "Step sizes are 0.05, and ε is 0.1. The n-step scheme picks again in each room.",
    ),
    claims=lambda found, runs: [
        beats("monte-carlo-copes-better", found, runs, ("MC", "Q-learning")),
        beats("n-step-copes-better", found, runs, ("n-step", "Q-learning")),
        beats("q-learning-is-misled", found, runs, ("Q-learning, both Markov", "Q-learning")),
    ],
)
