"""Where a search starts: the fast informed bound, and what a few simple policies earn."""

from __future__ import annotations

import contextlib

import numpy as np
from scipy import sparse

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.flat.sparse import EPSILON, Array
from absel_verify.solvers.beliefs.hidden_model import HiddenModel, Observed, pushed
from absel_verify.solvers.beliefs.informed_bound import informed_scores, timed_scores
from absel_verify.solvers.beliefs.search import BeliefSearch
from absel_verify.solvers.chains.markov_chains import reaching
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.dynamic_programming import evaluate_in_floats

_MAX_POLICIES = 9


def timed_search(model: HiddenModel, horizon: int, budget: Budget) -> BeliefSearch:
    """`model` has the discount."""
    unrolled = model.unrolled(horizon)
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
