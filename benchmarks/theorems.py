"""A long run of the theorem suite. Its one argument is the number of cases for each statement."""

from __future__ import annotations

import json
import sys

from benchmarks.record import table, time_command, write_report

EXAMPLES = 10_000


def main() -> None:
    arguments = (
        "theorems",
        "--examples",
        sys.argv[1] if sys.argv[1:] else EXAMPLES,
        "--workers",
        1,
        "--seed",
        1,
    )
    long_run = time_command(*arguments, "--json")
    checks = json.loads(long_run.output)["checks"]
    known = [check for check in checks if check["name"].startswith("counterexample-")]
    rows = [[c["name"], f"{c['cases']:,}", c["status"]] for c in checks if c not in known]
    confirmed = sum(check["status"] == "passed" for check in known)
    write_report(
        "theorems",
        "The theorem suite",
        f"`absel-verify {' '.join(map(str, arguments))}` exits with status {long_run.status}. "
        "A case qualifies if it differs from the others, meets the statement's hypotheses and "
        "drops something. The exact decision procedure judges each.",
        table(["Statement", "Qualifying cases", "Status"], rows),
        f"{confirmed} of {len(known)} known counterexamples were confirmed.",
    )


if __name__ == "__main__":
    main()
