"""The `absel-verify` command. Each subcommand is a module with a function `command`.

Those modules import their work inside that function, so that start-up stays fast.
"""

from __future__ import annotations

import importlib
import io
import sys
from typing import Annotated

import typer

from absel_verify.cli.status_line import showing_progress
from absel_verify.errors import InputError
from absel_verify.version import __version__

COMMANDS = (
    "check",
    "classify",
    "suggest",
    "evaluate",
    "recheck",
    "theorems",
    "simulate",
    "audit",
    "fit",
    "regress",
    "reproduce",
    "report",
)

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

    Exit status: 0 all held, 1 something failed, 2 bad input, 3 something stayed undecided.
    """


for _name in COMMANDS:
    app.command(_name)(importlib.import_module(f"{__name__}.{_name}").command)


def main(arguments: list[str] | None = None) -> None:
    """Run the command line and exit with its status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal can show ✓
    try:
        with showing_progress():
            app(arguments, prog_name="absel-verify", obj=arguments)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
