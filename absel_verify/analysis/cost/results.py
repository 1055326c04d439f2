"""What `cost` reports. docs/cost.md describes each field."""

from __future__ import annotations

from typing import Annotated, ClassVar

from msgspec import Meta

from absel_verify.analysis.results import Log10, StudyResult, Valued, named
from absel_verify.analysis.values.gate import Advice, MaxLoss
from absel_verify.analysis.values.value import ValueStatus
from absel_verify.core.results import Outcome, Record
from absel_verify.markov.decision import Verdict
from absel_verify.solvers.ranges import Ends


class WithMemory(Record, frozen=True, kw_only=True):
    """The best agent that reads all abstract states and actions so far."""

    value_range: Ends
    loss_range: Ends


class LearnerOutcome(Record, frozen=True, kw_only=True):
    """A learner that takes the abstraction for Markov. A figure that is not finite is None."""

    believes: float | None
    earns: float | None
    loss_range: Ends
    believes_status: ValueStatus
    earns_status: ValueStatus
    sees_available_actions: bool = False  # and look-alike states differ in them


class Addition(Record, frozen=True, kw_only=True):
    """More for an agent to see. The frames are of the abstraction with these components."""

    components: tuple[str, ...] = ()
    frames: int = 1


class Remedy(Addition, frozen=True, kw_only=True):
    """The memoryless agent once it also sees the entries in `add`.

    Those are `components`, and then the earlier values that make up `frames` frames.
    """

    add: tuple[str, ...]
    markov: Verdict
    log10_states: Log10
    states_added: int | None
    value: float | None
    value_range: Ends
    loss_range: Ends
    is_enough: bool
    recommended: bool = False


class AbstractionCost(Valued, frozen=True, kw_only=True):
    """One abstraction. Its figures are as in `check`, for the memoryless agent."""

    name: str
    keep: tuple[str, ...]
    markov: Verdict
    log10_states: Log10
    policy: str | None = None
    certificate: str | None = None
    with_memory: WithMemory
    learned: LearnerOutcome | None
    remedies: tuple[Remedy, ...]
    remedies_left_out: tuple[Addition, ...]
    advice: Advice

    def __bool__(self) -> bool:
        raise TypeError('a result is not true or false: test result.advice == "keep"')


class CostResult(StudyResult, frozen=True, kw_only=True):
    """What `cost` found. `result["name"]` gives the abstraction of that name.

    Attributes:
        max_loss: The limit that was asked for, if any.
        advice_limit: The limit that the advice is against: that one, or else 5%.
        behaviour: The name of the policy that gave the learner its data; None for uniform play.
        abstractions: For each, the ranges without memory and with it, what a learner gets, the
            remedies and the advice.
    """

    kind: ClassVar[str] = "cost"

    seed: int
    advice_limit: MaxLoss
    behaviour: str | None
    epsilon: float
    abstractions: Annotated[tuple[AbstractionCost, ...], Meta(min_length=1)]

    @property
    def outcome(self) -> Outcome:
        return Outcome.worst(map(self.outcome_of, self.abstractions))

    def outcome_of(self, one: AbstractionCost) -> Outcome:
        """Without a limit, advice is an answer and no failure."""
        if self.max_loss:
            return self.gate_outcome(one)
        return Outcome.UNDECIDED if one.advice == Advice.UNDECIDED else Outcome.PASSED

    def __getitem__(self, name: str) -> AbstractionCost:
        return named(name, self.abstractions)

    def __bool__(self) -> bool:
        raise TypeError('a result is not true or false: test result["name"].advice == "keep"')
