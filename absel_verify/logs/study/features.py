"""`classify` and `suggest` on a log."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from absel_verify.core.errors import InputError
from absel_verify.logs.audit_result import AuditedAbstraction
from absel_verify.logs.data.columns import Array
from absel_verify.logs.data.log import Log
from absel_verify.logs.data.reading import LogLike, read_log
from absel_verify.logs.examiner import Examiner, FramedAbstraction, finished
from absel_verify.logs.independence.findings import LARGEST_MISSED, AuditSettings
from absel_verify.logs.independence.regression_rows import RegressionRows
from absel_verify.logs.study.results import FeatureType, LogClassifyResult, LogSuggestResult
from absel_verify.logs.study.selection import types_of
from absel_verify.model.factored_mdp import keeping
from absel_verify.model.graph.summary import Relevance
from absel_verify.model.memory import with_frames

_MOST_FRAMES = 4


def classify_log(
    source: LogLike,
    *,
    tolerance: float = LARGEST_MISSED,
    columns: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
    seed: int = 0,
) -> LogClassifyResult:
    log = _read(source, columns, ignore, tolerance)
    with threadpool_limits(1):
        types = types_of(log, tolerance, seed)
    return LogClassifyResult(
        log=log.summary, seed=seed, tolerance=tolerance, components=types, keep=_kept(types)
    )


def suggest_for_log(
    source: LogLike,
    *,
    tolerance: float = LARGEST_MISSED,
    columns: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
    seed: int = 0,
) -> LogSuggestResult:
    log = _read(source, columns, ignore, tolerance)
    is_searched = _every_other_part(log)
    held_out = _part(log, ~is_searched)
    with threadpool_limits(1):
        types = types_of(_part(log, is_searched), tolerance, seed)
        audit = _audited(held_out, _kept(types), seed)
        # What the search missed, the audit may find on its own half.
        hints = {hint.feature: hint for hint in audit.worth_adding}
        missed = {one.name for one in types if one.name in hints and one.ruled_out}
        if missed:
            types = tuple(
                FeatureType(
                    name=one.name,
                    relevance=Relevance.RELEVANT,
                    reason=f"in the audit, {one.name} → {hints[one.name].target}",
                    effect=hints[one.name].effect,
                )
                if one.name in missed
                else one
                for one in types
            )
            audit = _audited(held_out, _kept(types), seed)
    return LogSuggestResult(
        log=log.summary,
        seed=seed,
        tolerance=tolerance,
        components=tuple(map(_for_both_halves, types)),
        sufficient=_kept(types),
        frames_needed=audit.frames_needed,
        audit=audit,
        audited_rows=held_out.summary.rows,
    )


def _read(
    source: LogLike, columns: Mapping[str, str] | None, ignore: Sequence[str], tolerance: float
) -> Log:
    if not 0 < tolerance < 1:
        raise InputError(f"the tolerance is {tolerance}", "Give a share such as 0.02.")
    return read_log(source, columns, ignore)


def _kept(types: Sequence[FeatureType]) -> tuple[str, ...]:
    needed = Relevance.RELEVANT, Relevance.UNDECIDED
    return tuple(one.name for one in types if one.relevance in needed)


def _for_both_halves(found: FeatureType) -> FeatureType:
    if not found.shortfall or not found.shortfall.rows_needed:
        return found
    return replace(
        found, shortfall=replace(found.shortfall, rows_needed=2 * found.shortfall.rows_needed)
    )


def _every_other_part(log: Log) -> Array:
    """Parts are whole episodes, unless there are too few of those to share out."""
    rows = np.arange(len(log.reward))
    if len(rows) < 2:
        raise InputError("one row cannot be both searched and audited", "Log more steps.")
    parts = RegressionRows(log, {}).stretches(rows)
    if log.starts.sum() >= 8:
        parts = np.unique(parts[np.maximum.accumulate(rows * log.starts)], return_inverse=True)[1]
    return parts % 2 == 0


def _part(log: Log, marked: Array) -> Log:
    rows = np.flatnonzero(marked)
    steps, starts = int(np.isfinite(log.reward[rows]).sum()), log.starts[rows]
    return dataclasses.replace(
        log,
        summary=replace(log.summary, rows=max(steps, 1), episodes=int(starts.sum())),
        features={name: column[rows] for name, column in log.features.items()},
        actions={name: column[rows] for name, column in log.actions.items()},
        reward=log.reward[rows],
        ended=log.ended[rows],
        starts=starts,
        continues=(log.continues & np.append(marked[1:], False))[rows],
        end_known=log.end_known[rows],
        places=log.places[rows],
    )


def _audited(log: Log, keep: Sequence[str], seed: int) -> AuditedAbstraction:
    asked = keeping(keep, ",".join(keep) or "nothing")
    framed = (with_frames(asked, k, taken=log.features) for k in range(1, _MOST_FRAMES + 1))
    task = FramedAbstraction(asked=asked, frames=1, searched=tuple(framed))
    return finished(Examiner(log, AuditSettings(seed=seed)).examine_frames(task), 1)
