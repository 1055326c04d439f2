"""The average reward with memory, from the points and vectors of a search with a discount."""

from __future__ import annotations

import contextlib
import math

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.flat.sparse import SparseMDP, with_end
from absel_verify.solvers.beliefs.hidden_model import MAX_ENTRIES, HiddenModel, pushed
from absel_verify.solvers.beliefs.lower_bound import LowerBound
from absel_verify.solvers.beliefs.upper_bound import UpperBound

_BATCH = 256
_MAX_SWEEPS = 5_000


def gain_at_points(model: HiddenModel, upper: UpperBound, budget: Budget) -> float:
    """A ceiling on the gain. `model` has no discount.

    Give each belief the least value of any mix of points. That is convex, so if a backup adds at
    most g at every point, it adds at most g at every belief, and no agent gains more than g a step.
    """
    points, actions = upper.points, model.actions
    is_real = (points @ ~model.available == 0).ravel()
    is_real[:actions] = False
    point, action = np.divmod(np.flatnonzero(is_real), actions)
    parts = []
    for first in range(0, len(point), _BATCH):
        batch, before = slice(first, first + _BATCH), upper.effort
        beliefs, origin, _ = model.successors(points[point[batch]], action[batch])
        summing = sparse.csr_array((np.ones(len(origin)), (origin, np.arange(len(origin)))))
        parts.append(summing @ upper.mixed(beliefs, informed=False).weights)
        budget.spend(2_000 + (upper.effort - before) / 1_000)
    rows, firsts = sparse.vstack(parts, "csr"), np.flatnonzero(np.diff(point, prepend=0))
    reward = (points @ pushed(model.reward + model.reward_error, 2 * model.error))[point, action]
    # A point's mass is short of 1 by the states that it leaves out.
    mass = points.sum(axis=1)[1:]
    values, gain = upper.value - upper.value[0] * np.append(0, mass), math.inf
    with contextlib.suppress(TooLarge):
        for _ in range(_MAX_SWEEPS):
            budget.spend(40 + rows.nnz / 700 + len(reward) / 100)
            scores = reward + rows @ values + 4 * model.error * abs(values).max()
            rise = (np.maximum.reduceat(scores, firsts) - values[1:]) / mass
            gain = min(gain, float(pushed(rise.max(), model.error)))
            if np.ptp(rise) <= 1e-7 * abs(gain):
                break
            values[1:] += (rise - rise.mean()) * mass / 2
    return gain


def controlled(model: HiddenModel, lower: LowerBound, budget: Budget) -> SparseMDP | None:
    """The chain of vectors and states when each vector follows its best plan, as an MDP without
    choices. None if that plays an action that is not available. `model` has no discount or end."""
    count, vectors = lower.vectors.shape[0], lower.vectors
    plans = []
    for first in range(0, count, _BATCH):
        before = lower.effort
        plans.append(lower.planned(lower.witnesses[first : first + _BATCH]))
        budget.spend(2_000 + (lower.effort - before) / 1_000)
    action = np.concatenate([plan.action for plan in plans])
    planned = sparse.vstack([plan.following for plan in plans], "csr")
    planned.data += 1

    # A node is an entry of a vector. Node 0 is the moment before the start.
    vector, state = np.repeat(np.arange(count), np.diff(vectors.indptr)), vectors.indices
    rows = state * model.actions + action[vector]
    if np.diff(model.moves.indptr)[rows].sum() > MAX_ENTRIES:
        raise TooLarge("the policy with memory has too many transitions")
    moves = model.moves[rows].tocoo()
    label, entered = model.label[moves.col], model.state[moves.col]
    following = planned[vector[moves.row], label] - 1
    following = np.where(following < 0, lower.default[label], following)
    target = vectors.indptr[following] + entered - model.block_bounds[model.block[entered]]
    chain = sparse.csr_array((moves.data, (moves.row, target)), (len(state), len(state)))
    nodes = np.sort(csgraph.breadth_first_order(chain, 0, return_predecessors=False))[1:]
    played = state[nodes], action[vector[nodes]]
    if not model.available[played].all():
        return None
    inner, each = chain[nodes][:, nodes].tocoo(), np.arange(len(nodes))
    return with_end(
        chain[[0]].toarray()[0, nodes],
        (each, np.ones(len(nodes))),
        (each, np.zeros_like(each), model.reward[played]),
        [inner.row, inner.col, inner.data],
        reward_error=model.reward_error[played],
        probability_error=model.error,
    )
