"""Fitted policy iteration, for a policy that sees an abstraction.

A critic that sees the whole state learns the policy's value. In each state that the policy meets,
several actions are tried for one step with the same random numbers, so that the critic can compare
them with little noise. An actor that sees only the abstraction is fitted to those comparisons.
"""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.model.factored_mdp import Abstraction, keeping
from absel_verify.model.flat.sparse import Array
from absel_verify.simulation.compiled import CompiledSampler
from absel_verify.solvers.sampled.episodes import play, returns, work_of_scores
from absel_verify.solvers.sampled.networks import Encoder, Regressor

_RUNS, _STEPS_A_ROUND = 128, 8
_ACTIONS_TRIED = 8
_TRACE = 0.8
_LONGEST_SIGHT = 100  # in steps, where the criterion looks further or has no discount
_RATES = 3e-3, 4e-4  # of learning, at the start and the end
_EXPLORATION = 0.3, 0.05
_ARCHIVED = 2_000
_CHECKPOINTS = 8
_TRIAL_EPISODES = 200
_TEMPERATURES = (0.03, 0.3)


@dataclass(frozen=True)
class SampledPolicy:
    """It randomises by a softmax if `temperature` is above 0."""

    encoder: Encoder
    actor: Regressor
    temperature: float = 0.0

    def __call__(self, states: Array, rng: np.random.Generator) -> Array:
        scores = self.actor.scaled(self.encoder(states))
        if not self.temperature:
            return scores
        return scores + self.temperature * rng.gumbel(size=scores.shape)


class _Batch(NamedTuple):
    """By step and run."""

    states: Array
    greedy: Array
    goes_on: Array  # the greedy action was played, and the next row is the state that followed


