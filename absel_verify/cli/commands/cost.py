from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from absel_verify.cli import abstraction_options as choose
from absel_verify.cli import agent_options, output
from absel_verify.cli.runs import Scheduler
from absel_verify.cli.source import (
    Effort,
    Instance,
    Memory,
    Settings,
    Source,
    State,
    Timeout,
    constants_from,
    load_source,
)
from absel_verify.core.defaults import DEFAULT_MEGABYTES
from absel_verify.core.results import Result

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
_Epsilon = Annotated[str | None, typer.Option(metavar="P", help="How often that policy explores.")]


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
    epsilon: _Epsilon = None,
    ignore: choose.Ignore = None,
    policies: choose.Policies = None,
    certificates: choose.Certificates = None,
    agent: agent_options.Agent = None,
    vecnormalize: agent_options.VecNormalize = None,
    names: agent_options.Names = None,
    trainer: agent_options.Trainer = None,
    settings: Settings = None,
    instance: Instance = None,
    state: State = None,
    effort: Effort = None,
    timeout: Timeout = None,
    memory: Memory = DEFAULT_MEGABYTES,
    seed: output.Seed = 0,
    workers: choose.Workers = 1,
    scheduler: Scheduler = None,
) -> Result:
    """Bound what abstractions lose, and say whether memory or a feature would win it back."""
    from absel_verify.questions import cost

    return cost(
        source if agent else load_source(source, settings, instance, state),
        abstractions=[*(keep or ()), *({"drop": names} for names in drop or ())],
        leave_one_out=leave_one_out,
        frames=frames,
        labels=labels,
        max_loss=max_loss,
        behaviour=behaviour,
        epsilon=epsilon or 0,
        ignore=ignore or (),
        policies=policies,
        certificates=certificates,
        effort=effort,
        timeout=timeout,
        memory=memory,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
        agent=agent,
        vecnormalize=vecnormalize,
        names=names,
        constants=constants_from(settings) if agent else None,
        instance=instance if agent else None,
        trainer=trainer,
    )
