"""One model and all that is known of it. Commands ask a study, and hold no solver logic."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import asdict, replace

from absel_verify.analysis.results import AbstractionResult, StudyResult, Valued
from absel_verify.analysis.values.finding import Asked, Finding, Question
from absel_verify.analysis.values.gate import Gate, MaxLoss
from absel_verify.analysis.values.value import NOT_ASKED_FOR, Value, ValueStatus
from absel_verify.core.budget import DEFAULT_WORK, Budget
from absel_verify.core.errors import Limit, TooLarge
from absel_verify.core.files import PathLike
from absel_verify.core.parallel import IN_THIS_PROCESS, RunOptions
from absel_verify.markov.decision import Decision, Verdict
from absel_verify.markov.procedure import Decider
from absel_verify.markov.refinement import refinements
from absel_verify.markov.witness import Witness
from absel_verify.model.expressions.tree import Expr
from absel_verify.model.factored_mdp import Abstraction, CriterionKind, Model
from absel_verify.model.graph.state_count import log10_states
from absel_verify.model.memory import remembering
from absel_verify.solvers.sampled.results import OptimalEstimate

if TYPE_CHECKING:
    from absel_verify.analysis.values.enumerations import Enumerations
    from absel_verify.analysis.values.tensor_fallback import TensorFallback

_FINDINGS_REMEMBERED = 256
_NARROW_OPTIMUM = 1e-6
# Of the effort, at most.
_SHARE_OF_AN_ASIDE, _SHARE_OF_REFINEMENTS = 0.2, 0.08

_ESTIMATED = "the model is an estimate, so what holds for it need not hold for your system"
_NO_REWARD = "no reward is ever paid, so every policy earns the same"
_BLUNT_AVERAGE = (
    "the average reward may give every policy the same value here; "
    "give the model a discount, a horizon or terminal states"
)


class Study:
    """All abstractions of the model share its work. Modules that need SciPy are imported where
    they are used, so that verdicts alone do not wait for it."""

    def __init__(self, model: Model, seed: int = 0, options: RunOptions = IN_THIS_PROCESS) -> None:
        self.model, self.seed, self.options = model, seed, options
        self.decider = Decider(model, seed)
        self.structure = self.decider.structure
        self.criterion: CriterionKind = model.criterion
        self.optimum: Value = NOT_ASKED_FOR
        self.optimal_estimate: OptimalEstimate | None = None
        self.estimate_obstacle: str | None = None
        self.valued: dict[frozenset[Expr], Finding] = {}  # later searches start from these
        self._bisimulations: list[Finding] = []
        self._work_tried: dict[str, float] = {}
        self._random_play: float | None = None
        self._pays_nothing = self._average_is_blunt = False

    @cached_property
    def enumerations(self) -> Enumerations:
        from absel_verify.analysis.values.enumerations import Enumerations

        return Enumerations(self.structure)

    @cached_property
    def tensors(self) -> TensorFallback:
        from absel_verify.analysis.values.tensor_fallback import TensorFallback

        return TensorFallback(self.structure, self.enumerations)

    def remembering(self, abstraction: Abstraction) -> Study:
        """A study of the model with the earlier values that `abstraction` reads. Those change no
        value, so it goes on from this one's optimum."""
        study = Study(remembering(self.model, [abstraction]), self.seed)
        study.optimum, study.criterion = self.optimum, self.criterion
        study.enumerations.criterion = self.enumerations.criterion
        study._work_tried = {"optimum": math.inf}
        return study

    def verdicts(
        self, abstractions: Sequence[Abstraction], budget: Budget, *, quick: bool = False
    ) -> list[Finding]:
        findings = self.findings(abstractions)
        self.decide(findings, budget, quick=quick)
        return findings

    def findings(self, abstractions: Sequence[Abstraction]) -> list[Finding]:
        """With nothing known yet."""
        return [Finding(Decision(one), log10_states(self.model, one)) for one in abstractions]

    def decide(self, findings: Sequence[Finding], budget: Budget, *, quick: bool = False) -> None:
        """The verdict of each that lacks one, and whether it is a bisimulation."""
        unknown = [one for one in findings if one.markov == Verdict.UNKNOWN]
        abstractions = [one.abstraction for one in unknown]
        decisions = self.decider.decide(abstractions, budget.part(share=0.95), quick=quick)
        for decision, (finding, part) in zip(decisions, budget.shared(unknown, 0.3), strict=True):
            finding.decision = decision
            finding.bisimulation = self.decider.bisimulation(decision, part)
        for finding in _coarse_first(unknown):
            if finding.bisimulation and not self.bisimulation_in(finding):
                self._bisimulations.append(finding)

    def sees_all(self, finding: Finding) -> bool:
        return finding.abstraction.kept_components.issuperset(self.structure.core)

    def bisimulation_in(self, finding: Finding) -> Finding | None:
        return next((one for one in self._bisimulations if one.shown <= finding.shown), None)

    def solve(self, budget: Budget) -> None:
        """The optimum and what is known with it, unless that was tried with about as much work."""
        from absel_verify.analysis.values import optimum

        if self.optimum.range.is_within(_NARROW_OPTIMUM) or not self._is_more("optimum", budget):
            return
        found = optimum.solved(self, budget.part(share=0.85))
        if self.optimum is NOT_ASKED_FOR or found.range.width < self.optimum.range.width:
            self.optimum, self.criterion = found, self.enumerations.criterion.name
            self._average_is_blunt = optimum.average_may_hide_a_loss(self, budget)
            self._pays_nothing = optimum.pays_nothing(self, budget)
            self._random_play = optimum.random_play_value(self, budget)

    def solve_exactly(self, budget: Budget) -> None:
        """The optimum in rationals. It raises `TooLarge` if that does not fit."""
        if self.optimum.exact is None:
            if self.optimum.exactly is None or not self._is_more("exact optimum", budget):
                raise TooLarge("it is too large to solve in rationals", Limit.WORK)
            self.optimum = self.optimum.exactly(budget)

    def _is_more(self, job: str, budget: Budget) -> bool:
        if is_more := budget.work_left > 2 * self._work_tried.get(job, -1):
            self._work_tried[job] = budget.work_left
        return is_more

    def narrow(self, findings: Sequence[Finding], question: Question, budget: Budget) -> None:
        """Each stage that serves the question, in turn."""
        from absel_verify.analysis.values import stages

        if question.is_aside:
            budget = budget.part(work=_SHARE_OF_AN_ASIDE * max(budget.effort, 1) * DEFAULT_WORK)
        self.solve(budget.part(share=0.6))
        findings = _coarse_first(findings)
        for finding in findings:
            is_sure = self.sees_all(finding) or self.bisimulation_in(finding)
            finding.is_lossless = bool(is_sure) and Asked.TABLE not in question.asked
            finding.take(finding.value, self.optimum)
        for stage in stages.STAGES:
            if stage.serves & question.asked:
                stage.run(self, findings, question, budget)
        # Estimates take far longer than verdicts, so an aside has them only with a raised effort.
        if Asked.ESTIMATE in question.asked and (budget.effort > 1 or not question.is_aside):
            stages.estimate(self, findings, budget)
        for finding in findings:
            finding.take(finding.value, self.optimum)

    def remember(self, finding: Finding) -> None:
        """A lossless one has the optimum for its value, which is not what its own table earns."""
        known = self.valued.get(finding.shown, finding)
        is_earned = finding.value.number is not None and not finding.is_lossless
        if is_earned and finding.value.merit >= known.value.merit:
            self.valued[finding.shown] = finding
            if len(self.valued) > _FINDINGS_REMEMBERED:
                del self.valued[next(iter(self.valued))]

    def doubt(self, finding: Finding) -> str | None:
        """Why a loss that is within its limit still says nothing about the user's system."""
        if self.model.estimated:
            return _ESTIMATED
        if self._pays_nothing:
            return _NO_REWARD
        return _BLUNT_AVERAGE if self._average_is_blunt and not finding.is_lossless else None

    def summary(
        self, findings: Sequence[Finding], limit: MaxLoss | None, budget: Budget, *, settled: bool
    ) -> StudyResult:
        """What the results of all questions begin with. `limit` is any that advice is against."""
        doubts = [self.doubt(one) for one in findings if one.gate(limit) == Gate.WITHIN]
        if self.model.estimated and not limit:
            doubts.append(_ESTIMATED)
        return StudyResult(
            model=self.model.summary,
            criterion=self.criterion,
            optimal_value=self.optimum.finite,
            optimal_value_reason=self.optimum.reason,
            optimal_range=self.optimum.range.ends,
            optimal_estimate=self.optimal_estimate,
            no_estimate_reason=self.estimate_obstacle,
            random_play_value=self._random_play if any(f.loss.finite for f in findings) else None,
            max_loss=limit,
            doubt=next(filter(None, doubts), None),
            stopped_by=budget.stopped_by(settled=settled),
        )

    def figures(self, finding: Finding, limit: MaxLoss | None = None) -> Valued:
        value, gate = finding.value, finding.gate(limit)
        return Valued(
            value=value.finite,
            value_loss=finding.loss.finite,
            value_reason=value.reason,
            value_status=value.status,
            value_range=value.range.ends,
            loss_range=finding.loss.range.ends,
            max_loss_outcome=Gate.NOT_SHOWN
            if gate == Gate.WITHIN and self.doubt(finding)
            else gate,
            estimate=value.estimate if value.status == ValueStatus.NOT_COMPUTED else None,
        )

    def result(self, finding: Finding, limit: MaxLoss | None = None) -> AbstractionResult:
        decision = finding.decision
        return AbstractionResult(
            **asdict(self.figures(finding, limit)),
            name=finding.name,
            keep=finding.abstraction.keep,
            markov=finding.markov,
            method=decision.method,
            reason=decision.reason,
            bisimulation=finding.bisimulation,
            log10_states=finding.log10_states,
            witness=decision.evidence if isinstance(decision.evidence, Witness) else None,
        )

    def refined(
        self,
        findings: Sequence[Finding],
        limit: MaxLoss | None,
        budget: Budget,
        *,
        with_frames: Container[Finding],
    ) -> dict[Finding, AbstractionResult]:
        """The results, and for those that are refuted what would make them Markov."""
        results = {one: self.result(one, limit) for one in findings}
        refuted = [one for one in results if one.markov == Verdict.REFUTED]
        work = _SHARE_OF_REFINEMENTS * max(budget.effort, 1) * DEFAULT_WORK
        for one, part in budget.part(share=0.5, work=work).shared(refuted):
            found = refinements(self.decider, one.decision, part, frames=one in with_frames)
            results[one] = replace(
                results[one],
                first_step_only=found.first_step_only,
                mend=found.refinement,
                mend_is_fewest=found.refinement_is_fewest,
                mend_frames=found.refinement_frames,
                mend_memory=found.refinement_memory,
                split=found.split,
            )
        return results

    def write_policies(
        self, findings: Sequence[Finding], folder: PathLike | None
    ) -> list[str | None]:
        """Each path; None where there is no folder or no policy."""
        if folder is None:
            return [None] * len(findings)
        from absel_verify.analysis.values.policy_files import write_policies

        found = [(one.abstraction, one.value.policy) for one in findings]
        return write_policies(self.model, found, folder)

    def write_certificates(
        self,
        findings: Sequence[Finding],
        folder: PathLike | None,
        budget: Budget,
        advice_limit: MaxLoss | None = None,
    ) -> list[str | None]:
        """Each path; None where there is no folder, or neither a verdict nor advice."""
        if folder is None:
            return [None] * len(findings)
        from absel_verify.analysis.certifying.writing import advised, write_certificates

        decisions = [one.decision for one in findings]
        policies = None if self.optimum is NOT_ASKED_FOR else [f.value.policy for f in findings]
        advice = [advised(one, advice_limit) for one in findings] if advice_limit else None
        return write_certificates(
            self.model, self.decider, decisions, folder, policies, budget, advice
        )


def _coarse_first(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda one: (one.log10_states, len(one.abstraction.keep)))
