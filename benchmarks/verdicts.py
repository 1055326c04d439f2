"""Verdicts on large models, with the work that was counted beside the time that it took.

With `--small` it leaves out the two slowest.
"""

from __future__ import annotations

import sys
import time

from absel_verify import load
from absel_verify.core.budget import DEFAULT_WORK, WORK_A_SECOND, Budget
from absel_verify.markov.procedure import Decider
from absel_verify.model.spec.abstractions import abstraction_of
from benchmarks.record import table, write_report

QUESTIONS = (
    ("inventory", {}, "stock"),
    ("ring", {"n": 300}, "sum(up)"),
    ("ring", {"n": 1_000}, "sum(up)"),
    ("ring", {"n": 1_000}, {"drop": "up_3"}),
)
SLOW = (("ring", {"n": 10_000}, {"drop": "up_3"}), ("mars-rover", {}, {"drop": "row"}))


def row(source: str, constants: dict[str, int], keep: str | dict[str, str]) -> list[object]:
    model, budget = load(source, constants=constants), Budget(work=DEFAULT_WORK)
    abstraction, decider = abstraction_of(model, keep), Decider(model)
    began = time.process_time()
    [decision] = decider.decide([abstraction], budget)
    return [
        ", ".join([source, *(f"{name} = {value:,}" for name, value in constants.items())]),
        f"`{keep}`" if isinstance(keep, str) else f"all but `{keep['drop']}`",
        f"{decision.verdict} ({decision.method})",
        f"{time.process_time() - began:.2f}",
        f"{budget.work_spent / WORK_A_SECOND:.2f}",
    ]


def main() -> None:
    questions = QUESTIONS if "--small" in sys.argv else (*QUESTIONS, *SLOW)
    columns = ["Model", "Kept", "Verdict", "CPU seconds", "Work, in millions"]
    write_report(
        "verdicts",
        "Verdicts on large models",
        "Each row is one decision on the default effort, after the model is loaded and its idle "
        "arcs are pruned. A million units of work are meant to take about a second of an idle "
        "core. The work is the same on every machine, and the time is not.",
        table(columns, [row(*question) for question in questions]),
    )


if __name__ == "__main__":
    main()
