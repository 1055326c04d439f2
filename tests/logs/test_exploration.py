"""Running a simulator: random actions, a policy, and noise on its actions."""

import importlib
import os

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformObservation

from absel_verify import InputError, audit, build_model, simulate
from support.discrete_sources import COIN


class Rotor(gymnasium.Env):
    """A mass on a spring. `drive` keeps it on one orbit, and shows the speed in its action."""

    observation_space = Box(-np.inf, np.inf, (2,), float)
    action_space = Box(-1, 1, (1,), float)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([1.0, 0.0])
        return self.state, {}

    def step(self, action):
        place, speed = self.state
        speed = 0.9 * speed - 0.3 * place + 0.3 * action[0]
        self.state = np.array([place + 0.3 * speed, speed])
        return self.state, 0.0, False, False, {}


def drive(seen, rng):
    return np.tanh(seen[1:]) / 2


def test_a_policy_that_gives_a_velocity_away_is_explored():
    explored = audit(Rotor(), "obs_0", policy=drive, steps=1500)
    assert (explored.outcome, explored.action_noise) == ("failed", 0.3)
    assert audit(Rotor(), policy=drive, steps=1500).outcome == "passed"


def test_a_saved_log_of_that_policy_cannot_tell():
    [result] = audit(simulate(Rotor(), 1500, policy=drive), "obs_0").abstractions
    assert (result.outcome, result.doubt) == ("undecided", "no_exploration")


def test_nor_can_one_orbit_whose_velocity_was_never_logged():
    log = simulate(Rotor(), 3000, policy=lambda seen, rng: np.tanh(3 * seen[1:]))[1000:]
    [result] = audit(log.drop(columns="obs_1")).abstractions
    assert (result.outcome, result.doubt) == ("undecided", "no_exploration")


def test_a_model_is_explored_only_if_its_policy_gives_something_away():
    components = {"x": COIN, "last": COIN | {"next": "x"}}
    model = build_model(actions=[0, 1], components=components, reward="action == last")

    def expert(seen, rng):
        return seen["last"]

    def blind(seen, rng):
        return seen["x"]

    assert audit(simulate(model, 2000, policy=expert), "x").outcome == "undecided"
    runs = [audit(model, "x", policy=policy, steps=2000) for policy in (expert, blind)]
    assert [(run.outcome, run.action_noise) for run in runs] == [("failed", 0.3), ("failed", 0)]


@pytest.mark.parametrize(
    ("agent", "positions"), [("Hopper", 5), ("HalfCheetah", 8), ("Walker2d", 8), ("Swimmer", 3)]
)
def test_trained_agents_with_their_velocities_hidden(monkeypatch, agent, positions):
    pytest.importorskip("mujoco")
    monkeypatch.syspath_prepend(os.environ.get("ABSEL_AGENTS") or pytest.skip("no ABSEL_AGENTS"))
    policy, task = getattr(importlib.import_module("zoo"), f"sac_{agent}"), f"gym:{agent}-v5"
    keep = [f"obs_{k}" for k in range(positions)]
    assert audit(task, keep, policy=policy, steps=10_000).outcome == "failed"
    assert audit(simulate(task, 10_000, policy=policy), keep).outcome == "undecided"


@pytest.mark.parametrize(
    "space",
    [
        Box(0, 255, (2,), np.uint8),
        Box(-128, 127, (2,), np.int8),
        Box(np.iinfo(np.int64).min, np.iinfo(np.int64).max, (2,), np.int64),
        Box(-np.finfo(np.float32).max, np.finfo(np.float32).max, (2,)),
        Box(-np.finfo(float).max, np.finfo(float).max, (2,), float),
        Box(5, np.inf, (2,)),
    ],
    ids=str,
)
def test_actions_vary_within_any_box(space):
    class Strict(Rotor):
        action_space = space

        def step(self, action):
            assert space.contains(action)
            return self.state, 0.0, False, False, {}

    assert simulate(Strict(), 100).action.nunique() == 9
    steady = np.full(2, 6, space.dtype)
    noisy = simulate(Strict(), 100, policy=lambda seen, rng: steady, action_noise=0.3)
    assert noisy.action.nunique() > 1


def test_the_noise_is_a_share():
    with pytest.raises(InputError, match="action noise is 30"):
        simulate("inventory", 10, action_noise=30)


def test_a_transformed_observation_has_plain_names():
    bare = gymnasium.make("CartPole-v1")
    assert "angle" in simulate(bare, 3)
    for space in (None, bare.observation_space):
        flipped = gymnasium.wrappers.TimeLimit(TransformObservation(bare, np.flip, space), 9)
        assert list(simulate(flipped, 3))[2:6] == ["obs_0", "obs_1", "obs_2", "obs_3"]
