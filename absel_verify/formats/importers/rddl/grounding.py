"""From pyRDDLGym's parse trees to exact expressions, with the non-fluents folded in."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.formats.importers.rddl import functions
from absel_verify.formats.importers.rddl.functions import gathered, negation, negative
from absel_verify.formats.importers.rddl.parsing import Fluent, Parts, Tree
from absel_verify.formats.importers.rddl.problem import (
    INTERMEDIATE,
    NON_FLUENT,
    OBSERVATION,
    STATE,
    Objects,
    RddlProblem,
    ground_name,
)
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.limits import MAX_EXPANDED_TERMS
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import (
    FALSE,
    TRUE,
    Const,
    Expr,
    Kind,
    Var,
    local,
    make,
    table,
)
from absel_verify.model.expressions.value_sets import Ranges
from absel_verify.model.spec.located import blaming

Bindings = Mapping[str, str]

_CHAINS = {"^": ops.ALL, "&": ops.ALL, "|": ops.ANY, "+": ops.ADD, "-": ops.ADD, "*": ops.MULTIPLY}
_AGGREGATES = {
    "forall": ops.ALL,
    "exists": ops.ANY,
    "sum": ops.ADD,
    "avg": ops.ADD,
    "prod": ops.MULTIPLY,
    "min": ops.MIN,
    "max": ops.MAX,
}
_MAX_CASES = 20_000
_FINITE_DRAWS = "Use Bernoulli, Discrete, UnnormDiscrete, Binomial or KronDelta."


class Grounder:
    """`values` holds those of the state and action fluents, as far as they are known."""

    def __init__(self, problem: RddlProblem, values: Mapping[str, Sequence[Value]]) -> None:
        self.problem, self.values = problem, values
        self.locals: dict[str, Rule] = {}
        self.ranges = Ranges(self._values_of)
        self._known: dict[tuple[object, ...], Expr] = {}
        self._free: dict[int, tuple[str, ...]] = {}
        self._open: list[str] = []
        self._terms_left = 2 * MAX_EXPANDED_TERMS

    def rule(self, fluent: Fluent, objects: Objects) -> Rule:
        """The cpf of one ground fluent."""
        if (cpf := self.problem.cpfs.get(fluent.name)) is None:
            raise self.problem.error(fluent, f"'{fluent.name}' has no cpf", "Add one under cpfs.")
        place = self.problem.place_of_rule(fluent, objects)
        with blaming(Place(part=place.part)):
            expr = self.expr(cpf.expr, dict(zip(cpf.pvar[1][1] or (), objects, strict=True)))
        values = self.problem.values_of(fluent)
        return Rule(expr, place, frozenset(values) if values else None, numeric=True)

    def section(self, tree: Tree, name: str) -> Expr:
        with blaming(Place(part=name)):
            return self.expr(tree, {})

    def expr(self, tree: Tree, bound: Bindings) -> Expr:
        if isinstance(tree, str):
            return self._named(tree, (), bound)
        key = (id(tree), *map(bound.get, self._free_variables(tree)))
        if (found := self._known.get(key)) is None:
            drawn = len(self.locals)
            try:
                found = self._ground(tree, tree[0], tree[1], bound)
            except InputError as error:
                raise error.at(self.problem.place(tree)) from None
            # A draw that was moved into a local belongs to this occurrence alone.
            if len(self.locals) == drawn:
                self._known[key] = found
        return found

    def _free_variables(self, tree: Tree) -> tuple[str, ...]:
        if id(tree) not in self._free:
            names, pending = set(), [tree[1]]
            while pending:
                part = pending.pop()
                if isinstance(part, str):
                    names.add(part)
                elif isinstance(part, list | tuple):
                    pending += part
                elif hasattr(part, "etype"):
                    pending += self._free.get(id(part)) or [part[1]]
            self._free[id(tree)] = tuple(sorted(name for name in names if name.startswith("?")))
        return self._free[id(tree)]

    def _ground(self, tree: Tree, kind: str, args: Parts, bound: Bindings) -> Expr:
        if kind in ("number", "boolean"):
            return Const(self.problem.exact(tree[1]))
        if kind == "pvar_expr":
            return self._named(args[0], args[1] or (), bound)
        if kind in _CHAINS:
            return self._chain(tree, _CHAINS[kind], bound)
        if kind in functions.BINARY:
            return functions.BINARY[kind](*(self.expr(arg, bound) for arg in args))
        if kind in _AGGREGATES:
            cases = list(self._cases(args[:-1], bound))
            total = gathered(_AGGREGATES[kind], (self.expr(args[-1], case) for case in cases))
            return make(ops.DIVIDE, total, Const(len(cases))) if kind == "avg" else total
        match kind:
            case "~":
                return negation(self.expr(args[0], bound))
            case "=>":
                premise = negation(self.expr(args[0], bound))
                if premise is TRUE:
                    return TRUE
                return gathered(ops.ANY, (premise, self.expr(args[1], bound)))
            case "if":
                return self._if(tree, bound)
            case "switch":
                return self._switch(self.expr(args[0], bound), args[1:], bound)
            case "argmin" | "argmax":
                return self._best(kind, args, bound)
            case "func":
                return self._function(args[0], [self.expr(arg, bound) for arg in args[1]])
            case "randomvar":
                return self._draw(args[0], args[1], bound)
            case "randomvector":
                raise InputError(f"{args[0]} cannot be decided exactly", _FINITE_DRAWS)
            case "pyfunc":
                raise InputError(f"${args[0]} calls Python", "Write the rule in RDDL.")
        raise InputError(f"'{kind}' is not supported", near_name(kind, _AGGREGATES))

    def _chain(self, tree: Tree, op: ops.Operator, bound: Bindings) -> Expr:
        """`a + b - c + ...` as one operator, however long it is."""
        if len(tree[1]) == 1:
            only = self.expr(tree[1][0], bound)
            return negative(only) if tree[0] == "-" else only
        terms = []
        while _CHAINS.get(tree[0]) is op and len(tree[1]) == 2:
            terms.append((tree[0] == "-", tree[1][1]))
            tree = tree[1][0]
        parts = ((minus, self.expr(term, bound)) for minus, term in [(False, tree), *terms[::-1]])
        return gathered(op, (negative(part) if minus else part for minus, part in parts))

    def _if(self, tree: Tree, bound: Bindings) -> Expr:
        branches = []
        while tree[0] == "if":
            condition = self.expr(tree[1][0], bound)
            if condition not in (TRUE, FALSE):
                branches.append((condition, self.expr(tree[1][1], bound)))
            tree = tree[1][1 if condition is TRUE else 2]
        result = self.expr(tree, bound)
        for condition, then in reversed(branches):
            result = make(ops.IF, condition, then, result)
        return result

    def _switch(self, subject: Expr, cases: Parts, bound: Bindings) -> Expr:
        rows = []
        for kind, case in sorted(cases, key=lambda case: case[0] == "default"):
            if kind == "default":
                rows.append(((ops.ANYTHING,), self.expr(case, bound)))
            elif isinstance(label := self.expr(case[0], bound), Const):
                rows.append(((label.value,), self.expr(case[1], bound)))
            else:
                raise InputError("a case of switch is not a constant", "Use if ... then ... else.")
        if len(dict(rows)) < len(rows):
            raise InputError("switch lists a case twice", "Remove one.")
        return table([subject], rows)

    def _cases(self, variables: Parts, bound: Bindings) -> Iterator[Bindings]:
        names = [name for _, (name, _) in variables]
        axes = [self.problem.objects_of(kind) for _, (_, kind) in variables]
        self._terms_left -= math.prod(map(len, axes))
        if self._terms_left < 0:
            cause = f"grounding takes over the limit of {2 * MAX_EXPANDED_TERMS:,} terms"
            raise InputError(cause, "Use fewer objects, or quantify over fewer at once.")
        for objects in itertools.product(*axes):
            checkpoint()
            yield {**bound, **dict(zip(names, objects, strict=True))}

    def _by_object(self, args: Parts, body: Tree, bound: Bindings) -> dict[str, Expr]:
        if len(args) != 2:
            raise InputError("this takes one variable", "Write {?x : type}.")
        name = args[0][1][0]
        return {case[name]: self.expr(body, case) for case in self._cases(args[:1], bound)}

    def _best(self, kind: str, args: Parts, bound: Bindings) -> Expr:
        """Of several that are best, the first."""
        scores = {k: self._once(e) for k, e in self._by_object(args, args[-1], bound).items()}
        best = make(ops.MAX if kind == "argmax" else ops.MIN, *scores.values())
        *others, last = scores
        result: Expr = Const(last)
        for name in reversed(others):
            result = make(ops.IF, make(ops.EQUAL, scores[name], best), Const(name), result)
        return result

    def _named(self, name: str, args: Parts, bound: Bindings) -> Expr:
        if name.startswith("?"):
            if name not in bound:
                raise InputError(f"{name} is not bound here", near_name(name, bound))
            return Const(bound[name])
        fluent = self.problem.fluents.get(name.removesuffix("'"))
        if fluent is None:
            if name.startswith("@") or (name in self.problem.objects and not args):
                return Const(self.problem.literal(name))
            raise InputError(f"unknown fluent '{name}'", near_name(name, self.problem.fluents))
        if fluent.fluent_type == OBSERVATION:
            cause = f"the observ-fluent '{fluent.name}' is read"
            raise InputError(cause, "Compute it in an interm-fluent, and read that in both places.")
        if name.endswith("'") and fluent.fluent_type != STATE:
            raise InputError(f"{name} has no meaning", "Only a state-fluent has a next value.")
        return self._applied(fluent, name.endswith("'"), [self.expr(arg, bound) for arg in args])

    def _applied(self, fluent: Fluent, primed: bool, args: list[Expr]) -> Expr:
        """A fluent's value. An argument that depends on the state is taken case by case."""
        for k, (arg, kind) in enumerate(zip(args, fluent.param_types or (), strict=False)):
            if not isinstance(arg, Const):
                rows = [
                    ((item,), self._applied(fluent, primed, [*args[:k], Const(item), *rest]))
                    for rest in [list(map(self._once, args[k + 1 :]))]
                    for item in self.problem.types[kind]
                ]
                return table([arg], rows)
        objects = self.problem.arguments(fluent, [getattr(arg, "value", arg) for arg in args])
        name = ground_name(fluent.name, objects)
        if fluent.fluent_type == NON_FLUENT:
            return Const(self.problem.initial(fluent, objects))
        if fluent.fluent_type in INTERMEDIATE:
            return self._intermediate(fluent, objects, name)
        return Var(
            (Kind.NEXT if primed else Kind.NOW) if fluent.fluent_type == STATE else Kind.CHOICE,
            name,
        )

    def _intermediate(self, fluent: Fluent, objects: Objects, name: str) -> Expr:
        if name not in self.locals:
            if name in self._open:
                cycle = " → ".join([*self._open[self._open.index(name) :], name])
                raise InputError(f"there is a cycle of cpfs: {cycle}", "Let one read the state.")
            self._open.append(name)
            self.locals[name] = self.rule(fluent, objects)
            self._open.pop()
        expr = self.locals[name].expr
        return expr if expr.op is None else local(name)

    def _once(self, expr: Expr) -> Expr:
        """What can stand for `expr` in several places: each occurrence of a draw is a new one."""
        if not expr.random:
            return expr
        name = f"draw {len(self.locals)}"
        self.locals[name] = Rule(expr)
        return local(name)

    def _values_of(self, var: Var) -> Iterable[Value] | None:
        if var.kind == Kind.LOCAL:
            return self.ranges.of(self.locals[var.name].expr).values
        return self.values.get(var.name)

    def _possible(self, expr: Expr, needed_by: str) -> list[Value]:
        values = self.ranges.of(expr).values
        if values is None or len(values) > _MAX_CASES:
            cause = f"an argument of {needed_by} has too many values to list"
            raise InputError(cause, "Bound the integers that it reads, under state-invariants.")
        return sorted(map(ops.number, values))

    def _function(self, name: str, args: list[Expr]) -> Expr:
        key = name, len(args)
        if key in functions.EXACT:
            repeats = name in ("sgn", "round")
            return functions.EXACT[key](*(map(self._once, args) if repeats else args))
        if key == ("pow", 2) and all(type(k) is int for k in self._possible(args[1], name)):
            return make(ops.POWER, *args)
        if key in functions.ROUNDED:
            return self._tabulated(name, functions.ROUNDED[key], args)
        known = dict([*functions.EXACT, *functions.ROUNDED])
        if name in known:
            raise InputError(f"{name} takes {known[name]} arguments, not {len(args)}")
        raise InputError(f"unknown function '{name}'", near_name(name, known))

    def _tabulated(self, name: str, function: Callable[..., float], args: list[Expr]) -> Expr:
        """A function without exact values, as a table of rounded ones."""
        axes, rows = [self._possible(arg, name) for arg in args], []
        if math.prod(map(len, axes)) > _MAX_CASES:
            raise InputError(f"{name} has over {_MAX_CASES:,} cases to list", "Simplify it.")
        for point in itertools.product(*axes):
            with contextlib.suppress(ValueError, ArithmeticError):  # a fault only if it is reached
                rows.append((point, Const(self.problem.rounding.exact(function(*point)))))
        return table(args, rows)

    def _draw(self, name: str, args: Parts, bound: Bindings) -> Expr:
        if name in ("Discrete(p)", "UnnormDiscrete(p)"):
            return self._discrete(name, self._by_object(args, args[-1][0], bound))
        if name in ("Discrete", "UnnormDiscrete"):
            return self._discrete(name, self._listed(args[0][1], args[1:], bound))
        if name not in ("KronDelta", "DiracDelta", "Bernoulli", "Binomial"):
            raise InputError(f"{name} draws from infinitely many values", _FINITE_DRAWS)
        first, *rest = (self.expr(arg, bound) for arg in args)
        if name != "Binomial":
            return make(ops.BERNOULLI, first) if name == "Bernoulli" else first
        count, trial = self._once(first), make(ops.BERNOULLI, self._once(rest[0]))
        counts = self._possible(count, name)
        most = math.floor(min(counts[-1], _MAX_CASES + 1))
        if most > _MAX_CASES:
            raise InputError(f"Binomial has over {_MAX_CASES:,} trials", "Use fewer.")
        trials = (make(ops.IF, make(ops.LESS, Const(k), count), trial, FALSE) for k in range(most))
        total = make(ops.ADD, *trials)
        # A negative count is a fault where it is reached, as a negative probability is.
        negative_count = make(ops.LESS, count, FALSE) if counts[0] < 0 else FALSE
        return make(ops.IF, negative_count, make(ops.BERNOULLI, count), total)

    def _listed(self, kind: str, cases: Parts, bound: Bindings) -> dict[str, Expr]:
        self.problem.objects_of(kind)
        trees = {self.problem.literal(label, kind): tree for _, (label, tree) in cases}
        if len(trees) < len(cases):
            raise InputError("Discrete lists a value twice", "Give each value one probability.")
        chances = {k: self._once(self.expr(t, bound)) for k, t in trees.items() if t != "otherwise"}
        rest = gathered(ops.ADD, [TRUE, *map(negative, chances.values())])
        return {label: chances.get(label, rest) for label in trees}

    def _size(self, weight: Expr) -> Expr:
        values = self.ranges.of(weight).values
        is_signed = values is None or any(ops.number(item) < 0 for item in values)
        return make(ops.ABS, weight) if is_signed else weight

    def _discrete(self, name: str, weights: dict[str, Expr]) -> Expr:
        chances = list(map(self._once, weights.values()))
        if name.startswith("Unnorm"):
            # Weights that are all negative must not cancel into probabilities.
            total = make(ops.ADD, *map(self._size, chances))
            chances = [make(ops.DIVIDE, chance, total) for chance in chances]
        listed = make(ops.LIST, *chances)
        if isinstance(listed, Const):
            listed = Const(tuple(self.problem.rounding.row(listed.value)))
        return make(ops.CATEGORICAL, Const(tuple(weights)), listed)
