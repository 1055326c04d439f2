from __future__ import annotations

from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from absel_verify.core.results import Document, listed
from absel_verify.report.page import Block, Case, Mark, Page, Paragraph, Table, Tone
from absel_verify.report.wording import phrases

_TONES = {"accepted": Tone.GOOD, "refused": Tone.BAD}
_CLAIMS = {"proved": "is Markov", "refuted": "is not Markov"}
_DOWN, _UP = Context(7, ROUND_FLOOR), Context(7, ROUND_CEILING)
_ROUGHLY_UP = Context(3, ROUND_CEILING)


def page(document: Document) -> Page:
    status, coq = document["status"], document["coq"]
    # Coq is asked only about what the exact checker has accepted.
    checks = [_case("exact checker", "accepted" if coq else status, document["reason"])]
    if values := document.get("values"):
        checks.append(_case("exact checker, values", values["status"], values["reason"], False))
    if coq:
        checks.append(_case("Coq", coq["status"], coq["reason"] + _scope(coq)))
    if coq and coq.get("values"):
        why = coq["values_reason"] or "the kernel proved the bounds too"
        checks.append(_case("Coq, values", coq["values"], why, status != "accepted"))
    rows: list[list[str | Mark]] = [[case.name, mark, f"{case.message}."] for case, mark in checks]
    blocks: list[Block] = [
        *phrases.model_blocks(document),
        *map(Paragraph, [*_claim(document), *_values(values)]),
        Table(["Check", "Outcome", "Why"], rows),
    ]
    headline = Mark(_headline(document), _TONES.get(status, Tone.UNDECIDED))
    title = f"Certificate for {document['model']['name']}"
    return Page(title, headline, blocks, [case for case, _ in checks])


def _case(name: str, status: str, why: str, is_needed: bool = True) -> tuple[Case, Mark]:
    """What was not checked leaves the result undecided only if it `is_needed`."""
    tone = _TONES.get(status, Tone.UNDECIDED if is_needed else Tone.NEUTRAL)
    return Case(name, tone, why), Mark(status.replace("_", " "), tone)


def _headline(document: Document) -> str:
    status: str = document["status"]
    if status == "undecided" and (new := document.get("new_components")):
        return f"{status}: the certificate does not know {listed(new)}"
    if status != "accepted":
        return status
    # A name such as "without c" means something else once the model has changed.
    claim, kept = _CLAIMS[document["markov"]], listed(document["keep"])
    if document.get("named_by_model"):
        return f"{status}: {document['abstraction']} {claim} (it keeps {kept})"
    return f"{status}: keeping {kept} {claim}"


def _claim(document: Document) -> list[str]:
    if document["markov"] is None:
        return []
    lines = [
        f"It claims that keeping {listed(document['keep'], 12)} {_CLAIMS[document['markov']]}. "
        f"Its evidence: {document['evidence']}."
    ]
    if document["spelled_out"]:
        lines.append(f"The certificate itself defines {listed(document['spelled_out'])}.")
    if not document["same_model"]:
        lines.append("It was written for another model, or another version of this one.")
    if new := document.get("new_components"):
        lines.append(
            f"New in the model: {listed(new, 12)}. The certificate says nothing about keeping "
            "what is new, as --drop would. Write it again with check --certificates."
        )
    return lines


def _values(values: Document | None) -> list[str]:
    if not values or values["status"] != "accepted" or values["optimal_range"][1] is None:
        return []
    low, high = values["optimal_range"]
    sentence = f"No agent earns more than {_rounded(high, _UP)}."
    if low is not None and (loss := values["loss_range"][1]) is not None:
        share = values["loss_share"]
        percent = "" if share is None else f" ({_rounded(share, _ROUGHLY_UP, 2)}%)"
        sentence += (
            f" Its policy earns at least {_rounded(low, _DOWN)}, so the abstraction loses at most"
            f" {_rounded(loss, _ROUGHLY_UP)}{percent}."
        )
    return [sentence]


def _rounded(bound: float, outwards: Context, shift: int = 0) -> str:
    return f"{float(outwards.create_decimal_from_float(bound).scaleb(shift)):.7g}"


def _scope(coq: Document) -> str:
    if coq["whole_model"] is None:
        return ""
    over = "the whole model" if coq["whole_model"] else "the components that matter"
    if coq.get("form") == "rules":
        return f", on the rules of {over}"
    return f", for {phrases.count(coq['states'], 'reachable state')} of {over}"
