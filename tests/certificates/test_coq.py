"""The kernel accepts what is true and refuses what is not, and says when it cannot run."""

import json
import re

import numpy as np
import pytest

from absel_verify import build_model, from_arrays, load
from absel_verify.certificates import recheck as recheck_module
from absel_verify.certificates.coq import export as coq_export
from absel_verify.certificates.coq import running as kernel
from absel_verify.certificates.format import Refused
from absel_verify.certificates.recheck import recheck
from support import forgeries
from support.certificates import (
    COIN,
    answers_in_coq,
    bits,
    case,
    certificate,
    exported,
    forged,
    needs_coq,
)

HONEST = [
    ("one-time-pad", "nothing", "complete"),
    ("one-time-pad", "nothing", "local"),
    ("twin-sensors", "left", "invariant"),
    ("reversed-controls", "position", "graph"),
    ("two-arm-bandit", "second", "graph"),
    ("long-fuse", "lamp", "complete"),
    ("trap-offers", "nothing", "search"),
    ("inventory", "stock,prev(reward),prev(action)", "search"),
]


@needs_coq
def test_the_kernel_accepts_each_kind_of_evidence(form):
    files = [exported(m := case(name), certificate(m, keep, step)) for name, keep, step in HONEST]
    assert {(file.form, file.whole) for file in files} == {(form, True)}
    answers = answers_in_coq([file.source for file in files])
    assert all(one["verdict"] and all(one.values()) for one in answers), answers


@needs_coq
def test_the_graph_is_checked_without_any_state():
    family = {"count": 40, "values": [0, 1], "start": COIN, "next": COIN}
    components = {"g": family, "y": {"values": [0, 1], "start": 0, "next": "sum(g) > 20"}}
    model = build_model(components=components, reward="sum(g)")
    by_context = [{"when": "y", "keep": ["y", "g_0"]}, {"keep": ["y"]}]
    bandit = build_model(
        components={"g": family | {"next": "g[i]"}}, reward="sum(g)", terminal=True
    )
    ring = load("ring", constants={"n": 40})
    rover = load("mars-rover", constants={"ditches": 30, "size": 3})
    files = [
        exported(model, certificate(model, "y", "graph")),
        exported(model, certificate(model, by_context, "graph")),
        exported(bandit, certificate(bandit, "g_1", "graph")),
        exported(ring, certificate(ring, {"drop": "up_3"}, "search")),
        exported(rover, certificate(rover, "row", "complete")),
    ]
    assert {(file.form, file.states) for file in files} == {("rules", None)}
    assert (
        answers_in_coq([file.source for file in files]) == [{"verdict": True, "no_fault": True}] * 5
    )


@needs_coq
def test_the_kernel_refuses_false_proofs_on_the_graph(monkeypatch):
    monkeypatch.setattr(coq_export, "_holds", lambda *_: True)
    proofs = [p for p in forgeries.FALSE_PROOFS.values() if p[2]["kind"] in ("graph", "one-step")]
    sources = [exported(m, forged(m, keep, **evidence)).source for m, keep, evidence in proofs]
    # Nor may a component that matters be sliced away.
    sources.append(sources[0].replace("shown [c_g]", "shown []"))
    assert sources[-1] != sources[0] and all("check_sliced_basis" not in s for s in sources)
    assert [one["verdict"] for one in answers_in_coq(sources)] == [False] * 14


@needs_coq
def test_the_kernel_refuses_false_bases_and_witnesses(form):
    sources = []
    for reason, (model, bases) in forgeries.FALSE_BASES.items():
        if "one basis" not in reason:
            parts = {"components": ["g"], "states": [[0], [1]], "bases": bases, "table": []}
            sources.append(exported(model, forged(model, "", kind="basis", **parts)).source)
    for _, action, event, histories in forgeries.FALSE_WITNESSES[:9]:
        if histories:
            parts = {"action": action, "event": event, "histories": histories}
            document = forged(forgeries.MARKOV, "y", kind="witness", **parts)
            sources.append(exported(forgeries.MARKOV, document).source)
    assert [answers["verdict"] for answers in answers_in_coq(sources)] == [False] * 13


@needs_coq
def test_the_kernel_refuses_a_slice_that_leaves_out_what_matters():
    model = bits({"g": "g", "y": "y"}, reward="g + 2 * y")
    source = exported(model, certificate(model, "y", "complete")).source
    narrower = source.replace("rules [c_g; c_y] shown", "rules [c_y] shown")
    assert [one["verdict"] for one in answers_in_coq([source, narrower])] == [True, False]


@needs_coq
@pytest.mark.parametrize("criterion", [{"discount": 0.9}, {"horizon": 3}])
def test_the_kernel_checks_values(form, criterion):
    model, document = forgeries.valued(**criterion)
    false = [(name, change) for _, name, change in forgeries.FALSE_VALUES if name]
    sources = [
        exported(model, forgeries.with_changed_values(document, change)).source
        for _, change in false
    ]
    honest = exported(model, document).source
    smaller_loss = exported(model, document, "keep", "0%").source
    unavailable = re.sub(r"(law \w+ := \[\(\w)_0", r"\1_1", honest)
    half = re.sub(r"(law \w+ := \[\(\w_0), q_1", r"\1, frac 1 2", honest)
    answers, *others = answers_in_coq([honest, *sources, smaller_loss, unavailable, half])
    assert all(answers.values()) and answers.keys() >= {"ceiling", "earnings", "loss"}
    expected = [name for name, _ in false] + ["loss", "earnings", "earnings"]
    assert [one[name] for one, name in zip(others, expected, strict=True)] == [False] * 10


