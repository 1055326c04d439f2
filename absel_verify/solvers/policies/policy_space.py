"""The policies that see only a label of each situation, and which of them can be played.

A *cell* is a label with an action, and a *table* gives each cell a probability. Look-alike
situations may differ in their available actions. A table is *playable* if it never gets to a
situation that lacks an action it may choose there. That is decided on the graph alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from absel_verify.core.budget import Budget
from absel_verify.model.flat.end_components import steps_from_start
from absel_verify.model.flat.sparse import Array, SparseMDP


class PolicySpace:
    def __init__(self, mdp: SparseMDP, labels: Array) -> None:
        self.mdp, self.labels = mdp, labels
        self.shape = int(labels.max()) + 1, int(mdp.action.max()) + 1
        self.cell = labels[mdp.situation].astype(np.int64) * self.shape[1] + mdp.action
        counts = self.summed(np.ones(len(self.cell)))
        self.somewhere = counts > 0
        self.everywhere = self.somewhere & (counts == np.bincount(labels)[:, None])
        self.all_playable = np.array_equal(self.somewhere, self.everywhere)

    @cached_property
    def arcs(self) -> sparse.csr_array:
        """Pairs × nodes, with 1 for each possible move however unlikely."""
        arcs = self.mdp.sparse_moves.copy()
        arcs.data[:] = 1
        return arcs

    def summed(self, by_pair: Array) -> Array:
        return np.bincount(self.cell, by_pair, self.shape[0] * self.shape[1]).reshape(self.shape)

    def spread(self, table: Array) -> Array:
        """Each pair's entry of `table`."""
        return table.ravel()[self.cell]

    def by_pair(self, table: Array) -> Array:
        """A policy by pair. Where the table cannot be played, it takes the first action."""
        policy = self.spread(table)
        if not self.all_playable:
            lacking = self.lacking(table > 0)
            policy[lacking[self.mdp.situation]] = 0
            policy[self.mdp.first_pair[lacking]] = 1
        return policy

    def pure(self, actions: Array) -> Array:
        return (np.asarray(actions)[..., None] == np.arange(self.shape[1])).astype(float)

    def greedy(self, scores: Array, allowed: Array) -> Array:
        return self.pure(np.where(allowed, scores, -np.inf).argmax(axis=-1))

    def weights(self, visits: Array) -> Array:
        """By pair, the visits to its situation. A label that has none weighs its own alike."""
        met = np.maximum(visits, 0)[self.mdp.node] * self.mdp.weight
        is_met = np.bincount(self.labels, met) > 0
        return np.where(is_met[self.labels], met, 1e-100)[self.mdp.situation]

    def table_of(self, policy: Array, reached: Array) -> Array:
        """The table that copies `policy` from one situation of each label, a reached one if any."""
        example = np.zeros(self.shape[0], int)
        example[self.labels] = np.arange(len(self.labels))
        example[self.labels[reached]] = np.flatnonzero(reached)
        is_example = example[self.labels] == np.arange(len(self.labels))
        return self.summed(policy * is_example[self.mdp.situation])

    def lacking(self, cells: Array) -> Array:
        """The situations that lack one of their label's `cells`, or whose label has none."""
        wanted = cells.sum(axis=1)[self.labels]
        return (wanted == 0) | (np.bincount(self.mdp.situation, self.spread(cells)) < wanted)

    def reached(self, played: Array) -> Array:
        """The situations that can be met when the pairs marked in `played` may be chosen."""
        return np.isfinite(steps_from_start(self.mdp, played))[self.mdp.node]

    def is_playable(self, table: Array) -> bool:
        played = table > 0
        return (
            self.all_playable or not self.lacking(played)[self.reached(self.spread(played))].any()
        )

    def entered(self, played: Array) -> Array:
        """The situations that can follow the pairs marked in `played`."""
        return (played @ self.arcs > 0)[self.mdp.node]

    def leads_to(self, situations: Array) -> Array:
        """The pairs that one of the marked `situations` can follow."""
        return self.arcs @ np.bincount(self.mdp.node, situations, self.mdp.size) > 0

    def common_to(self, situations: Array, pairs: Array | bool = True) -> Array:
        """The cells for which each of the label's marked `situations` has a marked pair."""
        counts = self.summed(situations[self.mdp.situation] & pairs)
        return self.somewhere & (counts == np.bincount(self.labels, situations)[:, None])

    def region(self, table: Array | None, budget: Budget) -> Array | None:
        """Cells within which every table is playable, among them those that `table` plays.

        None if `table` is not playable. Without a table, only actions that all look-alike
        situations share are tried, and None does not show that nothing is playable.
        """
        if self.all_playable:
            return self.somewhere
        mdp, kept = self.mdp, np.zeros(self.shape, bool)
        allowed = self.everywhere.copy()
        if table is not None:
            reached = self.reached(self.spread(table > 0))
            if self.lacking(table > 0)[reached].any():
                return None
            met = np.unique(self.labels[reached])
            allowed[met], kept[met] = self.common_to(reached)[met], table[met] > 0
        avoided, is_kept = self.lacking(allowed), self.spread(kept)
        while True:
            budget.spend(4 * mdp.work)
            risky = self.leads_to(avoided) & ~avoided[mdp.situation] & self.spread(allowed)
            if not risky.any():
                break
            avoided[mdp.situation[risky & is_kept]] = True
            allowed &= self.summed(risky & ~avoided[mdp.situation]) == 0
            avoided |= self.lacking(allowed)
        if (mdp.start[mdp.node[avoided]] > 0).any():
            return None
        # Labels that are never met still need a row.
        return np.where(allowed.any(axis=1, keepdims=True), allowed, self.somewhere)


