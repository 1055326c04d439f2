"""Which states to split off from the cluster that a witness ends in.

The witness's two predictions are averages over the cluster's states, so those states cannot all
give its event the same probability. They are cut in two by that probability.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.markov.decision import Decision
from absel_verify.markov.quotient.results import ClusterSplit
from absel_verify.markov.witness import Event, Witness
from absel_verify.markov.workspace import Workspace
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import ZERO, Value, fraction, probability
from absel_verify.model.expressions.tree import Const
from absel_verify.model.factored_mdp import Abstraction, State, keeping
from absel_verify.model.flat.exact import ExactStep


def cluster_split(workspace: Workspace, decision: Decision, budget: Budget) -> ClusterSplit | None:
    """None unless a refuted abstraction is given by labels, and its states fit the budget."""
    witness, abstraction = decision.evidence, decision.abstraction
    if isinstance(witness, Witness) and _is_labelling(abstraction):
        with contextlib.suppress(TooLarge):
            return _split(workspace, abstraction, witness, budget)
    return None


def _is_labelling(abstraction: Abstraction) -> bool:
    exprs = (rule.expr for rule in abstraction.entries.values())
    is_look_up = any(expr.op is ops.INDEX and isinstance(expr.args[0], Const) for expr in exprs)
    return is_look_up and not abstraction.memory


def _split(
    workspace: Workspace, abstraction: Abstraction, witness: Witness, budget: Budget
) -> ClusterSplit:
    cone, history = workspace.cone(abstraction), witness.histories[0]
    cluster = history.steps[-1].state if history.steps else history.start
    view, step = workspace.observed(abstraction).view, ExactStep(workspace.structure.model, cone)
    seen, members = tuple(cluster.values()), []
    for state in _reachable_states(workspace, cone, budget):
        budget.spend(4)
        members += [state] * (view(state) == seen)
    action, event = witness.action, witness.event
    if not all(action in step.available_actions(state) for state in members):
        event = Event(available=True)

    def entries(state: State) -> dict[str, Value]:
        return dict(zip(abstraction.entries, view(state), strict=True))

    predicted = {s: _prediction(step, s, action, event, entries, budget) for s in members}
    members.sort(key=predicted.__getitem__)
    cut = _best_cut([predicted[state] for state in members])
    leaving, staying = sorted([members[cut:], members[:cut]], key=len)
    named = set(leaving)
    return ClusterSplit(
        cluster=cluster,
        size=len(members),
        states=tuple(dict(zip(cone, s, strict=True)) for s in predicted if s in named),
        action=action,
        event=event,
        their_range=(predicted[leaving[0]], predicted[leaving[-1]]),
        others_range=(predicted[staying[0]], predicted[staying[-1]]),
    )


def _reachable_states(workspace: Workspace, cone: tuple[str, ...], budget: Budget) -> list[State]:
    # A verdict alone does not wait for SciPy.
    from absel_verify.model.flat.enumeration import enumerate_states

    found = enumerate_states(workspace.structure, cone, budget)
    return found.labelling(keeping(cone)).views()


def _prediction(
    step: ExactStep,
    state: State,
    action: Value,
    event: Event,
    entries: Callable[[State], Mapping[str, Value]],
    budget: Budget,
) -> Fraction:
    if "available" in event:
        return Fraction(action in step.available_actions(state))
    outcomes = step.outcomes(state, action, budget)
    budget.spend(len(outcomes))
    if "mean_reward" in event:
        return fraction(sum((probability(reward) * p for reward, _, p in outcomes), ZERO))

    def holds(reward: Value, entered: State | None) -> bool:
        if event.get("reward", reward) != reward:
            return False
        if entered is None:
            return "state" not in event
        return "ended" not in event and event.get("state", {}).items() <= entries(entered).items()

    return fraction(sum((p for reward, entered, p in outcomes if holds(reward, entered)), ZERO))


def _best_cut(ascending: Sequence[Fraction]) -> int:
    """Where to cut so that the two parts are tightest, as k-means would; never between equals."""
    low, span = ascending[0], ascending[-1] - ascending[0]
    totals = list(itertools.accumulate(float((item - low) / span) for item in ascending))
    count = len(ascending)

    def separation(cut: int) -> float:
        below, above = totals[cut - 1] / cut, (totals[-1] - totals[cut - 1]) / (count - cut)
        return cut * (count - cut) * (above - below) ** 2

    return max((k for k in range(1, count) if ascending[k - 1] != ascending[k]), key=separation)
