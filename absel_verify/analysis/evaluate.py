"""`evaluate`: what a user's policy table earns in the true model."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import asdict

from absel_verify.analysis.results import EvaluateResult
from absel_verify.analysis.study import Study
from absel_verify.analysis.values.finding import Asked, Question
from absel_verify.analysis.values.gate import MaxLoss
from absel_verify.core.argument_types import AbstractionLike, ModelLike, PolicyLike
from absel_verify.core.budget import budgeted, enclosing
from absel_verify.core.defaults import DEFAULT_MEGABYTES
from absel_verify.core.errors import InputError
from absel_verify.core.files import PathLike
from absel_verify.formats.sources import load
from absel_verify.model.memory import remembering
from absel_verify.model.policy import policy_of


@budgeted
def evaluate(
    model: ModelLike,
    policy: PolicyLike,
    *,
    max_loss: float | str | None = None,
    effort: float | None = None,
    timeout: float | None = None,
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
        effort: Scales the counted work, which is 1 by default and takes under a minute.
        timeout: Seconds that cut the run short. Without `effort`, it searches until then.
        memory: Megabytes. What needs more stays unknown.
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
    study, budget = Study(remembering(loaded, [table.seen])), enclosing()
    [finding], question = study.findings([table.seen]), Question(Asked.TABLE, limit, table=table)
    for part in budget.rounds():
        study.narrow([finding], question, part)
        if question.is_settled(finding):
            break
    return EvaluateResult(
        **asdict(study.summary([finding], limit, budget, settled=question.is_settled(finding))),
        **asdict(study.figures(finding, limit)),
        policy=table.name,
        keep=table.columns,
    )
