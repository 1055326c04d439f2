from __future__ import annotations

from typing import Annotated

import typer

from absel_verify.cli import agent_options, output
from absel_verify.cli.log_options import (
    LOG_FORMATS,
    Action,
    Ignore,
    PolicyFunction,
    Reward,
    Role,
    ignored_columns,
    named_columns,
)
from absel_verify.cli.runs import Scheduler
from absel_verify.cli.source import Instance, Settings, constants_from
from absel_verify.core.defaults import DEFAULT_ALPHA, DEFAULT_DEPTH, DEFAULT_FLOOR, DEFAULT_STEPS
from absel_verify.core.results import Result


@output.reporting
def command(
    context: typer.Context,
    source: Annotated[
        str,
        typer.Argument(
            metavar="LOG",
            help=f"{LOG_FORMATS} Or a simulator: gym:ID, module:factory or a model.",
            show_default=False,
        ),
    ],
    keep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B",
            help="An abstraction: features, patterns or expressions. Repeat it for more.",
        ),
    ] = None,
    drop: Annotated[
        list[str] | None,
        typer.Option(metavar="C,D", help="An abstraction that keeps every feature but these."),
    ] = None,
    leave_one_out: Annotated[
        bool, typer.Option("--leave-one-out", help="Drop each feature in turn.")
    ] = False,
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE:FUNCTION",
            help="An abstraction: a function from an array of rows × features to rows × d.",
        ),
    ] = None,
    frames: Annotated[
        int,
        typer.Option(metavar="K", help="Stack K frames of each abstraction, with their actions."),
    ] = 1,
    find_frames: Annotated[
        bool,
        typer.Option("--find-frames", help="Find the fewest frames that pass, up to --depth."),
    ] = False,
    alpha: Annotated[
        float, typer.Option(help="The chance of any false alarm that is accepted.")
    ] = DEFAULT_ALPHA,
    depth: Annotated[
        int, typer.Option(help="How many earlier steps to try together.")
    ] = DEFAULT_DEPTH,
    floor: Annotated[
        float,
        typer.Option(help="On real values, the share of variance that history has to explain."),
    ] = DEFAULT_FLOOR,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="X", help="Pass an effect up to X, and rule out larger ones."),
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(min=1, help=f"How long to run a simulator; {DEFAULT_STEPS:,} unless told."),
    ] = None,
    policy: PolicyFunction = None,
    agent: agent_options.Agent = None,
    vecnormalize: agent_options.VecNormalize = None,
    names: agent_options.Names = None,
    action: Action = None,
    reward: Reward = None,
    episode: Role = None,
    step: Role = None,
    terminated: Role = None,
    truncated: Role = None,
    ignore: Ignore = None,
    settings: Settings = None,
    instance: Instance = None,
    seed: output.Seed = 0,
    workers: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Processes that share the abstractions, in place of two threads.",
            rich_help_panel="Many runs",
        ),
    ] = None,
    scheduler: Scheduler = None,
) -> Result:
    """Test abstractions on a log or a simulator. It can reject them, but not prove them."""
    from absel_verify.logs.audit import audit

    return audit(
        source,
        abstractions=[*(keep or ()), *({"drop": names} for names in drop or ())],
        leave_one_out=leave_one_out,
        alpha=alpha,
        depth=depth,
        tolerance=tolerance,
        columns=named_columns(context),
        ignore=ignored_columns(ignore),
        steps=steps,
        constants=constants_from(settings),
        instance=instance,
        seed=seed,
        floor=floor,
        encoder=encoder,
        policy=policy,
        agent=agent,
        vecnormalize=vecnormalize,
        names=names,
        frames=frames,
        find_frames=find_frames,
        workers=workers,
        scheduler=scheduler,
    )
