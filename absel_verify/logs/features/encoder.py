"""A user's encoder, whose outputs become features of the log."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from absel_verify.core.errors import InputError, Place
from absel_verify.core.factories import find_factory
from absel_verify.logs.data.columns import Array, compact, is_words
from absel_verify.logs.data.log import Log
from absel_verify.logs.data.table import MAX_COLUMNS, unused_name
from absel_verify.model.factored_mdp import Abstraction, keeping

EncoderLike: TypeAlias = Callable[[Array], ArrayLike] | str
"""A function from rows × features to rows × d, or its name as module:function."""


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
