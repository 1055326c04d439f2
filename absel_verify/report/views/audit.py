from __future__ import annotations

from collections.abc import Sequence

from absel_verify.core.results import Outcome, listed
from absel_verify.logs.audit_result import AuditedAbstraction, AuditResult, TestKind
from absel_verify.report.page import (
    TONE_OF_OUTCOME,
    TONE_OF_TRUTH,
    Block,
    Case,
    Figure,
    Heading,
    Mark,
    Page,
    Paragraph,
    Table,
)
from absel_verify.report.wording import audit_text as words
from absel_verify.report.wording import phrases
from absel_verify.report.wording.log_text import log_blocks
from absel_verify.report.wording.lookalike_text import lookalike_blocks

_MOST_DETAILED = 12
_MOST_ADVISED = 3


def page(result: AuditResult) -> Page:
    every = result.abstractions
    blocks: list[Block] = [Paragraph(_next_steps(every)), _summary(result), *_figures(result)]
    detailed = [(one, found) for one in every if (found := _details(result, one))]
    detailed.sort(key=lambda pair: pair[0].outcome is not Outcome.FAILED)
    for one, details in detailed[:_MOST_DETAILED]:
        blocks += [Heading(f"{one.name}: {words.verdict(one).text}"), *details]
    if (rest := len(detailed) - _MOST_DETAILED) > 0:
        blocks.append(Paragraph(f"The JSON and JUnit reports have details of {rest:,} more."))
    blocks += [Heading("The log and the test"), *_source(result), *_how_to_read(result)]
    decision = Mark(_headline(result), TONE_OF_OUTCOME[result.outcome])
    return Page(f"Audit of {result.log.name}", decision, blocks, [_case(result, k) for k in every])


def _headline(audit: AuditResult) -> str:
    every = audit.abstractions
    groups = {key: [one for one in every if one.outcome is key] for key in words.VERDICTS}
    counts = (f"{len(group):,} {words.VERDICTS[k].text}" for k, group in groups.items() if group)
    text = f"{', '.join(counts)}, at α = {audit.alpha:g}"
    if audit.tolerance is not None:
        passed = sum(audit.outcome_of(one) is Outcome.PASSED for one in every)
        text = f"{passed:,} of {len(every):,} pass a tolerance of {audit.tolerance:g}; {text}"
    cleared, unsure = groups[Outcome.PASSED], groups[Outcome.UNDECIDED]
    if audit.outcome is Outcome.UNDECIDED and unsure:
        return f"{text}: {words.doubt(max(unsure, key=lambda one: one.rows_needed or 0))}"
    if audit.outcome is Outcome.PASSED and (shown := words.ruled_out(cleared)):
        return f"{text}: {shown}" + (f". But {lost}" if (lost := words.lossy(cleared)) else "")
    return text


def _next_steps(results: Sequence[AuditedAbstraction]) -> str:
    cleared = [one for one in results if one.outcome is Outcome.PASSED]
    others = [one for one in results if one.outcome is not Outcome.PASSED]
    lines = [*map(words.next_step, sorted(others, key=lambda one: -one.effect)[:_MOST_ADVISED])]
    if cleared:
        names = listed([f"'{one.name}'" for one in cleared])
        lines.append(f"This log shows no need to give {names} a memory.")
    if lost := words.lossy(cleared):
        lines.append(f"But {lost}. Add that back, or see what it costs with `cost`.")
    return " ".join(lines)


def _level(audit: AuditResult) -> str:
    return f"{100 * (1 - audit.alpha):.6g}%"


def _summary(audit: AuditResult) -> Table:
    results, gated = audit.abstractions, audit.tolerance is not None

    def effect(result: AuditedAbstraction) -> str | Mark:
        text = words.effect(result)
        return Mark(text, TONE_OF_TRUTH[result.within_tolerance]) if gated else text

    cells: dict[str, list[str | Mark]] = {
        "Abstraction": [one.name for one in results],
        "Markov": [*map(words.verdict, results)],
        "Corrected p" if len(results) > 1 else "p": [
            words.chance(one.adjusted_p_value) for one in results
        ],
        f"Effect ({_level(audit)} interval)": [*map(effect, results)],
    }
    if any(sizes := [one.ruled_out for one in results]):
        cells["Ruled out"] = [f"{size:g}" if size else "–" for size in sizes]
    if any(worst := [one.worst_effect for one in results]):
        cells["Worst context"] = [f"{gap:.2f}" if gap else "–" for gap in worst]
    if any(one.by_frames for one in results):
        cells["Frames needed"] = [str(one.frames_needed or "–") for one in results]
    if len({one.test for one in results}) > 1:
        cells["Test"] = [one.test for one in results]
    cells["Tested"] = [f"{one.coverage:.0%}" for one in results]
    if any(one.confounded for one in results):
        cells["Confounded"] = ["yes" if one.confounded else "no" for one in results]
    return Table(list(cells), list(zip(*cells.values(), strict=True)))


