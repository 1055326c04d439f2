import random
from fractions import Fraction
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.spaces import Discrete

from absel_verify import InputError, check, from_gymnasium, load
from absel_verify.formats.importers.environments import factors_of
from absel_verify.formats.importers.gymnasium import cross_checks, trial_runs
from properties.oracle import Oracle, replay_witness
from support.imported import behaviour_of


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(cross_checks, "_STEPS", 300)


def test_taxi_needs_all_four_factors(cli):
    run = cli("check", "gym:Taxi-v4", "--leave-one-out", "--json")
    assert run.status == 1 and run.json["optimal_value"] == pytest.approx(7.93)
    results, taxi = run.json["abstractions"], load("gym:Taxi-v4")
    assert [r["mend"] for r in results] == [["row"], ["column"], ["passenger"], ["destination"]]
    for result in results:
        replay_witness(taxi, result["keep"], result["witness"])


@pytest.mark.parametrize(
    ("name", "optimum"), [("FrozenLake-v1", 14 / 17), ("CliffWalking-v1", -13)]
)
def test_optimum(name, optimum):
    assert check(
        load(f"gym:{name}", constants={"horizon": None}), "row,column"
    ).optimal_value == pytest.approx(optimum)


def test_every_transition_is_the_tables():
    lake = gymnasium.make("FrozenLake-v1", map_name="8x8").unwrapped
    oracle = Oracle(load("gym:FrozenLake-v1", constants={"map_name": "8x8"}), [])
    for state in oracle.reachable():
        for action, entries in lake.P[8 * state[0] + state[1]].items():
            theirs = [(r, None if done else divmod(s, 8)) for _, s, r, done in entries]
            ours = oracle.outcomes(state, action)
            for outcome in theirs:
                chance = sum(p for *seen, p in ours if tuple(seen) == outcome)
                assert chance == Fraction(theirs.count(outcome), 3)


def table(**attributes):
    """Four states in a circle. Action 1 ends the episode, and state 3 does not offer it."""
    moves = {s: {0: [(1.0, (s + 1) % 4, s, False)], 1: [(1.0, s, 0, True)]} for s in range(4)}
    del moves[3][1]
    return SimpleNamespace(**{"P": moves, "initial_state_distrib": [0.5, 0, 0, 0.5], **attributes})


