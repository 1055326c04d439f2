"""`check`: for each abstraction, Markov or not, why, and what it costs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from absel_verify.analysis.assessment import AbstractionResult, Assessor
from absel_verify.analysis.off_policy import safety as updates
from absel_verify.analysis.values.approximations import approximated, before_estimates
from absel_verify.analysis.values.max_loss import MaxLoss
from absel_verify.analysis.values.valuation import Valuation, ValueStatus
from absel_verify.analysis.workers import WorkerPool, in_order, portable
from absel_verify.core.argument_types import (
    AbstractionLike,
    AbstractionsLike,
    ModelLike,
    PolicyLike,
)
from absel_verify.core.budget import Budget, budgeted
from absel_verify.core.defaults import DEFAULT_EPSILON, DEFAULT_MEGABYTES, DEFAULT_SECONDS
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.files import PathLike, protecting
from absel_verify.core.parallel import IN_THIS_PROCESS, RunOptions
from absel_verify.core.results import UntypedResult
from absel_verify.formats.sources import load
from absel_verify.model.factored_mdp import Abstraction, CriterionKind, ModelSummary
from absel_verify.model.graph.summary import NetworkNode, describe_network
from absel_verify.model.policy import Policy, policy_of, probability_of
from absel_verify.model.spec.candidates import LabelsLike, read_candidates
from absel_verify.solvers.ranges import Ends

if TYPE_CHECKING:
    from absel_verify.analysis.values.estimates import OptimalEstimate

# The abstractions share this much work on whether stacking frames makes them Markov.
_WORK_ON_FRAMES, _LEAST_WORK_ON_FRAMES = 60_000, 5_000


@dataclass(frozen=True)
class CheckResult(UntypedResult):
    """`result["name"]` gives the verdict on the abstraction of that name."""

    kind: ClassVar[str] = "check"

    model: ModelSummary
    seed: int
    criterion: CriterionKind
    optimal_value: float | None
    optimal_value_reason: str | None
    max_loss: MaxLoss | None
    abstractions: tuple[AbstractionResult, ...]
    network: tuple[NetworkNode, ...] = field(repr=False)
    off_policy: updates.OffPolicy | None
    optimal_range: Ends = (None, None)
    optimal_estimate: OptimalEstimate | None = None
    random_play_value: float | None = None

    def __getitem__(self, name: str) -> AbstractionResult:
        for result in self.abstractions:
            if result.name == name:
                return result
        raise KeyError(f"{name!r}. {near_name(name, (a.name for a in self.abstractions))}")

    def __bool__(self) -> bool:
        raise TypeError('a result is not true or false: test result["name"].markov == "proved"')


class _Findings(NamedTuple):
    results: list[AbstractionResult]
    optimum: Valuation = Valuation(ValueStatus.NOT_ASKED_FOR)
    random_play: float | None = None


@budgeted
def check(
    model: ModelLike,
    keep: AbstractionLike | None = None,
    *,
    drop: AbstractionLike | None = None,
    abstractions: AbstractionsLike | None = None,
    leave_one_out: bool = False,
    max_loss: float | str | None = None,
    verdict_only: bool = False,
    off_policy: bool = False,
    behaviour: PolicyLike | None = None,
    epsilon: float | str = DEFAULT_EPSILON,
    certificates: PathLike | None = None,
    timeout: float = DEFAULT_SECONDS,
    memory: float = DEFAULT_MEGABYTES,
    seed: int = 0,
    frames: int = 1,
    labels: LabelsLike | None = None,
    policies: PathLike | None = None,
    ignore: str | Sequence[str] = (),
    workers: int | None = 1,
    scheduler: str | None = None,
) -> CheckResult:
    """Prove or refute abstractions of a model, and say what each costs.

    With no abstraction given, the model's own are checked.

    Args:
        model: Anything that `load` takes.
        keep: One abstraction: a list, text such as "row,col", or labels of the states.
        drop: One abstraction that keeps all but these.
        abstractions: Several, named or not, in any form that the model file takes.
        leave_one_out: Drop each component in turn.
        max_loss: The loss to hold each against: an amount, or a percentage such as "5%".
        verdict_only: Leave out values and refinements.
        off_policy: Also say which abstraction's data may update which.
        behaviour: A policy table. Also give the exact bias of its data.
        epsilon: How often that policy explores.
        certificates: A folder to write each verdict's evidence to.
        timeout: Seconds, loading included. What is undecided by then stays unknown.
        memory: The same in megabytes.
        seed: The seed of everything random.
        frames: Stack so many values of each abstraction, with the actions between them.
        labels: One file of labels, or several. Each is an abstraction.
        policies: A folder to write each value's policy table to.
        ignore: Columns of `behaviour` to leave out.
        workers: Processes to share the abstractions among; None for one on each core.
        scheduler: The address of a Dask scheduler to use instead.

    Returns:
        A verdict for each abstraction, with its evidence, value and loss.

    Raises:
        InputError: The model, an abstraction or an option cannot be read.

    Example:
        >>> check("reversed-controls", ["position"])["position"].markov == "proved"
        True
    """
    limit, options = MaxLoss.parse(max_loss), RunOptions(workers, scheduler)
    if verdict_only and (limit or policies is not None):
        wanted = "a maximum loss needs" if limit else "policies need"
        raise InputError(f"{wanted} values", "Leave out one of the two options.")
    loaded, candidates = read_candidates(
        load(model), keep, drop, abstractions, leave_one_out, frames=frames, labels=labels
    )
    agent = None
    if behaviour is not None:
        agent = _of_components(policy_of(loaded, behaviour, ignore=ignore)), probability_of(epsilon)
    budget, assessor, safety = Budget(timeout, memory), Assessor(loaded, seed), None
    structure = assessor.decider.structure
    whole, budget = budget, budget if verdict_only else before_estimates(structure, budget, timeout)
    on_frames = max(_WORK_ON_FRAMES / len(candidates), _LEAST_WORK_ON_FRAMES)
    # Evidence and policies stay in the process that found them.
    needs_evidence = off_policy or agent or certificates is not None or policies is not None
    if options != IN_THIS_PROCESS and not needs_evidence:
        work = partial(_of_a_worker, limit=limit, on_frames=on_frames, verdict_only=verdict_only)
        found = _joined(WorkerPool(loaded, seed, options).map(work, candidates, budget))
    else:
        with protecting([model, behaviour]):
            results = assessor.verdicts(candidates, budget)
            if certificates is not None and verdict_only:
                results = _certified(assessor, results, certificates, budget)
            if off_policy or agent:
                decisions, part = [result._decision for result in results], budget.part(share=0.6)
                safety = updates.off_policy(assessor.decider, decisions, agent, part)
            found = _Findings(results)
            if not verdict_only:
                found = _valued(assessor, results, budget, limit, on_frames, policies, certificates)
    results, optimum, estimate = approximated(
        structure, found.results, found.optimum, whole, seed=seed, timeout=timeout
    )
    return CheckResult(
        model=loaded.summary,
        seed=seed,
        criterion=loaded.criterion,
        optimal_value=optimum.finite,
        optimal_value_reason=optimum.reason,
        max_loss=limit,
        abstractions=tuple(results),
        network=describe_network(structure),
        off_policy=safety,
        optimal_range=optimum.range.ends,
        optimal_estimate=estimate,
        random_play_value=found.random_play,
    )


def _of_components(policy: Policy) -> Policy:
    for title in policy.columns:
        if title not in policy.seen.kept_components or title in policy.seen.memory:
            cause = f"the exact bias needs a policy that reads only components, not '{title}'"
            raise InputError(cause, "Write it out by component.", Place(policy.name))
    return policy


def _certified(
    assessor: Assessor,
    results: Sequence[AbstractionResult],
    folder: PathLike,
    budget: Budget,
    valuations: Sequence[Valuation] | None = None,
) -> list[AbstractionResult]:
    from absel_verify.markov.certify import write_certificates

    decisions, policies = [result._decision for result in results], None
    if valuations is not None:
        pairs = zip(decisions, valuations, strict=True)
        policies = [assessor.valuer.policy(*pair, budget.part(share=0.3)) for pair in pairs]
    paths = write_certificates(
        assessor.model, assessor.decider, decisions, folder, policies, budget
    )
    return [replace(one, certificate=path) for one, path in zip(results, paths, strict=True)]


def _valued(
    assessor: Assessor,
    results: Sequence[AbstractionResult],
    budget: Budget,
    limit: MaxLoss | None,
    work_on_frames: float,
    policies: PathLike | None = None,
    certificates: PathLike | None = None,
) -> _Findings:
    shares = budget.shared(results, 0.15)
    results = [assessor.explained(*pair, work_on_frames=work_on_frames) for pair in shares]
    valuer, stage = assessor.valuer, budget.part(share=0.85)
    valuer.optimum(stage.part(share=0.6))
    priced = assessor.priced(results, stage, limit)
    results = [result for result, _ in priced]
    if policies is not None:
        results = assessor.with_policies(priced, policies, budget)
    loses = any(result.value_loss for result in results)
    optimum, random_play = valuer.optimum(stage), valuer.random_play(stage) if loses else None
    if certificates is not None:
        valuations = [value for _, value in priced]
        results = _certified(assessor, results, certificates, budget.part(share=0.6), valuations)
    return _Findings(results, optimum, random_play)


def _of_a_worker(
    assessor: Assessor,
    abstractions: Sequence[Abstraction],
    budget: Budget,
    *,
    limit: MaxLoss | None,
    on_frames: float,
    verdict_only: bool,
) -> _Findings:
    found = _Findings(assessor.verdicts(abstractions, budget))
    if not verdict_only:
        found = _valued(assessor, found.results, budget, limit, on_frames)
    optimum = replace(found.optimum, policy=None, exactly=None)
    return _Findings(list(map(portable, found.results)), optimum, found.random_play)


def _joined(shares: Sequence[tuple[list[int], _Findings]]) -> _Findings:
    return _Findings(
        in_order((positions, one.results) for positions, one in shares),
        min((one.optimum for _, one in shares), key=lambda optimum: optimum.range.width),
        next((one.random_play for _, one in shares if one.random_play is not None), None),
    )
