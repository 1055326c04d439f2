"""Which log a result is about. It stands apart so that reports can load it without pandas."""

from __future__ import annotations

from absel_verify.core.results import Record


class LogSummary(Record, frozen=True, kw_only=True):
    """`rows` are the steps. Each missing cell and each gap breaks the history.

    `unknown_ends` counts the episodes of which the log does not say whether they reached a terminal
    state or a time limit. `layout` is the tool that the log was taken to come from, if any.
    """

    name: str
    rows: int
    episodes: int
    features: tuple[str, ...]
    missing_cells: int
    gaps: int
    notes: tuple[str, ...]
    unknown_ends: int = 0
    layout: str | None = None
