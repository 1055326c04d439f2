"""`cost` and `suggest` with an agent, from the question to the deployed policy."""

import json
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from absel_verify import InputError, cost, load_policy, suggest
from absel_verify.live.agent.sensors import chosen, sensors_of
from absel_verify.live.agent.setting import Setting
from absel_verify.report.renderers import html
from support.simulators import Doors, Puck, heeds_the_alarm, steers_the_puck

PUCK = {"agent": steers_the_puck, "names": "place,speed,noise", "effort": 0.2, "max_loss": "20%"}
QUICK = {"agent": heeds_the_alarm, "effort": 0.01, "max_loss": 0.5}


@pytest.fixture(autouse=True)
def few_episodes(monkeypatch):
    monkeypatch.setattr("absel_verify.live.agent.comparison._MOST_TO_PASS", 60)


def deployed_return(policy, names):
    env, returns = Puck(), []
    for seed in range(100):
        (seen, _), cut, total = env.reset(seed=seed), False, 0
        policy.reset()
        while not cut:
            shown = {name: seen[k] for name, k in names.items()}
            seen, reward, _, cut, _ = env.step(policy.act(shown, None))
            total += reward
        returns.append(total)
    return np.mean(returns)


def test_memory_wins_back_a_hidden_speed_and_the_policy_earns_it(tmp_path):
    result = cost(Puck(), "place", policies=tmp_path, **PUCK)
    found = result["place"]
    assert (result.outcome, found.advice, found.with_memory.frames) == ("failed", "add_memory", 2)
    assert found.as_is.return_ < 0.3 * result.agent.return_
    assert found.remedies[0].add == ("speed",)
    for row, names in ((found.with_memory, {"place": 0}), (found.memoryless, {"obs_0": 0})):
        policy = load_policy(row.policy, agent=steers_the_puck)
        assert deployed_return(policy, names) == pytest.approx(row.return_, abs=1.5)
    with pytest.raises(InputError, match="needs the trained agent"):
        load_policy(found.policy)
    with pytest.raises(InputError, match="lacks 'place'"):
        policy.act({"speed": 0})
    page = html.render([result.to_dict()])
    assert "stack 2 frames" in page
    assert "<svg" in page


def test_given_frames_count_as_memoryless():
    assert cost(Puck(), "place", frames=2, **PUCK).outcome == "passed"


def test_suggest_drops_the_noise_and_with_memory_the_speed(tmp_path):
    result = suggest(Puck(), leave_one_out=True, policies=tmp_path, **PUCK)
    assert (result.memoryless.keep, result.with_memory.keep) == (("place", "speed"), ("place",))
    assert (result.with_memory.frames, result.ranking[-1].sensor) == (2, "noise")
    assert {len(trial.keep) for trial in result.front} == {0, 1, 2, 3}
    assert "keep place, speed" in html.render([result.to_dict()])


def test_workers_change_nothing():
    alone, shared = (cost(Doors(), "obs_0", workers=n, **QUICK).to_dict() for n in (1, 2))
    assert alone == shared


def test_an_environment_that_cannot_be_copied_gives_the_same():
    env = Doors()
    env.lock = threading.Lock()
    assert cost(env, "obs_0", **QUICK).abstractions[0].advice == "keep"


def test_a_trainer_gets_the_abstraction_and_becomes_a_row():
    def trainer(env):
        assert env.observation_space.contains(env.reset(seed=0)[0])
        assert env.step(env.action_space.sample())[0].shape == (3,)
        # The newest frame, the one before, and the action between.
        return lambda seen: np.array([-seen[0] - 1.8 * (seen[0] - seen[1])])

    result = cost(Puck(), "place", frames=2, trainer=trainer, **PUCK)
    assert abs(result["place"].retrained.loss) < 0.01


def test_dicts_and_an_agent_that_fails_on_made_up_readings():
    space = spaces.Dict(alarm=spaces.Box(0, 1, (1,)), copy=spaces.Discrete(2, start=5))

    def shown(seen):
        return {"alarm": seen[:1].astype(np.float32), "copy": 5 + int(seen[0])}

    def by_table(seen):
        return {0.0: 1, 1.0: 0}[float(seen["alarm"][0])]

    env = wrappers.TransformObservation(Doors(), shown, space)
    found = cost(env, "copy", **QUICK | {"agent": by_table})["copy"]
    assert (found.as_is, found.advice, found.memoryless.loss) == (None, "keep", 0)


