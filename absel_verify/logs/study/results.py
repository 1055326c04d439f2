"""What `classify`, `suggest` and `cost` report about a log. It is statistical, never a proof."""

from __future__ import annotations

from enum import StrEnum
from typing import ClassVar, Literal, TypeVar

from msgspec import field

from absel_verify.analysis.values.gate import Advice, Gate, MaxLoss
from absel_verify.core.budget import StoppedBy
from absel_verify.core.errors import InputError, near_name
from absel_verify.core.results import Outcome, Record, Result
from absel_verify.logs.audit_result import AuditedAbstraction, Cell
from absel_verify.logs.data.summary import LogSummary
from absel_verify.model.graph.summary import Relevance

Interval = tuple[float, float]
_Part = TypeVar("_Part")

CONFIDENCE = 0.95


class Lack(StrEnum):
    """Why a log cannot tell."""

    ROWS = "too_few_rows"
    REWARDS = "no_rewards"
    ACTIONS = "missing_action"
    EXPLORATION = "no_exploration"
    CONFOUNDED = "confounded"
    VARIATION = "little_variation"
    ENDS = "unknown_ends"
    EPISODES = "too_few_episodes"
    STATES = "too_many_states"


class Shortfall(Record, frozen=True, kw_only=True):
    """What the log lacks, and `about` which feature or outcome. `rows_needed` is an estimate."""

    lack: Lack
    about: str | None = None
    rows_needed: int | None = None


class FeatureType(Record, frozen=True, kw_only=True):
    """`effect` and `ruled_out` are shares of the variance of an outcome that matters.

    A relevant feature explains `effect` or more. For a redundant or empty one, effects of
    `ruled_out` would have been found. It is an exact function of `fixed_by`, if that names any.
    `independent` and `iid_noise` say that no dependence was found, and rule none out.
    """

    name: str
    relevance: Relevance
    reason: str
    effect: float | None = None
    ruled_out: float | None = None
    fixed_by: tuple[str, ...] = ()
    independent: bool = False
    iid_noise: bool = field(name="fresh", default=False)
    shortfall: Shortfall | None = None


class LogResult(Result, frozen=True, kw_only=True):
    subject: Literal["log"] = "log"
    log: LogSummary
    seed: int


class _Classified(LogResult, frozen=True, kw_only=True):
    tolerance: float
    components: tuple[FeatureType, ...]

    def __getitem__(self, name: str) -> FeatureType:
        return _named({one.name: one for one in self.components}, name, "feature")

    @property
    def undecided(self) -> list[str]:
        return [one.name for one in self.components if one.relevance is Relevance.UNDECIDED]


class LogClassifyResult(_Classified, frozen=True, kw_only=True):
    """What `classify` found in a log. `result[name]` is one feature's type.

    `keep` has the features that are relevant or undecided. Effects above `tolerance` have to be
    ruled out for any other.
    """

    kind: ClassVar[str] = "classify"

    keep: tuple[str, ...]

    @property
    def outcome(self) -> Outcome:
        return Outcome.UNDECIDED if self.undecided else Outcome.PASSED


class LogSuggestResult(_Classified, frozen=True, kw_only=True):
    """The features that a search of half the log kept, and their `audit` on the other half.

    It fails if `sufficient` is not Markov. `frames_needed` then says how many frames of it are.
    """

    kind: ClassVar[str] = "suggest"

    sufficient: tuple[str, ...]
    frames_needed: int | None
    audit: AuditedAbstraction
    audited_rows: int

    @property
    def outcome(self) -> Outcome:
        return Outcome.worst([self.audit.outcome, Outcome.of(not self.undecided or None)])


class Visits(Record, frozen=True, kw_only=True):
    """How many rows of the log take `action` in `state`."""

    state: dict[str, Cell]
    action: Cell
    rows: int


class LogCost(Record, frozen=True, kw_only=True):
    """`loss_interval` holds the loss of the best memoryless agent, and `with_memory_interval` that
    of the best agent with memory. They are None if the log supports none.

    `frames` are those that bring the loss within the limit, if memory is advised. The actions that
    were taken to be `unavailable` are left out of the optimum; all else that is unseen counts at
    its worst.
    """

    name: str
    keep: tuple[str, ...]
    loss_interval: Interval | None = None
    with_memory_interval: Interval | None = None
    optimum_interval: Interval | None = None
    confidence: float = CONFIDENCE
    max_loss_outcome: Gate = Gate.NOT_SHOWN
    advice: Advice = Advice.UNDECIDED
    frames: int | None = None
    log_more: tuple[Visits, ...] = ()
    unavailable: tuple[Visits, ...] = ()
    shortfall: Shortfall | None = None


class LogCostResult(LogResult, frozen=True, kw_only=True):
    """What `cost` found in a log. `result[name]` is one abstraction's part.

    `audit` is that of all features together, without whose pass nothing is decided. No action
    outside `actions` and no reward outside `reward_range` is allowed for.
    """

    kind: ClassVar[str] = "cost"

    discount: float
    horizon: int | None
    actions: tuple[Cell, ...]
    reward_range: Interval
    max_loss: MaxLoss | None
    advice_limit: MaxLoss
    audit: AuditedAbstraction
    abstractions: tuple[LogCost, ...]
    stopped_by: StoppedBy

    def __getitem__(self, name: str) -> LogCost:
        return _named({one.name: one for one in self.abstractions}, name, "abstraction")

    def outcome_of(self, one: LogCost) -> Outcome:
        """Without a limit of the user's, advice is an answer and no failure."""
        if not self.max_loss:
            return Outcome.of(one.advice != Advice.UNDECIDED or None)
        return Outcome.of({Gate.WITHIN: True, Gate.EXCEEDED: False}.get(one.max_loss_outcome))

    @property
    def outcome(self) -> Outcome:
        return Outcome.worst(map(self.outcome_of, self.abstractions))


def _named(known: dict[str, _Part], name: str, noun: str) -> _Part:
    if name not in known:
        raise InputError(f"there is no {noun} '{name}'", near_name(name, known))
    return known[name]
