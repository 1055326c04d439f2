"""Bisimulation on rings of machines, beside Storm. It needs `pip install stormpy`.

With `--small` it leaves out the largest rings and writes no report.
"""

from __future__ import annotations

import cProfile
import itertools
import pstats
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple, TypeVar

import stormpy
from stormpy.transformations import BisimulationOptions, perform_bisimulation

from absel_verify import build_model, check, load
from absel_verify.core.budget import Budget
from absel_verify.markov.procedure import Decider
from absel_verify.markov.quotient.coarsest import quotient_of
from absel_verify.model.factored_mdp import Model
from benchmarks.record import table, write_report
from support.rings import ring

T = TypeVar("T")


@dataclass(frozen=True)
class Question:
    """`machines` stand in rings of `length`. The first `kept` are kept; the first `paid` pay.

    An action reboots one machine, or all of them if the ring is `symmetric`; the last one waits.
    """

    machines: int
    kept: int
    length: int
    paid: int
    symmetric: bool = False

    @property
    def waiting(self) -> int:
        return 1 if self.symmetric else self.machines

    def before(self, machine: int) -> int:
        return machine - machine % self.length + (machine - 1) % self.length


TIMED = [Question(n, n // 2, n, n) for n in (2, 4, 6, 8, 10)]
MINIMISED = [Question(n, 0, n, n, symmetric) for n in (6, 8, 10) for symmetric in (False, True)]
COMPARED = [
    Question(machines, kept, length, paid)
    for machines, length in ((4, 4), (4, 2), (6, 6), (6, 3), (6, 2))
    for kept, paid in itertools.product(range(1, machines + 1), repeat=2)
]
SIZES_COMPARED = [
    replace(q, kept=0, symmetric=symmetric)
    for q in COMPARED
    if q.kept == 1
    for symmetric in (False, True)
]


class Large(NamedTuple):
    """One model, as a description and as the body of a PRISM module with its reward."""

    name: str
    description: dict[str, object]
    module: str
    reward: str

    def our_size(self) -> int:
        return quotient_of(Decider(build_model(**self.description)), Budget()).size

    def our_size_from_prism(self) -> int:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "large.prism")).write_text(self.prism)
            return quotient_of(Decider(load(path)), Budget()).size

    def storms_size(self) -> int:
        return storms_quotient(self.prism)

    @property
    def prism(self) -> str:
        rewards = f"rewards\n[a] true : {self.reward};\nendrewards"
        return f"mdp\nmodule m\n{self.module}\nendmodule\n{rewards}"


def switches(n: int) -> Large:
    up = {"count": n, "values": [0, 1], "start": 1, "next": "up[i] ^ (pick == i)"}
    description = {"components": {"up": up}, "locals": {"pick": f"uniform(range({n}))"}}
    variables = "".join(f"u{k} : [0..1] init 1;\n" for k in range(n))
    flips = " + ".join(f"1/{n}:(u{k}'=1-u{k})" for k in range(n))
    return Large(
        f"{n} switches, of which one flips: {2**n:,} states",
        description | {"reward": "sum(up)"},
        f"{variables}[a] true -> {flips};",
        "+".join(f"u{k}" for k in range(n)),
    )


def grid(n: int) -> Large:
    moves = {"x": "[1, -1, 0, 0]", "y": "[0, 0, 1, -1]"}
    components = {
        v: {"values": f"range({n})", "start": 0, "next": f"clip({v} + {by}[way], 0, {n - 1})"}
        for v, by in moves.items()
    }
    steps = " + ".join(f"1/4:({v}'=min({v}+1,{n - 1})) + 1/4:({v}'=max({v}-1,0))" for v in moves)
    return Large(
        f"a walk on a square grid: {n * n:,} states",
        {"components": components, "locals": {"way": "uniform(range(4))"}, "reward": "x + y == 0"},
        f"x : [0..{n - 1}] init 0;\ny : [0..{n - 1}] init 0;\n[a] true -> {steps};",
        "(x+y=0 ? 1 : 0)",
    )


