from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from absel_verify.cli import agent_options, output
from absel_verify.cli.log_options import PolicyFunction
from absel_verify.cli.source import Instance, Settings, Source, constants_from
from absel_verify.cli.status_line import erase_progress
from absel_verify.core.defaults import DEFAULT_STEPS


def command(
    source: Source,
    out: Annotated[
        Path, typer.Option(metavar="LOG", help="The file to write: .csv, .tsv or .parquet.")
    ],
    steps: Annotated[int, typer.Option(min=1, help="How many rows.")] = DEFAULT_STEPS,
    policy: PolicyFunction = None,
    agent: agent_options.Agent = None,
    vecnormalize: agent_options.VecNormalize = None,
    names: agent_options.Names = None,
    action_noise: Annotated[
        float,
        typer.Option(metavar="X", help="Make the policy explore: 0.3 suits an audit. At most 1."),
    ] = 0.0,
    seed: output.Seed = 0,
    settings: Settings = None,
    instance: Instance = None,
) -> None:
    """Write a log of a model or an environment under random actions or your policy."""
    from absel_verify.logs.data.writers import check_suffix, write_log
    from absel_verify.logs.simulate import simulate
    from absel_verify.report.wording.phrases import count

    check_suffix(out)
    log = simulate(
        source,
        steps,
        seed=seed,
        constants=constants_from(settings),
        instance=instance,
        policy=policy,
        agent=agent,
        vecnormalize=vecnormalize,
        names=names,
        action_noise=action_noise,
    )
    write_log(log, out)
    erase_progress()
    episodes = count(int(log["episode"].iloc[-1]) + 1, "episode")
    print(f"Wrote {count(steps, 'step')} in {episodes} to {out}, with seed {seed}.")
