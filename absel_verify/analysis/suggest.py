"""`suggest`: small abstractions that cost little."""

from __future__ import annotations

import os
from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import ClassVar

from absel_verify.analysis.assessment import AbstractionResult
from absel_verify.analysis.subset_search import SubsetSearch, by_size
from absel_verify.analysis.values.valuation import ValueStatus
from absel_verify.core.argument_types import AbstractionsLike, ModelLike
from absel_verify.core.budget import Budget, budgeted
from absel_verify.core.defaults import DEFAULT_MEGABYTES, DEFAULT_SECONDS
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.core.files import PathLike, protecting
from absel_verify.core.parallel import RunOptions
from absel_verify.core.results import UntypedResult
from absel_verify.formats.sources import load
from absel_verify.markov.decision import Verdict
from absel_verify.markov.quotient.coarsest import Quotient, coarsest_bisimulation
from absel_verify.model.factored_mdp import Abstraction, CriterionKind, ModelSummary
from absel_verify.model.spec.candidates import LabelsLike, read_candidates
from absel_verify.solvers.ranges import Ends

_MAX_SHOWN = 12
_LEAST_GAIN = 1e-7  # as a share of the loss


@dataclass(frozen=True)
class SuggestResult(UntypedResult):
    """`front` is the Pareto front: by size, each abstraction that earns more than all smaller ones.

    `exhaustive` is False if a better one may have been missed, and `search` says why.
    """

    kind: ClassVar[str] = "suggest"

    model: ModelSummary
    seed: int
    criterion: CriterionKind
    optimal_value: float | None
    optimal_value_reason: str | None
    lossless: AbstractionResult | None
    lossless_markov: AbstractionResult | None
    smallest_markov: tuple[AbstractionResult, ...]
    front: tuple[AbstractionResult, ...]
    candidates: tuple[AbstractionResult, ...]
    tried: int
    exhaustive: bool
    search: str
    optimal_range: Ends = (None, None)
    random_play_value: float | None = None
    bisimulation: Quotient | None = None
    bisimulation_reason: str | None = None
    labels_file: str | None = None
    labels_wanted: bool = False


@budgeted
def suggest(
    model: ModelLike,
    *,
    abstractions: AbstractionsLike | None = None,
    timeout: float = DEFAULT_SECONDS,
    memory: float = DEFAULT_MEGABYTES,
    seed: int = 0,
    labels: LabelsLike | None = None,
    frames: int = 1,
    workers: int | None = 1,
    scheduler: str | None = None,
    labels_out: PathLike | None = None,
) -> SuggestResult:
    """Search the subsets of the components for small abstractions that cost little.

    Args:
        model: Anything that `load` takes.
        abstractions: Your own candidates. They join in, and are refined if refuted.
        timeout: Seconds, loading included. The search stops by then.
        memory: The same in megabytes.
        seed: The seed of everything random.
        labels: More candidates, as one file of labels or several.
        frames: Stack so many values of each of your candidates, with the actions between them.
        workers: Processes to share the subsets among; None for one on each core.
        scheduler: The address of a Dask scheduler to use instead.
        labels_out: A file to write the coarsest bisimulation to, as labels.

    Returns:
        The smallest abstractions of each kind, the Pareto front, and the coarsest bisimulation.

    Raises:
        InputError: The model, a candidate or an option cannot be read.

    Example:
        >>> suggest("mars-rover", timeout=20).lossless.keep
        ('row', 'col', 'ditch_0')
    """
    options, loaded, own = RunOptions(workers, scheduler), load(model), list[Abstraction]()
    is_empty = abstractions is None or (isinstance(abstractions, Sized) and not len(abstractions))
    if labels or not is_empty:
        loaded, own = read_candidates(
            loaded, abstractions=abstractions, frames=frames, labels=labels
        )
    elif frames != 1:
        raise InputError("frames are added to your own candidates", "Give one with --keep.")
    budget = Budget(timeout, memory)
    search = SubsetSearch(loaded, seed, budget, options)
    quotient, obstacle = None, None
    with protecting(
        [model, *([labels] if isinstance(labels, str | os.PathLike) else labels or ())],
        [labels_out],
    ):
        try:
            part = budget.part(share=0.3 if labels_out is None else 0.7)
            quotient = coarsest_bisimulation(search.assessor.decider, part)
        except TooLarge as error:
            obstacle = f"not computed: {error}"
        if quotient and labels_out is not None:
            quotient.write(labels_out, loaded)
    candidates = search.explained(search.assess(own, share=0.3), by_frames=True)
    finished = search.run()
    results = sorted([*search.found.values(), *candidates], key=by_size)
    lossless = [result for result in results if result.value_loss == 0]
    markov = [result for result in results if result.markov == Verdict.PROVED]
    unsettled = sum(
        result.markov == Verdict.UNKNOWN or result.value_status == ValueStatus.NOT_COMPUTED
        for result in results
    )
    valuer = search.assessor.valuer
    optimum = valuer.optimum(budget)
    return SuggestResult(
        model=loaded.summary,
        seed=seed,
        criterion=loaded.criterion,
        optimal_value=optimum.finite,
        optimal_value_reason=optimum.reason,
        lossless=search.explained(lossless[:1])[0] if lossless else None,
        lossless_markov=next((result for result in markov if result.value_loss == 0), None),
        smallest_markov=tuple(_minimal(markov)[:_MAX_SHOWN]),
        front=tuple(search.explained(_pareto_front(results))),
        candidates=tuple(candidates),
        tried=len(results),
        exhaustive=finished and not unsettled,
        search=_account(finished, unsettled, len(results)),
        optimal_range=optimum.range.ends,
        random_play_value=valuer.random_play(budget),
        bisimulation=quotient,
        bisimulation_reason=obstacle,
        labels_file=os.fspath(labels_out) if quotient and labels_out is not None else None,
        labels_wanted=labels_out is not None,
    )


def _account(finished: bool, unsettled: int, tried: int) -> str:
    if not finished:
        return f"only {tried:,} subsets were tried, greedily and then the smallest first"
    if unsettled:
        return f"{unsettled:,} of {tried:,} subsets have no verdict or no value within the budget"
    return f"every subset that could be smaller or better was tried, {tried:,} in all"


def _pareto_front(results: Sequence[AbstractionResult]) -> list[AbstractionResult]:
    """A larger abstraction joins it only if it gains more than the policy search's own noise."""
    front: list[AbstractionResult] = []
    for result in results:
        if result.value is not None and (not front or _gains(result, front[-1])):
            front.append(result)
    return front


def _gains(result: AbstractionResult, smaller: AbstractionResult) -> bool:
    if result.value_loss is not None and smaller.value_loss is not None:
        return result.value_loss < (1 - _LEAST_GAIN) * smaller.value_loss
    assert result.value is not None and smaller.value is not None
    return result.value - smaller.value > _LEAST_GAIN * abs(smaller.value)


def _minimal(markov: Sequence[AbstractionResult]) -> list[AbstractionResult]:
    minimal: list[AbstractionResult] = []
    for result in markov:
        if not any(set(smaller.keep) <= set(result.keep) for smaller in minimal):
            minimal.append(result)
    return minimal
