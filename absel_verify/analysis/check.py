"""`check`: for each abstraction, Markov or not, why, and what it costs."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from absel_verify.analysis.off_policy import safety as updates
from absel_verify.analysis.results import CheckResult
from absel_verify.analysis.study import Study
from absel_verify.analysis.values.finding import Asked, Finding, Question
from absel_verify.analysis.values.gate import MaxLoss
from absel_verify.core.argument_types import (
    AbstractionLike,
    AbstractionsLike,
    ModelLike,
    PolicyLike,
)
from absel_verify.core.budget import budgeted, enclosing
from absel_verify.core.defaults import DEFAULT_EPSILON, DEFAULT_MEGABYTES
from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike, protecting
from absel_verify.core.parallel import RunOptions
from absel_verify.formats.sources import load
from absel_verify.markov.decision import Verdict
from absel_verify.model.graph.summary import describe_network
from absel_verify.model.policy import Policy, policy_of, probability_of
from absel_verify.model.spec.candidates import LabelsLike, read_candidates

# Whether stacking frames makes an abstraction Markov is tried for so many.
_MOST_WITH_FRAMES = 12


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
    effort: float | None = None,
    timeout: float | None = None,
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

    With no abstraction given, the model's own are checked. Without `max_loss` the question is the
    verdict, and values get little effort; `cost` gives them all of it.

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
        effort: Scales the counted work, which is 1 by default and takes under a minute.
        timeout: Seconds that cut the run short. Without `effort`, it searches until then.
        memory: Megabytes. What needs more stays unknown.
        seed: The seed of everything random.
        frames: Stack so many values of each abstraction, with the actions between them.
        labels: One file of labels, or several. Each is an abstraction.
        policies: A folder to write each value's policy table to.
        ignore: Columns of `behaviour` to leave out.
        workers: Processes to share the searches among; None for one on each core.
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
    study, budget, safety = Study(loaded, seed, options), enclosing(), None
    findings = study.findings(candidates)
    question = _question(limit, wants_policies=policies is not None or certificates is not None)

    def is_settled(finding: Finding) -> bool:
        has_verdict = bool(limit) or finding.markov != Verdict.UNKNOWN
        return has_verdict and (verdict_only or question.is_settled(finding))

    pending = findings
    for part in budget.rounds():
        had_all_verdicts = all(one.markov != Verdict.UNKNOWN for one in findings)
        study.decide(pending, part.part(share=0.6 if limit else 0.95))
        if (off_policy or agent) and not had_all_verdicts:
            decisions = [one.decision for one in findings]
            safety = updates.off_policy(study.decider, decisions, agent, part.part(share=0.6))
        if not verdict_only:
            study.narrow(pending, question, part.part(share=0.85 if certificates is None else 0.6))
        if not (pending := [one for one in findings if not is_settled(one)]):
            break
    if verdict_only:
        results = {one: study.result(one) for one in findings}
    else:
        refuted = [one for one in findings if one.markov == Verdict.REFUTED]
        results = study.refined(findings, limit, budget, with_frames=refuted[:_MOST_WITH_FRAMES])
    with protecting([model, behaviour]):
        tables = study.write_policies(findings, policies)
        proofs = study.write_certificates(findings, certificates, budget)
    return CheckResult(
        **asdict(study.summary(findings, limit, budget, settled=not pending)),
        seed=seed,
        abstractions=tuple(
            replace(results[one], policy=table, certificate=proof)
            for one, table, proof in zip(findings, tables, proofs, strict=True)
        ),
        network=describe_network(study.structure),
        off_policy=safety,
    )


def _question(limit: MaxLoss | None, *, wants_policies: bool) -> Question:
    asked = Asked.VALUE | Asked.CEILING | Asked.ESTIMATE
    if limit:
        asked |= Asked.GATE
    if wants_policies:
        asked |= Asked.POLICY
    return Question(asked, limit, is_aside=not (limit or wants_policies))


def _of_components(policy: Policy) -> Policy:
    for title in policy.columns:
        if title not in policy.seen.kept_components or title in policy.seen.memory:
            cause = f"the exact bias needs a policy that reads only components, not '{title}'"
            raise InputError(cause, "Write it out by component.", Place(policy.name))
    return policy
