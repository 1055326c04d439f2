"""The range with memory on standard POMDPs, beside Storm's belief exploration at equal time.

`python -m benchmarks.memory_ranges FOLDER [SECONDS]`, or the folder in ABSEL_VERIFY_POMDPS. It
holds .pomdp files, and an expected.json that gives each one's `optimum` and SARSOP's range
`with_memory`. It needs `pip install stormpy`.
"""

from __future__ import annotations

import json
import math
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import stormpy
import stormpy.pomdp

from absel_verify import load
from absel_verify.core.budget import WORK_A_SECOND, Budget
from absel_verify.model.flat.enumeration import enumerate_states
from absel_verify.model.flat.sparse import Array, SparseMDP
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.solvers.beliefs.hidden_model import observe
from absel_verify.solvers.ceilings import memory_range
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.ranges import Range
from benchmarks.record import table, write_report

SECONDS = 20.0
STORMS_PRECISION = 1e-6  # relative; its ends are no more exact than this, and may even cross
COLUMNS = ["File", "absel-verify", "CPU seconds", "Storm", "SARSOP", "Width / allowed"]


def posed(path: Path) -> tuple[SparseMDP, Array, Criterion]:
    source = load(path)
    structure, seen = DependencyGraph(source), source.abstractions["observed"]
    listing = enumerate_states(structure, structure.cone_of_influence(seen.reads), Budget())
    return listing.mdp, listing.labels(seen), Criterion.of(source)


def ours(path: Path, seconds: float) -> tuple[Range, float]:
    began = time.process_time()
    found = memory_range(*posed(path), Budget(work=seconds * WORK_A_SECOND), tolerance=1e-8)
    return found, time.process_time() - began


def prism_text(path: Path) -> tuple[str, float]:
    """The discount becomes a chance of ending, and rewards are raised to be positive.

    Also gives what that adds to every value.
    """
    mdp, labels, criterion = posed(path)
    model, discount = observe(mdp, labels).model, criterion.discount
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


def explore(path: str, is_ceiling: bool, seconds: float, found) -> None:
    """Ever larger unfoldings give floors, and ever finer grids give ceilings."""
    signal.setitimer(signal.ITIMER_PROF, seconds)  # which ends this process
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
        for k, end in enumerate(ends):
            (job := context.Process(target=explore, args=(str(file), k, seconds, end))).start()
            job.join()
    return [end.value - added for end in ends]


def span(ends: Sequence[float]) -> str:
    return f"{ends[0]:.8g} to {ends[1]:.8g}"


def section(folder: Path, seconds: float) -> str:
    rows, within, overlap, ahead, level = [], 0, 0, 0, 0
    for name, known in json.loads((folder / "expected.json").read_text()).items():
        (found, took), peer = ours(folder / name, seconds), storms(folder / name, seconds)
        low, high = known["with_memory"]
        share = found.width / max(high - low, 1e-3 * abs(known["optimum"]))
        digit = 1e-5 * abs(high)  # SARSOP's ends have six digits
        overlap += found.low <= high + digit and low - digit <= found.high
        within, is_ahead = within + (share <= 1), found.width < peer[1] - peer[0]
        ahead += is_ahead
        level += not is_ahead and found.is_within(STORMS_PRECISION)
        rows.append(
            [name, span(found), f"{took:.1f}", span(peer), span([low, high]), f"{share:.3f}"]
        )
    return (
        f"Of {len(rows)} ranges, {overlap} overlap SARSOP's, and {within} are within the allowed "
        f"width. {ahead} are narrower than Storm's, and {level} more are within Storm's own "
        f"precision of {STORMS_PRECISION:g}.\n\n" + table(COLUMNS, rows)
    )


def main() -> None:
    folder = sys.argv[1] if sys.argv[1:] else os.environ.get("ABSEL_VERIFY_POMDPS")
    if not folder:
        print("Skipped: name a folder of .pomdp files, or set ABSEL_VERIFY_POMDPS.")
        return
    seconds = float(sys.argv[2]) if sys.argv[2:] else SECONDS
    ours(min(Path(folder).glob("*.pomdp")), 0.5)  # loads the compiled loops
    sys.argv[1:] = ["FOLDER", f"{seconds:g}"]
    write_report(
        "memory-ranges",
        "The range with memory",
        "The search over beliefs runs on files of Cassandra's POMDP collection, with the counted "
        f"work of {seconds:g} s and a tolerance of 1e-8. `cost` runs the same search, but may stop "
        "it sooner. Its CPU time runs from the file to the range, with the libraries loaded. The "
        "allowed width is the larger of 0.1% of the optimum and the width that SARSOP reached in "
        "at most 4 s, on another run.",
        f"stormpy {version('stormpy')} gets {seconds:g} CPU seconds for each end, which include "
        "building its model. It unfolds ever more beliefs for the low end, and uses ever finer "
        "grids for the high end.",
        section(Path(folder), seconds),
    )


if __name__ == "__main__":
    main()
