"""A process with its states enumerated, in exact numbers, only as far as it is explored."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Self, TypeVar

from absel_verify.core.budget import Budget
from absel_verify.core.errors import Limit, TooLarge
from absel_verify.core.progress import announce
from absel_verify.model.expressions.numbers import Number, Probability, Value
from absel_verify.model.expressions.tree import ACTION, next_value, now
from absel_verify.model.factored_mdp import END, REWARD, Abstraction, Model, State
from absel_verify.model.graph.walks import breadth_first
from absel_verify.model.inference.variable_elimination import Joint, Query, tuple_getter

K = TypeVar("K")
T = TypeVar("T")

ENDED = -1

Outcome = tuple[int, int, Probability]  # a reward's number, the next state or ENDED, and the chance
Moves = dict[Value, list[Outcome]]  # by available action
Vector = dict[int, Probability]  # weights by state
Steps = Iterable[tuple[Value, Iterable[tuple[Hashable, State | None, Probability]]]]

_MAX_CELLS_IN_ONE_STEP = 4_000_000
_WORK_TO_MAKE_EXACT = 6


class ExactMDP:
    """States and rewards are numbered as they are met.

    `steps(state)` gives each available action with its outcomes: a reward, the next state
    or None at the end, and the chance. What was worked out is kept, but each `visit` counts its
    work anew, so that how far it gets does not depend on who was there before.
    """

    def __init__(
        self,
        names: Sequence[str],
        start_distributions: Callable[[], Iterable[Joint]],
        steps: Callable[[State], Steps],
    ) -> None:
        self.names = tuple(names)
        self.states: list[State] = []
        self.rewards: list[Value] = []
        self.budget = Budget()  # of the step being worked out, for `steps` to count its work in
        self.work_of_the_visit = 0.0
        self._start_distributions, self._steps = start_distributions, steps
        self._state_numbers: dict[State | None, int] = {None: ENDED}
        self._reward_ids: dict[Hashable, int] = {}
        self._visited: dict[int, Moves] = {}
        self._starts: dict[None, tuple[list[Vector] | TooLarge, float]] = {}
        self._known: dict[int, tuple[Moves | TooLarge, float]] = {}

    def visit(self) -> Self:
        self._visited, self.work_of_the_visit = {}, 0
        return self

    def starts(self, budget: Budget | None = None) -> list[Vector]:
        def numbered() -> list[Vector]:
            distributions = self._start_distributions()
            return [{self.number(s): p for s, p in one.items()} for one in distributions]

        return self._recalled(self._starts, None, numbered, budget or Budget())

    def moves(self, state: int, budget: Budget) -> Moves:
        if (visited := self._visited.get(state)) is not None:
            return visited
        found = self._recalled(self._known, state, partial(self._worked_out, state), budget)
        self._visited[state] = found
        if len(self._visited) % 512 == 0:
            announce(f"enumerated {len(self._visited):,} of {len(self.states):,} states met")
        return found

    def _recalled(
        self,
        known: dict[K, tuple[T | TooLarge, float]],
        key: K,
        work_out: Callable[[], T],
        budget: Budget,
    ) -> T:
        """What `work_out` gives, which is counted each time but done once."""
        if key in known:
            budget.spend(known[key][1])
        else:
            before, self.budget = budget.work_spent, budget
            try:
                known[key] = work_out(), budget.work_spent - before
            except TooLarge as error:
                if error.limit is not Limit.SIZE:  # more work, time or memory may help
                    raise
                known[key] = error.with_traceback(None), budget.work_spent - before
        found, work = known[key]
        self.work_of_the_visit += work
        if isinstance(found, TooLarge):
            raise found
        return found

    def _worked_out(self, state: int) -> Moves:
        found: Moves = {}
        reward_id, number = self._reward_id, self.number
        for action, outcomes in self._steps(self.states[state]):
            found[action] = [(reward_id(r), number(entered), p) for r, entered, p in outcomes]
            self.budget.spend(4 + len(found[action]) * (1 + len(self.names) // 16))
        return found

    def reachable(self, budget: Budget) -> Iterator[int]:
        """Every reachable state, the nearest to the start first."""

        def successors(state: int) -> list[int]:
            moves = self.moves(state, budget).values()
            entered = [s for outcomes in moves for _, s, _ in outcomes if s != ENDED]
            budget.spend(2 + len(entered) // 8)
            return entered

        return breadth_first(itertools.chain(*self.starts(budget)), successors)

    def number(self, state: State | None) -> int:
        if (number := self._state_numbers.get(state)) is None:
            number = self._state_numbers[state] = len(self.states)
            self.states.append(state or ())
        return number

    def _reward_id(self, reward: Hashable) -> int:
        if (number := self._reward_ids.get(reward)) is None:
            number = self._reward_ids[reward] = len(self.rewards)
            self.rewards.append(reward)
        return number


class POMDP:
    """Dynamics together with what is seen of each state. Abstract states are numbered too."""

    def __init__(self, dynamics: ExactMDP, view: Callable[[State], State]) -> None:
        self.dynamics, self.view = dynamics, view
        self.views: list[State] = []
        self.observation_id = _ObservationIds(dynamics, view, self.views)


class _ObservationIds(dict[int, int]):
    def __init__(self, dynamics: ExactMDP, view: Callable[[State], State], views: list[State]):
        super().__init__({ENDED: ENDED})
        self._states, self._view, self._views = dynamics.states, view, views
        self._numbers: dict[State, int] = {}

    def __missing__(self, state: int) -> int:
        seen = self._view(self._states[state])
        if seen not in self._numbers:
            self._numbers[seen] = len(self._views)
            self._views.append(seen)
        self[state] = self._numbers[seen]
        return self[state]


def max_rows(width: int) -> int:
    return min(300_000, _MAX_CELLS_IN_ONE_STEP // max(1, width))


class ExactStep:
    """One step of a model over the components `names`, which nothing outside them may reach.

    Without `outputs` there is no reward, no end and no limit on the actions, so that `names` need
    not hold what those read; the states then reached include all that really are.
    """

    def __init__(self, model: Model, names: Sequence[str], *, outputs: bool = True) -> None:
        self._model, self._outputs = model, outputs
        self._current = current = [now(name) for name in names]
        self._knows_available = model.available.expr.reads <= {*current, ACTION}
        self._kernel = model.kernel if names and outputs else None
        self._position = (
            {action: k for k, action in enumerate(model.actions)} if self._kernel else {}
        )
        wanted = [*map(next_value, names), *([REWARD, END] if outputs else [])]
        limit = max_rows(len(names))
        self._query = Query(model.step_network, [*current, ACTION], wanted, max_rows=limit)

    def available_actions(self, state: State) -> Sequence[Value]:
        if not self._knows_available:
            return self._model.actions
        return self._model.available_actions(dict(zip(self._current, state, strict=True)))

    def outcomes(
        self, state: State, action: Value, budget: Budget
    ) -> list[tuple[Number, State | None, Probability]]:
        """The reward, the next state or None at the end, and the chance."""
        if kernel := self._kernel:
            ends, exact = kernel.terminal, kernel.row(state[0], self._position[action])
            budget.spend(_WORK_TO_MAKE_EXACT * len(exact))
            return [(reward, None if ends[s] else (s,), p) for reward, s, p in exact]
        distribution = self._query.distribution(*state, action, budget=budget).items()
        if not self._outputs:
            return [(0, row, p) for row, p in distribution]
        return [(row[-2], None if row[-1] else row[:-2], p) for row, p in distribution]


def model_dynamics(model: Model, names: Sequence[str], *, outputs: bool = True) -> ExactMDP:
    """The process that `ExactStep` describes."""
    step = ExactStep(model, names, outputs=outputs)

    def start_distributions() -> list[Joint]:
        if names and model.kernel:
            return [{(state,): p for state, p in model.kernel.exact_start().items()}]
        query = Query(model.start_network, [], list(map(now, names)), max_rows=max_rows(len(names)))
        return [query.distribution(budget=dynamics.budget)]

    def steps(state: State) -> Steps:
        for action in step.available_actions(state):
            yield action, step.outcomes(state, action, dynamics.budget)

    return (dynamics := ExactMDP(names, start_distributions, steps))


def observed_through(dynamics: ExactMDP, abstraction: Abstraction) -> POMDP:
    current = [now(name) for name in dynamics.names]
    position = {var: k for k, var in enumerate(current)}
    exprs = [rule.expr for rule in abstraction.entries.values()]
    if all(expr in position for expr in exprs):
        return POMDP(dynamics, tuple_getter([position[expr] for expr in exprs]))  # type: ignore[index]
    return POMDP(dynamics, lambda s: abstraction.view(dict(zip(current, s, strict=True))))
