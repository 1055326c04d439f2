"""Two pieces of a log that show a rejection, as a sentence, a table and a picture."""

from __future__ import annotations

from absel_verify.logs.audit_result import Cell, Lookalikes
from absel_verify.report.page import Block, Figure, Paragraph, Table


def lookalike_blocks(found: Lookalikes | None) -> list[Block]:
    if found is None:
        return []

    def draw() -> str:
        from absel_verify.report.pictures.lookalikes import draw_lookalikes

        return draw_lookalikes(found)

    first, second = ({step.offset: step for step in piece} for piece in found.pieces)
    causes = (step for piece in found.pieces for step in piece if step.is_cause)
    past = " and ".join(f"{_shown(k.values[found.past])} in row {k.row:,}" for k in causes)
    later = (_shown(one[found.steps_ahead].values[found.outcome]) for one in (first, second))
    sentence = (
        f"For example, rows {first[0].row:,} and {second[0].row:,} look alike. Before them, "
        f"{found.past} was {past}. Then {'the next ' * found.steps_ahead}{found.outcome} is "
        f"{' and '.join(later)}. Rows count from 1, after any header."
    )
    rows = [
        [
            f"{step.row:,}",
            f"{step.offset:+}" if step.offset else "now",
            *map(_shown, step.values.values()),
        ]
        for piece in found.pieces
        for step in piece
    ]
    return [
        Paragraph(sentence),
        Table(["Row", "Step", *first[0].values], rows),
        Figure("The clearest such pair. It illustrates the test, which rests on all rows.", draw),
    ]


def _shown(value: Cell) -> str:
    return "–" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
