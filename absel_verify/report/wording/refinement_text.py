"""What would make a refuted abstraction Markov, in words."""

from __future__ import annotations

from absel_verify.core.results import listed
from absel_verify.markov.refinement import Refinements
from absel_verify.report.wording.witness_text import split_text, typed

_MOST_NAMED = 10


def refinement_lines(result: Refinements) -> list[str]:
    result = typed(result, Refinements)
    lines = []
    if result.first_step_only:
        lines.append(
            "Only the first step differs: from the second on it is Markov. "
            "That is usually a slip in `start`."
        )
    if split := result.split:
        lines.append(split_text(split))
    if result.refinement:
        caveat = "" if result.refinement_is_fewest else " (fewer may do)"
        lines.append(
            f"To make it Markov, also keep {listed(result.refinement, _MOST_NAMED)}{caveat}."
        )
    if frames := result.refinement_frames:
        needed = listed(result.refinement_memory or (), _MOST_NAMED)
        lines.append(f"Memory does it too: with --frames {frames} it is Markov. It needs {needed}.")
    return lines
