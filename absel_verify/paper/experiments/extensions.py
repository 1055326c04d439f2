"""Section 8.3: switching among learners that plan, or that approximate their values."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

from absel_verify.core.files import shipped_folder
from absel_verify.formats.sources import load
from absel_verify.learners.switching import Scheme
from absel_verify.learners.switching.grid_learners import (
    GRID_SIZE,
    Linear,
    Sweeping,
    SwitchingAmong,
    ViewValues,
)
from absel_verify.model.spec.selection import selection_of
from absel_verify.paper.experiments.conjectures import beats
from absel_verify.paper.experiments.definition import ComparedMethod, Experiment, Plot, SetUp


@cache
def _small_rover(switches: bool) -> SetUp:
    model = load(shipped_folder("models") / "mars-rover.yaml", constants={"size": GRID_SIZE})
    return model, selection_of(
        model, "with-ditch" if switches else [["row", "col", "ditch"]], switch=[]
    )


def _method(name: str, kind: Callable[[], ViewValues], *, switches: bool) -> ComparedMethod:
    scheme = Scheme("q-learning", warm_up=10 * switches)
    learner = partial(SwitchingAmong, kind)
    return ComparedMethod(
        name, lambda seed: _small_rover(switches), scheme, f"z = {scheme.warm_up}", None, learner
    )


_METHODS = (
    _method("switch, Q-learning", ViewValues, switches=True),
    _method("switch, sweeping", Sweeping, switches=True),
    _method("switch, linear", Linear, switches=True),
    _method("all components, sweeping", Sweeping, switches=False),
    _method("all components, linear", Linear, switches=False),
)
EXTENSIONS = Experiment(
    "extensions",
    "Switching with prioritised sweeping, and with linear function approximation",
    paper_runs=0,
    batch=1,
    plots=(Plot("Section 8.3", "planning and approximation", "episode", 100, 5, _METHODS, 100),),
    assumptions=(
        "The paper only proposes these. They run in Python, on a rover of 5 × 5 squares with five "
        "ditches, and episodes are cut at 100 steps.",
        "The discount in the updates is 0.95, step sizes are 0.3, and ε is 0.1. Sweeping takes "
        "three states off its queue a step. None of these was tuned.",
        "A candidate that was not picked learns from exploratory steps only (Theorem 3).",
    ),
    claims=lambda found, runs: [
        beats(
            "switching-helps-sweeping",
            found,
            runs,
            ("switch, sweeping", "all components, sweeping"),
        ),
        beats("sweeping-helps-switching", found, runs, ("switch, sweeping", "switch, Q-learning")),
        beats("switching-helps-linear", found, runs, ("switch, linear", "all components, linear")),
        beats("linear-helps-switching", found, runs, ("switch, linear", "switch, Q-learning")),
    ],
)
