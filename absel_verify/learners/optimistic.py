"""UCRL2, and UCB-MS, which runs it on the most optimistic of several state models.

UCRL2: Jaksch, Ortner and Auer, Near-optimal Regret Bounds for Reinforcement Learning.
UCB-MS: Ortner, Pirotta, Lazaric, Fruit and Maillard, Regret Bounds for Learning State
Representations in Reinforcement Learning. docs/regret.md derives the thresholds used here.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from absel_verify.core.errors import InputError
from absel_verify.learners import kernels
from absel_verify.learners.history_product import lift
from absel_verify.learners.planning import NEVER, Counts, Plan, Planner
from absel_verify.learners.problem import UNIT, Array, Problem, require
from absel_verify.learners.state_models import History, RecentHistory, StateModel
from absel_verify.learners.world import Arena, Watch, World

DELTA = 0.05
SETS = ("paper", "kl")
GUESSES = ("diameter", "diameter-times-size")
DOUBLINGS = ("patient", "poster")
# A guess g is tried from step g ** 4, which keeps a bad model's regret within T ** (3/4).
PATIENCE = 4


@dataclass
class Episode:
    """One episode, which began after `start` steps. `promise` is its optimistic gain, in [0, 1].

    The radii are by state and action. Only the newest episode keeps them, and the `values` of its
    plan, whose `span` all keep. `broken` says that the promise was missed by more than the
    threshold for `diameter`.
    """

    start: int
    model: int
    promise: float
    delta: float
    reward_radius: Array | None = field(repr=False, compare=False)
    transition_radius: Array | None = field(repr=False, compare=False)
    diameter: float | None = None
    broken: bool = False
    eliminated: bool = False
    span: float | None = None
    sets: str = "paper"
    values: Array | None = field(default=None, repr=False, compare=False)


class Outlook(NamedTuple):
    """The best that a model could give, within its confidence set.

    By state, a step can fall short of the plan by `reward_error`, and by `move_error` times the
    span of the `values`, because the estimates are off.
    """

    model: int
    promise: float
    values: Array
    policy: Array
    reward_radius: Array
    transition_radius: Array
    reward_error: Array
    move_error: Array


class Optimistic(Planner):
    def _begin(self, counts: Sequence[Counts], delta: float, sets: str) -> None:
        require(0 < delta < 1, "delta", delta, "a probability between 0 and 1, such as 0.05")
        require(sets in SETS, "sets", sets, " or ".join(SETS))
        self._counts, self.delta, self.sets = counts, float(delta), sets
        self.sizes = tuple(len(one.visits) for one in counts)
        self.episodes: list[Episode] = []

    def _radii(self, visits: Array, time: int) -> tuple[Array, Array]:
        states, actions = visits.shape
        return (
            np.sqrt(3.5 * math.log(2 * states * actions * time / self.delta) / visits),
            np.sqrt(14 * states * math.log(2 * actions * time / self.delta) / visits),
        )

    def _outlook(self, model: int) -> Outlook:
        if self.sets == "kl":
            return self._outlook_by_kl(model)
        counts, time = self._counts[model], self._time + 1
        visits = np.maximum(1, counts.visits)
        for_rewards, for_moves = self._radii(visits, time)
        rewards, balls = (
            np.minimum(1, counts.rewards / visits + for_rewards),
            (counts.moves, for_moves),
        )
        plan = kernels.extended_value_iteration(rewards, visits, 1 / math.sqrt(time), balls, None)
        played = np.arange(len(visits)), plan[2]
        errors = np.minimum(1, 2 * for_rewards[played]), np.minimum(1, for_moves[played])
        return Outlook(model, *plan, for_rewards, for_moves, *errors)

    def _outlook_by_kl(self, model: int) -> Outlook:
        """Each mean reward and each chance q has N kl(estimate, q) ≤ β(N), at all times at once."""
        counts = self._counts[model]
        states, actions = shape = counts.visits.shape
        visits, intervals = np.maximum(1, counts.visits.ravel()), states * actions * (states + 1)
        allowed = np.log((visits + 1) * 2 * intervals / self.delta) / visits
        allowed[counts.visits.ravel() == 0] = np.inf
        means = counts.rewards.ravel() / visits
        low, high = kernels.kl_intervals(means, allowed)
        pair, target = np.divmod(seen := np.flatnonzero(counts.moves), states)
        chances = counts.moves.ravel()[seen] / visits[pair]
        lower, upper = kernels.kl_intervals(chances, allowed[pair])
        first = np.searchsorted(pair, np.arange(len(visits) + 1))
        boxes = kernels.Boxes(first, target, lower, upper, -np.expm1(-allowed))
        promise, values, policy = kernels.extended_value_iteration(
            high.reshape(shape), counts.visits, 1 / math.sqrt(self._time + 1), None, boxes
        )
        # The box lies in this ball, as what some chances gain the others lose.
        for_moves = np.where(np.diff(first), 2 * np.bincount(pair, chances - lower, len(visits)), 2)
        radii = np.maximum(high - means, means - low).reshape(shape), for_moves.reshape(shape)
        played = np.arange(states) * actions + policy
        move_error = kernels.spreads(boxes, played, values) / (np.ptp(values) or 1)
        return Outlook(model, promise, values, policy, *radii, (high - low)[played], move_error)

    def _follow(self, outlook: Outlook) -> Plan:
        model, promise, values, policy, for_rewards, for_moves, *_ = outlook
        for last in self.episodes[-1:]:
            last.reward_radius = last.transition_radius = last.values = None
        episode = Episode(self._time, model, promise, self.delta, for_rewards, for_moves)
        episode.span, episode.sets, episode.values = float(np.ptp(values)), self.sets, values
        self.episodes.append(episode)
        room, errors = self._counts[model].room(policy), np.full(len(policy), np.inf)
        return Plan(
            model, policy, room, errors, promise=promise, delta=self.delta, start=self._time
        )


class Ucrl2(Optimistic):
    """UCRL2. It draws nothing, and takes `rng` so as to be a factory like any other.

    `sets` are the confidence sets: those of the "paper", or the far tighter ones by "kl".
    """

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        rng: np.random.Generator | None = None,
        *,
        delta: float = DELTA,
        sets: str = "paper",
        reward_range: tuple[float, float] = UNIT,
    ) -> None:
        super().__init__(n_states, n_actions, reward_range)
        self._begin([Counts("the problem", n_states, n_actions)], delta, sets)

    def _new_plan(self) -> Plan:
        return self._follow(self._outlook(0))


class Roster:
    """Which of UCB-MS's models are in play, and the diameter that each is held to.

    With a known diameter, a model that breaks its promise is out. The poster's doubling waits
    until all are out, then doubles the guess and lets all back. It sticks if the Markov model goes
    while the guess is small and a modest model stays.

    Patient doubling looks at the span of the plan that failed. If the guess covered it, a Markov
    model would have passed whatever its diameter, so this one is out. If not, nothing is shown:
    this model's guess doubles and it rests for a while. So a Markov model always returns.
    """

    def __init__(
        self, sizes: Sequence[int], diameter: float | None, guess: str, doubling: str
    ) -> None:
        self._known = diameter is not None
        self._patient = not self._known and doubling == "patient"
        self._guesses = [1.0 if diameter is None else float(diameter)] * len(sizes)
        self._divisors = sizes if guess == "diameter-times-size" else [1] * len(sizes)
        self._back_at = [0.0] * len(sizes)

    def diameter(self, model: int) -> float:
        return self._guesses[model] / self._divisors[model]

    def in_play(self, time: int) -> list[int]:
        soonest = min(self._back_at)
        if soonest == math.inf:
            self._back_at = [0.0] * len(self._back_at)
            if not self._known:
                self._guesses = [2 * guess for guess in self._guesses]
        elif soonest > time:
            self._back_at[self._back_at.index(soonest)] = 0.0
        return [model for model, back_at in enumerate(self._back_at) if back_at <= time]

    def next_return(self, time: int) -> int:
        return int(min([NEVER, *(back_at for back_at in self._back_at if back_at > time)]))

    def broke_promise(self, model: int, span: float) -> bool:
        """Take `model` out of play, and say whether it is eliminated rather than resting."""
        if self._patient and span > self.diameter(model):
            self._guesses[model] *= 2
            self._back_at[model] = self._guesses[model] ** PATIENCE
            return False
        self._back_at[model] = math.inf
        return True


class UcbMs(Optimistic):
    """UCB-MS over `models`, of which one should be Markov with a diameter of at most `diameter`.

    Give the `problem`, so that only the states that can be reached are listed; or `n_actions`,
    and each model its `states`. Without a `diameter`, it is guessed: `guess` is "diameter" or
    "diameter-times-size", and `doubling` is "patient" or "poster". A lone model is never tested.

    With `sets="kl"` the confidence sets are far tighter than the paper's, and no diameter is needed
    or guessed: each plan is held to the span of its own values.
    """

    def __init__(
        self,
        models: Sequence[StateModel],
        problem: Problem | None = None,
        *,
        n_actions: int | None = None,
        diameter: float | None = None,
        guess: str = "diameter",
        doubling: str = "patient",
        delta: float = DELTA,
        sets: str = "paper",
        reward_range: tuple[float, float] = UNIT,
    ) -> None:
        self.models = tuple(models)
        given = bool(self.models) and all(isinstance(m, StateModel) for m in self.models)
        require(given, "models", models, "of_observation, last_observations or of_history")
        require(guess in GUESSES, "guess", guess, " or ".join(GUESSES))
        require(doubling in DOUBLINGS, "doubling", doubling, " or ".join(DOUBLINGS))
        require(diameter is None or 0 <= diameter < math.inf, "diameter", diameter, "0 or more")
        require(diameter is None or guess == "diameter", "guess", guess, "it without a diameter")
        if sets == "kl":
            holds = (guess, doubling) == (GUESSES[0], DOUBLINGS[0])
            require(holds, "sets", sets, "them without a guess: they need no diameter")
            diameter = math.inf if diameter is None else diameter
        if problem is None and n_actions is None:
            raise InputError("UcbMs needs to know the actions", "Give a problem or n_actions.")
        # What an observation may be is the models' business, so no count of them is kept.
        super().__init__(1, problem.n_actions if problem else n_actions or 0, reward_range)
        self._memory = RecentHistory(self.models)
        windowed = [model for model in self.models if model.window]
        self._lifted = lift(problem, windowed) if problem and windowed else None
        self._past = self._lifted.past if self._lifted else {}
        reachable = iter(self._lifted.states if self._lifted else ())
        self._numbers = [
            _numbered(model, next(reachable, None) if model.window else None)
            for model in self.models
        ]
        named = zip(self.models, map(len, self._numbers), strict=True)
        self._begin(
            [Counts(model.name, size, self.n_actions) for model, size in named], delta, sets
        )
        self._roster = Roster(self.sizes, diameter, guess, doubling)
        self._history: History = ()
        self._current: Sequence[int] = ()

    def _new_plan(self) -> Plan:
        outlook = self._choose([self._outlook(model) for model in self._roster.in_play(self._time)])
        plan = self._follow(outlook)
        if len(self.models) > 1:
            episode, plan.diameter = self.episodes[-1], self._roster.diameter(plan.model)
            if self.sets == "kl":
                plan.diameter = min(plan.diameter, episode.span or 0.0)
            episode.diameter, plan.deadline = plan.diameter, self._roster.next_return(self._time)
            plan.errors = outlook.reward_error + plan.diameter * outlook.move_error
        return plan

    def _choose(self, outlooks: Sequence[Outlook]) -> Outlook:
        """The highest promise; among equals the smallest model, which learns fastest."""
        highest = max(outlook.promise for outlook in outlooks)
        equals = (outlook for outlook in outlooks if outlook.promise >= highest - kernels.TIE)
        return min(equals, key=lambda outlook: len(outlook.policy))

    def _promise_broke(self) -> None:
        episode, self._plan = self.episodes[-1], None
        episode.broken = True
        episode.eliminated = self._roster.broke_promise(episode.model, episode.span or 0)

    def _labels_of(self, state: int) -> Sequence[int]:
        if not self._history or self._history[-1] != state:
            self._remember(self._past.get(state, (state,)))
        return self._current

    def _labels_after(self, action: int, reward: float, next_state: int) -> Sequence[int]:
        self._remember(self._memory.extended(self._history, action, reward, next_state))
        return self._current

    def _remember(self, history: History) -> None:
        states = (model.state_after(history) for model in self.models)
        self._current = [self._number(model, state) for model, state in enumerate(states)]
        self._history = history

    def _number(self, model: int, state: Hashable) -> int:
        if (number := self._numbers[model].get(state)) is None:
            raise InputError(
                f"the model '{self.models[model].name}' gave {state!r}, not one of its states",
                "List every state that it can give, and no other.",
            )
        return number

    def _stage(self, arena: Arena) -> Arena:
        problem, self._history = arena.problem, ()
        require(problem.n_actions == self.n_actions, "n_actions", self.n_actions, "the problem's")
        if not self._memory.window:
            return arena
        if self._lifted is None or self._lifted.ground is not problem:
            self._lifted = lift(problem, self.models, self._past)
        problem, gaps = self._lifted.problem, arena.gaps[:, self._lifted.ground_state]
        return replace(arena, problem=problem, rewards=problem.reward, gaps=gaps)

    def _can_compile(self) -> bool:
        return bool(self._memory.window) and super()._can_compile()

    def _label_tables(self, world: World) -> Sequence[Array]:
        assert self._lifted is not None
        listed = enumerate(zip(self._lifted.states, self._lifted.labels, strict=True))
        return [
            np.array([self._number(model, state) for state in states])[labels]
            for model, (states, labels) in listed
        ]

    def _advance(self, world: World, steps: int, watch: Watch | None) -> None:
        assert self._lifted is not None
        super()._advance(world, steps, watch)
        self._remember(self._lifted.histories[world.state])


def _numbered(model: StateModel, reachable: Sequence[Hashable] | None) -> dict[Hashable, int]:
    if (states := reachable or model.states) is None:
        raise InputError(
            f"the states of the model '{model.name}' are not known",
            "Give it states=[...], or give it a window and UcbMs the problem.",
        )
    return {state: number for number, state in enumerate(states)}
