from __future__ import annotations

from absel_verify.analysis.results import EvaluateResult
from absel_verify.core.results import Outcome, listed
from absel_verify.report.page import TONE_OF_OUTCOME, Case, Mark, Page, Paragraph, Tone
from absel_verify.report.wording import phrases, value_text


def page(result: EvaluateResult) -> Page:
    value, reason = result.value, result.value_reason
    loss = value_text.loss_text(result, result)
    headline = f"the value is {reason}" if reason else f"value {phrases.number(value)}, loss {loss}"
    if not reason and (distance := value_text.random_play_distance(result)):
        headline += (
            f", or {value_text.share_of_distance(result, distance)} of the way to random play"
        )
    tone = TONE_OF_OUTCOME[result.outcome]
    if result.max_loss:
        headline += f"; {value_text.gate_text(result, result)}"
    how = (
        f"The policy sees {listed(result.keep, 12)}. "
        "Its value is solved for in the true model; nothing is sampled."
    )
    blocks = [Paragraph(f"Next: {_next_step(result)}."), *value_text.optimum_blocks(result)]
    blocks += [Paragraph(how), *value_text.range_blocks(result, [])]
    case = Case(result.policy, tone, headline)
    if tone is Tone.GOOD and not result.max_loss:
        tone = Tone.NEUTRAL
    title = f"{result.policy} on {result.model.name}"
    return Page(title, Mark(headline, tone), blocks, [case])


def _next_step(result: EvaluateResult) -> str:
    if result.outcome == Outcome.UNDECIDED or result.doubt:
        return value_text.next_step_if_open(result)
    if result.max_loss and result.outcome == Outcome.PASSED:
        return "use this policy, and keep this command as a gate in CI"
    if result.value_loss == 0:
        return "use this policy; it earns the optimum"
    return "run `check` with --policies on what it sees, to learn whether another table earns more"
