"""The range with memory on standard POMDPs, beside Storm's belief exploration at equal time.

`python -m benchmarks.memory_ranges FOLDER [SECONDS ...]`, or the folder in ABSEL_VERIFY_POMDPS. It
holds .pomdp files, and an expected.json that gives each one's `optimum` and SARSOP's range
`with_memory`. With seconds of your own it writes no report. It needs `pip install stormpy`.
"""

from __future__ import annotations

import json
import math
import multiprocessing
import os
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import stormpy
import stormpy.pomdp

from absel_verify import load
from absel_verify.core.budget import Budget
from absel_verify.model.flat.enumeration import enumerate_states
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.solvers.beliefs.hidden_model import observe
from benchmarks.record import table, time_command, write_report

TIMEOUTS = (20.0, 5.0)
COLUMNS = ["File", "absel-verify", "Seconds", "Storm", "SARSOP", "Width / allowed"]


def ours(path: Path, seconds: float) -> tuple[list[float], float]:
    timing = time_command("cost", path, "--timeout", seconds, "--json")
    [observed] = [a for a in json.loads(timing.output)["abstractions"] if a["name"] == "observed"]
    low, high = observed["with_memory"]["value_range"]
    return [-math.inf if low is None else low, math.inf if high is None else high], timing.seconds


def prism_text(path: Path) -> tuple[str, float]:
    """The discount becomes a chance of ending, and rewards are raised to be positive.

    Also gives what that adds to every value.
    """
    source = load(path)
    structure, seen = DependencyGraph(source), source.abstractions["observed"]
    listing = enumerate_states(structure, structure.cone_of_influence(seen.reads), Budget())
    model, discount = observe(listing.mdp, listing.labels(seen)).model, float(source.discount)
    bonus, end = 1 - min(0.0, model.reward.min()), model.label[-1] + 2
    lines = ["pomdp", "observables o endobservables", "module m"]
    lines += [f"s : [0..{model.size}] init 0;", f"o : [0..{end}] init 0;"]
    rewards, ending = [], f"(s'={model.size})&(o'={end})"
    for row in range(model.moves.shape[0]):
        (state, action), moves = divmod(row, model.actions), model.moves[[row]]
        going = discount if state else 1.0
        outcomes = [
            f"{going * p:.17f}:(s'={model.state[k]})&(o'={model.label[k] + 1})"
            for k, p in zip(moves.indices, moves.data, strict=True)
        ]
        outcomes += [f"{1 - going:.17f}:{ending}"] * (going < 1)
        lines.append(f"[a{action}] s={state} -> {' + '.join(outcomes)};")
        if state:
            rewards.append(f"[a{action}] s={state} : {model.reward[state, action] + bonus:.17f};")
    lines += [f"[a0] s={model.size} -> true;", "endmodule", "rewards", *rewards, "endrewards"]
    return "\n".join([*lines, f'label "end" = s={model.size};']), bonus / (1 - discount)


def explore(path: str, is_ceiling: bool, found) -> None:
    """Ever larger unfoldings give floors, and ever finer grids give ceilings."""
    program = stormpy.parse_prism_program(path)
    [asked] = stormpy.parse_properties('Rmax=? [F "end"]', program)
    building = stormpy.BuilderOptions()
    building.set_build_choice_labels(True)
    building.set_build_all_labels(True)
    building.set_build_all_reward_models(True)
    model = stormpy.build_model(program, options=building)
    for effort in range(1, 40):
        if is_ceiling:
            grid = math.ceil(1.5**effort)
            result = stormpy.pomdp.verify_with_belief_discretization(model, asked, grid)
            found.value = min(found.value, result.value)
        else:
            size = 3 ** (effort + 3)
            result = stormpy.pomdp.verify_with_belief_unfolding(
                model, asked, max_exploration_size=size
            )
            found.value = max(found.value, result.value)
            if result.completed_exploration:
                return


def storms(path: Path, seconds: float) -> list[float]:
    (text, added), context = prism_text(path), multiprocessing.get_context("fork")
    ends = [context.Value("d", end, lock=False) for end in (-math.inf, math.inf)]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "model.prism")).write_text(text)
        jobs = [context.Process(target=explore, args=(str(file), k, ends[k])) for k in (0, 1)]
        deadline = time.monotonic() + seconds
        for job in jobs:
            job.start()
        for job in jobs:
            job.join(max(0, deadline - time.monotonic()))
            job.kill()
    return [end.value - added for end in ends]


def span(ends: list[float]) -> str:
    return f"{ends[0]:.6g} to {ends[1]:.6g}"


def section(folder: Path, seconds: float) -> str:
    rows, within, overlap, ahead = [], 0, 0, 0
    for name, known in json.loads((folder / "expected.json").read_text()).items():
        (found, took), peer = ours(folder / name, seconds), storms(folder / name, seconds)
        (low, high), width = known["with_memory"], found[1] - found[0]
        share = width / max(high - low, 1e-3 * abs(known["optimum"]))
        digit = 1e-5 * abs(high)  # SARSOP's ends have six digits
        overlap += found[0] <= high + digit and low - digit <= found[1]
        within, ahead = within + (share <= 1), ahead + (width < peer[1] - peer[0])
        rows.append(
            [name, span(found), f"{took:.1f}", span(peer), span([low, high]), f"{share:.3f}"]
        )
    return (
        f"## With `--timeout {seconds:g}`\n\nOf {len(rows)} ranges, {overlap} overlap SARSOP's, "
        f"{within} are within the allowed width, and {ahead} are narrower than Storm's.\n\n"
        + table(COLUMNS, rows)
    )


def main() -> None:
    folder = sys.argv[1] if sys.argv[1:] else os.environ.get("ABSEL_VERIFY_POMDPS")
    if not folder:
        print("Skipped: name a folder of .pomdp files, or set ABSEL_VERIFY_POMDPS.")
        return
    time_command("cost", min(Path(folder).glob("*.pomdp")), "--timeout", 20)  # fills Numba's cache
    sections = [section(Path(folder), s) for s in list(map(float, sys.argv[2:])) or TIMEOUTS]
    if sys.argv[2:]:
        print(*sections, sep="\n\n")
        return
    sys.argv[1:] = ["FOLDER"]
    write_report(
        "memory-ranges",
        "The range with memory",
        "`cost` runs on files of Cassandra's POMDP collection. Its time is the whole command's, "
        "from start-up to the report. The allowed width is the larger of 0.1% of the optimum and "
        "the width that SARSOP reached in at most 4 s, on another run.",
        f"stormpy {version('stormpy')} gets the same timeout for each end, on a core each. It "
        "unfolds ever more beliefs for the low end, and uses ever finer grids for the high end.",
        *sections,
    )


if __name__ == "__main__":
    main()
