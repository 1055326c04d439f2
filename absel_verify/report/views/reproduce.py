from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from absel_verify.core.results import Check, Outcome
from absel_verify.paper.experiments.result import Curves, ReproduceResult, Row
from absel_verify.report.page import (
    TONE_OF_OUTCOME,
    Block,
    Case,
    Figure,
    Heading,
    Mark,
    Page,
    Paragraph,
    Table,
    Tone,
)
from absel_verify.report.wording import phrases

_ROW_MARKS: dict[str | None, Mark] = {
    "reproduced": Mark("reproduced", Tone.GOOD),
    "not_reproduced": Mark("not reproduced", Tone.BAD),
    "undecided": Mark("too few runs", Tone.UNDECIDED),
}
_CHECK_MARKS = {
    "passed": Mark("holds", Tone.GOOD),
    "failed": Mark("does not hold", Tone.BAD),
    "vacuous": Mark("too few runs", Tone.NEUTRAL),
}


def page(result: ReproduceResult) -> Page:
    compared = [row for row in result.rows if row.status]
    checks, tolerance = result.checks, result.tolerance
    made = f"{result.paper_runs:,}" if result.paper_runs else "none"
    blocks: list[Block] = [
        Paragraph(
            f"Means ± standard errors over {phrases.count(result.runs, 'run')} from seed "
            f"{result.seed}; van Seijen, Whiteson and Kester made {made}. "
            f"A gap counts from {tolerance} combined standard errors, which chance passes about "
            "once in 16,000 comparisons if the means are normal."
        )
    ]
    for figure in result.figures:
        source = figure.table or figure.name
        rows = [row for row in result.rows if row.source == source]
        caption = f"{figure.name}: {figure.caption}. Bands are two standard errors."
        blocks += [
            Heading(f"{source}: {figure.caption}"),
            _beside_paper(rows) if figure.table else _ours_alone(rows, figure.unit),
            Figure(caption, partial(_draw, figure, rows)),
        ]
    if missed := [row for row in compared if row.status == "not_reproduced"]:
        gaps = "; ".join(f"{row.method} ({row.mean - (row.paper or 0):+.1f})" for row in missed)
        blocks.append(Paragraph(f"These rows do not reproduce (ours less the paper's): {gaps}."))
    blocks += [
        Heading("What the paper says"),
        Table(
            ["Claim", "Outcome", "Detail"],
            [[check.name, _CHECK_MARKS[check.status], check.detail] for check in checks],
        ),
        Heading("Assumptions"),
        *(Paragraph(f"({k}) {text}") for k, text in enumerate(result.assumptions, 1)),
    ]
    cases = [
        *(_row_case(row) for row in compared),
        *(Case(c.name, _CHECK_MARKS[c.status].tone, c.detail) for c in checks),
    ]
    tone = TONE_OF_OUTCOME[result.outcome]
    if result.outcome is Outcome.PASSED and any(case.tone is Tone.NEUTRAL for case in cases):
        tone = Tone.NEUTRAL
    return Page(result.title, Mark(_headline(compared, checks), tone), blocks, cases)


def _headline(compared: list[Row], checks: Sequence[Check]) -> str:
    if compared:
        statuses: list[str | None] = [row.status for row in compared]
        text = f"{statuses.count('reproduced')} of {len(compared)} rows reproduce"
        unsettled = statuses.count("undecided")
    else:
        statuses = [check.status for check in checks]
        text = f"{statuses.count('passed')} of {len(checks)} claims hold"
        unsettled = statuses.count("vacuous")
    return text + (f"; too few runs to tell for {unsettled}" if unsettled else "")


def _with_error(mean: float, stderr: float | None, digits: int) -> str:
    return f"{mean:.{digits}f}" + ("" if stderr is None else f" ± {stderr:.{digits}f}")


def _ours(row: Row) -> str:
    return _with_error(row.mean, row.stderr, 2 if (row.paper_stderr or 0) < 0.1 else 1)


def _paper(row: Row) -> str:
    return f"{row.paper:g} ± {row.paper_stderr:g}"


def _row_case(row: Row) -> Case:
    mark = _ROW_MARKS[row.status]
    return Case(row.method, mark.tone, f"{mark.text}: {_ours(row)}, paper {_paper(row)}")


def _beside_paper(rows: list[Row]) -> Table:
    return Table(
        ["Method", "Ours", "Paper", "Gap in SE", "Outcome", "Parameters"],
        [
            [
                row.method,
                _ours(row),
                _paper(row),
                "–" if row.gap is None else f"{row.gap:+.1f}",
                _ROW_MARKS[row.status],
                row.parameters,
            ]
            for row in rows
        ],
    )


def _ours_alone(rows: list[Row], unit: str) -> Table:
    return Table(
        ["Method", "Reward a pull" if unit == "pull" else "Mean return", "Parameters"],
        [[r.method, _with_error(r.mean, r.stderr, 3), r.parameters] for r in rows],
    )


def _draw(figure: Curves, rows: list[Row]) -> str:
    from absel_verify.report.pictures.curves import learning_curves

    return learning_curves(figure, rows)
