"""What an abstraction shows on each row of a log, earlier steps and encoders included."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from absel_verify.core.delimited import find_column
from absel_verify.core.errors import InputError, Place
from absel_verify.core.factories import find_factory
from absel_verify.logs.data.columns import (
    MISSING,
    Array,
    Column,
    combined,
    compact,
    is_words,
    words_column,
)
from absel_verify.logs.data.log import Log
from absel_verify.logs.data.table import MAX_COLUMNS, unused_name
from absel_verify.logs.features import numeric
from absel_verify.logs.features.expressions import hidden_mark, values_of
from absel_verify.model.expressions.memory import REWARD
from absel_verify.model.expressions.tree import ACTION, Const, Expr, Var, now, substitute
from absel_verify.model.factored_mdp import Abstraction, keeping

EncoderLike: TypeAlias = Callable[[Array], ArrayLike] | str
"""A function from rows × features to rows × d, or its name as module:function."""


@dataclass(frozen=True, eq=False)
class Feature:
    """One entry of an abstraction. Where it is `hidden` it shows #, and has no value.

    `follows` names the entry that showed this one's value a step earlier.
    """

    values: Column
    hidden: Array
    follows: str | None = None

    @cached_property
    def hides(self) -> bool:
        return bool(self.hidden.any())

    @property
    def resolution(self) -> float:
        """The relative size of a rounding error."""
        is_float = not is_words(self.values) and self.values.dtype.kind == "f"
        return float(np.finfo(self.values.dtype if is_float else float).eps)

    def numbers_at(self, rows: Array) -> Array:
        return numeric.numbers_at(self.values, rows)


# What a variable holds, by the ending of its label. Only an action can have several parts.
_Parts = Mapping[str, Feature]


class Observer:
    """Evaluates abstractions on one log."""

    def __init__(self, log: Log) -> None:
        self.log, self.rows = log, len(log.reward)
        self._mark = hidden_mark(log)
        self._nowhere = np.zeros(self.rows, bool)
        self._follows_on = np.append(False, log.continues[:-1])

    def features(self, abstraction: Abstraction) -> dict[str, Feature]:
        remembered: dict[Expr, _Parts] = {}
        for name, memory in abstraction.memory.items():
            parts = self._parts(memory.source, remembered, Place(self.log.summary.name, part=name))
            remembered[now(name)] = {end: self._earlier(part) for end, part in parts.items()}
        labels = {abstraction.entries[label].expr: label for label in abstraction.keep}
        found = {}
        for label in abstraction.keep:
            rule = abstraction.entries[label]
            kept = abstraction.memory.get(rule.expr.name) if isinstance(rule.expr, Var) else None
            later = labels.get(kept.source) if kept else None
            for end, part in self._parts(rule.expr, remembered, rule.place).items():
                found[label + end] = replace(part, follows=later and later + end)
        return found

    def _parts(self, expr: Expr, remembered: Mapping[Expr, _Parts], place: Place) -> _Parts:
        if expr in remembered:
            return remembered[expr]
        if expr is ACTION and len(self.log.actions) > 1:
            return {f"[{k}]": Feature(one, self._nowhere) for k, one in self.log.actions.items()}
        if isinstance(expr, Var):
            return {"": Feature(self._column(expr), self._nowhere)}
        read = {var: self._parts(var, remembered, place) for var in expr.reads}
        if any(len(parts) > 1 for parts in read.values()):
            fix = "Keep prev(action) by itself."
            raise InputError("an expression cannot read an action of several columns", fix, place)
        try:
            return {"": self._evaluated(expr, {var: parts[""] for var, parts in read.items()})}
        except InputError as error:
            raise error.at(place) from None

    def _column(self, var: Var) -> Column:
        if var is ACTION or var is REWARD:
            return self.log.actions["action"] if var is ACTION else self.log.reward
        features = self.log.features
        if (name := var.name if var.name in features else find_column(var.name, features)) is None:
            place = Place(self.log.summary.name)
            raise InputError(f"'{var.name}' is both kept and ignored", "Do one of them.", place)
        return features[name]

    def _earlier(self, feature: Feature) -> Feature:
        """# where an episode starts. After a gap in the steps, the earlier value is missing."""
        follows, values = self._follows_on, feature.values
        hidden = self.log.starts | (follows & np.roll(feature.hidden, 1))
        if is_words(values):
            codes = np.where(follows, np.roll(values.codes, 1), MISSING)
            return Feature(pd.Categorical.from_codes(codes, dtype=values.dtype), hidden)
        if values.dtype.kind != "f" and np.abs(values).max() > 2**53:
            return self._earlier(Feature(words_column(*pd.factorize(values)), feature.hidden))
        return Feature(np.where(follows, np.roll(values, 1), np.nan), hidden)

    def _evaluated(self, expr: Expr, read: Mapping[Var, Feature]) -> Feature:
        """Rows are taken together that hide the same variables."""
        hiding = [var for var, feature in read.items() if feature.hides]
        if not hiding:
            return _with_hidden_apart(
                values_of(expr, {k: v.values for k, v in read.items()}, self.rows), self._mark
            )
        patterns, _ = combined([(read[var].hidden, 2) for var in hiding], self.rows)
        pieces = []
        for pattern in pd.unique(patterns):
            rows = np.flatnonzero(patterns == pattern)
            rest = substitute(
                expr, {v: Const(self._mark) for v in hiding if read[v].hidden[rows[0]]}
            )
            values = values_of(rest, {var: read[var].values[rows] for var in rest.reads}, len(rows))
            pieces.append((rows, _with_hidden_apart(values, self._mark)))
        has_words = any(is_words(piece.values) for _, piece in pieces)
        whole, hidden = np.empty(self.rows, object if has_words else float), self._nowhere.copy()
        for rows, piece in pieces:
            whole[rows], hidden[rows] = np.asarray(piece.values), piece.hidden
        return Feature(words_column(*pd.factorize(whole)) if has_words else whole, hidden)


