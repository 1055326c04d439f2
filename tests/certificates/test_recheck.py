"""Writing certificates and rechecking them, as a user does."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from absel_verify import InputError, build_model, bundled_models, from_arrays, load, save
from absel_verify.analysis.certifying.writing import write_certificates
from absel_verify.certificates import graph
from absel_verify.certificates.recheck import recheck
from absel_verify.core.budget import Budget
from absel_verify.markov.procedure import Decider, Decision
from absel_verify.model.spec.candidates import read_candidates
from support.certificates import CASES, COIN, bits, case, certificate

EXPECTED = json.loads((CASES / "expected.json").read_text())


def written(model, folder, abstractions=None):
    model, candidates = read_candidates(model, abstractions=abstractions)
    decider = Decider(model)
    decisions = decider.decide(candidates, Budget())
    return write_certificates(model, decider, decisions, folder)


def outcomes(model, paths):
    return [(r.status, r.markov, r.evidence) for r in (recheck(model, path) for path in paths)]


@pytest.mark.parametrize("file", EXPECTED)
def test_each_known_verdict_is_certified(file, tmp_path):
    model = load(CASES / file)
    results = [recheck(model, path) for path in written(model, tmp_path)]
    assert {r.abstraction: (r.status, r.markov, r.same_model) for r in results} == {
        name: ("accepted", known["markov"], True) for name, known in EXPECTED[file].items()
    }


@pytest.mark.parametrize("name", bundled_models())
def test_bundled_models_are_certified(name, tmp_path):
    model = load(name)
    specs = None if model.abstractions else [""]
    assert {recheck(name, path).status for path in written(model, tmp_path, specs)} == {"accepted"}


def test_models_too_large_to_list_are_checked_on_their_rules(tmp_path):
    family = {"count": 60, "values": [0, 1], "start": COIN}
    rules = {"pad": COIN, "cipher": "pad[i] ^ action", "lamp": "cipher[i]"}
    components = {name: family | {"next": rule} for name, rule in rules.items()}
    pads = build_model(actions=[0, 1], components=components, reward="sum(lamp)")
    assert outcomes(pads, written(pads, tmp_path, ["lamp", "lamp,cipher", "lamp,pad"])) == [
        ("accepted", "proved", "local"),
        ("accepted", "proved", "graph"),
        ("accepted", "refuted", "witness"),
    ]
    ring = load("ring", constants={"n": 60})
    paths = written(ring, tmp_path, ["", {"drop": "up_7"}])
    assert outcomes(ring, paths) == [("accepted", "refuted", "witness")] * 2
    assert '"mean_reward"' in Path(paths[0]).read_text()


def test_a_wide_sum_is_one_input_of_a_region():
    rules = {f"x{k}": f"x{k} ^ bernoulli(1/3)" for k in range(30)}
    total = " + ".join(rules)
    model = bits(rules | {"pad": COIN, "cipher": f"pad ^ ({total} > 9)"}, reward="cipher")
    assert recheck(model, certificate(model, list(rules), "local")).status == "accepted"


def test_a_long_witness_beside_an_unwatched_chain():
    model = load("mars-rover", constants={"ditches": 1})
    long = certificate(model, "row", "complete")
    assert len(long["evidence"]["histories"][1]["steps"]) > 20
    assert recheck(model, long).status == "accepted"


def test_idle_arcs_and_locals_that_only_name_things_are_seen_through():
    model = bits(
        {"a": "a", "b": "a ^ pair[0] ^ pair[1]"},
        locals={"pair": "[a, b]"},
        reward="2 * (b + a - a)",
    )
    document = certificate(model, "b", "graph")
    assert document["evidence"]["components"] == ["b"]
    assert recheck(model, document).status == "accepted"


@pytest.mark.parametrize(
    ("keep", "spelled_out"),
    [
        (["x / 2", "[x, 1] if x else 'act'"], ()),
        ([lambda x: x % 2], ("<lambda>",)),
        ([{"when": "x > 0", "keep": ["x"]}, {"keep": []}], ("x in some contexts",)),
    ],
    ids=["fractions, lists and words", "a function", "contexts"],
)
def test_any_abstraction_can_be_written(keep, spelled_out):
    x = {"values": [0, 1, 2], "start": 0, "next": "(x + 1) % 3"}
    model = build_model(components={"x": x}, reward="x / 3")
    result = recheck(model, certificate(model, keep, "complete"))
    assert (result.status, result.spelled_out) == ("accepted", spelled_out)


def test_numbers_of_thousands_of_digits_survive():
    clock = {"values": "range(7)", "start": 0, "next": "min(clock + 1, 6)"}
    fault = {"values": [0, 1], "start": 0, "next": "fault or bernoulli(1 / 7 ** 1000)"}
    lit = {"values": [0, 1], "start": 0, "next": "fault and clock == 6"}
    model = build_model(components={"clock": clock, "fault": fault, "lit": lit})
    document = certificate(model, "clock,lit", "complete")
    assert max(len(h["forecast"]) for h in document["evidence"]["histories"]) > 9_000
    assert recheck(model, document).status == "accepted"


def test_files_stay_in_the_folder_and_apart(tmp_path):
    model = bits({"a": "a", "b": "b"}, name="../my model")
    names = ["../../up", "p+q", "p*q", "Same", "same", "x" * 400, "größe", "!"]
    paths = written(model, tmp_path / "new", {name: ["a"] for name in names})
    assert {Path(path) for path in paths} == set((tmp_path / "new").iterdir())
    assert len({path.lower() for path in paths}) == len(names)
    assert [recheck(model, path).abstraction for path in paths] == names


def test_an_unknown_verdict_gets_no_file(tmp_path):
    model = case("coin-leak")
    undecided = Decision(model.abstractions["lamp"])
    assert write_certificates(model, Decider(model), [undecided], tmp_path) == [None]
    assert not list(tmp_path.iterdir())


def test_a_name_of_the_model_is_not_lent_to_another_abstraction(tmp_path):
    model = case("one-time-pad")
    [path] = written(model, tmp_path, {"pad": ["pad", "cipher"]})
    assert recheck(model, path).abstraction == "pad (not the model's)"
    document = json.loads(Path(path).read_text())
    document["abstraction"]["name"] = "pad"
    assert "is not the one that the certificate is about" in recheck(model, document).reason


def test_the_mathematics_decides_and_not_the_hash():
    def pad(reward):
        return bits({"pad": COIN, "cipher": "pad ^ action"}, actions=[0, 1], reward=reward)

    document = certificate(pad("cipher"), "cipher", "graph")
    still_true = recheck(pad("5 * cipher"), document)
    assert (still_true.status, still_true.same_model) == ("accepted", False)
    false_now = pad("next(pad)")
    document["model"]["hash"] = false_now.summary.hash
    assert recheck(false_now, document).status == "refused"


def test_what_is_too_large_to_check_is_undecided(monkeypatch):
    model = case("twin-sensors")
    monkeypatch.setattr(graph, "_MAX_STATES", 1)
    result = recheck(model, certificate(model, "left", "invariant"))
    assert result.status == "undecided" and "over 1 reachable states" in result.reason
    with pytest.raises(TypeError, match="status"):
        bool(result)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 1,\n "kind": "certif', r"c\.json:2: the file is not whole JSON"),
        ("[" * 100_000, "not whole JSON"),
        ("[1]", "not a certificate"),
        ('{"format": 1, "kind": "check"}', "not a certificate"),
        ('{"format": 2, "kind": "certificate"}', "format 2.*Upgrade"),
    ],
    ids=["cut off", "too deep", "a list", "a result", "newer"],
)
def test_what_is_no_certificate_is_bad_input(tmp_path, text, cause):
    (tmp_path / "c.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        recheck("ring", tmp_path / "c.json")


def test_the_command(cli, tmp_path):
    [refutation, proof] = written(load("ring"), tmp_path)
    run = cli("recheck", "ring", refutation)
    assert run.status == 0 and "accepted: all-but-one is not Markov" in run.out
    document = cli("recheck", "ring", proof, "--json").json
    assert (document["status"], document["markov"], document["coq"]) == ("accepted", "proved", None)
    assert document["certificate"] == proof
    run = cli("recheck", "ring", refutation, "--set", "n=5")
    assert run.status == 1 and "refused" in run.out and "accepted" not in run.out
    run = cli("recheck", "ring", tmp_path / "none.json")
    assert run.status == 2 and "none.json: cannot read it" in run.err


def test_the_checker_loads_none_of_the_search():
    script = "import sys, absel_verify.certificates.recheck; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "absel_verify.certificates.regions" in loaded
    search = tuple(f"absel_verify.{part}" for part in ("analysis", "dbn", "flat", "solvers"))
    assert not [name for name in loaded if name.startswith(search)]


def test_stored_certificates_of_every_kind_are_still_accepted():
    paths = (CASES.parent / "stored").glob("certificates-1/*.json")
    results = [recheck(case(path.stem), path) for path in paths]
    assert {(result.status, result.same_model) for result in results} == {("accepted", True)}
    assert len({result.evidence for result in results}) == 6
    assert [result.values.status for result in results if result.values] == ["accepted"]


BEFORE = {"x": "1 - x", "c": "c"}
AFTER = BEFORE | {"z": "c * bernoulli(1/2)"}


@pytest.mark.parametrize("written_by", ["this version", "0.1.0"])
def test_components_that_the_certificate_did_not_know_are_named(cli, tmp_path, written_by):
    before, after = (bits(rules, {"x": 0, "z": 0}, reward="x") for rules in (BEFORE, AFTER))
    document = certificate(before, {"drop": "c"}, "graph")
    if written_by == "0.1.0":
        del document["model"]["knows"]
    (tmp_path / "c.json").write_text(json.dumps(document))
    for name, model in {"before": before, "after": after}.items():
        save(model, tmp_path / f"{name}.yaml")
    run = cli("recheck", tmp_path / "before.yaml", tmp_path / "c.json")
    assert run.status == 0 and "accepted: keeping x is Markov" in run.out
    run = cli("recheck", tmp_path / "after.yaml", tmp_path / "c.json")
    assert run.status == 3 and "does not know z" in run.out and "without c" not in run.out
    assert recheck(after, document).new_components == ("z",)


def test_an_abstraction_that_the_model_defines_by_what_it_drops_has_grown_too():
    before, after = (
        bits(rules, {"x": 0, "z": 0}, reward="x", abstractions={"lean": {"drop": ["c"]}})
        for rules in (BEFORE, AFTER)
    )
    result = recheck(after, certificate(before, "lean", "graph"))
    assert (result.status, result.new_components, result.keep) == ("undecided", ("z",), ("x",))
    assert not result.named_by_model


def corridor(**features):
    moves = np.zeros((4, 1, 4))
    moves[[0, 1, 2, 3], 0, [2, 3, 0, 1]] = 1
    return from_arrays(moves, np.array([[0], [0], [1], [1]]), features=features, discount=0.5)


def test_a_new_feature_is_named_like_a_new_component():
    side, parity = [0, 0, 1, 1], [0, 1, 0, 1]
    document = certificate(corridor(side=side, parity=parity), {"drop": "parity"}, "complete")
    result = recheck(corridor(side=side, parity=parity, extra=[0, 0, 0, 1]), document)
    assert (result.status, result.new_components) == ("undecided", ("extra",))


def test_flat_models_and_labels_are_certified(tmp_path):
    model = corridor(side=[0, 0, 1, 1], parity=[0, 1, 0, 1])
    asked = {"a": "side", "b": "parity", "c": np.array([7, 7, 9, 9]), "d": lambda state: state == 0}
    results = [recheck(model, path) for path in written(model, tmp_path, asked)]
    assert {result.status for result in results} == {"accepted"}
    assert [result.markov for result in results] == ["proved", "refuted", "proved", "refuted"]
    assert results[2].spelled_out == ("label",)


DELAYED = bits({"x": "action", "y": "x"}, actions=[0, 1], reward="x + bernoulli(1/2) * y")


def test_abstractions_that_remember_are_certified(tmp_path):
    asked = ["x,prev(x)", "x,y,prev(y, 2)", "x,y,prev(reward)", "y,prev(action)", "x,y,x - prev(x)"]
    results = [recheck(DELAYED, path) for path in written(DELAYED, tmp_path, asked)]
    assert {(r.status, r.same_model, r.spelled_out) for r in results} == {("accepted", True, ())}
    assert {result.markov for result in results} == {"proved", "refuted"}


def test_frames_of_labels_are_spelled_out_with_their_memory(tmp_path):
    model, framed = read_candidates(corridor(), np.array([0, 0, 0, 1]), frames=2)
    decider = Decider(model)
    [path] = write_certificates(model, decider, decider.decide(framed, Budget()), tmp_path)
    result = recheck(corridor(), path)
    assert (result.status, result.spelled_out) == ("accepted", ("label", "prev(label)"))


@pytest.mark.parametrize(
    ("name", "reason"), [("prev(x)", "means two things"), ("y", "no memory of this model")]
)
def test_a_memory_cannot_be_given_another_meaning(name, reason):
    document = certificate(DELAYED, "x,y,prev(x)", "graph")
    other = {"source": {"component": "y"}, "subject": "x", "steps": 1}
    document["abstraction"]["memory"] = {name: other}
    result = recheck(DELAYED, document)
    assert result.status == "refused" and reason in result.reason


def test_the_coq_file_does_not_replace_the_certificate(tmp_path):
    [path] = written(load("figure-1"), tmp_path, ["x4"])
    with pytest.raises(InputError, match="overwritten"):
        recheck("figure-1", path, coq_file=path)
