"""Checking at load that every rule is valid for every combination of the values that it reads.

A rule that is too wide for that is checked as it is used.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from absel_verify.core.budget import Budget, checkpoint
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.core.results import listed
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.evaluation import value
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Cycle, Network, Rule, roots, topological_order
from absel_verify.model.expressions.tree import (
    ACTION,
    TRUE,
    Const,
    Expr,
    Kind,
    Var,
    next_value,
    substitute,
)
from absel_verify.model.expressions.value_sets import representatives
from absel_verify.model.factored_mdp import END, Model, State
from absel_verify.model.graph.walks import breadth_first
from absel_verify.model.inference.variable_elimination import Query
from absel_verify.model.memory import remembering

_MAX_COMBINATIONS = 60_000
_TOTAL_COMBINATIONS = 200_000
_MAX_TRANSITIONS = 3_000_000
_CHECKED = Var(Kind.OUTPUT, "checked")


def validate(model: Model) -> None:
    refuse_cycles(model)
    checker = _Checker(model)
    checker.check(model.available, {})
    checker.check_available_actions()
    checker.check(model.terminal, {})
    for part in model.components.values():
        checker.check(part.start, {})
    moving = [*model.locals.values(), *(part.next for part in model.components.values())]
    for rule in [*moving, *model.reward]:
        checker.check(rule, model.step_network, only_available=True)
    for rule in model.features.values():
        checker.check(rule, {})
    check_abstractions(model)


def check_abstractions(model: Model) -> None:
    checker = _Checker(remembering(model, model.abstractions.values()))
    for abstraction in model.abstractions.values():
        checkpoint()
        for rule in abstraction.entries.values():
            if rule.expr.op:
                checker.check(rule, {})
                _refuse_unlabelled_states(model, rule)


def check_state_rule(model: Model, rule: Rule) -> None:
    if rule.expr.op:
        _Checker(model).check(rule, {})
        _refuse_unlabelled_states(model, rule)


def _refuse_unlabelled_states(model: Model, rule: Rule) -> None:
    """Labels may leave out only states that cannot be reached."""
    row = rule.expr.args[1] if rule.expr.op is ops.INDEX else rule.expr
    if not row.op or not isinstance(rows := row.op.apply, ops.Rows) or not rows.ends_in_a_filler:
        return
    filler = len(rows.patterns) - 1
    try:
        state = next((s for s in _reachable(model, row) if value(row, dict(s)) == filler), None)
    except TooLarge:
        cause = "some states have no label, and the model is too large to tell if they are reached"
        raise InputError(cause, "Add a last row with _ for the rest.", rule.place) from None
    if state is not None:
        where = listed([f"{var} = {state[var]}" for var in sorted(row.reads)], 12)
        fix = "Add it; in a file, a last row with _ labels all the rest."
        raise InputError(f"there is no label for {where}, which can be reached", fix, rule.place)


def _reachable(model: Model, expr: Expr) -> Iterator[dict[Var, Value]]:
    """Each state that the agent can act in, over the components that bear on `expr`."""
    if model.kernel:
        return ({model.state_vars[0]: number} for number in model.kernel.reachable().tolist())
    network, budget = model.step_network, Budget(work=_MAX_TRANSITIONS)
    first = {*expr.reads, *model.available.expr.reads, *roots(network, [END])}
    behind = breadth_first(first, lambda var: roots(network, [next_value(var.name)]))
    current = sorted(set(behind) - {ACTION})
    step = Query(network, [*current, ACTION], [*(next_value(var.name) for var in current), END])

    def entered(state: State) -> Iterator[State]:
        checkpoint()
        for action in model.available_actions(dict(zip(current, state, strict=True))):
            budget.spend(len(outcomes := step.distribution(*state, action)))
            yield from (row[:-1] for row in outcomes if not row[-1])

    states = breadth_first(Query(model.start_network, [], current).distribution(), entered)
    return (dict(zip(current, state, strict=True)) for state in states)


def refuse_cycles(model: Model) -> None:
    _refuse_cycle(model.start_network, "start rules")
    _refuse_cycle(model.step_network, "same-step arcs")


def _refuse_cycle(network: Network, what: str) -> None:
    try:
        topological_order(network, network)
    except Cycle as cycle:
        path = " → ".join(map(str, [cycle.members[0], *reversed(cycle.members)]))
        fix = "Let one of them read a current value, or share a local."
        raise InputError(
            f"there is a cycle of {what}: {path}",
            fix if what != "start rules" else "Give one of them a start of its own.",
            network[cycle.members[0]].place,
        ) from None


class _Checker:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.allowance = _TOTAL_COMBINATIONS

    def check(self, rule: Rule, network: Network, only_available: bool = False) -> None:
        if isinstance(rule.expr, Var) and rule.values is None and not rule.numeric:
            return
        values, safe = self.model.ranges.of(rule.expr)
        if safe and values is not None and all(map(rule.allows, values)):
            return
        # Locals and next values are drawn, not enumerated: only what can happen together counts.
        needed = {var: network[var] for var in topological_order(network, sorted(rule.expr.reads))}
        needed[_CHECKED] = rule
        given = roots(needed, [_CHECKED])
        exprs = [part.expr for part in needed.values()] + [self.model.available.expr]
        query = None
        for combination in self._combinations(given, exprs):
            checkpoint()
            query = query or Query(needed, given, [], {_CHECKED: None}, max_rows=5_000)
            try:
                query.distribution(*combination)
            except TooLarge:
                return
            except InputError:
                if not only_available or self._can_be_available(
                    dict(zip(given, combination, strict=True))
                ):
                    raise

    def check_available_actions(self) -> None:
        available, terminal = self.model.available.expr, self.model.terminal.expr
        given = sorted(available.reads - {ACTION})
        if available is TRUE or self._some_action_is_always_available():
            return
        for combination in self._combinations(given, [available], cost=len(self.model.actions)):
            try:
                self.model.available_actions(dict(zip(given, combination, strict=True)))
            except InputError:
                entered = {
                    next_value(v.name): Const(x) for v, x in zip(given, combination, strict=True)
                }
                # Nobody acts in a state that ends the episode.
                if 0 in (self.model.ranges.of(substitute(terminal, entered)).values or {0}):
                    raise

    def _some_action_is_always_available(self) -> bool:
        ends = (*self.model.actions[:3], self.model.actions[-1])
        available = self.model.available.expr
        return any(substitute(available, {ACTION: Const(action)}) is TRUE for action in ends)

    def _can_be_available(self, known: dict[Var, Value]) -> bool:
        rest = substitute(self.model.available.expr, {v: Const(x) for v, x in known.items()})
        given, condition = sorted(rest.reads), self.model.available.rewritten(rest)
        return any(
            ops.number(condition.value(dict(zip(given, combination, strict=True))))
            for combination in self._combinations(given, [rest])
        )

    def _combinations(
        self, given: Sequence[Var], exprs: Sequence[Expr], cost: int = 1
    ) -> Iterator[tuple[Value, ...]]:
        """All combinations that differ for `exprs`; of too many, only the two corners."""
        axes = [self.model.values_of(var) or () for var in given]
        if len(given) < 20:
            axes = [representatives(exprs, *pair) for pair in zip(given, axes, strict=True)]
        size = math.prod(map(len, axes)) * cost
        if size > max(64, min(_MAX_COMBINATIONS, self.allowance)):
            if self.allowance > 0:
                self.allowance -= 2 * cost * len(given)
                yield from (tuple(axis[end] for axis in axes) for end in (0, -1))
            return
        self.allowance -= size
        yield from itertools.product(*axes)
