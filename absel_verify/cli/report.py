from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from absel_verify.cli import output
from absel_verify.errors import InputError
from absel_verify.report.documents import DAMAGE, MERGED, read_documents
from absel_verify.results import RESULT_FORMAT


def command(
    files: Annotated[
        list[Path], typer.Argument(metavar="RESULT.json...", help="Results saved from --json.")
    ],
    as_json: output.Json = False,
    html: output.Html = None,
    markdown: output.Markdown = None,
    junit: output.Junit = None,
) -> None:
    """Merge saved results into one report, without running anything again."""
    documents = [document for path in files for document in read_documents(path)]
    merged = {"format": RESULT_FORMAT, "kind": MERGED, "results": documents}
    try:
        status = output.write(documents, merged if as_json else None, html, markdown, junit)
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"a result is damaged ({error})", "Save them again.") from None
    raise typer.Exit(status)
