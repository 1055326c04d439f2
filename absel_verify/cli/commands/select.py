from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from absel_verify.cli import abstraction_options as choose
from absel_verify.cli import output
from absel_verify.cli.runs import Resume, Scheduler, Workers
from absel_verify.cli.source import Instance, Settings, Source, constants_from
from absel_verify.core.results import Result

_Encoders = Annotated[
    list[str] | None,
    typer.Option(
        metavar="MODULE:FUNCTION",
        help="A candidate: a function from an array of rows × features to rows × d. Repeat it.",
    ),
]
_Tiles = Annotated[int, typer.Option(min=2, metavar="N", help="Cut a real value into so many.")]
_Names = Annotated[
    str | None, typer.Option(metavar="A,B|FILE", help="Name the entries of an observation.")
]
_Method = Annotated[str, typer.Option(metavar="switching|ucb-ms", help="What picks who acts.")]
_Steps = Annotated[
    float | None,
    typer.Option(
        metavar="N",
        help="Steps for each seed. By default 2e5, and 1e6 if that leaves a doubt; "
        "on a model, 1e6 and 1e7.",
    ),
]
_Seeds = Annotated[int, typer.Option(min=1, metavar="N", help="Runs; a choice needs 3 or more.")]
_Tolerance = Annotated[
    str | None,
    typer.Option(metavar="X[%]", help="Returns this close count as the same; by default about 5%."),
]
_NoBaselines = Annotated[
    bool, typer.Option("--no-baselines", help="Do not train each candidate alone as well.")
]
_Policies = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Write what each candidate learned here.")
]


@output.reporting
def command(
    source: Source,
    keep: choose.Keep = None,
    drop: choose.Drop = None,
    leave_one_out: choose.LeaveOneOut = False,
    labels: choose.Labels = None,
    encoder: _Encoders = None,
    frames: choose.Frames = 1,
    tiles: _Tiles = 10,
    names: _Names = None,
    method: _Method = "switching",
    steps: _Steps = None,
    seeds: _Seeds = 5,
    tolerance: _Tolerance = None,
    no_baselines: _NoBaselines = False,
    policies: _Policies = None,
    settings: Settings = None,
    instance: Instance = None,
    seed: output.Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    resume: Resume = None,
) -> Result:
    """Learn on several abstractions at once, and choose the smallest of those that earn most."""
    from absel_verify.live.selection.command import select

    return select(
        source,
        abstractions=[*(keep or ()), *({"drop": dropped} for dropped in drop or ())],
        leave_one_out=leave_one_out,
        labels=labels,
        encoder=encoder or (),
        frames=frames,
        tiles=tiles,
        names=names,
        method=method,
        steps=steps,
        seeds=seeds,
        tolerance=tolerance,
        baselines=not no_baselines,
        policies=policies,
        constants=constants_from(settings),
        instance=instance,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
        resume=resume,
    )
