from __future__ import annotations

from collections import Counter

from absel_verify.report import phrases
from absel_verify.report.abstraction_text import network_figure
from absel_verify.report.page import Case, Mark, Page, Paragraph, Table, Tone
from absel_verify.results import Document, listed


def page(document: Document) -> Page:
    components = document["components"]
    counts = Counter(component["relevance"] for component in components)
    headline = ", ".join(f"{count:,} {relevance}" for relevance, count in counts.most_common())
    rows = [
        [c["name"], c["relevance"], c["reason"], _noise(c), c["independence_reason"]]
        for c in components
    ]
    blocks = [
        *phrases.model_blocks(document),
        Paragraph(
            f"Types are exact, and relative to the kept set: {listed(document['keep'], 12)}."
        ),
        Table(["Component", "Relevance", "Why", "Next value", "Why"], rows),
        Paragraph("A type is no verdict: `check` says whether a set is safe to drop."),
        network_figure(document, {c["name"]: c["relevance"] for c in components}),
    ]
    if unsettled := [c["name"] for c in components if not c["settled"]]:
        blocks.append(Paragraph(f"Too large to settle, so on the safe side: {listed(unsettled)}."))
    cases = [Case(c["name"], Tone.GOOD, f"{c['relevance']}: {c['reason']}") for c in components]
    title = f"Components of {document['model']['name']}"
    return Page(title, Mark(headline, Tone.NEUTRAL), blocks, cases)


def _noise(component: Document) -> str:
    if component["fresh"]:
        return "fresh"
    return "independent" if component["independent"] else "dependent"
