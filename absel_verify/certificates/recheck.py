"""`recheck`: does a certificate show its claim about this model?"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple

from flint import fmpq

from absel_verify.certificates import abstractions, format
from absel_verify.certificates.basis import check_basis
from absel_verify.certificates.coq.export import Form, export
from absel_verify.certificates.coq.running import NotRun, check_in_coq, find_coq
from absel_verify.certificates.format import Certificate, Claim, Refused, ValuesRecord, require
from absel_verify.certificates.graph import check_graph, check_invariant, check_one_step
from absel_verify.certificates.reduction import reduced
from absel_verify.certificates.regions import check_local
from absel_verify.certificates.values import check_optimum, check_policy, lost_share
from absel_verify.certificates.witness import check_witness
from absel_verify.core.argument_types import ModelLike
from absel_verify.core.errors import NOWHERE, InputError, TooLarge
from absel_verify.core.files import PathLike, protecting, write_text
from absel_verify.core.progress import announce
from absel_verify.core.results import UntypedResult, listed
from absel_verify.formats.sources import load
from absel_verify.model.expressions.numbers import fraction, from_decimal
from absel_verify.model.factored_mdp import Abstraction, Model, ModelSummary
from absel_verify.model.memory import remembering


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
# What a state, value or expression of the wrong shape raises. Each leads to a refusal.
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, StopIteration, RecursionError)

Ends = tuple[float | None, float | None]


class RecheckStatus(StrEnum):
    """It equals its word. Only a part of the check can be `not_run` or `outdated`."""

    ACCEPTED = auto()
    REFUSED = auto()
    UNDECIDED = auto()
    NOT_RUN = auto()
    OUTDATED = auto()


@dataclass(frozen=True)
class CoqCheck:
    """Coq was given the model as `form`: all of it if `whole_model`, and else the components that
    matter. `states` is how many it went through, if any. `values` is its answer on those."""

    status: RecheckStatus
    reason: str
    states: int | None = None
    whole_model: bool | None = None
    form: Form | None = None
    values: RecheckStatus | None = None
    values_reason: str | None = None


@dataclass(frozen=True)
class CertifiedValues:
    """The ranges are given only if they are accepted. `value_range` is of the best memoryless
    policy, and `loss_share` is the most that it loses, as a share of the optimum's size."""

    status: RecheckStatus
    reason: str
    optimal_range: Ends = (None, None)
    value_range: Ends = (None, None)
    loss_range: Ends = (None, None)
    loss_share: float | None = None


@dataclass(frozen=True)
class RecheckResult(UntypedResult):
    """Whether a certificate shows its claim about a model.

    Attributes:
        status: "accepted", "refused", or "undecided" if a check could not finish or the model has
            new components.
        markov: The claim about `keep`. It holds only if the status is "accepted".
        spelled_out: The entries of `keep` that the certificate itself defines.
        same_model: Whether the certificate was written for this very model.
        new_components: The components and features that the certificate did not know.
        named_by_model: Whether `abstraction` names the same abstraction in the model.
        values: The bounds on the optimum, the value and the loss, if the certificate has any.
    """

    kind: ClassVar[str] = "recheck"

    model: ModelSummary
    certificate: str | None
    status: RecheckStatus
    reason: str
    markov: Claim | None = None
    evidence: str | None = None
    abstraction: str | None = None
    keep: tuple[str, ...] | None = None
    spelled_out: tuple[str, ...] = ()
    same_model: bool | None = None
    coq: CoqCheck | None = None
    new_components: tuple[str, ...] = ()
    named_by_model: bool = False
    values: CertifiedValues | None = None

    def __bool__(self) -> bool:
        raise TypeError('a result is not true or false: test result.status == "accepted"')


