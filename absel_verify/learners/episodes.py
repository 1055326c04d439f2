"""A small MDP with episodes, and what each action loses in it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from absel_verify.core.errors import TooLarge
from absel_verify.learners.problem import Array, Problem

_MAX_GAPS = 2**24
_SHORTEST_LIMIT, _LONGEST_LIMIT = 128, 2**14
# Twice the time limit would add less than this share of what random play loses to the optimum.
_SETTLED = 1e-3
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class EpisodicProblem:
    """`ends` marks the outcomes of `steps` that end an episode. Their target is only shown."""

    steps: Problem
    ends: Array
    discount: float = 1.0
    horizon: int | None = None

    @cached_property
    def rewards(self) -> Array:
        """By outcome, in the model's own units."""
        low, high = self.steps.reward_range
        return low + (high - low) * self.steps.reward

    @cached_property
    def onward(self) -> sparse.csr_array:
        """Pairs × next states, where the episode goes on."""
        steps = self.steps
        chances = np.where(self.ends, 0.0, steps.chance)
        return sparse.csr_array((chances, (steps.pair, steps.target)), shape=steps.moves.shape)

    def expected_next(self, values: Array) -> Array:
        """By state and action."""
        return (self.onward @ values).reshape(self.steps.mean_rewards.shape)


class EpisodeValues(NamedTuple):
    """Episodes of `len(gaps)` steps at most, in the model's own units.

    `gaps[t, s, a]` is what playing `a` in `s` at time `t` takes from the episode's return. Summed
    over an episode, that is its regret without the luck of its draws. `random_losses[t, s]` is what
    random play loses from there on.
    """

    value: float
    random_loss: float
    gaps: Array
    random_losses: Array


def episode_values(problem: EpisodicProblem, limit: int) -> EpisodeValues:
    steps = problem.steps
    if limit > _LONGEST_LIMIT:
        raise TooLarge(f"its episodes may need over {_LONGEST_LIMIT:,} steps")
    if limit * steps.mean_rewards.size > _MAX_GAPS:
        raise TooLarge(f"{limit:,} steps × states × actions are over {_MAX_GAPS:,}")
    low, high = steps.reward_range
    rewards = low + (high - low) * steps.mean_rewards
    gaps, random_losses = np.empty((limit, *rewards.shape)), np.empty((limit, steps.n_states))
    values = losses = np.zeros(steps.n_states)
    for time in reversed(range(limit)):
        scores = rewards + problem.discount * problem.expected_next(values)
        values = scores.max(1)
        lost = values[:, None] - scores
        lost[lost <= _ROUNDING * abs(values[:, None])] = 0
        gaps[time] = problem.discount**time * lost
        random_losses[time] = losses = (gaps[time] + problem.expected_next(losses)).mean(1)
    return EpisodeValues(
        float(steps.start @ values), float(steps.start @ losses), gaps, random_losses
    )


def whole_episode_values(problem: EpisodicProblem) -> EpisodeValues:
    """Up to the horizon, or else to a time limit that costs the best policy next to nothing."""
    steps = problem.steps
    # No reward lies further off than there are states.
    limit = problem.horizon or max(_SHORTEST_LIMIT, steps.n_states)
    under_way = np.ones(steps.n_states)
    for time in range(1, min(limit, steps.n_states) + 1):
        under_way = (problem.expected_next(under_way) > 0).any(1).astype(float)
        if not steps.start @ under_way:
            return episode_values(problem, time)
    found = episode_values(problem, limit)
    while not problem.horizon:
        longer = episode_values(problem, limit := 2 * limit)
        if abs(longer.value - found.value) <= _SETTLED * found.random_loss:
            break
        found = longer
    return found


def constant_losses(problem: EpisodicProblem, values: EpisodeValues) -> Array:
    """By action: what playing it at every step loses in an episode."""
    steps = problem.steps
    action = np.arange(steps.n_actions * steps.n_states) % steps.n_actions
    moves = problem.onward.tocoo()
    following = moves.col * steps.n_actions + action[moves.row]
    keeping_on = sparse.csr_array((moves.data, (moves.row, following)), shape=(len(action),) * 2)
    losses = np.zeros(len(action))
    for gaps in values.gaps[::-1]:
        losses = gaps.ravel() + keeping_on @ losses
    return steps.start @ losses.reshape(steps.mean_rewards.shape)
