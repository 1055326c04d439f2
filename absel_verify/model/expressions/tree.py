"""Expressions as shared, immutable trees. Every kind of rule becomes one.

Equal expressions are the same object. Each occurrence of a draw is independent of all others,
even where the object is shared; only variables carry a draw from one place to another.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum, auto
from typing import Any
from weakref import WeakValueDictionary

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.limits import MAX_EXPANDED_TERMS
from absel_verify.model.expressions.numbers import Value, fraction, is_number, tidy
from absel_verify.model.expressions.operators import Operator

_made: WeakValueDictionary[object, Any] = WeakValueDictionary()


class Expr:
    """A constant, a variable, or an operator applied to arguments."""

    __slots__ = ("__weakref__", "args", "depth", "op", "random", "reads", "size")
    op: Operator | None
    args: tuple[Expr, ...]
    reads: frozenset[Var]
    random: bool
    size: int
    depth: int

    def _as_leaf(self, reads: Iterable[Var]) -> None:
        self.op, self.args, self.reads = None, (), frozenset(reads)
        self.random, self.size, self.depth = False, 1, 1

    def __reduce__(self) -> tuple[object, ...]:
        return _node, (self.op, self.args)


class Const(Expr):
    __slots__ = ("cells", "value")
    value: Value
    cells: int  # the numbers and words in it, however deeply its lists are nested

    def __new__(cls, value: Value) -> Const:
        if (made := _made.get((cls, value))) is None:
            checkpoint()
            made = _made[cls, value] = super().__new__(cls)
            made.cells = _cells(value)
            made.value = int(value) if type(value) is bool else value
            made._as_leaf(())
        return made

    def __reduce__(self) -> tuple[object, ...]:
        return Const, (self.value,)


def _cells(value: Value) -> int:
    if type(value) is not tuple:
        return 1
    return sum(map(_cells, value)) if tuple in map(type, value) else max(1, len(value))


class Kind(StrEnum):
    """What a variable stands for. Certificates and the model's hash hold these words."""

    NOW = auto()  # a component, before the step
    NEXT = auto()  # a component, after it
    LOCAL = auto()
    ACTION = auto()
    OUTPUT = auto()  # the reward, the end, or whether the action is available
    TERM = auto()  # one term of the reward
    PART = auto()  # a running total, or a shared piece of a wide rule
    INPUT = auto()  # what a subsystem reads from outside
    CHOICE = auto()  # an RDDL action fluent, until the joint actions are enumerated
    DRAW = auto()  # a variable at one time of an unrolled history
    WANTED = auto()  # what a query asks for


class Var(Expr):
    __slots__ = ("kind", "name")
    kind: Kind
    name: str

    def __new__(cls, kind: Kind, name: str) -> Var:
        if (made := _made.get((cls, kind, name))) is None:
            made = _made[cls, kind, name] = super().__new__(cls)
            made.kind, made.name = Kind(kind), name
            made._as_leaf((made,))
        return made

    def __reduce__(self) -> tuple[object, ...]:
        return Var, (self.kind, self.name)

    def __lt__(self, other: Var) -> bool:
        # Sets of variables iterate in an order that varies by run; sorting makes runs repeat.
        return (self.kind, self.name) < (other.kind, other.name)

    def __repr__(self) -> str:
        return f"next({self.name})" if self.kind == Kind.NEXT else self.name


ACTION = Var(Kind.ACTION, "action")
TRUE, FALSE = Const(1), Const(0)


def now(name: str) -> Var:
    return Var(Kind.NOW, name)


def next_value(name: str) -> Var:
    return Var(Kind.NEXT, name)


def local(name: str) -> Var:
    return Var(Kind.LOCAL, name)


def make(op: Operator, *args: Expr) -> Expr:
    """`op` applied to `args`, simplified. What would fail is kept, to fail when it is reached."""
    if op is ops.IF:
        return _conditional(*args)
    if op is ops.INDEX and args[0].op is ops.LIST and isinstance(args[1], Const):
        items, index = args[0].args, args[1].value
        if type(index) is int and -len(items) <= index < len(items):
            return items[index]
    values = [arg.value for arg in args if isinstance(arg, Const)]
    if len(values) == len(args):
        if op is ops.LIST:
            # Before the list is made, since hashing it visits every copy of a shared part.
            refuse_many_terms(sum(arg.cells for arg in args))  # type: ignore[attr-defined]
        try:
            result = op.apply(*values)
        except InputError:
            return _node(op, args)
        if not op.draws:
            return Const(result)
        return Const(next(iter(result))) if len(result) == 1 else _node(op, args)
    if op.associative and all(map(is_number, values)):
        return _gathered(op, args, values)
    return _node(op, args)


def refuse_many_terms(count: int) -> None:
    if count > MAX_EXPANDED_TERMS:
        raise InputError(
            f"the expression expands to over the limit of {MAX_EXPANDED_TERMS:,} terms",
            "Use shorter lists, and compute what a family's members share once, in a local.",
        )


