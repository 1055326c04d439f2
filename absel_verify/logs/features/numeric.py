"""A log's columns as well-scaled numbers for a regression."""

from __future__ import annotations

import numpy as np
import pandas as pd

from absel_verify.logs.data.columns import Array, Column, is_words, words_column

MOST_WORDS = 64

_FEW_ACTIONS = 16
_TAIL = 0.025
# A column that is less correlated with its own ranks has its values bunched together.
_EVENLY_SPREAD = 0.97
# Differences below this share of a column's size are taken for rounding.
_ROUNDING = 1e-12


def common_words(column: Column) -> Array:
    """The codes of the words that get an indicator each."""
    counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.categories))
    commonest = np.argsort(-counts, kind="stable")[:MOST_WORDS]
    return commonest[counts[commonest] > 0]


def is_known(column: Column) -> Array:
    """Rare words are not: taking them for one value would itself lose information."""
    return np.isin(column.codes, common_words(column)) if is_words(column) else np.isfinite(column)


def as_choices(column: Column) -> Column:
    """Few whole numbers as words, since the order of actions often means nothing."""
    if is_words(column) or not 2 < len(values := pd.unique(column)) <= _FEW_ACTIONS:
        return column
    return column if np.any(values % 1) else words_column(*pd.factorize(column))


def numbers_at(column: Column, rows: Array) -> Array:
    """A matrix with a row for each of `rows`: the number, or an indicator for each word."""
    if is_words(column):
        return (column.codes[rows, None] == common_words(column)).astype(float)
    return column[rows, None].astype(float)


def _fences(values: Array, tail: float, reach: float) -> tuple[Array, Array, Array]:
    low, high = np.quantile(values, [tail, 1 - tail], axis=0)
    # A rare event is all that its column has to say, so it is never cut off.
    width = np.where(high - low > _ROUNDING * np.abs(values).max(axis=0), high - low, np.inf)
    return low - reach * width, high + reach * width, width


def standardized(values: Array) -> Array:
    values = values / np.maximum(np.abs(values).max(axis=0), 1e-300)
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > _ROUNDING, spread, np.inf)


def filled(values: Array) -> Array:
    """With each column's mean in place of its missing values."""
    known = np.isfinite(values)
    means = np.where(known, values, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    return np.where(known, values, means)


def as_inputs(values: Array) -> Array:
    """The columns that vary, standardized. Far outliers are drawn in, and stay distinct."""
    if not values.size:
        return values
    values = filled(values)
    low, high, width = _fences(values, _TAIL, 0.5)
    inside, unit = np.clip(values, low, high), np.where(np.isfinite(width), width / 4, 1)
    scaled = standardized(inside + unit * np.arcsinh((values - inside) / unit))
    return scaled[:, scaled.any(axis=0)]


def with_ranks(inputs: Array, evenly_spread: float = _EVENLY_SPREAD) -> Array:
    """Standardized `inputs`, and the ranks of bunched ones such as a saturated unit's."""
    ranks = standardized(pd.DataFrame(inputs).rank().to_numpy())
    return np.hstack([inputs, ranks[:, (ranks * inputs).mean(axis=0) < evenly_spread]])


def as_targets(values: Array) -> list[Array]:
    """One column, standardized, with far outliers cut off. Nothing if it does not vary.

    Where jumps such as resets still make most of its variance, it comes again without them.
    """
    wide = np.clip(values, *_fences(values, _TAIL, 0.5)[:2])
    narrow = np.clip(values, *_fences(values, 0.25, 1.5)[:2])
    size = max(np.abs(wide).max(), 1e-300)
    has_jumps = (narrow / size).std() < (wide / size).std() / 2
    found = map(standardized, [wide, narrow] if has_jumps else [wide])
    return [target for target in found if target.any()]
