"""What a learner does that takes the labels for Markov states.

It fits one transition kernel over labels to endless data, plans in that, and plays greedily.
Look-alike situations weigh by their expected visits, counted as the criterion counts reward.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.factored_mdp import CriterionKind
from absel_verify.model.flat.sparse import Array, SparseMDP, steps_from
from absel_verify.solvers.chains.markov_chains import FACTORISE_UP_TO, Chain, classes_of, solver
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.dynamic_programming import solve_in_floats
from absel_verify.solvers.planning.unverified import undiscounted_choice
from absel_verify.solvers.policies.policy_space import PolicySpace, uniform_by_pair
from absel_verify.solvers.solution import PairPolicy, Solution, by_step

# Action values are tied if they differ by less than this share of the terms that they sum.
_TIED = 1e-12
_LEAST_WEIGHT = 1e-290
_MOST_CHOICES = 50_000_000
_SWEEPS = 20


@dataclass(frozen=True, eq=False)
class LearnedPolicy:
    plan: Solution  # of the fitted kernel; its value is what the learner believes
    choices: Array  # the pair played, by step and situation; one step stands for all

    def by_pair(self, mdp: SparseMDP) -> Iterator[Array]:
        return map(mdp.playing, self.choices)

    def played(self, mdp: SparseMDP) -> PairPolicy:
        if len(self.choices) == 1:
            return mdp.playing(self.choices[0])
        return lambda step: mdp.playing(self.choices[step])


class _Fit(NamedTuple):
    """The fitted MDP has a node for each label in the data, and a pair for each cell."""

    mdp: SparseMDP
    reward_size: Array  # by fitted pair, the mean absolute reward
    pair: Array  # by true pair, its fitted pair, or -1 if the data never shows it


class _Scores(NamedTuple):
    amount: Array
    size: Array  # of the terms behind it, which bounds its rounding


def learn(
    space: PolicySpace,
    criterion: Criterion,
    budget: Budget,
    behaviour: PairPolicy | None = None,
) -> LearnedPolicy:
    """`behaviour` gives the data, and by default is uniform over the available actions."""
    mdp = space.mdp
    if criterion.horizon * len(mdp.node) > _MOST_CHOICES:
        raise TooLarge(f"its plan has over {_MOST_CHOICES:,} entries")
    if behaviour is None:
        behaviour = uniform_by_pair(mdp)
    fit = _fitted(space, _pair_weights(space, criterion, behaviour, budget))
    solution = solve_in_floats(fit.mdp, criterion, budget)
    if criterion.name == CriterionKind.HORIZON:
        return LearnedPolicy(solution, _planned_in_time(mdp, fit, criterion, budget))
    if criterion.name == CriterionKind.DISCOUNTED:
        transitions, reward = fit.mdp.chain(solution.policy)
        values = solver(criterion.discount * transitions, budget)(reward)
        ranking = [_action_values(fit, values, criterion.discount)]
    else:
        # Of the policies with the best gain, the total criterion finds one with the best bias.
        total = Criterion(CriterionKind.TOTAL, 1.0, 0)
        policy = fit.mdp.playing(undiscounted_choice(fit.mdp, total, budget))
        transitions, reward = fit.mdp.chain(policy)
        chain = Chain(transitions, budget)
        gain = chain.gain(reward)
        ranking = [
            _Scores(fit.mdp.moves @ gain, fit.mdp.moves @ abs(gain)),
            _action_values(fit, chain.bias(reward - gain), 1.0),
        ]
    return LearnedPolicy(solution, _greedy(mdp, fit, ranking)[None])


def _pair_weights(
    space: PolicySpace, criterion: Criterion, behaviour: PairPolicy, budget: Budget
) -> Array:
    """How much of the data each pair is; only the ratios within a cell count."""
    mdp = space.mdp
    if criterion.name == CriterionKind.HORIZON:
        weights, is_met = np.zeros(len(mdp.action)), np.zeros(len(mdp.action), bool)
        visits, reached = mdp.start, mdp.start[mdp.node] > 0
        for step in range(criterion.horizon):
            budget.spend(4 * mdp.work)
            policy = by_step(behaviour)(step)
            flow = visits[mdp.pair_node] * mdp.pair_weight * policy
            played = reached[mdp.situation] & (policy > 0)
            weights, is_met = weights + flow, is_met | played
            visits, reached = criterion.discount * (flow @ mdp.moves), space.entered(played)
        return is_met * np.maximum(weights, _LEAST_WEIGHT)
    budget.spend(2_000 + 30 * mdp.work)
    policy = by_step(behaviour)(0)
    transitions = sparse.csr_array(mdp.chain(policy)[0])
    reached = np.isfinite(steps_from(transitions, np.flatnonzero(mdp.start)))

    def by_pair(visits: Array, nodes: Array) -> Array:
        flow = np.maximum(visits[mdp.pair_node] * mdp.pair_weight * policy, _LEAST_WEIGHT)
        return np.where(nodes[mdp.pair_node] & (policy > 0), flow, 0)

    if criterion.name == CriterionKind.DISCOUNTED:
        return by_pair(_visits(criterion.discount * transitions, mdp.start, budget), reached)
    visits, is_recurrent = _long_run_visits(transitions, mdp.start, budget)
    # Endless visits outweigh any finite number, which counts only where there are no others.
    endless = by_pair(visits, reached & is_recurrent)
    has_endless = space.spread(space.summed(endless) > 0)
    return np.where(has_endless, endless, by_pair(visits, reached & ~is_recurrent))


def _visits(leaky: sparse.sparray, start: Array, budget: Budget) -> Array:
    """Expected visits, under transitions that lose all their mass sooner or later."""
    inflow = sparse.csr_array(leaky.T)
    visits = solver(inflow, budget)(start)
    # Sweeps only add, and so restore the digits that iteration loses at nodes rarely visited.
    for _ in range(_SWEEPS if len(start) > FACTORISE_UP_TO else 0):
        visits = start + inflow @ np.maximum(visits, 0)
    return visits


def _long_run_visits(
    transitions: sparse.csr_array, start: Array, budget: Budget
) -> tuple[Array, Array]:
    """Each transient node's expected visits or recurrent node's long-run share, and which it is."""
    group, is_closed = classes_of(transitions)
    is_recurrent = is_closed[group]
    # Self-loops are taken out, so that a tiny chance of leaving is not lost in 1 - p.
    jumps = sparse.csr_array(transitions - sparse.diags_array(transitions.diagonal()))
    leaving = jumps.sum(axis=1)
    stay = 1 / np.where(leaving > 0, leaving, 1)
    jumps = sparse.diags_array(stay) @ jumps

    def arrivals(first: Array, going_on: Array, entering: Array) -> Array:
        kept = sparse.diags_array(1.0 * going_on) @ jumps @ sparse.diags_array(1.0 * entering)
        return _visits(kept, first, budget)

    everywhere = np.ones(len(start), bool)
    before = arrivals(start, ~is_recurrent, everywhere)
    is_anchor = np.zeros(len(start), bool)
    is_anchor[np.unique(group, return_index=True)[1][is_closed]] = True
    per_cycle = stay * arrivals(1.0 * is_anchor, is_recurrent, ~is_anchor)
    absorbed, cycle = np.bincount(group, before), np.bincount(group, per_cycle)
    shares = per_cycle * (absorbed / np.where(is_closed, cycle, 1))[group]
    return np.where(is_recurrent, shares, stay * before), is_recurrent


def _fitted(space: PolicySpace, weights: Array) -> _Fit:
    mdp, actions = space.mdp, space.shape[1]
    weights = np.append(weights[:-1], 1.0)
    used = np.flatnonzero(weights)
    cells, pair = np.unique(space.cell[used], return_inverse=True)
    labels, situation = np.unique(cells // actions, return_inverse=True)
    # A label without data is met only as the horizon ends, and so counts as the end.
    node_of = np.full(space.shape[0], len(labels) - 1)
    node_of[labels] = np.arange(len(labels))
    shown = sparse.csr_array(
        (mdp.weight, (mdp.node, node_of[space.labels])), shape=(mdp.size, len(labels))
    )
    shares = weights[used] / np.bincount(pair, weights[used])[pair]
    mixing = sparse.csr_array((shares, (pair, used)), shape=(len(cells), len(weights)))
    moves = sparse.csr_array(mixing @ mdp.sparse_moves @ shown)
    reward, reward_size = mixing @ mdp.reward, mixing @ abs(mdp.reward)
    # What rounding leaves of rewards that cancel would add up without end in a loop.
    reward[abs(reward) <= _TIED * reward_size] = 0
    fitted = SparseMDP(
        start=mdp.start @ shown,
        node=np.arange(len(labels)),
        weight=np.ones(len(labels)),
        situation=situation,
        action=cells % actions,
        reward=reward,
        sparse_moves=moves,
    )
    pair_of = np.full(space.shape, -1)
    pair_of.flat[cells] = np.arange(len(cells))
    return _Fit(fitted, reward_size, space.spread(pair_of))


def _action_values(fit: _Fit, values: Array, discount: float) -> _Scores:
    mdp = fit.mdp
    # A value near 0 may be what is left of larger rewards that cancel.
    least_reward = -mdp.best(-fit.reward_size)
    return _Scores(
        mdp.reward + discount * (mdp.moves @ values),
        fit.reward_size + discount * (mdp.moves @ (abs(values) + least_reward)),
    )


def _greedy(mdp: SparseMDP, fit: _Fit, ranking: Sequence[_Scores]) -> Array:
    """In each true situation, the first available action that is best by one score after another.

    An action that the data never shows there comes last.
    """
    is_best = fit.pair >= 0
    for amount, size in ranking:
        amount, slack = np.where(is_best, amount[fit.pair], -np.inf), _TIED * size[fit.pair]
        is_best &= amount + slack >= mdp.best(amount - slack)[mdp.situation]
    return mdp.argbest(1.0 * is_best)


def _planned_in_time(mdp: SparseMDP, fit: _Fit, criterion: Criterion, budget: Budget) -> Array:
    values, choices = np.zeros(fit.mdp.size), np.empty((criterion.horizon, len(mdp.node)), np.int32)
    for step in reversed(range(criterion.horizon)):
        budget.spend(2 * mdp.work + 2 * fit.mdp.work)
        scores = _action_values(fit, values, criterion.discount)
        choices[step], values = _greedy(mdp, fit, [scores]), fit.mdp.best(scores.amount)
    return choices
