"""The two ways to choose the candidate that acts: by its returns, or by optimism."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from absel_verify.core.errors import InputError, near_name
from absel_verify.learners import kernels as optimism
from absel_verify.learners.optimistic import DELTA
from absel_verify.learners.switching.layout import supersets_of
from absel_verify.live.selection import kernel
from absel_verify.live.selection.learning import Learning, Rules, grown
from absel_verify.model.factored_mdp import Abstraction
from absel_verify.simulation.kernel import Array

# Shares of the episodes: of each of the two favourites, of all in play, and of all others.
_FAVOURED, _IN_PLAY, _ELIMINATED = 0.3, 0.35, 0.05
_RETURNS_KEPT = 100_000
_STEPS_TESTED = 20_000
_OPTIMISTIC_SWEEPS, _ESTIMATING_SWEEPS = 20, 150


class Switching(Learning):
    """The switching learner of van Seijen, Whiteson and Kester, with its settings worked out.

    Each of their schemes has a favourite. That of Monte Carlo is the leader, by the latest third of
    each candidate's returns. That of Q-learning has the highest value at the start.
    """

    growth = 0.3

    def __init__(self, candidates: Sequence[Abstraction], rules: Rules, seed: int) -> None:
        super().__init__([one.name for one in candidates], rules, seed)
        self._supersets, self._rng = supersets_of(candidates), np.random.default_rng(seed)
        self._returns = [np.zeros(0) for _ in candidates]
        self._episodes = self._ends = 0
        self._tune()

    def action_values(self) -> Array:
        return self.pool[:, 0].copy()

    def _digest(self, fresh: Array, passed: Array) -> None:
        starts = np.flatnonzero(fresh["age"] == 0)
        returns = np.add.reduceat(fresh["reward"] * self.rules.discount ** fresh["age"], starts)
        for k, earlier in enumerate(self._returns):
            own = returns[fresh["chosen"][starts] == k]
            self._returns[k] = np.append(earlier, own)[-_RETURNS_KEPT:]
        self._episodes += len(starts)
        self._ends += int(fresh["ended"].sum())
        self._tune()
        if len(self.names) > 1 and min(map(len, self._returns)) >= 3:
            self._rank(passed[starts, 0])

    def _tune(self) -> None:
        """Steps shrink more slowly where values travel far, and short episodes explore more.

        A candidate that is not trained yet learns from every step. That is quick, and biased if
        it lacks something that the acting one uses. So from then on Theorem 3 decides.
        """
        steps, mind = max(self.steps, self.rules.limit), self.tables.mind
        mind["step"] = -max(2, min(1 / (1 - self.rules.lookahead), steps / max(1, self._ends)))
        mind["epsilon"] = np.clip(self._episodes / steps, 0.1, 0.5)
        untrained = set(np.flatnonzero(self.steps <= self.steps_needed).tolist())
        taught = [sorted({*larger, *untrained} - {k}) for k, larger in enumerate(self._supersets)]
        sight = self.tables.sight._replace(
            first_superset=np.cumsum([0, *map(len, taught)], dtype=np.int64),
            supersets=np.array([*itertools.chain(*taught)], np.int64),
        )
        self.tables = self.tables._replace(sight=sight)

    def _rank(self, first_rows: Array) -> None:
        earlier, latest = zip(*(np.array_split(own, 3)[1:] for own in self._returns), strict=True)
        by_size = np.argsort(self.sizes, kind="stable").tolist()
        is_trained, was_out = self.steps > self.steps_needed, self.eliminated_at.copy()
        # One that is out needs more than luck to lead again.
        able = [k for k in by_size if not was_out[k] or _exceeds(latest[k], latest[self.leader], 3)]
        best = max((latest[k] for k in able), key=np.mean)
        leader = self.leader = next(k for k in able if not _exceeds(best, latest[k], 1))
        witnesses = functools.cache(lambda k: self.tell_more(k, self.pool[:, 0], _STEPS_TESTED))
        for rank, k in enumerate(by_size):
            smaller = [j for j in by_size[:rank] if is_trained[j]]
            parts = [j for j in smaller if k in self._supersets[j]][-1:]
            is_behind = _exceeds(latest[leader], latest[k], 0 if was_out[k] else 3)
            is_out = k != leader and (
                (is_behind and is_trained[k] and not _exceeds(latest[k], earlier[k], 3))
                or any(k not in witnesses(j) for j in {leader, *parts}.intersection(smaller))
            )
            self.eliminated_at[k] = (was_out[k] or self.steps) if is_out else None
        out = np.array([step is not None for step in self.eliminated_at])
        shares = np.where(out, _ELIMINATED / max(1, out.sum()), _IN_PLAY / (~out).sum())
        promises = self.best_of(self.pool[:, 0])[first_rows].mean(axis=0)
        hopeful = max(np.flatnonzero(is_trained & ~out), key=promises.__getitem__, default=leader)
        is_level = not any(_exceeds(latest[leader], own, 2) for own in latest)
        np.add.at(shares, [hopeful if is_level else leader, hopeful], _FAVOURED)
        schedule = self._rng.choice(len(shares), 1024, p=shares / shares.sum())
        self.tables = self.tables._replace(schedule=schedule)


def _exceeds(first: Array, second: Array, errors: float) -> bool:
    """Whether one mean is above the other by more than so many standard errors."""
    error = math.sqrt(first.var() / len(first) + second.var() / len(second))
    return bool(first.mean() - second.mean() > errors * error + 1e-12 * abs(first.mean()))


class Optimism(Learning):
    """UCB-MS of Ortner and others with the sets by KL, for the return of an episode.

    Row 0 stands for the end. Plans are made only at reviews, so an action whose count has doubled
    gives way to the next best until then.
    """

    growth = 0.1

    def __init__(self, candidates: Sequence[Abstraction], rules: Rules, seed: int) -> None:
        super().__init__([one.name for one in candidates], rules, seed)
        self.tables = self.tables._replace(rationed=True)
        self._moves = sparse.csr_array((rules.actions, 1))
        self._rewards = np.zeros(rules.actions)  # summed, by pair
        self._low = self._high = 0.0  # of the rewards so far, and of what follows an end
        self._starts, self._estimates = np.zeros(1), np.zeros(1)
        self._hopes = np.zeros(1)  # the optimistic value of each row, less the highest there is
        self._plan: tuple[Array, Array, Array, float] | None = None

    def action_values(self) -> Array:
        """By the estimates alone. What was never tried counts as the worst."""
        discount, visits = self.rules.lookahead, self._moves.sum(axis=1)
        untried = (visits == 0) * (self._low - 1e-9) / (1 - discount)
        values, visits = grown(self._estimates, rows := self._moves.shape[1]), np.maximum(1, visits)
        for _ in range(_ESTIMATING_SWEEPS):
            found = (self._rewards + discount * (self._moves @ values)) / visits + untried
            values = self.best_of(found := found.reshape(rows, -1))
            values[0] = 0
        self._estimates = values
        return found

    def _digest(self, fresh: Array, passed: Array) -> None:
        actions, rows = self.rules.actions, self.rows
        pairs = passed[:, 0].astype(np.int64) * actions + fresh["action"][:, None]
        reached = passed[:, 1] * ~fresh["ended"][:, None]
        self._low = min(self._low, fresh["reward"].min())
        self._high = max(self._high, fresh["reward"].max())
        if self._broke_promise(pairs[:, self.leader], fresh["reward"], reached[:, self.leader]):
            self.eliminated_at[self.leader] = self.steps
        if None not in self.eliminated_at:
            self.eliminated_at = [None] * len(self.names)
        self._moves.resize(shape := (rows * actions, rows))
        self._moves += sparse.csr_array((np.ones(pairs.size), (pairs.flat, reached.flat)), shape)
        paid = np.bincount(pairs.ravel(), fresh["reward"].repeat(len(self.names)), shape[0])
        self._rewards = grown(self._rewards, shape[0]) + paid
        starts = np.bincount(passed[fresh["age"] == 0, 0].ravel(), minlength=rows)
        self._starts, self._hopes = grown(self._starts, rows) + starts, grown(self._hopes, rows)
        in_play = [k for k in np.argsort(self.sizes, kind="stable") if not self.eliminated_at[k]]
        outlooks = {int(k): self._outlook(k) for k in in_play}
        self.leader = max(outlooks, key=lambda k: round(outlooks[k][0], 9))
        self._plan = outlooks[self.leader][1]
        self.tables = self.tables._replace(schedule=np.array([self.leader]))

    def _outlook(self, candidate: int) -> tuple[float, tuple[Array, Array, Array, float]]:
        """A candidate's promise and its plan, which also goes into its rows."""
        actions, discount = self.rules.actions, self.rules.lookahead
        rows = np.append(0, np.flatnonzero(self.owners[: self.rows] == candidate))
        pairs = (rows[:, None] * actions + np.arange(actions)).ravel()
        moves, scale = self._moves[pairs][:, rows], self._high - self._low or 1.0
        counts, first = moves.sum(axis=1), moves.indptr.astype(np.int64)
        visits, pair = np.maximum(1, counts), np.repeat(np.arange(len(pairs)), np.diff(first))
        allowed = np.log((visits + 1) * 2 * len(pairs) * (len(rows) + 1) / DELTA) / visits
        allowed[counts == 0] = np.inf
        means = np.clip((self._rewards[pairs] / visits - self._low) / scale, 0, 1)
        low, high = (self._low + scale * end for end in optimism.kl_intervals(means, allowed))
        chances = optimism.kl_intervals(moves.data / visits[pair], allowed[pair])
        boxes = optimism.Boxes(first, moves.indices.astype(np.int64), *chances, -np.expm1(-allowed))
        top, offered = (self._low + scale) / (1 - discount), self.offered[rows]
        values = np.append(0, top + self._hopes[rows[1:]])
        rewards = np.where(offered, high.reshape(offered.shape), self._low - scale / (1 - discount))
        found = kernel.optimistic_values(rewards, boxes, values, discount, _OPTIMISTIC_SWEEPS)
        self._hopes[rows] = values - top
        self.pool[rows[1:]] = np.stack([found, visits.reshape(found.shape)], axis=1)[1:]
        spreads = optimism.spreads(boxes, np.arange(len(pairs)), values)
        # What a step may fall short by, if the candidate is Markov.
        floors, errors = np.zeros((2, self.rows * actions))
        floors[pairs], errors[pairs] = found.ravel(), high - low + discount * spreads
        errors[pairs[counts == 0]] = 0
        ahead = np.zeros(self.rows)
        ahead[rows] = values
        promise = np.average(values, weights=self._starts[rows])
        return float(promise), (floors, errors, ahead, float(np.ptp(values)))

    def _broke_promise(self, pairs: Array, rewards: Array, reached: Array) -> bool:
        """The poster's test, summed over the steps that the plan had estimates for."""
        if self._plan is None or len(self.names) == 1:
            return False
        promised, errors, ahead, span = self._plan
        known = np.flatnonzero((pairs < len(promised)) & (reached < len(ahead)))
        known = known[errors[pairs[known]] > 0]
        got = rewards[known] + self.rules.lookahead * ahead[reached[known]]
        scale, pairs = self._high - self._low or 1.0, pairs[known]
        error, steps = errors[pairs].sum() / scale, float(len(known))
        limit = optimism.threshold(error, span / scale, steps, float(self.steps), DELTA)
        return bool((promised[pairs] - got).sum() / scale > limit)


METHODS: dict[str, type[Switching | Optimism]] = {"switching": Switching, "ucb-ms": Optimism}


def method_named(name: str) -> type[Switching | Optimism]:
    if name not in METHODS:
        raise InputError(f"there is no method '{name}'", near_name(name, METHODS))
    return METHODS[name]
