"""What to keep as well, so that a refuted abstraction becomes Markov: components, or frames."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.core.progress import announce
from absel_verify.markov.complete import belief_basis as complete
from absel_verify.markov.compositional import prove_locally
from absel_verify.markov.decision import Decision, Verdict
from absel_verify.markov.procedure import Decider
from absel_verify.markov.quotient.cluster_split import cluster_split
from absel_verify.markov.quotient.results import ClusterSplit
from absel_verify.markov.structural import prove_by_graph
from absel_verify.markov.witness import Witness
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import now
from absel_verify.model.factored_mdp import Abstraction
from absel_verify.model.memory import remembering, with_frames

_MAX_TRIES = 70
_MAX_FRAMES = 3
_MAX_ENTRIES_TO_STACK = 32
_WORK_TO_STACK_A_RULE, _WORK_ON_FRAMES = 100, 400_000


class Refinements(NamedTuple):
    """What would make a refuted abstraction Markov. docs/verdicts.md describes each, as `mend`."""

    first_step_only: bool = False
    refinement: tuple[str, ...] | None = None
    refinement_is_fewest: bool | None = None
    refinement_frames: int | None = None
    refinement_memory: tuple[str, ...] | None = None
    split: ClusterSplit | None = None


def refinements(
    decider: Decider, decision: Decision, budget: Budget, *, frames: bool = True
) -> Refinements:
    """None of them unless it is refuted. `frames` says whether to try stacking frames too."""
    if decision.verdict != Verdict.REFUTED:
        return Refinements()
    abstraction = decision.abstraction
    announce(f"refining {abstraction.name}")
    split = cluster_split(decider, decision, budget.part(share=0.4))
    first_step_only = only_first_step_differs(decider, decision, budget.part(share=0.4))
    components, fewest = by_components(decider, abstraction, budget.part(share=0.7))
    count, memory = (frames and by_frames(decider, abstraction, budget)) or (None, None)
    return Refinements(first_step_only, components, fewest, count, memory, split)


def only_first_step_differs(decider: Decider, decision: Decision, budget: Budget) -> bool:
    """Whether a refuted abstraction is proved Markov from its second step on."""
    witness, abstraction = decision.evidence, decision.abstraction
    if not isinstance(witness, Witness) or witness.histories[0].steps or not witness.length:
        return False
    with contextlib.suppress(TooLarge):
        decider.count_a_walk(budget)
        if prove_by_graph(decider.structure, abstraction, from_the_start=False):
            return True
        if decider.is_small(abstraction):
            found = complete.decide(decider.observed(abstraction, budget), budget, skip_start=True)
            return isinstance(found, complete.BasisProof)
        return bool(prove_locally(decider.partition(abstraction, budget), budget, skip_start=True))
    return False


def by_components(
    decider: Decider, abstraction: Abstraction, budget: Budget
) -> tuple[tuple[str, ...], bool]:
    """Components that are proved to make it Markov, and whether every smaller set was refuted."""
    structure, kept = decider.structure, abstraction.kept_components
    cone, model = decider.cone(abstraction), structure.original
    sure = structure.ordered(set(cone) - kept - structure.iid_noise(cone))
    if len(sure) > _MAX_TRIES:
        return sure, False

    def verdict(added: tuple[str, ...]) -> Verdict:
        entries = {name: model.features.get(name) or Rule(now(name)) for name in added}
        return _verdict(decider, abstraction, entries, budget)

    # A flat model's one component is everything, so its features come first.
    features = tuple(name for name in model.features if name not in abstraction.entries)
    if model.without_memory.kernel and features and (all_ := verdict(features)) != Verdict.REFUTED:
        if all_ != Verdict.PROVED:
            return (), False
        features = _shrunk(features, verdict, budget)
        return features, len(features) == 1
    # What only another abstraction remembers is no part of the user's model.
    dropped = (name for name in model.without_memory.components if name not in kept)
    pool = list(dict.fromkeys([*sure, *dropped]))
    smaller = (s for size in range(1, len(sure)) for s in itertools.combinations(pool, size))
    fewest = True
    for number, added in enumerate(smaller):
        if number == _MAX_TRIES or budget.has_run_out:
            return _shrunk(sure, verdict, budget), False
        if (found := verdict(added)) == Verdict.PROVED:
            return structure.ordered(added), fewest or len(added) == 1
        fewest = fewest and found == Verdict.REFUTED
    return sure, fewest


def by_frames(
    decider: Decider, abstraction: Abstraction, budget: Budget
) -> tuple[int, tuple[str, ...]] | None:
    """The fewest frames that a quick try proves Markov, and what of them is enough."""
    if len(decider.cone(abstraction)) + len(abstraction.entries) > _MAX_ENTRIES_TO_STACK:
        return None
    model, budget = decider.structure.original.without_memory, budget.part(work=_WORK_ON_FRAMES)

    def enough_of(frames: int) -> tuple[str, ...] | None:
        budget.spend(_WORK_TO_STACK_A_RULE * frames * decider.n_rules)
        stacked = with_frames(abstraction, frames, taken=model.components)
        with_memory = Decider(remembering(model, [stacked]), decider.seed)
        base = Abstraction(abstraction.name, abstraction.entries, stacked.memory)

        def verdict(added: tuple[str, ...]) -> Verdict:
            return _verdict(with_memory, base, {k: stacked.entries[k] for k in added}, budget)

        added = tuple(label for label in stacked.entries if label not in abstraction.entries)
        return _shrunk(added, verdict, budget) if verdict(added) == Verdict.PROVED else None

    # An entry may have too many values to remember.
    with contextlib.suppress(InputError, TooLarge):
        for frames in range(2, _MAX_FRAMES + 1):
            if (memory := enough_of(frames)) is not None:
                return frames, memory
    return None


def _verdict(
    decider: Decider, abstraction: Abstraction, added: Mapping[str, Rule], budget: Budget
) -> Verdict:
    larger = Abstraction(abstraction.name, {**abstraction.entries, **added}, abstraction.memory)
    return decider.decide([larger], budget, quick=True)[0].verdict


def _shrunk(
    added: tuple[str, ...], verdict: Callable[[tuple[str, ...]], Verdict], budget: Budget
) -> tuple[str, ...]:
    """`added`, less each one in turn that the others do without."""
    for name in added:
        fewer = tuple(other for other in added if other != name)
        if fewer and not budget.has_run_out and verdict(fewer) == Verdict.PROVED:
            added = fewer
    return added
