"""The options of the commands that make many runs. They fill a `core.parallel.RunOptions`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

_PANEL = "Many runs"
Workers = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="Processes to use; by default one for each core. Results do not depend on it.",
        rich_help_panel=_PANEL,
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Run on this Dask cluster instead.", rich_help_panel=_PANEL
    ),
]
Resume = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Keep finished seeds in this file, and skip those that it already holds.",
        rich_help_panel=_PANEL,
    ),
]
