"""Verdicts on the domains of the international planning competitions, on the default effort.

With `--loading` it also tries to load every instance, which takes a long time. With `--small` it
leaves out the MDPs.
"""

from __future__ import annotations

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from absel_verify import InputError, check, load, recheck
from absel_verify.formats.importers.rddl import repository_folders
from benchmarks.record import table, write_report

_OF_2011 = "CooperativeRecon CrossingTraffic Elevators GameOfLife Navigation SkillTeaching SysAdmin"
_OF_2014 = "AcademicAdvising Tamarisk Traffic TriangleTireworld Wildfire"
DOMAINS = [
    *(f"{name}_MDP_ippc2011" for name in _OF_2011.split()),
    *(f"{name}_MDP_ippc2014" for name in _OF_2014.split()),
]


def loading(domain: str, folder: Path) -> list[object]:
    models, faults = [], []
    instances = {int(p.stem.removeprefix("instance")): p for p in folder.rglob("instance*.rddl")}
    for number, path in sorted(instances.items()):
        try:
            models.append(load(path.with_name("domain.rddl"), instance=path).summary)
        except InputError as error:
            faults.append(f"{number}: {error.cause}")
    largest = f"{max((model.components for model in models), default=0):,}"
    return [domain, f"{len(models)} of {len(instances)}", largest, "".join(faults[:1]) or "–"]


def deciding(source: str, *, leave_one_out: bool) -> dict[str, object]:
    """The verdicts, and then the certificate of each through the checker."""
    model = load(source)
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        results = check(
            model, leave_one_out=leave_one_out, verdict_only=True, certificates=folder
        ).abstractions
        seconds = time.process_time() - began
        statuses = [recheck(model, r.certificate).status for r in results if r.certificate]
    verdicts = Counter(result.markov.value for result in results)
    row = {
        "Instance": source.removeprefix("rddl:"),
        **{verdict.title(): verdicts[verdict] for verdict in ("proved", "refuted", "unknown")},
        "Methods": ", ".join(sorted({result.method for result in results})),
        "Rechecked": statuses.count("accepted"),
        "CPU seconds": f"{seconds:.1f}",
    }
    print(*row.values(), file=sys.stderr)
    return row


def section(kind: str, instances: Sequence[int], question: str) -> list[str]:
    rows = [
        deciding(f"rddl:{domain.replace('MDP', kind)}/{number}", leave_one_out=kind == "MDP")
        for domain in DOMAINS
        for number in instances
    ]
    decided, unknown = (
        sum(row[key] for row in rows for key in keys)
        for keys in (("Proved", "Refuted"), ("Unknown",))
    )
    summary = f"{question} {decided} of {decided + unknown} verdicts are decided."
    return [f"## {kind}s", summary, table(list(rows[0]), [list(row.values()) for row in rows])]


def report_what_loads() -> None:
    known = repository_folders()
    folders = {name: known[name] for name in DOMAINS}
    # One of these has a domain file for each instance, and so no name in the repository.
    of_2018 = sorted(known["PushYourLuck_ippc2018"].parent.glob("[A-Z]*"))
    folders |= {f"{folder.name} (2018)": folder for folder in of_2018}
    columns = ["Domain", "Instances that load", "Most components", "The first that does not"]
    rows = map(loading, folders, folders.values())
    write_report("competitions-loading", "Which competition instances load", table(columns, rows))


def main() -> None:
    write_report(
        "competitions",
        "The planning competitions",
        "Each row is one call of `check` for verdicts and certificates, on the default effort, "
        "after the model is loaded. Rechecked counts the certificates that `recheck` then accepts.",
        *section("POMDP", (1, 2, 3), "Is the last observation Markov?"),
        *(() if "--small" in sys.argv else section("MDP", (1, 2), "Each component is left out.")),
        "Another page says [which instances load](competitions-loading.md).",
    )
    if "--loading" in sys.argv:
        report_what_loads()


if __name__ == "__main__":
    main()
