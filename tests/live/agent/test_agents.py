"""Agents as other libraries save them act here as they do there."""

import gymnasium
import numpy as np
import pytest

from absel_verify import InputError, audit, simulate
from absel_verify.live.agent.simulator import simulator_from
from absel_verify.simulation.agents import agent_of
from support.simulators import PUCK_GAINS, Puck, steers_the_puck

SEEDS = [3, 4, 5]


def returns_here(env, agent, vecnormalize=None):
    simulator = simulator_from(env, None, None, None)
    return simulator.play(agent_of(agent, simulator.actions, vecnormalize), SEEDS).returns


def returns_there(env, predict):
    found = []
    for seed in SEEDS:
        seen, state, over, total = env.reset(seed=seed)[0], None, False, 0.0
        while not over:
            action, state = predict(seen, state)
            seen, reward, *ends, _ = env.step(action)
            over, total = any(ends), total + reward
        found.append(total)
    return pytest.approx(found, rel=1e-3)


class Differencing:
    """It works out the speed from the last place."""

    def reset(self):
        self.last = None

    def predict(self, seen):
        speed, self.last = 0 if self.last is None else seen[0] - self.last, seen[0]
        return steers_the_puck(np.array([seen[0], speed, 0]))


def test_an_object_with_a_memory_gets_one_for_each_episode():
    assert list(returns_here(Puck(), Differencing())) == list(returns_here(Puck(), steers_the_puck))


def test_an_agent_and_names_serve_for_logs_too():
    log = simulate(Puck(), 60, agent=Differencing(), names="place,speed,noise")
    wanted = steers_the_puck(log[["place", "speed", "noise"]].to_numpy())[:, 0]
    assert np.allclose(log["action"], wanted, atol=1e-5)
    assert audit(log, "x", names=["x", "v", "n"]).log.features == ("x", "v", "n")


@pytest.mark.parametrize("batch", ["any", 1])
def test_onnx(tmp_path, batch):
    onnx, _ = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    make, real = onnx.helper, onnx.TensorProto.FLOAT
    ends = ([make.make_tensor_value_info(k, real, [batch, n])] for k, n in (("x", 3), ("u", 1)))
    weights = [onnx.numpy_helper.from_array(PUCK_GAINS, "w")]
    graph = make.make_graph([make.make_node("MatMul", ["x", "w"], ["u"])], "g", *ends, weights)
    model = make.make_model(graph, ir_version=8, opset_imports=[make.make_opsetid("", 17)])
    onnx.save(model, path := tmp_path / "agent.onnx")
    assert list(returns_here(Puck(), path)) == list(returns_here(Puck(), steers_the_puck))
    with pytest.raises(InputError, match="made for this environment"):
        returns_here(gymnasium.make("CartPole-v1"), path)
    path.write_text("text")
    with pytest.raises(InputError, match="cannot load it"):
        returns_here(Puck(), path)


@pytest.mark.parametrize(
    ("library", "algorithm", "policy", "task"),
    [
        ("stable_baselines3", "A2C", "MlpPolicy", "CartPole-v1"),
        ("stable_baselines3", "DQN", "MlpPolicy", "CartPole-v1"),
        ("stable_baselines3", "SAC", "MlpPolicy", "Pendulum-v1"),
        ("stable_baselines3", "DDPG", "MlpPolicy", "Pendulum-v1"),
        ("sb3_contrib", "RecurrentPPO", "MlpLstmPolicy", "CartPole-v1"),
    ],
)
def test_stable_baselines3(tmp_path, library, algorithm, policy, task):
    kind = getattr(pytest.importorskip(library), algorithm)
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = gymnasium.make(task, max_episode_steps=40)
    normalised = VecNormalize(DummyVecEnv([lambda: gymnasium.make(task)]))
    model = kind(policy, normalised, seed=0).learn(110)
    model.save(zipped := tmp_path / "agent.zip")
    normalised.save(statistics := tmp_path / "vecnormalize.pkl")
    expected = returns_there(
        env, lambda x, state: model.predict(normalised.normalize_obs(x), state, deterministic=True)
    )
    assert returns_here(env, zipped, statistics) == expected
    assert returns_here(env, model, statistics) == expected
    with pytest.raises(InputError, match="no saved VecNormalize"):
        returns_here(env, zipped, zipped)
