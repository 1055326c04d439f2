from __future__ import annotations

from collections.abc import Sequence

from absel_verify.core.results import Document, listed
from absel_verify.report.page import (
    TONE_OF_TRUTH,
    Block,
    Case,
    Figure,
    Heading,
    Mark,
    Page,
    Paragraph,
    Table,
    Tone,
    overall_tone,
)
from absel_verify.report.wording import phrases
from absel_verify.report.wording.abstraction_text import TONES
from absel_verify.report.wording.cost_text import (
    advice_sentence,
    headline,
    learner_sentence,
    loss_span,
    remedy_name,
    span,
)
from absel_verify.report.wording.estimate_text import (
    estimate_blocks,
    estimated_loss,
    estimated_value,
)
from absel_verify.report.wording.value_text import gate_text

_MOST_DETAILS = 12
_MOST_REMEDIES = 6
_ADVICE = {
    "keep": Mark("keep", Tone.GOOD),
    "add_memory": Mark("add memory", Tone.NEUTRAL),
    "add_feature": Mark("add a feature", Tone.NEUTRAL),
    "undecided": Mark("undecided", Tone.UNDECIDED),
}
_WITHOUT_A_VALUE = {"unbounded_below": "−∞", "unbounded_above": "∞", "no_policy": "no policy"}


def page(document: Document) -> Page:
    results = document["abstractions"]
    cases = [_case(document, result) for result in results]
    blocks = phrases.model_blocks(document)
    if len(results) == 1:
        blocks += _details(document, results[0])
    else:
        blocks.append(Table(_SUMMARY, [_summary_row(document, result) for result in results]))
        worst_first = sorted(results, key=lambda result: result["advice"] == "keep")
        for result in worst_first[:_MOST_DETAILS]:
            blocks += [Heading(result["name"]), Paragraph(advice_sentence(document, result))]
            blocks += _details(document, result)
        if (rest := len(results) - _MOST_DETAILS) > 0:
            blocks.append(Paragraph(f"The JSON report has the other {rest:,}."))
    blocks += [Heading("How to read this"), *_notes(document), *estimate_blocks(document)]
    tone = overall_tone(cases)
    if tone is Tone.GOOD and any(result["advice"] != "keep" for result in results):
        tone = Tone.NEUTRAL
    subject = results[0]["name"] if len(results) == 1 else "abstractions"
    title = f"The cost of {subject} in {document['model']['name']}"
    return Page(title, Mark(headline(document), tone), blocks, cases)


_SUMMARY = ("Abstraction", "Markov", "Loss without memory", "With memory", "Learned", "Advice")


def _summary_row(document: Document, result: Document) -> list[str | Mark]:
    loss = _memoryless_loss(document, result)
    return [
        result["name"],
        Mark(result["markov"], TONES[result["markov"]]),
        Mark(loss, TONE_OF_TRUTH[result["within_max_loss"]]) if document["max_loss"] else loss,
        loss_span(document, result["with_memory"]["loss_range"]),
        _learned_loss(document, result["learned"]),
        _ADVICE[result["advice"]],
    ]


def _memoryless_loss(document: Document, result: Document) -> str:
    return estimated_loss(result) or loss_span(document, result["loss_range"])


def _learned_loss(document: Document, learned: Document | None) -> str:
    if learned and learned["earns_status"] == "unbounded_below":
        return "unbounded"
    return loss_span(document, learned["loss_range"] if learned else None)


def _shown_remedies(result: Document) -> list[Document]:
    remedies = enumerate(result["remedies"])
    return [r for k, r in remedies if k < _MOST_REMEDIES or r["recommended"] or not r["components"]]


