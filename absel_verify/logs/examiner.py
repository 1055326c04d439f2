"""One abstraction on one log: which test suits it, what that finds, and the verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from absel_verify.core.delimited import find_column
from absel_verify.logs.audit_result import AuditedAbstraction, AuditVerdict, FramesTried
from absel_verify.logs.data.log import Log
from absel_verify.logs.features.discretization import Discretizer
from absel_verify.logs.features.observed import Feature, Observer
from absel_verify.logs.independence.by_strata import StrataTest
from absel_verify.logs.independence.findings import AuditSettings, LogEvidence, MarkovTest, TestKind
from absel_verify.model.factored_mdp import Abstraction

LEAST_COVERAGE = 0.5

# A regression that lands this far above the floor has not cleared the abstraction, however unsure.
_SUSPICIOUS_SHARE = 0.1


@dataclass(frozen=True)
class FramedAbstraction:
    """`asked` has `frames` frames, and the `searched` ones have 1, 2 and so on."""

    asked: Abstraction
    frames: int
    searched: tuple[Abstraction, ...]


class Examiner:
    def __init__(self, log: Log, bins: int | None, settings: AuditSettings) -> None:
        self.log, self.settings = log, settings
        self.observer, self.coding = Observer(log), Discretizer(log, bins)

    def examine_frames(self, task: FramedAbstraction) -> AuditedAbstraction:
        """The abstraction as asked for, and its searched forms until one is not rejected."""
        result, tried = self.examine(task.asked), []
        for count, framed in enumerate(task.searched, 1):
            found = result if count == task.frames else self.examine(framed, advise=False)
            tried.append(_as_frames(count, found))
            if found.markov is AuditVerdict.NOT_REJECTED:
                break
        return replace(result, by_frames=tuple(tried))

    def examine(self, abstraction: Abstraction, advise: bool = True) -> AuditedAbstraction:
        """The abstraction as if it were the only one. To `advise` is to try what it drops."""
        tests = self._tests(abstraction)
        test, evidence = self._strongest(tests)
        features = self.log.summary.features
        whole = {find_column(name, features) for name in abstraction.kept_components}
        dropped = [name for name in features if advise and name not in whole]
        confounders, effect = test.confounders(dropped), evidence.effect
        found = AuditedAbstraction(
            name=abstraction.name,
            keep=abstraction.keep,
            markov=AuditVerdict.NOT_REJECTED,
            p_value=evidence.p_value,
            adjusted_p_value=evidence.p_value,
            effect=effect.estimate,
            effect_interval=(effect.low, effect.high),
            predictor=evidence.predictor,
            target=evidence.target,
            within_tolerance=None,
            coverage=test.testable_rows / self.log.summary.rows,
            rows_tested=evidence.rows_tested,
            binned=test.binned,
            contexts=evidence.contexts,
            worth_adding=test.worth_adding(dropped),
            confounded=bool(confounders),
            confounders=confounders,
            test=test.kind,
            placebo_distance=evidence.placebo_distance,
        )
        return judged(found, found.p_value, self.settings)

    def _suits_strata(self, features: Mapping[str, Feature]) -> bool:
        """Whether nothing that it shows is real-valued, or else bins were asked for."""
        columns = (*(feature.values for feature in features.values()), *self.log.actions.values())
        return self.coding.bins is not None or not any(map(self.coding.is_real, columns))

    def _tests(self, abstraction: Abstraction) -> list[MarkovTest]:
        """The test that suits it. Sparse strata follow the regression, for the rows they cover."""
        features, strata = self.observer.features(abstraction), None
        if self._suits_strata(features):
            strata = StrataTest(self.coding, features, self.settings)
            if (
                self.coding.bins
                or strata.testable_rows >= LEAST_COVERAGE * strata.trace.usable.sum()
            ):
                return [strata]
        # scikit-learn takes a second to import.
        from absel_verify.logs.independence.by_regression import RegressionTest

        regression = RegressionTest(self.log, features, self.settings)
        if strata and regression.testable_rows <= strata.testable_rows:
            return [strata]
        return [regression, strata] if strata and strata.testable_rows else [regression]

    def _strongest(self, tests: Sequence[MarkovTest]) -> tuple[MarkovTest, LogEvidence]:
        """The first test that rejects, or else the first. The tests share α."""
        found = []
        for test in tests:
            evidence = test.evidence()
            found.append((test, replace(evidence, p_value=min(1.0, len(tests) * evidence.p_value))))
            if found[-1][1].p_value <= self.settings.alpha:
                return found[-1]
        return found[0]


def judged(
    result: AuditedAbstraction,
    adjusted: float,
    settings: AuditSettings,
    tolerance: float | None = None,
) -> AuditedAbstraction:
    """`result` with the verdict that its p-value, `adjusted` for the other abstractions, gives."""
    rejected, (low, high) = adjusted <= settings.alpha, result.effect_interval
    suspected = result.effect if result.test is TestKind.REGRESSION else 0.0
    is_suspect = suspected >= settings.floor + _SUSPICIOUS_SHARE
    conclusive = rejected or (result.coverage >= LEAST_COVERAGE and not is_suspect)
    within = None
    if tolerance is not None and rejected and low > tolerance:
        within = False
    elif tolerance is not None and result.coverage >= LEAST_COVERAGE:
        passes = high <= tolerance or (not rejected and conclusive and suspected <= tolerance)
        within = passes or None
    contexts = result.contexts if rejected else ()
    return replace(
        result,
        markov=AuditVerdict.REJECTED if rejected else AuditVerdict.NOT_REJECTED,
        adjusted_p_value=adjusted,
        within_tolerance=within,
        conclusive=conclusive,
        contexts=contexts,
        worst_effect=max((context.gap for context in contexts), default=None),
    )


def with_frames_needed(result: AuditedAbstraction, frames: int) -> AuditedAbstraction:
    """`result` is judged, and has `frames` frames. Too little data for the frames is no answer."""
    tried = tuple(
        _as_frames(frames, result) if one.frames == frames else one for one in result.by_frames
    )
    cleared = (one for one in tried if one.markov is AuditVerdict.NOT_REJECTED and one.conclusive)
    return replace(
        result, by_frames=tried, frames_needed=next((one.frames for one in cleared), None)
    )


def _as_frames(frames: int, result: AuditedAbstraction) -> FramesTried:
    return FramesTried(
        frames=frames,
        markov=result.markov,
        test=result.test,
        p_value=result.p_value,
        effect=result.effect,
        effect_interval=result.effect_interval,
        conclusive=result.conclusive,
    )
