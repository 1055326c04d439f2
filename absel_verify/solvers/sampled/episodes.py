"""The returns of episodes under a policy. Equal seeds give paired episodes under two policies."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.factored_mdp import CriterionKind
from absel_verify.model.flat.sparse import Array
from absel_verify.simulation.compiled import CompiledSampler

# From states to a score for each action. The available action with the highest is played.
Scorer = Callable[[Array, np.random.Generator], Array]

# The average reward is taken over the second half of so many steps.
AVERAGE_STEPS = 1_000
MOST_TOTAL_STEPS = 5_000
# Below this weight, episodes are stopped at random instead of discounted, which has no bias.
_LEAST_DISCOUNT = 0.05


class EndlessEpisodes(TooLarge):
    """Under the total criterion, rewards were still coming when the episodes were cut off."""


def work_of_scores(sampler: CompiledSampler, rows: int) -> float:
    """About what it costs to run a network on so many states."""
    return 60 + rows * (0.5 + (len(sampler.model.components) + len(sampler.model.actions)) / 80)


def play(sampler: CompiledSampler, scores: Array, states: Array) -> Array:
    return np.where(sampler.available(states), scores, -np.inf).argmax(axis=1)


def returns(
    sampler: CompiledSampler,
    scorer: Scorer,
    count: int,
    seed: int,
    budget: Budget,
    cut_after: int | None = None,
) -> Array:
    """Each episode's return under the model's criterion; with `cut_after`, a biased quick one."""
    model, discount = sampler.model, float(sampler.model.discount)
    world, agent = np.random.default_rng(seed).spawn(2)
    limits = {CriterionKind.AVERAGE: AVERAGE_STEPS, CriterionKind.TOTAL: MOST_TOTAL_STEPS}
    limit = model.horizon or limits.get(model.criterion)
    if cut_after:
        limit = min(limit or cut_after, cut_after)
    states, running = sampler.start(count, world), np.arange(count)
    totals, weight, last_paid = np.zeros(count), 1.0, 0
    for step in range(limit) if limit else itertools.count():
        budget.spend(sampler.take_work() + work_of_scores(sampler, len(running)))
        if not len(running):
            break
        # Numbers are drawn for ended episodes too, to keep the pairs in step.
        uniforms = world.random((count, sampler.step_draws + 1))[running]
        actions = play(sampler, scorer(states, agent), states)
        states, rewards, ended = sampler.step(states, actions, uniforms[:, 1:])
        if model.criterion == CriterionKind.AVERAGE and limit:
            weight = (step >= limit // 2) / (limit - limit // 2)
        totals[running] += weight * rewards
        last_paid = step if rewards.any() else last_paid
        if weight > _LEAST_DISCOUNT or limit:
            weight *= discount
        else:
            ended = ended | (uniforms[:, 0] >= discount)
        states, running = states[~ended], running[~ended]
    is_cut = model.criterion == CriterionKind.TOTAL and len(running) and not cut_after
    if is_cut and last_paid > MOST_TOTAL_STEPS // 2:
        raise EndlessEpisodes(f"episodes still earn rewards after {MOST_TOTAL_STEPS:,} steps")
    return totals
