"""The order in which the methods take turns, and how much each may spend.

A method is a function of the workspace, an abstraction and a budget. It gives evidence, gives None
to pass the abstraction on, or raises `TooLarge`. To add one, write it and give it a row here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.core.progress import announce
from absel_verify.markov import compositional, invariant, structural
from absel_verify.markov.complete import method as complete
from absel_verify.markov.decision import Decision, Evidence, Method
from absel_verify.markov.search import coupled_rollouts
from absel_verify.markov.witness import Witness
from absel_verify.markov.workspace import FEW_TRANSITIONS, QUICK_WORK, Workspace
from absel_verify.model.factored_mdp import Abstraction

# Gives one outcome for each abstraction.
Attempt = Callable[[Workspace, Sequence[Abstraction], Budget], Iterable[Evidence | TooLarge | None]]

_VERY_FEW_TRANSITIONS = 1_000
_ENUMERABLE_TRANSITIONS = 4_000_000


def _is_undecided(decision: Decision) -> bool:
    return decision.evidence is None


def _may_have_shorter_witness(decision: Decision) -> bool:
    return isinstance(decision.evidence, Witness) and not decision.evidence.shortest


@dataclass(frozen=True)
class DecisionStage:
    """`share` is of the time that is left. The `quick` stages serve where many sets are tried."""

    method: Method
    attempt: Attempt
    share: float
    reason: str
    quick: bool = True
    takes: Callable[[Decision], bool] = _is_undecided
    frees_memory: bool = False


def one_by_one(
    method: Callable[[Workspace, Abstraction, Budget], Evidence | None],
    work_each: float = math.inf,
    work_in_all: float = math.inf,
) -> Attempt:
    """Each abstraction gets a turn, with its part of the stage's time."""

    def attempt(
        workspace: Workspace, abstractions: Sequence[Abstraction], budget: Budget
    ) -> Iterator[Evidence | TooLarge | None]:
        for abstraction, part in budget.part(work=work_in_all).shared(abstractions, work=work_each):
            announce(f"deciding {abstraction.name}")
            try:
                yield method(workspace, abstraction, part)
            except TooLarge as error:
                yield error

    return attempt


def _search(rounds: int) -> Attempt:
    return partial(coupled_rollouts.find_witnesses, rounds=rounds)


def _locally(widenings: int, work: int) -> Attempt:
    return one_by_one(partial(compositional.attempt, widenings=widenings, work=work))


def _completely_up_to(transitions: int) -> Attempt:
    return one_by_one(partial(complete.attempt_if_small, most=transitions))


SCHEDULE = (
    DecisionStage(
        Method.GRAPH,
        one_by_one(structural.attempt),
        share=1,
        reason="it enumerates nothing, and most sound abstractions are sound on the graph",
    ),
    DecisionStage(
        Method.COMPLETE,
        _completely_up_to(_VERY_FEW_TRANSITIONS),
        share=0.9,
        reason="on a tiny model it is quicker than setting up anything else",
    ),
    DecisionStage(
        Method.COMPLETE,
        one_by_one(complete.attempt_if_lumpable),
        share=0.7,
        reason="a flat model's rows can be compared as floats, and the first that differs ends it",
    ),
    DecisionStage(
        Method.SEARCH,
        _search(rounds=2),
        share=0.2,
        reason="most faults show within one step of the start",
    ),
    DecisionStage(
        Method.COMPLETE,
        _completely_up_to(FEW_TRANSITIONS),
        share=0.9,
        reason="on a small model it is sure to answer, and soon",
    ),
    DecisionStage(
        Method.LOCAL,
        _locally(widenings=0, work=QUICK_WORK),
        share=0.3,
        reason="small groups are cheap in a model of any size",
    ),
    DecisionStage(
        Method.SEARCH,
        _search(rounds=10),
        share=0.5,
        reason="these rounds go deeper, and act out the failures of groups",
    ),
    DecisionStage(
        Method.INVARIANT,
        one_by_one(invariant.attempt, work_each=QUICK_WORK),
        share=0.2,
        reason="twins and one-hot codes have few states of their own",
    ),
    DecisionStage(
        Method.LOCAL,
        _locally(widenings=4, work=QUICK_WORK),
        share=0.2,
        reason="a group may pass once its inputs follow their own rules",
    ),
    DecisionStage(
        Method.COMPLETE,
        one_by_one(complete.attempt, work_each=5 * QUICK_WORK),
        share=0.2,
        reason="few of a large model's states may be reachable",
    ),
    DecisionStage(
        Method.COMPLETE,
        _completely_up_to(_ENUMERABLE_TRANSITIONS),
        share=0.8,
        reason="a model that is sure to fit is worth most of the time",
        quick=False,
    ),
    DecisionStage(
        Method.SEARCH,
        _search(rounds=300),
        share=0.15,
        reason="a deep witness is likelier than a proof that the quick stages missed",
        quick=False,
    ),
    DecisionStage(
        Method.INVARIANT,
        one_by_one(invariant.attempt, work_each=25 * QUICK_WORK),
        share=0.1,
        reason="what is upstream of the hidden components may be large and still enumerable",
        quick=False,
    ),
    DecisionStage(
        Method.LOCAL,
        _locally(widenings=12, work=15 * QUICK_WORK),
        share=0.1,
        reason="a group's inputs may be ruled from far upstream",
        quick=False,
    ),
    DecisionStage(
        Method.COMPLETE,
        one_by_one(complete.attempt),
        share=0.85,
        reason="it is the only method that always answers, given the time",
        quick=False,
    ),
    DecisionStage(
        Method.SEARCH,
        _search(rounds=20_000),
        share=0.9,
        reason="it needs little memory, so it can use whatever time is left",
        quick=False,
        frees_memory=True,
    ),
    DecisionStage(
        Method.COMPLETE,
        one_by_one(complete.attempt, work_in_all=50 * QUICK_WORK),
        share=0.1,
        reason="its witness is a shortest one, where it gets that far quickly",
        quick=False,
        takes=_may_have_shorter_witness,
    ),
)
