"""Quick floating-point answers with no bound on their error. They guide, and are not reported."""

from __future__ import annotations

import math

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.model.factored_mdp import CriterionKind
from absel_verify.model.flat.end_components import towards
from absel_verify.model.flat.sparse import Array, SparseMDP
from absel_verify.solvers.chains.markov_chains import ROUNDING, Chain, solver
from absel_verify.solvers.criterion import Criterion

_MAX_SWEEPS = 300


def policy_value(mdp: SparseMDP, policy: Array, criterion: Criterion, budget: Budget) -> float:
    """About what `policy`, a probability by pair, earns."""
    budget.spend(100 + 4 * mdp.work)
    transitions, reward = mdp.chain(policy)
    if criterion.name == CriterionKind.DISCOUNTED:
        return float(mdp.start @ solver(criterion.discount * transitions, budget)(reward))
    if criterion.name == CriterionKind.HORIZON:
        values = np.zeros(mdp.size)
        for step in range(criterion.horizon):
            budget.spend(mdp.work / 2)
            values, earlier = reward + criterion.discount * (transitions @ values), values
            if step % 16 == 15 and np.array_equal(values, earlier):
                break
        return float(mdp.start @ values)
    chain = Chain(transitions, budget)
    gain = chain.gain(reward)
    if criterion.name == CriterionKind.AVERAGE:
        return float(mdp.start @ gain)
    if abs(mdp.start @ gain) > ROUNDING * (mdp.start @ abs(gain)):
        return math.copysign(math.inf, mdp.start @ gain)
    return float(mdp.start @ chain.bias(reward - gain))


def undiscounted_choice(mdp: SparseMDP, criterion: Criterion, budget: Budget) -> Array:
    """A pair for each situation, whose gain and bias meet the optimality equations everywhere."""
    goal = np.zeros(mdp.size, bool)
    is_total = criterion.name == CriterionKind.TOTAL
    goal[-1 if is_total else mdp.pair_node[mdp.reward[:-1].argmax()]] = True
    choice, tried = towards(mdp, goal), set()
    # A choice that comes back ends the iteration: either nothing improved, or only by rounding.
    while hash(choice.tobytes()) not in tried:
        budget.spend(3_000 + 100 * mdp.work)
        tried.add(hash(choice.tobytes()))
        choice = _undiscounted_step(mdp, choice, criterion)
    return choice


def _improved(mdp: SparseMDP, choice: Array, scores: Array, slack: Array | float) -> Array:
    """`choice`, changed only where another pair is better by more than rounding."""
    best = mdp.argbest(scores)
    return np.where((scores - slack)[best] > (scores + slack)[choice], best, choice)


def _looking_ahead(mdp: SparseMDP, choice: Array, values: Array, reward: Array) -> Array:
    """Improve on `choice`, and carry each improvement on by sweeps, which cost less than solves."""
    finite = np.where(np.isfinite(reward), abs(reward), 0)
    slack = ROUNDING * (finite + mdp.moves @ abs(values)) + 1e-14 * abs(values).max()
    for _ in range(_MAX_SWEEPS):
        scores = reward + mdp.moves @ values
        choice, earlier = _improved(mdp, choice, scores, slack), choice
        if np.array_equal(choice, earlier):
            break
        values = mdp.averaged(scores[choice])
    return choice


def _undiscounted_step(mdp: SparseMDP, choice: Array, criterion: Criterion) -> Array:
    """Veinott's policy iteration: raise the gain if possible, else the bias, else the next term.

    The last is what finds a loop of zero reward that beats every way out.
    """
    transitions, reward = mdp.chain(mdp.playing(choice))
    chain = Chain(transitions)
    gain = chain.gain(reward)
    next_gain, gain_slack = mdp.moves @ gain, 10 * ROUNDING * (mdp.moves @ abs(gain))
    if not np.array_equal(better := _improved(mdp, choice, next_gain, gain_slack), choice):
        return better
    keeps_gain = next_gain + gain_slack >= (next_gain - gain_slack)[choice][mdp.situation]
    surplus = np.where(keeps_gain, mdp.reward - gain[mdp.pair_node], -np.inf)
    bias = chain.bias(reward - gain)
    better = _looking_ahead(mdp, choice, bias, surplus)
    if criterion.name == CriterionKind.AVERAGE or not np.array_equal(better, choice):
        return better
    scores = surplus + mdp.moves @ bias
    slack = ROUNDING * (abs(mdp.reward) + mdp.moves @ abs(bias))
    ties = scores + slack >= scores[choice][mdp.situation]
    delay = chain.bias(-bias)
    return _improved(
        mdp, choice, np.where(ties, mdp.moves @ delay, -np.inf), 1e-9 * abs(delay).max()
    )
