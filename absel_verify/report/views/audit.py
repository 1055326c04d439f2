from __future__ import annotations

import itertools
from typing import Any

from absel_verify.report import phrases
from absel_verify.report.log_text import log_blocks
from absel_verify.report.page import (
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
from absel_verify.results import Document, listed

_WITHIN = {True: Tone.GOOD, False: Tone.BAD, None: Tone.UNDECIDED}
_LOW_COVERAGE = 0.5
_MOST_DETAILED = 12
_MOST_HINTS = 5


def page(document: Document) -> Page:
    results = document["abstractions"]
    cases = [_case(document, result) for result in results]
    blocks = [*_source(document), _summary(document), Paragraph(_how_to_read(document))]
    if any(result["rows_tested"] for result in results):
        caption = f"Each abstraction's effect, with its {_level(document)} interval."
        blocks.append(Figure(caption, lambda: _picture(document)))
    detailed = [(result, found) for result in results if (found := _details(document, result))]
    detailed.sort(key=lambda pair: pair[0]["markov"] != "rejected")
    for result, details in detailed[:_MOST_DETAILED]:
        blocks += [Heading(f"{result['name']}: {_verdict(result).text}"), *details]
    if (rest := len(detailed) - _MOST_DETAILED) > 0:
        blocks.append(Paragraph(f"The JSON and JUnit reports have details of {rest:,} more."))
    decision = Mark(_headline(document, cases), overall_tone(cases))
    return Page(f"Audit of {document['log']['name']}", decision, blocks, cases)


def _picture(document: Document) -> str:
    from absel_verify.report.pictures.effects import draw_effects

    return draw_effects(document)


def _source(document: Document) -> list[Block]:
    blocks = phrases.model_blocks(document) if document["model"] else []
    if document["simulated"]:
        blocks.append(Paragraph(f"Sampled under a random policy, with seed {document['seed']}."))
    return blocks + log_blocks(document["log"])


def _level(document: Document) -> str:
    return f"{100 * (1 - document['alpha']):.6g}%"


def _verdict(result: Document) -> Mark:
    if result["markov"] == "rejected":
        return Mark("rejected", Tone.BAD)
    if not result["rows_tested"]:
        return Mark("too little data", Tone.UNDECIDED)
    return Mark("not rejected", Tone.NEUTRAL)


def _headline(document: Document, cases: list[Case]) -> str:
    words = [_verdict(result).text for result in document["abstractions"]]
    counts = ", ".join(
        f"{words.count(word):,} {'with ' * word.endswith('data')}{word}"
        for word in ("rejected", "not rejected", "too little data")
        if word in words
    )
    verdicts = f"{counts}, at α = {document['alpha']:g}"
    if document["tolerance"] is None:
        return verdicts
    passed = sum(case.tone is Tone.GOOD for case in cases)
    return f"{passed:,} of {len(cases):,} pass a tolerance of {document['tolerance']:g}; {verdicts}"


def _chance(p_value: float) -> str:
    return "< 1e-99" if p_value < 1e-99 else f"{p_value:.2g}"


def _effect(result: Document) -> str:
    if not result["rows_tested"]:
        return "–"
    low, high = result["effect_interval"]
    digits = 3 if high >= 0.01 else 4 if high >= 0.001 else 6
    return f"{result['effect']:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def _summary(document: Document) -> Table:
    several, gated = len(document["abstractions"]) > 1, document["tolerance"] is not None

    def row(result: Document) -> list[str | Mark]:
        effect = _effect(result)
        return [
            result["name"],
            _verdict(result),
            _chance(result["p_value"]),
            *[_chance(result["adjusted_p_value"])] * several,
            Mark(effect, _WITHIN[result["within_tolerance"]]) if gated else effect,
            f"{result['coverage']:.0%}",
            "yes" if result["confounded"] else "no",
        ]

    columns = ["Abstraction", "Markov", "p", *["Corrected p"] * several]
    columns += [f"Effect ({_level(document)} interval)", "Tested", "Confounded"]
    return Table(columns, [row(result) for result in document["abstractions"]])


def _how_to_read(document: Document) -> str:
    text = (
        f"This is a statistical test, {phrases.count(document['depth'], 'step')} deep; the chance "
        f"of any false alarm is at most {document['alpha']:g}. The effect is how far history "
        "moves a forecast on average, from 0 to 1."
    )
    if any(result["markov"] != "rejected" for result in document["abstractions"]):
        text += " Not rejected means only that this log shows no violation; more data may."
    return text


def _remarks(document: Document, result: Document) -> list[str]:
    lines = []
    if result["confounded"]:
        lines.append(
            f"Warning, confounded: the logged actions depend on {listed(result['confounders'])}, "
            "which this abstraction drops. Theorem 3 does not cover such a log, and a rejection "
            "may be the policy's doing."
        )
    if result["coverage"] < _LOW_COVERAGE:
        lines.append(
            f"Only {result['coverage']:.0%} of the rows could be tested: the others have missing "
            "cells, or a state and action that seldom recur. Log more, or keep less."
        )
    if result["binned"]:
        lines.append(
            f"Real values were cut into ranges ({listed(result['binned'])}); --bins sets how many. "
            "Ranges drop detail too, so judge the effect and not only the verdict."
        )
    if document["tolerance"] is not None and result["within_tolerance"] is None:
        lines.append("This log cannot tell whether the effect is within the tolerance.")
    if hints := result["worth_adding"]:
        shown = [f"{hint['feature']} ({hint['effect']:.2g})" for hint in hints]
        caveat = "" if result["markov"] == "rejected" else " That alone is no violation."
        lines.append(
            f"Worth adding back, by effect on the forecast: {listed(shown, _MOST_HINTS)}.{caveat}"
        )
    return lines


def _finding(result: Document) -> str:
    return f"Knowing {result['predictor']} helps to predict {result['target']}."


def _details(document: Document, result: Document) -> list[Block]:
    blocks: list[Block] = [Paragraph(_finding(result))] if result["markov"] == "rejected" else []
    if result["contexts"]:
        columns = ["State", "Action", "Event", "History", "After it", "Otherwise"]
        blocks.append(Table(columns, [_context(context) for context in result["contexts"]]))
    return blocks + [Paragraph(line) for line in _remarks(document, result)]


def _values(values: dict[str, Any]) -> str:
    return ", ".join(
        ("the episode ends" if value else "the episode goes on")
        if isinstance(value, bool)
        else f"{name}={value:.6g}"
        if isinstance(value, float)
        else f"{name}={value}"
        for name, value in values.items()
    )


def _history(facts: list[Document]) -> str:
    parts = []
    for lag, group in itertools.groupby(facts, lambda fact: fact["steps_ago"]):
        values = {fact["name"]: fact["value"] for fact in group}
        if None in values.values():
            parts.append("no earlier step" if lag == 1 else f"fewer than {lag} earlier steps")
            break
        parts.append(f"{phrases.count(lag, 'step')} ago: " * (lag > 0) + _values(values))
    return "; ".join(parts)


def _context(context: Document) -> list[str]:
    event = " or ".join(map(_values, context["event"]))
    if (more := context["outcomes"] - len(context["event"])) > 0:
        event += f" or {more:,} more"
    forecasts = (context["after_history"], context["otherwise"])
    return [
        _values(context["state"]) or "any",
        str(context["action"]),
        event,
        _history(context["history"]),
        *(f"{one['frequency']:.1%} of {one['rows']:,}" for one in forecasts),
    ]


def _case(document: Document, result: Document) -> Case:
    verdict = _verdict(result)
    tone: Tone = Tone.GOOD if verdict.tone is Tone.NEUTRAL else verdict.tone
    message = f"{verdict.text}: p {_chance(result['adjusted_p_value'])}, effect {_effect(result)}"
    if document["tolerance"] is not None:
        tone = _WITHIN[result["within_tolerance"]]
        message += f", allowed {document['tolerance']:g}"
    sentence = "In {} under {}, {} followed ({}) in {}, and otherwise in {}."
    contexts = [sentence.format(*_context(context)) for context in result["contexts"]]
    finding = [_finding(result)] if result["markov"] == "rejected" else []
    detail = "\n".join([*finding, *contexts, *_remarks(document, result)])
    return Case(result["name"], tone, message, detail)
