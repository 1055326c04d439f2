"""The solvers' ranges against policy iteration in rationals, at extreme scales."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from absel_verify import check
from absel_verify.analysis.values import methods
from absel_verify.core.budget import Budget
from absel_verify.model.expressions.tree import now
from absel_verify.model.flat.enumeration import enumerate_states
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.policy import load_policy
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning import dynamic_programming as solvers
from absel_verify.solvers.planning.bellman import Bellman
from absel_verify.solvers.planning.rational import evaluate_exactly, solve_exactly
from support.extreme_mdps import CRITERIA, holds, random_extreme_mdp

SEEDS = range(40)


class RangeMissesTheTruth(AssertionError):
    pass


class Case:
    def __init__(self, seed, criterion, ordinary=False):
        self.oracle = random_extreme_mdp(seed, criterion, ordinary=ordinary)
        model = self.oracle.model()
        listing = enumerate_states(DependencyGraph(model), ["place", "coin"], Budget())
        self.mdp, self.criterion = listing.mdp, Criterion.of(model)
        columns = [listing.columns[now(name)] for name in ("place", "coin")]
        self.states = list(zip(*([v[k] for k in codes] for codes, v in columns), strict=True))

    def earned(self, policy_at):
        def policy(time, state):
            if state not in self.states:
                return {0: 1}
            weights = policy_at(time)[self.mdp.situation == self.states.index(state)]
            return {a: Fraction(w) / Fraction(weights.sum()) for a, w in enumerate(weights) if w}

        return self.oracle.value(policy)

    def require(self, solution, truth):
        if not holds(solution.range, truth):
            raise RangeMissesTheTruth(solution.range, float(truth), self.oracle)

    def check_optimum(self):
        optimum = self.oracle.optimum()
        rounded = solvers.solve_in_floats(self.mdp, self.criterion, Budget())
        exact = solve_exactly(self.mdp, self.criterion, Budget())
        for solution in (rounded, exact):
            self.require(solution, optimum)
            self.require(solution, self.earned(solution.policy_at))
        assert exact.range.is_within(1e-15)
        return rounded, optimum


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_range_holds_the_optimum_and_what_its_policy_earns(criterion):
    narrow = [Case(seed, criterion).check_optimum()[0].range.is_within(1e-6) for seed in SEEDS]
    assert sum(narrow) > 0.7 * len(narrow)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_floats_alone_are_narrow_on_ordinary_models(criterion):
    for seed in SEEDS[:25]:
        solution, optimum = Case(seed, criterion, ordinary=True).check_optimum()
        # Only rationals can show that rewards cancel to exactly 0, at the start or in a loop.
        if abs(optimum) > 1e-100 and solution.range.high < math.inf:
            assert solution.range.is_within(1e-9), seed


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_range_holds_a_random_policys_value(criterion):
    for seed in SEEDS[:25]:
        case, rng = Case(seed, criterion), np.random.default_rng(seed)
        policy = rng.integers(0, 3, (case.oracle.horizon or 1, len(case.mdp.action))).astype(float)
        policy[:, case.mdp.first_pair] += np.add.reduceat(policy, case.mdp.first_pair, axis=1) == 0
        policy = policy if len(policy) > 1 else policy[0]
        for evaluate in (solvers.evaluate_in_floats, evaluate_exactly):
            solution = evaluate(case.mdp, policy, case.criterion, Budget())
            case.require(solution, case.earned(solution.policy_at))


@pytest.mark.parametrize("criterion", ["discounted", "total", "average"])
def test_the_check_does_not_trust_the_search_for_a_policy(criterion, monkeypatch):
    monkeypatch.setattr(Bellman, "improved", lambda self, reward, values, choice, *_: choice)
    for seed in SEEDS[:15]:
        Case(seed, criterion).check_optimum()


@pytest.mark.parametrize("criterion", CRITERIA)
def test_ranges_that_ignore_the_rounding_are_caught(criterion, monkeypatch):
    advantages = Bellman.advantages

    def trusting(self, values):
        advantage, error = advantages(self, values)
        return advantage, error * 1e-9

    monkeypatch.setattr(Bellman, "advantages", trusting)
    monkeypatch.setattr(Bellman, "drift_error", lambda self, reward, values: 1e-25 * abs(reward))
    monkeypatch.setattr("absel_verify.solvers.planning.finite_horizon._SIDES", np.zeros((3, 1)))
    with pytest.raises(RangeMissesTheTruth):
        for seed in SEEDS:
            case = Case(seed, criterion)
            case.mdp = replace(case.mdp, reward_error=0 * case.mdp.reward)
            case.check_optimum()


def check_the_report(seed, criterion, folder):
    """What `check` says of three abstractions, against what the oracle makes of their policies."""
    oracle = random_extreme_mdp(seed, criterion)
    keeps = [["place"], ["coin"], []]
    result = check(oracle.model(), abstractions=keeps, max_loss="1%", policies=folder, effort=0.05)
    oracle = replace(oracle, criterion=result.criterion.value)
    optimum = oracle.optimum()
    assert holds(result.optimal_range, optimum)
    for one in result.abstractions:
        if one.value is None or isinstance(optimum, float):
            continue
        table = load_policy(one.policy)

        def policy(time, state, table=table):
            known = {"place": state[0], "coin": state[1], "time": time}
            return table.distribution(tuple(known[title] for title in table.columns)) or {0: 1}

        earned = oracle.value(policy)
        # A bisimulation loses nothing, though its table may miss by less than the range's width.
        lost = 0 if one.bisimulation else optimum - earned
        if not (holds(one.value_range, earned) and holds((None, one.loss_range[1]), lost)):
            raise RangeMissesTheTruth(one, oracle)
        assert one.value == pytest.approx(float(earned), rel=1e-8, abs=1e-200)
        assert one.value_range[0] <= one.value <= one.value_range[1]
        is_within = holds((None, abs(optimum) / 100), lost)
        assert (one.max_loss_outcome == "within") == is_within or (is_within and result.doubt)
        assert not (is_within and one.max_loss_outcome == "exceeded")


@pytest.mark.parametrize("criterion", CRITERIA)
def test_reported_values_are_what_the_written_policies_earn(criterion, tmp_path):
    for seed in SEEDS[:8]:
        check_the_report(seed, criterion, tmp_path)


def test_a_search_that_claims_to_lose_nothing_is_caught(tmp_path, monkeypatch):
    of_tables = methods.of_tables

    def boasting(study, observed, tables, budget):
        found = of_tables(study, observed, tables, budget)
        return replace(study.optimum, policy=found.policy, exactly=None)

    monkeypatch.setattr(methods, "of_tables", boasting)
    with pytest.raises(RangeMissesTheTruth):
        for seed in SEEDS:
            check_the_report(seed, "discounted", tmp_path)
