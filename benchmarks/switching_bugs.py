"""Plant bugs in the switching learners' source, and record which check catches which."""

from __future__ import annotations

import numpy as np

from absel_verify.learners.checks.behaviour.switching import PROBES, switching_check
from benchmarks.record import table, write_report
from support.switching_bugs import BUGS, Bug, uncompiled

SOUND_SEEDS = 300


def failing(bug: Bug | None) -> list[str]:
    with uncompiled(bug):
        checks = [switching_check(name) for name in PROBES]
    return [check.name.removeprefix("switching-") for check in checks if check.status == "failed"]


def main() -> None:
    caught = {name: failing(bug) for name, bug in BUGS.items()}
    margins, alarms = [], set()
    for name, probe in PROBES.items():
        runs = [list(probe(seed)) for seed in range(SOUND_SEEDS)]
        misses = np.array([[one.miss for one in run] for run in runs])
        alarms |= set(np.flatnonzero(misses.max(axis=1) > 1))
        errors = np.sqrt(np.square(misses).mean(axis=0)).max()
        margin = f"{1 / errors:.1f}" if errors > 1e-3 else "exact"
        margins.append([name.removeprefix("switching-"), probe.__doc__, margin])
    write_report(
        "switching-bugs",
        "Planted bugs in the switching learners",
        f"{sum(map(bool, caught.values()))} of {len(BUGS)} planted bugs are caught. Each is one "
        "edit to the source of the update rules, which then run uncompiled through all "
        f"{len(PROBES)} checks at seed 0. Without an edit, {len(failing(None))} checks fail.",
        table(
            ["The learner", "Caught by"],
            [[name, ", ".join(checks) or "**nothing**"] for name, checks in caught.items()],
        ),
        "## False alarms",
        f"The sound learners fail a check at {len(alarms)} of {SOUND_SEEDS} seeds. The margin is a "
        "check's tightest tolerance over the root mean square error at those seeds.",
        table(["Check", "What must hold", "Margin"], margins),
    )


if __name__ == "__main__":
    main()
