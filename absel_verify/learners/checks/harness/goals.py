"""What a run has to show. A goal is met as soon as it can be, so a quick learner is soon done.

A goal is a generator: it yields the time of its next look, is sent the steps since the last, and
returns why the run missed, or None. So it serves a loop of ours and a trainer's own alike.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from absel_verify.learners.problem import Array
from absel_verify.learners.world import Arena, Totals, World

FIRST_LOOK = 4_096
GOAL = 0.25  # of what random play loses
_WORSE_THAN_RANDOM = 1.2
_SETTLED = 0.002  # of what random play loses
_FADING = 0.75  # of its own earlier loss
# Leaves room for an ε of 0.3 among four actions, and none for a coin.
MOSTLY = 2 / 3
_FEWEST_EPISODES = 8


class Miss(NamedTuple):
    """Unless it is `excusable`, no sound learner would have done it, however slow."""

    cause: str
    excusable: bool = True


@dataclass(frozen=True)
class RunWindow:
    """The `latest` steps of a run, and the `whole` of it."""

    arena: Arena
    latest: Totals
    whole: Totals

    @property
    def loss(self) -> float:
        """As a share of what random play loses; NaN if there is too little to go by."""
        return self.share(float(self.latest.losses.sum()))

    @property
    def regret(self) -> float:
        return float(self.whole.losses.sum())

    @property
    def best_shares(self) -> Array:
        """By state: how often it took a best action. That is 1 where no action is worse."""
        plays, gaps = self.latest.plays, self.arena.gaps[0]
        return np.where(gaps.any(1), (plays * (gaps == 0)).sum(1) / np.maximum(1, plays.sum(1)), 1)

    def share(self, lost: float) -> float:
        count, least = self.latest.time, 1
        if self.arena.unplayed is not None:
            count, least = self.latest.episodes, _FEWEST_EPISODES
        return lost / count / self.arena.random_loss if count >= least else math.nan


Looks = Generator[int, RunWindow, Miss | None]
Goal = Callable[[int], Looks]
Objection = Callable[[RunWindow], str | None]


class Referee:
    """`due` is the time of the next look, or None once the run is decided."""

    def __init__(self, goal: Goal, steps: int) -> None:
        self.steps, self._looks = steps, goal(steps)
        self.due: int | None = next(self._looks)
        self.miss: Miss | None = None
        self.windows: list[RunWindow] = []

    def look(self, world: World) -> None:
        whole = world.totals()
        latest = whole.since(self.windows[-1].whole) if self.windows else whole
        self.windows.append(RunWindow(world.arena, latest, whole))
        try:
            self.due = self._looks.send(self.windows[-1])
        except StopIteration as decided:
            self.due, self.miss = None, decided.value


def halvings(steps: int) -> list[int]:
    return sorted({max(1, steps >> k) for k in range(max(1, steps.bit_length() - 4))})


def lasts(steps: int) -> Looks:
    yield max(1, steps // 2)
    yield steps
    return None


def learns(steps: int, *, goal: float = GOAL, objection: Objection = lambda _: None) -> Looks:
    """Met once the latest half of the run loses little, unless there is an `objection` to it."""
    for time in halvings(steps):
        window = yield time
        if time >= min(steps, FIRST_LOOK) and window.loss <= goal and not objection(window):
            return None
    loss, after = window.loss, f"after {steps:,} steps"
    if math.isnan(loss):
        return Miss(f"{after} it has played too few episodes to be judged")
    is_long = steps >= FIRST_LOOK
    if loss >= _WORSE_THAN_RANDOM:
        cause = f"{after} it is worse than random play, and loses {loss:.2g} times as much"
        return Miss(cause, excusable=not is_long)
    cause = objection(window) or f"it still loses {loss:.0%} of what random play loses"
    tried = np.flatnonzero(window.whole.plays.sum(0))
    if len(tried) == 1:
        return Miss(f"{after} it has played only action {tried[0]}: {cause}", not is_long)
    return Miss(f"{after} {cause}")


def settles(steps: int, *, done_from: float = math.inf) -> Looks:
    """Met if the loss in the second half is next to nothing, or well below what it was."""
    earlier, later = [], []
    for time in halvings(max(1, steps // 2)):
        if (loss := (yield time).loss) <= _SETTLED and time >= done_from:
            return None
        earlier += [loss] if steps / 16 < time <= steps / 4 else []
    for part in range(9, 17):
        loss = (yield -(-steps * part // 16)).loss
        later += [] if math.isnan(loss) else [loss]
    # The two worst of eight parts are left out, since optimistic learners explore in rare bursts.
    early, late = np.mean(earlier or 1), np.mean(sorted(later)[:-2] or 1)
    if late <= GOAL and late <= max(_SETTLED, _FADING * float(early)):
        return None
    return Miss(
        f"after {steps:,} steps it loses {late:.1%} of what random play loses, and {early:.1%} "
        "much earlier"
    )


def chooses_well(steps: int, *, first_look: int = FIRST_LOOK, goal: float = math.inf) -> Looks:
    """Met once, in each state where the choice matters, the latest half mostly has the best action.

    A bug may take a while to lead a learner astray, so no look before `first_look` counts.
    """
    for time in halvings(steps):
        window = yield time
        shares = window.best_shares
        if time >= min(steps, first_look) and shares.min() >= MOSTLY and window.loss <= goal:
            return None
    return Miss(
        f"after {steps:,} steps it takes the best action {shares.min():.0%} of the time in state "
        f"{shares.argmin()}, and loses {window.loss:.0%} of what random play loses"
    )
