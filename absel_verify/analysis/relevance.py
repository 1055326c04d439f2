"""The two tests behind the component types: whether an arc really changes a distribution."""

from __future__ import annotations

import contextlib
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.core.results import listed
from absel_verify.markov.search.proposals import TrajectoryNode, leading
from absel_verify.markov.workspace import Workspace
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import ZERO, Probability, Value
from absel_verify.model.expressions.rule import Rule, roots, topological_order
from absel_verify.model.expressions.tree import ACTION, Kind, Var, make, next_value, now
from absel_verify.model.expressions.value_sets import representatives
from absel_verify.model.factored_mdp import END, REWARD, State
from absel_verify.model.graph.partition import AVAILABLE
from absel_verify.model.graph.summary import through_locals
from absel_verify.model.graph.walks import breadth_first
from absel_verify.model.inference.variable_elimination import Joint, Query, Row, tuple_getter

_MAX_COMBINATIONS = 50_000
_SAMPLED_COMBINATIONS = 300
_SAMPLED_STATES, _STEPS_A_RUN = 200, 20
_WORK_TO_ENUMERATE = 2_000_000
_WORK_TO_EVALUATE = 10
_NAMES = {END: "the end", AVAILABLE: "the available actions"}


class ArcEffect(NamedTuple):
    arc: str
    shown: bool  # False: there is an arc, and too many combinations to tell whether it is idle


class Independence(NamedTuple):
    holds: bool
    reason: str
    settled: bool


