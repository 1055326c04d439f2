"""Looking at a run at the times that a goal asks for.

A goal is a generator: it yields the time of its next look, is sent the steps since the last, and
returns why the run missed, or None. So it serves a loop of ours and a trainer's own alike.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from absel_verify.learners.episode_world import Arena, Totals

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

    def share(self, lost: float) -> float:
        count, least = self.latest.time, 1
        if self.arena.unplayed is not None:
            count, least = self.latest.episodes, _FEWEST_EPISODES
        return lost / count / self.arena.random_loss if count >= least else math.nan


Looks = Generator[int, RunWindow, Miss | None]
Goal = Callable[[int], Looks]


class Referee:
    """`due` is the time of the next look, or None once the run is decided."""

    def __init__(self, arena: Arena, goal: Goal, steps: int) -> None:
        self.arena, self.steps, self._looks = arena, steps, goal(steps)
        self.due: int | None = next(self._looks)
        self.miss: Miss | None = None
        self.times: list[int] = []
        self.regret: list[float] = []
        nothing = np.zeros(arena.gaps.shape[1:])
        self.totals = Totals(0, nothing, nothing)

    def look(self, totals: Totals) -> None:
        window, self.totals = RunWindow(self.arena, totals.since(self.totals), totals), totals
        self.times.append(totals.time)
        self.regret.append(float(totals.losses.sum()))
        try:
            self.due = self._looks.send(window)
        except StopIteration as decided:
            self.due, self.miss = None, decided.value