@needs_coq
def test_the_theorems_state_the_abstraction_and_the_limit():
    model, document = forgeries.valued(discount=0.9)
    shown = "(view_of [Read (Now c_y)])"
    theorems = recheck(model, document, keep="y", max_loss="50%", coq=True).coq.theorems
    assert theorems["verdict"] == f"markov model {shown}"
    assert theorems["loss"] == f"loses_at_most model discount horizon {shown} (Share (frac 1 2))"
    files = [exported(model, document, "keep", limit) for limit in ("150%", "10", "0.001")]
    assert files[1].theorems["loss"].endswith("(Amount (frac 10 1))")
    assert [one["loss"] for one in answers_in_coq(f.source for f in files)] == [True, True, False]


@needs_coq
def test_no_transition_may_leave_the_tables():
    model = from_arrays(np.array([[[0.5, 0.5]], [[0.0, 1.0]]]), np.zeros((2, 1)), start=[1, 0])
    file = exported(model, certificate(model, "state", "graph"))
    cut_short = re.sub(r";\s*\(x_1, \[offer .*?\]\)", "", file.source)
    assert file.form == "tables" and cut_short != file.source
    assert [one["tables"] for one in answers_in_coq([file.source, cut_short])] == [True, False]


@needs_coq
def test_the_kernel_catches_a_fault_in_the_exact_checker(monkeypatch):
    model = bits({"g": COIN}, reward="g")
    careless = recheck_module._KINDS["witness"]._replace(check=lambda *_: None)
    monkeypatch.setitem(recheck_module._KINDS, "witness", careless)
    empty = {"start": {}, "steps": [], "forecast": "0"}
    document = forged(model, "", kind="witness", action="act", event={}, histories=[empty])
    result = recheck(model, document, coq=True)
    assert (result.status, result.coq.status) == ("refused", "refused")


@needs_coq
def test_the_kernel_does_not_accept_an_assumption():
    source = "Theorem verdict : False. Admitted. Print Assumptions verdict."
    with pytest.raises(Refused, match="assumption"):
        kernel.check_in_coq(source, 60)


def test_it_says_so_where_it_has_to_trust_the_reduction():
    chain = {f"x{k}": f"x{k} ^ x{k + 1} ^ {COIN}" for k in range(15)} | {"x15": COIN}
    model = bits(chain | {"y": "y ^ x0 ^ x0"}, reward="y")
    file = exported(model, certificate(model, "y", "graph"))
    assert (file.form, file.states, file.whole) == ("tables", 2, False)


@pytest.fixture
def saved(tmp_path):
    def save(name, keep, step="graph"):
        (tmp_path / "c.json").write_text(json.dumps(certificate(load(name), keep, step)))
        return name, tmp_path / "c.json"

    return save


@needs_coq
@pytest.mark.parametrize(
    ("name", "keep", "options", "status", "text"),
    [
        ("mars-rover", "position", [], 0, "no assumption"),
        ("figure-1", "x4", ["--timeout", "0"], 3, "Raise --timeout"),
    ],
)
def test_the_command_says_what_coq_did(cli, saved, name, keep, options, status, text):
    run = cli("recheck", *saved(name, keep), "--coq", "--json", *options)
    assert run.status == status and text in run.json["coq"]["reason"]


def test_what_is_too_large_for_coq_is_undecided(tmp_path):
    ring = load("ring", constants={"n": 20})
    result = recheck(ring, certificate(ring, "", "search"), coq_file=tmp_path / "Verdict.v")
    assert result.status == "undecided" and "Check a smaller instance" in result.coq.reason


def test_without_coq_it_says_what_to_install(cli, saved, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    run = cli("recheck", *saved("figure-1", "x4"), "--coq", "--json")
    assert (run.status, run.json["status"]) == (3, "undecided")
    assert run.json["coq"]["status"] == "not_run"
    assert "apt-get install coq" in run.json["coq"]["reason"]


def test_rocq_is_found_too(monkeypatch, tmp_path):
    (program := tmp_path / "rocq").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert kernel.find_coq() == (str(program), "compile")


@needs_coq
def test_names_are_readable_and_stay_text(form, tmp_path):
    words = ['*) Axiom z : False. (* ". Axiom z : False. "', "größe\n\\", "x" * 9000, "x" * 9001]
    part = {"values": words, "start": dict.fromkeys(words, "1/4")}
    model = build_model(name=words[0], actions=["go_north"], components={"the_door": part})
    result = recheck(model, certificate(model, "the_door", "graph"), coq_file=tmp_path / "V.v")
    source = (tmp_path / "V.v").read_text()
    assert result.status == "accepted" and result.coq.form == form
    assert all(text in source for text in ("go_north", '"the_door"', model.summary.hash))
    assert "Axiom z" in source and "Axiom z" not in re.sub(r'"[^"]*"', "", source)
