from __future__ import annotations

from absel_verify.report import phrases
from absel_verify.report.log_text import log_blocks
from absel_verify.report.page import Case, Mark, Page, Paragraph, Table, Tone
from absel_verify.results import Document, listed


def page(document: Document) -> Page:
    rules = document["rules"]
    undecided = sum(len(rule["undecided"]) for rule in rules)
    headline = f"{phrases.count(sum(len(rule['parents']) for rule in rules), 'arc')} found"
    headline += f", {undecided:,} more could not be seen or ruled out" if undecided else ""
    headline += f"; wrote {document['out']}" if document["out"] else ""
    columns = ["Rule", "Reads", "Could not be seen", "Rows", "Combinations seen"]
    how = (
        f"Found by {document['method']}. An arc could not be seen if the log leaves room for it "
        f"to move a forecast by {document['resolution']:g} on average, or if its source never "
        "varies apart from the other parents. Weaker arcs may be missing anywhere. Combinations "
        "that were not seen get the rule's overall frequencies."
    )
    blocks = [
        *log_blocks(document["log"]),
        Table(columns, [_row(rule) for rule in rules]),
        *map(Paragraph, [how, *document["notes"]]),
        *phrases.model_blocks(document),
    ]
    cases = [Case(rule["name"], Tone.GOOD, f"reads {listed(rule['parents'])}") for rule in rules]
    title = f"Model fitted to {document['log']['name']}"
    return Page(title, Mark(headline, Tone.NEUTRAL), blocks, cases)


def _row(rule: Document) -> list[str]:
    return [
        rule["name"],
        listed(rule["parents"], 12),
        listed(rule["undecided"], 12) if rule["undecided"] else "–",
        f"{rule['rows']:,}",
        f"{rule['combinations_seen']:,} of {rule['combinations']:,}",
    ]
