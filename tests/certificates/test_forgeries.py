"""For each condition that the checker tests, a certificate that fails on it."""

import pytest

from absel_verify.certificates.recheck import recheck
from tests.certificates.making import COIN, bits, case, certificate, forged


def assert_refused(model, document, reason):
    result = recheck(model, document)
    assert result.status == "refused" and reason in result.reason, result.reason


def graph(components, fresh):
    return {"kind": "graph", "components": list(components), "fresh": list(fresh)}


def invariant(components, fixed):
    return {"kind": "invariant", "components": list(components), "fixed": list(fixed)}


NEEDS_G = {"actions": [0, 1], "available": "action <= g"}
STUCK = bits({"g": "g"}, reward="g")
FALSE_PROOFS = {
    "leaves out g": (STUCK, "", graph("", "")),
    "component that the model lacks": (STUCK, "", graph("gz", "gz")),
    "fresh components are not those": (STUCK, "", graph("g", "")),
    "g has parents": (STUCK, "", graph("g", "g")),
    "h has parents": (bits({"g": COIN, "h": "next(g)"}, reward="g + h"), "", graph("gh", "hg")),
    "g shares its draw": (bits({"g": COIN}, reward="g + 2 * next(g)"), "", graph("g", "g")),
    "shares its draw within a step": (
        bits({"g": "toss", "y": "y ^ toss"}, locals={"toss": COIN}, reward="g"),
        "y",
        graph("gy", "g"),
    ),
    "g affects the offers": (bits({"g": COIN}, **NEEDS_G), "", graph("g", "g")),
    "start of g is tied": (
        bits({"g": COIN, "y": "y"}, {"y": "g"}, reward="g"),
        "y",
        graph("gy", "g"),
    ),
    "is tied to that of": (
        bits({"g": COIN, "y": "y"}, {"g": "y"}, reward="g"),
        "y",
        graph("gy", "g"),
    ),
    "does not start with the law": (bits({"g": COIN}, {"g": 0}, reward="g"), "", graph("g", "g")),
    "more than one step": (STUCK, "", {"kind": "one-step"}),
    "the offers read": (bits({"g": "g"}, terminal=True, **NEEDS_G), "", {"kind": "one-step"}),
    "neither kept nor fixed": (STUCK, "", invariant("g", "")),
    "look alike and differ": (STUCK, "", invariant("g", "g")),
    "depend on others": (bits({"g": "h", "h": "h"}, reward="g"), "h", invariant("g", "g")),
    "in none of its regions": (STUCK, "", {"kind": "local", "components": ["g"], "regions": []}),
}


@pytest.mark.parametrize("reason", FALSE_PROOFS)
def test_a_false_proof_is_refused(reason):
    model, keep, evidence = FALSE_PROOFS[reason]
    assert certificate(model, keep, "complete")["markov"] == "refuted"
    assert_refused(model, forged(model, keep, **evidence), reason)


EVEN, ZERO, ONE = [[0, "1"], [1, "1"]], [[0, "1"]], [[1, "1"]]
FALSE_BASES = {
    "first belief is outside": (STUCK, [[ZERO]]),
    "a step leads to a belief outside": (STUCK, [[EVEN]]),
    "forecast differently": (STUCK, [[ZERO, ONE]]),
    "one basis an abstract state": (STUCK, [[ZERO], [ONE]]),
    "offer different actions": (bits({"g": COIN}, **NEEDS_G), [[EVEN]]),
    "alike offer different": (bits({"g": COIN}, **NEEDS_G), [[ZERO, ONE]]),
}


