from __future__ import annotations

from collections import Counter

from absel_verify.core.results import Document, listed
from absel_verify.report.page import Case, Mark, Page, Paragraph, Table, Tone
from absel_verify.report.wording import phrases
from absel_verify.report.wording.abstraction_text import network_figure

_UNFOLDED_UP_TO = 40


def page(document: Document) -> Page:
    components = document["components"]
    counts = Counter(component["relevance"] for component in components)
    headline = ", ".join(f"{count:,} {relevance}" for relevance, count in counts.most_common())
    blocks = [
        *phrases.model_blocks(document),
        Paragraph(
            f"Types are exact, and relative to the kept set: {listed(document['keep'], 12)}."
        ),
        Table(["Component", "Relevance", "Why", "Next value", "Why"], _rows(document)),
        Paragraph("A type is no verdict: `check` says whether a set is safe to drop."),
    ]
    if unsettled := [c["name"] for c in components if not c["settled"]]:
        blocks.append(
            Paragraph(f"Not settled within the budget, so on the safe side: {listed(unsettled)}.")
        )
    blocks.append(network_figure(document, {c["name"]: c["relevance"] for c in components}))
    cases = [Case(c["name"], Tone.GOOD, f"{c['relevance']}: {c['reason']}") for c in components]
    title = f"Components of {document['model']['name']}"
    return Page(title, Mark(headline, Tone.NEUTRAL), blocks, cases)


def _rows(document: Document) -> list[list[str]]:
    """In a long list, the members of a family that have one type are folded after the first."""
    family = {node["name"]: node["family"] for node in document["network"]}
    folding = len(document["components"]) > _UNFOLDED_UP_TO
    groups: dict[tuple[str, str, str], list[Document]] = {}
    for c in document["components"]:
        label = (folding and family[c["name"]]) or c["name"]
        groups.setdefault((label, c["relevance"], _noise(c)), []).append(c)
    rows = []
    for (_, relevance, noise), (first, *others) in groups.items():
        rows.append(
            [first["name"], relevance, first["reason"], noise, first["independence_reason"]]
        )
        if others:
            rows.append([listed([c["name"] for c in others], 3), relevance, "", noise, ""])
    return rows


def _noise(component: Document) -> str:
    if component["fresh"]:
        return "i.i.d. noise"
    return "independent" if component["independent"] else "dependent"
