"""Estimates as results hold them."""

from __future__ import annotations

from dataclasses import dataclass

Interval = tuple[float, float]


@dataclass(frozen=True)
class OptimalEstimate:
    """What the best policy found that sees the whole state earns.

    `beats_random_play` is whether it clearly earns more than both uniform play and always playing
    its own commonest action.
    """

    interval: Interval
    confidence: float
    episodes: int
    random_play: Interval | None
    beats_random_play: bool


@dataclass(frozen=True)
class ValueEstimate:
    """What the policy found for an abstraction earns, and how much less than when seeing all.

    Unless the search `beats_random_play` when it sees all, a small loss means nothing.
    """

    value: Interval
    loss: Interval
    confidence: float
    episodes: int
    beats_random_play: bool
