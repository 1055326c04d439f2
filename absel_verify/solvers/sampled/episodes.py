"""The returns of episodes under a policy. Equal seeds give paired episodes under two policies."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.model.expressions.evaluation import value
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.tree import ACTION, Expr, next_value, nodes
from absel_verify.model.factored_mdp import CriterionKind, Model
from absel_verify.model.flat.sparse import Array
from absel_verify.simulation.compiled import CompiledSampler

# From states to a score for each action. The available action with the highest is played.
Scorer = Callable[[Array, np.random.Generator], Array]

# The average reward is taken over the second half of so many steps.
AVERAGE_STEPS = 1_000
MOST_TOTAL_STEPS = 5_000
# Below this weight, episodes are stopped at random instead of discounted, which has no bias.
_LEAST_DISCOUNT = 0.05


class RunsTooShort(TooLarge):
    """What comes after the episodes were cut off may change the average or the total reward."""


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
    model = sampler.model
    first = sampler.start(count, np.random.default_rng(seed))

    def rewards(states: Array) -> Iterator[Array]:
        return _weighted_rewards(sampler, scorer, states, seed, budget)

    if model.criterion == CriterionKind.AVERAGE:
        means = _late_means(rewards(first), cut_after or AVERAGE_STEPS)
        if not cut_after:
            try:
                others = _late_means(rewards(_scattered(model, first, seed)), AVERAGE_STEPS)
            except InputError:  # in a state that the model itself may never reach
                raise RunsTooShort("runs cannot be shown to have settled") from None
            _require_settled(means, others)
        return means.mean(axis=0)
    is_total, steps = model.criterion == CriterionKind.TOTAL, rewards(first)
    limit = min(filter(None, (model.horizon, cut_after, is_total * MOST_TOTAL_STEPS)), default=None)
    totals = sum(itertools.islice(steps, limit), np.zeros(count))
    if is_total and not cut_after and next(steps, None) is not None:
        raise RunsTooShort(f"some episodes go on for over {MOST_TOTAL_STEPS:,} steps")
    return totals


def _weighted_rewards(
    sampler: CompiledSampler, scorer: Scorer, states: Array, seed: int, budget: Budget
) -> Iterator[Array]:
    """For each step until all episodes have ended, what it adds to each one's return."""
    model, discount, count = sampler.model, float(sampler.model.discount), len(states)
    world, agent = np.random.default_rng(seed).spawn(2)
    running, weight = np.arange(count), 1.0
    while len(running):
        budget.spend(sampler.take_work() + work_of_scores(sampler, len(running)))
        # Numbers are drawn for ended episodes too, to keep the pairs in step.
        uniforms = world.random((count, sampler.step_draws + 1))[running]
        actions = play(sampler, scorer(states, agent), states)
        states, rewards, ended = sampler.step(states, actions, uniforms[:, 1:])
        yield np.bincount(running, weight * rewards, count)
        if weight > _LEAST_DISCOUNT or model.horizon:
            weight *= discount
        else:
            ended = ended | (uniforms[:, 0] >= discount)
        states, running = states[~ended], running[~ended]


def _late_means(rewards: Iterator[Array], steps: int) -> Array:
    """By run, the mean rewards of the third and of the last quarter of the steps.

    The weights fade in and out, so that a cycle which does not fit a quarter leaves no bias.
    """
    quarter = steps // 4
    late = np.array(list(itertools.islice(rewards, 2 * quarter, 4 * quarter)))
    weights = np.sin(np.pi * (np.arange(quarter) + 0.5) / quarter) ** 2
    return weights @ late.reshape(2, quarter, -1) / weights.sum()


def _scattered(model: Model, first: Array, seed: int) -> Array:
    """States all over the declared values, with some in the two far corners.

    A component that never changes keeps its value in `first`.
    """
    rng, states, count = np.random.default_rng([seed, 1]), first.copy(), len(first)
    corner = count // 16
    for column, var in zip(states.T, model.state_vars, strict=True):
        if model.step_network[next_value(var.name)].expr is not var:
            size, rest = len(model.components[var.name].values), count - 2 * corner
            column[:corner], column[corner : 2 * corner] = 0, size - 1
            column[2 * corner :] = rng.permutation(rest) * size // rest
    return states


def _require_settled(means: Array, others: Array) -> None:
    """Runs from the start and from scattered states, on the same luck, have to end up alike.

    Runs from the start alone cannot show a change that none of them lived to see. A lasting
    difference shows in the mean gap or, where its signs cancel, in the product of the two
    quarters' gaps. Noise is what differs between the quarters, so where pairs meet there is none,
    and a single pair that stays apart counts.
    """
    (earlier, later), count = others - means, means.shape[1]
    allowed = means.mean(axis=0).std() / math.sqrt(count) + 1e-12 * abs(means).mean()
    noise = (later - earlier) ** 2 / 2
    # With the standard errors that they have if the quarters are independent and normal.
    gap, gap_error = (earlier + later).mean() / 2, math.sqrt(noise.mean() / 2 / count)
    product, product_error = (earlier * later).mean(), math.sqrt((noise**2).mean() / 3 / count)
    if abs(gap) > allowed + 3 * gap_error or product > allowed**2 + 4 * product_error:
        raise RunsTooShort(
            f"after {AVERAGE_STEPS:,} steps the reward still depends on where a run began"
        )


def with_distinct_actions(model: Model, budget: Budget) -> tuple[Model, list[int]]:
    """The model with one action of each kind, and how many actions each of those stands for.

    Grounded planning domains have thousands of actions that no rule tells apart.
    """

    def is_test(expr: Expr) -> bool:
        return expr.reads == {ACTION} and not expr.random

    rules = [rule.expr for rule in (*model.step_network.values(), model.available)]
    parts = (part for e in nodes(rules) if ACTION in e.reads and not is_test(e) for part in e.args)
    tests = list(filter(is_test, dict.fromkeys([*rules, *parts])))
    kinds: dict[object, list[Value]] = {}
    for action in model.actions:
        budget.spend(2 * len(tests))
        try:
            kind: object = tuple(value(test, {ACTION: action}) for test in tests)
        except InputError:  # a branch that this action never takes
            kind = action
        kinds.setdefault(kind, []).append(action)
    distinct = tuple(alike[0] for alike in kinds.values())
    return replace(model, actions=distinct), list(map(len, kinds.values()))
