"""Values at extreme scales, and what the gate makes of their ranges."""

from fractions import Fraction

import numpy as np
import pytest

from absel_verify import build_model, check, evaluate, from_arrays, load, suggest
from absel_verify.analysis.values.value import Loss, Value, ValueStatus
from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.flat.enumeration import enumerate_states
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.report.views import page_of
from absel_verify.solvers.ranges import Range

COIN = {"values": [0, 1], "start": "bernoulli(1/2)", "next": "bernoulli(1/2)"}


def flag(rule, values=2):
    return {"values": f"range({values})", "start": 0, "next": rule}


def guessing(reward):
    return build_model(actions=[0, 1], components={"coin": COIN}, terminal=True, reward=reward)


def holds(ends, truth):
    return ends[0] <= truth <= ends[1] and ends[1] - ends[0] <= 1e-9 * abs(truth)


@pytest.fixture(params=["with rationals", "in floats alone"])
def arithmetic(request, monkeypatch):
    if request.param == "in floats alone":
        monkeypatch.setattr("absel_verify.solvers.planning.rational.MAX_TRANSITIONS", 0)


def test_a_huge_penalty_hides_no_small_reward(arithmetic):
    model = build_model(
        actions=["idle", "left", "right", "jump"],
        discount=0.999,
        components={"fallen": flag("1 if action == jump else fallen"), "side": COIN},
        reward="-1e9 if fallen else 0.01 * (action == (left if side else right))",
    )
    result = check(model, ["fallen"], max_loss="1%")
    [blind] = result.abstractions
    assert holds(result.optimal_range, 10) and holds(blind.loss_range, 5)
    assert blind.max_loss_outcome == "exceeded"


@pytest.mark.parametrize(
    "keys",
    [
        {
            "components": {
                "faults": flag("2 if faults else (action == risky) * 2 * bernoulli(1e-11)", 3)
            }
        },
        {
            "components": {
                "faults": flag(
                    "2 if faults == 2 else (faults + 1) * (action == risky) * bernoulli(1e-6)", 3
                )
            },
            "available": "action == risky or faults == 0",
        },
    ],
)
def test_a_rare_ruin_is_avoided(keys, arithmetic):
    reward = "0 if faults == 2 else (2 if action == risky else 1)"
    result = check(build_model(actions=["risky", "safe"], reward=reward, **keys), ["faults"])
    assert result.optimal_value == 1 and holds(result.optimal_range, 1)


def test_a_chance_of_staying_near_one(arithmetic):
    model = build_model(
        components={"broken": flag("bernoulli(1e-12)")}, terminal="broken", reward=1
    )
    result = check(model, [])
    assert result.optimal_value == 1e12 and holds(result.optimal_range, 10**12)


def test_a_chance_that_underflows_is_still_an_arc():
    rare = {name: flag(f"{name} or bernoulli(1e-200)") for name in "ab"}
    together = flag("both or (next(a) and next(b) and not a and not b)")
    model = build_model(components=rare | {"both": together}, reward="-both", terminal="false")
    assert check(model, ["both"]).optimal_value_reason.startswith("unbounded below")


@pytest.mark.parametrize(
    ("reward", "limit", "loss"),
    [("1e-13 * (action == coin)", "1%", 5e-14), ([1e12, "100 * (action == coin)"], 1, 50)],
)
def test_no_tolerance_swallows_a_loss(reward, limit, loss, arithmetic):
    model = guessing(reward)
    blind = check(model, [], max_loss=limit).abstractions[0]
    for result in (blind, evaluate(model, [{"action": 0}], max_loss=limit)):
        assert result.value_loss == pytest.approx(loss, rel=1e-4, abs=0)
        assert result.loss_range[0] <= loss <= result.loss_range[1]
        assert result.max_loss_outcome == "exceeded"
    assert suggest(model).lossless.keep == ("coin",)


def test_a_loss_below_the_last_digit_is_found_in_rationals_or_else_not_passed(request, arithmetic):
    [blind] = check(guessing([1e12, "1e-6 * (action == coin)"]), [], max_loss=1e-7).abstractions
    expected = "exceeded" if "rationals" in request.node.callspec.id else "not_shown"
    assert blind.max_loss_outcome == expected


def test_a_loss_that_equals_the_limit_passes():
    assert check(guessing("(action == coin) / 3"), [], max_loss="50%").outcome == "passed"


def test_rewards_that_cancel_in_a_loop_pay_exactly_nothing(arithmetic):
    model = build_model(
        actions=["stay", "go"],
        components={"out": flag("action == go")},
        terminal="out",
        reward=["(action == stay) * (3 * bernoulli(1/3) - 1) / 10", "-(action == go)"],
    )
    assert check(model, ["out"]).optimal_range == (0, 0)


def test_a_total_with_shaping_is_solved_in_rationals():
    walk = flag("max(0, x + (1 if action == up else -1))", 5)
    model = build_model(
        actions=["up", "down"],
        components={"x": walk | {"next": f"min(4, {walk['next']})"}},
        terminal="x == 4",
        reward="(next(x) - x) / 3",
    )
    assert holds(check(model, ["x"]).optimal_range, Fraction(4, 3))


