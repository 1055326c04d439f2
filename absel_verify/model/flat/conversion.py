"""Other forms of an MDP, as a `SparseMDP`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from absel_verify.model.expressions.numbers import ONE, ZERO, Probability, Value
from absel_verify.model.flat.exact import ENDED, POMDP
from absel_verify.model.flat.expected_rewards import rounded
from absel_verify.model.flat.sparse import (
    SMALLEST,
    Array,
    RationalNumbers,
    RationalRow,
    SparseMDP,
    rational,
    with_end,
)

# By abstract state and action: the probability of each reward's number with each next state.
InducedTable = Mapping[int, Mapping[Value, Mapping[tuple[int, int], Probability]]]


def mdp_of_arrays(
    start: Array, rewards: Array, pair: Array, target: Array, chance: Array
) -> SparseMDP:
    """An MDP in which every action is available. `rewards` are by state and action, and each
    move's `pair` is state × actions + action."""
    states = np.arange(len(start))
    situation, action = np.divmod(np.arange(rewards.size), rewards.shape[1])
    pairs = situation, action, rewards.ravel()
    return with_end(start, (states, np.ones(len(states))), pairs, [pair, target, chance])


def mdp_of_rationals(numbers: RationalNumbers, state: Array, action: Array) -> SparseMDP:
    """An MDP without noise. `numbers` lack the end, but their moves may lead to it."""
    count, moves = len(numbers.start), numbers.moves
    reward, reward_error = rounded(numbers.reward)
    pair = np.repeat(np.arange(len(moves)), [len(row) for row in moves])
    target = np.array([target for row in moves for target in row])
    exact = numbers.with_end()
    return with_end(
        _probabilities(numbers.start),
        (np.arange(count), np.ones(count)),
        (state, action, reward),
        [pair, target, _probabilities([chance for row in moves for chance in row.values()])],
        reward_error=reward_error,
        rational=lambda budget: exact,
    )


def _probabilities(chances: Sequence[Probability]) -> Array:
    return np.array([max(float(chance), SMALLEST) if chance else 0.0 for chance in chances])


def mdp_of_table(observed: POMDP, table: InducedTable, actions: Sequence[Value] = ()) -> SparseMDP:
    """The MDP that a Markov abstraction induces, with states and pairs in the table's order.

    A pair's action is its position in `actions`, or 0 if those are not given.
    """
    number = {label: k for k, label in enumerate(table)} | {ENDED: len(table)}
    position = {action: k for k, action in enumerate(actions)}
    amounts = [rational(reward_id) for reward_id in observed.dynamics.rewards]
    start = [ZERO] * len(table)
    for state, chance in observed.dynamics.starts()[0].items():
        start[number[observed.observation_id[state]]] += chance
    pairs, rewards, moves = [], [], []
    for label, row in table.items():
        for action, distribution in row.items():
            reward = ZERO
            following: RationalRow = {}
            for (reward_id, seen), chance in distribution.items():
                reward += chance * amounts[reward_id]
                following[number[seen]] = following.get(number[seen], ZERO) + chance
            pairs.append((number[label], position.get(action, 0)))
            rewards.append(reward)
            moves.append(following)
    numbers = RationalNumbers(start, [ONE] * len(table), rewards, moves)
    return mdp_of_rationals(numbers, *np.array(pairs).T)
