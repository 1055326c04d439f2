import itertools
import pickle
from fractions import Fraction

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

from absel_verify import build_model, bundled_models, check, load, to_gymnasium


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


def test_available_actions_and_the_horizon_show():
    env = to_gymnasium("inventory")
    env.reset(seed=0)
    steps = [env.step(2) for _ in range(12)]
    assert [truncated for *_, truncated, _ in steps] == [False] * 11 + [True]
    for (*_, before), (*_, info) in itertools.pairwise(steps):
        assert info["action"] == (2 if before["action_mask"][2] else 0)


MIXED = {
    "actions": [0, "wait"],
    "components": {"x": {"values": [1, "off"], "start": 1, "next": {1: 0.5, "off": 0.5}}},
    "reward": "x == 1",
}


def test_a_pickled_environment_goes_on_where_it_was():
    env = to_gymnasium("inventory", "stock,prev(action)")
    env.reset(seed=0)
    env.step(1)
    twins = env, pickle.loads(pickle.dumps(env))
    first, second = ([twin.step(k % 2) for k in range(8)] for twin in twins)
    assert [(*seen, r) for seen, r, *_ in first] == [(*seen, r) for seen, r, *_ in second]
    assert [info["state"]["prev(action)"] for *_, info in first] == [i["action"] for *_, i in first]
    assert twins[1].spec.make().observation_space == env.observation_space


def test_numbers_words_and_fractions_share_a_vector_environment():
    model, keep = build_model(**MIXED), ["x", "1 if x == 1 else 1/2"]
    envs = gymnasium.vector.SyncVectorEnv([lambda: to_gymnasium(model, keep)] * 4)
    envs.reset(seed=0)
    infos = [envs.step([0, 1, 0, 1])[-1] for _ in range(10)]
    seen = {pair for info in infos for pair in zip(*map(info["state"].get, keep), strict=True)}
    assert seen == {(1, 1), ("off", Fraction(1, 2))}
    assert list(infos[0]["action"]) == [0, "wait", 0, "wait"]