class PolicyIteration:
    """It begins by seeing the whole state."""

    def __init__(self, sampler: CompiledSampler, seed: int) -> None:
        self.sampler, model = sampler, sampler.model
        self.rng, self._trial_seed = np.random.default_rng([seed, 0]), seed + 1
        self.whole = self.encoder = Encoder(sampler, keeping(model.components))
        self.length = min(model.horizon or _LONGEST_SIGHT, _LONGEST_SIGHT)
        self.discount = min(float(model.discount), 1 - 1 / self.length)
        self.length = min(self.length, math.ceil(3 / (1 - self.discount)))
        self.critic = Regressor(len(self.whole.names), 1, self.rng)
        self.actor = Regressor(len(self.whole.names), len(model.actions), self.rng)
        self.states = self.archive = sampler.start(_RUNS, self.rng)
        self.steps_left = self.rng.integers(1, self.length + 1, _RUNS)
        self.seen = np.ones((2, len(self.whole.names)))
        self.archive = np.concatenate(self._played(1.0, 0.0).states)
        self.whole.centre = self.whole(self.archive).mean(axis=0)

    def seeing(self, abstraction: Abstraction) -> PolicyIteration:
        """A search that goes on from here, and whose actor sees only `abstraction`."""
        twin = copy.copy(self)
        twin.rng, twin.encoder = copy.deepcopy(self.rng), Encoder(self.sampler, abstraction)
        sources = twin.encoder.sources_in(self.encoder)
        means = twin.encoder(self.archive).mean(axis=0)
        twin.encoder.centre = np.where(sources >= 0, self.encoder.centre[sources], means)
        twin.critic, twin.actor = self.critic.copy(), self.actor.copy(sources)
        return twin

    def run(self, rounds: int, budget: Budget, share: float, *, explores: bool) -> SampledPolicy:
        """The best policy on the way. It runs the same schedule in fewer rounds, if those
        would take over `share` of the budget.

        If it `explores`, half of the episodes begin in states of a kind that is rarely met.
        """
        allowed, began, checked = share * budget.work_left, budget.work_spent, 0
        best = self._tried(SampledPolicy(self.encoder, self.actor.copy()), budget)
        for done in range(1, rounds + 1):
            used = (budget.work_spent - began) / max(allowed, 1)
            progress = min(1, max(done / rounds, 1.1 * used))
            self._improve(progress if explores else 0.3 + 0.7 * progress, explores)
            rows = (
                _RUNS * _STEPS_A_ROUND * (10 + min(_ACTIONS_TRIED, len(self.sampler.model.actions)))
            )
            budget.spend(self.sampler.take_work() + work_of_scores(self.sampler, rows))
            if progress * _CHECKPOINTS >= checked + 1:
                checked = int(progress * _CHECKPOINTS)
                latest = self._tried(SampledPolicy(self.encoder, self.actor.copy()), budget)
                best = latest if latest[0] >= best[0] else best
            if progress == 1:
                break
        for temperature in () if explores else _TEMPERATURES:
            trial = self._tried(replace(best[1], temperature=temperature), budget)
            best = trial if trial[0] > best[0] else best
        if explores:
            self.actor = best[1].actor.copy()
        return best[1]

    def _tried(self, policy: SampledPolicy, budget: Budget) -> tuple[float, SampledPolicy]:
        steps = 2 * self.length
        found = returns(self.sampler, policy, _TRIAL_EPISODES, self._trial_seed, budget, steps)
        return float(found.mean()), policy

    def _improve(self, progress: float, explores: bool) -> None:
        exploration, rate = (np.interp(progress, (0, 1), ends) for ends in (_EXPLORATION, _RATES))
        batch = self._played(exploration, 0.5 * explores)
        states, greedy = np.concatenate(batch.states), batch.greedy.ravel()
        inputs = self.whole(states)
        shown = inputs if self.encoder is self.whole else self.encoder(states)
        action_values, tried = self._looked_ahead(states, greedy, shown)
        # Watkins's λ-return: later errors count for as long as the policy was followed.
        targets = action_values[np.arange(len(states)), greedy].reshape(batch.greedy.shape)
        values = self.critic(inputs).reshape(targets.shape)
        for step in reversed(range(len(targets) - 1)):
            later = targets[step + 1] - values[step + 1]
            targets[step] += _TRACE * self.discount * batch.goes_on[step] * later
        means = action_values.sum(axis=1) / tried.sum(axis=1)
        self.critic.fit(inputs, targets.reshape(-1, 1), float(rate), self.rng)
        self.actor.fit(shown, action_values - means[:, None], float(rate), self.rng, tried)
        if explores:
            self._archive(states, inputs)

    def _played(self, exploration: float, archived_share: float) -> _Batch:
        sampler, rng, rows = self.sampler, self.rng, []
        for _ in range(_STEPS_A_ROUND):
            states = self.states
            scores = self.actor.scaled(self.encoder(states))
            noise = np.asarray(rng.random(scores.shape))
            greedy = play(sampler, scores + 1e-6 * noise, states)
            actions = np.where(
                rng.random(_RUNS) < exploration, play(sampler, noise, states), greedy
            )
            self.states, _, ended = sampler.step(states, actions, rng)
            self.steps_left = self.steps_left - 1
            over = np.flatnonzero(ended | (self.steps_left == 0))
            is_archived = rng.random(len(over)) < archived_share
            self.states[over] = np.where(
                is_archived[:, None],
                self.archive[rng.integers(len(self.archive), size=len(over))],
                sampler.start(len(over), rng),
            )
            self.steps_left[over] = np.where(is_archived, _STEPS_A_ROUND, self.length)
            goes_on = actions == greedy
            goes_on[over] = False
            rows.append((states, greedy, goes_on))
        return _Batch(*map(np.array, zip(*rows, strict=True)))

    def _looked_ahead(self, states: Array, greedy: Array, shown: Array) -> tuple[Array, Array]:
        """One sampled action value for some available actions, and which those are."""
        tried = self.sampler.available(states)
        if tried.shape[1] > _ACTIONS_TRIED:
            # The greedy action, its nearest rivals, and others at random.
            scores = np.where(tried, self.actor.scaled(shown), -np.inf)
            priority = self.rng.random(tried.shape) * tried
            rivals = np.argpartition(-scores, _ACTIONS_TRIED // 3)[:, : _ACTIONS_TRIED // 3]
            np.put_along_axis(priority, rivals, 1, axis=1)
            priority[np.arange(len(states)), greedy] = 2
            rest = np.argpartition(-priority, _ACTIONS_TRIED)[:, _ACTIONS_TRIED:]
            np.put_along_axis(tried, rest, False, axis=1)
        row, action = np.nonzero(tried)
        uniforms = self.rng.random((len(states), self.sampler.step_draws))[row]
        entered, rewards, ended = self.sampler.step(states[row], action, uniforms)
        values = np.zeros(tried.shape)
        values[tried] = rewards + self.discount * ~ended * self.critic(self.whole(entered))[:, 0]
        return values, tried

    def _archive(self, states: Array, inputs: Array) -> None:
        """Keep a sample of states, weighed by how rarely their components' values were met."""
        high = inputs + self.whole.centre > 0.5
        self.seen = self.seen + np.array([(~high).sum(axis=0), high.sum(axis=0)])
        pool = np.concatenate([self.archive, states])
        high = self.whole(pool) + self.whole.centre > 0.5
        rarity = np.where(high, 1 / self.seen[1], 1 / self.seen[0]).max(axis=1)
        self.archive = pool[np.argsort(self.rng.exponential(size=len(pool)) / rarity)[:_ARCHIVED]]
