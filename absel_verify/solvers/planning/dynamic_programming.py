"""The optimum of an enumerated MDP and the value of a policy, each with a range that holds."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.factored_mdp import CriterionKind
from absel_verify.model.flat.end_components import towards
from absel_verify.model.flat.mixtures import under
from absel_verify.model.flat.sparse import Array, SparseMDP
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.bellman import Bellman
from absel_verify.solvers.planning.finite_horizon import best_in_time, earned_in_time
from absel_verify.solvers.planning.long_run import average_reward, end_of, stationary, total_reward
from absel_verify.solvers.planning.rational import evaluate_exactly, solve_exactly
from absel_verify.solvers.planning.stopping import until_stopped
from absel_verify.solvers.ranges import WIDE
from absel_verify.solvers.solution import PairPolicy, Solution, by_step

_WORK_IN_RATIONALS = 3_000_000


def solve(mdp: SparseMDP, criterion: Criterion, budget: Budget) -> Solution:
    """The optimum, and a policy that earns it."""
    found = solve_in_floats(mdp, criterion, budget)
    return _narrowed(found, lambda part: solve_exactly(mdp, criterion, part, found.policy), budget)


def evaluate_policy(
    mdp: SparseMDP,
    policy: PairPolicy,
    criterion: Criterion,
    budget: Budget,
    exact_policy: Callable[[], PairPolicy] | None = None,
) -> Solution:
    """What `policy` earns. Each situation's weights are divided by their sum.

    If its floats are the rounded weights of another policy, `exact_policy` gives that one.
    """

    def exactly(part: Budget) -> Solution:
        return evaluate_exactly(mdp, exact_policy() if exact_policy else policy, criterion, part)

    return _narrowed(evaluate_in_floats(mdp, policy, criterion, budget), exactly, budget)


def _narrowed(found: Solution, exactly: Callable[[Budget], Solution], budget: Budget) -> Solution:
    if not found.range.is_within(WIDE):
        with contextlib.suppress(TooLarge):
            return exactly(budget.part(share=0.5, work=_WORK_IN_RATIONALS))
    return found


# An overflow or a NaN fails the check of the bounds, and so leaves them infinite.
@np.errstate(all="ignore")
def solve_in_floats(mdp: SparseMDP, criterion: Criterion, budget: Budget) -> Solution:
    budget.spend(500 + 15 * mdp.work)
    if criterion.name != CriterionKind.AVERAGE and mdp.sparse_moves.indices.min() == mdp.size - 1:
        return best_in_time(mdp, criterion._replace(horizon=1), budget)  # a bandit
    match criterion.name:
        case CriterionKind.HORIZON:
            return best_in_time(mdp, criterion, budget)
        case CriterionKind.AVERAGE:
            return average_reward(mdp, budget)
        case CriterionKind.TOTAL:
            return total_reward(mdp, criterion, budget)
    bellman = Bellman(mdp, criterion.discount, criterion.leak, np.ones(len(mdp.action), bool))
    return stationary(mdp, *until_stopped(bellman, ~end_of(mdp), _first_choice(mdp), budget))


@np.errstate(all="ignore")
def evaluate_in_floats(
    mdp: SparseMDP, policy: PairPolicy, criterion: Criterion, budget: Budget
) -> Solution:
    if isinstance(policy, np.ndarray) and policy.ndim == 1:
        return solve_in_floats(under(mdp, policy), criterion, budget).for_policy(by_step(policy))
    return earned_in_time(mdp, by_step(policy), criterion, budget)


def _first_choice(mdp: SparseMDP) -> Array:
    """Head for the best reward: improvement then has little left to carry."""
    if len(mdp.action) == len(mdp.node):
        return mdp.first_pair
    return towards(mdp, np.arange(mdp.size) == mdp.pair_node[mdp.reward[:-1].argmax()])
