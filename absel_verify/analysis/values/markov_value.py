"""The optimum of the MDP that a Markov abstraction induces."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from absel_verify.analysis.values.enumerations import Enumerations, only
from absel_verify.analysis.values.found_policy import FoundPolicy
from absel_verify.analysis.values.value import Value
from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.markov.complete.belief_basis import BasisProof
from absel_verify.markov.complete.induced_mdp import markov_table
from absel_verify.markov.procedure import Decider, Decision
from absel_verify.markov.structural import GraphProof
from absel_verify.model.expressions.rule import topological_order
from absel_verify.model.expressions.tree import now
from absel_verify.model.factored_mdp import Abstraction, State
from absel_verify.model.flat.conversion import mdp_of_table
from absel_verify.model.flat.mixtures import as_one_node, merged
from absel_verify.model.flat.sparse import Array, SparseMDP
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.dynamic_programming import solve
from absel_verify.solvers.planning.rational import solve_exactly
from absel_verify.solvers.solution import Solution

_MAX_EXACT_WORK = 10_000_000


class InducedMDP(NamedTuple):
    """Each situation of `mdp` is one abstract state of `seen`, whose number `labels` give."""

    mdp: SparseMDP
    seen: Abstraction
    views: Callable[[], Sequence[State]]
    labels: Callable[[], Array]

    def value(self, solution: Solution, criterion: Criterion) -> Value:
        def exactly(budget: Budget) -> Value:
            exact = solve_exactly(self.mdp, criterion, budget, solution.policy)
            return self.value(exact, criterion)

        def table_at(step: int) -> Array:
            table = np.zeros((len(self.mdp.node), self.mdp.action.max() + 1))
            table[self.labels()[self.mdp.situation], self.mdp.action] = solution.policy_at(step)
            return table

        changes = range(solution.first_change or criterion.horizon, criterion.horizon)
        policy = FoundPolicy(self.seen, self.views, table_at, changes)
        return replace(Value.of(solution), policy=policy, exactly=exactly)


def markov_value(
    decider: Decider, enumerations: Enumerations, decision: Decision, budget: Budget
) -> Value:
    criterion = enumerations.criterion

    def solved(induced: InducedMDP) -> Value:
        return induced.value(solve(induced.mdp, criterion, budget), criterion)

    if not isinstance(decision.evidence, GraphProof):
        return solved(_of_table(decider, decision, budget))
    useful = _informative(decider.structure, decision.abstraction)
    return enumerations.once(
        frozenset(rule.expr for rule in useful.entries.values()),
        lambda: solved(_with_noise_averaged(decider.structure, enumerations, useful, budget)),
        budget,
    )


def _of_table(decider: Decider, decision: Decision, budget: Budget) -> InducedMDP:
    if isinstance(decision.evidence, BasisProof):
        observed, table = decision.evidence.observed, decision.evidence.table
    else:
        observed = decider.observed(decision.abstraction)
        table = markov_table(observed, budget.part(work=_MAX_EXACT_WORK))
    mdp = mdp_of_table(observed, table, decider.structure.original.actions)
    views = [observed.views[label] for label in table]
    return InducedMDP(mdp, decision.abstraction, lambda: views, lambda: mdp.node)


def _with_noise_averaged(
    structure: DependencyGraph, enumerations: Enumerations, seen: Abstraction, budget: Budget
) -> InducedMDP:
    listing = enumerations.listing(structure.cone_of_influence(seen.reads), budget)
    mdp = as_one_node(listing.mdp) if structure.is_bandit else listing.mdp
    labelling = listing.labelling(seen)
    count = labelling.size + 1
    labels = np.unique(mdp.node * count + labelling.labels) % count
    if len(labels) > count:
        raise TooLarge("its abstract states do not fix the state less its noise")
    return InducedMDP(merged(mdp, labelling.labels), seen, labelling.views, lambda: labels)


def _informative(structure: DependencyGraph, abstraction: Abstraction) -> Abstraction:
    """For an abstraction proved by the graph: its entries that bear on the value."""
    starts = structure.model.start_network

    def behind(names: Iterable[str]) -> set[str]:
        if structure.is_bandit:
            return {var.name for var in topological_order(starts, map(now, names))}
        return set(names) - abstraction.kept_components

    useful = only(abstraction, lambda reads: False)
    while True:
        cone = set(structure.cone_of_influence(useful.reads))
        unsure = behind(cone)
        more = only(abstraction, lambda r: r <= cone or bool(behind(r) & unsure))  # noqa: B023
        if len(more.entries) == len(useful.entries):
            return useful
        useful = more
