"""Running an experiment, and setting what it measures beside the paper."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from absel_verify.core.errors import InputError, near_name
from absel_verify.core.files import PathLike
from absel_verify.core.parallel import RunOptions, run_seeds, seeds_from
from absel_verify.core.results import Check, UntypedResult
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
    certain_gap,
)
from absel_verify.paper.experiments.extensions import EXTENSIONS
from absel_verify.paper.experiments.rover import EXTENDED_ROVER, READINGS, ROVER

EXPERIMENTS = {
    one.name: one
    for one in (BANDITS, ROVER, EXTENDED_ROVER, READINGS, ADS, ROVER_ALWAYS, NON_MARKOV, EXTENSIONS)
}
MAX_RUNS = 100_000
_USUAL_RUNS = 200


@dataclass(frozen=True)
class Row:
    """`gap` is ours less the paper's, in combined standard errors. `status` is "reproduced",
    "not_reproduced", "undecided" (too few runs), or None where the paper prints no number."""

    method: str
    source: str
    parameters: str
    mean: float
    stderr: float
    paper: float | None = None
    paper_stderr: float | None = None
    gap: float | None = None
    status: str | None = None


@dataclass(frozen=True)
class RewardCurve:
    method: str
    mean: tuple[float, ...]
    stderr: tuple[float, ...]


@dataclass(frozen=True)
class Curves:
    """One of the paper's figures. Each point is the mean over a `window` of episodes or pulls."""

    name: str
    caption: str
    unit: str
    window: int
    table: str | None
    paper_crossing: int | None
    curves: tuple[RewardCurve, ...]


@dataclass(frozen=True)
class ReproduceResult(UntypedResult):
    """Our `rows` and `figures`, and `checks` of what the paper's text says about them."""

    kind: ClassVar[str] = "reproduce"
    experiment: str
    title: str
    runs: int
    paper_runs: int
    seed: int
    tolerance: int
    rows: tuple[Row, ...]
    checks: tuple[Check, ...]
    assumptions: tuple[str, ...]
    figures: tuple[Curves, ...]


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

    `workers` counts processes (None is one for each core), `scheduler` names a Dask cluster, and
    `resume` is a file that keeps finished runs. None of the three changes the result.

    Args:
        experiment: The experiment's name.
        runs: How many runs to average.
        seed: The seed of all runs.
        workers: The number of processes.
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
        chosen.name,
        chosen.title,
        runs,
        chosen.paper_runs,
        seed,
        TOLERANCE,
        tuple(row for one in measured.values() for row in _rows(one, runs)),
        tuple(chosen.claims(measured, runs)),
        chosen.assumptions,
        tuple(_curves(plot, measured) for plot in chosen.plots),
    )


def _methods(experiment: Experiment) -> list[tuple[Plot, ComparedMethod]]:
    return [(plot, method) for plot in experiment.plots for method in plot.methods]


def _run_batch(name: str, runs: int, seed: int) -> dict[str, np.ndarray]:
    """For each method, the sums and sums of squares of its overall mean and then its curve."""
    methods, sums = _methods(EXPERIMENTS[name]), {}
    seeds = seeds_from(seed, runs * len(methods))
    for k, (plot, method) in enumerate(methods):
        curves = []
        for own_seed in seeds[k :: len(methods)]:
            model, selection = method.set_up(own_seed)
            learner = method.learner(model, method.scheme, selection, own_seed)
            curves.append(learner.train(plot.episodes, plot.max_steps, plot.window).returns)
        points = np.column_stack([np.mean(curves, axis=1), curves])
        sums[method.name] = np.array([points.sum(axis=0), np.square(points).sum(axis=0)])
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
        overall, *curve = map(Estimate, means.tolist(), errors.tolist())
        measured[method.name] = Measured(method, plot, overall, tuple(curve))
    return measured


def _rows(measured: Measured, runs: int) -> list[Row]:
    method, plot, ours = measured.method, measured.plot, measured.overall
    if plot.table is None and not plot.read_at:
        return [Row(method.name, plot.name, method.parameters, *ours)]
    if plot.table is None or method.paper is None:
        return [
            Row(f"{method.name}, {plot.unit} {k}", plot.name, method.parameters, *measured.at(k))
            for k in plot.read_at
        ]
    gap, status = ours.gap_to(method.paper), "undecided"
    if abs(gap) <= TOLERANCE:
        status = "reproduced"
    elif abs(gap) > certain_gap(runs):
        status = "not_reproduced"
    return [Row(method.name, plot.table, method.parameters, *ours, *method.paper, gap, status)]


def _curves(plot: Plot, measured: dict[str, Measured]) -> Curves:
    curves = tuple(
        RewardCurve(method.name, *zip(*measured[method.name].curve, strict=True))
        for method in plot.methods
    )
    return Curves(
        plot.name, plot.caption, plot.unit, plot.window, plot.table, plot.paper_crossing, curves
    )
