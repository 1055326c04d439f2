"""A model's rules in the language of proofs/Factored.v. Nothing is simplified or left out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from absel_verify.certificates.coq.file import CoqFile, quoted
from absel_verify.certificates.faults import Trials, doubts, is_numeric
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Network, topological_order
from absel_verify.model.expressions.tree import (
    ACTION,
    Const,
    Expr,
    Kind,
    Var,
    lookup_of,
    next_value,
    nodes,
    now,
)
from absel_verify.model.factored_mdp import END, REWARD, Abstraction, Model, State

MAX_RUNS = 20_000
_MAX_WRITTEN, _MAX_EVALUATED = 200_000, 5_000_000
_MAX_REACHED = 10_000
_MAX_NESTING = 40

_UNARY = {ops.ABS: "Unary absolute", ops.NOT: "Unary negation"}
_DRAWS = {ops.BERNOULLI: "Draw bernoulli", ops.UNIFORM: "Draw uniformly"}
_BINARY = {
    ops.DIVIDE: "divide",
    ops.FLOOR_DIVIDE: "floor_divide",
    ops.MODULO: "modulo",
    ops.POWER: "power",
    ops.EQUAL: "equal",
    ops.LESS: "less",
    ops.AT_MOST: "at_most",
    ops.IN: "is_in",
    ops.INDEX: "item",
}
_FIXED_ARITY = _UNARY | _DRAWS | {op: f"Binary {f}" for op, f in _BINARY.items()} | {ops.IF: "If"}
_OF_TERMS = {
    ops.ADD: "Fold add",
    ops.MULTIPLY: "Fold multiply",
    ops.XOR: "Fold xor",
    ops.MIN: "Fold minimum",
    ops.MAX: "Fold maximum",
    ops.ANY: "Any",
    ops.ALL: "All",
    ops.LIST: "List",
}
_OF_A_LIST = {ops.RANGE: "Unary range", ops.CATEGORICAL: "Draw categorical"}
_PLAIN_VARIABLES = {ACTION: "Action", REWARD: "Reward", END: "Ended"}


def expressions_of(model: Model, abstraction: Abstraction) -> list[Expr]:
    rules = [*model.start_network.values(), *model.step_network.values(), model.available]
    return [rule.expr for rule in (*rules, *abstraction.entries.values())]


def longest_table(model: Model, abstraction: Abstraction) -> int:
    """Its cells. Coq searches a table from its first row, each time that it runs the rule."""
    return max(map(_cells, nodes(expressions_of(model, abstraction))))


def _cells(node: Expr) -> int:
    if isinstance(node, Const):
        return node.cells
    rows = node.op.apply if node.op else None
    return len(rows.patterns) * len(node.args) if isinstance(rows, ops.Rows) else 0


class TermWriter:
    """Writes expressions into a file. A large part that several of them share is written once."""

    def __init__(self, file: CoqFile, exprs: Sequence[Expr]) -> None:
        parts = list(nodes(exprs))
        if any(map(lookup_of, parts)):
            raise TooLarge("its rules are arrays")
        written = sum(1 + len(node.args) + _cells(node) for node in parts)
        if written > _MAX_WRITTEN or sum(expr.size for expr in exprs) > _MAX_EVALUATED:
            raise TooLarge(f"its rules have over {_MAX_WRITTEN:,} terms")
        self.file = file
        self._uses = Counter(arg for node in parts for arg in node.args)
        self._terms: dict[Expr, str] = {}
        self._numbers: dict[tuple[str, str], int] = {}
        file.needs("Factored")

    def component(self, name: str) -> str:
        return self._numbered("c", name)

    def _numbered(self, prefix: str, name: str) -> str:
        number = self._numbers.setdefault((prefix, name), len(self._numbers) + 1)
        return self.file.define(f"{number}%positive", "positive", prefix, name)

    def variable(self, var: Var) -> str:
        if var in _PLAIN_VARIABLES:
            return _PLAIN_VARIABLES[var]
        if var.kind == Kind.LOCAL:
            return f"(Local {self._numbered('l', var.name)})"
        return f"({ {Kind.NOW: 'Now', Kind.NEXT: 'Next'}[var.kind] } {self.component(var.name)})"

    def term(self, expr: Expr) -> str:
        if expr not in self._terms:
            term = self._spelled(expr)
            is_shared = self._uses[expr] > 1 and expr.size > 10
            is_named = is_shared or expr.depth % _MAX_NESTING == 0
            self._terms[expr] = self.file.define(term, "expr", "e") if is_named else term
        return self._terms[expr]

    def terms(self, exprs: Iterable[Expr]) -> str:
        return self.file.listed(map(self.term, exprs), "expr")

    def _spelled(self, expr: Expr) -> str:
        if isinstance(expr, Const):
            return f"Const {self.file.value(expr.value)}"
        if isinstance(expr, Var):
            return f"Read {self.variable(expr)}"
        op, args = expr.op, expr.args
        assert op is not None
        if op is ops.INDEX and args[0].op is ops.LIST:
            return f"Pick ({self.term(args[1])}) {self.terms(args[0].args)}"
        if op in _FIXED_ARITY:
            return " ".join([_FIXED_ARITY[op], *(f"({self.term(arg)})" for arg in args)])
        if op in _OF_TERMS:
            return f"{_OF_TERMS[op]} {self.terms(args)}"
        if op in _OF_A_LIST:
            return f"{_OF_A_LIST[op]} (List {self.terms(args)})"
        if not isinstance(op.apply, ops.Rows):
            raise TooLarge(f"Coq has no operator {op.name}")
        patterns = self.file.listed(map(self._pattern, op.apply.patterns), "list (option value)")
        return f"Unary (row {patterns}) (List {self.terms(args)})"

    def _pattern(self, cells: Sequence[Value]) -> str:
        terms = ("None" if c is ops.ANYTHING else f"Some {self.file.value(c)}" for c in cells)
        return self.file.listed(terms, "option value")


class RuleWriter(TermWriter):
    """Defines `rules` and `shown` in the file, and the meaning of the rules as `model`.

    `view_term` spells the abstraction out, so that a theorem states it itself.
    """

    # The types of a state or view and of an action, the abstraction, and the model's validity.
    STATE, ACTION, SHOWN, VALID = "list value", "value", "shown", "validity"

    def __init__(self, file: CoqFile, model: Model, abstraction: Abstraction) -> None:
        super().__init__(file, expressions_of(model, abstraction))
        self.model = model
        file.say("Its components, by the names that they have in the model.")
        names = (f"({self.component(name)}, {quoted(name)})" for name in model.components)
        file.add(f"Definition names := {file.listed(names, 'component * String.string')}.")
        file.say("Its rules, and what they mean.")
        actions = file.listed(map(file.value, model.actions), "value")
        start = self._rules(model.start_network, model.state_vars)
        step = self._rules(model.step_network, _outputs(model.components))
        available = self.term(model.available.expr)
        file.add(f"Definition rules := {{|\nactions := {actions};\nstart_rules := {start};")
        file.add(f"step_rules := {step};\navailable := {available} |}}.")
        file.add("Definition model := meaning rules.")
        file.say("What the abstraction shows.")
        shown = self.terms(rule.expr for rule in abstraction.entries.values())
        file.add(f"Definition shown : list expr := {shown}.")
        self.view_term = f"(view_of {shown})"
        file.conclude("validity", "valid model", "exact (meaning_valid rules).")
        self._abstraction = abstraction

    def prove_faultless(self) -> None:
        """Coq clears the rules by itself, but for the reachable states that some of them need."""
        model, file, trials = self.model, self.file, Trials(self.model)
        for doubt in doubts(model, self._abstraction):
            if not trials.clear_case_by_case(doubt):
                trials.clear_where_reachable(doubt)
        if sum(map(len, trials.reached.values())) > _MAX_REACHED:
            raise TooLarge(f"ruling out a fault takes over {_MAX_REACHED:,} states")
        file.needs("Faults")
        file.say("No rule fails or leaves its range, at the start or in any reachable state.")

        def among(values: Iterable[Value]) -> str:
            return file.define(file.listed(map(file.value, values), "value"), "list value")

        def bounds(var: Var) -> str:
            if (values := model.values_of(var)) is not None:
                return f"Among {among(values)}"
            return "AnyNumber" if is_numeric(model, var) else "AnyValue"

        parts = model.components.items()
        ranges = (f"({self.component(name)}, {among(part.values)})" for name, part in parts)
        file.add(f"Definition ranges := {file.listed(ranges, 'component * list value')}.")
        order = topological_order(model.step_network, _outputs(model.components))
        hints = (
            f"({self._numbered('l', v.name)}, {bounds(v)})" for v in order if v.kind == Kind.LOCAL
        )
        reached = (
            f"({self.components(names)}, {file.listed(map(self.state, states), 'list value')})"
            for names, states in trials.reached.items()
        )
        evidence = (
            f"{file.listed(hints, 'positive * bounds')} "
            f"{file.listed(reached, 'list component * list (list value)')}"
        )
        by = f"check_faultless_sound rules ranges {evidence} shown"
        file.prove("no_fault", "faultless rules ranges shown", by)

    def _rules(self, network: Network, wanted: Iterable[Var]) -> str:
        order = topological_order(network, wanted)
        rules = (f"gets {self.variable(v)} ({self.term(network[v].expr)})" for v in order)
        return self.file.listed(rules, "rule")

    def components(self, names: Iterable[str]) -> str:
        return self.file.listed(map(self.component, names), "component")

    def state(self, values: State) -> str:
        return self.file.listed(map(self.file.value, values), "value")

    view = state

    def action(self, action: Value) -> str:
        return self.file.value(action)

    def mask(self, labels: Iterable[str], chosen: Collection[str]) -> str:
        return self.file.listed((str(label in chosen).lower() for label in labels), "bool")


def _outputs(names: Iterable[str]) -> list[Var]:
    return [REWARD, END, *map(next_value, names)]


def require_few_runs(
    model: Model, live: Sequence[str], seen: Collection[str] = (), steps: int | None = None
) -> None:
    """Coq carries every joint value of the variables that are still needed, and must have room.

    That is for one step from one state or, with `steps`, for a history that shows `seen`.
    """
    observed = {time(name) for name in seen for time in (now, next_value)}
    first, later = list(map(now, live)), _outputs(live)
    runs = _most_runs(model, model.start_network, first, observed, 1, [])
    for _ in range(1 if steps is None else steps + 1):
        runs, uncertain = (1, []) if steps is None else (runs, first)
        runs = _most_runs(model, model.step_network, later, observed, runs, uncertain)


def _most_runs(
    model: Model,
    network: Network,
    wanted: Sequence[Var],
    observed: Collection[Var],
    runs: float,
    uncertain: Sequence[Var],
) -> float:
    """A bound on the runs at the end: a draw multiplies them, and the open variables limit them."""

    def size(var: Var) -> float:
        if var in observed:
            return 1
        is_output = var.kind == Kind.OUTPUT
        values = model.values_of_expression(network[var].expr if is_output else var)
        return len(values) if values else math.inf

    order = topological_order(network, wanted)
    last_use = {read: k for k, var in enumerate(order) for read in network[var].expr.reads}
    last_use |= dict.fromkeys(wanted, len(order))
    sizes = {var: size(var) for var in uncertain if var not in observed}
    for k, var in enumerate(order):
        expr = network[var].expr
        if (expr.random or not expr.reads.isdisjoint(sizes)) and var not in observed:
            sizes[var] = size(var)
            runs *= min(sizes[var], MAX_RUNS) if expr.random else 1
        sizes = {v: n for v, n in sizes.items() if last_use.get(v, len(order)) > k}
        runs = min(runs, math.prod(map(float, sizes.values())))
        if runs > MAX_RUNS:
            raise TooLarge(f"one step may have over {MAX_RUNS:,} outcomes")
    return min(runs, math.prod(float(n) for v, n in sizes.items() if v.kind != Kind.OUTPUT))
