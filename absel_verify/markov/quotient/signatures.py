"""Which states behave alike with respect to a partition, in exact arithmetic.

A state's *signature* gives, for each available action, the distribution of the reward and the next
block. A partition is a bisimulation exactly when the states of each block have one signature.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.model.expressions.numbers import Probability
from absel_verify.model.factored_mdp import State
from absel_verify.model.flat.exact import ENDED, ExactMDP
from absel_verify.model.transition_kernel import TransitionKernel

Blocks = Mapping[int, int]  # each state's block; ENDED is its own


class Signatures:
    """States go by the numbers that `number` gives them."""

    def __init__(self, dynamics: ExactMDP, budget: Budget) -> None:
        self._dynamics, self._budget = dynamics, budget

    def number(self, state: State) -> int:
        return self._dynamics.number(state)

    def successors(self, state: int) -> Iterable[int]:
        moves = self._dynamics.moves(state, self._budget).values()
        return {following for outcomes in moves for _, following, _ in outcomes}

    def grouped(self, states: Sequence[int], block: Blocks) -> list[list[int]]:
        """`states`, by signature."""
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for state in states:
            groups[self._exact(state, block)].append(state)
        return list(groups.values())

    def _exact(self, state: int, block: Blocks) -> Hashable:
        moves = self._dynamics.moves(state, self._budget).items()
        return frozenset((action, self._merged(outcomes, block)) for action, outcomes in moves)

    def _merged(
        self, outcomes: Sequence[tuple[Hashable, int, Probability]], block: Blocks
    ) -> Hashable:
        self._budget.spend(3 + 2 * len(outcomes))
        chances: dict[Hashable, Probability] = {}
        for reward, following, chance in outcomes:
            key = reward, block[following]
            chances[key] = chances[key] + chance if key in chances else chance
        # A rational's text is in lowest terms, and far quicker to hash than the rational.
        return frozenset((key, str(chance)) for key, chance in chances.items())


class KernelSignatures(Signatures):
    """For a flat model. Rows that send the very same floats to the same blocks are the same exact
    rows, so numbers are made exact only for states whose floats differ."""

    def __init__(self, kernel: TransitionKernel, budget: Budget) -> None:
        self._kernel, self._budget = kernel, budget
        self._entered = np.where(kernel.terminal[kernel.next_state], ENDED, kernel.next_state)

    def number(self, state: State) -> int:
        return state[0]

    def successors(self, state: int) -> Iterable[int]:
        return {s for _, entries in self._rows(state) for s in self._entered[entries].tolist()}

    def grouped(self, states: Sequence[int], block: Blocks) -> list[list[int]]:
        twins = self._twins(states, block)
        if len(twins) == 1:
            return list(twins.values())
        groups = super().grouped(list(twins), block)
        return [[state for first in group for state in twins[first]] for group in groups]

    def are_alike(self, states: Sequence[int], block: Blocks) -> bool:
        """Whether `states` have one signature. It stops at the first row that differs."""
        first, actions = states[0], self._actions(states[0])
        known = {tuple(self._floats(first, block))}
        for other in states[1:]:
            if (floats := tuple(self._floats(other, block))) in known:
                continue
            if self._actions(other) != actions or any(
                self._exact_row(first, action, block) != self._exact_row(other, action, block)
                for action in actions
            ):
                return False
            known.add(floats)
        return True

    def _twins(self, states: Sequence[int], block: Blocks) -> dict[int, list[int]]:
        """The states that have the same floats, under the first of them."""
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for state in states:
            groups[tuple(self._floats(state, block))].append(state)
        return {group[0]: group for group in groups.values()}

    def _floats(self, state: int, block: Blocks) -> Iterator[Hashable]:
        for action, entries in self._rows(state):
            self._budget.spend(6 + (entries.stop - entries.start) // 2)
            blocks = map(block.__getitem__, self._entered[entries].tolist())
            rewards, weights = self._kernel.reward[entries], self._kernel.weight[entries]
            yield action, *sorted(zip(blocks, rewards.tolist(), weights.tolist(), strict=True))

    def _exact(self, state: int, block: Blocks) -> Hashable:
        return tuple((a, self._exact_row(state, a, block)) for a in self._actions(state))

    def _exact_row(self, state: int, action: int, block: Blocks) -> Hashable:
        ends = self._kernel.terminal
        row = self._kernel.row(state, action)
        self._budget.spend(6 * len(row))
        return self._merged([(r, ENDED if ends[s] else s, p) for r, s, p in row], block)

    def _actions(self, state: int) -> list[int]:
        return self._kernel.available[state].nonzero()[0].tolist()

    def _rows(self, state: int) -> Iterator[tuple[int, slice]]:
        return ((action, self._kernel.entries(state, action)) for action in self._actions(state))
