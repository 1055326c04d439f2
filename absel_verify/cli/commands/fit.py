from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from absel_verify.cli import output
from absel_verify.cli.log_options import (
    LOG_FORMATS,
    Action,
    Bins,
    Ignore,
    Reward,
    Role,
    ignored_columns,
    named_columns,
)
from absel_verify.core.results import Result


@output.reporting
def command(
    context: typer.Context,
    log: Annotated[Path, typer.Argument(metavar="LOG", help=LOG_FORMATS, show_default=False)],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    bins: Bins = None,
    action: Action = None,
    reward: Reward = None,
    episode: Role = None,
    step: Role = None,
    terminated: Role = None,
    truncated: Role = None,
    ignore: Ignore = None,
) -> Result:
    """Learn a model file from a log, and test it against that log."""
    from absel_verify.logs.fit import fit

    return fit(log, out, bins=bins, columns=named_columns(context), ignore=ignored_columns(ignore))
