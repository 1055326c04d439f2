"""The `absel-verify` command. Each subcommand is a module with a function `command`.

Those modules import their work inside that function, so that start-up stays fast.
"""

from __future__ import annotations

import atexit
import functools
import gc
import importlib
import io
import math
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from absel_verify.cli.failures import reporting_failures
from absel_verify.cli.overwriting import guarding
from absel_verify.cli.status_line import showing_progress
from absel_verify.core.budget import limited
from absel_verify.version import __version__

# The commands by the job that they serve, as --help shows them.
JOBS = {
    "I have a model": ("check", "cost", "suggest", "classify", "evaluate", "recheck", "theorems"),
    "I have a simulator, a log or an encoder": ("audit", "simulate", "fit"),
    "I have a learner": ("regress", "reproduce"),
    "Saved results": ("report",),
}

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"absel-verify {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Is a state abstraction still Markov, and what does it cost?

    \b
    With a model:      absel-verify cost inventory --keep stock
    With a simulator:  absel-verify audit gym:CartPole-v1 --steps 5000
    With a learner:    absel-verify regress --learner q-learning

    \b
    Exit status: 0 all held, 1 something failed, 2 bad input,
    3 something stayed undecided, 4 a bug in absel-verify.
    """


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """What holds for every command: no lost file, one budget, and an honest exit status."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        has_budget = "memory" in options
        limits = (options["timeout"], options["memory"]) if has_budget else (math.inf, math.inf)
        with reporting_failures(), showing_progress(), guarding(options), limited(*limits):
            command(**options)

    return run


for _job, _names in JOBS.items():
    for _name in _names:
        _module = importlib.import_module(f"{__name__}.commands.{_name}")
        app.command(_name, rich_help_panel=_job)(_guarded(_module.command))


def main(arguments: list[str] | None = None) -> None:
    """Run the command line and exit with its status."""
    if arguments is None:
        arguments = sys.argv[1:]
        atexit.register(gc.freeze)  # the process is ours, and a last collection only takes time
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal can show ✓
    app(arguments, prog_name="absel-verify", obj=arguments)
