"""What every test of the Markov property on a log takes and gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from absel_verify.core.defaults import DEFAULT_ALPHA, DEFAULT_DEPTH, DEFAULT_FLOOR
from absel_verify.logs.audit_result import Doubt, OmittedFeature, TestKind, ViolationExample

# Without a tolerance, a pass has to rule out effects of this size.
LARGEST_MISSED = 0.1


@dataclass(frozen=True)
class AuditSettings:
    """`abstractions` share `alpha`. A log is `explored` if noise was added to its actions."""

    alpha: float = DEFAULT_ALPHA
    depth: int = DEFAULT_DEPTH
    floor: float = DEFAULT_FLOOR
    seed: int = 0
    tolerance: float | None = None
    abstractions: int = 1
    explored: bool = False

    @property
    def level(self) -> float:
        """The p-value that rejects, whatever the other abstractions show."""
        return self.alpha / self.abstractions

    def size_to_rule_out(self, test: TestKind) -> float:
        if self.tolerance is not None:
            return self.tolerance
        return LARGEST_MISSED + (test is TestKind.REGRESSION) * max(0, self.floor - DEFAULT_FLOOR)


@dataclass(frozen=True)
class Effect:
    """How much a piece of history matters, from 0 to 1, and the interval of that."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Power:
    """The smallest planted effect that was found, and the rows that the wanted one would take."""

    ruled_out: float | None = None
    rows_needed: float | None = None
    doubt: Doubt | None = None


@dataclass(frozen=True)
class LogEvidence:
    """The case against the Markov property. The default is that of a log with nothing to test."""

    p_value: float = 1.0
    effect: Effect = Effect(0.0, 0.0, 1.0)
    predictor: str | None = None
    target: str | None = None
    rows_tested: int = 0
    contexts: tuple[ViolationExample, ...] = ()
    steps_back: int = 0


class MarkovTest(Protocol):
    """A test of one abstraction on one log."""

    kind: TestKind

    @property
    def testable_rows(self) -> int: ...

    @property
    def longest_history(self) -> int:
        """The most steps that come before any row, without a break."""

    def evidence(self) -> LogEvidence: ...

    def power(self, dropped: Sequence[str]) -> Power:
        """What `evidence` would have found, had it been there."""

    def needs_exploration(self, dropped: Sequence[str]) -> bool:
        """Whether the actions are so predictable that they may give away what is dropped."""

    def worth_adding(self, dropped: Sequence[str]) -> tuple[OmittedFeature, ...]:
        """The dropped features that predict the next state, reward or end, strongest first."""

    def confounders(self, dropped: Sequence[str]) -> tuple[str, ...]:
        """The dropped features that predict the action, beyond what a policy could remember."""
