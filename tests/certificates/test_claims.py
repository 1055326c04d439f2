"""What is accepted is what the user asked for, about a model in which no rule can fail."""

import contextlib
import json
import re
from dataclasses import replace

import pytest

from absel_verify import InputError, build_model, save
from absel_verify.certificates import faults
from absel_verify.certificates.recheck import recheck
from absel_verify.certificates.result import RecheckResult
from support.certificates import (
    COIN,
    answers_in_coq,
    bits,
    certificate,
    exported,
    forged,
    needs_coq,
    with_values,
)

RULES = {"cue": COIN, "echo": "cue", "due": "echo"}
KEYS = {"actions": [0, 1], "discount": 0.9, "reward": "action == due"}
LATE = bits(
    RULES,
    {"echo": 0, "due": 0},
    **KEYS,
    constants={"top": 3},
    features={"both": "cue + echo"},
    locals={"toss": COIN},
    abstractions={"sensor": ["cue"]},
)
APART = list(range(8))


def labelled(label):
    """A true proof for labels that tell all states apart, with another word for `label`."""
    text = json.dumps(certificate(LATE, APART, "complete"))
    return json.loads(text.replace('"label"', json.dumps(label)))


@pytest.mark.parametrize(
    "name",
    [
        *("cue", " cue ", "`cue`", "cue, echo", "cu*", "cue + 0", "cue // 2", "prev(cue)"),
        *("both", "sensor", "top", "toss", "action", "nothing", ""),
    ],
)
def test_a_certificate_cannot_redefine_what_the_model_reads(name):
    result = recheck(LATE, labelled(name))
    assert result.status == "refused" and "another meaning" in result.reason
    assert (result.outcome, result.keep) == ("failed", None)


@pytest.mark.parametrize("name", ["label", "Cue", "cu\u0435", "cue\u200b", "without echo"])
def test_any_other_label_is_shown_as_the_certificates_own(cli, tmp_path, name):
    save(LATE, tmp_path / "m.yaml")
    (tmp_path / "c.json").write_text(json.dumps(labelled(name)))
    run = cli("recheck", tmp_path / "m.yaml", tmp_path / "c.json")
    assert f"keeping the certificate's own {name!a} is Markov" in " ".join(run.out.split())
    assert cli("recheck", tmp_path / "m.yaml", tmp_path / "c.json", "--keep", "cue").status == 1


def test_a_memory_cannot_be_redefined_through_an_expression():
    document = certificate(LATE, "cue,echo,due,prev(due)", "complete")
    document["abstraction"] |= {
        "keep": ["cue", "echo", "due", "prev(cue)"],
        "expressions": {"prev(cue)": {"component": "prev(cue)"}},
        "memory": {"prev(cue)": {"source": {"component": "due"}, "subject": "cue", "steps": 1}},
    }
    assert "another meaning" in recheck(LATE, document).reason


def test_a_component_that_contexts_hide_is_not_called_kept():
    contexts = [{"when": "due", "keep": ["cue"]}, {"keep": []}]
    document = certificate(LATE, contexts, "complete")
    assert recheck(LATE, document).keep == ("cue in some contexts",)
    assert recheck(LATE, document, keep=contexts).status == "accepted"
    assert recheck(LATE, document, keep="cue").status == "refused"


def test_contexts_and_memory_of_a_model_with_the_value_hash_are_read():
    cell = {"values": ["#", "."], "start": "'#'", "next": "uniform(['#', '.'])"}
    model = build_model(components={"cell": cell}, reward="cell == '#'")
    for keep in ("prev(cell)", [{"when": "cell == '#'", "keep": ["cell"]}, {"keep": []}]):
        assert recheck(model, certificate(model, keep, "complete"), keep=keep).status == "accepted"


@pytest.mark.parametrize("name", ["cue", "both", "without due", "nothing"])
def test_a_name_that_means_something_else_is_marked(name):
    document = labelled("label")
    document["abstraction"]["name"] = name
    assert recheck(LATE, document).abstraction == f"{name} (not the model's)"


def test_a_function_may_have_the_name_of_a_component():
    def cue(due):
        return due

    result = recheck(LATE, certificate(LATE, [cue], "complete"), keep=[cue], expect="refuted")
    assert (result.status, result.keep) == ("accepted", ("cue (not the model's)",))


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--keep", "echo,cue", "--expect", "refuted"], 0),
        (["--drop", "due"], 0),
        (["--keep", "cue,echo", "--expect", "proved"], 1),
        (["--keep", "cue"], 1),
        (["--keep", ""], 1),
        (["--keep", "cue,echo,due"], 1),
        (["--keep", "cue,echo", "--frames", "2"], 1),
        (["--keep", "cue", "--keep", "cue,echo"], 2),
        (["--keep", "cue,echo", "--drop", "cue"], 2),
        (["--keep", "cu"], 2),
        (["--frames", "2"], 2),
        (["--expect", "prooved"], 2),
    ],
)
def test_the_gate_is_tied_to_the_claim(cli, tmp_path, options, status):
    save(LATE, tmp_path / "m.yaml")
    (tmp_path / "c.json").write_text(json.dumps(certificate(LATE, "cue,echo", "complete")))
    assert cli("recheck", tmp_path / "m.yaml", tmp_path / "c.json", *options).status == status


