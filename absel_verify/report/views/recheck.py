from __future__ import annotations

from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from absel_verify.certificates.result import (
    CertifiedValues,
    Claim,
    CoqCheck,
    Form,
    RecheckResult,
    RecheckStatus,
)
from absel_verify.core.results import listed
from absel_verify.report.page import Block, Case, Code, Mark, Page, Paragraph, Table, Tone
from absel_verify.report.wording import phrases

_TONES = {RecheckStatus.ACCEPTED: Tone.GOOD, RecheckStatus.REFUSED: Tone.BAD}
_CLAIMS = {Claim.PROVED: "is Markov", Claim.REFUTED: "is not Markov"}
_DOWN, _UP = Context(7, ROUND_FLOOR), Context(7, ROUND_CEILING)
_ROUGHLY_DOWN, _ROUGHLY_UP = Context(3, ROUND_FLOOR), Context(3, ROUND_CEILING)
_LOSSES = {
    "keep": "loses at most {}",
    "add_memory": "loses at most {} with memory (add_memory)",
    "add_feature": "loses more than {} with any memory (add_feature)",
}
_STATED = ("verdict", "loss", "advice")
_LONGEST_THEOREM = 200


def page(result: RecheckResult) -> Page:
    status, coq, values = result.status, result.coq, result.values
    # Coq is asked only about what the exact checker has accepted.
    checks = [_case("exact checker", RecheckStatus.ACCEPTED if coq else status, result.reason)]
    if values:
        checks.append(_case("exact checker, values", values.status, values.reason, False))
    if coq:
        checks.append(_case("Coq", coq.status, coq.reason + _scope(coq)))
    if coq and coq.values:
        why = coq.values_reason or "the kernel proved the bounds too"
        checks.append(_case("Coq, values", coq.values, why, status != RecheckStatus.ACCEPTED))
    rows: list[list[str | Mark]] = [[case.name, mark, f"{case.message}."] for case, mark in checks]
    blocks: list[Block] = [
        *phrases.model_paragraphs(result.model),
        *map(Paragraph, [*_claim(result), *_values(values)]),
        Table(["Check", "Outcome", "Why"], rows),
        *_theorems(coq),
    ]
    headline = Mark(_headline(result), _TONES.get(status, Tone.UNDECIDED))
    title = f"Certificate for {result.model.name}"
    return Page(title, headline, blocks, [case for case, _ in checks])


def _case(name: str, status: RecheckStatus, why: str, is_needed: bool = True) -> tuple[Case, Mark]:
    """What was not checked leaves the result undecided only if it `is_needed`."""
    tone = _TONES.get(status, Tone.UNDECIDED if is_needed else Tone.NEUTRAL)
    return Case(name, tone, why), Mark(status.replace("_", " "), tone)


def _headline(result: RecheckResult) -> str:
    status = result.status
    if status == RecheckStatus.UNDECIDED and result.new_components:
        return f"{status}: the certificate does not know {listed(result.new_components)}"
    if status != RecheckStatus.ACCEPTED:
        return status
    # A name such as "without c" means something else once the model has changed.
    claim, kept = _predicate(result), _kept(result, 6)
    if result.named_by_model:
        return f"{status}: {result.abstraction} {claim} (it keeps {kept})"
    return f"{status}: keeping {kept} {claim}"


def _predicate(result: RecheckResult) -> str:
    parts = [_CLAIMS[result.markov]] if result.markov else []
    if result.advice:
        parts.append(_LOSSES[result.advice].format(result.max_loss))
    return " and ".join(parts)


def _kept(result: RecheckResult, most: int) -> str:
    """A label that only the certificate defines must not pass for one of the model's."""
    own = () if result.as_asked else result.spelled_out
    labels = sorted(result.keep or (), key=lambda label: label not in own)
    return listed([f"the certificate's own {k!a}" if k in own else k for k in labels], most)


def _claim(result: RecheckResult) -> list[str]:
    if not (claim := _predicate(result)):
        return []
    evidence = f" Its evidence: {result.evidence}." if result.evidence else ""
    lines = [f"The claim is that keeping {_kept(result, 12)} {claim}.{evidence}"]
    if result.spelled_out and not result.as_asked:
        lines.append("To hold it to the abstraction that you mean, give --keep or --labels.")
    if not result.same_model:
        lines.append("It was written for another model, or another version of this one.")
    if new := result.new_components:
        lines.append(
            f"New in the model: {listed(new, 12)}. The certificate says nothing about keeping "
            "what is new, as --drop would. Write it again with check --certificates."
        )
    return lines


def _values(values: CertifiedValues | None) -> list[str]:
    if not values or (high := values.optimal_range[1]) is None:
        return []
    sentence = f"No agent earns more than {_rounded(high, _UP)}."
    if (low := values.value_range[0]) is not None and (loss := values.loss_range[1]) is not None:
        share = values.loss_share
        percent = "" if share is None else f" ({_rounded(share, _ROUGHLY_UP, 2)}%)"
        sentence += (
            f" Its policy earns at least {_rounded(low, _DOWN)}, so the abstraction loses at most"
            f" {_rounded(loss, _ROUGHLY_UP)}{percent}."
        )
    (floor, ceiling), (least, most) = values.memory_range, values.memory_loss_range
    if floor is not None and floor != low and most is not None:
        sentence += (
            f" Its controller earns at least {_rounded(floor, _DOWN)}, so with memory the"
            f" abstraction loses at most {_rounded(most, _ROUGHLY_UP)}."
        )
    if least and ceiling is not None and (best := values.optimal_range[0]) is not None:
        sentence += (
            f" One that sees the state earns at least {_rounded(best, _DOWN)}, and none that sees"
            f" only the abstraction earns more than {_rounded(ceiling, _UP)}. So with any memory"
            f" the abstraction loses at least {_rounded(least, _ROUGHLY_DOWN)}."
        )
    return [sentence]


def _rounded(bound: float, outwards: Context, shift: int = 0) -> str:
    return f"{float(outwards.create_decimal_from_float(bound).scaleb(shift)):.7g}"


def _scope(coq: CoqCheck) -> str:
    if coq.whole_model is None:
        return ""
    over = "the whole model" if coq.whole_model else "the components that matter"
    if coq.form == Form.RULES:
        return f", on the rules of {over}"
    return f", for {phrases.count(coq.states or 0, 'reachable state')} of {over}"


def _theorems(coq: CoqCheck | None) -> list[Block]:
    """Those that are short enough to read here. The JSON and --coq-file have all."""
    theorems = coq.theorems.items() if coq else ()
    lines = [f"Theorem {name} : {claim}." for name, claim in theorems if name in _STATED]
    short = [line for line in lines if len(line) <= _LONGEST_THEOREM]
    return [Code("\n".join(short))] if short else []
