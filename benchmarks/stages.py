"""Whether each method of the two tables of stages earns its place, by switching it off."""

from __future__ import annotations

import contextlib
import math
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from ruamel.yaml import YAML

from absel_verify import build_model, check, cost, evaluate, from_arrays, load
from absel_verify.analysis.values import stages
from absel_verify.core import budget
from absel_verify.core.results import Result
from absel_verify.markov import procedure
from benchmarks.cost import SEPSIS
from benchmarks.record import table, write_report
from support.rings import inside_ring, ring

CASES = Path(__file__).parents[1] / "tests" / "cases"
UNSETTLED = ("unknown", "undecided", "not_shown")
PROMISED = {
    "structural.attempt": "the other methods rest on it",
    "procedure.completely": "it alone always answers, given the work",
    "methods.of_a_coarser_policy": "no abstraction is to earn less than a coarser one",
}
WIDER, SLOWER = 1.01, 1.5

Cases = dict[str, Callable[[], Result]]


def verdict_cases() -> Cases:
    verdicts, cases = partial(check, verdict_only=True), {}
    for name in ("long-fuse", "one-time-pad", "twin-sensors", "dead-branch", "trap-start-copy"):
        small = load(path := CASES / f"{name}.yaml")
        kept = [[*one.keep, "machine"] for one in verdicts(small).abstractions]
        large = build_model(**inside_ring(YAML(typ="safe").load(path), 60))
        cases[name] = partial(verdicts, small)
        cases[f"{name} inside a ring of 60"] = partial(verdicts, large, abstractions=kept)
    count = {"values": "range(11)", "start": 0}
    count["next"] = "min(10, count + 1) if not up[0] and up[1] and action == 44 else 0"
    lock = build_model(**ring(100, hidden={"count": count}, pays="count == 10"))
    cases["a lock inside a ring of 100"] = partial(verdicts, lock, ["up"])
    cases["mars-rover"] = partial(verdicts, load("mars-rover"))
    cases["inventory"] = partial(verdicts, load("inventory"), leave_one_out=True)
    cases["Taxi, whole"] = partial(verdicts, load("gym:Taxi-v4"), "state")
    side = np.arange(200) % 2
    moves = np.where(side[:, None] == side, 0.008, 0.002)[:, None]
    dense = from_arrays(moves, side, start=np.full(200, 0.005), discount=0.9)
    cases["200 dense states in two clusters"] = partial(verdicts, dense, side)
    cases["ring of 300"] = partial(verdicts, build_model(**ring(300)), "sum(up)")
    for name in ("CrossingTraffic_POMDP_ippc2011/3", "Traffic_POMDP_ippc2014/3"):
        cases[name] = partial(verdicts, load(f"rddl:{name}"))
    for name in ("CrossingTraffic_MDP_ippc2011/1", "Elevators_MDP_ippc2011/2"):
        cases[name] = partial(verdicts, load(f"rddl:{name}"), leave_one_out=True)
    return cases


def value_cases(folder: str) -> Cases:
    [saved] = check("inventory", "stock", policies=folder).abstractions
    empty_room = load("gym:MiniGrid-Empty-5x5-v0")
    rings = {n: load("ring", constants={"n": n}) for n in (4, 12)}
    return {
        "`evaluate inventory`": partial(evaluate, "inventory", policy=saved.policy),
        "`check inventory --policies`": partial(check, "inventory", policies=folder),
        "`check reversed-controls`": partial(check, "reversed-controls", max_loss=0),
        "MiniGrid's Empty-5x5 with a limit of 0": partial(check, empty_room, max_loss=0),
        "`check hover --frames 2`": partial(check, "hover", "speed", frames=2),
        "`check hover --leave-one-out`": partial(check, "hover", leave_one_out=True),
        "sepsis with 2 frames": partial(check, SEPSIS, "proj144", frames=2, effort=2),
        "`check mars-rover`": partial(check, "mars-rover"),
        "`check` on a ring of 12": partial(check, rings[12], drop="up_3", max_loss="5%"),
        "`cost hover --keep height`": partial(cost, "hover", "height"),
        "`cost hover --keep speed`": partial(cost, "hover", "speed"),
        "`cost` on a ring of 4": partial(cost, rings[4], "up[0:2]"),
        "`cost hover --keep speed --max-loss 68.6%`": partial(
            cost, "hover", "speed", max_loss="68.6%"
        ),
        "`check hover --keep height --max-loss 65%`": partial(
            check, "hover", "height", max_loss="65%"
        ),
        "`check inventory --max-loss 1%`": partial(check, "inventory", "stock", max_loss="1%"),
    }


