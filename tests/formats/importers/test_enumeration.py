"""Environments without a table, held against tables and against models written by hand."""

import random
import threading
from fractions import Fraction

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from hypothesis import given, settings

from absel_verify import InputError, check, from_gymnasium, load, save, to_gymnasium
from absel_verify.formats.importers.gymnasium import (
    cross_checks,
    enumerated,
    enumeration,
    unrolling,
)
from absel_verify.formats.importers.gymnasium.branching import CannotBranch, Draws
from absel_verify.strategies import models
from support.environments import Gridworld, gridworld_by_hand, sticky_lake_by_hand, untabled
from support.imported import behaviour_of, by_features, going_on


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(cross_checks, "_STEPS", 500)


def chances_of(draw):
    draws, found = Draws(), {}
    for value, chance in draws.paths(lambda: draw(draws), 1_000):
        key = str(np.asarray(value).tolist())
        found[key] = found.get(key, 0) + Fraction(int(chance.p), int(chance.q))
    return found


def shuffled(rng):
    rng.shuffle(items := [1, 2, 2])
    return items


def by_subtraction(rng):
    rest = rng.random()
    return next(k for k, p in enumerate([0.2, 0.3, 0.5]) if (rest := rest - p) < 0)


DRAWS = {
    "below": lambda rng: rng.random() < 0.1,
    "reversed": lambda rng: np.float64(0.25) >= rng.random(),
    "twice": lambda rng: ((u := rng.random()) > 0.2) + (u >= 0.7),
    "negated": lambda rng: 1 - 2 * rng.random() <= 0.5,
    "uniform": lambda rng: rng.uniform(-1, 3) > 0,
    "several": lambda rng: rng.random(2) < [0.5, 0.2],
    "cumulative": lambda rng: np.argmax(np.cumsum([1 / 3] * 3) > rng.random()),
    "long sum": lambda rng: np.argmax(np.cumsum([0] + [1 / 300] * 300) > rng.random()) > 0,
    "searchsorted": lambda rng: np.searchsorted([0.1, 0.4], rng.random()),
    "subtraction": by_subtraction,
    "scaled": lambda rng: int(2.5 * rng.random()),
    "integers": lambda rng: rng.integers(3) + rng.integers(1, 2, endpoint=True),
    "array": lambda rng: rng.integers([0, 5], [2, 8]),
    "sized": lambda rng: rng.integers(2, size=(2, 1)),
    "choice": lambda rng: rng.choice(["a", "b", "c"], p=[0.7, 0, 0.3]),
    "rows": lambda rng: rng.choice([[0, 1], [2, 3]]),
    "without": lambda rng: rng.choice(3, 2, replace=False, p=[0.5, 0.3, 0.2]),
    "binomial": lambda rng: rng.binomial(3, 0.2),
    "shuffle": shuffled,
    "permutation": lambda rng: rng.permutation(3),
}


@pytest.mark.parametrize("name", DRAWS)
def test_branching_gives_the_frequencies_of_numpys_own_draws(name):
    chances, rng = chances_of(DRAWS[name]), np.random.default_rng(0)
    drawn = [str(np.asarray(DRAWS[name](rng)).tolist()) for _ in range(3_000)]
    assert sum(chances.values()) == 1 and set(drawn) == chances.keys()
    assert all(abs(drawn.count(k) / 3_000 - p) < 0.04 for k, p in chances.items())
    assert all(3_000 % p.denominator == 0 or name == "without" for p in chances.values())


def test_a_draw_that_is_computed_with_cannot_be_branched():
    with pytest.raises(CannotBranch):
        chances_of(lambda rng: rng.random() ** 2 < 0.5)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalkingSlippery-v1"])
def test_a_toy_task_equals_its_table(name):
    found, table = from_gymnasium(untabled(name)), load(f"gym:{name}")
    assert list(found.components) == ["s"] and not found.estimated
    assert going_on(found) == going_on(table, by_features(table, ["state"]))


def test_a_sticky_lake_equals_the_model_by_hand():
    found = from_gymnasium(wrappers.StickyAction(gymnasium.make("FrozenLake-v1"), 0.25))
    assert list(found.components) == ["row", "column", "last_action"]
    assert going_on(found) == going_on(sticky_lake_by_hand())
    assert check(found, timeout=20, verdict_only=True)["observed"].markov == "refuted"


@pytest.mark.parametrize("most", [10_000, 0])
def test_a_gridworld_equals_the_model_by_hand(monkeypatch, tmp_path, most):
    monkeypatch.setattr(enumerated, "_MOST_TRANSITIONS_AS_RULES", most)
    found, by_hand = from_gymnasium(Gridworld()), gridworld_by_hand()
    names = list(by_hand.components)
    assert list(found.features or found.components) == names
    save(found, path := tmp_path / ("m.yaml" if most else "m.npz"))
    for model in (found, load(path)):
        assert going_on(model, tuple if most else by_features(model, names)) == going_on(by_hand)
    assert found.abstractions["observed"].keep == ("pos_0", "pos_1")
    result = check(found, abstractions=["pos", "pos,has_key"], verdict_only=True)
    assert [one.markov for one in result.abstractions] == ["refuted", "proved"]


