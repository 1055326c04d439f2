"""Values without enumeration: beside Storm's sound value iteration, and on larger models.

`python -m benchmarks.factored_values 8 9` times only those rings, and writes no report.
It needs `pip install stormpy`.
"""

from __future__ import annotations

import json
import multiprocessing
import resource
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import stormpy

from absel_verify import load
from absel_verify.core.budget import WORK_A_SECOND, Budget
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.solvers.factored.linear_ceiling import linear_ceiling
from absel_verify.solvers.factored.tensor_values import TensorSolver
from benchmarks.record import table, time_command, write_report

RINGS = range(6, 15)
STORM_SECONDS, STORM_BYTES = 300, 8 * 2**30
LARGE = {
    "ring, n = 20": ["ring", "--set", "n=20"],
    "Wildfire 1": ["rddl:Wildfire_MDP_ippc2014/1", "--drop", "out-of-fuel(x1,y1)"],
    "Tamarisk 1": ["rddl:Tamarisk_MDP_ippc2014/1", "--drop", "native-at(s1s1)"],
}


def structure_of(machines: int) -> DependencyGraph:
    return DependencyGraph(load("ring", constants={"n": machines}))


def ours(machines: int) -> tuple[float, float]:
    began, structure = time.perf_counter(), structure_of(machines)
    found = TensorSolver(structure, structure.core, Budget()).optimum(Budget())
    return found.low, time.perf_counter() - began


def prism_text(n: int) -> str:
    """Each step pays 1 more, so that none costs. The discount is a chance of ending."""
    lines, actions = ["mdp"], range(n + 1)
    for k in range(n):
        chance = f"(u{k}=1 ? 0.45+0.5*u{(k - 1) % n} : 0.05)"
        drawn = f"{chance}:(u{k}'=1) + 1-{chance}:(u{k}'=0)"
        moves = [f"[a{a}] true -> " + (f"(u{k}'=1);" if a == k else f"{drawn};") for a in actions]
        lines += [f"module m{k}", f"u{k} : [0..1] init 1;", *moves, "endmodule"]
    moves = [f"[a{a}] !over -> 0.95:(over'=false) + 0.05:(over'=true);" for a in actions]
    lines += ["module clock", "over : bool init false;", *moves, "endmodule"]
    total = "+".join(f"u{k}" for k in range(n))
    rewards = [f"[a{a}] true : {total} + {0.25 if a < n else 1};" for a in actions]
    return "\n".join([*lines, "rewards", *rewards, "endrewards", 'label "end" = over;'])


def storms(machines: int, found) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (STORM_BYTES, STORM_BYTES))
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "ring.prism")).write_text(prism_text(machines))
        program = stormpy.parse_prism_program(str(path))
    [asked] = stormpy.parse_properties('Rmax=? [F "end"]', program)
    model, environment = stormpy.build_model(program, [asked]), stormpy.environments.sound()
    environment.solver().min_max().method = stormpy.environments.MinMaxMethod.SOUND_VALUE_ITERATION
    result = stormpy.model_checking(model, asked, environment=environment)
    found[:] = result.get_value(model.initial_states[0]) - 20, time.perf_counter() - began


def beside_storm(rings: list[int]) -> str:
    context, rows = multiprocessing.get_context("spawn"), []
    ours(14)  # loads the compiled loop, as importing stormpy loads Storm
    for machines in rings:
        (value, seconds), peer = ours(machines), context.Array("d", 2, lock=False)
        (job := context.Process(target=storms, args=(machines, peer))).start()
        job.join(STORM_SECONDS)
        job.kill()
        theirs = [f"{peer[0]:.5f}", f"{peer[1]:.2f}", f"{peer[1] / seconds:,.0f}"]
        rows.append([machines, f"{value:.5f}", f"{seconds:.3f}", *(theirs if peer[1] else "---")])
        if not peer[1]:
            break
    return table(["Machines", "Optimum", "Seconds", "Storm's optimum", "Storm, s", "Ratio"], rows)


def span(ends: list[float | None]) -> str:
    return " to ".join("unknown" if end is None else f"{end:.8g}" for end in ends)


def large_models() -> str:
    rows = []
    for name, arguments in LARGE.items():
        timing = time_command("cost", *arguments, "--json")
        result = json.loads(timing.output)
        first = result["abstractions"][0]
        ranges = span(result["optimal_range"]), first["name"], span(first["value_range"])
        rows.append([name, *ranges, f"{timing.seconds:.0f}", f"{timing.megabytes:,.0f}"])
    return table(["Model", "Optimum", "Abstraction", "Its value", "Seconds", "MB"], rows)


def rule_of_thumb(machines: int, episodes: int = 20_000) -> tuple[float, float]:
    """Rebooting a likely failure among sound machines: the mean return and its standard error."""
    rng, up, returns = np.random.default_rng(0), np.ones((episodes, machines)), np.zeros(episodes)
    for step in range(200):
        chance = np.where(up > 0, 0.45 + 0.5 * np.roll(up, 1, 1), 0.05)
        far_before, before, after, far_after = (np.roll(chance, k, 1) for k in (2, 1, -1, -2))
        worth = 1 + before * (1 + far_before / 2) + after * (1 + far_after) / 2 - before * after / 5
        chance[np.arange(episodes), ((1 - chance) * worth).argmax(axis=1)] = 1
        returns += 0.95**step * (up.sum(axis=1) - 0.75)
        up = 1.0 * (rng.random(up.shape) < chance)
    return returns.mean(), returns.std() / episodes**0.5


def linear_ceilings() -> str:
    rows = []
    for machines in (20, 50, 100):
        began = time.perf_counter()
        ceiling = linear_ceiling(structure_of(machines), Budget(work=10 * WORK_A_SECOND))
        seconds, (earned, error) = time.perf_counter() - began, rule_of_thumb(machines)
        policy = f"{earned:.1f} ± {2 * error:.1f}", f"{ceiling / earned - 1:.1%}"
        rows.append([machines, f"{ceiling:.1f}", f"{seconds:.1f}", *policy])
    return table(
        ["Machines", "Ceiling", "Seconds", "A policy's estimate", "Ceiling above it"], rows
    )


def main() -> None:
    if sys.argv[1:]:
        print(beside_storm(list(map(int, sys.argv[1:]))))
        return
    write_report(
        "factored-values",
        "Values without enumeration",
        "## The optimum of a ring, beside Storm",
        "Each is timed from the model's text to the value, with its libraries loaded. absel-verify "
        f"backs up the tensor of all states. stormpy {version('stormpy')} builds a sparse model "
        f"and runs sound value iteration, within {STORM_SECONDS} s and {STORM_BYTES // 2**30} GB. "
        "It stops at its default precision, which is coarser and explains the last digits.",
        beside_storm(list(RINGS)),
        "## `cost` with the default effort",
        large_models(),
        "## The ceiling by linear programming",
        "It gets the counted work of 10 s. "
        "The policy reboots a machine that is likely to be down and whose neighbours "
        "are likely to be up. Its estimate is from 20,000 episodes, with two standard errors.",
        linear_ceilings(),
    )


if __name__ == "__main__":
    main()
