"""Checking that no rule divides by zero, or leaves its range, in a reachable state.

By induction, a rule may assume that all it reads is within its range. Most rules are then cleared
by the values that their parts can take. Each of the others is a `Doubt`. It is tried in every state
of the components that it reads and, if that does not clear it, in the reachable ones.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from absel_verify.certificates.format import Refused
from absel_verify.certificates.reduction import upstream
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value, is_number
from absel_verify.model.expressions.rule import Network, Rule, roots, topological_order
from absel_verify.model.expressions.tree import (
    ACTION,
    Const,
    Expr,
    Kind,
    Var,
    lookup_of,
    make,
    next_value,
    now,
)
from absel_verify.model.factored_mdp import END, Abstraction, Model, State
from absel_verify.model.inference.variable_elimination import Query

MAX_CASES = 60_000
MAX_TRANSITIONS = 500_000
_MAX_ROWS = 50_000
_RULES_TO_WALK = 40_000
_WALKS = 40

_TRIED = Var(Kind.OUTPUT, "tried")
_ALWAYS_A_NUMBER = (ops.ADD, ops.MULTIPLY, ops.MIN, ops.MAX)


class Doubt(NamedTuple):
    """A rule, or a term of one, and the rules that run before it."""

    rule: Rule
    after: Network
    is_of_a_step: bool  # then only the available actions count

    @property
    def network(self) -> Network:
        earlier = topological_order(self.after, sorted(self.rule.expr.reads))
        return {var: self.after[var] for var in earlier} | {_TRIED: self.rule}


def check_faultless(model: Model, abstraction: Abstraction) -> None:
    """Raises `Refused` for a fault that can be reached, and `TooLarge` if it cannot tell."""
    trials = Trials(model)
    try:
        try:
            for doubt in doubts(model, abstraction):
                if not trials.clear_at_once(doubt) and not trials.clear_case_by_case(doubt):
                    trials.clear_where_reachable(doubt)
        except TooLarge as error:
            _walk(model, abstraction)
            where = f" ({doubt.rule.place})" if str(doubt.rule.place) else ""
            cause = f"a rule{where} may fail, and the states are too many to tell ({error.cause})"
            raise TooLarge(cause) from None
    except InputError as error:
        where = f" ({error.place})" if str(error.place) else ""
        raise Refused(f"a rule{where} fails in a reachable state: {error.cause}") from None


def doubts(model: Model, abstraction: Abstraction) -> Iterator[Doubt]:
    for network, is_of_a_step in ((model.start_network, False), (model.step_network, True)):
        for rule in network.values():
            yield from (Doubt(part, network, is_of_a_step) for part in _doubtful(model, rule))
    for rule in (model.available, *abstraction.entries.values()):
        if _doubtful(model, rule):
            yield Doubt(rule, {}, is_of_a_step=False)


def _doubtful(model: Model, rule: Rule) -> list[Rule]:
    """The parts of `rule` that the ranges do not clear."""
    if rule.values is None and not _unclear_terms(model, rule.expr):
        return []
    if rule.values is None and rule.numeric:
        return list(map(rule.rewritten, _unclear_terms(model, rule.expr)))
    return [] if _always(model, rule.expr, rule.allows) else [rule]


def _unclear_terms(model: Model, expr: Expr) -> list[Expr]:
    """What has to be a number for `expr` to be one. A sum may have too many values to list."""
    op, args = expr.op, expr.args
    if op in _ALWAYS_A_NUMBER:
        return [term for arg in args for term in _unclear_terms(model, arg)]
    if op is ops.DIVIDE and _always(model, args[1], lambda item: is_number(item) and item != 0):
        return _unclear_terms(model, args[0])
    if op is ops.IF and _always(model, args[0], is_number):
        return [expr] if any(_unclear_terms(model, branch) for branch in args[1:]) else []
    if isinstance(expr, Var) and model.values_of(expr) is None:
        return [] if is_numeric(model, expr) else [expr]
    is_array = lookup_of(expr) and model.ranges.of(expr).values is None
    return [] if is_array or _always(model, expr, is_number) else [expr]


def is_numeric(model: Model, local: Var) -> bool:
    return not _unclear_terms(model, model.locals[local.name].expr)


def _always(model: Model, expr: Expr, holds: Callable[[Value], bool]) -> bool:
    values, safe = model.ranges.of(expr)
    return safe and values is not None and all(map(holds, values))


class Trials:
    """Three ways to clear a doubt. `reached` has the reachable states of each set of components."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.reached: dict[tuple[str, ...], list[State]] = {}
        self._transitions = 0

    def clear_at_once(self, doubt: Doubt) -> bool:
        """Draws all that it reads, so that a wide sum is summed up term by term."""
        network = doubt.network
        drawn = {
            var: Rule(make(ops.UNIFORM, Const(tuple(self.model.values_of(var) or ()))))
            for var in roots(network, [_TRIED])
        }
        with contextlib.suppress(InputError, TooLarge):
            Query({**drawn, **network}, [], [_TRIED], max_rows=_MAX_ROWS).distribution()
            return True
        return False

    def clear_case_by_case(self, doubt: Doubt) -> bool:
        """Leaves out the actions that are not available, if there are few enough cases to tell."""
        read = self._read(doubt)
        offers = {var.name for var in self.model.available.expr.reads - {ACTION}}
        for names in dict.fromkeys([tuple(sorted(read)), tuple(sorted(read | offers))]):
            axes = [self.model.components[name].values for name in names]
            if math.prod(map(len, axes)) * len(self.model.actions) <= MAX_CASES:
                with contextlib.suppress(InputError, TooLarge):
                    self._try(doubt, names, itertools.product(*axes))
                    return True
        return False

    def clear_where_reachable(self, doubt: Doubt) -> None:
        """Raises the fault, as an `InputError`, if there is one."""
        if doubt.after is self.model.start_network:
            Query(doubt.network, [], [_TRIED], max_rows=_MAX_ROWS).distribution()
            return
        watched = [END, *self.model.available.expr.reads, *map(now, self._read(doubt))]
        names = tuple(sorted(upstream(self.model, watched)))
        if names not in self.reached:
            self.reached[names] = self._reachable(names)
        self._try(doubt, names, self.reached[names])

    def _read(self, doubt: Doubt) -> set[str]:
        return {var.name for var in roots(doubt.network, [_TRIED]) if var is not ACTION}

    def _try(self, doubt: Doubt, names: Sequence[str], states: Iterable[State]) -> None:
        current, model = list(map(now, names)), self.model
        if doubt.after is model.start_network:
            current, states = [], [()]
        query = Query(doubt.network, [ACTION, *current], [_TRIED], max_rows=_MAX_ROWS)
        knows_offers = doubt.is_of_a_step and model.available.expr.reads <= {ACTION, *current}
        for state in states:
            known = dict(zip(current, state, strict=True))
            for action in _offers(model, known) if knows_offers else model.actions:
                query.distribution(action, *state)

    def _reachable(self, names: Sequence[str]) -> list[State]:
        model, current = self.model, list(map(now, names))
        wanted = [END, *map(next_value, names)]
        step = Query(model.step_network, [ACTION, *current], wanted, max_rows=_MAX_ROWS)
        order = list(Query(model.start_network, [], current, max_rows=_MAX_ROWS).distribution())
        met = set(order)
        for state in order:
            for action in _offers(model, dict(zip(current, state, strict=True))):
                rows = step.distribution(action, *state)
                self._transitions += len(rows)
                if self._transitions > MAX_TRANSITIONS:
                    raise TooLarge(f"they have over {MAX_TRANSITIONS:,} transitions")
                new = [row[1:] for row in rows if not row[0] and row[1:] not in met]
                met.update(new)
                order += new
        return order


def _offers(model: Model, state: dict[Var, Value]) -> list[Value]:
    return [a for a in model.actions if model.available.value(state | {ACTION: a})]


def _walk(model: Model, abstraction: Abstraction) -> None:
    """Looks for a fault along a few episodes, and raises it. Finding none shows nothing."""
    rng = random.Random(0)
    start, step = (
        [(var, network[var]) for var in topological_order(network, network)]
        for network in (model.start_network, model.step_network)
    )

    def drawn(rules: Sequence[tuple[Var, Rule]], env: dict[Var, Value]) -> dict[Var, Value]:
        # Leaning to one end of each draw reaches the rare values of a wide sum too.
        lean = rng.random()
        for var, rule in rules:
            outcomes = sorted(rule.distribution(env), key=str)
            env[var] = outcomes[sum(rng.random() < lean for _ in outcomes[1:])]
        return env

    for _ in range(_WALKS):
        state = drawn(start, {})
        for _ in range(1 + _RULES_TO_WALK // (_WALKS * len(step))):
            abstraction.view(state)
            if not (offers := _offers(model, state)):
                break
            env = drawn(step, state | {ACTION: rng.choice(offers)})
            if env[END]:
                break
            state = {var: env[next_value(var.name)] for var in model.state_vars}
