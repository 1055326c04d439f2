"""Estimates as results hold them."""

from __future__ import annotations

from dataclasses import dataclass

from absel_verify.solvers.ranges import Ends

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
    """What the policy found for an abstraction earns, and what follows for the loss.

    `loss` covers what the best policy loses, so it runs from 0 to the optimum's ceiling less
    `value`. `search_loss` covers the gap between the two policies that were found, and means
    nothing unless the search `beats_random_play`. Older results have that gap as their `loss`.
    """

    value: Interval
    loss: Ends
    confidence: float
    episodes: int
    beats_random_play: bool
    search_loss: Interval | None = None
