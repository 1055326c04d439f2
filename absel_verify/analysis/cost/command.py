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
    """`cost` of a finite model. `absel_verify.questions` describes the arguments."""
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
        proofs = study.write_certificates(findings, certificates, budget, against)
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
