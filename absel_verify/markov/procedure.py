"""Reaching verdicts: the stages of the schedule in turn, under one budget."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from absel_verify.core.budget import Budget
from absel_verify.core.errors import Limit, TooLarge
from absel_verify.core.progress import announce
from absel_verify.markov.bisimulation import is_bisimulation
from absel_verify.markov.decision import Decision, Method, Verdict
from absel_verify.markov.schedule import QUICK_STAGES, SCHEDULE, DecisionStage
from absel_verify.markov.workspace import Workspace
from absel_verify.model.factored_mdp import Abstraction

__all__ = ["Decider", "Decision", "Method", "Verdict"]

_RULES_OF_A_LARGE_MODEL = 400


class Decider(Workspace):
    """Decides abstractions of one model, and remembers what they can share."""

    def decide(
        self, abstractions: Sequence[Abstraction], budget: Budget, *, quick: bool = False
    ) -> list[Decision]:
        """All get the cheap stages before any gets a costly one. `quick` stops after those."""
        decisions = [Decision(abstraction) for abstraction in abstractions]
        paid: dict[object, float] = {}
        self.work_repeated({})  # ends earlier visits, which are no part of this count
        for stage in QUICK_STAGES if quick else SCHEDULE:
            for decision in decisions:
                if decision.evidence is None:
                    self.run(stage, decision, budget)
                    # States that an earlier stage or abstraction enumerated are paid for once.
                    with contextlib.suppress(TooLarge):
                        budget.spend(-self.work_repeated(paid))
        self.searches.clear()
        return decisions

    def run(self, stage: DecisionStage, decision: Decision, budget: Budget) -> None:
        abstraction = decision.abstraction
        announce(f"deciding {abstraction.name}: {stage.method}")
        # Any other method has more to do in a larger model; enumerating has less to hope for.
        scale = 1 + (stage.method != Method.COMPLETE) * self.n_rules / _RULES_OF_A_LARGE_MODEL
        try:
            if evidence := stage.attempt(self, abstraction, budget.part(work=scale * stage.work)):
                decision.method, decision.evidence = stage.method, evidence
                self.searches.pop(abstraction, None)
        except TooLarge as error:
            decision.obstacle = str(error)
            if error.limit is Limit.MEMORY:
                self.forget_dynamics()

    def bisimulation(self, decision: Decision, budget: Budget) -> bool | None:
        """Whether states that look alike behave alike; None if that could not be settled."""
        return is_bisimulation(self, decision, budget)
