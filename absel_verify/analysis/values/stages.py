"""The order in which the methods narrow values, and how much each may spend.

The first stages give every figure a brief try. The last ones take only what is still open, and go
on until it is settled or the effort is spent. To add a method, write it and give it a row here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from absel_verify.analysis.cost import learner, remedies
from absel_verify.analysis.values import methods
from absel_verify.analysis.values.finding import Asked, Finding, Question
from absel_verify.analysis.values.gate import Advice, Gate
from absel_verify.analysis.values.methods import Job
from absel_verify.analysis.values.value import Value, ValueStatus
from absel_verify.core.budget import WORK_A_SECOND, Budget
from absel_verify.core.errors import TooLarge
from absel_verify.core.parallel import run_all
from absel_verify.core.progress import announce
from absel_verify.markov.decision import Verdict
from absel_verify.solvers.ceilings import DEFAULT_TOLERANCE
from absel_verify.solvers.policies.memoryless_policies import NoCommonAction
from absel_verify.solvers.ranges import WIDE

if TYPE_CHECKING:
    from absel_verify.analysis.study import Study

_JOBS_AT_ONCE = 16
_SHARE_OF_A_JOB = 0.8  # the rest is for valuing what it finds
_LEAST_WORK_ON_ESTIMATES = 3 * WORK_A_SECOND
_FAILURES = (TooLarge, NoCommonAction, np.linalg.LinAlgError, OverflowError)


@dataclass(frozen=True)
class ValueStage:
    """`share` is of the work that is left. `seconds` of work are the most for one abstraction, at
    an effort of 1. The stage runs if the question has any part that it `serves`."""

    method: Callable[[Study, Finding, Question, Budget], Job[Any] | None]
    serves: Asked
    takes: Callable[[Finding, Question], bool]
    share: float
    seconds: float = math.inf

    def run(
        self, study: Study, findings: Sequence[Finding], question: Question, budget: Budget
    ) -> None:
        """Who gets how much never depends on the workers, so neither does any result."""
        taken = [one for one in findings if self.takes(one, question)]
        most, budget = (
            self.seconds * WORK_A_SECOND * max(budget.effort, 1),
            budget.part(share=self.share),
        )
        jobs: dict[Finding, Job[Any]] = {}
        for done, (finding, part) in enumerate(budget.shared(taken, work=most), 1):
            announce(f"valuing {finding.name}")
            try:
                if job := self.method(study, finding, question, part):
                    jobs[finding] = job
            except _FAILURES as error:
                _note(finding, error)
            study.remember(finding)
            # A finer abstraction waits for the coarser ones, since it starts from their policies.
            following = taken[done].abstraction.reads if done < len(taken) else None
            if jobs and (
                following is None
                or len(jobs) == _JOBS_AT_ONCE
                or any(one.abstraction.reads <= following for one in jobs)
            ):
                fair = _SHARE_OF_A_JOB * budget.work_left / (len(jobs) + len(taken) - done)
                _finish(study, jobs, min(fair, most), budget)
                jobs.clear()


def _finish(study: Study, jobs: dict[Finding, Job[Any]], work: float, budget: Budget) -> None:
    searches = [(job.search, budget.apart(work)) for job in jobs.values()]
    outcomes = run_all(_searched, searches, name="searches", options=study.options)
    for _, spent in outcomes:
        budget.charge(spent)
    for (finding, job), (found, _) in zip(jobs.items(), outcomes, strict=True):
        try:
            if isinstance(found, Exception):
                raise found
            job.then(found, budget)
        except _FAILURES as error:
            _note(finding, error)
        study.remember(finding)


def _searched(task: tuple[Callable[[Budget], object], Budget]) -> tuple[object, Budget]:
    search, budget = task
    try:
        with threadpool_limits(1, "blas"):  # rounding would differ with the number of threads
            return search(budget), budget
    except _FAILURES as error:
        return error, budget


def _note(finding: Finding, error: Exception) -> None:
    """It shows only where no other method has found more."""
    if isinstance(error, NoCommonAction):
        finding.offer(Value(ValueStatus.NO_POLICY))
    else:
        cause = error if isinstance(error, TooLarge) else "it is beyond floating point"
        finding.offer(Value.not_computed(cause))


def _is_missing(finding: Finding, _: Question) -> bool:
    missing = ValueStatus.NOT_ASKED_FOR, ValueStatus.NOT_COMPUTED
    return finding.value.status in missing and not finding.is_lossless


def _is_markov(finding: Finding, question: Question) -> bool:
    is_inexact = _is_missing(finding, question) or finding.value.ceiling is not None
    return finding.markov == Verdict.PROVED and is_inexact and not finding.is_lossless


def _is_searched(finding: Finding, _: Question) -> bool:
    return finding.value.ceiling is not None and not finding.is_lossless


def _has_a_gap(finding: Finding, question: Question) -> bool:
    """Whether a better memoryless policy may exist than the one in hand."""
    value = finding.value
    has_policy = value.number is not None and _is_searched(finding, question)
    return has_policy and not value.range.is_within(WIDE)


def _lacks_a_policy(finding: Finding, _: Question) -> bool:
    return finding.is_lossless and finding.value.number is not None and not finding.value.policy


def _loses(finding: Finding, question: Question) -> bool:
    return finding.loss.number != 0 or finding.gate(question.limit) != Gate.WITHIN


def _may_lose_less(finding: Finding, question: Question) -> bool:
    return _has_a_gap(finding, question) and _loses(finding, question)


def _forgets(finding: Finding, question: Question) -> bool:
    is_closed = finding.with_memory()[0].is_within(DEFAULT_TOLERANCE)
    return finding.may_gain_by_memory and _loses(finding, question) and not is_closed


def _gate_is_open(finding: Finding, question: Question) -> bool:
    has_policy = finding.value.number is not None and _is_searched(finding, question)
    return has_policy and not question.is_settled(finding)


def _memory_is_open(finding: Finding, question: Question) -> bool:
    is_open = finding.advice(question.limit) == Advice.UNDECIDED
    return finding.may_gain_by_memory and is_open and not question.is_settled(finding)


def _always(finding: Finding, _: Question) -> bool:
    return True


_DECISION = Asked.GATE | Asked.ADVICE
_SECOND_SEARCH = partial(methods.policy_search, effort=2, afresh=True)

STAGES = (
    ValueStage(methods.of_the_users_table, Asked.TABLE, _is_missing, share=0.8),
    ValueStage(methods.of_induced_mdp, Asked.VALUE, _is_markov, share=0.6),
    ValueStage(methods.with_one_frame_less, Asked.VALUE, _is_missing, share=0.25),
    ValueStage(partial(methods.on_tensors, if_preferred=True), Asked.VALUE, _is_missing, share=0.7),
    ValueStage(methods.policy_search, Asked.VALUE, _is_missing, share=0.6),
    ValueStage(methods.on_tensors, Asked.VALUE, _is_missing, share=0.7),
    ValueStage(methods.of_a_coarser_policy, Asked.VALUE, _is_searched, share=1),
    ValueStage(methods.lossless_policy, Asked.POLICY, _lacks_a_policy, share=0.5),
    ValueStage(methods.quick_ceiling, Asked.CEILING, _has_a_gap, share=0.4),
    ValueStage(methods.in_rationals, Asked.VALUE | Asked.TABLE, _always, share=0.6),
    # What only `cost` reports.
    ValueStage(learner.find_what_it_gets, Asked.ADVICE, _always, share=0.25),
    ValueStage(_SECOND_SEARCH, Asked.ADVICE, _may_lose_less, share=0.25, seconds=4),
    ValueStage(methods.tight_ceiling, Asked.ADVICE, _may_lose_less, share=0.1, seconds=1.5),
    ValueStage(remedies.try_components, Asked.ADVICE, _loses, share=0.25),
    ValueStage(remedies.try_frames, Asked.ADVICE, _forgets, share=0.45, seconds=12),
    ValueStage(methods.over_beliefs, Asked.ADVICE, _forgets, share=0.4, seconds=4),
    # What is still open. A limit that memory cannot meet is shown exceeded without it too.
    ValueStage(partial(methods.policy_search, effort=3), Asked.GATE, _gate_is_open, 0.2, 3),
    ValueStage(partial(methods.over_beliefs, decides=True), _DECISION, _memory_is_open, share=0.7),
    ValueStage(partial(methods.tight_ceiling, decides=True), Asked.GATE, _gate_is_open, share=0.7),
    ValueStage(partial(methods.policy_search, effort=30), _DECISION, _gate_is_open, share=0.9),
    ValueStage(methods.of_a_coarser_policy, _DECISION, _is_searched, share=1),
    ValueStage(methods.in_rationals, _DECISION, _is_searched, share=1),
)


def estimate(study: Study, findings: Sequence[Finding], budget: Budget) -> None:
    """What is left to say where there is no value: a ceiling on the optimum, and estimates.

    It is no row of the table, as one search serves all abstractions.
    """
    missing = [one for one in findings if one.value.status == ValueStatus.NOT_COMPUTED]
    is_own_criterion = study.criterion == study.model.criterion
    if not missing or budget.work_left < _LEAST_WORK_ON_ESTIMATES or not is_own_criterion:
        return
    from absel_verify.analysis.values.estimates import estimate_values
    from absel_verify.solvers.factored.linear_ceiling import linear_ceiling

    if study.optimum.status == ValueStatus.NOT_COMPUTED and study.optimum.range.high == math.inf:
        ceiling = linear_ceiling(study.structure, budget.part(share=0.25))
        study.optimum = study.optimum.capped(ceiling)
    found = estimate_values(
        study.model,
        [one.abstraction for one in missing],
        budget,
        seed=study.seed,
        effort=budget.effort,
        ceiling=study.optimum.range.high,
    )
    study.optimal_estimate = found.optimal or study.optimal_estimate
    study.estimate_obstacle = found.obstacle or None
    for finding, interval in zip(missing, found.abstractions, strict=True):
        finding.take(replace(finding.value, estimate=interval or finding.value.estimate))
