"""The output options that every reporting command takes, and writing them."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import json
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, NoReturn, TypeVar

import typer

from absel_verify.cli.overwriting import REPORT_OPTIONS
from absel_verify.cli.status_line import erase_progress
from absel_verify.core.files import write_text
from absel_verify.core.results import Document, Outcome, Result
from absel_verify.report.views import page_of

Command = TypeVar("Command", bound=Callable[..., object])

_PANEL = "Output"
Seed = Annotated[int, typer.Option(min=0, help="The seed of everything random.")]


@dataclass(frozen=True)
class OutputOptions:
    as_json: Annotated[
        bool, typer.Option("--json", help="Print only JSON.", rich_help_panel=_PANEL)
    ] = False
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write an HTML page.", rich_help_panel=_PANEL),
    ] = None
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write Markdown.", rich_help_panel=_PANEL)
    ] = None
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.", rich_help_panel=_PANEL)
    ] = None


@dataclass(frozen=True)
class Reported:
    """What a command shows: the results to render, and what `--json` prints."""

    documents: Sequence[Document]
    json_data: Document


def reporting(command: Callable[..., Result | Reported]) -> Callable[..., NoReturn]:
    """`command` with the output options. Its result is shown, written, and sets the status."""

    @functools.wraps(command)
    def with_output(context: typer.Context, **options: object) -> NoReturn:
        wanted = OutputOptions(*(options.pop(field.name) for field in fields(OutputOptions)))  # type: ignore[arg-type]
        # A user's environment or trainer may print, and --json promises nothing but JSON.
        with contextlib.redirect_stdout(sys.stderr if wanted.as_json else sys.stdout):
            found = command(**options, **({"context": context} if "context" in own else {}))
        if not isinstance(found, Reported):
            document = found.to_dict() | {"command": shlex.join(["absel-verify", *context.obj])}
            found = Reported([document], document)
        raise typer.Exit(_write(found, wanted))

    own = inspect.signature(command, eval_str=True).parameters
    every = {
        "context": inspect.Parameter(
            "context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context
        ),
        **own,
        **inspect.signature(OutputOptions, eval_str=True).parameters,
    }
    return taking(with_output, list(every.values()))


def taking(command: Command, options: Sequence[inspect.Parameter]) -> Command:
    """`command`, with the signature from which Typer reads its options."""
    command.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    command.__annotations__ = {option.name: option.annotation for option in options}
    return command


def _write(found: Reported, wanted: OutputOptions) -> int:
    """Print the JSON or else the pages, and write the files. Gives the exit status."""
    pages = [page_of(document) for document in found.documents]
    erase_progress()
    try:
        if wanted.as_json:
            print(json.dumps(found.json_data, indent=1), flush=True)
        else:
            from absel_verify.report.renderers.terminal import print_pages

            print_pages(pages)
    finally:  # the files are due even if a closed pipe cuts the printing short
        for name in REPORT_OPTIONS:
            if path := getattr(wanted, name):
                renderer = importlib.import_module(f"absel_verify.report.renderers.{name}")
                write_text(path, renderer.render(found.documents))
    return Outcome.worst(page.outcome for page in pages).exit_status
