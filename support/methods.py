"""Running one method of the decision procedure by itself."""

from __future__ import annotations

from functools import partial

from absel_verify.core.budget import Budget
from absel_verify.markov import compositional, invariant, structural
from absel_verify.markov.decision import Decision, Method
from absel_verify.markov.procedure import Attempt, Decider, DecisionStage, completely
from absel_verify.markov.search import coupled_rollouts
from absel_verify.markov.workspace import QUICK_WORK

METHODS: dict[Method, Attempt] = {
    Method.GRAPH: structural.attempt,
    Method.LOCAL: partial(compositional.attempt, work=QUICK_WORK, widenings=4),
    Method.INVARIANT: invariant.attempt,
    Method.SEARCH: partial(coupled_rollouts.attempt, rounds=20),
    Method.COMPLETE: completely,
}


def run_method(method: str, decider: Decider, decision: Decision) -> None:
    decider.run(DecisionStage(Method(method), METHODS[Method(method)]), decision, Budget())
