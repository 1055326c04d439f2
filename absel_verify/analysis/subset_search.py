"""Trying subsets of a model's components: greedily, and then the smallest first."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterator, Sequence, Set

from absel_verify.analysis.study import Study
from absel_verify.analysis.values.finding import Asked, Finding, Question
from absel_verify.analysis.values.value import ValueStatus
from absel_verify.core.budget import Budget
from absel_verify.core.results import listed
from absel_verify.markov.decision import Verdict
from absel_verify.model.factored_mdp import Abstraction
from absel_verify.model.graph.state_count import log10_states
from absel_verify.model.spec.abstractions import scope_of

Subset = frozenset[str]

_MAX_SUBSETS = 2_000  # at an effort of 1
_SUBSETS_AT_ONCE = 8
_LEAST_WORK_ON_A_SUBSET = 20_000
_SAME_SIZE = 1e-9


def by_size(finding: Finding) -> tuple[float, float, bool, int]:
    loss = math.inf if finding.loss.finite is None else finding.loss.finite
    entries = len(finding.abstraction.keep)
    return round(finding.log10_states, 9), loss, finding.markov != Verdict.PROVED, entries


def is_open(finding: Finding) -> bool:
    return finding.markov == Verdict.UNKNOWN or finding.value.status == ValueStatus.NOT_COMPUTED


class SubsetSearch:
    """`own` are the user's candidates. A later run goes on from what earlier ones found."""

    def __init__(self, study: Study, own: Sequence[Abstraction]) -> None:
        self._study, structure = study, study.structure
        scope = scope_of(study.model.without_memory)
        components, self._rules = scope.components, scope.named
        self._place = {name: k for k, name in enumerate(self._rules)}
        self._size = {k: log10_states(study.model, self._keeping({k})) for k in scope.droppable}
        # Noise that reaches nothing cannot help. Other components may, as twins of useful ones.
        noise = structure.iid_noise(components)
        idle = noise.difference(structure.cone_of_influence(components.keys() - noise))
        self._pool = [name for name, size in self._size.items() if size and name not in idle]
        self._found: dict[Subset, Finding] = {}
        self._smallest_that_will_do = math.inf
        self.own = study.findings(own)

    @property
    def findings(self) -> list[Finding]:
        return [*self._found.values(), *self.own]

    def run(self, budget: Budget) -> bool:
        """Whether every subset was tried that is no larger than a lossless Markov one."""
        self._assess(list(filter(is_open, self.findings)), budget.part(share=0.3))
        core = frozenset(self._study.structure.core)
        # A flat model is searched by its features, which may not show all of its one component.
        is_flat = not core <= self._size.keys()
        kept = frozenset(self._pool) if is_flat else core.intersection(self._pool)
        self._try([kept, frozenset(), *[core] * is_flat], budget.part(share=0.2))
        greedy = budget.part(share=0.6)
        while len(kept) > 1 and _has_room(greedy):
            smaller = [kept - {name} for name in self._pool if name in kept]
            self._try(smaller, greedy.part(share=0.6))
            best = self._found[kept := min(smaller, key=self._promise)]
            if best.value.status == ValueStatus.NOT_COMPUTED and best.markov != Verdict.PROVED:
                break
        # Among subsets of one size none can rule out another, so those are tried together.
        for size, subsets in itertools.groupby(self._smallest_first(), key=lambda pair: pair[0]):
            if size > self._smallest_that_will_do + _SAME_SIZE:
                break
            while batch := [subset for _, subset in itertools.islice(subsets, _SUBSETS_AT_ONCE)]:
                if not _has_room(budget) or len(self._found) >= _MAX_SUBSETS * max(
                    budget.effort, 1
                ):
                    return False
                self._try(batch, budget.part(share=min(0.5, 0.1 * len(batch))))
        return True

    def _promise(self, subset: Subset) -> tuple[float, bool, float]:
        size, loss, not_proved, _ = by_size(self._found[subset])
        return loss, not_proved, size

    def _try(self, subsets: Sequence[Subset], budget: Budget) -> None:
        new = [subset for subset in dict.fromkeys(subsets) if subset not in self._found]
        findings = self._study.findings(list(map(self._keeping, new)))
        self._found.update(zip(new, findings, strict=True))
        self._assess(findings, budget)

    def _keeping(self, subset: Set[str]) -> Abstraction:
        names = sorted(subset, key=self._place.__getitem__)
        return Abstraction(listed(names, 8).replace(", ", ","), {k: self._rules[k] for k in names})

    def _assess(self, findings: Sequence[Finding], budget: Budget) -> None:
        self._study.decide(findings, budget.part(share=0.6))
        self._study.narrow(findings, Question(Asked.VALUE), budget)
        for one in findings:
            if one.loss.number == 0 and one.markov == Verdict.PROVED and one not in self.own:
                self._smallest_that_will_do = min(self._smallest_that_will_do, one.log10_states)

    def _smallest_first(self) -> Iterator[tuple[float, Subset]]:
        """Each subset comes from one other, by adding the next component or moving its last."""
        pool = sorted(self._pool, key=self._size.__getitem__)
        heap: list[tuple[float, tuple[int, ...]]] = [(self._size[pool[0]], (0,))] if pool else []
        while heap:
            size, members = heapq.heappop(heap)
            yield size, frozenset(pool[k] for k in members)
            if (following := members[-1] + 1) < len(pool):
                for larger in ((*members, following), (*members[:-1], following)):
                    heapq.heappush(heap, (sum(self._size[pool[k]] for k in larger), larger))


def _has_room(budget: Budget) -> bool:
    return budget.work_left >= _LEAST_WORK_ON_A_SUBSET and not budget.has_run_out
