"""A solved problem being played, with or without episodes, and the record of what happened."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from absel_verify.learners.average_reward import LongRun
from absel_verify.learners.episodes import EpisodeValues, EpisodicProblem
from absel_verify.learners.problem import Array, Problem

_BLOCK = 1_000
# Some learners update only when an episode is over, so a problem without end is cut this often.
_USUAL_LIMIT = 128

Watch = Callable[[], None]


@dataclass(frozen=True, eq=False)
class Arena:
    """A problem as a learner meets it. Losses are in the rewards that it is given.

    `gaps` is by time, state and action; with one time it holds for all. With `unplayed`, regret
    counts by the episode, and that array is what one loses if it is left at a time and state.
    With a `clock`, a count of steps modulo that number is part of each state that is shown.
    If it `carries_on`, each episode starts where the last one stopped.
    """

    problem: Problem
    rewards: Array  # by outcome
    gaps: Array
    random_loss: float
    ends: Array | None = None  # by outcome
    limit: int | None = None
    unplayed: Array | None = None
    candidates: Sequence[Array] = ()
    clock: int = 1
    carries_on: bool = False

    @property
    def n_states(self) -> int:
        return self.problem.n_observations * self.clock

    @property
    def is_plain(self) -> bool:
        """Whether it only goes from state to state, as a compiled loop can."""
        return self.ends is None and self.limit is None and self.clock == 1

    def with_time_limit(self) -> Arena:
        return self if self.limit else replace(self, limit=_USUAL_LIMIT)

    def seen_through(self, labels: Array) -> Arena:
        return replace(self, problem=self.problem.seen_through(labels), candidates=())


def continuing_arena(best: LongRun) -> Arena:
    problem, scale = best.problem, float(np.ptp(best.problem.reward_range))
    return Arena(problem, problem.reward, best.gaps[None] / scale, best.random_loss / scale)


def episodic_arena(problem: EpisodicProblem, values: EpisodeValues, *, shows_ends: bool) -> Arena:
    """A shift of the rewards would change which end is best, so they are only scaled.

    A learner that cannot be told of an end gets them within [0, 1], and rests in the end state
    until the time limit. Every episode is then as long, and a shift changes nothing.
    """
    steps, (low, high) = problem.steps, problem.steps.reward_range
    rewards, scale = steps.reward, high - low
    if shows_ends and problem.ends.any():
        scale = max(-low, high)
        rewards = problem.rewards / scale
    return Arena(
        steps,
        rewards,
        values.gaps / scale,
        values.random_loss / scale,
        ends=problem.ends,
        limit=len(values.gaps),
        unplayed=values.random_losses / scale,
    )


class Totals(NamedTuple):
    """A run so far. `cut` episodes were stopped before an end."""

    time: int
    plays: Array  # by state and action
    losses: Array  # by state and action
    episodes: int = 0
    cut: int = 0

    def since(self, earlier: Totals) -> Totals:
        return Totals(*(now - then for now, then in zip(self, earlier, strict=True)))  # type: ignore[operator]


class World:
    """Regret and the checks on episodes come from `tally`, never from a learner's own counts.

    Each step takes one uniform number, so `step` and a compiled loop on `table` make the same run.
    """

    def __init__(self, arena: Arena, rng: np.random.Generator, *, shows_ends: bool = True) -> None:
        self.arena, self.problem, self._shows_ends = arena, (problem := arena.problem), shows_ends
        self.tally = np.zeros(len(problem.pair), np.int64)
        self.table = (
            problem.first_outcome,
            problem.cumulative,
            problem.target,
            arena.rewards,
            self.tally,
        )
        # Python reads a view of an array's memory several times faster than the array.
        self._views = tuple(part.data for part in self.table)
        self._ends = (np.zeros(len(problem.pair), bool) if arena.ends is None else arena.ends).data
        self._shown = (problem.observation * arena.clock).data
        self._gaps = arena.gaps.ravel().data if len(arena.gaps) > 1 else None
        self._losses = [0.0] * problem.mean_rewards.size  # what the tally cannot tell
        self._starts = np.flatnonzero(problem.start).tolist()
        self._start_thresholds = np.cumsum(problem.start[self._starts])[:-1].tolist()
        self.time = self.state = self._episodes = self._cut = self._age = 0
        self._has_ended = False
        self.draw_from(rng)

    def draw_from(self, rng: np.random.Generator) -> None:
        self.rng, self._draw = rng, _uniforms(rng).__next__

    @property
    def shown(self) -> int:
        return self._shown[self.state] + self.time % self.arena.clock

    @property
    def reward(self) -> float:
        return float(self.tally @ self.arena.rewards)

    @property
    def regret(self) -> float:
        return float(self.totals().losses.sum())

    def totals(self) -> Totals:
        gaps = self.arena.gaps
        plays = np.bincount(self.problem.pair, self.tally).reshape(gaps[0].shape)
        losses = np.reshape(self._losses, plays.shape) + (len(gaps) == 1) * plays * gaps[0]
        return Totals(self.time, plays, losses, self._episodes, self._cut)

    def reset(self, *, afresh: bool = False) -> int:
        """Begin an episode. One that is under way is charged as if random play had finished it."""
        if self._age:
            if self.arena.unplayed is not None:
                rest = self.arena.unplayed[self._age, self.state]
                self._losses[self.state * self.problem.n_actions] += float(rest)
            self._close()
        if afresh or not (self.arena.carries_on and self.time):
            self.state = self._starts[bisect.bisect(self._start_thresholds, self._draw())]
        return self.shown

    def step(self, action: int) -> tuple[int, float, bool, bool]:
        """The next state as it is shown, the reward, terminated and truncated."""
        first, cumulative, target, rewards, tally = self._views
        pair = self.state * self.problem.n_actions + action
        if self._gaps:
            self._losses[pair] += self._gaps[self._age * len(self._losses) + pair]
        outcome = bisect.bisect(cumulative, self._draw(), first[pair], first[pair + 1])
        tally[outcome] += 1
        self.state = target[outcome]
        self.time += 1
        self._age += 1
        if terminated := bool(self._ends[outcome]):
            self._has_ended, terminated = True, self._shows_ends
        truncated = self._age == self.arena.limit and not terminated
        if terminated or truncated:
            self._close()
        return self.shown, rewards[outcome], terminated, truncated

    def _close(self) -> None:
        self._episodes += 1
        self._cut += not self._has_ended
        self._age, self._has_ended = 0, False


def _uniforms(rng: np.random.Generator) -> Iterator[float]:
    yield rng.random()  # for the start, after which a compiled loop may take over
    while True:
        yield from rng.random(_BLOCK).tolist()
