"""Proving that the clusters of a flat model are a bisimulation, with few numbers made exact.

This is the first pass of the `complete` method, and its evidence is the same.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cache, cached_property
from typing import TypeVar

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.markov.complete.belief_basis import BasisProof, Predictions, state_predictions
from absel_verify.markov.complete.linear_span import Vector
from absel_verify.markov.quotient.signatures import Signatures
from absel_verify.markov.workspace import Workspace
from absel_verify.model.expressions.numbers import ONE
from absel_verify.model.factored_mdp import Abstraction, State
from absel_verify.model.flat.batch_inference import Column

T = TypeVar("T")


def prove_lumpable(
    workspace: Workspace, abstraction: Abstraction, budget: Budget
) -> BasisProof | None:
    """None if two reachable states in one cluster behave differently."""
    kernel, observed = workspace.structure.original.kernel, workspace.observed(abstraction)
    assert kernel is not None
    budget.spend(3 * kernel.n_states + len(kernel.weight) // 20)
    states, numbers = kernel.reachable(), dict[State, int]()
    clusters = [numbers.setdefault(observed.view((s,)), len(numbers)) for s in states.tolist()]
    columns, blocks = [Column(states, range(kernel.n_states))], np.append(clusters, len(numbers))
    signatures = Signatures(workspace.structure, observed.dynamics.names, columns, len(states))
    expected: dict[int, Hashable] = {}
    for k, signature in signatures.in_doubt(blocks, signatures.twins(blocks, budget), budget):
        if expected.setdefault(clusters[k], signature) != signature:
            return None

    @cache
    def evidence() -> tuple[dict[int, list[Vector]], dict[int, Predictions]]:
        bases, table = defaultdict(list), {}
        for state in map(observed.dynamics.number, signatures.states):
            bases[seen := observed.observation_id[state]].append({state: ONE})
            if seen not in table:
                table[seen] = state_predictions(observed, state, Budget())
        return bases, table

    bases, table = _Deferred(lambda: evidence()[0]), _Deferred(lambda: evidence()[1])
    return BasisProof(observed, bases, table, bisimulation=True, n_states=len(states))


class _Deferred(Mapping[int, T]):
    """A mapping that is made when it is first read, which mostly only a certificate does."""

    def __init__(self, make: Callable[[], dict[int, T]]) -> None:
        self._make = make

    @cached_property
    def _made(self) -> dict[int, T]:
        return self._make()

    def __getitem__(self, key: int) -> T:
        return self._made[key]

    def __iter__(self) -> Iterator[int]:
        return iter(self._made)

    def __len__(self) -> int:
        return len(self._made)
