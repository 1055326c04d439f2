"""Each way to write a rule, turned into an expression.

A rule is a number, word or expression, a map from values to probabilities, or a table. From
Python it may also be a function or an array.
"""

from __future__ import annotations

import inspect
import itertools
import math
import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from fractions import Fraction

import numpy as np

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError, near_name
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.compiler import (
    Context,
    categorical,
    compile_text,
    refuse_if_ambiguous,
)
from absel_verify.model.expressions.evaluation import distribution, value
from absel_verify.model.expressions.numbers import (
    Distribution,
    Rounding,
    Value,
    fraction,
    show,
    tidy,
)
from absel_verify.model.expressions.tree import Const, Expr, Kind, Var, make, substitute, table
from absel_verify.model.spec.located import Located, blaming

_MAX_TABULATED = 50_000


def exact(data: object, rounding: Rounding) -> Value:
    """A Python or NumPy scalar as an exact value."""
    if type(data) is int or type(data) is str:
        return data
    if isinstance(data, np.generic | np.ndarray) and data.ndim == 0:
        # Through its text, so that a 32-bit 0.1 is one tenth as well.
        data = float(str(data)) if data.dtype.kind == "f" else data.item()
    if isinstance(data, str):
        return str(data)
    if isinstance(data, numbers.Rational):
        return tidy(Fraction(int(data.numerator), int(data.denominator)))
    if isinstance(data, float):
        return rounding.exact(data)
    if data is None:
        raise InputError("the value is missing", "Give one; quote null or ~ if it is a word.")
    raise InputError(
        f"expected a number, word or expression, not a {_kind(data)}",
        "Quote an expression that starts with a bracket.",
    )


def _kind(data: object) -> str:
    if isinstance(data, Mapping | list):
        return "map" if isinstance(data, Mapping) else "list"
    return type(data).__name__


def read_expression(entry: Located, context: Context, expected: Collection[Value] = ()) -> Expr:
    """A number, word or expression. `expected` holds the words that would make sense here."""
    if isinstance(entry.data, Expr):
        return entry.data
    try:
        data, scope = exact(entry.data, context.scope.rounding), context.scope
        if not isinstance(data, str):
            return Const(data)
        if scope.knows(data):
            refuse_if_ambiguous(data, expected, scope)
            return context.bound.get(data) or scope.resolve(data, context.when)
        if data in scope.words and data not in context.bound:
            return Const(data)
        return compile_text(data, context)
    except InputError as error:
        raise error.at(entry.place) from None


def read_constant(entry: Located, context: Context) -> Value:
    expr = read_expression(entry, context)
    if expr.reads or expr.random:
        raise entry.error("this has to be a constant", "It may not read the state, or draw.")
    with blaming(entry.place):
        return value(expr, {})


def read_rule(entry: Located, context: Context, values: Sequence[Value] | None = None) -> Expr:
    """Any rule. `values` are those of the component that it is for."""
    data = entry.data
    if callable(data):
        with blaming(entry.place):
            return _function(data, _parameters(data, context), context)
    if entry.is_list and not isinstance(data, list | tuple):
        return _array(Located({"given": [], "array": data}, entry.place), context, values)
    if not entry.is_map:
        return read_expression(entry, context, values or ())
    if not any(isinstance(data.get(key), list | tuple) for key in ("given", "table")):
        return _distribution(entry, context)
    entry.allow_keys(("given", "table", "array", "function"))
    if "array" in data:
        return _array(entry, context, values)
    if "function" in data:
        with blaming(entry.place):
            return _function(data["function"], read_columns(entry, context), context)
    return _table(entry, context, values)


def _distribution(entry: Located, context: Context) -> Expr:
    outcomes, chances = [], []
    for key in entry.data:
        chance = entry.child(key)
        if chance.is_list:
            raise chance.error(f"unknown key '{key}'", near_name(key, ("given", "table")))
        is_word = key in context.scope.words
        outcomes.append(
            Const(key) if is_word else read_expression(Located(key, chance.place), context)
        )
        chances.append(read_expression(chance, context))
    result = categorical(make(ops.LIST, *outcomes), make(ops.LIST, *chances), context.scope)
    if not result.reads:
        with blaming(entry.place):
            distribution(result, {})
    return result


def read_columns(entry: Located, context: Context) -> list[Expr]:
    columns = entry.need("given", "[x, action]").elements("expressions")
    return [read_expression(column, context) for column in columns]


def _table(entry: Located, context: Context, values: Sequence[Value] | None) -> Expr:
    given = read_columns(entry, context)
    rows = []
    for row in entry.need("table", "[[0, 1], [_, 0]]").elements("rows"):
        pattern, last = read_row(row, given, context)
        rule = read_rule(last, context, values)
        if values and isinstance(rule, Const) and rule.value not in values:
            fix = f"The values are {show(tuple(values))}."
            raise row.error(f"the value {show(rule.value)} is out of range", fix)
        rows.append((pattern, rule))
    return table(given, rows)


