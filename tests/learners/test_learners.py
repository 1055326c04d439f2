"""The learners, and the exact quantities that they are held to."""

import math

import numpy as np
import pytest
from scipy import special

from absel_verify import InputError, build_model
from absel_verify.learners import (
    OptimalPlay,
    PosteriorSampling,
    Problem,
    QLearning,
    UcbMs,
    Ucrl2,
    kernels,
    last_observations,
    long_run,
    of_history,
    of_observation,
    problem_and_models,
    problem_of,
    run,
)
from absel_verify.learners.checks.harness import problems
from absel_verify.learners.checks.regret import bounds
from absel_verify.learners.checks.regret.premises import truth_of
from absel_verify.learners.history_product import lift

RIVER = problems.river_swim()


@pytest.mark.parametrize(
    ("problem", "gain", "diameter"),
    [
        (problems.alternate(), 0.7, 1),
        (problems.two_bits(), 0.7, 190 / 81),
        (problems.long_climb(), 2 / 3, 50),
    ],
    ids=lambda case: getattr(case, "name", ""),
)
def test_gain_and_diameter(problem, gain, diameter):
    best = long_run(problem)
    assert (best.gain, best.diameter) == pytest.approx((gain, diameter))


def test_bias_span_and_gaps_worked_out_on_paper():
    best = long_run(problems.alternate())
    # Taking turns earns 0.9 and then 0.5, so the first state is ahead by half their difference.
    assert best.bias[0] - best.bias[1] == pytest.approx(0.2)
    assert best.span == pytest.approx(0.2)
    assert best.gaps == pytest.approx(np.array([[0, 0.6], [0.6, 0]]))
    assert best.random_loss == pytest.approx(0.3)


def test_rewards_outside_the_unit_range_are_rescaled_and_reported_in_their_own_units():
    unit = problems.alternate()
    wide = Problem.from_arrays([[[0, 1], [1, 0]]] * 2, 100 * unit.mean_rewards - 30)
    assert long_run(wide).gain == pytest.approx(40)
    assert run(OptimalPlay(wide), wide, 100_000).reward[-1] == pytest.approx(4e6, rel=0.01)


def test_a_trap_makes_the_diameter_infinite():
    trap = Problem.from_arrays([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 0], [0, 0]])
    assert long_run(trap).diameter == math.inf
    assert "not communicating" in truth_of(trap).unmet()


