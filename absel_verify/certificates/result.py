"""What `recheck` reports."""

from __future__ import annotations

from enum import StrEnum, auto
from typing import ClassVar, Literal

from msgspec import field

from absel_verify.core.results import Outcome, Record, Result
from absel_verify.model.factored_mdp import ModelSummary

Ends = tuple[float | None, float | None]
Advice = Literal["keep", "add_memory", "add_feature"]

# The loss that advice is against, unless the user gives another.
ADVICE_LIMIT = "5%"


class Claim(StrEnum):
    """A verdict that a certificate can show. It equals its word."""

    PROVED = auto()
    REFUTED = auto()


class Form(StrEnum):
    """How Coq is given a model. It equals its word."""

    RULES = auto()
    TABLES = auto()


class RecheckStatus(StrEnum):
    """It equals its word. Only a part of the check can be `not_run` or `outdated`."""

    ACCEPTED = auto()
    REFUSED = auto()
    UNDECIDED = auto()
    NOT_RUN = auto()
    OUTDATED = auto()


class CoqCheck(Record, frozen=True, kw_only=True):
    """Coq was given the model as `form`: all of it if `whole_model`, and else the components that
    matter. `states` is how many it went through, if any. `values` is its answer on those.
    `theorems` has the statement of each theorem that it proved, by name."""

    status: RecheckStatus
    reason: str
    states: int | None = None
    whole_model: bool | None = None
    form: Form | None = None
    values: RecheckStatus | None = None
    values_reason: str | None = None
    theorems: dict[str, str] = field(default_factory=dict)


class CertifiedValues(Record, frozen=True, kw_only=True):
    """The ranges are given only if they are accepted. `value_range` is of the best memoryless
    policy, and `loss_share` is the most that it loses, as a share of the optimum's size.
    `memory_range` and `memory_loss_range` are of the best agent with memory."""

    status: RecheckStatus
    reason: str
    optimal_range: Ends = (None, None)
    value_range: Ends = (None, None)
    loss_range: Ends = (None, None)
    loss_share: float | None = None
    memory_range: Ends = (None, None)
    memory_loss_range: Ends = (None, None)


class RecheckResult(Result, frozen=True, kw_only=True):
    """Whether a certificate shows its claim about a model.

    Attributes:
        status: "accepted", "refused", or "undecided" if a check could not finish or the model has
            new components.
        markov: The claim about `keep`. It holds only if the status is "accepted".
        advice: The advice that it was checked for, against the loss `max_loss`. It too holds only
            if the status is "accepted".
        spelled_out: The entries of `keep` that the certificate itself defines.
        same_model: Whether the certificate was written for this very model.
        new_components: The components and features that the certificate did not know.
        named_by_model: Whether `abstraction` names the same abstraction in the model.
        as_asked: Whether you stated an abstraction, and the certificate is about that one.
        values: The bounds on the optimum, the value and the loss, if the certificate has any.
    """

    kind: ClassVar[str] = "recheck"

    model: ModelSummary
    certificate: str | None
    status: RecheckStatus
    reason: str
    markov: Claim | None = None
    evidence: str | None = None
    abstraction: str | None = None
    keep: tuple[str, ...] | None = None
    spelled_out: tuple[str, ...] = ()
    same_model: bool | None = None
    coq: CoqCheck | None = None
    new_components: tuple[str, ...] = ()
    named_by_model: bool = False
    as_asked: bool = False
    advice: Advice | None = None
    max_loss: str | None = None
    values: CertifiedValues | None = None

    @property
    def outcome(self) -> Outcome:
        """Only what is accepted passes."""
        outcomes = {RecheckStatus.ACCEPTED: Outcome.PASSED, RecheckStatus.REFUSED: Outcome.FAILED}
        return outcomes.get(self.status, Outcome.UNDECIDED)

    def __bool__(self) -> bool:
        raise TypeError('a result is not true or false: test result.status == "accepted"')
