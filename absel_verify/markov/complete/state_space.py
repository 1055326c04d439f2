"""A model's reachable states, for conditions that are stated state by state."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from absel_verify.core.budget import Budget
from absel_verify.core.results import listed
from absel_verify.markov.complete import belief_basis as complete
from absel_verify.markov.complete.induced_mdp import evidence_for
from absel_verify.markov.witness import Witness
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.tree import Var, now
from absel_verify.model.factored_mdp import Abstraction, Model, State
from absel_verify.model.flat.exact import (
    POMDP,
    ExactMDP,
    Moves,
    Vector,
    model_dynamics,
    observed_through,
)


@dataclass(frozen=True)
class Clash:
    """The two states, or the one, at which something that should be the same is not."""

    states: tuple[Mapping[str, Value], ...]

    def __str__(self) -> str:
        return " and ".join(f"({shown(state)})" for state in self.states)


class ReachableStates:
    """`dynamics` may leave out components that matter to nothing that is asked."""

    def __init__(
        self, model: Model, budget: Budget | None = None, dynamics: ExactMDP | None = None
    ) -> None:
        self.model, self.budget = model, budget or Budget()
        self.dynamics = dynamics or model_dynamics(model, list(model.components))
        self.names = self.dynamics.names
        self._observed: dict[Abstraction, POMDP] = {}

    @cached_property
    def states(self) -> list[int]:
        return list(self.dynamics.reachable(self.budget))

    @property
    def start(self) -> Vector:
        return self.dynamics.starts()[0]

    def moves(self, state: int) -> Moves:
        return self.dynamics.moves(state, self.budget)

    def observed(self, abstraction: Abstraction) -> POMDP:
        if abstraction not in self._observed:
            self._observed[abstraction] = observed_through(self.dynamics, abstraction)
        return self._observed[abstraction]

    def environment(self, state: int) -> dict[Var, Value]:
        return dict(zip(map(now, self.names), self.dynamics.states[state], strict=True))

    def part(self, state: int, names: Collection[str]) -> State:
        pairs = zip(self.names, self.dynamics.states[state], strict=True)
        return tuple(value for name, value in pairs if name in names)

    def values(self, state: int) -> dict[str, Value]:
        return dict(zip(self.names, self.dynamics.states[state], strict=True))

    def decide(self, abstraction: Abstraction) -> complete.BasisProof | Witness:
        """The complete decision alone, which owes nothing to the theorems."""
        return evidence_for(self.observed(abstraction), list(abstraction.entries), self.budget)

    def clash(self, triples: Iterable[tuple[int, object, object]]) -> Clash | None:
        """Of (state, key, value) triples, the first with one key and different values."""
        first: dict[object, tuple[int, object]] = {}
        for state, key, value in triples:
            earlier, expected = first.setdefault(key, (state, value))
            if expected != value:
                return Clash(tuple(map(self.values, dict.fromkeys([earlier, state]))))
        return None

    def unfixed(self, seen: Abstraction, values: Sequence[object]) -> Clash | None:
        """Two states that look alike and differ in `values`, which go with `states`."""
        label = self.observed(seen).observation_id
        return self.clash((s, label[s], v) for s, v in zip(self.states, values, strict=True))


def shown(state: Mapping[str, Value]) -> str:
    return listed([f"{name}={value}" for name, value in state.items()], 8)
