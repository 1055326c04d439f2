"""How much value a user is willing to lose."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum, auto
from fractions import Fraction

from absel_verify.analysis.values.valuation import Loss, Valuation
from absel_verify.core.errors import InputError


class Gate(StrEnum):
    """What the range of a loss shows about a limit. It equals its word."""

    WITHIN = auto()
    EXCEEDED = auto()
    NOT_SHOWN = auto()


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

    def judge(self, loss: Loss, optimum: Valuation) -> Gate:
        """It passes only if all of the loss's range is within the limit."""
        least, most = self._limits(optimum)
        if (loss.range.high if loss.exact is None else loss.exact) <= least:
            return Gate.WITHIN
        lowest = loss.exact if loss.exact is not None and loss.is_least else loss.range.low
        return Gate.EXCEEDED if lowest > most or lowest == math.inf else Gate.NOT_SHOWN

    def admits(self, loss: Loss, optimum: Valuation) -> bool | None:
        """Whether it passes. None if there is no bound to hold against the limit."""
        if (gate := self.judge(loss, optimum)) != Gate.NOT_SHOWN:
            return gate == Gate.WITHIN
        if loss.number == math.inf:
            return False
        return False if max(loss.range.high, self._limits(optimum)[1]) < math.inf else None

    def _limits(self, optimum: Valuation) -> tuple[Fraction | float, Fraction | float]:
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
