"""Which check of `regress` catches which broken learner, and how often sound ones fail."""

from __future__ import annotations

import time
from collections.abc import Iterable

from joblib import Parallel, delayed

from absel_verify import regress
from absel_verify.core.results import Check
from absel_verify.learners import UcbMs
from absel_verify.learners.checks.behaviour.black_box import black_box_group
from absel_verify.learners.checks.behaviour.known_bugs import ON_REQUEST
from absel_verify.learners.checks.harness.groups import Settings
from absel_verify.learners.checks.regress import tasks_for
from absel_verify.learners.checks.regret.checks import optimistic_groups
from benchmarks.record import table, write_report
from support import plain_learners as plain
from support import textbook_learners as textbook
from support.planted_bugs import BUGS
from support.textbook_learners import in_this_process

UNSOUND = {
    "greedy Q-learning from zero": plain.greedy_q,
    "plays its posterior mean": plain.believing,
    "tries each action once": plain.TriesOnce,
    "Q-learning with ε = 0.1 for ever": plain.restless_q,
    "Q-learning whose ε stops at 0.01": plain.floored_q,
    "posterior sampling with ε = 0.01 for ever": plain.slightly_dithering,
    "a posterior that forgets": plain.forgetful,
    "ignores the state": plain.Blind,
    "Q-learning with a discount of 0": plain.myopic_q,
    "UCRL2 with radii × 0.3, exposing its episodes": plain.narrow_optimist,
}
SOUND = {
    "posterior sampling, replanning as counts double": plain.Sampling,
    "posterior sampling, replanning every 50 steps": plain.sampling_every_50,
    "Q-learning with ε ∝ 1/√n": plain.fading_q,
    "UCRL2": plain.Optimist,
}
PLAIN_SEEDS = 10
BUILT_IN_SEEDS = {"posterior-sampling": 50, "q-learning": 50, "ucrl2": 10, "ucb-ms": 10}


def failed(checks: Iterable[Check]) -> str:
    names = [check.name.split("/", 1)[1] for check in checks if check.status == "failed"]
    return ", ".join(names)


def planted(name: str) -> list[str]:
    kind = BUGS[name][0]
    checks = [c for group in optimistic_groups("it", kind) for c in group.find(Settings()).checks]
    return ["UCB-MS" if issubclass(kind, UcbMs) else "UCRL2", name, failed(checks) or "**nothing**"]


def black_box(name: str) -> list[str]:
    began = time.perf_counter()
    checks = regress((UNSOUND | SOUND)[name]).checks
    return [name, failed(checks) or "nothing", f"{time.perf_counter() - began:.0f}"]


def raises_alarm(name: str, seed: int) -> bool:
    if name in BUILT_IN_SEEDS:
        return bool(regress(name, seed=seed).failed)
    learner = in_this_process((SOUND | textbook.FADING)[name])
    return bool(
        failed(black_box_group(learner, tasks_for(learner.interface)).find(Settings(seed)).checks)
    )


def textbook_bug(name: str) -> list[str]:
    factory, check = (textbook.BUGS | textbook.SELECTOR_BUGS)[name]
    learner = in_this_process(factory)
    tasks = [task for task in tasks_for(learner.interface, ON_REQUEST) if task.name == check]
    return [name, failed(black_box_group(learner, tasks).find(Settings()).checks) or "**nothing**"]


def main() -> None:
    with Parallel(n_jobs=-1) as each:
        bugs = each(map(delayed(planted), BUGS))
        boxes = each(map(delayed(black_box), UNSOUND | SOUND))
        known = each(map(delayed(textbook_bug), textbook.BUGS | textbook.SELECTOR_BUGS))
        alarms = {
            name: each(delayed(raises_alarm)(name, seed) for seed in range(1, seeds + 1))
            for name, seeds in (
                dict.fromkeys(SOUND | textbook.FADING, PLAIN_SEEDS) | BUILT_IN_SEEDS
            ).items()
        }
    write_report(
        "learner-bugs",
        "Broken learners, and false alarms",
        f"{sum('nothing' not in row[-1] for row in bugs)} of {len(bugs)} bugs planted in UCRL2 and "
        f"UCB-MS are caught; the regret bound alone catches "
        f"{sum('regret-bound' in row[-1] for row in bugs)}. Each runs through the checks of "
        "`regress` at their defaults. See also the [switching learners](switching-bugs.md).",
        table(["Learner", "Bug", "Caught by"], bugs),
        "## As a black box",
        f"Learners in plain Python, as `--learner module:factory` judges them on one core. The "
        f"last {len(SOUND)} are sound.",
        table(["Learner", "Fails", "Seconds"], boxes),
        "## Known bugs in textbook learners and selectors",
        f"{sum('nothing' not in row[-1] for row in known)} of {len(known)} fail the check that is "
        "there for them, at its defaults.",
        table(["Learner and bug", "Fails"], known),
        "## False alarms",
        f"Sound learners failed any check at {sum(map(sum, alarms.values()))} of "
        f"{sum(map(len, alarms.values()))} seeds. The plain ones get the black-box checks, and "
        "the built-in ones all of theirs.",
        table(["Learner", "Seeds", "Failed"], [[k, len(v), sum(v)] for k, v in alarms.items()]),
    )


if __name__ == "__main__":
    main()
