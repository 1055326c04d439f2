"""`add_feature` and `add_memory` as certificates, for the exact checker and for Coq."""

import copy
import functools
import json
from dataclasses import replace
from fractions import Fraction

import pytest

from absel_verify import cost, load
from absel_verify.certificates import memory
from absel_verify.certificates.coq import values as coq_values
from absel_verify.certificates.recheck import recheck
from support.certificates import CASES, COIN, advised, answers_in_coq, bits, exported, needs_coq

STORED = CASES.parent / "stored" / "certificates-2"
TIGER = load(STORED / "tiger.yaml")
# The model, what the best agent with memory earns, and a limit that memory meets.
TASKS = {
    "discounted": (TIGER, 19.3714, "92%"),
    "horizon": (replace(TIGER, discount=1, horizon=3), 2.72, "92%"),
}
SMALL = Fraction(1, 100)


@functools.cache
def honest(task, advice):
    model, value, loose = TASKS[task]
    limit = loose if advice == "add_memory" else "5%"
    return model, advised(model, "heard", advice, limit, value), limit


def test_cost_certifies_that_no_memory_helps(tmp_path):
    rules = {"cue": COIN, "echo": "cue", "due": "echo"}
    late = bits(rules, {"echo": 0, "due": 0}, actions=[0, 1], discount=0.9, reward="action == due")
    [found] = cost(late, "", certificates=tmp_path, effort=0.1).abstractions
    result = recheck(late, found.certificate, keep="", expect="add_feature")
    assert (found.advice, result.status, result.markov) == ("add_feature", "accepted", "refuted")
    assert 0.95 * 4.05 <= result.values.memory_loss_range[0] <= 4.05
    assert 5.95 <= result.values.memory_range[1] < 6


@pytest.mark.parametrize(
    ("advice", "options", "status", "text"),
    [
        ("add_feature", [], 0, "with any memory the abstraction loses at least 180."),
        ("add_feature", ["--expect", "add_feature", "--max-loss", "90%"], 0, "more than 90%"),
        ("add_feature", ["--expect", "add_feature", "--max-loss", "91%"], 1, "does not show"),
        ("add_feature", ["--expect", "add_feature", "--keep", "side"], 1, "another abstraction"),
        ("add_feature", ["--expect", "add_memory", "--max-loss", "99%"], 1, "does not show"),
        ("add_feature", ["--max-loss", "5%"], 1, "does not show a loss of at most 5%"),
        ("add_feature", ["--expect", "refuted"], 0, "accepted: keeping heard is not Markov"),
        ("add_memory", [], 0, "loses at most 92% with memory"),
        ("add_memory", ["--expect", "add_memory"], 1, "with memory of at most 5%"),
        ("add_memory", ["--expect", "add_memory", "--max-loss", "184"], 0, "at most 184 with"),
        ("add_memory", ["--expect", "keep", "--max-loss", "92%"], 1, "does not show"),
        ("add_memory", ["--expect", "add_feature"], 1, "does not show"),
    ],
)
def test_stored_advice_is_held_to_what_the_user_expects(cli, advice, options, status, text):
    run = cli("recheck", STORED / "tiger.yaml", STORED / f"{advice}.json", *options)
    assert run.status == status and text in " ".join(run.out.replace("│", " ").split())


def test_advice_does_not_outlive_its_bounds():
    kinder = replace(TIGER, discount=Fraction(99, 100))
    result = recheck(kinder, STORED / "add_feature.json")
    assert (result.status, result.values.status) == ("refused", "outdated")


def test_the_certificate_cannot_choose_the_limit_of_a_gate():
    document = json.loads((STORED / "add_memory.json").read_text())
    document["advice"]["max_loss"] = "1%"
    assert recheck(TIGER, document).status == "refused"
    document["advice"] = {"word": "add_feature", "max_loss": "0", "shown": False}
    assert recheck(TIGER, document, expect="add_feature").status == "undecided"


def test_without_a_discount_or_a_horizon_the_advice_is_undecided():
    model = replace(TIGER, discount=1)
    result = recheck(model, advised(model, "heard", "add_feature", "5%", 1.0))
    assert result.status == "undecided" and "a discount or a horizon" in result.reason


def test_past_the_stated_sizes_it_is_undecided(monkeypatch):
    model, document, _ = honest("discounted", "add_feature")
    monkeypatch.setattr("absel_verify.certificates.coq.memory.MAX_PRODUCTS", 1)
    assert "over 1 products" in exported(model, document, "add_feature").values_left_out
    monkeypatch.setattr(coq_values, "MAX_NUMBERS_IN_COQ", 10)
    file = exported(model, document, "add_feature")
    assert "over 10 numbers" in file.values_left_out and "advice" not in file.theorems
    monkeypatch.setattr(memory, "MAX_NUMBERS", 10)
    assert recheck(model, document).status == "undecided"


def shifted(holder, key, by):
    holder[key] = str(Fraction(holder[key]) + by)


def first_mix(ceiling):
    """The first share of a point in a mix."""
    rows = (row for point in ceiling["points"] for _, row in point["rows"])
    return next(mix[0] for row in (*rows, ceiling["start"]) for _, mix in row)


def rows_dropped(ceiling):
    next(point for point in ceiling["points"] if point["rows"])["rows"].clear()


