"""False ticks, false rejections and "cannot tell" of `audit`, and the time that it takes.

ABSEL_AGENTS may name a folder with a module `zoo`, whose functions are trained policies for
Gymnasium tasks. To compare versions, run with `--record FILE` under the other one, and then with
`--against FILE` under this one.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from absel_verify import audit, build_model, simulate
from absel_verify.core.defaults import ROLES
from absel_verify.core.parallel import RunOptions, run_all
from benchmarks.record import table, write_report
from support import hidden_histories as hidden
from support.audit_logs import POLICIES, Logger
from support.discrete_sources import VIOLATIONS, markov_families
from support.real_logs import BY_NAME, PLAYS, SOURCES, VERY_ROUGH

ROWS = 10_000
OUTCOMES = ("passed", "undecided", "failed")
# Each agent's positions. The rest of its observation is velocities.
AGENTS = {
    "ppo_CartPole": "position,angle",
    "sac_Pendulum": "cos_angle,sin_angle",
    "dqn_Acrobot": "obs_0,obs_1,obs_2,obs_3",
    "dqn_MountainCar": "position",
    "sac_Hopper": ",".join(f"obs_{k}" for k in range(5)),
    "sac_HalfCheetah": ",".join(f"obs_{k}" for k in range(8)),
    "sac_Walker2d": ",".join(f"obs_{k}" for k in range(8)),
    "sac_Swimmer": "obs_0,obs_1,obs_2",
}


@dataclass(frozen=True)
class Case:
    """Only a case that is `compared` runs under the other version too."""

    family: str
    markov: bool
    rows: int
    source: Callable[[], object]
    options: dict = field(default_factory=dict)
    compared: bool = True


def discrete_cases(seeds: range) -> Iterator[Case]:
    for name, (model, keep) in markov_families().items():
        logger = Logger(model, keep)
        for seed in range(len(POLICIES) * len(seeds)):
            source = partial(logger.log, ROWS, POLICIES[seed % len(POLICIES)], seed)
            yield Case(name, True, ROWS, source, {"keep": keep})
    for name in ("FrozenLake-v1", "CliffWalking-v1", "Blackjack-v1", "Taxi-v4"):
        for seed in seeds:
            yield Case(name, True, ROWS, partial(simulate, f"gym:{name}", ROWS, seed=seed))
    for one in VIOLATIONS:
        keys = {"components": one.components, "reward": one.reward, "reward_noise": one.noise}
        logger = Logger(build_model(actions=[0, 1], **keys), ["x"])
        for rows in (200, 1000, 10_000, 50_000):
            for seed in seeds:
                source = partial(logger.log, rows, one.policy, rows + seed)
                yield Case(one.name, False, rows, source, {"keep": "x"})
    for seed in seeds:
        for rows in (20, 50, 100, 300, 1000, 5000):
            yield Case("echo", False, rows, partial(hidden.echo, rows, rows + seed))
        for lag in (2, 5, 12, 30, 80):
            for rows in (300, 5000):
                yield Case("late reward", False, rows, partial(hidden.late_reward, rows, lag, seed))
        for episodes, length in ((20, 6), (300, 6), (40, 30), (300, 30), (40, 200), (200, 200)):
            walk, rows = partial(hidden.corridor, episodes, length, seed), episodes * length
            yield Case("corridor", False, rows, walk)
            yield Case("corridor, slow walk", False, rows, partial(walk, cue_at=2, dawdling=0.3))
            yield Case("corridor, expert", False, rows, partial(walk, expert=True))
        for episodes in (100, 2000):
            source = partial(hidden.shrinking_prize, episodes, seed)
            yield Case("shrinking prize", False, 80 * episodes, source, {"seed": seed})
        for items in (30, 3000):
            yield Case("identifiers", False, 5000, partial(hidden.catalogue, 5000, items, seed))


def real_cases(seeds: range, rough_seeds: range) -> Iterator[Case]:
    for seed in seeds:
        for k, one in enumerate(SOURCES):
            if one.markov:
                yield Case(
                    one.name, True, ROWS, partial(one.log, ROWS, PLAYS[(k + seed) % 2], seed)
                )
            for rows, play in (
                () if one.markov else zip((2000, 500), PLAYS[:: (-1) ** k], strict=True)
            ):
                yield Case(one.name, False, rows, partial(one.log, rows, play, seed))
        source = partial(hidden.corridor, 300, 10, seed, cue_at=1, dawdling=0.3, blur=0.05)
        yield Case("corridor, real values", False, 4000, source)
        source = partial(hidden.late_reward, 2000, 25, seed, real=True)
        yield Case("late reward, real values", False, 2000, source)
    rough = {
        "saturated tanh, 2,000 rows": (2000, BY_NAME["Pendulum through tanh"].log),
        "rough, 3 numbers, 2,000 rows": (2000, BY_NAME["rough, 3 numbers"].log),
        "rough, 8 numbers, 2,000 rows": (2000, VERY_ROUGH.log),
        "mud, 5,000 rows": (5000, hidden.mud),
    }
    for name, (rows, log) in rough.items():
        for seed in rough_seeds:
            yield Case(name, True, rows, partial(log, rows, seed=2000 + seed), compared=False)


def agent_cases() -> Iterator[Case]:
    if not (folder := os.environ.get("ABSEL_AGENTS")):
        return
    sys.path.append(folder)
    for name, keep in AGENTS.items():
        policy = getattr(importlib.import_module("zoo"), name)
        task = f"gym:{policy.env}"
        saved = cache(partial(simulate, task, ROWS, policy=policy))
        options = {"keep": keep, "policy": policy, "steps": ROWS}
        yield Case("trained agents, simulator", False, ROWS, partial(str, task), options)
        yield Case("trained agents, saved log", False, ROWS, saved, {"keep": keep}, compared=False)
        cut = partial(only, saved, keep)
        yield Case("trained agents, no velocity logged", False, ROWS, cut, compared=False)
        yield Case("trained agents, saved log", True, ROWS, saved)


def only(source: Callable[[], object], keep: str) -> object:
    return source()[[*keep.split(","), *ROLES]]


@cache
def _warm_up() -> None:
    audit(hidden.corridor(300, 6), "cell")
    audit(hidden.late_reward(200, 1, real=True))


def run(case: Case) -> tuple[str, float]:
    _warm_up()
    source, began = case.source(), time.process_time()
    [one] = audit(source, **case.options).abstractions
    outcome = "failed" if one.markov == "rejected" else "passed" if one.conclusive else "undecided"
    seconds = time.process_time() - began
    print(case.family, case.markov, case.rows, outcome, f"{seconds:.2f}", file=sys.stderr)
    return outcome, seconds


def grid(results: list[tuple[Case, tuple[str, float]]]) -> str:
    counts, sizes = defaultdict(Counter), defaultdict(set)
    for case, (outcome, _) in results:
        counts[case.family][outcome] += 1
        sizes[case.family].add(case.rows)
    rows = [
        [
            family,
            " to ".join(dict.fromkeys(f"{end(sizes[family]):,}" for end in (min, max))),
            *(found[outcome] for outcome in OUTCOMES),
        ]
        for family, found in counts.items()
    ]
    return table(["Family", "Rows", "Passed", "Cannot tell", "Rejected"], rows)


def comparison(cases: list[Case], now: list, before: list) -> list[str]:
    both = [(case, *pair) for case, *pair in zip(cases, now, before, strict=True) if pair[1]]

    def kept(markov: bool, outcome: str, rows: int | None = None) -> str:
        found = [
            new[0] == outcome
            for case, new, old in both
            if case.markov is markov and old[0] == outcome and rows in (None, case.rows)
        ]
        return f"{sum(found)} of {len(found)}"

    def ratio(chosen: list) -> str:
        new, old = (sum(one[k][1] for one in chosen) for k in (1, 2))
        return f"{new / old:.2f} times as long ({new:,.0f} s against {old:,.0f} s)"

    ticks = [old[0] == "passed" for case, _, old in both if not case.markov]
    quick = [one for one in both if one[2][1] < 0.5]
    return [
        "## Beside the other version",
        f"- Of the {len(ticks)} non-Markov logs that it ran on, it passed {sum(ticks)}.\n"
        f"- Of the Markov logs of {ROWS:,} rows that it passed, {kept(True, 'passed', ROWS)} "
        "still pass.\n"
        f"- Of the violations that it found, {kept(False, 'failed')} are still found.\n"
        f"- `audit` takes {ratio(both)}. On the logs that took under half a second, it takes "
        f"{ratio(quick)}. These are CPU seconds within one process, so without its start.",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    counts = "seeds for discrete, for real-valued and for rough families"
    parser.add_argument("--seeds", type=int, nargs=3, default=(10, 6, 60), help=counts)
    parser.add_argument("--record", type=Path)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    discrete, real, rough = map(range, options.seeds)
    cases = [*agent_cases(), *discrete_cases(discrete), *real_cases(real, rough)]
    if options.record:
        options.record.write_text(json.dumps([case.compared and run(case) for case in cases]))
        return
    now = run_all(run, cases, name="logs", options=RunOptions(workers=options.workers))
    markov, others = (
        [p for p in zip(cases, now, strict=True) if p[0].markov is k] for k in (True, False)
    )
    ticks = sum(outcome == "passed" for _, (outcome, _) in others)
    alarms = sum(outcome == "failed" for _, (outcome, _) in markov)
    write_report(
        "audit-verdicts",
        "False ticks and false rejections of audit",
        f"With the default options, `audit` passed {ticks} of {len(others)} logs that are not "
        f"Markov ({ticks / len(others):.1%}), and rejected {alarms} of {len(markov)} that are "
        f"({alarms / len(markov):.1%}, at α = 0.05). A family of a few logs shows a gross failure, "
        "but cannot bound a rate of 5%. The sources are in support/.",
        *(
            comparison(cases, now, json.loads(options.against.read_text()))
            if options.against
            else ()
        ),
        "## Logs that are not Markov",
        grid(others),
        "## Markov logs",
        grid(markov),
    )


if __name__ == "__main__":
    main()
