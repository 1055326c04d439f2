"""Each fault gives status 2, its line, its cause and a fix."""

import pytest

GOOD = """\
actions: [stay, go]
components:
  x:
    values: [0, 1, 2]
    start: 0
    next: NEXT
  weather: {values: [dry, wet], start: dry, next: WEATHER}
reward: REWARD
abstractions:
  small: KEEP
"""
BOMB = "a: &a0 [0, 0]\n" + "".join(f"a{k}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(40))


def model(next="x", weather="dry", reward="x", keep="[x]"):
    parts = {"NEXT": next, "WEATHER": weather, "REWARD": reward, "KEEP": keep}
    text = GOOD
    for key, part in parts.items():
        text = text.replace(key, part)
    return text


FAULTS = {
    "sum": (model(weather="{dry: 0.7, wet: 0.2}"), ":7: next of weather", "sum to 0.9"),
    "name": (model(reward="wether == wet"), ":8: reward", "Did you mean 'weather'?"),
    "key": (model().replace("reward:", "rewards:"), ":8", "Did you mean 'reward'?"),
    "inner key": (model().replace("start: 0", "strat: 0"), ":5", "Did you mean 'start'?"),
    "duplicate": (model() + "reward: 1\n", ":11", "duplicate key 'reward'"),
    "range": (model(next="x + 1"), ":6: next of x", "3 is out of range when x = 2"),
    "cycle": (model("next(weather) == wet", "'wet if next(x) else dry'"), ":6", "cycle"),
    "division": (model(reward="1 / x"), ":8: reward", "division by zero when x = 0"),
    "row": (model(next="{given: [x], table: [[0, 1], [1, 2]]}"), ":6: next of x", "no row for [2]"),
    "brackets": (model(keep="[[0, 1, 1][x]]"), ":10", "quote"),
    "comma": (model(keep="[min(x, 1)]"), ":10", "quote"),
    "draw": (model(keep='["bernoulli(1/2)"]'), ":10", "may not draw"),
    "no action": (model() + "available: x < 2\n", ":11", "no action is available when x = 2"),
    "code": (model(reward="__import__('os').getpid()"), ":8", "cannot read"),
    "newer": ("format: 2\n" + model(), ":1", "Upgrade"),
    "empty": ("", ":1", "not a model"),
    "candidate": (model() + "selection: {candidates: [smal]}\n", ":11", "Did you mean 'small'?"),
    "context": (model() + "selection: {context: x, offers: {5: [small]}}\n", ":11", "never 5"),
    "power": (model(reward="9 ** 9 ** 9"), ":8", "limit"),
    "values": (model().replace("[0, 1, 2]", "range(10 ** 9)"), ":4", "limit"),
    "count": (model().replace("start: 0", "start: 0\n    count: 10 ** 9"), ":6", "limit"),
    "nesting": (model(reward="(" * 5000 + "1" + ")" * 5000), ":8", "limit"),
    "yaml nesting": (model(reward="[" * 5000 + "]" * 5000), ":8", "limit"),
    "aliases": (BOMB, "", "limit"),
    "terms": (model(reward="sum(x for j in range(9999) for k in range(9999))"), ":8", "limit"),
    **{
        f"word and number: {rule}": (model(reward=f"'{rule}'"), ":8: reward", "never equal")
        for rule in (
            "action == 1",
            "0 != next(weather)",
            "x == dry",
            "x + 1 == weather",
            "action in [0, 1]",
            "action not in range(2)",
            "action in [go, 1]",
            "x in [weather, action]",
            "0 <= x == action",
            "[x, action] == [0, 1]",
            "[dry, wet, wet][x] == 1",
            "uniform([dry, wet]) == 1",
            "(weather if x else wet) == 1",
            "sum(action == k for k in range(2))",
        )
    },
    "word in order": (model(reward="action < 1"), ":8: reward", "is used as a number"),
    "word in a local": (model(reward="a") + "locals: {a: b == 1, b: weather}\n", ":11", "never"),
    "word in a row": (model(reward="{given: [x + 1], table: [[wet, 1], [_, 0]]}"), ":8", "never"),
    "word in terminal": (model() + "terminal: weather == 1\n", ":11", "never equal"),
    "word in available": (model() + "available: action != 0\n", ":11", "never equal"),
    "word in memory": (model(keep='["prev(action) == 1"]'), ":10", "never equal"),
    "word in context": (model(keep="[{when: weather == 0, keep: [x]}]"), ":10", "never equal"),
    "size": ("#" * 17_000_000, "", "limit"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_fault(cli, tmp_path, fault):
    text, place, cause = FAULTS[fault]
    (tmp_path / "m.yaml").write_text(text)
    run = cli("check", tmp_path / "m.yaml", "--json")
    assert (run.status, run.out) == (2, "")
    assert f"m.yaml{place}" in run.err and cause in run.err and len(run.err) < 600


def test_the_model_that_the_faults_are_put_in_is_good(cli, tmp_path):
    (tmp_path / "m.yaml").write_bytes(b"\xef\xbb\xbf" + model().replace("\n", "\r\n").encode())
    assert cli("check", tmp_path / "m.yaml").status == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mars-rovr"], "Did you mean 'mars-rover'?"),
        (["ring", "--set", "m=3"], "unknown constant 'm'"),
        (["ring", "--set", "n"], "name=value"),
        (["mars-rover", "--keep", "rwo"], "Did you mean 'row'?"),
        (["nowhere:make"], "cannot import 'nowhere'"),
        (["gym:Taxy-v4"], "Did you mean 'Taxi-v4'?"),
        (["gym:CartPole-v1", "--leave-one-out"], "real-valued"),
        (["support.environments:gridworld_by_hand"], "--leave-one-out"),
    ],
)
def test_bad_arguments(cli, arguments, cause):
    run = cli("check", *arguments)
    assert run.status == 2 and cause in run.err


def test_a_rule_need_not_be_valid_under_an_action_that_is_not_on_offer(cli, tmp_path):
    text = model(next="x + (action == go)") + "available: action == stay or x < 2\n"
    (tmp_path / "m.yaml").write_text(text)
    assert cli("check", tmp_path / "m.yaml").status == 0
