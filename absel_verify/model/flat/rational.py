"""The numbers of a `SparseMDP` as rationals, for the small models that are solved exactly."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import NamedTuple

from flint import fmpq

from absel_verify.core.budget import Budget
from absel_verify.model.expressions.numbers import ONE, ZERO

RationalRow = dict[int, fmpq]


class RationalNumbers(NamedTuple):
    start: list[fmpq]  # by node
    weight: list[fmpq]  # by situation
    reward: list[fmpq]  # by pair
    moves: list[RationalRow]  # by pair: the probability of each next node

    def with_end(self) -> RationalNumbers:
        """With the last node added, which stays and pays nothing."""
        end = len(self.start)
        return RationalNumbers(
            [*self.start, ZERO],
            [*self.weight, ONE],
            [*self.reward, ZERO],
            [*self.moves, {end: ONE}],
        )

    def mixed(
        self, shares: Iterable[tuple[int, int, fmpq]], count: int
    ) -> tuple[list[fmpq], list[RationalRow]]:
        """The rewards and moves of `count` mixtures. A share is a mixture, a pair and a weight."""
        reward = [ZERO] * count
        moves: list[RationalRow] = [{} for _ in range(count)]
        for mixture, pair, share in shares:
            reward[mixture] += share * self.reward[pair]
            row = moves[mixture]
            for target, chance in self.moves[pair].items():
                row[target] = row.get(target, ZERO) + share * chance
        return reward, moves


RationalSource = Callable[[Budget], RationalNumbers]


def rational(number: float | Fraction) -> fmpq:
    return fmpq(*number.as_integer_ratio())


def remembered(source: RationalSource) -> RationalSource:
    """`source`, worked out once, by the first caller whose budget is enough."""
    found: list[RationalNumbers] = []

    def numbers(budget: Budget) -> RationalNumbers:
        if not found:
            found.append(source(budget))
        return found[0]

    return numbers
