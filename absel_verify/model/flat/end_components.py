"""What can be reached, avoided or kept up for ever, decided on the graph alone.

`allowed` is always a mask of pairs. A policy cannot choose the situation, so a node counts only if
each of its situations has a pair that will do.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from absel_verify.core.budget import Budget
from absel_verify.model.flat.sparse import Array, SparseMDP, steps_from

_ROUNDS_ON_ALL_PAIRS = 12


class EndComponents(NamedTuple):
    component: Array  # by node: its number from 0, or -1
    inside: Array  # by pair: whether it is allowed and surely stays in its node's component


def _graph_of(mdp: SparseMDP, allowed: Array | None = None) -> sparse.csr_array:
    """The arcs between nodes. It repeats arcs, and shares its arrays with `mdp`."""
    moves, nodes = mdp.sparse_moves, mdp.pair_node
    if allowed is not None and not allowed.all():
        moves, nodes = moves[np.flatnonzero(allowed)], nodes[allowed]
    bounds = moves.indptr[np.searchsorted(nodes, np.arange(mdp.size + 1))]
    return sparse.csr_array((moves.data, moves.indices, bounds), shape=(mdp.size, mdp.size))


def steps_to(mdp: SparseMDP, goal: Array, allowed: Array | None = None) -> Array:
    """By node, the fewest steps in which the mask `goal` may be reached; infinite if it cannot."""
    return steps_from(_graph_of(mdp, allowed).T, np.flatnonzero(goal))


def steps_from_start(mdp: SparseMDP, allowed: Array | None = None) -> Array:
    return steps_from(_graph_of(mdp, allowed), np.flatnonzero(mdp.start))


def may_enter(mdp: SparseMDP, nodes: Array) -> Array:
    """By pair, whether it can lead into the mask `nodes`."""
    return mdp.sparse_moves @ nodes.astype(float) > 0


def _over_targets(mdp: SparseMDP, operation: np.ufunc, by_node: Array) -> Array:
    return operation.reduceat(by_node[mdp.sparse_moves.indices], mdp.sparse_moves.indptr[:-1])


def _has_a_way(mdp: SparseMDP, allowed: Array) -> Array:
    """By node, whether each of its situations has an allowed pair."""
    by_situation = np.logical_or.reduceat(allowed, mdp.first_pair)
    return np.logical_and.reduceat(by_situation, mdp.first_situation)


def _peeled(mdp: SparseMDP, allowed: Array, exempt: Array, budget: Budget) -> Array:
    """`allowed`, less the pairs that can lead to another node from which there is no way on.

    That is a node, not `exempt`, with no allowed pair in some situation, or none that leaves it.
    """
    leaves = _over_targets(mdp, np.minimum, np.arange(mdp.size)) != mdp.pair_node
    leaves |= np.diff(mdp.sparse_moves.indptr) > 1
    for _ in range(_ROUNDS_ON_ALL_PAIRS):
        budget.spend(3 * mdp.work)
        able = _has_a_way(mdp, allowed)
        stuck = ~exempt & ~(able & (np.bincount(mdp.pair_node, allowed & leaves) > 0))
        fewer = allowed & able[mdp.pair_node] & ~(leaves & may_enter(mdp, stuck))
        if np.array_equal(fewer, allowed):
            return allowed
        allowed = fewer
    budget.spend(mdp.sparse_moves.nnz)
    return _peeled_one_by_one(mdp, allowed, leaves, stuck, exempt)


def _peeled_one_by_one(
    mdp: SparseMDP, allowed: Array, leaves: Array, done: Array, exempt: Array
) -> Array:
    """A long corridor loses one node a round, so go on with only the arcs that are touched."""
    into = mdp.sparse_moves.tocsc()
    options, exits = (
        np.bincount(mdp.situation, allowed),
        np.bincount(mdp.pair_node, allowed & leaves),
    )
    stuck = ~exempt & ~(_has_a_way(mdp, allowed) & (exits > 0))
    pending, seen, allowed = np.flatnonzero(stuck & ~done).tolist(), stuck | exempt, allowed.copy()
    for target in pending:
        for pair in into.indices[into.indptr[target] : into.indptr[target + 1]].tolist():
            if allowed[pair] and leaves[pair]:
                allowed[pair] = False
                situation, node = mdp.situation[pair], mdp.pair_node[pair]
                options[situation] -= 1
                exits[node] -= 1
                if not (seen[node] or (options[situation] and exits[node])):
                    seen[node] = True
                    pending.append(node)
    return allowed & _has_a_way(mdp, allowed)[mdp.pair_node]


def maximal_end_components(mdp: SparseMDP, allowed: Array | None, budget: Budget) -> EndComponents:
    """The largest sets that a policy can stay in for ever while visiting all of their nodes.

    The end is one of them, if its pair is allowed.
    """
    inside = np.ones(len(mdp.action), bool) if allowed is None else allowed
    while True:
        budget.spend(500 + 15 * mdp.work)
        group = csgraph.connected_components(_distinct(mdp, inside), connection="strong")[1]
        own = group[mdp.pair_node]
        stays = (_over_targets(mdp, np.minimum, group) == own) & (
            _over_targets(mdp, np.maximum, group) == own
        )
        if len(inside) == mdp.size:
            # In a chain, one way out opens its whole group.
            fewer = ~np.isin(group, group[~(inside & stays)])
        else:
            fewer = _peeled(mdp, inside & stays, np.zeros(mdp.size, bool), budget)
        if len(inside) == mdp.size or np.array_equal(fewer, inside):
            alive = _has_a_way(mdp, fewer)
            component = np.full(mdp.size, -1)
            component[alive] = np.unique(group[alive], return_inverse=True)[1]
            return EndComponents(component, fewer)
        inside = fewer


def _distinct(mdp: SparseMDP, allowed: Array) -> sparse.csr_array:
    """The graph with each arc once, as SciPy's search for strong components needs it."""
    pairs = np.flatnonzero(allowed)
    bounds = np.searchsorted(mdp.pair_node[pairs], np.arange(mdp.size + 1))
    owner = sparse.csr_array((np.ones(len(pairs)), pairs, bounds), shape=(mdp.size, len(allowed)))
    return owner @ mdp.sparse_moves


