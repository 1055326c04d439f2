"""Estimates by simulation on the competitions' first instances, beside the exact ranges.

`python -m benchmarks.estimates SysAdmin Navigation` runs only those domains.
"""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Sequence

from absel_verify import check, load
from absel_verify.analysis.values.estimates import estimate_values
from absel_verify.core.budget import WORK_A_SECOND, Budget
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.spec.abstractions import abstraction_of
from absel_verify.solvers.factored.linear_ceiling import linear_ceiling
from benchmarks.competitions import DOMAINS
from benchmarks.record import table, write_report

EFFORT = 1.0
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
    exact = check(model, drop=[fluent], effort=EFFORT, max_loss="5%")
    began, abstraction = time.process_time(), abstraction_of(model, {"drop": [fluent]})
    ceiling = linear_ceiling(DependencyGraph(model), Budget(work=WORK_A_SECOND))
    estimates = estimate_values(model, [abstraction], Budget(), effort=EFFORT, ceiling=ceiling)
    best, [estimate] = estimates.optimal, estimates.abstractions
    seconds = time.process_time() - began
    random, found = statistics.mean(best.random_play), statistics.mean(best.interval)
    optimum, losses = exact.optimal_value, exact.abstractions[0].loss_range
    share, distance = None if optimum is None else (found - random) / (optimum - random), "–"
    if optimum is not None and losses and None not in losses:
        loss = statistics.mean(estimate.search_loss)
        distance = f"{max(losses[0] - loss, loss - losses[1], 0) / (optimum - random):.1%}"
    return share, [
        domain.partition("_")[0],
        f"{random:.2f}",
        span(best.interval),
        span([optimum]),
        "–" if share is None else f"{share:.0%}",
        fluent,
        span(losses),
        span(estimate.loss),
        span(estimate.search_loss),
        distance,
        f"{seconds:.0f}",
    ]


def main() -> None:
    wanted = [d for d in DOMAINS if not sys.argv[1:] or d.partition("_")[0] in sys.argv]
    shares, rows = zip(*map(measure, wanted), strict=True)
    columns = ["Domain", "Random play", "Found", "Optimum", "Of the way", "Dropped"]
    losses = ["Exact loss", "`loss`", "`search_loss`", "Off by"]
    results = table([*columns, *losses, "CPU seconds"], rows)
    known = [share for share in shares if share is not None]
    write_report(
        "estimates",
        "Estimates beside exact values",
        f"The optimum of instance 1 is known in {len(known)} of {len(wanted)} domains "
        f"that were run, of {len(DOMAINS)}. In "
        f"{sum(share >= NEAR_OPTIMAL for share in known)} of those, the search gets "
        f"{NEAR_OPTIMAL:.0%} of the way to it from random play.",
        results,
        f"The search has the rounds that `--effort {EFFORT:g}` gives it. Found, `loss` and "
        "`search_loss` are 95% intervals, so a share may be a little over 100%. `loss` covers what "
        "the best policy loses, by way of the linear program's ceiling. `search_loss` covers the "
        "gap between the two policies that were found, which is another figure: Off by is its "
        "distance from the exact range, as a share of the way from random play to the optimum. "
        "CPU seconds are those of the ceiling, both searches and their episodes.",
    )


if __name__ == "__main__":
    main()
