"""Running any learner on a problem, and measuring its regret."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from absel_verify.learners.average_reward import long_run
from absel_verify.learners.interface import Learner, Observer, checked_action
from absel_verify.learners.planning import Planner
from absel_verify.learners.problem import UNIT, Problem, require
from absel_verify.learners.tabular import Tabular
from absel_verify.learners.world import Arena, Watch, World, continuing_arena

_POINTS_A_DECADE = 6


@dataclass(frozen=True)
class Run:
    """At each of `times`: the summed reward, and the summed Bellman gaps of the actions played.

    Both are in the model's own reward units.
    """

    times: tuple[int, ...]
    reward: tuple[float, ...]
    regret: tuple[float, ...]


def run(
    learner: Learner, problem: Problem, steps: int, *, seed: int = 0, compiled: bool = True
) -> Run:
    """Play `steps` steps. The learner is given rewards rescaled to [0, 1].

    A built-in learner that plans runs in compiled code, which makes the same run.

    Args:
        learner: An object with `act` and `observe`.
        problem: The problem to play.
        steps: The length of the run.
        seed: The seed of the problem's draws.
        compiled: Whether a built-in learner uses its compiled loop.

    Returns:
        The reward and the regret, at times that are evenly spaced on a log axis.

    Raises:
        InputError: If the learner does not fit the problem, or returns a bad action.

    Example:
        >>> from absel_verify.learners import OptimalPlay
        >>> problem = Problem.from_arrays([[[1], [1]]], [[0.25, 0.75]])
        >>> run(OptimalPlay(problem), problem, 100).regret[-1]
        0.0
    """
    require(steps >= 1, "steps", steps, "1 or more")
    if isinstance(learner, Tabular):
        given = learner.reward_range
        require(given == UNIT, "reward_range", given, "none here: a problem rescales itself")
    arena = continuing_arena(long_run(problem))
    match = Match(learner, arena, np.random.default_rng(seed), compiled=compiled)
    times, rewards, regrets = checkpoints(int(steps)), [], []
    low, high = problem.reward_range
    for time in times:
        match.play_until(time)
        rewards.append(low * time + (high - low) * match.world.reward)
        regrets.append((high - low) * match.world.regret)
    return Run(tuple(times), tuple(rewards), tuple(regrets))


def checkpoints(steps: int) -> list[int]:
    """Times up to `steps`, evenly spaced on a log axis."""
    powers = range(_POINTS_A_DECADE, _POINTS_A_DECADE * len(str(steps)))
    times = (round(10 ** (power / _POINTS_A_DECADE)) for power in powers)
    return [*(time for time in times if time < steps), steps]


class Match:
    """A learner in a world. `watch` is called once it has planned, and before it steps."""

    def __init__(
        self, learner: Learner, arena: Arena, rng: np.random.Generator, *, compiled: bool = True
    ) -> None:
        self._planner: Planner | None = None
        if isinstance(learner, Tabular) and arena.is_plain:
            arena = learner._stage(arena)
            if compiled and isinstance(learner, Planner) and learner._can_compile():
                self._planner = learner
        self.learner, self._observer = learner, Observer(learner)
        self.world = World(arena, rng, shows_ends=self._observer.terminated)
        self.world.reset()
        self.watch: Watch | None = None

    def play_until(self, time: int) -> None:
        world, observer, watch = self.world, self._observer, self.watch
        if self._planner:
            self._planner._advance(world, time - world.time, watch)
            return
        act, n_actions, state = self.learner.act, world.problem.n_actions, world.shown
        observe = observer.given()
        at_the_end, at_the_limit = observer.given(terminated=True), observer.given(truncated=True)
        knows_episodes = observer.terminated or observer.truncated
        for _ in range(time - world.time):
            action = act(state)
            if type(action) is not int or not 0 <= action < n_actions:
                action = checked_action(action, n_actions)
            if watch:
                watch()
            reached, reward, terminated, truncated = world.step(action)
            if terminated or truncated:
                start, closing = world.reset(), at_the_end if terminated else at_the_limit
                closing(state, action, reward, reached if knows_episodes else start)
                state = start
            else:
                observe(state, action, reward, reached)
                state = reached
