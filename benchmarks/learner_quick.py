"""`regress --quick` on planted bugs and on sound learners. An argument gives the seeds of those."""

from __future__ import annotations

import sys
from collections.abc import Callable
from unittest import mock

from absel_verify import RegressResult, regress
from absel_verify.learners.checks.harness.subjects import BUILT_IN
from benchmarks.learner_bugs import SOUND, UNSOUND, failed
from benchmarks.record import table, time_command, write_report
from support import textbook_learners as textbook

# A constant ε neither fades nor explores far, and does not claim to.
NOT_CLAIMED = ("stops-exploring*", "explores-*")


def quick(factory: Callable, seed: int = 0) -> RegressResult:
    """In this process, but for a learner that shows its episodes."""
    given = getattr(factory, "keywords", {})
    options = {
        "skip": NOT_CLAIMED if "step" in given else (),
        "also": ["no-maximisation-bias"] * (given.get("bug") == "one table"),
    }
    if "scale" in given:
        return regress(factory, quick=True, seed=seed)
    with mock.patch.dict(BUILT_IN, it=textbook.in_this_process(factory)):
        return regress("it", quick=True, seed=seed, **options)


def main() -> None:
    seeds = range(1, 1 + int(sys.argv[1] if sys.argv[1:] else 100))
    planted = {name: bug.factory for name, bug in (textbook.BUGS | textbook.SELECTOR_BUGS).items()}
    rows, named = [], []
    for name, factory in (planted | UNSOUND).items():
        result = quick(factory)
        causes = [cause.name for cause in result.causes]
        rows.append([name, failed(result.checks) or "**nothing**", ", ".join(causes[:3])])
        if name in textbook.BUGS:
            named.append(causes[:1] == [textbook.CAUSE_OF[factory.keywords["bug"]]])
    sound = SOUND | textbook.FADING | textbook.CONSTANT
    results = [quick(factory, seed) for factory in sound.values() for seed in seeds]
    checks = [check for result in results for check in result.checks if check.cases]
    timing = time_command(
        "regress", "--learner", "support.textbook_learners:QLearning", "--quick", "--workers", 1
    )
    write_report(
        "learner-quick",
        "The quick tier on tabular learners",
        f"`regress --quick` catches {sum('**' not in row[1] for row in rows)} of {len(rows)} "
        f"planted bugs. For {sum(named)} of the {len(named)} in textbook learners, the cause that "
        "it ranks first is the one that was planted. The table of causes was set from the failures "
        "of Q-learning, SARSA and Q(λ), so only the other rows are a test of it. Learners with a "
        f"constant ε skip `{'` and `'.join(NOT_CLAIMED)}`.",
        table(["Learner and bug", "Fails", "Likely causes"], rows),
        "## False alarms",
        f"{len(sound)} sound learners at {len(seeds)} seeds each failed in "
        f"{sum(bool(result.failed) for result in results)} of {len(results)} suites. A check fails "
        f"at three misses in a row, and {sum(check.cases > 1 for check in checks)} of "
        f"{len(checks)} checks had even one. The stated bound for a suite is at most "
        f"{max(result.false_alarm_rate for result in results):.2%}.",
        "## Time",
        f"The whole command takes {timing.cpu_seconds:.0f} s of CPU in its own process, and "
        f"{timing.seconds:.0f} s in all on one worker, for Q-learning in plain Python.",
    )


if __name__ == "__main__":
    main()
