"""The point-based search: it lowers the ceiling and raises the floor in turns, a batch at a time.

As in HSVI and SARSOP, it looks where the optimistic policy goes and the two bounds are far apart.
Both bounds hold after every step, so where it looks does not bear on soundness. It starts from the
fast informed bound, and from what a few simple policies earn.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.flat.sparse import EPSILON, Array
from absel_verify.solvers.beliefs.hidden_model import MAX_ENTRIES, HiddenModel, Observed, pushed
from absel_verify.solvers.beliefs.informed_bound import informed_scores, timed_scores
from absel_verify.solvers.beliefs.lower_bound import LowerBound
from absel_verify.solvers.beliefs.upper_bound import UpperBound, normalised
from absel_verify.solvers.chains.markov_chains import reaching
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.dynamic_programming import evaluate_in_floats
from absel_verify.solvers.ranges import Range

_FIRST_BATCH, _LARGEST_BATCH = 8, 1024
# Effort is counted, not timed, so that runs repeat. Its unit is about a nanosecond.
_EFFORT_A_TURN, _FIXED_EFFORT = 3e7, 2e6
_LEAST_SHARE = 0.2  # of the effort, for the bound that is moving less
_IDLE_TURNS = 200
_WORK_A_TURN = 3_000
_MAX_POLICIES = 9


class _Side:
    """One bound's batch size, which keeps its turns short, and how fast it has moved of late."""

    def __init__(self, turn: Callable[[int], None]) -> None:
        self._turn, self._batch = turn, float(_FIRST_BATCH)
        self._moved, self._effort, self.charged = 0.0, 1.0, 0.0

    @property
    def speed(self) -> float:
        return self._moved / self._effort

    def take_turn(self, search: BeliefSearch, share: float) -> float:
        """The effort that it took."""
        before, began = search.range.width, search.effort
        self._turn(int(self._batch))
        spent = search.effort - began + _FIXED_EFFORT
        moved = before - search.range.width if math.isfinite(before) else 0.0
        self._moved, self._effort = 0.8 * self._moved + moved, 0.8 * self._effort + spent
        self.charged += spent / share
        self._batch *= min(1.15, max(0.5, max(_EFFORT_A_TURN, began / 100) / spent))
        self._batch = min(_LARGEST_BATCH, max(4, self._batch))
        return spent


