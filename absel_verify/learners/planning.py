"""Learners that count what they see, and follow one plan until an episode ends."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from absel_verify.core.errors import InputError
from absel_verify.learners import kernels
from absel_verify.learners.average_reward import long_run
from absel_verify.learners.problem import UNIT, Array, Problem, check_size
from absel_verify.learners.tabular import Tabular
from absel_verify.learners.world import Watch, World

NEVER = 2**62
# Compiled code cannot be interrupted, so it returns this often.
_STRETCH = 2**24


class Counts:
    """One model's visits, summed rewards and transitions."""

    def __init__(self, name: str, n_states: int, n_actions: int) -> None:
        check_size(name, n_states, n_actions)
        self.visits = np.zeros((n_states, n_actions))
        self.rewards = np.zeros((n_states, n_actions))
        self.moves = np.zeros((n_states, n_actions, n_states))

    def add(self, state: int, action: int, reward: float, following: int) -> None:
        self.visits[state, action] += 1
        self.rewards[state, action] += reward
        self.moves[state, action, following] += 1

    def add_tally(self, world: World, labels: Array, tally: Array) -> None:
        problem, taken = world.problem, np.flatnonzero(tally)
        state, action = np.divmod(problem.pair[taken], problem.n_actions)
        pairs, times = (labels[state], action), tally[taken].astype(float)
        np.add.at(self.visits, pairs, times)
        np.add.at(self.rewards, pairs, times * problem.reward[taken])
        np.add.at(self.moves, (*pairs, labels[problem.target[taken]]), times)

    def room(self, policy: Array) -> Array:
        """How often each state's action may be played before its count has doubled."""
        return np.maximum(1, self.visits[np.arange(len(policy)), policy]).astype(np.int64)


@dataclass
class Plan:
    """An episode ends at its `deadline`, when a state has no `room` left, or its promise breaks.

    `errors` is what a step in each state adds to the threshold; if infinite, nothing is tested.
    """

    model: int
    policy: Array
    room: Array
    errors: Array
    deadline: int = NEVER
    promise: float = 0.0
    diameter: float = 0.0
    delta: float = 1.0
    start: int = 0
    ledger: Array = field(default_factory=lambda: np.zeros(3))  # steps, shortfall, summed errors


def untested(policy: Array, room: Array, deadline: int = NEVER) -> Plan:
    return Plan(0, policy, room, np.full(len(policy), np.inf), deadline)


class Planner(Tabular):
    """Subclasses give `_counts` and `_new_plan`. With several models, they also read states."""

    _counts: Sequence[Counts] = ()
    _plan: Plan | None = None
    _time = 0

    def _new_plan(self) -> Plan:
        raise NotImplementedError

    def _promise_broke(self) -> None:
        raise NotImplementedError

    def _labels_of(self, state: int) -> Sequence[int]:
        """The current state by model."""
        return (self._checked(state),)

    def _labels_after(self, action: int, reward: float, next_state: int) -> Sequence[int]:
        return (self._checked(next_state),)

    def _label_tables(self, world: World) -> Sequence[Array]:
        return (world.problem.observation,)

    def _can_compile(self) -> bool:
        """The compiled loop would pass over an `act` or `observe` that a subclass has changed."""
        return all(
            getattr(method, "__module__", None) == __name__ for method in (self.act, self.observe)
        )

    def act(self, state: int) -> int:
        labels = self._labels_of(state)
        plan = self._plan_for(labels)
        return int(plan.policy[labels[plan.model]])

    def observe(self, state: int, action: int, reward: float, next_state: int) -> None:
        scaled, before = self._scaled(action, reward), self._labels_of(state)
        after = self._labels_after(action, reward, next_state)
        for counts, seen, following in zip(self._counts, before, after, strict=False):
            counts.add(seen, action, scaled, following)
        self._time += 1
        if (plan := self._plan) is None:
            return
        seen, ledger = before[plan.model], plan.ledger
        if action != plan.policy[seen] or plan.room[seen] == 0:
            # The step was not the plan's, so its promise cannot be held against it.
            self._plan = None
            return
        plan.room[seen] -= 1
        ledger[0] += 1
        ledger[1] += plan.promise - scaled
        ledger[2] += plan.errors[seen]
        if ledger[1] >= ledger[2] and ledger[1] >= kernels.threshold(
            ledger[2], plan.diameter, ledger[0], plan.start + ledger[0], plan.delta
        ):
            self._promise_broke()

    def _plan_for(self, labels: Sequence[int]) -> Plan:
        plan = self._plan
        if plan is None or self._time >= plan.deadline or plan.room[labels[plan.model]] == 0:
            plan = self._plan = self._new_plan()
        return plan

    def _advance(self, world: World, steps: int, watch: Watch | None) -> None:
        """Take `steps` in compiled code, exactly as `act` and `observe` would."""
        tables, end = self._label_tables(world), world.time + steps
        first_pair = np.arange(world.problem.n_states) * self.n_actions
        while world.time < end:
            plan = self._plan_for([table[world.state] for table in tables])
            if watch:
                watch()
            labels, before = tables[plan.model], world.tally.copy()
            world.state, done, broken = kernels.play_plan(
                world.table,
                world.rng,
                world.state,
                min(end - world.time, plan.deadline - self._time, _STRETCH),
                labels,
                first_pair + plan.policy[labels],
                plan.room,
                plan.errors,
                (plan.promise, plan.diameter, float(plan.start), plan.delta),
                plan.ledger,
            )
            world.time += done
            self._time += done
            for counts, table in zip(self._counts, tables, strict=False):
                counts.add_tally(world, table, world.tally - before)
            if broken:
                self._promise_broke()


class PosteriorSampling(Planner):
    """Draw an MDP from Beta and Dirichlet posteriors, and play its best policy for an episode.

    An episode ends when a count doubles, or once it is a step longer than the one before.
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        rng: np.random.Generator | int,
        *,
        reward_range: tuple[float, float] = UNIT,
    ) -> None:
        super().__init__(n_states, n_actions, reward_range)
        self._counts = [Counts("the problem", n_states, n_actions)]
        self._rng, self._began = np.random.default_rng(rng), 0

    def _new_plan(self) -> Plan:
        [counts] = self._counts
        missed = np.maximum(0, counts.visits - counts.rewards)
        rewards = self._rng.beta(1 + counts.rewards, 1 + missed)
        weights = self._rng.standard_gamma(1 + counts.moves)
        precision, drawn = 0.1 / math.sqrt(self._time + 1), (weights, np.zeros_like(rewards))
        *_, policy = kernels.extended_value_iteration(
            rewards, weights.sum(2), precision, drawn, None
        )
        length, self._began = self._time - self._began + 1, self._time
        return untested(policy, counts.room(policy), self._time + length)


class OptimalPlay(Planner):
    """The policy with the best average reward, for a problem whose state is seen whole."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.n_observations, problem.n_actions)
        self._policy = by_observation(problem, long_run(problem).policy)

    def observe(self, state: int, action: int, reward: float, next_state: int) -> None:
        """There is nothing to learn."""

    def _new_plan(self) -> Plan:
        return untested(self._policy, np.full(self.n_states, NEVER))


def by_observation(problem: Problem, policy: Array) -> Array:
    """An optimal `policy`, whose last axis is by state, for a learner that sees the observation."""
    seen = policy[..., np.unique(problem.observation, return_index=True)[1]]
    if (seen[..., problem.observation] != policy).any():
        raise InputError(
            f"the optimal policy needs the whole state, and {problem.name} hides some",
            "Leave out the abstraction.",
        )
    return seen
