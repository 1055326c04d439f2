"""The rules of a model as an abstraction splits them: what is hidden, in groups that touch.

Two hidden things touch through an arc, a start rule, a local, or an output that reads both. The
outputs are the entries of the abstraction, the reward terms, the end and the available actions.
"""

from __future__ import annotations

from functools import cached_property

from absel_verify.model.expressions.rule import Rule, topological_order
from absel_verify.model.expressions.tree import Kind, Var, next_value, now, substitute
from absel_verify.model.factored_mdp import END, REWARD, Abstraction
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.graph.walks import connected_components

AVAILABLE = Var(Kind.OUTPUT, "offer")


class ObservationPartition:
    """`step` and `start` hold every rule that matters, parents first.

    An entry that is an expression becomes a component of its own, under a name in `derived`.
    """

    def __init__(self, structure: DependencyGraph, abstraction: Abstraction) -> None:
        model = structure.model
        self.structure, self.model, self.abstraction = structure, model, abstraction
        self.cone = structure.cone_of_influence(abstraction.reads)
        self.hidden = tuple(name for name in self.cone if name not in abstraction.kept_components)
        drawn = structure.step_vars(self.cone)
        self.step = {var: model.step_network[var] for var in drawn if var not in (REWARD, END)}
        needed_at_start = topological_order(model.start_network, map(now, self.cone))
        self.start = {var: model.start_network[var] for var in needed_at_start}
        self.derived: dict[str, str] = {}
        for label, rule in abstraction.entries.items():
            if not {var.name for var in rule.expr.reads} <= abstraction.kept_components:
                self._derive(label, rule)
        self.terms = [Var(Kind.TERM, str(k)) for k in range(len(model.reward))]
        self.step.update(zip(self.terms, model.reward, strict=True))
        self.step[END] = model.step_network[END]
        self.step[AVAILABLE] = model.available
        self.seen = abstraction.kept_components | self.derived.keys()

    def _derive(self, label: str, rule: Rule) -> None:
        name = f"={label}"
        while name in self.model.components or name in self.derived:
            name += "'"
        self.derived[name] = label
        entered = {var: next_value(var.name) for var in rule.expr.reads}
        self.step[next_value(name)] = rule.rewritten(substitute(rule.expr, entered))
        self.start[now(name)] = rule

    def is_hidden(self, var: Var) -> bool:
        return var.kind == Kind.LOCAL or (
            var.kind in (Kind.NOW, Kind.NEXT) and var.name not in self.seen
        )

    @cached_property
    def hidden_vars(self) -> frozenset[Var]:
        every = [*self.step, *self.start, *map(now, self.hidden)]
        return frozenset(filter(self.is_hidden, every))

    @cached_property
    def groups(self) -> list[list[Var]]:
        """Each group's members; a component stands as its next value."""
        touching = (
            (member(var), member(read))
            for var, rule in [*self.step.items(), *self.start.items()]
            for read in rule.expr.reads & self.hidden_vars
        )
        return list(map(sorted, connected_components(touching, map(next_value, self.hidden))))


def member(var: Var) -> Var:
    return next_value(var.name) if var.kind == Kind.NOW else var