def uniform_by_pair(mdp: SparseMDP) -> Array:
    return 1 / np.bincount(mdp.situation)[mdp.situation]


def uniform_over(cells: Array) -> Array:
    return cells / np.maximum(cells.sum(axis=-1, keepdims=True), 1)


@dataclass
class _Choice:
    """A choice of action for one label at one time, made when the walk first needed it."""

    key: tuple[int, int]
    position: int
    walk_length: int
    untried: list[int]
    blamed: set[int] = field(default_factory=set)


def playable_choices(
    space: PolicySpace, preference: Array, horizon: int, budget: Budget
) -> Iterator[Array]:
    """Every playable deterministic policy, as actions by time and label; `horizon` 0 is stationary.

    Policies that differ only where they never get come once, and those with a high `preference`
    by cell come first. If any policy is playable, a deterministic one is. Whether one exists is
    NP-complete: this backtracks, and jumps back to the last choice that led to the conflict.
    """
    mdp, arcs = space.mdp, space.arcs
    pair_of = np.full((len(mdp.node), space.shape[1]), -1)
    pair_of[mdp.situation, mdp.action] = np.arange(len(mdp.action))
    bounds = np.searchsorted(mdp.node, np.arange(mdp.size + 1)).tolist()
    labels = space.labels.tolist()
    ranked = np.argsort(-np.where(space.somewhere, preference, -np.inf), axis=1, kind="stable")
    # The walk lists a time, a situation, and the position of the entry that led to it.
    walk = [(0, s, -1) for s in np.flatnonzero(mdp.start[mdp.node]).tolist()]
    met = {(0, s) for _, s, _ in walk}
    choices: list[_Choice] = []
    depth_of: dict[tuple[int, int], int] = {}

    def choices_behind(position: int) -> set[int]:
        found = set()
        while (position := walk[position][2]) >= 0:
            found.add(depth_of[walk[position][0], labels[walk[position][1]]])
        return found

    position = 0
    while True:
        budget.spend(5)
        if position == len(walk):
            actions = np.tile(ranked[:, 0], (max(horizon, 1), 1))
            for choice in choices:
                actions[choice.key] = choice.untried[0]
            yield actions
            blamed = set(range(len(choices)))
        else:
            time, situation, _ = walk[position]
            if (key := (time, labels[situation])) not in depth_of:
                order = ranked[key[1]]
                depth_of[key] = len(choices)
                options = order[pair_of[situation, order] >= 0].tolist()
                choices.append(_Choice(key, position, len(walk), options))
            if (pair := pair_of[situation, choices[depth_of[key]].untried[0]]) >= 0:
                later = time + 1 if horizon else 0
                targets = arcs.indices[arcs.indptr[pair] : arcs.indptr[pair + 1]].tolist()
                for node in targets if later != horizon or not horizon else ():
                    if (later, bounds[node]) not in met:
                        met.update((later, s) for s in range(bounds[node], bounds[node + 1]))
                        walk += [(later, s, position) for s in range(*bounds[node : node + 2])]
                position += 1
                continue
            blamed = choices_behind(position) | {depth_of[key]}
        while blamed:
            depth = max(blamed)
            choice = choices[depth]
            choice.blamed |= blamed - {depth}
            del choice.untried[0]
            if choice.untried:
                break
            blamed = choice.blamed | choices_behind(choice.position)
        else:
            return
        for undone in choices[depth + 1 :]:
            del depth_of[undone.key]
        met.difference_update(entry[:2] for entry in walk[choice.walk_length :])
        del choices[depth + 1 :], walk[choice.walk_length :]
        position = choice.position
