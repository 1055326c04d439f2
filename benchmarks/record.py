"""Timing whole commands, and writing a benchmark's page in reports/."""

from __future__ import annotations

import os
import platform
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from absel_verify.core.files import write_text
from absel_verify.version import __version__

REPORTS = Path(__file__).parent.parent / "reports"


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    megabytes: float
    status: int
    output: str


def time_command(*arguments: object) -> Timing:
    """Run `absel-verify` once in a new process."""
    command = [sys.executable, "-m", "absel_verify", *map(str, arguments)]
    # An installed package has its bytecode.
    warm = {name: text for name, text in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL, env=warm)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        cpu_seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
        return Timing(seconds, cpu_seconds, megabytes, process.returncode, output.read())


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def write_report(name: str, title: str, *sections: str) -> None:
    """Write reports/<name>.md, closing with the command and the hardware."""
    arguments = [Path(word).name for word in sys.argv[1:]]  # a path is this machine's alone
    command = shlex.join(["python", "-m", f"benchmarks.{Path(sys.argv[0]).stem}", *arguments])
    footer = (
        f"Made by `{command}` with absel-verify {__version__} and Python "
        f"{platform.python_version()}, on {os.cpu_count()} {platform.machine()} cores."
    )
    text = "\n\n".join([f"# {title}", *sections, footer]) + "\n"
    write_text(REPORTS / f"{name}.md", text)
    print(text)


def write_sections(name: str, title: str, new: Mapping[str, Sequence[str]]) -> None:
    """Renew some sections of a long benchmark's page, by their headings, and keep the others."""
    path = REPORTS / f"{name}.md"
    old = path.read_text(encoding="utf-8").rpartition("\n\nMade by")[0] if path.exists() else ""
    sections = dict(section.split("\n\n", 1) for section in old.split("\n\n## ")[1:])
    sections |= {heading: "\n\n".join(parts) for heading, parts in new.items()}
    write_report(name, title, *(f"## {heading}\n\n{text}" for heading, text in sections.items()))
