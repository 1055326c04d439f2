"""A value or a loss as results give it: a figure, a range that holds, and a status."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from fractions import Fraction
from typing import TYPE_CHECKING

from absel_verify.core.budget import Budget
from absel_verify.solvers.ranges import UNKNOWN, WIDE, Range

if TYPE_CHECKING:
    from absel_verify.analysis.values.found_policy import FoundPolicy
    from absel_verify.solvers.sampled.results import ValueEstimate
    from absel_verify.solvers.solution import Solution

_NOT_NEGATIVE = Range(0.0, math.inf)


class ValueStatus(StrEnum):
    """Whether there is a figure, and why not. It equals its word."""

    COMPUTED = auto()
    UNBOUNDED_ABOVE = auto()
    UNBOUNDED_BELOW = auto()
    NO_POLICY = auto()
    NOT_COMPUTED = auto()
    NOT_ASKED_FOR = auto()


_REASONS = {
    ValueStatus.UNBOUNDED_ABOVE: (
        "unbounded above: reward can be collected for ever without the episode ending"
    ),
    ValueStatus.UNBOUNDED_BELOW: (
        "unbounded below: costs can go on for ever without the episode ending"
    ),
    ValueStatus.NO_POLICY: (
        "no policy sees only this: each gets to a state where its action is not available"
    ),
    ValueStatus.NOT_ASKED_FOR: "not asked for",
}


@dataclass(frozen=True, eq=False)
class Value:
    """What one policy earns, and how much more an agent of its kind might.

    `ceiling` is None where no such agent earns more. `estimate` has intervals from simulation,
    which never narrow the range. `exactly` does the work again in rationals.
    """

    status: ValueStatus
    number: float | None = None  # infinite if the value is unbounded
    earned: Range = UNKNOWN
    ceiling: float | None = None
    exact: Fraction | None = None
    obstacle: str = ""
    estimate: ValueEstimate | None = None
    policy: FoundPolicy | None = field(default=None, repr=False)
    exactly: Callable[[Budget], Value] | None = field(default=None, repr=False)

    @staticmethod
    def of(solution: Solution) -> Value:
        if math.isnan(solution.value):
            missing = Value.not_computed("it is beyond floating point")
            return replace(missing, earned=solution.range)
        status = {math.inf: ValueStatus.UNBOUNDED_ABOVE, -math.inf: ValueStatus.UNBOUNDED_BELOW}
        return Value(
            status=status.get(solution.value, ValueStatus.COMPUTED),
            number=solution.value,
            earned=solution.range,
            exact=solution.exact,
        )

    @staticmethod
    def not_computed(obstacle: object) -> Value:
        return Value(ValueStatus.NOT_COMPUTED, obstacle=str(obstacle))

    @property
    def range(self) -> Range:
        """It holds the best that an agent of this kind can earn."""
        if self.ceiling is None:
            return self.earned
        return Range(self.earned.low, max(self.ceiling, self.earned.low))

    def capped(self, ceiling: float) -> Value:
        """With the knowledge that no agent of this kind earns more than `ceiling`."""
        if self.ceiling is not None:
            ceiling = min(ceiling, self.ceiling)
            return replace(self, ceiling=ceiling, earned=self.earned & Range(-math.inf, ceiling))
        return replace(self, earned=self.earned & Range(-math.inf, ceiling))

    @property
    def merit(self) -> tuple[bool, float, float, bool, bool]:
        """Of two tries at one value, the one with more merit is kept."""
        return (
            self.number is not None,
            self.earned.low,
            -math.inf if self.number is None else self.number,
            self.status == ValueStatus.NO_POLICY,
            self.status != ValueStatus.NOT_ASKED_FOR,
        )

    @property
    def finite(self) -> float | None:
        if self.number is None or not math.isfinite(self.number):
            return None
        return _shortened(self.number, self.earned, 13)

    @property
    def reason(self) -> str | None:
        if self.status == ValueStatus.NOT_COMPUTED:
            return f"not computed: {self.obstacle}"
        return _REASONS.get(self.status)


@dataclass(frozen=True)
class Loss:
    """`number` and `of_policy` are for the policy in hand, and `range` for the best of its kind.

    `exact` is the policy's loss as a rational, where that is known.
    """

    number: float | None
    range: Range
    of_policy: Range
    exact: Fraction | None = None
    is_least: bool = True  # no policy of its kind loses less

    @staticmethod
    def between(optimum: Value, value: Value) -> Loss:
        exact = None
        if optimum.exact is not None and value.exact is not None:
            of_policy = Range.around(exact := optimum.exact - value.exact)
        else:
            of_policy = (optimum.range - value.earned) & _NOT_NEGATIVE
        is_least = value.ceiling is None or exact == 0
        least = of_policy if is_least else (optimum.range - value.range) & _NOT_NEGATIVE
        return Loss(
            number=_figure(optimum, value, of_policy),
            range=Range(min(least.low, of_policy.high), of_policy.high),
            of_policy=of_policy,
            exact=exact,
            is_least=is_least,
        )

    @staticmethod
    def within(bounds: Range) -> Loss:
        """With no policy in hand."""
        return Loss(None, bounds, bounds)

    @property
    def finite(self) -> float | None:
        return None if self.number == math.inf else self.number


NOT_ASKED_FOR = Value(ValueStatus.NOT_ASKED_FOR)
NO_LOSS = Loss(0.0, Range(0.0, 0.0), Range(0.0, 0.0), Fraction(0))


def _figure(optimum: Value, value: Value, bounds: Range) -> float | None:
    """It is 0 where two narrow ranges cannot tell the values apart."""
    if optimum.number is None or value.number is None:
        return None
    if math.isnan(difference := optimum.number - value.number):
        return None
    if bounds.low == 0 and optimum.earned.is_within(WIDE) and value.earned.is_within(WIDE):
        return 0.0
    if difference <= 0 < bounds.high:  # wide ranges that overlap do not show a loss of 0
        return bounds.high if bounds.high < math.inf else None
    return _shortened(difference, bounds, 11)


def _shortened(number: float, bounds: Range, digits: int) -> float:
    """`number` without the digits that are only rounding, but inside its range."""
    number = bounds.nearest(number)
    tidy = (float(f"{number:.{count}g}") for count in range(digits, 18))
    return next(figure for figure in tidy if bounds.low <= figure <= bounds.high) + 0.0
