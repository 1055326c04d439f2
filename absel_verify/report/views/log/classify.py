from __future__ import annotations

from collections import Counter

from absel_verify.core.results import listed
from absel_verify.logs.study.results import LogClassifyResult
from absel_verify.report.page import Case, Mark, Page, Paragraph, Tone
from absel_verify.report.wording import log_study_text as text
from absel_verify.report.wording.log_text import log_blocks


def page(result: LogClassifyResult) -> Page:
    types = result.components
    counts = Counter(one.relevance for one in types).most_common()
    headline = ", ".join(f"{count:,} {relevance}" for relevance, count in counts) or "No features"
    if size := max((one.ruled_out or 0 for one in types), default=0):
        headline += f": for what can go, effects of {size:.1%} or more are ruled out"
    blocks = [
        Paragraph(f"Keep {listed(result.keep, 40)}. `suggest` also tests whether that is Markov."),
        *text.next_steps(types),
        *text.type_blocks(types),
        *log_blocks(result.log),
    ]
    cases = [
        Case(k.name, Tone.UNDECIDED if k.shortfall else Tone.GOOD, f"{k.relevance}: {k.reason}")
        for k in types
    ]
    decision = Mark(headline, Tone.UNDECIDED if result.undecided else Tone.NEUTRAL)
    return Page(f"Features of {result.log.name}", decision, blocks, cases)
