"""Each reported value has a policy table, and `evaluate` gives that value back."""

import random
from collections import Counter
from pathlib import Path

import pytest

from absel_verify import InputError, build_model, check, evaluate, load, suggest
from absel_verify.model.policy import load_policy
from absel_verify.report.views import page_of


def corridor(**keys):
    """A cue is shown at the start only. `time` and `probability` are the model's own names."""
    return build_model(
        actions=["left", "-right"],
        components={
            "goal": {"values": [0, 1], "start": "bernoulli(1/3)"},
            "time": {"values": "range(4)", "start": 0, "next": "(time + 1) % 4"},
            "cue": {"values": [0, 1], "start": "goal", "next": "0"},
            "probability": {"values": [0, 1], "start": 0, "next": "action == left"},
        },
        reward="(time == 1) * ((action == left) != goal) + ((action == left) != probability) / 5",
        abstractions={
            "early": [{"when": "time < 2", "keep": ["cue", "time"]}, {"keep": ["probability"]}],
            "derived": ["time // 2", "-cue", "min(goal, time)"],
            "remembering": ["prev(cue)", "prev(reward)"],
            "all/of it": ["goal", "time", "cue", "probability"],
            "last": ["probability"],
            "nothing": [],
        },
        **keys,
    )


def assert_given_back(model, results, **options):
    for one in results:
        again = evaluate(model, one.policy, **options)
        assert again.value == pytest.approx(one.value, rel=1e-11), one.name
        assert again.value_range[1] >= one.value_range[0]


@pytest.mark.parametrize(
    ("keys", "frames"),
    [({"horizon": 5}, 1), ({"discount": 0.9}, 2), ({}, 1), ({"terminal": "time == 3"}, 1)],
)
def test_evaluate_gives_back_every_value(keys, frames, tmp_path):
    model = corridor(**keys)
    results = check(model, policies=tmp_path, frames=frames).abstractions
    assert_given_back(model, results)
    for one in results:
        assert load_policy(one.policy).columns[: len(one.keep)] == one.keep


@pytest.mark.parametrize("name", ["mars-rover", "reversed-controls", "two-arm-bandit", "inventory"])
def test_so_it_does_for_every_way_to_a_value(name, tmp_path):
    assert_given_back(name, check(name, policies=tmp_path).abstractions)


@pytest.mark.parametrize("frames", [1, 2])
def test_labels_go_beside_the_table(frames, tmp_path):
    model = corridor(discount=0.9)
    labels = {"k": lambda time, goal: f"c{(time + goal) % 3}"}
    [one] = check(model, abstractions=labels, policies=tmp_path, frames=frames).abstractions
    assert Path(one.policy).read_text().startswith("label,")
    assert_given_back(model, [one])
    moved = (tmp_path / "k.labels").rename(tmp_path / "clusters.csv")
    assert_given_back(model, [one], labels=moved)
    with pytest.raises(InputError, match="--labels"):
        evaluate(model, one.policy)


def test_a_model_too_large_to_enumerate_has_a_policy_too(tmp_path, monkeypatch):
    model = load("ring", constants={"n": 4})
    expected = check(model, drop="up_3").optimal_value
    monkeypatch.setattr("absel_verify.model.flat.enumeration.MAX_PAIRS", 1)
    result = check(model, policies=tmp_path)
    assert result.optimal_range[0] <= expected <= result.optimal_range[1]
    for one in result.abstractions:
        assert evaluate(model, one.policy).value == pytest.approx(one.value, rel=1e-6)


def test_more_frames_or_more_entries_never_earn_less():
    model = corridor(discount=0.9)
    values = [check(model, "cue", frames=k).abstractions[0].value for k in (1, 2, 3)]
    assert values == sorted(values)
    fine, coarse = check(model, abstractions=["cue,probability", "cue"]).abstractions
    assert fine.value >= coarse.value