def look_up(name: str, lookup: ops.Lookup, *args: Expr, draws: bool = False) -> Expr:
    return _node(Operator(name, lookup, draws), args)


def lookup_of(expr: Expr) -> ops.Lookup | None:
    return expr.op.apply if expr.op and isinstance(expr.op.apply, ops.Lookup) else None


def tabulated(expr: Expr) -> Expr:
    """What `look_up` made, as an ordinary table. Mind the look-up's `size`."""
    if (lookup := lookup_of(expr)) is None or expr.op is None:
        return expr

    def rule(case: tuple[Value, ...]) -> Expr:
        if not isinstance(found := lookup(*case), dict):
            return Const(found)
        chances = tuple(tidy(fraction(chance)) for chance in found.values())
        return make(ops.CATEGORICAL, Const(tuple(found)), Const(chances))

    rows = [(case, rule(case)) for case in lookup.cases()]
    rest = (ops.ANYTHING,) * len(expr.args)
    return table(expr.args, [*rows, (rest, FALSE)]) if expr.args else rows[0][1]


def table(given: Sequence[Expr], rows: Sequence[tuple[tuple[Value, ...], Expr]]) -> Expr:
    """The rule of the first row whose pattern matches the values of `given`."""
    matcher = Operator("row", ops.Rows([pattern for pattern, _ in rows]))
    return make(ops.INDEX, make(ops.LIST, *(rule for _, rule in rows)), make(matcher, *given))


def items_of(expr: Expr) -> Sequence[Expr] | None:
    """The items of a list whose length is known."""
    if isinstance(expr, Const) and isinstance(expr.value, tuple):
        return [Const(item) for item in expr.value]
    return expr.args if expr.op is ops.LIST else None


def substitute(
    expr: Expr, replacements: Mapping[Var, Expr], done: dict[Expr, Expr] | None = None
) -> Expr:
    """`expr` with variables replaced, simplified. Share `done` among calls that replace alike."""
    known = {} if done is None else done
    replaced = replacements.keys()

    def visit(node: Expr) -> Expr:
        if node.op is None:
            return replacements.get(node, node) if isinstance(node, Var) else node
        if (result := known.get(node)) is None:
            result = known[node] = node if replaced.isdisjoint(node.reads) else rebuilt(node)
        return result

    def rebuilt(node: Expr) -> Expr:
        assert node.op is not None
        # Only the chosen branch is visited, which keeps a look-up in a long table short.
        if node.op is ops.IF and isinstance(condition := visit(node.args[0]), Const):
            if is_number(condition.value):
                return visit(node.args[1 if condition.value else 2])
        elif node.op is ops.INDEX and isinstance(index := visit(node.args[1]), Const):
            chosen = make(ops.INDEX, node.args[0], index)
            if chosen.args != (node.args[0], index):
                return visit(chosen)
        return make(node.op, *map(visit, node.args))

    return visit(expr)


def nodes(exprs: Iterable[Expr]) -> Iterator[Expr]:
    """Every distinct part of the expressions, once."""
    pending = list(dict.fromkeys(exprs))
    seen = set(pending)
    while pending:
        yield (node := pending.pop())
        for arg in node.args:
            if arg not in seen:
                seen.add(arg)
                pending.append(arg)


def _conditional(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    if isinstance(condition, Const) and is_number(condition.value):
        return then if condition.value else otherwise
    return then if then is otherwise else _node(ops.IF, (condition, then, otherwise))


def _gathered(op: Operator, args: Sequence[Expr], numbers: list[Value]) -> Expr:
    """An associative operator with its constants folded into one, and dropped if idle."""
    rest = [arg for arg in args if not isinstance(arg, Const)]
    if numbers:
        try:
            folded = op.apply(*numbers)
        except InputError:
            return _node(op, tuple(args))
        if _ABSORBING.get(op) == folded:
            return Const(folded)
        if _NEUTRAL.get(op) != folded:
            rest.append(Const(folded))
    if len(rest) == 1 and (op not in ops.CONDITIONS or rest[0].op in ops.CONDITIONS):
        return rest[0]
    return _node(op, tuple(rest))


_ABSORBING = {ops.MULTIPLY: 0, ops.ALL: 0, ops.ANY: 1}
_NEUTRAL = {ops.ADD: 0, ops.MULTIPLY: 1, ops.XOR: 0, ops.ALL: 1, ops.ANY: 0}


def _node(op: Operator, args: tuple[Expr, ...]) -> Expr:
    if (made := _made.get((op, args))) is None:
        checkpoint()
        made = _made[op, args] = Expr()
        made.op, made.args = op, args
        # Reusing the widest set keeps many rules over one wide sum small.
        widest = max((arg.reads for arg in args), key=len, default=frozenset())
        extra = [arg.reads for arg in args if arg.reads is not widest and not arg.reads <= widest]
        made.reads = widest.union(*extra) if extra else widest
        made.random = op.draws or any(arg.random for arg in args)
        made.size = 1 + sum(arg.size for arg in args)
        made.depth = 1 + max((arg.depth for arg in args), default=0)
    return made
