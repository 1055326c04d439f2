"""The places where history matters most, in the user's own names."""

from __future__ import annotations

import numpy as np
import pandas as pd

from absel_verify.logs.audit_result import Cell, Fact, ObservedFrequency, ViolationExample
from absel_verify.logs.data.columns import Array, Codes
from absel_verify.logs.independence.betting_kernels import CONTEXTS, MOST_CLASSES
from absel_verify.logs.independence.e_values import EValue, Predictor, Target
from absel_verify.logs.independence.lagged_features import AbstractLog

_MOST_SHOWN = 3
_MOST_EXAMPLES = 3
_SMALLEST_Z = 2.5
# Of a longer log, only the strata in which the bets won most are searched.
_MOST_ROWS = 500_000


def telling_contexts(trace: AbstractLog, found: EValue) -> tuple[ViolationExample, ...]:
    """The surest contrasts, one a stratum, and with them the one that is surely widest."""
    (predictor, target), strata = found.question, trace.cells
    if len(strata.rows) > _MOST_ROWS:
        strata = strata.only(found.telling_cells, _MOST_ROWS // len(found.telling_cells))
    seen = strata.outcomes(target) >= 0
    stratum = np.repeat(np.arange(len(strata.bounds) - 1), np.diff(strata.bounds))[seen]
    rows, outcomes = strata.rows[seen], strata.outcomes(target)[seen]
    context = stratum * CONTEXTS + strata.contexts(predictor)[seen]
    event = stratum * MOST_CLASSES + outcomes
    # One row stands for each combination of stratum, context and outcome.
    _, at, hits = np.unique(context * MOST_CLASSES + outcomes, True, return_counts=True)
    visits, inside, events = (_counts(keys)[at] for keys in (stratum, context, event))
    if not (varied := (inside < visits) & (events < visits)).any():
        return ()
    at, hits, visits, inside, events = (one[varied] for one in (at, hits, visits, inside, events))
    outside, usual = visits - inside, events / visits
    after, otherwise = hits / inside, (events - hits) / outside
    z = (hits - inside * usual) / np.sqrt(inside * outside / visits * usual * (1 - usual) + 1)
    by_z = np.argsort(-z, kind="stable")
    surest = by_z[np.sort(np.unique(stratum[at][by_z], return_index=True)[1])]
    shown = [surest[0], *(k for k in surest[1:_MOST_SHOWN] if z[k] >= _SMALLEST_Z)]
    # Among this many contrasts, chance alone would hardly make one so sure.
    if (clear := z >= np.sqrt(2 * np.log(len(z))) + 1).any():
        least_gaps = after - otherwise - np.sqrt(1 / inside + 1 / outside)
        widest = np.where(clear, least_gaps, -np.inf).argmax()
        shown = shown if widest in shown else [*shown[: _MOST_SHOWN - 1], widest]

    def example(k: int) -> ViolationExample:
        row = int(rows[at[k]])
        events_shown, events_in_all = _event(trace, target, rows[event == event[at[k]]])
        return ViolationExample(
            state={label: _label(entry, row) for label, entry in trace.entries.items()},
            action=_label(trace.coding.action, row),
            event=events_shown,
            outcomes=events_in_all,
            history=_facts(trace, predictor, row),
            after_history=ObservedFrequency(rows=int(inside[k]), frequency=float(after[k])),
            otherwise=ObservedFrequency(rows=int(outside[k]), frequency=float(otherwise[k])),
        )

    return tuple(map(example, shown))


def _counts(keys: Array) -> Array:
    """For each row, how many have its key."""
    codes = pd.factorize(keys)[0]
    return np.bincount(codes)[codes]


def _label(column: Codes, row: int) -> Cell:
    return column.labels[column.codes[row]]


def _facts(trace: AbstractLog, predictor: Predictor, row: int) -> tuple[Fact, ...]:
    return tuple(
        Fact(
            name=name,
            steps_ago=part.lag,
            value=_label(column, row - part.lag) if trace.age[row] >= part.lag else None,
        )
        for part in predictor.readings
        for name, column in part.shown.items()
        if column.size > 1 or len(part.shown) == 1
    )


def _event(
    trace: AbstractLog, target: Target, rows: Array
) -> tuple[tuple[dict[str, Cell], ...], int]:
    columns = {
        f"next {name}" if part.lag else name: (column, rows - part.lag)
        for part in target.readings
        for name, column in part.shown.items()
    }
    frame = pd.DataFrame({name: column.codes[at] for name, (column, at) in columns.items()})
    counts = frame.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    if list(columns) == ["reward"] and len(counts) > 1:
        rewards = trace.coding.log.reward[rows]
        return ({"reward": f"{rewards.min():.4g} to {rewards.max():.4g}"},), 1
    examples = tuple(
        {name: columns[name][0].labels[code] for name, code in zip(columns, codes, strict=True)}
        for codes in counts.index[:_MOST_EXAMPLES]
    )
    return examples, len(counts)
