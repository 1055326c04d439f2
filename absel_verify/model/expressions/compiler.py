"""From the text of an expression to an `Expr`: names resolved, comprehensions spelled out."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError, near_name
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions import parser as syntax
from absel_verify.model.expressions.evaluation import value
from absel_verify.model.expressions.limits import MAX_EXPRESSION_DEPTH, MAX_VALUES
from absel_verify.model.expressions.memory import REWARD, guarded
from absel_verify.model.expressions.numbers import Value, show
from absel_verify.model.expressions.scope import Scope
from absel_verify.model.expressions.tree import (
    FALSE,
    TRUE,
    Const,
    Expr,
    Kind,
    Var,
    items_of,
    make,
    refuse_many_terms,
    table,
)
from absel_verify.model.expressions.writing import ExpressionWriter

_BINARY = {
    ast.Div: ops.DIVIDE,
    ast.FloorDiv: ops.FLOOR_DIVIDE,
    ast.Mod: ops.MODULO,
    ast.Pow: ops.POWER,
    ast.Mult: ops.MULTIPLY,
}
_CHAINED = {ast.Add: ops.ADD, ast.Sub: ops.ADD, ast.BitXor: ops.XOR}
_AGGREGATES = {"sum": ops.ADD, "any": ops.ANY, "all": ops.ALL, "min": ops.MIN, "max": ops.MAX}
_SKIPPED_TERM = {ops.ADD: FALSE, ops.ANY: FALSE, ops.ALL: TRUE}
_USAGE = {
    "abs": ("abs(x)", 1, 1),
    "all": ("all(list)", 1, 1),
    "any": ("any(list)", 1, 1),
    "bernoulli": ("bernoulli(p)", 1, 1),
    "categorical": ("categorical(values, probabilities)", 2, 2),
    "clip": ("clip(x, low, high)", 3, 3),
    "len": ("len(list)", 1, 1),
    "max": ("max(a, b, ...) or max(list)", 1, MAX_VALUES),
    "min": ("min(a, b, ...) or min(list)", 1, MAX_VALUES),
    "next": ("next(component)", 1, 1),
    "range": ("range(n) or range(first, stop, step)", 1, 3),
    "sum": ("sum(list)", 1, 1),
    "uniform": ("uniform([a, b, ...]) or uniform(range(n))", 1, 1),
}
_MINUS_ONE = Const(-1)
_NODES_A_TERM = 20  # generous: the size of a tree counts a shared part each time that it is used


class UnknownFunction(InputError):
    pass


@dataclass(frozen=True)
class Context:
    """Where in an expression we are: the indices bound so far, and which state names refer to."""

    scope: Scope
    bound: Mapping[str, Expr] = field(default_factory=dict)
    when: Kind = Kind.NOW
    copies: int = 1  # how often the enclosing families and comprehensions repeat this part
    may_remember: bool = False  # `prev` is known only in abstractions

    def with_memory(self) -> Context:
        return replace(self, may_remember=True)

    def member(self, index: int, count: int) -> Context:
        return replace(self, bound={"i": Const(index)}, copies=count)


def compile_text(text: str, context: Context) -> Expr:
    tree, compiler = syntax.parse(text), _Compiler(text, context)
    refuse_many_terms(context.scope.terms + compiler.fewest_terms(tree))
    expr = compiler.visit(tree, 0)
    refuse_many_terms(expr.size // _NODES_A_TERM)
    return expr


def categorical(values: Expr, chances: Expr, scope: Scope) -> Expr:
    if isinstance(chances, Const) and isinstance(chances.value, tuple):
        chances = Const(tuple(scope.rounding.row(chances.value)))
    return make(ops.CATEGORICAL, values, chances)


@functools.lru_cache(maxsize=4096)
def _names_in(node: ast.AST) -> frozenset[str]:
    return frozenset(part.id for part in ast.walk(node) if isinstance(part, ast.Name))


@functools.lru_cache(maxsize=4096)
def _ranges_looped_over(tree: ast.expr) -> tuple[ast.Call, ...]:
    """The `range(...)` of each comprehension that is inside no other."""
    found, pending = [], [tree]
    while pending:
        match node := pending.pop():
            case ast.ListComp(generators=loops) | ast.GeneratorExp(generators=loops):
                over = loops[0].iter
                if isinstance(over, ast.Call) and getattr(over.func, "id", None) == "range":
                    found.append(over)
            case _:
                pending += (
                    part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)
                )
    return tuple(found)


class _Compiler:
    def __init__(self, text: str, context: Context) -> None:
        self.text, self.context, self.scope = text, context, context.scope

    def visit(self, node: ast.expr, depth: int) -> Expr:
        if depth > MAX_EXPRESSION_DEPTH:
            raise syntax.too_deep()
        checkpoint()
        depth += 1
        match node:
            case ast.Name(id=name):
                return self.context.bound.get(name) or self.scope.resolve(name, self.context.when)
            case ast.Constant(value=str(word)) if not self._is_word(word):
                raise InputError(
                    f"unknown word '{word}'", near_name(word, sorted(self.scope.words))
                )
            case ast.Constant(value=constant) if constant is not ...:
                return Const(constant)
            case ast.Subscript(value=items, slice=ast.Slice(lower=low, upper=high, step=step)):
                return self._slice(self.visit(items, depth), (low, high, step), depth)
            case ast.Subscript(value=items, slice=index):
                return make(ops.INDEX, self.visit(items, depth), self.visit(index, depth))
            case ast.BinOp(op=op) if type(op) in _CHAINED:
                return self._chain(node, depth)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _BINARY:
                return _binary(_BINARY[type(op)], self.visit(left, depth), self.visit(right, depth))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return make(ops.NOT, self.visit(operand, depth))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                factor = _MINUS_ONE if isinstance(sign, ast.USub) else TRUE
                return make(ops.MULTIPLY, factor, self.visit(operand, depth))
            case ast.BoolOp(op=op, values=operands):
                return self._logical(op, [self.visit(item, depth) for item in operands])
            case ast.Compare():
                return self._comparison(node, depth)
            case ast.IfExp(test=test, body=then, orelse=otherwise):
                return make(ops.IF, *(self.visit(item, depth) for item in (test, then, otherwise)))
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return make(ops.LIST, *(self.visit(item, depth) for item in items))
            case ast.ListComp() | ast.GeneratorExp():
                return self._comprehension(node, ops.LIST, depth)
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
                return self._call(name, args, depth)
        raise syntax.not_an_expression(self.text)

    def fewest_terms(self, tree: ast.expr) -> int:
        """What the outermost loops will spell out, so that too many are refused before any."""
        total = 0
        for call in _ranges_looped_over(tree) if self.context.copies == 1 else ():
            bounds = [getattr(self.visit(arg, 0), "value", None) for arg in call.args]
            if len(bounds) in (1, 2) and all(type(bound) is int for bound in bounds):
                total += min(MAX_VALUES, max(0, bounds[-1] - sum(bounds[:-1])))  # type: ignore[operator, arg-type]
        return total

    def _is_word(self, word: str) -> bool:
        return word in self.scope.words or None in self.scope.components.values()

    def _within(self, **changes: object) -> _Compiler:
        return _Compiler(self.text, replace(self.context, **changes))  # type: ignore[arg-type]

    def _chain(self, node: ast.expr, depth: int) -> Expr:
        """`a + b - c + ...` as one operator, however long it is."""
        assert isinstance(node, ast.BinOp)
        op, terms = _CHAINED[type(node.op)], []
        while isinstance(node, ast.BinOp) and _CHAINED.get(type(node.op)) is op:
            term = self.visit(node.right, depth)
            negated = isinstance(node.op, ast.Sub)
            terms.append(make(ops.MULTIPLY, _MINUS_ONE, term) if negated else term)
            node = node.left
        terms = [self.visit(node, depth), *reversed(terms)]
        lists = [items for term in terms if (items := items_of(term)) is not None]
        if op is ops.ADD and len(lists) == len(terms):
            _check_length(sum(map(len, lists)))
            return make(ops.LIST, *(item for items in lists for item in items))
        return make(op, *terms)

    def _logical(self, op: ast.boolop, operands: list[Expr]) -> Expr:
        """`and` and `or` as in Python, where they give one of their operands."""
        is_and = isinstance(op, ast.And)
        if all(self._is_bit(operand) for operand in operands):
            return make(ops.ALL if is_and else ops.ANY, *operands)
        result = operands[-1]
        if is_and:
            return make(ops.IF, make(ops.ALL, *operands[:-1]), result, FALSE)
        if len(operands) > MAX_EXPRESSION_DEPTH:
            raise syntax.too_deep()
        for operand in reversed(operands[:-1]):
            result = self._once(operand, functools.partial(_either, otherwise=result))
        return result

    def _is_bit(self, expr: Expr) -> bool:
        if expr.op in ops.CONDITIONS:
            return True
        values = self.scope.ranges.of(expr).values
        return values is not None and values <= {0, 1}

    def _comparison(self, node: ast.Compare, depth: int) -> Expr:
        sides = [node.left, *node.comparators]
        if len(sides) > MAX_EXPRESSION_DEPTH:
            raise syntax.too_deep()
        terms = [self.visit(side, depth) for side in sides]
        self._refuse_ambiguous_words(sides, terms)
        for k, op in enumerate(node.ops):
            self._refuse_unlike(op, terms[k], terms[k + 1], sides[k + 1])

        def from_here(k: int, left: Expr) -> Expr:
            if k == len(node.ops) - 1:
                return self._compare(node.ops[k], left, terms[k + 1])
            return self._once(
                terms[k + 1],
                lambda middle: make(
                    ops.ALL, self._compare(node.ops[k], left, middle), from_here(k + 1, middle)
                ),
            )

        return from_here(0, terms[0])

    def _refuse_ambiguous_words(self, sides: Sequence[ast.expr], terms: Sequence[Expr]) -> None:
        for name in sorted(self.scope.words & frozenset().union(*map(_names_in, sides))):
            if not self.scope.knows(name) or name in self.context.bound:
                continue
            for term in terms:
                if isinstance(term, Var) and term.name != name:
                    refuse_if_ambiguous(name, self.scope.values_of(term) or (), self.scope)

    def _refuse_unlike(self, op: ast.cmpop, left: Expr, right: Expr, written: ast.expr) -> None:
        """A word is never a number. An order between them fails by itself."""
        if self.context.bound and not (left.reads or right.reads):
            return  # a loop over mixed values may pick some of them
        what = f"'{self.text if len(self.text) <= 80 else self.text[:77] + '...'}'"
        if isinstance(op, ast.Eq | ast.NotEq):
            self.scope.types.refuse_unlike(left, right, what)
        elif isinstance(op, ast.In | ast.NotIn):
            self.scope.types.refuse_unlike(left, right, what, among=True)
            if isinstance(written, ast.List | ast.Tuple | ast.Set) and isinstance(right, Const):
                for item in {type(item): item for item in right.value}.values():
                    self.scope.types.refuse_unlike(left, Const(item), what)

    def _slice(self, items: Expr, bounds: Sequence[ast.expr | None], depth: int) -> Expr:
        ends: list[Value] = [
            bound and getattr(self.visit(bound, depth), "value", "") for bound in bounds
        ]
        known = items_of(items)
        if (
            known is None
            or ends[2] == 0
            or not all(end is None or type(end) is int for end in ends)
        ):
            cause = "a slice takes a family or a list, and fixed whole numbers"
            raise InputError(cause, "Write obs[0:5] for the first five.")
        if not (kept := known[slice(*ends)]):
            cause = f"the slice has none of the {len(known):,} items"
            raise InputError(cause, "Indices start at 0, and the last is left out.")
        return make(ops.LIST, *kept)

    def _compare(self, op: ast.cmpop, left: Expr, right: Expr) -> Expr:
        match op:
            case ast.Eq() | ast.NotEq():
                result = make(ops.EQUAL, left, right)
            case ast.In() | ast.NotIn():
                result = make(ops.IN, left, right)
            case ast.Lt() | ast.LtE():
                result = make(ops.LESS if isinstance(op, ast.Lt) else ops.AT_MOST, left, right)
            case _:
                result = make(ops.LESS if isinstance(op, ast.Gt) else ops.AT_MOST, right, left)
        return make(ops.NOT, result) if isinstance(op, ast.NotEq | ast.NotIn) else result

    def _call(self, name: str, args: list[ast.expr], depth: int) -> Expr:
        if name == "prev":
            return self._previous(args, depth)
        if name not in _USAGE:
            raise UnknownFunction(f"unknown function '{name}'", near_name(name, _USAGE))
        usage, fewest, most = _USAGE[name]
        if not fewest <= len(args) <= most:
            raise InputError(f"{name} got {len(args)} arguments", f"Write {usage}.")
        if name == "next":
            result = self._within(when=Kind.NEXT).visit(args[0], depth)
            if {var.kind for var in result.reads} != {Kind.NEXT}:
                raise InputError("next takes a component", "Locals and the action need no next.")
            return result
        if name in _AGGREGATES and isinstance(args[0], ast.GeneratorExp | ast.ListComp):
            if len(args) == 1:
                return self._comprehension(args[0], _AGGREGATES[name], depth)
            raise InputError(f"{name} got a list and more", f"Write {usage}.")
        terms = [self.visit(arg, depth) for arg in args]
        if name in _AGGREGATES and len(terms) == 1:
            return self._over(terms[0], lambda items: _aggregate(_AGGREGATES[name], items))
        match name:
            case "len":
                return self._over(terms[0], lambda items: Const(len(items)))
            case "clip":
                return make(ops.MIN, make(ops.MAX, terms[0], terms[1]), terms[2])
            case "categorical":
                return categorical(terms[0], terms[1], self.scope)
        simple = (ops.ABS, ops.RANGE, ops.BERNOULLI, ops.UNIFORM, ops.MIN, ops.MAX)
        return make(next(op for op in simple if op.name == name), *terms)

    def _previous(self, args: list[ast.expr], depth: int) -> Expr:
        scope, fix = self.scope, "Write prev(x), or prev(x, k) for k steps ago."
        if not self.context.may_remember:
            cause = "prev is only known in an abstraction"
            raise UnknownFunction(cause, "Add a component whose next value is the one to remember.")
        if len(args) not in (1, 2):
            raise InputError(f"prev got {len(args)} arguments", fix)
        steps = self.visit(args[1], depth) if args[1:] else TRUE
        if not isinstance(steps, Const) or type(steps.value) is not int or steps.value < 1:
            raise InputError("the steps of prev are not a whole number of at least 1", fix)
        paid = {} if scope.knows("reward") else {"reward": REWARD}
        expr = self._within(bound=paid | dict(self.context.bound)).visit(args[0], depth)
        for var in sorted(expr.reads):
            if var.kind in (Kind.NEXT, Kind.LOCAL):
                cause = f"prev cannot read {var}"
                raise InputError(cause, "It can read components, action and reward.")
        if expr.random:
            raise InputError("prev may not draw", "Draw into a component, and read that.")

        def earlier(part: Expr) -> Expr:
            feature = next((k for k, rule in scope.features.items() if rule.expr is part), None)
            subject = feature or (part.name if isinstance(part, Var) else writing.text(part))
            part = guarded(part, scope.memories, scope.hidden)
            return scope.memories.earlier(part, subject, steps.value, scope.components)

        writing = ExpressionWriter(scope.components, scope.memories, scope.features, scope.hidden)
        return make(ops.LIST, *map(earlier, expr.args)) if expr.op is ops.LIST else earlier(expr)

    def _comprehension(
        self, node: ast.ListComp | ast.GeneratorExp, op: ops.Operator, depth: int
    ) -> Expr:
        bound = {k: v for k, v in self.context.bound.items() if k in _names_in(node)}
        # A sum that does not mention the family's index is built once for all its members.
        key = (node, op, self.context.when, *bound.items())
        if key not in self.scope.compiled:
            inside = self._within(bound=bound, copies=self.context.copies if bound else 1)
            self.scope.compiled[key] = inside._loop(node.elt, node.generators, op, depth)
        return self.scope.compiled[key]

    def _loop(
        self, body: ast.expr, loops: Sequence[ast.comprehension], op: ops.Operator, depth: int
    ) -> Expr:
        loop = loops[0]
        if not isinstance(loop.target, ast.Name):
            raise syntax.not_an_expression(self.text)
        name, outer = loop.target.id, self.context

        def spelled_out(items: Sequence[Expr]) -> Expr:
            copies = self.context.copies * len(items)
            refuse_many_terms(max(copies, self.scope.terms + len(items)))
            self.scope.terms += len(items) * (len(loops) == 1)
            terms: list[Expr] = []
            for item in items:
                bound = {**self.context.bound, name: item}
                context = Context(self.scope, bound, outer.when, copies, outer.may_remember)
                terms += _Compiler(self.text, context)._terms(body, loops, op, depth)
            return _aggregate(op, terms)

        items = self.visit(loop.iter, depth)
        return self._once(items, lambda drawn: self._over(drawn, spelled_out))

    def _terms(
        self, body: ast.expr, loops: Sequence[ast.comprehension], op: ops.Operator, depth: int
    ) -> Sequence[Expr]:
        """What one turn of the outermost loop adds."""
        tests = [self.visit(test, depth) for test in loops[0].ifs]
        wanted = make(ops.ALL, *tests) if tests else TRUE
        if wanted is FALSE:
            return []
        nested = len(loops) > 1
        if op in _SKIPPED_TERM:
            term = self._loop(body, loops[1:], op, depth + 1) if nested else self.visit(body, depth)
            return [make(ops.IF, wanted, term, _SKIPPED_TERM[op])]
        terms = (
            items_of(self._loop(body, loops[1:], ops.LIST, depth + 1))
            if nested
            else [self.visit(body, depth)]
        )
        if wanted is not TRUE or terms is None:
            raise InputError(
                "only sum, any and all can skip items depending on the state",
                "Write x if condition else y for each item.",
            )
        return terms

    def _over(self, items: Expr, build: Callable[[Sequence[Expr]], Expr]) -> Expr:
        """`build` of a list's items, case by case if its length depends on the state."""
        if (known := items_of(items)) is not None:
            return build(known)
        if not items.reads and not items.random:
            raise InputError(f"'{show(value(items, {}))}' is not a list", "Write range(n).")
        return self._by_cases(items, lambda case: self._over(case, build))

    def _once(self, expr: Expr, build: Callable[[Expr], Expr]) -> Expr:
        """`build(expr)`, where `build` may repeat its argument: a draw must not be repeated."""
        return self._by_cases(expr, build) if expr.random else build(expr)

    def _by_cases(self, expr: Expr, build: Callable[[Expr], Expr]) -> Expr:
        cases = self.scope.ranges.of(expr).values
        if cases is None or len(cases) > 2_000:
            raise InputError("part of the expression has too many cases", "Use a fixed range.")
        return table([expr], [((case,), build(Const(case))) for case in sorted(cases, key=str)])


def refuse_if_ambiguous(name: str, expected: object, scope: Scope) -> None:
    if scope.knows(name) and name in expected:  # type: ignore[operator]
        raise InputError(
            f"'{name}' is both a name and a word that would fit here",
            f"Rename one of them, or write \"'{name}'\" for the word.",
        )


def _either(first: Expr, otherwise: Expr) -> Expr:
    return make(ops.IF, first, first, otherwise)


def _aggregate(op: ops.Operator, items: Sequence[Expr]) -> Expr:
    if not items and op in (ops.MIN, ops.MAX):
        raise InputError(f"{op.name} has nothing to choose from", "Give it at least one value.")
    return make(op, *items)


def _binary(op: ops.Operator, left: Expr, right: Expr) -> Expr:
    items = items_of(left) if op is ops.MULTIPLY and not left.random else None
    if items is not None and isinstance(right, Const) and type(right.value) is int:
        _check_length(len(items) * right.value)
        return make(ops.LIST, *list(items) * right.value)
    return make(op, left, right)


def _check_length(length: int) -> None:
    if length > MAX_VALUES:
        raise InputError(f"a list is over the limit of {MAX_VALUES:,} items", "Use a shorter one.")