def cycle(n: int) -> Large:
    counter = {"values": f"range({n})", "start": 0, "next": f"(t + 1) % {n}"}
    return Large(
        f"a cycle that pays four times: {n:,} states",
        {"components": {"t": counter}, "reward": f"t % {n // 4} == 0"},
        f"t : [0..{n - 1}] init 0;\n[a] true -> (t'=mod(t+1,{n}));",
        f"(mod(t,{n // 4})=0 ? 1 : 0)",
    )


LARGE = [switches(14), switches(16), grid(150), cycle(20_000)]


FORMS = {"rules": Large.our_size, "PRISM": Large.our_size_from_prism}
PARTS_OF_A_QUOTIENT = ("build_model|load", "enumerate_states", "_split_in_floats", "twins|in_doubt")


def model_of(q: Question) -> Model:
    before = [q.before(k) for k in range(q.machines)]
    description = ring(q.machines, f"bernoulli(0.45 + 0.5 * up[{before}[i]] if up[i] else 0.05)")
    description["reward"][0] = f"sum(up[k] for k in range({q.paid}))"
    if q.symmetric:
        up = description["components"]["up"]
        up["next"] = up["next"].replace("action == i", "action == 0")
        description["actions"], description["reward"][1] = [0, 1], "-0.75 * (action == 0)"
    return build_model(**description)


def ours(q: Question) -> bool | None:
    keep = [f"up_{k}" for k in range(q.kept)]
    return check(model_of(q), keep, verdict_only=True).abstractions[0].bisimulation


def our_size(q: Question) -> int:
    return quotient_of(Decider(model_of(q)), Budget()).size


def prism_text(q: Question) -> str:
    lines, actions = ["mdp"], range(q.waiting + 1)
    for k in range(q.machines):
        chance = f"(u{k}=1 ? 0.45+0.5*u{q.before(k)} : 0.05)"
        drawn = f"{chance}:(u{k}'=1) + 1-{chance}:(u{k}'=0)"
        rebooting = 0 if q.symmetric else k
        moves = [
            f"[a{a}] true -> " + (f"(u{k}'=1);" if a == rebooting else f"{drawn};") for a in actions
        ]
        lines += [f"module m{k}", f"u{k} : [0..1] init 1;", *moves, "endmodule"]
    total = "+".join(f"u{k}" for k in range(q.paid))
    # Storm wants rewards of one sign; adding 1 changes no bisimulation.
    rewards = [f"[a{a}] true : {total} + {0.25 if a < q.waiting else 1};" for a in actions]
    labels = [f'label "k{k}" = u{k}=1;' for k in range(q.kept)]
    return "\n".join([*lines, "rewards", *rewards, "endrewards", *labels])


def storms(q: Question) -> bool:
    """It is one if the coarsest bisimulation that respects the kept bits splits nothing else."""
    return storms_size(q) == 2**q.kept


def storms_size(q: Question) -> int:
    return storms_quotient(prism_text(q), q.kept)


def storms_quotient(text: str, kept: int = 0) -> int:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "ring.prism")).write_text(text)
        program = stormpy.parse_prism_program(str(path))
    asked = ["Rmax=? [C<=9]", *(f'Pmax=? [F "k{k}"]' for k in range(kept))]
    formulas = stormpy.parse_properties(";".join(asked), program)
    building = stormpy.BuilderOptions()
    building.set_build_choice_labels(True)
    building.set_build_all_labels(True)
    building.set_build_all_reward_models(True)
    model = stormpy.build_model(program, options=building)
    merging = BisimulationOptions()
    merging.preserve_choice_labels = True
    quotient = perform_bisimulation(model, formulas, options=merging)
    return quotient.nr_states


def timed(answer: Callable[[T], object], question: T) -> tuple[object, float]:
    """The least CPU time of as many runs as fit in a second, and at most twenty."""
    seconds: list[float] = []
    while sum(seconds) < 1 and len(seconds) < 20:
        began = time.process_time()
        found = answer(question)
        seconds.append(time.process_time() - began)
    return found, min(seconds)


