"""An enumerated MDP with labels, in the usual form of a POMDP.

Situations that behave alike are one hidden *state*, and an *arrival* is a state with the label that
is shown on entering it. A *block* is a run of states, such that all arrivals of a label lie in one:
every belief is then within a block. State 0 is the moment before the start, whose actions all lead
to the first arrival. The end is left out, since nothing is earned or decided after it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from absel_verify.core.errors import TooLarge
from absel_verify.model.flat.sparse import EPSILON, Array, SparseMDP

MAX_ENTRIES = 12_000_000
_SMALLEST_CHANCE = 1e-200  # products with beliefs and weights then stay clear of underflow


class Successors(NamedTuple):
    """Beliefs after one step, each scaled by its discounted probability."""

    beliefs: sparse.csr_array
    origin: Array  # ascending
    label: Array

    @property
    def mass(self) -> Array:
        return self.beliefs.sum(axis=1)


@dataclass(frozen=True, eq=False)
class HiddenModel:
    block: Array  # by state, ascending
    available: Array  # states × actions
    reward: Array  # states × actions
    reward_error: Array  # states × actions
    moves: sparse.csr_array  # (state, action) × arrivals, times the discount
    label: Array  # by arrival, ascending
    state: Array  # by arrival
    error: float  # relative: of the probabilities, and of the rounding in one backup

    @property
    def size(self) -> int:
        return len(self.block)

    @property
    def actions(self) -> int:
        return self.reward.shape[1]

    @property
    def work(self) -> float:
        """The units of work in one backup of a table by state and action."""
        return 60 + self.moves.nnz * (self.actions + 2) / 600 + self.reward.size / 30

    @cached_property
    def block_bounds(self) -> Array:
        return np.searchsorted(self.block, np.arange(self.block[-1] + 2))

    @cached_property
    def available_by_label(self) -> Array:
        """Labels × actions, where labels show which actions are available."""
        return self.available[self.state[np.flatnonzero(np.diff(self.label, prepend=-1))]]

    def successors(self, beliefs: sparse.csr_array, actions: Array) -> Successors:
        """For each belief with its action, one successor for each label that can follow."""
        rows = beliefs.indices * self.actions + np.repeat(actions, np.diff(beliefs.indptr))
        shape = len(actions), self.moves.shape[0]
        return self.split(
            sparse.csr_array((beliefs.data, rows, beliefs.indptr), shape) @ self.moves
        )

    def split(self, arrivals: sparse.csr_array) -> Successors:
        arrivals.sort_indices()
        label = self.label[arrivals.indices]
        begins = np.ones(len(label) + 1, bool)
        np.not_equal(label[1:], label[:-1], out=begins[1:-1])
        begins[arrivals.indptr] = True
        bounds = np.flatnonzero(begins).astype(np.int32)
        beliefs = sparse.csr_array(
            (arrivals.data, self.state[arrivals.indices], bounds), (len(bounds) - 1, self.size)
        )
        origin = np.searchsorted(arrivals.indptr, bounds[:-1], side="right") - 1
        return Successors(beliefs, origin, label[bounds[:-1]])

    def over_blocks(self, rows: sparse.csr_array) -> sparse.csr_array:
        """The same rows, with an entry stored for every state of each row's block."""
        block = self.block[rows.indices[rows.indptr[:-1]]]
        first, sizes = self.block_bounds[block], np.diff(self.block_bounds)[block]
        bounds = np.append(0, np.cumsum(sizes))
        shift, entries = bounds[:-1] - first, np.zeros(bounds[-1])
        entries[rows.indices + np.repeat(shift, np.diff(rows.indptr))] = rows.data
        states = np.arange(bounds[-1]) - np.repeat(shift, sizes)
        return sparse.csr_array(
            (entries, states.astype(np.int32), bounds.astype(np.int32)), rows.shape
        )

    def discounted(self, discount: float) -> HiddenModel:
        """With a further discount on every step but the one to the start."""
        moves = self.moves.copy()
        moves.data[moves.indptr[self.actions] :] *= discount
        moves.eliminate_zeros()
        return replace(self, moves=moves)

    def unrolled(self, horizon: int) -> HiddenModel:
        """With the time in the state: one layer for state 0, and one for each step."""
        layers, arrivals = horizon + 1, len(self.label)
        if layers * (self.moves.nnz + self.moves.shape[0]) > MAX_ENTRIES:
            raise TooLarge("the horizon is too long to search over beliefs")
        layer = np.arange(layers, dtype=np.int32)[:, None]
        return HiddenModel(
            block=(self.block + layer * (self.block[-1] + 1)).ravel(),
            available=np.tile(self.available, (layers, 1)),
            reward=np.tile(self.reward, (layers, 1)),
            reward_error=np.tile(self.reward_error, (layers, 1)),
            moves=sparse.csr_array(
                sparse.kron(sparse.eye_array(layers, horizon), self.moves, "csr"),
                shape=(layers * self.moves.shape[0], horizon * arrivals),
            ),
            label=(self.label + layer[:-1] * (self.label[-1] + 1)).ravel(),
            state=(self.state + layer[1:] * self.size).ravel(),
            error=self.error,
        )


