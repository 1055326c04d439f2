"""An expression as text that reads back as the same expression."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from fractions import Fraction

from absel_verify.core.errors import InputError
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions import parser as syntax
from absel_verify.model.expressions.memory import Memory, unguarded
from absel_verify.model.expressions.numbers import Value, is_number
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import Const, Expr, Kind, Var

# How tightly each operator binds, as in Python.
_IF, _NOT, _COMPARE, _XOR, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(9)
_INFIX = {ops.EQUAL: _COMPARE, ops.LESS: _COMPARE, ops.AT_MOST: _COMPARE, ops.IN: _COMPARE}
_INFIX |= {ops.XOR: _XOR, ops.ADD: _SUM, ops.POWER: _POWER}
_INFIX |= dict.fromkeys((ops.MULTIPLY, ops.DIVIDE, ops.FLOOR_DIVIDE, ops.MODULO), _PRODUCT)
_MAX_WRITTEN_TERMS = 200
_MINUS_ONE = Const(-1)


def rows_of(expr: Expr) -> ops.Rows | None:
    return expr.op.apply if expr.op and isinstance(expr.op.apply, ops.Rows) else None


def _name(name: str) -> str:
    return name if syntax.is_plain_name(name) else f"`{name}`"


class ExpressionWriter:
    """A word that is one of `names` is quoted. `features` are written by their names."""

    def __init__(
        self,
        names: Iterable[str],
        memories: Mapping[str, Memory],
        features: Mapping[str, Rule],
        mark: str,
    ) -> None:
        self._mark = mark
        self.names, self._memories = {"action", "i", *names, *features}, memories
        self._features = {rule.expr: name for name, rule in features.items() if rule.expr.op}

    def text(self, expr: Expr, tightness: int = _IF) -> str:
        written, binds = self._text(expr)
        return written if binds >= tightness else f"({written})"

    def _text(self, expr: Expr) -> tuple[str, int]:
        if isinstance(expr, Const):
            return self._constant(expr.value)
        if isinstance(expr, Var):
            if expr.kind == Kind.NOW and (memory := self._memories.get(expr.name)):
                return (
                    f"prev({self.text(unguarded(memory.source, self._memories, self._mark))})",
                    _ATOM,
                )
            name = _name(expr.name)
            return (f"next({name})" if expr.kind == Kind.NEXT else name), _ATOM
        if expr in self._features:
            return _name(self._features[expr]), _ATOM
        op, args = expr.op, expr.args
        assert op is not None
        if op is ops.IF:
            condition, then, otherwise = (self.text(arg, _NOT) for arg in args)
            return f"{then} if {condition} else {otherwise}", _IF
        if op is ops.NOT:
            return f"not {self.text(args[0], _NOT)}", _NOT
        if op is ops.INDEX:
            return f"{self.text(args[0], _ATOM)}[{self.text(args[1])}]", _ATOM
        if op is ops.ADD and len(args) <= _MAX_WRITTEN_TERMS:
            return self.text(args[0], _PRODUCT) + "".join(map(self._summand, args[1:])), _SUM
        if op is ops.MULTIPLY and args[1:] == (_MINUS_ONE,):
            return f"-{self.text(args[0], _POWER)}", _SIGN
        if op in _INFIX and op is not ops.ADD:
            return f" {op.name} ".join(self.text(arg, _INFIX[op] + 1) for arg in args), _INFIX[op]
        if rows := rows_of(expr):
            return self._row_number(rows, args), _ATOM
        inside = ", ".join(map(self.text, args))
        if op is ops.LIST:
            return f"[{inside}]", _ATOM
        if op in (ops.ANY, ops.ALL, ops.ADD):
            return f"{'sum' if op is ops.ADD else op.name}([{inside}])", _ATOM
        if not op.is_built_in:
            raise InputError(
                f"the {op.name} cannot be written in a model file",
                "Use an expression, or save a flat model as .npz.",
            )
        return f"{op.name}({inside})", _ATOM

    def _summand(self, term: Expr) -> str:
        if isinstance(term, Const) and is_number(term.value) and term.value < 0:
            return f" - {self.text(Const(-term.value), _PRODUCT)}"
        if term.op is ops.MULTIPLY and term.args[1:] == (_MINUS_ONE,):
            return f" - {self.text(term.args[0], _PRODUCT)}"
        return f" + {self.text(term, _PRODUCT)}"

    def _row_number(self, rows: ops.Rows, given: tuple[Expr, ...]) -> str:
        """A table inside an expression: the least number of a matching row."""
        if any(column.random for column in given):
            raise InputError("a table over a draw cannot be written inside an expression")
        numbers = []
        for number, pattern in enumerate(rows.patterns):
            tests = [
                f"{self.text(column, _XOR)} == {self.text(Const(cell), _XOR)}"
                for column, cell in zip(given, pattern, strict=True)
                if cell is not ops.ANYTHING
            ]
            numbers.append(f"{number} if all([{', '.join(tests)}]) else {len(rows.patterns)}")
        return f"min([{', '.join(numbers)}])"

    def _constant(self, item: Value) -> tuple[str, int]:
        if isinstance(item, tuple):
            if len(item) > 2 and item == tuple(range(len(item))):
                return f"range({len(item)})", _ATOM
            return f"[{', '.join(self._constant(part)[0] for part in item)}]", _ATOM
        if isinstance(item, str):
            bare = syntax.is_plain_name(item) and item not in self.names
            return (item if bare else f'"{item}"' if "'" in item else f"'{item}'"), _ATOM
        return str(item), _PRODUCT if isinstance(item, Fraction) else _SIGN if item < 0 else _ATOM
