"""Abstractions given as a label for each state: an array, a dict or a function."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError, Place
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions import parser
from absel_verify.model.expressions.compiler import Context
from absel_verify.model.expressions.limits import MAX_LABELLED_STATES
from absel_verify.model.expressions.memory import HIDDEN
from absel_verify.model.expressions.numbers import Value, numbers_first, show
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.scope import Scope
from absel_verify.model.expressions.tree import Const, Expr, Kind, make, now
from absel_verify.model.spec.located import Located
from absel_verify.model.spec.rules import read_columns, read_row

LABEL = "label"
ABSTRACTION_KEYS = ("keep", "drop", "count")

Pattern = tuple[Value, ...]

# A model whose states are numbered in another order than row by row says so in this feature.
_STATE_NUMBER = "state"


def are_labels(data: Any, scope: Scope) -> bool:
    """Whether `data` gives labels of states, and not entries to keep."""
    if callable(data):
        return True
    if isinstance(data, Mapping):
        only = {item for values in list(scope.components.values())[:1] for item in values or ()}
        is_state = (key in only or not isinstance(key, str) for key in data)
        return not data.keys() & {*ABSTRACTION_KEYS, "labels"} and any(is_state)
    if not Located(data).is_list or len(data) < 2:
        return False
    if getattr(data, "ndim", 1) > 1 or isinstance(data[0], np.ndarray):
        return True
    if any(callable(item) or isinstance(item, Mapping) for item in data):
        return False
    words = {item for item in data if isinstance(item, str)}
    has_one_a_state = len(data) == _count(_axes(scope))
    return not words or (has_one_a_state and not any(_names_something(w, scope) for w in words))


def _names_something(text: str, scope: Scope) -> bool:
    return "*" in text or "?" in text or any(map(scope.knows, (text, *parser.names_in(text))))


def read_labels(entry: Located, scope: Scope) -> dict[str, Rule]:
    """The one entry of the abstraction that `are_labels` holds of."""
    data, axes = entry.data, _axes(scope)
    if not axes:
        raise entry.error("labels need a model's states", "Add them to the log as a column.")
    if isinstance(data, Mapping):
        return label_entry(_of_dict(entry, scope), scope, entry.place)
    if callable(data):
        axes, labels = _of_function(entry, scope)
    else:
        is_grid = getattr(data, "shape", None) == tuple(map(len, axes.values()))
        labels = label_values(np.ravel(data) if is_grid else data, entry.place)
    if len(labels) != _count(axes):
        cause = f"there are {len(labels):,} labels for {_count(axes):,} states"
        raise entry.error(cause, "Give one for each state, in the order of their values.")
    return label_entry(_in_order(axes, labels), scope, entry.place)


def label_entry(expr: Expr, scope: Scope, place: Place) -> dict[str, Rule]:
    name = LABEL
    while scope.knows(name):
        name += "_"
    return {name: Rule(expr, place)}


def label_values(labels: Iterable[object], place: Place) -> list[Value]:
    """Whole numbers and words stay as they are. Any other label becomes a word."""
    if isinstance(labels, np.ndarray) and labels.ndim == 1 and labels.dtype.kind in "iuU":
        return list(labels.tolist())
    values = []
    for position, label in enumerate(labels):
        if (value := _label(label)) is None:
            cause = f"the label at position {position} is {label}"
            raise InputError(cause, "Give every state a label.", place)
        values.append(value)
    return values


def _label(label: Any) -> Value:
    if isinstance(label, str):
        return str(label)
    if isinstance(label, tuple | list) or getattr(label, "ndim", 0) > 0:
        parts = list(map(_label, label))
        if None in parts or len(parts) == 1:
            return None if None in parts else parts[0]
        return f"({', '.join(map(str, parts))})"
    plain = label.item() if hasattr(label, "item") else label
    if plain is None or (plain != plain) is not False:  # NaN, or pandas's NA
        return None
    is_whole = isinstance(plain, int) or (isinstance(plain, float) and plain.is_integer())
    return int(plain) if is_whole else str(label if isinstance(label, np.generic) else plain)


def by_rows(axes: Mapping[Expr, Sequence[Value]], labels: Mapping[Pattern, Value]) -> Expr:
    """The label of the first pattern that matches. States that none matches show `#`."""
    rest = (ops.ANYTHING,) * len(axes)
    is_whole = len(labels) == _count(axes) and not any(ops.ANYTHING in row for row in labels)
    if needs_filler := not is_whole and rest not in labels:
        labels = {**labels, rest: HIDDEN}
    row = make(ops.Operator("row", ops.Rows(list(labels), needs_filler)), *axes)
    return make(ops.INDEX, Const(tuple(labels.values())), row)


def read_label_rows(entry: Located, context: Context) -> dict[str, Rule]:
    """`given` lists expressions, and each row of `labels` has their values and then a label."""
    entry.allow_keys(("given", "labels"))
    given, scope = read_columns(entry, context), context.scope
    if any(expr.random or any(var.kind != Kind.NOW for var in expr.reads) for expr in given):
        raise entry.error("labels can only be given by the state", "List components.")
    labels: dict[Pattern, Value] = {}
    for row in entry.child("labels").elements("rows"):
        pattern, label = read_row(row, given, context)
        labels.setdefault(pattern, *label_values([label.data], label.place))
    axes = {expr: list(scope.ranges.of(expr).values or ()) for expr in given}
    if not labels or len(axes) < len(given):
        raise entry.error("the labels need rows, and different columns", "Correct them.")
    return label_entry(by_rows(axes, labels), scope, entry.place)


def _axes(scope: Scope) -> dict[Expr, Sequence[Value]]:
    """What a state is to those who label it; nothing, where the values are not known."""
    if number := scope.features.get(_STATE_NUMBER):
        return {number.expr: sorted(scope.ranges.of(number.expr).values or (), key=numbers_first)}
    known = scope.components
    return {} if None in known.values() else {now(k): v or () for k, v in known.items()}


def _count(axes: Mapping[Expr, Sequence[Value]]) -> int:
    return math.prod(map(len, axes.values()))


def _in_order(axes: Mapping[Expr, Sequence[Value]], labels: Sequence[Value]) -> Expr:
    (first, values), *others = axes.items()
    if not others and tuple(values) == tuple(range(len(values))):
        return make(ops.INDEX, Const(tuple(labels)), first)
    return by_rows(axes, dict(zip(itertools.product(*axes.values()), labels, strict=True)))


def _of_dict(entry: Located, scope: Scope) -> Expr:
    """A key is a state's number, or its components' values."""
    keys = list(entry.data)
    axes = _axes(scope)
    if all(isinstance(key, tuple) for key in keys):
        axes = {now(k): v or () for k, v in scope.components.items()}
    elif len(axes) > 1:
        labels = label_values(entry.data.values(), entry.place)
        if set(keys) != set(range(_count(axes)) if _count(axes) == len(keys) else ()):
            cause = f"the keys are not the numbers of all {_count(axes):,} states"
            raise entry.error(cause, "Give each number, or tuples of the components' values.")
        return _in_order(axes, [label for _, label in sorted(zip(keys, labels, strict=True))])
    allowed = [frozenset(values) for values in axes.values()]
    patterns = [tuple(map(_label, key if isinstance(key, tuple) else (key,))) for key in keys]
    for key, pattern in zip(keys, patterns, strict=True):
        if len(pattern) != len(axes) or not all(map(frozenset.__contains__, allowed, pattern)):
            example = tuple(values[0] for values in axes.values())
            fix = f"A state is written as {example if len(example) > 1 else show(example[0])}."
            raise entry.error(f"{key!r} is not a state", fix)
    by_state = dict(zip(patterns, label_values(entry.data.values(), entry.place), strict=True))
    return by_rows(axes, by_state)


def _of_function(entry: Located, scope: Scope) -> tuple[dict[Expr, Sequence[Value]], list[Value]]:
    """Its parameters name components or features. Or its one parameter is the whole state: the
    value of the only component, or else a dict of them all."""
    function: Callable[..., object] = entry.data
    names, axes = _parameters(function), _axes(scope)
    by_name = bool(names) and all(name in scope.components for name in names)
    if by_name:
        axes = {now(name): scope.components[name] or () for name in names}
    elif names and all(name in scope.features for name in names):
        by_name, exprs = True, [scope.features[name].expr for name in names]
        axes = {e: sorted(scope.ranges.of(e).values or (), key=numbers_first) for e in exprs}
    elif len(names) > 1:
        unknown = next((name for name in names if not scope.knows(name)), names[0])
        fix = "Name components as its parameters, or take the whole state as one."
        raise entry.error(f"the function's parameter '{unknown}' is no component", fix)
    if _count(axes) > MAX_LABELLED_STATES:
        cause = f"the function has over the limit of {MAX_LABELLED_STATES:,} states to label"
        raise entry.error(cause, "Name only the components that it reads as its parameters.")
    labels = []
    for state in itertools.product(*axes.values()):
        checkpoint()
        as_given = by_name or len(state) == 1
        arguments = state if as_given else [dict(zip(map(str, axes), state, strict=True))]
        try:
            labels.append(function(*arguments))
        except Exception as error:  # a user's function may raise anything
            cause = f"the function raised {type(error).__name__}: {error}, at {show(state)}"
            raise entry.error(cause, "It has to label every state.") from error
    return axes, label_values(labels, entry.place)


def _parameters(function: Callable[..., object]) -> list[str]:
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # some built-in functions do not say
        return []
    return [p.name for p in found if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
