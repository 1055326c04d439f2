"""Values that are sums of local features, and the ceiling that any such values give.

Let h be at least 0, and let no state and action have a Bellman error r + γ·E[h'] − h above z. Then
no agent earns more than h at the start, and z for each discounted step. The largest error over all
states is found by variable elimination, so the ceiling holds wherever the weights came from.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.tree import Var, next_value
from absel_verify.model.factored_mdp import CriterionKind
from absel_verify.model.flat.sparse import EPSILON, UNDERFLOW, Array
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.factored.tables import RuleTable, RuleTables
from absel_verify.solvers.factored.windows import Window

_MAX_TABLE = 1 << 18
_MAX_CELLS = 60_000_000  # in one elimination, over all actions
Scope = tuple[int, ...]  # components by number, ascending


class _Linear(NamedTuple):
    """A term that is linear in some of the weights."""

    scope: Scope
    entries: Array  # forms × cells of the scope × weights
    form: Array  # by action; a single one if the action does not matter
    weights: slice


class Errors(NamedTuple):
    """What some weights give. An error is `rewards` + `slopes` @ weights at its state."""

    ceiling: float
    errors: Array  # by action: the largest
    rewards: Array
    slopes: Array
    lowest: Array  # the features of the state with the least value


class LocalFeatures:
    def __init__(
        self, tables: RuleTables, criterion: Criterion, windows: Sequence[Window], budget: Budget
    ) -> None:
        self._tables, self._criterion = tables, criterion
        self._sizes = [tables.size(var) for var in tables.state]
        self._number = {var: k for k, var in enumerate(tables.state)}
        self._order = {var: k for k, var in enumerate(tables.conditionals)}
        self._now: list[_Linear] = []
        self._next: list[_Linear] = []
        self._longest_product = 0
        self.start = np.zeros(max((window.weights.stop for window in windows), default=0))
        for window in windows:
            budget.spend(500 + self._tables.actions * 2)
            scope = tuple(sorted(window.components))
            if math.prod(self._sizes[k] for k in scope) ** 2 > _MAX_TABLE:
                raise TooLarge("a component has too many values for local features")
            basis, wanted = window.basis(self._sizes), [tables.state[k] for k in scope]
            self._now.append(_Linear(scope, basis[None], np.zeros(1, int), window.weights))
            self._next.append(self._ahead(scope, basis, window.weights))
            chances = self._joint(tables.start_tables(wanted), [], wanted)[0]
            self.start[window.weights] += chances @ basis
        self._rewards: dict[Scope, Array] = {}
        for table, actions, _ in [*tables.terms, *tables.barred]:
            scope = tuple(sorted(map(self._number.__getitem__, table.axes)))
            entries = table.over([tables.state[k] for k in scope]).ravel()
            if scope not in self._rewards:
                budget.reserve(8 * tables.actions * len(entries))
                self._rewards[scope] = np.zeros((tables.actions, len(entries)))
            self._rewards[scope][actions] += entries
        every = [*self._rewards, *(term.scope for term in (*self._now, *self._next))]
        self._largest = MaxSum(every, self._sizes, _MAX_CELLS / tables.actions)
        self._least = MaxSum([term.scope for term in self._now], self._sizes, _MAX_CELLS)
        budget.reserve(24 * tables.actions * self._largest.cells)
        terms = len(every) + len(self._sizes) + len(self.start) + 2 * _MAX_TABLE
        self._error = 4 * ((self._longest_product + 1) * (tables.error + EPSILON) + terms * EPSILON)

    @property
    def steps(self) -> float:
        """How often the largest error counts, rounded up."""
        criterion = self._criterion
        if criterion.name is CriterionKind.AVERAGE:
            return 1.0
        if not criterion.leak:
            return float(criterion.horizon)
        if not criterion.horizon or criterion.discount == 0:
            return 1 / criterion.leak
        return -math.expm1(criterion.horizon * math.log1p(-criterion.leak)) / criterion.leak

    def _ahead(self, scope: Scope, basis: Array, weights: slice) -> _Linear:
        conditionals = self._tables.conditionals
        wanted = [next_value(self._tables.state[k].name) for k in scope]
        behind, given = list(wanted), set()
        for var in behind:
            for axis in sorted({axis for table in conditionals[var].tables for axis in table.axes}):
                if axis in self._number:
                    given.add(self._number[axis])
                elif axis not in behind:
                    behind.append(axis)
        behind.sort(key=self._order.__getitem__)
        parents = tuple(sorted(given))
        by_action = np.array([conditionals[var].of_action for var in behind]).T
        forms, form = np.unique(by_action, axis=0, return_inverse=True)
        entries = [
            self._joint(
                [conditionals[var].tables[k] for var, k in zip(behind, chosen, strict=True)],
                [self._tables.state[k] for k in parents],
                wanted,
            )
            @ basis
            for chosen in forms
        ]
        return _Linear(parents, self._criterion.discount * np.array(entries), form, weights)

    def _joint(
        self, parts: Sequence[RuleTable], given: Sequence[Var], wanted: Sequence[Var]
    ) -> Array:
        """Cells of `given` × cells of `wanted`: probabilities."""
        axes = [*given, *wanted, *(part.axes[-1] for part in parts if part.axes[-1] not in wanted)]
        shape = [self._tables.size(axis) for axis in axes]
        if math.prod(shape) > _MAX_TABLE or len(shape) > 30:
            raise TooLarge("a rule reads too much for local features")
        self._longest_product = max(self._longest_product, len(parts))
        joint = np.ones(shape)
        for part in parts:
            joint *= part.over(axes)
        cells = [math.prod(map(self._tables.size, group)) for group in (given, wanted)]
        return joint.reshape(*cells, -1).sum(axis=-1)

    def errors(self, weights: Array, budget: Budget) -> Errors:
        actions = self._tables.actions
        budget.spend(sum(25 + term.entries.size / 700 for term in (*self._now, *self._next)))
        now, ahead = (
            [(term.entries @ weights[term.weights])[term.form] for term in terms]
            for terms in (self._now, self._next)
        )
        lowered = [-term for term in now]
        errors, state = self._largest([*self._rewards.values(), *lowered, *ahead], actions, budget)
        depth, lowest = self._least(lowered, 1, budget)
        rewards = np.zeros(actions)
        for scope, entries in self._rewards.items():
            rewards += entries[np.arange(actions), self._cell(scope, state)]
        return Errors(
            ceiling=self._ceiling(weights, float(errors.max()), float(depth[0])),
            errors=errors,
            rewards=rewards,
            slopes=self._features(self._next, state) - self._features(self._now, state),
            lowest=self._features(self._now, lowest)[0],
        )

    def _cell(self, scope: Scope, state: Array) -> Array:
        cell = np.zeros(state.shape[1], int)
        for k in scope:
            cell = cell * self._sizes[k] + state[k]
        return cell

    def _features(self, terms: Sequence[_Linear], state: Array) -> Array:
        features = np.zeros((state.shape[1], len(self.start)))
        for term in terms:
            features[:, term.weights] += term.entries[term.form, self._cell(term.scope, state)]
        return features

    def _ceiling(self, weights: Array, largest: float, depth: float) -> float:
        """The values are the features' sum raised by `depth`, so that none is below 0."""
        size = sum(float(abs(weights[term.weights]).sum()) for term in self._now)
        size += sum(term.magnitude for term in self._tables.terms)
        slack = self._error * size + self._tables.reward_error + UNDERFLOW * (1 + size)
        if self._criterion.name is CriterionKind.AVERAGE:
            return largest + 2 * slack
        depth += slack
        error = largest - self._criterion.leak * depth + 2 * slack
        # An episode that ends early is spared the errors that are below 0.
        error = max(error, 0) if self._tables.can_end else error
        ceiling = float(self.start @ weights) + depth + slack + error * self.steps
        return ceiling + 64 * EPSILON * abs(error) * self.steps


