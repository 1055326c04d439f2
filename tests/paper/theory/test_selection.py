"""The selection task, and `theorems` on a user's model."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from absel_verify import build_model, check, selection_task, theorems, to_gymnasium
from absel_verify.paper.theory.counterexamples import counterexamples
from absel_verify.strategies import models, selections

KNOWN = {example.name: example.case.model for example in counterexamples()}


def test_table_1(cli):
    task = cli("theorems", "two-arm-bandit", "--json").json["selection"]
    assert task["values"] == {"first": 1.5, "second": 0.5}
    assert (task["value"], task["choices"]) == (1.5, [{"sees": {}, "candidate": "first"}])
    only_second = selection_task("two-arm-bandit", candidates=["second"])
    assert check(only_second).abstractions[0].value == 0.5
    assert cli("check", "select:two-arm-bandit").status == 0


@settings(max_examples=60)
@given(st.data(), st.sampled_from([{}, {"horizon": 3}, {"discount": 1, "horizon": 3}]))
def test_the_task_is_worth_its_best_candidate(data, timing):
    model = build_model(**data.draw(models()).description | timing)
    setup = data.draw(selections(model, contexts=False))
    own = check(model, abstractions=setup["candidates"]).abstractions
    [task] = check(selection_task(model, **setup)).abstractions
    assert (task.markov == "proved") == all(result.markov == "proved" for result in own)
    assume(task.markov == "proved")
    assert task.value == pytest.approx(max(result.value for result in own), abs=1e-9)


@settings(max_examples=60)
@given(st.data())
def test_no_theorem_is_said_to_apply_where_its_conclusion_is_refuted(data):
    model = data.draw(models())
    setup = data.draw(selections(model, nested=data.draw(st.booleans())))
    result = theorems(build_model(**model.description, selection=setup))
    assert {check.status for check in result.checks} <= {"passed", "skipped"}
    assert result.selection.markov != "unknown" != result.selection.definition_9


def test_each_context_gets_its_own_best_candidate():
    coin = {"values": [0, 1], "start": "bernoulli(1/2)", "next": "bernoulli(1/2)"}
    model = build_model(
        actions=[0, 1],
        discount=0.5,
        components={
            "side": {"values": [0, 1], "start": 0, "next": "1 - side"},
            "a": coin,
            "b": coin,
        },
        reward="action == (b if side else a)",
        abstractions={"left": ["side", "a"], "right": ["side", "b"]},
        selection={"switch": ["side"], "context": "side"},
    )
    result = theorems(model)
    assert [(dict(c.sees), c.candidate) for c in result.selection.choices] == [
        ({"side": 0}, "left"),
        ({"side": 1}, "right"),
    ]
    assert result.selection.value == pytest.approx(2)
    assert {check.name: check.status for check in result.checks}["theorem-5"] == "passed"


def test_a_switch_moves_only_the_selector():
    env = to_gymnasium(selection_task("two-arm-bandit"))
    _, before = env.reset(seed=0)
    _, reward, ended, _, after = env.step(3)
    assert after["state"] == before["state"] | {"selected": "using second"}
    assert (reward, ended, list(after["action_mask"])) == (0, False, [1, 1, 0, 0])
    assert env.step(0)[2]


@pytest.mark.parametrize(
    ("name", "theorem", "where"),
    [
        ("5a", "theorem-5", "lie in other contexts"),
        ("5b", "theorem-5", "(B) fails"),
        ("5-condition-3", "theorem-5", "skipped"),
        ("6-offers", "theorem-6", "allow other switches"),
        ("6-nesting", "theorem-6", "does not hold all of the switch abstraction"),
        ("6-nesting", "theorem-2", "the switch sees"),
    ],
)
def test_it_says_which_hypothesis_fails(name, theorem, where):
    result = theorems(KNOWN[name])
    [found] = [check for check in result.checks if check.name == theorem]
    assert found.status == "skipped" and where in f"{found.status} {found.detail}"
    assert result.selection.definition_9 == "refuted"


def test_definition_9_is_weaker_than_markov():
    """A candidate sees an empty bit that never changes, which the switch then forgets."""
    components = {"k": {"values": [0, 1], "start": "bernoulli(1/2)"}}
    model = build_model(components=components, selection={"candidates": [["k"]], "always": True})
    task = theorems(model).selection
    assert (task.markov, task.definition_9, task.relevant) == ("refuted", "proved", ("selected",))


def test_the_suite_from_the_command_line(cli):
    run = cli("theorems", "--examples", 5, "--workers", 1, "--json")
    checks = run.json["checks"]
    assert run.status == 0 and {check["status"] for check in checks} == {"passed"}
    tested = {c["name"][:9]: c["cases"] for c in checks if c["name"].startswith("theorem-")}
    assert tested == {f"theorem-{k}": 5 for k in range(1, 7)}


def test_the_off_policy_table_is_shown_when_asked(cli, tmp_path):
    (tmp_path / "p.csv").write_text("x1,action\n1,a2\n0,a1\n")
    assert cli("check", "two-arm-bandit", "--json").json["off_policy"] is None
    assert "on exploratory steps only" in cli("check", "two-arm-bandit", "--off-policy").out
    found = cli("check", "two-arm-bandit", "--behaviour", tmp_path / "p.csv", "--json").json
    own, other = found["off_policy"]["biases"]
    assert own["all_steps"] is None and other["exploratory_steps"] is None
    assert other["switch_all_steps"] == {"estimate": "17/10", "true": "1/2"}
