"""Reaching verdicts: the stages of the schedule in turn, under one budget."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.markov.bisimulation import is_bisimulation
from absel_verify.markov.complete import belief_basis as complete
from absel_verify.markov.compositional import prove_locally
from absel_verify.markov.decision import Decision, Method, Verdict
from absel_verify.markov.schedule import SCHEDULE, DecisionStage
from absel_verify.markov.structural import prove_by_graph
from absel_verify.markov.witness import Witness
from absel_verify.markov.workspace import QUICK_WORK, Workspace
from absel_verify.model.factored_mdp import Abstraction

__all__ = ["Decider", "Decision", "Method", "Verdict"]


class Decider(Workspace):
    """Decides abstractions of one model, and remembers what they can share."""

    def decide(
        self, abstractions: Sequence[Abstraction], budget: Budget, *, quick: bool = False
    ) -> list[Decision]:
        """All get the cheap stages before any gets a costly one. `quick` stops after those."""
        decisions = [Decision(abstraction) for abstraction in abstractions]
        for stage in SCHEDULE:
            if stage.quick or not quick:
                self.run(stage, decisions, budget)
        for abstraction in abstractions:
            self.forget(abstraction)
        return decisions

    def run(self, stage: DecisionStage, decisions: Sequence[Decision], budget: Budget) -> None:
        """One stage, on those of `decisions` that it takes."""
        if not (taken := list(filter(stage.takes, decisions))):
            return
        if stage.frees_memory:
            self.forget_dynamics()
        abstractions = [decision.abstraction for decision in taken]
        outcomes = stage.attempt(self, abstractions, budget.part(share=stage.share))
        for decision, outcome in zip(taken, outcomes, strict=True):
            if isinstance(outcome, TooLarge):
                decision.obstacle = str(outcome)
            elif outcome is not None:
                decision.method, decision.evidence = stage.method, outcome
                self.forget(decision.abstraction)

    def bisimulation(self, decision: Decision, budget: Budget) -> bool | None:
        """Whether states that look alike behave alike; None if that could not be settled."""
        return is_bisimulation(self, decision, budget)

    def only_first_step_differs(self, decision: Decision, budget: Budget) -> bool:
        """Whether a refuted abstraction is proved Markov from its second step on."""
        witness, abstraction = decision.evidence, decision.abstraction
        if not isinstance(witness, Witness) or witness.histories[0].steps or not witness.length:
            return False
        with contextlib.suppress(TooLarge):
            self.keep_to(budget)
            if prove_by_graph(self.structure, abstraction, from_the_start=False):
                return True
            if self.is_small(abstraction):
                found = complete.decide(self.observed(abstraction), budget, skip_start=True)
                return isinstance(found, complete.BasisProof)
            partition = self.partition(abstraction)
            self.forget(abstraction)
            return prove_locally(partition, budget, work=QUICK_WORK, skip_start=True) is not None
        return False
