from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from absel_verify.cli import output


@output.reporting
def command(
    files: Annotated[
        list[Path], typer.Argument(metavar="RESULT.json...", help="Results saved from --json.")
    ],
) -> output.Reported:
    """Merge saved results into one report, without running anything again."""
    from absel_verify.report.saved import merged, read_documents

    documents = [document for path in files for document in read_documents(path)]
    return output.Reported(documents, merged(documents))
