"""How long certificates take to recheck, in Python and through Coq."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from benchmarks.record import table, time_command, write_report

CASES = (
    ("inventory", "--keep stock", True),
    ("reversed-controls", "--keep position", True),
    ("gym:Taxi-v4", "--drop destination", True),
    ("mars-rover --set ditches=30", "--keep row,col,ditch_0", False),
    ("ring --set n=1000", "--drop up_3", False),
)


def row(source: str, abstraction: str, in_coq: bool) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        options = [*abstraction.split(), "--verdict-only", "--certificates", folder, "--json"]
        [result] = json.loads(time_command("check", *source.split(), *options).output)[
            "abstractions"
        ]
        path, cells = Path(result["certificate"]), []
        for flags in ([], ["--coq"])[: 1 + in_coq]:
            timing = time_command("recheck", *source.split(), path, *flags, "--json")
            cells.append(f"{json.loads(timing.output)['status']}, {timing.seconds:.1f} s")
        size = f"{path.stat().st_size / 1000:,.1f}"
    return [f"`{source} {abstraction}`", result["markov"], size, *[*cells, "too large"][:2]]


def main() -> None:
    write_report(
        "certificates",
        "Rechecking certificates",
        table(["Abstraction", "Verdict", "kB", "Python", "Coq"], [row(*case) for case in CASES]),
        "Each is the whole `recheck` command. Coq's time includes building the checker.",
    )


if __name__ == "__main__":
    main()
