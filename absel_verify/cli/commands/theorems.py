from __future__ import annotations

from typing import Annotated

import typer

from absel_verify.cli import output
from absel_verify.cli.runs import Workers
from absel_verify.cli.source import (
    SOURCE_HELP,
    Effort,
    Instance,
    Memory,
    Settings,
    State,
    Timeout,
    load_source,
)
from absel_verify.core.defaults import DEFAULT_EXAMPLES, DEFAULT_MEGABYTES
from absel_verify.core.results import Result


@output.reporting
def command(
    source: Annotated[str | None, typer.Argument(metavar="[SOURCE]", help=SOURCE_HELP)] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="A candidate, in place of the model's. Repeat it."),
    ] = None,
    examples: Annotated[
        int, typer.Option(min=1, metavar="N", help="Qualifying cases for each statement.")
    ] = DEFAULT_EXAMPLES,
    workers: Workers = None,
    settings: Settings = None,
    instance: Instance = None,
    state: State = None,
    effort: Effort = None,
    timeout: Timeout = None,
    memory: Memory = DEFAULT_MEGABYTES,
    seed: output.Seed = 0,
) -> Result:
    """Test Theorems 1-6 on random models, or say which of them cover your model's candidates."""
    from absel_verify.paper.theory.suite import theorems

    return theorems(
        None if source is None else load_source(source, settings, instance, state),
        candidates=keep,
        examples=examples,
        workers=workers,
        effort=effort,
        timeout=timeout,
        memory=memory,
        seed=seed,
    )
