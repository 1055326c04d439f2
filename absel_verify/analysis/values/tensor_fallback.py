"""Values of a model whose transitions are too many to enumerate, though its states are not."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from absel_verify.analysis.values.enumerations import Enumerations
from absel_verify.analysis.values.found_policy import FoundPolicy
from absel_verify.analysis.values.value import Value, ValueStatus
from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.factored_mdp import Abstraction, State, keeping
from absel_verify.model.flat.batch_inference import rows_of
from absel_verify.model.flat.sparse import Array
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.policy import Policy
from absel_verify.solvers.ranges import Range

if TYPE_CHECKING:
    from absel_verify.solvers.factored.memoryless import Labels
    from absel_verify.solvers.factored.tensor_values import TensorSolver

_MOST_BITS = 32  # with more states, the solver is not worth loading
_FEWEST_BITS_TO_PREFER, _MOST_BITS_TO_PREFER = 15, 22
_TOO_WIDE_FOR_A_FIGURE = 1e-2


class TensorFallback:
    """Each method raises `TooLarge` if it has nothing to give."""

    def __init__(self, structure: DependencyGraph, enumerations: Enumerations) -> None:
        self._structure, self._enumerations = structure, enumerations

    def is_preferred(self, budget: Budget) -> bool:
        """Whether an enumeration, though it might fit, would leave no work for a good policy."""
        structure = self._structure
        bits, is_flat = structure.bits(structure.core), structure.original.without_memory.kernel
        if is_flat or not _FEWEST_BITS_TO_PREFER <= bits <= _MOST_BITS_TO_PREFER:
            return False
        return not self._enumerations.is_quick_to_list(structure.core, budget)

    def refuse_if_preferred(self, budget: Budget) -> None:
        """Call it before an enumeration that tensors would do better without."""
        if self.is_preferred(budget):
            raise TooLarge("there are too many transitions to list quickly")

    def _solver(self, reads: frozenset[str], budget: Budget) -> TensorSolver:
        structure = self._structure
        if structure.bits(cone := structure.cone_of_influence(reads)) > _MOST_BITS:
            raise TooLarge("there are too many states")
        if structure.original.without_memory.kernel:
            raise TooLarge("a flat model has no factors")
        if self._enumerations.criterion.name != structure.original.criterion:
            raise TooLarge("tensors are solved only under the model's own criterion")
        from absel_verify.solvers.factored.tensor_values import TensorSolver

        # A solver keeps its first optimum, so a round with more effort needs a new one.
        key = "tensor", cone, budget.effort
        return self._enumerations.once(key, lambda: TensorSolver(structure, cone, budget), budget)

    def optimum(self, budget: Budget) -> Value:
        return _value(self._solver(frozenset(), budget).optimum(budget))

    def random_play(self, budget: Budget) -> Range:
        solver, count = self._solver(frozenset(), budget), len(self._structure.original.actions)
        uniform = np.full((count, 1), 1 / count)
        return solver.evaluate(solver.labels(keeping([])), lambda _: uniform, budget)

    def memoryless(self, abstraction: Abstraction, budget: Budget) -> Value:
        budget.spend()
        self._solver(frozenset(), budget)  # the quickest way to see that it is too large
        seen = self._enumerations.without_idle_noise(abstraction)
        found = self._solver(seen.reads, budget).memoryless(seen, budget)
        grains = found.grains

        def table_at(step: int) -> Array:
            table = grains[min(step, len(grains) - 1)].T
            return table / np.maximum(table.sum(axis=1, keepdims=True), 1)

        changes = range(0) if (grains == grains[0]).all() else range(1, len(grains))
        views = functools.partial(_views, seen, found.labels)
        return replace(_value(found.range), policy=FoundPolicy(seen, views, table_at, changes))

    def of_table(self, policy: Policy, budget: Budget) -> Value:
        solver = self._solver(policy.seen.reads, budget)
        labels = solver.labels(policy.seen)
        views = _views(policy.seen, labels)
        position = {action: k for k, action in enumerate(self._structure.original.actions)}

        @functools.lru_cache(1)
        def table(time: tuple[int, ...]) -> Array:
            chances = np.zeros((len(position), len(views)))
            for label, view in enumerate(views):
                budget.spend()
                for action, chance in (policy.distribution(view + time) or {}).items():
                    chances[position[action], label] = chance
            return chances

        timed = policy.reads_the_time
        return _value(solver.evaluate(labels, lambda step: table((step,) * timed), budget))


def _views(seen: Abstraction, labels: Labels) -> list[State]:
    columns = [labels.columns[name] for name in seen.entries]
    return rows_of(columns, np.arange(labels.by_state.max() + 1))


def _value(found: Range) -> Value:
    middle = (found.low + found.high) / 2
    if math.isfinite(middle) and found.width <= _TOO_WIDE_FOR_A_FIGURE * abs(middle):
        return Value(ValueStatus.COMPUTED, middle, found)
    missing = Value.not_computed("only a wide range is known (raise --effort)")
    return replace(missing, earned=found)
