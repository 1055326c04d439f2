"""A flat MDP in sparse arrays of floats, whose numbers become exact only as they are read.

In the exact model a float of up to ten digits is that decimal, any other is the simplest fraction
within a relative 1e-12, and each row is rescaled to sum to 1.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import (
    ZERO,
    Distribution,
    Number,
    Probability,
    Value,
    from_decimal,
    probability,
    simplest_near,
)

Floats = NDArray[np.float64]
Integers = NDArray[np.integer]

# How far, relatively, `chance`, `reward` and `start` may be from the exact numbers: the rounding of
# the entry and of its row's sum, and a little for the float sum.
RELATIVE_ERROR = 2.1e-12

_MOST_REWARDS_TOLD = 10_000

_TYPED_DIGITS = 10


@functools.lru_cache(maxsize=2**18)
def as_meant(number: float) -> Number:
    """The exact number that a float stands for."""
    text = f"{number:.{_TYPED_DIGITS}g}"
    return from_decimal(text) if float(text) == number else simplest_near(number)


@functools.lru_cache(maxsize=2**18)
def _exact_chance(weight: float) -> Probability:
    return probability(as_meant(weight))


@dataclass(frozen=True, eq=False)
class TransitionKernel:
    """Row `state * n_actions + action` has the entries from `first_entry[row]` to the next row's.

    No row is empty, its next states ascend, and its weights are positive and sum to about 1.
    """

    first_entry: Integers  # by row, and one more
    next_state: Integers  # by entry
    weight: Floats  # by entry, as the user gave it
    reward: Floats  # by entry
    start_weight: Floats  # by state
    terminal: NDArray[np.bool_]  # by state
    available: NDArray[np.bool_]  # states × actions
    meant: Mapping[float, Number] = field(default_factory=dict)  # where `as_meant` would be wrong

    def __getstate__(self) -> dict[str, object]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @property
    def n_states(self) -> int:
        return self.available.shape[0]

    @property
    def n_actions(self) -> int:
        return self.available.shape[1]

    @cached_property
    def chance(self) -> Floats:
        """By entry: the weights, rescaled as the exact ones are."""
        totals = np.add.reduceat(self.weight, self.first_entry[:-1], dtype=np.longdouble)
        return self.weight / np.repeat(totals.astype(float), np.diff(self.first_entry))

    @cached_property
    def start(self) -> Floats:
        return self.start_weight / self.start_weight.sum()

    @cached_property
    def reward_reads_next_state(self) -> bool:
        first = np.repeat(self.reward[self.first_entry[:-1]], np.diff(self.first_entry))
        return bool((first != self.reward).any())

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for part in fields(self)[:-1]:
            array = getattr(self, part.name)
            digest.update(array.astype("<f8" if array.dtype.kind == "f" else "<i8").tobytes())
        for pair in sorted(self.meant.items()):
            digest.update(repr(pair).encode())
        return digest.hexdigest()

    def exact(self, number: float) -> Number:
        """What one of its floats stands for."""
        return self.meant.get(number) or as_meant(number)

    def reachable(self) -> Integers:
        """The states in which an action may have to be chosen, ascending."""
        from scipy import sparse
        from scipy.sparse import csgraph

        count, starts = self.n_states, np.flatnonzero(self.start_weight)
        lengths = np.diff(self.first_entry)
        counted = np.repeat(self.available.ravel(), lengths) & ~self.terminal[self.next_state]
        bounds = np.append(0, np.cumsum(counted))[self.first_entry[:: self.n_actions]]
        targets = np.append(self.next_state[counted], starts)
        arcs = np.ones(len(targets)), targets, np.append(bounds, len(targets))
        graph = sparse.csr_array(arcs, shape=(count + 1, count + 1))
        return np.sort(csgraph.breadth_first_order(graph, count, return_predecessors=False))[:-1]

    def distribution(self, outcomes: Integers, weights: Floats) -> Distribution:
        chances = [
            probability(self.meant[weight]) if weight in self.meant else _exact_chance(weight)
            for weight in weights.tolist()
        ]
        if (total := sum(chances, ZERO)) != 1:
            chances = [chance / total for chance in chances]
        return dict(zip(outcomes.tolist(), chances, strict=True))

    def entries(self, state: int, action: int) -> slice:
        row = state * self.n_actions + action
        return slice(*self.first_entry[row : row + 2].tolist())

    def row(self, state: int, action: int) -> list[tuple[Number, int, Probability]]:
        """The exact outcomes of the action at that position: reward, next state and chance."""
        entries = self.entries(state, action)
        chances = self.distribution(self.next_state[entries], self.weight[entries]).items()
        rewards = map(self.exact, self.reward[entries].tolist())
        return [(reward, *outcome) for reward, outcome in zip(rewards, chances, strict=True)]

    def exact_start(self) -> Distribution:
        states = np.flatnonzero(self.start_weight)
        return self.distribution(states, self.start_weight[states])


class _KernelLookup(ops.Lookup):
    def __init__(self, kernel: TransitionKernel, actions: Sequence[Value]) -> None:
        self.kernel, self.actions = kernel, actions
        self._position = {action: k for k, action in enumerate(actions)}

    @property
    def digest(self) -> str:
        return self.kernel.digest

    @property
    def size(self) -> int:
        return len(self.kernel.weight)

    def _entries(self, state: int, action: Value) -> slice:
        return self.kernel.entries(state, self._position[action])

    def cases(self) -> Iterator[tuple[Value, ...]]:
        return ((s, action) for s in range(self.kernel.n_states) for action in self.actions)


class StartLookup(_KernelLookup):
    def __call__(self) -> Distribution:
        return self.kernel.exact_start()

    def outcomes(self) -> frozenset[Value]:
        return frozenset(np.flatnonzero(self.kernel.start_weight).tolist())

    def cases(self) -> Iterator[tuple[Value, ...]]:
        yield ()


class NextStateLookup(_KernelLookup):
    def __call__(self, state: int, action: Value) -> Distribution:
        entries = self._entries(state, action)
        return self.kernel.distribution(
            self.kernel.next_state[entries], self.kernel.weight[entries]
        )

    def outcomes(self) -> frozenset[Value]:
        return frozenset(np.flatnonzero(np.bincount(self.kernel.next_state)).tolist())


class RewardLookup(_KernelLookup):
    """It takes the next state only if some reward depends on it. What cannot happen pays 0."""

    def __call__(self, state: int, action: Value, following: int | None = None) -> Number:
        kernel, entries = self.kernel, self._entries(state, action)
        entry = entries.start
        if following is not None:
            entry += int(kernel.next_state[entries].searchsorted(following))
            if entry == entries.stop or kernel.next_state[entry] != following:
                return 0
        return kernel.exact(float(kernel.reward[entry]))

    def outcomes(self) -> frozenset[Value] | None:
        rewards = np.unique(self.kernel.reward).tolist()
        rewards += [0.0] * self.kernel.reward_reads_next_state
        is_few = len(rewards) <= _MOST_REWARDS_TOLD
        return frozenset(map(self.kernel.exact, rewards)) if is_few else None

    def cases(self) -> Iterator[tuple[Value, ...]]:
        if not self.kernel.reward_reads_next_state:
            yield from super().cases()
            return
        for case in super().cases():
            entries = self._entries(*case)
            paid = self.kernel.next_state[entries][self.kernel.reward[entries] != 0]
            yield from ((*case, following) for following in paid.tolist())