@pytest.mark.parametrize("reason", FALSE_BASES)
def test_false_bases_are_refused(reason):
    model, bases = FALSE_BASES[reason]
    parts = {"components": ["g"], "states": [[0], [1]], "bases": bases}
    assert_refused(model, forged(model, "", kind="basis", table=[[]] * len(bases), **parts), reason)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda regions: regions.pop(), "in none of its regions"),
        (lambda regions: regions.append(regions[0]), "regions overlap"),
        (lambda regions: regions[0].update(helpers=[["next", "h"]]), "a helper is no rule"),
        (lambda regions: regions[0].update(helpers=[["term", "2"]]), "a helper is no rule"),
        (lambda regions: regions[0].update(components=["h"]), "other components"),
        (lambda regions: regions[0].update(bases=[[ZERO]]), "outside the spans"),
    ],
)
def test_regions_have_to_divide_the_unseen(change, reason):
    model = bits({"g": COIN, "h": COIN}, reward=["g", "h", COIN])
    document = certificate(model, "", "local")
    assert recheck(model, document).status == "accepted"
    change(document["evidence"]["regions"])
    assert_refused(model, document, reason)


def history(forecast, *steps, y=0):
    moves = [{"action": a, "reward": r, "state": {"y": seen}} for a, r, seen in steps]
    return {"start": {"y": y}, "steps": moves, "forecast": forecast}


# Keeping y is Markov: it takes the action's value, and 1 is on offer only while it is 0.
MARKOV = bits(
    {"g": COIN, "h": COIN, "y": "action"},
    actions=[0, 1],
    available="action + y < 2",
    reward="g * (1 + y) + 4 * h",
)
PAYS_1 = {"reward": "1"}
FALSE_WITNESSES = [
    ("forecast alike", 0, PAYS_1, [history("1/4"), history("1/4", (0, "0", 0))]),
    ("forecast alike", 1, {"available": True}, [history("1")]),
    ("not the model's", 0, PAYS_1, [history("1/4"), history("1/3", (0, "0", 0))]),
    ("one abstract state", 0, PAYS_1, [history("1/4"), history("0", y=1)]),
    ("one abstract state", 0, PAYS_1, []),
    ("cannot happen", 0, PAYS_1, [history("1/4"), history("1/4", (0, "7", 0))]),
    ("cannot happen", 0, PAYS_1, [history("1/4"), history("1/4", (1, "0", 0))]),
    ("not always on offer", 0, PAYS_1, [history("0", y=1), history("0", (1, "0", 1), y=1)]),
    ("not always on offer", 1, PAYS_1, [history("0", y=1)]),
    ("has no action", -1, PAYS_1, [history("1/4")]),
    ("no known kind", 0, {"available": True, **PAYS_1}, [history("1/4")]),
    ("no exact number", 0, PAYS_1, [history(0.25)]),
    ("shows other components", 0, PAYS_1, [history("1/4") | {"start": {"y": 0, "g": 1}}]),
]


@pytest.mark.parametrize(("reason", "action", "event", "histories"), FALSE_WITNESSES)
def test_a_false_witness_is_refused(reason, action, event, histories):
    parts = {"action": action, "event": event, "histories": histories}
    assert_refused(MARKOV, forged(MARKOV, "y", kind="witness", **parts), reason)


def test_an_impossible_past_is_refused_even_where_the_forecast_ignores_it():
    model = bits({"g": COIN, "h": "h", "y": "h"}, reward="g")
    steps = [("act", "0", 1), ("act", "0", 0)]
    parts = {"action": "act", "event": PAYS_1, "histories": [history("1/2", *steps)]}
    assert_refused(model, forged(model, "y", kind="witness", **parts), "cannot happen")


DRAW = {"operator": "bernoulli", "of": [{"value": {"exact": "1/2"}}]}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda c: c.update(markov="refuted"), "not of the kind its claim needs"),
        (lambda c: c.pop("evidence"), "damaged"),
        (lambda c: c["evidence"].update(kind="trust me"), "damaged"),
        (lambda c: c["evidence"]["table"][0].pop(), "its table is not"),
        (lambda c: c["evidence"].update(states=[[0.0, 0]]), "is not a value"),
        (lambda c: c["abstraction"].update(keep=["gone"]), "does not fit the model"),
        (lambda c: c["abstraction"].update(keep=["x"], expressions={"x": DRAW}), "may not draw"),
    ],
)
def test_a_damaged_certificate_is_refused(change, reason):
    model = case("one-time-pad")
    document = certificate(model, "nothing", "complete")
    change(document)
    assert_refused(model, document, reason)
