"""`select` from end to end: what it chooses, when it declines to, and what it refuses."""

import gymnasium
import numpy as np
import pytest

import absel_verify as av
from absel_verify.live.selection import command
from support.selection_tasks import Corridor, Distracted, position_and_first_sign

QUICK = {"seeds": 3, "baselines": False}
METHODS = ("switching", "ucb-ms")


def corridor():
    return gymnasium.wrappers.TimeLimit(Corridor(2), 10)


class Dial(gymnasium.Env):
    """It pays for the sign of the first of two real values."""

    action_space = gymnasium.spaces.Discrete(2, start=5)
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.normal(size=2).astype(np.float32)
        return self.shown, {}

    def step(self, action):
        return self.shown, float((action == 6) == (self.shown[0] > 0)), True, False, {}


@pytest.mark.parametrize("method", METHODS)
def test_of_two_that_earn_the_same_it_names_the_smaller(method):
    result = av.select("planar-navigation", method=method, steps=60_000, **QUICK)
    assert (result.chosen, result.outcome, result.compiled) == ("pose-and-velocity", "passed", True)
    assert result["pose-and-previous-position"].return_ > result["position"].return_ + 5


def test_a_larger_candidate_is_chosen_where_it_earns_more():
    result = av.select("small-or-large", steps=100_000, seeds=3)
    assert result.chosen == "large"
    assert result["small"].alone.return_ == pytest.approx(0.75, abs=0.1)
    assert len(result.full_state.curve) == len(result.curve) == len(result.checkpoints)


def test_the_smaller_is_not_chosen_while_the_larger_is_still_learning():
    result = av.select("small-or-large", steps=1500, **QUICK)
    assert (result.chosen, result.outcome, result.leading) == (None, "undecided", "small")
    assert (result.doubt, result.rival) == ("unfinished", "large")
    assert 0.9 < result.steps_needed / (100 * 2 * 512) <= 1  # few states are still unseen


def test_nothing_is_chosen_if_no_candidate_beats_random_play():
    result = av.select("n-component-bandit", abstractions=["x_1", "x_2"], steps=20_000)
    assert (result.chosen, result.doubt) == (None, "nothing_learned")


def test_one_seed_is_no_choice(cli):
    run = cli(
        "select", "n-component-bandit", "--steps", "2e4", "--seeds", 1, "--workers", 1, "--json"
    )
    assert (run.status, run.json["chosen"], run.json["leading"]) == (3, None, "only-x_0")


def test_a_useless_candidate_is_left():
    result = av.select("n-component-bandit", steps=20_000, **QUICK)
    assert result["only-x_0"].eliminated_at is None
    assert 0 < result["only-x_1"].eliminated_at <= 20_000


@pytest.mark.parametrize(
    ("source", "keep"),
    [("inventory", "season"), ("inventory", "stock,season"), ("hover", "height,prev(height)")],
)
def test_the_written_policy_earns_what_was_measured(source, keep, tmp_path):
    result = av.select(source, keep, steps=100_000, seeds=1, baselines=False, policies=tmp_path)
    low, high = result.interval
    assert low < av.evaluate(source, result.policy).value < high < low + 1.5


def test_memory_is_found_on_an_environment(tmp_path):
    several = ["obs", position_and_first_sign, "obs_0,prev(obs_1, 2),prev(action)"]
    result = av.select(corridor(), abstractions=several, steps=3000, policies=tmp_path, **QUICK)
    assert (result.chosen, result.compiled) == ("position_and_first_sign", False)
    assert result.return_ == pytest.approx(9.7)
    assert av.load_policy(result.policy).act({"position_and_first_sign(history)": (2, 1)}) == 1


def test_real_values_are_tiled_and_encoders_are_candidates():
    def sign(rows):
        return rows[:, :1] > 0

    result = av.select(
        Dial(), abstractions=["obs[0:1]", "obs_1"], encoder=sign, steps=2000, **QUICK
    )
    assert (result.chosen, result.return_) == ("sign", 1)
    assert (result["obs[0:1]"].states, result["obs[0:1]"].return_) == (10, 1)
    assert result["obs_1"].keep[0].startswith("clip(obs_1 // ")


def test_a_function_of_the_history_runs_on_a_model():
    def latest(history):
        return history[-1]["stock"], history[-1]["season"]

    result = av.select("inventory", abstractions=[latest, ""], steps=3000, **QUICK)
    assert (result.leading, result.compiled) == ("latest", False)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: "gym:Pendulum-v1", {"keep": "obs_0"}, "actions are continuous"),
        (corridor, {"keep": lambda history: 1 / 0}, "it raised ZeroDivisionError"),
        (corridor, {"keep": lambda history: history[-1]}, "unhashable ndarray"),
        (corridor, {"keep": lambda history: object(), "steps": 30_000}, "too many states"),
        (corridor, {"encoder": lambda rows: "word"}, "it returned"),
        (corridor, {"keep": "obs_7"}, "unknown name 'obs_7'"),
        (lambda: Distracted(corridor()), {"keep": "1 / obs_0"}, "has no value when obs_0 = 0"),
        (corridor, {}, "no candidate"),
        (corridor, {"abstractions": ["obs_0", "obs_0"]}, "given twice"),
        (corridor, {"keep": "obs_0", "method": "ucbms"}, "Did you mean 'ucb-ms'"),
        (corridor, {"keep": "obs_0", "steps": float("nan")}, "steps is nan"),
    ],
)
def test_bad_input_is_refused_with_its_cause(make, options, message):
    with pytest.raises(av.InputError, match=message):
        av.select(make(), **options)


def test_finished_runs_are_not_repeated(tmp_path, monkeypatch):
    options = {"steps": 5000, "resume": tmp_path / "runs.db", "policies": tmp_path}
    first = av.select("two-arm-bandit", **options)
    monkeypatch.setattr(command, "run_once", None)
    assert av.select("two-arm-bandit", **options) == first
    with pytest.raises(av.InputError, match="differs in: candidates"):
        av.select("two-arm-bandit", "x1", **options)
