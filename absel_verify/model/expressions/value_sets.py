"""Which values an expression may take, found without listing the combinations that it reads.

The answer can hold too many values, never too few, because arguments are taken one at a time.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value, is_number, show
from absel_verify.model.expressions.tree import Const, Expr, Var, items_of, nodes

_MAX_COMBINATIONS = 250_000
_TOTAL_COMBINATIONS = 1_500_000
_ALWAYS_AFFORDABLE = 256
_BITS = frozenset({0, 1})
_UNKNOWN = "anything"
_TYPE_NAMES: dict[type, str] = {str: "a word", tuple: "a list"}
_MOST_RULES_FOLLOWED = 10  # a long chain of locals would overflow the stack


class ValueSet(NamedTuple):
    values: frozenset[Value] | None  # None: too many to tell
    safe: bool  # no combination fails


class Ranges:
    def __init__(self, values_of: Callable[[Var], Iterable[Value] | None]) -> None:
        self._values_of = values_of
        self._known: dict[Expr, ValueSet] = {}
        self._allowance = _TOTAL_COMBINATIONS

    def of(self, expr: Expr) -> ValueSet:
        if (found := self._known.get(expr)) is None:
            checkpoint()
            found = self._known[expr] = self._find(expr)
        return found

    def _find(self, expr: Expr) -> ValueSet:
        if isinstance(expr, Const):
            return ValueSet(frozenset({expr.value}), True)
        if isinstance(expr, Var):
            values = self._values_of(expr)
            return ValueSet(None if values is None else frozenset(values), True)
        op, args = expr.op, expr.args
        assert op is not None
        if op is ops.IF:
            side = self._applied(ops.NOT, [self.of(args[0])])
            return self._branches(args[1:], side)
        if op is ops.INDEX and args[0].op is ops.LIST:
            return self._branches(args[0].args, self.of(args[1]))
        if isinstance(op.apply, ops.Lookup):
            return ValueSet(op.apply.outcomes(), True)
        if op is ops.INDEX and isinstance(args[0], Const) and args[0].cells > _ALWAYS_AFFORDABLE:
            return _items(args[0].value, self.of(args[1]))
        parts = [self.of(arg) for arg in args]
        if not op.associative:
            return self._applied(op, parts)
        result = self._applied(op, parts[:2])
        for part in parts[2:]:
            result = self._applied(op, [result, part])
        return result

    def _branches(self, branches: Sequence[Expr], index: ValueSet) -> ValueSet:
        count = len(branches)
        valid = [k for k in index.values or range(count) if type(k) is int and -count <= k < count]
        parts = [self.of(branch) for branch in {branches[k] for k in valid}]
        safe = index.safe and index.values is not None and len(valid) == len(index.values)
        known = [part.values for part in parts if part.values is not None]
        values = frozenset().union(*known) if len(known) == len(parts) else None
        return ValueSet(values, safe and all(part.safe for part in parts))

    def _applied(self, op: ops.Operator, parts: Sequence[ValueSet]) -> ValueSet:
        safe = all(part.safe for part in parts)
        sets = [part.values for part in parts if part.values is not None]
        if op is ops.EQUAL and len(sets) == 2:
            can_match, can_differ = not sets[0].isdisjoint(sets[1]), max(map(len, sets)) > 1
            return ValueSet(
                _BITS if can_match and can_differ else frozenset({int(can_match)}), safe
            )
        size = math.prod(map(len, sets))
        if len(sets) < len(parts) or size > max(
            _ALWAYS_AFFORDABLE, min(_MAX_COMBINATIONS, self._allowance)
        ):
            return ValueSet(_BITS if op in ops.CONDITIONS or op is ops.BERNOULLI else None, False)
        if op is ops.ADD and len(sets) == 2 and all(type(k) is int for part in sets for k in part):
            self._allowance -= size // 4
            return ValueSet(frozenset({a + b for a in sets[0] for b in sets[1]}), safe)
        self._allowance -= size
        values: set[Value] = set()
        for combination in itertools.product(*sets):
            try:
                result = op.apply(*combination)
            except InputError:
                safe = False
            else:
                values.update(result if op.draws else (result,))
        if op is ops.ANY or op is ops.ALL:
            # The first argument may decide before a later one fails.
            decisive = op is ops.ANY
            values.update(int(decisive) for k in sets[0] if is_number(k) and bool(k) == decisive)
        return ValueSet(frozenset(values), safe)


def _items(items: Sequence[Value], index: ValueSet) -> ValueSet:
    """Of a look-up in a long list, which costs no more than the list did."""
    if index.values is None:
        return ValueSet(frozenset(items), False)
    count = len(items)
    valid = [k for k in index.values if type(k) is int and -count <= k < count]
    safe = index.safe and len(valid) == len(index.values)
    return ValueSet(frozenset(map(items.__getitem__, valid)), safe)


class Types:
    """Whether an expression gives numbers, words or lists, to refuse what can never be equal.

    `definition` gives a variable's rule or else its values, or None if they are not known.
    """

    def __init__(self, definition: Callable[[Var], Expr | Sequence[Value] | None], mark: str):
        self._definition, self._mark, self._followed = definition, mark, 0
        self._known: dict[tuple[Expr, int], frozenset[str]] = {}
        self._of_shared_values: dict[int, frozenset[str]] = {}

    def refuse_unlike(self, left: Expr, right: Expr, what: str, *, among: bool = False) -> None:
        """With `among`, `right` is a list, and `left` is compared with its items."""
        ours, theirs = self._of(left, 0), self._of(right, int(among))
        if ours and theirs and ours.isdisjoint(theirs) and _UNKNOWN not in ours | theirs:
            sides = (" or ".join(sorted(types)) for types in (ours, theirs))
            cause = "{} compares {} with {}, and they are never equal".format(what, *sides)
            values = self._definition(left) if isinstance(left, Var) else None
            listed = (
                f"The values of {left} are {show(tuple(values[:9]))}."
                if isinstance(values, Sequence)
                else ""
            )
            raise InputError(cause, listed or "Compare words with words, and numbers with numbers.")
        if not among:
            for pair in zip(items_of(left) or (), items_of(right) or (), strict=False):
                self.refuse_unlike(*pair, what)

    def _of(self, expr: Expr, depth: int) -> frozenset[str]:
        """The types that are found `depth` lists deep in its values."""
        if (found := self._known.get((expr, depth))) is None:
            found = self._known[expr, depth] = self._find(expr, depth)
        return found

    def _find(self, expr: Expr, depth: int) -> frozenset[str]:
        op, args = expr.op, expr.args
        if isinstance(expr, Const):
            return self._of_values([expr.value], depth)
        if isinstance(expr, Var):
            if self._followed < _MOST_RULES_FOLLOWED:
                self._followed += 1
                found = self._of_variable(expr, depth)
                self._followed -= 1
                return found
        elif op is ops.IF or (op is ops.LIST and depth):
            parts, depth = (args[1:], depth) if op is ops.IF else (args, depth - 1)
            return frozenset().union(*(self._of(part, depth) for part in parts))
        elif op in (ops.INDEX, ops.UNIFORM, ops.CATEGORICAL):
            return self._of(args[0], depth + 1)
        elif op and op.is_built_in:
            return frozenset(
                {"a list" if op in (ops.LIST, ops.RANGE) and not depth else "a number"}
            )
        return frozenset({_UNKNOWN})

    def _of_variable(self, var: Var, depth: int) -> frozenset[str]:
        if isinstance(source := self._definition(var), Expr):
            return self._of(source, depth)
        if source is None or depth:
            return frozenset({_UNKNOWN})
        if id(source) not in self._of_shared_values:
            self._of_shared_values[id(source)] = self._of_values(source, 0)
        return self._of_shared_values[id(source)]

    def _of_values(self, values: Iterable[Value], depth: int) -> frozenset[str]:
        for _ in range(depth):
            values = [item for value in values if isinstance(value, tuple) for item in value]
        kinds = {type(value) for value in values if value != self._mark}
        return frozenset(_TYPE_NAMES.get(kind, "a number") for kind in kinds)


def representatives(exprs: Iterable[Expr], var: Var, values: Sequence[Value]) -> Sequence[Value]:
    """Values of `var` that stand for all: if it is only compared, those named and one other."""
    if len(values) <= 3:
        return values
    exprs = list(exprs)
    if var in exprs:
        return values
    named: set[Value] = set()
    for node in nodes(exprs):
        if var not in node.args:
            continue
        other = node.args[-1] if node.args[0] is var else node.args[0]
        if not isinstance(other, Const):
            return values
        if node.op is ops.EQUAL:
            named.add(other.value)
        elif node.op is ops.IN and node.args[0] is var and isinstance(other.value, tuple):
            named.update(other.value)
        else:
            return values
    unnamed = itertools.islice((item for item in values if item not in named), 1)
    return [*unnamed, *sorted((item for item in named if item in values), key=str)]
