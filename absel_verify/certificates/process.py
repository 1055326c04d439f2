"""A process given state by state, and one step of a belief over it."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.numbers import ZERO, Probability, Value
from absel_verify.model.expressions.tree import ACTION, next_value, now
from absel_verify.model.factored_mdp import END, REWARD, Abstraction, Model, State
from absel_verify.model.inference.variable_elimination import Query

Vector = dict[State, Probability]
Moves = dict[Value, list[tuple[Value, State | None, Probability]]]  # reward, next state, chance
Observation = tuple[Value, State | None]  # the reward, and the next abstract state if there is one


@dataclass(frozen=True)
class Process:
    """States hold the values of `names`. `moves` has the available actions as its keys."""

    names: tuple[str, ...]
    starts: Sequence[Vector]
    moves: Callable[[State], Moves]
    view: Callable[[State], State]

    def first_beliefs(self) -> Iterator[tuple[State, Vector]]:
        for start in self.starts:
            parts: dict[State, Vector] = defaultdict(dict)
            for state, chance in start.items():
                parts[self.view(state)][state] = chance
            yield from parts.items()

    def successors(self, vector: Vector, action: Value) -> dict[Observation, Vector]:
        """The unnormalised belief after each observation. After the end, the state is ()."""
        children: dict[Observation, Vector] = defaultdict(dict)
        for state, weight in vector.items():
            for reward, entered, chance in self.moves(state).get(action, ()):
                child = children[reward, None if entered is None else self.view(entered)]
                child[entered or ()] = child.get(entered or (), ZERO) + weight * chance
        return children

    def reachable(self, most: int) -> list[State]:
        order = list(dict.fromkeys(state for start in self.starts for state in start))
        met = set(order)
        for state in order:
            if len(order) > most:
                raise TooLarge(f"it has over {most:,} reachable states")
            for outcomes in self.moves(state).values():
                for _, entered, _ in outcomes:
                    if entered is not None and entered not in met:
                        met.add(entered)
                        order.append(entered)
        return order


def model_process(
    model: Model, abstraction: Abstraction, names: Sequence[str], max_rows: int = 300_000
) -> Process:
    """The model over `names`, which have to hold every component that matters."""
    current = list(map(now, names))
    wanted = [REWARD, END, *map(next_value, names)]
    step = Query(model.step_network, [ACTION, *current], wanted, max_rows=max_rows)

    @functools.cache
    def moves(state: State) -> Moves:
        return {
            action: [
                (row[0], None if row[1] else row[2:], chance)
                for row, chance in step.distribution(action, *state).items()
            ]
            for action in model.available_actions(dict(zip(current, state, strict=True)))
        }

    @functools.cache
    def view(state: State) -> State:
        return abstraction.view(dict(zip(current, state, strict=True)))

    start = Query(model.start_network, [], current, max_rows=max_rows).distribution()
    return Process(tuple(names), [start], moves, view)