@settings(max_examples=6)
@given(models(max_components=2))
def test_a_model_comes_back_from_its_environment(model):
    def state(env):
        return dict(zip(model.components, env._state or [-1] * len(model.components), strict=True))

    found = from_gymnasium(to_gymnasium(model), state=state, discount=model.discount)
    varying = [k for k, name in enumerate(model.components) if name in found.components]
    start, _, steps = going_on(found, lambda state: state[: len(varying)])
    steps = {(state, model.actions[k]): row for (state, k), row in steps.items()}
    assert (start, steps) == going_on(model, lambda state: tuple(state[k] for k in varying))[::2]


class Walk(gymnasium.Env):
    """Four cells, and a prize in the last. `moved` and `began` may change what happens."""

    action_space, observation_space = Discrete(2), Discrete(4)

    def __init__(self, moved=None, began=None, **attributes):
        self.moved, self.began = moved or (lambda env: None), began or (lambda env: None)
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = 0, 0
        self.began(self)
        return self.x, {}

    def step(self, action):
        self.x, self.t = int(min(self.x + action, 3)), self.t + 1
        changes = self.moved(self) or {}
        usual = {"seen": self.x, "reward": int(self.x == 3), "ended": self.x == 3, "cut": False}
        return *(usual | changes).values(), {}


def optimum(model):
    return check(model, "observed").optimal_value


def setting(name, value):
    return lambda env: setattr(env, name, value(env))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Walk(lambda env: {"cut": env.t >= 7}),
        lambda: Walk(lambda env: {"cut": 7 - env.t == 0 and env.x < 3}),
        lambda: Walk(lambda env: {"cut": int(env.t) > 6}),
        lambda: wrappers.TimeLimit(Walk(lambda env: {"cut": env.t > 50}), 7),
        lambda: wrappers.NormalizeReward(wrappers.TimeLimit(Walk(), 7)).env,
        lambda: wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(Walk(), 7)),
    ],
)
def test_a_counter_that_only_truncates_is_the_horizon(make):
    model = from_gymnasium(make())
    assert (list(model.components), model.horizon) == (["x"], 7)
    assert check(model)["observed"].markov == "proved"


@pytest.mark.parametrize(
    ("moved", "best"),
    [
        (lambda env: {"reward": (env.x == 3) * (1 - env.t / 10), "cut": env.t >= 10}, 0.7),
        (lambda env: {"reward": (env.x == 3) * (1 + (env.t == 40)), "cut": env.t >= 50}, 2),
        (lambda env: {"reward": (env.x == 3) * (1 + (env.t > 4))}, 2),
        (lambda env: {"reward": (env.x == 3) - 5 * (env.t >= 3), "cut": env.t >= 3}, -4),
        (lambda env: {"reward": np.exp(env.t * 0.0) * (env.x == 3) * env.t, "cut": env.t > 5}, 6),
    ],
)
def test_a_counter_that_the_reward_reads_is_in_the_state(moved, best):
    model = from_gymnasium(Walk(moved))
    result = check(model, abstractions=["x", "x,t"])
    assert [one.markov for one in result.abstractions] == ["refuted", "proved"]
    assert result.optimal_value == pytest.approx(best)


def test_an_observation_may_show_the_time():
    model = from_gymnasium(Walk(lambda env: {"seen": (env.x, env.t % 2), "cut": env.t >= 5}))
    assert list(model.components)[:2] == ["x", "t"] and "obs_1" not in model.components
    assert check(model, verdict_only=True)["observed"].markov == "refuted"


def test_a_limit_inside_a_wrapper_that_repeats_counts_the_inner_steps():
    assert optimum(from_gymnasium(wrappers.RepeatAction(wrappers.TimeLimit(Walk(), 2), 2))) == 0


def test_an_endless_walk_ends_at_its_time_limit(monkeypatch):
    monkeypatch.setattr(enumeration, "MAX_STATES", 50)
    env = Walk(lambda env: setattr(env, "far", env.far + env.x), setting("far", lambda env: 0))
    assert optimum(from_gymnasium(wrappers.TimeLimit(env, 4))) == 1
    with pytest.raises(InputError, match=r"over the limit of 50 states, and far has .*audit"):
        from_gymnasium(env)


def flip_rarely(env):
    if env.np_random.random() < 1e-9:
        env.switches[0] = 1
    return {"reward": env.switches[0]}


