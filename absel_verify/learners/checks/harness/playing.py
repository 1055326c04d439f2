"""One run of a learner, or of a trainer, for as long as its referee looks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from absel_verify.learners.checks.harness.interface import Factory, Interface, observer_of
from absel_verify.learners.checks.harness.isolation import LearnerFault
from absel_verify.learners.checks.harness.referee import Referee
from absel_verify.learners.environment import checked_action
from absel_verify.learners.episode_world import Arena, EpisodeWorld
from absel_verify.learners.running import Match, has_own_loop

STEPS_A_BEAT = 1_000
# Some learners update only when an episode is over, so a problem without end is cut this often.
_USUAL_LIMIT = 128
# A trainer may round its steps down to whole batches.
_LEAST_SHARE_OF_STEPS = 0.75


class Progress:
    """The steps of the run that is under way, or None before it. `beat` shows that it lives."""

    def __init__(self, beat: Callable[[], None] = lambda: None) -> None:
        self.beat = beat
        self.steps: Callable[[], int] | None = None


class _Decided(BaseException):
    """Takes a trainer out of its loop. No `except Exception` of its own catches it."""


def with_time_limit(arena: Arena) -> Arena:
    return arena if arena.limit else replace(arena, limit=_USUAL_LIMIT)


def play_learner(
    learner: Any,
    interface: Interface,
    referee: Referee,
    rng: np.random.Generator,
    progress: Progress,
) -> None:
    arena = with_time_limit(referee.arena) if interface.truncated else referee.arena
    world = EpisodeWorld(arena, rng, shows_ends=interface.terminated)
    act, observe, n_actions = learner.act, observer_of(learner), arena.problem.n_actions
    knows_episodes = interface.terminated or interface.truncated
    state, done = world.reset(), 0
    progress.steps = lambda: done
    while referee.due is not None:
        for _ in range(min(STEPS_A_BEAT, referee.due - done)):
            action = act(state)
            if type(action) is not int or not 0 <= action < n_actions:
                action = checked_action(action, n_actions)
            reached, reward, terminated, truncated = world.step(action)
            following = world.reset() if terminated or truncated else reached
            shown = reached if knows_episodes else following
            observe(state, action, reward, shown, terminated, truncated)
            state = following
            done += 1
        progress.beat()
        if done >= referee.due:
            referee.look(world.totals())


def play_built_in(
    learner: Any, interface: Interface, referee: Referee, rng: np.random.Generator
) -> None:
    """In its compiled loop, where there is one for the problem."""
    arena = referee.arena
    selects = interface.candidates and arena.candidates
    if arena.best is None or selects or not has_own_loop(learner):
        play_learner(learner, interface, referee, rng, Progress())
        return
    match = Match(learner, arena.best, rng)
    while referee.due is not None:
        match.play_until(referee.due)
        referee.look(match.totals())


def play_trainer(
    train: Factory, referee: Referee, rng: np.random.Generator, progress: Progress, *, one_hot: bool
) -> None:
    from absel_verify.learners.checks.harness.recording_env import RecordingEnv

    env = RecordingEnv(with_time_limit(referee.arena), rng, one_hot=one_hot)
    latest: list[EpisodeWorld] = []

    def on_step(world: EpisodeWorld) -> None:
        latest[:] = [world]
        if world.time % STEPS_A_BEAT == 1:
            progress.beat()
        while referee.due is not None and world.time >= referee.due:
            referee.look(world.totals())
        if referee.due is None:
            raise _Decided

    env.on_step, progress.steps = on_step, lambda: env.steps
    try:
        train(env, referee.steps, int(rng.integers(2**31)))
    except _Decided:
        return
    if referee.due is not None and env.steps < _LEAST_SHARE_OF_STEPS * referee.steps:
        raise LearnerFault(
            f"it returned after {env.steps:,} of {referee.steps:,} steps on the environment that "
            "it was given; steps on a copy do not count"
        )
    while referee.due is not None:
        referee.look(latest[0].totals())
