"""What `audit` returns."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from absel_verify.core.results import UntypedResult
from absel_verify.logs.data.log import LogSummary
from absel_verify.logs.independence.findings import OmittedFeature, TestKind, ViolationExample
from absel_verify.model.factored_mdp import ModelSummary


class AuditVerdict(StrEnum):
    REJECTED = "rejected"
    NOT_REJECTED = "not_rejected"


@dataclass(frozen=True)
class FramesTried:
    """The abstraction with `frames` frames. `conclusive` is as for the abstraction itself."""

    frames: int
    markov: AuditVerdict
    test: TestKind
    p_value: float
    effect: float
    effect_interval: tuple[float, float]
    conclusive: bool


@dataclass(frozen=True)
class AuditedAbstraction:
    """`markov` is "rejected" or "not_rejected"; it follows `adjusted_p_value`.

    Under the strata test, `effect` is the mean total variation by which `predictor` moves the
    predicted probabilities of `target`, and `worst_effect` is the widest gap among `contexts`.
    Under the regression test it is the share of the variance of `target` that `predictor` explains.
    `coverage` is the share of rows that could be tested. "Not rejected" is `conclusive` only if
    that is most of them, and no large effect was seen. `within_tolerance` is None without a
    tolerance, or if the log cannot tell.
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
    binned: tuple[str, ...]
    contexts: tuple[ViolationExample, ...]
    worth_adding: tuple[OmittedFeature, ...]
    confounded: bool
    confounders: tuple[str, ...]
    test: TestKind = TestKind.STRATA
    conclusive: bool = True
    worst_effect: float | None = None
    frames_needed: int | None = None
    by_frames: tuple[FramesTried, ...] = ()
    placebo_distance: float | None = None

    def __bool__(self) -> bool:
        raise TypeError('"not rejected" is no proof: compare .markov with "rejected"')


@dataclass(frozen=True)
class AuditResult(UntypedResult):
    """`alpha` is the level: the chance allowed of rejecting any abstraction that is Markov."""

    kind: ClassVar[str] = "audit"

    log: LogSummary
    model: ModelSummary | None
    simulated: bool
    method: str
    alpha: float
    depth: int
    bins: int | None
    tolerance: float | None
    seed: int
    abstractions: tuple[AuditedAbstraction, ...]
    floor: float | None = None
    frames: int = 1
    policy: str | None = None

    def __bool__(self) -> bool:
        raise TypeError('"not rejected" is no proof: compare each .markov with "rejected"')
