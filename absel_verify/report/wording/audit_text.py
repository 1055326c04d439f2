"""What an audit found for one abstraction, in words. Stored results may lack the newer keys."""

from __future__ import annotations

import itertools
from typing import Any

from absel_verify.core.results import Document, listed
from absel_verify.report.page import Mark, Tone
from absel_verify.report.wording import phrases

REJECTED, NOT_REJECTED = Mark("rejected", Tone.BAD), Mark("not rejected", Tone.NEUTRAL)
TOO_LITTLE_DATA = Mark("too little data", Tone.UNDECIDED)

_LOW_COVERAGE = 0.5
_MOST_HINTS = 5
# Placebos this far away, against unrelated rows, guard little against a poor regression.
_FAR_PLACEBOS = 0.3


def by_regression(result: Document) -> bool:
    return result.get("test") == "regression"


def verdict(result: Document) -> Mark:
    if result["markov"] == "rejected":
        return REJECTED
    return NOT_REJECTED if result.get("conclusive", result.get("rows_tested")) else TOO_LITTLE_DATA


def chance(p_value: float) -> str:
    return "< 1e-99" if p_value < 1e-99 else f"{p_value:.2g}"


def effect(result: Document) -> str:
    if not result.get("rows_tested", True):
        return "–"
    low, high = result["effect_interval"]
    digits = 3 if high >= 0.01 or by_regression(result) else 4 if high >= 0.001 else 6
    return f"{result['effect']:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def finding(result: Document) -> str:
    text = f"Knowing {result['predictor']} helps to predict {result['target']}"
    if by_regression(result):
        return f"{text}: it explains {_percent(result['effect'])} of the variance."
    if worst := result.get("worst_effect"):
        return f"{text}: in the worst context it moves a probability by {worst:.2f}."
    return f"{text}."


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"


def next_step(result: Document) -> str:
    """What to do about an abstraction that the log did not clear."""
    name, found = f"'{result['name']}'", verdict(result)
    if found is TOO_LITTLE_DATA:
        return f"Log more steps, or keep fewer features, to get an answer for {name}."
    if result["within_tolerance"]:
        return f"History matters for {name}, but by less than your tolerance."
    hints = result["worth_adding"]
    strong = [hint["feature"] for hint in hints if 2 * hint["effect"] >= hints[0]["effect"]]
    ways = [f"add {listed(strong, _MOST_HINTS)}"] if strong else []
    if frames := result.get("frames_needed"):
        ways.append(f"stack {frames} frames (--frames {frames})")
    if ways:
        return f"To repair {name}, {', or '.join(ways)}. Then audit again."
    if result.get("by_frames"):
        return (
            f"To repair {name}, log what is hidden or use a recurrent policy: frames did not help."
        )
    return f"To repair {name}, log what is hidden, or see whether frames help with --find-frames."


def remarks(document: Document, result: Document) -> list[str]:
    lines, rejected = [], result["markov"] == "rejected"
    if result["confounded"]:
        lines.append(
            f"Warning, confounded: the logged actions depend on {listed(result['confounders'])}, "
            "which this abstraction drops. An agent that sees only the abstraction may meet other "
            "transitions than this log shows, and a rejection may be the logging policy's doing."
        )
    if result["coverage"] < _LOW_COVERAGE:
        why = (
            "have missing cells or rare words, or are too few for a regression"
            if by_regression(result)
            else "have missing cells, or a state and action that seldom recur"
        )
        lines.append(
            f"Only {result['coverage']:.0%} of the rows could be tested. The others {why}."
        )
    elif verdict(result) is TOO_LITTLE_DATA:
        lines.append("History seems to help much, but the episodes differ too widely to be sure.")
    if rejected and (result.get("placebo_distance") or 0) > _FAR_PLACEBOS:
        lines.append(
            "The log seldom comes back to a similar state. Dynamics that are too rough for the "
            "regression to learn would then look like this too."
        )
    if result["binned"]:
        lines.append(
            f"Real values were cut into ranges ({listed(result['binned'])}), and that alone can "
            "cause a rejection. Without --bins they are tested as they are."
        )
    if document["tolerance"] is not None and result["within_tolerance"] is None:
        lines.append("This log cannot tell whether the effect is within the tolerance.")
    if hints := result["worth_adding"]:
        shown = [f"{hint['feature']} ({hint['effect']:.2g})" for hint in hints]
        caveat = "" if rejected else " That alone is no violation."
        lines.append(f"Worth adding back, by effect: {listed(shown, _MOST_HINTS)}.{caveat}")
    if len(tried := result.get("by_frames", ())) > 1:
        steps = (
            f"{one['frames']}: {verdict(one).text}, {one['effect']:.3f} ({one['test']})"
            for one in tried
        )
        lines.append(f"Verdict and effect by number of frames. {'; '.join(steps)}.")
    return lines


def context_cells(context: Document) -> list[str]:
    event = " or ".join(map(_values, context["event"]))
    if (more := context["outcomes"] - len(context["event"])) > 0:
        event += f" or {more:,} more"
    frequencies = (context["after_history"], context["otherwise"])
    return [
        _values(context["state"]) or "any",
        str(context["action"]),
        event,
        _history(context["history"]),
        *(f"{one['frequency']:.1%} of {one['rows']:,}" for one in frequencies),
    ]


def _values(values: dict[str, Any]) -> str:
    return ", ".join(
        ("the episode ends" if value else "the episode goes on")
        if isinstance(value, bool)
        else f"{name}={value:.6g}"
        if isinstance(value, float)
        else f"{name}={value}"
        for name, value in values.items()
    )


def _history(facts: list[Document]) -> str:
    parts = []
    for lag, group in itertools.groupby(facts, lambda fact: fact["steps_ago"]):
        values = {fact["name"]: fact["value"] for fact in group}
        if None in values.values():
            parts.append("no earlier step" if lag == 1 else f"fewer than {lag} earlier steps")
            break
        parts.append(f"{phrases.count(lag, 'step')} ago: " * (lag > 0) + _values(values))
    return "; ".join(parts)
