from __future__ import annotations

from absel_verify.report import phrases
from absel_verify.report.page import Block, Case, Mark, Page, Paragraph, Table, Tone
from absel_verify.results import Document, listed

_TONES = {"accepted": Tone.GOOD, "refused": Tone.BAD}
_CLAIMS = {"proved": "is Markov", "refuted": "is not Markov"}


def page(document: Document) -> Page:
    status, coq = document["status"], document["coq"]
    # Coq is asked only about what the exact checker has accepted.
    checks = [("exact checker", "accepted" if coq else status, document["reason"])]
    if coq:
        checks.append(("Coq", coq["status"], coq["reason"] + _scope(coq)))
    rows: list[list[str | Mark]] = [
        [name, _mark(outcome), f"{why}."] for name, outcome, why in checks
    ]
    blocks: list[Block] = [
        *phrases.model_blocks(document),
        *map(Paragraph, _claim(document)),
        Table(["Check", "Outcome", "Why"], rows),
    ]
    headline = status
    if status == "accepted":
        headline += f": {document['abstraction']} {_CLAIMS[document['markov']]}"
    cases = [Case(name, _mark(outcome).tone, why) for name, outcome, why in checks]
    title = f"Certificate for {document['model']['name']}"
    return Page(title, Mark(headline, _mark(status).tone), blocks, cases)


def _mark(status: str) -> Mark:
    return Mark(status.replace("_", " "), _TONES.get(status, Tone.UNDECIDED))


def _claim(document: Document) -> list[str]:
    if document["markov"] is None:
        return []
    lines = [
        f"It claims that {document['abstraction']}, which keeps {listed(document['keep'], 12)}, "
        f"{_CLAIMS[document['markov']]}. Its evidence: {document['evidence']}."
    ]
    if document["spelled_out"]:
        lines.append(f"The certificate itself defines {listed(document['spelled_out'])}.")
    if not document["same_model"]:
        lines.append("It was written for another model, or another version of this one.")
    return lines


def _scope(coq: Document) -> str:
    if coq["states"] is None:
        return ""
    over = "the whole model" if coq["whole_model"] else "the components that matter"
    return f", for {phrases.count(coq['states'], 'reachable state')} of {over}"
