"""Local search among policies that see a label and the time, under a horizon.

The value is linear in each step's table, so randomising never helps here, and a sweep back in
time that is greedy for where the last policy went never makes it worse.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.model.flat.sparse import Array
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.policies.policy_space import PolicySpace


def reached_in_time(space: PolicySpace, tables: Array, budget: Budget) -> list[Array] | None:
    """The situations that can be met at each step; None if the tables are not playable."""
    mdp = space.mdp
    found = [mdp.start[mdp.node] > 0]
    for table in tables:
        budget.spend(3 * mdp.work)
        if space.lacking(table > 0)[found[-1]].any():
            return None
        found.append(space.entered(found[-1][mdp.situation] & space.spread(table > 0)))
    return found[:-1]


def tables_in_time(
    space: PolicySpace, policies: Iterable[Array], horizon: int, budget: Budget
) -> Array:
    """The tables that play as `policies` by pair do: one for each step, or one for all."""
    mdp, remaining = space.mdp, iter(policies)
    budget.reserve(8 * horizon * space.somewhere.size)
    reached, tables = mdp.start[mdp.node] > 0, np.empty((horizon, *space.shape))
    policy = next(remaining)
    for step in range(horizon):
        budget.spend(3 * mdp.work)
        tables[step] = space.table_of(policy, reached)
        reached = space.entered(reached[mdp.situation] & (policy > 0))
        policy = next(remaining, policy)
    return tables / tables.sum(axis=2, keepdims=True)


class TimedSearch:
    """`tables` hold one table for each step."""

    def __init__(self, space: PolicySpace, criterion: Criterion, budget: Budget) -> None:
        self.space, self.budget = space, budget
        self.horizon, self.discount = criterion.horizon, criterion.discount

    def each_step(self, tables: Array) -> Array:
        return np.broadcast_to(tables, (self.horizon, *self.space.shape))

    def value(self, tables: Array) -> float:
        mdp, values = self.space.mdp, np.zeros(self.space.mdp.size)
        for table in tables[::-1]:
            self.budget.spend(mdp.work)
            values = self._backed_up(table, mdp.reward + self.discount * (mdp.moves @ values))
        return float(mdp.start @ values)

    def _backed_up(self, table: Array, action_values: Array) -> Array:
        mdp = self.space.mdp
        return np.bincount(
            mdp.pair_node, mdp.pair_weight * self.space.spread(table) * action_values
        )

    def swept(self, tables: Array, share: float = 1.0) -> tuple[Array, float]:
        """Playable `tables`, each moved `share` of the way to the greedy one, and their value."""
        space, mdp = self.space, self.space.mdp
        visits = [mdp.start]
        for table in tables[:-1]:
            self.budget.spend(mdp.work)
            visits.append(
                (visits[-1][mdp.pair_node] * mdp.pair_weight * space.spread(table)) @ mdp.moves
            )
        reached = None if space.all_playable else reached_in_time(space, tables, self.budget)
        better, values = np.empty(tables.shape), np.zeros(mdp.size)
        allowed, avoided = space.somewhere, np.zeros(len(mdp.node), bool)
        for step in reversed(range(self.horizon)):
            self.budget.spend(4 * mdp.work)
            action_values = mdp.reward + self.discount * (mdp.moves @ values)
            regrets = action_values - mdp.best(action_values)[mdp.situation]
            scores = space.summed(space.weights(visits[step]) * regrets)
            if reached:
                risky = space.leads_to(avoided)
                allowed = space.common_to(reached[step], ~risky)
                # Where nothing is met, prefer an action that leaves the whole label open.
                open_to_all = space.common_to(np.ones(len(avoided), bool), ~risky)
                is_free = np.bincount(space.labels, reached[step]) == 0
                is_free &= open_to_all.any(axis=1)
                allowed[is_free] = open_to_all[is_free]
            better[step] = (1 - share) * tables[step] + share * space.greedy(scores, allowed)
            if reached:
                played = better[step] > 0
                avoided = space.lacking(played)
                avoided[mdp.situation[risky & space.spread(played)]] = True
            values = self._backed_up(better[step], action_values)
        return better, float(mdp.start @ values)

    def climbed(self, tables: Array, sweeps: int, gentle_sweeps: int = 0) -> tuple[Array, float]:
        """Gentle sweeps commit late, and so often end at a better local optimum."""
        for _ in range(gentle_sweeps):
            tables, _ = self.swept(tables, 0.35)
        best = -math.inf
        for _ in range(sweeps):
            following, value = self.swept(tables)
            if not value > best:
                break
            tables, best = following, value
        return tables, best
