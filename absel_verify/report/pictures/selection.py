"""A selector's learning curve, beside those of each fixed candidate and the full state."""

from __future__ import annotations

from absel_verify.live.selection.results import SelectResult
from absel_verify.report.pictures.canvas import COLOURS, literal, new_figure, shortened, to_svg

_MOST_CURVES = 12
_MARKERS = "os^vD"


def selection_curves(result: SelectResult) -> str:
    canvas, axes = new_figure(8.4, 4.6)
    steps = result.checkpoints
    axes.plot(steps, result.curve, color="black", linewidth=2.5, label="the selector", zorder=3)
    best_first = sorted(result.candidates, key=lambda one: -one.return_)[:_MOST_CURVES]
    for k, one in enumerate(best_first):
        if one.alone:
            style = {"color": COLOURS[k % 6], "marker": _MARKERS[k % 5], "ms": 4, "linewidth": 1}
            axes.plot(steps, one.alone.curve, label=literal(shortened(one.name, 36)), **style)
    if result.full_state:
        axes.plot(steps, result.full_state.curve, "--", color="grey", label="the full state")
    axes.axhline(result.random_play_return, color="grey", linestyle=":", label="random play")
    axes.set(xscale="log", xlabel="steps of learning", ylabel="return of the greedy policy")
    axes.grid(axis="y", alpha=0.25)
    canvas.legend(loc="outside lower center", ncols=3, frameon=False)
    return to_svg(canvas)
