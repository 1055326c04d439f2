from __future__ import annotations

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
from absel_verify.report.wording import audit_text as words
from absel_verify.report.wording import phrases
from absel_verify.report.wording.log_text import log_blocks

_MOST_DETAILED = 12
_MOST_ADVISED = 3


def page(document: Document) -> Page:
    results = document["abstractions"]
    cases = [_case(document, result) for result in results]
    blocks: list[Block] = [Paragraph(_next_steps(results)), _summary(document), *_figures(document)]
    detailed = [(result, found) for result in results if (found := _details(document, result))]
    detailed.sort(key=lambda pair: pair[0]["markov"] != "rejected")
    for result, details in detailed[:_MOST_DETAILED]:
        blocks += [Heading(f"{result['name']}: {words.verdict(result).text}"), *details]
    if (rest := len(detailed) - _MOST_DETAILED) > 0:
        blocks.append(Paragraph(f"The JSON and JUnit reports have details of {rest:,} more."))
    blocks += [Heading("The log and the test"), *_source(document), *_how_to_read(document)]
    decision = Mark(_headline(document, cases), overall_tone(cases))
    return Page(f"Audit of {document['log']['name']}", decision, blocks, cases)


def _headline(document: Document, cases: list[Case]) -> str:
    marks = [words.verdict(result) for result in document["abstractions"]]
    counts = ", ".join(
        f"{marks.count(mark):,} {'with ' * (mark is words.TOO_LITTLE_DATA)}{mark.text}"
        for mark in (words.REJECTED, words.NOT_REJECTED, words.TOO_LITTLE_DATA)
        if mark in marks
    )
    verdicts = f"{counts}, at α = {document['alpha']:g}"
    if document["tolerance"] is None:
        return verdicts
    passed = sum(case.tone is Tone.GOOD for case in cases)
    return f"{passed:,} of {len(cases):,} pass a tolerance of {document['tolerance']:g}; {verdicts}"


def _next_steps(results: list[Document]) -> str:
    cleared = [f"'{one['name']}'" for one in results if words.verdict(one) is words.NOT_REJECTED]
    others = [one for one in results if words.verdict(one) is not words.NOT_REJECTED]
    others.sort(key=lambda one: -one["effect"])
    lines = [f"This log shows no reason to change {listed(cleared)}."] if cleared else []
    return " ".join([*map(words.next_step, others[:_MOST_ADVISED]), *lines])


def _level(document: Document) -> str:
    return f"{100 * (1 - document['alpha']):.6g}%"


def _summary(document: Document) -> Table:
    results, gated = document["abstractions"], document["tolerance"] is not None

    def effect(result: Document) -> str | Mark:
        text = words.effect(result)
        return Mark(text, TONE_OF_TRUTH[result["within_tolerance"]]) if gated else text

    cells: dict[str, list[str | Mark]] = {
        "Abstraction": [one["name"] for one in results],
        "Markov": [*map(words.verdict, results)],
        "Corrected p" if len(results) > 1 else "p": [
            words.chance(one["adjusted_p_value"]) for one in results
        ],
        f"Effect ({_level(document)} interval)": [*map(effect, results)],
    }
    if any(worst := [one.get("worst_effect") for one in results]):
        cells["Worst context"] = [f"{gap:.2f}" if gap else "–" for gap in worst]
    if any(one.get("by_frames") for one in results):
        cells["Frames needed"] = [str(one["frames_needed"] or "–") for one in results]
    if len({one.get("test") for one in results}) > 1:
        cells["Test"] = [one["test"] for one in results]
    cells["Tested"] = [f"{one['coverage']:.0%}" for one in results]
    if any(one["confounded"] for one in results):
        cells["Confounded"] = ["yes" if one["confounded"] else "no" for one in results]
    return Table(list(cells), list(zip(*cells.values(), strict=True)))


def _figures(document: Document) -> list[Block]:
    def effects() -> str:
        from absel_verify.report.pictures.effects import draw_effects

        return draw_effects(document)

    def frames() -> str:
        from absel_verify.report.pictures.effects import draw_frames

        return draw_frames(document)

    results, interval = document["abstractions"], f"with its {_level(document)} interval"
    figures: list[Block] = []
    if any(result["rows_tested"] for result in results):
        figures.append(Figure(f"Each abstraction's effect, {interval}.", effects))
    if any(len(result.get("by_frames", ())) > 1 for result in results):
        figures.append(Figure(f"The effect against the number of frames, {interval}.", frames))
    return figures


def _details(document: Document, result: Document) -> list[Block]:
    rejected = result["markov"] == "rejected"
    blocks: list[Block] = [Paragraph(words.finding(result))] if rejected else []
    if result["contexts"]:
        columns = ["State", "Action", "Event", "History", "After it", "Otherwise"]
        blocks.append(Table(columns, [*map(words.context_cells, result["contexts"])]))
    return blocks + [Paragraph(line) for line in words.remarks(document, result)]


def _source(document: Document) -> list[Block]:
    blocks = phrases.model_blocks(document) if document["model"] else []
    if document["simulated"]:
        policy = document.get("policy") or "a random policy"
        blocks.append(Paragraph(f"Sampled under {policy}, with seed {document['seed']}."))
    if (frames := document.get("frames", 1)) > 1:
        blocks.append(Paragraph(f"Each abstraction has {frames} frames, and the actions between."))
    return blocks + log_blocks(document["log"])


def _how_to_read(document: Document) -> list[Block]:
    results = document["abstractions"]
    lines = [
        f"This is a statistical test that looks {phrases.count(document['depth'], 'step')} back. "
        f"It allows a chance of {document['alpha']:g} for any false alarm, a rate that is measured "
        "and not guaranteed."
    ]
    if any(result["markov"] != "rejected" for result in results):
        lines.append("Not rejected means only that this log shows no violation; more data may.")
    if not all(map(words.by_regression, results)):
        lines.append(
            "The strata test compares rows with the same state and action. Its effect is how far "
            "history moves the predicted probabilities on average, from 0 to 1."
        )
    if regressed := [result for result in results if words.by_regression(result)]:
        lines.append(
            "The regression test predicts the mean and the spread of the next step. Its effect is "
            "the share of variance that history explains, and it rejects above "
            f"{document['floor']:g}."
        )
        most = max(result["rows_tested"] for result in regressed)
        if 0 < most < max(one["coverage"] for one in regressed) * document["log"]["rows"] - 1:
            lines.append(f"It ran on {most:,} rows from all over the log.")
    return [Paragraph(" ".join(lines))]


def _case(document: Document, result: Document) -> Case:
    verdict = words.verdict(result)
    tone: Tone = Tone.GOOD if verdict is words.NOT_REJECTED else verdict.tone
    p_value = words.chance(result["adjusted_p_value"])
    message = f"{verdict.text}: p {p_value}, effect {words.effect(result)}"
    if document["tolerance"] is not None:
        tone = TONE_OF_TRUTH[result["within_tolerance"]]
        message += f", allowed {document['tolerance']:g}"
    sentence = "In {} under {}, {} followed ({}) in {}, and otherwise in {}."
    contexts = [sentence.format(*words.context_cells(one)) for one in result["contexts"]]
    finding = [words.finding(result), words.next_step(result)] if verdict is words.REJECTED else []
    detail = "\n".join([*finding, *contexts, *words.remarks(document, result)])
    return Case(result["name"], tone, message, detail)
