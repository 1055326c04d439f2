"""The off-policy table and the biases of updates, in words."""

from __future__ import annotations

from collections.abc import Iterator

from absel_verify.analysis.off_policy.results import (
    OffPolicy,
    OneStepBias,
    Safety,
    SwitchEstimate,
    UpdateBias,
)
from absel_verify.core.results import listed
from absel_verify.report.page import Block, Figure, Heading, Mark, Paragraph, Table, Tone
from absel_verify.report.wording.witness_text import event_text, predictions_text, state_text

_SAFETY = {
    Safety.ALWAYS: Mark("always", Tone.GOOD),
    Safety.EXPLORATORY: Mark("on exploratory steps only", Tone.UNDECIDED),
    Safety.NOT_GUARANTEED: Mark("not guaranteed", Tone.BAD),
}
_NO_BIAS = Mark("unbiased", Tone.GOOD)
_MOST_PAIRS_DRAWN = 40 * 39


def off_policy_blocks(found: OffPolicy) -> Iterator[Block]:
    yield Heading("Whose data may update whom")

    def draw() -> str:
        from absel_verify.report.pictures.theory import draw_off_policy

        return draw_off_policy(found.pairs)

    if 0 < len(found.pairs) <= _MOST_PAIRS_DRAWN:
        yield Figure("✓ always; ε only when the ε-coin fired; ✗ not guaranteed.", draw)
    sources: dict[tuple[str, Safety, str], list[str]] = {}
    for pair in found.pairs:
        key = pair.updated, pair.safe, pair.ground
        sources.setdefault(key, []).append(pair.gathered)
    rows: list[list[str | Mark]] = [
        [updated, listed(names, 4), _SAFETY[safe], ground]
        for (updated, safe, ground), names in sorted(sources.items(), key=lambda item: item[0][0])
    ]
    if not rows:
        yield Paragraph("There is only one abstraction.")
    else:
        yield Table(["Updating", "With data from", "Is unbiased", "Since"], rows)
        yield Paragraph("The choice of candidate must not look at what the updated one drops.")
    if found.behaviour:
        yield Heading(f"Exact bias under {found.behaviour}, with ε = {found.epsilon}")
        rows = [row for bias in found.biases for row in _bias_rows(bias)]
        yield Table(["Updating", "Update", "From", "Bias"], rows)


def _bias_rows(bias: UpdateBias) -> Iterator[list[str | Mark]]:
    if bias.reason:
        yield [bias.updated, "", "", bias.reason]
        return
    for steps, gap, switch in (
        ("all steps", bias.all_steps, bias.switch_all_steps),
        ("exploratory steps", bias.exploratory_steps, bias.switch_exploratory_steps),
    ):
        yield [bias.updated, "one step", steps, _one_step(gap)]
        if switch:
            yield [bias.updated, "switch", steps, _switch(switch)]


def _one_step(gap: OneStepBias | None) -> Mark:
    if gap is None:
        return _NO_BIAS
    sampled, true = predictions_text([gap.sampled, gap.true])
    event = event_text(gap.event, gap.action)
    where = f"at step {gap.step}, seeing {state_text(gap.state)}"
    return Mark(f"{where}, {event} is sampled as {sampled}, not {true}", Tone.BAD)


def _switch(found: SwitchEstimate) -> Mark:
    if found.estimate is None:
        return Mark("no sample is ever used", Tone.NEUTRAL)
    estimate, true = predictions_text([found.estimate, found.true])
    if found.estimate == found.true:
        return _NO_BIAS
    return Mark(f"it tends to {estimate}, not {true}", Tone.BAD)
