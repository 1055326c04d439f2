from __future__ import annotations

from absel_verify.core.results import Outcome, listed
from absel_verify.logs.study.results import LogSuggestResult
from absel_verify.report.page import TONE_OF_OUTCOME, Case, Heading, Mark, Page, Paragraph
from absel_verify.report.wording import audit_text
from absel_verify.report.wording import log_study_text as text
from absel_verify.report.wording.log_text import log_blocks
from absel_verify.report.wording.lookalike_text import lookalike_blocks
from absel_verify.report.wording.phrases import count


def page(result: LogSuggestResult) -> Page:
    audit, kept = result.audit, listed(result.sufficient, 40)
    size = f"{len(result.sufficient):,} of {count(len(result.components), 'feature')}"
    if audit.outcome is Outcome.FAILED:
        frames = result.frames_needed
        remedy = f"stack {frames} frames" if frames else "no number of frames was shown to do"
        headline = f"No set was found Markov. Keep {size}, and {remedy}: {kept}"
        verdict = f"it was rejected. {audit_text.finding(audit)}"
    elif audit.outcome is Outcome.UNDECIDED:
        headline = f"Cannot tell whether these {size} are sufficient: {kept}"
        verdict = f"the audit cannot tell: {audit_text.doubt(audit)}. {audit_text.next_step(audit)}"
    else:
        unsure = f", {len(result.undecided):,} of them undecided" * bool(result.undecided)
        headline = f"Keep {size}{unsure}: {kept}"
        verdict = f"it was not rejected as Markov: {audit_text.ruled_out([audit])}."
    audited = f"On the {count(result.audited_rows, 'row')} that the search did not use, {verdict}"
    blocks = [
        Paragraph(audited),
        *lookalike_blocks(audit.lookalikes),
        *text.next_steps(result.components),
        Heading("The features"),
        *text.type_blocks(result.components),
        *log_blocks(result.log),
    ]
    tone = TONE_OF_OUTCOME[result.outcome]
    cases = [Case("sufficient", tone, headline, audited)]
    return Page(f"Suggestions for {result.log.name}", Mark(headline, tone), blocks, cases)
