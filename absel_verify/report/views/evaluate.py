from __future__ import annotations

from absel_verify.core.results import Document, listed
from absel_verify.report.page import TONE_OF_TRUTH, Case, Mark, Page, Paragraph, Tone
from absel_verify.report.wording import phrases, value_text


def page(document: Document) -> Page:
    value, reason = document["value"], document["value_reason"]
    loss = value_text.loss_text(document, document)
    headline = f"the value is {reason}" if reason else f"value {phrases.number(value)}, loss {loss}"
    if not reason and (distance := value_text.random_play_distance(document)):
        headline += (
            f", or {value_text.share_of_distance(document, distance)} of the way to random play"
        )
    tone = Tone.UNDECIDED if value_text.status_of(document) == "not_computed" else Tone.NEUTRAL
    if document["max_loss"]:
        tone = TONE_OF_TRUTH[document["within_max_loss"]]
        headline += f"; {value_text.gate_text(document, document)}"
    how = (
        f"The policy sees {listed(document['keep'], 12)}. "
        "Its value is solved for in the true model; nothing is sampled."
    )
    blocks = [Paragraph(f"Next: {_next_step(document)}."), *phrases.model_blocks(document)]
    blocks += [Paragraph(how), *value_text.range_blocks(document, [])]
    case = Case(document["policy"], Tone.GOOD if tone is Tone.NEUTRAL else tone, headline)
    title = f"{document['policy']} on {document['model']['name']}"
    return Page(title, Mark(headline, tone), blocks, [case])


def _next_step(document: Document) -> str:
    if value_text.status_of(document) == "not_computed" or (
        document["max_loss"] and document["within_max_loss"] is None
    ):
        return "raise --timeout, or use a smaller instance of the model"
    if document["within_max_loss"]:
        return "use this policy, and keep this command as a gate in CI"
    if document["value_loss"] == 0:
        return "use this policy; it earns the optimum"
    return "run `check` with --policies on what it sees, to learn whether another table earns more"
