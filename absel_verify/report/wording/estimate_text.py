"""Estimates from simulation, in words that keep them apart from ranges."""

from __future__ import annotations

from collections.abc import Sequence

from absel_verify.core.results import Document
from absel_verify.report.page import Block, Paragraph


def interval_text(interval: Sequence[float]) -> str:
    middle, half = (interval[0] + interval[1]) / 2, (interval[1] - interval[0]) / 2
    return f"≈ {middle:.4g}" + (f" ± {float(f'{half:.2g}'):g}" if half > 1e-9 * abs(middle) else "")


def estimated_value(result: Document) -> str | None:
    """For a table's cell; None without an estimate."""
    estimate = result.get("estimate")
    return interval_text(estimate["value"]) if estimate else None


def estimated_loss(result: Document) -> str | None:
    if not (estimate := result.get("estimate")):
        return None
    return interval_text(estimate["loss"]) if estimate["beats_random_play"] else "not known"


def estimate_blocks(document: Document) -> list[Block]:
    if not (best := document.get("optimal_estimate")):
        return []
    random = (
        f", and random play {interval_text(best['random_play'])}" if best["random_play"] else ""
    )
    lines = [
        f"≈ marks an estimate from {best['episodes']:,} simulated episodes, with its "
        f"{best['confidence']:.0%} confidence interval. The best policy found that sees all earns "
        f"{interval_text(best['interval'])}{random}."
    ]
    if best["beats_random_play"]:
        lines.append(
            "An estimated loss is what this policy search loses when it sees only the abstraction. "
            "Another planner may lose more or less, so it never passes --max-loss."
        )
    else:
        lines.append(
            "Even seeing all, the search hardly beats random play or one fixed action, so it "
            "cannot tell what an abstraction loses. A longer --timeout may help."
        )
    estimates = [one["estimate"] for one in document["abstractions"] if one.get("estimate")]
    if best["beats_random_play"] and any(estimate["loss"][1] < 0 for estimate in estimates):
        lines.append("A loss below 0 means that the search did better with less to look at.")
    return [Paragraph(line) for line in lines]
