"""The `local` method: deciding each group of hidden components by itself.

Given all that is seen, the step's distribution is a product with one factor a group, and so is the
start distribution. The belief therefore stays a product, and if each factor's prediction follows
one kernel, so does the whole. A group is decided completely, as a small process of its own, in
which the seen components that it reads take every value they could. It also sees its own reward
terms apart from the others, and its outputs even when the episode ends. All of that only adds
histories, so a pass is a proof and a failure is nothing.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.markov.complete import belief_basis as complete
from absel_verify.markov.workspace import QUICK_WORK, Workspace
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Rule, topological_order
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
from absel_verify.model.expressions.value_sets import representatives
from absel_verify.model.factored_mdp import END, REWARD, Abstraction, State
from absel_verify.model.flat.exact import POMDP, ExactMDP, max_rows
from absel_verify.model.graph.partition import AVAILABLE, ObservationPartition, member
from absel_verify.model.inference.variable_elimination import Joint, Query, tuple_getter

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
    closure: complete.BasisProof


@dataclass(frozen=True)
class LocalProof:
    regions: tuple[Region, ...]

    @property
    def reason(self) -> str:
        return f"each group of dropped components ({len(self.regions)}) passes whatever its inputs"

    @property
    def bisimulation(self) -> bool | None:
        return all(region.closure.bisimulation for region in self.regions) or None


def attempt(
    workspace: Workspace, abstraction: Abstraction, budget: Budget, widenings: int, work: int
) -> LocalProof | None:
    partition = workspace.partition(abstraction, budget)
    return prove_locally(partition, budget, work=work, widenings=widenings)


def prove_locally(
    partition: ObservationPartition,
    budget: Budget,
    *,
    work: int = QUICK_WORK,
    widenings: int = 0,
    skip_start: bool = False,
) -> LocalProof | None:
    """Each widening lets the inputs of a group that failed follow their own rules."""
    partitions = [partition.groups]
    if widenings and len(partition.groups) > 1:
        # Groups that fail apart can pass together, where only the sum of their rewards is seen.
        partitions.append([sorted(itertools.chain(*partition.groups))])
    for groups in partitions:
        owned, regions = set(itertools.chain(*groups)), []
        for group in groups:
            tries = itertools.islice(widened(partition, group, owned), widenings + 1)
            if not (region := _first_to_pass(partition, tries, budget.part(work=work), skip_start)):
                break
            regions.append(region)
        else:
            return LocalProof(tuple(regions))
    return None


def _first_to_pass(
    partition: ObservationPartition, tries: Iterator[list[Var]], budget: Budget, skip_start: bool
) -> Region | None:
    for rules in tries:
        try:
            observed = OpenSubsystem(partition, rules, budget).observed()
            found = complete.decide(observed, budget, skip_start=skip_start)
        except InputError:
            continue  # free inputs can meet in ways for which a rule need not be valid
        except TooLarge:
            return None
        if isinstance(found, complete.BasisProof):
            return Region(tuple(rules), found)
    return None


def widened(
    partition: ObservationPartition, group: list[Var], owned: set[Var]
) -> Iterator[list[Var]]:
    """The group, and then ever more of the seen rules behind it that no other group owns."""
    limits = [
        v for v in (AVAILABLE, END) if v not in owned and len(partition.step[v].expr.reads) <= _WIDE
    ]
    rules = {*group, *(var for var in limits if var is AVAILABLE)}
    while True:
        yield sorted(rules)
        narrow = [partition.step[var].expr for var in rules if var in partition.step]
        reads = {member(read) for expr in narrow for read in _narrow_reads(expr)}
        for var in rules:
            if var.kind == Kind.NEXT and now(var.name) in partition.start:
                reads |= set(map(member, partition.start[now(var.name)].expr.reads))
        more = {var for var in [*reads, *limits] if var is not ACTION and var not in owned} - rules
        if not more:
            return
        rules |= more
        # An added rule brings the hidden draws that it needs; no group owns those.
        hidden = {
            var: rule
            for var, rule in partition.step.items()
            if var in more or partition.is_hidden(var)
        }
        rules |= set(topological_order(hidden, more))


def _narrow_reads(expr: Expr) -> Iterator[Var]:
    """The reads of `expr`, less those that only a wide sum or the like makes."""
    if len(expr.reads) <= _WIDE:
        yield from expr.reads
    elif len(expr.args) <= _WIDE:
        for arg in expr.args:
            yield from _narrow_reads(arg)


class OpenSubsystem:
    """A region as `ExactMDP`. An action is a case of the free inputs, and the followed values.

    Once it is `observed`, `inputs` holds for each case values of the free inputs that give it.
    """

    def __init__(
        self, partition: ObservationPartition, rules: Sequence[Var], budget: Budget
    ) -> None:
        self.partition, self.budget = partition, budget
        budget.spend(50 + len(partition.start) // 2)
        self.inputs: list[dict[Var, Value]] = []
        self.step = {var: partition.step[var] for var in rules if var in partition.step}
        terms = [self.step.pop(var).expr for var in rules if var.kind == Kind.TERM]
        self.step[REWARD] = Rule(make(ops.ADD, *terms), numeric=True)
        self.step.setdefault(END, Rule(FALSE))
        self.step.setdefault(AVAILABLE, Rule(TRUE))
        with_rules = [var.name for var in rules if var.kind == Kind.NEXT]
        hidden_starts = {v: r for v, r in partition.start.items() if partition.is_hidden(v)}
        hidden_starts.update(
            (v, partition.start[v]) for v in map(now, with_rules) if v in partition.start
        )
        self.start = {
            v: partition.start[v] for v in topological_order(hidden_starts, map(now, with_rules))
        }
        reads = [v for rule in self.step.values() for v in rule.expr.reads if v.kind == Kind.NEXT]
        reads += [var for rule in self.start.values() for var in rule.expr.reads]
        self.followed = sorted(
            {v.name for v in reads if v.name in partition.seen} - set(with_rules)
        )
        matter = partition.seen | set(partition.hidden)
        self.names = [*(name for name in with_rules if name in matter), *self.followed]
        if len(self.names) > _MAX_TRACKED:
            raise TooLarge("a group is too large")
        self.current = [now(name) for name in self.names]
        self.view = tuple_getter([k for k, name in enumerate(self.names) if name in partition.seen])
        self.free_values = [partition.model.components[name].values for name in self.followed]
        if math.prod(map(len, self.free_values)) > _MAX_INPUT_CASES:
            raise TooLarge("a group has too many inputs")

    def observed(self) -> POMDP:
        given = [*self.current, *map(next_value, self.followed)]
        wanted = [*map(next_value, self.names), REWARD, END]
        cases = [
            (rules[AVAILABLE], Query(rules, given, wanted, max_rows=max_rows(len(wanted)) // 8))
            for rules in self._input_cases()
        ]
        self.budget.spend(sum(query.work_to_plan for _, query in cases))

        def steps(state: State) -> Iterator[tuple[Value, list[Value]]]:
            seen = dict(zip(self.current, state, strict=True))
            for number, (available, query) in enumerate(cases):
                if available.value(dict(seen)):
                    for free in itertools.product(*self.free_values):
                        distribution = query.distribution(*state, *free, budget=self.budget)
                        yield (
                            (number, free),
                            [self._outcome(*pair) for pair in distribution.items()],
                        )

        return POMDP(ExactMDP(self.names, self._start_distributions, steps), self.view)

    def _outcome(self, row: State, chance: Value) -> tuple[Value, ...]:
        state, reward, ended = row[:-2], row[-2], row[-1]
        return ((reward, self.view(state)), None, chance) if ended else (reward, state, chance)

    def _start_distributions(self) -> Iterator[Joint]:
        given = [now(name) for name in self.followed]
        query = Query(self.start, given, self.current, max_rows=max_rows(len(self.names)) // 8)
        ranges = [
            self.partition.model.ranges.of(self.partition.start[var].expr).values for var in given
        ]
        possible = [
            [item for item in values if starts is None or item in starts]
            for values, starts in zip(self.free_values, ranges, strict=True)
        ]
        return (
            query.distribution(*free, budget=self.budget) for free in itertools.product(*possible)
        )

    def _input_cases(self) -> list[dict[Var, Rule]]:
        """The rules with the free inputs filled in, once for each different result."""
        inside = {*self.current, *self.step, *map(next_value, self.followed)}
        stand_ins: dict[Expr, Var] = {}
        cases: dict[tuple[Expr, ...], dict[Var, Value]] = {
            tuple(self._cut(rule.expr, inside, stand_ins) for rule in self.step.values()): {}
        }
        ranges = {
            var: self.partition.model.ranges.of(expr).values for expr, var in stand_ins.items()
        }
        for var in sorted(frozenset().union(*(expr.reads for expr in next(iter(cases)))) - inside):
            values = sorted(ranges[var] or (), key=str) if var in ranges else None
            values = values or list(self.partition.model.values_of(var) or ())
            filled: dict[tuple[Expr, ...], dict[Var, Value]] = {}
            for case, inputs in cases.items():
                for item in representatives(case, var, values):
                    self.budget.spend(10 + sum(expr.size for expr in case))
                    done: dict[Expr, Expr] = {}
                    result = tuple(substitute(e, {var: Const(item)}, done) for e in case)
                    filled.setdefault(result, inputs if result == case else inputs | {var: item})
                if len(filled) > _MAX_INPUT_CASES:
                    raise TooLarge("a group has too many inputs")
            cases = filled
        self.inputs = list(cases.values())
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
            if not self.partition.model.ranges.of(expr).values:
                raise TooLarge("a group has too many inputs")
            return stand_ins.setdefault(expr, Var(Kind.INPUT, f"{len(stand_ins):04}"))
        args = list(expr.args)
        if expr.op.associative and len(outside := list(filter(is_outside, args))) > 1:
            args = [make(expr.op, *outside), *itertools.filterfalse(is_outside, args)]
        return make(expr.op, *(self._cut(arg, inside, stand_ins) for arg in args))
