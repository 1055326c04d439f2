"""Learning curves, with what the paper reports marked beside or on them."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from absel_verify.paper.experiments.result import Curves, Row
from absel_verify.report.pictures.canvas import COLOURS, literal, new_figure, to_svg

_MARKERS = "os^vDP*"
_RETURN_TICKS = (-2000, -1000, -500, -200, -100, -50, -30)


def learning_curves(figure: Curves, rows: list[Row]) -> str:
    if figure.table:
        canvas, (axes, beside) = new_figure(8.4, 4.8, ncols=2, sharey=True, width_ratios=(3, 1))
        _draw_means(beside, rows, figure.table)
        # Returns run from -30 to -2,500, and the interesting differences are among the small ones.
        axes.set_yscale("symlog")
        axes.set_yticks(_RETURN_TICKS, [f"{tick:,}" for tick in _RETURN_TICKS])
        axes.set_ylabel("return (log scale)")
    else:
        canvas, axes = new_figure(8.4, 4.4)
        axes.set_ylabel("reward")
    for k, curve in enumerate(figure.curves):
        mean, error = np.array(curve.mean, float), 2 * np.array(curve.stderr, float)
        ends = figure.window * np.arange(1, len(mean) + 1)
        spacing = max(1, len(mean) // 7)
        marked = (k * spacing // len(figure.curves), spacing)
        axes.plot(ends, mean, label=literal(curve.method), markevery=marked, **_style(k))
        axes.fill_between(
            ends, mean - error, mean + error, color=_style(k)["color"], alpha=0.2, lw=0
        )
    if crossing := figure.paper_crossing:
        label = "the paper's crossing of small and large"
        axes.axvline(crossing, color="grey", linestyle="--", linewidth=1, label=label)
    if figure.table:
        means = [curve.mean for curve in figure.curves]
        axes.set_ylim(1.15 * np.min(means), 0.85 * np.max(means))
    axes.set_xlabel(literal(figure.unit))
    axes.set_xlim(left=0)
    axes.grid(axis="y", alpha=0.25)
    canvas.legend(loc="outside lower center", ncols=4, frameon=False)
    return to_svg(canvas)


def _style(k: int) -> dict[str, object]:
    return {"color": COLOURS[k % len(COLOURS)], "marker": _MARKERS[k % len(_MARKERS)], "ms": 5}


def _draw_means(axes: Axes, rows: list[Row], table: str) -> None:
    """Each method's mean over all episodes, joined to the paper's: a level line is agreement."""
    for k, row in enumerate(rows):
        errors = [2 * (row.stderr or 0), 2 * (row.paper_stderr or 0)]
        axes.errorbar([0, 1], [row.mean, row.paper], errors, linewidth=1, **_style(k))  # type: ignore[arg-type]
    axes.set_xticks([0, 1], ["ours", literal(table)])
    axes.set_xlim(-0.3, 1.3)
    axes.set_xlabel("mean over all episodes")
    axes.grid(axis="y", alpha=0.25)
