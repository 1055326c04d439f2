from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from absel_verify.cli import abstraction_options as choose
from absel_verify.cli import output
from absel_verify.cli.runs import Scheduler
from absel_verify.cli.source import Instance, Memory, Settings, Source, load_source
from absel_verify.core.defaults import DEFAULT_MEGABYTES, DEFAULT_SECONDS
from absel_verify.core.results import UntypedResult

_Limit = Annotated[
    str | None,
    typer.Option(
        metavar="X[%]",
        help="The loss that the advice is against, 5% by default. "
        "If given, the exit status follows the memoryless loss.",
    ),
]
_Behaviour = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The policy behind the learner's data, if not uniform play."),
]
_Epsilon = Annotated[str, typer.Option(metavar="P", help="How often that policy explores.")]
_Timeout = Annotated[
    float, typer.Option(min=0, metavar="SECONDS", help="Narrow the ranges for at most this long.")
]


@output.reporting
def command(
    source: Source,
    keep: choose.Keep = None,
    drop: choose.Drop = None,
    leave_one_out: choose.LeaveOneOut = False,
    labels: choose.Labels = None,
    frames: choose.Frames = 1,
    max_loss: _Limit = None,
    behaviour: _Behaviour = None,
    epsilon: _Epsilon = "0",
    ignore: choose.Ignore = None,
    policies: choose.Policies = None,
    settings: Settings = None,
    instance: Instance = None,
    timeout: _Timeout = DEFAULT_SECONDS,
    memory: Memory = DEFAULT_MEGABYTES,
    seed: output.Seed = 0,
    workers: choose.Workers = 1,
    scheduler: Scheduler = None,
) -> UntypedResult:
    """Bound what abstractions lose, and say whether memory or a feature would win it back."""
    from absel_verify.analysis.cost.command import cost

    return cost(
        load_source(source, settings, instance),
        abstractions=[*(keep or ()), *({"drop": names} for names in drop or ())],
        leave_one_out=leave_one_out,
        frames=frames,
        labels=labels,
        max_loss=max_loss,
        behaviour=behaviour,
        epsilon=epsilon,
        ignore=ignore or (),
        policies=policies,
        timeout=timeout,
        memory=memory,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
    )
