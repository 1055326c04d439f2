"""The enumerations of one model and their solutions, which its abstractions share."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar, cast

from absel_verify.core.budget import Budget
from absel_verify.core.errors import Limit, TooLarge
from absel_verify.model.factored_mdp import Abstraction
from absel_verify.model.flat.enumerated_mdp import EnumeratedMDP, Labelling
from absel_verify.model.flat.enumeration import enumerate_states
from absel_verify.model.flat.sparse import Array, SparseMDP
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.dynamic_programming import solve
from absel_verify.solvers.solution import Solution

T = TypeVar("T")

_MAX_REMEMBERED = 64
_QUICK_TRANSITIONS = 3_000_000


class ObservedMDP(NamedTuple):
    """An enumeration as an abstraction shows it. `seen` has the entries that the labels read.

    Unless `is_whole`, it lacks some that may tell an agent something, so no ceiling follows.
    """

    listing: EnumeratedMDP
    seen: Abstraction
    labelling: Labelling
    optimal: Solution
    is_whole: bool

    @property
    def mdp(self) -> SparseMDP:
        return self.listing.mdp

    @property
    def labels(self) -> Array:
        return self.labelling.labels


class _Failure(NamedTuple):
    cause: str
    limit: Limit
    work: float

    def may_pass_with(self, work: float) -> bool:
        return self.limit is Limit.WORK and work > 2 * self.work


class Enumerations:
    def __init__(self, structure: DependencyGraph) -> None:
        self._structure, self.criterion = structure, Criterion.of(structure.original)
        self._remembered: dict[Hashable, object] = {}

    def listing(self, cone: tuple[str, ...], budget: Budget) -> EnumeratedMDP:
        structure = self._structure
        return self.once(
            ("listing", cone), lambda: enumerate_states(structure, cone, budget), budget
        )

    def is_quick_to_list(self, cone: tuple[str, ...], budget: Budget) -> bool:
        """It lists the cone if so. If not, `listing` may still try."""
        try:
            self._remembered["listing", cone] = self.once(
                ("quick listing", cone),
                lambda: enumerate_states(self._structure, cone, budget, _QUICK_TRANSITIONS),
                budget,
            )
        except TooLarge:
            return False
        return True

    def solution(
        self, cone: tuple[str, ...], budget: Budget, criterion: Criterion | None = None
    ) -> Solution:
        wanted = criterion or self.criterion
        return self.once(
            (wanted, cone), lambda: solve(self.listing(cone, budget).mdp, wanted, budget), budget
        )

    def once(self, key: Hashable, compute: Callable[[], T], budget: Budget) -> T:
        """Failures are remembered too, so that many abstractions do not each pay for one."""
        found, work = self._remembered.pop(key, None), budget.work_left
        if found is None or (isinstance(found, _Failure) and found.may_pass_with(work)):
            try:
                found = compute()
            except TooLarge as error:
                found = _Failure(error.cause, error.limit, work)
        self._remembered[key] = found
        if len(self._remembered) > _MAX_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        if isinstance(found, _Failure):
            raise TooLarge(found.cause, found.limit)
        return cast(T, found)

    def observed(self, abstraction: Abstraction, budget: Budget) -> ObservedMDP:
        """Raises `TooLarge` if even the components that the optimum needs are too many."""
        structure, is_whole = self._structure, True
        self.listing(structure.core, budget)
        seen = self.without_idle_noise(abstraction)
        try:
            self.solution(structure.cone_of_influence(seen.reads), budget.part(share=0.5))
        except TooLarge:
            seen, is_whole = only(abstraction, set(structure.core).issuperset), False
        cone = structure.cone_of_influence(seen.reads)
        listing, optimal = self.listing(cone, budget), self.solution(cone, budget)
        return ObservedMDP(listing, seen, listing.labelling(seen), optimal, is_whole)

    def without_idle_noise(self, abstraction: Abstraction) -> Abstraction:
        """I.i.d. noise that reaches neither the reward nor another entry tells a policy nothing."""
        structure = self._structure
        idle = structure.iid_noise(structure.cone_of_influence(abstraction.reads))
        while True:
            seen = only(abstraction, lambda reads: not reads <= idle)  # noqa: B023
            if idle.isdisjoint(cone := structure.cone_of_influence(seen.reads)):
                return seen
            idle = idle.difference(cone)


def only(abstraction: Abstraction, wanted: Callable[[set[str]], bool]) -> Abstraction:
    """The entries whose reads are `wanted`."""
    entries = abstraction.entries.items()
    kept = {k: rule for k, rule in entries if wanted({var.name for var in rule.expr.reads})}
    return Abstraction(abstraction.name, kept, abstraction.memory)
