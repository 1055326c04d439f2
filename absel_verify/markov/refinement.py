"""What to keep as well, so that a refuted abstraction becomes Markov: components, or frames."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import NamedTuple

from msgspec import field

from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.core.progress import announce
from absel_verify.core.results import Record
from absel_verify.markov.decision import Decision, Verdict
from absel_verify.markov.procedure import Decider
from absel_verify.markov.quotient.cluster_split import cluster_split
from absel_verify.markov.quotient.results import ClusterSplit
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import now
from absel_verify.model.factored_mdp import Abstraction
from absel_verify.model.memory import remembering, with_frames

_MAX_TRIES = 70
_MAX_FRAMES = 3
_MAX_ENTRIES_TO_STACK = 32
_WORK_TO_STACK_A_RULE, _WORK_ON_FRAMES = 100, 400_000


class Refinements(Record, frozen=True, kw_only=True):
    """What would make a refuted abstraction Markov. docs/verdicts.md describes each field."""

    first_step_only: bool = False
    refinement: tuple[str, ...] | None = field(default=None, name="mend")
    refinement_is_fewest: bool | None = field(default=None, name="mend_is_fewest")
    refinement_frames: int | None = field(default=None, name="mend_frames")
    refinement_memory: tuple[str, ...] | None = field(default=None, name="mend_memory")
    split: ClusterSplit | None = None

    # The same under their names in the JSON.
    mend = property(attrgetter("refinement"))
    mend_is_fewest = property(attrgetter("refinement_is_fewest"))
    mend_frames = property(attrgetter("refinement_frames"))
    mend_memory = property(attrgetter("refinement_memory"))


def refinements(
    decider: Decider, decision: Decision, budget: Budget, *, frames: bool = True
) -> Refinements:
    """None of them unless it is refuted. `frames` says whether to try stacking frames too."""
    if decision.verdict != Verdict.REFUTED:
        return Refinements()
    abstraction, refiner = decision.abstraction, Refiner(decider)
    announce(f"refining {abstraction.name}")
    split = cluster_split(decider, decision, budget.part(share=0.4))
    first_step_only = decider.only_first_step_differs(decision, budget.part(share=0.4))
    components, fewest = refiner.by_components(abstraction, budget.part(share=0.7))
    count, memory = (frames and refiner.by_frames(abstraction, budget)) or (None, None)
    return Refinements(
        first_step_only=first_step_only,
        refinement=components,
        refinement_is_fewest=fewest,
        refinement_frames=count,
        refinement_memory=memory,
        split=split,
    )


class Refinement(NamedTuple):
    components: tuple[str, ...]
    fewest: bool  # every smaller set was refuted


class FrameRefinement(NamedTuple):
    """So many frames are Markov. Of what they add, `memory` is enough."""

    frames: int
    memory: tuple[str, ...]


class Refiner:
    """Whatever it names is proved to make the abstraction Markov."""

    def __init__(self, decider: Decider) -> None:
        self._decider, self._structure = decider, decider.structure

    def by_components(self, abstraction: Abstraction, budget: Budget) -> Refinement:
        structure, kept = self._structure, abstraction.kept_components
        cone = structure.cone_of_influence(abstraction.reads)
        sure = structure.ordered(set(cone) - kept - structure.iid_noise(cone))
        if len(sure) > _MAX_TRIES:
            return Refinement(sure, fewest=False)

        def is_enough(added: tuple[str, ...]) -> bool:
            return self._verdict(abstraction, added, budget) == Verdict.PROVED

        # A flat model's one component is everything, so its features come first.
        features = tuple(k for k in structure.original.features if k not in abstraction.entries)
        if structure.original.without_memory.kernel and features and is_enough(features):
            features = _shrunk(features, is_enough, budget)
            return Refinement(features, fewest=len(features) == 1)
        # What only another abstraction remembers is no part of the user's model.
        dropped = (c for c in structure.original.without_memory.components if c not in kept)
        pool = list(dict.fromkeys([*sure, *dropped]))
        smaller = (s for size in range(1, len(sure)) for s in itertools.combinations(pool, size))
        fewest = True
        for number, added in enumerate(smaller):
            if number == _MAX_TRIES or budget.has_run_out:
                return Refinement(_shrunk(sure, is_enough, budget), fewest=False)
            verdict = self._verdict(abstraction, added, budget)
            if verdict == Verdict.PROVED:
                return Refinement(structure.ordered(added), fewest or len(added) == 1)
            fewest = fewest and verdict == Verdict.REFUTED
        return Refinement(sure, fewest)

    def by_frames(self, abstraction: Abstraction, budget: Budget) -> FrameRefinement | None:
        """The fewest frames that a quick try proves Markov, if up to three are."""
        if len(self._decider.cone(abstraction)) + len(abstraction.entries) > _MAX_ENTRIES_TO_STACK:
            return None
        budget = budget.part(work=_WORK_ON_FRAMES)
        # An entry may have too many values to remember.
        with contextlib.suppress(InputError, TooLarge):
            for frames in range(2, _MAX_FRAMES + 1):
                budget.spend(_WORK_TO_STACK_A_RULE * frames * self._decider.n_rules)
                if found := self._stacked(abstraction, frames, budget):
                    return found
        return None

    def _stacked(
        self, abstraction: Abstraction, frames: int, budget: Budget
    ) -> FrameRefinement | None:
        model = self._structure.original.without_memory
        stacked = with_frames(abstraction, frames, taken=model.components)
        decider = Decider(remembering(model, [stacked]), self._decider.seed)

        def is_enough(added: tuple[str, ...]) -> bool:
            entries = {label: stacked.entries[label] for label in (*abstraction.entries, *added)}
            larger = Abstraction(abstraction.name, entries, stacked.memory)
            return decider.decide([larger], budget, quick=True)[0].verdict == Verdict.PROVED

        added = tuple(label for label in stacked.entries if label not in abstraction.entries)
        if not is_enough(added):
            return None
        return FrameRefinement(frames, _shrunk(added, is_enough, budget))

    def _verdict(self, abstraction: Abstraction, added: Iterable[str], budget: Budget) -> Verdict:
        features = self._structure.original.features
        entries = {**abstraction.entries, **{k: features.get(k) or Rule(now(k)) for k in added}}
        larger = Abstraction(abstraction.name, entries, abstraction.memory)
        return self._decider.decide([larger], budget, quick=True)[0].verdict


def _shrunk(
    added: tuple[str, ...], is_enough: Callable[[tuple[str, ...]], bool], budget: Budget
) -> tuple[str, ...]:
    """`added`, less each one in turn that the others do without."""
    for name in added:
        fewer = tuple(other for other in added if other != name)
        if fewer and not budget.has_run_out and is_enough(fewer):
            added = fewer
    return added
