"""The output options that every reporting command takes, and writing them."""

from __future__ import annotations

import importlib
import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from absel_verify.cli.status_line import erase_progress
from absel_verify.files import write_text
from absel_verify.report.page import exit_status
from absel_verify.report.views import page_of
from absel_verify.results import Document, Result

_PANEL = "Output"
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.", rich_help_panel=_PANEL)]
Html = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write an HTML page.", rich_help_panel=_PANEL)
]
Markdown = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write Markdown.", rich_help_panel=_PANEL)
]
Junit = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.", rich_help_panel=_PANEL)
]
Seed = Annotated[int, typer.Option(min=0, help="The seed of everything random.")]


def finish(
    context: typer.Context,
    result: Result,
    as_json: bool,
    html: Path | None,
    markdown: Path | None,
    junit: Path | None,
) -> NoReturn:
    """Show `result`, write the files that were asked for, and exit with its status."""
    document = result.to_dict() | {"command": shlex.join(["absel-verify", *context.obj])}
    raise typer.Exit(write([document], document if as_json else None, html, markdown, junit))


def write(
    documents: Sequence[Document],
    json_data: Document | None,
    html: Path | None,
    markdown: Path | None,
    junit: Path | None,
) -> int:
    """Print `json_data`, or else the pages, and write the files. Gives the exit status."""
    pages = [page_of(document) for document in documents]
    erase_progress()
    try:
        if json_data:
            print(json.dumps(json_data, indent=1))
        else:
            from absel_verify.report.terminal import print_pages

            print_pages(pages)
    finally:  # the files are due even if a closed pipe cuts the printing short
        for path, name in ((html, "html"), (markdown, "markdown"), (junit, "junit")):
            if path:
                renderer = importlib.import_module(f"absel_verify.report.{name}")
                write_text(path, renderer.render(documents))
    return exit_status([case for page in pages for case in page.cases])
