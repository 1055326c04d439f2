"""A model with an end or a horizon is judged by its own criterion."""

import functools

import numpy as np
import pytest

from absel_verify import check, load, regress
from absel_verify.learners.checks.behaviour.black_box import black_box_group
from absel_verify.learners.checks.harness.groups import Settings
from absel_verify.learners.checks.user_model import UserModel
from absel_verify.learners.interface import Interface
from absel_verify.learners.world import World
from support import plain_learners as plain
from support import textbook_learners as textbook

CLIFF = "gym:CliffWalking-v1"
RACE = {
    "actions": ["walk", "jump"],
    "components": {
        "x": {
            "values": "range(4)",
            "start": 0,
            "next": "min(3, x + 1 + (action == jump) * bernoulli(1/2))",
        },
        "wind": {"values": [0, 1], "start": 0, "next": "bernoulli(1/2)"},
    },
    "reward": "-1 - (action == jump) * wind",
    "terminal": "x == 3",
    "abstractions": {"both": ["x", "wind"], "place": ["x"]},
}


class Stubborn:
    def __init__(self, n_states, n_actions, rng):
        self.time = 0

    def act(self, state):
        return 0

    def observe(self, state, action, reward, next_state):
        self.time += 1


class Dawdler(Stubborn):
    """On the cliff it goes up and left, so it never falls and never arrives."""

    def act(self, state):
        return 3 * (self.time % 2)

    def observe(self, state, action, reward, next_state, terminated):
        self.time += 1


class Minimiser(plain.Q):
    def observe(self, state, action, reward, next_state):
        super().observe(state, action, 1 - reward, next_state)


@functools.cache
def own(source):
    return UserModel(load(source), [], 1)


def judged(factory, model, steps=None):
    learner = textbook.in_this_process(factory)
    group = black_box_group(learner, model.tasks(learner.interface, by_episode=True))
    return group.find(Settings(seeds=1, steps=steps)).checks[0]


def test_one_action_for_ever_fails_on_the_cliff():
    found = judged(Stubborn, own(CLIFF), 2**14)
    assert found.status == "failed"
    assert "only action 0: most of its episodes never end" in found.detail


def test_never_arriving_fails_though_it_loses_less_than_random_play():
    assert judged(Dawdler, own(CLIFF)).status == "failed"


def test_one_action_for_ever_fails_under_a_horizon_too():
    model = UserModel(load(CLIFF, constants={"horizon": 50}), [], 1)
    assert "no better than playing action" in judged(Stubborn, model, 2**14).detail


@pytest.mark.parametrize("name", textbook.CONSTANT)
def test_sound_learners_pass_on_the_cliff(name):
    assert judged(textbook.CONSTANT[name], own(CLIFF)).status == "passed"


def test_a_learner_that_is_worse_than_random_play_fails():
    found = judged(functools.partial(Minimiser, epsilon=lambda n: 0.05), own("inventory"), 2**15)
    assert found.status == "failed"
    assert "worse than random play" in found.detail


@pytest.mark.parametrize("more", [{}, {"discount": 0.5}, {"horizon": 2}])
def test_the_optimum_is_that_of_the_models_criterion(more):
    result = regress("optimal", model=RACE | more, seeds=1)
    episodes = result.problem.episodes
    assert episodes.optimal_value == pytest.approx(check(RACE | more).optimal_value)
    assert episodes.criterion == load(RACE | more).criterion
    assert result.curves[0].regret[-1] == 0
    assert [one.status for one in result.checks] == ["passed"]


@pytest.mark.parametrize("shows_ends", [True, False])
def test_summed_gaps_are_the_optimum_less_the_return(shows_ends):
    model = UserModel(load(RACE), [], 1)
    [task] = model.tasks(Interface(terminated=shows_ends), by_episode=True)
    rng, earned, episodes = np.random.default_rng(0), 0.0, 4000
    world, facts = World(task.example, rng, shows_ends=shows_ends), model.facts().episodes
    for _ in range(episodes):
        world.reset()
        over = False
        while not over:
            _, reward, *flags = world.step(int(rng.integers(2)))
            earned, over = earned + 2 * (reward - (not shows_ends)), any(flags)
    assert facts.optimal_value - earned / episodes == pytest.approx(facts.random_loss, abs=0.06)
    assert 2 * world.totals().losses.sum() / episodes == pytest.approx(facts.random_loss, abs=0.03)


def test_an_episode_that_a_trainer_leaves_is_not_free():
    [task] = own(CLIFF).tasks(Interface(terminated=True), by_episode=True)
    world = World(task.example, np.random.default_rng(0))
    world.reset()
    world.step(0)
    assert world.totals().losses.sum() == 0
    world.reset()
    assert world.totals().losses.sum() > task.example.random_loss / 2


def test_a_check_where_random_play_is_optimal_is_vacuous():
    [found] = regress("random", model=RACE | {"reward": "x == 0"}).checks
    assert (found.status, found.cases) == ("vacuous", 0)


def test_a_total_without_bound_is_named_and_passes_nothing():
    loop = {
        "actions": [0, 1],
        "components": {"x": {"values": [0, 1], "start": 0, "next": "action"}},
    }
    result = regress("q-learning", model=loop | {"reward": 1, "terminal": "x == 1"})
    assert [found.status for found in result.checks] == ["skipped"]
    assert "Set a horizon" in result.unmet_premises[0]


def test_a_selector_gets_the_models_candidates():
    given = []

    def selector(n_states, n_actions, rng, candidates):
        given.append(
            (n_states, [len(row) for row in candidates], [len(set(r)) for r in candidates])
        )
        return Stubborn(n_states, n_actions, rng)

    judged(selector, UserModel(load(RACE), [], 1), 100)
    assert given[-1] == (6, [6, 6], [6, 4])


def test_an_abstraction_may_remember():
    result = regress("q-learning", model=RACE, candidates=["x,wind,prev(action)"], seeds=1)
    assert [found.status for found in result.checks] == ["passed"]


def test_a_baseline_of_episodes_fails_a_worse_learner(tmp_path):
    regress("q-learning", model=RACE, steps=2000, save_baseline=tmp_path / "base.json")
    for learner, status in (("q-learning", "passed"), ("random", "failed")):
        result = regress(learner, model=RACE, steps=2000, baseline=tmp_path / "base.json")
        assert result.checks[-1].status == status


def test_a_baseline_that_was_saved_without_episodes_still_serves(tmp_path):
    regress("ucrl2", model=RACE, steps=2000, seeds=10, save_baseline=tmp_path / "base.json")
    result = regress("random", model=RACE, steps=2000, baseline=tmp_path / "base.json")
    assert result.checks[-1].cases == 20
