"""A model's rules as tables of floats, each over only what it reads once the action is known."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.core.progress import announce
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Network, Rule, roots, topological_order
from absel_verify.model.expressions.tree import (
    ACTION,
    FALSE,
    TRUE,
    Const,
    Expr,
    Kind,
    Var,
    make,
    next_value,
    now,
    substitute,
)
from absel_verify.model.factored_mdp import END, REWARD
from absel_verify.model.flat.batch_inference import BatchQuery, Column, Outcomes
from absel_verify.model.flat.sparse import EPSILON, Array
from absel_verify.model.graph.graph import DependencyGraph

_MAX_CELLS = 1 << 21
_LONGEST_INLINED = 2_000

T = TypeVar("T")


class _RuleFails(TooLarge):
    pass


@dataclass(frozen=True, eq=False)
class RuleTable:
    axes: tuple[Var, ...]
    entries: Array

    def over(self, axes: Sequence[Var]) -> Array:
        """The entries, arranged to broadcast against `axes`."""
        order = sorted(range(len(self.axes)), key=lambda k: axes.index(self.axes[k]))
        size = dict(zip(self.axes, self.entries.shape, strict=True))
        return self.entries.transpose(order).reshape([size.get(axis, 1) for axis in axes])


class Conditional(NamedTuple):
    """A variable's distribution under each action. Its own axis is the last of each table."""

    tables: list[RuleTable]
    of_action: Array


class Term(NamedTuple):
    """A part of the expected reward; -inf where the action is not available."""

    table: RuleTable
    actions: Array  # those under which it counts
    magnitude: float  # the most that its outcomes' sizes average


