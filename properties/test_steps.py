"""Each cheap step by itself against the complete decision: it may pass on, but never contradict."""

from collections import Counter

import pytest
from hypothesis import given, settings

from absel_verify.core.budget import Budget
from absel_verify.core.results import plain
from absel_verify.markov import invariant
from absel_verify.markov.procedure import Decider, Decision
from absel_verify.markov.search.belief_filter import FactoredBelief
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.graph.partition import ObservationPartition
from absel_verify.model.spec.abstractions import abstraction_of
from properties.oracle import replay_witness
from properties.test_certificates import cases
from support.methods import run_method


def decided(model, keep, step):
    decider, decision = Decider(model), Decision(abstraction_of(model, keep))
    if (
        step in ("graph", "complete")
        or ObservationPartition(decider.structure, decision.abstraction).hidden
    ):
        run_method(step, decider, decision)
    return decider, decision


def held_against_the_complete_decision(step, examples):
    """How often the step gave each verdict, by what the truth is."""
    counts = Counter()

    @settings(max_examples=examples, phases=["generate"], report_multiple_bugs=False)
    @given(cases())
    def agrees(case):
        decider, decision = decided(*case, step)
        truth = decided(*case, "complete")[1]
        assert decision.verdict in ("unknown", truth.verdict), "another verdict"
        if decision.verdict == "refuted":
            replay_witness(*case, plain(decision.evidence))
            assert (
                not decision.evidence.shortest or decision.evidence.length == truth.evidence.length
            )
        elif decision.verdict == "proved":
            assert decider.bisimulation(decision, Budget()) == truth.evidence.bisimulation, (
                "another kind of proof"
            )
        counts[decision.verdict.value, truth.verdict.value] += 1

    agrees()
    return counts


@pytest.mark.parametrize("step", ["graph", "local", "invariant"])
def test_no_proof_is_wrong(step):
    counts = held_against_the_complete_decision(step, 300)
    assert min(counts["proved", "proved"], counts["unknown", "refuted"]) >= 15, counts


def test_every_witness_replays_and_the_search_misses_few():
    counts = held_against_the_complete_decision("search", 300)
    assert counts["refuted", "refuted"] >= max(15, 10 * counts["unknown", "refuted"]), counts


@pytest.mark.parametrize(
    ("step", "owner", "name", "bug"),
    [
        ("graph", DependencyGraph, "_starts_so", lambda self, name: True),
        (
            "local",
            ObservationPartition,
            "groups",
            property(lambda self, all=ObservationPartition.groups.func: all(self)[:1]),
        ),
        ("invariant", invariant, "find_violation", lambda *arguments: None),
        ("search", FactoredBelief, "observe", lambda *arguments: None),
    ],
    ids=["noise may start anyhow", "one group is enough", "nothing clashes", "no evidence counts"],
)
def test_a_planted_bug_is_caught(monkeypatch, step, owner, name, bug):
    monkeypatch.setattr(owner, name, bug)
    sooner = {"search": "states other predictions|", "local": "another kind of proof|"}
    failure = sooner.get(step, "") + "another verdict"
    with pytest.raises(AssertionError, match=failure):
        held_against_the_complete_decision(step, 3000)
