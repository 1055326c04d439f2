"""One optimistic learner on one problem: its bound, its horizon, and a watched run."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

import numpy as np

from absel_verify.learners.checks.harness.assumptions import ProblemAnalysis, in_unit_rewards
from absel_verify.learners.checks.harness.result import Elimination
from absel_verify.learners.checks.regret import bounds
from absel_verify.learners.checks.regret.episode_invariants import (
    EpisodeMonitor,
    RunawayError,
    Tried,
)
from absel_verify.learners.model_elimination import PATIENCE
from absel_verify.learners.optimistic import DELTA, UcbMs, Ucrl2
from absel_verify.learners.running import Match, checkpoints
from absel_verify.learners.state_models import StateModel

_USUAL_STEPS = 10**7
_MOST_STEPS = 5 * 10**8
_MANY_PAIRS = 400


class UcbMsOptions(TypedDict, total=False):
    diameter: float
    guess: str
    doubling: str


class TrialRun(NamedTuple):
    """It travels as a JSON list. The three series after `times` are by time."""

    times: Sequence[int]
    regret: Sequence[float]  # summed Bellman gaps
    realised: Sequence[float]  # T ρ* less the rewards
    episode_bound: Sequence[float]
    tried: Tried
    largest_guess: float
    played: Sequence[int]
    shortfalls: Sequence[tuple[int, str, float, bool]]

    @property
    def eliminations(self) -> list[Elimination]:
        return [Elimination(*row) for row in self.shortfalls]


@dataclass(frozen=True, eq=False)
class Trial:
    """With `models` the learner is a `UcbMs` with these `options`, and else a `Ucrl2`."""

    label: str
    truth: ProblemAnalysis
    models: Sequence[StateModel] | None = None
    options: UcbMsOptions = field(default_factory=UcbMsOptions)

    @property
    def unmet(self) -> str | None:
        return self.truth.unmet(self.options.get("diameter"))

    @property
    def random_loss(self) -> float:
        return in_unit_rewards(self.truth.best)[1]

    def bound(self, steps: float, largest_guess: float = 0.0) -> float:
        lifted, actions = self.truth.lifted, self.truth.problem.n_actions
        largest, diameter = max(lifted.sizes), self.options.get("diameter")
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

    @property
    def vacuous_until(self) -> float:
        return math.inf if self.unmet else bounds.vacuous_until(self.bound, self.random_loss)

    @property
    def horizon(self) -> int:
        """Past where the bound starts to say something, if that can be reached in seconds."""
        if (steps := 1.2 * self.vacuous_until) <= _MOST_STEPS:
            return max(_USUAL_STEPS, int(float(f"{steps:.2g}")))
        pairs = sum(self.truth.lifted.sizes) * self.truth.problem.n_actions
        return _USUAL_STEPS // (100 if pairs > _MANY_PAIRS else 1)

    def match(self, kind: type[Any], seed: int, *, compiled: bool = True) -> Match:
        problem = self.truth.problem
        if self.models is None:
            learner = kind(problem.n_observations, problem.n_actions)
        else:
            learner = kind(self.models, problem, **self.options)
        return Match(learner, self.truth.best, np.random.default_rng(seed), compiled=compiled)

    def run(self, kind: type[Ucrl2 | UcbMs], steps: int, seed: int) -> TrialRun:
        match = self.match(kind, seed)
        learner, world = match.learner, match.world
        sizes = learner.sizes if self.models else [learner.n_states]
        match.watch = monitor = EpisodeMonitor(
            world, learner, self.truth, learner._label_tables(world), sizes
        )
        times, gain = checkpoints(steps), in_unit_rewards(self.truth.best)[0]
        regret, realised, episode_bound = [], [], []
        with contextlib.suppress(RunawayError):
            for time in times:
                match.play_until(time)
                regret.append(match.regret)
                realised.append(time * gain - match.reward)
                episode_bound.append(monitor.episode_bound(DELTA / 2))
        starts = [episode.start for episode in learner.episodes]
        spans = zip(learner.episodes, itertools.pairwise([*starts, world.time]), strict=True)
        return TrialRun(
            times=times[: len(regret)],
            regret=regret,
            realised=realised,
            episode_bound=episode_bound,
            tried=monitor.finish(),
            largest_guess=max(episode.diameter or 0 for episode in learner.episodes),
            played=sorted({episode.model for episode in learner.episodes}),
            shortfalls=[
                (end, self.truth.lifted.names[episode.model], episode.diameter, episode.eliminated)
                for episode, (_, end) in spans
                if episode.broken
            ],
        )
