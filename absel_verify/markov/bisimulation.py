"""Whether a given abstraction is a bisimulation: all states that look alike behave alike."""

from __future__ import annotations

import contextlib
import itertools
import math

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.markov.complete import belief_basis as complete
from absel_verify.markov.compositional import prove_locally
from absel_verify.markov.decision import Decision
from absel_verify.markov.search.coupled_rollouts import run_search
from absel_verify.markov.search.witness_search import UnlikeStatesSearch
from absel_verify.markov.structural import GraphProof
from absel_verify.markov.workspace import Workspace
from absel_verify.model.expressions.rule import roots
from absel_verify.model.expressions.tree import ACTION, Const, Expr, next_value, now, substitute
from absel_verify.model.factored_mdp import END, REWARD, Abstraction, State
from absel_verify.model.flat.exact import max_rows
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.inference.variable_elimination import Joint, Query

_WORK_ON_NOISE, _WORK_TO_SEARCH, _WORK_TO_ENUMERATE = 1_500_000, 1_000_000, 2_000_000
_SEARCH_ROUNDS = 40


def is_bisimulation(workspace: Workspace, decision: Decision, budget: Budget) -> bool | None:
    """None if that could not be settled."""
    evidence, abstraction = decision.evidence, decision.abstraction
    if evidence is None or evidence.bisimulation is not None:
        return None if evidence is None else evidence.bisimulation
    if isinstance(evidence, GraphProof) and evidence.noise:
        with contextlib.suppress(TooLarge):
            allowance = budget.part(work=_WORK_ON_NOISE)
            return noise_shows_or_is_idle(workspace.structure, abstraction, allowance)
    with contextlib.suppress(TooLarge):
        budget.spend()
        if not workspace.is_small(abstraction):
            partition = workspace.partition(abstraction, budget)
            search = UnlikeStatesSearch(partition, workspace.seed)
            run_search(workspace.stepper, search, _SEARCH_ROUNDS, budget.part(work=_WORK_TO_SEARCH))
            if search.found:
                return False
            local = prove_locally(partition, budget, widenings=2)
            if local and local.bisimulation:
                return True
        allowance = budget.part(work=_WORK_TO_ENUMERATE)
        return complete.bisimulation(workspace.observed(abstraction, budget), allowance) is not None
    return None


def noise_shows_or_is_idle(
    structure: DependencyGraph, abstraction: Abstraction, budget: Budget
) -> bool:
    """The answer for an abstraction that hides only i.i.d. noise.

    All else that matters is seen whole, and the next noise is independent of everything. So it is
    a bisimulation exactly when, in each reachable state of the rest, noise that looks alike moves
    the rest alike. Filling that state into the rules first leaves little noise to go through.
    """
    model, cone = structure.model, structure.cone_of_influence(abstraction.reads)
    iid = structure.iid_noise(cone)
    lasting = [now(name) for name in cone if name not in iid]
    wanted, limit = (
        [*(next_value(var.name) for var in lasting), REWARD, END],
        max_rows(len(lasting)) // 8,
    )
    rules = {var: model.step_network[var] for var in structure.step_vars(v.name for v in lasting)}
    states = list(
        Query(model.start_network, [], lasting, max_rows=limit).distribution(budget=budget)
    )
    met = set(states)
    for state in states:
        known = dict(zip(lasting, state, strict=True))
        filled, done = {var: Const(value) for var, value in known.items()}, dict[Expr, Expr]()
        step = {var: r.rewritten(substitute(r.expr, filled, done)) for var, r in rules.items()}
        shown = [
            r.rewritten(substitute(r.expr, filled, done)) for r in abstraction.entries.values()
        ]
        acting = [var for var in roots(step, wanted) if var is not ACTION]
        mixed = {var for rule in shown if rule.expr.op for var in rule.expr.reads}
        noise = [*acting, *sorted(mixed - set(acting))]
        axes = [list(model.components[var.name].start.distribution({})) for var in noise]
        budget.afford(10 * math.prod(map(len, axes)) * len(model.actions))
        query = Query(step, [*acting, ACTION], wanted, max_rows=limit)
        budget.spend(2 * query.work_to_plan + 2 * len(done))
        shown = [rule for rule in shown if rule.expr.reads and rule.expr.reads <= set(noise)]
        table: dict[State, list[Joint]] = {}
        for values in itertools.product(*axes):
            distributions = [
                query.distribution(*values[: len(acting)], action, budget=budget)
                for action in model.available_actions(known)
            ]
            budget.spend(10 + 2 * sum(map(len, distributions)))
            distributions = [_as_seen(distribution) for distribution in distributions]
            view = tuple(rule.value(dict(zip(noise, values, strict=True))) for rule in shown)
            if table.setdefault(view, distributions) != distributions:
                return False
            entered = dict.fromkeys(
                row[:-2] for distribution in distributions for row in distribution if not row[-1]
            )
            states += [following for following in entered if following not in met]
            met.update(entered)
    return True


def _as_seen(distribution: Joint) -> Joint:
    """At the end no next state is seen."""
    seen: Joint = {}
    for row, chance in distribution.items():
        key = row[-2:] if row[-1] else row
        seen[key] = seen[key] + chance if key in seen else chance
    return seen