def leaves(part: object, key: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(part, dict):
        for name, inner in part.items():
            yield from leaves(inner, name)
    elif isinstance(part, list | tuple) and not key.endswith("_range"):
        for inner in part:
            yield from leaves(inner, key)
    elif part is not None:
        yield key, part


class Outcome(NamedTuple):
    unsettled: int
    figures: int
    width: float
    work: float

    @classmethod
    def of(cls, case: Callable[[], Result]) -> Outcome:
        budgets, limited = [], budget.limited

        @contextlib.contextmanager
        def watched(**limits: float) -> Iterator[budget.Budget]:
            with limited(**limits) as whole:
                budgets.append(whole)
                yield whole

        with mock.patch.object(budget, "limited", watched):
            found = list(leaves(case().to_dict()))
        ranges = [ends for key, ends in found if key.endswith("_range") and None not in ends]
        return cls(
            sum(value in UNSETTLED for _, value in found),
            len(ranges) + sum(key in ("policy", "earns", "recommended") for key, _ in found),
            math.fsum(abs(high - low) for low, high in ranges if isinstance(low, float)),
            budgets[0].work_spent,
        )

    def harm(self, before: Outcome) -> str:
        if self.unsettled > before.unsettled:
            return "an answer is lost"
        if self.figures < before.figures:
            return "a figure is lost"
        if self.width > WIDER * before.width + 1e-9:
            return f"the ranges' widths add up to {self.width:.3g}, and not {before.width:.3g}"
        if self.work > SLOWER * before.work:
            return f"it takes {self.work / before.work:,.1f} times the work"
        return ""


def method_of(stage: procedure.DecisionStage | stages.ValueStage) -> str:
    function = getattr(stage, "attempt", stage.method)
    function = getattr(function, "func", function)
    return f"{function.__module__.rpartition('.')[2]}.{function.__qualname__.partition('.')[0]}"


def switched_off(module: object, name: str, cases: Cases) -> Iterator[list[object]]:
    """For each method, the smallest case that is clearly worse without all its stages."""
    whole, before = getattr(module, name), {k: Outcome.of(case) for k, case in cases.items()}
    order = sorted(cases, key=lambda title: before[title].work)
    for method in dict.fromkeys(map(method_of, whole)):
        if method in PROMISED:
            yield [f"`{method}`", "–", f"not tried, as {PROMISED[method]}"]
            continue
        with mock.patch.object(module, name, [k for k in whole if method_of(k) != method]):
            harms = ((k, Outcome.of(cases[k]).harm(before[k])) for k in order)
            case, harm = next(filter(lambda pair: pair[1], harms), ("–", "none"))
        print(method, case, harm, file=sys.stderr)
        yield [f"`{method}`", case, harm]


def main() -> None:
    columns = ["Method", "Case", "Without it"]
    with tempfile.TemporaryDirectory() as folder:
        verdicts = table(columns, switched_off(procedure, "SCHEDULE", verdict_cases()))
        values = table(columns, switched_off(stages, "STAGES", value_cases(folder)))
    write_report(
        "stages",
        "What each method is for",
        "Each method is switched off in turn, on the default effort. The row names the smallest "
        f"case that then loses an answer or a figure, has ranges {WIDER - 1:.0%} wider, or takes "
        f"{SLOWER} times the counted work.",
        "## Verdicts",
        verdicts,
        "## Values",
        values,
    )


if __name__ == "__main__":
    main()
