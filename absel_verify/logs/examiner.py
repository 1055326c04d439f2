"""One abstraction on one log: which test suits it, what that finds, and the verdict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context

from msgspec.structs import replace

from absel_verify.core.delimited import find_column
from absel_verify.logs.audit_result import AuditedAbstraction, AuditVerdict, Doubt, FramesTried
from absel_verify.logs.data.log import Log
from absel_verify.logs.features.discretization import Discretizer
from absel_verify.logs.features.observed import Observer
from absel_verify.logs.independence.by_strata import StrataTest
from absel_verify.logs.independence.findings import AuditSettings, LogEvidence, MarkovTest, Power
from absel_verify.logs.lookalikes import lookalikes
from absel_verify.model.factored_mdp import Abstraction, keeping

_LEAST_COVERAGE = 0.5


@dataclass(frozen=True)
class FramedAbstraction:
    """`asked` has `frames` frames, and the `searched` ones have 1, 2 and so on."""

    asked: Abstraction
    frames: int
    searched: tuple[Abstraction, ...]


def audit_all_features(log: Log) -> AuditedAbstraction:
    """Whether the log's features together are Markov, with the default options."""
    return Examiner(log, AuditSettings()).examine(keeping(log.features, "all features"))


class Examiner:
    def __init__(self, log: Log, settings: AuditSettings) -> None:
        self.log, self.settings = log, settings
        self.observer, self.coding = Observer(log), Discretizer(log, None)

    def examine_frames(self, task: FramedAbstraction) -> AuditedAbstraction:
        """The abstraction as asked for, and its searched forms until one is not rejected."""
        result, tried = self.examine(task.asked), []
        if result.markov is AuditVerdict.REJECTED:
            features = self.observer.features(task.asked)
            result = replace(result, lookalikes=lookalikes(self.log, features, result.target))
        for count, framed in enumerate(task.searched, 1):
            found = result if count == task.frames else self.examine(framed, advise=False)
            tried.append(_as_frames(count, found))
            if found.markov is AuditVerdict.NOT_REJECTED:
                break
        return replace(result, by_frames=tuple(tried))

    def examine(self, abstraction: Abstraction, advise: bool = True) -> AuditedAbstraction:
        """The abstraction as if it were the only one. To `advise` is to try what it drops."""
        test, evidence, p_value = self._strongest(self._tests(abstraction))
        dropped, effect = self._dropped(abstraction), evidence.effect
        confounders = test.confounders(dropped) if advise else ()
        is_settled = p_value <= self.settings.level and self.settings.tolerance is None
        power = Power() if is_settled else self._power(test, dropped)
        found = AuditedAbstraction(
            name=abstraction.name,
            keep=abstraction.keep,
            markov=AuditVerdict.NOT_REJECTED,
            p_value=p_value,
            adjusted_p_value=p_value,
            effect=effect.estimate,
            effect_interval=(effect.low, effect.high),
            predictor=evidence.predictor,
            target=evidence.target,
            within_tolerance=None,
            coverage=test.testable_rows / self.log.summary.rows,
            rows_tested=evidence.rows_tested,
            contexts=evidence.contexts,
            worth_adding=test.worth_adding(dropped) if advise else (),
            confounded=bool(confounders),
            confounders=confounders,
            test=test.kind,
            ruled_out=power.ruled_out and _rounded_up(power.ruled_out),
            steps_back=evidence.steps_back,
            whole_episode=evidence.steps_back >= test.longest_history,
            doubt=power.doubt,
            rows_needed=int(_rounded_up(power.rows_needed)) if power.rows_needed else None,
        )
        return judged(found, p_value, self.settings)

    def needs_exploration(self, abstraction: Abstraction) -> bool:
        test = self._tests(abstraction)[0]
        return bool(test.testable_rows) and test.needs_exploration(self._dropped(abstraction))

    def _dropped(self, abstraction: Abstraction) -> list[str]:
        features = self.log.summary.features
        whole = {find_column(name, features) for name in abstraction.kept_components}
        return [name for name in features if name not in whole]

    def _tests(self, abstraction: Abstraction) -> list[MarkovTest]:
        """The test that suits it. Sparse strata follow the regression, for the rows they cover."""
        features, strata = self.observer.features(abstraction), None
        columns = (*(feature.values for feature in features.values()), *self.log.actions.values())
        if not any(map(self.coding.is_real, columns)):
            strata = StrataTest(self.coding, features, self.settings)
            if strata.testable_rows >= _LEAST_COVERAGE * strata.trace.usable.sum():
                return [strata]
        # scikit-learn takes a second to import.
        from absel_verify.logs.independence.by_regression import RegressionTest

        regression = RegressionTest(self.log, features, self.settings)
        if strata and regression.testable_rows <= strata.testable_rows:
            return [strata]
        return [regression, strata] if strata and strata.testable_rows else [regression]

    def _strongest(self, tests: Sequence[MarkovTest]) -> tuple[MarkovTest, LogEvidence, float]:
        """The first test that rejects, or else the first, with its p-value. The tests share α."""
        found = []
        for test in tests:
            evidence = test.evidence()
            found.append((test, evidence, min(1.0, len(tests) * evidence.p_value)))
            if found[-1][2] <= self.settings.alpha:
                return found[-1]
        return found[0]

    def _power(self, test: MarkovTest, dropped: Sequence[str]) -> Power:
        """With a doubt, unless the log would have shown an effect of the size to rule out."""
        power, rows = test.power(dropped), self.log.summary.rows
        needed = power.rows_needed and max(power.rows_needed, 2 * rows)
        if test.testable_rows < _LEAST_COVERAGE * rows:
            is_short = not test.testable_rows and needed and needed > 2 * rows
            return Power(None, needed, Doubt.FEW_ROWS if is_short else Doubt.UNTESTED_ROWS)
        if power.doubt:
            return Power(None, needed, power.doubt)
        if power.ruled_out is None or power.ruled_out > self.settings.size_to_rule_out(test.kind):
            return Power(power.ruled_out, needed, Doubt.FEW_ROWS)
        return Power(power.ruled_out)