class Observed(NamedTuple):
    """A hidden model without a discount, and where its parts are in the MDP."""

    mdp: SparseMDP
    model: HiddenModel
    state: Array  # by situation but the end
    pair: Array  # states × actions: one pair that stands for all; -1 if there is none

    def scores(self, values: Array, discount: float, side: int) -> Array:
        """States × actions: one step before `values` by node, rounded up (1) or down (-1)."""
        mdp, model = self.mdp, self.model
        ahead = (
            discount * (mdp.sparse_moves @ pushed(values, side * model.error)) if discount else 0
        )
        reward = pushed(mdp.reward + side * mdp.reward_error, side * model.error)
        return np.where(self.pair < 0, -np.inf, (reward + ahead)[self.pair])


def pushed(values: Array, error: float) -> Array:
    """`values`, moved up by a share of their size; down, if `error` is negative."""
    return values * np.where(values < 0, 1 - error, 1 + error)


def with_masks_shown(mdp: SparseMDP, labels: Array) -> Array:
    """Labels that also tell which actions are available."""
    masks = np.zeros((len(mdp.node), mdp.action.max() + 1), bool)
    masks[mdp.situation, mdp.action] = True
    shown = labels
    for column in np.packbits(masks, axis=1).T:
        shown = np.unique(shown * 256 + column, return_inverse=True)[1]
    return shown


def observe(mdp: SparseMDP, labels: Array, alike: Array | None = None) -> Observed:
    """`alike` numbers the situations, but the end, that are known to behave alike."""
    situations, actions = len(mdp.node) - 1, mdp.action.max() + 1
    pair = np.full((situations + 1, actions), -1)
    pair[mdp.situation, mdp.action] = np.arange(len(mdp.action))
    labels = np.unique(labels[:-1], return_inverse=True)[1]
    if alike is None:
        kinds, kind = _alike(mdp, pair[:-1])
    else:
        kinds, kind = np.unique(alike, return_index=True, return_inverse=True)[1:]

    arcs = np.ones(situations, bool), (kind, len(kinds) + labels)
    graph = sparse.coo_array(arcs, shape=(len(kinds) + labels.max() + 1,) * 2)
    block = csgraph.connected_components(graph, directed=False)[1][: len(kinds)]
    order = np.argsort(block, kind="stable")
    state, states = 1 + np.argsort(order)[kind], len(kinds) + 1
    pair = np.vstack([np.full(actions, -1), pair[kinds[order]]])

    keys, arrival = np.unique(labels * states + state, return_inverse=True)
    entering = sparse.csr_array((mdp.weight[:-1], (mdp.node[:-1], arrival)), (mdp.size, len(keys)))
    # The MDP's last pair leads only to the end, so it stands for those that do not exist.
    to_nodes = sparse.vstack(
        [*[sparse.csr_array(mdp.start[None])] * actions, mdp.sparse_moves[pair[1:].ravel()]], "csr"
    )
    if np.diff(entering.indptr)[to_nodes.indices].sum() > MAX_ENTRIES:
        raise TooLarge("there are too many transitions to search over beliefs")
    if to_nodes.data.min() * mdp.weight.min() < _SMALLEST_CHANCE:
        raise TooLarge("a probability is too small for floating point")

    available = pair >= 0
    available[0] = True
    # No sum in a backup has more terms than these.
    terms = np.bincount(arrival).max() + 4 * len(keys) + 2 * states + actions + 64
    model = HiddenModel(
        block=np.append(0, 1 + np.unique(block[order], return_inverse=True)[1]),
        available=available,
        reward=mdp.reward[pair],
        reward_error=mdp.reward_error[pair],
        moves=(to_nodes @ entering).sorted_indices(),
        label=(keys // states).astype(np.int32),
        state=(keys % states).astype(np.int32),
        error=2 * (mdp.probability_error + mdp.rounding) + terms * EPSILON,
    )
    return Observed(mdp, model, state, pair)


def _alike(mdp: SparseMDP, pair: Array) -> tuple[Array, Array]:
    """One situation of each kind, and each one's kind. A kind has the same rewards and moves."""
    rng = np.random.default_rng(0)
    by_pair = mdp.sparse_moves @ rng.random(mdp.size) + 1, mdp.reward, mdp.reward_error
    by_action = rng.random(pair.shape[1:])[mdp.action]
    digests = [np.bincount(mdp.situation, by_action * part)[:-1] for part in by_pair]
    kind = np.zeros(len(pair), np.int64)
    for digest in digests:
        keys = kind * len(pair) + np.unique(digest, return_inverse=True)[1]
        _, kinds, kind = np.unique(keys, return_index=True, return_inverse=True)
    copies = np.flatnonzero(kinds[kind] != np.arange(len(pair)))
    own, other = pair[copies].ravel(), pair[kinds[kind[copies]]].ravel()
    if (
        np.array_equal(own < 0, other < 0)
        and np.array_equal(mdp.reward[own], mdp.reward[other])
        and np.array_equal(mdp.reward_error[own], mdp.reward_error[other])
        and not (mdp.sparse_moves[own] != mdp.sparse_moves[other]).nnz
    ):
        return kinds, kind
    return np.arange(len(pair)), np.arange(len(pair))
