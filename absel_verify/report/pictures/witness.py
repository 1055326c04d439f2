"""A witness as two timelines side by side, which meet in one abstract state."""

from __future__ import annotations

import textwrap
from typing import Any

from absel_verify.report import phrases
from absel_verify.report.pictures.canvas import COLOURS, literal, new_figure, shortened, to_svg
from absel_verify.report.witness_text import event_text, states_seen
from absel_verify.results import Document

_MOST_STATES = 6


def draw_witness(witness: Document) -> str:
    histories = witness["histories"]
    depth = min(_MOST_STATES, 1 + max(len(history["steps"]) for history in histories))
    figure, axes = new_figure(7, 0.85 * depth + 1.3)
    axes.set(xlim=(0, len(histories)), ylim=(depth + 0.65, -0.75))
    axes.axis("off")
    axes.axhspan(depth - 1.36, depth - 0.64, color="#f0f0f0")
    for k, (history, seen) in enumerate(zip(histories, states_seen(witness), strict=True)):
        x, colour = k + 0.5, COLOURS[k]
        moves = [(f"does {step['action']}", f"gets {step['reward']}") for step in history["steps"]]
        if len(seen) > depth:
            moves[: 2 - depth] = [("", f"{len(seen) - depth + 1} steps")]
            seen[1 : 1 - depth] = []
        top = depth - len(seen)
        axes.text(x, top - 0.58, f"History {'AB'[k]}", ha="center", va="center", weight="bold")
        for y, state in enumerate(seen, top):
            frame = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": colour}
            axes.text(x, y, _wrapped(state, 40), ha="center", va="center", size=9, bbox=frame)
        for y, move in enumerate(moves, top):
            _move(axes, x, y, move, colour)
        forecast = shortened(phrases.fraction(history["forecast"]), 30)
        axes.text(x, depth - 0.3, forecast, ha="center", va="center", size=14, color=colour)
    question = _wrapped(event_text(witness), 80)
    axes.text(len(histories) / 2, depth + 0.25, question, ha="center", va="center", style="italic")
    return to_svg(figure)


def _move(axes: Any, x: float, y: int, labels: tuple[str, str], colour: str) -> None:
    arrow = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", (x, y + 0.72), (x, y + 0.28), arrowprops=arrow)
    for text, side, shift in zip(labels, ("right", "left"), (-0.04, 0.04), strict=True):
        axes.text(x + shift, y + 0.48, literal(shortened(text, 23)), ha=side, va="center", size=9)


def _wrapped(text: str, width: int) -> str:
    return literal(textwrap.fill(text, width, max_lines=2, placeholder=" …"))
