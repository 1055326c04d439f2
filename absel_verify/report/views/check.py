from __future__ import annotations

from collections import Counter

from absel_verify.report import phrases
from absel_verify.report.abstraction_text import (
    TONES,
    advice,
    bound_remark,
    front_figure,
    loss_text,
    network_figure,
    summary,
)
from absel_verify.report.off_policy_text import off_policy_blocks
from absel_verify.report.page import (
    TONE_OF_TRUTH,
    Block,
    Case,
    Heading,
    Mark,
    Page,
    Paragraph,
    Tone,
    overall_tone,
)
from absel_verify.report.witness_text import witness_blocks, witness_text
from absel_verify.results import Document, listed

_MOST_WITNESSES = 12


def page(document: Document) -> Page:
    results = document["abstractions"]
    cases = [_case(document, result) for result in results]
    blocks = [*phrases.model_blocks(document), summary(document, results), *_remarks(document)]
    blocks += [*bound_remark(results), *front_figure(document, results, joined=False)]
    failed = [result for result in results if result["markov"] != "proved"]
    for result in failed[:_MOST_WITNESSES]:
        blocks += _details(result)
    if len(failed) > _MOST_WITNESSES:
        rest = len(failed) - _MOST_WITNESSES
        blocks.append(Paragraph(f"The JSON and JUnit reports explain the other {rest:,}."))
    blocks += off_policy_blocks(document["off_policy"]) if document["off_policy"] else ()
    blocks.append(network_figure(document, {}))
    decision = Mark(_headline(document, cases), overall_tone(cases))
    return Page(f"Abstractions of {document['model']['name']}", decision, blocks, cases)


def _headline(document: Document, cases: list[Case]) -> str:
    counts = Counter(result["markov"] for result in document["abstractions"])
    words = {"proved": "proved Markov", "refuted": "refuted", "unknown": "unknown"}
    verdicts = ", ".join(f"{counts[key]:,} {word}" for key, word in words.items() if counts[key])
    if not document["max_loss"]:
        results = document["abstractions"]
        free = [r["name"] for r in results if r["markov"] == "proved" and r["value_loss"] == 0]
        return f"{verdicts}; Markov at no loss: {listed(free, 3)}" if free else verdicts
    within = sum(case.tone is Tone.GOOD for case in cases)
    limit = phrases.max_loss(document["max_loss"])
    return f"{within:,} of {len(cases):,} shown to lose at most {limit}; {verdicts}"


def _remarks(document: Document) -> list[Block]:
    """Why abstractions are Markov and why values are missing, once for all that share a reason."""
    names: dict[str, list[str]] = {}
    for result in document["abstractions"]:
        if result["markov"] == "proved":
            names.setdefault(f"Markov, since {result['reason']}", []).append(result["name"])
        if result["value_reason"] not in (None, document["optimal_value_reason"]):
            names.setdefault(f"the value is {result['value_reason']}", []).append(result["name"])
    remarks = [f"{listed(group, 4)}: {remark}." for remark, group in names.items()]
    if paths := [one["certificate"] for one in document["abstractions"] if one["certificate"]]:
        remarks.append(f"Certificates, for `recheck`: {listed(paths, 3)}.")
    return [Paragraph(remark) for remark in remarks[-_MOST_WITNESSES:]]


def _details(result: Document) -> list[Block]:
    if not result["witness"]:
        return [Heading(f"{result['name']}: unknown"), Paragraph(f"There is {result['reason']}.")]
    return [
        Heading(f"{result['name']}: not Markov"),
        *witness_blocks(result["witness"]),
        *map(Paragraph, advice(result)),
    ]


def _case(document: Document, result: Document) -> Case:
    message, tone = f"{result['markov']}: {result['reason']}", TONES[result["markov"]]
    if limit := document["max_loss"]:
        tone = TONE_OF_TRUTH[result["within_max_loss"]]
        message = (
            f"loss {loss_text(document, result)}, allowed {phrases.max_loss(limit)}; {message}"
        )
    detail = [witness_text(result["witness"]), *advice(result)] if result["witness"] else []
    return Case(result["name"], tone, message, "\n".join(detail))