def all_raised(earns):
    shifted(earns, "bound", SMALL)
    for entry in earns["vectors"][0]:
        shifted(entry, 1, SMALL)


def always_opens(controller):
    for node in controller["nodes"]:
        node[0], node[1] = 0, [[view, 1] for view in range(len(controller["views"]))]


# The part of the values, the theorem in Coq that fails, the reason, and the planted error.
PLANTED = {
    "add_feature": [
        ("ceiling", "memory_ceiling", "at the start", lambda c: shifted(c, "bound", -SMALL)),
        ("ceiling", "memory_ceiling", "raises", lambda c: shifted(c["scores"][0], 0, -SMALL)),
        (
            "ceiling",
            "memory_ceiling",
            "raises",
            lambda c: shifted(c["points"][0], "ceiling", -SMALL),
        ),
        ("ceiling", "memory_ceiling", "raises", rows_dropped),
        ("ceiling", "memory_ceiling", "hold its mix", lambda c: shifted(first_mix(c), 1, 1)),
        ("ceiling", "memory_ceiling", "negative weight", lambda c: shifted(first_mix(c), 1, -1)),
        ("ceiling", "memory_ceiling", "positive margin", lambda c: c.update(margin="-1")),
        (
            "ceiling",
            "memory_ceiling",
            "",
            lambda c: c["states"].__setitem__(-1, c["states"][0]),
        ),
        ("ceiling", None, "hidden components", lambda c: c.update(components=[])),
        ("best", "best_earnings", "lowers", lambda best: all_raised(best["earns"])),
    ],
    "add_memory": [
        (
            "controller",
            "memory_floor",
            "at the start",
            lambda c: shifted(c["earns"], "bound", SMALL),
        ),
        ("controller", "memory_floor", "lowers", lambda c: all_raised(c["earns"])),
        ("controller", "memory_floor", "", always_opens),
        ("controller", "memory_floor", "leaves out", lambda c: c["earns"]["vectors"][-1].pop()),
        ("controller", None, "lacks a node", lambda c: c["nodes"][0][1][0].__setitem__(1, -1)),
        ("controller", None, "not available", lambda c: c["nodes"][1].__setitem__(0, "jump")),
    ],
}


def planted(document, part, change):
    changed = copy.deepcopy(document)
    change(changed["values"][part])
    return changed


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("advice", PLANTED)
def test_the_exact_checker_refuses_each_planted_error(task, advice):
    model, document, _ = honest(task, advice)
    result = recheck(model, document)
    assert (result.status, result.markov, result.advice) == ("accepted", None, advice)
    for part, _, reason, change in PLANTED[advice]:
        result = recheck(model, planted(document, part, change))
        assert result.status == "refused" and reason in result.values.reason, (
            reason,
            result.values,
        )


@needs_coq
@pytest.mark.parametrize("advice", PLANTED)
def test_the_kernel_accepts_the_advice_and_refuses_each_planted_error(form, advice):
    task = "discounted" if form == "rules" else "horizon"
    model, document, limit = honest(task, advice)
    errors = [
        (name, planted(document, part, change)) for part, name, _, change in PLANTED[advice] if name
    ]
    false = [(name, exported(model, one, advice, limit).source) for name, one in errors]
    false.append(
        ("advice", exported(model, document, advice, {"5%": "95%"}.get(limit, "5%")).source)
    )
    file = exported(model, document, advice, limit)
    if form == "rules":
        false.append(("hiding", file.source.replace("[c_side]", "[]")))
    else:
        false.append(
            (
                "hiding",
                file.source.replace("(x_1_silence, x_1_silence)", "(x_1_silence, x_0_silence)"),
            )
        )
    model, document, limit = honest("horizon" if form == "rules" else "discounted", advice)
    sources = [file.source, exported(model, document, advice, limit).source]
    one, other, *answers = answers_in_coq([*sources, *(source for _, source in false)])
    assert file.form == form and one["advice"] and all(one.values()) and all(other.values())
    assert [found[name] for found, (name, _) in zip(answers, false, strict=True)] == [False] * len(
        false
    )


@needs_coq
def test_the_theorem_states_the_advice():
    result = recheck(TIGER, STORED / "add_feature.json", expect="add_feature", coq=True)
    assert result.status == "accepted" and "no_fault" in result.coq.theorems
    assert result.coq.theorems["advice"] == (
        "with_memory_loses_more_than model discount horizon (view_of [Read (Now c_heard)]) "
        "(Share (frac 1 20))"
    )


@needs_coq
def test_frames_and_hidden_masks_go_through_the_kernel():
    masked = bits(
        {"g": "g", "y": "y ^ g"},
        actions=[0, 1],
        available="action <= g",
        reward="action",
        discount=0.5,
    )
    cases = [
        (masked, advised(masked, "", "add_feature", "5%", 0.0), "add_feature", "5%"),
        (masked, advised(masked, "y", "add_memory", "51%", 0.5), "add_memory", "51%"),
        (
            TIGER,
            advised(TIGER, "heard,prev(heard)", "add_feature", "5%", 19.4),
            "add_feature",
            "5%",
        ),
    ]
    assert [recheck(*case[:2]).status for case in cases] == ["accepted"] * 3
    answers = answers_in_coq([exported(*case).source for case in cases])
    assert all(one["advice"] and all(one.values()) for one in answers), answers