class _Bucket(NamedTuple):
    component: int
    scope: Scope  # the component included
    inputs: list[int]  # terms, and after those the results of earlier buckets


class MaxSum:
    """The largest sum of local terms over all states, in many cases, by variable elimination.

    A term is an array of cases × its scope's values; one case stands for all.
    """

    def __init__(self, scopes: Sequence[Scope], sizes: Sequence[int], max_cells: float) -> None:
        self._scopes, self._sizes = list(scopes), sizes
        self._buckets: list[_Bucket] = []
        holding: list[set[int]] = [set() for _ in sizes]
        for term, scope in enumerate(scopes):
            for component in scope:
                holding[component].add(term)

        def joined(component: int) -> Scope:
            return tuple(sorted({component}.union(*(self._scopes[t] for t in holding[component]))))

        def cells(component: int) -> int:
            return math.prod(sizes[other] for other in joined(component))

        queue, done, self.cells = sorted((cells(k), k) for k in range(len(sizes))), set(), 0
        while queue:
            cost, component = heapq.heappop(queue)
            if component in done or cost != cells(component):
                continue
            self.cells += cost
            if self.cells > max_cells:
                raise TooLarge("the rules are too entangled for a ceiling")
            bucket = _Bucket(component, joined(component), sorted(holding[component]))
            rest = tuple(other for other in bucket.scope if other != component)
            self._buckets.append(bucket)
            self._scopes.append(rest)
            done.add(component)
            for other in rest:
                holding[other] = holding[other] - {*bucket.inputs} | {len(self._scopes) - 1}
                heapq.heappush(queue, (cells(other), other))

    def __call__(self, terms: Sequence[Array], cases: int, budget: Budget) -> tuple[Array, Array]:
        """Each case's largest sum, and components × cases: a state that has it."""
        arrays, choices = list(terms), []
        for component, scope, inputs in self._buckets:
            total = np.zeros([cases, *(self._sizes[other] for other in scope)])
            budget.spend(30 + 5 * len(inputs) + total.size * (len(inputs) + 10) / 250)
            for k in inputs:
                shape = [self._sizes[other] if other in self._scopes[k] else 1 for other in scope]
                total += arrays[k].reshape(-1, *shape)
            choices.append(total.argmax(axis=1 + scope.index(component)).astype(np.int32))
            arrays.append(total.max(axis=1 + scope.index(component)))
        largest, state = np.zeros(cases), np.zeros((len(self._sizes), cases), np.int32)
        for array, scope in zip(arrays, self._scopes, strict=True):
            if not scope:
                largest += array.ravel()
        for (component, scope, _), choice in zip(self._buckets[::-1], choices[::-1], strict=True):
            rest = (state[other] for other in scope if other != component)
            state[component] = choice[(np.arange(cases), *rest)]
        return largest, state
