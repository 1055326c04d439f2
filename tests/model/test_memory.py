"""`prev` and frames, held against episodes in which the past is simply looked up."""

import random
from fractions import Fraction

import pytest

import absel_verify as av
from absel_verify import InputError, build_model, check, load, save
from absel_verify.model.expressions.tree import ACTION, next_value
from absel_verify.model.factored_mdp import REWARD
from absel_verify.model.inference.variable_elimination import Query
from absel_verify.model.spec.candidates import read_candidates

WALK = {
    "actions": ["left", "right"],
    "components": {
        "x": {
            "values": "range(3)",
            "start": 1,
            "next": "(x + bernoulli(0.5 if action == left else 0.9)) % 3",
        },
        "up": {"count": 2, "values": [0, 1], "start": 0, "next": "bernoulli(0.5)"},
    },
    "reward": ["x / 2", "bernoulli(0.3)"],
}


def episode(model, abstraction, steps=8):
    """For each time: the state, what the abstraction shows, and the action and reward after it."""
    rng, current = random.Random(0), model.state_vars
    step = Query(
        model.step_network, [*current, ACTION], [*(next_value(v.name) for v in current), REWARD]
    )
    [state] = Query(model.start_network, [], current).distribution()
    for _ in range(steps):
        action = rng.choice(model.actions)
        *following, reward = rng.choice(list(step.distribution(*state, action)))
        shown = abstraction.view(dict(zip(current, state, strict=True)))
        row = dict(zip(model.components, state, strict=True)) | {"action": action, "reward": reward}
        yield row, dict(zip(abstraction.entries, shown, strict=True))
        state = following


