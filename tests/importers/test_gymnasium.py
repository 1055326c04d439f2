import itertools
from fractions import Fraction
from types import SimpleNamespace

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

from absel_verify import InputError, bundled_models, check, from_gymnasium, load, to_gymnasium
from properties.oracle import Oracle, replay_witness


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
    assert check(f"gym:{name}", "row,column").optimal_value == pytest.approx(optimum)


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
        (table(initial_state_distrib=None), {}, "does not state its start law"),
        (table(initial_state_distrib=[0.5, 0.4]), {}, "sums to 0.9"),
        (table(), {"factors": {"a": 3}}, "does not fit"),
        (table(), {"factors": lambda s: {"a": s % 2}}, "same factors"),
        (table(P={0: {0: [(1.0, 0)]}}), {}, r"cannot read P\[0\]\[0\]"),
    ],
)
def test_a_bad_table(env, options, cause):
    with pytest.raises(InputError, match=cause):
        from_gymnasium(env, **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", bundled_models())
def test_every_model_is_an_environment(name):
    model = load(name)
    for keep in (None, [], list(model.abstractions)[-1]):
        check_env(to_gymnasium(model, keep))


def test_an_environment_earns_the_models_value():
    env, total = to_gymnasium("reversed-controls", "position"), 0
    env.reset(seed=1)
    for _ in range(2_000):
        env.reset()
        ended = False
        while not ended:
            _, reward, ended, _, _ = env.step(1)
            total += reward
    assert total / 2_000 == pytest.approx(check("reversed-controls")["position"].value, abs=0.15)


def test_offers_and_the_horizon_show():
    env = to_gymnasium("inventory")
    env.reset(seed=0)
    steps = [env.step(2) for _ in range(12)]
    assert [truncated for *_, truncated, _ in steps] == [False] * 11 + [True]
    for (*_, before), (*_, info) in itertools.pairwise(steps):
        assert info["action"] == (2 if before["action_mask"][2] else 0)
