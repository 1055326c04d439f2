"""`cost` on sepsis, rainy Taxi and the bundled drone, with the default budget.

`python -m benchmarks.cost 10` gives each run 10 seconds, and writes no report.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import gymnasium

from absel_verify.core.defaults import DEFAULT_SECONDS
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
    return gymnasium.make("Taxi-v4", is_rainy=True)


def main() -> None:
    seconds, rows, times = sys.argv[1] if sys.argv[1:] else DEFAULT_SECONDS, [], []
    for name, arguments in RUNS.items():
        timing = time_command("cost", *arguments, "--timeout", seconds, "--json")
        document = json.loads(timing.output)
        times.append([name, *map(round, (timing.seconds, timing.cpu_seconds, timing.megabytes))])
        for result in document["abstractions"]:
            learned = result["learned"] or {}
            remedies = [remedy_name(one) for one in result["remedies"] if one["recommended"]]
            endless = learned.get("earns_status") == "unbounded_below"
            ranges = [document["optimal_range"], result["with_memory"]["value_range"]]
            ranges += [result["value_range"], [learned.get("believes")] * 2]
            earns = "−∞" if endless else span([learned.get("earns")] * 2, 4)
            figures = [span(ends, 4) for ends in ranges]
            rows.append(
                [name, result["name"], *figures, earns, result["advice"], *(remedies or "–")]
            )
    tables = [
        table([*COLUMNS, "Advice", "Remedy"], rows),
        table(["Run", "Seconds", "CPU seconds", "MB"], times),
    ]
    if sys.argv[1:]:
        print(*tables, sep="\n\n")
        return
    write_report(
        "cost",
        "What abstractions cost",
        f"Each model is one run of `cost` with the default budget of {DEFAULT_SECONDS:g} s. The "
        "learner's data comes from uniform play, and the advice is against a loss of 5%. Sepsis is "
        "the simulator of Oberst and Sontag (2019), and Taxi is Gymnasium's, with no time limit.",
        *tables,
    )


if __name__ == "__main__":
    main()