@pytest.mark.parametrize(
    ("text", "label", "steps", "expected"),
    [
        ("prev(x)", "prev(x)", 1, lambda then, now: then["x"]),
        ("prev(x,3)", "prev(x, 3)", 3, lambda then, now: then["x"]),
        ("prev(prev(x))", "prev(x, 2)", 2, lambda then, now: then["x"]),
        ("prev(action)", "prev(action)", 1, lambda then, now: then["action"]),
        ("prev(reward, 2)", "prev(reward, 2)", 2, lambda then, now: then["reward"]),
        ("prev(x//2)", "prev(x // 2)", 1, lambda then, now: then["x"] // 2),
        ("prev(up)", "prev(up_1)", 1, lambda then, now: then["up_1"]),
        ("x - prev(x)", "x - prev(x)", 1, lambda then, now: now["x"] - then["x"]),
        ("prev(reward > 1)", "prev(1 < reward)", 1, lambda then, now: then["reward"] > 1),
    ],
)
def test_it_shows_the_past_and_a_mark_before_there_was_one(text, label, steps, expected):
    model, [abstraction] = read_candidates(av.build_model(**WALK), [text])
    rows = list(episode(model, abstraction, 20))
    wanted = [expected(then, now) for (then, _), (now, _) in zip(rows, rows[steps:], strict=False)]
    assert [shown[label] for _, shown in rows] == ["#"] * steps + wanted
    assert len(set(wanted)) > 1


def test_frames_add_earlier_values_and_the_actions_between():
    base = av.build_model(**WALK)
    model, [framed] = read_candidates(base, "x", frames=3)
    assert framed.keep == ("x", "prev(x)", "prev(action)", "prev(x, 2)", "prev(action, 2)")
    assert (framed.name, model.summary) == ("x", base.summary)
    assert read_candidates(base, "x", frames=1).model is base


def test_frames_of_two_sets_of_labels_stay_apart():
    base = av.build_model(components={"x": WALK["components"]["x"]}, actions=WALK["actions"])
    model, both = read_candidates(base, abstractions=[[0, 0, 1], [0, 1, 1]], frames=2)
    for one in both:
        shown = [list(view.values()) for _, view in episode(model, one, 20)]
        assert [row[1] for row in shown[1:]] == [row[0] for row in shown[:-1]]


def test_remembering_the_reward_leaves_its_distribution_alone():
    base = av.build_model(**WALK)
    model = read_candidates(base, "prev(reward)").model
    given = [base.state_vars[0], ACTION]
    before, after = (
        Query(m.step_network, given, [REWARD]).distribution(1, "left") for m in (base, model)
    )
    assert before == after
    assert set(after) == {(Fraction(1, 2),), (Fraction(3, 2),)}


def test_prev_and_reward_are_not_reserved():
    bit = {"values": [0, 1], "start": 0, "next": "bernoulli(0.5)"}
    base = av.build_model(components={"prev": bit, "reward": bit}, reward="prev + 7")
    model, [found] = read_candidates(base, "prev, prev(prev), prev(reward)")
    assert found.keep == ("prev", "prev(prev)", "prev(reward)")
    assert model.components["prev(reward)"].values == ("#", 0, 1)


def test_a_model_file_keeps_its_abstractions_with_memory(tmp_path):
    kept = ["x", "prev(x, 2)", "x - prev(x)", "prev(action)"]
    contexts = [{"when": "prev(x) > 0", "keep": ["x"]}, {"keep": ["prev(up_0)"]}]
    model = av.build_model(**WALK, abstractions={"two": kept, "sometimes": contexts})
    av.save(model, tmp_path / "walk.yaml")
    assert list(model.components) == ["x", "up_0", "up_1"]

    def views(one):
        extended, found = read_candidates(one)
        return [[list(view.values()) for _, view in episode(extended, a)] for a in found]

    assert views(av.load(tmp_path / "walk.yaml")) == views(model)


@pytest.mark.parametrize(
    ("changes", "keep", "message"),
    [
        ({}, "prev(x, 0)", "at least 1"),
        ({}, "prev(x, x)", "whole number"),
        ({}, "prev(x, 101)", "limit of 100 steps"),
        ({}, "prev(next(x))", "cannot read next"),
        ({}, "prev(bernoulli(0.5))", "may not draw"),
        ({}, "prev(y)", "unknown name 'y'"),
        ({}, "reward", "unknown name 'reward'"),
        ({"reward_noise": 1}, "prev(reward)", "reward_noise"),
        ({"reward": "prev(x)"}, "x", "only known in an abstraction"),
    ],
)
def test_bad_memory_is_refused(changes, keep, message):
    with pytest.raises(av.InputError, match=message):
        read_candidates(av.build_model(**WALK | changes), keep)


WALLED = {
    "actions": ["#"],
    "horizon": 3,
    "components": {
        "cell": {"values": ["#", "##", "floor"], "start": {"#": 1}},
        "started": {"values": [0, 1], "start": 0, "next": 1},
    },
    "reward": "started",
}


@pytest.mark.parametrize(
    "keep",
    [
        ["prev(cell)"],
        ["prev(action)"],
        ["prev(cell) == '#'"],
        ["prev(cell) if 1 else cell", "cell"],
        [{"when": "started", "keep": ["cell"]}, {"keep": []}],
    ],
)
def test_the_mark_differs_from_every_value(keep, tmp_path):
    model = build_model(**WALLED, abstractions={"seen": keep})
    save(model, tmp_path / "m.yaml")
    for one in (model, load(tmp_path / "m.yaml")):
        assert check(one)["seen"].markov == "proved"
    assert check(model, ["cell"])["cell"].markov == "refuted"


def test_a_slice_keeps_part_of_a_family():
    ring = load("ring", constants={"n": 5})
    [kept], [rest] = (read_candidates(ring, **{how: "up[1:3]"})[1] for how in ("keep", "drop"))
    assert (kept.keep, rest.keep) == (("up_1", "up_2"), ("up_0", "up_3", "up_4"))
    with pytest.raises(InputError, match="has none of the 5"):
        read_candidates(ring, "up[7:]")
