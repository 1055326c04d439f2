"""Rational vectors that a Bellman backup does not raise, or does not lower.

Floating point only proposes them. The checker then tries each in exact arithmetic.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from flint import fmpq

from absel_verify.certificates import format, values
from absel_verify.certificates.format import Refused, value_json
from absel_verify.core.budget import Budget
from absel_verify.model.expressions.numbers import ONE, ZERO, Distribution, Value, probability
from absel_verify.model.factored_mdp import Model, State
from absel_verify.model.flat.sparse import SparseMDP, with_end
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.dynamic_programming import solve_in_floats

StateValues = dict[State, fmpq]
# For each choice at a time and in a state: the mean reward, and the chance of each next state.
Options = Callable[[int, State], Sequence[tuple[fmpq, StateValues]]]

MAX_VALUE_TRANSITIONS = 2_000_000
_WORK_A_STATE, _WORK_A_TRANSITION = 30, 4
# Margins to try, as powers of two below the largest value. A wider one survives more rounding.
_MARGIN_BITS = (36, 26, 16)
_HORIZON_BITS = 40


class Proposal(NamedTuple):
    vectors: Sequence[StateValues]  # one for each step of a horizon, or else one
    margin: fmpq


def bound_of(
    model: Model, backups: values.Backups, choices: values.Choices, side: int, budget: Budget
) -> format.BoundRecord | None:
    """The first proposal that the checker accepts."""

    def watched(time: int, state: State) -> Sequence[Distribution]:
        found, moves = choices(time, state), backups.process.moves(state)
        transitions = sum(len(moves.get(action, ())) for choice in found for action in choice)
        budget.spend(_WORK_A_STATE + _WORK_A_TRANSITION * transitions)
        return found

    @functools.cache
    def mixed(state: State, *choice: tuple[Value, fmpq]) -> tuple[fmpq, StateValues]:
        if len(choice) == 1:
            return backups.step(state, choice[0][0])
        mean = ZERO
        entered: StateValues = {}
        for action, share in choice:
            reward, chances = backups.step(state, action)
            mean += share * reward
            entered |= {s: entered.get(s, ZERO) + share * p for s, p in chances.items()}
        return mean, entered

    def options(time: int, state: State) -> list[tuple[fmpq, StateValues]]:
        return [mixed(state, *choice.items()) for choice in watched(time, state)]

    layers = backups.reached(model.horizon, watched, MAX_VALUE_TRANSITIONS)
    numbers = {state: k for k, state in enumerate(dict.fromkeys(s for one in layers for s in one))}
    [start] = backups.process.starts
    with contextlib.suppress(OverflowError):
        for vectors, margin in _proposals(model, layers, options, side, budget):
            record = format.BoundRecord(
                bound=sum((chance * vectors[0][state] for state, chance in start.items()), ZERO),
                margin=margin,
                components=backups.process.names,
                states=list(map(value_json, numbers)),
                vectors=[[(numbers[s], v) for s, v in vector.items()] for vector in vectors],
            )
            with contextlib.suppress(Refused):
                values.check_bound(model, backups, record, side, watched)
                return record
    return None


def _proposals(
    model: Model, layers: Sequence[Sequence[State]], options: Options, side: int, budget: Budget
) -> Iterator[Proposal]:
    """The tightest first. `side` is 1 for bounds from above, and -1 for bounds from below."""
    if model.horizon is not None:
        yield Proposal(_backwards(model, layers, options, side), ZERO)
        return
    [states], criterion = layers, Criterion.of(model)

    def solved(margin: fmpq) -> list[float]:
        # With the sign turned, a policy's value is the optimum of an MDP that has no choice.
        mdp = _sparse(states, options, side, 2 * margin)
        return list(solve_in_floats(mdp, criterion, budget).upper[: len(states)])

    if not np.isfinite(plain := solved(ZERO)).all():
        return
    for bits in _MARGIN_BITS:
        margin = power_of_two_below(max(map(abs, plain)), bits)
        if np.isfinite(found := solved(margin)).all():
            exact = (side * _rounded_up(fmpq(*v.as_integer_ratio()), margin / 2) for v in found)
            yield Proposal([dict(zip(states, exact, strict=True))], margin)


def _backwards(
    model: Model, layers: Sequence[Sequence[State]], options: Options, side: int
) -> list[StateValues]:
    """Exact backward induction, rounded outwards so that the numbers stay short."""
    vectors: list[StateValues] = []
    discount = probability(model.discount)

    def worth(mean: fmpq, entered: StateValues) -> fmpq:
        later = (p * vectors[-1][state] for state, p in entered.items()) if vectors else ()
        return side * (mean + discount * sum(later, ZERO))

    for time in reversed(range(len(layers))):
        best = {s: max(worth(*option) for option in options(time, s)) for s in layers[time]}
        grid = power_of_two_below(
            max(map(float, map(abs, best.values())), default=0), _HORIZON_BITS
        )
        vectors.append({state: side * _rounded_up(value, grid) for state, value in best.items()})
    return vectors[::-1]


def _sparse(states: Sequence[State], options: Options, side: int, bonus: fmpq) -> SparseMDP:
    numbers = {state: k for k, state in enumerate(states)}
    pairs = [(k, *option) for k, state in enumerate(states) for option in options(0, state)]
    moves = []
    for pair, (_, _, entered) in enumerate(pairs):
        moves += [(pair, numbers[state], float(chance)) for state, chance in entered.items()]
        moves += [(pair, -1, float(ONE - sum(entered.values(), ZERO)))]
    situation = np.array([k for k, _, _ in pairs])
    action = np.arange(len(pairs)) - np.searchsorted(situation, situation)
    reward = np.array([float(side * mean + bonus) for _, mean, _ in pairs])
    return with_end(
        np.full(len(states), 1 / len(states)),
        (np.arange(len(states)), np.ones(len(states))),
        (situation, action, reward),
        [np.array(column) for column in zip(*moves, strict=True)],
    )


def power_of_two_below(size: float, bits: int) -> fmpq:
    return fmpq(2) ** (math.frexp(size)[1] - bits)


def _rounded_up(number: fmpq, grid: fmpq) -> fmpq:
    return (number / grid).ceil() * grid
