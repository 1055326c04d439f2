"""The two-slice network, with look-alike components folded so that a thousand stay readable."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from matplotlib.axes import Axes

from absel_verify.model.graph.summary import NetworkNode, Role
from absel_verify.report.pictures.canvas import literal, new_figure, shortened, to_svg

_FILLS = {"relevant": "#cfe6f5", "redundant": "#fbe3b8", "empty": "#eeeeee", "constant": "#ffffff"}
_UNFOLDED_UP_TO = 10
_MAX_ROWS = 18
_NOW, _NEXT, _HALF_WIDTH = 0.19, 0.72, 0.17


@dataclass
class _Row:
    label: str
    kind: str
    nodes: list[NetworkNode] = field(default_factory=list)


def draw_network(nodes: Sequence[NetworkNode], types: Mapping[str, str]) -> str:
    """`types` gives a component's relevance where more is known than the graph shows."""
    components = _folded([node for node in nodes if node.role == Role.COMPONENT], types)
    outputs = [_Row(n.name, "output", [n]) for n in nodes if n.role != Role.COMPONENT]
    rows = [*components, *outputs]
    where: dict[str | None, set[int]] = {}
    for k, row in enumerate(components):
        for node in row.nodes:
            for name in (node.name, node.family):
                where.setdefault(name, set()).add(k)
    figure, axes = new_figure(7, 0.5 * len(rows) + 0.4)
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -1))
    axes.axis("off")
    for x, title in ((_NOW, "now"), (_NEXT, "after the step")):
        axes.text(x, -0.75, title, ha="center", va="center", weight="bold")
    _box(axes, _NOW, len(components), _Row("action", "output"))
    for k, row in enumerate(rows):
        for x in (_NOW, _NEXT) if k < len(components) else (_NEXT,):
            _box(axes, x, k, row)
        current = {j for node in row.nodes for name in node.current_parents for j in where[name]}
        entered = {j for node in row.nodes for name in node.next_parents for j in where[name]}
        for j in sorted(current | {len(components) for n in row.nodes if n.reads_action}):
            _arrow(axes, (_NOW + _HALF_WIDTH, j), (_NEXT - _HALF_WIDTH, k), 0)
        for j in sorted(entered - {k}):
            bend = 0.9 / (j - k) if abs(j - k) > 1 else 0.6 * (j - k)
            _arrow(axes, (_NEXT + _HALF_WIDTH, j), (_NEXT + _HALF_WIDTH, k), 1.8 * bend)
    return to_svg(figure)


def _folded(components: Sequence[NetworkNode], types: Mapping[str, str]) -> list[_Row]:
    def kind(node: NetworkNode) -> str:
        return types.get(node.name, node.relevance or "") + ", noise" * node.iid_noise

    def group(node: NetworkNode) -> tuple[str, str]:
        name = node.family if len(components) > _UNFOLDED_UP_TO else None
        return name or node.name, kind(node)

    sizes = Counter(map(group, components))
    shown = set(list(sizes)[: _MAX_ROWS if len(sizes) <= _MAX_ROWS else _MAX_ROWS - 4])
    rows: dict[tuple[str, str], _Row] = {}
    for node in components:
        key = group(node) if group(node) in shown else ("others", kind(node))
        rows.setdefault(key, _Row(*key)).nodes.append(node)
    for row in rows.values():
        several = len(row.nodes) > 1
        name = shortened(row.label if several else row.nodes[0].name, 24)
        row.label = f"{name} × {len(row.nodes):,}" if several else name
    return list(rows.values())


def _box(axes: Axes, x: float, y: int, row: _Row) -> None:
    fill = _FILLS.get(row.kind.partition(",")[0], "#ffffff")
    is_noise = any(node.iid_noise for node in row.nodes)
    [box] = axes.barh(y, 2 * _HALF_WIDTH, 0.8, x - _HALF_WIDTH, color=fill, linewidth=0.9)
    box.set(edgecolor="#333333", linestyle="--" if is_noise else "-")
    is_output = row.kind == "output"
    axes.text(x, y - 0.13 * (not is_output), literal(row.label), ha="center", va="center")
    if not is_output:
        axes.text(x, y + 0.21, row.kind, ha="center", va="center", size=8, color="#444444")


def _arrow(axes: Axes, start: tuple[float, int], end: tuple[float, int], bend: float) -> None:
    style = {"arrowstyle": "-|>", "color": "#555555", "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops={**style, "connectionstyle": f"arc3,rad={bend}"})
