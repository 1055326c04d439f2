"""`cost`: what each abstraction loses with memory and without, and what would win that back."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from absel_verify.analysis.cost.learner import DataPolicy
from absel_verify.analysis.cost.remedies import ranked_remedies
from absel_verify.analysis.cost.results import AbstractionCost, CostResult, WithMemory
from absel_verify.analysis.study import Study
from absel_verify.analysis.values.finding import Asked, Finding, Question
from absel_verify.analysis.values.gate import ADVICE_LIMIT, Advice, MaxLoss
from absel_verify.analysis.values.policy_files import make_folder
from absel_verify.core.argument_types import (
    AbstractionLike,
    AbstractionsLike,
    ModelLike,
    PolicyLike,
)
from absel_verify.core.budget import budgeted, enclosing
from absel_verify.core.defaults import DEFAULT_MEGABYTES
from absel_verify.core.errors import InputError
from absel_verify.core.files import PathLike, protecting
from absel_verify.core.parallel import RunOptions
from absel_verify.formats.sources import load
from absel_verify.model.memory import remembering
from absel_verify.model.policy import policy_of, probability_of
from absel_verify.model.spec.candidates import LabelsLike, read_candidates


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
    certificates: PathLike | None = None,
    effort: float | None = None,
    timeout: float | None = None,
    memory: float = DEFAULT_MEGABYTES,
    seed: int = 0,
    workers: int | None = 1,
    scheduler: str | None = None,
) -> CostResult:
    """Bound what abstractions lose, with memory and without, and say what would win it back.

    With no abstraction given, the model's own are priced. Each range gets a brief try. The search
    then goes on while the advice, or the gate of `max_loss`, is open and effort is left.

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
        certificates: A folder to write the evidence of verdicts and values to.
        effort: Scales the counted work, which is 1 by default and takes under a minute.
        timeout: Seconds that cut the run short. Without `effort`, it searches until then.
        memory: Megabytes. What needs more stays unknown.
        seed: The seed of everything random.
        workers: Processes to share the searches among; None for one on each core.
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
    if policies is not None:
        make_folder(policies)
    asked = Asked.VALUE | Asked.CEILING | Asked.ESTIMATE | Asked.ADVICE
    if limit:
        asked |= Asked.GATE
    if policies is not None or certificates is not None:
        asked |= Asked.POLICY
    against = limit or ADVICE_LIMIT
    study, question, budget = (
        Study(loaded, seed, options),
        Question(asked, against, agent),
        enclosing(),
    )
    pending = findings = study.findings(candidates)
    for part in budget.rounds():
        study.decide(pending, part.part(share=0.2))
        study.narrow(pending, question, part.part(share=1 if certificates is None else 0.7))
        if not (pending := [one for one in findings if not question.is_settled(one)]):
            break
    with protecting([model, behaviour]):
        tables = study.write_policies(findings, policies)
        proofs = study.write_certificates(findings, certificates, budget)
    summary = study.summary(findings, against, budget, settled=not pending)
    return CostResult(
        **asdict(replace(summary, max_loss=limit)),
        seed=seed,
        advice_limit=against,
        behaviour=agent.table.name if agent else None,
        epsilon=exploration,
        abstractions=tuple(
            replace(_record(study, finding, limit, against), policy=table, certificate=proof)
            for finding, table, proof in zip(findings, tables, proofs, strict=True)
        ),
    )


def _record(
    study: Study, finding: Finding, limit: MaxLoss | None, against: MaxLoss
) -> AbstractionCost:
    (values, loss), advice = finding.with_memory(), finding.advice(against)
    return AbstractionCost(
        **asdict(study.figures(finding, limit)),
        name=finding.name,
        keep=finding.abstraction.keep,
        markov=finding.markov,
        log10_states=finding.log10_states,
        with_memory=WithMemory(value_range=values.ends, loss_range=loss.range.ends),
        learned=finding.learned,
        remedies=ranked_remedies(study, finding, against),
        remedies_left_out=tuple(finding.left_out),
        advice=Advice.UNDECIDED if advice == Advice.KEEP and study.doubt(finding) else advice,
    )
