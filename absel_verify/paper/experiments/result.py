"""What `reproduce` reports."""

from __future__ import annotations

from typing import ClassVar, Literal

from absel_verify.core.results import Check, Outcome, Record, Result

RowStatus = Literal["reproduced", "not_reproduced", "undecided"]


class Row(Record, frozen=True, kw_only=True):
    """`gap` is ours less the paper's, in combined standard errors.

    There is no `status` where the paper prints no number, and no `stderr` after a single run.
    """

    method: str
    source: str
    parameters: str
    mean: float
    stderr: float | None
    paper: float | None = None
    paper_stderr: float | None = None
    gap: float | None = None
    status: RowStatus | None = None


class RewardCurve(Record, frozen=True, kw_only=True):
    method: str
    mean: tuple[float, ...]
    stderr: tuple[float | None, ...]


class Curves(Record, frozen=True, kw_only=True):
    """One of the paper's figures. Each point is the mean over a `window` of episodes or pulls."""

    name: str
    caption: str
    unit: str
    window: int
    table: str | None
    paper_crossing: int | None
    curves: tuple[RewardCurve, ...]


class ReproduceResult(Result, frozen=True, kw_only=True):
    """Our `rows` and `figures`, and `checks` of what the paper's text says about them."""

    kind: ClassVar[str] = "reproduce"
    experiment: str
    title: str
    runs: int
    paper_runs: int
    seed: int
    tolerance: int
    rows: tuple[Row, ...]
    checks: tuple[Check, ...]
    assumptions: tuple[str, ...]
    figures: tuple[Curves, ...]

    @property
    def outcome(self) -> Outcome:
        """Runs that are too few for a row, or for every claim, leave it undecided."""
        statuses = {*(row.status for row in self.rows), *(check.status for check in self.checks)}
        if statuses & {"not_reproduced", "failed"}:
            return Outcome.FAILED
        is_open = "undecided" in statuses or statuses.isdisjoint({"reproduced", "passed"})
        return Outcome.UNDECIDED if is_open else Outcome.PASSED
