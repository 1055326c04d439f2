"""Matplotlib figures in one style, as SVG that can stand inside a page."""

from __future__ import annotations

import io
import warnings
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# The Okabe-Ito palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")

# Text stays text, so that the browser's fonts show any script; the salt makes the output repeat.
_SVG_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "absel-verify"}


def new_figure(width: float = 7, height: float = 3.6, **grid: Any) -> tuple[Figure, Any]:
    """A figure and its axes. `grid` goes to `Figure.subplots`."""
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots(**grid)
    for one in figure.axes:
        one.spines[["top", "right"]].set_visible(False)
    return figure, axes


def literal(text: str) -> str:
    """A user's text as a label, which Matplotlib must not read as a formula."""
    return text.replace("$", r"\$")


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def to_svg(figure: Figure) -> str:
    stream = io.StringIO()
    with matplotlib.rc_context(_SVG_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(stream, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
    text = stream.getvalue()
    return text[text.index("<svg") :]
