"""What is true of a problem and a set of models, and whether the bounds' premises hold."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from absel_verify.core.results import listed
from absel_verify.learners.average_reward import LongRun, diameter_of, long_run, no_way
from absel_verify.learners.history_product import HistoryProduct, lift
from absel_verify.learners.problem import Problem
from absel_verify.learners.state_models import StateModel, of_observation
from absel_verify.learners.world import Arena, continuing_arena

# A diameter that a user copies from a report has been rounded.
_ROUNDING = 1 + 1e-5


@dataclass(frozen=True, eq=False)
class Truth:
    best: LongRun
    lifted: HistoryProduct
    diameters: Sequence[float | None]  # by model; None unless it is a bisimulation

    @property
    def problem(self) -> Problem:
        return self.best.problem

    @cached_property
    def arena(self) -> Arena:
        return continuing_arena(self.best)

    @property
    def gain(self) -> float:
        """In the rewards that a learner is given."""
        low, high = self.problem.reward_range
        return (self.best.gain - low) / (high - low)

    @property
    def diameter(self) -> float:
        """The smallest diameter of a Markov model."""
        return min((d for d in self.diameters if d is not None), default=math.inf)

    def is_safe(self, model: int, diameter: float | None) -> bool:
        """Whether theory says that `model` keeps its promises when held to `diameter`."""
        own = self.diameters[model]
        return own is not None and (diameter is None or own <= diameter * _ROUNDING)

    def unmet(self, diameter: float | None = None) -> str | None:
        """Why the regret bounds do not apply, if they do not."""
        names = self.lifted.names
        bisimulations = [problem for problem in self.lifted.induced if problem]
        if not self.best.gain_is_constant:
            return not_communicating(self.problem)
        if not bisimulations:
            return (
                f"no bisimulation is in the set ({listed(names)}): the bounds need one, which the "
                "poster calls a Markov model. Add a candidate that keeps more"
            )
        if self.diameter == math.inf:
            return not_communicating(bisimulations[0])
        if diameter is not None and self.diameter > diameter * _ROUNDING:
            return (
                f"the diameter bound {diameter:g} is too small: the bisimulation with the "
                f"smallest diameter has {self.diameter:.6g}. Raise it, or let it be guessed"
            )
        return None


def truth_of(problem: Problem, models: Sequence[StateModel] | None = None) -> Truth:
    """Without `models`, the one model is the observation."""
    lifted = lift(problem, models or [of_observation(int, name="what the learner sees")])
    diameters = [diameter_of(induced) if induced else None for induced in lifted.induced]
    return Truth(long_run(problem), lifted, diameters)


def not_communicating(problem: Problem) -> str:
    source, goal = map(problem.state_name, no_way(problem) or ())
    return (
        f"the model is not communicating: no policy leads from {source} to {goal}, so its "
        "diameter is infinite and no regret bound applies"
    )
