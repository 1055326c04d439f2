from dataclasses import replace
from fractions import Fraction

import pytest

from absel_verify import build_model, load
from absel_verify.analysis.values.approximations import before_estimates
from absel_verify.analysis.values.estimates import _interval, estimate_values
from absel_verify.core.budget import Budget
from absel_verify.core.results import plain
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.spec.candidates import read_candidates
from absel_verify.report.wording.estimate_text import estimate_blocks, estimated_loss
from absel_verify.simulation.compiled import CompiledSampler
from absel_verify.solvers.sampled.actions import with_distinct_actions
from absel_verify.solvers.sampled.episodes import EndlessEpisodes, returns
from support.hidden_mdps import CRITERIA, random_hidden_mdp


def uniform_returns(model, count, seed):
    def scorer(states, rng):
        return rng.random((len(states), len(model.actions)))

    return returns(CompiledSampler(model), scorer, count, seed, Budget())


def coverage(criterion, played=lambda hidden: hidden):
    """Of intervals for uniform play, the share that hold its exact value."""
    covered = []
    for seed in range(8 if criterion == "average" else 30):
        hidden = random_hidden_mdp(seed, criterion, masks=True)
        if abs(exact := hidden.value(hidden.uniform)) < 1e9:
            low, high = _interval(uniform_returns(played(hidden).model(), 200, seed))
            covered.append(low - 1e-9 <= exact <= high + 1e-9)
    return sum(covered) / len(covered)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_intervals_cover_the_exact_value(criterion):
    assert coverage(criterion) >= 0.85


def test_they_do_not_cover_it_with_a_slightly_wrong_discount():
    def wrong(hidden):
        return replace(hidden, discount=hidden.discount * Fraction(9, 10))

    assert coverage("discounted", wrong) < 0.5


def test_stopping_at_random_leaves_the_discounted_tail_in():
    model = build_model(components={"x": {"values": [0], "start": 0}}, reward=1, discount=0.9)
    low, high = _interval(uniform_returns(model, 2000, 0))
    assert 9.9 < low < 10 < high < 10.1


def test_a_total_that_keeps_growing_gets_no_estimate():
    model = build_model(components={"x": {"values": [0], "start": 0}}, reward=1, terminal="x == 1")
    with pytest.raises(EndlessEpisodes):
        uniform_returns(model, 2, 0)


def guessing(reward):
    """Ten steps of guessing a number from 0 to 3."""
    components = {
        "target": {"values": "range(4)", "start": "uniform(range(4))", "next": "uniform(range(4))"},
        "noise": {"values": [0, 1], "start": "bernoulli(1/2)", "next": "bernoulli(1/2)"},
    }
    return build_model(actions="range(4)", components=components, reward=reward, horizon=10)


def estimated(model, *abstractions, seconds=1e6):
    model, found = read_candidates(model, abstractions=abstractions)
    return estimate_values(model, found, Budget(seconds), effort=0.1)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e9])
def test_the_search_finds_what_each_abstraction_loses(unit):
    found = estimated(guessing(f"{unit} * (action == target)"), "target", "target // 2", "noise")
    assert found.optimal.beats_random_play
    assert 9.999 * unit < found.optimal.interval[0] <= 10 * unit <= found.optimal.interval[1]
    for estimate, loss in zip(found.abstractions, [0, 5, 7.5], strict=True):
        assert [end / unit for end in estimate.loss] == pytest.approx([loss, loss], abs=0.15)


@pytest.mark.parametrize("reward", ["target", "action == 2"])
def test_a_search_that_does_no_better_than_blind_play_says_so(reward):
    found = estimated(guessing(reward), "noise")
    result = {"estimate": plain(found.abstractions[0])}
    document = {"optimal_estimate": plain(found.optimal), "abstractions": [result]}
    assert estimated_loss(result) == "not known"
    assert "hardly beats random play" in estimate_blocks(document)[1].text


def test_one_seed_gives_one_estimate():
    model = guessing("action == target")
    assert estimated(model, "noise") == estimated(model, "noise")


def test_without_time_there_is_no_estimate():
    assert estimated(guessing("target"), "noise", seconds=0) == (None, [None])


def test_actions_that_do_the_same_are_searched_as_one_but_played_at_random_as_many():
    components = {"x": {"values": [0, 1], "start": "bernoulli(1/2)", "next": "bernoulli(1/2)"}}
    reward = "action == 3 if x else action in [7, 8]"
    model = build_model(actions="range(30)", components=components, reward=reward, horizon=10)
    distinct, copies = with_distinct_actions(model, Budget())
    assert (distinct.actions, copies) == ((0, 3, 7), [27, 1, 2])
    best = estimated(model, "x").optimal
    assert (*best.random_play, *best.interval) == pytest.approx((0.5, 0.5, 10, 10), abs=0.06)


def test_a_vast_model_gets_an_estimate_which_passes_no_gate(cli, monkeypatch):
    monkeypatch.setattr("absel_verify.analysis.values.estimates._MOST_EFFORT", 0.05)
    monkeypatch.setattr(
        "absel_verify.solvers.factored.linear_ceiling.linear_ceiling", lambda *_: 800.0
    )
    options = "--drop", "up_3", "--max-loss", "99%", "--timeout", 1000, "--json"
    run = cli("check", "ring", "--set", "n=40", *options)
    [found] = run.json["abstractions"]
    assert 0 < found["estimate"]["value"][0] < found["estimate"]["value"][1] < 800
    assert (found["value"], found["value_range"]) == (None, [None, 800])
    assert (run.json["optimal_value"], run.json["optimal_range"]) == (None, [None, 800])
    assert run.json["optimal_estimate"]["confidence"] == 0.95
    assert run.status == 3


@pytest.mark.parametrize(
    ("machines", "timeout", "seconds"), [(40, 50, 50), (40, 80, 50), (40, 400, 200), (20, 400, 400)]
)
def test_a_long_timeout_keeps_time_for_estimates_on_a_vast_model(machines, timeout, seconds):
    structure = DependencyGraph(load("ring", constants={"n": machines}))
    left = before_estimates(structure, Budget(timeout), timeout).seconds_left
    assert left == pytest.approx(seconds, abs=10)
