from __future__ import annotations

from absel_verify.live.agent.results import AgentSuggestResult, Measurement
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
)
from absel_verify.report.wording import agent_text as text
from absel_verify.report.wording.phrases import count

_MOST_NAMES = 40


def page(result: AgentSuggestResult) -> Page:
    def draw() -> str:
        from absel_verify.report.pictures.returns import draw_front

        return draw_front(result)

    found = {"Without memory": result.memoryless}
    if result.with_memory != result.memoryless:
        found[f"With {count(result.with_memory.frames, 'frame')}"] = result.with_memory
    total = len(result.simulator.sensors)
    sizes = ", or ".join(f"{len(one.keep)} {how.lower()}" for how, one in found.items())
    headline = f"To lose at most {result.advice_limit}, of {count(total, 'sensor')} keep {sizes}."
    measured = [*found.values(), *result.not_shown]
    rows = [text.row(result, count(len(one.keep), "sensor"), one) for one in measured]
    blocks: list[Block] = [
        *text.opening(result),
        *(Paragraph(_sentence(result, how, one)) for how, one in found.items()),
        Table(text.COLUMNS, [text.agent_row(result), *rows]),
        Figure("The return against sensors, on the seeds for choosing.", draw),
    ]
    if result.ranking:
        names = (text.sensors(result, [one.sensor]) for one in result.ranking)
        ranked = [text.row(result, *pair) for pair in zip(names, result.ranking, strict=True)]
        blocks += [Heading("Without each sensor"), Table(("Sensor", *text.COLUMNS[1:]), ranked)]
    blocks += [Heading("How to read this"), *text.notes([*measured, *result.ranking])]
    blocks.append(Paragraph("The search drops one sensor after another, so it may miss a set."))
    tone = TONE_OF_OUTCOME[result.outcome]
    cases = [Case(how, tone, _sentence(result, how, one)) for how, one in found.items()]
    return Page(f"Suggestions for {result.simulator.name}", Mark(headline, tone), blocks, cases)


def _sentence(result: AgentSuggestResult, how: str, found: Measurement) -> str:
    where = f" The policy is in {found.policy}." * bool(found.policy)
    kept = text.sensors(result, found.keep, _MOST_NAMES)
    return f"{how}, keep {kept}. {text.evidence(found)}{where}"
