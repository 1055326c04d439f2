import json

import numpy as np
import pytest

from absel_verify import InputError, build_model, check, cost, evaluate, from_arrays
from absel_verify.core.progress import listening
from absel_verify.report.renderers.html import render
from absel_verify.report.views import page_of
from absel_verify.report.wording.cost_text import span

COIN = {"values": [0, 1], "start": "bernoulli(1/2)", "next": "bernoulli(1/2)"}


def relay(delay=1, **changes):
    """Repeat the `cue` of some steps ago. `noise` has no part in it."""
    held = {
        f"held{k}": {"values": [0, 1], "start": 0, "next": f"held{k - 1}" if k > 1 else "cue"}
        for k in range(1, delay + 1)
    }
    description = {
        "actions": [0, 1],
        "horizon": delay + 2,
        "components": {"cue": COIN, "noise": COIN, **held},
        "reward": f"action == held{delay}",
    }
    return build_model(**description | changes)


def opening(result):
    return page_of(result.to_dict()).decision.text


@pytest.fixture(scope="module")
def three():
    return cost(relay(), abstractions={"cue": "cue", "noise": "noise", "held": "held1"})


def test_each_kind_of_advice(three):
    assert [one.advice for one in three.abstractions] == ["add_memory", "add_feature", "keep"]
    assert opening(three) == (
        "To lose at most 5%: held is enough; cue needs memory; noise needs another feature."
    )
    assert three["cue"].loss_range == pytest.approx((1, 1), abs=1e-3)
    assert three["cue"].with_memory.loss_range == pytest.approx((0, 0), abs=1e-9)
    assert three["noise"].with_memory.value_range == pytest.approx((2, 2), abs=1e-3)
    assert three["held"].remedies == ()


def test_remedies_are_ranked_by_loss_and_then_by_size(three):
    remedies = three["cue"].remedies
    assert [(r.add, r.states_added, r.recommended) for r in remedies] == [
        (("held1",), 2, False),
        (("prev(cue)", "prev(action)"), 16, True),
    ]
    assert check(relay(), ["cue", *remedies[1].add]).abstractions[0].value == remedies[1].value


@pytest.mark.parametrize(
    ("delay", "keep", "sentence"),
    [
        (1, "noise", "No memory can bring the loss under 5%: keep held1 as well."),
        (2, "cue", "Memory brings the loss within 5%: stack 3 frames."),
        (3, "cue", "as a recurrent network has, or else keep held3 as well."),
        (1, "held1", "it loses nothing beyond rounding, even without memory."),
    ],
)
def test_the_report_opens_with_the_advice(delay, keep, sentence):
    assert opening(cost(relay(delay), keep)).endswith(sentence)


def test_a_set_is_found_where_no_single_component_helps():
    components = dict.fromkeys(["a", "b", "c", "d"], COIN)
    reward = "(action == a ^ b) + c * d / 100"
    model = build_model(actions=[0, 1], components=components, reward=reward, discount=0.5)
    assert opening(cost(model, [])).endswith("keep a and b as well.")


def test_a_flat_model_is_mended_by_its_features():
    rewards = np.array([[1.0, 0], [1, 0], [0, 1], [0, 1]])
    features = {"half": [0, 0, 1, 1], "parity": [0, 1, 0, 1]}
    model = from_arrays([np.eye(4), np.eye(4)], rewards, features=features, discount=0.5)
    assert opening(cost(model, "parity")).endswith("keep half as well.")


def test_frames_and_remembered_rewards_count_as_what_is_seen():
    assert cost(relay(), "cue", frames=2).abstractions[0].advice == "keep"
    side = {"side": {"values": [0, 1], "start": "bernoulli(1/2)"}}
    model = build_model(actions=[0, 1], components=side, reward="action == side", horizon=4)
    blind, told = cost(model, abstractions=[[], ["prev(reward)"]], max_loss=0.6).abstractions
    assert (blind.advice, told.advice) == ("add_feature", "add_memory")
    assert told.with_memory.value_range == pytest.approx((3.5, 3.5), abs=1e-3)


