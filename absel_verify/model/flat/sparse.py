"""An enumerated MDP in floating point, with bounds on how far that is from the exact one.

I.i.d. noise multiplies the choices but not the chain. A *node* is a post-decision state: a state
less its i.i.d. noise. On entering one, a *situation* is drawn: the whole state. A *pair* is a
situation with an available action, and leads to nodes. The last node is the end, which stays and
pays nothing.

What the floats promise:

- A probability is positive if and only if the exact one is, so the graph is exact.
- The exact probability is within `probability_error` × its float + `UNDERFLOW` of the float. Exact
  rows sum to 1 and float rows need not, so 1 − q says nothing where q is near 1.
- The exact expected reward is within `reward_error` of `reward`. That covers cancellation.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import fmpq
from scipy import sparse
from scipy.sparse import csgraph

from absel_verify.core.budget import Budget
from absel_verify.model.expressions.numbers import ONE, ZERO

Array: TypeAlias = np.ndarray
Matrix: TypeAlias = Any  # dense, or one of SciPy's sparse formats, which have no type stubs

EPSILON = 2.0**-52  # twice the error of one operation; the spare half covers products of errors
SMALLEST = 1e-300  # a smaller probability is stored as this
UNDERFLOW = 1e-280

_DENSE_CELLS = 40_000
RationalRow = dict[int, fmpq]


class RationalNumbers(NamedTuple):
    start: list[fmpq]  # by node
    weight: list[fmpq]  # by situation
    reward: list[fmpq]  # by pair
    moves: list[RationalRow]  # by pair: the probability of each next node

    def with_end(self) -> RationalNumbers:
        """With the last node added, which stays and pays nothing."""
        end = len(self.start)
        return RationalNumbers(
            [*self.start, ZERO],
            [*self.weight, ONE],
            [*self.reward, ZERO],
            [*self.moves, {end: ONE}],
        )

    def mixed(
        self, shares: Iterable[tuple[int, int, fmpq]], count: int
    ) -> tuple[list[fmpq], list[RationalRow]]:
        """The rewards and moves of `count` mixtures. A share is a mixture, a pair and a weight."""
        reward = [ZERO] * count
        moves: list[RationalRow] = [{} for _ in range(count)]
        for mixture, pair, share in shares:
            reward[mixture] += share * self.reward[pair]
            row = moves[mixture]
            for target, chance in self.moves[pair].items():
                row[target] = row.get(target, ZERO) + share * chance
        return reward, moves


RationalSource = Callable[[Budget], RationalNumbers]


def rational(number: float | Fraction) -> fmpq:
    return fmpq(*number.as_integer_ratio())


def remembered(source: RationalSource) -> RationalSource:
    """`source`, worked out once, by the first caller whose budget is enough."""
    found: list[RationalNumbers] = []

    def numbers(budget: Budget) -> RationalNumbers:
        if not found:
            found.append(source(budget))
        return found[0]

    return numbers


@dataclass(frozen=True, eq=False)
class SparseMDP:
    start: Array  # by node
    node: Array  # by situation, ascending
    weight: Array  # by situation: its probability in its node
    situation: Array  # by pair, ascending
    action: Array  # by pair
    reward: Array  # by pair, expected
    sparse_moves: sparse.csr_array  # pairs × nodes
    # The defaults are for an MDP that is given in floats.
    reward_error: Array = field(default_factory=lambda: np.empty(0))  # by pair, absolute
    probability_error: float = EPSILON  # relative
    rational: RationalSource | None = None

    def __post_init__(self) -> None:
        if not len(self.reward_error):
            object.__setattr__(self, "reward_error", np.zeros(len(self.reward)))

    @cached_property
    def rounding(self) -> float:
        """A relative allowance that covers the probabilities' error and one Bellman backup."""
        terms = np.diff(self.sparse_moves.indptr).max() + np.bincount(self.node).max()
        return self.probability_error + float(terms + 8) * EPSILON

    @cached_property
    def work(self) -> float:
        """The units of work in one sweep over all pairs. Solvers count their work in these."""
        return 20 + self.sparse_moves.nnz / 700 + len(self.action) / 60

    @cached_property
    def moves(self) -> Matrix:
        cells = self.sparse_moves.shape[0] * self.sparse_moves.shape[1]
        is_dense = cells <= max(_DENSE_CELLS, 3 * self.sparse_moves.nnz)
        return self.sparse_moves.toarray() if is_dense else self.sparse_moves

    @cached_property
    def first_pair(self) -> Array:
        return np.flatnonzero(np.diff(self.situation, prepend=-1))

    @cached_property
    def pair_node(self) -> Array:
        return self.node[self.situation]

    @cached_property
    def pair_weight(self) -> Array:
        return self.weight[self.situation]

    @cached_property
    def first_situation(self) -> Array:
        return np.flatnonzero(np.diff(self.node, prepend=-1))

    @property
    def size(self) -> int:
        return len(self.start)

    def best(self, scores: Array) -> Array:
        """The highest score among each situation's pairs."""
        return np.maximum.reduceat(scores, self.first_pair)

    def argbest(self, scores: Array) -> Array:
        """The first pair with the highest score in each situation."""
        is_best, count = scores >= self.best(scores)[self.situation], len(scores)
        return np.minimum.reduceat(np.where(is_best, np.arange(count), count), self.first_pair)

    def averaged(self, by_situation: Array) -> Array:
        return np.bincount(self.node, self.weight * by_situation, self.size)

    def playing(self, choice: Array) -> Array:
        """The policy, as a probability by pair, that plays one given pair in each situation."""
        policy = np.zeros(len(self.situation))
        policy[choice] = 1
        return policy

    def chain(self, policy: Array) -> tuple[Matrix, Array]:
        """The transitions between nodes and each node's expected reward under `policy`."""
        used = np.flatnonzero(policy)
        shares, nodes = policy[used] * self.pair_weight[used], self.pair_node[used]
        reward = np.bincount(nodes, shares * self.reward[used], self.size)
        bounds = np.searchsorted(nodes, np.arange(self.size + 1))
        if isinstance(self.moves, np.ndarray):
            return np.add.reduceat(self.moves[used] * shares[:, None], bounds[:-1]), reward
        mixing = sparse.csr_array((shares, used, bounds), shape=(self.size, len(policy)))
        return mixing @ self.moves, reward


