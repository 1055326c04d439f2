"""What can make a regression miss a violation, or see one that is not there."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from absel_verify.logs.data.columns import Array, is_words, spread_sample
from absel_verify.logs.features import numeric
from absel_verify.logs.independence.kernel_ridge import AdaptiveKernelRidge
from absel_verify.logs.independence.regression_rows import RegressionRows

_ROWS = 6000
_FEWEST_PAIRS = 100
_LANDMARKS = 200
_HELD_OUT_EVERY = 3
_GIVEN_AWAY = 0.2
# A feature is slow if a step moves it by less than this share of its spread.
_SLOW = 0.5
_STEPS_AWAY = 3
_FEW_IDENTIFIERS = 8


def returns(trace: RegressionRows, rows: Array, placebos: Array) -> Array:
    """The rows whose placebo is, in the slow features, about as near as their previous state.

    Elsewhere the last step shows what the dynamics are like just here, which a far placebo cannot,
    and that helps in a rough Markov system too.
    """
    later, state = trace.age[rows] > 0, numeric.filled(trace.state(rows))
    steps, spread = state - numeric.filled(trace.state(rows - later)), state.std(axis=0)
    slow = np.sqrt((steps**2).sum(axis=0) / max(later.sum(), 1)) < _SLOW * spread
    away, step = (
        np.linalg.norm(one[:, slow] / spread[slow], axis=1)
        for one in (state - state[placebos], steps)
    )
    return (away <= _STEPS_AWAY * step) | ~later.any()


def action_noise(trace: RegressionRows) -> float:
    """The share of the action's variance that neither any feature nor the step before shows."""
    rows = spread_sample(trace.moved, _ROWS // 2)
    rows = rows[np.isin(rows + 1, trace.usable, kind="table")]
    pairs = np.concatenate([rows, rows + 1])
    if len(rows) < _FEWEST_PAIRS or not (actions := numeric.as_inputs(trace.action(pairs))).size:
        return math.inf
    inputs = trace.logged(list(trace.log.features), pairs)
    missed, _ = _held_out_errors(inputs, actions, np.tile(trace.stretches(rows), 2))
    # What the regression fails to learn lasts from step to step, and noise does not.
    return float(np.mean(np.subtract(*np.split(missed, 2)) ** 2) / 2)


def gives_away(trace: RegressionRows, dropped: Sequence[str]) -> bool:
    """Whether the state and the action show much of a dropped feature."""
    rows = spread_sample(trace.usable, _ROWS)
    if not (hidden := trace.logged(dropped, rows)).size:
        return False
    inputs = numeric.as_inputs(np.hstack([trace.state(rows), trace.action(rows)]))
    missed, values = _held_out_errors(inputs, hidden, trace.stretches(rows))
    return bool((missed.var(axis=0) < (1 - _GIVEN_AWAY) * values.var(axis=0)).any())


def unknown_past(trace: RegressionRows) -> float:
    """The share of the last step's change that the state and the action do not show.

    Where it is nil, rows that look alike have one past, and no other can be compared with it.
    """
    rows = spread_sample(trace.usable[trace.age[trace.usable] > 0], _ROWS // 2)
    if len(rows) < _FEWEST_PAIRS:
        return math.inf
    state = trace.state(rows)
    if not (changes := numeric.as_inputs(state - trace.state(rows - 1))).size:
        return math.inf
    inputs = numeric.as_inputs(np.hstack([state, trace.action(rows)]))
    missed, values = _held_out_errors(inputs, changes, trace.stretches(rows))
    return float(missed.var(axis=0).sum() / max(values.var(axis=0).sum(), 1e-300))


def _held_out_errors(inputs: Array, targets: Array, stretches: Array) -> tuple[Array, Array]:
    """The errors and the targets on some stretches, of a regression on the others."""
    own = stretches % _HELD_OUT_EVERY == 0
    inputs = inputs if inputs.size else np.zeros((len(inputs), 1))
    regressor = AdaptiveKernelRidge(_LANDMARKS, 0).fit(inputs[~own], targets[~own], stretches[~own])
    return targets[own] - regressor.predict(inputs[own]), targets[own]


def share_by_lookup(trace: RegressionRows, rows: Array, residuals: Array, depth: int) -> float:
    """The most that a recent value of an identifier may explain. No smooth function shows that.

    Rows that share such a value would have residuals that go together.
    """
    errors, most = pd.DataFrame(residuals), 0.0
    columns = (one.values for one in trace.oldest.values() if not is_words(one.values))
    for column in filter(lambda one: _are_identifiers(one[trace.usable]), columns):
        for lag in range(1, min(depth, int(trace.age.max())) + 1):
            earlier = np.where(trace.age[rows] >= lag, column[rows - lag], np.nan)
            groups = errors.groupby(earlier)
            together = (groups.sum() ** 2).sum() - (errors**2)[~np.isnan(earlier)].sum()
            pairs = max((groups.size() ** 2 - groups.size()).sum(), 1)
            most = max(most, (together / pairs + 3 * errors.var() * (2 / pairs) ** 0.5).max())
    return most


def _are_identifiers(values: Array) -> bool:
    """Whether these are many whole or recurring numbers, which change by leaps if at all."""
    values = values[np.isfinite(values)].astype(float)
    distinct, changes = len(pd.unique(values)), np.diff(values)
    if distinct <= _FEW_IDENTIFIERS or (np.any(values % 1) and 2 * distinct > len(values)):
        return False
    return bool(np.abs(changes[changes != 0]).mean() > _SLOW * values.std())
