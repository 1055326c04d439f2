"""Running one method of the decision procedure by itself."""

from __future__ import annotations

from functools import partial

from absel_verify.core.budget import Budget
from absel_verify.markov import compositional, invariant, structural
from absel_verify.markov.complete import method as complete
from absel_verify.markov.decision import Decision, Method
from absel_verify.markov.procedure import Decider
from absel_verify.markov.schedule import Attempt, DecisionStage, one_by_one
from absel_verify.markov.search.coupled_rollouts import find_witnesses
from absel_verify.markov.workspace import QUICK_WORK

METHODS: dict[Method, Attempt] = {
    Method.GRAPH: one_by_one(structural.attempt),
    Method.LOCAL: one_by_one(partial(compositional.attempt, work=QUICK_WORK, widenings=4)),
    Method.INVARIANT: one_by_one(invariant.attempt),
    Method.SEARCH: partial(find_witnesses, rounds=20),
    Method.COMPLETE: one_by_one(complete.attempt),
}


def run_method(method: str, decider: Decider, decision: Decision) -> None:
    stage = DecisionStage(
        Method(method), METHODS[Method(method)], share=1, reason="it is under test"
    )
    decider.run(stage, [decision], Budget())
