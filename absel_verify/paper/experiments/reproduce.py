"""Running an experiment, and setting what it measures beside the paper."""

from __future__ import annotations

import math
from dataclasses import asdict
from functools import partial

import numpy as np

from absel_verify.core.errors import InputError, near_name
from absel_verify.core.files import PathLike
from absel_verify.core.parallel import RunOptions, run_seeds, seeds_from
from absel_verify.learners.switching import SwitchingLearner
from absel_verify.learners.switching.scheme import require_whole
from absel_verify.paper.experiments.bandits import BANDITS
from absel_verify.paper.experiments.conjectures import ADS, NON_MARKOV, ROVER_ALWAYS
from absel_verify.paper.experiments.definition import (
    TOLERANCE,
    ComparedMethod,
    Estimate,
    Experiment,
    Measured,
    Plot,
    agreeing,
)
from absel_verify.paper.experiments.extensions import EXTENSIONS
from absel_verify.paper.experiments.result import (
    Curves,
    ReproduceResult,
    RewardCurve,
    Row,
    RowStatus,
)
from absel_verify.paper.experiments.rover import EXTENDED_ROVER, READINGS, ROVER

EXPERIMENTS = {
    one.name: one
    for one in (BANDITS, ROVER, EXTENDED_ROVER, READINGS, ADS, ROVER_ALWAYS, NON_MARKOV, EXTENSIONS)
}
MAX_RUNS = 100_000
_USUAL_RUNS = 200
_ROW_STATUS: dict[str, RowStatus] = {
    "passed": "reproduced",
    "failed": "not_reproduced",
    "vacuous": "undecided",
}


def reproduce(
    experiment: str,
    *,
    runs: int | None = None,
    seed: int = 0,
    workers: int | None = 1,
    scheduler: str | None = None,
    resume: PathLike | None = None,
) -> ReproduceResult:
    """Run an experiment of docs/switching.md, by default as often as the paper did, or 200 times.

    Args:
        experiment: The experiment's name.
        runs: How many runs to average.
        seed: The seed of all runs.
        workers: The number of processes; None is one for each core.
        scheduler: The address of a Dask scheduler.
        resume: A file that keeps finished runs.

    Returns:
        Our rows and curves, beside the paper's.

    Raises:
        InputError: If there is no such experiment, or `runs` is out of range.

    Example:
        >>> reproduce("bandits", runs=1).runs
        1
    """
    if experiment not in EXPERIMENTS:
        raise InputError(
            f"there is no experiment '{experiment}'", near_name(experiment, EXPERIMENTS)
        )
    chosen = EXPERIMENTS[experiment]
    runs = (chosen.paper_runs or _USUAL_RUNS) if runs is None else runs
    require_whole("runs", runs, least=1)
    require_whole("seed", seed, least=0)
    if runs > MAX_RUNS:
        raise InputError(f"{runs:,} runs are over the limit of {MAX_RUNS:,}", "Ask for fewer.")
    measured = _measure(chosen, runs, seed, RunOptions(workers, scheduler, resume))
    return ReproduceResult(
        experiment=chosen.name,
        title=chosen.title,
        runs=runs,
        paper_runs=chosen.paper_runs,
        seed=seed,
        tolerance=TOLERANCE,
        rows=tuple(row for one in measured.values() for row in _rows(one, runs)),
        checks=tuple(chosen.claims(measured, runs)),
        assumptions=chosen.assumptions,
        figures=tuple(_curves(plot, measured) for plot in chosen.plots),
    )


def _methods(experiment: Experiment) -> list[tuple[Plot, ComparedMethod]]:
    return [(plot, method) for plot in experiment.plots for method in plot.methods]


def _run_batch(name: str, runs: int, seed: int) -> dict[str, np.ndarray]:
    """For each method, sums and sums of squares: of its curve, its mean so far, and its beliefs."""
    methods, sums = _methods(EXPERIMENTS[name]), {}
    seeds = seeds_from(seed, runs * len(methods))
    for k, (plot, method) in enumerate(methods):
        points = []
        for own_seed in seeds[k :: len(methods)]:
            model, selection = method.set_up(own_seed)
            learner = method.learner(model, method.scheme, selection, own_seed)
            curve = learner.train(plot.episodes, plot.max_steps, plot.window).returns
            beliefs = {}
            if plot.start and isinstance(learner, SwitchingLearner):
                beliefs = learner.switch_values(plot.start)
            so_far = np.cumsum(curve) / np.arange(1, len(curve) + 1)
            points.append([*curve, *so_far, *beliefs.values()])
        sums[method.name] = np.array([np.sum(points, axis=0), np.square(points).sum(axis=0)])
    return sums


def _measure(
    experiment: Experiment, runs: int, seed: int, options: RunOptions
) -> dict[str, Measured]:
    whole, rest = divmod(runs, experiment.batch)
    seeds, methods = seeds_from(seed, whole + 1), _methods(experiment)
    inputs = {
        method.name: [plot.episodes, plot.max_steps, plot.window, asdict(method.scheme)]
        for plot, method in methods
    }
    batches = []
    for size, own_seeds in ((experiment.batch, seeds[:whole]), (rest, seeds[whole:])):
        if size and own_seeds:
            name = experiment.name + (f", {size} runs a seed" if size > 1 else "")
            work = partial(_run_batch, experiment.name, size)
            batches += run_seeds(work, own_seeds, name=name, inputs=inputs, options=options)
    measured = {}
    for plot, method in methods:
        means, squares = np.sum([batch[method.name] for batch in batches], axis=0) / runs
        errors = np.sqrt(np.maximum(squares - means**2, 0) / (runs - 1 or math.nan))
        points, count = (
            tuple(map(Estimate, means.tolist(), errors.tolist())),
            plot.episodes // plot.window,
        )
        names = [one.name for one in method.set_up(seed)[1].candidates] if plot.start else []
        beliefs = dict(zip(names, points[2 * count :], strict=True))
        measured[method.name] = Measured(
            method, plot, points[:count], points[count : 2 * count], beliefs
        )
    return measured


def _rows(measured: Measured, runs: int) -> list[Row]:
    method, plot, ours = measured.method, measured.plot, measured.overall
    row = partial(Row, source=plot.table or plot.name, parameters=method.parameters)
    if plot.table is None or (paper := method.paper) is None:
        points = {f"{method.name}, {plot.unit} {k}": measured.at(k) for k in plot.read_at}
        return [row(method=n, **at._asdict()) for n, at in (points or {method.name: ours}).items()]
    status = _ROW_STATUS[agreeing(ours, paper, runs)]
    gap, beside = ours.gap_to(paper), partial(row, paper=paper.mean, paper_stderr=paper.stderr)
    return [beside(method=method.name, **ours._asdict(), gap=gap, status=status)]


def _curves(plot: Plot, measured: dict[str, Measured]) -> Curves:
    points = {one.name: zip(*measured[one.name].curve, strict=True) for one in plot.methods}
    return Curves(
        name=plot.name,
        caption=plot.caption,
        unit=plot.unit,
        window=plot.window,
        table=plot.table,
        paper_crossing=plot.paper_crossing,
        curves=tuple(RewardCurve(method=n, mean=m, stderr=e) for n, (m, e) in points.items()),
    )
