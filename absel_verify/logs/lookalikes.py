"""Two pieces of a log that look alike now, differ in their past, and go on differently.

They illustrate a rejection, and are no evidence for it: the clearest pair is picked.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from absel_verify.logs.audit_result import Cell, LoggedStep, Lookalikes
from absel_verify.logs.data.columns import Array, Column, is_words, plain_number, spread_sample
from absel_verify.logs.data.episode_order import run_lengths
from absel_verify.logs.data.log import Log
from absel_verify.logs.features import numeric
from absel_verify.logs.features.observed import Feature

_ROWS, _PAIRS = 20_000, 3000
_FEWEST_PAIRS = 10
_STRETCHES = 16
_LAGS = 32
_MOST_COLUMNS = 32
_COLUMNS_SHOWN, _STEPS_SHOWN = 6, 3


def lookalikes(log: Log, features: Mapping[str, Feature], target: str | None) -> Lookalikes | None:
    """`target` is what the test found history to predict."""
    age = run_lengths(log.continues)
    pairs = _nearest_pairs(log, features, np.flatnonzero((age > 0) & np.isfinite(log.reward)))
    if pairs.shape[1] < _FEWEST_PAIRS:
        return None
    own = {name: one.values for name, one in features.items() if not one.hides}
    acted = {**log.actions, "reward": log.reward}
    # What follows a row stands in the next one if it is a feature, and else in the row itself.
    later = {f"the next {name}": (name, one, 1) for name, one in own.items()}
    later |= {"the reward": ("reward", log.reward, 0), "the end": ("terminated", log.ended, 0)}
    named = [k for k in later if target in (k, f"the spread of {k}")]
    outcomes = (named or list(later))[-_MOST_COLUMNS:]
    gaps = np.column_stack([_step_gaps(log, pairs, *later[k][1:]) for k in outcomes])
    scaled, ages, best = numeric.standardized(gaps), age[pairs], (0.0, "", 0, np.zeros(0), pairs)
    for name, column in list({**own, **acted}.items())[-_MOST_COLUMNS:]:
        for lag in (*range(1, min(_LAGS, ages.max()) + 1), None):
            steps = ages if lag is None else np.minimum(ages, lag)
            is_shown = (ages >= (lag or 1)).all(axis=0)
            past = _gaps(column, pairs - steps) * is_shown
            # A nearer step is the plainer cause, so an older one has to be clearly better.
            scores = numeric.standardized(past[:, None])[:, 0] @ scaled
            if (score := scores.max() * (1 if lag == 1 else 0.9)) > best[0]:
                best = score, name, int(scores.argmax()), past, steps
    _, cause, which, past, steps = best
    if not cause or not (clarity := np.minimum(_share(past), _share(gaps[:, which]))).any():
        return None
    outcome, column, ahead = later[outcomes[which]]
    shown = dict(list(own.items())[:_COLUMNS_SHOWN]) | {cause: {**own, **acted}[cause]}
    shown |= acted | {outcome: column}
    first, second = (
        _piece(log, shown, row, age[row], back)
        for row, back in zip(pairs[:, clarity.argmax()], steps[:, clarity.argmax()], strict=True)
    )
    return Lookalikes(past=cause, outcome=outcome, steps_ahead=ahead, pieces=(first, second))


def _nearest_pairs(log: Log, features: Mapping[str, Feature], rows: Array) -> Array:
    """Rows of different stretches with the same state and action, or the nearest half."""
    if len(rows) < 4 * _FEWEST_PAIRS:
        return np.zeros((2, 0), int)
    unusual = rows[log.reward[rows] != np.median(log.reward[rows])]
    rows = np.union1d(spread_sample(rows, _ROWS), spread_sample(unusual, _PAIRS))
    columns = (*(one.values for one in features.values()), *log.actions.values())
    places = numeric.as_inputs(np.hstack([numeric.numbers_at(one, rows) for one in columns]))
    # A last, slight coordinate breaks ties at random.
    places = np.column_stack([places, 1e-6 * np.random.default_rng(0).random(len(rows))])
    is_odd = np.arange(len(rows)) * _STRETCHES // len(rows) % 2 == 1
    asked = spread_sample(np.flatnonzero(~is_odd), _PAIRS)
    distances, nearest = KDTree(places[is_odd]).query(places[asked], eps=1)
    return np.stack([rows[asked], rows[is_odd][nearest]])[
        :, distances <= max(np.median(distances), 1e-5)
    ]


def _gaps(column: Column, pairs: Array) -> Array:
    if is_words(column):
        return np.not_equal(*column.codes[pairs]) * 1.0
    return np.nan_to_num(np.abs(np.subtract(*column[pairs].astype(float))))


def _step_gaps(log: Log, pairs: Array, column: Column, ahead: int) -> Array:
    is_known = (log.continues if ahead else log.end_known | (column is log.reward))[pairs].all(
        axis=0
    )
    gaps = _gaps(column, pairs + ahead * is_known)
    return is_known * (np.maximum(gaps - _gaps(column, pairs), 0) if ahead else gaps)


def _share(gaps: Array) -> Array:
    return gaps / (gaps.max() or 1)


def _piece(
    log: Log, columns: Mapping[str, Column], row: int, age: int, back: int
) -> tuple[LoggedStep, ...]:
    """The step `back` steps before `row`, the last few, and the next if there is one."""
    first, last = -min(_STEPS_SHOWN, age), int(log.continues[row])
    return tuple(
        LoggedStep(
            row=int(log.places[row + offset]) + 1,
            offset=int(offset),
            is_cause=bool(offset == -back),
            values={name: _cell(column[row + offset]) for name, column in columns.items()},
        )
        for offset in sorted({-int(back), *range(first, last + 1)})
    )


def _cell(value: Cell | np.generic) -> Cell:
    plain = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, float):
        return None if pd.isna(plain) else plain_number(float(f"{plain:.6g}"))
    return plain
