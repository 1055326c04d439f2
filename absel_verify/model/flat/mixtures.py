"""MDPs whose pairs are mixtures of another's: under a policy, or with noise averaged out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from flint import fmpq
from scipy import sparse

from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.numbers import ONE, ZERO
from absel_verify.model.flat.sparse import (
    EPSILON,
    SMALLEST,
    UNDERFLOW,
    Array,
    RationalNumbers,
    RationalSource,
    SparseMDP,
    rational,
    remembered,
)

_LEAST_DIVISOR = 1e-250  # nearer to `UNDERFLOW`, a probability has no known relative error


class _Mixture(NamedTuple):
    reward: Array
    moves: sparse.csr_array
    reward_error: Array
    probability_error: float


def _mixed(mdp: SparseMDP, mixture: Array, pair: Array, share: Array, error: float) -> _Mixture:
    """Each `pair` has a `share`, with relative `error`, of a `mixture`."""
    shape = mixture.max() + 1, len(mdp.action)
    mixing = sparse.csr_array((share, (mixture, pair)), shape=shape)
    moves = mixing @ mdp.sparse_moves
    if share.min() * mdp.sparse_moves.data.min() < SMALLEST:
        moves += SMALLEST * ((mixing != 0) @ (mdp.sparse_moves != 0))
    error += float(np.diff(mixing.indptr).max() + 1) * EPSILON
    size = abs(mdp.reward[pair]) + mdp.reward_error[pair]
    errors = share * (mdp.reward_error[pair] + error * size) + UNDERFLOW * (size + (size > 0))
    reward = np.bincount(mixture, share * mdp.reward[pair])
    return _Mixture(reward, moves, np.bincount(mixture, errors), mdp.probability_error + error)


def _derived(
    mdp: SparseMDP, change: Callable[[RationalNumbers], RationalNumbers]
) -> RationalSource | None:
    source = mdp.rational
    return None if source is None else remembered(lambda budget: change(source(budget)))


def shares_of(mdp: SparseMDP, policy: Array) -> tuple[Array, Array, float]:
    """The pairs that `policy` plays, their probabilities in their nodes, and the error of those.

    A policy is a weight by pair, as floats or as exact numbers. Each situation's weights are
    divided by their sum.
    """
    used = np.flatnonzero(policy)
    weights, situation = np.maximum(policy[used].astype(float), SMALLEST), mdp.situation[used]
    counts = np.bincount(situation, minlength=len(mdp.node))
    if not counts.all():
        raise ValueError("the policy has no action for some state")
    share = weights / np.bincount(situation, weights)[situation] * mdp.weight[situation]
    error = mdp.probability_error + float(counts.max() + 3) * EPSILON
    return used, np.maximum(share, SMALLEST), error


def rational_shares(
    mdp: SparseMDP, numbers: RationalNumbers, policy: Array
) -> list[tuple[int, int, fmpq]]:
    """For each pair that `policy` plays: its node, itself, and its exact probability there."""
    used = np.flatnonzero(policy)
    weights, situations = list(map(rational, policy[used].tolist())), mdp.situation[used].tolist()
    totals = [ZERO] * len(mdp.node)
    for situation, weight in zip(situations, weights, strict=True):
        totals[situation] += weight
    rows = zip(mdp.pair_node[used].tolist(), used.tolist(), situations, weights, strict=True)
    return [(node, pair, numbers.weight[s] * w / totals[s]) for node, pair, s, w in rows]


def under(mdp: SparseMDP, policy: Array) -> SparseMDP:
    """The Markov chain of `policy`, as an MDP with one pair for each node."""
    used, share, error = shares_of(mdp, policy)
    mixture, nodes = _mixed(mdp, mdp.pair_node[used], used, share, error), np.arange(mdp.size)

    def exact(numbers: RationalNumbers) -> RationalNumbers:
        mixed = numbers.mixed(rational_shares(mdp, numbers, policy), mdp.size)
        return RationalNumbers(numbers.start, [ONE] * mdp.size, *mixed)

    return SparseMDP(
        start=mdp.start,
        node=nodes,
        weight=np.ones(mdp.size),
        situation=nodes,
        action=np.zeros(mdp.size, int),
        reward=mixture.reward,
        sparse_moves=mixture.moves,
        reward_error=mixture.reward_error,
        probability_error=mixture.probability_error,
        rational=_derived(mdp, exact),
    )


def merged(mdp: SparseMDP, labels: Array) -> SparseMDP:
    """The MDP in which a node's situations that have one label are one situation.

    They must have the same available actions. Situations come in the order of node and label.
    """
    keys, situation = np.unique(mdp.node * (labels.max() + 1) + labels, return_inverse=True)
    weight = np.bincount(situation, mdp.weight)
    if weight.min() < _LEAST_DIVISOR:
        raise TooLarge("a probability is too small for floating point")
    actions = mdp.action.max() + 1
    into = situation[mdp.situation]
    cells, pair = np.unique(into * actions + mdp.action, return_inverse=True)
    error = 2 * mdp.probability_error + float(np.bincount(situation).max() + 1) * EPSILON
    mixture = _mixed(mdp, pair, np.arange(len(pair)), mdp.pair_weight / weight[into], error)

    def exact(numbers: RationalNumbers) -> RationalNumbers:
        totals = [ZERO] * len(keys)
        for whole, part in zip(situation.tolist(), numbers.weight, strict=True):
            totals[whole] += part
        rows = enumerate(zip(pair.tolist(), mdp.situation.tolist(), into.tolist(), strict=True))
        shares = [(new, old, numbers.weight[s] / totals[whole]) for old, (new, s, whole) in rows]
        return RationalNumbers(numbers.start, totals, *numbers.mixed(shares, len(cells)))

    return SparseMDP(
        start=mdp.start,
        node=keys // (labels.max() + 1),
        weight=weight,
        situation=cells // actions,
        action=cells % actions,
        reward=mixture.reward,
        sparse_moves=mixture.moves,
        reward_error=mixture.reward_error,
        probability_error=mixture.probability_error,
        rational=_derived(mdp, exact),
    )


def as_one_node(bandit: SparseMDP) -> SparseMDP:
    """An MDP whose episodes are one step long, with the whole start state as its noise."""
    pairs = len(bandit.action)
    entered = np.append(bandit.start[:-1], 1.0)

    def exact(numbers: RationalNumbers) -> RationalNumbers:
        chances = [*numbers.start[:-1], ONE]
        weight = [chances[n] * w for n, w in zip(bandit.node.tolist(), numbers.weight, strict=True)]
        return RationalNumbers([ONE, ZERO], weight, numbers.reward, [{1: ONE}] * pairs)

    to_end = np.ones(pairs), np.ones(pairs, int), np.arange(pairs + 1)
    return replace(
        bandit,
        start=np.array([1.0, 0.0]),
        node=(bandit.node == bandit.size - 1).astype(int),
        weight=np.maximum(entered[bandit.node] * bandit.weight, SMALLEST),
        sparse_moves=sparse.csr_array(to_end, shape=(pairs, 2)),
        probability_error=2 * bandit.probability_error + EPSILON,
        rational=_derived(bandit, exact),
    )
