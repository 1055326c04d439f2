"""What `check`, `suggest` and `evaluate` report. docs/values.md describes the figures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, ClassVar, Protocol, Self, TypeVar, cast

from msgspec import Meta

from absel_verify.analysis.off_policy.results import OffPolicy
from absel_verify.analysis.values.gate import Gate, MaxLoss
from absel_verify.analysis.values.value import ValueStatus
from absel_verify.core.budget import StoppedBy
from absel_verify.core.errors import near_name
from absel_verify.core.results import Document, Outcome, Record, Result
from absel_verify.markov.decision import Method, Verdict
from absel_verify.markov.quotient.results import ClusterSplit, Quotient
from absel_verify.markov.witness import Witness
from absel_verify.model.factored_mdp import CriterionKind, ModelSummary
from absel_verify.model.graph.summary import NetworkNode
from absel_verify.solvers.ranges import Ends
from absel_verify.solvers.sampled.results import OptimalEstimate, ValueEstimate

Log10 = Annotated[float, Meta(ge=0)]

_OUTCOMES = {
    Verdict.PROVED: Outcome.PASSED,
    Verdict.REFUTED: Outcome.FAILED,
    Verdict.UNKNOWN: Outcome.UNDECIDED,
}


class Valued(Record, frozen=True, kw_only=True):
    """The memoryless agent's figures."""

    value: float | None
    value_loss: float | None
    value_reason: str | None
    value_status: ValueStatus
    value_range: Ends
    loss_range: Ends
    max_loss_outcome: Gate | None
    estimate: ValueEstimate | None = None


class AbstractionResult(Valued, frozen=True, kw_only=True):
    """The verdict on one abstraction. The fields that begin with `mend` are its refinements."""

    name: str
    keep: tuple[str, ...]
    markov: Verdict
    method: Method
    reason: str
    bisimulation: bool | None
    log10_states: Log10
    witness: Witness | None
    first_step_only: bool = False
    mend: tuple[str, ...] | None = None
    mend_is_fewest: bool | None = None
    mend_frames: int | None = None
    mend_memory: tuple[str, ...] | None = None
    split: ClusterSplit | None = None
    certificate: str | None = None
    policy: str | None = None

    def __bool__(self) -> bool:
        raise TypeError('a result is not true or false: test result.markov == "proved"')


class StudyResult(Result, frozen=True, kw_only=True):
    """The model and its optimum. `doubt` says why what holds for the model did not pass."""

    model: ModelSummary
    criterion: CriterionKind
    optimal_value: float | None
    optimal_value_reason: str | None
    optimal_range: Ends = (None, None)
    optimal_estimate: OptimalEstimate | None = None
    no_estimate_reason: str | None = None
    random_play_value: float | None = None
    max_loss: MaxLoss | None = None
    doubt: str | None = None
    stopped_by: StoppedBy | None = None

    def gate_outcome(self, one: Valued | EvaluateResult) -> Outcome:
        """A loss that is not shown to be within the limit fails, unless nothing bounds it."""
        if one.max_loss_outcome != Gate.NOT_SHOWN:
            return Outcome.of(one.max_loss_outcome == Gate.WITHIN)
        is_known = one.loss_range[1] is not None or one.value_status == ValueStatus.UNBOUNDED_BELOW
        return Outcome.FAILED if is_known and not self.doubt else Outcome.UNDECIDED

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        if "optimal_range" not in document:
            parts = {key: _with_ranges(part) for key, part in document.items()}
            document = cast(Document, _with_ranges(parts))
        return super().from_dict(document)


