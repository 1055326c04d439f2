"""Estimates by simulation on the competitions' first instances, beside the exact ranges.

`python -m benchmarks.estimates SysAdmin Navigation` runs some domains, and writes no report.
"""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Sequence

from absel_verify import check, load
from absel_verify.analysis.values.estimates import estimate_values
from absel_verify.core.budget import Budget
from absel_verify.core.defaults import DEFAULT_SECONDS
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.spec.abstractions import abstraction_of
from benchmarks.competitions import DOMAINS
from benchmarks.record import table, write_report

TIMEOUT = 120
NEAR_OPTIMAL = 0.9


def dropped_fluent(source: str) -> str:
    """The first fluent that bears on the value."""
    return DependencyGraph(load(source)).core[0]


def span(ends: Sequence[float | None] | None) -> str:
    if not ends or None in ends:
        return "–"
    return " to ".join(dict.fromkeys(f"{round(end, 2) + 0:.2f}" for end in ends))


def measure(domain: str) -> tuple[float | None, list[object]]:
    """The share of the way from random play to the optimum, and a row."""
    source = f"rddl:{domain}/1"
    model, fluent = load(source), dropped_fluent(source)
    exact = check(model, drop=[fluent], timeout=TIMEOUT)
    began, abstraction = time.process_time(), abstraction_of(model, {"drop": [fluent]})
    best, [estimate] = estimate_values(
        model, [abstraction], Budget(), effort=TIMEOUT / DEFAULT_SECONDS
    )
    seconds = time.process_time() - began
    random, found = statistics.mean(best.random_play), statistics.mean(best.interval)
    optimum, losses = exact.optimal_value, exact.abstractions[0].loss_range
    share, distance = None if optimum is None else (found - random) / (optimum - random), "–"
    if optimum is not None and losses and None not in losses:
        loss = statistics.mean(estimate.loss)
        distance = f"{max(losses[0] - loss, loss - losses[1], 0) / (optimum - random):.1%}"
    return share, [
        domain.partition("_")[0],
        f"{random:.2f}",
        span(best.interval),
        span([optimum]),
        "–" if share is None else f"{share:.0%}",
        fluent,
        span(estimate.loss),
        span(losses),
        distance,
        f"{seconds:.0f}",
    ]


def main() -> None:
    wanted = [d for d in DOMAINS if not sys.argv[1:] or d.partition("_")[0] in sys.argv]
    shares, rows = zip(*map(measure, wanted), strict=True)
    columns = ["Domain", "Random play", "Found", "Optimum", "Of the way", "Dropped"]
    results = table([*columns, "Estimated loss", "Exact loss", "Off by", "CPU seconds"], rows)
    if sys.argv[1:]:
        print(results)
        return
    known = [share for share in shares if share is not None]
    write_report(
        "estimates",
        "Estimates beside exact values",
        f"The optimum of instance 1 is known in {len(known)} of {len(DOMAINS)} domains. In "
        f"{sum(share >= NEAR_OPTIMAL for share in known)} of those, the search gets "
        f"{NEAR_OPTIMAL:.0%} of the way to it from random play.",
        results,
        f"The search has the rounds that `--timeout {TIMEOUT}` gives it. Found and Estimated loss "
        "are 95% intervals, so a share may be a little over 100%. Off by is the distance from the "
        "middle of the estimated loss to the exact range, as a share of the way from random play "
        "to the optimum. CPU seconds are those of both searches and their episodes.",
    )


if __name__ == "__main__":
    main()
