"""A good policy that sees only an abstraction which is not Markov, valued in the true model.

Finding the best one is NP-hard, so this climbs from several starts. Policies may randomise, which
can beat every deterministic one when different states look alike. Under a horizon they see the
time too.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from absel_verify.core.budget import Budget
from absel_verify.core.errors import Limit, TooLarge
from absel_verify.model.factored_mdp import CriterionKind
from absel_verify.model.flat.sparse import Array, SparseMDP
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.unverified import policy_value
from absel_verify.solvers.policies.learned_policy import learn
from absel_verify.solvers.policies.policy_gradient import GradientGuide, Peak
from absel_verify.solvers.policies.policy_space import (
    PolicySpace,
    playable_choices,
    uniform_by_pair,
    uniform_over,
)
from absel_verify.solvers.policies.timed_policies import (
    TimedSearch,
    reached_in_time,
    tables_in_time,
)
from absel_verify.solvers.solution import Solution

# The discounts that guide the climb, one after the other, where the criterion has none.
_FAR_SIGHTED = (1 - 1e-3, 1 - 1e-7)
_MOST_TIMED_ENTRIES = 20_000_000

# What an `effort` of 1 allows. All is counted in work, so any machine finds the same policy.
_TRANSITIONS_A_CLIMB = 4e6
_OVERHEAD_IN_TRANSITIONS, _TRANSITIONS_A_NODE = 20_000, 200
_NODES_TO_COUNT = 600
_FEWEST_STEPS, _MOST_STEPS = 10, 80
_TRY_ALL_UP_TO, _FEW_NODES = 64, 100
_WORK_ON_BACKTRACKING = 100_000
_RESTARTS = 4

_SHAKEN_SHARE = 0.3  # of the labels, to get out of a local optimum
_NEGLIGIBLE_CHANCE = 1e-4


class NoCommonAction(Exception):
    """Each policy that sees only the labels gets to where its action is not available."""


@dataclass(frozen=True, eq=False)
class MemorylessPolicy:
    """`probabilities` are by step, label and action; a single step stands for all.

    `value` is a plain floating-point figure, without a range.
    """

    probabilities: Array
    value: float


def find_memoryless_policy(
    mdp: SparseMDP,
    labels: Array,
    criterion: Criterion,
    budget: Budget,
    *,
    optimal: Solution,
    starts: Sequence[Array] = (),
    seed: int = 0,
    effort: float = 1.0,
    enough: float = math.inf,
) -> MemorylessPolicy:
    """The best policy found that sees only `labels`, which say what each situation looks like.

    It is never worse than uniform play, the learned policy or one of `starts`, where those read
    only the labels. A start is a policy by pair, or one for each step. `optimal` is the solution
    of `mdp`, and the search stops at its value or at `enough`. Out of budget, it gives the best
    so far, and raises `TooLarge` only if there is none.
    """
    search = _PolicySearch(PolicySpace(mdp, labels), criterion, budget, seed, effort)
    goal = min(optimal.value, enough)
    goal -= 4 * math.ulp(goal) if math.isfinite(goal) else 0
    try:
        with threadpool_limits(1, "blas"):  # threads slow many small solves down
            for found in search.policies(optimal, [np.atleast_2d(start) for start in starts]):
                if search.best is None or found.value > search.best.value:
                    search.best = found
                if found.value >= goal:
                    break
    except (TooLarge, np.linalg.LinAlgError):
        if search.best is None:
            raise
    if search.best is None:
        raise NoCommonAction
    return search.best


def playable_tables(
    space: PolicySpace, policies: Iterable[Array], horizon: int, budget: Budget
) -> Array | None:
    """Policies by pair, one for each step or one for all, as tables; None if not playable."""
    if horizon:
        tables = tables_in_time(space, policies, horizon, budget)
        is_playable = space.all_playable or reached_in_time(space, tables, budget)
        return tables if is_playable else None
    policy = next(iter(policies))
    table = space.table_of(policy, space.reached(policy > 0))
    return table[None] if space.is_playable(table) else None


class _PolicySearch:
    def __init__(
        self, space: PolicySpace, criterion: Criterion, budget: Budget, seed: int, effort: float
    ) -> None:
        self.space, self.criterion, self.budget, self.effort = space, criterion, budget, effort
        self.rng = np.random.default_rng(seed)
        self.best: MemorylessPolicy | None = None
        mdp = space.mdp
        # A step's solve costs about the same for a node as for some hundreds of transitions.
        work = max(mdp.sparse_moves.nnz, _TRANSITIONS_A_NODE * min(mdp.size, _NODES_TO_COUNT))
        steps = _TRANSITIONS_A_CLIMB / (work + _OVERHEAD_IN_TRANSITIONS)
        self.steps = math.ceil(effort * np.clip(steps, _FEWEST_STEPS, _MOST_STEPS))
        # Restarts are for models so small that the most steps leave work over.
        self.restarts = int(effort * _RESTARTS) if steps > _MOST_STEPS else int(effort - 1)
        entries = criterion.horizon * max(len(mdp.node), space.somewhere.size)
        is_timed = 0 < entries <= _MOST_TIMED_ENTRIES
        self.timed = TimedSearch(space, criterion, budget) if is_timed else None
        self.guides = [GradientGuide(space, discount, budget) for discount in _guiding(criterion)]
        self._valued: set[int] = set()

    def policies(self, optimal: Solution, starts: Sequence[Array]) -> Iterator[MemorylessPolicy]:
        """Playable policies with their true values. The cheap ones that are promised come first."""
        space = self.space
        for start in starts:
            yield from self._given(start)
        yield from self._given([uniform_by_pair(space.mdp)])
        if space.somewhere.sum(axis=1).max() == 1 and self.best:
            return
        with contextlib.suppress(TooLarge, np.linalg.LinAlgError):
            learned = learn(space, self.criterion, self.budget.part(share=0.5))
            yield from self._given(learned.by_pair(space.mdp))
        promised = self.best
        if promised and space.all_playable and not self.criterion.horizon:
            # On a large model, this much may be all that there is time for.
            step = self.guides[0].polished(promised.probabilities[0], space.somewhere, 1)
            yield from self._with_value(step.table)
        advice = self.guides[0].slope(optimal.policy).advantage
        if self.timed:
            yield from self._in_time(self.timed, promised, advice)
        else:
            yield from self._stationary(promised, advice)

    def _given(self, policies: Iterable[Array]) -> Iterator[MemorylessPolicy]:
        horizon = self.timed.horizon if self.timed else 0
        if (tables := playable_tables(self.space, policies, horizon, self.budget)) is None:
            return
        if self.timed:
            yield MemorylessPolicy(tables, self.timed.value(tables))
        else:
            yield from self._with_value(tables[0])

    def _with_value(self, table: Array) -> Iterator[MemorylessPolicy]:
        """Nothing if `table` is not playable, or was valued before."""
        if (key := hash(table.tobytes())) in self._valued or not self.space.is_playable(table):
            return
        self._valued.add(key)
        value = math.nan
        with contextlib.suppress(np.linalg.LinAlgError):
            policy = self.space.by_pair(table)
            value = policy_value(self.space.mdp, policy, self.criterion, self.budget)
        yield MemorylessPolicy(table[None], -math.inf if math.isnan(value) else value)

    def _deterministic(self, advice: Array, horizon: int, count: int) -> Iterator[Array]:
        """Up to `count` playable policies. If none is known yet, the whole budget may go on one."""
        work = self.effort * _WORK_ON_BACKTRACKING if self.best else math.inf
        choices = playable_choices(self.space, advice, horizon, self.budget.part(work=work))
        try:
            yield from map(self.space.pure, itertools.islice(choices, count))
        except TooLarge as error:
            if error.limit != Limit.WORK or not self.best:
                raise

    def _stationary(
        self, promised: MemorylessPolicy | None, advice: Array
    ) -> Iterator[MemorylessPolicy]:
        space = self.space
        seeds: list[Array | None] = [None]
        if (common := space.region(None, self.budget)) is not None:
            yield from self._with_value(uniform_over(common))
        is_tiny = _count(space.somewhere) <= _TRY_ALL_UP_TO
        if is_tiny or not space.all_playable:
            for [table] in self._deterministic(advice, 0, int(self.effort * _TRY_ALL_UP_TO)):
                seeds += [table] * (len(seeds) == 1)
                yield from self._with_value(table)
                if not (is_tiny or space.mdp.size <= _FEW_NODES):
                    break
        if not self.best:
            if self.criterion.horizon:
                raise TooLarge("the horizon is too long to look for a policy that sees the time")
            return
        seeds += [found.probabilities[0] for found in (promised, self.best) if found]
        regions = [space.region(seed, self.budget) for seed in seeds]
        distinct = {cells.tobytes(): cells for cells in regions if cells is not None}
        for allowed in distinct.values():
            for table in self._climbs(allowed, advice, promised):
                yield from self._with_value(table)

    def _climbs(
        self, allowed: Array, advice: Array, promised: MemorylessPolicy | None
    ) -> Iterator[Array]:
        """Ever better local optima among the `allowed` cells."""
        space, uniform, guide = self.space, uniform_over(allowed), self.guides[0]
        few = self.steps // 8 + 2

        def blurred(table: Array, share: float) -> Array:
            # A softmax cannot leave a corner.
            return (1 - share) * table + share * uniform

        def firsts() -> Iterator[Array]:
            corners = [space.greedy(advice, allowed)]
            if promised and not promised.probabilities[0][~allowed].any():
                corners.insert(0, promised.probabilities[0])
            yield from corners
            yield uniform
            for table in (uniform, *(blurred(corner, 0.1) for corner in corners)):
                yield guide.ascended(table, allowed, self.steps // 3)
            for _ in range(self.steps // 10):
                shaken = 0.7 * (self.rng.random((len(allowed), 1)) < _SHAKEN_SHARE)
                noise = space.greedy(self._random(allowed), allowed)
                yield (1 - shaken) * best.table + shaken * noise

        best = Peak(uniform, -math.inf)
        for first in firsts():
            if (peak := guide.polished(first, allowed, few)).value > best.value:
                best = peak
                yield best.table
        table = blurred(best.table, 0.01)
        for guide in self.guides:
            table = guide.ascended(table, allowed, self.steps // 2)
            yield guide.polished(_pruned(table), allowed, few).table
            yield table
        yield self.guides[-1].polished(space.greedy(table, allowed), allowed, few).table

    def _random(self, allowed: Array, steps: tuple[int, ...] = ()) -> Array:
        return _normalised(self.rng.exponential(size=(*steps, *allowed.shape)) ** 2 * allowed)

    def _in_time(
        self, timed: TimedSearch, promised: MemorylessPolicy | None, advice: Array
    ) -> Iterator[MemorylessPolicy]:
        space = self.space
        sweeps = int(np.clip(40 * self.steps / timed.horizon, 3, self.steps // 4 + 2))

        def climbed(tables: Array, gentle_sweeps: int = 0) -> MemorylessPolicy:
            return MemorylessPolicy(*timed.climbed(timed.each_step(tables), sweeps, gentle_sweeps))

        if promised:
            yield climbed(promised.probabilities)
        most = int(4 * self.effort * _TRY_ALL_UP_TO)
        if _count(space.somewhere, timed.horizon) <= most:
            for tables in self._deterministic(advice, timed.horizon, most):
                yield MemorylessPolicy(tables, timed.value(tables))
            return
        if not space.all_playable:
            for tables in self._deterministic(advice, timed.horizon, 1 + 2 * self.restarts):
                yield climbed(tables)
        if (allowed := space.region(None, self.budget)) is None:
            return
        uniform = uniform_over(allowed)
        yield climbed(space.greedy(advice, allowed))
        yield climbed(uniform, sweeps // 2)
        yield climbed(self.guides[0].ascended(uniform, allowed, self.steps // 2))
        for _ in range(3 * self.restarts * sweeps // (self.steps // 4 + 2)):
            tables = space.greedy(self._random(allowed, (timed.horizon,)), allowed)
            if self.best and self.space.all_playable:
                shaken = self.rng.random((*tables.shape[:2], 1)) < 2 * _SHAKEN_SHARE
                tables = np.where(shaken, tables, self.best.probabilities)
            yield climbed(tables)


def _guiding(criterion: Criterion) -> Sequence[float]:
    if criterion.name == CriterionKind.HORIZON:
        return [min(criterion.discount, 1 - 1 / (criterion.horizon + 1))]
    return [criterion.discount] if criterion.discount < 1 else _FAR_SIGHTED


def _count(allowed: Array, steps: int = 1) -> float:
    """How many deterministic policies there are, capped far beyond any that could be tried."""
    return round(math.exp(min(steps * np.log(allowed.sum(axis=1)).sum(), 100)))


def _normalised(weights: Array) -> Array:
    return weights / weights.sum(axis=-1, keepdims=True)


def _pruned(table: Array) -> Array:
    return _normalised(np.where(table < _NEGLIGIBLE_CHANCE * table.max(axis=1)[:, None], 0, table))