def race(question: T, *rivals: Callable[[T], object]) -> tuple[tuple[object, object], list[str]]:
    (ours, our_seconds), (theirs, seconds) = (timed(rival, question) for rival in rivals)
    return (ours, theirs), [f"{our_seconds:.4f}", f"{seconds:.3f}", f"{seconds / our_seconds:,.1f}"]


def shares(answer: Callable[[T], object], question: T, parts: Iterable[str]) -> list[str]:
    """Of the time under a profiler. A part is the names of its functions, with | between them."""
    with cProfile.Profile(time.process_time) as profile:
        answer(question)
    stats = pstats.Stats(profile)
    seconds = Counter[str]()
    for (file, _, name), (*_, spent, _) in stats.stats.items():
        seconds[name] = max(seconds[name], spent * ("absel_verify" in file))
    return [f"{sum(seconds[k] for k in part.split('|')) / stats.total_tt:.0%}" for part in parts]


def main() -> None:
    largest = 8 if "--small" in sys.argv else 10
    answers = [(ours(question), storms(question)) for question in COMPARED]
    sizes = [(our_size(question), storms_size(question)) for question in SIZES_COMPARED]
    deciding, minimising = [], []
    for q in (q for q in TIMED if q.machines <= largest):
        pair, times = race(q, ours, storms)
        answers.append(pair)
        deciding.append([q.machines, q.kept, *times])
    for q in (q for q in MINIMISED if q.machines <= largest):
        pair, times = race(q, our_size, storms_size)
        sizes.append(pair)
        minimising.append([q.machines, "all" if q.symmetric else "one", *pair, *times])
    large = []
    for one, (form, find) in itertools.product(LARGE, FORMS.items()):
        pair, times = race(one, find, Large.storms_size)
        large.append([one.name, form, *pair, *times, *shares(find, one, PARTS_OF_A_QUOTIENT)])
    reading, searching = shares(ours, TIMED[-1], ["build_model", "decide"])
    speeds = ["absel-verify, s", "Storm, s", "Ratio"]
    stages = ["Reading", "Enumerating", "Splitting", "Confirming"]
    sections = (
        f"On the ring of {largest} machines, keeping half, `check` is {deciding[-1][-1]} times as "
        f"fast as stormpy {version('stormpy')}.",
        table(["Machines", "Kept", *speeds], deciding),
        "Both run in this process, from the model's text to the answer, with no value computed. "
        "Each time is the least CPU time of up to twenty runs. Storm builds a sparse model with "
        "its choice labels and takes the strong bisimulation quotient, which answers more than is "
        "asked here: it finds the coarsest one.",
        f"The target at 10 machines is 1,000 times. Under a profiler, {reading} of our time there "
        f"goes to reading and checking the model, and {searching} to the verdict.",
        f"On whether the kept machines form a bisimulation, the two agree in "
        f"{sum(a == b for a, b in answers)} of {len(answers)} cases, over rings that are whole or "
        f"split and pay for some or all machines. Storm says yes in {sum(b for _, b in answers)}.",
        "## The coarsest bisimulation",
        f"Its size is that of Storm's quotient in {sum(a == b for a, b in sizes)} of {len(sizes)} "
        "cases, over the same rings and over rings whose one action reboots all machines. Storm "
        "compares floats, and absel-verify compares the states that it merges in rationals.",
        table(["Machines", "An action reboots", "Our blocks", "Storm's", *speeds], minimising),
        "## Models of 10,000 states or more",
        "Both times are from the model's text to the quotient, so they include building the model. "
        "The target is a ratio of 1. The last four columns are shares of our time under a "
        "profiler. Storm does each step in compiled floats. We check every rule's range first, "
        "and confirm each merge exactly. A PRISM file is first built by Storm in exact numbers.",
        table(["Model", "Given as", "Our blocks", "Storm's", *speeds, *stages], large),
    )
    if largest < 10:
        print(*sections, sep="\n\n")
    else:
        write_report("storm", "Beside Storm", *sections)


if __name__ == "__main__":
    main()