@pytest.mark.parametrize(
    "factors", [{"high": 2, "low": 2}, lambda s: {"high": s // 2, "low": s % 2}]
)
def test_any_table_with_named_factors(factors):
    model = from_gymnasium(table(), factors=factors, horizon=2)
    oracle = Oracle(model, [])
    assert oracle.first_beliefs()[()] == {(0, 0, 0): Fraction(1, 2), (1, 1, 0): Fraction(1, 2)}
    assert oracle.offers((1, 1, 0)) == (0,) and oracle.outcomes((0, 1, 0), 1) == [(0, None, 1)]
    assert check(model, "high,low").optimal_value == 2


@pytest.mark.parametrize(
    ("env", "options", "cause"),
    [
        (table(initial_state_distrib=None), {}, "does not state its start distribution"),
        (table(initial_state_distrib=[0.5, 0.4]), {}, "sums to 0.9"),
        (table(), {"factors": {"a": 3}}, "does not fit"),
        (table(), {"factors": lambda s: {"a": s % 2}}, "same factors"),
        (table(P={0: {0: [(1.0, 0)]}}), {}, r"cannot read P\[0\]\[0\]"),
    ],
)
def test_a_bad_table(env, options, cause):
    with pytest.raises(InputError, match=cause):
        from_gymnasium(env, **options)


def lake(**options):
    return gymnasium.make("FrozenLake-v1", **{"is_slippery": False} | options)


class Windy(FrozenLakeEnv):
    def step(self, action):
        return super().step(1 if self.np_random.random() < 0.02 else action)


class Skilled(FrozenLakeEnv):
    """It slips to the same places as P says, and less often."""

    def step(self, action):
        slips = self.np_random.choice([-1, 0, 1], p=[0.28, 0.44, 0.28])
        _, self.s, reward, ended = self.P[self.s][action][slips + 1 if self.s != 15 else 0]
        return self.s, reward, ended, False, {}


class Elsewhere(FrozenLakeEnv):
    def reset(self, **options):
        super().reset(**options)
        self.s = int(self.np_random.choice([0, 1]))
        return self.s, {}


class Tiring(gymnasium.Wrapper):
    steps = 0

    def step(self, action):
        state, reward, *rest = super().step(action)
        self.steps += 1
        return state, reward - (self.steps > 5_000), *rest


def patched():
    env = lake().unwrapped
    env.step = lambda action: FrozenLakeEnv.step(env, 0)
    return env


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: wrappers.StickyAction(lake(), 1e-6), "StickyAction"),
        (lambda: wrappers.DelayObservation(lake(), 1), "DelayObservation"),
        (lambda: wrappers.TransformReward(lake(map_name="8x8"), lambda r: 2 * r), "reward 2"),
        (lambda: wrappers.TransformAction(lake(), lambda a: 3 - a, None), "TransformAction"),
        (lambda: wrappers.TransformAction(lake(), lambda a: a, Discrete(2)), "the action 2"),
        (lambda: wrappers.TransformAction(lake(), lambda a: a % 4, Discrete(5)), "action 4"),
        (lambda: wrappers.TransformObservation(lake(), lambda s: s // 4, None), "P rules out"),
        (lambda: wrappers.FlattenObservation(lake()), "FlattenObservation does not follow P"),
        (lambda: wrappers.TimeLimit(Tiring(lake()), 50), "Tiring does not follow P"),
        (lambda: Windy(is_slippery=False), "Windy does not follow P"),
        (Skilled, "other frequencies"),
        (Elsewhere, "no start of P"),
        (patched, "P rules out"),
    ],
)
def test_seeded_runs_refuse_a_table_that_the_environment_leaves(make, cause):
    with pytest.raises(InputError, match=cause):
        trial_runs.table_as_it_runs(make(), None, None, has_horizon=False)


class Gusty(FrozenLakeEnv):
    def step(self, action):
        return super().step(1 if self.np_random.random() < 1e-9 else action)


@pytest.mark.parametrize(
    "make",
    [
        lambda: wrappers.DelayObservation(lake(), 1),
        lambda: wrappers.TransformReward(lake(), lambda r: 2 * r),
        lambda: wrappers.TransformAction(lake(), lambda a: a % 4, Discrete(5)),
        lambda: wrappers.TimeLimit(Gusty(is_slippery=False), 100),
        lambda: wrappers.TimeLimit(Elsewhere(is_slippery=False), 100),
        lambda: wrappers.TimeLimit(patched(), 100),
    ],
)
def test_an_environment_that_leaves_its_table_is_enumerated(make):
    model = from_gymnasium(make())
    assert not model.estimated and model.horizon == 100
    assert behaviour_of(model) != behaviour_of(from_gymnasium(lake()))


def test_an_observation_that_is_changed_is_not_named_as_the_tables():
    model = from_gymnasium(wrappers.TransformObservation(lake(), lambda s: s // 4, None))
    assert model.abstractions["observed"].keep == ("row",)
    assert factors_of(wrappers.TransformObservation(lake(), lambda s: 15 - s, None)) is None


def test_a_table_that_is_followed_by_the_global_generator_stays_exact():
    class Global(FrozenLakeEnv):
        def step(self, action):
            _, self.s, reward, ended = random.choice(self.P[self.s][action])
            return self.s, reward, ended, False, {}

    model = from_gymnasium(Global(desc=["SG"]))
    assert not model.estimated and "P agreed with" in model.notes[0]


def test_a_wrapper_that_changes_nothing_gives_the_table_and_is_left_as_it_was():
    env = wrappers.ClipReward(lake(is_slippery=True), -1, 1)
    env.reset(seed=3)
    generator = env.np_random.bit_generator.state
    model = from_gymnasium(env)
    assert behaviour_of(model) == behaviour_of(load("gym:FrozenLake-v1"))
    assert model.summary.hash == load("gym:FrozenLake-v1").summary.hash
    assert env.np_random.bit_generator.state == generator


def test_a_time_limit_is_the_horizon_unless_it_is_taken_away(cli):
    command = ("check", "gym:FrozenLake-v1", "--set", "desc=[SFFG]", "--set", "is_slippery=false")
    assert load("gym:FrozenLake-v1").horizon == 100
    assert load("gym:FrozenLake-v1", constants={"horizon": None}).horizon is None
    short = cli(*command, "--keep", "column", "--set", "max_episode_steps=2", "--json")
    assert short.json["optimal_value"] == 0


class Tabled(gymnasium.Env):
    """A random table, which `step` follows. States and actions count from `first`."""

    def __init__(self, seed, first=0, masked=False):
        rng, self.first, self.masked = np.random.default_rng(seed), first, masked
        self.observation_space, self.action_space = (Discrete(n, start=first) for n in (5, 2))
        self.initial_state_distrib = [0, 0.25, 0.75, 0, 0]
        paid, by_entry = rng.integers(-2, 3, (5, 2, 5)) / 2, seed % 2

        def entries(s, a):
            weights = rng.integers(1, 4, 3)
            return [
                (w / weights.sum(), t + first, paid[s, a, t] + k * by_entry, t == 4)
                for k, (w, t) in enumerate(zip(weights, rng.integers(5, size=3), strict=True))
            ]

        self.P = {s + first: {a + first: entries(s, a) for a in range(2)} for s in range(5)}

    def info(self):
        return {"action_mask": np.array([1, self.s % 2], np.int8)} if self.masked else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = self.first + 1 + (self.np_random.random() < 0.75)
        return self.s, self.info()

    def step(self, action):
        entries = self.P[self.s][action]
        chosen = np.searchsorted(np.cumsum([e[0] for e in entries[:-1]]), self.np_random.random())
        _, self.s, reward, ended = entries[chosen]
        return self.s, reward, ended, False, self.info()


@pytest.mark.parametrize(("seed", "first"), [(0, 0), (2, 0), (1, 0), (3, 0), (4, 1), (5, -3)])
def test_a_random_table_passes_its_own_steps_and_is_read_exactly(seed, first):
    model = from_gymnasium(env := Tabled(seed, first), discount=0.5)
    assert model.kernel or seed % 2 or first
    start, _, steps = behaviour_of(model)
    assert start == {(first + 1,): 0.25, (first + 2,): 0.75}
    for ((state,), action), ours in steps.items():
        theirs = {}
        for chance, entered, *rest in env.P[state][action]:
            outcome = ((entered,), *rest)
            theirs[outcome] = theirs.get(outcome, 0) + Fraction(chance).limit_denominator(9)
        assert ours == theirs


@pytest.mark.parametrize("first", [0, 1])
def test_an_action_mask_is_obeyed_unless_it_is_turned_off(first):
    free = from_gymnasium(Tabled(0, first, masked=True), action_mask=False)
    assert behaviour_of(free) == behaviour_of(from_gymnasium(Tabled(0, first)))
    model = from_gymnasium(Tabled(0, first, masked=True))
    pairs = behaviour_of(model)[2]
    assert {action - first for (state,), action in pairs if state % 2} == {0, 1}
    assert {action - first for (state,), action in pairs if not state % 2} == {0}
    with pytest.raises(InputError, match="gives no info"):
        from_gymnasium(lake(), action_mask=True)


def test_taxis_mask_can_be_obeyed():
    taxi = load("gym:Taxi-v4", constants={"action_mask": True})
    assert taxi.available_actions(dict(zip(taxi.state_vars, (0, 0, 1, 2), strict=True))) == (0, 2)


def test_labels_go_by_the_environments_own_numbers():
    labels = {"all": np.arange(16), "rows": np.arange(16) // 4, "columns": np.arange(16) % 4}
    model = from_gymnasium(lake(), factors=lambda s: {"x": s % 4, "y": s // 4}, abstractions=labels)
    assert model.abstractions["rows"].view(dict(zip(model.state_vars, (1, 2), strict=True))) == (2,)
    assert check(model)["all"].markov == "proved"
