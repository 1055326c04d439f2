"""The `absel-verify` command. Each subcommand is a module with a function `command`.

Those modules import their work inside that function, so that start-up stays fast.
"""

from __future__ import annotations

import atexit
import functools
import gc
import importlib
import inspect
import io
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from absel_verify.cli.failures import reporting_failures
from absel_verify.cli.output import taking
from absel_verify.cli.overwriting import guarding
from absel_verify.cli.status_line import showing_progress
from absel_verify.core.budget import limited
from absel_verify.version import __version__

# The commands by the job that they serve, as --help shows them.
JOBS = {
    "I have a model, a trained agent or a log": ("cost", "suggest"),
    "I have a model": ("check", "classify", "evaluate", "recheck", "theorems"),
    "I have a simulator": ("select", "simulate"),
    "I have a log or a simulator": ("audit", "fit"),
    "I have a learner": ("regress", "reproduce"),
    "Saved results": ("report",),
}
COMMANDS = {name: job for job, names in JOBS.items() for name in names}

_FORCE = inspect.Parameter(
    "force",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[
        bool,
        typer.Option("--force", help="Let an output replace a file.", rich_help_panel="Output"),
    ],
)


class _PlainFlags:
    """Typer would show a flag as if it took a value, as in `--json <bool>`."""

    def get_params(self, context: typer.Context) -> list[TyperOption]:
        parameters = super().get_params(context)  # type: ignore[misc]
        for parameter in parameters:
            if isinstance(parameter, TyperOption) and parameter.is_flag:
                parameter.metavar = ""
        return parameters


class _Group(_PlainFlags, TyperGroup): ...  # type: ignore[misc]


class _Command(_PlainFlags, TyperCommand): ...  # type: ignore[misc]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"absel-verify {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Is a state abstraction still Markov, and what does it cost?

    \b
    A model:          absel-verify cost inventory --keep stock
    A trained agent:  absel-verify cost gym:ID --agent agent.zip --drop c
    A simulator:      absel-verify audit gym:CartPole-v1 --keep position,angle
    A log:            absel-verify suggest log.csv
    A learner:        absel-verify regress --learner q-learning --quick

    \b
    Exit status: 0 all held, 1 something failed, 2 bad input,
    3 something stayed undecided, 4 a bug in absel-verify.
    """


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """What holds for every command: no lost file, one budget, and an honest exit status."""

    @functools.wraps(command)
    def run(force: bool, **options: Any) -> None:
        with reporting_failures(), showing_progress(), guarding(options, force=force):
            if "memory" not in options:
                return command(**options)
            with limited(options["timeout"], options["memory"], options.get("effort")):
                return command(**options)

    return taking(run, [*inspect.signature(command, eval_str=True).parameters.values(), _FORCE])


def application(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        cls=_Group, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
    )
    app.callback()(_options)
    for name in commands:
        command = _guarded(importlib.import_module(f"{__name__}.commands.{name}").command)
        app.command(name, cls=_Command, rich_help_panel=COMMANDS[name])(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run the command line and exit with its status."""
    if arguments is None:
        arguments = sys.argv[1:]
        # The process is ours. Collections while importing, and a last one, only take time.
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal can show ✓
    # Reading the options of the other commands would only slow the start.
    app = application([name for name in arguments[:1] if name in COMMANDS] or COMMANDS)
    app(arguments, prog_name="absel-verify", obj=arguments)