class Influence:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._structure = workspace, workspace.structure
        self._model = model = workspace.structure.model
        self._rng = random.Random(workspace.seed)
        self._rules = {var: rule for var, rule in model.step_network.items() if var is not REWARD}
        self._rules.update((Var(Kind.TERM, str(k)), term) for k, term in enumerate(model.reward))
        self._rules[AVAILABLE] = model.available.rewritten(make(ops.ANY, model.available.expr))
        self._nodes: list[TrajectoryNode] = []
        self._readers: dict[Var, list[Var]] = defaultdict(list)
        for var, rule in self._rules.items():
            for read in rule.expr.reads:
                self._readers[read].append(var)

    def effect(self, name: str, watched: Collection[str], budget: Budget) -> ArcEffect | None:
        """How changing `name` alone changes the joint distribution of the outputs, if it ever does.

        The outputs are the reward, the end, `available` and the next values of `watched` but
        itself.
        """

        def is_output(var: Var) -> bool:
            return var.kind != Kind.LOCAL and (
                var.kind != Kind.NEXT or (var.name in watched and var.name != name)
            )

        near = breadth_first(
            self._readers[now(name)], lambda v: () if is_output(v) else self._readers[v]
        )
        direct = list(filter(is_output, near))
        if not direct:
            return None
        try:
            for output in direct[:8]:
                group = self._terms_behind(direct) if output.kind == Kind.TERM else [output]
                if self._changes(name, group, budget):
                    return ArcEffect(f"{name} → {_shown(output)}", True)
            tied = breadth_first(direct, self._tied_to)
            changes = self._changes(name, list(filter(is_output, tied)), budget)
        except TooLarge:
            changes = None
        arc = f"{name} → {listed(list(dict.fromkeys(map(_shown, direct))), 3)}"
        return None if changes is False else ArcEffect(arc, shown=changes is True)

    def _terms_behind(self, outputs: Sequence[Var]) -> list[Var]:
        """The reward terms among `outputs`, with all the terms that share a draw with them."""
        terms = [var for var in outputs if var.kind == Kind.TERM]
        return [var for var in breadth_first(terms, self._tied_to) if var.kind == Kind.TERM]

    def _tied_to(self, var: Var) -> Iterator[Var]:
        """What shares a draw of this step with `var`."""
        yield from (read for read in sorted(self._rules[var].expr.reads) if read in self._rules)
        yield from self._readers[var]

    def _query(self, outputs: Sequence[Var], budget: Budget) -> tuple[list[Var], list[Rule], Query]:
        """The joint distribution of `outputs`, with the reward terms among them summed, last."""
        terms = make(ops.ADD, *(var for var in outputs if var.kind == Kind.TERM))
        wanted = [*(var for var in outputs if var.kind != Kind.TERM), REWARD]
        network = {var: self._rules[var] for var in topological_order(self._rules, outputs)}
        network[REWARD] = Rule(terms)
        given = roots(network, wanted)
        query = Query(network, given, wanted, max_rows=20_000)
        budget.spend(2 * query.work_to_plan + 10 * len(given))
        return given, list(network.values()), query

    def _changes(self, name: str, outputs: Sequence[Var], budget: Budget) -> bool | None:
        given, rules, query = self._query(outputs, budget)
        if now(name) not in given:
            return False
        others = [var for var in given if var is not now(name)]
        values, k = self._model.components[name].values, given.index(now(name))
        combinations, is_all = self._combinations(
            others, rules, len(values) / max(1, budget.effort)
        )
        for combination in combinations:
            rows = ((*combination[:k], item, *combination[k:]) for item in values)
            if _differ(
                self._distributions(
                    given, query, rows, budget, available_only=AVAILABLE not in outputs
                )
            ):
                return True
        return False if is_all else None

    def _combinations(
        self, variables: Sequence[Var], rules: Sequence[Rule], cost: float
    ) -> tuple[Iterable[Row], bool]:
        """All combinations of values if they are few, else a sample; and which of the two."""
        exprs = [*(rule.expr for rule in rules), self._model.available.expr]
        axes = [self._model.values_of(var) or () for var in variables]
        if len(variables) <= 20:
            axes = [representatives(exprs, *pair) for pair in zip(variables, axes, strict=True)]
        if math.prod(map(len, axes)) * cost <= _MAX_COMBINATIONS:
            return itertools.product(*axes), True

        def sample(number: int) -> Row:
            # A wide "any" or "all" only answers to one input when the others are at one end.
            evenness, end = (0, 0, 1, 1, 0.1, 0.1)[number % 6], -(number % 2)
            draw = self._rng
            return tuple(draw.choice(a) if draw.random() < evenness else a[end] for a in axes)

        return map(sample, range(_SAMPLED_COMBINATIONS)), False

    def _distributions(
        self,
        given: Sequence[Var],
        query: Query,
        rows: Iterable[Row],
        budget: Budget,
        available_only: bool = True,
    ) -> Iterator[Joint]:
        available = self._model.available
        decidable = available_only and available.expr.reads and available.expr.reads <= set(given)
        for row in rows:
            if decidable and not available.value(dict(zip(given, row, strict=True))):
                continue
            with contextlib.suppress(InputError):  # an action that is not available
                budget.spend(_WORK_TO_EVALUATE * len(query.stages) + len(row))
                yield query.distribution(*row, budget=budget)

    def independence(self, name: str, budget: Budget) -> Independence:
        entered = next_value(name)
        tied = breadth_first([entered], self._tied_to)
        is_drawn = any(
            self._rules[var].expr.random for var in topological_order(self._rules, [entered])
        )
        terms = [var for var in tied if var.kind == Kind.TERM and is_drawn]
        for outputs in ([entered], [entered, *terms])[: 1 + bool(terms)]:
            try:
                found = self._is_independent(outputs, budget)
            except TooLarge:
                found = None
            if not found:
                parents = through_locals(self._structure, self._rules[entered].expr.reads)
                arc = f"{listed(list(map(str, sorted(parents))), 4)} → next({name})"
                why = arc if len(outputs) == 1 else f"the reward tells about next({name})"
                return Independence(False, why, settled=found is False)
        why = "its next value has one distribution, whatever came before"
        return Independence(True, why, settled=True)

    def _is_independent(self, outputs: Sequence[Var], budget: Budget) -> bool | None:
        given, rules, query = self._query(outputs, budget)

        def holds_on(rows: Iterable[Row]) -> bool:
            conditionals = (
                c
                for distribution in self._distributions(given, query, rows, budget)
                for c in _given_last(distribution)
            )
            return not _differ(conditionals)

        combinations, is_all = self._combinations(given, rules, 1 / max(1, budget.effort))
        if holds_on(combinations):
            return True if is_all else None
        # The definition is about what can happen, so states that are never reached do not count.
        if not holds_on(self._sampled(given, rules, budget)):
            return False
        allowance = budget.part(work=_WORK_TO_ENUMERATE * budget.effort)
        return holds_on(self._reachable(given, allowance))

    def is_seen_to_vary(self, name: str, kept: Collection[str], budget: Budget) -> bool:
        """Whether two sampled states agree on `kept` and differ on `name`."""
        position, first = self._structure.position, dict[State, Value]()
        seen, k = tuple_getter([position[other] for other in sorted(kept)]), position[name]
        states = self._some_states(budget)
        return any(first.setdefault(seen(state), state[k]) != state[k] for state in states)

    def _some_states(self, budget: Budget) -> Iterator[State]:
        """States that can be reached, from runs on which any possible draw is as likely."""
        stepper, choose = self._workspace.stepper, leading(self._rng, (), restless=1)
        for k in range(_SAMPLED_STATES):
            budget.spend(1 + len(self._model.components) // 50)
            if k == len(self._nodes):
                node = self._nodes[-1] if k % _STEPS_A_RUN else None
                if node:
                    action = self._rng.choice(stepper.available_actions(node))
                    node, _ = stepper.step(node, action, choose, budget)
                self._nodes.append(node or stepper.start(choose, budget)[0])
            yield self._nodes[k].state

    def _sampled(
        self, given: Sequence[Var], rules: Sequence[Rule], budget: Budget
    ) -> Iterator[Row]:
        position, exprs = self._structure.position, [rule.expr for rule in rules]
        for state in self._some_states(budget):
            available = self._model.actions
            if self._model.available.expr.reads:
                available = self._workspace.stepper.available_actions(TrajectoryNode(state))
            for action in representatives(exprs, ACTION, available):
                yield tuple(action if var is ACTION else state[position[var.name]] for var in given)

    def _reachable(self, given: Sequence[Var], budget: Budget) -> Iterator[Row]:
        names = [var.name for var in given if var is not ACTION]
        cone = self._structure.cone_of_influence(names)
        dynamics = self._workspace.dynamics(cone, budget)
        for number in dynamics.reachable(budget):
            state = dict(zip(map(now, cone), dynamics.states[number], strict=True))
            for action in self._model.available_actions(state):
                yield tuple(action if var is ACTION else state[var] for var in given)


def _shown(output: Var) -> str:
    return "the reward" if output.kind == Kind.TERM else _NAMES.get(output, str(output))


def _differ(distributions: Iterator[Joint]) -> bool:
    first = next(distributions, None)
    return any(distribution != first for distribution in distributions)


def _given_last(distribution: Joint) -> Iterator[Joint]:
    """The distribution of the first value given each possible last one."""
    parts: dict[Value, dict[Row, Probability]] = defaultdict(dict)
    for row, chance in distribution.items():
        parts[row[-1]][row[:-1]] = chance
    for part in parts.values():
        mass = sum(part.values(), ZERO)
        yield {row: chance / mass for row, chance in part.items()}
