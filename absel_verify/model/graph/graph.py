"""The graph of a model: what reaches what, and which components are i.i.d. noise."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from absel_verify.core.budget import enclosing
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.rule import topological_order
from absel_verify.model.expressions.tree import TRUE, Kind, Var, next_value, now
from absel_verify.model.factored_mdp import END, REWARD, Model
from absel_verify.model.graph.pruning import simplified
from absel_verify.model.graph.walks import breadth_first
from absel_verify.model.inference.variable_elimination import Query


class DependencyGraph:
    """`model` here is the simplified one, which has the same distributions as `original`."""

    def __init__(self, original: Model) -> None:
        self.original = original
        self.model = simplified(original, enclosing())
        self._cones: dict[frozenset[str], tuple[str, ...]] = {}
        self._starts_as_it_goes_on: dict[str, bool] = {}

    @property
    def is_bandit(self) -> bool:
        return self.model.step_network[END].expr is TRUE

    @cached_property
    def availability_reads(self) -> frozenset[str]:
        return frozenset(v.name for v in self.model.available.expr.reads if v.kind == Kind.NOW)

    @cached_property
    def core(self) -> tuple[str, ...]:
        """The components that the value depends on."""
        return self.cone_of_influence(())

    @cached_property
    def position(self) -> dict[str, int]:
        """Where each component stands in a state."""
        return {name: k for k, name in enumerate(self.model.components)}

    def ordered(self, names: Iterable[str]) -> tuple[str, ...]:
        wanted = set(names)
        return tuple(name for name in self.model.components if name in wanted)

    def upstream(self, variables: Iterable[Var]) -> tuple[str, ...]:
        """The components whose current value has a path, of any length, to one of `variables`."""
        network = self.model.step_network
        followed: set[frozenset[Var]] = set()

        def parents(var: Var) -> Iterable[Var]:
            if var.kind == Kind.NOW:
                return (next_value(var.name),)
            # Many rules share one wide set of reads, which needs following only once.
            if var not in network or (reads := network[var].expr.reads) in followed:
                return ()
            followed.add(reads)
            return reads

        found = breadth_first(variables, parents)
        return self.ordered(var.name for var in found if var.kind == Kind.NOW)

    def bits(self, names: tuple[str, ...]) -> float:
        """The base-2 logarithm of how many states these components have together."""
        return sum(math.log2(len(self.model.components[name].values)) for name in names)

    def cone_of_influence(self, watched: Iterable[str]) -> tuple[str, ...]:
        """`watched`, and each component that reaches one of them, the reward, end or actions."""
        key = frozenset(watched)
        if key not in self._cones:
            self._cones[key] = self.upstream(
                [REWARD, END, *map(now, key | self.availability_reads)]
            )
        return self._cones[key]

    def step_vars(self, cone: Iterable[str]) -> list[Var]:
        """What one step has to draw for `cone`, the reward and the end, parents first."""
        return topological_order(self.model.step_network, [*map(next_value, cone), REWARD, END])

    def iid_noise(self, cone: Iterable[str], *, from_the_start: bool = True) -> frozenset[str]:
        """The i.i.d. noise among `cone`, when no other component's current value matters.

        Such a component has no parents, shares its draw with nothing, does not affect `available`
        and, if `from_the_start`, starts independently with the distribution that it has at every
        step.
        """
        cone, network = list(cone), self.model.step_network
        candidates = [name for name in cone if self._own_draws(name) is not None]
        if not candidates:
            return frozenset()
        readers = Counter(read for v in self.step_vars(cone) for read in network[v].expr.reads)
        starts = self.model.start_network
        read_at_start = {
            r for v in topological_order(starts, map(now, cone)) for r in starts[v].expr.reads
        }

        def is_noise(name: str) -> bool:
            own = self._own_draws(name) or []
            inside = Counter(read for var in own for read in network[var].expr.reads)
            if name in self.availability_reads or any(readers[var] > inside[var] for var in own):
                return False
            return not from_the_start or (now(name) not in read_at_start and self._starts_so(name))

        return frozenset(filter(is_noise, candidates))

    def _own_draws(self, name: str) -> list[Var] | None:
        """The next value and the locals behind it; None if it reads anything else."""
        network, own = self.model.step_network, [next_value(name)]
        for var in own:
            for read in network[var].expr.reads:
                if read.kind != Kind.LOCAL:
                    return None
                if read not in own:
                    own.append(read)
        return own

    def _starts_so(self, name: str) -> bool:
        if name not in self._starts_as_it_goes_on:
            start = self.model.components[name].start
            try:
                each_step = Query(self.model.step_network, [], [next_value(name)]).distribution()
                same = not start.expr.reads and each_step == {
                    (item,): chance for item, chance in start.distribution({}).items()
                }
            except TooLarge:
                same = False
            self._starts_as_it_goes_on[name] = same
        return self._starts_as_it_goes_on[name]
