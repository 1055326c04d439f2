"""A trained agent's return against the frames and the sensors that it is left with."""

from __future__ import annotations

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from absel_verify.live.agent.results import (
    AgentCostResult,
    AgentResult,
    AgentSuggestResult,
    Measurement,
    SensorCost,
)
from absel_verify.report.pictures.canvas import COLOURS, literal, new_figure, shortened, to_svg


def draw_cost(result: AgentCostResult, cost: SensorCost) -> str:
    figure, (left, right) = new_figure(7, 3.4, ncols=2, sharey=True, width_ratios=(2, 3))
    frames = [trial.frames for trial in cost.by_frames]
    left.plot(frames, [trial.return_ for trial in cost.by_frames], "o-", color=COLOURS[0])
    left.set(xlabel="frames", ylabel="return", xticks=frames)
    left.margins(x=0.2)
    rows: Sequence[Measurement] = (cost.memoryless, *cost.remedies)
    names = ["as kept", *(f"+ {shortened(remedy.add[0], 16)}" for remedy in cost.remedies)]
    labels = (
        literal(name) + f"\n{row.frames} frames" * (row.frames > 1)
        for name, row in zip(names, rows, strict=True)
    )
    right.plot([row.return_ for row in rows], "o", color=COLOURS[2])
    right.set_xticks(range(len(rows)), list(labels), size=8)
    right.set(xlabel="sensors", xlim=(-0.5, len(rows) - 0.5))
    _levels(result, right)
    _levels(result, left)
    figure.legend(
        *left.get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False
    )
    return to_svg(figure)


def draw_front(result: AgentSuggestResult) -> str:
    figure, axes = new_figure(7, 3.8)
    for colour, frames in zip(COLOURS, sorted({t.frames for t in result.front}), strict=False):
        points = [(len(t.keep), t.return_) for t in result.front if t.frames == frames]
        label = f"up to {frames} frames" if frames > 1 else "memoryless"
        axes.plot(*zip(*points, strict=True), "o-", color=colour, ms=4, label=label)
    shown = [(len(one.keep), one.return_) for one in (result.memoryless, result.with_memory)]
    axes.plot(*zip(*shown, strict=True), "*", color=COLOURS[2], ms=14, label="suggested")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="sensors kept", ylabel="return")
    _levels(result, axes)
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return to_svg(figure)


def _levels(result: AgentResult, axes: Axes) -> None:
    agent, limit = result.agent.return_, result.advice_limit
    for level, style, label in (
        (agent, "-", "as trained"),
        (limit.least_value(agent), "--", f"loss of {limit}"),
        (result.random_play_return, ":", "random play"),
    ):
        axes.axhline(level, color="#777777", ls=style, lw=1, label=label, zorder=1)
