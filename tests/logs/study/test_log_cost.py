"""`cost` on logs of tasks whose losses are known."""

import numpy as np
import pytest

from absel_verify import InputError, cost, simulate
from support.known_logs import TwoFeatures, framed


def priced(log, keep="seen", **options):
    result = cost(log, keep, **{"max_loss": "5%"} | options)
    return result.outcome, result.abstractions[0]


@pytest.mark.parametrize("seed", range(12))
def test_the_interval_holds_the_loss(seed):
    task = TwoFeatures(seed)
    log = task.log(seed, (90, 900, 9000)[seed % 3], (0.5, 0.97, [1, 0.5, 0.1, 0.5], 0.5)[seed % 4])
    _, found = priced(log, horizon=3, untried="available")
    assert found.loss_interval[0] <= task.loss() <= found.loss_interval[1]


def test_only_a_long_log_passes():
    task = TwoFeatures(2, hidden_matters=0)
    assert priced(task.log(0, 60_000))[0] == "passed"
    outcome, found = priced(task.log(0, 150))
    assert (outcome, found.advice) == ("undecided", "undecided")
    assert found.log_more


def guessing(rows, persists=False, length=10):
    """The action is to guess `hidden`, which `seen` shows at the start if it `persists`."""
    rng = np.random.default_rng(0)
    hidden, action = rng.integers(2, size=(2, rows))
    seen = np.zeros(rows, int)
    if persists:
        hidden = np.repeat(hidden[::length], length)
        seen = np.where(np.arange(rows) % length == 0, hidden, 2)
    return framed({"seen": seen, "hidden": hidden}, action, 1.0 * (hidden == action), length)


@pytest.mark.parametrize(("options", "loss"), [({}, 5), ({"discount": 0.9}, 5)])
def test_a_loss_that_memory_cannot_win_back_fails(options, loss):
    outcome, found = priced(guessing(10_000), **options)
    assert (outcome, found.advice) == ("failed", "add_feature")
    assert loss - 1 < found.loss_interval[0] <= loss <= found.loss_interval[1] < loss + 1


def test_frames_are_advised_and_then_pass():
    log = guessing(9000, persists=True, length=2)
    outcome, found = priced(log)
    assert (outcome, found.advice, found.frames) == ("failed", "add_memory", 2)
    assert priced(log, frames=2)[0] == "passed"


def test_a_lasting_hidden_feature_fails_by_the_search_for_a_ceiling():
    assert priced(guessing(20_000, persists=True), max_loss="30%")[0] == "failed"


def test_an_action_that_one_hidden_state_never_shows_counts_at_its_worst():
    log = TwoFeatures(2, hidden_matters=0).log(0, 60_000, [0.5, 1, 0.5, 0.5])
    outcome, found = priced(log)
    assert outcome == "undecided"
    assert (found.log_more[0].state, found.log_more[0].action) == ({"seen": 0, "hidden": 1}, 1)


@pytest.mark.parametrize("first_action", [1, [1, 1, 0, 0], [1, 1, 0.3, 0.3]])
def test_a_policy_that_never_tries_the_other_action_does_not_pass(first_action):
    assert priced(TwoFeatures(2, 0).log(0, 30_000, first_action))[0] == "undecided"


def test_random_play_shows_which_actions_are_available():
    log = simulate("inventory", 60_000)
    outcome, found = priced(log, "stock", max_loss="25%", ignore=["weekday"])
    assert (outcome, len(found.unavailable)) == ("passed", 3)
    options = {"max_loss": "25%", "ignore": ["weekday"], "untried": "available"}
    assert priced(log, "stock", **options)[0] == "undecided"


def test_features_that_are_not_markov_get_no_interval():
    outcome, found = priced(guessing(4000, persists=True).drop(columns="hidden"))
    assert (outcome, found.loss_interval) == ("undecided", None)


def test_a_reward_that_never_varies_does_not_pass():
    assert priced(guessing(4000).assign(reward=0), max_loss=1)[0] == "undecided"


def test_what_a_log_cannot_be_priced_by_is_refused():
    log = guessing(400)
    with pytest.raises(InputError, match="needs a simulator") as refusal:
        priced(log.assign(seen=np.linspace(0, 1, 400)))
    assert "--agent" in str(refusal.value)
    with pytest.raises(InputError, match="--discount"):
        priced(log.drop(columns=["episode", "step", "truncated"]))


def test_the_command_gates_a_file(cli, tmp_path):
    guessing(4000).to_parquet(path := tmp_path / "log.parquet")
    run = cli("cost", path, "--keep", "seen", "--keep", "hidden", "--max-loss", "20%", "--json")
    assert run.status == 1
    assert [one["advice"] for one in run.json["abstractions"]] == ["add_feature", "keep"]
