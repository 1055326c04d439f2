"""The effect of history on each audited abstraction, with its interval."""

from __future__ import annotations

from absel_verify.report.pictures.canvas import COLOURS, literal, new_figure, to_svg
from absel_verify.results import Document

_MOST_SHOWN = 40
_LONGEST_LABEL = 36
_STYLES = {
    "rejected": {"fmt": "X", "color": COLOURS[1], "label": "rejected"},
    "not_rejected": {"fmt": "o", "color": COLOURS[0], "mfc": "white", "label": "not rejected"},
}


def draw_effects(document: Document) -> str:
    tested = [result for result in document["abstractions"] if result["rows_tested"]]
    results = sorted(tested, key=lambda result: -result["effect"])[:_MOST_SHOWN]
    figure, axes = new_figure(7, 1.3 + 0.3 * len(results))
    for verdict, style in _STYLES.items():
        rows = [
            (k, r["effect"], *r["effect_interval"])
            for k, r in enumerate(results)
            if r["markov"] == verdict
        ]
        if rows:
            below, above = zip(
                *((mid - low, high - mid) for _, mid, low, high in rows), strict=True
            )
            places, effects, _, _ = zip(*rows, strict=True)
            axes.errorbar(effects, places, xerr=[below, above], capsize=3, clip_on=False, **style)
    if document["tolerance"] is not None:
        axes.axvline(document["tolerance"], color=COLOURS[-1], linestyle="--", label="tolerance")
    axes.set_yticks(range(len(results)), [_label(result["name"]) for result in results])
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.set_xlim(left=0)
    axes.set_xlabel("How far history moves the forecast (mean total variation)")
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return to_svg(figure)


def _label(name: str) -> str:
    return literal(name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…")
