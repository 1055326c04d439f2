"""A process with its states enumerated, in exact numbers, only as far as it is explored."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from absel_verify.core.budget import Budget, enclosing
from absel_verify.core.errors import Limit, TooLarge
from absel_verify.core.progress import announce
from absel_verify.model.expressions.numbers import Number, Probability, Value
from absel_verify.model.expressions.tree import ACTION, next_value, now
from absel_verify.model.factored_mdp import END, REWARD, Abstraction, Model, State
from absel_verify.model.inference.variable_elimination import Joint, Query, tuple_getter

ENDED = -1

Outcome = tuple[int, int, Probability]  # a reward's number, the next state or ENDED, and the chance
Moves = dict[Value, list[Outcome]]  # by available action
Vector = dict[int, Probability]  # weights by state

_MAX_CELLS_IN_ONE_STEP = 4_000_000


class ExactMDP:
    """States and rewards are numbered as they are met.

    `steps(state)` gives each available action with its outcomes: a reward, the next state or None
    at the end, and the chance.
    """

    def __init__(
        self,
        names: Sequence[str],
        start_distributions: Callable[[], Iterable[Joint]],
        steps: Callable[
            [State], Iterable[tuple[Value, Iterable[tuple[Hashable, State | None, Probability]]]]
        ],
    ) -> None:
        self.names = tuple(names)
        self.states: list[State] = []
        self.rewards: list[Value] = []
        self._start_distributions, self._steps = start_distributions, steps
        self._state_numbers: dict[State | None, int] = {None: ENDED}
        self._reward_ids: dict[Hashable, int] = {}
        self._moves: dict[int, Moves] = {}
        self._hopeless: TooLarge | None = None
        self.budget = Budget()  # of the step being worked out, for `steps` to keep to

    def starts(self) -> list[Vector]:
        if self._hopeless:
            raise self._hopeless
        try:
            return self._starts
        except TooLarge as error:
            self._hopeless = error if error.limit is Limit.SIZE else None
            raise

    @cached_property
    def _starts(self) -> list[Vector]:
        return [
            {self.number(s): p for s, p in distribution.items()}
            for distribution in self._start_distributions()
        ]

    def moves(self, state: int, budget: Budget) -> Moves:
        if (found := self._moves.get(state)) is None:
            self.budget = budget
            found, steps = {}, iter(self._steps(self.states[state]))
            while step := self._next(steps):
                found[step[0]] = step[1]
                budget.spend(len(step[1]) + len(self.names))
            self._moves[state] = found
            if len(self._moves) % 512 == 0:
                announce(f"enumerated {len(self._moves):,} of {len(self.states):,} states met")
        return found

    def reachable(self, budget: Budget) -> Iterator[int]:
        """Every reachable state, the nearest to the start first."""
        order = list(dict.fromkeys(state for start in self.starts() for state in start))
        seen = {ENDED, *order}
        for state in order:
            yield state
            for outcomes in self.moves(state, budget).values():
                budget.spend(len(outcomes) // 8)
                for _, following, _ in outcomes:
                    if following not in seen:
                        seen.add(following)
                        order.append(following)

    def _next(self, steps: Iterator[Value]) -> tuple[Value, list[Outcome]] | None:
        try:
            if (step := next(steps, None)) is None:
                return None
        except TooLarge as error:
            self._hopeless = error if error.limit is Limit.SIZE else None
            raise
        return step[0], [(self._reward_id(s), self.number(state), p) for s, state, p in step[1]]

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
        return [query.distribution(budget=enclosing())]

    def steps(state: State) -> Iterator[tuple[Value, list[Value]]]:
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