def _with_hidden_apart(column: Column, mark: str) -> Feature:
    """Without its #, a column of words may be one of numbers."""
    if not is_words(column):
        return Feature(column, np.zeros(len(column), bool))
    hidden = np.asarray(column == mark)
    rest = column.remove_categories(mark) if hidden.any() else column
    has_words = any(isinstance(value, str) for value in rest.categories)
    return Feature(rest if has_words else np.asarray(rest, float), hidden)


def encoded(log: Log, encoder: EncoderLike) -> tuple[Log, Abstraction]:
    """The log with the encoder's outputs as more features, and the abstraction that keeps those."""
    name = encoder if isinstance(encoder, str) else getattr(encoder, "__name__", "encoder")
    function, place = find_factory(encoder) if isinstance(encoder, str) else encoder, Place(name)
    inputs = _matrix(log)
    complete = ~np.isnan(inputs).any(axis=1)
    inputs = inputs if complete.all() else inputs[complete]
    try:
        outputs = np.asarray(function(inputs))
    except Exception as error:  # a user's function may raise anything
        fix = (
            f"It gets one {inputs.dtype} array of shape {inputs.shape}, and returns a NumPy array."
        )
        raise InputError(f"it raised {type(error).__name__}: {error}", fix, place) from error
    outputs = _checked(outputs, len(inputs), place)
    if not complete.all():
        padded = np.full((len(log.reward), outputs.shape[1]), np.nan)
        padded[complete] = outputs
        outputs = padded
    taken = set(log.features)
    added = {unused_name(f"encoded_{k}", taken): compact(one) for k, one in enumerate(outputs.T)}
    return replace(log, features={**log.features, **added}), keeping(added, name)


def _matrix(log: Log) -> Array:
    place = Place(log.summary.name)
    if not log.features:
        raise InputError("the log has no features to encode", place=place)
    for name, column in log.features.items():
        if is_words(column):
            cause = f"column '{name}' holds words, and an encoder takes numbers"
            raise InputError(cause, "Leave it out with --ignore, or number its words.", place)
    narrow = all(column.dtype == np.float32 for column in log.features.values())
    return np.stack(list(log.features.values()), axis=1, dtype=np.float32 if narrow else float)


def _checked(outputs: Array, rows: int, place: Place) -> Array:
    fix = f"Return an array of numbers with {rows:,} rows, one for each that it gets."
    if outputs.dtype.kind not in "biuf":
        raise InputError("it did not return numbers", fix, place)
    if outputs.shape[:1] != (rows,) or not 0 < outputs.size <= rows * MAX_COLUMNS:
        raise InputError(f"it returned an array of shape {outputs.shape}", fix, place)
    outputs = outputs.reshape(rows, -1)
    if not (finite := np.isfinite(outputs)).all():
        row, column = np.argwhere(~finite)[0]
        cause = f"its output {column} is {outputs[row, column]} on row {row + 1:,}"
        raise InputError(cause, "Return finite numbers.", place)
    return outputs.astype(np.int8) if outputs.dtype == bool else outputs
