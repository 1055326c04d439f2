"""The explicit bounds, for rewards in [0, 1]. docs/regret.md derives them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from scipy import optimize

JAKSCH_CONSTANT = 34
_LOG_FARTHEST = 200.0


def most_episodes(steps: float, size: int, actions: int) -> float:
    """How often the count of one of `size` × `actions` pairs can double."""
    pairs = size * actions
    return pairs * math.log2(8 * max(steps, pairs) / pairs)


def ucrl2_bound(steps: float, states: int, actions: int, diameter: float, delta: float) -> float:
    """Theorem 2 of Jaksch, Ortner and Auer. A single state counts as a diameter of 1."""
    return (
        JAKSCH_CONSTANT
        * max(1, diameter)
        * states
        * math.sqrt(actions * steps * math.log(steps / delta))
    )


def ucb_ms_bound(
    steps: float,
    largest: int,
    effective: int,
    actions: int,
    diameter: float,
    delta: float,
    endings: float,
) -> float:
    """`largest` is S_max, `effective` S_Φ, and `endings` the episodes cut short."""
    episodes = endings + most_episodes(steps, effective, actions)
    rewards = math.sqrt(14 * math.log(2 * largest * actions * steps / delta))
    moves = diameter * math.sqrt(14 * largest * math.log(2 * actions * steps / delta))
    estimation = (1 + math.sqrt(2)) * (rewards + moves + 1) * math.sqrt(effective * actions * steps)
    noise = math.sqrt(episodes * steps * math.log(4 * steps**3 / delta) / 2)
    return estimation + (diameter + 1) * (noise + episodes)


def kl_bound(steps: float, sizes: Sequence[int], actions: int, span: float, delta: float) -> float:
    """For the sets by KL, on models of these `sizes`. No plan is held to more than `span`."""
    largest, pairs = max(sizes), sum(sizes) * actions
    level = math.log((steps + 1) * 2 * largest * actions * (largest + 1) / delta)
    episodes = len(sizes) + most_episodes(steps, sum(sizes), actions)
    width = math.sqrt(2 * level) * (1 + span * math.sqrt(largest)) + 1
    estimation = (1 + math.sqrt(2)) * width * math.sqrt(pairs * steps)
    unseen = 2 * span * largest * level * pairs * (1 + math.log2(steps))
    noise = math.sqrt(episodes * steps * math.log(4 * steps**3 / delta) / 2)
    return estimation + unseen + (span + 1) * (noise + episodes)


def unknown_size_bound(
    steps: float, product: float, effective: int, models: int, actions: int, delta: float
) -> float:
    """The poster's bound where `product`, a bisimulation's diameter × size, is guessed.

    The poster leaves its constant open, so UCRL2's is taken.
    """
    size = effective + models * math.log2(product)
    return JAKSCH_CONSTANT * product * math.sqrt(size * actions * steps * math.log(steps / delta))


def bandit_bound(steps: float, gaps: Sequence[float], delta: float) -> float:
    """UCRL2 on one state picks an arm only while twice its radius covers its gap, and an episode
    at most doubles the arm's count."""
    spread = 28 * math.log(2 * len(gaps) * steps / delta)
    return sum(spread / gap + gap for gap in gaps if gap > 0)


def martingale_bound(squared_ranges: float, delta: float) -> float:
    """At all times at once, by Robbins's normal mixture, given the increments' squared ranges."""
    variance = 1 + squared_ranges / 4
    return math.sqrt(variance * math.log(variance / delta**2))


def vacuous_until(bound: Callable[[float], float], random_loss: float, first: int = 1) -> float:
    """The horizon from which `bound` is below what random play loses."""

    def excess(log_steps: float) -> float:
        return bound(math.exp(log_steps)) / math.exp(log_steps) - random_loss

    if random_loss <= 0 or excess(_LOG_FARTHEST) >= 0:
        return math.inf
    if excess(math.log(first)) < 0:
        return first
    return math.exp(optimize.brentq(excess, math.log(first), _LOG_FARTHEST))
