"""Checking a local proof: a basis certificate for each group of unseen components.

Given all that is seen, the start and each step factorise, with one factor for each group
of rules that are tied by something unseen. So the belief stays a product, and if each group with a
memory forecasts by one table, the whole does. A group is checked as a process of its own that sees
its own reward terms, and in which what it reads from outside takes every value it could. That only
adds histories. Its `helpers` are rules from outside all groups: a known factor, which rules some
of those histories out again.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from absel_verify.certificates.basis import read_bases, table_of
from absel_verify.certificates.format import LocalEvidence, distinct, require
from absel_verify.certificates.process import Moves, Process
from absel_verify.certificates.reduction import read_components
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Rule, topological_order
from absel_verify.model.expressions.tree import (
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
from absel_verify.model.expressions.value_sets import representatives
from absel_verify.model.factored_mdp import END, REWARD, Abstraction, Model, State
from absel_verify.model.inference.variable_elimination import Query, tuple_getter

OFFER = Var(Kind.OUTPUT, "offer")

_WIDE = 8
_MAX_CASES = 50_000


def check_local(model: Model, abstraction: Abstraction, evidence: LocalEvidence) -> None:
    ties = Ties(model, abstraction, read_components(model, abstraction, evidence.components))
    unchecked = set(ties.grouped)
    for region in evidence.regions:
        group = ties.group(distinct(region.hidden))
        require(group and group <= unchecked, "its regions overlap, or hold no unseen component")
        unchecked -= group
        process = ties.process(group, [Var(kind, name) for kind, name in region.helpers])
        require(process.names == tuple(region.components), "a region has other components")
        table_of(process, read_bases(process, region))
    require(not unchecked, "an unseen component is in none of its regions")


class Ties:
    """The rules that matter, and which are tied. A component stands as its next value, for its
    start rule too. An entry that is an expression of something unseen is a component of its own."""

    def __init__(self, model: Model, abstraction: Abstraction, live: Sequence[str]) -> None:
        self.model, self.seen = model, set(abstraction.kept_components)
        needed = topological_order(model.step_network, [*map(next_value, live), REWARD, END])
        self.step = {var: model.step_network[var] for var in needed if var is not REWARD}
        self.step.update((Var(Kind.TERM, str(k)), term) for k, term in enumerate(model.reward))
        self.step[OFFER] = model.available
        starts = model.start_network
        self.start = {var: starts[var] for var in topological_order(starts, map(now, live))}
        for label, rule in abstraction.entries.items():
            if any(var.name not in abstraction.kept_components for var in rule.expr.reads):
                name = f"={label}"
                while name in model.components or name in self.seen:
                    name += "'"
                entered = substitute(
                    rule.expr, {var: next_value(var.name) for var in rule.expr.reads}
                )
                self.start[now(name)], self.step[next_value(name)] = rule, rule.rewritten(entered)
                self.seen.add(name)
        self.carried = {*live, *self.seen}
        self._needs: dict[Var, set[Var]] = defaultdict(set)
        self._tied: dict[Var, set[Var]] = defaultdict(set)
        unseen = {
            v for v in (*self.step, *self.start) if v.kind == Kind.LOCAL or self._is_hidden(v)
        }
        for var, rule in (*self.step.items(), *self.start.items()):
            for read in map(_member, rule.expr.reads & unseen):
                self._needs[_member(var)].add(read)
                self._tied[_member(var)].add(read)
                self._tied[read].add(_member(var))
        self.grouped = self.group(set(live) - self.seen)

    def _is_hidden(self, var: Var) -> bool:
        return var.kind in (Kind.NOW, Kind.NEXT) and var.name not in self.seen

    def group(self, hidden: Iterable[str]) -> set[Var]:
        return _spread(map(next_value, hidden), self._tied.__getitem__)

    def can_help(self, var: Var) -> bool:
        has_rule = var in self.step or (var.kind == Kind.NEXT and now(var.name) in self.start)
        return has_rule and var.kind != Kind.TERM and var not in self.grouped

    def process(self, group: Collection[Var], helpers: Sequence[Var]) -> Process:
        """An action is a case of the outside inputs, with the next values of those `followed`."""
        require(all(map(self.can_help, helpers)), "a helper is no rule from outside the groups")
        members = sorted(_spread([*group, *helpers], self._needs.__getitem__))
        step = {END: Rule(FALSE), OFFER: Rule(TRUE)}
        step.update((v, self.step[v]) for v in members if v in self.step and v.kind != Kind.TERM)
        terms = [self.step[var].expr for var in members if var.kind == Kind.TERM]
        step[REWARD] = Rule(make(ops.ADD, *terms), numeric=True)
        own = [var.name for var in members if var.kind == Kind.NEXT]
        start = {var: self.start[var] for var in map(now, own) if var in self.start}
        reads = {v.name for rule in step.values() for v in rule.expr.reads if v.kind == Kind.NEXT}
        reads |= {var.name for rule in start.values() for var in rule.expr.reads}
        followed = sorted(reads - set(own))
        names = (*(name for name in own if name in self.carried), *followed)
        current, entered = list(map(now, names)), list(map(next_value, followed))
        values = [self.model.components[name].values for name in followed]
        cases = [
            (rules[OFFER], Query(rules, current + entered, [REWARD, END, *map(next_value, names)]))
            for rules in self._cases(step, {*step, *current, *entered})
        ]
        view = tuple_getter([k for k, name in enumerate(names) if name in self.seen])

        @functools.cache
        def moves(state: State) -> Moves:
            # The other groups may be seen to end the episode, so this one shows all even then.
            return {
                (number, free): [
                    ((row[0], view(row[2:])), None, p) if row[1] else (row[0], row[2:], p)
                    for row, p in query.distribution(*state, *free).items()
                ]
                for number, (offer, query) in enumerate(cases)
                if offer.value(dict(zip(current, state, strict=True)))
                for free in itertools.product(*values)
            }

        first = Query(start, list(map(now, followed)), current)
        at_start = itertools.product(*map(self._start_values, followed))
        return Process(names, [first.distribution(*free) for free in at_start], moves, view)

    def _start_values(self, name: str) -> list[Value]:
        part = self.model.components[name]
        possible = self.model.ranges.of(part.start.expr).values
        return [item for item in part.values if possible is None or item in possible]

    def _cases(self, step: dict[Var, Rule], inside: set[Var]) -> list[dict[Var, Rule]]:
        """The rules with the inputs from outside filled in, once for each different result."""
        stand_ins: dict[Expr, Var] = {}
        cases = [tuple(_cut(rule.expr, inside, stand_ins) for rule in step.values())]
        stands_for = {var: expr for expr, var in stand_ins.items()}
        for var in sorted({read for expr in cases[0] for read in expr.reads} - inside):
            possible = self.model.ranges.of(stands_for.get(var, var)).values
            if not possible or len(cases) > _MAX_CASES:
                raise TooLarge("a region has too many inputs")
            filled = (
                tuple(substitute(expr, {var: Const(item)}) for expr in case)
                for case in cases
                for item in representatives(case, var, sorted(possible, key=str))
            )
            cases = list(dict.fromkeys(filled))
        return [{v: step[v].rewritten(e) for v, e in zip(step, c, strict=True)} for c in cases]


def _cut(expr: Expr, inside: set[Var], stand_ins: dict[Expr, Var]) -> Expr:
    """`expr` with each wide part that only outside inputs decide replaced by one such input."""

    def is_outside(part: Expr) -> bool:
        return not part.random and part.reads.isdisjoint(inside)

    if expr.op is None or len(expr.reads - inside) <= _WIDE:
        return expr
    if is_outside(expr):
        return stand_ins.setdefault(expr, Var(Kind.INPUT, f"{len(stand_ins):04}"))
    args = list(expr.args)
    if expr.op.associative and len(outside := list(filter(is_outside, args))) > 1:
        args = [make(expr.op, *outside), *itertools.filterfalse(is_outside, args)]
    return make(expr.op, *(_cut(arg, inside, stand_ins) for arg in args))


def _member(var: Var) -> Var:
    return next_value(var.name) if var.kind == Kind.NOW else var


def _spread(first: Iterable[Var], neighbours: Callable[[Var], set[Var]]) -> set[Var]:
    met = set(first)
    pending = list(met)
    while pending:
        new = neighbours(pending.pop()) - met
        met |= new
        pending += new
    return met
