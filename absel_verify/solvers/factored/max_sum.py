"""The largest sum of local terms over all states, in many cases, by variable elimination."""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.flat.sparse import Array

Scope = tuple[int, ...]  # components by number, ascending


class _Bucket(NamedTuple):
    component: int
    scope: Scope  # the component included
    inputs: list[int]  # terms, and after those the results of earlier buckets


class MaxSum:
    """A term is an array of cases × its scope's values; one case stands for all."""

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
