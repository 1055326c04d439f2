"""A report before it has a format. Views build pages; renderers write them.

All strings here are plain text, never markup: each renderer escapes them in its own way.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum

from absel_verify.core.results import Outcome


class Tone(Enum):
    """How an outcome reads. The value is its mark, so that colour is never the only signal."""

    GOOD = "✓"
    BAD = "✗"
    UNDECIDED = "?"
    NEUTRAL = "•"


TONE_OF_TRUTH = {True: Tone.GOOD, False: Tone.BAD, None: Tone.UNDECIDED}
TONE_OF_OUTCOME = {
    Outcome.PASSED: Tone.GOOD,
    Outcome.FAILED: Tone.BAD,
    Outcome.UNDECIDED: Tone.UNDECIDED,
}
TONE_OF_STATUS = {
    "failed": Tone.BAD,
    "vacuous": Tone.UNDECIDED,
    "passed": Tone.GOOD,
    "skipped": Tone.NEUTRAL,
}


@dataclass(frozen=True)
class Mark:
    """A word with a tone, such as "proved"."""

    text: str
    tone: Tone


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Code:
    """Text whose layout matters, such as a model file."""

    text: str


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Mark]]


@dataclass(frozen=True)
class Figure:
    """A picture, shown in HTML only. `draw` returns SVG, and runs only when it is needed.

    With a `heading` it starts a part of its own.
    """

    caption: str
    draw: Callable[[], str]
    heading: str = ""


Block = Heading | Paragraph | Code | Table | Figure


@dataclass(frozen=True)
class Case:
    """One thing that held or did not: a JUnit case, and a vote on the exit status."""

    name: str
    tone: Tone
    message: str
    detail: str = ""


@dataclass(frozen=True)
class Page:
    title: str
    decision: Mark
    blocks: Sequence[Block]
    cases: Sequence[Case] = ()
    outcome: Outcome = Outcome.UNDECIDED  # `page_of` sets it to the result's