def test_a_model_is_a_simulator_too(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "arms.py").write_text(
        "print('noise')\nbest = lambda x, rng: 'a2' if x['x1'] else 'a1'\n"
    )
    options = "--agent", "arms:best", "--keep", "x1", "--max-loss", "50%", "--effort", 0.01
    run = cli("cost", "two-arm-bandit", *options, "--json")
    assert (run.status, run.json["abstractions"][0]["as_is"]["loss"]) == (0, 0)
    (tmp_path / "saved.json").write_text(run.out)
    assert "Keep it" in cli("report", "saved.json").out
    assert (
        "--labels does not apply to an agent"
        in cli("cost", "hover", *options, "--labels", "arms.py").err
    )


@pytest.mark.parametrize(
    ("env", "entries", "positions"),
    [
        ("CartPole-v1", "angle,obs_0", [0, 2]),
        ("CartPole-v1", "*velocity", [1, 3]),
        ("Acrobot-v1", "obs[0:4]", [0, 1, 2, 3]),
        ("Acrobot-v1", ["obs[-1]", "velocity1"], [4, 5]),
        ("Taxi-v4", "passenger", [2]),
        ("Hopper-v5", "rootx_velocity,foot_joint_position", [4, 5]),
    ],
)
def test_sensors_have_names(env, entries, positions):
    if "Hopper" in env:
        pytest.importorskip("mujoco")
    made = gymnasium.make(env)
    layout, seen = sensors_of(made), made.reset(seed=0)[0]
    assert list(chosen(layout, entries)) == positions
    assert np.array_equal(layout.items(layout.rows([seen]))[0], seen)


class Unseeded(Doors):
    def reset(self, *, seed=None, options=None):
        return super().reset()


class Camera(Doors):
    observation_space = spaces.Box(0, 255, (8, 8, 3), np.uint8)


def remembers_in_secret(observation, calls=[]):  # noqa: B006
    calls.append(1)
    return len(calls) % 2


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_disaster_in_random_play_does_not_disqualify_the_agent(seed):
    setting = Setting(agent=heeds_the_alarm, seed=seed)
    with setting.studying(setting.simulator(Doors(0.005, 4000))) as study:
        assert study.comparison.random_play < 0.9


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (Doors(), {"agent": lambda x: x[7]}, "raised IndexError"),
        (Doors(), {"agent": lambda x: 2}, "chose 2.*one of 0, 1"),
        (Puck(), {"agent": lambda x: [np.nan]}, r"chose \[nan\].*1 finite number"),
        (Puck(), {"agent": lambda x: x}, "1 finite number"),
        (Doors(), {"agent": lambda x, rng: rng.integers(2)}, "no yardstick.*vecnormalize"),
        (Doors(), {"agent": remembers_in_secret}, "two different episodes"),
        (Doors(), {"agent": "agent.pt"}, "no agent that can be read"),
        (Doors(), {"agent": "missing.onnx"}, "cannot read it"),
        (Doors(), {"agent": 7}, "is no agent"),
        (Unseeded(), {}, "ignores its seed"),
        (Camera(), {}, "is an image"),
        (Doors(), {"keep": "obs_2"}, "no sensor 'obs_2'"),
        (Doors(), {"keep": "obs[0:3]"}, "has 2 entries"),
        (Doors(), {"keep": None}, "no abstraction"),
        (Doors(), {"names": "alarm"}, "1 names for 2 sensors"),
    ],
)
def test_bad_input_names_its_cause(env, options, message):
    with pytest.raises(InputError, match=message):
        cost(env, **{"keep": "obs_0", **QUICK, **options})


def test_a_damaged_policy_is_bad_input(tmp_path):
    path = cost(Doors(), "obs_0", policies=tmp_path, **QUICK).abstractions[0].policy
    content = json.loads((tmp_path / path).read_text())
    for damage, message in (({"format": 2}, "format 2"), ({"policy": {}}, "is no policy")):
        (tmp_path / path).write_text(json.dumps(content | damage))
        with pytest.raises(InputError, match=message):
            load_policy(path, agent=heeds_the_alarm)


def test_a_stored_policy_still_earns_its_return():
    path = Path(__file__).parents[2] / "stored" / "sensor-policy-1.json"
    assert deployed_return(load_policy(path, agent=steers_the_puck), {"place": 0}) > 15