def _rounded_up(amount: float) -> float:
    return float(Context(2, ROUND_CEILING).create_decimal(f"{amount:.6g}"))


def judged(
    result: AuditedAbstraction, adjusted: float, settings: AuditSettings
) -> AuditedAbstraction:
    """`result` with the verdict that its p-value, `adjusted` for the other abstractions, gives."""
    rejected, (low, high) = adjusted <= settings.alpha, result.effect_interval
    tolerance, within = settings.tolerance, None
    if tolerance is not None and rejected and low > tolerance:
        within = False
    elif tolerance is not None and result.doubt is None and (not rejected or high <= tolerance):
        within = True
    contexts = result.contexts if rejected else ()
    return replace(
        result,
        markov=AuditVerdict.REJECTED if rejected else AuditVerdict.NOT_REJECTED,
        adjusted_p_value=adjusted,
        within_tolerance=within,
        conclusive=rejected or result.doubt is None,
        contexts=contexts,
        lookalikes=result.lookalikes if rejected else None,
        worst_effect=max((context.gap for context in contexts), default=None),
    )


def finished(result: AuditedAbstraction, frames: int) -> AuditedAbstraction:
    """`result` is judged, and has `frames` frames. Frames that cannot tell are no answer."""
    tried = tuple(
        _as_frames(frames, result) if one.frames == frames else one for one in result.by_frames
    )
    cleared = (one for one in tried if one.markov is AuditVerdict.NOT_REJECTED and one.conclusive)
    if result.markov is AuditVerdict.REJECTED:
        result = replace(result, ruled_out=None, doubt=None, rows_needed=None)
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
