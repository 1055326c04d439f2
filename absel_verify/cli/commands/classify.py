from __future__ import annotations

from typing import Annotated

import typer

from absel_verify.cli import log_options, output
from absel_verify.cli.source import (
    Effort,
    Instance,
    Memory,
    Settings,
    SourceOrLog,
    State,
    Timeout,
    subject_named,
)
from absel_verify.core.defaults import DEFAULT_MEGABYTES
from absel_verify.core.results import Result


@output.reporting
def command(
    context: typer.Context,
    source: SourceOrLog,
    keep: Annotated[
        str | None,
        typer.Option(
            metavar="A,B", help="The kept set. By default, all that reach the reward or the end."
        ),
    ] = None,
    tolerance: log_options.Tolerance = None,
    action: log_options.Action = None,
    reward: log_options.Reward = None,
    episode: log_options.Role = None,
    step: log_options.Role = None,
    terminated: log_options.Role = None,
    truncated: log_options.Role = None,
    ignore: log_options.Ignore = None,
    settings: Settings = None,
    instance: Instance = None,
    state: State = None,
    effort: Effort = None,
    timeout: Timeout = None,
    memory: Memory = DEFAULT_MEGABYTES,
    seed: output.Seed = 0,
) -> Result:
    """Say which components are relevant, redundant, empty or constant, and which are noise."""
    from absel_verify.questions import classify

    return classify(
        subject_named(context),
        keep,
        effort=effort,
        timeout=timeout,
        memory=memory,
        seed=seed,
        tolerance=tolerance,
        columns=log_options.named_columns(context) or None,
        ignore=tuple(log_options.ignored_columns(ignore)),
    )
