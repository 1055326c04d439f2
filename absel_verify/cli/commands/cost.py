from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from absel_verify.cli import abstraction_options as choose
from absel_verify.cli import agent_options, log_options, output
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
_Discount = Annotated[float | None, typer.Option(metavar="X", help="The discount, on a log.")]
_Horizon = Annotated[
    int | None, typer.Option(metavar="N", help="The steps of a return, if not a log's time limit.")
]
_Untried = Annotated[
    str | None,
    typer.Option(
        metavar="available|unavailable",
        help="What an action is, in a state where a log never takes it.",
    ),
]


@output.reporting
def command(
    context: typer.Context,
    source: SourceOrLog,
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
    discount: _Discount = None,
    horizon: _Horizon = None,
    untried: _Untried = None,
    action: log_options.Action = None,
    reward: log_options.Reward = None,
    episode: log_options.Role = None,
    step: log_options.Role = None,
    terminated: log_options.Role = None,
    truncated: log_options.Role = None,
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
        subject_named(context),
        abstractions=[*(keep or ()), *({"drop": names} for names in drop or ())],
        leave_one_out=leave_one_out,
        frames=frames,
        labels=labels,
        max_loss=max_loss,
        behaviour=behaviour,
        epsilon=epsilon or 0,
        ignore=tuple(log_options.ignored_columns(ignore)),
        discount=discount,
        horizon=horizon,
        untried=untried,
        columns=log_options.named_columns(context) or None,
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
