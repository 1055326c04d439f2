"""Size against value."""

from __future__ import annotations

import math
from collections.abc import Sequence

from matplotlib.ticker import MaxNLocator

from absel_verify.analysis.results import AbstractionResult, StudyResult
from absel_verify.report.pictures.canvas import COLOURS, literal, new_figure, shortened, to_svg
from absel_verify.report.wording import phrases

_STYLES = {
    "proved": ("Markov", "o", COLOURS[2]),
    "refuted": ("not Markov", "X", COLOURS[1]),
    "unknown": ("unknown", "s", COLOURS[4]),
}
_MOST_LABELS = 12


def draw_front(
    result: StudyResult, abstractions: Sequence[AbstractionResult], joined: bool = False
) -> str:
    """With `joined`, steps show the best value at each size."""
    figure, axes = new_figure(7, 3.6)
    valued = [(one, one.value) for one in abstractions if one.value is not None]
    if (optimum := result.optimal_value) is not None:
        axes.axhline(optimum, color="#777777", linestyle="--", linewidth=1, label="optimum")
    if joined:
        sizes, values = [one.log10_states for one, _ in valued], [value for _, value in valued]
        axes.step(sizes, values, where="post", color="#bbbbbb", zorder=1)
    for verdict, (label, marker, colour) in _STYLES.items():
        if points := [(one.log10_states, value) for one, value in valued if one.markov == verdict]:
            sizes, values = map(list, zip(*points, strict=True))
            axes.scatter(sizes, values, s=55, c=colour, marker=marker, label=label, zorder=3)
    axes.margins(0.12, 0.18)
    ticks = _round_sizes(*axes.get_xlim())
    axes.set_xticks(ticks, [phrases.size(power) for power in ticks])
    axes.set(xlabel="abstract states (log scale)", ylabel=phrases.CRITERIA[result.criterion])
    (left, right), (low, high) = axes.get_xlim(), axes.get_ylim()
    # Points that would print over one another share a label.
    spots: dict[tuple[int, int], list[tuple[AbstractionResult, float]]] = {}
    for one, value in valued:
        across = (one.log10_states - left) / (right - left)
        up = (value - low) / (high - low)
        near = (s for s in spots if abs(s[0] - 100 * across) < 22 and abs(s[1] - 100 * up) < 6)
        spots.setdefault(next(near, (round(100 * across), round(100 * up))), []).append(
            (one, value)
        )
    for (across, _), ((first, value), *others) in list(spots.items())[:_MOST_LABELS]:
        label = literal(shortened(first.name, 26)) + f" +{len(others)}" * bool(others)
        side = "left" if across < 20 else "right" if across > 80 else "center"
        point = first.log10_states, value
        axes.annotate(label, point, (0, 8), textcoords="offset points", ha=side, size=9)
    figure.legend(loc="outside upper right", ncols=4, frameon=False)
    return to_svg(figure)


def _round_sizes(left: float, right: float) -> list[float]:
    """Ticks for an axis of powers of ten, which can be too large for a logarithmic axis."""
    if right - left > 3 or right > 300:
        powers = list(MaxNLocator(6, integer=True).tick_values(left, right))
    elif right - left > 0.9:
        decades = range(math.floor(left), math.ceil(right))
        powers = [decade + math.log10(digit) for decade in decades for digit in (1, 2, 5)]
    else:
        sizes = MaxNLocator(5, integer=True, min_n_ticks=1).tick_values(10**left, 10**right)
        powers = [math.log10(size) for size in sizes if size >= 1]
    return [power for power in powers if max(left, 0) <= power <= right]
