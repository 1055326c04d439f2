"""Small simulators with agents, whose losses are known exactly."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Doors(gymnasium.Env):
    """One step. Door 1 pays 1, but costs `disaster` when the alarm shows; door 0 pays `safe`.

    The sensors are the alarm, which shows with chance `risk`, and a lamp that means nothing.
    Always taking door 1 loses risk * (safe + disaster) against `heeds_the_alarm`.
    """

    observation_space = spaces.MultiBinary(2)
    action_space = spaces.Discrete(2)

    def __init__(self, risk=0.1, disaster=1.0, safe=0.0):
        self.risk, self.disaster, self.safe = risk, disaster, safe

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = (self.np_random.random(2) < (self.risk, 0.5)).astype(np.int8)
        return self.seen, {}

    def step(self, action):
        reward = (-self.disaster if self.seen[0] else 1.0) if action else self.safe
        return self.seen, reward, True, False, {}


def heeds_the_alarm(observation, rng=None):
    return int(not observation[0])


class Puck(gymnasium.Env):
    """A puck on ice is paid for being near the middle. It shows its place, speed and some noise."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float32)
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.speed, self.time = self.np_random.uniform(-1, 1), 0.0, 0
        return self.shown(), {}

    def step(self, action):
        self.speed += 0.5 * min(max(float(action[0]), -1), 1)
        self.place, self.time = self.place + self.speed, self.time + 1
        return self.shown(), float(abs(self.place) < 0.05), False, self.time == 20, {}

    def shown(self):
        return np.array([self.place, self.speed, self.np_random.random()], np.float32)


PUCK_GAINS = np.array([[-1.0], [-1.8], [0.0]], np.float32)


def steers_the_puck(observation, rng=None):
    return observation @ PUCK_GAINS