class CheckResult(StudyResult, frozen=True, kw_only=True):
    """`result["name"]` gives the verdict on the abstraction of that name."""

    kind: ClassVar[str] = "check"

    seed: int
    abstractions: Annotated[tuple[AbstractionResult, ...], Meta(min_length=1)]
    network: tuple[NetworkNode, ...]
    off_policy: OffPolicy | None

    @property
    def outcome(self) -> Outcome:
        return Outcome.worst(map(self.outcome_of, self.abstractions))

    def outcome_of(self, one: AbstractionResult) -> Outcome:
        """It follows the loss if there is a limit, and otherwise the verdict."""
        if self.max_loss:
            return self.gate_outcome(one)
        is_doubted = self.doubt and one.markov == Verdict.PROVED
        return Outcome.UNDECIDED if is_doubted else _OUTCOMES[one.markov]

    def __getitem__(self, name: str) -> AbstractionResult:
        return named(name, self.abstractions)

    def __bool__(self) -> bool:
        raise TypeError('a result is not true or false: test result["name"].markov == "proved"')


class EvaluateResult(StudyResult, frozen=True, kw_only=True):
    """What a policy table earns. The figures are as for an abstraction, but of this table."""

    kind: ClassVar[str] = "evaluate"

    policy: str
    keep: tuple[str, ...]
    value: float | None
    value_loss: float | None
    value_reason: str | None
    value_status: ValueStatus
    value_range: Ends
    loss_range: Ends
    max_loss_outcome: Gate | None
    estimate: ValueEstimate | None = None

    @property
    def outcome(self) -> Outcome:
        if self.max_loss:
            return self.gate_outcome(self)
        return Outcome.of(self.value_status != ValueStatus.NOT_COMPUTED or None)


class SuggestResult(StudyResult, frozen=True, kw_only=True):
    """`front` is the Pareto front: by size, each abstraction that earns more than all smaller ones.

    `exhaustive` is False if a better one may have been missed, and `search` says why.
    """

    kind: ClassVar[str] = "suggest"

    seed: int
    lossless: AbstractionResult | None
    lossless_markov: AbstractionResult | None
    smallest_markov: tuple[AbstractionResult, ...]
    front: tuple[AbstractionResult, ...]
    candidates: tuple[AbstractionResult, ...]
    tried: int
    exhaustive: bool
    search: str
    bisimulation: Quotient | None = None
    bisimulation_reason: str | None = None
    labels_file: str | None = None
    labels_wanted: bool = False

    @property
    def outcome(self) -> Outcome:
        is_open = (
            self.lossless_markov is None
            or any(one.markov == Verdict.UNKNOWN for one in self.front)
            or (self.labels_wanted and not self.labels_file)
        )
        return Outcome.UNDECIDED if is_open else Outcome.PASSED


class _Named(Protocol):
    @property
    def name(self) -> str: ...


N = TypeVar("N", bound=_Named)


def named(name: str, results: Sequence[N]) -> N:
    for result in results:
        if result.name == name:
            return result
    raise KeyError(f"{name!r}. {near_name(name, (one.name for one in results))}")


_STATUS_OF_WORDS = {
    "unbounded above": ValueStatus.UNBOUNDED_ABOVE,
    "unbounded below": ValueStatus.UNBOUNDED_BELOW,
    "no policy": ValueStatus.NO_POLICY,
    "not computed": ValueStatus.NOT_COMPUTED,
    "not asked": ValueStatus.NOT_ASKED_FOR,
}


def _with_ranges(part: object) -> object:
    """Figures as version 0.1 stored them, with the status, ranges and gate that they imply."""
    if isinstance(part, list):
        return list(map(_with_ranges, part))
    if not isinstance(part, dict) or "value_reason" not in part:
        return part
    reason, loss = str(part["value_reason"]), part.get("value_loss")
    statuses = (status for words, status in _STATUS_OF_WORDS.items() if reason.startswith(words))
    implied = {
        "value_status": next(statuses, ValueStatus.COMPUTED).value,
        "value_range": (None, None),
        "loss_range": (loss if part.get("markov", "proved") == "proved" else 0, loss),
        "max_loss_outcome": (Gate.WITHIN if part.get("within_max_loss") else Gate.NOT_SHOWN).value,
    }
    return implied | part
