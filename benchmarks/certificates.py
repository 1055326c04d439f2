"""How long certificates take to recheck, in Python and through Coq, and how much they show.

Give it a folder of Cassandra's .pomdp files to certify the advice on those too. `--small` runs the
first case of each table only, and writes no report.
"""

from __future__ import annotations

import resource
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from absel_verify import check, cost, load, recheck
from absel_verify.certificates.coq.running import run_coq
from benchmarks.record import table, write_report

# A one-time pad beside a counter: Markov without the pad, and only bases show that to Coq.
PAD = """\
actions: [0, 1]
components:
  count: {values: range(1250), start: 0, next: (count + action + bernoulli(1/3)) % 1250}
  pad: {values: [0, 1], start: bernoulli(1/2), next: bernoulli(1/2)}
  cipher: {values: [0, 1], start: bernoulli(1/2), next: pad ^ action}
reward: cipher + (count == 0)
"""

VERDICTS = (
    ("inventory", {}, {"keep": "stock"}),
    ("mars-rover", {"ditches": 30}, {"keep": "row,col,ditch_0"}),
    ("ring", {"n": 1000}, {"drop": "up_3", "verdict_only": True}),
    ("pad.yaml", {}, {"keep": "count", "verdict_only": True}),
    ("gym:Taxi-v4", {}, {"drop": "destination", "verdict_only": True}),
)
WHOLE_CHECKER = "From AbselVerify Require Import Components Histories Faults Advice."
BOTH = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN


def cpu_seconds() -> float:
    return sum(usage.ru_utime + usage.ru_stime for usage in map(resource.getrusage, BOTH))


def rechecked(model, certificate: str) -> tuple[object, list[str]]:
    """The result through Coq, and cells for the file's size and for each checker."""
    cells = [f"{Path(certificate).stat().st_size / 1000:,.1f}"]
    for coq in (False, True):
        began = cpu_seconds()
        result = recheck(model, certificate, coq=coq, timeout=420)
        cells.append(f"{result.status}, {cpu_seconds() - began:.1f} s")
    return result, cells


def verdict_rows(folder: Path) -> Iterator[list[str]]:
    (folder / "pad.yaml").write_text(PAD)
    for name, constants, options in VERDICTS:
        model = load(folder / name if name == "pad.yaml" else name, constants=constants)
        [found] = check(model, **options, certificates=folder).abstractions
        result, cells = rechecked(model, found.certificate)
        coq, settings = result.coq, "".join(f", {k}={v}" for k, v in constants.items())
        given = f"{coq.form}, {coq.states:,} states" if coq.states else str(coq.form)
        loss = f"{result.values.loss_range[1]:.4g}" if coq.values == "accepted" else "–"
        verdict = f"{result.markov}: {result.evidence}"
        yield [name + settings, found.name, verdict, *cells, given, loss]


def advice_rows(folder: Path, files: list[Path]) -> Iterator[list[str]]:
    for source, keep in [("hover", "speed"), ("hover", "height"), *((f, None) for f in files)]:
        model, began = load(source), cpu_seconds()
        [found] = cost(model, keep, certificates=folder).abstractions
        row = [Path(source).name, found.name, found.advice, f"{cpu_seconds() - began:.0f} s"]
        if found.certificate is None:
            yield [*row, *"–" * 6]
            continue
        result, cells = rechecked(model, found.certificate)
        end = int(found.advice != "add_feature")
        reported = found.with_memory.loss_range[end]
        certified = result.values.memory_loss_range[end] if result.values else None
        share = f"{certified / reported:.1%}" if certified and not end else "–"
        losses = ("–" if x is None else f"{'≥≤'[end]} {x:.4g}" for x in (reported, certified))
        print(*(row := [*row, *cells, *losses, share]), sep=" | ", file=sys.stderr)
        yield row


def main() -> None:
    folders = [Path(word) for word in sys.argv[1:] if word != "--small"]
    files = sorted(file for folder in folders for file in folder.glob("*.pomdp"))
    began = cpu_seconds()
    run_coq(WHOLE_CHECKER, 600)
    building = cpu_seconds() - began
    with tempfile.TemporaryDirectory() as folder:
        verdicts, advice = verdict_rows(Path(folder)), advice_rows(Path(folder), files)
        if "--small" in sys.argv:
            print(next(verdicts), next(advice), sep="\n")
            return
        checkers = ["kB", "Python", "Coq"]
        columns = ["Model", "Abstraction", "Verdict", *checkers, "Coq was given", "Loss at most"]
        first = table(columns, list(verdicts))
        columns = ["Model", "Abstraction", "Advice", "`cost`", *checkers]
        second = table([*columns, "Loss reported", "Loss certified", "Share"], list(advice))
    peak = max(usage.ru_maxrss for usage in map(resource.getrusage, BOTH)) / 1024
    write_report(
        "certificates",
        "Rechecking certificates",
        "Times are CPU seconds, Coq's included, in one process that builds the checker once. Each "
        f"`recheck --coq` command builds it anew, which adds up to {building:.0f} s. No process "
        f"needed more than {peak:,.0f} MB.",
        "## Verdicts and values",
        first,
        "`pad.yaml` is a one-time pad beside a counter, and is written by the benchmark. The loss "
        "is the bound that Coq proved.",
        "## Advice",
        second,
        "`cost` has its default effort and limit of 5%, and its time includes writing the "
        "certificate. The losses are those with memory. The share is of the least loss that `cost` "
        "reports, and the target is 95%. The .pomdp files are from Cassandra's collection.",
    )


if __name__ == "__main__":
    main()
