"""Regret against its bound and against random play, on log axes."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from absel_verify.learners.checks.harness.result import Curve
from absel_verify.report.pictures.canvas import COLOURS, literal, new_figure, to_svg

_FLOOR = 0.5  # a log axis has no zero


def draw_regret(curves: Sequence[Curve]) -> str:
    columns = min(2, len(curves))
    rows = -(-len(curves) // columns)
    height = 0.5 + rows * (2.7 if columns > 1 else 3.4)
    figure, grid = new_figure(8, height, nrows=rows, ncols=columns, squeeze=False)
    legend: dict[str, Artist] = {}
    for axes, curve in zip(grid.flat, curves, strict=False):
        _draw_one(axes, curve)
        handles, labels = axes.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
    for axes in grid.flat[len(curves) :]:
        axes.remove()
    figure.legend(handles=legend.values(), loc="outside upper center", ncols=3, frameon=False)
    return to_svg(figure)


def _draw_one(axes: Axes, curve: Curve) -> None:
    times, regret = np.array(curve.times, float), np.maximum(_FLOOR, curve.regret)
    axes.loglog(times, regret, color=COLOURS[0], linewidth=2, label="regret")
    if curve.random_loss:
        axes.loglog(times, curve.random_loss * times, ":", color="black", label="random play")
    if curve.bound:
        axes.loglog(times, curve.bound, "--", color=COLOURS[1], label="bound")
        until = min(times[-1], curve.vacuous_until or times[-1])
        axes.axvspan(times[0], until, color="0.92", zorder=0, label="the bound is vacuous")
    if realised := curve.realised:
        shown = np.where(np.array(realised) >= _FLOOR, realised, np.nan)
        axes.loglog(times, shown, color=COLOURS[0], linewidth=0.8, label="realised regret")
    if summed := curve.episode_bound:
        axes.loglog(times, summed, "-.", color=COLOURS[3], label="bound summed over episodes")
    for gone in curve.eliminations:
        point = gone.time, np.exp(np.interp(np.log(gone.time), np.log(times), np.log(regret)))
        if not gone.eliminated:
            axes.plot(*point, "^", color=COLOURS[2], label="a guess doubles")
            continue
        axes.plot(*point, "X", color="black", markersize=8, label="a model is eliminated")
        name = literal(textwrap.shorten(gone.model, 24, placeholder="…"))
        axes.annotate(
            name, point, (3, -7), textcoords="offset points", fontsize=8, rotation=-35, va="top"
        ).set_in_layout(False)
    axes.set_title(literal(textwrap.fill(curve.name, 48, max_lines=2)), fontsize=10)
    axes.set(xlabel="steps", ylabel="regret", xmargin=0)
