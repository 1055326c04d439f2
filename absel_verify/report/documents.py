"""What all formats need of result documents: their origin, their joint decision, and safe text."""

from __future__ import annotations

import re
from collections.abc import Sequence

from absel_verify.core.results import Document, Outcome
from absel_verify.report.page import TONE_OF_OUTCOME, Mark, Page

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
    outcomes = [page.outcome for page in pages]
    words = {
        Outcome.FAILED: "with a failure",
        Outcome.UNDECIDED: "undecided",
        Outcome.PASSED: "in order",
    }
    counts = (f"{outcomes.count(key)} {word}" for key, word in words.items() if key in outcomes)
    tone = TONE_OF_OUTCOME[Outcome.worst(outcomes)]
    return Mark(f"Of {len(pages)} results, {', '.join(counts)}", tone)
