"""What a search remembers of the runs that it has seen, and which pairs of them it compares."""

from __future__ import annotations

import random
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

from absel_verify.core.budget import Budget
from absel_verify.markov.search.predictions import PredictionTest
from absel_verify.markov.search.proposals import TrajectoryNode
from absel_verify.markov.witness import Witness
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.tree import ACTION, Kind, Var
from absel_verify.model.expressions.value_sets import representatives
from absel_verify.model.factored_mdp import State
from absel_verify.model.graph.partition import ObservationPartition
from absel_verify.model.inference.variable_elimination import tuple_getter

_MAX_FOCUS = 24
_MAX_HIDDEN_IN_A_FEATURE = 4
_MAX_ABSTRACT_STATES_REMEMBERED = 100_000
_MAX_NODES_AN_ABSTRACT_STATE = 64
_ROUNDS_TO_SHORTEN = 12
_RECENCY_EXPONENT = 3  # half of the picks are among the newest eighth
# A belief is not its sample, so histories with the same sample get a look now and then.
_CHANCE_OF_A_SECOND_LOOK = 0.05


class PairSearch(ABC):
    """A search, for one abstraction, for two runs that end in one abstract state and differ."""

    def __init__(self, partition: ObservationPartition, seed: int) -> None:
        self.partition, self.rng, self.rounds = partition, random.Random(seed), 0
        self._met: dict[State, dict[State, TrajectoryNode]] = {}
        self._novel: dict[tuple[int, State], TrajectoryNode] = {}
        self._cells: list[tuple[int, State]] = []
        self._position = position = partition.structure.position
        kept = partition.abstraction.kept_components
        self._kept = tuple_getter(sorted(position[name] for name in kept))
        self._hidden = tuple_getter([position[name] for name in partition.hidden])

    @property
    @abstractmethod
    def done(self) -> bool: ...

    @abstractmethod
    def _test(self, first: TrajectoryNode, second: TrajectoryNode, budget: Budget) -> None:
        """Look at two nodes in the same abstract state."""

    def is_worth_reaching(self, depth: int) -> bool:
        return not self.done

    @cached_property
    def predictions(self) -> PredictionTest:
        return PredictionTest(self.partition, self.rng)

    @cached_property
    def focus(self) -> list[str]:
        """The names of the hidden components, and of what their rules and outputs involve."""
        reads = (self.partition.step[var].expr.reads for var in self._near)
        around = [var for var in self._near if var.kind in (Kind.NEXT, Kind.LOCAL)]
        around += sorted(var for group in reads if len(group) <= _MAX_FOCUS for var in group)
        return list(dict.fromkeys([*self.partition.hidden, *(var.name for var in around)]))

    @cached_property
    def distinguishing_actions(self) -> list[Value]:
        exprs = [self.partition.step[var].expr for var in self._near]
        return list(representatives(exprs, ACTION, self.partition.model.actions))

    def pick_node(self) -> TrajectoryNode | None:
        """A node that showed something new, recent ones more often."""
        if not self._cells:
            return None
        back = int(len(self._cells) * self.rng.random() ** _RECENCY_EXPONENT)
        return self._novel[self._cells[-1 - back]]

    def meet(self, node: TrajectoryNode, budget: Budget) -> None:
        """Note a node, and compare it with an earlier one that looks the same."""
        if not self.is_worth_reaching(node.depth):
            return
        budget.spend(10 + len(self._features) + len(node.state) * bool(self.partition.derived))
        self._note_novelty(node)
        if len(self._met) > _MAX_ABSTRACT_STATES_REMEMBERED:
            self._met.clear()
        alike, hidden = self._met.setdefault(self._view(node.state), {}), self._hidden(node.state)
        others = [other for key, other in alike.items() if key != hidden]
        is_new = hidden not in alike or alike[hidden].depth > node.depth
        if is_new or self.rng.random() < _CHANCE_OF_A_SECOND_LOOK:
            partners = others or ([] if is_new else [alike[hidden]])
            self._test(min(partners, key=lambda other: other.depth, default=node), node, budget)
        if is_new and (len(alike) < _MAX_NODES_AN_ABSTRACT_STATE or hidden in alike):
            alike[hidden] = node

    def compare(self, first: TrajectoryNode, second: TrajectoryNode, budget: Budget) -> None:
        if self._view(first.state) == self._view(second.state):
            self._test(first, second, budget)

    def _note_novelty(self, node: TrajectoryNode) -> None:
        for k, feature in enumerate(self._features):
            cell = k, feature(node.state)
            if cell not in self._novel:
                self._cells.append(cell)
            elif self._novel[cell].depth < node.depth:
                continue
            self._novel[cell] = node

    @cached_property
    def _near(self) -> list[Var]:
        """The rules that touch something hidden."""
        names = set(self.partition.hidden)
        hidden = {var for var in self.partition.hidden_vars if var.name in names}
        step = self.partition.step.items()
        return [v for v, rule in step if v in hidden or not rule.expr.reads.isdisjoint(hidden)]

    @cached_property
    def _features(self) -> list[Callable[[State], State]]:
        """What makes a state new: a value near the hidden components, alone and beside theirs; or
        how many of those are off their first value, which leads on to where many must be."""
        near = [self._position[name] for name in self.focus if name in self._position][:_MAX_FOCUS]
        hidden = near[: min(len(self.partition.hidden), _MAX_HIDDEN_IN_A_FEATURE)]
        components = list(self.partition.model.components.values())
        firsts = [(k, components[k].values[0]) for k in near]

        def progress(state: State) -> State:
            return (sum(state[k] != first for k, first in firsts), *(state[k] for k in hidden))

        alone = [tuple_getter([k]) for k in hidden]
        return [*alone, *(tuple_getter([*hidden, k]) for k in near), progress]

    def _view(self, state: State) -> State:
        if not self.partition.derived:
            return self._kept(state)
        seen = dict(zip(self.partition.model.state_vars, state, strict=True))
        return self.partition.abstraction.view(seen)


class WitnessSearch(PairSearch):
    """For two histories that predict differently. It goes on a little, for shorter ones."""

    witness: Witness | None = None
    _found_in_round = 0

    @property
    def done(self) -> bool:
        if self.witness is None:
            return False
        return self.witness.shortest or self.rounds - self._found_in_round >= _ROUNDS_TO_SHORTEN

    def is_worth_reaching(self, depth: int) -> bool:
        return not self.done and (self.witness is None or depth < self.witness.length)

    def _test(self, first: TrajectoryNode, second: TrajectoryNode, budget: Budget) -> None:
        if not self.is_worth_reaching(max(first.depth, second.depth)):
            return
        if self._look_the_same(first, second) and not self.predictions.availability_is_hidden:
            return
        if found := self.predictions.witness(first, second, budget):
            self.witness, self._found_in_round = found, self.rounds

    def _look_the_same(self, first: TrajectoryNode | None, second: TrajectoryNode | None) -> bool:
        while first and second and first is not second:
            if (first.action, first.reward) != (second.action, second.reward):
                return False
            if self._view(first.state) != self._view(second.state):
                return False
            first, second = first.before, second.before
        return first is second


class UnlikeStatesSearch(PairSearch):
    """For two states that look alike and behave differently, which no bisimulation has."""

    found = False

    @property
    def done(self) -> bool:
        return self.found

    def _test(self, first: TrajectoryNode, second: TrajectoryNode, budget: Budget) -> None:
        if self._hidden(first.state) != self._hidden(second.state):
            self.found = self.found or self.predictions.states_differ(first, second, budget)
