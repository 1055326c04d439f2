from __future__ import annotations

from typing import Annotated

import typer

from absel_verify.cli import output
from absel_verify.cli.runs import Resume, Scheduler, Workers
from absel_verify.paper.experiments.result import ReproduceResult


@output.reporting
def command(
    experiment: Annotated[
        str,
        typer.Argument(
            metavar="EXPERIMENT",
            help="bandits (Figures 3 and 4), rover (Figure 6, Table 7), rover-extended (Figure 8, "
            "Table 10), rover-readings (Table 10 again), ads (section 5.2.1), rover-always (8.1), "
            "non-markov (8.2) or extensions (8.3).",
            show_default=False,
        ),
    ],
    runs: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="By default the paper's: 10,000 for bandits, else 200."
        ),
    ] = None,
    seed: output.Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    resume: Resume = None,
) -> ReproduceResult:
    """Run an experiment of van Seijen, Whiteson and Kester, and show ours beside the paper's."""
    from absel_verify.paper.experiments.reproduce import reproduce

    return reproduce(
        experiment, runs=runs, seed=seed, workers=workers, scheduler=scheduler, resume=resume
    )
