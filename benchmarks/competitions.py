"""Leave-one-out verdicts on the MDP domains of the international planning competitions."""

from __future__ import annotations

import json
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from absel_verify import InputError, load, recheck
from absel_verify.formats.importers.rddl import repository_folders
from benchmarks.record import table, time_command, write_report

_OF_2011 = "CooperativeRecon CrossingTraffic Elevators GameOfLife Navigation SkillTeaching SysAdmin"
_OF_2014 = "AcademicAdvising Tamarisk Traffic TriangleTireworld Wildfire"
DOMAINS = [
    *(f"{name}_MDP_ippc2011" for name in _OF_2011.split()),
    *(f"{name}_MDP_ippc2014" for name in _OF_2014.split()),
]
INSTANCES = (1, 2)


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


def deciding(source: str) -> dict[str, Any]:
    """The whole command with its defaults, and then each certificate through the checker."""
    with tempfile.TemporaryDirectory() as folder:
        timing = time_command(
            "check", source, "--leave-one-out", "--certificates", folder, "--json"
        )
        results, model = json.loads(timing.output)["abstractions"], load(source)
        statuses = [recheck(model, r["certificate"]).status for r in results if r["certificate"]]
    verdicts = Counter(result["markov"] for result in results)
    return {
        "Instance": source.removeprefix("rddl:"),
        "Proved": verdicts["proved"],
        "Refuted": verdicts["refuted"],
        "Unknown": [result["name"] for result in results if result["markov"] == "unknown"],
        "Rechecked": statuses.count("accepted"),
        "Seconds": round(timing.seconds),
    }


def main() -> None:
    summaries, rows = [], []
    for number in INSTANCES:
        found = [deciding(f"rddl:{domain}/{number}") for domain in DOMAINS]
        decided = sum(one["Proved"] + one["Refuted"] for one in found)
        total = decided + sum(len(one["Unknown"]) for one in found)
        summaries.append(
            f"On instance {number}, {decided} of {total} verdicts are decided, "
            f"in at most {max(one['Seconds'] for one in found)} s an instance."
        )
        rows += [one | {"Unknown": ", ".join(one["Unknown"]) or "–"} for one in found]
    known = repository_folders()
    folders = {name: known[name] for name in DOMAINS}
    # One of these has a domain file for each instance, and so no name in the repository.
    of_2018 = sorted(known["PushYourLuck_ippc2018"].parent.glob("[A-Z]*"))
    folders |= {f"{folder.name} (2018)": folder for folder in of_2018}
    columns = ["Domain", "Instances that load", "Most components", "The first that does not"]
    write_report(
        "competitions",
        "The planning competitions",
        " ".join(summaries),
        table(list(rows[0]), [list(row.values()) for row in rows]),
        "Each row is one run of `check rddl:… --leave-one-out --certificates …` with the default "
        "budget, so its time includes refinements and values. Rechecked counts the certificates "
        "that `recheck` then accepts.",
        "## What loads",
        table(columns, map(loading, folders, folders.values())),
    )


if __name__ == "__main__":
    main()
