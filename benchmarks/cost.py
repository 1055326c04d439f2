"""`cost` on sepsis, rainy Taxi and the bundled drone, with the default effort.

`python -m benchmarks.cost 10` gives each run an effort of 10, and writes no report.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import gymnasium

from absel_verify import CostResult
from absel_verify.report.wording.cost_text import remedy_name, span
from benchmarks.record import table, time_command, write_report

SEPSIS = Path(__file__).with_name("sepsis.yaml")
RUNS = {
    "sepsis": [SEPSIS],
    "sepsis, 2 frames": [SEPSIS, "--keep", "proj144", "--frames", 2],
    "rainy Taxi": ["benchmarks.cost:rainy_taxi", "--drop", "destination"],
    "hover": ["hover"],
}
COLUMNS = ["Model", "Abstraction", "Optimum", "With memory", "Memoryless", "Believes", "Earns"]


def rainy_taxi() -> gymnasium.Env:
    return gymnasium.make("Taxi-v4", is_rainy=True).unwrapped


def main() -> None:
    effort, rows, times = sys.argv[1] if sys.argv[1:] else 1, [], []
    for name, arguments in RUNS.items():
        timing = time_command("cost", *arguments, "--effort", effort, "--json")
        result = CostResult.from_dict(json.loads(timing.output))
        times.append([name, result.stopped_by, round(timing.cpu_seconds), round(timing.megabytes)])
        for one in result.abstractions:
            learned = one.learned
            remedies = [remedy_name(remedy) for remedy in one.remedies if remedy.recommended]
            ranges = [result.optimal_range, one.with_memory.value_range, one.value_range]
            ranges += [learned and [learned.believes] * 2, learned and [learned.earns] * 2]
            figures = [span(ends, 4) for ends in ranges]
            if learned and learned.earns_status == "unbounded_below":
                figures[-1] = "−∞"
            rows.append([name, one.name, *figures, one.advice, *(remedies or "–")])
    tables = [
        table([*COLUMNS, "Advice", "Remedy"], rows),
        table(["Run", "Stopped by", "CPU seconds", "MB"], times),
    ]
    if sys.argv[1:]:
        print(*tables, sep="\n\n")
        return
    write_report(
        "cost",
        "What abstractions cost",
        "Each model is one run of `cost` with the default effort, timed in CPU seconds. The "
        "learner's data comes from uniform play, and the advice is against a loss of 5%. Sepsis is "
        "the simulator of Oberst and Sontag (2019), and Taxi is Gymnasium's, with no time limit.",
        *tables,
    )


if __name__ == "__main__":
    main()