def recheck(
    model: ModelLike,
    certificate: PathLike | Mapping[str, Any],
    *,
    coq: bool = False,
    coq_file: PathLike | None = None,
    timeout: float = 300,
    max_loss: float | str | None = None,
) -> RecheckResult:
    """Check a certificate against a model, in exact arithmetic.

    Args:
        model: Anything that `load` takes.
        certificate: A file that `check` wrote, or its JSON data.
        coq: Whether Coq's kernel checks the claim as well.
        coq_file: Where to keep the file that Coq is given. It implies `coq`.
        timeout: How many seconds Coq may take.
        max_loss: A loss such as 0.5 or "5%". The certificate is then refused unless it shows that
            the abstraction loses no more.

    Returns:
        The claim, and whether the certificate shows it.

    Raises:
        InputError: If the model cannot be read, or the file is no certificate.

    Example:
        >>> import tempfile
        >>> from absel_verify import check
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     found = check("inventory", "stock", certificates=folder)["stock"]
        ...     print(recheck("inventory", found.certificate).status)
        accepted
    """
    limit = None if max_loss is None else _LossLimit.parse(max_loss)
    with protecting([model, certificate], [coq_file]):
        loaded = load(model).without_memory
        if isinstance(certificate, Mapping):
            path, document = None, dict(certificate)
            format.check_header(document, NOWHERE)
        else:
            path, document = os.fspath(certificate), format.read_document(certificate)
        announce("checking the certificate")
        result = RecheckResult(loaded.summary, path, RecheckStatus.REFUSED, "")
        try:
            with _refusing_what_does_not_fit():
                stated = format.decoded(document)
                result = replace(result, new_components=abstractions.new_components(loaded, stated))
                abstraction = abstractions.read_abstraction(loaded, stated.abstraction)
                result = _with_claim(result, loaded, stated, abstraction)
                judged = remembering(loaded, [abstraction])
                result = _checked(result, reduced(judged), stated, abstraction, limit)
        except Refused as error:
            return replace(result, reason=str(error))
        except TooLarge as error:
            reason = f"it is too large to check: {error}"
            return replace(result, status=RecheckStatus.UNDECIDED, reason=reason)
        if result.status != RecheckStatus.ACCEPTED or (not coq and coq_file is None):
            return result
        has_values = result.values and result.values.status == RecheckStatus.ACCEPTED
        values = stated.values if has_values else None
        second = _through_coq(judged, abstraction, stated, values, coq_file, timeout)
    skipped = RecheckStatus.NOT_RUN in (second.status, limit and second.values)
    return replace(result, coq=second, status=RecheckStatus.UNDECIDED if skipped else second.status)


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
    require(
        result.new_components or not abstractions.is_misnamed(model, abstraction),
        f"the model's abstraction {abstraction.name} is not the one that the certificate is about",
    )
    shows = _KINDS[stated.evidence.kind].shows
    require(stated.markov == shows, "its evidence is not of the kind its claim needs")
    own = abstractions.is_the_models_own(model, abstraction)
    return replace(
        result,
        markov=stated.markov,
        evidence=stated.evidence.kind,
        abstraction=abstraction.name,
        keep=abstraction.keep,
        spelled_out=() if own else tuple(stated.abstraction.expressions),
        same_model=stated.model.hash == model.summary.hash,
        named_by_model=own,
    )


def _checked(
    result: RecheckResult,
    lean: Model,
    stated: Certificate,
    abstraction: Abstraction,
    limit: _LossLimit | None,
) -> RecheckResult:
    method = _KINDS[stated.evidence.kind]
    method.check(lean, abstraction, stated.evidence)
    values = None
    if stated.values:
        values = _checked_values(lean, abstraction, stated.values, result.same_model)
    result = replace(result, values=values)
    if values and values.status == RecheckStatus.REFUSED:
        return replace(result, reason="its verdict holds, but its values do not")
    if limit:
        holds = values and values.status == RecheckStatus.ACCEPTED and limit.is_met(stated.values)
        if not holds:
            reason = f"its verdict holds, but it does not show a loss of at most {limit.text}"
            return replace(result, reason=reason)
    if result.new_components:
        new = listed(result.new_components, 12)
        reason = f"it holds for what it keeps, but was written before the model had {new}"
        return replace(result, status=RecheckStatus.UNDECIDED, reason=reason)
    return replace(result, status=RecheckStatus.ACCEPTED, reason=method.because)