def _figures(audit: AuditResult) -> list[Block]:
    def effects() -> str:
        from absel_verify.report.pictures.effects import draw_effects

        return draw_effects(audit)

    def frames() -> str:
        from absel_verify.report.pictures.effects import draw_frames

        return draw_frames(audit)

    results, interval = audit.abstractions, f"with its {_level(audit)} interval"
    figures: list[Block] = []
    if any(result.rows_tested for result in results):
        figures.append(Figure(f"Each abstraction's effect, {interval}.", effects))
    if any(len(result.by_frames) > 1 for result in results):
        figures.append(Figure(f"The effect against the number of frames, {interval}.", frames))
    return figures


def _details(audit: AuditResult, result: AuditedAbstraction) -> list[Block]:
    rejected = result.outcome is Outcome.FAILED
    blocks: list[Block] = [Paragraph(words.finding(result))] if rejected else []
    if result.contexts:
        columns = ["State", "Action", "Event", "History", "After it", "Otherwise"]
        blocks.append(Table(columns, [*map(words.context_cells, result.contexts)]))
    blocks += lookalike_blocks(result.lookalikes)
    return blocks + [Paragraph(line) for line in words.remarks(audit, result)]


def _source(audit: AuditResult) -> list[Block]:
    blocks = phrases.model_paragraphs(audit.model) if audit.model else []
    if audit.simulated:
        policy = audit.policy or "a random policy"
        blocks.append(Paragraph(f"Sampled under {policy}, with seed {audit.seed}."))
    if audit.action_noise:
        noise = f"Its actions were too predictable, so they got a noise of {audit.action_noise:g}."
        blocks.append(Paragraph(noise))
    if (frames := audit.frames) > 1:
        blocks.append(Paragraph(f"Each abstraction has {frames} frames, and the actions between."))
    return blocks + log_blocks(audit.log)


def _how_to_read(audit: AuditResult) -> list[Block]:
    results = audit.abstractions
    lines = [
        f"This is a statistical test that tries the last {phrases.count(audit.depth, 'step')} "
        f"together. It allows a chance of {audit.alpha:g} for any false alarm, a rate that is "
        "measured and not guaranteed."
    ]
    if any(one.ruled_out for one in results):
        lines.append(
            "An effect is ruled out if one of its size, planted in this log, was found. A smaller "
            "one may remain, and so may one under actions that the log does not show."
        )
    if any(one.test is TestKind.STRATA for one in results):
        lines.append(
            "The strata test compares rows with the same state and action. Its effect is how far "
            "history moves the predicted probabilities on average, from 0 to 1."
        )
    if regressed := [result for result in results if result.test is TestKind.REGRESSION]:
        lines.append(
            "The regression test predicts the mean and the spread of the next step. Its effect is "
            "the share of variance that history explains, and it rejects above "
            f"{audit.floor:g}."
        )
        most = max(result.rows_tested for result in regressed)
        if 0 < most < max(one.coverage for one in regressed) * audit.log.rows - 1:
            lines.append(f"It ran on {most:,} rows from all over the log.")
    return [Paragraph(" ".join(lines))]


def _case(audit: AuditResult, result: AuditedAbstraction) -> Case:
    p_value = words.chance(result.adjusted_p_value)
    message = f"{words.verdict(result).text}: p {p_value}, effect {words.effect(result)}"
    if audit.tolerance is not None:
        message += f", allowed {audit.tolerance:g}"
    sentence = "In {} under {}, {} followed ({}) in {}, and otherwise in {}."
    contexts = [sentence.format(*words.context_cells(one)) for one in result.contexts]
    failed = result.outcome is Outcome.FAILED
    finding = [words.finding(result), words.next_step(result)] if failed else []
    detail = "\n".join([*finding, *contexts, *words.remarks(audit, result)])
    return Case(result.name, TONE_OF_OUTCOME[audit.outcome_of(result)], message, detail)