class BeliefSearch:
    def __init__(self, model: HiddenModel, informed: Array, policies: Array) -> None:
        self.model = model
        self.upper, self.lower = UpperBound(model, informed), LowerBound(model, policies)
        self._rng = np.random.default_rng(0)
        self._start = self.upper.points[[0]]
        self._first = model.successors(self._start, np.zeros(1, int)).beliefs
        self._walkers = self._start
        self._visits, self._urgency = np.ones(1), np.zeros(model.size)
        self._interest = np.ones(1)
        self._floor, self._pruned_at, self._enough = -math.inf, 32, 0.0
        self._note_floor()

    @property
    def range(self) -> Range:
        return Range(self._floor, float(self.upper.value[0]))

    @property
    def effort(self) -> float:
        return self.upper.effort + self.lower.effort

    def run(self, budget: Budget, goal: float, is_done: Callable[[Range], bool]) -> None:
        """Until `is_done`, the budget ends or nothing moves. `goal` is the width aimed at."""
        sides, idle = (_Side(self._lower_ceiling), _Side(self._raise_floor)), 0
        self._enough = 1e-3 * goal
        with contextlib.suppress(TooLarge), np.errstate(invalid="ignore", over="ignore"):
            work = 0.0
            while not is_done(before := self.range) and idle < _IDLE_TURNS + self.model.block[-1]:
                budget.spend(work)  # the last turn's, once its result has been noted
                side = min(sides, key=lambda side: side.charged)
                speeds = sum(side.speed for side in sides)
                share = side.speed / speeds if speeds > 0 else 0.5
                share = min(1 - _LEAST_SHARE, max(_LEAST_SHARE, share))
                work = _WORK_A_TURN + side.take_turn(self, share) / 1_000
                # A turn also passes over all states, and copies all that is stored.
                stored = self.upper.entries + self.lower.vectors.nnz
                work += self.model.reward.size / 40 + stored / 150
                idle = idle + 1 if self.range == before else 0

    def blind_plan(self) -> list[int]:
        """Where nothing is seen: the best actions from the start, until the episode has to end."""
        belief, actions = self._first, []
        while belief.shape[0]:
            plans = self.lower.planned(normalised(belief))
            belief = plans.successors.beliefs
            actions.append(int(plans.action[0]))
        return actions

    def _gaps(self, beliefs: sparse.csr_array, ceilings: Array) -> Array:
        gaps = np.maximum(ceilings - self.lower.best(beliefs)[1], 0)
        unknown = np.isinf(gaps)
        gaps[unknown] = (beliefs.sum(axis=1) * (1 + abs(self.upper.value[0])))[unknown]
        return gaps

    def _lower_ceiling(self, batch: int) -> None:
        upper = self.upper
        self._visits = visits = upper.visits(self._visits, 8)
        visited = np.flatnonzero(visits > 1e-12)
        self._interest = np.zeros(len(visits))
        gaps = self._gaps(upper.points[visited], upper.value[visited])
        self._interest[visited] = visits[visited] * gaps
        self._urgency = np.append(self._urgency, np.zeros(len(visits) - len(self._urgency)))
        self._urgency[visited] += self._interest[visited] * np.where(upper.has_row(visited), 1, 8)
        points = visited[_highest(self._urgency[visited], batch)]
        if not len(points):
            return
        self._urgency[points] = 0
        _, actions, (following, origin, _), mixes = upper.expand(points)
        promise = visits[points][origin] * self._gaps(following, mixes.value)
        promise *= np.where(mixes.novelty > 1e-7, np.sqrt(abs(mixes.novelty)), 0)
        chosen = _highest(promise, max(2, batch // 3) if upper.entries < MAX_ENTRIES else 0)
        added = np.zeros(0, int)
        if len(chosen):
            beliefs = normalised(following[chosen])
            digest = np.round(beliefs @ np.sqrt(np.arange(2, self.model.size + 2)), 9)
            added = upper.add_points(beliefs[np.unique(digest, return_index=True)[1]])
        waiting = np.append(points, added)
        while len(waiting := waiting[~upper.has_row(waiting)]):
            upper.expand(waiting)
        if len(parents := np.unique(origin[chosen])):
            upper.expand(points[parents], actions[parents])
        upper.settle(30, self._enough)

    def _raise_floor(self, batch: int) -> None:
        lower, rng = self.lower, self._rng
        drawn = _highest(self._interest / rng.exponential(size=len(self._interest)), batch // 2, 0)
        beliefs = sparse.vstack([self._walkers, self._start, self.upper.points[drawn]], "csr")
        room = lower.vectors.nnz < MAX_ENTRIES
        plans = lower.offer(beliefs, max(2, batch // 3) if room else 0, 10 * self._enough)
        lower.replan(batch)
        lower.settle(10, self._enough)
        self._note_floor()
        if lower.count > 1.3 * self._pruned_at:
            lower.prune(10)
            self._pruned_at = max(32, lower.count)

        # The walkers follow the best policy so far, and are joined by new ones from the start.
        following, origin, _ = plans.successors
        weight = plans.successors.mass * np.where(origin <= self._walkers.shape[0], 1, 0.05)
        drawn = _highest(weight / rng.exponential(size=len(weight)), batch // 2, 0)
        self._walkers = normalised(following[drawn]) if len(drawn) else self._start

    def _note_floor(self) -> None:
        best = self.lower.best(self._first)[0]
        vectors = self.lower.vectors[best]
        vectors.data = pushed(vectors.data, -self.model.error)
        states, rows = (
            self._first.indices,
            np.repeat(np.arange(len(best)), np.diff(self._first.indptr)),
        )
        self._floor = max(self._floor, float(self._first.data @ vectors[rows, states]))


def _highest(scores: Array, most: int, share: float = 1e-4) -> Array:
    """The positions of the `most` highest scores, of those above a `share` of the highest."""
    order = np.argsort(-scores)[:most]
    return order[scores[order] > share * scores.max(initial=0)]


def timed_search(model: HiddenModel, horizon: int, budget: Budget) -> BeliefSearch:
    """`model` has the discount."""
    unrolled = model.unrolled(horizon)
    budget.spend((unrolled.moves.nnz + unrolled.reward.size) / 3)
    reward = pushed(model.reward - model.reward_error, -model.error)
    reward, values = np.where(model.available, reward, -np.inf), []
    for allowed in _simple_policies(model):
        layers = [np.zeros(model.size)]
        for _ in range(horizon + 1):
            budget.spend(model.work / 2)
            ahead = model.moves @ pushed(layers[-1], -model.error)[model.state]
            layers.append(_mean(model, allowed, reward + ahead.reshape(reward.shape)))
        values.append(np.concatenate(layers[:0:-1]))
    return BeliefSearch(unrolled, timed_scores(model, horizon, budget), np.array(values))


def endless_search(
    observed: Observed, criterion: Criterion, upper: Array, budget: Budget
) -> BeliefSearch:
    """For a discounted or total reward. `upper` bounds the optimum by node."""
    mdp, model = observed.mdp, observed.model.discounted(criterion.discount)
    informed = informed_scores(observed, model, upper, criterion.discount, budget.part(share=0.2))
    values, part = [], budget.part(share=0.25)
    with contextlib.suppress(TooLarge):
        for allowed in _simple_policies(model):
            plays = np.append(allowed[observed.state[mdp.situation[:-1]], mdp.action[:-1]], True)
            is_stuck = np.bincount(mdp.situation, plays) == 0
            plays |= is_stuck[mdp.situation]
            policy = plays / np.bincount(mdp.situation, plays)[mdp.situation]
            lower = evaluate_in_floats(mdp, policy, criterion, part).lower.copy()
            if is_stuck.any():
                arcs = sparse.csr_array(mdp.chain(1.0 * plays)[0])
                lower[np.isfinite(reaching(arcs, mdp.node[is_stuck]))] = -np.inf
            lower[lower == np.inf] = -np.inf
            values.append(_mean(model, allowed, observed.scores(lower, criterion.discount, -1)))
    if not values:
        values.append(np.full(model.size, -np.inf))
    return BeliefSearch(model, informed, np.array(values))


def _simple_policies(model: HiddenModel) -> list[Array]:
    """States × actions: those drawn from evenly. All that a block shares, then one at a time."""
    shared = np.logical_and.reduceat(model.available, model.block_bounds[:-1])[model.block]
    single = np.eye(model.actions, dtype=bool)[: _MAX_POLICIES - 1]
    return [shared, *(np.where(shared[:, only], only, shared) for only in single)]


def _mean(model: HiddenModel, allowed: Array, scores: Array) -> Array:
    """Rounded down; -inf where nothing is allowed."""
    terms = np.where(allowed, pushed(scores, -(model.actions + 2) * EPSILON), 0)
    counts = allowed.sum(axis=1)
    return np.where(counts > 0, terms.sum(axis=1) / np.maximum(counts, 1), -np.inf)
