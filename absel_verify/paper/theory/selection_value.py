"""Solving the selection task, which names the best candidate."""

from __future__ import annotations

import contextlib

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.markov.complete.induced_mdp import markov_table
from absel_verify.markov.procedure import Decider, Verdict
from absel_verify.model.selection_task import CHOOSING, TASK_ABSTRACTION, switch_to, task_of
from absel_verify.paper.theory.applicability import Coverage
from absel_verify.paper.theory.hypotheses import blind_switch
from absel_verify.paper.theory.results import CandidateChoice, SelectionSolution

_WORK_TO_SOLVE = 10_000_000


def solve_selection(coverage: Coverage, budget: Budget) -> SelectionSolution:
    assessor, relevant = coverage.assessor, coverage.relevant
    priced = assessor.priced(coverage.results, budget.part(share=0.5), ceilings=False)
    valued = [result for result, _ in priced]
    values = {result.name: result.value for result in valued}
    markov = coverage.task_decision.verdict
    value, choices = None, list[CandidateChoice]()
    if markov == Verdict.PROVED:
        with contextlib.suppress(TooLarge):
            value, choices = _solved(coverage, budget.part(work=_WORK_TO_SOLVE))
    known = {name: amount for name, amount in values.items() if amount is not None}
    all_markov = all(result.markov == Verdict.PROVED for result in valued)
    if not choices and all_markov and known == values and not blind_switch(coverage.selection):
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
    from absel_verify.analysis.values.valuation import Valuation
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
            sees = {label: item for label, item in shown if item != task.hidden}
            choices.append(CandidateChoice(sees=sees, candidate=names[action]))
    return Valuation.of(solution).finite, choices
