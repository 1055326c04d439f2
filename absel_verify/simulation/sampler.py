"""The Python sampler: states and steps of a model, drawn one variable at a time."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from absel_verify.model.expressions.evaluation import Environment
from absel_verify.model.expressions.numbers import Number, Value
from absel_verify.model.expressions.rule import Network, Rule, topological_order
from absel_verify.model.expressions.tree import ACTION, Var, next_value
from absel_verify.model.factored_mdp import END, REWARD, Model, State
from absel_verify.model.inference.variable_elimination import Row, tuple_getter

# Gives a number in [0, 1), as `numpy.random.Generator.random` does.
Uniform = Callable[[], float]
# Picks among several values of a variable, given the cumulative probability of all but the last.
Chooser = Callable[[Var, Sequence[Value], Sequence[float]], Value]
# Gives the action for a state. It may remember earlier states, and draw as it likes.
Act = Callable[[State], Value]

_MAX_REMEMBERED = 20_000
_MAX_REMEMBERED_READS = 24


class Step(NamedTuple):
    state: State
    reward: Number  # without `reward_noise`
    ended: bool


class Transition(NamedTuple):
    state: State
    action: Value
    outcome: Step


class Sampler:
    """Each variable takes one uniform number a step, so equal numbers give coupled runs."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._entered = [next_value(name) for name in model.components]
        self._start = draws_for(model.start_network, model.state_vars)
        self._step = draws_for(model.step_network, [*self._entered, REWARD, END])
        self.state_of = tuple_getter(model.state_vars)
        self.next_state_of = tuple_getter(self._entered)

    def environment(self, state: State) -> Environment:
        """The state by variable, as `Model.available_actions` and `Abstraction.view` take it."""
        return dict(zip(self.model.state_vars, state, strict=True))

    def available_actions(self, state: State) -> tuple[Value, ...]:
        return self.model.available_actions(self.environment(state))

    def start(self, uniform: Uniform) -> State:
        env: Environment = {}
        for draw in self._start:
            env[draw.var] = draw(env, uniform())
        return self.state_of(env)

    def step(self, state: State, action: Value, uniform: Uniform) -> Step:
        env = self.environment(state)
        env[ACTION] = action
        for draw in self._step:
            env[draw.var] = draw(env, uniform())
        return Step(self.next_state_of(env), env[REWARD], bool(env[END]))

    def episode(self, policy: Act, uniform: Uniform) -> Iterator[Transition]:
        """The steps of one episode, up to its end or its horizon, if it has either."""
        state = self.start(uniform)
        for _ in range(self.model.horizon) if self.model.horizon else itertools.count():
            action = policy(state)
            yield Transition(state, action, outcome := self.step(state, action, uniform))
            if outcome.ended:
                return
            state = outcome.state

    def draw_start(self, choose: Chooser) -> Environment:
        """All that a start draws, with the values that `choose` picks."""
        return _chosen(self._start, {}, choose)

    def draw_step(self, state: State, action: Value, choose: Chooser) -> Environment:
        """All that a step reads and draws, with the values that `choose` picks."""
        env = self.environment(state)
        env[ACTION] = action
        return _chosen(self._step, env, choose)


def _chosen(draws: Sequence[Draw], env: Environment, choose: Chooser) -> Environment:
    for draw in draws:
        values, thresholds = draw.outcomes(env)
        env[draw.var] = choose(draw.var, values, thresholds) if thresholds else values[0]
    return env


class Draw:
    """One variable's rule, with the distributions that it has given so far."""

    def __init__(self, var: Var, rule: Rule) -> None:
        self.var, self._rule = var, rule
        narrow = len(rule.expr.reads) <= _MAX_REMEMBERED_READS
        self._parents = tuple_getter(list(rule.expr.reads)) if narrow else None
        self._remembered: dict[Row | None, tuple[list[Value], list[float]]] = {}

    def outcomes(self, env: Environment) -> tuple[list[Value], list[float]]:
        """The possible values, and the cumulative probability of all but the last."""
        parents = self._parents(env) if self._parents else None
        if (found := self._remembered.get(parents)) is None:
            distribution = self._rule.distribution(env)
            found = (
                list(distribution),
                [float(p) for p in itertools.accumulate(distribution.values())][:-1],
            )
            if self._parents and len(self._remembered) < _MAX_REMEMBERED:
                self._remembered[parents] = found
        return found

    def __call__(self, env: Environment, uniform: float) -> Value:
        values, thresholds = self.outcomes(env)
        return values[bisect.bisect(thresholds, uniform)]


def draws_for(network: Network, wanted: Sequence[Var]) -> list[Draw]:
    return [Draw(var, network[var]) for var in topological_order(network, wanted)]
