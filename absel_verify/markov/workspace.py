"""What the methods share while they decide abstractions of one model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.markov.search.proposals import Stepper
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.tree import Expr
from absel_verify.model.factored_mdp import Abstraction, Model
from absel_verify.model.flat.exact import POMDP, ExactMDP, model_dynamics, observed_through
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.graph.partition import ObservationPartition

if TYPE_CHECKING:
    from absel_verify.markov.search.witness_search import WitnessSearch

FEW_TRANSITIONS = 200_000
QUICK_WORK = 100_000

_MAX_REMEMBERED_DYNAMICS = 8
_RULES_WALKED_FOR_FREE = 20_000
_WORK_TO_WALK_A_RULE, _WORK_TO_PLAN_A_RULE = 6, 40


class Workspace:
    def __init__(self, model: Model, seed: int = 0) -> None:
        self.structure, self.seed = DependencyGraph(model), seed
        self.searches: dict[Abstraction, WitnessSearch] = {}  # to go on with in a later stage
        self._dynamics: dict[tuple[tuple[str, ...], bool], ExactMDP] = {}
        self._transitions: dict[tuple[str, ...], float] = {}
        self._rules_walked = 0
        self.n_rules = len(self.structure.model.step_network) + len(self.structure.model.reward)

    @cached_property
    def stepper(self) -> Stepper:
        return Stepper(self.structure.model)

    def count_a_walk(self, budget: Budget) -> None:
        """Call it before a walk over the graph. A few milliseconds of those are never refused,
        so that what the graph of an ordinary model shows is given however small the budget."""
        self._rules_walked += self.n_rules
        try:
            budget.spend(_WORK_TO_WALK_A_RULE * self.n_rules)
        except TooLarge:
            if self._rules_walked > _RULES_WALKED_FOR_FREE:
                raise

    def partition(self, abstraction: Abstraction, budget: Budget) -> ObservationPartition:
        budget.spend(_WORK_TO_WALK_A_RULE * self.n_rules)
        return ObservationPartition(self.structure, abstraction)

    def dynamics(
        self, names: tuple[str, ...], budget: Budget | None = None, *, outputs: bool = True
    ) -> ExactMDP:
        """A new visit to the process over `names`."""
        if budget:
            budget.spend(_WORK_TO_PLAN_A_RULE * len(names))
        key = names, outputs
        found = self._dynamics.pop(key, None)
        self._dynamics[key] = found or model_dynamics(self.structure.model, names, outputs=outputs)
        if len(self._dynamics) > _MAX_REMEMBERED_DYNAMICS:
            del self._dynamics[next(iter(self._dynamics))]
        return self._dynamics[key].visit()

    def work_repeated(self, paid: dict[object, float]) -> float:
        """End the visits, and say how much of their work was `paid` for by earlier ones."""
        repeated = 0.0
        for key, dynamics in self._dynamics.items():
            repeated += min(dynamics.work_of_the_visit, paid.get(key, 0))
            paid[key] = max(dynamics.work_of_the_visit, paid.get(key, 0))
            dynamics.visit()
        return repeated

    def cone(self, abstraction: Abstraction) -> tuple[str, ...]:
        """The components that matter to the verdict on `abstraction`."""
        return self.structure.cone_of_influence(abstraction.reads)

    def observed(self, abstraction: Abstraction, budget: Budget | None = None) -> POMDP:
        return observed_through(self.dynamics(self.cone(abstraction), budget), abstraction)

    def is_small(self, abstraction: Abstraction, most: int = FEW_TRANSITIONS) -> bool:
        """Whether the components that matter are sure to have at most so many transitions."""
        cone, model = self.cone(abstraction), self.structure.model
        if kernel := self.structure.original.kernel:
            return len(kernel.weight) <= most
        sizes = (len(model.components[name].values) for name in cone)
        if (pairs := len(model.actions) * math.prod(sizes)) > most:
            return False
        if cone not in self._transitions:
            self._transitions[cone] = pairs * self._most_outcomes(cone)
        return self._transitions[cone] <= most

    def forget_dynamics(self) -> None:
        self._dynamics.clear()

    def _most_outcomes(self, cone: Sequence[str]) -> float:
        model = self.structure.model

        def outcomes(expr: Expr) -> float:
            if not expr.random:
                return 1
            if expr.op is ops.IF and not expr.args[0].random:
                return max(map(outcomes, expr.args))
            by_range = float(len(model.ranges.of(expr).values or ()) or math.inf)
            is_draw = expr.op and expr.op.draws
            return by_range if is_draw else min(by_range, math.prod(map(outcomes, expr.args)))

        step = self.structure.step_vars(cone)
        return math.prod(outcomes(model.step_network[var].expr) for var in step)
