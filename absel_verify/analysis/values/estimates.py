"""Estimates of values by simulation, for models too large to enumerate.

One policy search is run seeing all, and seeing each abstraction. The policies are then played on
fresh, paired episodes. So an estimate says what this search loses, and never passes a gate.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.core.progress import announce
from absel_verify.model.expressions.tree import ACTION
from absel_verify.model.factored_mdp import Abstraction, CriterionKind, Model, keeping
from absel_verify.model.flat.sparse import Array
from absel_verify.simulation.compiled import CompiledSampler
from absel_verify.solvers.ranges import Range
from absel_verify.solvers.sampled.episodes import (
    AVERAGE_STEPS,
    RunsTooShort,
    Scorer,
    play,
    returns,
    with_distinct_actions,
    work_of_scores,
)
from absel_verify.solvers.sampled.policy_iteration import PolicyIteration
from absel_verify.solvers.sampled.results import Interval, OptimalEstimate, ValueEstimate

CONFIDENCE = 0.95

_FIRST_ROUNDS, _LATER_ROUNDS = 200, 80  # at an effort of 1
_LEAST_EFFORT, _MOST_EFFORT = 0.05, 5
_FEWEST_EPISODES, _MOST_EPISODES = 200, 4_000
_DRAWS_A_POLICY = 5e6
_MOST_COMPONENTS_TIMES_ACTIONS = 400_000  # at an effort of 1
_MOST_COMPONENTS = 2_000
# A gain over blind play counts if it is this many standard deviations of random play's return.
_CLEAR_GAIN = 0.1


class Estimates(NamedTuple):
    optimal: OptimalEstimate | None
    abstractions: list[ValueEstimate | None]
    obstacle: str = ""  # why one is missing


def estimate_values(
    model: Model,
    abstractions: Sequence[Abstraction],
    budget: Budget,
    *,
    seed: int = 0,
    effort: float = 1.0,
    ceiling: float = math.inf,
) -> Estimates:
    """An estimate for the optimum and each abstraction; None for what the budget does not allow.

    The search runs for rounds in proportion to `effort`, or fewer if the budget is short.
    `ceiling` is one on the optimum.
    """
    optimal, obstacle = None, ""
    found: list[ValueEstimate | None] = [None] * len(abstractions)
    size, most = len(model.components), max(effort, 1) * _MOST_COMPONENTS_TIMES_ACTIONS
    if size > _MOST_COMPONENTS or size * len(model.actions) > most:
        return Estimates(None, found, "it has too many components and actions to simulate")
    effort = min(max(effort, _LEAST_EFFORT), _MOST_EFFORT)
    try:
        # The matrices are small: more threads gain little, and are ten times slower on busy cores.
        with threadpool_limits(1, "blas"):
            estimator = _Estimator(*with_distinct_actions(model, budget), seed, effort)
            optimal = estimator.optimum(budget, 0.4 + 0.4 / (1 + len(abstractions)))
            for k, abstraction in enumerate(abstractions):
                announce(f"estimating the value of {abstraction.name}")
                try:
                    found[k] = estimator.of(abstraction, ceiling, budget, 1 / (len(found) - k))
                except RunsTooShort as error:
                    obstacle = error.cause
    except TooLarge as error:
        obstacle = error.cause
    return Estimates(optimal, found, obstacle)


class _Estimator:
    """A search takes part of its `share` of the budget; playing episodes may take the rest."""

    def __init__(self, model: Model, copies: Sequence[int], seed: int, effort: float) -> None:
        """`copies` says how many of the user's actions each of the model's stands for."""
        self.copies = np.array(copies)
        self.model, self.sampler, self.effort = model, CompiledSampler(model), effort
        search_seed, self.seed = np.random.SeedSequence(seed).generate_state(2).tolist()
        self.search = PolicyIteration(self.sampler, search_seed)
        steps = (
            2 * AVERAGE_STEPS if model.criterion == CriterionKind.AVERAGE else self.search.length
        )
        draws = (model.horizon or steps) * (self.sampler.step_draws + len(model.actions) / 10)
        self.episodes = int(np.clip(_DRAWS_A_POLICY / draws, _FEWEST_EPISODES, _MOST_EPISODES))
        a_step = work_of_scores(self.sampler, self.episodes) + self.sampler.work(self.episodes)
        self._work_a_policy = (model.horizon or steps) * a_step

    def _spare(self, budget: Budget, policies: int) -> float:
        """The share of the budget that is not needed for the episodes of so many policies."""
        return max(0.0, 1 - policies * self._work_a_policy / max(budget.work_left, 1))

    def optimum(self, budget: Budget, share: float) -> OptimalEstimate:
        announce("searching for a policy that sees all")
        share *= self._spare(budget, 4)
        rounds = math.ceil(self.effort * _FIRST_ROUNDS)
        self.search.run(rounds, budget, 0.4 * share, explores=True)
        policy = self._policy(keeping(self.model.components), budget, 0.4 * share)
        self.best = self._returns(policy, budget)
        actions = np.arange(len(self.model.actions))
        states = np.concatenate([self.search.states, self.search.archive])
        commonest = np.bincount(
            play(self.sampler, policy(states, self.search.rng), states)
        ).argmax()
        # The highest of k uniform numbers is distributed as the k-th root of one.
        random = self._blind(
            lambda s, rng: rng.random((len(s), len(actions))) ** (1 / self.copies), budget
        )
        fixed = self._blind(lambda s, _: np.tile(actions == commonest, (len(s), 1)), budget)
        margin = 0 if random is None else _CLEAR_GAIN * random.std()
        gains = [_interval(self.best - blind)[0] for blind in (random, fixed) if blind is not None]
        self.beats_random_play = all(gain > margin for gain in gains)
        return OptimalEstimate(
            interval=_interval(self.best),
            confidence=CONFIDENCE,
            episodes=self.episodes,
            random_play=None if random is None else _interval(random),
            beats_random_play=self.beats_random_play,
        )

    def of(
        self, abstraction: Abstraction, ceiling: float, budget: Budget, share: float
    ) -> ValueEstimate:
        earned, kept = self.best, abstraction.kept_components
        if not kept.issuperset(self.model.components):
            share *= self._spare(budget, 1)
            earned = self._returns(self._policy(abstraction, budget, share), budget)
        # The policy is shown the available actions. If that tells it more, its value is no floor.
        is_aided = any(var.name not in kept for var in self.model.available.expr.reads - {ACTION})
        value = _interval(earned)
        return ValueEstimate(
            value=value,
            loss=Range(0.0, math.inf if is_aided else max(ceiling - value[0], 0.0)).ends,
            search_loss=_interval(self.best - earned),
            confidence=CONFIDENCE,
            episodes=self.episodes,
            beats_random_play=self.beats_random_play,
        )

    def _policy(self, abstraction: Abstraction, budget: Budget, share: float) -> Scorer:
        rounds = math.ceil(self.effort * _LATER_ROUNDS)
        return self.search.seeing(abstraction).run(rounds, budget, 0.6 * share, explores=False)

    def _returns(self, policy: Scorer, budget: Budget) -> Array:
        return returns(self.sampler, policy, self.episodes, self.seed, budget)

    def _blind(self, policy: Scorer, budget: Budget) -> Array | None:
        """None if its runs are too short."""
        with contextlib.suppress(RunsTooShort):
            return self._returns(policy, budget)
        return None


def _interval(samples: Array) -> Interval:
    """Student's interval for the mean."""
    spread = samples.std(ddof=1) / math.sqrt(len(samples))
    half = special.stdtrit(len(samples) - 1, (1 + CONFIDENCE) / 2) * spread
    half += 1e-12 * abs(samples).mean()  # rounding is all the error where episodes do not vary
    return float(samples.mean() - half), float(samples.mean() + half)
