"""Run what the paper proposes or leaves open. Arguments: one of the pages, and the runs."""

from __future__ import annotations

import sys

from absel_verify import reproduce
from absel_verify.report.views import page_of
from benchmarks.record import write_report
from benchmarks.reproduction import section

PAGES = {
    "conjectures": ("What the paper proposes", "ads", "rover-always", "extensions"),
    "readings": ("Other readings of Table 10, and section 8.2", "rover-readings", "non-markov"),
}


def main() -> None:
    runs = int(sys.argv[2]) if sys.argv[2:] else None
    for report in sys.argv[1:2] or PAGES:
        (title, *experiments), sections = PAGES[report], []
        for name in experiments:
            page = page_of(reproduce(name, runs=runs, workers=None).to_dict())
            sections += [f"## {page.title}: {page.decision.text}", *map(section, page.blocks)]
        write_report(f"reproduction-{report}", title, *sections)


if __name__ == "__main__":
    main()
