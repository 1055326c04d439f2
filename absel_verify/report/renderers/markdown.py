"""Pages as Markdown that fits a pull-request comment: the decision first, and details folded."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from markupsafe import escape

from absel_verify.core.results import Document
from absel_verify.report.documents import merged_decision, origin, printable
from absel_verify.report.page import Block, Code, Heading, Mark, Page, Paragraph, Table
from absel_verify.report.views import page_of

_MAX_CHARACTERS = 60_000  # GitHub takes 65,536 in a comment
_MAX_ROWS = 100
_MARKUP = re.compile(
    r"[\\`*\[\]<>|~&$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.|^[-+](?= |$|-)",
    re.IGNORECASE,
)


def render(documents: Sequence[Document]) -> str:
    pages = [page_of(document) for document in documents]
    parts = [f"**{_text(merged_decision(pages))}**"] * (len(pages) > 1)
    for page, document in zip(pages, documents, strict=True):
        facts = " · ".join(f"{name}: {_text(fact)}" for name, fact in origin(document))
        parts += [*_page(page, _MAX_CHARACTERS // len(pages)), f"<sub>{facts}</sub>"]
    return printable("\n\n".join(parts) + "\n")


def _page(page: Page, room: int) -> Iterator[str]:
    yield from (f"## {_text(page.title)}", f"**{_text(page.decision)}**")
    folded = False
    for block in page.blocks:
        text = _block(block)
        if is_full := (room := room - len(text) - 16) < 0:
            text = "The rest is in the HTML and JSON reports."
        elif isinstance(block, Heading):
            yield from ["</details>"] * folded
            folded = True
        yield from filter(None, [text])
        if is_full:
            break
    yield from ["</details>"] * folded


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"<details><summary>{escape(' '.join(text.split()))}</summary>"
        case Paragraph(text):
            return _text(text)
        case Code(text):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            return f"{fence}text\n{text.rstrip()}\n{fence}"
        case Table(columns, rows):
            lines = [map(_text, columns), ["---"] * len(columns)]
            lines += [map(_text, row) for row in rows[:_MAX_ROWS]]
            rest = f"\n\nAnd {len(rows) - _MAX_ROWS:,} more rows." * (len(rows) > _MAX_ROWS)
            return "\n".join(f"| {' | '.join(line)} |" for line in lines) + rest
    return ""


def _text(item: str | Mark) -> str:
    if isinstance(item, Mark):
        return f"{item.tone.value} {_text(item.text)}"
    line = _MARKUP.sub(r"\\\g<0>", " ".join(item.split()))
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", line)
