"""False alarms and power of `audit`'s regression test, on real-valued and sparse sources."""

from __future__ import annotations

import argparse
import time
from collections import defaultdict
from dataclasses import dataclass

from scipy.stats import binomtest

from absel_verify import audit
from absel_verify.core.parallel import RunOptions, run_all
from benchmarks.record import table, write_report
from support.real_logs import BEYOND_THE_TEST, PLAYS, SOURCES, RealSource

ROWS = (2000, 10_000, 100_000)
# About half an hour of CPU.
SEEDS = (5, 4, 1)


@dataclass(frozen=True)
class Trial:
    source: str
    rows: int
    play: str
    rejected: bool
    conclusive: bool
    effect: float
    seconds: float


def trials(cell: tuple[int, str, int]) -> list[Trial]:
    """Every source at one size, play and seed. Those of one environment share its run."""
    found = []
    for source in (*SOURCES, BEYOND_THE_TEST):
        began = time.process_time()
        [result] = audit(source.log(*cell), seed=cell[2]).abstractions
        verdict = result.markov == "rejected", result.conclusive, result.effect
        found.append(Trial(source.name, *cell[:2], *verdict, time.process_time() - began))
    return found


def share(found: list[Trial]) -> str:
    rejected = sum(trial.rejected for trial in found)
    if not found:
        return "no logs"
    low, high = binomtest(rejected, len(found)).proportion_ci()
    return f"{rejected:,} of {len(found):,} logs (95% interval {low:.1%} to {high:.1%})"


def grid(sources: list[RealSource], by_source: dict[str, list[Trial]], sizes: list[int]) -> str:
    def line(name: str) -> list[str]:
        found = by_source[name]
        cells = ([t for t in found if (t.rows, t.play) == (n, p)] for n in sizes for p in PLAYS)
        effects = [trial.effect for trial in found]
        return [
            name,
            *(f"{sum(trial.rejected for trial in cell)}/{len(cell)}" for cell in cells),
            str(sum(not trial.conclusive for trial in found)),
            f"{min(effects):.3f} to {max(effects):.3f}",
        ]

    columns = ["Source", *(f"{n:,} {play}" for n in sizes for play in PLAYS)]
    return table([*columns, "Too little data", "Effect"], [line(one.name) for one in sources])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seeds", type=int, nargs=3, default=SEEDS, help=f"logs a cell at {ROWS} rows"
    )
    parser.add_argument("--workers", type=int, default=None)
    options = parser.parse_args()
    counts = {rows: seeds for rows, seeds in zip(ROWS, options.seeds, strict=True) if seeds}
    # No seed serves two sizes, since a short log would be the start of the long one.
    cells = [(n, p, n + k) for n in reversed(counts) for k in range(counts[n]) for p in PLAYS]
    done = run_all(trials, cells, name="logs", options=RunOptions(workers=options.workers))
    by_source = defaultdict(list)
    for trial in (trial for found in done for trial in found):
        by_source[trial.source].append(trial)
    markov, others = ([one for one in SOURCES if one.markov is truth] for truth in (True, False))
    hidden = [t for one in SOURCES if one.hides_velocity for t in by_source[one.name]]
    sizes, seconds = list(counts), sum(trial.seconds for found in done for trial in found)
    write_report(
        "audit-regression",
        "False alarms and power of audit's regression test",
        f"At α = 0.05 and the default floor, {len(markov)} Markov sources were rejected in "
        f"{share([trial for one in markov for trial in by_source[one.name]])}. Where a velocity is "
        f"hidden, 10,000 rows were rejected in {share([t for t in hidden if t.rows == 10_000])}.",
        "Each cell is the logs rejected out of those run, by rows and by play. Expert play reads "
        "the true state and acts at random one time in ten. In the systems that are not from "
        "Gymnasium or POPGym it is a simple feedback rule. A cell of a few logs shows a gross "
        "failure, but cannot bound a rate of 5%. For that, pass `--seeds 100 100 20`.",
        "## Markov sources",
        grid(markov, by_source, sizes),
        "## Sources that are not Markov",
        grid(others, by_source, sizes),
        "## Where the test fails",
        "This source is Markov, so each rejection is a false alarm. Its state moves slowly through "
        "a field that is too rough to learn from so few rows, and seldom comes back to the same "
        "place. The last change then predicts the next, just as a hidden velocity would. It is not "
        "counted above.",
        grid([BEYOND_THE_TEST], by_source, sizes),
        f"support/real_logs.py defines the sources. The run took {seconds:,.0f} s of CPU.",
    )


if __name__ == "__main__":
    main()
