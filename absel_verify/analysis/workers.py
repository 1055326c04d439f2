"""Sharing the abstractions of one model among processes."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar
from uuid import uuid4

from absel_verify.analysis.assessment import AbstractionResult, Assessor
from absel_verify.core.budget import Budget, limited
from absel_verify.core.parallel import RunOptions, run_all
from absel_verify.markov.decision import Decision
from absel_verify.model.factored_mdp import Abstraction, Model

T = TypeVar("T")

Work = Callable[[Assessor, Sequence[Abstraction], Budget], T]

_SHARES_ON_A_CLUSTER = 8


@dataclass(frozen=True)
class WorkerPool:
    """The processes that work on one model. Each keeps its `Assessor` from task to task."""

    model: Model = field(compare=False)
    seed: int
    options: RunOptions
    run: str = field(default_factory=lambda: uuid4().hex)

    @property
    def size(self) -> int:
        if self.options.scheduler:
            return max(self.options.workers or 0, _SHARES_ON_A_CLUSTER)
        return self.options.workers or os.cpu_count() or 1

    def map(
        self, work: Work[T], abstractions: Sequence[Abstraction], budget: Budget
    ) -> list[tuple[list[int], T]]:
        """For each share, the positions of its abstractions and what `work` gave for them."""
        shares = _shares(abstractions, self.size)
        megabytes = budget.megabytes_left / (1 if self.options.scheduler else len(shares) or 1)
        deadline = time.time() + budget.seconds_left
        task = functools.partial(_run, self, work, budget.seconds_left, deadline, megabytes)
        parts = [[abstractions[k] for k in share] for share in shares]
        found = run_all(task, parts, name="shares of the abstractions", options=self.options)
        _assessor.cache_clear()  # a single share runs in this process
        return list(zip(shares, found, strict=True))


@functools.lru_cache(1)
def _assessor(pool: WorkerPool) -> Assessor:
    return Assessor(pool.model, pool.seed)


def _run(
    pool: WorkerPool,
    work: Work[T],
    seconds: float,
    deadline: float,
    megabytes: float,
    abstractions: Sequence[Abstraction],
) -> T:
    """The deadline covers the wait for a process; `seconds` cover a clock that is behind."""
    with limited(round(max(0.0, min(seconds, deadline - time.time())), 1), megabytes) as budget:
        return work(_assessor(pool), abstractions, budget)


def _shares(abstractions: Sequence[Abstraction], count: int) -> list[list[int]]:
    """An abstraction stays with those that are coarser, since its search starts from theirs."""
    shown = [{rule.expr for rule in one.entries.values()} for one in abstractions]

    def is_coarser(j: int, k: int) -> bool:
        return shown[j] <= shown[k] or abstractions[j].reads <= abstractions[k].kept_components

    groups: list[list[int]] = []
    for k in range(len(abstractions)):
        joined = [g for g in groups if any(is_coarser(j, k) or is_coarser(k, j) for j in g)]
        groups = [g for g in groups if g not in joined] + [[*(j for g in joined for j in g), k]]
    shares: list[list[int]] = [[] for _ in range(min(count, len(groups)))]
    for group in sorted(groups, key=len, reverse=True):
        min(shares, key=len).extend(group)
    return list(map(sorted, shares))


def in_order(shares: Iterable[tuple[Sequence[int], Sequence[T]]]) -> list[T]:
    found = {
        k: item for positions, items in shares for k, item in zip(positions, items, strict=True)
    }
    return [found[k] for k in sorted(found)]


def portable(result: AbstractionResult) -> AbstractionResult:
    """Without its evidence, which may be as large as the model's states."""
    return replace(result, _decision=Decision(result._decision.abstraction))
