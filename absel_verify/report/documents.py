"""What all formats need of result documents: their origin, their joint decision, and safe text."""

from __future__ import annotations

import re
from collections.abc import Sequence

from absel_verify.core.errors import ExitStatus
from absel_verify.core.results import Document
from absel_verify.report.page import Mark, Page, overall_tone

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """`text` without what a terminal would obey, or XML and UTF-8 cannot hold."""
    return _UNPRINTABLE.sub("\ufffd", text)


def origin(document: Document) -> list[tuple[str, str]]:
    """What it takes to repeat a result."""
    facts = {
        "Version": f"absel-verify {document['version']}",
        "Model hash": (document.get("model") or {}).get("hash"),
        "Seed": document.get("seed"),
        "Command": document.get("command"),
    }
    return [(name, str(fact)) for name, fact in facts.items() if fact is not None]


def merged_decision(pages: Sequence[Page]) -> Mark:
    statuses = [page.exit_status for page in pages]
    words = {
        ExitStatus.FAILED: "with a failure",
        ExitStatus.UNDECIDED: "undecided",
        ExitStatus.PASSED: "in order",
    }
    counts = (f"{statuses.count(key)} {word}" for key, word in words.items() if key in statuses)
    tone = overall_tone([case for page in pages for case in page.cases])
    return Mark(f"Of {len(pages)} results, {', '.join(counts)}", tone)
