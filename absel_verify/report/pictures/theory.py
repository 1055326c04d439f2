"""The off-policy table, and the theorems with their case counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from absel_verify.analysis.off_policy.results import OffPolicyPair
from absel_verify.core.results import Check
from absel_verify.report.pictures.canvas import COLOURS, literal, new_figure, shortened, to_svg

_CELLS = {
    "always": ("✓", "#bfe5d5"),
    "exploratory": ("ε", "#fbe3b8"),
    "not_guaranteed": ("✗", "#f3c4b0"),
}
_BARS = {"passed": COLOURS[2], "failed": COLOURS[1]}


def draw_off_policy(pairs: Sequence[OffPolicyPair]) -> str:
    names = list(dict.fromkeys(pair.gathered for pair in pairs))
    position = {name: k for k, name in enumerate(names)}
    side = min(0.5 * len(names), 6.5)
    figure, axes = new_figure(max(side + 2, 5), side + 1.5)
    size = min(13, 260 / len(names))
    for pair in pairs:
        x, y, (sign, fill) = position[pair.updated], position[pair.gathered], _CELLS[pair.safe]
        axes.fill([x - 0.47, x + 0.47, x + 0.47, x - 0.47], [y - 0.47] * 2 + [y + 0.47] * 2, fill)
        axes.text(x, y, sign, ha="center", va="center", size=size)
    labels = [literal(shortened(name, 20)) for name in names]
    axes.set_xticks(range(len(names)), labels, rotation=45, ha="right", size=min(size, 10))
    axes.set_yticks(range(len(names)), labels, size=min(size, 10))
    axes.set(xlim=(-0.5, len(names) - 0.5), ylim=(len(names) - 0.5, -0.5))
    axes.set(xlabel="may update", ylabel="data gathered under", aspect="equal")
    return to_svg(figure)


def draw_case_counts(checks: Sequence[Check], proofs: Mapping[str, str]) -> str:
    figure, axes = new_figure(7, 0.32 * len(checks) + 0.7)
    colours = [_BARS.get(check.status, COLOURS[4]) for check in checks]
    counts = [check.cases for check in checks]
    bars = axes.barh([literal(check.name) for check in checks], counts, color=colours)
    labels = [
        f"{c.cases:,}, {c.status}; {'proved' if c.name in proofs else 'not'} in Coq" for c in checks
    ]
    axes.bar_label(bars, labels, padding=4, size=9)
    axes.set(xlim=(0, 2.3 * max([*counts, 1])), xlabel="qualifying cases")
    axes.invert_yaxis()
    return to_svg(figure)
