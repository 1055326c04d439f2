"""What would make a refuted abstraction Markov, in words."""

from __future__ import annotations

from absel_verify.core.results import Document, listed
from absel_verify.report.wording.witness_text import decimals, event_text, state_text

_MOST_NAMED = 10


def refinement_lines(result: Document) -> list[str]:
    """Of one abstraction's result. One that was stored by 0.1.0 has no frames and no split."""
    lines = []
    if result["first_step_only"]:
        lines.append(
            "Only the first step differs: from the second on it is Markov. "
            "That is usually a slip in `start`."
        )
    if split := result.get("split"):
        lines.append(_split_text(split))
    if result["mend"]:
        caveat = "" if result["mend_is_fewest"] else " (fewer may do)"
        lines.append(f"To make it Markov, also keep {listed(result['mend'], _MOST_NAMED)}{caveat}.")
    if frames := result.get("mend_frames"):
        needed = listed(result["mend_memory"], _MOST_NAMED)
        lines.append(f"Memory does it too: with --frames {frames} it is Markov. It needs {needed}.")
    return lines


def _split_text(split: Document) -> str:
    states, [first, *_] = split["states"], split["states"]
    if len(first) == 1:
        [component] = first
        named = f"{component} {listed([str(state[component]) for state in states], _MOST_NAMED)}"
    else:
        named = listed([f"({state_text(state)})" for state in states], _MOST_NAMED // 2)
    ends = decimals([*split["their_range"], *split["others_range"]])
    theirs, others = (" to ".join(dict.fromkeys(pair)) for pair in (ends[:2], ends[2:]))
    return (
        f"Split {len(states):,} of the {split['size']:,} states off from "
        f"{state_text(split['cluster'])}: {named}. There, {event_text(split)} is {theirs}; in the "
        f"rest it is {others}. Check again afterwards, since more splits may be needed."
    )
