"""What else an agent could see, and the loss that each such remedy leaves.

Small remedies come first; larger ones only while none brings the loss within the limit.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from msgspec import structs

from absel_verify.analysis.cost.results import Addition, Remedy
from absel_verify.analysis.values.finding import Asked, Finding, Question, shown_by
from absel_verify.analysis.values.gate import Advice, Gate, MaxLoss
from absel_verify.analysis.values.value import ValueStatus
from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.core.progress import announce
from absel_verify.core.results import listed
from absel_verify.markov.decision import Verdict
from absel_verify.model.factored_mdp import Abstraction, keeping
from absel_verify.model.spec.abstractions import scope_of
from absel_verify.model.spec.candidates import framed

if TYPE_CHECKING:
    from absel_verify.analysis.study import Study

_MOST_COMPONENTS = 3  # in one remedy, but for the set of all that matter
_MOST_FRAMES = 3
_SETS_EXTENDED = 2
_WORK_A_TRANSITION = 3  # enumerated and searched; a remedy that cannot fit is not begun
_SAME_LOSS = 1e-9  # relative to the values
_WORTH_ADDING = 1e-3  # the share of the loss that a larger set has to win back
_LOG10_MOST_COUNTED = 12


def try_components(study: Study, finding: Finding, question: Question, budget: Budget) -> None:
    search, kept = _Remedies(study, finding, question.limit), finding.abstraction.kept_components
    # All that bears on the value loses nothing, so there is always one remedy that is enough.
    if whole := tuple(name for name in study.structure.core if name not in kept):
        search.attempt([Addition(components=whole)], budget.part(share=0.3))
    if finding.value.status == ValueStatus.NOT_COMPUTED:
        return
    names = search.dropped()
    level = [Addition(components=(name,)) for name in names]
    for _ in range(_MOST_COMPONENTS):
        search.attempt([one for one in level if not set(whole) <= set(one.components)], budget)
        if any(map(search.is_enough, level)) or budget.has_run_out:
            return
        larger = (
            Addition(components=tuple(n for n in names if n in one.components or n == name))
            for one in search.ranked(level)[:_SETS_EXTENDED]
            for name in names
            if name not in one.components
        )
        level = list(dict.fromkeys(larger))


def try_frames(study: Study, finding: Finding, question: Question, budget: Budget) -> None:
    if finding.value.status == ValueStatus.NOT_COMPUTED:
        return
    search = _Remedies(study, finding, question.limit)
    for frames in range(2, _MOST_FRAMES + 1):
        search.attempt([addition := Addition(frames=frames)], budget)
        if addition not in finding.remedies or search.is_enough(addition):
            break
    singles = search.ranked(one for one in finding.remedies if len(one.components) == 1)
    if singles and not any(map(search.is_enough, [addition, *singles])):
        search.attempt([structs.replace(singles[0], frames=2)], budget)


def ranked_remedies(study: Study, finding: Finding, limit: MaxLoss) -> tuple[Remedy, ...]:
    """The best first, without those that do no better than a part of them.

    The smallest that is enough is recommended; of frames alone, if memory is what is needed.
    """
    search, advice = _Remedies(study, finding, limit), finding.advice(limit)
    useful = (
        one
        for one in finding.remedies
        if all(
            search.is_better(one, p, _WORTH_ADDING) for p in finding.remedies if _is_part(p, one)
        )
    )
    remedies = list(map(search.record, search.ranked(useful)))

    def burden(remedy: Remedy) -> tuple[bool, float, int]:
        needs_a_sensor = advice == Advice.ADD_MEMORY and bool(remedy.components)
        return needs_a_sensor, round(remedy.log10_states, 9), len(remedy.add)

    enough = [remedy for remedy in remedies if remedy.is_enough and advice != Advice.KEEP]
    best = min(enough, key=burden, default=None)
    return tuple(structs.replace(remedy, recommended=remedy is best) for remedy in remedies)


def _is_part(one: Addition, other: Addition) -> bool:
    is_within = set(one.components) <= set(other.components) and one.frames <= other.frames
    return is_within and one != other


class _Remedies:
    """Those of one finding, which keeps them."""

    def __init__(self, study: Study, base: Finding, limit: MaxLoss | None) -> None:
        self._study, self._base, self._limit, self._found = study, base, limit, base.remedies
        self._scope = scope_of(study.model)

    def dropped(self) -> list[str]:
        """The components or features that are not kept and may help; likely ones first."""
        structure, base = self._study.structure, self._base
        core, noise = set(structure.core), structure.iid_noise(self._study.model.components)
        idle = noise - set(structure.cone_of_influence(base.abstraction.reads))
        reads = {
            name: {var.name for var in rule.expr.reads}
            for name, rule in self._scope.droppable.items()
            if rule.expr not in base.shown
        }
        useful = [name for name in reads if not reads[name] <= idle]
        return sorted(useful, key=lambda name: not reads[name] <= core)

    def is_enough(self, addition: Addition) -> bool:
        return addition in self._found and self._found[addition].gate(self._limit) == Gate.WITHIN

    def attempt(self, additions: Sequence[Addition], budget: Budget) -> None:
        for addition, part in budget.shared([one for one in additions if one not in self._found]):
            # Some entries have too many values to remember, or are remembered as far as can be.
            with contextlib.suppress(TooLarge, InputError):
                found = self._valued(addition, part)
                if found.value.status != ValueStatus.NOT_COMPUTED or found.is_lossless:
                    self._found[addition] = found
        tried = dict.fromkeys([*self._base.left_out, *additions])
        self._base.left_out = [one for one in tried if one not in self._found]

    def _with(self, addition: Addition) -> Abstraction:
        base, scope = self._base.abstraction, self._scope
        entries, parts = dict(base.entries), {**scope.droppable, **scope.component_rules}
        for name in addition.components:
            entries[name] = parts.get(name) or keeping([name]).entries[name]
        return framed([Abstraction(base.name, entries, base.memory)], addition.frames, scope)[0]

    def _valued(self, addition: Addition, budget: Budget) -> Finding:
        study, larger = self._study, self._with(addition)
        known = study.valued.get(shown_by(larger))
        if known and known.markov != Verdict.UNKNOWN:
            return known
        if not larger.kept_components.issuperset(study.structure.core):
            budget.spend()
        added = [*addition.components, *[f"{addition.frames} frames"] * (addition.frames > 1)]
        larger = replace(larger, name=f"{larger.name} with {listed(added, 4)}")
        announce(f"trying {larger.name}")
        if addition.frames > 1:
            study = self._with_frames(larger, addition, budget)
        [finding] = study.verdicts([larger], budget.part(share=0.1), quick=True)
        study.narrow([finding], Question(Asked.VALUE | Asked.CEILING, self._limit), budget)
        return finding

    def _with_frames(self, larger: Abstraction, addition: Addition, budget: Budget) -> Study:
        unframed = self._found.get(Addition(components=addition.components), self._base)
        observed = self._study.enumerations.observed(unframed.abstraction, budget)
        mdp, transitions = observed.mdp, observed.mdp.sparse_moves.nnz
        ways_in = np.unique(observed.labels).size * (int(mdp.action.max()) + 1)
        growth = min(transitions / mdp.size, ways_in) ** (addition.frames - 1)
        budget.afford(_WORK_A_TRANSITION * transitions * growth)
        study = self._study.remembering(larger)
        # If this does not fit, the search would fall back on the entries without the frames.
        reads = study.enumerations.without_idle_noise(larger).reads
        study.enumerations.solution(
            study.structure.cone_of_influence(reads), budget.part(share=0.7)
        )
        study.remember(unframed)
        study.remember(
            self._found.get(structs.replace(addition, frames=addition.frames - 1), unframed)
        )
        return study

    def ranked(self, additions: Iterable[Addition]) -> list[Addition]:
        """By the loss that is shown, and among equal losses by size."""

        def size(addition: Addition) -> tuple[float, int, bool]:
            found = self._found[addition]
            is_raw_state = not self._scope.droppable.keys() >= set(addition.components)
            return round(found.log10_states, 9), len(found.abstraction.keep), is_raw_state

        remaining = sorted((one for one in additions if one in self._found), key=size)
        ranked: list[Addition] = []
        while remaining:
            best = min(remaining, key=lambda one: self._found[one].loss.range.high)
            ranked.append(next(one for one in remaining if not self.is_better(best, one)))
            remaining.remove(ranked[-1])
        return ranked

    def is_better(self, one: Addition, other: Addition, by: float = 0.0) -> bool:
        """Whether its loss is smaller, by more than rounding and the share `by`."""
        if self.is_enough(one) != self.is_enough(other):
            return self.is_enough(one)
        first, second = self._found[one], self._found[other]
        margin = _SAME_LOSS * abs(first.value.finite or 0)
        return (1 + by) * first.loss.range.high + margin < second.loss.range.high

    def record(self, addition: Addition) -> Remedy:
        found, base = self._found[addition], self._base
        value, losses = found.value, found.loss.range
        if not addition.components:  # frames alone do no better than the agent with memory
            values, loss = base.with_memory()
            value = value.capped(values.high)
            losses = losses._replace(low=max(losses.low, loss.range.low))
        had, entries = base.abstraction.entries, self._with(addition).entries.items()
        is_counted = found.log10_states <= _LOG10_MOST_COUNTED
        return Remedy(
            add=tuple(k for k, rule in entries if k not in had or had[k].expr is not rule.expr),
            components=addition.components,
            frames=addition.frames,
            markov=found.markov,
            log10_states=found.log10_states,
            states_added=_states(found) - _states(base) if is_counted else None,
            value=value.finite,
            value_range=value.range.ends,
            loss_range=losses.ends,
            is_enough=self.is_enough(addition),
        )


def _states(finding: Finding) -> int:
    return round(10**finding.log10_states)
