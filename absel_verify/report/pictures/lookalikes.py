"""Two pieces of a log, step by step: where their pasts differ, and how they go on."""

from __future__ import annotations

from matplotlib.ticker import MaxNLocator

from absel_verify.logs.audit_result import Lookalikes
from absel_verify.report.pictures.canvas import COLOURS, literal, new_figure, shortened, to_svg


def draw_lookalikes(found: Lookalikes) -> str:
    names = list(dict.fromkeys([found.past, found.outcome]))
    figure, grid = new_figure(7, 1 + 1.7 * len(names), nrows=len(names), sharex=True, squeeze=False)
    for name, axes in zip(names, grid[:, 0], strict=True):
        has_words = any(isinstance(k.values[name], str) for piece in found.pieces for k in piece)
        for piece, colour, style in zip(found.pieces, COLOURS, ("o-", "s--"), strict=False):
            steps = [step for step in piece if step.values[name] is not None]
            values = [step.values[name] for step in steps]
            now = next(step.row for step in piece if step.offset == 0)
            axes.plot(
                [step.offset for step in steps],
                [literal(shortened(str(value), 16)) for value in values] if has_words else values,
                style,
                color=colour,
                label=f"row {now:,}",
            )
        axes.axvline(0, color="#777777", lw=1, zorder=1)
        axes.set_ylabel(literal(shortened(name, 24)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("steps from now")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False
    )
    return to_svg(figure)