def test_a_search_that_fails_falls_back_on_a_coarser_policy(monkeypatch):
    from absel_verify.analysis.values import methods
    from absel_verify.core.errors import TooLarge

    search = methods.find_memoryless_policy

    def only_when_blind(mdp, labels, *arguments, **options):
        if labels.max() > 1:
            raise TooLarge("planted")
        return search(mdp, labels, *arguments, **options)

    monkeypatch.setattr(methods, "find_memoryless_policy", only_when_blind)
    monkeypatch.setattr("absel_verify.analysis.values.tensor_fallback._MOST_BITS", 0)
    fine, blind = check(corridor(discount=0.9), abstractions=["cue", []]).abstractions
    assert fine.value == blind.value and fine.value_range[1] > blind.value


def test_a_policy_replaces_only_a_policy(tmp_path):
    log = tmp_path / "x1.csv"
    log.write_text("x1,reward,action\n0,1,a1\n")
    paths = {check("two-arm-bandit", "x1", policies=tmp_path)["x1"].policy for _ in range(2)}
    assert paths == {str(tmp_path / "x1-2.csv")} and "reward" in log.read_text()


def test_a_loaded_policy_acts(tmp_path):
    path = tmp_path / "p.csv"
    path.write_text(
        "x,prev(x),Why,action,probability\n0,#,start,1,1\n0,_,,go,0.25\n0,_,,stay,0.75\n1,0,,2,1\n"
    )
    policy, rng = load_policy(path, ignore="why"), random.Random(0)
    assert policy.act({"x": 0, "prev(x)": "#"}) == 1
    assert policy.act({"x": True, "prev(x)": 0.0, "other": 5}, rng) == 2
    drawn = Counter(policy.act({"x": 0, "prev(x)": 1}, rng) for _ in range(2000))
    assert drawn["go"] == pytest.approx(500, abs=80) and len(drawn) == 2
    for observation, message in (({"x": 0}, "no 'prev"), ({"x": 1, "prev(x)": 1}, "no row")):
        with pytest.raises(InputError, match=message):
            policy.act(observation, rng)


def test_a_column_of_remarks_is_ignored_on_request(cli, tmp_path):
    (path := tmp_path / "p.csv").write_text("x1,Why so,action\n1,good,a2\n0,,a1\n")
    arguments = "evaluate", "two-arm-bandit", "--policy", path
    assert "--ignore" in cli(*arguments).err
    assert cli(*arguments, "--ignore", "why so", "--json").json["value"] == 1.5
    assert "no column 'who' to ignore" in cli(*arguments, "--ignore", "who").err


def test_titles_in_another_case():
    rows = [{"PREV(ACTION)": "#", "X1": "_", "Action": "a2"}]
    assert (
        evaluate("two-arm-bandit", rows).value
        == evaluate("two-arm-bandit", [{"action": "a2"}]).value
    )


def test_a_table_that_reads_the_time():
    counter = {"x": {"values": [0, 1], "start": 0, "next": "action"}}
    model = build_model(actions=[0, 1], components=counter, reward="x", horizon=3)
    rows = [{"time": 1, "action": 1}, {"time": "_", "action": 0}]
    assert evaluate(model, rows).value == 1
    with pytest.raises(InputError, match="no row for time = 2"):
        evaluate(model, [{"time": 0, "action": 1}, {"time": 1, "action": 1}])
    with pytest.raises(InputError, match="only under a horizon"):
        evaluate(build_model(actions=[0, 1], components=counter, reward="x"), rows)


def test_workers_give_the_same_results():
    alone, shared = (check("inventory", leave_one_out=True, workers=k) for k in (1, 2))
    assert alone.to_dict() == shared.to_dict()
    alone, shared = (suggest("inventory", workers=k) for k in (1, 2))
    assert [(r.keep, r.mend) for r in alone.front] == [(r.keep, r.mend) for r in shared.front]


def test_suggest_writes_the_coarsest_bisimulation(cli, tmp_path):
    path = tmp_path / "labels.csv"
    found = cli("suggest", "inventory", "--labels-out", path, "--json").json
    assert "coarsest bisimulation merges" in str(page_of(found).blocks)
    [one] = cli("check", "inventory", "--labels", path, "--json").json["abstractions"]
    assert (one["markov"], one["loss_range"]) == ("proved", [0, 0])
    huge = cli(
        "suggest", "ring", "--set", "n=40", "--timeout", 1, "--labels-out", tmp_path / "no.csv"
    )
    assert huge.status == 3 and "no labels were written" in huge.out
