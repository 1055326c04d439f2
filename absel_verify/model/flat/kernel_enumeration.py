"""A flat model as a `SparseMDP`, straight from the arrays of its transition kernel."""

from __future__ import annotations

import math

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.numbers import ONE, ZERO, Probability
from absel_verify.model.expressions.tree import now
from absel_verify.model.factored_mdp import Model
from absel_verify.model.flat.batch_inference import Column
from absel_verify.model.flat.enumerated_mdp import (
    BYTES_A_TRANSITION,
    MAX_TRANSITIONS,
    EnumeratedMDP,
)
from absel_verify.model.flat.expected_rewards import CANCELLED, MAX_EXACT_CASES, rounded
from absel_verify.model.flat.sparse import (
    EPSILON,
    SMALLEST,
    UNDERFLOW,
    Array,
    RationalNumbers,
    RationalRow,
    rational,
    remembered,
    with_end,
)
from absel_verify.model.flat_model import STATE
from absel_verify.model.transition_kernel import RELATIVE_ERROR, TransitionKernel

_FEW_NUMBERS = 2_000


def enumerate_kernel(model: Model, budget: Budget) -> EnumeratedMDP:
    kernel = model.kernel
    assert kernel is not None
    budget.reserve(len(kernel.weight) * BYTES_A_TRANSITION)
    budget.spend(1_000 + len(kernel.weight) / 5)
    states = kernel.reachable()
    situation, action = np.nonzero(kernel.available[states])
    rows = states[situation].astype(np.int64) * kernel.n_actions + action
    lengths = np.diff(kernel.first_entry)[rows]
    if lengths.sum() > MAX_TRANSITIONS:
        raise TooLarge(f"there are over {MAX_TRANSITIONS:,} transitions to enumerate")
    pair, firsts = np.repeat(np.arange(len(rows)), lengths), np.cumsum(lengths) - lengths
    entries = np.arange(len(pair)) + (kernel.first_entry[rows] - firsts)[pair]
    node = np.full(kernel.n_states, len(states))
    node[states] = np.arange(len(states))
    entered = np.where(kernel.terminal, len(states), node)

    weights, error = _nearest(kernel, kernel.weight[entries])
    error = 2 * error + float(lengths.max() + 1) * EPSILON
    chance = np.maximum(weights / np.add.reduceat(weights, firsts)[pair], SMALLEST)
    amounts, amount_error = _nearest(kernel, kernel.reward[entries])
    reward = np.add.reduceat(chance * amounts, firsts)
    relative = amount_error + error + float(lengths.max() + 1) * EPSILON
    errors = (relative * chance + UNDERFLOW) * abs(amounts) + UNDERFLOW * (amounts != 0)
    reward_error = np.add.reduceat(errors, firsts)

    def outcomes(k: int) -> tuple[Probability, RationalRow]:
        mean = ZERO
        moves: RationalRow = {}
        for amount, following, share in kernel.row(int(states[situation[k]]), int(action[k])):
            mean, target = mean + share * rational(amount), int(entered[following])
            moves[target] = moves.get(target, ZERO) + share
        return mean, moves

    def exact(budget: Budget) -> RationalNumbers:
        first, rewards, moves = kernel.exact_start(), [], []
        for k, length in enumerate(lengths.tolist()):
            budget.spend(10 + 4 * length)
            mean, row = outcomes(k)
            rewards.append(mean)
            moves.append(row)
        start = [first.get(state, ZERO) for state in states.tolist()]
        return RationalNumbers(start, [ONE] * len(states), rewards, moves).with_end()

    cancelled = np.flatnonzero(reward_error > CANCELLED * abs(reward))
    if 0 < lengths[cancelled].sum() <= MAX_EXACT_CASES:
        means = [outcomes(k)[0] for k in cancelled.tolist()]
        reward[cancelled], reward_error[cancelled] = rounded(means)
    start, start_error = _nearest(kernel, kernel.start_weight[states])
    start_error = 2 * start_error + 2 * EPSILON
    mdp = with_end(
        np.where(start > 0, np.maximum(start / math.fsum(start.tolist()), SMALLEST), 0),
        (np.arange(len(states)), np.ones(len(states))),
        (situation, action, reward),
        [pair, entered[kernel.next_state[entries]], chance],
        reward_error=reward_error,
        probability_error=max(error, start_error),
        rational=remembered(exact),
    )
    return EnumeratedMDP(mdp, {now(STATE): Column(states, model.components[STATE].values)})


def _nearest(kernel: TransitionKernel, given: Array) -> tuple[Array, float]:
    """Floats for the exact numbers that `given` stand for, and their relative error."""
    if len(np.unique(given[:: 1 + len(given) // (10 * _FEW_NUMBERS)])) <= _FEW_NUMBERS:
        distinct = np.unique(given)
        if len(distinct) <= _FEW_NUMBERS:
            nearest = np.array([float(kernel.exact(number)) for number in distinct.tolist()])
            return nearest[np.searchsorted(distinct, given)], EPSILON
    return given, RELATIVE_ERROR / 2
