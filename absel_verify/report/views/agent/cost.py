from __future__ import annotations

from absel_verify.analysis.values.gate import Advice, Gate
from absel_verify.core.results import Outcome
from absel_verify.live.agent.results import AgentCostResult, Measurement, SensorCost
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
from absel_verify.report.wording import agent_text as text

_MOST_DETAILS = 12
_ADVICE = {
    Advice.KEEP: Mark("keep", Tone.GOOD),
    Advice.ADD_MEMORY: Mark("add memory", Tone.NEUTRAL),
    Advice.ADD_FEATURE: Mark("add a feature", Tone.NEUTRAL),
    Advice.UNDECIDED: Mark("undecided", Tone.UNDECIDED),
}


def page(result: AgentCostResult) -> Page:
    costs, blocks = result.abstractions, text.opening(result)
    if len(costs) == 1:
        subject, headline = costs[0].name, _advice(result, costs[0])
        blocks += _details(result, costs[0])
    else:
        within = sum(one.advice == Advice.KEEP for one in costs)
        subject = "abstractions"
        headline = f"{within} of {len(costs)} are shown to lose at most {result.advice_limit}."
        worst_first = sorted(costs, key=lambda one: -one.memoryless.loss)
        columns = ("Abstraction", "Loss as it is", "Memoryless", "With memory", "Advice")
        blocks.append(Table(columns, [_summary_row(result, one) for one in worst_first]))
        for one in worst_first[:_MOST_DETAILS]:
            blocks += [Heading(one.name), Paragraph(_advice(result, one)), *_details(result, one)]
    rows = [measured for one in costs for _, measured in _rows(result, one)]
    blocks += [Heading("How to read this"), *text.notes(rows)]
    tone = TONE_OF_OUTCOME[result.outcome]
    if result.outcome == Outcome.PASSED and any(one.advice != Advice.KEEP for one in costs):
        tone = Tone.NEUTRAL
    cases = [
        Case(one.name, TONE_OF_OUTCOME[result.outcome_of(one)], _advice(result, one))
        for one in costs
    ]
    title = f"The cost of {subject} in {result.simulator.name}"
    return Page(title, Mark(headline, tone), blocks, cases)


def _advice(result: AgentCostResult, cost: SensorCost) -> str:
    limit, lost = result.advice_limit, text.loss(result, cost.memoryless.loss)
    match cost.advice:
        case Advice.KEEP if cost.as_is == cost.memoryless:
            return f"Keep it: the agent as it is loses at most {limit}, at 95% confidence."
        case Advice.KEEP:
            return f"Keep it: a policy was found that loses at most {limit}, at 95% confidence."
        case Advice.ADD_MEMORY:
            is_shown = cost.memoryless.max_loss_outcome == Gate.EXCEEDED
            without = f"it loses {lost}" if is_shown else "that is not shown"
            return (
                f"Memory brings the loss within {limit}: stack {cost.with_memory.frames} frames. "
                f"Without it, {without}."
            )
        case Advice.ADD_FEATURE:
            best = text.sensors(result, cost.remedies[0].add) if cost.remedies else ""
            sentence = f"Nothing that was tried brings the loss within {limit}."
            return sentence + f" The sensor that helps most is {best}." * bool(best)
    return (
        f"Undecided: the best policy found loses about {text.loss(result, cost.with_memory.loss)}, "
        f"and its interval holds the limit of {limit}. A higher --effort plays more episodes."
    )


def _summary_row(result: AgentCostResult, cost: SensorCost) -> list[str | Mark]:
    rows = cost.as_is, cost.memoryless, cost.with_memory
    losses = (text.loss(result, one.loss) if one else "fails" for one in rows)
    return [cost.name, *losses, _ADVICE[cost.advice]]


def _rows(result: AgentCostResult, cost: SensorCost) -> list[tuple[str, Measurement]]:
    rows = [
        ("with memory", cost.with_memory if cost.with_memory != cost.memoryless else None),
        *((f"+ {text.sensors(result, remedy.add)}", remedy) for remedy in cost.remedies),
        ("retrained", cost.retrained),
        ("memoryless" if cost.memoryless.frames == 1 else "as given", cost.memoryless),
        ("as it is", cost.as_is),
    ]
    return [(label, measured) for label, measured in rows if measured]


def _details(result: AgentCostResult, cost: SensorCost) -> list[Block]:
    def draw() -> str:
        from absel_verify.report.pictures.returns import draw_cost

        return draw_cost(result, cost)

    rows = [text.row(result, label, measured) for label, measured in _rows(result, cost)]
    lines = []
    if cost.advice in (Advice.KEEP, Advice.ADD_MEMORY):
        lines.append(text.evidence(cost.with_memory))
    if cost.advice != Advice.KEEP and cost.with_memory == cost.memoryless:
        lines.append("No policy with more frames earned more.")
    if cost.advice == Advice.ADD_FEATURE:
        lines.append("`suggest` searches for a set of sensors that is enough.")
    if cost.as_is is None:
        lines.append("The agent as it is fails when it is shown a constant for what is dropped.")
    if cost.policy:
        lines.append(f"The policy to deploy is in {cost.policy}.")
    caption = "The return against frames, on the seeds for choosing, and with one more sensor."
    table = Table(text.COLUMNS, [text.agent_row(result), *rows])
    return [table, Figure(caption, draw), *map(Paragraph, lines)]
