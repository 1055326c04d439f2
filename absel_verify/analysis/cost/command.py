"""`cost`: what each abstraction loses with memory and without, and what would win that back."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from absel_verify.analysis.assessment import AbstractionResult, Assessor
from absel_verify.analysis.cost.learner import DataPolicy
from absel_verify.analysis.cost.pricing import Costs, Pricing, price
from absel_verify.analysis.cost.results import AbstractionCost, CostResult
from absel_verify.analysis.values.approximations import approximated
from absel_verify.analysis.values.max_loss import MaxLoss
from absel_verify.analysis.values.policy_files import make_folder
from absel_verify.analysis.workers import WorkerPool, in_order
from absel_verify.core.argument_types import (
    AbstractionLike,
    AbstractionsLike,
    ModelLike,
    PolicyLike,
)
from absel_verify.core.budget import Budget, budgeted
from absel_verify.core.defaults import DEFAULT_MEGABYTES, DEFAULT_SECONDS
from absel_verify.core.errors import InputError
from absel_verify.core.files import PathLike, protecting
from absel_verify.core.parallel import IN_THIS_PROCESS, RunOptions
from absel_verify.formats.sources import load
from absel_verify.model.memory import remembering
from absel_verify.model.policy import policy_of, probability_of
from absel_verify.model.spec.candidates import LabelsLike, read_candidates

_ADVICE_LIMIT = MaxLoss(5.0, percent=True)


@budgeted
def cost(
    model: ModelLike,
    keep: AbstractionLike | None = None,
    *,
    drop: AbstractionLike | None = None,
    abstractions: AbstractionsLike | None = None,
    leave_one_out: bool = False,
    frames: int = 1,
    labels: LabelsLike | None = None,
    max_loss: float | str | None = None,
    behaviour: PolicyLike | None = None,
    epsilon: float | str = 0,
    ignore: str | Sequence[str] = (),
    policies: PathLike | None = None,
    timeout: float = DEFAULT_SECONDS,
    memory: float = DEFAULT_MEGABYTES,
    seed: int = 0,
    workers: int | None = 1,
    scheduler: str | None = None,
) -> CostResult:
    """Bound what abstractions lose, with memory and without, and say what would win it back.

    With no abstraction given, the model's own are priced. The search narrows its ranges until
    they close or the time is nearly up.

    Args:
        model: Anything that `load` takes.
        keep: One abstraction: a list, text such as "row,col", or labels of the states.
        drop: One abstraction that keeps all but these.
        abstractions: Several, named or not, in any form that the model file takes.
        leave_one_out: Drop each component in turn.
        frames: Stack so many values of each abstraction, with the actions between them.
        labels: One file of labels, or several. Each is an abstraction.
        max_loss: The loss that the advice is against: an amount, or a percentage. 5% if None.
        behaviour: The policy table that gives the learner its data. Uniform play if None.
        epsilon: How often that policy takes any available action instead.
        ignore: Columns of `behaviour` to leave out.
        policies: A folder to write each memoryless policy's table to.
        timeout: Seconds, loading included. The ranges are as narrow as they get by then.
        memory: The same in megabytes.
        seed: The seed of everything random.
        workers: Processes to share the abstractions among; None for one on each core.
        scheduler: The address of a Dask scheduler to use instead.

    Returns:
        For each abstraction, its ranges, what a learner gets, remedies and advice.

    Raises:
        InputError: The model, an abstraction or an option cannot be read.

    Example:
        >>> cost("two-arm-bandit", ["x2"])["x2"].advice == "add_feature"
        True
    """
    limit, options = MaxLoss.parse(max_loss), RunOptions(workers, scheduler)
    exploration = float(probability_of(epsilon))
    if exploration and behaviour is None:
        raise InputError("epsilon needs a behaviour", "Give a policy table, or leave it out.")
    loaded, candidates = read_candidates(
        load(model), keep, drop, abstractions, leave_one_out, frames=frames, labels=labels
    )
    agent = None
    if behaviour is not None:
        agent = DataPolicy(policy_of(loaded, behaviour, ignore=ignore), exploration)
        loaded = remembering(loaded, [agent.table.seen])
    budget, assessor = Budget(timeout, memory), Assessor(loaded, seed)
    work = partial(price, limit=limit or _ADVICE_LIMIT, behaviour=agent, policies=policies)
    if policies is not None:
        make_folder(policies)
    # Policies stay in the process that found them.
    if options == IN_THIS_PROCESS or policies is not None:
        with protecting([model, behaviour]):
            found = work(assessor, candidates, budget)
    else:
        found = _joined(WorkerPool(loaded, seed, options).map(work, candidates, budget))
    results, optimum, estimate = approximated(
        assessor.decider.structure,
        [costs.result for costs in found.costs],
        found.optimum,
        budget,
        seed=seed,
        timeout=timeout,
    )
    return CostResult(
        model=loaded.summary,
        seed=seed,
        criterion=loaded.criterion,
        optimal_value=optimum.finite,
        optimal_value_reason=optimum.reason,
        optimal_range=optimum.range.ends,
        optimal_estimate=estimate,
        max_loss=limit,
        advice_limit=limit or _ADVICE_LIMIT,
        behaviour=agent.table.name if agent else None,
        epsilon=exploration,
        abstractions=tuple(map(partial(_record, is_gated=bool(limit)), results, found.costs)),
    )


def _joined(shares: Sequence[tuple[list[int], Pricing]]) -> Pricing:
    return Pricing(
        in_order((positions, one.costs) for positions, one in shares),
        min((one.optimum for _, one in shares), key=lambda optimum: optimum.range.width),
    )


def _record(result: AbstractionResult, costs: Costs, *, is_gated: bool) -> AbstractionCost:
    return AbstractionCost(
        name=result.name,
        keep=result.keep,
        markov=result.markov,
        log10_states=result.log10_states,
        value=result.value,
        value_loss=result.value_loss,
        value_reason=result.value_reason,
        value_status=result.value_status,
        value_range=result.value_range,
        loss_range=result.loss_range,
        within_max_loss=result.within_max_loss if is_gated else None,
        max_loss_outcome=result.max_loss_outcome if is_gated else None,
        policy=result.policy,
        estimate=result.estimate,
        with_memory=costs.with_memory,
        learned=costs.learned,
        remedies=costs.remedies,
        remedies_left_out=costs.left_out,
        advice=costs.advice,
    )
