from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from absel_verify.cli import output
from absel_verify.cli.runs import Resume, Scheduler, Workers
from absel_verify.cli.source import SOURCE_HELP, Instance, Settings, load_source
from absel_verify.core.defaults import DEFAULT_TIMEOUT
from absel_verify.core.errors import InputError
from absel_verify.core.results import UntypedResult

_OWN, _MODEL, _BASELINE = "Your learner", "Your model", "Baseline"


@output.reporting
def command(
    learner: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="module:factory, or one of ucrl2, ucb-ms, posterior-sampling, q-learning, "
            "switching, optimal and random. By default all of these but random.",
        ),
    ] = None,
    trainer: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE:FUNCTION",
            help="A function of (env, steps, seed) that runs its own loop on a Gymnasium "
            "environment.",
            rich_help_panel=_OWN,
        ),
    ] = None,
    one_hot: Annotated[
        bool,
        typer.Option(
            "--one-hot", help="Show a trainer each state as a one-hot vector.", rich_help_panel=_OWN
        ),
    ] = False,
    discount: Annotated[
        float | None,
        typer.Option(
            metavar="GAMMA",
            help="The discount that it claims; else its attribute discount or gamma, or any "
            "from 0.9 to 0.99.",
            rich_help_panel=_OWN,
        ),
    ] = None,
    skip: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CHECK",
            help="Leave out a check that it does not claim to pass; repeat it, or use *.",
            rich_help_panel=_OWN,
        ),
    ] = None,
    also: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CHECK",
            help="Add a check that is run only on request: no-maximisation-bias.",
            rich_help_panel=_OWN,
        ),
    ] = None,
    steps: Annotated[
        float | None,
        typer.Option(metavar="T", help="The length of a run, such as 1e6; else each check's own."),
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(metavar="N", help="Runs for each problem; else each check's own.")
    ] = None,
    timeout: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="Your learner hangs if 1,000 steps take longer."),
    ] = DEFAULT_TIMEOUT,
    model: Annotated[
        str | None, typer.Option(metavar="SOURCE", help=SOURCE_HELP, rich_help_panel=_MODEL)
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B",
            help="A candidate; repeat it for more. By default the model's abstractions.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    drop: Annotated[
        list[str] | None,
        typer.Option(
            metavar="C,D", help="A candidate that keeps all but these.", rich_help_panel=_MODEL
        ),
    ] = None,
    history: Annotated[
        int,
        typer.Option(
            metavar="N",
            help="Give UCB-MS also the last 2 to N observations of each candidate.",
            rich_help_panel=_MODEL,
        ),
    ] = 1,
    diameter: Annotated[
        float | None,
        typer.Option(
            metavar="D",
            help="UCB-MS's bound on the diameter. By default the true one.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    guess: Annotated[
        str | None,
        typer.Option(
            metavar="WHAT",
            help="Let UCB-MS guess the diameter, or the diameter-times-size.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    doubling: Annotated[
        str | None,
        typer.Option(
            metavar="RULE",
            help="How a guess doubles: patient (the default) or poster.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    settings: Settings = None,
    instance: Instance = None,
    baseline: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Fail if regret is higher than here.", rich_help_panel=_BASELINE
        ),
    ] = None,
    save_baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save today's regrets.", rich_help_panel=_BASELINE),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    resume: Resume = None,
    seed: output.Seed = 0,
) -> UntypedResult:
    """Hold learners against theory: ours, or yours as a black box."""
    from absel_verify.learners.checks.regress import regress

    if model is None and (settings or instance):
        raise InputError("--set and --instance go with a model", "Add --model SOURCE.")
    if steps is not None and not steps.is_integer():
        raise InputError(f"steps is {steps:g}", "Use a whole number, such as 1e6.")
    return regress(
        learner,
        model=None if model is None else load_source(model, settings, instance),
        candidates=[*(keep or ()), *({"drop": names} for names in drop or ())],
        history=history,
        diameter=diameter,
        guess=guess,
        doubling=doubling,
        steps=None if steps is None else int(steps),
        seeds=seeds,
        seed=seed,
        timeout=timeout,
        baseline=baseline,
        save_baseline=save_baseline,
        workers=workers,
        scheduler=scheduler,
        resume=resume,
        trainer=trainer,
        one_hot=one_hot,
        discount=discount,
        skip=skip or (),
        also=also or (),
    )