def read_row(
    row: Located, given: Sequence[Expr], context: Context
) -> tuple[tuple[Value, ...], Located]:
    """The pattern of a table's row, and its last entry."""
    checkpoint()
    cells = row.elements("values and then a rule")
    if len(cells) != len(given) + 1:
        raise row.error(
            f"the row has {len(cells)} entries, not {len(given) + 1}",
            "Give one value for each entry of 'given', then the rule.",
        )
    return tuple(map(_cell, cells, given, itertools.repeat(context))), cells[-1]


def _cell(cell: Located, column: Expr, context: Context) -> Value:
    if isinstance(cell.data, str) and cell.data == "_":
        return ops.ANYTHING
    is_word = isinstance(cell.data, str) and cell.data in context.scope.words
    wanted = cell.data if is_word else read_constant(cell, context)
    if isinstance(column, Var) and column.kind != Kind.LOCAL:
        known = context.scope.ranges.of(column).values or frozenset()
        # With `i` or a constant, a row that never matches can be meant.
        if wanted not in known and (is_word or not isinstance(cell.data, str)):
            fix = near_name(wanted, context.scope.values_of(column) or ())
            raise cell.error(f"the value {show(wanted)} is out of range for {column}", fix)
    with blaming(cell.place):
        context.scope.types.refuse_unlike(column, Const(wanted), "the row")
    return wanted


def _array(entry: Located, context: Context, values: Sequence[Value] | None) -> Expr:
    """One axis for each entry of `given`; a further, last axis holds probabilities."""
    given, array = read_columns(entry, context), np.asarray(entry.data["array"])
    axes = [
        list(context.scope.values_of(var) or ())
        if isinstance(var, Var) and var.kind != Kind.LOCAL
        else sorted(context.scope.ranges.of(var).values or (), key=lambda v: (type(v) is str, v))
        for var in given
    ]
    shape = tuple(map(len, axes))
    if array.shape != shape and not (values and array.shape == (*shape, len(values))):
        raise entry.error(
            f"the array has shape {array.shape}",
            f"Give {shape} for values"
            + (f", or {(*shape, len(values))} for probabilities." if values else "."),
        )
    rows = []
    for index, pattern in zip(np.ndindex(shape), itertools.product(*axes), strict=True):
        checkpoint()
        cell = array[index]
        data = cell if array.shape == shape else dict(zip(values or (), cell, strict=True))
        with blaming(entry.place):
            rows.append((pattern, _returned(data, context)))
    return table(given, rows)


def _parameters(function: Callable[..., object], context: Context) -> list[Expr]:
    """What a function's parameters name; `next_x` is next(x). Those with defaults are its own."""
    scope, found = context.scope, []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.default is not parameter.empty:
            break
        if name.startswith("next_") and not scope.knows(name):
            found.append(scope.resolve(name.removeprefix("next_"), Kind.NEXT))
        else:
            found.append(context.bound.get(name) or scope.resolve(name, context.when))
    return found


def _returned(data: object, context: Context) -> Expr:
    """What a function or an array holds: a value, or a map from values to probabilities."""
    rounding = context.scope.rounding
    if not isinstance(data, Mapping):
        return Const(exact(data, rounding))
    outcomes = Const(tuple(exact(outcome, rounding) for outcome in data))
    chances = Const(tuple(exact(chance, rounding) for chance in data.values()))
    return categorical(outcomes, chances, context.scope)


def _function(function: Callable[..., object], given: Sequence[Expr], context: Context) -> Expr:
    name = getattr(function, "__qualname__", "function")

    def outcomes(*arguments: Value) -> Distribution:
        try:
            result = function(*arguments)
        except Exception as error:  # a user's function may raise anything
            raise InputError(f"{name} raised {type(error).__name__}: {error}") from error
        return distribution(_returned(result, context), {})

    call = make(ops.Operator(f"function {name}", outcomes, draws=True), *given)
    reads = sorted(call.reads)
    axes = [context.scope.ranges.of(var).values or range(_MAX_TABULATED + 1) for var in reads]
    if math.prod(map(len, axes)) > _MAX_TABULATED:
        return call
    # As a table it can be hashed, written to a file and sent to another process.
    rows = []
    for pattern in itertools.product(*(sorted(axis, key=str) for axis in axes)):
        row = substitute(call, dict(zip(reads, map(Const, pattern), strict=True)))
        rows.append((pattern, _spelled_out(row)))
    return table(reads, rows) if reads else rows[0][1]


def _spelled_out(call: Expr) -> Expr:
    try:
        outcomes = distribution(call, {})
    except InputError:
        return call  # it may be under an action that is not available
    chances = tuple(tidy(fraction(p)) for p in outcomes.values())
    return make(ops.CATEGORICAL, Const(tuple(outcomes)), Const(chances))
