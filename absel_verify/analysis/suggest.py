"""`suggest`: small abstractions that cost little."""

from __future__ import annotations

import os
from collections.abc import Sequence, Sized

from msgspec.structs import asdict

from absel_verify.analysis.results import SuggestResult
from absel_verify.analysis.study import Study
from absel_verify.analysis.subset_search import SubsetSearch, by_size, is_open
from absel_verify.analysis.values.finding import Finding
from absel_verify.core.argument_types import AbstractionsLike, ModelLike
from absel_verify.core.budget import budgeted, enclosing
from absel_verify.core.defaults import DEFAULT_MEGABYTES
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.core.files import PathLike, protecting
from absel_verify.core.parallel import RunOptions
from absel_verify.formats.sources import load
from absel_verify.markov.decision import Verdict
from absel_verify.markov.quotient.coarsest import quotient_of
from absel_verify.model.factored_mdp import Abstraction
from absel_verify.model.spec.candidates import LabelsLike, read_candidates

_MAX_SHOWN = 12
_LEAST_GAIN = 1e-7  # as a share of the loss


@budgeted
def suggest(
    model: ModelLike,
    *,
    abstractions: AbstractionsLike | None = None,
    effort: float | None = None,
    timeout: float | None = None,
    memory: float = DEFAULT_MEGABYTES,
    seed: int = 0,
    labels: LabelsLike | None = None,
    frames: int = 1,
    workers: int | None = 1,
    scheduler: str | None = None,
    labels_out: PathLike | None = None,
    force: bool = False,
) -> SuggestResult:
    """`suggest` on a finite model. `absel_verify.questions` describes the arguments."""
    options, loaded, own = RunOptions(workers, scheduler), load(model), list[Abstraction]()
    is_empty = abstractions is None or (isinstance(abstractions, Sized) and not len(abstractions))
    if labels or not is_empty:
        loaded, own = read_candidates(
            loaded, abstractions=abstractions, frames=frames, labels=labels
        )
    elif frames != 1:
        raise InputError("frames are added to your own candidates", "Give one with --keep.")
    study, budget, quotient, obstacle = Study(loaded, seed, options), enclosing(), None, None
    search = SubsetSearch(study, own)
    files = [labels] if isinstance(labels, str | os.PathLike) else labels or ()
    with protecting([model, *files], [labels_out], force=force):
        for part in budget.rounds():
            study.solve(part.part(share=0.3))
            try:
                allowance = part.part(share=0.3 if labels_out is None else 0.7)
                quotient = quotient or quotient_of(study.decider, allowance, labels_out)
            except TooLarge as error:
                obstacle = f"not computed: {error}"
            finished = search.run(part.part(share=0.85))
            unsettled = sum(map(is_open, search.findings))
            if settled := finished and not unsettled and (bool(quotient) or labels_out is None):
                break
    findings = sorted(search.findings, key=by_size)
    lossless = [one for one in findings if one.loss.number == 0]
    markov = [one for one in findings if one.markov == Verdict.PROVED]
    front = _pareto_front(findings)
    refined = study.refined(
        [*search.own, *lossless[:1], *front], None, budget, with_frames=search.own
    )
    return SuggestResult(
        **asdict(study.summary(findings, None, budget, settled=settled)),
        seed=seed,
        lossless=refined[lossless[0]] if lossless else None,
        lossless_markov=next((study.result(one) for one in markov if one.loss.number == 0), None),
        smallest_markov=tuple(map(study.result, _minimal(markov)[:_MAX_SHOWN])),
        front=tuple(refined[one] for one in front),
        candidates=tuple(refined[one] for one in search.own),
        tried=len(findings),
        exhaustive=finished and not unsettled,
        search=_account(finished, unsettled, len(findings)),
        bisimulation=quotient,
        bisimulation_reason=None if quotient else obstacle,
        labels_file=os.fspath(labels_out) if quotient and labels_out is not None else None,
        labels_wanted=labels_out is not None,
    )


def _account(finished: bool, unsettled: int, tried: int) -> str:
    if not finished:
        return f"only {tried:,} subsets were tried, greedily and then the smallest first"
    if unsettled:
        return f"{unsettled:,} of {tried:,} subsets have no verdict or no value within the budget"
    return f"every subset that could be smaller or better was tried, {tried:,} in all"


def _pareto_front(findings: Sequence[Finding]) -> list[Finding]:
    """A larger abstraction joins it only if it gains more than the policy search's own noise."""
    front: list[Finding] = []
    for finding in findings:
        if finding.value.finite is not None and (not front or _gains(finding, front[-1])):
            front.append(finding)
    return front


def _gains(finding: Finding, smaller: Finding) -> bool:
    if finding.loss.finite is not None and smaller.loss.finite is not None:
        return finding.loss.finite < (1 - _LEAST_GAIN) * smaller.loss.finite
    value, less = finding.value.finite, smaller.value.finite
    assert value is not None and less is not None
    return value - less > _LEAST_GAIN * abs(less)


def _minimal(markov: Sequence[Finding]) -> list[Finding]:
    minimal: list[Finding] = []
    for finding in markov:
        kept = set(finding.abstraction.keep)
        if not any(kept.issuperset(smaller.abstraction.keep) for smaller in minimal):
            minimal.append(finding)
    return minimal
