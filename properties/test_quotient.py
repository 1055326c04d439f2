"""The coarsest bisimulation, clusters of flat models and their splits, against brute force."""

import itertools
from collections import Counter, defaultdict
from fractions import Fraction

import pytest
from hypothesis import given, settings

from absel_verify import check, recheck
from absel_verify.core.budget import Budget
from absel_verify.core.results import plain
from absel_verify.markov.procedure import Decider
from absel_verify.markov.quotient import coarsest, signatures
from absel_verify.markov.quotient.cluster_split import cluster_split
from absel_verify.markov.quotient.lumping import prove_lumpable
from absel_verify.model.flat.batch_inference import rows_of
from absel_verify.model.spec.abstractions import abstraction_of
from absel_verify.strategies import models
from properties.oracle import Oracle, replay_witness
from support.flat_models import copied_states


def bisimilar_pairs(model):
    """The greatest fixed point of the definition, over pairs of whole states."""
    oracle = Oracle(model, [])
    states = oracle.reachable()
    related = set(itertools.product(states, repeat=2))

    def behaviour(state):
        chances = defaultdict(int)
        for action in oracle.offers(state):
            for reward, entered, chance in oracle.outcomes(state, action):
                alike = entered and frozenset(s for s in states if (entered, s) in related)
                chances[action, reward, alike] += chance
        return chances

    while True:
        behaviours = {state: behaviour(state) for state in states}
        still = {(one, other) for one, other in related if behaviours[one] == behaviours[other]}
        if still == related:
            return states, related
        related = still


def held_against_the_definition(model):
    """Whether the quotient is neither one block nor all of the states."""
    structure = Decider(model).structure
    columns, blocks = coarsest.coarsest_blocks(structure, Budget())
    labels = dict(zip(rows_of(columns, range(len(blocks))), blocks.tolist(), strict=True))
    states, related = bisimilar_pairs(model)
    label = {s: labels[tuple(s[structure.position[n]] for n in structure.core)] for s in states}
    merged = {(a, b) for a, b in itertools.product(states, repeat=2) if label[a] == label[b]}
    assert merged <= related, "it merges states that differ"
    assert merged >= related, "it parts states that are bisimilar"
    return 1 < len(set(label.values())) < len(blocks)


def without_float_splits(monkeypatch):
    monkeypatch.setattr(coarsest, "_split_in_floats", lambda mdp, blocks, budget: None)


@pytest.mark.parametrize("floats", [True, False], ids=["with distances", "no floats, no hashes"])
def test_the_quotient_is_the_coarsest_bisimulation(monkeypatch, floats):
    monkeypatch.setattr(coarsest, "_ROUNDS_BETWEEN_DISTANCES", 1)
    if not floats:
        without_float_splits(monkeypatch)
        monkeypatch.setattr(signatures, "_TRANSITIONS_A_BATCH", 20)
        monkeypatch.setattr(signatures, "_MIXER", signatures._MIXER * 0)
    proper = Counter()

    @settings(max_examples=80)
    @given(models(min_components=2))
    def holds(model):
        proper["factored"] += held_against_the_definition(model)

    holds()
    proper["flat"] = sum(held_against_the_definition(copied_states(k)[0]) for k in range(70))
    assert min(proper.values()) >= 5, proper


def test_splitting_on_rounding_errors_is_caught(monkeypatch):
    monkeypatch.setattr(coarsest, "_MARGIN", 0)
    with pytest.raises(AssertionError, match="it parts states"):
        for seed in range(300):
            held_against_the_definition(copied_states(seed)[0])


def test_taking_any_two_states_for_twins_is_caught(monkeypatch):
    without_float_splits(monkeypatch)
    monkeypatch.setattr(signatures, "_twins", lambda blocks, *_: blocks.searchsorted(blocks))
    with pytest.raises(AssertionError, match="it merges states"):
        for seed in range(300):
            held_against_the_definition(copied_states(seed)[0])


def lumping_against_brute_force(seeds):
    answers = Counter()
    for model, labels in map(copied_states, seeds):
        proof = prove_lumpable(Decider(model), abstraction_of(model, labels), Budget())
        truth = Oracle(model, labels).is_bisimulation()
        assert truth or proof is None, "a wrong proof"
        assert proof or not truth, "a missed proof"
        answers[truth] += 1
    return answers


def test_clusters_are_proved_exactly_when_they_are_a_bisimulation():
    answers = lumping_against_brute_force(range(150))
    assert min(answers[True], answers[False]) >= 15, answers


def test_ignoring_the_reward_is_caught(monkeypatch):
    def twins(blocks, source, marks, real=signatures._twins):
        return real(blocks, source, [*marks[:2], marks[3]])

    monkeypatch.setattr(signatures, "_twins", twins)
    with pytest.raises(AssertionError, match="a wrong proof"):
        lumping_against_brute_force(range(300))


def test_verdicts_on_flat_models_hold_and_recheck(monkeypatch, tmp_path):
    # No model counts as small, so the methods for large ones decide.
    monkeypatch.setattr(Decider, "is_small", lambda *arguments: False)
    verdicts = Counter()
    for model, labels in map(copied_states, range(60)):
        [result] = check(model, labels, verdict_only=True, certificates=tmp_path).abstractions
        assert recheck(model, result.certificate).status == "accepted"
        if result.witness:
            replay_witness(model, labels, plain(result.witness))
        else:
            assert Oracle(model, labels).shortest_mismatch(60)[0] is None
        verdicts[result.markov] += 1
    assert min(verdicts["proved"], verdicts["refuted"]) >= 5, verdicts


def test_a_split_parts_the_cluster_by_what_its_states_predict():
    splits = 0
    for model, labels in map(copied_states, range(150)):
        labels = labels // 2
        decider, oracle = Decider(model), Oracle(model, labels)
        [decision] = decider.decide([abstraction_of(model, labels)], Budget())
        split = plain(cluster_split(decider, decision, Budget()))
        assert (split is not None) == (decision.verdict == "refuted")
        if split is None:
            continue
        cluster = {s for s in oracle.reachable() if labels[s[0]] == split["cluster"]["label"]}
        leaving = {(state["state"],) for state in split["states"]}
        assert leaving < cluster and 0 < 2 * len(leaving) <= len(cluster) == split["size"]
        ranges = []
        for part, key in ((leaving, "their_range"), (cluster - leaving, "others_range")):
            chances = [oracle.predicted({s: 1}, split["action"], split["event"]) for s in part]
            ranges.append([min(chances), max(chances)])
            assert ranges[-1] == list(map(Fraction, split[key]))
        assert min(ranges)[1] < max(ranges)[0]
        splits += 1
    assert splits >= 50
