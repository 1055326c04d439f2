"""A ceiling on the optimum of a model of any size whose rules are narrow.

Approximate linear programming chooses the weights of local features that give the lowest ceiling
(Guestrin, Koller, Parr and Venkataraman, "Efficient solution algorithms for factored MDPs", 2003).
The program has a constraint for every state and action, so it starts with none and gains those
that are broken most. HiGHS only proposes weights: each ceiling is worked out from them afterwards.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.core.progress import announce
from absel_verify.model.factored_mdp import CriterionKind
from absel_verify.model.flat.sparse import Array
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.factored.local_features import Errors, LocalFeatures
from absel_verify.solvers.factored.tables import RuleTables
from absel_verify.solvers.factored.windows import Window, ever_wider, widened

_CLOSE_ENOUGH = 1e-3
_MAX_ROUNDS = 300
_MAX_WEIGHTS = 5_000
_CUTS_A_ROUND = 64
_IDLE_ROUNDS = 20  # after which a constraint that does not bind is dropped


def linear_ceiling(structure: DependencyGraph, budget: Budget) -> float:
    """The lowest ceiling found within the budget; infinite if there is none, as for a total."""
    criterion, ceiling = Criterion.of(structure.original), math.inf
    if criterion.name is CriterionKind.TOTAL:
        return ceiling
    with contextlib.suppress(TooLarge, FloatingPointError), np.errstate(over="raise"):
        tables, weights = RuleTables(structure, structure.core, budget), np.zeros(0)
        narrow: list[Window] = []
        for windows in ever_wider(tables):
            weights, before = widened(weights, narrow, windows), ceiling
            if len(weights) > _MAX_WEIGHTS:
                break
            features = LocalFeatures(tables, criterion, windows, budget)
            for found, better in _descent(tables, features, criterion, weights, budget):
                weights, ceiling = better, min(ceiling, found)
                announce(f"ceiling on the optimum: {ceiling:.6g}")
            if narrow and before - ceiling <= _CLOSE_ENOUGH * abs(ceiling):
                break
            narrow = windows
    return ceiling


def _descent(
    tables: RuleTables, features: LocalFeatures, criterion: Criterion, best: Array, budget: Budget
) -> Iterator[tuple[float, Array]]:
    """Ever lower ceilings with their weights. Each program keeps near the best weights so far."""
    found = features.errors(best, budget)
    if not math.isfinite(ceiling := found.ceiling):
        return
    yield ceiling, best
    unit = max((term.magnitude for term in tables.terms), default=0.0)
    if not len(best) or not unit:
        return
    program, radius = (
        _LinearProgram(features, criterion, tables.can_end, unit),
        unit / (8 if best.any() else 1),
    )
    for _ in range(_MAX_ROUNDS):
        program.add(found)
        if (solved := program.solve(best, radius, budget)) is None:
            return
        hoped, weights = solved
        is_held_back = abs(weights - best).max() > 0.999 * radius
        found = features.errors(weights, budget)
        gain, promised = ceiling - found.ceiling, ceiling - hoped
        if gain > 0:
            ceiling, best = found.ceiling, weights
            yield ceiling, best
        if promised <= _CLOSE_ENOUGH * abs(ceiling) * (0.1 if is_held_back else 1):
            return
        radius *= 2 if gain > promised / 2 else 0.95 if gain < -promised else 1


class _LinearProgram:
    """Its variables are the weights, the largest error, and the depth of the least value.

    They are counted in units of the largest reward, to suit HiGHS's tolerances.
    """

    def __init__(
        self, features: LocalFeatures, criterion: Criterion, can_end: bool, unit: float
    ) -> None:
        counts = float(criterion.name is not CriterionKind.AVERAGE)
        self._cost = np.append(counts * features.start, [features.steps, counts])
        self._leak, self._unit = criterion.leak, unit
        self._least_error = 0 if can_end else -np.inf
        self._rows, self._limits = np.zeros((0, len(self._cost))), np.zeros(0)
        self._idle = np.zeros(0, int)

    def add(self, found: Errors) -> None:
        worst = np.argsort(-found.errors)[:_CUTS_A_ROUND]
        worst = worst[np.isfinite(found.errors[worst])]
        # Actions that are alike give the same constraint.
        digest = np.round(found.slopes[worst] @ np.sqrt(2.0 + np.arange(len(found.lowest))), 9)
        worst = worst[np.unique(digest, return_index=True)[1]]
        errors = np.hstack([found.slopes[worst], np.tile([-1, -self._leak], (len(worst), 1))])
        self._rows = np.vstack([self._rows, errors, np.append(-found.lowest, [0, -1])])
        self._limits = np.concatenate([self._limits, -found.rewards[worst] / self._unit, [0]])
        self._idle = np.append(self._idle, np.zeros(len(worst) + 1, int))

    def solve(self, centre: Array, radius: float, budget: Budget) -> tuple[float, Array] | None:
        from scipy.optimize import linprog

        budget.spend(2_000 + self._rows.size / 5)
        near = np.column_stack([centre - radius, centre + radius]) / self._unit
        result = linprog(
            self._cost,
            self._rows,
            self._limits,
            bounds=np.vstack([near, [self._least_error, np.inf], [0, 2 * abs(near).sum()]]),
            method="highs",
            options={"presolve": False, "time_limit": min(budget.seconds_left, 1e9)},
        )
        budget.spend(result.nit * (10 + self._rows.size / 1_000))  # it raises if time ran out
        if not result.success:
            return None
        self._idle = np.where(result.slack > 1e-7, self._idle + 1, 0)
        kept = self._idle < _IDLE_ROUNDS
        self._rows, self._limits, self._idle = (
            self._rows[kept],
            self._limits[kept],
            self._idle[kept],
        )
        return result.fun * self._unit, result.x[:-2] * self._unit
