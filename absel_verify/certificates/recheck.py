"""`recheck`: does a certificate show its claim about this model?"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, get_args

from msgspec.structs import replace

from absel_verify.certificates import abstractions, format
from absel_verify.certificates.basis import check_basis
from absel_verify.certificates.coq.export import export
from absel_verify.certificates.coq.running import NotRun, check_in_coq, find_coq
from absel_verify.certificates.faults import check_faultless
from absel_verify.certificates.format import (
    Certificate,
    Refused,
    require,
)
from absel_verify.certificates.graph import check_graph, check_invariant, check_one_step
from absel_verify.certificates.memory import check_ceiling, check_controller
from absel_verify.certificates.reduction import reduced
from absel_verify.certificates.regions import check_local
from absel_verify.certificates.result import (
    ADVICE_LIMIT,
    Advice,
    CertifiedValues,
    Claim,
    CoqCheck,
    RecheckResult,
    RecheckStatus,
)
from absel_verify.certificates.values import (
    Goal,
    LossLimit,
    certified_values,
    check_optimum,
    check_policy,
)
from absel_verify.certificates.witness import check_witness
from absel_verify.core.argument_types import AbstractionLike, ModelLike
from absel_verify.core.errors import NOWHERE, InputError, TooLarge, near_name
from absel_verify.core.files import PathLike, protecting, write_text
from absel_verify.core.progress import announce
from absel_verify.core.results import listed
from absel_verify.formats.sources import load
from absel_verify.model.factored_mdp import Abstraction, Model, keeping
from absel_verify.model.memory import remembering
from absel_verify.model.spec.candidates import read_candidates


class _Method(NamedTuple):
    shows: Claim
    check: Callable[..., None]
    because: str


_KINDS = {
    "graph": _Method(
        Claim.PROVED, check_graph, "all that matters is kept whole or is i.i.d. noise"
    ),
    "one-step": _Method(
        Claim.PROVED,
        check_one_step,
        "every episode is one step, and its available actions are seen",
    ),
    "invariant": _Method(Claim.PROVED, check_invariant, "what is kept fixes all else that matters"),
    "local": _Method(
        Claim.PROVED, check_local, "each group of unseen components predicts by one table"
    ),
    "basis": _Method(
        Claim.PROVED, check_basis, "the bases span every belief and predict by one table"
    ),
    "witness": _Method(
        Claim.REFUTED, check_witness, "its histories can happen, and no one table fits them"
    ),
}
_LOSSES = {
    "keep": "a loss of at most {}",
    "add_memory": "a loss with memory of at most {}",
    "add_feature": "a loss above {} with any memory",
}
_WHY_NO_BOUNDS = "They need a discount or a horizon, a model of listable size, and enough --effort"
# What a state, value or expression of the wrong shape raises. Each leads to a refusal.
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, StopIteration, RecursionError)


class _Gate(NamedTuple):
    """What the user wants the certificate to show. What is None is left to the certificate."""

    abstraction: Abstraction | None
    claim: Claim | None
    goal: Goal | None


def recheck(
    model: ModelLike,
    certificate: PathLike | Mapping[str, object],
    *,
    keep: AbstractionLike | None = None,
    drop: AbstractionLike | None = None,
    labels: PathLike | None = None,
    frames: int = 1,
    expect: str | None = None,
    max_loss: float | str | None = None,
    coq: bool = False,
    coq_file: PathLike | None = None,
    timeout: float = 300,
    force: bool = False,
) -> RecheckResult:
    """Check a certificate against a model, in exact arithmetic.

    Args:
        model: Anything that `load` takes.
        certificate: A file that `check` or `cost` wrote, or its JSON data.
        keep: The abstraction that you mean, as `check` takes it. A certificate about any other is
            refused.
        drop: The same, by what it leaves out.
        labels: The same, as a file of labels.
        frames: How many values of that abstraction are stacked.
        expect: "proved", "refuted", or the advice "keep", "add_memory" or "add_feature". A
            certificate that does not show it is refused.
        max_loss: A loss such as 0.5 or "5%". The certificate is then refused unless it shows that
            the abstraction loses no more. If you expect advice, it is against this loss, or 5%.
        coq: Whether Coq's kernel checks the claim as well.
        coq_file: Where to keep the file that Coq is given. It implies `coq`.
        timeout: How many seconds Coq may take.
        force: Whether `coq_file` may replace a file that `recheck` did not write.

    Returns:
        The claim, and whether the certificate shows it.

    Raises:
        InputError: If the model cannot be read, or the file is no certificate.

    Example:
        >>> import tempfile
        >>> from absel_verify import check
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     found = check("inventory", "stock", certificates=folder)["stock"]
        ...     print(recheck("inventory", found.certificate, keep="stock").status)
        accepted
    """
    claim, goal = _expected(expect, max_loss)
    with protecting([model, certificate, labels], [coq_file], force=force):
        loaded = load(model).without_memory
        gate = _Gate(_asked(loaded, keep, drop, labels, frames), claim, goal)
        if isinstance(certificate, Mapping):
            path, document = None, format.with_header(dict(certificate), NOWHERE)
        else:
            path, document = os.fspath(certificate), format.read_document(certificate)
        announce("checking the certificate")
        result = RecheckResult(
            model=loaded.summary, certificate=path, status=RecheckStatus.REFUSED, reason=""
        )
        try:
            with _refusing_what_does_not_fit():
                stated = format.decoded(document)
                abstraction = abstractions.read_abstraction(loaded, stated.abstraction)
                result = _with_claim(result, loaded, stated, abstraction)
                result, goal = _as_asked(result, abstraction, stated, gate)
                judged = remembering(loaded, [abstraction])
                check_faultless(judged, abstraction)
                result = _checked(result, judged, stated, abstraction)
                result = _judged(result, loaded, stated, gate, goal)
        except Refused as error:
            return replace(result, reason=str(error))
        except TooLarge as error:
            reason = f"it is too large to check: {error}"
            return replace(result, status=RecheckStatus.UNDECIDED, reason=reason)
        if result.status != RecheckStatus.ACCEPTED or (not coq and coq_file is None):
            return result
        has_values = result.values and result.values.status == RecheckStatus.ACCEPTED
        shown = stated if has_values else replace(stated, values=None)
        second = _through_coq(judged, abstraction, shown, goal, coq_file, timeout)
    skipped = RecheckStatus.NOT_RUN in (second.status, goal and second.values)
    return replace(result, coq=second, status=RecheckStatus.UNDECIDED if skipped else second.status)


def _asked(
    model: Model,
    keep: AbstractionLike | None,
    drop: AbstractionLike | None,
    labels: PathLike | None,
    frames: int,
) -> Abstraction | None:
    given = sum(option is not None for option in (keep, drop, labels))
    if not given and frames == 1:
        return None
    if given != 1:
        cause = "a certificate is about one abstraction"
        raise InputError(cause, "Give exactly one of --keep, --drop and --labels.")
    [asked] = read_candidates(model, keep, drop, frames=frames, labels=labels).abstractions
    return asked


def _expected(word: str | None, max_loss: float | str | None) -> tuple[Claim | None, Goal | None]:
    limit = LossLimit.parse(ADVICE_LIMIT if max_loss is None else max_loss)
    kinds_of_advice: tuple[Advice, ...] = get_args(Advice)
    for advice in kinds_of_advice:
        if word == advice:
            return None, (advice, limit)
    if word is not None and word not in list(Claim):
        fix = near_name(word, [*Claim, *kinds_of_advice])
        raise InputError(f"'{word}' is nothing that a certificate shows", fix)
    return None if word is None else Claim(word), None if max_loss is None else ("keep", limit)


@contextmanager
def _refusing_what_does_not_fit() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Refused(f"it does not fit the model: {error.cause}") from None
    except _MALFORMED as error:
        raise Refused(f"it is damaged ({type(error).__name__}: {error!s:.80})") from None


def _with_claim(
    result: RecheckResult, model: Model, stated: Certificate, abstraction: Abstraction
) -> RecheckResult:
    new = abstractions.new_components(model, stated)
    require(
        new or not abstractions.is_misnamed(model, abstraction),
        f"the model's abstraction {abstraction.name} is not the one that the certificate is about",
    )
    kind = stated.evidence.kind if stated.evidence else None
    require(kind or stated.advice, "it is damaged (it has neither evidence nor advice)")
    shows = _KINDS[kind].shows if kind else None
    require(stated.markov == shows, "its evidence is not of the kind its claim needs")
    own = abstractions.is_the_models_own(model, abstraction)
    labels = abstractions.reported_labels(model, abstraction, stated.abstraction)
    known = model.abstractions[abstraction.name].keep if own else ()
    defined = stated.abstraction.expressions.keys() - known
    return replace(
        result,
        markov=stated.markov,
        evidence=kind,
        abstraction=abstractions.reported_name(model, abstraction),
        keep=tuple(labels.values()),
        spelled_out=tuple(labels[label] for label in labels if label in defined),
        same_model=stated.model.hash == model.summary.hash,
        new_components=new,
        named_by_model=own,
    )


def _as_asked(
    result: RecheckResult, abstraction: Abstraction, stated: Certificate, gate: _Gate
) -> tuple[RecheckResult, Goal | None]:
    """With the advice to check: the user's or, where they expect nothing, the certificate's."""
    if gate.abstraction:
        require(
            abstractions.show_the_same(gate.abstraction, abstraction),
            f"it is about another abstraction than {gate.abstraction.name}",
        )
        result = replace(result, as_asked=True, new_components=())
    is_expected = gate.claim in (None, result.markov)
    require(is_expected, f"it claims {result.markov or 'no verdict'}, and you expect {gate.claim}")
    goal = gate.goal
    if stated.advice and not goal and not gate.claim:
        goal = stated.advice.word, LossLimit.parse(stated.advice.max_loss)
    return replace(result, advice=goal[0], max_loss=goal[1].text) if goal else result, goal


def _checked(
    result: RecheckResult, model: Model, stated: Certificate, abstraction: Abstraction
) -> RecheckResult:
    lean = reduced(model)
    if stated.evidence:
        _KINDS[stated.evidence.kind].check(lean, abstraction, stated.evidence)
    if not (record := stated.values):
        return result
    announce("checking its values")
    try:
        with _refusing_what_does_not_fit():
            check_optimum(lean, record.optimum)
            if record.policy:
                check_policy(lean, abstraction, record.policy)
            if record.best:
                check_policy(lean, keeping(record.best.reads), record.best)
            # Coq has the arcs as they are written, and beliefs cannot be carried over to more.
            if record.controller:
                check_controller(model, abstraction, record.controller)
            if record.ceiling:
                check_ceiling(model, abstraction, record.ceiling)
    except Refused as error:
        # A verdict often outlives a change of the rewards, and values seldom do.
        status = RecheckStatus.REFUSED if result.same_model else RecheckStatus.OUTDATED
        return replace(result, values=CertifiedValues(status=status, reason=str(error)))
    return replace(result, values=certified_values(record))


def _judged(
    result: RecheckResult, model: Model, stated: Certificate, gate: _Gate, goal: Goal | None
) -> RecheckResult:
    """The status, now that the verdict and the values have been checked."""

    def undecided(reason: str) -> RecheckResult:
        return replace(result, status=RecheckStatus.UNDECIDED, reason=reason)

    but = "its verdict holds, but " * bool(stated.evidence)
    on_values = result.values.status if result.values else None
    if on_values == RecheckStatus.REFUSED:
        return replace(result, reason=f"{but}its values do not hold")
    reasons = [_KINDS[stated.evidence.kind].because] if stated.evidence else []
    if goal:
        advice, limit = goal
        wanted = _LOSSES[advice].format(limit.text)
        if not limit.supports(
            advice, stated.values if on_values == RecheckStatus.ACCEPTED else None
        ):
            if stated.advice and stated.advice.word == advice and not stated.advice.shown:
                return undecided(f"{but}no bounds were found to show {wanted}. {_WHY_NO_BOUNDS}")
            return replace(result, reason=f"{but}it does not show {wanted}")
        reasons.append(f"its bounds show {wanted}")
    if result.new_components:
        new = listed(result.new_components, 12)
        return undecided(f"it holds for what it keeps, but was written before the model had {new}")
    if goal and all(model.ranges.of(term.expr).values == {0} for term in model.reward):
        return undecided("no reward is ever paid, so every policy earns the same")
    if model.estimated and (gate.claim or goal):
        return undecided("it holds for an estimated model, and need not for the system behind that")
    return replace(result, status=RecheckStatus.ACCEPTED, reason="; ".join(reasons))


def _through_coq(
    model: Model,
    abstraction: Abstraction,
    stated: Certificate,
    goal: Goal | None,
    file: PathLike | None,
    seconds: float,
) -> CoqCheck:
    try:
        if file is None:
            find_coq()
        announce("writing the model for Coq")
        exported = export(model, abstraction, stated, goal)
        if file is not None:
            write_text(file, exported.source)
        check_in_coq(exported.source, seconds)
    except TooLarge as error:
        fix = "Check a smaller instance (--set), or leave out --coq"
        reason = f"the model is too large for Coq: {error}. {fix}"
        return CoqCheck(status=RecheckStatus.NOT_RUN, reason=reason)
    except NotRun as error:
        return CoqCheck(status=RecheckStatus.NOT_RUN, reason=str(error))
    except Refused as error:
        return CoqCheck(status=RecheckStatus.REFUSED, reason=str(error))
    on_values = RecheckStatus.NOT_RUN if exported.values_left_out else RecheckStatus.ACCEPTED
    return CoqCheck(
        status=RecheckStatus.ACCEPTED,
        reason="the kernel proved the claim, with no assumption",
        states=exported.states,
        whole_model=exported.whole,
        form=exported.form,
        values=on_values if stated.values else None,
        values_reason=exported.values_left_out,
        theorems=exported.theorems,
    )
