"""The enumerations of one model and their solutions, which its abstractions share."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar, cast

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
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


class Enumerations:
    def __init__(self, structure: DependencyGraph) -> None:
        self._structure, self.criterion = structure, Criterion.of(structure.original)
        self._remembered: dict[Hashable, object] = {}

    def listing(self, cone: tuple[str, ...], budget: Budget) -> EnumeratedMDP:
        return self.once(("listing", cone), lambda: enumerate_states(self._structure, cone, budget))

    def is_quick_to_list(self, cone: tuple[str, ...], budget: Budget) -> bool:
        """It lists the cone if so. If not, `listing` may still try."""
        try:
            found = self.once(
                ("quick listing", cone),
                lambda: enumerate_states(self._structure, cone, budget, _QUICK_TRANSITIONS),
            )
        except TooLarge:
            return False
        self._remembered["listing", cone] = found
        return True

    def solution(self, cone: tuple[str, ...], budget: Budget) -> Solution:
        return self.once(
            ("solution", cone),
            lambda: solve(self.listing(cone, budget).mdp, self.criterion, budget),
        )

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Failures are remembered too, so that many abstractions do not each wait for one."""
        found = self._remembered.pop(key, None)
        if found is None:
            try:
                found = compute()
            except TooLarge as error:
                found = TooLarge(*error.args)
        self._remembered[key] = found
        if len(self._remembered) > _MAX_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        if isinstance(found, TooLarge):
            raise TooLarge(*found.args)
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
