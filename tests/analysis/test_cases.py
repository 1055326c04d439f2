"""The small models with known answers, and the headline results on the bundled ones."""

import json
from pathlib import Path

import pytest

from absel_verify import bundled_models, check, load
from properties.oracle import replay_witness

CASES = Path(__file__).parents[1] / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_known_answers(cli, name):
    run = cli("check", CASES / name, "--json")
    results = {result["name"]: result for result in run.json["abstractions"]}
    assert results.keys() == EXPECTED[name].keys()
    for key, expected in EXPECTED[name].items():
        result = results[key]
        assert result["markov"] == expected["markov"], key
        if result["markov"] == "proved":
            assert result["bisimulation"] == expected["bisimulation"], key
            assert result["value"] == pytest.approx(expected["value"], abs=1e-5), key
        else:
            model = load(CASES / name)
            replay_witness(model, model.abstractions[key], result["witness"])
            lengths = [len(history["steps"]) for history in result["witness"]["histories"]]
            assert lengths == sorted(lengths) and lengths[-1] == expected["shortest_witness"], key
    assert run.status == any(r["markov"] == "refuted" for r in results.values())


def test_a_doctored_witness_does_not_replay(cli):
    witness = cli("check", CASES / "coin-leak.yaml", "--json").json["abstractions"][0]["witness"]
    witness["histories"][0]["forecast"] = "1/3"
    with pytest.raises(AssertionError, match="states other predictions"):
        replay_witness(load(CASES / "coin-leak.yaml"), ["lamp"], witness)


@pytest.mark.parametrize("name", bundled_models())
def test_every_bundled_abstraction_is_decided_and_valued(name):
    for result in check(name).abstractions:
        assert result.markov != "unknown", result.name
        assert result.value is not None or "share no action" in result.value_reason


def test_rover_with_thirty_ditches(cli):
    run = cli("check", "mars-rover", "--set", "ditches=30", "--json")
    position, right, *wrong = run.json["abstractions"]
    assert run.status == 0 and len(wrong) == 29 and run.json["model"]["states"] == "2.6e20"
    assert {round(one["value"], 1) for one in (position, *wrong)} == {-1586.9}
    assert right["value_loss"] == 0 and right["bisimulation"] and not position["bisimulation"]


def test_a_slip_in_start_is_pointed_out(cli):
    assert "slip in `start`" in cli("check", CASES / "first-step.yaml").out
    assert "slip" not in cli("check", CASES / "coin-leak.yaml").out


def test_a_verdict_is_no_bool():
    result = check("figure-1")
    for item in (result, result["x4"], result["x4"].markov):
        with pytest.raises(TypeError):
            bool(item)


def test_without_time_the_verdict_is_unknown_and_says_what_to_raise(cli):
    run = cli("check", CASES / "long-fuse.yaml", "--keep", "lamp", "--timeout", 0, "--json")
    [result] = run.json["abstractions"]
    assert (run.status, result["markov"]) == (3, "unknown") and "--timeout" in result["reason"]


def test_beliefs_with_huge_numbers_are_decided_modulo_a_prime(monkeypatch):
    monkeypatch.setattr("absel_verify.markov.complete.belief_basis._LARGE_NUMBER_BITS", 1)
    for name in ("random-1065.yaml", "random-1833.yaml", "one-time-pad.yaml", "tiny-leak.yaml"):
        for result in check(CASES / name, verdict_only=True).abstractions:
            assert result.markov == EXPECTED[name][result.name]["markov"]
