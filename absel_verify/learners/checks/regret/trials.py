"""One optimistic learner on one problem: its bounds, its horizon, and a watched run."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, TypedDict

import numpy as np

from absel_verify.learners.checks.harness.result import Elimination
from absel_verify.learners.checks.regret import bounds
from absel_verify.learners.checks.regret.invariants import EpisodeMonitor, RunawayError, Tried
from absel_verify.learners.checks.regret.premises import Truth
from absel_verify.learners.optimistic import DELTA, PATIENCE, Optimistic
from absel_verify.learners.running import Match, checkpoints
from absel_verify.learners.state_models import StateModel

_USUAL_STEPS = 10**7
_MOST_STEPS = 5 * 10**8
_MANY_PAIRS = 400

Kind = Callable[..., Optimistic]  # `Ucrl2` or `UcbMs`, or a variant


class UcbMsOptions(TypedDict, total=False):
    diameter: float
    guess: str
    doubling: str


class Bound(StrEnum):
    WORST_CASE = "regret-bound"
    BY_EPISODE = "episode-bound"
    BY_GAP = "gap-bound"
    UNKNOWN_SIZE = "unknown-size-bound"


class TrialRun(NamedTuple):
    """It travels as a JSON list. The three series after `times` are by time."""

    times: tuple[int, ...]
    regret: tuple[float, ...]  # summed Bellman gaps
    realised: tuple[float, ...]  # T ρ* less the rewards
    episode_bound: tuple[float, ...]
    tried: Tried
    largest_guess: float
    played: list[int]
    shortfalls: list[tuple[int, str, float, bool]]

    @property
    def eliminations(self) -> tuple[Elimination, ...]:
        return tuple(
            Elimination(time=time, model=model, diameter=diameter, eliminated=eliminated)
            for time, model, diameter, eliminated in self.shortfalls
        )


class Expectation(NamedTuple):
    """What each run of a trial should show by `steps`. `fault` says what a run shows instead."""

    name: str
    claim: str
    fault: Callable[[TrialRun], str | None]
    steps: int


@dataclass(frozen=True, eq=False)
class Trial:
    """With `models` the learner is a `UcbMs` with these `options`, and else a `Ucrl2`."""

    label: str
    truth: Truth
    models: Sequence[StateModel] | None = None
    options: UcbMsOptions = field(default_factory=UcbMsOptions)
    expectation: Expectation | None = None
    only: tuple[Bound, ...] | None = None  # the bounds to check, if not all that apply
    least_steps: int = 0
    sets: str = "paper"

    @property
    def unmet(self) -> str | None:
        return self.truth.unmet(self.options.get("diameter"))

    @property
    def bounds(self) -> tuple[Bound, ...]:
        applies = {
            Bound.WORST_CASE: True,
            Bound.BY_EPISODE: self.models is None
            or "diameter" in self.options
            or self.sets == "kl",
            Bound.BY_GAP: self.models is None and self.truth.problem.n_states == 1,
            Bound.UNKNOWN_SIZE: self.options.get("guess") == "diameter-times-size",
        }
        return tuple(bound for bound in Bound if applies[bound]) if self.only is None else self.only

    def worst_case(self, steps: float, largest_guess: float = 0.0) -> float:
        lifted, actions = self.truth.lifted, self.truth.problem.n_actions
        largest, diameter = max(lifted.sizes), self.options.get("diameter")
        if self.sets == "kl":
            span = max(self.truth.diameter, largest_guess)
            return bounds.kl_bound(steps, lifted.sizes, actions, span, DELTA)
        if self.models is None:
            # UCRL2 is UCB-MS with one model, whose bound is usually the smaller.
            terms = actions, self.truth.diameter, DELTA
            derived = bounds.ucb_ms_bound(steps, largest, largest, *terms, 1)
            return min(derived, bounds.ucrl2_bound(steps, largest, *terms))
        endings, waiting = float(len(self.models)), 0.0
        if diameter is None:
            # A bisimulation's guess stops doubling at twice what it needs.
            enough = 2 * max(1, self.truth.diameter)
            if self.options.get("guess") == "diameter-times-size":
                enough *= largest
            diameter = max(enough, largest_guess)
            endings *= 2 * (1 + math.log2(diameter * largest))
            waiting = 0 if self.options.get("doubling") == "poster" else enough**PATIENCE
        return waiting + bounds.ucb_ms_bound(
            steps, largest, lifted.effective_size, actions, diameter, DELTA, endings
        )

    def limits(self, bound: Bound, run: TrialRun) -> tuple[float, ...]:
        """At each time of the run."""
        truth = self.truth
        if bound is Bound.BY_EPISODE:
            return run.episode_bound
        if bound is Bound.WORST_CASE:
            return tuple(self.worst_case(time, run.largest_guess) for time in run.times)
        if bound is Bound.BY_GAP:
            gaps = truth.arena.gaps[0, 0].tolist()
            return tuple(bounds.bandit_bound(time, gaps, DELTA) for time in run.times)
        models = zip(truth.diameters, truth.lifted.sizes, strict=True)
        product = min(max(1, diameter) * size for diameter, size in models if diameter is not None)
        sizes = truth.lifted.effective_size, len(truth.diameters), truth.problem.n_actions
        return tuple(bounds.unknown_size_bound(time, product, *sizes, DELTA) for time in run.times)

    def vacuous_until(self, largest_guess: float = 0.0) -> float:
        random_loss = 0 if self.unmet else self.truth.arena.random_loss
        return bounds.vacuous_until(lambda time: self.worst_case(time, largest_guess), random_loss)

    @property
    def horizon(self) -> int:
        """Past where the bound starts to say something, if that can be reached in seconds."""
        if (steps := 1.2 * self.vacuous_until()) <= _MOST_STEPS:
            steps = max(_USUAL_STEPS, float(f"{steps:.2g}"))
        else:
            pairs = sum(self.truth.lifted.sizes) * self.truth.problem.n_actions
            steps = _USUAL_STEPS // (100 if pairs > _MANY_PAIRS else 1)
        return max(int(steps), self.least_steps, self.expectation.steps if self.expectation else 0)

    def learner(self, kind: Kind) -> Optimistic:
        problem = self.truth.problem
        if self.models is None:
            return kind(problem.n_observations, problem.n_actions, sets=self.sets)
        return kind(self.models, problem, sets=self.sets, **self.options)

    def run(self, kind: Kind, steps: int, seed: int) -> TrialRun:
        match = Match(learner := self.learner(kind), self.truth.arena, np.random.default_rng(seed))
        world, episodes, rows = match.world, learner.episodes, []
        labels = learner._label_tables(world)
        match.watch = monitor = EpisodeMonitor(world, learner, self.truth, labels, learner.sizes)
        with contextlib.suppress(RunawayError):
            for time in checkpoints(steps):
                match.play_until(time)
                realised = time * self.truth.gain - world.reward
                rows.append((time, world.regret, realised, monitor.episode_bound(DELTA / 2)))
        ends = [*(episode.start for episode in episodes[1:]), world.time]
        return TrialRun(
            *zip(*rows, strict=True),  # type: ignore[arg-type]
            tried=monitor.finish(),  # type: ignore[misc]
            largest_guess=max(episode.diameter or 0 for episode in episodes),
            played=sorted({episode.model for episode in episodes}),
            shortfalls=[
                (end, self.truth.lifted.names[one.model], one.diameter or 0, one.eliminated)
                for one, end in zip(episodes, ends, strict=True)
                if one.broken
            ],
        )
