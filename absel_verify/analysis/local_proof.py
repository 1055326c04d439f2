"""Step 2: deciding each group of unseen components by itself.

Given all that is seen, the step's law is a product with one factor a group, and so is the start
law. The belief therefore stays a product, and if each factor's forecast follows one table, so does
the whole. A group is decided by step 4 as a small process of its own, in which the seen components
that it reads take every value they could. It also sees its own reward terms apart from the others,
and its outputs even when the episode ends. All of that only adds histories, so a pass is a proof
and a failure is nothing.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from absel_verify.analysis import complete
from absel_verify.analysis.budget import Budget
from absel_verify.analysis.dynamics import Dynamics, Observed, max_rows
from absel_verify.analysis.groups import OFFER, Split, member
from absel_verify.errors import InputError
from absel_verify.model import operators as ops
from absel_verify.model.evaluation import TooLarge
from absel_verify.model.expression import (
    ACTION,
    FALSE,
    TRUE,
    Const,
    Expr,
    Var,
    after,
    make,
    now,
    substitute,
)
from absel_verify.model.inference import Joint, Query, picker
from absel_verify.model.model import END, REWARD, State
from absel_verify.model.numbers import Value
from absel_verify.model.ranges import representatives
from absel_verify.model.rule import Rule, in_order

_WIDE = 8
_MAX_INPUT_CASES = 2_048
_MAX_TRACKED = 40


@dataclass(frozen=True)
class Region:
    """One small process that passed. Its states are over `closure.observed.dynamics.names`.

    `rules` names the rules that it takes from the model. A tracked component without one there
    is followed freely; what else the rules read is a free input at each step.
    """

    rules: tuple[Var, ...]
    closure: complete.Closure


@dataclass(frozen=True)
class LocalProof:
    regions: tuple[Region, ...]


def prove_locally(
    split: Split, budget: Budget, *, work: int, widenings: int = 0, skip_start: bool = False
) -> LocalProof | None:
    """Each widening lets the inputs of a group that failed follow their own rules."""
    partitions = [split.groups]
    if widenings and len(split.groups) > 1:
        # Groups that fail apart can pass together, where only the sum of their rewards is seen.
        partitions.append([sorted(itertools.chain(*split.groups))])
    for groups in partitions:
        owned, regions = set(itertools.chain(*groups)), []
        for group in groups:
            tries = itertools.islice(_widened(split, group, owned), widenings + 1)
            if not (region := _first_to_pass(split, tries, budget.part(work=work), skip_start)):
                break
            regions.append(region)
        else:
            return LocalProof(tuple(regions))
    return None


def _first_to_pass(
    split: Split, tries: Iterator[list[Var]], budget: Budget, skip_start: bool
) -> Region | None:
    for rules in tries:
        try:
            observed = _Process(split, rules, budget).observed()
            found = complete.decide(observed, budget, skip_start=skip_start)
        except InputError:
            continue  # free inputs can meet in ways for which a rule need not be valid
        except TooLarge:
            return None
        if isinstance(found, complete.Closure):
            return Region(tuple(rules), found)
    return None


def _widened(split: Split, group: list[Var], owned: set[Var]) -> Iterator[list[Var]]:
    """The group, and then ever more of the seen rules behind it that no other group owns."""
    limits = [v for v in (OFFER, END) if v not in owned and len(split.step[v].expr.reads) <= _WIDE]
    rules = {*group, *(var for var in limits if var is OFFER)}
    while True:
        yield sorted(rules)
        narrow = [split.step[var].expr for var in rules if var in split.step]
        reads = {member(read) for expr in narrow for read in _narrow_reads(expr)}
        for var in rules:
            if var.kind == "next" and now(var.name) in split.start:
                reads |= set(map(member, split.start[now(var.name)].expr.reads))
        more = {var for var in [*reads, *limits] if var is not ACTION and var not in owned} - rules
        if not more:
            return
        rules |= more
        # An added rule brings the unseen draws that it needs; no group owns those.
        unseen = {
            var: rule for var, rule in split.step.items() if var in more or split.is_unseen(var)
        }
        rules |= set(in_order(unseen, more))


def _narrow_reads(expr: Expr) -> Iterator[Var]:
    """The reads of `expr`, less those that only a wide sum or the like makes."""
    if len(expr.reads) <= _WIDE:
        yield from expr.reads
    elif len(expr.args) <= _WIDE:
        for arg in expr.args:
            yield from _narrow_reads(arg)


class _Process:
    """A region as `Dynamics`. An action is a case of the free inputs, and the followed values."""

    def __init__(self, split: Split, rules: Sequence[Var], budget: Budget) -> None:
        self.split, self.budget = split, budget
        self.step = {var: split.step[var] for var in rules if var in split.step}
        terms = [self.step.pop(var).expr for var in rules if var.kind == "term"]
        self.step[REWARD] = Rule(make(ops.ADD, *terms), numeric=True)
        self.step.setdefault(END, Rule(FALSE))
        self.step.setdefault(OFFER, Rule(TRUE))
        with_rules = [var.name for var in rules if var.kind == "next"]
        unseen_starts = {v: r for v, r in split.start.items() if split.is_unseen(v)}
        unseen_starts.update((v, split.start[v]) for v in map(now, with_rules) if v in split.start)
        self.start = {v: split.start[v] for v in in_order(unseen_starts, map(now, with_rules))}
        reads = [v for rule in self.step.values() for v in rule.expr.reads if v.kind == "next"]
        reads += [var for rule in self.start.values() for var in rule.expr.reads]
        self.followed = sorted({v.name for v in reads if v.name in split.seen} - set(with_rules))
        matter = split.seen | set(split.unseen)
        self.names = [*(name for name in with_rules if name in matter), *self.followed]
        if len(self.names) > _MAX_TRACKED:
            raise TooLarge("a group is too large")
        self.current = [now(name) for name in self.names]
        self.view = picker([k for k, name in enumerate(self.names) if name in split.seen])
        self.free_values = [split.model.components[name].values for name in self.followed]
        if math.prod(map(len, self.free_values)) > _MAX_INPUT_CASES:
            raise TooLarge("a group has too many inputs")

    def observed(self) -> Observed:
        given = [*self.current, *map(after, self.followed)]
        wanted = [*map(after, self.names), REWARD, END]
        cases = [
            (rules[OFFER], Query(rules, given, wanted, max_rows=max_rows(len(wanted)) // 8))
            for rules in self._input_cases()
        ]

        def steps(state: State) -> Iterator[tuple[Value, list[Value]]]:
            seen = dict(zip(self.current, state, strict=True))
            for number, (offer, query) in enumerate(cases):
                if offer.value(dict(seen)):
                    for free in itertools.product(*self.free_values):
                        law = query.law(*state, *free)
                        yield (number, free), [self._outcome(*pair) for pair in law.items()]

        return Observed(Dynamics(self.names, self._start_laws, steps), self.view)

    def _outcome(self, row: State, chance: Value) -> tuple[Value, ...]:
        state, reward, ended = row[:-2], row[-2], row[-1]
        return ((reward, self.view(state)), None, chance) if ended else (reward, state, chance)

    def _start_laws(self) -> Iterator[Joint]:
        given = [now(name) for name in self.followed]
        query = Query(self.start, given, self.current, max_rows=max_rows(len(self.names)) // 8)
        ranges = [self.split.model.ranges.of(self.split.start[var].expr).values for var in given]
        possible = [
            [item for item in values if starts is None or item in starts]
            for values, starts in zip(self.free_values, ranges, strict=True)
        ]
        return (query.law(*free) for free in itertools.product(*possible))

    def _input_cases(self) -> list[dict[Var, Rule]]:
        """The rules with the free inputs filled in, once for each different result."""
        inside = {*self.current, *self.step, *map(after, self.followed)}
        stand_ins: dict[Expr, Var] = {}
        cases = {
            tuple(self._cut(rule.expr, inside, stand_ins) for rule in self.step.values()): None
        }
        ranges = {var: self.split.model.ranges.of(expr).values for expr, var in stand_ins.items()}
        for var in sorted(frozenset().union(*(expr.reads for expr in next(iter(cases)))) - inside):
            values = sorted(ranges[var] or (), key=str) if var in ranges else None
            values = values or list(self.split.model.values_of(var) or ())
            filled: dict[tuple[Expr, ...], None] = {}
            for case in cases:
                for item in representatives(case, var, values):
                    self.budget.spend(4 * len(case))
                    done: dict[Expr, Expr] = {}
                    filled[tuple(substitute(e, {var: Const(item)}, done) for e in case)] = None
                if len(filled) > _MAX_INPUT_CASES:
                    raise TooLarge("a group has too many inputs")
            cases = filled
        return [
            {var: rule.rewritten(e) for (var, rule), e in zip(self.step.items(), case, strict=True)}
            for case in cases
        ]

    def _cut(self, expr: Expr, inside: set[Var], stand_ins: dict[Expr, Var]) -> Expr:
        """`expr` with each wide part that reads only free inputs replaced by one free input."""
        if expr.op is None or len(expr.reads - inside) <= _WIDE:
            return expr

        def is_outside(part: Expr) -> bool:
            return not part.random and part.reads.isdisjoint(inside)

        if is_outside(expr):
            if not self.split.model.ranges.of(expr).values:
                raise TooLarge("a group has too many inputs")
            return stand_ins.setdefault(expr, Var("input", f"{len(stand_ins):04}"))
        args = list(expr.args)
        if expr.op.associative and len(outside := list(filter(is_outside, args))) > 1:
            args = [make(expr.op, *outside), *itertools.filterfalse(is_outside, args)]
        return make(expr.op, *(self._cut(arg, inside, stand_ins) for arg in args))