def test_a_long_corridor_and_a_huge_horizon_are_quick_and_narrow(arithmetic):
    step = "x if action == stay else min(3000, max(0, x + 2 * bernoulli(1/2) - 1))"
    keys = {
        "actions": ["stay", "go"],
        "components": {"x": flag(step, 3001)},
        "terminal": "x == 3000",
    }
    assert holds(check(build_model(reward=-1, **keys), ["x"]).optimal_range, -3000 * 3001)
    model = build_model(components={"x": flag("1 - x")}, reward="x", discount=0.5, horizon=10**6)
    assert holds(check(model, ["x"]).optimal_range, Fraction(2, 3))


def test_actions_that_differ_only_where_the_policy_never_goes():
    model = build_model(
        actions=["stay", "go", "left", "right"],
        discount=0.9,
        components={"away": flag("1 if action == go else away"), "side": COIN | {"next": "side"}},
        available="(action in [stay, go]) if away == 0 else (action == (left if side else right))",
        reward="1 - away",
    )
    [blind] = check(model, ["away"], max_loss=0).abstractions
    assert (blind.value, blind.loss_range, blind.max_loss_outcome) == (10, (0, 0), "within")


def test_noise_that_decodes_another_entry_is_not_left_out():
    secret = COIN | {"next": "secret"}
    cipher = {"values": [0, 1], "start": 0, "next": "(secret + next(pad)) % 2"}
    delayed = {"values": [0, 1], "start": 0, "next": "(secret + pad) % 2"}
    for shown, keep in ((cipher, "pad,shown"), (delayed, "pad,shown,prev(pad)")):
        components = {"secret": secret, "pad": COIN, "shown": shown}
        model = build_model(
            actions=[0, 1], components=components, reward="action == secret", horizon=3
        )
        [result] = check(model, keep).abstractions
        assert result.value == pytest.approx(2.5) and result.value_range[1] >= 2.5


def test_the_report_tells_exceeded_from_not_shown(cli):
    arguments = "check", "inventory", "--keep", "stock", "--effort", 0.02, "--max-loss"
    low, high = check("inventory", "stock").abstractions[0].loss_range
    limits = {
        low / 2: "shown to lose more",
        0.999 * high: "not shown to",
        high: "is shown to lose at",
    }
    for (limit, words), status in zip(limits.items(), (1, 1, 0), strict=True):
        run = cli(*arguments, limit * (1 + 1e-9))
        assert (run.status, words in run.out, "Next: " in run.out) == (status, True, True)


def test_a_negative_optimum_gives_the_loss_as_a_share_of_the_way_to_random_play():
    result = evaluate(guessing("-1 - 10 * (action != coin)"), [{"action": 0}])
    assert (result.optimal_value, result.random_play_value) == (-1, -6)
    assert "100% of the way to random play" in page_of(result.to_dict()).decision.text


@pytest.mark.parametrize("many_numbers", [False, True])
@pytest.mark.parametrize("keys", [{"discount": 0.9}, {"horizon": 5}, {}])
def test_a_flat_model_is_enumerated_as_its_rules_would_be(keys, many_numbers, monkeypatch):
    if many_numbers:
        monkeypatch.setattr("absel_verify.model.flat.kernel_enumeration._FEW_NUMBERS", 1)
    rng = np.random.default_rng(0)
    moves = rng.random((7, 3, 7)) * (rng.random((7, 3, 7)) < 0.6)
    moves[:, :, 0], moves[:, :, 6] = 0.1, 0
    available = rng.random((7, 3)) < 0.7
    available[:, 1] = True
    model = from_arrays(
        moves / moves.sum(axis=2, keepdims=True),
        rng.normal(size=(7, 3, 7)),
        start=[0, 0.25, 0.75, 0, 0, 0, 0],
        terminal=np.arange(7) == 0,
        available=available,
        **keys,
    )
    fast = check(model, "state")
    # The previous action changes no value, but makes the model go through its rules.
    slow = evaluate(model, [{"prev(action)": "_", "action": 1}])
    quick = evaluate(model, [{"action": 1}])
    assert (
        quick.value_range[0] <= slow.value_range[1] and slow.value_range[0] <= quick.value_range[1]
    )
    assert holds(fast.optimal_range, fast.optimal_value) and quick.value < fast.optimal_value


def test_a_hopeless_enumeration_is_refused_before_any_work():
    structure = DependencyGraph(load("ring", constants={"n": 60}))
    with pytest.raises(TooLarge, match="transitions"):
        enumerate_states(structure, structure.core, Budget(0))


def test_a_flat_model_whose_state_is_noise():
    rewards = np.array([[1.0, 0], [1, 0], [0, 1], [0, 1]])
    features = {"half": [0, 0, 1, 1], "parity": [0, 1, 0, 1]}
    model = from_arrays(np.full((4, 2, 4), 0.25), rewards, features=features, discount=0.5)
    half, parity = check(model, abstractions=["half", "parity"]).abstractions
    assert holds(half.value_range, 2) and holds(parity.value_range, 1)


def test_wide_ranges_that_overlap_are_no_loss_of_zero():
    optimum = Value(ValueStatus.COMPUTED, 10.0, Range(9.5, 10.5))
    value = Value(ValueStatus.COMPUTED, 10.25, Range(10.0, 10.5))
    assert Loss.between(optimum, value).number == 0.5
