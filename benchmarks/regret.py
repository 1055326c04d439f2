"""One long run each of UCRL2 and UCB-MS against their bounds."""

from __future__ import annotations

import time

from absel_verify.core.files import write_text
from absel_verify.learners import UcbMs, Ucrl2
from absel_verify.learners.checks.harness.groups import Settings
from absel_verify.learners.checks.regret.checks import theory_group, ucb_ms_trials, ucrl2_trials
from absel_verify.report.pictures.regret import draw_regret
from benchmarks.record import REPORTS, table, write_report

STEPS = 2 * 10**9


def main() -> None:
    runs = [("ucrl2", Ucrl2, ucrl2_trials()[1]), ("ucb-ms", UcbMs, ucb_ms_trials()[1])]
    began = time.perf_counter()
    found = [
        theory_group(name, kind, [entry]).find(Settings(seeds=1, steps=STEPS))
        for name, kind, entry in runs
    ]
    seconds = time.perf_counter() - began
    write_text(REPORTS / "regret.svg", draw_regret([one.curves[0] for one in found]))
    write_report(
        "regret",
        "Regret against the bounds",
        f"One run of {STEPS:,} steps each, from seed 0 with δ = 0.05: UCRL2 on six-state "
        "RiverSwim, and UCB-MS choosing among the last 0 to 3 observations of `two-bits`. Together "
        f"they took {seconds:.0f} s. Where the picture is shaded, the bound is above what random "
        "play loses, and so says nothing.",
        "![Regret and its bound, on log axes](regret.svg)",
        table(
            ["Check", "Status", "Detail"],
            [[c.name, c.status, c.detail] for one in found for c in one.checks],
        ),
    )


if __name__ == "__main__":
    main()
