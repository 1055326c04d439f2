from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from absel_verify.cli import agent_options, log_options, output
from absel_verify.cli.abstraction_options import Frames, Labels, Policies, Workers
from absel_verify.cli.runs import Scheduler
from absel_verify.cli.source import (
    Effort,
    Instance,
    Memory,
    Settings,
    SourceOrLog,
    State,
    Timeout,
    constants_from,
    subject_named,
)
from absel_verify.core.defaults import DEFAULT_MEGABYTES
from absel_verify.core.results import Result


@output.reporting
def command(
    context: typer.Context,
    source: SourceOrLog,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Your own candidate, to compare and refine. Repeat it."),
    ] = None,
    labels: Labels = None,
    frames: Frames = 1,
    labels_out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the coarsest bisimulation here, for --labels."),
    ] = None,
    agent: agent_options.Agent = None,
    vecnormalize: agent_options.VecNormalize = None,
    names: agent_options.Names = None,
    max_loss: Annotated[
        str | None, typer.Option(metavar="X[%]", help="What an agent may lose, 5% by default.")
    ] = None,
    leave_one_out: Annotated[
        bool, typer.Option("--leave-one-out", help="Also rank an agent's sensors singly.")
    ] = False,
    policies: Policies = None,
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
    workers: Workers = 1,
    scheduler: Scheduler = None,
) -> Result:
    """Find the smallest abstractions that lose nothing or are Markov, and size against value."""
    from absel_verify.questions import suggest

    return suggest(
        subject_named(context),
        abstractions=keep,
        effort=effort,
        timeout=timeout,
        memory=memory,
        seed=seed,
        labels=labels,
        frames=frames,
        workers=workers,
        scheduler=scheduler,
        agent=agent,
        vecnormalize=vecnormalize,
        names=names,
        constants=constants_from(settings) if agent else None,
        instance=instance if agent else None,
        max_loss=max_loss,
        leave_one_out=leave_one_out,
        policies=policies,
        labels_out=labels_out,
        tolerance=tolerance,
        columns=log_options.named_columns(context) or None,
        ignore=tuple(log_options.ignored_columns(ignore)),
    )