class RuleTables:
    """`live` has to hold all that can reach it, the reward, the end or the available actions.

    `END` is a variable with the one value "goes on", so its table lacks the chance of ending.
    """

    def __init__(self, structure: DependencyGraph, live: Sequence[str], budget: Budget) -> None:
        self.model, self._budget = structure.model, budget
        self.state = tuple(map(now, live))
        self.actions = len(self.model.actions)
        self.error = EPSILON  # relative, of any one table
        self._inlined: dict[Var, Expr] = {}
        self._network = self._without_plain_locals(structure.step_vars(live))
        self.can_end = self._network[END].expr is not FALSE
        wanted = [*map(next_value, live), *[END] * self.can_end]
        self.conditionals: dict[Var, Conditional] = {}  # parents first
        for var in topological_order(self._network, wanted):
            announce(f"tabulating rules for the value: {len(self.conditionals):,}")
            tabulate, spare = partial(self._conditional, var), Const(self.values(var)[0])
            self.conditionals[var] = self._where_defined(tabulate, self._network[var].expr, spare)
        self.terms = [
            term
            for rule in self.model.reward
            for part in _added(substitute(rule.expr, self._inlined))
            for term in self._where_defined(self._terms, part, FALSE)
        ]
        self.barred = list(self._barred())

    def values(self, var: Var) -> Sequence[Value]:
        values = (0,) if var is END else self.model.values_of(var)
        if values is None:
            raise TooLarge(f"{var} has too many values for a table")
        return values

    def size(self, var: Var) -> int:
        return len(self.values(var))

    @cached_property
    def reward_error(self) -> float:
        """Absolute, for the sum of the terms in any order."""
        magnitude = np.zeros(self.actions)
        for term in self.terms:
            magnitude[term.actions] += term.magnitude
        return float(magnitude.max()) * (self.error + (len(self.terms) + 4) * EPSILON)

    def chances(self, var: Var, rule: Rule) -> RuleTable:
        given = sorted(rule.expr.reads)
        found, shape = self.outcomes({var: rule}, given, var, self.size(var))
        position = {item: k for k, item in enumerate(self.values(var))}
        [drawn] = found.columns
        code = np.array([position.get(item, -1) for item in drawn.values])[drawn.codes]
        entries = np.zeros((math.prod(shape), len(position)))
        np.add.at(entries, (found.origin[code >= 0], code[code >= 0]), found.chance[code >= 0])
        return RuleTable((*given, var), entries.reshape(*shape, -1))

    def outcomes(
        self, network: Network, given: Sequence[Var], wanted: Var, width: int = 1
    ) -> tuple[Outcomes, list[int]]:
        """The outcomes of `wanted` for every combination of `given`, and the shape of those."""
        shape = [self.size(var) for var in given]
        if math.prod(shape) * width > _MAX_CELLS or len(shape) > 30:
            raise TooLarge("a rule reads too much for a table")
        self._budget.spend(250)
        codes = np.indices(shape, np.int32).reshape(len(shape), math.prod(shape))
        columns = [Column(row, self.values(var)) for var, row in zip(given, codes, strict=True)]
        try:
            query = BatchQuery(self.model, network, given, [wanted])
            found = query.run(columns, math.prod(shape), self._budget)
        except InputError:
            raise _RuleFails("a rule fails in some state, which may never be reached") from None
        longest = np.bincount(found.origin).max()
        self.error = max(self.error, found.error + float(longest + 2) * EPSILON)
        return found, shape

    def _without_plain_locals(self, variables: Sequence[Var]) -> dict[Var, Rule]:
        """A local that draws nothing is written out where it is read."""
        network, done = {}, dict[Expr, Expr]()
        for var in variables:
            rule = self.model.step_network[var]
            rule = rule.rewritten(substitute(rule.expr, self._inlined, done))
            if (
                var.kind is Kind.LOCAL
                and not rule.expr.random
                and rule.expr.size < _LONGEST_INLINED
            ):
                self._inlined[var] = rule.expr
            else:
                network[var] = rule
        return network

    def _by_action(self, expr: Expr) -> tuple[list[Expr], Array]:
        """The distinct forms that `expr` takes under the actions, and each action's form."""
        actions = self.model.actions
        if ACTION not in expr.reads:
            return [expr], np.zeros(len(actions), int)
        # Most rules ask only whether the action is one of a few, and all others are alike.
        named, forms, rest = _named_actions(expr), dict[Expr, int](), None
        of_action = np.zeros(len(actions), int)
        for k, action in enumerate(actions):
            is_rest = named is not None and action not in named
            if is_rest and rest is not None:
                of_action[k] = rest
                continue
            self._budget.spend(min(10 + 2 * expr.size, 20_000))
            form = substitute(expr, {ACTION: Const(action)})
            of_action[k] = forms.setdefault(form, len(forms))
            rest = of_action[k] if is_rest else rest
        return list(forms), of_action

    def _where_defined(self, tabulate: Callable[[Expr], T], expr: Expr, spare: Expr) -> T:
        """A rule need not work where the action is not available. There it then gives `spare`."""
        try:
            return tabulate(expr)
        except _RuleFails:
            return tabulate(make(ops.IF, self.model.available.expr, expr, spare))

    def _conditional(self, var: Var, expr: Expr) -> Conditional:
        forms, of_action = self._by_action(expr)
        rules = map(self._network[var].rewritten, forms)
        return Conditional([self.chances(var, rule) for rule in rules], of_action)

    def _terms(self, expr: Expr) -> list[Term]:
        forms, of_action = self._by_action(expr)
        return [
            term
            for k, form in enumerate(forms)
            for part in _added(form)
            if part is not FALSE
            for term in self._expected(part, np.flatnonzero(of_action == k))
        ]

    def _expected(self, expr: Expr, actions: Array) -> Iterator[Term]:
        behind = topological_order(self._network, sorted(expr.reads))
        network = {var: self._network[var] for var in behind} | {REWARD: Rule(expr, numeric=True)}
        given = sorted(roots(network, [REWARD]), key=lambda var: var is not ACTION)
        found, shape = self.outcomes(network, given, REWARD)
        [paid] = found.columns
        try:
            amounts = found.chance * np.array(paid.values, float)[paid.codes]
        except OverflowError:
            raise TooLarge("a reward is too large for floating point") from None
        mean = np.bincount(found.origin, amounts).reshape(shape)
        magnitude = float(np.bincount(found.origin, abs(amounts)).max())
        if ACTION not in given:
            yield Term(RuleTable(tuple(given), mean), actions, magnitude)
            return
        forms, form = np.unique(
            mean[actions].reshape(len(actions), -1), axis=0, return_inverse=True
        )
        for k, entries in enumerate(forms):
            table = RuleTable(tuple(given[1:]), entries.reshape(shape[1:]))
            yield Term(table, actions[form == k], magnitude)

    def _barred(self) -> Iterator[Term]:
        forms, of_action = self._by_action(self.model.available.expr)
        for k, form in enumerate(forms):
            if form is not TRUE:
                given = sorted(form.reads)
                found, shape = self.outcomes({REWARD: Rule(form, numeric=True)}, given, REWARD)
                [holds] = found.columns
                entries = np.array([0 if item else -np.inf for item in holds.values], float)
                table = RuleTable(tuple(given), entries[holds.codes].reshape(shape))
                yield Term(table, np.flatnonzero(of_action == k), 0.0)

    def start_tables(self, wanted: Sequence[Var]) -> list[RuleTable]:
        """Those of `wanted` and of all that they start from, parents first."""
        network = self.model.start_network
        return [self.chances(var, network[var]) for var in topological_order(network, wanted)]


def _added(expr: Expr) -> Iterator[Expr]:
    """Parts that add up to `expr`."""
    factors = [arg for arg in expr.args if not isinstance(arg, Const)]
    if expr.op is ops.ADD:
        for arg in expr.args:
            yield from _added(arg)
    elif len(factors) == 1 and (
        expr.op is ops.MULTIPLY or (expr.op is ops.DIVIDE and factors[0] is expr.args[0])
    ):
        for part in _added(factors[0]):
            yield make(expr.op, *(part if arg is factors[0] else arg for arg in expr.args))
    else:
        yield expr


def _named_actions(expr: Expr) -> set[Value] | None:
    """The constants that the action is compared with; None if it is read in any other way."""
    named: set[Value] = set()
    pending, seen = [expr], {expr}
    while pending:
        node = pending.pop()
        constants = [arg.value for arg in node.args if isinstance(arg, Const)]
        if node.op is ops.EQUAL and ACTION in node.args and constants:
            named.add(constants[0])
        elif node is ACTION:
            return None
        else:
            fresh = [arg for arg in node.args if ACTION in arg.reads and arg not in seen]
            seen.update(fresh)
            pending += fresh
    return named
