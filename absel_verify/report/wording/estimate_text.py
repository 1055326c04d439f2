"""Estimates from simulation, in words that keep them apart from ranges."""

from __future__ import annotations

from collections.abc import Sequence

from absel_verify.analysis.results import StudyResult, Valued
from absel_verify.report.page import Block, Paragraph


def interval_text(interval: tuple[float, float]) -> str:
    middle, half = (interval[0] + interval[1]) / 2, (interval[1] - interval[0]) / 2
    return f"≈ {middle:.4g}" + (f" ± {float(f'{half:.2g}'):g}" if half > 1e-9 * abs(middle) else "")


def estimated_value(one: Valued) -> str | None:
    """For a table's cell; None without an estimate."""
    return interval_text(one.estimate.value) if one.estimate else None


def estimated_loss(one: Valued) -> str | None:
    if not one.estimate:
        return None
    gap = _gap(one) if one.estimate.beats_random_play else None
    return f"{interval_text(gap)} in this search" if gap else "not known"


def _gap(one: Valued) -> tuple[float, float] | None:
    """Between the two policies that were found. Version 0.2 stored it as the `loss`."""
    if not one.estimate:
        return None
    low, high = one.estimate.search_loss or one.estimate.loss
    return None if low is None or high is None else (low, high)


def estimate_blocks(result: StudyResult, abstractions: Sequence[Valued]) -> list[Block]:
    if not (best := result.optimal_estimate):
        reason = result.no_estimate_reason
        return [Paragraph(f"There is no estimate either: {reason}.")] if reason else []
    random = f", and random play {interval_text(best.random_play)}" if best.random_play else ""
    lines = [
        f"≈ marks an estimate from {best.episodes:,} simulated episodes, with its "
        f"{best.confidence:.0%} confidence interval. The best policy found that sees all earns "
        f"{interval_text(best.interval)}{random}."
    ]
    if best.beats_random_play:
        lines.append(
            "The loss in this search is the gap between the two policies that were found, and the "
            "± is only that of the episodes. The best policies may lose more or less, so it never "
            "passes --max-loss."
        )
        if any(gap and gap[1] < 0 for gap in map(_gap, abstractions)):
            lines.append("A loss below 0 means that the search did better with less to look at.")
    else:
        lines.append(
            "Even seeing all, the search hardly beats random play or one fixed action, so it "
            "cannot tell what an abstraction loses. More --effort may help."
        )
    return list(map(Paragraph, lines))
