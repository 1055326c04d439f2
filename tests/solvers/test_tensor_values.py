"""Backups on the tensor of all states, and the linear ceiling, against enumeration."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absel_verify import build_model, load
from absel_verify.core.budget import Budget
from absel_verify.core.errors import Limit, TooLarge
from absel_verify.core.progress import listening
from absel_verify.model.factored_mdp import keeping
from absel_verify.model.flat.batch_inference import rows_of
from absel_verify.model.flat.enumeration import enumerate_states
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.factored import bellman, expectation, local_features
from absel_verify.solvers.factored.linear_ceiling import linear_ceiling
from absel_verify.solvers.factored.memoryless import GRAIN
from absel_verify.solvers.factored.tables import RuleTables
from absel_verify.solvers.factored.tensor_values import TensorSolver
from absel_verify.solvers.planning.dynamic_programming import evaluate_policy, solve
from absel_verify.strategies import models
from support.rings import ring

CRITERIA = [{"discount": "9/10"}, {"discount": 1, "horizon": 4}, {"horizon": 3}, {"discount": 1}]


class Disagreement(AssertionError):
    pass


def require_overlap(found, enumerated):
    if not (found.low <= enumerated.high and enumerated.low <= found.high):
        raise Disagreement(f"{found} against {enumerated}")


def enumerated(model):
    listing = enumerate_states(DependencyGraph(model), tuple(model.components), Budget())
    return listing, solve(listing.mdp, Criterion.of(model), Budget()).range


def solver_of(model, budget=None):
    return TensorSolver(DependencyGraph(model), tuple(model.components), budget or Budget())


def earned(model, listing, policy):
    """The enumerated range of a policy found on the tensor."""
    mdp, (_, columns) = listing.mdp, policy.labels
    views = rows_of(list(columns.values()), np.arange(policy.labels.size))
    rows = {view: k for k, view in enumerate(views)}
    shown = {var.name: column for var, column in listing.columns.items()}
    row = [
        rows[tuple(shown[name].values[shown[name].codes[s]] for name in columns)]
        for s in mdp.situation[:-1]
    ]
    by_pair = np.pad(policy.grains[:, mdp.action[:-1], row] / GRAIN, [(0, 0), (0, 1)], "maximum")
    by_pair[:, -1] = 1
    return evaluate_policy(
        mdp, by_pair if model.horizon else by_pair[0], Criterion.of(model), Budget()
    )


def hold(model, keep):
    listing, optimum = enumerated(model)
    solver = solver_of(model)
    found = solver.optimum(Budget())
    require_overlap(found, optimum)
    policy = solver.memoryless(keeping(keep), Budget())
    require_overlap(policy.range, earned(model, listing, policy).range)
    again = solver.evaluate(policy.labels, lambda step: policy.grains[step] / GRAIN, Budget())
    require_overlap(again, policy.range)
    return found, policy.range


@pytest.mark.parametrize("is_compiled", [False, True])
@settings(max_examples=60)
@given(st.data(), st.sampled_from(CRITERIA))
def test_ranges_are_those_of_enumeration(is_compiled, data, criterion):
    drawn = data.draw(models(max_components=4, max_actions=3))
    model = build_model(**drawn.description | criterion)
    with pytest.MonkeyPatch.context() as patch:
        if is_compiled:
            for name, value in {"_COMPILED_FROM": 0, "_THREADS_FROM": 8, "_RUN": 3}.items():
                patch.setattr(expectation, name, value)
        try:
            found, _ = hold(model, list(model.components)[:1])
        except TooLarge as error:
            assert model.criterion == "total" or "share no available action" in str(error)
            return
    if model.criterion in ("discounted", "horizon"):
        assert found.width < 1e-7


def small_ring(**changes):
    return build_model(**ring(5) | changes)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"discount": 1},
        {"horizon": 6},
        {"discount": 1, "terminal": "sum(up) < 4"},
        {"reward": ["(next(up[0]) + 2 * sum(up)) / 3", "-bernoulli(1/3) * action"]},
        {"available": "action == n or not up[min(action, 3)]"},
    ],
)
def test_rings_are_solved_narrowly_under_each_criterion(changes):
    optimum, policy = hold(small_ring(**changes), ["up_0", "up_1", "up_2", "up_3"])
    assert optimum.is_within(1e-7) and policy.is_within(1e-7)
    assert 0.5 * optimum.low < policy.low < optimum.high


def test_long_runs_of_the_compiled_loop(monkeypatch):
    model = load("ring", constants={"n": 11})
    expected = solver_of(model).optimum(Budget())
    monkeypatch.setattr(expectation, "_COMPILED_FROM", 0)
    require_overlap(solver_of(model).optimum(Budget()), expected)


def test_the_transpose_moves_weights_as_the_backup_moves_values():
    model, rng = small_ring(terminal="sum(up) < 2"), np.random.default_rng(0)
    tables = RuleTables(DependencyGraph(model), tuple(model.components), Budget())
    step, values, flow = (
        expectation.Expectation(tables, Budget()),
        rng.random(32),
        rng.random((6, 32)),
    )
    expected = sum((flow[actions] @ mean).sum() for actions, mean in step.ahead(values, Budget()))
    onward = step.onward(lambda actions: flow[actions].sum(axis=0), Budget())
    assert onward @ values == pytest.approx(expected)


def test_actions_share_most_steps():
    model = load("ring", constants={"n": 20})
    tables = RuleTables(DependencyGraph(model), tuple(model.components), Budget())
    assert expectation.Expectation(tables, Budget()).work < 21 * 20 * 2**22 / 3


def test_limits_are_kept_and_progress_is_shown():
    with pytest.raises(TooLarge) as refusal:
        solver_of(load("ring", constants={"n": 22}), Budget(megabytes=200))
    assert refusal.value.limit is Limit.MEMORY
    with pytest.raises(TooLarge, match="states"):
        solver_of(load("ring", constants={"n": 40}))
    with listening((said := []).append):
        solver_of(small_ring()).optimum(Budget())
    assert said[-1].startswith("optimum: ")


def test_a_rule_may_fail_where_its_action_is_not_available():
    x = {"values": [0, 1, 2], "start": 0, "next": "x + action"}
    rules = {"reward": "action / (3 - x - action) - x", "available": "x + action < 3"}
    model = build_model(actions=[0, 1], discount=0.1, components={"x": x}, **rules)
    assert hold(model, ["x"])[0].is_within(1e-9)


def hold_exactly():
    x = {"values": [0, 1], "start": "bernoulli(1/3)", "next": "bernoulli(1/3)"}
    for steps in range(1, 12):
        model = build_model(actions=[0], horizon=steps, components={"x": x}, reward="x / 7")
        low, high = solver_of(model).optimum(Budget())
        if not low <= Fraction(steps, 21) <= high:
            raise Disagreement


def hold_ceiling(model):
    ceiling, optimum = linear_ceiling(DependencyGraph(model), Budget()), enumerated(model)[1]
    if not ceiling >= optimum.low:
        raise Disagreement(f"{ceiling} against {optimum}")
    return ceiling, optimum.low


def test_ranges_hold_whatever_the_rounding():
    hold_exactly()


@settings(max_examples=60)
@given(models(max_components=4, max_actions=3), st.sampled_from(CRITERIA), st.sampled_from([0, -9]))
def test_the_linear_ceiling_holds(drawn, criterion, offset):
    own = drawn.description.get("reward", 0)
    reward = [*(own if isinstance(own, list) else [own]), offset]
    model = build_model(**drawn.description | criterion | {"reward": reward})
    assert math.isinf(hold_ceiling(model)[0]) == (model.criterion == "total")


@pytest.mark.parametrize("changes", [{}, {"discount": 1}, {"horizon": 30, "discount": 1}])
def test_the_linear_ceiling_is_near_on_a_ring(changes):
    ceiling, optimum = hold_ceiling(small_ring(**changes))
    assert ceiling < 1.1 * optimum


def test_the_linear_ceiling_holds_whatever_the_program_proposes(monkeypatch):
    rng = np.random.default_rng(0)

    def solve_wrongly(self, centre, radius, budget):
        return (-1e9, centre + rng.normal(size=len(centre))) if rng.random() < 0.98 else None

    monkeypatch.setattr(
        "absel_verify.solvers.factored.linear_ceiling._LinearProgram.solve", solve_wrongly
    )
    hold_ceiling(small_ring())


def forget_rounding(patch):
    patch.setattr(bellman.TensorMDP, "at_start", lambda self, v, *_: (self.start @ v,) * 2)


def swap_two_actions(patch):
    original = RuleTables._by_action
    patch.setattr(RuleTables, "_by_action", lambda *a: (original(*a)[0], original(*a)[1][::-1]))


def miss_the_worst_state(patch):
    original = local_features.MaxSum.__call__
    patch.setattr(
        local_features.MaxSum, "__call__", lambda *a: (original(*a)[0] - 1, original(*a)[1])
    )


def count_one_step(patch):
    patch.setattr(local_features.LocalFeatures, "steps", 1.0)


@pytest.mark.parametrize(
    ("plant", "check"),
    [
        (forget_rounding, hold_exactly),
        (swap_two_actions, lambda: hold(small_ring(reward="up[0] - action / 9"), ["up_0"])),
        (miss_the_worst_state, lambda: hold_ceiling(small_ring())),
        (count_one_step, lambda: hold_ceiling(small_ring())),
    ],
)
def test_planted_bugs_are_caught(monkeypatch, plant, check):
    plant(monkeypatch)
    with pytest.raises(Disagreement):
        check()
