"""`evaluate`: what a user's policy table earns in the true model."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from absel_verify.analysis.values.abstraction_value import Valuer, attempted
from absel_verify.analysis.values.max_loss import Gate, MaxLoss
from absel_verify.analysis.values.table_value import PlayedTable
from absel_verify.analysis.values.valuation import Valuation, ValueStatus
from absel_verify.core.argument_types import AbstractionLike, ModelLike, PolicyLike
from absel_verify.core.budget import Budget, budgeted
from absel_verify.core.defaults import DEFAULT_MEGABYTES, DEFAULT_SECONDS
from absel_verify.core.errors import InputError
from absel_verify.core.files import PathLike
from absel_verify.core.results import UntypedResult
from absel_verify.formats.sources import load
from absel_verify.markov.procedure import Decider
from absel_verify.model.factored_mdp import CriterionKind, ModelSummary
from absel_verify.model.memory import remembering
from absel_verify.model.policy import policy_of
from absel_verify.solvers.ranges import Ends


@dataclass(frozen=True)
class EvaluateResult(UntypedResult):
    """What a policy table earns. docs/values.md describes the ranges and the gate."""

    kind: ClassVar[str] = "evaluate"

    model: ModelSummary
    policy: str
    keep: tuple[str, ...]
    criterion: CriterionKind
    optimal_value: float | None
    optimal_value_reason: str | None
    value: float | None
    value_loss: float | None
    value_reason: str | None
    max_loss: MaxLoss | None
    within_max_loss: bool | None
    optimal_range: Ends = (None, None)
    value_status: ValueStatus = ValueStatus.COMPUTED
    value_range: Ends = (None, None)
    loss_range: Ends = (None, None)
    max_loss_outcome: Gate | None = None
    random_play_value: float | None = None


@budgeted
def evaluate(
    model: ModelLike,
    policy: PolicyLike,
    *,
    max_loss: float | str | None = None,
    timeout: float = DEFAULT_SECONDS,
    memory: float = DEFAULT_MEGABYTES,
    ignore: str | Iterable[str] = (),
    keep: AbstractionLike | None = None,
    labels: PathLike | None = None,
) -> EvaluateResult:
    """The true value and loss of a policy table, each with a range that holds.

    Args:
        model: Anything that `load` takes.
        policy: A CSV file, a DataFrame, or its rows as dicts.
        max_loss: The loss to hold it against: an amount, or a percentage such as "5%".
        timeout: Seconds, loading included. What takes longer is not computed.
        memory: The same in megabytes.
        ignore: Columns to leave out, such as remarks.
        keep: The abstraction whose entries the columns are, where their titles do not say.
        labels: A file of labels, for a table with the column `label`.

    Returns:
        The policy's value and loss, beside the optimum.

    Raises:
        InputError: The table cannot be read, or gets to a state where it has no available action.

    Example:
        >>> rows = [{"x2": 1, "action": "a2"}, {"x2": 0, "action": "a1"}]
        >>> evaluate("two-arm-bandit", rows).value
        0.5
    """
    if keep is not None and labels is not None:
        raise InputError("a table reads one abstraction", "Give --keep or --labels, not both.")
    limit, loaded = MaxLoss.parse(max_loss), load(model)
    table = policy_of(loaded, policy, keep=keep if labels is None else Path(labels), ignore=ignore)
    decider, budget = Decider(remembering(loaded, [table.seen])), Budget(timeout, memory)
    valuer = Valuer(decider)

    def earned() -> Valuation:
        part = budget.part(share=0.7)
        cone = decider.structure.cone_of_influence(table.seen.reads)
        listing = valuer.enumerations.listing(cone, part)
        played = PlayedTable(loaded, table, listing, part)
        return valuer.of_policy(listing.mdp, lambda exact: played.by_pair(exact=exact), part)

    value = attempted(earned, lambda: valuer.tensors.of_table(table, budget.part(share=0.5)))
    value = value.capped(valuer.optimum(budget.part(share=0.8)).range.high)
    value, loss = valuer.priced(value, budget, limit)
    optimum = valuer.optimum(budget)
    return EvaluateResult(
        model=loaded.summary,
        policy=table.name,
        keep=table.columns,
        criterion=loaded.criterion,
        optimal_value=optimum.finite,
        optimal_value_reason=optimum.reason,
        value=value.finite,
        value_loss=loss.finite,
        value_reason=value.reason,
        max_loss=limit,
        within_max_loss=limit.admits(loss, optimum) if limit else None,
        optimal_range=optimum.range.ends,
        value_status=value.status,
        value_range=value.range.ends,
        loss_range=loss.range.ends,
        max_loss_outcome=limit.judge(loss, optimum) if limit else None,
        random_play_value=valuer.random_play(budget) if loss.finite else None,
    )
