from __future__ import annotations

from collections import Counter

from absel_verify.report import phrases
from absel_verify.report.page import (
    Block,
    Case,
    Heading,
    Mark,
    Page,
    Paragraph,
    Table,
    Tone,
    overall_tone,
)
from absel_verify.report.witness_text import witness_blocks, witness_text
from absel_verify.results import Document, listed

TONES = {"proved": Tone.GOOD, "refuted": Tone.BAD, "unknown": Tone.UNDECIDED}
_METHODS = {
    "graph": "exact, on the graph",
    "invariant": "exact, by an invariant",
    "local": "exact, group by group",
    "search": "exact witness",
    "complete": "exact, on listed states",
    "none": "undecided",
}
_WITHIN = {True: Tone.GOOD, False: Tone.BAD, None: Tone.UNDECIDED}
_YES_NO = {True: "yes", False: "no", None: "?"}
_MOST_WITNESSES = 12


def page(document: Document) -> Page:
    results = document["abstractions"]
    cases = [_case(document, result) for result in results]
    blocks = [*phrases.model_blocks(document), _summary(document), *_remarks(document)]
    failed = [result for result in results if result["markov"] != "proved"]
    for result in failed[:_MOST_WITNESSES]:
        blocks += _details(result)
    if len(failed) > _MOST_WITNESSES:
        rest = len(failed) - _MOST_WITNESSES
        blocks.append(Paragraph(f"The JSON and JUnit reports explain the other {rest:,}."))
    decision = Mark(_headline(document, cases), overall_tone(cases))
    return Page(f"Abstractions of {document['model']['name']}", decision, blocks, cases)


def _headline(document: Document, cases: list[Case]) -> str:
    counts = Counter(result["markov"] for result in document["abstractions"])
    words = {"proved": "proved Markov", "refuted": "refuted", "unknown": "unknown"}
    verdicts = ", ".join(f"{counts[key]:,} {word}" for key, word in words.items() if counts[key])
    if not document["max_loss"]:
        return verdicts
    within = sum(case.tone is Tone.GOOD for case in cases)
    limit = phrases.max_loss(document["max_loss"])
    return f"{within:,} of {len(cases):,} shown to lose at most {limit}; {verdicts}"


def _loss(document: Document, result: Document) -> str:
    if result["value_loss"] is None and (result["value_reason"] or "").startswith(
        "unbounded below"
    ):
        return "unbounded"
    at_most = result["markov"] != "proved"
    return phrases.loss(result["value_loss"], document["optimal_value"], at_most)


def _summary(document: Document) -> Table:
    def row(result: Document) -> list[str | Mark]:
        loss = _loss(document, result)
        return [
            result["name"],
            Mark(result["markov"], TONES[result["markov"]]),
            phrases.number(result["value"]),
            Mark(loss, _WITHIN[result["within_max_loss"]]) if document["max_loss"] else loss,
            phrases.size(result["log10_states"]),
            _YES_NO[result["bisimulation"]],
            _METHODS[result["method"]],
        ]

    columns = ["Abstraction", "Markov", "Value", "Loss", "States", "Bisimulation", "How known"]
    return Table(columns, [row(result) for result in document["abstractions"]])


def _remarks(document: Document) -> list[Block]:
    """Why abstractions are Markov and why values are missing, once for all that share a reason."""
    names: dict[str, list[str]] = {}
    for result in document["abstractions"]:
        if result["markov"] == "proved":
            names.setdefault(f"Markov, since {result['reason']}", []).append(result["name"])
        if result["value_reason"] not in (None, document["optimal_value_reason"]):
            names.setdefault(f"the value is {result['value_reason']}", []).append(result["name"])
    remarks = [f"{listed(group, 4)}: {remark}." for remark, group in names.items()]
    if any(r["markov"] != "proved" and r["value_loss"] for r in document["abstractions"]):
        remarks.append("≤ marks the loss of the best policy found, run in the true model.")
    return [Paragraph(remark) for remark in remarks[-_MOST_WITNESSES:]]


def advice(result: Document) -> list[str]:
    lines = []
    if result["first_step_only"]:
        lines.append(
            "Only the first step differs: from the second on it is Markov. "
            "That is usually a slip in `start`."
        )
    if result["mend"]:
        caveat = "" if result["mend_is_fewest"] else " (fewer may do)"
        lines.append(f"To mend it, also keep {listed(result['mend'], 10)}{caveat}.")
    return lines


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
        tone = _WITHIN[result["within_max_loss"]]
        message = f"loss {_loss(document, result)}, allowed {phrases.max_loss(limit)}; {message}"
    detail = [witness_text(result["witness"]), *advice(result)] if result["witness"] else []
    return Case(result["name"], tone, message, "\n".join(detail))
