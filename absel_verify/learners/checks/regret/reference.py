"""UCRL2's quantities worked out a second way, sharing no code with the learners."""

from __future__ import annotations

import math

import numpy as np
from scipy import optimize, sparse

from absel_verify.learners.problem import Array


def radii(visits: Array, time: int, delta: float) -> tuple[Array, Array]:
    """For rewards, and in L1 for transitions, at the start of step `time`."""
    states, actions = visits.shape
    root = np.sqrt(np.maximum(1, visits))
    return (
        math.sqrt(7 * math.log(2 * states * actions * time / delta) / 2) / root,
        math.sqrt(14 * states * math.log(2 * actions * time / delta)) / root,
    )


def estimation_error(earlier: Array, visits: Array, start: int, span: float, delta: float) -> float:
    """How far the `visits` of an episode can fall short of its plan because estimates are off."""
    for_rewards, for_moves = radii(earlier, start + 1, delta)
    errors = np.minimum(1, 2 * for_rewards) + span * np.minimum(1, for_moves)
    return float((visits * errors).sum())


def threshold(earlier: Array, visits: Array, start: int, diameter: float, delta: float) -> float:
    """Γ at the end of an episode with these `visits`, which began after `start` steps."""
    steps = float(visits.sum())
    error = estimation_error(earlier, visits, start, diameter, delta)
    noise = math.sqrt(steps * math.log(4 * (start + steps) ** 3 / delta) / 2)
    return error + (diameter + 1) * noise + diameter


def optimistic_gain(reward_sums: Array, moves: Array, time: int, delta: float) -> float | None:
    """The best gain of any MDP in the confidence set, by a linear program; None if that fails.

    The unknowns are q(s, a, s'), how often each move is made, and e(s, a, s'), by how much that
    exceeds its estimated share of q(s, a). Half the L1 distance is the sum of the excesses.
    """
    visits = moves.sum(2)
    (states, actions), cells = visits.shape, moves.size
    for_rewards, for_moves = radii(visits, time, delta)
    rewards = np.minimum(1, reward_sums / np.maximum(1, visits) + for_rewards)
    estimate = (moves / np.maximum(1, visits)[..., None]).ravel()
    by_pair = sparse.kron(sparse.eye_array(states * actions), np.ones((1, states)))
    leaving = sparse.kron(sparse.eye_array(states), np.ones((1, actions * states)))
    entering = sparse.kron(np.ones((1, states * actions)), sparse.eye_array(states))
    identity = sparse.eye_array(cells)
    limits = sparse.block_array(
        [
            [identity - sparse.diags_array(estimate) @ by_pair.T @ by_pair, -identity],
            [-sparse.diags_array(for_moves.ravel() / 2) @ by_pair, by_pair],
        ]
    )
    flows = sparse.vstack([leaving - entering, np.ones((1, cells))])
    solution = optimize.linprog(
        np.append(-np.repeat(rewards.ravel(), states), np.zeros(cells)),
        A_ub=limits,
        b_ub=np.zeros(limits.shape[0]),
        A_eq=sparse.hstack([flows, sparse.csr_array((states + 1, cells))]),
        b_eq=np.append(np.zeros(states), 1),
    )
    return -float(solution.fun) if solution.success else None
