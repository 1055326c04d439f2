"""A quick scan of all strata and of the whole episode, for questions that are worth a bet.

It tries each single earlier step, and summaries that reach the start of the episode. Its scores
decide nothing: they only choose among questions, all of which count towards the correction.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from absel_verify.core.results import listed
from absel_verify.logs.data.columns import MISSING, Array, Codes, binned_codes, combined
from absel_verify.logs.independence import betting_kernels as kernels
from absel_verify.logs.independence.e_values import (
    LONGEST_LAG,
    Hypothesis,
    LaggedColumn,
    Predictor,
    Strata,
    Target,
)
from absel_verify.logs.independence.lagged_features import AbstractLog, ago, counted

# The scan reads this many past values for each row of the log, but counts at least and at most
# so many rows. How many steps back that reaches depends on how many rows have an open outcome.
_READS_A_ROW = 1000
_ROWS_COUNTED = (10_000, 100_000)
_FEWEST_LAGS = 16
_SPANS_OF_TIME = 3
_MOST_BEGINNINGS = 1000
_MOST_TALLIED = 48
_FEWEST_SIGHTINGS = 8
# What the scores of all strata together, and of the best one, seldom reach by chance.
_PROMISING = (3.5, 8.0)
_SINCE = ["never", "1", *(f"{2**k} to {2 ** (k + 1) - 1}" for k in range(1, 31))]


@dataclass(frozen=True)
class Scan:
    """The `promising` questions out of `asked`. Each of the last `steps_back` steps was tried."""

    promising: list[Hypothesis]
    asked: int
    steps_back: int


def scan(trace: AbstractLog, samples: Sequence[tuple[Target, Strata]], effort: float = 1) -> Scan:
    """For each target, what of the past seems to predict it on its sample of strata."""
    sources, oldest = _sources(trace), int(trace.age.max())
    reads = len(sources) * sum(len(strata.rows) for _, strata in samples)
    reach = int(effort * _READS_A_ROW * np.clip(trace.coding.rows, *_ROWS_COUNTED) / max(reads, 1))
    reach = min(max(reach, _FEWEST_LAGS), oldest, LONGEST_LAG)
    best: dict[tuple[Target, int], tuple[float, Predictor]] = {}
    asked = 0
    for predictor, lags in _candidates(trace, sources, reach) if samples and oldest else ():
        codes = predictor.readings[0].codes.astype(np.int32, copy=False)
        for target, strata in samples:
            outcomes = strata.outcomes(target)
            scores = kernels.agreement(strata.rows, strata.bounds, outcomes, codes, trace.age, lags)
            asked += len(lags)
            for kind, least in enumerate(_PROMISING):
                place = scores[:, kind].argmax()
                if scores[place, kind] > best.get((target, kind), (least,))[0]:
                    best[target, kind] = scores[place, kind], _at(predictor, int(lags[place]))
    # Whether there was a step long ago tells the time, which may be all that matters.
    distinct = {
        (one.name, target): (one, target)
        for (target, _), (_, found) in best.items()
        for one in (trace.step_number, found)
    }
    return Scan(list(distinct.values()), asked, reach if samples else oldest)


def _at(predictor: Predictor, lag: int) -> Predictor:
    if not lag:
        return predictor
    return Predictor(f"{predictor.name} {ago(lag)}", (replace(predictor.readings[0], lag=lag),))


def _sources(trace: AbstractLog) -> dict[str, LaggedColumn]:
    """The parts of a step that vary, and the step as a whole."""
    step = trace.step_at(0)
    found = dict(zip(("the state", "the action", "the reward"), step, strict=True))
    found = {name: part for name, part in found.items() if part.size > 1}
    if len(found) > 1:
        codes, size = combined([(part.codes, part.size) for part in step], trace.coding.rows)
        shown = {name: column for part in step for name, column in part.shown.items()}
        found["the step"] = LaggedColumn(codes, size, 0, shown)
    return found | {label: LaggedColumn.of(label, entry) for label, entry in trace.parts.items()}


def _candidates(
    trace: AbstractLog, sources: dict[str, LaggedColumn], reach: int
) -> Iterator[tuple[Predictor, Array]]:
    """Each with the lags to try. A summary is as long as the log, so they are made one by one."""
    for name, part in sources.items():
        yield Predictor(name, (part,)), np.arange(1, reach + 1)
    now = np.zeros(1, np.int64)
    yield trace.step_number, now
    for name, codes in _summaries(trace, sources):
        yield Predictor(name, (LaggedColumn.of(name, codes),)), now


def _summaries(trace: AbstractLog, sources: dict[str, LaggedColumn]) -> Iterator[tuple[str, Codes]]:
    """The time, how the episode began, and when and how often each value has been seen in it."""
    age = trace.age
    yield "the time in the episode", binned_codes(age, _SPANS_OF_TIME)
    begins = age == 0
    episode = np.cumsum(begins) - 1
    for name, part in sources.items():
        # On its first step an episode has no past, and its reward is what is to be predicted.
        _, firsts, codes = np.unique(part.codes[begins], True, return_inverse=True)
        if 1 < len(firsts) <= _MOST_BEGINNINGS:
            rows = np.flatnonzero(begins)[firsts]
            labels = ["this step", *(_described(part, row) for row in rows)]
            codes = np.where(begins, 0, codes[episode] + 1).astype(np.int32)
            yield f"{name} at the start", Codes(codes, labels)
    singles = [
        part for part in sources.values() if len(part.shown) == 1 or part.codes is trace.state
    ]
    sightings = [
        (count, k, value)
        for k, part in enumerate(singles)
        for value, count in enumerate(np.bincount(part.codes[part.codes != MISSING]).tolist())
        if count >= _FEWEST_SIGHTINGS
    ]
    for _, k, value in sorted(sightings)[:_MOST_TALLIED]:
        since, times = kernels.tally(singles[k].codes.astype(np.int32, copy=False), value, age)
        event = _described(singles[k], (singles[k].codes == value).argmax())
        yield f"the steps since {event}", Codes(since, _SINCE)
        yield f"the number of steps with {event}", counted(times)


def _described(part: LaggedColumn, row: int | np.integer) -> str:
    values = [f"{name}={one.labels[one.codes[row]]}" for name, one in part.shown.items()]
    return f"({listed(values)})"
