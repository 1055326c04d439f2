"""Reaching verdicts: the order in which the methods take turns, and the work that each may do.

A method is a function of the workspace, an abstraction and a budget. It gives evidence, gives None
to pass the abstraction on, or raises `TooLarge`. To add one, write it and give it a row here.

A stage's allowance is fixed, and no share of the effort. So the evidence for an abstraction does
not depend on the effort or on the other abstractions: those only settle how far down it gets.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from absel_verify.core.budget import Budget
from absel_verify.core.errors import Limit, TooLarge
from absel_verify.core.progress import announce
from absel_verify.markov import compositional, invariant, structural
from absel_verify.markov.bisimulation import is_bisimulation
from absel_verify.markov.complete.induced_mdp import evidence_for
from absel_verify.markov.decision import Decision, Evidence, Method, Verdict
from absel_verify.markov.search import coupled_rollouts
from absel_verify.markov.workspace import FEW_TRANSITIONS, QUICK_WORK, Workspace
from absel_verify.model.factored_mdp import Abstraction

__all__ = ["Decider", "Decision", "Method", "Verdict"]

Attempt = Callable[[Workspace, Abstraction, Budget], Evidence | None]

_MILLION = 1_000_000
_RULES_OF_A_LARGE_MODEL = 400


@dataclass(frozen=True)
class DecisionStage:
    """`work` is for one abstraction of a small model."""

    method: Method
    attempt: Attempt
    work: float = math.inf


def _search(rounds: int, work: float) -> DecisionStage:
    return DecisionStage(Method.SEARCH, partial(coupled_rollouts.attempt, rounds=rounds), work)


def _local(widenings: int, work_a_group: int, work: float) -> DecisionStage:
    attempt = partial(compositional.attempt, widenings=widenings, work=work_a_group)
    return DecisionStage(Method.LOCAL, attempt, work)


def completely(workspace: Workspace, abstraction: Abstraction, budget: Budget) -> Evidence:
    return evidence_for(workspace.observed(abstraction, budget), list(abstraction.entries), budget)


def _complete_up_to(transitions: int, work: float) -> DecisionStage:
    def attempt(workspace: Workspace, abstraction: Abstraction, budget: Budget) -> Evidence | None:
        budget.spend()
        is_small = workspace.is_small(abstraction, transitions)
        return completely(workspace, abstraction, budget) if is_small else None

    return DecisionStage(Method.COMPLETE, attempt, work)


def _if_narrow(workspace: Workspace, abstraction: Abstraction, budget: Budget) -> Evidence:
    """It gives up early where the start and one step alone are costly."""
    probe = budget.part(work=QUICK_WORK / 2)
    dynamics = workspace.dynamics(workspace.cone(abstraction), probe)
    dynamics.moves(next(iter(dynamics.starts(probe)[0])), probe)
    return completely(workspace, abstraction, budget)


def _lumping(workspace: Workspace, abstraction: Abstraction, budget: Budget) -> Evidence | None:
    if not (workspace.structure.original.kernel and workspace.cone(abstraction)):
        return None
    # Other models do not wait for SciPy.
    from absel_verify.markov.quotient.lumping import prove_lumpable

    return prove_lumpable(workspace, abstraction, budget)


# These serve where many sets are tried.
QUICK_STAGES = (
    # It enumerates nothing, and most sound abstractions are sound on the graph.
    DecisionStage(Method.GRAPH, structural.attempt),
    # On a tiny model this is quicker than setting up anything else.
    _complete_up_to(1_000, QUICK_WORK),
    # A flat model's rows can be compared as floats, and the first that differs ends it.
    DecisionStage(Method.COMPLETE, _lumping),
    # Most faults show within one step of the start.
    _search(coupled_rollouts.EARLY_ROUNDS, _MILLION),
    # On a small model this is sure to answer, and soon.
    _complete_up_to(FEW_TRANSITIONS, 8 * _MILLION),
    # Small groups are cheap in a model of any size.
    _local(0, QUICK_WORK, _MILLION),
    # Twins and one-hot codes have few states of their own.
    DecisionStage(Method.INVARIANT, invariant.attempt, QUICK_WORK),
    # Few of a large model's states may be reachable.
    DecisionStage(Method.COMPLETE, _if_narrow, 10 * QUICK_WORK),
    # These rounds go deeper, and act out the failures of groups.
    _search(16, 3 * _MILLION),
    # A group may pass once its inputs follow their own rules.
    _local(4, QUICK_WORK, _MILLION),
)
SCHEDULE = (
    *QUICK_STAGES,
    # A deep witness is likelier than a proof that the quick stages missed.
    _search(300, 3 * _MILLION),
    # What is upstream of the hidden components may be large and still enumerable.
    DecisionStage(Method.INVARIANT, invariant.attempt, 2 * _MILLION),
    # A group's inputs may be ruled from far upstream.
    _local(12, 15 * QUICK_WORK, 2 * _MILLION),
    # Only this method always answers, given the work.
    DecisionStage(Method.COMPLETE, completely, 28 * _MILLION),
    # The rest is for more than the default effort, or for where enumerating fails at once.
    _search(20_000, 30 * _MILLION),
    DecisionStage(Method.COMPLETE, completely),
    _search(20_000, math.inf),
)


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
            is_cut = decision.obstacle and decision.obstacle.limit is Limit.TIME
            if not is_cut and (stage.method == Method.COMPLETE or not decision.obstacle):
                decision.obstacle = error.with_traceback(None)
            if error.limit is Limit.MEMORY:
                self.forget_dynamics()

    def bisimulation(self, decision: Decision, budget: Budget) -> bool | None:
        """Whether states that look alike behave alike; None if that could not be settled."""
        return is_bisimulation(self, decision, budget)
