"""The ways to narrow the value of one abstraction, each on as few components as will do.

A method changes its finding, or gives a `Job` that will, or raises `TooLarge`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from absel_verify.analysis.values.enumerations import ObservedMDP, only
from absel_verify.analysis.values.finding import Asked, Finding, Question, shown_by
from absel_verify.analysis.values.found_policy import FoundPolicy, as_read_back
from absel_verify.analysis.values.gate import Gate
from absel_verify.analysis.values.markov_value import markov_value
from absel_verify.analysis.values.optimum import attempted, by_enumeration
from absel_verify.analysis.values.table_value import PlayedTable
from absel_verify.analysis.values.value import Value, ValueStatus
from absel_verify.core.budget import WORK_A_SECOND, Budget
from absel_verify.core.errors import TooLarge
from absel_verify.markov.decision import Decision
from absel_verify.model.expressions.tree import ACTION, Expr, Var
from absel_verify.model.factored_mdp import Abstraction
from absel_verify.model.flat.sparse import Array, SparseMDP
from absel_verify.solvers.ceilings import (
    DEFAULT_TOLERANCE,
    MemorylessBound,
    informed_ceiling,
    memory_range,
    memoryless_ceiling,
)
from absel_verify.solvers.planning.dynamic_programming import evaluate_policy
from absel_verify.solvers.planning.rational import evaluate_exactly
from absel_verify.solvers.policies.memoryless_policies import (
    MemorylessPolicy,
    find_memoryless_policy,
)
from absel_verify.solvers.policies.policy_space import PolicySpace
from absel_verify.solvers.ranges import Range
from absel_verify.solvers.solution import PairPolicy, Solution

if TYPE_CHECKING:
    from absel_verify.analysis.study import Study

T = TypeVar("T")

_MOST_ENTRIES_IN_A_START = 50_000_000
_WIDE_LOSS = 1e-8
_FINE_TOLERANCE = 1e-8
# The work allowed in rationals: to tidy a loss, and where the gate hangs on it.
_WORK_ON_A_LOSS, _WORK_ON_THE_GATE = 0.15 * WORK_A_SECOND, 30 * WORK_A_SECOND


@dataclass(frozen=True)
class Job(Generic[T]):
    """A `search` that needs only its arguments, so any process can run it, and what to do with
    its result back in the study."""

    search: Callable[[Budget], T]
    then: Callable[[T, Budget], None]


def of_induced_mdp(study: Study, finding: Finding, _: Question, budget: Budget) -> None:
    found = attempted(lambda: _markov_value(study, finding.decision, budget))
    if found.status == ValueStatus.NOT_COMPUTED:
        finding.offer(found)
    else:
        finding.take(found)


def _markov_value(study: Study, decision: Decision, budget: Budget) -> Value:
    return markov_value(study.decider, study.enumerations, decision, budget)


def lossless_policy(study: Study, finding: Finding, _: Question, budget: Budget) -> None:
    def by_solving() -> Value:
        if coarse := study.bisimulation_in(finding):
            return _markov_value(study, coarse.decision, budget)
        return by_enumeration(study, budget)

    if study.sees_all(finding) and study.optimum.policy:
        finding.take(study.optimum)
    else:
        seen = finding.abstraction
        finding.take(attempted(by_solving, lambda: study.tensors.memoryless(seen, budget)))


def with_one_frame_less(study: Study, finding: Finding, _: Question, budget: Budget) -> None:
    """The search starts from the policy without the entries that look back furthest."""
    seen = finding.abstraction
    lags = {name: memory.steps for name, memory in seen.memory.items()}
    if oldest := max((lags.get(name, 0) for name in seen.reads), default=0):
        fewer = only(seen, lambda reads: all(lags.get(name, 0) < oldest for name in reads))
        if shown_by(fewer) not in study.valued:
            study.narrow([Finding(Decision(fewer))], Question(Asked.VALUE), budget)


def on_tensors(
    study: Study, finding: Finding, _: Question, budget: Budget, *, if_preferred: bool = False
) -> None:
    if not if_preferred or study.tensors.is_preferred(budget):
        finding.offer(study.tensors.memoryless(finding.abstraction, budget))


def policy_search(
    study: Study,
    finding: Finding,
    _: Question,
    budget: Budget,
    *,
    effort: float = 1.0,
    afresh: bool = False,
) -> Job[MemorylessPolicy] | None:
    """It starts from the best policy so far, its own or a coarser abstraction's.

    That can hold it at a local optimum, which a search `afresh` may miss.
    """
    budget.spend()
    if finding.value.number is not None and study.tensors.is_preferred(budget):
        return None
    observed = study.enumerations.observed(finding.abstraction, budget)
    search = partial(
        find_memoryless_policy,
        observed.mdp,
        observed.labels,
        study.enumerations.criterion,
        optimal=observed.optimal,
        starts=[] if afresh else list(_best_start(study, observed)),
        seed=study.seed,
        effort=effort * max(budget.effort, 1),
    )

    def then(found: MemorylessPolicy, rest: Budget) -> None:
        finding.offer(of_tables(study, observed, found.probabilities, rest))

    return Job(search, then)


def _best_start(study: Study, observed: ObservedMDP) -> Iterator[Array]:
    """The best policy so far that can be played on what `observed` shows."""
    values = (one.value for one in study.valued.values())
    for value in sorted(values, key=lambda value: value.merit, reverse=True):
        if (policy := value.policy) is None or not policy.seen.reads <= observed.seen.reads:
            continue
        if not shown_by(policy.seen) <= shown_by(observed.seen):
            coarse = observed.listing.labels(policy.seen)
            by_label = np.zeros(len(observed.labels), int)
            by_label[observed.labels] = coarse
            if not np.array_equal(by_label[observed.labels], coarse):
                continue
        if len(policy.changes) * len(observed.mdp.action) <= _MOST_ENTRIES_IN_A_START:
            yield policy.by_pair(observed.listing, study.enumerations.criterion.horizon)
        return


def of_a_coarser_policy(study: Study, finding: Finding, _: Question, budget: Budget) -> None:
    for other in study.valued.values():
        if (policy := other.value.policy) and shown_by(policy.seen) <= finding.shown:
            finding.offer(other.value)


def of_tables(study: Study, observed: ObservedMDP, tables: Array, budget: Budget) -> Value:
    """What a policy by step, label and action earns. A single step stands for all."""
    played = partial(as_read_back, PolicySpace(observed.mdp, observed.labels), tables)
    policy = FoundPolicy.of_tables(observed.seen, observed.labelling, tables)
    return _of_policy(study, observed.mdp, lambda exact: played(exact=exact), budget, policy)


def of_the_users_table(study: Study, finding: Finding, question: Question, budget: Budget) -> None:
    table = question.table
    assert table

    def by_listing() -> Value:
        part = budget.part(share=0.7)
        cone = study.structure.cone_of_influence(table.seen.reads)
        listing = study.enumerations.listing(cone, part)
        played = PlayedTable(study.model.without_memory, table, listing, part)
        return _of_policy(study, listing.mdp, lambda exact: played.by_pair(exact=exact), part)

    found = attempted(by_listing, lambda: study.tensors.of_table(table, budget))
    finding.take(max(finding.value, found, key=lambda value: value.merit))


def _of_policy(
    study: Study,
    mdp: SparseMDP,
    weights: Callable[[bool], PairPolicy],
    budget: Budget,
    table: FoundPolicy | None = None,
) -> Value:
    """What a policy earns. `weights` gives it by pair: in floats, or if asked exactly."""
    criterion = study.enumerations.criterion

    def value(solution: Solution) -> Value:
        return replace(Value.of(solution), policy=table, exactly=exactly)

    def exactly(budget: Budget) -> Value:
        return value(evaluate_exactly(mdp, weights(True), criterion, budget))

    return value(evaluate_policy(mdp, weights(False), criterion, budget, lambda: weights(True)))


def in_rationals(study: Study, finding: Finding, question: Question, budget: Budget) -> None:
    """Where rounding blurs the loss of the policy in hand, and the model is small."""
    value, loss, limit = finding.value, finding.loss, question.limit
    work = _WORK_ON_A_LOSS * (not loss.of_policy.is_within(_WIDE_LOSS))
    if limit and limit.judge(replace(loss, range=loss.of_policy), study.optimum) == Gate.NOT_SHOWN:
        work = _WORK_ON_THE_GATE
    if not work or value.exactly is None or loss.exact is not None or loss.number is None:
        return
    study.solve_exactly(budget.part(share=0.5, work=work))
    if value.exact is None:
        value = replace(value.exactly(budget.part(share=0.8, work=work)), ceiling=value.ceiling)
    finding.take(value, study.optimum)


def quick_ceiling(study: Study, finding: Finding, _: Question, budget: Budget) -> Job[float]:
    seen, criterion = _whole(study, finding.abstraction, budget), study.enumerations.criterion
    search = partial(informed_ceiling, seen.mdp, seen.labels, criterion, optimal=seen.optimal)
    return Job(search, lambda high, _: finding.cap_every_agent(Range(-math.inf, high)))


def tight_ceiling(
    study: Study, finding: Finding, question: Question, budget: Budget, *, decides: bool = False
) -> Job[MemorylessBound]:
    """If it `decides`, it goes on until the ceiling or a policy is on one side of the limit."""
    seen, criterion = _whole(study, finding.abstraction, budget), study.enumerations.criterion

    def then(bound: MemorylessBound, rest: Budget) -> None:
        finding.take(finding.value.capped(bound.ceiling))
        if bound.policy is not None:
            mdp, labels, starts = seen.mdp, seen.labels, [bound.policy]
            found = find_memoryless_policy(
                mdp, labels, criterion, rest, optimal=seen.optimal, starts=starts, effort=0.1
            )
            finding.offer(of_tables(study, seen, found.probabilities, rest))

    search = partial(
        memoryless_ceiling,
        seen.mdp,
        seen.labels,
        criterion,
        optimal=seen.optimal,
        floor=finding.value.range.low,
        ceiling=finding.value.range.high,
        tolerance=_FINE_TOLERANCE if decides else DEFAULT_TOLERANCE,
        threshold=_threshold(finding, question) if decides else None,
    )
    return Job(search, then)


def over_beliefs(
    study: Study, finding: Finding, question: Question, budget: Budget, *, decides: bool = False
) -> Job[Range]:
    """The range with memory. If it `decides`, it goes on until that is on one side of the limit."""
    seen = study.enumerations.observed(_essential(finding.abstraction), budget)
    search = partial(
        memory_range,
        seen.mdp,
        seen.labels,
        study.enumerations.criterion,
        optimal=seen.optimal,
        floor=finding.with_memory()[0].low,
        tolerance=_FINE_TOLERANCE,
        threshold=_threshold(finding, question) if decides else None,
    )

    def then(found: Range, _: Budget) -> None:
        finding.cap_every_agent(found if seen.is_whole else Range(found.low, math.inf))

    return Job(search, then)


def _threshold(finding: Finding, question: Question) -> float | None:
    optimum = finding.optimum.finite
    return question.limit.least_value(optimum) if question.limit and optimum is not None else None


def _whole(study: Study, abstraction: Abstraction, budget: Budget) -> ObservedMDP:
    observed = study.enumerations.observed(abstraction, budget)
    if not observed.is_whole:
        raise TooLarge("not all that it shows can be enumerated, so no ceiling follows")
    return observed


def _essential(abstraction: Abstraction) -> Abstraction:
    """Without the earlier values that an agent with memory knows anyway."""
    shown = shown_by(abstraction)

    def is_remembered(expr: Expr) -> bool:
        if not isinstance(expr, Var) or (memory := abstraction.memory.get(expr.name)) is None:
            return False
        return memory.source is ACTION or memory.source in shown or is_remembered(memory.source)

    entries = {k: rule for k, rule in abstraction.entries.items() if not is_remembered(rule.expr)}
    return replace(abstraction, entries=entries)
