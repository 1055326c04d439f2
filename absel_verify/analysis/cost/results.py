"""What `cost` reports. docs/cost.md describes each field."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import TYPE_CHECKING, ClassVar

from absel_verify.analysis.values.max_loss import Gate, MaxLoss
from absel_verify.analysis.values.valuation import ValueStatus
from absel_verify.core.errors import near_name
from absel_verify.core.results import UntypedResult
from absel_verify.markov.decision import Verdict
from absel_verify.model.factored_mdp import CriterionKind, ModelSummary
from absel_verify.solvers.ranges import Ends

if TYPE_CHECKING:
    from absel_verify.analysis.values.estimates import OptimalEstimate, ValueEstimate


class Advice(StrEnum):
    """What it takes to bring the loss within the limit. It equals its word."""

    KEEP = auto()
    ADD_MEMORY = auto()
    ADD_FEATURE = auto()
    UNDECIDED = auto()


@dataclass(frozen=True)
class WithMemory:
    """The best agent that reads all abstract states and actions so far."""

    value_range: Ends
    loss_range: Ends


@dataclass(frozen=True)
class LearnerOutcome:
    """A learner that takes the abstraction for Markov. A figure that is not finite is None."""

    believes: float | None
    earns: float | None
    loss_range: Ends
    believes_status: ValueStatus
    earns_status: ValueStatus
    sees_available_actions: bool  # and look-alike states differ in them


@dataclass(frozen=True)
class Remedy:
    """The memoryless agent once it also sees the entries in `add`.

    Those are `components`, and then the earlier values that make up `frames` frames.
    """

    add: tuple[str, ...]
    components: tuple[str, ...]
    frames: int
    markov: Verdict
    log10_states: float
    states_added: int | None
    value: float | None
    value_range: Ends
    loss_range: Ends
    is_enough: bool
    recommended: bool = False


@dataclass(frozen=True)
class LeftOut:
    """A remedy that did not fit the budget."""

    components: tuple[str, ...]
    frames: int


@dataclass(frozen=True)
class AbstractionCost:
    """One abstraction. The fields up to `estimate` are as in `check`, for the memoryless agent."""

    name: str
    keep: tuple[str, ...]
    markov: Verdict
    log10_states: float
    value: float | None
    value_loss: float | None
    value_reason: str | None
    value_status: ValueStatus
    value_range: Ends
    loss_range: Ends
    within_max_loss: bool | None
    max_loss_outcome: Gate | None
    policy: str | None
    estimate: ValueEstimate | None
    with_memory: WithMemory
    learned: LearnerOutcome | None
    remedies: tuple[Remedy, ...]
    remedies_left_out: tuple[LeftOut, ...]
    advice: Advice

    def __bool__(self) -> bool:
        raise TypeError('a result is not true or false: test result.advice == "keep"')


@dataclass(frozen=True)
class CostResult(UntypedResult):
    """What `cost` found. `result["name"]` gives the abstraction of that name.

    Attributes:
        max_loss: The limit that was asked for, if any.
        advice_limit: The limit that the advice is against: that one, or else 5%.
        behaviour: The name of the policy that gave the learner its data; None for uniform play.
        abstractions: For each, the ranges without memory and with it, what a learner gets, the
            remedies and the advice.
    """

    kind: ClassVar[str] = "cost"

    model: ModelSummary
    seed: int
    criterion: CriterionKind
    optimal_value: float | None
    optimal_value_reason: str | None
    optimal_range: Ends
    optimal_estimate: OptimalEstimate | None
    max_loss: MaxLoss | None
    advice_limit: MaxLoss
    behaviour: str | None
    epsilon: float
    abstractions: tuple[AbstractionCost, ...]

    def __getitem__(self, name: str) -> AbstractionCost:
        for result in self.abstractions:
            if result.name == name:
                return result
        raise KeyError(f"{name!r}. {near_name(name, (a.name for a in self.abstractions))}")

    def __bool__(self) -> bool:
        raise TypeError('a result is not true or false: test result["name"].advice == "keep"')
