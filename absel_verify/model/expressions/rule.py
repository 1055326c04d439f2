"""A rule: an expression with the values that it may give, and the place where it was written."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from absel_verify.core.errors import NOWHERE, InputError, Place
from absel_verify.model.expressions import evaluation
from absel_verify.model.expressions.evaluation import Environment
from absel_verify.model.expressions.numbers import Distribution, Value, is_number, show
from absel_verify.model.expressions.tree import Expr, Kind, Var


@dataclass(frozen=True, eq=False)
class Rule:
    expr: Expr
    place: Place = NOWHERE
    values: frozenset[Value] | None = None
    numeric: bool = False

    def distribution(self, env: Environment) -> Distribution:
        """A fault is reported with its place and the values that cause it."""
        try:
            outcomes = evaluation.distribution(self.expr, env)
            for outcome in outcomes:
                if not self.allows(outcome):
                    raise self._out_of_range(outcome)
        except InputError as error:
            shown = [
                f"{var} = {show(env[var])}"
                for var in sorted(self.expr.reads)
                if var in env and var.kind != Kind.PART
            ]
            when = f" when {', '.join(shown[:8])}" if shown else ""
            raise InputError(error.cause + when, error.fix, self.place) from None
        return outcomes

    def value(self, env: Environment) -> Value:
        """The value of a rule that does not draw."""
        [only] = self.distribution(env)
        return only

    def allows(self, outcome: Value) -> bool:
        if self.values is not None:
            return outcome in self.values
        return not self.numeric or is_number(outcome)

    def rewritten(self, expr: Expr) -> Rule:
        return self if expr is self.expr else replace(self, expr=expr)

    def _out_of_range(self, outcome: Value) -> InputError:
        if self.values is None:
            return InputError(f"the rule gives '{show(outcome)}'", "It has to give a number.")
        return InputError(
            f"the value {show(outcome)} is out of range",
            "Add it to the component's values, or keep the rule within them (clip, min, max, %).",
        )


Network = Mapping[Var, Rule]


def topological_order(network: Network, wanted: Iterable[Var]) -> list[Var]:
    """The variables of `network` that `wanted` depend on, themselves included, parents first."""
    return parents_first(
        (var for var in wanted if var in network),
        # A running total comes before its next term, or all its terms would be open at once.
        lambda var: sorted(
            (read for read in network[var].expr.reads if read in network),
            key=lambda read: (read.kind != Kind.PART, read.kind, read.name),
        ),
    )


def roots(network: Network, wanted: Iterable[Var]) -> list[Var]:
    """The variables without a rule in `network` that `wanted` depend on."""
    reads = {network[var].expr.reads for var in topological_order(network, wanted)}
    return sorted(var for var in frozenset().union(*reads) if var not in network)


class Cycle(Exception):
    def __init__(self, members: list[Var]) -> None:
        self.members = members


def parents_first(wanted: Iterable[Var], parents: Callable[[Var], Iterable[Var]]) -> list[Var]:
    """A depth-first order: each variable comes as late as it can, so few are open at a time."""
    order: dict[Var, None] = {}
    for first in wanted:
        path = {} if first in order else {first: iter(parents(first))}
        while path:
            var = next(reversed(path))
            parent = next((item for item in path[var] if item not in order), None)
            if parent is None:
                del path[var]
                order[var] = None
            elif parent in path:
                raise Cycle(list(path)[list(path).index(parent) :])
            else:
                path[parent] = iter(parents(parent))
    return list(order)
