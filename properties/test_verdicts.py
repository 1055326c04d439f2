"""`check` against a brute-force walk over histories."""

import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absel_verify import build_model, check
from absel_verify.core.results import plain
from absel_verify.markov.complete import belief_basis as complete
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.strategies import abstractions, models
from properties.oracle import Oracle, replay_witness


@st.composite
def cases(draw, kinds=("subset", "subset", "expression", "context")):
    model = draw(models(min_components=2))
    return model, draw(abstractions(model, kinds=kinds))


def verdict(model, keep):
    return check(model, keep, verdict_only=True).abstractions[0]


def held_against_brute_force(examples, phases=None):
    kinds = Counter()

    @settings(max_examples=examples, phases=phases or settings().phases, report_multiple_bugs=False)
    @given(cases())
    def agrees(case):
        result, oracle = verdict(*case), Oracle(*case)
        shortest, tried = oracle.shortest_mismatch(max_beliefs=60)
        if result.markov == "refuted":
            replay_witness(*case, plain(result.witness))
            assert shortest == result.witness.length or result.witness.length > tried
        else:
            assert result.markov == "proved" and shortest is None, "a wrong proof"
        assert result.bisimulation == oracle.is_bisimulation()
        kinds[result.markov, result.bisimulation] += 1

    agrees()
    return kinds


def test_verdicts_agree_with_brute_force():
    kinds = held_against_brute_force(350)
    for kind in (("proved", True), ("proved", False), ("refuted", False)):
        assert kinds[kind] >= kinds.total() / 10, kinds


@pytest.mark.parametrize(
    ("owner", "name", "bug"),
    [
        (DependencyGraph, "_starts_so", lambda self, name: True),
        (complete._BasisSearch, "_visit", lambda self, vector, trace: None),
    ],
    ids=["noise may start anyhow", "no history is walked"],
)
def test_brute_force_catches_a_planted_bug(monkeypatch, owner, name, bug):
    monkeypatch.setattr(owner, name, bug)
    with pytest.raises(AssertionError, match="a wrong proof"):
        held_against_brute_force(3_000, phases=["generate"])


def renamed(data):
    if isinstance(data, dict):
        return {renamed(key): renamed(item) for key, item in data.items()}
    if isinstance(data, list):
        return list(map(renamed, data))
    if isinstance(data, str):
        return re.sub(r"\bx(\d)", lambda digit: f"größe_{9 - int(digit[1])}", data)
    return data


@settings(max_examples=120)
@given(cases(), st.randoms(use_true_random=False))
def test_names_order_and_empty_components_change_no_verdict(case, rng):
    model, keep = case
    description, expected = model.description, verdict(model, keep)
    shuffled = rng.sample(list(description["components"].items()), len(model.components))
    reordered = {name: part | {"values": part["values"][::-1]} for name, part in shuffled}
    empty = {"values": [0, 1, 2], "start": "x0", "next": "(clock + x1 + next(x0)) % 3"}
    for variant, its_keep in (
        (renamed(description), renamed(keep)),
        (description | {"components": reordered}, keep),
        (description | {"components": {"clock": empty, **description["components"]}}, keep),
    ):
        result = verdict(build_model(**variant), its_keep)
        assert (result.markov, result.bisimulation) == (expected.markov, expected.bisimulation)
        if result.witness:
            assert result.witness.length == expected.witness.length


@settings(max_examples=100)
@given(cases(kinds=("subset",)))
def test_what_is_named_to_mend_does_mend(case):
    model, keep = case
    result = check(model, keep).abstractions[0]
    assert (result.mend is not None) == (result.markov == "refuted")
    if result.mend:
        assert Oracle(model, [*keep, *result.mend]).shortest_mismatch(60)[0] is None
