"""The exact belief after an abstract history, kept as a network so that no state is enumerated.

What was seen is filled into the rules. What stays open are the draws behind the hidden
components, and the evidence on them. A prediction works through only the part that it touches.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from absel_verify.core.budget import Budget
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import ZERO, Number, Value
from absel_verify.model.expressions.rule import Rule, topological_order
from absel_verify.model.expressions.tree import (
    ACTION,
    Const,
    Expr,
    Kind,
    Var,
    make,
    next_value,
    now,
    substitute,
)
from absel_verify.model.factored_mdp import END, State
from absel_verify.model.graph.partition import AVAILABLE, ObservationPartition
from absel_verify.model.graph.walks import connected_components
from absel_verify.model.inference.variable_elimination import Joint, Query

_MAX_ROWS = 20_000


class Filter:
    """Makes beliefs for one abstraction. They hold only for histories that can happen."""

    def __init__(self, partition: ObservationPartition) -> None:
        self.partition, self._position = partition, partition.structure.position
        self._whole = [
            (now(n), next_value(n), self._position[n])
            for n in partition.abstraction.kept_components
        ]
        self._informative_at_start = self._informative(partition.start)
        self._informative_in_a_step = self._informative(
            {
                var: rule
                for var, rule in partition.step.items()
                if var.kind != Kind.TERM and var is not AVAILABLE
            }
        )
        filled_in = (rule.expr.size for _, rule in self._informative_in_a_step)
        self.work_a_step = 30 + 3 * len(partition.step) + 2 * sum(filled_in)

    def _informative(self, rules: Mapping[Var, Rule]) -> list[tuple[Var, Rule]]:
        """A rule for something seen that reads only what is seen says nothing about the rest."""
        hidden = self.partition.hidden_vars
        return [
            (v, r) for v, r in rules.items() if v in hidden or not r.expr.reads.isdisjoint(hidden)
        ]

    def _seen(self, state: State, when: int) -> dict[Var, Expr]:
        """What the abstraction shows of a ground state, as current (0) or next (1) values."""
        shown: dict[Var, Expr] = {part[when]: Const(state[part[2]]) for part in self._whole}  # type: ignore[misc]
        for name, label in self.partition.derived.items():
            rule = self.partition.abstraction.entries[label]
            item = rule.value({var: state[self._position[var.name]] for var in rule.expr.reads})
            shown[(now, next_value)[when](name)] = Const(item)
        return shown

    def certain(self, state: State) -> FactoredBelief:
        """The belief of someone who knows the ground state."""
        known = zip(self.partition.model.state_vars, map(Const, state), strict=True)
        return FactoredBelief(self, dict(known), {}, {}, 0)

    def start(self, state: State) -> FactoredBelief:
        """The belief after seeing the abstraction of the start `state`."""
        belief = FactoredBelief(self, self._seen(state, 0), {}, {}, 0)
        belief.absorb(self._informative_at_start, belief.current)
        return belief

    def advance(
        self, belief: FactoredBelief, action: Value, reward: Number, state: State
    ) -> FactoredBelief:
        """The belief after a step that did not end the episode, and led to `state`."""
        filled = belief.current | self._seen(state, 1) | {ACTION: Const(action), END: Const(0)}
        following = FactoredBelief(
            self, self._seen(state, 0), dict(belief.draws), dict(belief.evidence), belief.time + 1
        )
        done = following.absorb(self._informative_in_a_step, filled)
        terms = (
            substitute(self.partition.step[term].expr, filled, done)
            for term in self.partition.terms
        )
        following.observe(Var(Kind.OUTPUT, "observed reward"), Rule(make(ops.ADD, *terms)), reward)
        following.current.update(
            (now(name), filled[next_value(name)]) for name in self.partition.hidden
        )
        return following


@dataclass
class FactoredBelief:
    filter: Filter
    current: dict[Var, Expr]  # each component, as a constant or one of the draws
    draws: dict[Var, Rule]
    evidence: dict[Var, Value]
    time: int

    def absorb(
        self, rules: Sequence[tuple[Var, Rule]], filled: dict[Var, Expr]
    ) -> dict[Expr, Expr]:
        """Add rules as evidence where `filled` knows their result, and as draws where not."""
        done: dict[Expr, Expr] = {}
        for var, rule in rules:
            rest = rule.rewritten(substitute(rule.expr, filled, done))
            if isinstance(known := filled.get(var), Const):
                self.observe(var, rest, known.value)
            else:
                filled[var] = self._drawn(var, rest, self.draws, self.time)
        return done

    def observe(self, var: Var, rule: Rule, outcome: Value) -> None:
        if rule.expr.reads:
            stamped = _stamped(var, self.time)
            self.draws[stamped], self.evidence[stamped] = rule, outcome

    @staticmethod
    def _drawn(var: Var, rule: Rule, draws: dict[Var, Rule], time: int) -> Expr:
        if rule.expr.op is None:
            return rule.expr
        draws[_stamped(var, time)] = rule
        return _stamped(var, time)

    def predict(self, action: Value, outputs: Sequence[Expr], budget: Budget) -> Joint:
        """The joint distribution of expressions of the variables of the next step."""
        step, draws = self.filter.partition.step, dict(self.draws)
        filled = self.current | {ACTION: Const(action)}
        done: dict[Expr, Expr] = {}
        for var in topological_order(step, sorted(frozenset().union(*(e.reads for e in outputs)))):
            rest = step[var].rewritten(substitute(step[var].expr, filled, done))
            filled[var] = self._drawn(var, rest, draws, self.time + 1)
        wanted = [Var(Kind.WANTED, str(k)) for k in range(len(outputs))]
        for var, output in zip(wanted, outputs, strict=True):
            draws[var] = Rule(substitute(output, filled, done))
        touched = {self._cluster.get(var) for var in topological_order(draws, wanted)}
        evidence = {v: item for v, item in self.evidence.items() if self._cluster[v] in touched}
        query = Query(draws, [], wanted, evidence, max_rows=_MAX_ROWS)
        budget.spend(query.work_to_plan + 2 * len(done) + (len(draws) + len(filled)) // 8)
        joint = query.distribution(budget=budget)
        mass = sum(joint.values(), ZERO)
        return {row: weight / mass for row, weight in joint.items()}

    @cached_property
    def _cluster(self) -> dict[Var, Var]:
        """For the evidence and the draws behind it, a member that stands for all it is tied to."""
        behind = topological_order(self.draws, self.evidence)
        arcs = ((var, read) for var in behind for read in self.draws[var].expr.reads)
        clusters = connected_components(arcs, self.evidence)
        return {var: cluster[0] for cluster in clusters for var in cluster}


def _stamped(var: Var, time: int) -> Var:
    return Var(Kind.DRAW, f"{time:06} {var.kind} {var.name}")
