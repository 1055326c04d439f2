"""The Mars rover: Figure 6 with Table 7, and Figure 8 with Table 10."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Mapping
from functools import cache, partial

import numpy as np

from absel_verify.core.files import shipped_folder
from absel_verify.core.results import Check
from absel_verify.formats.sources import load
from absel_verify.learners.switching import Scheme
from absel_verify.model.factored_mdp import Model
from absel_verify.model.spec.selection import selection_of
from absel_verify.paper.experiments.definition import (
    TOLERANCE,
    ComparedMethod,
    Estimate,
    Experiment,
    Measured,
    Plot,
    SetUp,
    ordering,
)

_SAND = "2 * (row >= middle) + (col >= middle)"
_STRIPES = "col // 4"
_SELECTIONS: dict[str, dict[str, object]] = {
    "first ditch": {"candidates": "with-ditch_0"},
    "ditch by sand": {"candidates": "by-sand"},
    "position": {"candidates": "position"},
    "all": {"candidates": [["row", "col", "ditch"]]},
    "start": {"candidates": "with-ditch"},
    "border": {"candidates": "with-ditch", "switch": "position", "context": _SAND},
    "stripes": {"candidates": "with-ditch", "switch": "position", "context": _STRIPES},
    "always": {"candidates": "with-ditch", "switch": "position", "always": True},
}


@cache
def _model(name: str, constant: str, value: int | tuple[int, ...]) -> Model:
    given = list(value) if isinstance(value, tuple) else value
    model = load(shipped_folder("models") / f"{name}.yaml", constants={constant: given})
    return dataclasses.replace(model, selection=None)  # each method has a set-up of its own


@cache
def _set_up(model: Model, selection: str) -> SetUp:
    chosen = selection_of(model, **_SELECTIONS[selection])  # type: ignore[arg-type]
    if selection == "stripes" and chosen.context:
        model = dataclasses.replace(model, locals={**model.locals, "sand": chosen.context})
    return model, chosen


def _plain(selection: str, ditches: int, seed: int) -> SetUp:
    return _set_up(_model("mars-rover", "ditches", ditches), selection)


def _extended(selection: str, seed: int) -> SetUp:
    drawn = np.random.default_rng(seed).integers(5, size=4).tolist()
    # Ditches are interchangeable, so numbering them as they appear leaves 15 models, not 625.
    relevant = tuple(list(dict.fromkeys(drawn)).index(ditch) for ditch in drawn)
    return _set_up(_model("extended-rover", "relevant", relevant), selection)


def _method(
    name: str,
    set_up: Callable[[int], SetUp],
    paper: tuple[float, float],
    update: str,
    **given: object,
) -> ComparedMethod:
    scheme = Scheme(update, off_policy="printed", **given)  # type: ignore[arg-type]
    labels = {
        "warm_up": f"z = {scheme.warm_up}",
        "switch_epsilon": f"ε_sw = {scheme.switch_epsilon:g}",
        "switch_decay": f"d_sw = {100 * scheme.switch_decay:g}%",
        "decay": f"d = {100 * scheme.decay:g}%",
    }
    parameters = ", ".join(label for key, label in labels.items() if key in given)
    return ComparedMethod(name, set_up, scheme, parameters, Estimate(*paper))


def _fixed(name: str, set_up: Callable[[int], SetUp], paper: tuple[float, float]) -> ComparedMethod:
    return _method(name, set_up, paper, "monte-carlo", decay=0.01)


_TABLE_7 = (
    _fixed("perfect information", partial(_plain, "first ditch", 5), (-87.75, 0.05)),
    _fixed("only position", partial(_plain, "position", 5), (-1308, 2)),
    _fixed("all components", partial(_plain, "all", 5), (-1226, 1)),
    _method(
        "MC, 5",
        partial(_plain, "start", 5),
        (-180, 7),
        "monte-carlo",
        switch_epsilon=0.04,
        switch_decay=0.01,
        decay=0.02,
    ),
    _method(
        "Q-learning, 5",
        partial(_plain, "start", 5),
        (-138, 1),
        "q-learning",
        warm_up=40,
        switch_decay=0.07,
        decay=0.02,
    ),
    _method(
        "MC, 30",
        partial(_plain, "start", 30),
        (-345, 17),
        "monte-carlo",
        switch_epsilon=0.06,
        switch_decay=0.03,
        decay=0.01,
    ),
    _method(
        "Q-learning, 30",
        partial(_plain, "start", 30),
        (-184, 14),
        "q-learning",
        warm_up=50,
        switch_decay=0.06,
        decay=0.03,
    ),
)

_n_step = partial(_method, update="n-step", counts="selections", switch_decay=0.004, decay=0.008)
_q_learning = partial(_method, update="q-learning", counts="selections", switch_decay=0.006)
_border, _always = partial(_extended, "border"), partial(_extended, "always")
_TABLE_10 = (
    _fixed("perfect information", partial(_extended, "ditch by sand"), (-87.83, 0.06)),
    _n_step("n-step, border", _border, (-278.9, 0.6), switch_epsilon=0.5),
    _n_step("n-step, always", _always, (-123.6, 0.2), switch_epsilon=0.2),
    _q_learning("Q-learning, border", _border, (-242.3, 0.2), warm_up=40, decay=0.004),
    _q_learning("Q-learning, always", _always, (-270.0, 0.2), warm_up=20, decay=0.002),
    _fixed("all components", partial(_extended, "all"), (-1227, 1)),
    _fixed("only position", partial(_extended, "position"), (-1309, 2)),
)


_stripes = partial(_extended, "stripes")
_shared = partial(_n_step, paper=(-123.6, 0.2), switch_epsilon=0.2, shares_exploration=True)
_READINGS = (
    _n_step("n-step, border, stripes", _stripes, (-278.9, 0.6), switch_epsilon=0.5),
    _q_learning("Q-learning, border, stripes", _stripes, (-242.3, 0.2), warm_up=40, decay=0.004),
    _shared("n-step, always, shared", _always),
    _n_step(
        "n-step, always, swapped",
        _always,
        (-123.6, 0.2),
        switch_epsilon=0.2,
        switch_decay=0.008,
        decay=0.004,
        skips_exploration=True,
    ),
    _q_learning(
        "Q-learning, always, late",
        _always,
        (-270.0, 0.2),
        warm_up=20,
        decay=0.002,
        bootstraps_late=True,
    ),
    _TABLE_10[0],
)
ALWAYS_ON_THE_PLAIN_ROVER = (
    _n_step("n-step, always", partial(_plain, "always", 5), (-123.6, 0.2), switch_epsilon=0.2),
    _shared("n-step, always, shared", partial(_plain, "always", 5)),
    dataclasses.replace(_TABLE_10[2], name="n-step, always, extended"),
)


def _claims(footnoted: str | None, measured: Mapping[str, Measured], runs: int) -> list[Check]:
    pairs = [
        (high.overall, low.overall)
        for high, low in itertools.permutations(measured.values(), 2)
        if high.method.paper
        and low.method.paper
        and high.method.paper.gap_to(low.method.paper) > TOLERANCE
    ]
    ranked = sorted(measured, key=lambda name: -measured[name].overall.mean)
    detail = (
        f"the {len(pairs)} pairs of rows that the paper tells apart should keep their order; ours"
    )
    checks = [ordering("order-of-rows", pairs, runs, f"{detail} is {' > '.join(ranked)}")]
    if footnoted and footnoted in measured:
        checks += _footnote_4(measured[footnoted], measured["perfect information"], runs)
    return checks


def _footnote_4(n_step: Measured, perfect: Measured, runs: int) -> list[Check]:
    ours, theirs = n_step.at(300), perfect.at(300)
    leads = (
        f"around episode 300, '{n_step.method.name}' should earn more than perfect information: "
        f"{ours.mean:.4g} against {theirs.mean:.4g}"
    )
    totals = list(zip(perfect.so_far, n_step.so_far, strict=True))
    trails = (
        "its mean return so far should be lower at every episode; it is at "
        f"{sum(high.mean > low.mean for high, low in totals)} of {len(totals)} points"
    )
    return [
        ordering("footnote-4-leads-for-a-while", [(ours, theirs)], runs, leads),
        ordering("footnote-4-trails-in-all", totals, runs, trails),
    ]


_SHARED = (
    "A blocked move stays put, the reward is -1 a step, and the discount is 1. The paper leaves "
    "these open.",
    "Episodes are cut at 2,500 steps. The paper names no limit: this constant was fitted to its "
    "'only position' row, so that row's agreement is no independent evidence.",
    "Every ditch is drawn afresh each step. The heading is the action plus the relevant ditch plus "
    "a slip, modulo 4; with probability 0.1 the slip is uniform on 0 to 3.",
    "Values start at 0, ties break at random, ε is 0.1, and an entry's step size is (1 - d)^n. "
    "The first z episodes use ε = 1. 'Only position' uses d = 1%, where the paper gives none.",
    "The off-policy rules are the printed ones. An action counts as exploratory when the ε-coin "
    "fired, and only then are the other candidates updated.",
)

ROVER = Experiment(
    "rover",
    "The Mars rover",
    paper_runs=200,
    batch=1,
    plots=(Plot("Figure 6", "the Mars rover", "episode", 1000, 10, _TABLE_7, 2500, "Table 7"),),
    assumptions=(
        *_SHARED,
        "n counts every update of an entry, off-policy ones too. Eq. 15 says that it counts "
        "selections; this reading was chosen because it fits Table 7.",
        "In 'MC, 5' and the like, the number counts the ditches, each with its own candidate. "
        "These rows are heavy-tailed, since a few runs settle on a wrong candidate, so few runs "
        "understate their standard errors.",
    ),
    claims=partial(_claims, None),
)

EXTENDED_ROVER = Experiment(
    "rover-extended",
    "The extended Mars rover",
    paper_runs=200,
    batch=1,
    plots=(
        Plot("Figure 8", "the extended rover", "episode", 1000, 10, _TABLE_10, 2500, "Table 10"),
    ),
    assumptions=(
        *_SHARED,
        "n counts only the selections of an entry, as Eq. 15 says. This reading comes closer to "
        "Table 10; Table 7 needs the other one.",
        "The four kinds of sand lie in quadrants, split after row and column 8. The layout of the "
        "paper's Figure 7 was not available, and the 'border' rows depend on it.",
        "Each run draws the relevant ditch of each kind of sand uniformly and independently.",
        "A step that lands on a switch point bootstraps from the best switch value there, read "
        "before its just-in-time update. The n-step scheme updates only the chosen switch.",
        "The parameters are the paper's. None was tuned to close a gap.",
    ),
    claims=partial(_claims, "n-step, always"),
)

READINGS = Experiment(
    "rover-readings",
    "Table 10 under readings that were chosen after the fact",
    paper_runs=200,
    batch=1,
    plots=(
        Plot(
            "Other readings", "the extended rover", "episode", 1000, 10, _READINGS, 2500, "Table 10"
        ),
    ),
    assumptions=(
        "All four readings were chosen after the fact, because they come close to Table 10. An "
        "agreement is therefore no independent evidence that the paper did the same.",
        "'Stripes' lays the sand in four vertical stripes, of 4, 4, 4 and 3 columns.",
        "'Shared' also updates the unchosen switches on an exploratory step. Table 8 lists no such "
        "update.",
        "'Swapped' exchanges the two decays that Table 10 prints, and a switch learns only from "
        "steps on which the ε-coin did not fire. Footnote 4 is checked for this reading.",
        "'Late' bootstraps from the switch values after their just-in-time update, and not before "
        "it. All else is as in `rover-extended`.",
    ),
    claims=partial(_claims, "n-step, always, swapped"),
)
