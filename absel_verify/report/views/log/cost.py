from __future__ import annotations

from absel_verify.analysis.values.gate import Advice, Gate
from absel_verify.core.results import Outcome, listed
from absel_verify.logs.study.results import CONFIDENCE, Interval, LogCost, LogCostResult, Visits
from absel_verify.report.page import (
    TONE_OF_OUTCOME,
    Block,
    Case,
    Heading,
    Mark,
    Page,
    Paragraph,
    Table,
)
from absel_verify.report.wording import audit_text
from absel_verify.report.wording.log_study_text import shortfall
from absel_verify.report.wording.log_text import log_blocks
from absel_verify.report.wording.phrases import count


def page(result: LogCostResult) -> Page:
    every = result.abstractions
    columns = ["Abstraction", "Loss", "Loss with memory", "Optimum", "Advice"]
    rows: list[list[str | Mark]] = [
        [
            one.name,
            *map(_interval, (one.loss_interval, one.with_memory_interval, one.optimum_interval)),
            Mark(one.advice.replace("_", " "), TONE_OF_OUTCOME[result.outcome_of(one)]),
        ]
        for one in every
    ]
    blocks: list[Block] = [Table(columns, rows), Paragraph(_audit(result))]
    for one in every:
        if details := _details(one):
            blocks += [Heading(one.name), *details]
    blocks += [Heading("How to read this"), Paragraph(_method(result)), *log_blocks(result.log)]
    cases = [
        Case(one.name, TONE_OF_OUTCOME[result.outcome_of(one)], _sentence(result, one))
        for one in every
    ]
    kept = sum(one.advice is Advice.KEEP for one in every)
    headline = f"{kept:,} of {len(every):,} are shown to lose at most {result.advice_limit}"
    if len(every) == 1:
        headline = f"{every[0].name}: {_sentence(result, every[0])}"
    decision = Mark(headline, TONE_OF_OUTCOME[result.outcome])
    return Page(f"Cost in {result.log.name}", decision, blocks, cases)


def _interval(interval: Interval | None) -> str:
    return "{:.4g} to {:.4g}".format(*interval) if interval else "–"


def _sentence(result: LogCostResult, cost: LogCost) -> str:
    limit = result.advice_limit
    text = {
        Gate.WITHIN: f"the loss is within {limit}, at {CONFIDENCE:.0%} confidence",
        Gate.EXCEEDED: f"the loss exceeds {limit}, at {CONFIDENCE:.0%} confidence",
        Gate.NOT_SHOWN: f"the log cannot tell whether the loss is within {limit}",
    }[cost.max_loss_outcome]
    if cost.unavailable and cost.max_loss_outcome is not Gate.NOT_SHOWN:
        text += ", if the actions that were never tried are unavailable"
    if cost.advice is Advice.ADD_MEMORY:
        return f"{text}. With {cost.frames} frames it is within"
    return text + ". Memory would not do: keep more" * (cost.advice is Advice.ADD_FEATURE)


def _audit(result: LogCostResult) -> str:
    audit = result.audit
    if audit.outcome is Outcome.PASSED:
        return (
            f"All features together were not rejected as Markov: {audit_text.ruled_out([audit])}."
        )
    if audit.outcome is Outcome.FAILED:
        return (
            "All features together were rejected as Markov, so the log gives no optimum to compare "
            f"with. {audit_text.finding(audit)} Log what is hidden."
        )
    return (
        "The intervals hold only if all features together are Markov, and the audit cannot tell: "
        f"{audit_text.doubt(audit)}. {audit_text.next_step(audit)}"
    )


def _details(cost: LogCost) -> list[Block]:
    blocks: list[Block] = [Paragraph(shortfall(cost.shortfall))] if cost.shortfall else []
    if cost.log_more:
        rows = [[_state(one), str(one.action), f"{one.rows:,}"] for one in cost.log_more]
        advice = "Log more of these, or give --untried unavailable if those with 0 cannot be taken."
        if all(one.rows for one in cost.log_more):
            advice = "Log more of these."
        blocks += [Paragraph(advice), Table(["State", "Action", "Rows"], rows)]
    if cost.unavailable:
        shown = "; ".join(f"action {one.action} in {_state(one)}" for one in cost.unavailable)
        blocks.append(
            Paragraph(
                f"What was never tried in a state counts as unavailable there, such as {shown}. "
                "If they can be taken, log them, or give --untried available."
            )
        )
    return blocks


def _state(visits: Visits) -> str:
    return ", ".join(f"{name}={value}" for name, value in visits.state.items()) or "any"


def _method(result: LogCostResult) -> str:
    over = f" over {count(result.horizon, 'step')}" if result.horizon else ""
    discounted = f", discounted by {result.discount:g}" * (result.discount < 1)
    return (
        f"The loss is in the return{over}{discounted}. Each interval holds at {CONFIDENCE:.0%} "
        "confidence, and what the log never shows counts at its worst. It allows for no other "
        f"actions than {listed([*map(str, result.actions)], 12)}, no rewards beyond "
        f"{_interval(result.reward_range)}, and no logging policy that saw more than the features."
    )
