"""`prev(x, k)`: variables that hold what an expression was some steps ago."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from absel_verify.core.errors import InputError
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.limits import MAX_STEPS_REMEMBERED
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.tree import Const, Expr, Kind, Var, make, now

HIDDEN = "#"
REWARD = Var(Kind.OUTPUT, "reward")


def unused_mark(words: Container[Value]) -> str:
    """What stands for a value that is hidden or has not happened yet. It is none of `words`."""
    mark = HIDDEN
    while mark in words:
        mark += HIDDEN
    return mark


class Memory(NamedTuple):
    """It shows the mark at the start, and after each step what `source` was during that step.

    `source` reads the state, other memories, `ACTION` and `REWARD`.
    """

    source: Expr
    subject: str  # what is remembered, as the user wrote it
    steps: int


class Memories(dict[str, Memory]):
    """Memories by the name of their variable, each after those that it reads."""

    def earlier(self, expr: Expr, subject: str, steps: int, taken: Container[str]) -> Var:
        """The variable for `expr`, `steps` ago. Its name is none of those `taken`."""
        before = self.get(expr.name) if isinstance(expr, Var) and expr.kind == Kind.NOW else None
        subject, done = (before.subject, before.steps) if before else (subject, 0)
        if done + steps > MAX_STEPS_REMEMBERED:
            cause = f"the memory is over the limit of {MAX_STEPS_REMEMBERED} steps"
            raise InputError(cause, "Look back less far.")
        for lag in range(done + 1, done + steps + 1):
            name = f"prev({subject})" if lag == 1 else f"prev({subject}, {lag})"
            while self[name].source is not expr if name in self else name in taken:
                name += "'"
            self.setdefault(name, Memory(expr, subject, lag))
            expr = now(name)
        assert isinstance(expr, Var)
        return expr

    def behind(self, exprs: Iterable[Expr]) -> dict[str, Memory]:
        """The memories that the expressions read, and those that these read in turn."""
        if not self:
            return {}
        needed = {var.name for expr in exprs for var in expr.reads}
        for name in reversed(self):
            if name in needed:
                needed.update(var.name for var in self[name].source.reads)
        return {name: memory for name, memory in self.items() if name in needed}


def guarded(
    expr: Expr, memories: Mapping[str, Memory], mark: str, otherwise: Expr | None = None
) -> Expr:
    """`expr` once all that it remembers has happened, and until then `mark`, or `otherwise`."""
    remembered = sorted(v for v in expr.reads if v.kind == Kind.NOW and v.name in memories)
    if not remembered or (isinstance(expr, Var) and otherwise is None):
        return expr
    too_early = make(ops.ANY, *(make(ops.EQUAL, var, Const(mark)) for var in remembered))
    return make(ops.IF, too_early, otherwise or Const(mark), expr)


def unguarded(expr: Expr, memories: Mapping[str, Memory], mark: str = HIDDEN) -> Expr:
    """What `guarded` was given."""
    is_guard = expr.op is ops.IF and guarded(expr.args[2], memories, mark, expr.args[1]) is expr
    return expr.args[2] if is_guard else expr
