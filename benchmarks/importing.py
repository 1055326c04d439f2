"""Time and memory to bring in large models: icu-sepsis, a million states, and a .pomdp file.

icu-sepsis comes from `pip install --no-deps icu-sepsis`. Name .pomdp files, such as Cassandra's
tag-avoid, as arguments.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2

from absel_verify import load, save
from absel_verify.formats.importers.tabular import from_arrays
from benchmarks.record import table, time_command, write_report

ICU_OPTIMUM = 0.8751417
_ICU_ENDINGS = 3  # the last states: death, survival, and the one after both


def write_icu_sepsis(path: Path, clusters: int = 50) -> None:
    """The package's arrays, with its patient states clustered by their mean vital signs."""
    if (package := importlib.util.find_spec("icu_sepsis")) is None:
        raise SystemExit("Install the data first: pip install --no-deps icu-sepsis")
    with np.load(Path(package.origin).parent / "envs/assets/dynamics.npz") as arrays:
        centres = arrays["state_cluster_centers"]
        np.savez_compressed(
            path,
            transitions=arrays["tx_mat"],
            rewards=arrays["r_mat"],
            start=arrays["d_0"],
            terminal=np.arange(len(centres)) >= len(centres) - _ICU_ENDINGS,
            cluster=kmeans2(centres, clusters, minit="++", seed=0)[1],
        )


def random_sparse(n_states: int, dtype: type, n_actions: int = 4, successors: int = 3) -> dict:
    rng, matrices = np.random.default_rng(0), []
    for _ in range(n_actions):
        chances = rng.dirichlet(np.ones(successors), n_states).astype(dtype).ravel()
        entered = rng.integers(n_states, size=len(chances))
        rows = np.arange(0, len(chances) + 1, successors)
        matrices.append(sparse.csr_array((chances, entered, rows), shape=(n_states, n_states)))
    rewards, features = rng.random((n_states, n_actions)), {"block": np.arange(n_states) % 100}
    return {"transitions": matrices, "rewards": rewards, "features": features, "discount": 0.9}


def loading(task: str, work: Callable[[], object]) -> list[object]:
    began, cpu_began = time.perf_counter(), time.process_time()
    work()
    seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_began
    return [task, f"{seconds:.1f}", f"{cpu_seconds:.1f}", "–", "–"]


def checking(task: str, *arguments: object) -> tuple[list[object], dict]:
    timing = time_command("check", *arguments, "--json")
    result = json.loads(timing.output)
    optimum = result["optimal_value"] and round(result["optimal_value"], 7)
    found = f"optimum {optimum}; {result['abstractions'][0]['markov']}"
    figures = f"{timing.seconds:.1f}", f"{timing.cpu_seconds:.1f}", round(timing.megabytes)
    return [task, *figures, found], result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pomdps", nargs="*", type=Path)
    parser.add_argument("--states", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_icu_sepsis(path := Path(folder, "icu-sepsis.npz"))
        task = "`check` icu-sepsis with 50 clusters"
        row, result = checking(task, path, "--keep", "cluster")
        if abs((result["optimal_value"] or 0) - ICU_OPTIMUM) > 1e-7:
            raise SystemExit(f"The optimum is {result['optimal_value']}, not {ICU_OPTIMUM}.")
        rows = [row]
        for file in options.pomdps:
            rows.append(loading(f"`load` {file.name}", lambda file=file: load(file)))
            rows.append(checking(f"`check` {file.name}", file)[0])
        size = f"{options.states:,} states"
        for dtype in (np.float32, np.float64):
            arrays = random_sparse(options.states, dtype)
            task = f"`from_arrays` on {size}, {dtype.__name__}"
            rows.append(loading(task, lambda arrays=arrays: from_arrays(**arrays)))
        save(from_arrays(**arrays), path)
        rows.append(loading(f"`load` {size} from .npz", lambda: load(path)))
    sys.argv[1:] = [Path(argument).name for argument in sys.argv[1:]]
    write_report(
        "importing",
        "Bringing in large models",
        table(["Task", "Seconds", "CPU seconds", "MB", "Result"], rows),
        "A `check` row is the whole command in a new process: it loads the model, values it and "
        "decides the abstraction. icu-sepsis has 716 states, 25 actions and 1.5 million "
        "transitions. The sparse model has 4 actions, each with 3 random next states.",
    )


if __name__ == "__main__":
    main()
