"""Posterior sampling for continuing problems."""

from __future__ import annotations

import math

import numpy as np

from absel_verify.learners import kernels
from absel_verify.learners.episodic import Counts, Episodic, Plan, untested
from absel_verify.learners.tabular import UNIT


class PosteriorSampling(Episodic):
    """Draw an MDP from Beta and Dirichlet posteriors, and play its best policy for an episode.

    An episode ends when a count doubles, or once it is a step longer than the one before.
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        rng: np.random.Generator | int,
        *,
        reward_range: tuple[float, float] = UNIT,
    ) -> None:
        super().__init__(n_states, n_actions, reward_range)
        self._counts = [Counts("the problem", n_states, n_actions)]
        self._rng, self._began = np.random.default_rng(rng), 0

    def _new_plan(self) -> Plan:
        [counts] = self._counts
        missed = np.maximum(0, counts.visits - counts.rewards)
        rewards = self._rng.beta(1 + counts.rewards, 1 + missed)
        weights = self._rng.standard_gamma(1 + counts.moves)
        _, _, policy = kernels.extended_value_iteration(
            rewards,
            weights,
            weights.sum(2),
            np.zeros_like(rewards),
            0.1 / math.sqrt(self._time + 1),
        )
        length, self._began = self._time - self._began + 1, self._time
        return untested(policy, counts.room(policy), self._time + length)
