"""Whether one seed gives one JSON: beside busy processes, with nothing compiled, and with workers.

`python -m benchmarks.determinism 3` takes only the first three commands.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

from benchmarks.record import table, time_command, write_report

COMMANDS = (
    "cost hover --keep height",
    "check inventory --keep stock --max-loss 1%",
    "suggest inventory",
    "check ring --set n=300 --drop up_3",
    "cost hover",
    "cost ring --set n=40 --drop up_3",
    "check gym:Taxi-v4 --leave-one-out",
    "suggest mars-rover",
)
BUSY_PROCESSES = 4


@contextmanager
def busy_machine() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(BUSY_PROCESSES):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: 0"]))
            stack.callback(process.kill)
        yield


@contextmanager
def cold_cache() -> Iterator[None]:
    with (
        tempfile.TemporaryDirectory() as empty,
        mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty),
    ):
        yield


CONDITIONS = {
    f"{BUSY_PROCESSES} busy processes": (busy_machine, []),
    "Cold Numba cache": (cold_cache, []),
    "2 workers": (nullcontext, ["--workers", 2]),
}


def answer(*arguments: object) -> tuple[dict[str, object], float]:
    timing = time_command(*arguments, "--json")
    return json.loads(timing.output) | {"command": None}, timing.cpu_seconds


def main() -> None:
    rows = []
    for line in COMMANDS[: int(sys.argv[1]) if sys.argv[1:] else None]:
        first, seconds = answer(*line.split())
        rows.append([f"`{line}`", first["stopped_by"], f"{seconds:.1f}"])
        for condition, options in CONDITIONS.values():
            with condition():
                is_same = answer(*line.split(), *options)[0] == first
            rows[-1].append("same" if is_same else "differs")
    write_report(
        "determinism",
        "One seed, one answer",
        "Each command runs once as it is, and once under each condition, in a new process and with "
        "default options. The whole JSON is compared, but for the command line that it records.",
        table(["Command", "Stopped by", "CPU seconds", *CONDITIONS], rows),
    )
    sys.exit(any("differs" in row for row in rows))


if __name__ == "__main__":
    main()
