"""The regression test, on real-valued logs whose truth is known by construction."""

import numpy as np
import pandas as pd
import pytest

from absel_verify import InputError, audit
from support.hidden_histories import mud
from support.real_logs import BY_NAME, VERY_ROUGH


def only(*arguments, **options):
    [result] = audit(*arguments, **options).abstractions
    return result


@pytest.mark.parametrize(
    "name",
    ["MountainCar", "CartPole in 16 numbers", "heavy tails", "6 counters"],
)
def test_a_full_state_is_not_rejected(name):
    result = only(BY_NAME[name].log(1500))
    assert (result.markov, result.test, result.coverage) == ("not_rejected", "regression", 1)
    assert result.effect < 0.01


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("CartPole, positions and 5 noise columns", "the next x_"),
        ("resets, level", "the next x_0"),
        ("5 of 6 counters", "the next x_0"),
        ("spread set by the last shock", "the spread of the next x_0"),
    ],
)
def test_what_history_predicts_is_named(name, target):
    result = only(BY_NAME[name].log(4000 if "spread" in name else 1500))
    assert result.markov == "rejected" and result.target.startswith(target)


@pytest.mark.parametrize("seed", [2000, 2003])
def test_saturated_features_are_not_taken_for_a_hidden_state(seed):
    assert only(BY_NAME["Pendulum through tanh"].log(2000, seed=seed)).outcome == "passed"


@pytest.mark.parametrize("log", [mud(4000), VERY_ROUGH.log(1200)], ids=["mud", "field"])
def test_rough_dynamics_cannot_be_told_from_a_hidden_state(log):
    result = only(log)
    assert (result.outcome, result.doubt) == ("undecided", "rough_dynamics")


def test_random_actions_show_a_velocity_where_the_log_never_returns():
    log, rng = BY_NAME["CartPole, positions"].log(1500), np.random.default_rng(0)
    weather = pd.DataFrame(rng.normal(size=(1500, 12))).ewm(alpha=0.003).mean().add_prefix("w")
    assert only(log.join(weather)[200:]).markov == "rejected"


def second_order(rows=3000):
    """The step before the last explains 0.36 of the variance of the next value."""
    x = np.random.default_rng(0).normal(size=rows)
    for k in range(2, rows):
        x[k] += 0.6 * x[k - 2]
    return pd.DataFrame({"x": x, "action": 0, "reward": 0})


def test_the_effect_is_a_share_of_variance_and_has_to_exceed_the_floor():
    result = only(second_order())
    assert result.effect_interval[0] < 0.36 < result.effect_interval[1] < 0.5
    above = only(second_order(), floor=0.6)
    assert (result.markov, above.markov, above.conclusive) == ("rejected", "not_rejected", True)


def test_a_drift_is_put_down_to_time():
    noise = np.random.default_rng(0).normal(size=(2, 1500))
    log = pd.DataFrame({"x": noise[0], "action": 0, "reward": noise[1] + np.linspace(0, 1.5, 1500)})
    result = only(log)
    assert (result.markov, result.target) == ("rejected", "the reward")
    assert "the place in the log" in result.predictor


def test_the_tolerance_passes_the_full_state_and_fails_the_position(cli):
    options = ("gym:MountainCar-v0", "--steps", 1500, "--tolerance", 0.1)
    assert cli("audit", *options).status == 0
    run = cli("audit", *options, "--keep", "position", "--json")
    assert (run.status, run.json["abstractions"][0]["worth_adding"][0]["feature"]) == (
        1,
        "velocity",
    )


def test_two_frames_make_up_for_a_velocity(cli, tmp_path):
    BY_NAME["CartPole, positions"].log(1500).to_parquet(log := tmp_path / "log.parquet")
    run = cli("audit", log, "--find-frames", "--json", "--html", tmp_path / "a.html")
    [result] = run.json["abstractions"]
    assert (run.status, result["frames_needed"]) == (1, 2)
    assert [one["markov"] for one in result["by_frames"]] == ["rejected", "not_rejected"]
    assert "against the number of frames" in (tmp_path / "a.html").read_text()


def test_a_policy_that_reads_a_dropped_feature_is_confounded():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.normal(size=(1000, 3)), columns=["x", "seen", "idle"]).assign(reward=0)
    assert only(log.assign(action=log.seen + log.x), "x").confounders == ("seen",)
    assert not only(log.assign(action=log.x), "x").confounded


def test_too_few_rows_are_no_answer():
    result = only(second_order(120))
    assert (result.conclusive, result.coverage, result.markov) == (False, 0, "not_rejected")


def test_what_an_encoder_returns_is_the_abstraction():
    log = BY_NAME["oscillator"].log(1000)
    log.loc[5, "x_1"] = np.nan
    assert only(log, encoder=np.tanh).markov == "not_rejected"
    result = only(log, encoder=lambda rows: rows[:, 0])
    assert (result.markov, result.keep) == ("rejected", ("encoded_0",))
    assert result.worth_adding[0].feature == "x_1"


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (lambda rows: rows[:5], r"shape \(5, 1\)"),
        (lambda rows: rows * np.nan, "output 0 is nan on row 1"),
        (lambda rows: rows.encode(), "raised AttributeError"),
        (lambda rows: None, "did not return numbers"),
    ],
)
def test_a_faulty_encoder_is_named(encoder, message):
    with pytest.raises(InputError, match=message):
        audit(second_order(50), encoder=encoder)
