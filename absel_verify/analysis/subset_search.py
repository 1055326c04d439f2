"""Trying subsets of a model's components: greedily, and then the smallest first."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterator, Sequence

from absel_verify.analysis.assessment import AbstractionResult, Assessor
from absel_verify.analysis.values.valuation import ValueStatus
from absel_verify.analysis.workers import WorkerPool, in_order, portable
from absel_verify.core.budget import Budget
from absel_verify.core.parallel import IN_THIS_PROCESS, RunOptions
from absel_verify.core.results import listed
from absel_verify.markov.decision import Verdict
from absel_verify.model.factored_mdp import Abstraction, Model, keeping

Subset = frozenset[str]

_MAX_SUBSETS = 2_000
_SUBSETS_A_WORKER = 4
_SAME_SIZE = 1e-9


def by_size(result: AbstractionResult) -> tuple[float, float, bool, int]:
    loss = math.inf if result.value_loss is None else result.value_loss
    return round(result.log10_states, 9), loss, result.markov != Verdict.PROVED, len(result.keep)


def _assessed(
    assessor: Assessor, abstractions: Sequence[Abstraction], budget: Budget
) -> list[AbstractionResult]:
    results = assessor.verdicts(abstractions, budget.part(share=0.6))
    return [result for result, _ in assessor.priced(results, budget, ceilings=False)]


def _assessed_by_a_worker(
    assessor: Assessor, abstractions: Sequence[Abstraction], budget: Budget
) -> list[AbstractionResult]:
    assessor.valuer.optimum(budget.part(share=0.5))
    return list(map(portable, _assessed(assessor, abstractions, budget)))


class SubsetSearch:
    def __init__(self, model: Model, seed: int, budget: Budget, options: RunOptions) -> None:
        self.assessor, self.budget = Assessor(model, seed), budget
        self.structure = structure = self.assessor.decider.structure
        self.assessor.valuer.optimum(budget.part(share=0.3))
        self._workers = None if options == IN_THIS_PROCESS else WorkerPool(model, seed, options)
        own = model.without_memory.components
        self.size = {name: math.log10(len(part.values)) for name, part in own.items()}
        # Noise that reaches nothing cannot help. Other components may, as twins of useful ones.
        noise = structure.iid_noise(own)
        idle = noise.difference(structure.cone_of_influence(own.keys() - noise))
        self.pool = [name for name in own if self.size[name] and name not in idle]
        self.found: dict[Subset, AbstractionResult] = {}
        self.searching = budget.part(share=0.85)

    def assess(self, abstractions: Sequence[Abstraction], share: float) -> list[AbstractionResult]:
        budget = self.searching.part(share=share)
        if self._workers and len(abstractions) > 2:
            return in_order(self._workers.map(_assessed_by_a_worker, abstractions, budget))
        return _assessed(self.assessor, abstractions, budget)

    def explained(
        self, results: Sequence[AbstractionResult], *, by_frames: bool = False
    ) -> list[AbstractionResult]:
        for result in results:
            if result._decision.evidence is None:
                result._decision.evidence = result.witness  # a worker may have found one
        shares = self.budget.shared(results, 0.1)
        work = math.inf if by_frames else 0
        return [self.assessor.explained(*pair, work_on_frames=work) for pair in shares]

    def run(self) -> bool:
        """Whether every subset was tried that is no larger than a lossless Markov one."""
        kept = frozenset(self.structure.core) & frozenset(self.pool)
        self._try([kept, frozenset()], share=0.2)
        greedy = self.searching.part(share=0.6)
        while len(kept) > 1 and greedy.seconds_left:
            smaller = [kept - {name} for name in self.structure.ordered(kept)]
            self._try(smaller, share=0.4)
            kept = min(smaller, key=self._promise)
            best = self.found[kept]
            if best.value_status == ValueStatus.NOT_COMPUTED and best.markov != Verdict.PROVED:
                break
        subsets = self._smallest_first()
        at_once = self._workers.size * _SUBSETS_A_WORKER if self._workers else 1
        while batch := list(itertools.islice(subsets, at_once)):
            if not self.searching.seconds_left or len(self.found) >= _MAX_SUBSETS:
                return False
            self._try(batch, share=min(0.5, 0.1 * len(batch)))
        return True

    def _promise(self, subset: Subset) -> tuple[float, bool, float]:
        size, loss, not_proved, _ = by_size(self.found[subset])
        return loss, not_proved, size

    def _try(self, subsets: Sequence[Subset], share: float) -> None:
        new = [subset for subset in dict.fromkeys(subsets) if subset not in self.found]
        ordered = map(self.structure.ordered, new)
        abstractions = [keeping(names, listed(names, 8).replace(", ", ",")) for names in ordered]
        self.found.update(zip(new, self.assess(abstractions, share), strict=True))

    def _smallest_first(self) -> Iterator[Subset]:
        """Each subset comes from one other, by adding the next component or moving its last."""
        pool = sorted(self.pool, key=self.size.__getitem__)
        heap: list[tuple[float, tuple[int, ...]]] = [(self.size[pool[0]], (0,))] if pool else []
        while heap:
            size, members = heapq.heappop(heap)
            best = (
                r for r in self.found.values() if r.value_loss == 0 and r.markov == Verdict.PROVED
            )
            if size > min((r.log10_states for r in best), default=math.inf) + _SAME_SIZE:
                return
            yield frozenset(pool[k] for k in members)
            if (following := members[-1] + 1) < len(pool):
                for larger in ((*members, following), (*members[:-1], following)):
                    heapq.heappush(heap, (sum(self.size[pool[k]] for k in larger), larger))
