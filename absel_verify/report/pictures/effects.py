"""The effect of history on each audited abstraction, with its interval, and by frames."""

from __future__ import annotations

from collections.abc import Sequence

from absel_verify.logs.audit_result import AuditedAbstraction, AuditResult, TestKind
from absel_verify.report.pictures.canvas import COLOURS, literal, new_figure, to_svg

_MOST_SHOWN = 40
_LONGEST_LABEL = 36
_MARKERS = "osD^vP"
_STYLES = {
    "rejected": {"fmt": "X", "color": COLOURS[1], "label": "rejected"},
    "not_rejected": {"fmt": "o", "color": COLOURS[0], "mfc": "white", "label": "not rejected"},
}


def draw_effects(audit: AuditResult) -> str:
    tested = [result for result in audit.abstractions if result.rows_tested]
    results = sorted(tested, key=lambda result: -result.effect)[:_MOST_SHOWN]
    figure, axes = new_figure(7, 1.3 + 0.3 * len(results))
    for verdict, style in _STYLES.items():
        rows = [
            (k, r.effect, *r.effect_interval) for k, r in enumerate(results) if r.markov == verdict
        ]
        if rows:
            below, above = zip(
                *((mid - low, high - mid) for _, mid, low, high in rows), strict=True
            )
            places, effects, _, _ = zip(*rows, strict=True)
            axes.errorbar(effects, places, xerr=[below, above], capsize=3, clip_on=False, **style)
    if audit.tolerance is not None:
        axes.axvline(audit.tolerance, color=COLOURS[-1], linestyle="--", label="tolerance")
    axes.set_yticks(range(len(results)), [_label(result.name) for result in results])
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.set_xlim(left=0)
    axes.set_xlabel(_measure(results))
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return to_svg(figure)


def draw_frames(audit: AuditResult) -> str:
    searched = [result for result in audit.abstractions if len(result.by_frames) > 1]
    results = sorted(searched, key=lambda result: -result.effect)[: len(_MARKERS)]
    figure, axes = new_figure(7, 3.2)
    for result, colour, marker in zip(results, COLOURS, _MARKERS, strict=False):
        tried = result.by_frames
        frames, effects = [one.frames for one in tried], [one.effect for one in tried]
        lows, highs = zip(*(one.effect_interval for one in tried), strict=True)
        axes.plot(
            frames,
            effects,
            color=colour,
            marker=marker,
            label=_label(result.name),
            clip_on=False,
        )
        axes.vlines(frames, lows, highs, color=colour)
    axes.set_xticks(range(1, max(len(result.by_frames) for result in results) + 1))
    axes.set_ylim(bottom=0)
    axes.set(xlabel="Frames", ylabel="Effect of earlier steps")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return to_svg(figure)


def _measure(results: Sequence[AuditedAbstraction]) -> str:
    kinds = {result.test for result in results}
    if kinds == {TestKind.REGRESSION}:
        return "Share of variance that history explains"
    if kinds == {TestKind.STRATA}:
        return "How far history moves the predicted probabilities (mean total variation)"
    return "Effect of history: share of variance (regression) or total variation (strata)"


def _label(name: str) -> str:
    return literal(name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…")
