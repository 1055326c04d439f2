"""What an audit found for one abstraction, in words."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from absel_verify.core.results import Outcome, listed
from absel_verify.logs.audit_result import (
    AuditedAbstraction,
    AuditResult,
    AuditVerdict,
    Cell,
    Doubt,
    Fact,
    FramesTried,
    TestKind,
    ViolationExample,
)
from absel_verify.report.page import Mark, Tone
from absel_verify.report.wording import phrases

VERDICTS = {
    Outcome.FAILED: Mark("rejected", Tone.BAD),
    Outcome.PASSED: Mark("not rejected", Tone.NEUTRAL),
    Outcome.UNDECIDED: Mark("cannot tell", Tone.UNDECIDED),
}

_MOST_HINTS = 5
# Why the log cannot tell, and what to do about it besides logging more.
_DOUBTS = {
    Doubt.FEW_ROWS: ("the log is too short to show a violation", ""),
    Doubt.UNTESTED_ROWS: (
        "most rows have missing cells, or a state and action that seldom recur",
        "Or keep fewer features.",
    ),
    Doubt.NO_EXPLORATION: (
        "the logged actions may give away what is hidden",
        "Log the policy with noise on its actions, as `simulate --action-noise 0.3` does, or audit "
        "the simulator itself with --policy.",
    ),
    Doubt.ROUGH_DYNAMICS: (
        "history helps, but so it would if the dynamics were only rough",
        "Best are episodes that come back to the same states by different ways.",
    ),
    Doubt.IDENTIFIERS: (
        "a feature seems to hold identifiers, which recur too seldom to compare",
        "Or keep what the identifiers stand for, or ranges such as x // 100.",
    ),
    Doubt.UNSURE_EFFECT: ("history seems to help, but the log leaves open how much", ""),
}


def verdict(result: AuditedAbstraction) -> Mark:
    return VERDICTS[result.outcome]


def doubt(result: AuditedAbstraction) -> str:
    """Why the log cannot tell, and how many rows would."""
    why = _DOUBTS[result.doubt or Doubt.FEW_ROWS][0]
    return why + (f"; about {result.rows_needed:,} rows would do" if result.rows_needed else "")


def ruled_out(results: Sequence[AuditedAbstraction]) -> str:
    """What was shown for all of these. Results of earlier releases do not say."""
    if not (sizes := [one.ruled_out for one in results if one.ruled_out]):
        return ""
    limits = [one.steps_back or 0 for one in results if not one.whole_episode]
    reach = "back to the start of each episode"
    if limits:
        reach = f"{phrases.count(min(limits), 'step')} back, and in summaries of the whole episode"
    return f"effects of {max(sizes):g} or more are ruled out, {reach}"


def lossy(results: Sequence[AuditedAbstraction]) -> str:
    """The dropped features that predict the reward, if there are any."""
    hints = (hint for one in results for hint in one.worth_adding if hint.predicts_reward)
    if not (names := list(dict.fromkeys(hint.feature for hint in hints))):
        return ""
    verb = "is dropped and predicts" if len(names) == 1 else "are dropped and predict"
    return f"{listed(names, _MOST_HINTS)} {verb} the reward: Markov does not mean lossless"


def chance(p_value: float) -> str:
    return "< 1e-99" if p_value < 1e-99 else f"{p_value:.2g}"


def effect(result: AuditedAbstraction) -> str:
    if not result.rows_tested:
        return "–"
    low, high = result.effect_interval
    digits = 3 if high >= 0.01 or result.test is TestKind.REGRESSION else 4 if high >= 0.001 else 6
    return f"{result.effect:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def finding(result: AuditedAbstraction) -> str:
    text = f"Knowing {result.predictor} helps to predict {result.target}"
    if result.test is TestKind.REGRESSION:
        return f"{text}: it explains {_percent(result.effect)} of the variance."
    if worst := result.worst_effect:
        return f"{text}: in the worst context it moves a probability by {worst:.2f}."
    return f"{text}."


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"


def next_step(result: AuditedAbstraction) -> str:
    """What to do about an abstraction that the log did not clear."""
    name = f"'{result.name}'"
    if result.outcome is Outcome.UNDECIDED:
        more = f"Log about {result.rows_needed:,} rows" if result.rows_needed else "Log more steps"
        other = _DOUBTS[result.doubt or Doubt.FEW_ROWS][1]
        steps = other if result.doubt is Doubt.NO_EXPLORATION else f"{more}. {other}".strip()
        return f"There is no answer for {name} yet. {steps}"
    if result.within_tolerance:
        return f"History matters for {name}, but by less than your tolerance."
    hints = result.worth_adding
    strong = [hint.feature for hint in hints if 2 * hint.effect >= hints[0].effect]
    ways = [f"add {listed(strong, _MOST_HINTS)}"] if strong else []
    if frames := result.frames_needed:
        ways.append(f"stack {frames} frames (--frames {frames})")
    if ways:
        return f"To repair {name}, {', or '.join(ways)}. Then audit again."
    if result.by_frames:
        return (
            f"To repair {name}, log what is hidden or use a recurrent policy: frames did not help."
        )
    return f"To repair {name}, log what is hidden, or see whether frames help with --find-frames."


def remarks(audit: AuditResult, result: AuditedAbstraction) -> list[str]:
    lines, rejected = [], result.markov is AuditVerdict.REJECTED
    if result.confounded:
        lines.append(
            f"Warning, confounded: the logged actions depend on {listed(result.confounders)}, "
            "which this abstraction drops. An agent that sees only the abstraction may meet other "
            "transitions than this log shows."
        )
    if result.outcome is Outcome.UNDECIDED:
        shown = f" Effects of {result.ruled_out:g} are ruled out." if result.ruled_out else ""
        lines.append(f"The log cannot tell: {doubt(result)}.{shown}")
    if result.binned:
        lines.append(
            f"Real values were cut into ranges ({listed(result.binned)}), which can reject."
        )
    if audit.tolerance is not None and result.within_tolerance is None:
        lines.append("This log cannot tell whether the effect is within the tolerance.")
    if hints := result.worth_adding:
        sized = [f"{hint.feature} ({hint.effect:.2g})" for hint in hints]
        caveat = "" if rejected else " That alone is no violation."
        lines.append(f"Worth adding back, by effect: {listed(sized, _MOST_HINTS)}.{caveat}")
    if len(tried := result.by_frames) > 1:
        steps = (f"{one.frames}: {_by_frames(one)}, {one.effect:.3f} ({one.test})" for one in tried)
        lines.append(f"Verdict and effect by number of frames. {'; '.join(steps)}.")
    return lines


def _by_frames(one: FramesTried) -> str:
    rejected = one.markov is AuditVerdict.REJECTED
    return VERDICTS[Outcome.of(not rejected if one.conclusive else None)].text


def context_cells(context: ViolationExample) -> list[str]:
    event = " or ".join(map(_values, context.event))
    if (more := context.outcomes - len(context.event)) > 0:
        event += f" or {more:,} more"
    frequencies = (context.after_history, context.otherwise)
    return [
        _values(context.state) or "any",
        str(context.action),
        event,
        _history(context.history),
        *(f"{one.frequency:.1%} of {one.rows:,}" for one in frequencies),
    ]


def _values(values: Mapping[str, Cell]) -> str:
    return ", ".join(
        ("the episode ends" if value else "the episode goes on")
        if isinstance(value, bool)
        else f"{name}={value:.6g}"
        if isinstance(value, float)
        else f"{name}={value}"
        for name, value in values.items()
    )


def _history(facts: Sequence[Fact]) -> str:
    parts = []
    for lag, group in itertools.groupby(facts, lambda fact: fact.steps_ago):
        values = {fact.name: fact.value for fact in group}
        if None in values.values():
            parts.append("no earlier step" if lag == 1 else f"fewer than {lag} earlier steps")
            break
        parts.append(f"{phrases.count(lag, 'step')} ago: " * (lag > 0) + _values(values))
    return "; ".join(parts)