def _details(document: Document, result: Document) -> list[Block]:
    def verdict(of: Document) -> list[str | Mark]:
        return [phrases.size(of["log10_states"]), Mark(of["markov"], TONES[of["markov"]])]

    def figures(of: Document) -> list[str | Mark]:
        return [span(of["value_range"]), loss_span(document, of["loss_range"])]

    value = estimated_value(result) or span(result["value_range"])
    if result["value_status"] == "no_policy":
        value = _WITHOUT_A_VALUE["no_policy"]
    rows: list[list[str | Mark]] = [
        ["sees all", span(document["optimal_range"]), "0", document["model"]["states"], ""],
        ["with memory", *figures(result["with_memory"]), "", ""],
        *([f"+ {remedy_name(r)}", *figures(r), *verdict(r)] for r in _shown_remedies(result)),
        ["memoryless", value, _memoryless_loss(document, result), *verdict(result)],
    ]
    lines = []
    if learned := result["learned"]:
        earns = _WITHOUT_A_VALUE.get(learned["earns_status"]) or span([learned["earns"]] * 2)
        rows.append(["learned", earns, _learned_loss(document, learned), "", ""])
        lines.append(learner_sentence(document, result))
    if document["max_loss"]:
        lines.insert(0, f"Without memory it is {gate_text(document, result)}.")
    if result["value_reason"] not in (None, document["optimal_value_reason"]):
        lines.append(f"The memoryless value: {result['value_reason']}.")
    if left_out := [f"+ {remedy_name(remedy)}" for remedy in result["remedies_left_out"]]:
        lines.append(f"Too large for the time or memory allowed: {listed(left_out, 4)}.")
    if result["policy"]:
        lines.append(f"The memoryless policy is in {result['policy']}.")
    table = Table(["Agent", "Value", "Loss", "States", "Markov"], rows)
    return [table, *_figure(document, result), *map(Paragraph, lines)]


def _figure(document: Document, result: Document) -> list[Block]:
    optimum, limit = document["optimal_value"], document["advice_limit"]

    def draw() -> str:
        from absel_verify.report.pictures.ranges import AgentRow, draw_ranges

        remedies = _shown_remedies(result)
        rows = [
            AgentRow("sees all", 6, *document["optimal_range"]),
            AgentRow("with memory", 0, *result["with_memory"]["value_range"]),
            *(AgentRow(f"+ {remedy_name(r)}", 2, *r["value_range"]) for r in remedies),
            AgentRow("memoryless", 1, *result["value_range"]),
        ]
        if learned := result["learned"]:
            rows.append(
                AgentRow("learned", 3, learned["earns"], learned["earns"], learned["believes"])
            )
        least = optimum - limit["amount"] * (abs(optimum) / 100 if limit["percent"] else 1)
        axis = phrases.CRITERIA[document["criterion"]]
        return draw_ranges(rows, axis, least, phrases.max_loss(limit))

    caption = "The best agent of each kind earns between the dot and the ceiling."
    return [] if optimum is None else [Figure(caption, draw)]


def _notes(document: Document) -> Sequence[Block]:
    lines = [
        "Each range holds the best that an agent of its kind can earn: a policy was found that "
        "earns the low end, and none can beat the high end. The memoryless agent reads the current "
        "abstract state, and a row with + is that agent with more to see. The agent with memory "
        "reads all abstract states and actions so far."
    ]
    if any(result["advice"] == "undecided" for result in document["abstractions"]):
        lines.append("A longer --timeout narrows the ranges, and may settle what is undecided.")
    return list(map(Paragraph, lines))


def _case(document: Document, result: Document) -> Case:
    """Without --max-loss, advice is an answer and no failure."""
    tone = Tone.UNDECIDED if result["advice"] == "undecided" else Tone.GOOD
    message = advice_sentence(document, result)
    if document["max_loss"]:
        tone = TONE_OF_TRUTH[result["within_max_loss"]]
        message = f"Without memory it is {gate_text(document, result)}. {message}"
    losses = (
        _memoryless_loss(document, result),
        loss_span(document, result["with_memory"]["loss_range"]),
    )
    return Case(
        result["name"], tone, message, "Loss: {} without memory, {} with it.".format(*losses)
    )
