from __future__ import annotations

from collections.abc import Sequence

from absel_verify.analysis.cost.results import (
    AbstractionCost,
    CostResult,
    LearnerOutcome,
    Remedy,
    WithMemory,
)
from absel_verify.core.results import listed
from absel_verify.report.page import (
    TONE_OF_OUTCOME,
    Block,
    Case,
    Figure,
    Heading,
    Mark,
    Page,
    Paragraph,
    Table,
    Tone,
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
from absel_verify.report.wording.value_text import gate_text, next_step_if_open, optimum_blocks

_MOST_DETAILS = 12
_MOST_REMEDIES = 6
_ADVICE = {
    "keep": Mark("keep", Tone.GOOD),
    "add_memory": Mark("add memory", Tone.NEUTRAL),
    "add_feature": Mark("add a feature", Tone.NEUTRAL),
    "undecided": Mark("undecided", Tone.UNDECIDED),
}
_WITHOUT_A_VALUE = {"unbounded_below": "−∞", "unbounded_above": "∞", "no_policy": "no policy"}


def page(result: CostResult) -> Page:
    abstractions = result.abstractions
    cases = [_case(result, one) for one in abstractions]
    blocks = optimum_blocks(result)
    if len(abstractions) == 1:
        blocks += _details(result, abstractions[0])
    else:
        blocks.append(Table(_SUMMARY, [_summary_row(result, one) for one in abstractions]))
        worst_first = sorted(abstractions, key=lambda one: one.advice == "keep")
        for one in worst_first[:_MOST_DETAILS]:
            blocks += [Heading(one.name), Paragraph(advice_sentence(result, one))]
            blocks += _details(result, one)
        if (rest := len(abstractions) - _MOST_DETAILS) > 0:
            blocks.append(Paragraph(f"The JSON report has the other {rest:,}."))
    blocks += [Heading("How to read this"), *_notes(result), *estimate_blocks(result, abstractions)]
    tone = TONE_OF_OUTCOME[result.outcome]
    if tone is Tone.GOOD and any(one.advice != "keep" for one in abstractions):
        tone = Tone.NEUTRAL
    subject = abstractions[0].name if len(abstractions) == 1 else "abstractions"
    title = f"The cost of {subject} in {result.model.name}"
    return Page(title, Mark(headline(result), tone), blocks, cases)


_SUMMARY = ("Abstraction", "Markov", "Loss without memory", "With memory", "Learned", "Advice")


def _summary_row(result: CostResult, one: AbstractionCost) -> list[str | Mark]:
    loss = _memoryless_loss(result, one)
    return [
        one.name,
        Mark(one.markov, TONES[one.markov]),
        Mark(loss, TONE_OF_OUTCOME[result.gate_outcome(one)]) if result.max_loss else loss,
        loss_span(result, one.with_memory.loss_range),
        _learned_loss(result, one.learned),
        _ADVICE[one.advice],
    ]


def _memoryless_loss(result: CostResult, one: AbstractionCost) -> str:
    return estimated_loss(one) or loss_span(result, one.loss_range)


def _learned_loss(result: CostResult, learned: LearnerOutcome | None) -> str:
    if learned and learned.earns_status == "unbounded_below":
        return "unbounded"
    return loss_span(result, learned.loss_range if learned else None)


def _shown_remedies(one: AbstractionCost) -> list[Remedy]:
    remedies = enumerate(one.remedies)
    return [r for k, r in remedies if k < _MOST_REMEDIES or r.recommended or not r.components]


def _details(result: CostResult, one: AbstractionCost) -> list[Block]:
    def verdict(of: AbstractionCost | Remedy) -> list[str | Mark]:
        return [phrases.size(of.log10_states), Mark(of.markov, TONES[of.markov])]

    def figures(of: WithMemory | Remedy) -> list[str | Mark]:
        return [span(of.value_range), loss_span(result, of.loss_range)]

    value = estimated_value(one) or span(one.value_range)
    if one.value_status == "no_policy":
        value = _WITHOUT_A_VALUE["no_policy"]
    rows: list[list[str | Mark]] = [
        ["sees all", span(result.optimal_range), "0", result.model.states, ""],
        ["with memory", *figures(one.with_memory), "", ""],
        *([f"+ {remedy_name(r)}", *figures(r), *verdict(r)] for r in _shown_remedies(one)),
        ["memoryless", value, _memoryless_loss(result, one), *verdict(one)],
    ]
    lines = []
    if learned := one.learned:
        earns = _WITHOUT_A_VALUE.get(learned.earns_status) or span([learned.earns] * 2)
        rows.append(["learned", earns, _learned_loss(result, learned), "", ""])
        lines.append(learner_sentence(result, learned))
    if result.max_loss:
        lines.insert(0, f"Without memory it is {gate_text(result, one)}.")
    if one.value_reason not in (None, result.optimal_value_reason):
        lines.append(f"The memoryless value: {one.value_reason}.")
    if left_out := [f"+ {remedy_name(remedy)}" for remedy in one.remedies_left_out]:
        lines.append(f"Too large for the effort or memory allowed: {listed(left_out, 4)}.")
    if one.certificate:
        lines.append(f"The certificate, for `recheck`, is {one.certificate}.")
    if one.policy:
        lines.append(f"The memoryless policy is in {one.policy}.")
    table = Table(["Agent", "Value", "Loss", "States", "Markov"], rows)
    return [table, *_figure(result, one), *map(Paragraph, lines)]


def _figure(result: CostResult, one: AbstractionCost) -> list[Block]:
    if (optimum := result.optimal_value) is None:
        return []
    limit = result.advice_limit

    def draw() -> str:
        from absel_verify.report.pictures.ranges import AgentRow, draw_ranges

        remedies = _shown_remedies(one)
        rows = [
            AgentRow("sees all", 6, *result.optimal_range),
            AgentRow("with memory", 0, *one.with_memory.value_range),
            *(AgentRow(f"+ {remedy_name(r)}", 2, *r.value_range) for r in remedies),
            AgentRow("memoryless", 1, *one.value_range),
        ]
        if learned := one.learned:
            rows.append(AgentRow("learned", 3, learned.earns, learned.earns, learned.believes))
        axis = phrases.CRITERIA[result.criterion]
        return draw_ranges(rows, axis, limit.least_value(optimum), str(limit))

    caption = "The best agent of each kind earns between the dot and the ceiling."
    return [Figure(caption, draw)]


def _notes(result: CostResult) -> Sequence[Block]:
    lines = [
        "Each range holds the best that an agent of its kind can earn: a policy was found that "
        "earns the low end, and none can beat the high end. The memoryless agent reads the current "
        "abstract state, and a row with + is that agent with more to see. The agent with memory "
        "reads all abstract states and actions so far."
    ]
    if any(one.advice == "undecided" for one in result.abstractions):
        lines.append(f"To settle what is undecided, {next_step_if_open(result)}.")
    return list(map(Paragraph, lines))


def _case(result: CostResult, one: AbstractionCost) -> Case:
    tone = TONE_OF_OUTCOME[result.outcome_of(one)]
    message = advice_sentence(result, one)
    if result.max_loss:
        message = f"Without memory it is {gate_text(result, one)}. {message}"
    losses = (
        _memoryless_loss(result, one),
        loss_span(result, one.with_memory.loss_range),
    )
    return Case(one.name, tone, message, "Loss: {} without memory, {} with it.".format(*losses))
