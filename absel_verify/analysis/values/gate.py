"""How much value a user is willing to lose, and what a loss shows about that limit."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum, auto
from fractions import Fraction

from absel_verify.analysis.values.value import Loss, Value
from absel_verify.core.errors import InputError


class Gate(StrEnum):
    """What the range of a loss shows about a limit. It equals its word."""

    WITHIN = auto()
    EXCEEDED = auto()
    NOT_SHOWN = auto()


class Advice(StrEnum):
    """What it takes to bring the loss within the limit. It equals its word."""

    KEEP = auto()
    ADD_MEMORY = auto()
    ADD_FEATURE = auto()
    UNDECIDED = auto()


def advise(memoryless: Gate, with_memory: Gate) -> Advice:
    if memoryless == Gate.WITHIN:
        return Advice.KEEP
    if with_memory == Gate.WITHIN:
        return Advice.ADD_MEMORY
    return Advice.ADD_FEATURE if with_memory == Gate.EXCEEDED else Advice.UNDECIDED


@dataclass(frozen=True)
class MaxLoss:
    """An amount of value, or a percentage of the size of the optimum."""

    amount: float
    percent: bool

    @staticmethod
    def parse(given: float | str | None) -> MaxLoss | None:
        if given is None:
            return None
        text = str(given).strip()
        try:
            amount = float(text.removesuffix("%"))
        except ValueError:
            amount = math.nan
        if not 0 <= amount < math.inf:
            raise InputError(f"'{text}' is not a loss", "Give a number such as 0.5, or 5%.")
        return MaxLoss(amount, text.endswith("%"))

    def judge(self, loss: Loss, optimum: Value) -> Gate:
        """It passes only if all of the loss's range is within the limit."""
        least, most = self._limits(optimum)
        if (loss.range.high if loss.exact is None else loss.exact) <= least:
            return Gate.WITHIN
        lowest = loss.exact if loss.exact is not None and loss.is_least else loss.range.low
        return Gate.EXCEEDED if lowest > most or lowest == math.inf else Gate.NOT_SHOWN

    def least_value(self, optimum: float) -> float:
        """The lowest value whose loss is within the limit, up to rounding."""
        return optimum - self.amount * (abs(optimum) / 100 if self.percent else 1)

    def __str__(self) -> str:
        return f"{self.amount:g}{'%' * self.percent}"

    def _limits(self, optimum: Value) -> tuple[Fraction | float, Fraction | float]:
        """The limit as an amount, which for a percentage is known only as well as the optimum."""
        amount = Fraction(repr(self.amount))
        if not self.percent or not amount:
            return amount, amount
        if optimum.exact is not None:
            return (amount * abs(optimum.exact) / 100,) * 2
        low, high = optimum.range
        least, most = max(low, -high, 0.0), max(-low, high)
        return (
            amount * Fraction(least) / 100 if least < math.inf else 0.0,
            amount * Fraction(most) / 100 if most < math.inf else math.inf,
        )


# What advice is against, unless the user gives a limit.
ADVICE_LIMIT = MaxLoss(5.0, percent=True)
