from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from absel_verify.cli import output
from absel_verify.cli.abstraction_options import Ignore
from absel_verify.cli.source import (
    Effort,
    Instance,
    MaxLoss,
    Memory,
    Settings,
    Source,
    State,
    Timeout,
    load_source,
)
from absel_verify.core.defaults import DEFAULT_MEGABYTES
from absel_verify.core.results import Result


@output.reporting
def command(
    source: Source,
    policy: Annotated[
        Path, typer.Option(metavar="FILE", help="A CSV table: what the policy reads, then action.")
    ],
    max_loss: MaxLoss = None,
    ignore: Ignore = None,
    keep: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The model's abstraction that the columns belong to."),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What the table's column `label` means.")
    ] = None,
    settings: Settings = None,
    instance: Instance = None,
    state: State = None,
    effort: Effort = None,
    timeout: Timeout = None,
    memory: Memory = DEFAULT_MEGABYTES,
) -> Result:
    """Give the true value and loss of your policy table."""
    from absel_verify.analysis.evaluate import evaluate

    model = load_source(source, settings, instance, state)
    return evaluate(
        model,
        policy,
        max_loss=max_loss,
        effort=effort,
        timeout=timeout,
        memory=memory,
        ignore=ignore or (),
        keep=keep,
        labels=labels,
    )