def test_a_behaviour_that_sees_more_misleads_the_learner():
    model = build_model(actions=[0, 1], components={"x": COIN}, reward="action == x", discount=0.5)
    expert = [{"x": 0, "action": 0}, {"x": 1, "action": 1}]
    for options, believes in [
        ({}, 1),
        ({"behaviour": expert}, 2),
        ({"behaviour": expert, "epsilon": 0.2}, 1.8),
    ]:
        learned = cost(model, [], **options).abstractions[0].learned
        assert (learned.believes, learned.earns) == pytest.approx((believes, 1))
    with pytest.raises(InputError, match="epsilon needs a behaviour"):
        cost(model, [], epsilon=0.2)
    with pytest.raises(InputError, match="no row for"):
        cost(model, [], behaviour=expert[:1])


def test_a_learner_whose_episodes_never_end_is_told_so():
    door = {"door": {"values": [0, 1, 2], "start": "bernoulli(1/2)"}}
    door["door"]["next"] = "2 if action == door else door"
    model = build_model(actions=[0, 1], components=door, reward=-1, terminal="door == 2")
    result = cost(model, [], max_loss=0.6)
    [one] = result.abstractions
    assert (one.value, one.advice) == (pytest.approx(-2), "add_memory")
    assert (one.learned.earns, one.learned.earns_status) == (None, "unbounded_below")
    assert "−∞" in render([result.to_dict()])


def test_only_the_learner_is_shown_the_available_actions():
    options = {"actions": [0, 1], "components": {"x": COIN}, "horizon": 2}
    result = cost(build_model(**options, available="action == x", reward=1), [])
    [one] = result.abstractions
    assert (one.value_status, one.learned.earns) == ("no_policy", 2)
    assert opening(result).endswith("keep x as well.")
    assert "it is shown which actions are available" in render([result.to_dict()])


def test_a_cue_that_is_due_two_steps_later_needs_a_feature():
    late = cost(relay(2, horizon=None, discount=0.9), [])
    [blind] = late.abstractions
    assert (blind.advice, late.stopped_by) == ("add_feature", "done")
    assert blind.with_memory.value_range == pytest.approx((5.95, 5.95), abs=1e-3)


def test_the_headline_warns_of_a_learner_that_misses_a_good_policy():
    model = build_model(
        actions=["left", "right", "safe"],
        components={"side": COIN},
        reward="1 if action == safe else 1.02 if action == (left if side else right) else 0",
        horizon=1,
    )
    expert = [{"side": 1, "action": "left"}, {"side": 0, "action": "right"}]
    misled = cost(model, [], behaviour=expert)
    assert "But a learner that takes it for Markov loses 50%" in opening(misled)
    assert "learner" not in opening(cost(model, []))


def test_the_policies_give_their_values_back(tmp_path):
    for one in cost(relay(), leave_one_out=True, policies=tmp_path).abstractions:
        assert evaluate(relay(), one.policy).value == one.value


def test_without_time_nothing_is_claimed():
    result = cost("hover", timeout=0)
    assert [one.advice for one in result.abstractions] == ["undecided"] * 2
    assert result.outcome == "undecided"
    assert "undecided" in render([result.to_dict()])


def test_it_shows_progress():
    with listening((heard := []).append):
        cost(relay(), "cue")
    assert "trying cue with held1" in heard


def test_the_bundled_drone_needs_memory_or_a_feature():
    result = cost("hover", effort=0.1)
    assert [one.advice for one in result.abstractions] == ["add_memory", "add_feature"]


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ([], 0, "keep x1 as well"),
        (["--max-loss", "5%"], 1, "shown to lose more than 5%"),
        (["--max-loss", "1"], 0, "Keep it as it is"),
        (["--timeout", "0"], 3, "could not be held against 5%"),
    ],
)
def test_the_exit_status(cli, options, status, words):
    run = cli("cost", "two-arm-bandit", "--keep", "x2", *options)
    assert (run.status, words in " ".join(run.out.split())) == (status, True)


def test_a_saved_result_renders_with_its_pictures_and_names_stay_text(cli, three, tmp_path):
    text = json.dumps(three.to_dict()).replace("held1", "<b>$x$")
    (saved := tmp_path / "cost.json").write_text(text)
    assert cli("report", saved, "--html", tmp_path / "cost.html").status == 0
    page = (tmp_path / "cost.html").read_text()
    assert (page.count("<svg"), "<b>" in page, "+ &lt;b&gt;$x$" in page) == (3, False, True)


def test_a_range_is_rounded_outward():
    assert span((1.234569, 1.234601)) == "1.2345 to 1.2347"
    assert [span((None, -1.234569)), span((2 - 1e-12, 2)), span(None)] == ["≤ -1.2345", "2", "–"]