def steps_from(graph: Matrix, sources: Array) -> Array:
    """By node, the fewest arcs from one of the nodes `sources`; infinite if there is no way."""
    if not len(sources):
        return np.full(graph.shape[0], np.inf)
    arcs = sparse.csr_array(graph, copy=True)  # SciPy may sort it in place
    return csgraph.dijkstra(arcs, indices=sources, unweighted=True, min_only=True)


def with_end(
    start: Array,
    situations: tuple[Array, Array],
    pairs: tuple[Array, Array, Array],
    moves: Sequence[Array],
    *,
    reward_error: Array | None = None,
    probability_error: float = EPSILON,
    rational: RationalSource | None = None,
) -> SparseMDP:
    """An MDP with the end added. `moves` are pair, next node (-1 at the end) and probability.

    The errors are by default those of numbers that were rounded once. `rational` has the end.
    """
    (node, weight), (situation, action, reward), (pair, target, chance) = situations, pairs, moves
    end = len(start)
    entries = np.append(pair, len(action)), np.append(np.where(target < 0, end, target), end)
    matrix = sparse.csr_array((np.append(chance, 1.0), entries), shape=(len(action) + 1, end + 1))
    if repeats := len(chance) + 1 - matrix.nnz:
        probability_error += min(repeats, int(np.bincount(pair).max())) * EPSILON
    matrix.eliminate_zeros()
    return SparseMDP(
        start=np.append(start, 0.0),
        node=np.append(node, end),
        weight=np.append(weight, 1.0),
        situation=np.append(situation, len(node)),
        action=np.append(action, 0),
        reward=np.append(reward, 0.0),
        sparse_moves=matrix,
        reward_error=np.append(EPSILON * abs(reward) if reward_error is None else reward_error, 0),
        probability_error=probability_error,
        rational=rational,
    )
