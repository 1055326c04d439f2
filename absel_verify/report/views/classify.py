from __future__ import annotations

from collections import Counter

from absel_verify.analysis.classify import ClassifyResult, ComponentType
from absel_verify.core.results import listed
from absel_verify.report.page import Case, Figure, Mark, Page, Paragraph, Table, Tone
from absel_verify.report.wording import phrases

_UNFOLDED_UP_TO = 40


def page(result: ClassifyResult) -> Page:
    components = result.components
    unsettled = [c.name for c in components if not c.settled]
    counts = Counter(c.relevance if c.settled else "not settled" for c in components)
    headline = ", ".join(f"{count:,} {relevance}" for relevance, count in counts.most_common())

    def draw() -> str:
        from absel_verify.report.pictures.network import draw_network

        return draw_network(result.network, {c.name: c.relevance for c in components})

    blocks = [
        *phrases.model_paragraphs(result.model),
        Paragraph(f"Types are exact, and relative to the kept set: {listed(result.keep, 12)}."),
        Table(["Component", "Relevance", "Why", "Next value", "Why"], _rows(result)),
        Paragraph("A type is no verdict: `check` says whether a set is safe to drop."),
    ]
    if unsettled:
        option = result.stopped_by or "effort"
        doubt = f"Not settled, so given on the safe side (raise --{option}): {listed(unsettled)}."
        blocks.append(Paragraph(doubt))
    blocks.append(Figure("Arcs pass through local variables.", draw, "The network"))
    cases = [
        Case(c.name, Tone.GOOD if c.settled else Tone.UNDECIDED, f"{c.relevance}: {c.reason}")
        for c in components
    ]
    decision = Mark(headline, Tone.UNDECIDED if unsettled else Tone.NEUTRAL)
    return Page(f"Components of {result.model.name}", decision, blocks, cases)


def _rows(result: ClassifyResult) -> list[list[str]]:
    """In a long list, the members of a family that have one type are folded after the first."""
    folding = len(result.components) > _UNFOLDED_UP_TO
    family = {node.name: node.family for node in result.network if folding}
    groups: dict[tuple[str, str, str], list[ComponentType]] = {}
    for c in result.components:
        relevance = c.relevance + "?" * (not c.settled)
        groups.setdefault((family.get(c.name) or c.name, relevance, _noise(c)), []).append(c)
    rows = []
    for (_, relevance, noise), (first, *others) in groups.items():
        rows.append([first.name, relevance, first.reason, noise, first.independence_reason])
        if others:
            rows.append([listed([c.name for c in others], 3), relevance, "", noise, ""])
    return rows


def _noise(component: ComponentType) -> str:
    if component.iid_noise:
        return "i.i.d. noise"
    return "independent" if component.independent else "dependent"