def _checked_values(
    lean: Model, abstraction: Abstraction, record: ValuesRecord, same_model: bool | None
) -> CertifiedValues:
    announce("checking its values")
    try:
        with _refusing_what_does_not_fit():
            check_optimum(lean, record.optimum)
            if record.policy:
                check_policy(lean, abstraction, record.policy)
    except Refused as error:
        # A verdict often outlives a change of the rewards, and values seldom do.
        status = RecheckStatus.REFUSED if same_model else RecheckStatus.OUTDATED
        return CertifiedValues(status, str(error))
    high, reason = record.optimum.bound, "no backup raises the optimum's vector"
    if not record.policy:
        return CertifiedValues(RecheckStatus.ACCEPTED, reason, (None, _outward(high, math.inf)))
    low = record.policy.earns.bound
    both, share = (_outward(low, -math.inf), _outward(high, math.inf)), lost_share(low, high)
    return CertifiedValues(
        status=RecheckStatus.ACCEPTED,
        reason=f"{reason}, or lowers the policy's",
        optimal_range=both,
        value_range=both,
        loss_range=(0.0, _outward(high - low, math.inf)),
        loss_share=None if share is None else _outward(share, math.inf),
    )


def _outward(exact: fmpq, towards: float) -> float | None:
    try:
        near = float(number := fraction(exact))
    except OverflowError:
        return None
    return near if near == number else math.nextafter(near, towards)


class _LossLimit(NamedTuple):
    text: str
    amount: Fraction
    is_share: bool

    @staticmethod
    def parse(given: float | str) -> _LossLimit:
        text = str(given).strip()
        try:
            amount = Fraction(from_decimal(text.removesuffix("%").strip()))
        except (ArithmeticError, ValueError):
            amount = Fraction(-1)
        if amount < 0:
            raise InputError(f"'{text}' is no maximum loss", "Write one such as 0.5 or 5%.")
        return _LossLimit(text, amount / 100 if text.endswith("%") else amount, text.endswith("%"))

    def is_met(self, values: ValuesRecord | None) -> bool:
        if not values or not values.policy:
            return False
        low, high = values.policy.earns.bound, values.optimum.bound
        loss = lost_share(low, high) if self.is_share else high - low
        return loss is not None and fraction(loss) <= self.amount


def _through_coq(
    model: Model,
    abstraction: Abstraction,
    stated: Certificate,
    values: ValuesRecord | None,
    file: PathLike | None,
    seconds: float,
) -> CoqCheck:
    try:
        if file is None:
            find_coq()
        announce("writing the model for Coq")
        exported = export(model, abstraction, stated.evidence, values)
        if file is not None:
            write_text(file, exported.source)
        check_in_coq(exported.source, seconds)
    except TooLarge as error:
        fix = "Check a smaller instance (--set), or leave out --coq"
        return CoqCheck(RecheckStatus.NOT_RUN, f"the model is too large for Coq: {error}. {fix}")
    except NotRun as error:
        return CoqCheck(RecheckStatus.NOT_RUN, str(error))
    except Refused as error:
        return CoqCheck(RecheckStatus.REFUSED, str(error))
    on_values = RecheckStatus.NOT_RUN if exported.values_left_out else RecheckStatus.ACCEPTED
    return CoqCheck(
        status=RecheckStatus.ACCEPTED,
        reason="the kernel proved the claim, with no assumption",
        states=exported.states,
        whole_model=exported.whole,
        form=exported.form,
        values=on_values if values else None,
        values_reason=exported.values_left_out,
    )
