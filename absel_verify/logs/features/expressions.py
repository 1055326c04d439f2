"""The names of a log's features, and the values of expressions on all rows at once."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import ClassVar

import numpy as np
import pandas as pd

from absel_verify.core.delimited import find_column
from absel_verify.core.errors import InputError
from absel_verify.logs.data.columns import (
    Array,
    Column,
    as_written,
    combined,
    exact_codes,
    is_words,
    plain_number,
    words_column,
)
from absel_verify.logs.data.log import Log
from absel_verify.model.expressions import array_arithmetic
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.memory import HIDDEN, unused_mark
from absel_verify.model.expressions.numbers import Value, is_number, tidy
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.scope import Scope
from absel_verify.model.expressions.tree import ACTION, Const, Expr, Kind, Var, items_of, nodes

_MOST_WORDS = 10_000
# A longer list is looked up once for each combination of values, not compared item by item.
_LONGEST_LIST = 64


class _LogScope(Scope):
    """A feature answers to its name in any case and spacing, and is shown as it was typed."""

    word_for_component: ClassVar[str] = "feature"

    def knows(self, name: str) -> bool:
        return super().knows(name) or self._is_respelt(name)

    def resolve(self, name: str, when: Kind) -> Expr:
        return Var(when, name) if self._is_respelt(name) else super().resolve(name, when)

    def declared_name(self, name: str) -> str:
        return find_column(name, self.components) or name

    def values_of(self, var: Var) -> Iterable[Value] | None:
        if var is ACTION:
            return self.actions or None
        if var.name in self.memories:
            return super().values_of(var)
        return self.components.get(self.declared_name(var.name))

    def _is_respelt(self, name: str) -> bool:
        is_taken = super().knows(name) or name in self.words
        return not is_taken and find_column(name, self.components) is not None


def hidden_mark(log: Log) -> str:
    """What shows before an episode's start: #, unless the log has that word itself."""
    columns = filter(is_words, (*log.features.values(), *log.actions.values()))
    marks = (word for one in columns for word in one.categories if HIDDEN in str(word))
    return unused_mark(set(marks))


def log_scope(log: Log) -> Scope:
    def words(column: Column) -> list[Value] | None:
        is_listed = is_words(column) and len(column.categories) <= _MOST_WORDS
        return column.categories.tolist() if is_listed else None

    values = {name: words(column) for name, column in log.features.items()}
    actions = words(log.actions.get("action")) or ()
    return _LogScope(values, log.families, actions=actions, hidden=hidden_mark(log))


def values_of(expr: Expr, read: Mapping[Var, Column], rows: int) -> Column:
    """An expression on every row. It is missing where a feature that it reads is."""
    if isinstance(expr, Var):
        return read[expr]
    missing = functools.reduce(np.logical_or, map(pd.isna, read.values()), np.zeros(rows, bool))
    if any(map(_is_lookup, nodes([expr]))):
        return _looked_up(expr, read, rows)
    try:
        with np.errstate(all="ignore"):
            result = np.broadcast_to(_evaluated(expr, read), rows)
    except (TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError("a word is used as a number", "Words can only be compared.") from None
    failed = pd.isna(result) if result.dtype == object else ~np.isfinite(result)
    if (failed & ~missing).any():
        row = int((failed & ~missing).argmax())
        when = ", ".join(f"{var} = {read[var][row]}" for var in sorted(read))
        fix = "Guard divisions and indices, as in a / b if b else 0."
        raise InputError(f"the expression has no value when {when}", fix)
    if result.dtype != object:
        return np.where(missing, np.nan, result)
    codes, values = pd.factorize(np.where(missing, np.nan, result))
    whole = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    return words_column(codes, whole)


def _is_lookup(expr: Expr) -> bool:
    """Whether this is a table or a long list, as a model's labels and features are."""
    if expr.op is ops.INDEX:
        return len(items_of(expr.args[0]) or ()) > _LONGEST_LIST
    return expr.op is not None and isinstance(expr.op.apply, ops.Rows | ops.Lookup)


def _looked_up(expr: Expr, read: Mapping[Var, Column], rows: int) -> Column:
    """The exact value of `expr` for each combination of values that occurs."""
    coded = {var: exact_codes(column) for var, column in read.items()}
    keys, _ = combined([(column.codes, column.size) for column in coded.values()], rows)
    distinct, firsts, places = np.unique(keys, return_index=True, return_inverse=True)

    def value(row: int) -> object:
        labels = {var: column.labels[column.codes[row]] for var, column in coded.items()}
        exact = {k: tidy(Fraction(str(v))) if type(v) is float else v for k, v in labels.items()}
        found = Rule(expr).value(exact)
        return plain_number(float(found)) if isinstance(found, Fraction) else found

    values = [None if key < 0 else value(row) for key, row in zip(distinct, firsts, strict=True)]
    return words_column(places, values)


def _evaluated(expr: Expr, read: Mapping[Var, Column]) -> Array:
    if isinstance(expr, Var):
        return (
            np.asarray(column, object)
            if is_words(column := read[expr])
            else _numeric(as_written(column))
        )
    if isinstance(expr, Const) and not isinstance(expr.value, tuple):
        return np.array(expr.value, float if is_number(expr.value) else object)
    op, args = expr.op, expr.args
    if op is ops.IN and (items := items_of(args[1])) is not None:
        left = _evaluated(args[0], read)
        matches = (_equal(left, _evaluated(item, read)) for item in items)
        return functools.reduce(np.maximum, matches, np.array(0.0))
    if op is ops.INDEX and (items := items_of(args[0])) is not None:
        index, result = _numeric(_evaluated(args[1], read)), np.array(np.nan)
        for k, item in enumerate(items):
            chosen = (index == k) | (index == k - len(items))
            result = np.where(chosen, _evaluated(item, read), result)
        return result
    if op is ops.IF:
        condition, then, otherwise = (_evaluated(arg, read) for arg in args)
        return np.where(_numeric(condition) != 0, then, otherwise)
    if op is ops.EQUAL:
        return _equal(*(_evaluated(arg, read) for arg in args))
    if op is None or op.on_arrays is None:
        raise InputError(
            "on a log, an expression has to give one number or word a row",
            "Keep a list's items one by one, or add the values as a column.",
        )
    numbers = (_numeric(_evaluated(arg, read)) for arg in args)
    if op.associative:
        first = np.array(op is ops.ALL, float) if op in ops.CONDITIONS else next(numbers)
        return np.asarray(functools.reduce(op.on_arrays, numbers, first), float)
    return np.asarray(op.on_arrays(*numbers), float)


def _numeric(values: Array) -> Array:
    return np.asarray(values, float)


def _equal(a: Array, b: Array) -> Array:
    return np.asarray(array_arithmetic.equal(a, b), float)
