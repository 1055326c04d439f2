"""Verdicts and values of abstractions, as `check` and `suggest` both show them."""

from __future__ import annotations

from collections.abc import Sequence

from absel_verify.analysis.results import AbstractionResult, StudyResult
from absel_verify.core.results import listed
from absel_verify.model.graph.summary import NetworkNode
from absel_verify.report.page import TONE_OF_OUTCOME, Block, Figure, Mark, Table, Tone
from absel_verify.report.wording import phrases
from absel_verify.report.wording.estimate_text import estimated_loss, estimated_value
from absel_verify.report.wording.value_text import (
    loss_text,
    random_play_distance,
    share_of_distance,
)
from absel_verify.report.wording.witness_text import split_text

_MOST_NAMED = 10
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


def summary(result: StudyResult, abstractions: Sequence[AbstractionResult]) -> Table:
    distance = random_play_distance(result)

    def row(one: AbstractionResult) -> list[str | Mark]:
        loss: str | Mark = estimated_loss(one) or loss_text(result, one)
        if result.max_loss:
            loss = Mark(str(loss), TONE_OF_OUTCOME[result.gate_outcome(one)])
        return [
            one.name,
            Mark(one.markov, TONES[one.markov]),
            estimated_value(one) or phrases.number(one.value),
            loss,
            *([share_of_distance(one, distance)] if distance else []),
            phrases.size(one.log10_states),
            _YES_NO[one.bisimulation],
            _METHODS[one.method],
        ]

    columns = ["Abstraction", "Markov", "Value", "Loss", *["To random play"] * bool(distance)]
    return Table([*columns, "States", "Bisimulation", "How known"], list(map(row, abstractions)))


def front_figure(
    result: StudyResult, abstractions: Sequence[AbstractionResult], joined: bool
) -> list[Block]:
    valued = [one for one in abstractions if one.value is not None]

    def draw() -> str:
        from absel_verify.report.pictures.front import draw_front

        return draw_front(result, valued, joined)

    return [Figure("Size against value.", draw)] if len(valued) > 1 else []


def network_figure(nodes: Sequence[NetworkNode]) -> Figure:
    def draw() -> str:
        from absel_verify.report.pictures.network import draw_network

        return draw_network(nodes, {})

    caption = "Arcs pass through local variables. Component types are read off the arcs alone."
    return Figure(caption, draw, "The network")


def refinement_lines(one: AbstractionResult) -> list[str]:
    """What would make a refuted abstraction Markov."""
    lines = []
    if one.first_step_only:
        lines.append(
            "Only the first step differs: from the second on it is Markov. "
            "That is usually a slip in `start`."
        )
    if one.split:
        lines.append(split_text(one.split))
    if one.mend:
        caveat = "" if one.mend_is_fewest else " (fewer may do)"
        lines.append(f"To make it Markov, also keep {listed(one.mend, _MOST_NAMED)}{caveat}.")
    if frames := one.mend_frames:
        needed = listed(one.mend_memory or (), _MOST_NAMED)
        lines.append(f"Memory does it too: with --frames {frames} it is Markov. It needs {needed}.")
    return lines
