from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from absel_verify.cli import output
from absel_verify.cli.runs import Resume, Scheduler, Workers
from absel_verify.cli.source import SOURCE_HELP, Instance, Settings, State, load_source
from absel_verify.core.errors import InputError
from absel_verify.learners.checks.harness.result import DEFAULT_TIMEOUT, RegressResult


def _option(metavar: str, text: str, panel: str | None = None) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


_of_learner = partial(_option, panel="Your learner")
_of_model = partial(_option, panel="Your model")
_of_baseline = partial(_option, "FILE", panel="Baseline")
_LEARNER_HELP = (
    "module:factory, or one of ucrl2, ucb-ms, posterior-sampling, q-learning, switching, optimal "
    "and random. By default all but the last. ucrl2-kl and ucb-ms-kl have tighter confidence sets."
)


@output.reporting
def command(
    learner: Annotated[str | None, _option("NAME", _LEARNER_HELP)] = None,
    trainer: Annotated[
        str | None,
        _of_learner("MODULE:FUNCTION", "A function of (env, steps, seed) with a loop of its own."),
    ] = None,
    one_hot: Annotated[
        bool,
        typer.Option(
            "--one-hot",
            help="Show a trainer each state as a one-hot vector.",
            rich_help_panel="Your learner",
        ),
    ] = False,
    discount: Annotated[
        float | None,
        _of_learner("GAMMA", "The discount that it claims; else its attribute discount or gamma."),
    ] = None,
    bound: Annotated[
        str | None,
        _of_learner("FORMULA", "Its claimed regret, in S, A, D, T and delta; or ucrl2, or ucb-ms."),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="The tier for each commit. It names what it leaves out.")
    ] = False,
    skip: Annotated[
        list[str] | None, _of_learner("CHECK", "Leave out a check; repeat it, or use *.")
    ] = None,
    also: Annotated[
        list[str] | None,
        _of_learner("CHECK", "Add a check that is run on request: no-maximisation-bias."),
    ] = None,
    steps: Annotated[
        float | None, _option("T", "The length of a run, such as 1e6; else each check's own.")
    ] = None,
    seeds: Annotated[
        int | None, _option("N", "Runs for each problem; else each check's own.")
    ] = None,
    timeout: Annotated[
        float, _of_learner("SECONDS", "Cut a run whose 1,000 steps take longer.")
    ] = DEFAULT_TIMEOUT,
    model: Annotated[str | None, _of_model("SOURCE", SOURCE_HELP)] = None,
    keep: Annotated[
        list[str] | None, _of_model("A,B", "A candidate; repeat it. By default the model's own.")
    ] = None,
    drop: Annotated[list[str] | None, _of_model("C,D", "A candidate that keeps the rest.")] = None,
    history: Annotated[
        int, _of_model("N", "Give UCB-MS also the last 2 to N observations of each candidate.")
    ] = 1,
    diameter: Annotated[
        float | None, _of_model("D", "UCB-MS's bound on the diameter. By default the true one.")
    ] = None,
    guess: Annotated[
        str | None, _of_model("WHAT", "Let UCB-MS guess the diameter, or the diameter-times-size.")
    ] = None,
    doubling: Annotated[
        str | None, _of_model("RULE", "How a guess doubles: patient (the default) or poster.")
    ] = None,
    settings: Settings = None,
    instance: Instance = None,
    state: State = None,
    baseline: Annotated[Path | None, _of_baseline("Fail if regret is higher than here.")] = None,
    save_baseline: Annotated[
        Path | None, _of_baseline("Save today's regrets. A run that fails replaces none.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    resume: Resume = None,
    seed: output.Seed = 0,
) -> RegressResult:
    """Hold learners against theory: ours, or yours as a black box."""
    from absel_verify.learners.checks.regress import regress

    if model is None and (settings or instance or state):
        raise InputError("--set, --instance and --state go with a model", "Add --model SOURCE.")
    if steps is not None and not steps.is_integer():
        raise InputError(f"steps is {steps:g}", "Use a whole number, such as 1e6.")
    return regress(
        learner,
        model=None if model is None else load_source(model, settings, instance, state),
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
        bound=bound,
        quick=quick,
        skip=skip or (),
        also=also or (),
    )
