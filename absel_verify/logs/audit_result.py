"""What `audit` returns. Fields with a default are those that a stored result may lack."""

from __future__ import annotations

from enum import StrEnum
from typing import ClassVar

from absel_verify.core.results import Outcome, Record, Result
from absel_verify.logs.data.summary import LogSummary
from absel_verify.model.factored_mdp import ModelSummary

# What a cell of a log holds.
Cell = bool | int | float | str | None


class AuditVerdict(StrEnum):
    REJECTED = "rejected"
    NOT_REJECTED = "not_rejected"


class TestKind(StrEnum):
    __test__ = False  # for pytest

    STRATA = "strata"
    REGRESSION = "regression"


class Doubt(StrEnum):
    """Why a log that does not reject an abstraction cannot clear it either."""

    FEW_ROWS = "too_few_rows"
    UNTESTED_ROWS = "untested_rows"
    NO_EXPLORATION = "no_exploration"
    ROUGH_DYNAMICS = "rough_dynamics"
    IDENTIFIERS = "identifiers"
    UNSURE_EFFECT = "unsure_effect"


class Fact(Record, frozen=True, kw_only=True):
    """`value` is None where the history does not reach that far back."""

    name: str
    steps_ago: int
    value: Cell


class ObservedFrequency(Record, frozen=True, kw_only=True):
    """How often the event followed, in `rows` rows."""

    rows: int
    frequency: float


class ViolationExample(Record, frozen=True, kw_only=True):
    """In `state` under `action`, `event` followed `history` more or less often than otherwise.

    The event is any of `outcomes` combinations of values, of which the commonest are listed.
    """

    state: dict[str, Cell]
    action: Cell
    event: tuple[dict[str, Cell], ...]
    outcomes: int
    history: tuple[Fact, ...]
    after_history: ObservedFrequency
    otherwise: ObservedFrequency

    @property
    def gap(self) -> float:
        return abs(self.after_history.frequency - self.otherwise.frequency)


class LoggedStep(Record, frozen=True, kw_only=True):
    """`row` counts the rows of the user's table from 1, and `offset` the steps from now."""

    row: int
    offset: int
    is_cause: bool
    values: dict[str, Cell]


class Lookalikes(Record, frozen=True, kw_only=True):
    """Two pieces of the log that look alike now. The column `past` differs on the steps that are
    marked as the cause, and `outcome` differs now, or one step ahead."""

    past: str
    outcome: str
    steps_ahead: int
    pieces: tuple[tuple[LoggedStep, ...], tuple[LoggedStep, ...]]


class OmittedFeature(Record, frozen=True, kw_only=True):
    """A dropped feature that predicts `target`. That alone is no violation."""

    feature: str
    target: str
    effect: float
    p_value: float
    predicts_reward: bool = False


class FramesTried(Record, frozen=True, kw_only=True):
    """The abstraction with `frames` frames. `conclusive` is as for the abstraction itself."""

    frames: int
    markov: AuditVerdict
    test: TestKind
    p_value: float
    effect: float
    effect_interval: tuple[float, float]
    conclusive: bool


class AuditedAbstraction(Record, frozen=True, kw_only=True):
    """`markov` is "rejected" or "not_rejected"; it follows `adjusted_p_value`.

    Under the strata test, `effect` is the mean total variation by which `predictor` moves the
    predicted probabilities of `target`, and `worst_effect` is the widest gap among `contexts`.
    Under the regression test it is the share of the variance of `target` that `predictor` explains.

    "Not rejected" is `conclusive` only if a violation of the size `ruled_out`, planted in this log,
    was found. If not, `doubt` says why, and `rows_needed` estimates the rows that would do. Each of
    the last `steps_back` steps was tried, which is the `whole_episode` if none is longer.
    `within_tolerance` is None without a tolerance, or if the log cannot tell.
    """

    name: str
    keep: tuple[str, ...]
    markov: AuditVerdict
    p_value: float
    adjusted_p_value: float
    effect: float
    effect_interval: tuple[float, float]
    predictor: str | None
    target: str | None
    within_tolerance: bool | None
    coverage: float
    rows_tested: int
    contexts: tuple[ViolationExample, ...]
    worth_adding: tuple[OmittedFeature, ...]
    confounded: bool
    confounders: tuple[str, ...]
    test: TestKind = TestKind.STRATA
    conclusive: bool = True
    ruled_out: float | None = None
    steps_back: int | None = None
    whole_episode: bool = False
    doubt: Doubt | None = None
    rows_needed: int | None = None
    worst_effect: float | None = None
    frames_needed: int | None = None
    by_frames: tuple[FramesTried, ...] = ()
    lookalikes: Lookalikes | None = None
    # What a stored result had cut into ranges.
    binned: tuple[str, ...] = ()

    @property
    def outcome(self) -> Outcome:
        """Without regard to a tolerance."""
        if self.markov is AuditVerdict.REJECTED:
            return Outcome.FAILED
        return Outcome.PASSED if self.conclusive and self.rows_tested else Outcome.UNDECIDED

    def __bool__(self) -> bool:
        raise TypeError('"not rejected" is no proof: compare .outcome with "passed"')


class AuditResult(Result, frozen=True, kw_only=True):
    """`alpha` is the level: the chance allowed of rejecting any abstraction that is Markov.

    `action_noise` is what was added to the actions of `policy`, if they gave too much away.
    """

    kind: ClassVar[str] = "audit"

    log: LogSummary
    model: ModelSummary | None
    simulated: bool
    method: str
    alpha: float
    depth: int
    tolerance: float | None
    seed: int
    abstractions: tuple[AuditedAbstraction, ...]
    floor: float | None = None
    frames: int = 1
    policy: str | None = None
    action_noise: float = 0.0

    @property
    def outcome(self) -> Outcome:
        return Outcome.worst(map(self.outcome_of, self.abstractions))

    def outcome_of(self, one: AuditedAbstraction) -> Outcome:
        """What one of the abstractions comes to, under the tolerance if there is one."""
        return one.outcome if self.tolerance is None else Outcome.of(one.within_tolerance)

    def __bool__(self) -> bool:
        raise TypeError('"not rejected" is no proof: compare .outcome with "passed"')
