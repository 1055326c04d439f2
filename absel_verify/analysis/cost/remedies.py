"""What else an agent could see, and the loss that each such remedy leaves."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from absel_verify.analysis.assessment import AbstractionResult, Assessor
from absel_verify.analysis.cost.results import LeftOut, Remedy
from absel_verify.analysis.values.max_loss import Gate, MaxLoss
from absel_verify.analysis.values.valuation import NO_LOSS, Loss, Valuation, ValueStatus
from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.core.progress import announce
from absel_verify.core.results import listed
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import Expr
from absel_verify.model.factored_mdp import Abstraction, keeping
from absel_verify.model.memory import remembering
from absel_verify.model.spec.abstractions import scope_of
from absel_verify.model.spec.candidates import framed

_MOST_COMPONENTS = 3  # in one remedy, but for the set of all that matter
_MOST_FRAMES = 3
_SETS_EXTENDED = 2
_TRANSITIONS_A_SECOND = 300_000  # enumerated and searched; a remedy that cannot fit is not begun
_SAME_LOSS = 1e-9  # relative to the values
_WORTH_ADDING = 1e-3  # the share of the loss that a larger set has to win back
_LOG10_MOST_COUNTED = 12


class Priced(NamedTuple):
    result: AbstractionResult
    value: Valuation
    loss: Loss


# Abstractions that were priced in this run, by what they show.
PriceList = dict[frozenset[Expr], Priced]


def shown_by(abstraction: Abstraction) -> frozenset[Expr]:
    return frozenset(rule.expr for rule in abstraction.entries.values())


@dataclass(frozen=True)
class Addition:
    """The frames are of the abstraction with these components."""

    components: tuple[str, ...] = ()
    frames: int = 1

    def is_part_of(self, other: Addition) -> bool:
        is_within = set(self.components) <= set(other.components) and self.frames <= other.frames
        return is_within and self != other


class RemedySearch:
    """Small remedies first; larger ones only while none brings the loss within the limit."""

    def __init__(self, assessor: Assessor, base: Priced, limit: MaxLoss, known: PriceList) -> None:
        self._assessor, self._base, self._limit, self._known = assessor, base, limit, known
        self._abstraction = base.result._decision.abstraction
        self._scope = scope_of(assessor.model)
        self._parts: Mapping[str, Rule] = {**self._scope.droppable, **self._scope.component_rules}
        self.found: dict[Addition, Priced] = {}
        self._left_out: list[Addition] = []

    def try_components(self, budget: Budget) -> None:
        structure, kept = self._assessor.decider.structure, self._abstraction.kept_components
        # All that bears on the value loses nothing, so there is always one remedy that is enough.
        if whole := tuple(name for name in structure.core if name not in kept):
            self._try([Addition(whole)], budget.part(share=0.3))
        if self._base.value.status == ValueStatus.NOT_COMPUTED:
            return
        names = self._dropped()
        level = [Addition((name,)) for name in names]
        for _ in range(_MOST_COMPONENTS):
            self._try([one for one in level if not set(whole) <= set(one.components)], budget)
            if any(map(self.is_enough, level)) or not budget.seconds_left:
                return
            larger = (
                Addition(tuple(n for n in names if n in one.components or n == name))
                for one in self._ranked(level)[:_SETS_EXTENDED]
                for name in names
                if name not in one.components
            )
            level = list(dict.fromkeys(larger))

    def _dropped(self) -> list[str]:
        """The components or features that are not kept and may help; likely ones first."""
        structure, shown = self._assessor.decider.structure, shown_by(self._abstraction)
        core, every = set(structure.core), self._assessor.model.components
        idle = structure.iid_noise(every) - set(
            structure.cone_of_influence(self._abstraction.reads)
        )
        reads = {
            name: {var.name for var in rule.expr.reads}
            for name, rule in self._scope.droppable.items()
            if rule.expr not in shown
        }
        useful = [name for name in reads if not reads[name] <= idle]
        return sorted(useful, key=lambda name: not reads[name] <= core)

    def try_frames(self, budget: Budget) -> None:
        if self._base.value.status == ValueStatus.NOT_COMPUTED:
            return
        for frames in range(2, _MOST_FRAMES + 1):
            self._try([addition := Addition((), frames)], budget)
            if addition not in self.found or self.is_enough(addition):
                break
        singles = self._ranked(one for one in self.found if len(one.components) == 1)
        if singles and not any(map(self.is_enough, [addition, *singles])):
            self._try([replace(singles[0], frames=2)], budget)

    def is_enough(self, addition: Addition) -> bool:
        priced = self.found.get(addition)
        return priced is not None and priced.result.max_loss_outcome == Gate.WITHIN

    def _try(self, additions: Sequence[Addition], budget: Budget) -> None:
        for addition, part in budget.shared([one for one in additions if one not in self.found]):
            # Some entries have too many values to remember, or are remembered as far as can be.
            with contextlib.suppress(TooLarge, InputError):
                larger = self._with(addition)
                if (priced := self._known.get(shown_by(larger))) is None:
                    priced = self._priced(larger, addition, part)
                is_computed = priced.value.status != ValueStatus.NOT_COMPUTED
                if is_computed or priced.loss is NO_LOSS:
                    self.found[addition] = self._known[shown_by(larger)] = priced
                    continue
            self._left_out.append(addition)

    def _with(self, addition: Addition) -> Abstraction:
        base = self._abstraction
        entries = dict(base.entries)
        for name in addition.components:
            entries[name] = self._parts.get(name) or keeping([name]).entries[name]
        larger = Abstraction(base.name, entries, base.memory)
        return framed([larger], addition.frames, self._scope)[0]

    def _priced(self, larger: Abstraction, addition: Addition, budget: Budget) -> Priced:
        assessor = self._assessor
        if not assessor.valuer.loses_nothing(larger, None):
            budget.spend()
        added = [*addition.components, *[f"{addition.frames} frames"] * (addition.frames > 1)]
        named = replace(larger, name=f"{larger.name} with {listed(added, 4)}")
        announce(f"trying {named.name}")
        if addition.frames > 1:
            unframed = self.found.get(Addition(addition.components), self._base)
            self._refuse_too_many_frames(unframed, addition.frames, budget)
            assessor = Assessor(remembering(assessor.model, [larger]), assessor.decider.seed)
            assessor.valuer.optimum(budget)
            # If this does not fit, the search would fall back on the entries without the frames.
            enumerations = assessor.valuer.enumerations
            reads = enumerations.without_idle_noise(larger).reads
            cone = assessor.decider.structure.cone_of_influence(reads)
            enumerations.solution(cone, budget.part(share=0.7))
            for earlier in (
                unframed,
                self.found.get(replace(addition, frames=addition.frames - 1)),
            ):
                if earlier:
                    assessor.valuer.adopt(earlier.result._decision.abstraction, earlier.value)
        [result] = assessor.verdicts([named], budget.part(share=0.1), quick=True)
        return priced_by(assessor, result, budget, self._limit)

    def _refuse_too_many_frames(self, unframed: Priced, frames: int, budget: Budget) -> None:
        enumerations = self._assessor.valuer.enumerations
        observed = enumerations.observed(unframed.result._decision.abstraction, budget)
        mdp, transitions = observed.mdp, observed.mdp.sparse_moves.nnz
        ways_in = np.unique(observed.labels).size * (int(mdp.action.max()) + 1)
        expected = transitions * min(transitions / mdp.size, ways_in) ** (frames - 1)
        if expected > _TRANSITIONS_A_SECOND * budget.seconds_left:
            raise TooLarge("the frames have too many transitions for the time that is left")

    def _added(self, larger: Abstraction) -> tuple[str, ...]:
        base = self._abstraction.entries
        return tuple(
            k for k, r in larger.entries.items() if k not in base or base[k].expr is not r.expr
        )

    def _ranked(self, additions: Iterable[Addition]) -> list[Addition]:
        """By the loss that is shown, and among equal losses by size."""

        def size(addition: Addition) -> tuple[float, int, bool]:
            result = self.found[addition].result
            is_raw_state = not self._scope.droppable.keys() >= set(addition.components)
            return round(result.log10_states, 9), len(result.keep), is_raw_state

        remaining = sorted((one for one in additions if one in self.found), key=size)
        ranked: list[Addition] = []
        while remaining:
            best = min(remaining, key=lambda one: self.found[one].loss.range.high)
            ranked.append(next(one for one in remaining if not self._is_better(best, one)))
            remaining.remove(ranked[-1])
        return ranked

    def _is_better(self, one: Addition, other: Addition, by: float = 0.0) -> bool:
        """Whether its loss is smaller, by more than rounding and the share `by`."""
        if self.is_enough(one) != self.is_enough(other):
            return self.is_enough(one)
        first, second = (self.found[addition] for addition in (one, other))
        margin = _SAME_LOSS * abs(first.value.finite or 0)
        return (1 + by) * first.loss.range.high + margin < second.loss.range.high

    def remedies(self, memory_loss: Loss, memory_ceiling: float) -> list[Remedy]:
        """The best first, without those that do no better than a part of them.

        Frames alone do no better than the agent with memory.
        """
        useful = (
            one
            for one in self.found
            if all(self._is_better(one, p, _WORTH_ADDING) for p in self.found if p.is_part_of(one))
        )
        records = []
        for addition in self._ranked(useful):
            result, value, loss = self.found[addition]
            least_loss = loss.range.low
            if not addition.components:
                value, least_loss = (
                    value.capped(memory_ceiling),
                    max(least_loss, memory_loss.range.low),
                )
            records.append(
                Remedy(
                    add=self._added(self._with(addition)),
                    components=addition.components,
                    frames=addition.frames,
                    markov=result.markov,
                    log10_states=result.log10_states,
                    states_added=_difference(result.log10_states, self._base.result.log10_states),
                    value=value.finite,
                    value_range=value.range.ends,
                    loss_range=loss.range._replace(low=least_loss).ends,
                    is_enough=self.is_enough(addition),
                )
            )
        return records

    def left_out(self) -> list[LeftOut]:
        return [LeftOut(one.components, one.frames) for one in self._left_out]


def priced_by(
    assessor: Assessor, result: AbstractionResult, budget: Budget, limit: MaxLoss
) -> Priced:
    [(result, value)] = assessor.priced([result], budget, limit)
    valuer = assessor.valuer
    if valuer.loses_nothing(result._decision.abstraction, result.bisimulation):
        return Priced(result, value, NO_LOSS)
    return Priced(result, value, Loss.between(valuer.optimum(budget), value))


def _difference(log10_larger: float, log10_smaller: float) -> int | None:
    if log10_larger > _LOG10_MOST_COUNTED:
        return None
    return round(10**log10_larger) - round(10**log10_smaller)
