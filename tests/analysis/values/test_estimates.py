import contextlib
from dataclasses import replace
from fractions import Fraction

import pytest

from absel_verify import build_model
from absel_verify.analysis.values.estimates import _interval, estimate_values
from absel_verify.core.budget import Budget
from absel_verify.model.spec.candidates import read_candidates
from absel_verify.simulation.compiled import CompiledSampler
from absel_verify.solvers.sampled.episodes import RunsTooShort, returns, with_distinct_actions
from support.hidden_mdps import CRITERIA, random_hidden_mdp


def uniform_returns(model, count, seed):
    def scorer(states, rng):
        return rng.random((len(states), len(model.actions)))

    return returns(CompiledSampler(model), scorer, count, seed, Budget())


def coverage(criterion, played=lambda hidden: hidden):
    """Of intervals for uniform play, the share that hold its exact value."""
    covered = []
    for seed in range(7 if criterion == "average" else 30):
        hidden = random_hidden_mdp(seed, criterion, masks=True)
        exact = hidden.value(hidden.uniform)
        with contextlib.suppress(RunsTooShort):
            low, high = _interval(uniform_returns(played(hidden).model(), 200, seed))
            covered.append(low - 1e-9 <= exact <= high + 1e-9)
    assert len(covered) >= 6
    return sum(covered) / len(covered)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_intervals_cover_the_exact_value(criterion, monkeypatch):
    monkeypatch.setattr("absel_verify.solvers.sampled.episodes.MOST_TOTAL_STEPS", 500)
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
    with pytest.raises(RunsTooShort):
        uniform_returns(model, 2, 0)


def guessing(reward, **more):
    """Ten steps of guessing a number from 0 to 3."""
    components = {
        "target": {"values": "range(4)", "start": "uniform(range(4))", "next": "uniform(range(4))"},
        "noise": {"values": [0, 1], "start": "bernoulli(1/2)", "next": "bernoulli(1/2)"},
    }
    return build_model(actions="range(4)", components=components, reward=reward, horizon=10, **more)


def estimated(model, *abstractions, work=1e9, **options):
    model, found = read_candidates(model, abstractions=abstractions)
    return estimate_values(model, found, Budget(work=work), effort=0.1, **options)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e9])
def test_the_search_finds_what_each_abstraction_loses(unit):
    found = estimated(guessing(f"{unit} * (action == target)"), "target", "target // 2", "noise")
    assert found.optimal.beats_random_play
    assert 9.999 * unit < found.optimal.interval[0] <= 10 * unit <= found.optimal.interval[1]
    for estimate, loss in zip(found.abstractions, [0, 5, 7.5], strict=True):
        assert [end / unit for end in estimate.search_loss] == pytest.approx([loss, loss], abs=0.15)


@pytest.mark.parametrize("reward", ["target", "action == 2"])
def test_a_search_that_does_no_better_than_blind_play_says_so(reward):
    found = estimated(guessing(reward), "noise")
    assert not found.optimal.beats_random_play and not found.abstractions[0].beats_random_play


def test_one_seed_gives_one_estimate():
    model = guessing("action == target")
    assert estimated(model, "noise") == estimated(model, "noise")


def test_without_effort_there_is_no_estimate():
    assert estimated(guessing("target"), "noise", work=0)[:2] == (None, [None])


def test_actions_that_do_the_same_are_searched_as_one_but_played_at_random_as_many():
    components = {"x": {"values": [0, 1], "start": "bernoulli(1/2)", "next": "bernoulli(1/2)"}}
    reward = "action == 3 if x else action in [7, 8]"
    model = build_model(actions="range(30)", components=components, reward=reward, horizon=10)
    distinct, copies = with_distinct_actions(model, Budget())
    assert (distinct.actions, copies) == ((0, 3, 7), [27, 1, 2])
    best = estimated(model, "x").optimal
    assert (*best.random_play, *best.interval) == pytest.approx((0.5, 0.5, 10, 10), abs=0.06)


def slow(next_warm, values="[0, 1]", start=0, reward="50 * warm", **more):
    components = {
        "warm": {"values": values, "start": start, "next": next_warm},
        "bit": {"count": 3, "values": [0, 1], "start": 0, "next": "bernoulli(0.2 + action / 2)"},
    }
    return build_model(actions=[0, 1], components=components, reward=[reward, "sum(bit)"], **more)


RARELY = "bernoulli(1e-7)"


@pytest.mark.parametrize(
    "model",
    [
        lambda: slow("warm or bernoulli(0.00001)"),
        lambda: slow(f"warm or {RARELY}", start="bernoulli(1/2)"),
        lambda: slow(f"1 - warm if {RARELY} else warm", reward="1000000 + warm"),
        lambda: slow(f"2 if {RARELY} else warm", "range(3)", start=1),
        lambda: slow(f"37 if warm == 37 or {RARELY} else 0", "range(99)", reward="warm == 37"),
        lambda: slow("min(warm + 1, 2999)", "range(3000)", reward="warm == 2999"),
        lambda: slow("(warm + 1) % 3000", "range(3000)", reward="100 * (warm > 2900)"),
        lambda: slow(f"warm or {RARELY}", reward="50 * next(warm) - sum(bit)", terminal="warm"),
    ],
)
def test_runs_that_are_too_short_for_the_long_run_give_no_estimate(model):
    with pytest.raises(RunsTooShort):
        uniform_returns(model(), 200, 0)


@pytest.mark.parametrize(
    ("model", "exact"),
    [
        (lambda: slow("1 - warm if bernoulli(0.1) else warm"), 25),
        (lambda: slow("(warm + 1) % 7", "range(7)", reward="7 * (warm == 0)"), 1),
        (lambda: slow("warm", start="bernoulli(1/5)"), 10),
    ],
)
def test_runs_that_settle_give_one(model, exact):
    returned = uniform_returns(model(), 200, 0)
    assert returned.mean() == pytest.approx(exact + 1.35, abs=3 * returned.std() / 200**0.5)


def test_a_missing_estimate_has_its_reason():
    found = estimated(slow("warm or bernoulli(0.00001)"), "warm")
    assert (found.optimal, found.abstractions) == (None, [None])
    assert "depends on where a run began" in found.obstacle


def test_the_loss_covers_that_of_the_best_policy_and_not_that_of_the_search():
    model = guessing("action == target")
    [found] = estimated(model, "target // 2", ceiling=11).abstractions
    assert found.loss == (0, 11 - found.value[0]) and found.loss[1] > 5
    assert estimated(model, "target // 2").abstractions[0].loss == (0, None)


def test_a_policy_that_learns_from_the_available_actions_puts_no_limit_on_the_loss():
    model = guessing("action > 0", available="action == 0 or action == target")
    assert estimated(model, "noise", ceiling=11).abstractions[0].loss == (0, None)
