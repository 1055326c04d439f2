from __future__ import annotations

from typing import Annotated

import typer

from absel_verify.cli import output
from absel_verify.cli.source import Effort, Instance, Memory, Settings, Source, Timeout, load_source
from absel_verify.core.defaults import DEFAULT_MEGABYTES
from absel_verify.core.results import Result


@output.reporting
def command(
    source: Source,
    keep: Annotated[
        str | None,
        typer.Option(
            metavar="A,B", help="The kept set. By default, all that reach the reward or the end."
        ),
    ] = None,
    settings: Settings = None,
    instance: Instance = None,
    effort: Effort = None,
    timeout: Timeout = None,
    memory: Memory = DEFAULT_MEGABYTES,
    seed: output.Seed = 0,
) -> Result:
    """Say which components are relevant, redundant, empty or constant, and which are noise."""
    from absel_verify.analysis.classify import classify

    model = load_source(source, settings, instance)
    return classify(model, keep, effort=effort, timeout=timeout, memory=memory, seed=seed)
