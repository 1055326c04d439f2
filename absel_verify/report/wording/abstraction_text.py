"""Verdicts and values of abstractions, as `check` and `suggest` both show them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from absel_verify.core.results import Document
from absel_verify.report.page import TONE_OF_TRUTH, Block, Figure, Mark, Table, Tone
from absel_verify.report.wording import phrases
from absel_verify.report.wording.estimate_text import estimated_loss, estimated_value
from absel_verify.report.wording.value_text import (
    loss_text,
    random_play_distance,
    share_of_distance,
)

TONES = {"proved": Tone.GOOD, "refuted": Tone.BAD, "unknown": Tone.UNDECIDED}
_METHODS = {
    "graph": "exact, on the graph",
    "invariant": "exact, by an invariant",
    "local": "exact, group by group",
    "search": "exact witness",
    "complete": "exact, by enumeration",
    "none": "undecided",
}
_YES_NO = {True: "yes", False: "no", None: "?"}


def summary(document: Document, results: Sequence[Document]) -> Table:
    distance = random_play_distance(document)

    def row(result: Document) -> list[str | Mark]:
        loss: str | Mark = estimated_loss(result) or loss_text(document, result)
        if document.get("max_loss"):
            loss = Mark(str(loss), TONE_OF_TRUTH[result["within_max_loss"]])
        return [
            result["name"],
            Mark(result["markov"], TONES[result["markov"]]),
            estimated_value(result) or phrases.number(result["value"]),
            loss,
            *([share_of_distance(result, distance)] if distance else []),
            phrases.size(result["log10_states"]),
            _YES_NO[result["bisimulation"]],
            _METHODS[result["method"]],
        ]

    columns = ["Abstraction", "Markov", "Value", "Loss", *["To random play"] * bool(distance)]
    return Table([*columns, "States", "Bisimulation", "How known"], list(map(row, results)))


def front_figure(document: Document, results: Sequence[Document], joined: bool) -> list[Block]:
    valued = [result for result in results if result["value"] is not None]

    def draw() -> str:
        from absel_verify.report.pictures.front import draw_front

        return draw_front(document, valued, joined)

    return [Figure("Size against value.", draw)] if len(valued) > 1 else []


def network_figure(document: Document, types: Mapping[str, str]) -> Figure:
    def draw() -> str:
        from absel_verify.report.pictures.network import draw_network

        return draw_network(document["network"], types)

    how = "as classified" if types else "read off the arcs alone"
    return Figure(
        f"Arcs pass through local variables. Component types are {how}.", draw, "The network"
    )
