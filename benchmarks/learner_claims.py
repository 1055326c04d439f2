"""Learners with known rates of regret against a claim of √T, by `regress --bound`."""

from __future__ import annotations

import functools
import time

from absel_verify.learners.checks.harness.groups import Settings
from absel_verify.learners.checks.harness.subjects import BUILT_IN, Subject, of_factory
from absel_verify.learners.checks.regret.claims import claim_groups
from benchmarks.record import table, write_report
from support import plain_learners as plain
from support.planted_bugs import RadiiByCubeRoot
from support.textbook_learners import in_this_process

CLAIM = "10*D*sqrt(S*A*T*log(T/delta))"
LEARNERS = {
    "UCRL2": ("√T", BUILT_IN["ucrl2"]),
    "UCRL2 with sets by KL": ("√T", BUILT_IN["ucrl2-kl"]),
    "UCB-MS": ("√T", BUILT_IN["ucb-ms"]),
    "posterior sampling": ("√T", BUILT_IN["posterior-sampling"]),
    "UCRL2 in plain Python": ("√T", in_this_process(plain.Optimist)),
    "posterior sampling in plain Python": ("√T", in_this_process(plain.Sampling)),
    "the same, with ε = t^(-1/3)": ("T^(2/3)", in_this_process(plain.two_thirds)),
    "UCRL2 with radii ∝ N^(-1/3)": (
        "T^(2/3)",
        Subject("it", functools.partial(of_factory, RadiiByCubeRoot)),
    ),
    "posterior sampling with ε = 0.01": ("T", in_this_process(plain.slightly_dithering)),
}


def row(name: str) -> list[object]:
    (rate, learner), began = LEARNERS[name], time.process_time()
    checks = [
        c for group in claim_groups(learner, CLAIM, None) for c in group.run(Settings()).checks
    ]
    failed, vacuous = (
        ", ".join(c.name.partition("/")[2] for c in checks if c.status == status) or "none"
        for status in ("failed", "vacuous")
    )
    passed = sum(check.status == "passed" for check in checks)
    return [name, rate, passed, failed, vacuous, f"{time.process_time() - began:.0f}"]


def main() -> None:
    write_report(
        "learner-claims",
        "Learners against a claimed bound",
        f"Each learner claims `{CLAIM}`. These are the checks that `--bound` adds, at their "
        "defaults and at seed 0.",
        table(
            ["Learner", "Its regret", "Passed", "Failed", "Vacuous", "CPU seconds"],
            map(row, LEARNERS),
        ),
    )


if __name__ == "__main__":
    main()
