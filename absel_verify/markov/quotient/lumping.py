"""Proving that the clusters of a flat model are a bisimulation, with few numbers made exact.

This is the first pass of the `complete` method, and its evidence is the same.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from typing import TypeVar

from absel_verify.core.budget import Budget
from absel_verify.markov.complete.belief_basis import (
    BasisProof,
    Predictions,
    state_predictions,
)
from absel_verify.markov.complete.linear_span import Vector
from absel_verify.markov.quotient.signatures import KernelSignatures
from absel_verify.markov.quotient.states import reachable_in
from absel_verify.model.expressions.numbers import ONE
from absel_verify.model.factored_mdp import State
from absel_verify.model.flat.exact import ENDED, POMDP
from absel_verify.model.transition_kernel import TransitionKernel

T = TypeVar("T")


def prove_lumpable(kernel: TransitionKernel, observed: POMDP, budget: Budget) -> BasisProof | None:
    """None if two reachable states in one cluster behave differently."""
    by_view: dict[State, list[int]] = defaultdict(list)
    budget.spend(3 * kernel.n_states + len(kernel.weight) // 20)
    for state in reachable_in(kernel).tolist():
        by_view[observed.view((state,))].append(state)
    clusters = list(by_view.values())
    block = {state: k for k, cluster in enumerate(clusters) for state in cluster} | {ENDED: ENDED}
    signatures = KernelSignatures(kernel, budget)
    if not all(len(cluster) == 1 or signatures.are_alike(cluster, block) for cluster in clusters):
        return None

    @cache
    def evidence() -> tuple[dict[int, list[Vector]], dict[int, Predictions]]:
        bases, table = {}, {}
        for cluster in clusters:
            numbers = [observed.dynamics.number((state,)) for state in cluster]
            seen = observed.observation_id[numbers[0]]
            bases[seen] = [{state: ONE} for state in numbers]
            table[seen] = state_predictions(observed, numbers[0], Budget())
        return bases, table

    bases, table = _Deferred(lambda: evidence()[0]), _Deferred(lambda: evidence()[1])
    return BasisProof(observed, bases, table, bisimulation=True, n_states=len(block) - 1)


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
