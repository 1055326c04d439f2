"""Tasks for `select`, and features to add to them that are of no use."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache

import gymnasium
import numpy as np
from gymnasium import spaces

from absel_verify.core.files import shipped_folder
from absel_verify.model.factored_mdp import Model
from absel_verify.model.spec.builder import build_model
from absel_verify.model.spec.yaml_reader import read_yaml

DISTRACTORS, VALUES = 3, 4


class Corridor(gymnasium.Env):
    """A sign at the start says which way to turn at the far end. It shows position and sign."""

    action_space = spaces.Discrete(3)  # on, left, right

    def __init__(self, length: int = 4) -> None:
        self.length = length
        self.observation_space = spaces.MultiDiscrete([length + 1, 3])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.sign = 0, 1 + (self.np_random.random() < 0.5)
        return np.array([0, self.sign]), {}

    def step(self, action):
        ended = self.position == self.length and action > 0
        self.position = min(self.length, self.position + (action == 0))
        reward = 10.0 * (ended and action == self.sign) - 0.1
        return np.array([self.position, 0]), reward, ended, False, {}


def position_and_first_sign(history):
    return int(history[-1][0]), int(history[0][1])


class Distracted(gymnasium.Wrapper):
    """It shows the numbers that `split` makes of an observation, and then freshly drawn ones."""

    def __init__(self, env: gymnasium.Env, split: Callable[[object], Sequence[float]] = list):
        super().__init__(env)
        self._split, self._rng, inner = split, random.Random(0), env.observation_space
        size = len(list(split(env.reset(seed=0)[0])))
        low, high = getattr(inner, "low", [0] * size), getattr(inner, "high", [99] * size)
        ends = [*low, *[0] * DISTRACTORS], [*high, *[VALUES - 1] * DISTRACTORS]
        self.observation_space = spaces.Box(*np.array(ends, float), dtype=float)

    def _shown(self, observation):
        noise = [int(VALUES * self._rng.random()) for _ in range(DISTRACTORS)]
        return np.array([*self._split(observation), *noise], float)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self._rng.seed(seed)
        observation, info = self.env.reset(seed=seed)
        return self._shown(observation), info

    def step(self, action):
        observation, *rest = self.env.step(action)
        return self._shown(observation), *rest


_DECK = [*range(1, 11), 10, 10, 10]


def _with_card(total: int, ace: int, card: int) -> tuple[int, int]:
    """`ace` says that an ace counts as 11 in the total."""
    hard, has_ace = total - 10 * ace + card, ace or card == 1
    return (hard + 10, 1) if has_ace and hard <= 11 else (hard, 0)


@cache
def _dealer_ends(total: int, ace: int) -> Counter[int]:
    """The chance of each final total, where 0 is a bust."""
    if total >= 17:
        return Counter({total * (total <= 21): Fraction(1)})
    ends = sum((_dealer_ends(*_with_card(total, ace, card)) for card in _DECK), Counter())
    return Counter({end: chance / len(_DECK) for end, chance in ends.items()})


def blackjack() -> dict[str, object]:
    """The keys of a model with the rules of Gymnasium's Blackjack, and no bonus for a natural."""
    totals = [0, *range(17, 22)]
    ends = [_dealer_ends(*_with_card(0, 0, card)) for card in range(1, 11)]
    dealt = Counter(_with_card(*_with_card(0, 0, a), b) for a in _DECK for b in _DECK)
    hands = [dealt[total, 0] + dealt[total, 1] for total in range(23)]
    soft = [Fraction(dealt[total, 1], count or 1) for total, count in enumerate(hands)]
    return {
        "constants": {
            "deck": _DECK,
            "ends": [[own[total] for total in totals] for own in ends],
            "hands": [Fraction(count, sum(hands)) for count in hands],
            "soft": soft,
        },
        "actions": ["stick", "hit"],
        "components": {
            "hand": {
                "values": "range(23)",
                "start": "categorical(range(23), hands)",
                "next": "min(22, hard + 10 * next(ace))",
            },
            "ace": {
                "values": [0, 1],
                "start": "bernoulli(soft[hand])",
                "next": "(ace or card == 1) and hard <= 11",
            },
            "dealer": {"values": "range(1, 11)", "start": "uniform(deck)"},
            "done": {"values": [0, 1], "start": 0, "next": "action == stick"},
        },
        "locals": {
            "card": "uniform(deck) * (action == hit)",
            "hard": "max(0, hand - 10 * ace) + card",
            "bank": f"categorical({totals}, ends[dealer - 1])",
        },
        "reward": "-(next(hand) > 21) if action == hit else (hand > bank) - (hand < bank)",
        "terminal": "done or hand > 21",
    }


def distracted_model(name: str, keys: dict | None = None) -> Model:
    """A model, by default a bundled one, with the components `noise_0`, `noise_1` and so on."""
    keys = keys or read_yaml((shipped_folder("models") / f"{name}.yaml").read_text(), name)
    draw = f"uniform(range({VALUES}))"
    noise = {"count": DISTRACTORS, "values": f"range({VALUES})", "start": draw, "next": draw}
    return build_model(
        **{**keys, "name": name, "components": {**keys["components"], "noise": noise}}
    )
