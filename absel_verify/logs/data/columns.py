"""A log's columns as small whole numbers, with the user's own value for each."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from absel_verify.model.expressions.numbers import numbers_first

Array = np.ndarray

# Numbers are an array, with NaN where one is missing. Words are a categorical.
Column = Any

MISSING = -1
_QUANTILE_SAMPLE = 500_000
_DIGITS = 12
_ALWAYS_SMALL = 2**16


@dataclass(frozen=True, eq=False)
class Codes:
    """For each row a position in `labels`, or MISSING. Codes keep the order of numbers."""

    codes: Array
    labels: Sequence[Any]
    binned: bool = False

    @property
    def size(self) -> int:
        return len(self.labels)


def is_words(column: Column) -> bool:
    return isinstance(column, pd.Categorical)


def words_column(codes: Array, values: Sequence[Any]) -> Column:
    """The column `values[codes]`. Values may repeat, and None is missing."""
    ordered = sorted({value for value in values if value is not None}, key=numbers_first)
    position = {value: k for k, value in enumerate(ordered)}
    recoded = np.array([*(position.get(value, MISSING) for value in values), MISSING], np.int32)
    return pd.Categorical.from_codes(recoded[codes], pd.Index(ordered, dtype=object))


def compact(numbers: Array) -> Array:
    """Whole numbers in as few bytes as hold them."""
    if numbers.dtype.kind not in "iu" or not len(numbers):
        return numbers
    largest = max(-int(numbers.min()), int(numbers.max()))
    fitting = (kind for kind in (np.int8, np.int32) if largest < np.iinfo(kind).max)
    return numbers.astype(next(fitting, numbers.dtype), copy=False)


def spread_sample(items: Array, most: int) -> Array:
    """At most `most` items from all over, in order, at places that follow no period."""
    if len(items) <= most:
        return items
    golden = (np.arange(most) * 0.6180339887498949) % 1
    return items[((np.arange(most) + golden) * (len(items) / most)).astype(np.int64)]


def rounded(numbers: Array) -> Array:
    """Floats without their last digits, so that 0.1 + 0.2 is 0.3 here too."""
    if numbers.dtype.kind != "f":
        return numbers
    sizes = np.abs(spread_sample(np.atleast_1d(numbers), 1000))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    typical = np.quantile(sizes, 0.75) if len(sizes) else 1.0
    decimals = int(np.clip(_DIGITS - np.ceil(np.log10(typical)), 0, 100))
    with np.errstate(over="ignore"):
        return np.round(numbers.astype(np.float64, copy=False), decimals) + 0.0


def as_written(numbers: Array) -> Array:
    """Narrow floats as the decimals that they print as, so that a float32 0.3 equals 0.3."""
    if numbers.dtype.kind != "f" or numbers.dtype.itemsize >= 8:
        return numbers
    distinct, places = np.unique(numbers, return_inverse=True)
    return distinct.astype(str).astype(float)[places]


def sampled_values(column: Column) -> Array:
    """The distinct numbers in a large sample of a column."""
    sample = rounded(spread_sample(column, _QUANTILE_SAMPLE))
    return pd.unique(sample[~pd.isna(sample)])


def exact_codes(column: Column) -> Codes:
    """One code for each value."""
    if is_words(column):
        used = column.remove_unused_categories()
        return Codes(compact(used.codes), used.categories.tolist())
    if column.dtype == np.int8 and column.min() >= 0:
        codes, values = _renumbered(column, int(column.max()) + 1)
    else:
        codes, values = pd.factorize(rounded(as_written(column)), sort=True)
    return Codes(compact(codes), [plain_number(value) for value in values.tolist()])


def binned_codes(numbers: Array, bins: int) -> Codes:
    """At most `bins` ranges that hold about equally many rows."""
    numbers = rounded(numbers)
    sample = np.sort(spread_sample(numbers, _QUANTILE_SAMPLE))
    sample = sample[~pd.isna(sample)]
    lowest, highest = np.nanmin(numbers), np.nanmax(numbers)
    cuts = np.arange(1, bins) * len(sample) // bins
    # A value that fills more than a bin gets one to itself.
    repeated = sample[cuts][1:][np.diff(sample[cuts]) == 0]
    above = np.minimum(np.searchsorted(sample, repeated, "right"), len(sample) - 1)
    edges = np.unique(sample[np.concatenate([cuts, above])])
    edges = edges[edges > lowest]
    codes = np.searchsorted(edges, numbers, "right")
    codes[pd.isna(numbers)] = MISSING
    return Codes(compact(codes), _range_labels([lowest, *edges, highest]), binned=True)


def codes_within(column: Column, most: int, bins: int) -> Codes:
    """Exact codes for words and for up to `most` distinct numbers, and otherwise `bins` ranges."""
    if is_words(column) or len(sampled_values(column)) <= most:
        return exact_codes(column)
    return binned_codes(column, bins)


def _range_labels(edges: Sequence[float]) -> list[str]:
    for digits in range(4, 18):
        shown = [f"{edge:.{digits}g}" for edge in edges]
        if len(set(shown[:-1])) == len(shown) - 1:
            break
    return [f"{low} to {high}" for low, high in itertools.pairwise(shown)]


def plain_number(number: float) -> float:
    return int(number) if isinstance(number, float) and number.is_integer() else number


def combined(parts: Sequence[tuple[Array, int]], rows: int) -> tuple[Array, int]:
    """One code for each combination of (codes, size), the first part changing slowest."""
    kind = np.int32 if math.prod(count for _, count in parts) < 2**31 else np.int64
    joint: Array = np.zeros(rows, kind)
    size, missing = 1, np.zeros(rows, bool)
    for codes, count in parts:
        if size * count >= 2**62:
            joint, values = pd.factorize(joint, sort=True)
            size = len(values)
        joint *= count
        joint += codes
        missing |= codes < 0
        size *= max(count, 1)
    if size > max(rows // 4, _ALWAYS_SMALL):
        joint[missing] = 0
        joint, values = _renumbered(joint, size)
        size = len(values)
    joint[missing] = MISSING
    return joint.astype(np.int32, copy=False), size


def _renumbered(codes: Array, size: int) -> tuple[Array, Array]:
    """Codes below `size` without the unused ones, and which ones are used."""
    if size > 8 * len(codes):
        return pd.factorize(codes, sort=True)
    used = np.zeros(size, bool)
    used[codes] = True
    ranks = codes if used.all() else (np.cumsum(used, dtype=np.int32) - 1)[codes]
    return ranks, np.flatnonzero(used)
