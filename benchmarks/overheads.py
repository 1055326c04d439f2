"""What a command pays beside its work: starting, compiling, and sharing runs among processes."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import time
from collections import Counter

from benchmarks.determinism import cold_cache
from benchmarks.record import table, time_command, write_report

START = ("-m", "absel_verify", "check", "figure-1")
FIRST_RUNS = ("hover --keep height", "inventory --keep stock", "ring --set n=12 --drop up_3")
SHARED = ("reproduce rover --runs 100", "select planar-navigation --seeds 10 --no-baselines")


def python(*arguments: str) -> tuple[float, str]:
    """The seconds of a new process, and its standard error."""
    warm = {name: text for name, text in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=warm)
    return time.perf_counter() - began, done.stderr


def start_up() -> list[str]:
    pairs = [(python(*START)[0], python("-c", "import numpy")[0]) for _ in range(7)]
    ours, numpys = map(min, zip(*pairs, strict=True))
    imports = Counter[str]()
    for own, package in re.findall(
        r"(\d+) \| +\d+ \| +(\w+)", python("-X", "importtime", *START)[1]
    ):
        imports[package] += int(own)
    return [
        "## Starting",
        f"`check figure-1` takes {ours:.2f} s from the shell, which is {ours / numpys:.1f} times "
        '`python -c "import numpy"`. The target is 4. Each is the least of seven runs. Nearly all '
        "of it is importing. Typer loads pydantic, and SciPy loads most of NumPy's submodules.",
        table(
            ["Package", "Share of the imports' time"],
            [[name, f"{own / imports.total():.0%}"] for name, own in imports.most_common(7)],
        ),
    ]


def first_run(line: str) -> list[str]:
    with cold_cache():
        first, second = (time_command("cost", *line.split()).cpu_seconds for _ in range(2))
    return [f"`cost {line}`", f"{first:.1f}", f"{second:.1f}", f"{first - second:.1f}"]


def shared(line: str) -> list[str]:
    one, two = (
        min(time_command(*line.split(), "--workers", workers).seconds for _ in range(2))
        for workers in (1, 2)
    )
    return [f"`{line}`", f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}"]


def main() -> None:
    write_report(
        "overheads",
        "Starting, compiling and sharing",
        *start_up(),
        "## The first run after installing",
        "The first run has an empty Numba cache. The target is at most 10 CPU seconds more.",
        table(["Command", "First, s", "Second, s", "More"], map(first_run, FIRST_RUNS)),
        "## Two workers",
        "Each is the least time of two whole commands, on an idle machine. The target is 1.7. Each "
        "worker first imports the libraries and loads the compiled code, which short runs feel.",
        table(["Command", "One worker, s", "Two, s", "Gain"], map(shared, SHARED)),
    )


if __name__ == "__main__":
    main()
