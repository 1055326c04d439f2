"""Verdicts and values of abstractions, as `check` and `suggest` both show them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from absel_verify.report import phrases
from absel_verify.report.page import TONE_OF_TRUTH, Block, Figure, Mark, Paragraph, Table, Tone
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
_YES_NO = {True: "yes", False: "no", None: "?"}


def loss_text(document: Document, result: Document) -> str:
    if result["value_loss"] is None and (result["value_reason"] or "").startswith(
        "unbounded below"
    ):
        return "unbounded"
    at_most = result["markov"] != "proved"
    return phrases.loss(result["value_loss"], document["optimal_value"], at_most)


def summary(document: Document, results: Sequence[Document]) -> Table:
    def row(result: Document) -> list[str | Mark]:
        loss = loss_text(document, result)
        return [
            result["name"],
            Mark(result["markov"], TONES[result["markov"]]),
            phrases.number(result["value"]),
            Mark(loss, TONE_OF_TRUTH[result["within_max_loss"]])
            if document.get("max_loss")
            else loss,
            phrases.size(result["log10_states"]),
            _YES_NO[result["bisimulation"]],
            _METHODS[result["method"]],
        ]

    columns = ["Abstraction", "Markov", "Value", "Loss", "States", "Bisimulation", "How known"]
    return Table(columns, [row(result) for result in results])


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


def bound_remark(results: Sequence[Document]) -> list[Block]:
    if all(result["markov"] == "proved" or not result["value_loss"] for result in results):
        return []
    return [Paragraph("≤ marks the loss of the best policy found, run in the true model.")]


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
    return Figure(f"Locals are looked through, and component types are {how}.", draw, "The network")
