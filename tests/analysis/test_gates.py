"""A gate is about the user's system: it passes on no estimate, and on no blunt criterion."""

from dataclasses import replace

import numpy as np
import pytest

from absel_verify import build_model, check, cost, evaluate, from_arrays, load, suggest
from absel_verify.report.views import page_of
from absel_verify.testing import assert_markov, assert_max_loss

COIN = {"values": [0, 1], "start": "bernoulli(1/2)", "next": "bernoulli(1/2)"}


def headline(result):
    return page_of(result.to_dict()).decision.text


def two_doors(on_the_way, at_the_end):
    """Each of two rooms that look alike has its own way out, and the last room is never left."""
    moves = np.zeros((3, 2, 3))
    moves[0, 0, 2] = moves[0, 1, 0] = moves[1, 0, 1] = moves[1, 1, 2] = moves[2, :, 2] = 1
    rewards = np.array([[on_the_way] * 2, [on_the_way] * 2, [at_the_end] * 2], float)
    return from_arrays(moves, rewards, start=[0.5, 0.5, 0], features={"blind": [0, 0, 0]})


def two_doors_in_rules():
    room = {"values": [0, 1, 2], "start": "bernoulli(1/2)", "next": "2 if action == room else room"}
    return build_model(actions=[0, 1], components={"room": room}, reward="-(room < 2)")


@pytest.mark.parametrize("command", [check, cost])
@pytest.mark.parametrize("model", [two_doors(-1, 0), two_doors_in_rules()], ids=["arrays", "rules"])
def test_a_way_out_is_judged_by_its_total(command, model):
    result = command(model, [], max_loss="1%", effort=0.05)
    [blind] = result.abstractions
    assert (result.criterion, result.optimal_value) == ("total", -1)
    assert (blind.value, blind.max_loss_outcome) == (pytest.approx(-2), "exceeded")
    assert result.model.hash == model.summary.hash


def test_a_table_and_a_search_are_judged_by_the_total_too():
    coin_flip = [{"action": action, "probability": 0.5} for action in (0, 1)]
    result = evaluate(two_doors_in_rules(), coin_flip, max_loss=0.5)
    assert (result.value, result.outcome) == (-2, "failed")
    assert suggest(two_doors_in_rules()).lossless.keep == ("room",)


def test_a_goal_that_can_be_left_again_ends_the_task_too():
    step = "(place + action * (1 if side else -1)) % 3"
    place = {"values": [0, 1, 2], "start": 1, "next": step}
    components = {"place": place, "side": COIN}
    model = build_model(actions=[-1, 0, 1], components=components, reward="-(place != 0)")
    result = check(model, "place", max_loss="1%", effort=0.05)
    assert (result.criterion, result.outcome) == ("total", "failed")


def test_a_task_that_only_charges_for_mistakes_keeps_the_average():
    model = build_model(actions=[0, 1], components={"coin": COIN}, reward="-(action != coin)")
    result = check(model, [], max_loss=0.6)
    assert (result.criterion, result["nothing"].value, result.outcome) == (
        "average",
        -0.5,
        "passed",
    )


def test_an_average_that_random_play_reaches_passes_only_what_is_sure_to_lose_nothing():
    model = two_doors(0, 1)
    result = check(model, "blind", max_loss="1%")
    assert (result["blind"].value_loss, result.outcome) == (0, "undecided")
    assert "give the model a discount" in headline(result)
    assert cost(model, "blind").abstractions[0].advice == "undecided"
    assert check(model, "state", max_loss="1%").outcome == "passed"


def test_an_average_passes_where_no_action_ever_matters():
    sticky = COIN | {"next": "x ^ bernoulli(1/4)"}
    model = build_model(actions=[0, 1], components={"x": sticky}, reward="x")
    assert check(model, [], max_loss=0.01).outcome == "passed"


def test_a_model_that_never_pays_passes_no_gate():
    model = build_model(actions=[0, 1], components={"coin": COIN}, reward="coin > 1", horizon=3)
    result = check(model, [], max_loss="1%")
    assert (result.outcome, "no reward is ever paid" in headline(result)) == ("undecided", True)


@pytest.fixture(scope="module")
def fitted():
    return replace(load("two-arm-bandit"), estimated="from 40 rows")


@pytest.mark.parametrize(
    "run",
    [
        lambda model: check(model, "x1"),
        lambda model: check(model, "x1", verdict_only=True),
        lambda model: check(model, "x1", max_loss="1%"),
        lambda model: check(model, abstractions=["x1", "x1,x2"], max_loss="1%"),
        lambda model: cost(model, "x1"),
        lambda model: cost(model, "x1", max_loss="1%"),
        lambda model: evaluate(model, [{"action": "a1"}], max_loss=100),
    ],
)
def test_what_passes_on_a_model_is_undecided_on_an_estimate(run, fitted):
    assert run(load("two-arm-bandit")).outcome == "passed"
    result = run(fitted)
    assert (result.outcome, "is an estimate" in headline(result)) == ("undecided", True)
    assert result.outcome == "undecided"


def test_the_assertions_fail_on_an_estimate(fitted):
    with pytest.raises(AssertionError, match="is an estimate"):
        assert_markov(fitted, "x1")
    with pytest.raises(AssertionError, match="is an estimate"):
        assert_max_loss(fitted, "x1", "1%")


def test_the_headline_gives_the_share_that_the_gate_uses():
    reward = "0 if action == wait else 1 if action == (left if coin else right) else -100"
    model = build_model(
        actions=["wait", "left", "right"], components={"coin": COIN}, reward=reward, discount=0.9
    )
    assert headline(check(model, [])).endswith("loss 10 (100.0%)")
