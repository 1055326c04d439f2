from __future__ import annotations

from absel_verify.core.results import Document, listed
from absel_verify.report.page import Case, Mark, Page, Paragraph, Table, Tone
from absel_verify.report.wording import phrases
from absel_verify.report.wording.audit_text import chance, verdict
from absel_verify.report.wording.log_text import log_blocks


def page(document: Document) -> Page:
    rules = document["rules"]
    undecided = sum(len(rule["undecided"]) for rule in rules)
    headline = f"{phrases.count(sum(len(rule['parents']) for rule in rules), 'arc')} found"
    headline += f", {undecided:,} more could not be seen or ruled out" if undecided else ""
    headline += f"; wrote {document['out']}" if document["out"] else ""
    warnings = document.get("warnings", ())
    headline += f", with {phrases.count(len(warnings), 'warning')}" if warnings else ""
    columns = ["Rule", "Reads", "Could not be seen", "Rows", "Combinations seen"]
    how = (
        f"Found by {document['method']}. An arc could not be seen if the log leaves room for it "
        f"to move a probability by {document['resolution']:g} on average, or if its source never "
        "varies apart from the other parents. Weaker arcs may be missing anywhere. Combinations "
        "that were not seen get the rule's overall frequencies."
    )
    blocks = [
        Paragraph(_next_step(document)),
        *phrases.model_blocks(document),
        Table(columns, [_row(rule) for rule in rules]),
        *map(Paragraph, [*_tests(document), how, *document["notes"]]),
        *log_blocks(document["log"]),
    ]
    cases = [Case(rule["name"], Tone.GOOD, f"reads {listed(rule['parents'])}") for rule in rules]
    title = f"Model fitted to {document['log']['name']}"
    return Page(title, Mark(headline, Tone.UNDECIDED if warnings else Tone.NEUTRAL), blocks, cases)


def _next_step(document: Document) -> str:
    if document.get("warnings"):
        return (
            "Do not rely on verdicts about this model: its warnings are below, and in the model "
            "file. Log the features that are missing, or more steps, and fit again."
        )
    return "Add the discount to the model, read its rules, and then `check` abstractions on it."


def _tests(document: Document) -> list[str]:
    audited, tested = document.get("audit"), document.get("model_test")
    if not audited or not tested:
        return []
    return [
        f"That the model's state is Markov in the log: {verdict(audited).text} "
        f"(p {chance(audited['p_value'])}). That its rules fit the log: "
        f"{'rejected' if tested['rejected'] else 'not rejected'} (p {chance(tested['p_value'])}, "
        f"on the {tested['coverage']:.0%} of the steps whose state and action recur)."
    ]


def _row(rule: Document) -> list[str]:
    return [
        rule["name"],
        listed(rule["parents"], 12),
        listed(rule["undecided"], 12) if rule["undecided"] else "–",
        f"{rule['rows']:,}",
        f"{rule['combinations_seen']:,} of {rule['combinations']:,}",
    ]
