"""Time and memory of `audit` and `simulate` on up to ten million rows."""

from __future__ import annotations

import json
import multiprocessing
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.record import Timing, table, time_command, write_report

ROWS = (1_250_000, 2_500_000, 5_000_000, 10_000_000)
REAL_ROWS = (50_000, 1_000_000)
KEPT = (2, 4, 8, 12, 20)
MODEL = """
actions: range(4)
horizon: 100
components:
  f:
    count: 20
    values: range(2 + (i % 4 == 0))
    start: 0
    next: (f[i] + bernoulli(0.05 + 0.2 * (f[(i + 1) % 20] == action))) % (2 + (i % 4 == 0))
reward: f[0] + 2 * f[5] - bernoulli(action / 4)
"""


def roughen(source: Path, target: Path) -> None:
    """Rows in random order, a real reward, and four real features."""
    import numpy as np
    import pandas as pd

    log, rng = pd.read_parquet(source), np.random.default_rng(0)
    for name in ("reward", "f_1", "f_17", "f_18", "f_19"):
        log[name] += rng.normal(0, 0.2, len(log))
    log.sample(frac=1, random_state=0).to_parquet(target, index=False)


def write_real(rows: int, target: Path) -> None:
    """Sixteen numbers that hide a velocity, so that the placebos are searched for too."""
    from support.real_logs import RealSource, embedded, oscillator

    RealSource("", False, (oscillator, 2), (0,), embedded(16)).log(rows).to_parquet(target)


def apart(function: Callable[..., None], *arguments: object) -> None:
    """In a process of its own, since a child's peak memory starts at its parent's."""
    worker = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    worker.start()
    worker.join()


def audited(log: Path) -> Timing:
    keeps = [f"--keep={','.join(f'f_{k}' for k in range(count))}" for count in KEPT]
    timing = time_command("audit", log, *keeps, "--json")
    assert len(json.loads(timing.output)["abstractions"]) == len(KEPT)
    return timing


def row(name: str, rows: int, timing: Timing) -> list[str]:
    figures = f"{timing.seconds:.1f}", f"{timing.cpu_seconds:.1f}", f"{timing.megabytes:,.0f}"
    return [name, f"{rows:,}", *figures, f"{timing.seconds / rows * 1e6:.2f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        model, log, rough = (Path(folder, name) for name in ("m.yaml", "a.parquet", "b.parquet"))
        model.write_text(MODEL)
        time_command("audit", model, "--steps", 20_000, "--keep", "f_0")
        audits = []
        for rows in ROWS:
            simulated = time_command("simulate", model, "--steps", rows, "--out", log)
            audits.append(audited(log))
        apart(roughen, log, rough)
        hard = audited(rough)
        real = []
        for rows in REAL_ROWS:
            apart(write_real, rows, log)
            real.append(time_command("audit", log))
            assert real[-1].status == 1
        csv = log.with_suffix(".csv")
        small = time_command("simulate", "inventory", "--steps", ROWS[1], "--out", csv)
        from_csv = time_command("audit", csv, "--drop", "weekday", "--keep", "stock")
    lines = [row("audit, Parquet", *pair) for pair in zip(ROWS, audits, strict=True)]
    lines += [
        row("audit, Parquet, rough", ROWS[-1], hard),
        *(row("audit, 16 real features", *pair) for pair in zip(REAL_ROWS, real, strict=True)),
        row("simulate, to Parquet", ROWS[-1], simulated),
        row("simulate inventory, to CSV", ROWS[1], small),
        row("audit of that CSV, 2 abstractions", ROWS[1], from_csv),
    ]
    write_report(
        "audit-speed",
        "Speed of audit and simulate",
        f"Auditing {len(KEPT)} abstractions on {ROWS[-1]:,} rows of 20 features takes "
        f"{audits[-1].seconds:.1f} s and {audits[-1].megabytes:,.0f} MB. "
        "Time is linear in rows if the last column does not grow.",
        table(["Command", "Rows", "Seconds", "CPU seconds", "MB", "µs a row"], lines),
        "Each figure is one whole command in a new process, with Numba's cache warm. The model is "
        "a ring of 20 features with 4 actions and episodes of 100 steps; the abstractions keep "
        f"{', '.join(map(str, KEPT))} of them. The rough log has its rows in random order, a "
        "real-valued reward and four real-valued features. The 16 real features are one "
        "abstraction under the regression test, which rejects it.",
    )


if __name__ == "__main__":
    main()
