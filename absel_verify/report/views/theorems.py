from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from absel_verify.core.results import Check, listed
from absel_verify.model.factored_mdp import ModelSummary
from absel_verify.paper.theory.results import SelectionSolution, TheoremsResult
from absel_verify.report.page import (
    TONE_OF_OUTCOME,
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
)
from absel_verify.report.wording import phrases
from absel_verify.report.wording.witness_text import state_text

_MOST_CHOICES = 40
_TONES = {"proved": Tone.GOOD, "refuted": Tone.BAD, "unknown": Tone.UNDECIDED}


def page(result: TheoremsResult) -> Page:
    cases = [Case(c.name, _tone(result, c), f"{c.status}: {c.detail}") for c in result.checks]
    counts = Counter[str](check.status for check in result.checks)
    words = {"failed": "failed", "vacuous": "vacuous", "passed": "passed", "skipped": "skipped"}
    title = "Theorems on generated models"
    if model := result.model:
        title = f"Theorems that cover {model.name}"
        words |= {"passed": "shown to apply", "skipped": "not shown to"}
    headline = ", ".join(f"{counts[key]:,} {word}" for key, word in words.items() if counts[key])
    blocks = list(_on_a_model(result, model) if model else _on_generated_models(result))
    return Page(title, Mark(headline, TONE_OF_OUTCOME[result.outcome]), blocks, cases)


def _tone(result: TheoremsResult, check: Check) -> Tone:
    return Tone.UNDECIDED if result.holds(check) is None else TONE_OF_STATUS[check.status]


def _status(result: TheoremsResult, check: Check) -> Mark:
    return Mark(check.status, _tone(result, check))


def _on_generated_models(result: TheoremsResult) -> Iterator[Block]:
    known = [check for check in result.checks if check.name.startswith("counterexample-")]
    tested, proofs = [check for check in result.checks if check not in known], result.coq
    rows: list[list[str | Mark]] = [
        [
            c.name,
            _status(result, c),
            f"{c.cases:,}",
            proofs.get(c.name, "–"),
            c.detail.split("\n")[0],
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
    for check in (check for check in tested if check.status == "failed"):
        yield from (Heading(f"{check.name}: failed"), Code(check.detail))
    yield Heading("Known counterexamples, each confirmed in exact numbers")
    rows = [[c.name.removeprefix("counterexample-"), _status(result, c), c.detail] for c in known]
    yield Table(["Example", "Status", "What it shows"], rows)


def _on_a_model(result: TheoremsResult, model: ModelSummary) -> Iterator[Block]:
    yield from phrases.model_paragraphs(model)
    rows: list[list[str | Mark]] = [[c.name, _status(result, c), c.detail] for c in result.checks]
    yield Table(["Theorem", "Status", "Why (all exact)"], rows)
    if result.selection:
        yield from _selection_task(result.selection)


def _selection_task(task: SelectionSolution) -> Iterator[Block]:
    yield Heading("The selection task")
    for_entries = f"for {listed(task.relevant, 10)}" if task.relevant else ""
    yield Table(
        ["Property", "Verdict", ""],
        [
            ["Markov", Mark(task.markov, _TONES[task.markov]), ""],
            ["Definition 9", Mark(task.definition_9, _TONES[task.definition_9]), for_entries],
        ],
    )
    values = [[name, phrases.number(value)] for name, value in task.values.items()]
    yield Table(["Candidate", "Value when used throughout"], values)
    if choices := task.choices:
        yield Paragraph(f"The task's solution is worth {phrases.number(task.value)}.")
        rows = [[state_text(one.sees), one.candidate] for one in choices[:_MOST_CHOICES]]
        yield Table(["Where the switch sees", "Best candidate"], rows)
    if len(choices) > _MOST_CHOICES:
        yield Paragraph(f"The JSON has all {len(choices):,} choices.")
