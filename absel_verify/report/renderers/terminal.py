"""Pages on a terminal."""

from __future__ import annotations

from collections.abc import Sequence

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from absel_verify.report.documents import printable
from absel_verify.report.page import Code, Heading, Mark, Page, Paragraph, Table, Tone

_STYLES = {Tone.GOOD: "green", Tone.BAD: "red", Tone.UNDECIDED: "yellow", Tone.NEUTRAL: ""}
_WIDTH_WHEN_PIPED = 120


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with 1, which means "refuted"


def print_pages(pages: Sequence[Page]) -> None:
    console = _Console(highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, _WIDTH_WHEN_PIPED)
    for number, page in enumerate(pages):
        console.line(bool(number))
        _print_page(console, page)


def _print_page(console: Console, page: Page) -> None:
    console.print(_text(page.title), style="bold")
    console.print(_text(page.decision))
    for block in page.blocks:
        match block:
            case Heading(text):
                console.print()
                console.print(_text(text), style="bold")
            case Paragraph(text):
                console.print(_text(text), soft_wrap=not console.is_terminal)
            case Code(text):
                console.print(_text(text), soft_wrap=True)
            case Table():
                console.print(_table(block))


def _table(block: Table) -> rich.table.Table:
    table = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in block.columns:
        table.add_column(_text(column), overflow="fold")
    for row in block.rows:
        table.add_row(*map(_text, row))
    return table


def _text(item: str | Mark) -> Text:
    if isinstance(item, Mark):
        return Text.assemble(f"{item.tone.value} ", _text(item.text), style=_STYLES[item.tone])
    return Text(printable(item))
