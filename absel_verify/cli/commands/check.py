from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from absel_verify.cli import output
from absel_verify.cli.abstraction_options import (
    Certificates,
    Drop,
    Frames,
    Ignore,
    Keep,
    Labels,
    LeaveOneOut,
    Policies,
    Workers,
)
from absel_verify.cli.runs import Scheduler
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
from absel_verify.core.defaults import DEFAULT_EPSILON, DEFAULT_MEGABYTES
from absel_verify.core.results import Result


@output.reporting
def command(
    source: Source,
    keep: Keep = None,
    drop: Drop = None,
    leave_one_out: LeaveOneOut = False,
    labels: Labels = None,
    frames: Frames = 1,
    max_loss: MaxLoss = None,
    verdict_only: Annotated[
        bool, typer.Option("--verdict-only", help="Leave out values and refinements.")
    ] = False,
    off_policy: Annotated[
        bool, typer.Option("--off-policy", help="Say which abstraction's data may update which.")
    ] = False,
    behaviour: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A policy table: also give its data's exact bias."),
    ] = None,
    ignore: Ignore = None,
    epsilon: Annotated[
        str, typer.Option(metavar="P", help="How often that policy explores.")
    ] = str(DEFAULT_EPSILON),
    certificates: Certificates = None,
    policies: Policies = None,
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
    """Prove or refute abstractions, and say what each costs. By default, the model's own."""
    from absel_verify.analysis.check import check

    model = load_source(source, settings, instance, state)
    return check(
        model,
        abstractions=[*(keep or ()), *({"drop": names} for names in drop or ())],
        leave_one_out=leave_one_out,
        max_loss=max_loss,
        verdict_only=verdict_only,
        off_policy=off_policy,
        behaviour=behaviour,
        epsilon=epsilon,
        certificates=certificates,
        effort=effort,
        timeout=timeout,
        memory=memory,
        seed=seed,
        frames=frames,
        labels=labels,
        policies=policies,
        ignore=ignore or (),
        workers=workers,
        scheduler=scheduler,
    )