def test_labels_are_held_against_the_users_own():
    document = labelled("label")
    result = recheck(LATE, document, keep=APART, expect="proved")
    assert result.outcome == "passed" and RecheckResult.from_dict(result.to_dict()) == result
    assert recheck(LATE, document, keep=[0, *APART[:-1]]).outcome == "failed"


def test_what_was_asked_for_settles_new_components():
    document = certificate(LATE, {"drop": "due"}, "complete")
    grown = bits(RULES | {"z": "z"}, {"echo": 0, "due": 0}, **KEYS)
    assert recheck(grown, document, keep="cue,echo").status == "accepted"
    assert recheck(grown, document, drop="due").status == "refused"


@pytest.mark.parametrize("gate", [{"expect": "refuted"}, {"max_loss": "99%"}])
def test_no_gate_passes_on_an_estimated_model(gate):
    document = with_values(LATE, "", {(): [1.0, 0.0]})
    assert recheck(LATE, document, **gate).outcome == "passed"
    assert recheck(replace(LATE, estimated="from a log"), document, **gate).outcome == "undecided"


def test_no_gate_on_the_loss_passes_where_nothing_is_paid():
    idle = bits(RULES, **KEYS | {"reward": 0})
    result = recheck(idle, with_values(idle, "", {(): [1.0, 0.0]}), max_loss=1)
    assert result.outcome == "undecided" and "no reward" in result.reason


def wide(count, moves, start=0, **keys):
    """Bits that are too many for the reader to try, and a proof that all of them are Markov."""
    components = {"x": {"count": count, "values": [0, 1], "start": start, "next": moves}}
    model = build_model(components=components | keys.pop("more", {}), **keys)
    names = list(model.components)
    return model, forged(model, names, kind="graph", components=names, fresh=[])


# One more bit is set at each step, up to 9 of them.
FILLING = "x[i] or (i < 9 and (i == 0 or x[i - 1]))"


def share(pole):
    return {"reward": f"1 / (sum(x) - {pole})"}


def level(pole):
    return {"more": {"y": {"values": [0, 1], "start": 0, "next": f"2 * (sum(x) == {pole})"}}}


def offer(pole):
    return {"actions": [0, 1], "available": f"action == 0 or 1 / (sum(x) - {pole})"}


@pytest.mark.parametrize("coq", [False, True])
@pytest.mark.parametrize(
    ("rule", "cause"), [(share, "by zero"), (level, "out of range"), (offer, "by zero")]
)
@pytest.mark.parametrize("moves", [FILLING, COIN], ids=["few states", "too many to list"])
def test_a_fault_that_can_be_reached_is_refused(monkeypatch, moves, rule, cause, coq):
    monkeypatch.setattr(faults, "_MAX_ROWS", 500)
    result = recheck(*wide(24, moves, **rule(7)), coq=coq)
    assert result.status == "refused" and cause in result.reason


@pytest.mark.parametrize("rule", [share, level, offer])
def test_a_fault_that_cannot_be_reached_is_none(rule):
    assert recheck(*wide(24, FILLING, **rule(12))).status == "accepted"


def test_a_fault_at_the_start_is_refused():
    late = {"values": [0, 1], "start": "2 * (sum(x) == 7)", "next": 0}
    assert "out of range" in recheck(*wide(24, 0, COIN, more={"y": late})).reason


def test_a_wide_rule_is_cleared_without_listing_states(monkeypatch):
    monkeypatch.setattr(faults, "_MAX_ROWS", 500)
    weighted = " + ".join(f"x[{k}] / {3**k}" for k in range(12))
    for reward in ("1 / sum(x) if sum(x) else 0", weighted):
        assert recheck(*wide(24, COIN, reward=reward)).status == "accepted"


def test_a_fault_that_is_neither_found_nor_ruled_out_is_undecided(monkeypatch):
    monkeypatch.setattr(faults, "_MAX_ROWS", 500)
    result = recheck(*wide(24, f"{COIN} if i > 1 else 0", **share(23)))
    assert result.status == "undecided" and "may fail" in result.reason


@needs_coq
def test_the_kernel_rules_out_faults_by_itself(monkeypatch):
    def careless(trials, doubt):
        with contextlib.suppress(InputError):
            original(trials, doubt)

    original = faults.Trials.clear_where_reachable
    monkeypatch.setattr(faults.Trials, "clear_where_reachable", careless)
    rules = (share, level, offer)
    sound = [exported(*wide(18, FILLING, **rule(12))).source for rule in rules]
    false = [exported(*wide(18, FILLING, **rule(7))).source for rule in rules]
    # Nor may the reachable states be cut short, or a range be understated.
    false.append(re.sub(r";\s*\[(n_[01]; )+n_[01]\](?=\]\))", "", sound[0]))
    false.append(sound[0].replace("list value := [n_0; n_1]", "list value := [n_0]"))
    assert len({*sound, *false}) == 8
    answers = [one["no_fault"] for one in answers_in_coq([*sound, *false])]
    assert answers == [True] * 3 + [False] * 5
