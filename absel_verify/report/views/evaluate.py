from __future__ import annotations

from absel_verify.report import phrases
from absel_verify.report.page import TONE_OF_TRUTH, Case, Mark, Page, Paragraph, Tone
from absel_verify.results import Document, listed


def page(document: Document) -> Page:
    value, reason = document["value"], document["value_reason"]
    loss = phrases.loss(document["value_loss"], document["optimal_value"])
    headline = f"the value is {reason}" if reason else f"value {phrases.number(value)}, loss {loss}"
    tone = Tone.UNDECIDED if (reason or "").startswith("not computed") else Tone.NEUTRAL
    if limit := document["max_loss"]:
        tone = TONE_OF_TRUTH[document["within_max_loss"]]
        headline += f"; allowed {phrases.max_loss(limit)}"
    how = (
        f"The policy sees {listed(document['keep'], 12)}. "
        "Its value is solved for in the true model, in floating point; nothing is sampled."
    )
    case = Case(document["policy"], Tone.GOOD if tone is Tone.NEUTRAL else tone, headline)
    title = f"{document['policy']} on {document['model']['name']}"
    return Page(
        title, Mark(headline, tone), [*phrases.model_blocks(document), Paragraph(how)], [case]
    )