def test_a_change_in_place_is_found_however_rare():
    env = Walk(flip_rarely, lambda env: env.switches.fill(0), switches=np.zeros(500, int))
    assert check(from_gymnasium(env), verdict_only=True)["observed"].markov == "refuted"
    assert not env.switches.any() and not hasattr(env, "x")


class Lamp:
    def __init__(self):
        self.is_on, self.installed_by = False, None


def test_objects_keep_their_aliases_and_what_is_never_read_is_left_out():
    def began(env):
        env.lamps = [Lamp(), Lamp()]
        env.near = env.lamps[env.np_random.integers(2)]
        env.near.installed_by = env.np_random.integers(5)

    def moved(env):
        env.near.is_on = env.x == 1
        env.side = int(env.near is env.lamps[1])
        return {"reward": int(env.lamps[1].is_on), "ended": True}

    assert optimum(from_gymnasium(Walk(moved, began))) == 0.5


def test_an_observation_that_is_drawn_is_a_component():
    model = from_gymnasium(Walk(lambda env: {"seen": env.x ^ (env.np_random.random() < 0.1)}))
    assert model.abstractions["observed"].keep == ("obs",)
    result = check(model, abstractions=["observed", "x"], verdict_only=True)
    assert [one.markov for one in result.abstractions] == ["refuted", "proved"]


@pytest.mark.parametrize("most", [10_000, 0])
def test_a_drawn_reward_and_an_odd_chance_stay_exact(monkeypatch, most):
    monkeypatch.setattr(enumerated, "_MOST_TRANSITIONS_AS_RULES", most)
    hit = lambda env: all(env.np_random.random() < p for p in (0.1234567, 0.7654321))  # noqa: E731
    steps = behaviour_of(from_gymnasium(Walk(lambda env: {"reward": hit(env)})))[2]
    paying = {p for row in steps.values() for (_, paid, _), p in row.items() if paid}
    assert paying == {Fraction("0.1234567") * Fraction("0.7654321")}


@pytest.mark.parametrize(
    "drawn",
    [
        lambda env: env.action_space.sample(),
        lambda env: env.own.integers(2),
        lambda env: np.random.default_rng().integers(2),
    ],
)
def test_other_generators_are_branched_too(drawn):
    env = Walk(lambda env: {"reward": drawn(env), "ended": True}, own=np.random.default_rng(1))
    model = from_gymnasium(env)
    assert optimum(model) == 0.5 and not model.estimated
    assert type(env.action_space.np_random) is np.random.Generator


def retry(env):
    while (start := env.np_random.integers(4)) == 3:
        pass
    env.x = start


@pytest.mark.parametrize(
    ("env", "why"),
    [
        (Walk(lambda env: {"ended": env.np_random.normal() > 0 or env.x == 3}), "such as normal"),
        (Walk(lambda env: {"reward": env.np_random.normal(env.x), "ended": True}), "their means"),
        (Walk(lambda env: {"reward": env.x == 3 and np.random.rand() < 0.5}), "NumPy's global"),
        (
            Walk(
                lambda env: {"reward": env.x == 3 and env.own.random() < 0.5}, own=random.Random()
            ),
            "Python's",
        ),
        (Walk(began=retry), "its reset draws until something fits"),
    ],
)
def test_a_draw_that_cannot_be_branched_makes_an_estimate(env, why):
    before = random.getstate()
    model = from_gymnasium(env)
    assert why in model.estimated and "never seen may hold up to" in model.estimated
    assert model.summary.hash == from_gymnasium(env).summary.hash
    assert random.getstate() == before
    assert check(model, "observed", max_loss="50%").outcome == "undecided"


def test_a_rare_start_is_sought_until_no_more_turn_up():
    model = from_gymnasium(Walk(began=setting("tag", lambda env: int(abs(env.np_random.normal())))))
    assert len(model.components["tag"].values) >= 4


def test_an_estimate_stays_one_as_an_environment():
    assert from_gymnasium(to_gymnasium(from_gymnasium(Walk(began=retry)))).estimated


def test_what_earlier_episodes_leave_behind():
    counting = setting("episodes", lambda env: env.episodes + 1)
    harmless = from_gymnasium(Walk(began=counting, episodes=0))
    assert list(harmless.components) == ["x"] and not harmless.estimated
    late = Walk(lambda env: {"reward": env.episodes < 10**6 and env.x == 3}, counting, episodes=0)
    assert "episodes carries over" in from_gymnasium(late).estimated
    with pytest.raises(InputError, match="episodes carries over"):
        from_gymnasium(Walk(lambda env: {"reward": env.episodes % 3}, counting, episodes=0))


