from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from absel_verify.core.results import Document, listed
from absel_verify.report.page import (
    TONE_OF_STATUS,
    Block,
    Case,
    Code,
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
from absel_verify.report.wording.witness_text import state_text

_MOST_CHOICES = 40


def page(document: Document) -> Page:
    cases = [
        Case(c["name"], _tone(document, c), f"{c['status']}: {c['detail']}")
        for c in document["checks"]
    ]
    counts = Counter(check["status"] for check in document["checks"])
    words = {"failed": "failed", "vacuous": "vacuous", "passed": "passed", "skipped": "skipped"}
    title = "Theorems on generated models"
    if model := document["model"]:
        title = f"Theorems that cover {model['name']}"
        words |= {"passed": "shown to apply", "skipped": "not shown to"}
    headline = ", ".join(f"{counts[key]:,} {word}" for key, word in words.items() if counts[key])
    blocks = list(_on_a_model(document) if model else _on_generated_models(document))
    return Page(title, Mark(headline, overall_tone(cases)), blocks, cases)


def _tone(document: Document, check: Document) -> Tone:
    if "unsettled" in document:
        unsettled = check["name"] in document["unsettled"]
    else:  # a result stored by 0.1.0 says it only in words
        unsettled = check["detail"].startswith("Not settled")
    return Tone.UNDECIDED if unsettled else TONE_OF_STATUS[check["status"]]


def _status(document: Document, check: Document) -> Mark:
    return Mark(check["status"], _tone(document, check))


def _on_generated_models(document: Document) -> Iterator[Block]:
    known = [check for check in document["checks"] if check["name"].startswith("counterexample-")]
    tested, proofs = [check for check in document["checks"] if check not in known], document["coq"]
    rows: list[list[str | Mark]] = [
        [
            c["name"],
            _status(document, c),
            f"{c['cases']:,}",
            proofs.get(c["name"], "–"),
            c["detail"].split("\n")[0],
        ]
        for c in tested
    ]
    yield Table(["Statement", "Status", "Cases", "Proved in Coq as", "What it says"], rows)
    yield Paragraph(
        "Each case met the hypotheses, dropped something, and was judged by the exact decision "
        "procedure. That is a test; the proofs for all sizes are those in Coq."
    )

    def draw() -> str:
        from absel_verify.report.pictures.theory import draw_case_counts

        return draw_case_counts(tested, proofs)

    yield Figure("The statements as they hold, with their cases and proofs.", draw)
    for check in (check for check in tested if check["status"] == "failed"):
        yield from (Heading(f"{check['name']}: failed"), Code(check["detail"]))
    yield Heading("Known counterexamples, each confirmed in exact numbers")
    rows = [
        [c["name"].removeprefix("counterexample-"), _status(document, c), c["detail"]]
        for c in known
    ]
    yield Table(["Example", "Status", "What it shows"], rows)


def _on_a_model(document: Document) -> Iterator[Block]:
    yield from phrases.model_blocks(document)
    rows: list[list[str | Mark]] = [
        [c["name"], _status(document, c), c["detail"]] for c in document["checks"]
    ]
    yield Table(["Theorem", "Status", "Why (all exact)"], rows)
    task = document["selection"]
    yield Heading("The selection task")
    for_entries = f"for {listed(task['relevant'], 10)}" if task["relevant"] else ""
    yield Table(
        ["Property", "Verdict", ""],
        [
            ["Markov", Mark(task["markov"], TONES[task["markov"]]), ""],
            ["Definition 9", Mark(task["definition_9"], TONES[task["definition_9"]]), for_entries],
        ],
    )
    values = [[name, phrases.number(value)] for name, value in task["values"].items()]
    yield Table(["Candidate", "Value when used throughout"], values)
    if choices := task["choices"]:
        yield Paragraph(f"The task's solution is worth {phrases.number(task['value'])}.")
        rows = [[state_text(one["sees"]), one["candidate"]] for one in choices[:_MOST_CHOICES]]
        yield Table(["Where the switch sees", "Best candidate"], rows)
    if len(choices) > _MOST_CHOICES:
        yield Paragraph(f"The JSON has all {len(choices):,} choices.")
