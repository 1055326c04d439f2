"""Run the paper's experiments as many times as it did, and record the results and the time."""

from __future__ import annotations

import json

from absel_verify.core.files import write_text
from absel_verify.report.page import Block, Figure, Heading, Mark, Paragraph, Table
from absel_verify.report.views import page_of
from benchmarks.record import REPORTS, table, time_command, write_report


def section(block: Block) -> str:
    """A block as Markdown. Unlike `--markdown`, this keeps pictures, as files beside the page."""
    if isinstance(block, Heading):
        return f"### {block.text}"
    if isinstance(block, Table):
        rows = [[c.text if isinstance(c, Mark) else c for c in row] for row in block.rows]
        return table(block.columns, rows)
    if isinstance(block, Figure):
        name = block.caption.partition(":")[0].lower().replace(" ", "-")
        write_text(REPORTS / f"reproduction-{name}.svg", block.draw())
        return f"![{block.caption}](reproduction-{name}.svg)"
    assert isinstance(block, Paragraph)
    return block.text


def record(*, bandits: bool) -> None:
    sections, timings = [], {}
    for name in ["bandits"] if bandits else ["rover", "rover-extended"]:
        timings[name] = time_command("reproduce", name, "--workers", 2, "--json")
        page = page_of(json.loads(timings[name].output))
        sections += [f"## {page.title}: {page.decision.text}", *map(section, page.blocks)]
    write_report(
        "reproduction-bandits" if bandits else "reproduction-rover",
        f"The paper's {'bandit' if bandits else 'rover'} experiments, run again",
        *sections,
        "## Time",
        "Whole commands on two workers, with the compiled code cached.",
        table(
            ["Command", "Seconds", "CPU seconds"],
            [
                [f"`absel-verify reproduce {name}`", f"{t.seconds:.0f}", f"{t.cpu_seconds:.0f}"]
                for name, t in timings.items()
            ],
        ),
    )


def main() -> None:
    time_command("reproduce", "bandits", "--runs", 1)  # fills Numba's cache
    record(bandits=True)
    record(bandits=False)


if __name__ == "__main__":
    main()
