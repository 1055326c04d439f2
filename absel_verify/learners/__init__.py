"""Learners, and small problems to run them on. docs/learners.md describes them."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from absel_verify.learners.average_reward import LongRun, long_run
    from absel_verify.learners.listing import problem_and_models, problem_of
    from absel_verify.learners.optimistic import Episode, UcbMs, Ucrl2
    from absel_verify.learners.posterior import PosteriorSampling
    from absel_verify.learners.problem import Problem
    from absel_verify.learners.running import Run, run
    from absel_verify.learners.simple import OptimalPlay, QLearning, RandomPlay
    from absel_verify.learners.state_models import (
        StateModel,
        last_observations,
        of_history,
        of_observation,
    )
    from absel_verify.learners.switching import Scheme, SwitchingLearner, Training
    from absel_verify.learners.world import Learner

# Each name is imported when it is first used, since Numba loads slowly.
_HOMES = {
    "Episode": "optimistic",
    "Learner": "world",
    "LongRun": "average_reward",
    "OptimalPlay": "simple",
    "PosteriorSampling": "posterior",
    "Problem": "problem",
    "QLearning": "simple",
    "RandomPlay": "simple",
    "Run": "running",
    "Scheme": "switching",
    "StateModel": "state_models",
    "SwitchingLearner": "switching",
    "Training": "switching",
    "UcbMs": "optimistic",
    "Ucrl2": "optimistic",
    "last_observations": "state_models",
    "long_run": "average_reward",
    "of_history": "state_models",
    "of_observation": "state_models",
    "problem_and_models": "listing",
    "problem_of": "listing",
    "run": "running",
}

__all__ = [
    "Episode",
    "Learner",
    "LongRun",
    "OptimalPlay",
    "PosteriorSampling",
    "Problem",
    "QLearning",
    "RandomPlay",
    "Run",
    "Scheme",
    "StateModel",
    "SwitchingLearner",
    "Training",
    "UcbMs",
    "Ucrl2",
    "last_observations",
    "long_run",
    "of_history",
    "of_observation",
    "problem_and_models",
    "problem_of",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