def almost_surely_reaching(mdp: SparseMDP, goal: Array, budget: Budget) -> tuple[Array, Array]:
    """The nodes from which a policy gets to `goal` with probability 1, and the pairs that keep
    it so."""
    at_goal = goal[mdp.pair_node]
    safe = ~at_goal
    while True:
        budget.spend(500 + 15 * mdp.work)
        able = np.isfinite(steps_to(mdp, goal, safe)) & (goal | _has_a_way(mdp, safe))
        fewer = _peeled(mdp, safe & able[mdp.pair_node], goal, budget)
        if np.array_equal(fewer, safe):
            return able, safe
        safe = fewer


def towards(mdp: SparseMDP, goal: Array, allowed: Array | None = None) -> Array:
    """A pair for each situation, such that every node that may reach `goal` may step nearer.

    Of the allowed pairs that can, it is the one that is left with the fewest steps on average.
    """
    steps = np.minimum(steps_to(mdp, goal, allowed), mdp.size)
    nearer = _over_targets(mdp, np.minimum, steps) < steps[mdp.pair_node]
    scores = 2.0 * mdp.size * nearer - mdp.sparse_moves @ steps
    return mdp.argbest(scores if allowed is None else np.where(allowed, scores, -np.inf))


class Collapsed(NamedTuple):
    """An MDP in which each end component is one node, which may stop or take any way out."""

    mdp: SparseMDP
    node: Array  # by old node
    origin: Array  # by new pair: the old pair, or -1 for stopping


def collapsed(mdp: SparseMDP, ends: EndComponents, reward: Array, error: Array) -> Collapsed:
    """Stopping in a component pays its `reward`, known up to `error`. The end has to be one."""
    component, count = ends.component, len(reward)
    last_node = np.zeros(count, int)
    last_node[component[component >= 0]] = np.flatnonzero(component >= 0)
    delegate = np.where(component >= 0, last_node[component], np.arange(mdp.size))
    delegates, node = np.unique(delegate, return_inverse=True)
    kept = np.flatnonzero(~ends.inside)
    own = mdp.pair_node[kept]
    merged_situation = mdp.first_situation[delegate[own]]
    old = np.where(component[own] >= 0, merged_situation, mdp.situation[kept])
    old = np.append(old, mdp.first_situation[last_node])
    order = np.argsort(old, kind="stable")
    situations, situation = np.unique(old[order], return_inverse=True)
    size, everyone = len(delegates), np.arange(mdp.size + 1)
    into = sparse.csr_array((np.ones(mdp.size), node, everyone), shape=(mdp.size, size))
    stops = np.ones(count), np.full(count, size - 1), np.arange(count + 1)
    moves = [mdp.sparse_moves[kept] @ into, sparse.csr_array(stops, shape=(count, size))]
    quotient = SparseMDP(
        start=np.bincount(node, mdp.start),
        node=node[mdp.node[situations]],
        weight=np.where(component[mdp.node[situations]] >= 0, 1.0, mdp.weight[situations]),
        situation=situation,
        action=np.zeros(len(order), int),
        reward=np.append(mdp.reward[kept], reward)[order],
        sparse_moves=sparse.vstack(moves, format="csr")[order],
        reward_error=np.append(mdp.reward_error[kept], error)[order],
        probability_error=mdp.rounding,  # but for `start`, which is only a guide
    )
    return Collapsed(quotient, node, np.append(kept, np.full(count, -1))[order])


def lifted(
    mdp: SparseMDP, ends: EndComponents, quotient: Collapsed, choice: Array, staying: Array
) -> Array:
    """`choice` in the quotient, as a pair for each situation of `mdp`.

    A component that is left heads for the way out, and one that stops plays `staying`.
    """
    chosen = quotient.origin[choice]
    chosen = chosen[chosen >= 0]
    exits = np.zeros(mdp.size, bool)
    exits[mdp.pair_node[chosen]] = True
    exits &= ends.component >= 0
    result = staying.copy()
    if exits.any():
        leaving = np.isin(ends.component, ends.component[exits])[mdp.node]
        result[leaving] = towards(mdp, exits, ends.inside)[leaving]
    result[mdp.situation[chosen]] = chosen
    return result
