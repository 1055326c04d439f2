"""The small problems that learners are held to. Rewards are Bernoulli, and play starts in 0."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from absel_verify.learners.problem import Problem
from absel_verify.learners.state_models import StateModel, last_observations, of_observation


def full_and_blind() -> list[StateModel]:
    return [of_observation(int, name="full"), last_observations(0)]


def alternate() -> Problem:
    """Taking turns earns 0.7. Seen blind, each action looks better than it is when kept up."""
    moves = [[[0, 1], [1, 0]]] * 2
    return Problem.from_arrays(moves, [[0.9, 0.1], [0.1, 0.5]], name="alternate")


def alternate_clearly() -> Problem:
    """Taking turns earns 0.9, and random play 0.5."""
    return Problem.from_arrays([[[0, 1], [1, 0]]] * 2, [[0.9, 0.1], [0.1, 0.9]], name="turns")


def sure_turns() -> Problem:
    return Problem.from_arrays([[[0, 1], [1, 0]]] * 2, [[1, 0], [0, 1]], name="sure-turns")


def pump() -> Problem:
    """Action 0 pays 1 once three of action 1 have primed it. A blind agent that sees the others
    play well predicts 1 a step from it, and earns nothing."""
    moves, rewards = np.zeros((4, 2, 4)), np.zeros((4, 2))
    for state in range(4):
        best = int(state > 0)
        moves[state, best, (state + 1) % 4] = moves[state, 1 - best, state] = 1
        rewards[state, best] = 0.25 if best else 1
    return Problem.from_arrays(moves, rewards, name="pump")


def carousel() -> Problem:
    """Four states come round whatever is played. Opposite ones want different actions."""
    moves = np.repeat(np.roll(np.eye(4), 1, axis=1)[:, None], 2, axis=1)
    rewards = [[0.9, 0.1], [0.1, 0.9], [0.1, 0.9], [0.8, 0.2]]
    return Problem.from_arrays(moves, rewards, name="carousel")


def two_bits() -> Problem:
    """The next bit is the action nine times in ten. The last two bits pay, and one is seen."""
    moves = np.zeros((4, 2, 4))
    for state, action, bit in itertools.product(range(4), range(2), range(2)):
        moves[state, action, 2 * (state % 2) + bit] = 0.9 if bit == action else 0.1
    rewards = [[0.1, 0.5], [0.1, 0.9], [0.9, 0.1], [0.5, 0.1]]
    return Problem.from_arrays(moves, rewards, name="two-bits").seen_through([0, 1, 0, 1])


def windows() -> list[StateModel]:
    return [last_observations(count) for count in range(4)]


def idle_clock() -> Problem:
    """`alternate` beside a clock modulo 3 that changes nothing. A state is 3 × side + clock."""
    moves, rewards = np.zeros((6, 2, 6)), np.repeat(alternate().mean_rewards, 3, axis=0)
    for state, action in itertools.product(range(6), range(2)):
        moves[state, action, 3 * (1 - action) + (state + 1) % 3] = 1
    return Problem.from_arrays(moves, rewards, name="idle-clock")


def side_and_chime() -> list[StateModel]:
    """The second is not Markov, since it cannot tell when the clock strikes, but it is harmless."""
    return [
        of_observation(lambda state: state // 3, name="side"),
        of_observation(lambda state: (state // 3, state % 3 == 0), name="side and chime"),
    ]


def long_climb(modest: float = 0.55) -> Problem:
    """Staying low pays `modest`. The climb takes 50 steps, and the top gives a gain of 2/3."""
    moves: list[list[list[float]]] = [[[1, 0], [0.98, 0.02]], [[0.01, 0.99], [1, 0]]]
    return Problem.from_arrays(moves, [[modest, 0.0], [1.0, 0.0]], name="long-climb")


def river_swim(length: int = 6, bank: float = 0.005) -> Problem:
    """Action 0 drifts to the bank, which pays little. Action 1 fights the current to the source."""
    moves, rewards, last = np.zeros((length, 2, length)), np.zeros((length, 2)), length - 1
    for state in range(length):
        moves[state, 0, max(0, state - 1)] = 1
        if 0 < state < last:
            moves[state, 1, state - 1 : state + 2] = 0.05, 0.6, 0.35
    moves[0, 1, :2] = moves[last, 1, -2:] = 0.4, 0.6
    rewards[0, 0], rewards[last, 1] = bank, 1
    return Problem.from_arrays(moves, rewards, name="river-swim")


def bandit(name: str, means: Sequence[float]) -> Problem:
    return Problem.from_arrays(np.ones((1, len(means), 1)), [means], name=name)


def three_arms() -> Problem:
    return bandit("three-arms", [0.9, 0.7, 0.5])


def close_arms(gap: float) -> Problem:
    """Both pay seldom, so that optimistic estimates are not cut off at 1."""
    return bandit("close-arms", [0.2 + gap / 2, 0.2 - gap / 2])


def many_arms(count: int) -> Problem:
    return bandit("many-arms", [0.7, *[0.3] * (count - 1)])


def many_signposts(states: int) -> Problem:
    """`signpost` with two more actions. They pay nothing, and keep the diameter to log₂ S."""
    moves, rewards = np.zeros((states, 4, states)), np.zeros((states, 4))
    moves[:, :2], rewards[:, :2] = 1 / states, signpost(0.4, states).mean_rewards
    for state, bit in itertools.product(range(states), range(2)):
        moves[state, 2 + bit, (2 * state + bit) % states] = 1
    return Problem.from_arrays(moves, rewards, name="many-signposts")


def slow_swing(diameter: float) -> Problem:
    """The two states of Jaksch, Ortner and Auer's lower bound. Only the second pays, and one action
    gets there twice as fast."""
    slow, fast = 1 / diameter, 2 / diameter
    moves = [[[1 - slow, slow], [1 - fast, fast]], [[slow, 1 - slow]] * 2]
    return Problem.from_arrays(moves, [[0, 0], [1, 1]], name="slow-swing")


def signpost(gap: float, states: int = 2) -> Problem:
    """The state is drawn afresh, and the action that matches its parity pays `gap` more."""
    rewards = 0.5 + gap * (np.eye(2)[np.arange(states) % 2] - 0.5)
    return Problem.from_arrays(np.full((states, 2, states), 1 / states), rewards, name="signpost")


def detour() -> Problem:
    """Staying pays 0.3 at once. Going round pays nothing once, and then up to 1 twice."""
    moves = np.zeros((3, 2, 3))
    moves[0, 0, 0] = moves[0, 1, 1] = moves[1, :, 2] = moves[2, :, 0] = 1
    return Problem.from_arrays(moves, [[0.3, 0.0], [1.0, 0.0], [1.0, 0.0]], name="detour")


def corridor() -> Problem:
    """The door pays 0.2. The far end pays 1, three unpaid steps away, and any slip leads back."""
    moves, rewards = np.zeros((4, 2, 4)), np.zeros((4, 2))
    for state in range(4):
        moves[state, 0, 0] = moves[state, 1, min(3, state + 1)] = 1
    rewards[0, 0], rewards[3, 1] = 0.2, 1
    return Problem.from_arrays(moves, rewards, name="corridor")


def shuffled(problem: Problem, rng: np.random.Generator, *, alike: bool = False) -> Problem:
    """The problem with each state's actions in a new order, so that no habit is lucky.

    With `alike`, the order is the same in all states, which keeps what an abstraction can earn.
    """
    actions = np.tile(np.arange(problem.n_actions), (problem.n_states, 1))
    actions = rng.permutation(actions, axis=1) if alike else rng.permuted(actions, axis=1)
    first = problem.pair - problem.pair % problem.n_actions
    pair = first + actions.ravel()[problem.pair]
    order = np.argsort(pair, kind="stable")
    return replace(
        problem,
        pair=pair[order],
        reward=problem.reward[order],
        target=problem.target[order],
        chance=problem.chance[order],
    )