LEARNERS = {
    "ucrl2": lambda: Ucrl2(6, 2),
    "ucb-ms": lambda: UcbMs([last_observations(n) for n in range(3)], RIVER),
    "ucb-ms-kl": lambda: UcbMs([last_observations(n) for n in range(3)], RIVER, sets="kl"),
    "posterior": lambda: PosteriorSampling(6, 2, 1),
    "optimal": lambda: OptimalPlay(RIVER),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_the_compiled_loop_makes_the_moves_of_act_and_observe(name):
    fast, slow = (run(LEARNERS[name](), RIVER, 8000, seed=3, compiled=c) for c in (True, False))
    assert fast == slow
    assert fast.reward != run(LEARNERS[name](), RIVER, 8000, seed=4).reward


def test_with_one_model_ucb_ms_is_ucrl2():
    one, other = UcbMs([of_observation(range(6))], n_actions=2), Ucrl2(6, 2)
    assert run(one, RIVER, 10**6) == run(other, RIVER, 10**6)
    assert one.episodes == other.episodes


@pytest.mark.parametrize("mean", [0, 1e-6, 0.3, 0.999, 1])
@pytest.mark.parametrize("divergence", [1e-8, 1e-3, 0.5, 12])
def test_a_kl_interval_is_never_too_short_and_hardly_too_long(mean, divergence):
    def kl(q):
        return special.rel_entr(mean, q) + special.rel_entr(1 - mean, 1 - q)

    end = kernels.highest_mean(float(mean), float(divergence))
    assert end > 1 - 1e-9 or kl(end) >= divergence * (1 - 1e-6)
    assert kl(mean + 0.999 * (end - mean)) <= divergence


def test_the_tighter_sets_cut_regret_and_need_no_diameter():
    models = [last_observations(0), last_observations(1)]
    paper = run(UcbMs(models, RIVER, diameter=long_run(RIVER).diameter), RIVER, 10**6)
    assert 20 * run(UcbMs(models, RIVER, sets="kl"), RIVER, 10**6).regret[-1] < paper.regret[-1]


def test_a_model_that_over_promises_goes_and_alone_it_loses():
    problem = problems.alternate()
    learner = UcbMs(problems.full_and_blind(), problem, diameter=1)
    assert run(learner, problem, 10**6).regret[-1] < 10**4
    assert [episode.model for episode in learner.episodes if episode.eliminated] == [1]
    alone = run(Ucrl2(1, 2), problem.seen_through([0, 0]), 10**6)
    assert alone.regret[-1] == pytest.approx(0.6e6, rel=0.02)


@pytest.mark.parametrize(("doubling", "loss"), [("poster", 2 / 3 - 0.55), ("patient", 0)])
def test_only_the_posters_doubling_sticks_on_the_long_climb(doubling, loss):
    problem = problems.long_climb(0.55)
    played = run(UcbMs(problems.full_and_blind(), problem, doubling=doubling), problem, 10**8)
    late = (played.regret[-1] - played.regret[-3]) / (played.times[-1] - played.times[-3])
    assert late == pytest.approx(loss, abs=0.02)


def test_a_function_of_the_history_is_the_same_model_as_the_window_that_it_reads():
    problem, pairs = problems.two_bits(), [(0, 0), (0, 1), (1, 0), (1, 1)]

    def last_two(history):
        return history[max(0, len(history) - 4)], history[-1]

    def regret(window):
        models = [last_observations(0), of_history(last_two, window=window, states=pairs)]
        return run(UcbMs(models, n_actions=2, diameter=3), problem, 60_000).regret[-1]

    assert regret(None) < 0.5 * 60_000 * long_run(problem).random_loss
    assert regret(2) == pytest.approx(regret(None), rel=0.5)


def test_nested_models_have_the_effective_size_of_the_finest():
    nested = lift(problems.two_bits(), problems.windows())
    assert (nested.sizes, nested.effective_size) == ([1, 2, 4, 8], 8)
    assert [induced is not None for induced in nested.induced] == [False, False, True, True]


def test_only_reachable_states_are_listed():
    flip = {"values": [0, 1, 2], "start": 0, "next": "action"}
    assert problem_of(build_model(actions=[0, 1], components={"x": flip}, reward="x")).n_states == 2


def test_dropping_relevant_fresh_noise_is_not_markov_given_the_whole_history():
    coin = {"values": [0, 1], "start": "bernoulli(1/2)", "next": "bernoulli(1/2)"}
    model = build_model(actions=[0, 1], components={"coin": coin}, reward="action == coin")
    assert "no bisimulation is in the set" in truth_of(*problem_and_models(model, [[]])).unmet()
    assert truth_of(*problem_and_models(model, [[], ["coin"]])).unmet() is None


def test_a_bound_says_something_from_where_it_crosses_random_play():
    assert bounds.ucrl2_bound(1e6, 2, 2, 1, 0.05) == pytest.approx(68 * (2e6 * 16.81124) ** 0.5)
    assert bounds.vacuous_until(lambda steps: 30 * steps**0.5, 0.3) == pytest.approx(1e4)
    assert bounds.vacuous_until(lambda steps: steps, 0.3) == math.inf


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: Ucrl2(2, 2).observe(0, 0, 7.0, 1), "reward_range"),
        (lambda: Ucrl2(2, 2).act(2), "States run from 0 to 1"),
        (lambda: QLearning(2, 2, 0).observe(0, 5, 0.0, 1), "Actions run from 0 to 1"),
        (lambda: run(Ucrl2(2, 2), RIVER, 10), "6 observations"),
        (lambda: run(QLearning(6, 1, 0), RIVER, 10), "2 actions"),
        (lambda: UcbMs([last_observations(2)], n_actions=2), "states .* are not known"),
        (lambda: Ucrl2(2, 2, sets="bernstein"), "paper or kl"),
        (lambda: UcbMs(problems.windows(), RIVER, sets="kl", doubling="poster"), "no diameter"),
        (lambda: Problem.from_arrays([[[0.5]]], [[0]]), "not a probability distribution"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse()
