"""Which theorems cover a user's candidates, or which hypothesis fails; and the best candidate.

A check has *passed* if the hypotheses hold, is *skipped* if one fails, and has *failed* if they
hold and the decision procedure refutes the conclusion, which would be a fault of this package.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from functools import cached_property, partial

from absel_verify.analysis.off_policy import noise_conditions as noise
from absel_verify.analysis.off_policy import safety as off_policy
from absel_verify.analysis.off_policy.results import Safety
from absel_verify.analysis.study import Study
from absel_verify.analysis.values.finding import Asked, Finding, Question
from absel_verify.analysis.values.value import Value
from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.core.results import Check, CheckStatus, listed
from absel_verify.markov.complete.induced_mdp import markov_table
from absel_verify.markov.complete.state_space import ReachableStates
from absel_verify.markov.procedure import Decider, Decision, Verdict
from absel_verify.model.factored_mdp import HIDDEN, Abstraction, Model
from absel_verify.model.selection_task import CHOOSING, TASK_ABSTRACTION, switch_to, task_of
from absel_verify.model.spec.selection import Selection
from absel_verify.paper.theory import hypotheses as h
from absel_verify.paper.theory.definition_9 import SpanningPredictions
from absel_verify.paper.theory.results import CandidateChoice, SelectionSolution

_WORK_TO_ENUMERATE, _WORK_TO_SOLVE = 3_000_000, 10_000_000


class Coverage:
    def __init__(self, model: Model, selection: Selection, seed: int, budget: Budget) -> None:
        self.model, self.selection, self.budget = model, selection, budget
        self.unsettled: list[str] = []  # the checks whose hypotheses were too costly to try
        self.study = Study(model, seed)
        self.structure = self.study.structure
        self.results = self.study.verdicts(selection.candidates, budget.part(share=0.4))
        self.task = Decider(task_of(model, selection, timed=False), seed)
        self._view = self.task.structure.original.abstractions[TASK_ABSTRACTION]

    @cached_property
    def task_decision(self) -> Decision:
        return self.task.decide([self._view], self.budget.part(share=0.15), quick=True)[0]

    @cached_property
    def relevant(self) -> tuple[str, ...] | TooLarge | None:
        """The entries of μ+ that meet Definition 9; None if no set of them does."""
        if self.task_decision.verdict == Verdict.PROVED:
            return self._view.keep
        try:
            return SpanningPredictions(
                self._ground(self._view.reads, self.task), self._view
            ).relevant_entries()
        except TooLarge as error:
            return error

    def checks(self) -> tuple[Check, ...]:
        selection = self.selection
        bandit, nested = partial(h.bandit, self.model), partial(h.nested, selection)
        blind = partial(h.blind_switch, selection)
        offered = partial(self._context_fixed, offers_only=True)
        return (
            *map(self._theorem_1, self.results),
            self._on_task("theorem-2", bandit, blind, self._offers_fixed),
            *self._theorem_3(),
            self._on_task("theorem-4", blind, self._candidates_markov),
            self._theorem_5(),
            self._on_task("theorem-6", bandit, nested, offered, self._offers_fixed),
        )

    def _ground(self, reads: Iterable[str], decider: Decider | None = None) -> ReachableStates:
        decider = decider or self.study.decider
        decider.count_a_walk(self.budget)
        dynamics = decider.dynamics(decider.structure.cone_of_influence(reads))
        budget = self.budget.part(share=0.2, work=_WORK_TO_ENUMERATE * self.budget.effort)
        return ReachableStates(decider.structure.model, budget, dynamics)

    def _check(
        self, name: str, hypotheses: Iterable[Callable[[], h.Fault]], verdict: Verdict, subject: str
    ) -> Check:
        found = {
            Verdict.PROVED: f"The decision procedure proves that {subject}.",
            Verdict.REFUTED: f"The decision procedure refutes that {subject}.",
            Verdict.UNKNOWN: f"The model is too large to decide directly whether {subject}.",
        }[verdict]
        try:
            self.study.decider.count_a_walk(self.budget)
            fault = h.first(hypothesis() for hypothesis in hypotheses)
        except TooLarge as error:
            self.unsettled.append(name)
            return Check(name, "skipped", 0, f"Not settled: {error}. {found}")
        if fault:
            return Check(name, "skipped", 0, f"Does not apply: {fault}. {found}")
        status: CheckStatus = "failed" if verdict == Verdict.REFUTED else "passed"
        return Check(name, status, 1, f"The hypotheses hold. {found}")

    def _on_task(self, name: str, *hypotheses: Callable[[], h.Fault]) -> Check:
        return self._check(name, hypotheses, self.task_decision.verdict, "the task is Markov")

    def _noise_fault(self, seen: Abstraction, also: Iterable[str] | None = None) -> h.Fault:
        """(A) and (B) for some split; given H too, if what else is seen is in `also`."""
        reads = {*seen.reads, *(also or ())}
        hidden = set(self.structure.cone_of_influence(seen.reads)) - seen.kept_components
        if hidden <= self.structure.iid_noise(self.structure.cone_of_influence(reads)):
            return None
        return noise.find_noise(self._ground(reads), seen, apart=also is not None)[1]

    def _theorem_1(self, result: Finding) -> Check:
        hypothesis = partial(self._noise_fault, result.decision.abstraction)
        return self._check(f"theorem-1 {result.name}", [hypothesis], result.markov, "it is Markov")

    def _theorem_3(self) -> list[Check]:
        decisions = [result.decision for result in self.results]
        inside, budget = self.selection.switches_inside_episodes, self.budget.part(share=0.3)
        pairs = off_policy.safety_table(self.study.decider, decisions, inside, budget)
        words = {
            Safety.ALWAYS: "Every step of {} may update it",
            Safety.EXPLORATORY: "Only exploratory steps of {} may update it",
            Safety.NOT_GUARANTEED: "There is no guarantee for the steps of {}",
        }
        checks = []
        for result in self.results:
            sources: dict[tuple[Safety, str], list[str]] = {}
            for pair in (pair for pair in pairs if pair.updated == result.name):
                sources.setdefault((pair.safe, pair.ground), []).append(pair.gathered)
            covered = sum(len(v) for k, v in sources.items() if k[0] != Safety.NOT_GUARANTEED)
            lines = [f"{words[k[0]].format(listed(v, 4))}: {k[1]}." for k, v in sources.items()]
            detail = " ".join(lines) or "Does not apply: there is no other candidate."
            status: CheckStatus = "passed" if covered else "skipped"
            if not all(pair.settled for pair in pairs if pair.updated == result.name):
                self.unsettled.append(f"theorem-3 {result.name}")
            checks.append(Check(f"theorem-3 {result.name}", status, covered, detail))
        return checks

    def _theorem_5(self) -> Check:
        selection = self.selection
        if not selection.switches_inside_episodes:
            return Check("theorem-5", "skipped", 0, "Does not apply: the agent chooses only once.")
        seen_too = frozenset().union(*(candidate.reads for candidate in selection.candidates))
        hypotheses = (
            partial(h.nested, selection),
            self._context_fixed,
            partial(self._noise_fault, selection.switch, seen_too),
        )
        verdict = Verdict.UNKNOWN if isinstance(self.relevant, TooLarge) else Verdict.PROVED
        verdict = Verdict.REFUTED if self.relevant is None else verdict
        return self._check("theorem-5", hypotheses, verdict, "the task meets Definition 9")

    def _candidates_markov(self) -> h.Fault:
        if refuted := [r.name for r in self.results if r.markov == Verdict.REFUTED]:
            return f"not every candidate is Markov ({listed(refuted)})"
        if unknown := [r.name for r in self.results if r.markov == Verdict.UNKNOWN]:
            raise TooLarge(f"there is no verdict on {listed(unknown)}")
        return None

    def _offers_fixed(self) -> h.Fault:
        return h.first(
            noise.availability_violation(self._ground(candidate.reads), candidate)
            for candidate in self.selection.candidates
            if not self.structure.availability_reads <= candidate.kept_components
        )

    def _context_fixed(self, offers_only: bool = False) -> h.Fault:
        selection = self.selection
        reads = {var.name for var in selection.context.expr.reads} if selection.context else set()
        if reads <= selection.switch.kept_components or (offers_only and not selection.offers):
            return None
        return h.context_fixed(self._ground(reads | selection.switch.reads), selection, offers_only)


def solve_selection(coverage: Coverage, budget: Budget) -> SelectionSolution:
    valued, relevant = coverage.results, coverage.relevant
    coverage.study.narrow(valued, Question(Asked.VALUE), budget.part(share=0.5))
    values = {result.name: result.value.finite for result in valued}
    markov = coverage.task_decision.verdict
    value, choices = None, list[CandidateChoice]()
    if markov == Verdict.PROVED:
        with contextlib.suppress(TooLarge):
            value, choices = _solved(coverage, budget.part(work=_WORK_TO_SOLVE))
    known = {name: amount for name, amount in values.items() if amount is not None}
    all_markov = all(result.markov == Verdict.PROVED for result in valued)
    if not choices and all_markov and known == values and not h.blind_switch(coverage.selection):
        # By Theorem 4 the task is then one choice among the candidates' own MDPs.
        best = max(known, key=known.__getitem__)
        markov, value, choices = (
            Verdict.PROVED,
            known[best],
            [CandidateChoice(sees={}, candidate=best)],
        )
    if isinstance(relevant, TooLarge):
        meets, relevant = Verdict.PROVED if markov == Verdict.PROVED else Verdict.UNKNOWN, None
    else:
        meets = Verdict.REFUTED if relevant is None else Verdict.PROVED
    return SelectionSolution(
        markov=markov,
        definition_9=meets,
        relevant=relevant,
        values=values,
        value=value,
        choices=tuple(choices),
    )


def _solved(coverage: Coverage, budget: Budget) -> tuple[float | None, list[CandidateChoice]]:
    from absel_verify.model.flat.conversion import mdp_of_table
    from absel_verify.solvers.criterion import Criterion
    from absel_verify.solvers.planning.dynamic_programming import solve

    budget.spend()
    task = task_of(coverage.model, coverage.selection)
    decider, view = Decider(task), task.abstractions[TASK_ABSTRACTION]
    observed = decider.observed(view)
    table = markov_table(observed, budget)
    solution = solve(mdp_of_table(observed, table), Criterion.of(task), budget)
    names = {switch_to(candidate): candidate.name for candidate in coverage.selection.candidates}
    pairs = [(observed.views[label], action) for label, row in table.items() for action in row]
    choices = []
    for (seen, action), played in zip(pairs, solution.policy, strict=False):
        if played and seen[0] == CHOOSING:
            shown = list(zip(view.entries, seen, strict=True))[1:]
            sees = {label: item for label, item in shown if item not in (HIDDEN, task.hidden)}
            choices.append(CandidateChoice(sees=sees, candidate=names[action]))
    return Value.of(solution).finite, choices
