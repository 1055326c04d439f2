"""Verdicts on large models, and how closely each command keeps to a short budget.

With `--small` the rings are a tenth of the size, and no report is written.
"""

from __future__ import annotations

import json
import subprocess
import sys

from benchmarks.record import Timing, table, time_command, write_report

SECONDS, MEGABYTES = 15, 500


def decided(*arguments: object) -> list[object]:
    timing = time_command("check", *arguments, "--json")
    [result] = json.loads(timing.output)["abstractions"]
    outcome = f"{result['markov']} ({result['method']})"
    return [_shown("check", *arguments), outcome, *_costs(timing)]


def limited(*arguments: object) -> list[object]:
    timing = time_command(*arguments, "--timeout", SECONDS, "--memory", MEGABYTES)
    return [_shown(*arguments), timing.status, *_costs(timing)]


def _costs(timing: Timing) -> list[object]:
    return [f"{timing.seconds:.1f}", f"{timing.cpu_seconds:.1f}", round(timing.megabytes)]


def _shown(*arguments: object) -> str:
    return f"`{' '.join(map(str, arguments))}`"


def seconds_to_import_networkx() -> float:
    program = (
        "import time; t = time.perf_counter(); import networkx; print(time.perf_counter() - t)"
    )
    runs = (subprocess.check_output([sys.executable, "-c", program]) for _ in range(3))
    return min(map(float, runs))


def on_workers(*arguments: object) -> str:
    one, two = (time_command(*arguments, "--workers", count).seconds for count in (1, 2))
    return (
        f"{_shown(*arguments)} takes {one:.1f} s with one worker and {two:.1f} s with two: "
        f"{one / two:.2f} times as fast."
    )


def main() -> None:
    small = "--small" in sys.argv

    def ring(machines: int) -> tuple[str, ...]:
        return "ring", "--set", f"n={machines // 10 if small else machines}"

    verdicts = [
        decided("inventory", "--keep", "stock", "--verdict-only"),
        decided(*ring(300), "--keep", "sum(up)", "--verdict-only"),
        decided(*ring(1_000), "--keep", "sum(up)", "--verdict-only"),
        decided(*ring(10_000), "--drop", "up_3", "--verdict-only"),
        decided(*ring(10_000), "--drop", "up_3"),
    ]
    budgets = [
        limited("check", *ring(10_000), "--keep", "sum(up)"),
        limited("check", *ring(1_000), "--leave-one-out"),
        limited("check", *ring(5_000), "--keep", "up_0", "--off-policy"),
        limited("classify", *ring(10_000)),
        limited("theorems", *ring(5_000)),
    ]
    sections = (
        "Each row is one run of the whole command in a new process, loading included.",
        table(["Command", "Verdict", "Seconds", "CPU seconds", "MB"], verdicts),
        f"## With --timeout {SECONDS} --memory {MEGABYTES}",
        "The budget covers loading and all analysis. Starting Python and writing the report come "
        "on top of it.",
        table(["Command", "Exit status", "Seconds", "CPU seconds", "MB"], budgets),
        "## Two workers",
        on_workers("check", "ring", "--set", "n=9", "--leave-one-out", "--timeout", 600),
        "## Graph walks",
        f"Importing NetworkX takes {seconds_to_import_networkx():.2f} s, beside {verdicts[0][2]} s "
        "for all of the first command above. That is why verdicts use the two short walks in "
        "`absel_verify/model/graph/walks.py`.",
    )
    if small:
        print(*sections, sep="\n\n")
    else:
        write_report("verdicts", "Verdicts on large models", *sections)


if __name__ == "__main__":
    main()
