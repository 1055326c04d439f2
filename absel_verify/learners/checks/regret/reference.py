"""The confidence sets, Γ and the optimistic gain, worked out with no code of the learners."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from absel_verify.learners.problem import Array


class Sets(NamedTuple):
    """Each mean reward and each chance lies in an interval, and each law within `radius` in L1."""

    rewards: tuple[Array, Array]
    estimate: Array
    chances: tuple[Array, Array]
    radius: Array


def radii(visits: Array, time: int, delta: float) -> tuple[Array, Array]:
    """The paper's, for rewards and in L1 for transitions, at the start of step `time`."""
    states, actions = visits.shape
    root = np.sqrt(np.maximum(1, visits))
    return (
        math.sqrt(7 * math.log(2 * states * actions * time / delta) / 2) / root,
        math.sqrt(14 * states * math.log(2 * actions * time / delta)) / root,
    )


def paper_sets(reward_sums: Array, moves: Array, time: int, delta: float) -> Sets:
    visits = np.maximum(1, moves.sum(2))
    (for_rewards, for_moves), means = radii(visits, time, delta), reward_sums / visits
    rewards = means - for_rewards, np.minimum(1, means + for_rewards)
    return Sets(rewards, moves / visits[..., None], (0 * moves, 0 * moves + 1), for_moves)


def kl_sets(reward_sums: Array, moves: Array, delta: float) -> Sets:
    visits = moves.sum(2, keepdims=True)
    level = np.log((visits + 1) * 2 * (moves.size + visits.size) / delta)
    means = np.concatenate([reward_sums[..., None], moves], 2) / np.maximum(1, visits)
    # Bisection from each mean towards both ends, once for each distinct case.
    cases = np.stack(np.broadcast_arrays(means, visits, level)).reshape(3, -1)
    (mean, count, allowed), origin = np.unique(cases, axis=1, return_inverse=True)
    inside, outside = np.array([mean, mean]), np.array([0 * mean, 0 * mean + 1])
    for _ in range(45):
        middle = (inside + outside) / 2
        kl = special.rel_entr(mean, middle) + special.rel_entr(1 - mean, 1 - middle)
        fits = count * kl <= allowed
        inside, outside = np.where(fits, middle, inside), np.where(fits, outside, middle)
    low, high = outside[:, origin].reshape(2, *means.shape)
    chances = low[..., 1:], high[..., 1:]
    return Sets((low[..., 0], high[..., 0]), means[..., 1:], chances, np.full(moves.shape[:2], 2.0))


def paper_errors(earlier: Array, start: int, delta: float) -> tuple[Array, Array]:
    """By pair, what a step adds to Γ: so much, and so much more for each unit of span."""
    for_rewards, for_moves = radii(earlier, start + 1, delta)
    return np.minimum(1, 2 * for_rewards), np.minimum(1, for_moves)


def kl_errors(sets: Sets, values: Array) -> tuple[Array, Array]:
    """As `paper_errors`. Summed by parts, a mean of `values` is set by the mass above each."""
    order = np.argsort(values)
    low, high = (np.cumsum(end[..., order], 2) for end in sets.chances)
    most = np.minimum(1 - low, high[..., -1:] - high)[..., :-1]
    least = np.maximum(1 - high, low[..., -1:] - low)[..., :-1]
    spread = (most - least) @ np.diff(values[order])
    return sets.rewards[1] - sets.rewards[0], spread / (np.ptp(values) or 1)


def threshold(error: float, steps: int, start: int, diameter: float, delta: float) -> float:
    """Γ after `steps` of an episode that began after `start`, given the summed `error`."""
    noise = math.sqrt(steps * math.log(4 * (start + steps) ** 3 / delta) / 2)
    return error + (diameter + 1) * noise + diameter


def optimistic_gain(sets: Sets) -> float | None:
    """The best gain of any MDP in the confidence set, by a linear program; None if that fails.

    The unknowns are q(s, a, s'), how often each move is made, and e(s, a, s'), by how much that
    exceeds its estimated share of q(s, a). Half the L1 distance is the sum of the excesses.
    """
    (states, actions), cells = sets.radius.shape, sets.estimate.size
    by_pair = sparse.kron(sparse.eye_array(states * actions), np.ones((1, states)))
    leaving = sparse.kron(sparse.eye_array(states), np.ones((1, actions * states)))
    entering = sparse.kron(np.ones((1, states * actions)), sparse.eye_array(states))
    identity = sparse.eye_array(cells)
    over_estimate, over_lowest, over_highest = (
        identity - sparse.diags_array(share.ravel()) @ by_pair.T @ by_pair
        for share in (sets.estimate, *sets.chances)
    )
    limits = sparse.block_array(
        [
            [over_estimate, -identity],
            [-sparse.diags_array(sets.radius.ravel() / 2) @ by_pair, by_pair],
            [-over_lowest, None],
            [over_highest, None],
        ]
    )
    flows = sparse.vstack([leaving - entering, np.ones((1, cells))])
    solution = optimize.linprog(
        np.append(-np.repeat(sets.rewards[1].ravel(), states), np.zeros(cells)),
        A_ub=limits,
        b_ub=np.zeros(limits.shape[0]),
        A_eq=sparse.hstack([flows, sparse.csr_array((states + 1, cells))]),
        b_eq=np.append(np.zeros(states), 1),
    )
    return -float(solution.fun) if solution.success else None
