"""Learners as a user would write them, in plain Python and NumPy: sound, unsound and broken."""

import functools
import math
import os
import sys
import time

import numpy as np


def best_policy(moves, rewards, sweeps=200):
    values = np.zeros(len(rewards))
    for _ in range(sweeps):
        scores = rewards + moves @ values
        change = scores.max(1) - values
        if np.ptp(change) < 1e-3:
            break
        values += change / 2
    return scores.argmax(1).tolist()


class Sampling:
    """Posterior sampling that replans every `every` steps, or else when a count has doubled."""

    def __init__(self, n_states, n_actions, rng, every=None):
        self.rng, self.every, self.steps = rng, every, 0
        self.moves = np.ones((n_states, n_actions, n_states))
        self.wins, self.losses = np.ones((2, n_states, n_actions))
        self.episodes = 0
        self.replan()

    def believed(self):
        moves = self.rng.standard_gamma(self.moves)
        return moves / moves.sum(2, keepdims=True), self.rng.beta(self.wins, self.losses)

    def replan(self):
        self.policy = best_policy(*self.believed())
        self.limit = 2 * (self.wins + self.losses - 2)
        self.episodes += 1

    def act(self, state):
        return self.policy[state]

    def observe(self, state, action, reward, next_state):
        self.moves[state, action, next_state] += 1
        self.wins[state, action] += reward
        self.losses[state, action] += 1 - reward
        self.steps += 1
        if self.every:
            if self.steps % self.every == 0:
                self.replan()
        elif self.wins[state, action] + self.losses[state, action] - 2 > self.limit[state, action]:
            self.replan()


class Believing(Sampling):
    """Plays as if the posterior mean were true, and so never explores."""

    def believed(self):
        return self.moves / self.moves.sum(2, keepdims=True), self.wins / (self.wins + self.losses)


class Dithering(Sampling):
    """Posterior sampling with a random action now and then, for ever."""

    def __init__(self, n_states, n_actions, rng, epsilon=0.05):
        super().__init__(n_states, n_actions, rng)
        self.epsilon, self.n_actions = epsilon, n_actions

    def act(self, state):
        if self.rng.random() < self.epsilon:
            return self.rng.integers(self.n_actions)
        return self.policy[state]


class Forgetful(Sampling):
    """Its posterior never rests on more than 30 rewards, so it never becomes sure."""

    def believed(self):
        share = np.minimum(1, 30 / (self.wins + self.losses))
        return super().believed()[0], self.rng.beta(self.wins * share, self.losses * share)


class TriesOnce(Sampling):
    """Tries each action once, and from then on believes its averages."""

    def believed(self):
        visits = self.wins + self.losses - 2
        means = np.where(visits, (self.wins - 1) / np.maximum(1, visits), 1)
        noise = 1e-9 * self.rng.random(means.shape)
        return self.moves / self.moves.sum(2, keepdims=True), means + noise


class Blind(Sampling):
    def act(self, state):
        return super().act(0)

    def observe(self, state, action, reward, next_state):
        super().observe(0, action, reward, 0)


class Q:
    def __init__(self, n_states, n_actions, rng, epsilon, discount=0.9):
        self.values = [[0.0] * n_actions for _ in range(n_states)]
        self.visits = [[0] * n_actions for _ in range(n_states)]
        self.rng, self.epsilon, self.discount = rng, epsilon, discount

    def act(self, state):
        row = self.values[state]
        if self.rng.random() < self.epsilon(1 + sum(self.visits[state])):
            return int(self.rng.random() * len(row))
        return row.index(max(row))

    def observe(self, state, action, reward, next_state):
        self.visits[state][action] += 1
        row, step = self.values[state], self.visits[state][action] ** -0.7
        row[action] += step * (reward + self.discount * max(self.values[next_state]) - row[action])


class Optimist:
    """UCRL2 that exposes its episodes. `scale` shrinks its radii."""

    def __init__(self, n_states, n_actions, rng, scale=1.0):
        self.moves = np.zeros((n_states, n_actions, n_states))
        self.rewards = np.zeros((n_states, n_actions))
        self.room, self.scale, self.episodes = None, scale, []

    def replan(self):
        (states, actions), now = self.rewards.shape, self.moves.sum() + 1
        visits = np.maximum(1, self.moves.sum(2))
        for_rewards = self.scale * np.sqrt(3.5 * math.log(40 * states * actions * now) / visits)
        for_moves = self.scale * np.sqrt(14 * states * math.log(40 * actions * now) / visits)
        rewards, values = np.minimum(1, self.rewards / visits + for_rewards), np.zeros(states)
        while True:
            order = np.argsort(values)
            below = (self.moves / visits[..., None])[..., order].cumsum(2)[..., :-1]
            below = np.maximum(0, below - for_moves[..., None] / 2)
            scores = rewards + values.max() - below @ np.diff(values[order])
            change = scores.max(1) - values
            if np.ptp(change) < now**-0.5:
                break
            values += change / 2
        self.policy, self.room = scores.argmax(1).tolist(), visits.tolist()
        radii = {"reward_radius": for_rewards, "transition_radius": for_moves}
        self.episodes.append({"promise": change.min(), "delta": 0.05, **radii})

    def act(self, state):
        if self.room is None or self.room[state][self.policy[state]] < 1:
            self.replan()
        return self.policy[state]

    def observe(self, state, action, reward, next_state):
        self.room[state][action] -= 1
        self.moves[state, action, next_state] += 1
        self.rewards[state, action] += reward


class Fading(Sampling):
    """Posterior sampling with ε = t^-power, and so a regret of T^(1 - power)."""

    def __init__(self, n_states, n_actions, rng, power):
        super().__init__(n_states, n_actions, rng)
        self.power, self.n_actions = power, n_actions

    def act(self, state):
        if self.rng.random() < (1 + self.steps) ** -self.power:
            return self.rng.integers(self.n_actions)
        return self.policy[state]


two_thirds = functools.partial(Fading, power=1 / 3)
one_half = functools.partial(Fading, power=1 / 2)
sampling_every_50 = functools.partial(Sampling, every=50)
fading_q = functools.partial(Q, epsilon=lambda n: min(1, 10 / n**0.5))
believing = functools.partial(Believing, every=50)
greedy_q = functools.partial(Q, epsilon=lambda n: 0)
forgetful = functools.partial(Forgetful, every=50)
restless_q = functools.partial(Q, epsilon=lambda n: 0.1)
floored_q = functools.partial(Q, epsilon=lambda n: max(0.01, min(1, 10 / n**0.8)))
slightly_dithering = functools.partial(Dithering, epsilon=0.01)
myopic_q = functools.partial(Q, epsilon=lambda n: min(1, 10 / n**0.5), discount=0)
narrow_optimist = functools.partial(Optimist, scale=0.3)


class Breaks:
    """Plays action 0 until step 100, and then calls `trouble`."""

    def __init__(self, n_states, n_actions, rng, trouble):
        self.steps, self.trouble = 0, trouble

    def act(self, state):
        self.steps += 1
        print("not JSON")
        return self.trouble() if self.steps >= 100 else 0

    def observe(self, state, action, reward, next_state):
        pass


def spin():
    while True:
        pass


TROUBLES = {
    "raises": lambda: 1 / 0,
    "spins": spin,
    "dawdles": lambda: time.sleep(0.1) or 0,
    "exits": lambda: sys.exit(0),
    "dies": lambda: os._exit(7),
    "too large": lambda: 5,
    "negative": lambda: -1,
    "float": lambda: 0.0,
    "none": lambda: None,
}
raises = functools.partial(Breaks, trouble=TROUBLES["raises"])
