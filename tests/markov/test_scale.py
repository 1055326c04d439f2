"""Models far too large to list."""

from functools import partial
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from absel_verify import build_model, check, load, recheck
from absel_verify.core.budget import Budget
from absel_verify.core.results import plain
from absel_verify.markov.procedure import Decider, Decision, DecisionStage, Method
from absel_verify.markov.search import coupled_rollouts
from absel_verify.model.spec.abstractions import abstraction_of
from properties.oracle import replay_witness
from support.rings import inside_ring, ring

CASES = Path(__file__).parents[1] / "cases"
CODE = [7, 250, 3, 3, 90, 41, 7, 120, 299, 5, 0]


def rechecked(model, folder, *keep, **options):
    """The verdict, once the independent checker has accepted its certificate."""
    [result] = check(model, *keep, **options, verdict_only=True, certificates=folder).abstractions
    assert recheck(model, result.certificate).status == "accepted"
    return result


@pytest.mark.parametrize(
    "case",
    [
        "coin-leak",
        "dead-branch",
        "long-fuse",
        "one-time-pad",
        "survivor",
        "tiny-leak",
        "trap-joint-start",
        "trap-offers",
        "trap-shared-local",
        "trap-start-copy",
        "twin-sensors",
        "xor-reward",
    ],
)
def test_a_mechanism_in_a_ring_has_the_verdict_that_it_has_alone(case, tmp_path):
    description = YAML(typ="safe").load(CASES / f"{case}.yaml")
    large = build_model(**inside_ring(description, 60))
    for alone in check(load(CASES / f"{case}.yaml"), verdict_only=True).abstractions:
        assert rechecked(large, tmp_path, [*alone.keep, "machine"]).markov == alone.markov


@pytest.mark.parametrize(
    ("advances", "steps"),
    [
        (f"action == {CODE}[count]", 10),
        ("bernoulli(0.001)", 10),
        ("not up[0] and not up[100] and up[1] and action == 44", 11),
    ],
    ids=["a lock", "rare luck", "three machines and an action"],
)
def test_a_witness_of_ten_steps_is_found(advances, steps, tmp_path):
    count = {"values": "range(11)", "start": 0, "next": f"min(10, count + 1) if {advances} else 0"}
    model = build_model(**ring(300, hidden={"count": count}, pays="count == 10"))
    assert rechecked(model, tmp_path, ["up"]).witness.length == steps


@pytest.mark.parametrize(
    "rule",
    [
        "bernoulli(0.45 + 0.5 * up[(i - 1) % n] if up[i] else 0.05)",
        "bernoulli(0.45 + 0.5 * sum(up) / n if up[i] else 0.05)",
        "bernoulli(0.9 if all(up) else 0.4)",
    ],
    ids=["a neighbour", "the sum of all", "all"],
)
def test_one_machine_of_three_hundred_is_missed(rule, tmp_path):
    assert rechecked(build_model(**ring(300, rule)), tmp_path, drop="up_3").markov == "refuted"


def test_the_count_of_three_hundred_machines_is_not_markov(tmp_path):
    assert rechecked(build_model(**ring(300)), tmp_path, ["sum(up)"]).markov == "refuted"


def test_a_witness_behind_many_conditions_is_found():
    """The hidden bit shows only once six others have been set, each by its own action."""
    bits = {"count": 7, "values": [0, 1], "start": 0}
    bits["next"] = "bernoulli(1/2) if action == i and not done[i] else done[i]"
    model = build_model(actions="range(30)", components={"done": bits}, reward="all(done)")
    decider, decision = Decider(model), Decision(abstraction_of(model, {"drop": "done_0"}))
    search = partial(coupled_rollouts.attempt, rounds=300)
    decider.run(DecisionStage(Method.SEARCH, search), decision, Budget())
    replay_witness(model, decision.abstraction, plain(decision.evidence))


def test_a_value_that_cannot_be_had_does_not_hold_up_the_verdict(cli):
    run = cli("check", "ring", "--set", "n=100", "--json")
    assert [result["markov"] for result in run.json["abstractions"]] == ["refuted", "proved"]
    assert run.json["optimal_value"] is None
    assert run.json["optimal_value_reason"].startswith("not computed")


def test_past_the_budget_the_verdict_is_unknown(cli):
    run = cli("check", "ring", "--set", "n=300", "--keep", "sum(up)", "--timeout", 0, "--json")
    [result] = run.json["abstractions"]
    assert (run.status, result["markov"], result["witness"]) == (3, "unknown", None)
    assert "--timeout" in result["reason"]


def test_two_actions_that_look_alike_refute_noisy_sensors_in_one_step():
    """Each run can copy the other's draws, so their sampled states never differ."""
    cells = {"count": 12, "values": [0, 1], "start": 0}
    cells["next"] = "bernoulli(1/4 + (action == i) * i / 48 + cell[i] / 4)"
    sensor = {"values": [0, 1], "start": 0, "next": "bernoulli(1/4 + sum(cell) / 24)"}
    start = sensor | {"next": 1}
    model = build_model(
        actions="range(13)", components={"cell": cells, "sensor": sensor, "begun": start}
    )
    [decision] = Decider(model).decide([abstraction_of(model, "sensor,begun")], Budget(work=10**6))
    assert (decision.verdict, decision.evidence.length) == ("refuted", 1)
