"""What a log is, in words, the same way in every view."""

from __future__ import annotations

from absel_verify.core.results import listed
from absel_verify.logs.data.summary import LogSummary
from absel_verify.report.page import Block, Paragraph
from absel_verify.report.wording.phrases import count


def log_blocks(log: LogSummary) -> list[Block]:
    text = (
        f"{count(log.rows, 'row')} in {count(log.episodes, 'episode')}. "
        f"Features: {listed(log.features, 12)}."
    )
    if log.layout:
        text += f" Layout: {log.layout}."
    if log.missing_cells or log.gaps:
        text += (
            f" The history breaks at {count(log.missing_cells, 'missing cell')} "
            f"and {count(log.gaps, 'gap')} in the steps."
        )
    return [Paragraph(line) for line in (text, *log.notes)]
