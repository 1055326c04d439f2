"""Ranges for a model whose states fit in memory, though its transitions do not."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.factored_mdp import Abstraction, CriterionKind
from absel_verify.model.flat.sparse import Array
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.factored.bellman import TensorMDP, Values
from absel_verify.solvers.factored.memoryless import (
    Labels,
    PolicySearch,
    TensorPolicy,
    labels_of,
    policy_range,
)
from absel_verify.solvers.factored.tables import RuleTables
from absel_verify.solvers.ranges import UNKNOWN, Range

MAX_STATES = 1 << 25
_COSTLY = 30_000_000  # products in a backup
_TOLERANCE, _TOLERANCE_IF_COSTLY = 1e-10, 1e-7


class TensorSolver:
    """`live` has to hold all that can reach it, the reward, the end or the available actions.

    All raises `TooLarge` if it has nothing to give. Without a horizon, a budget that ends early
    gives a wider range.
    """

    def __init__(self, structure: DependencyGraph, live: Sequence[str], budget: Budget) -> None:
        states = 1
        for name in live:
            if (states := states * len(structure.model.components[name].values)) > MAX_STATES:
                raise TooLarge(f"there are over {MAX_STATES:,} states")
        criterion = Criterion.of(structure.original)
        self._mdp = TensorMDP(RuleTables(structure, live, budget), criterion, budget)
        is_costly = self._mdp.expectation.work > _COSTLY
        self._tolerance = _TOLERANCE_IF_COSTLY if is_costly else _TOLERANCE
        self._optimal: Values | None = None

    @property
    def work(self) -> float:
        """About what one backup costs. An optimum takes one a step of a horizon, or some 50."""
        return self._mdp.expectation.work / 1_000 + self._mdp.work_a_pass * self._mdp.tables.actions

    def optimum(self, budget: Budget) -> Range:
        return self._solved(budget).range

    def _solved(self, budget: Budget) -> Values:
        mdp, title = self._mdp, "optimum"
        if self._optimal is None:
            if mdp.criterion.name is CriterionKind.HORIZON:
                found = Values(mdp.in_time(lambda _: mdp.best, budget, title), np.zeros(0))
            elif mdp.criterion.name is CriterionKind.TOTAL:
                found = mdp.total(mdp.best, self._tolerance, budget, title)
            else:
                found = mdp.settled(mdp.best, None, self._tolerance, budget, title)
            _require_known(found.range, budget)
            self._optimal = found
        return self._optimal

    def memoryless(self, abstraction: Abstraction, budget: Budget) -> TensorPolicy:
        """The best policy found that sees only `abstraction`, which has to read only `live`."""
        optimal = self._solved(budget.part(share=0.5))
        search = PolicySearch(self._mdp, self.labels(abstraction), budget)
        if self._mdp.criterion.name is CriterionKind.HORIZON:
            found = search.in_time(optimal.range.low, budget)
        else:
            found = search.stationary(optimal.by_state, optimal.range.low, self._tolerance, budget)
        _require_known(found.range, budget)
        return found

    def labels(self, abstraction: Abstraction) -> Labels:
        return labels_of(self._mdp, abstraction)

    def evaluate(self, labels: Labels, table: Callable[[int], Array], budget: Budget) -> Range:
        """What a policy earns. `table` gives each step's probabilities, as actions × labels, each
        rounded once. It has to play only available actions, in states that are not reached too."""
        mdp = self._mdp

        def shares_at(step: int) -> Callable[[int], Array]:
            chances = table(step)
            if not np.allclose(chances.sum(axis=0), 1, rtol=0, atol=1e-12):
                raise TooLarge("the policy lacks a row for some state, which may never be reached")
            for own, chance in zip(mdp.own, chances, strict=True):
                if mdp.tables.barred and ((own == -np.inf) & (chance[labels.by_state] > 0)).any():
                    raise TooLarge("the policy may play an action that is not available")
            return lambda action: chances[action].take(labels.by_state)

        return _require_known(policy_range(mdp, shares_at, self._tolerance, budget).range, budget)


def _require_known(found: Range, budget: Budget) -> Range:
    if found == UNKNOWN:
        budget.spend()
        raise TooLarge("backups on all states at once do not bound this total")
    return found