def test_a_state_that_is_given_is_held_against_the_environment(cli, tmp_path, monkeypatch):
    (tmp_path / "neat.py").write_text(
        "whole = lambda env: {'y': env.pos[0], 'x': env.pos[1], 'key': env.has_key}\n"
        "part = lambda env: {'y': env.pos[0], 'x': env.pos[1]}\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    model = load(wrappers.TimeLimit(Gridworld(), 99), state="neat:whole")
    assert list(model.components) == ["y", "x", "key"]
    assert going_on(model) == going_on(gridworld_by_hand())
    with pytest.raises(InputError, match=r"not complete.*after the actions \d.*differ in has_key"):
        load("support.environments:Gridworld", state="neat:part")
    with pytest.raises(InputError, match="goes with an environment"):
        load("inventory", state="neat:whole")


def test_a_given_state_may_leave_out_what_grows_without_end(monkeypatch):
    monkeypatch.setattr(enumeration, "_MOST_TWINS", 100)
    env = Walk(lambda env: env.trail.append(env.x), setting("trail", lambda env: []))
    model = from_gymnasium(env, state=lambda env: {"cell": env.x})
    assert optimum(model) == 1 and "taken on trust" in model.notes[0]


def test_a_factory_need_not_take_the_criterion():
    model = load(
        "support.environments:Gridworld", constants={"size": 2, "horizon": 4, "discount": 0.5}
    )
    assert (model.horizon, model.discount, model.components["pos_0"].values) == (4, 0.5, (0, 1))


def test_several_discrete_actions_at_once():
    env = wrappers.TransformAction(Walk(), lambda pair: pair[0] & pair[1], MultiDiscrete([2, 2]))
    assert from_gymnasium(env).actions == ("(0, 0)", "(0, 1)", "(1, 0)", "(1, 1)")


OUTSIDE = []


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gymnasium.make("CartPole-v1"), "real-valued: state"),
        (
            lambda: Walk(began=setting("mass", lambda env: env.np_random.random())),
            "real-valued: mass",
        ),
        (lambda: Walk(lambda env: {"seen": env.np_random.normal()}), "observations are drawn"),
        (lambda: Walk(action_space=Box(0, 1)), "actions are not discrete"),
        (lambda: Walk(lock=threading.Lock()), "lock cannot be copied"),
        (lambda: Walk(lambda env: OUTSIDE.append(0) or {"reward": len(OUTSIDE)}), "outside itself"),
    ],
)
def test_what_cannot_be_enumerated_is_refused_with_a_way_on(make, cause):
    with pytest.raises(InputError, match=f"{cause}.*`audit`.*`cost --agent`"):
        from_gymnasium(make())


def test_seeded_runs_catch_a_wrong_enumeration(monkeypatch):
    tells = Walk(lambda env: {"reward": isinstance(env.t, int)})
    with pytest.raises(InputError, match="which no copy did"):
        from_gymnasium(tells)
    real = Draws.pick
    monkeypatch.setattr(
        Draws, "pick", lambda self, n, chances, **more: real(self, n, chances[::-1], **more)
    )
    with pytest.raises(InputError, match="other frequencies"):
        from_gymnasium(Walk(lambda env: {"reward": env.np_random.random() < 0.2}))


def prize(worth, limit=40):
    return Walk(lambda env: {"reward": (env.x == 3) * worth(env.t), "cut": env.t >= limit})


@pytest.fixture
def few_transitions(monkeypatch):
    monkeypatch.setattr(unrolling, "MAX_TIMED_TRANSITIONS", 100)
    monkeypatch.setattr(unrolling, "_TRANSITIONS_ONCE_CUT", 8)


def test_a_long_count_of_steps_is_cut_where_the_optimum_stays(few_transitions):
    model = from_gymnasium(prize(lambda t: 1 - t / 100))
    assert "cut at 4 steps" in model.estimated and optimum(model) == pytest.approx(0.97)
    assert check(model, "observed", max_loss="50%").outcome == "undecided"


@pytest.mark.parametrize("worth", [lambda t: t / 100, lambda t: 1 - t / 10], ids=["late", "costly"])
def test_it_is_not_cut_if_waiting_pays_or_stalling_would(few_transitions, worth):
    with pytest.raises(InputError, match="over 100 transitions"):
        from_gymnasium(prize(worth))


def test_very_many_starts_are_refused_after_few_resets():
    resets = []

    def anywhere(env):
        resets.append(1)
        env.place = random.randrange(1_000_000)

    with pytest.raises(InputError, match="point to over 200,000 states"):
        from_gymnasium(Walk(lambda env: {"reward": env.place % 2}, anywhere))
    assert len(resets) < 5_000


def test_minigrid_needs_no_prefix(cli):
    pytest.importorskip("minigrid")
    run = cli("check", "gym:MiniGrid-Empty-5x5-v0", "--json")
    assert run.json["optimal_value"] == pytest.approx(0.955)
    assert run.json["model"]["estimated"] is None
