"""Groups of checks that share their runs: how they are run, judged and left out."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from fnmatch import fnmatchcase
from typing import TypeVar

import msgspec
from scipy import special

from absel_verify.core.errors import InputError, near_name
from absel_verify.core.parallel import IN_THIS_PROCESS, RunOptions, run_seeds, seeds_from
from absel_verify.core.results import Check
from absel_verify.learners.checks.harness.result import Curve, LikelyCause
from absel_verify.learners.checks.harness.subjects import AnySubject, Breakdown, Subject
from absel_verify.learners.checks.harness.tasks import Task

T = TypeVar("T")

# A sound learner may miss in so many of its runs, and then fails one check at most so often.
SLIP, _LEVEL = 0.05, 2e-4
# The fewest runs that keep that level. The first to meet its goal then settles a check.
QUICK_RUNS = 3


@dataclass(frozen=True)
class Settings:
    """None stands for each check's own default."""

    seed: int = 0
    seeds: int | None = None
    steps: int | None = None
    runs: RunOptions = IN_THIS_PROCESS
    skip: Mapping[str, str] = field(default_factory=dict)  # by a check's whole name: why
    quick: bool = False


@dataclass
class Findings:
    checks: list[Check] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)
    unmet_premises: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    false_alarm: float = 0.0  # at most, for all of the checks
    left_out: Sequence[str] = ()  # the names of checks that were skipped
    discount: float | None = None  # as measured
    causes: Sequence[LikelyCause] = ()
    timed_out: bool = False

    def broke_down(self, name: str, breakdown: Breakdown) -> Findings:
        self.checks.append(Check(name, breakdown.status, 1, breakdown.detail))
        self.timed_out |= breakdown.timed_out
        return self

    def unless_judged(self, check: Check) -> None:
        if all(one.name != check.name for one in self.checks):
            self.checks.append(check)


@dataclass(frozen=True)
class CheckGroup:
    """`names` are known before `find` is called."""

    names: tuple[str, ...]
    find: Callable[[Settings], Findings]

    def run(self, settings: Settings) -> Findings:
        skip = settings.skip
        left_out = [Check(name, "skipped", 0, skip[name]) for name in self.names if name in skip]
        found = Findings() if 0 < len(left_out) == len(self.names) else self.find(settings)
        kept = [check for check in found.checks if check.name not in skip]
        return replace(found, checks=[*kept, *left_out])


@dataclass(frozen=True)
class Tolerance:
    """So many `misses` in so many `runs` are no accident, and so many `hits` rule them out."""

    runs: int

    @property
    def misses(self) -> int:
        return next((k for k in range(1, self.runs) if self._tail(k) <= _LEVEL), self.runs)

    @property
    def hits(self) -> int:
        return self.runs - self.misses + 1

    @property
    def false_alarm(self) -> float:
        return self._tail(self.misses)

    def _tail(self, misses: int) -> float:
        return float(special.bdtrc(misses - 1, self.runs, SLIP))

    def note(self, what: str) -> str:
        return (
            f"{what} fails at {self.misses} misses in {self.runs} runs. For a learner that misses "
            f"in {SLIP:.0%} of its runs, that is a false alarm with probability "
            f"{100 * self.false_alarm:.2g}%."
        )


def for_each_task(
    learner: AnySubject,
    tasks: Sequence[Task],
    job: Callable[[Task, int, Subject], T],
    gives: type[T],
    name: str,
    settings: Settings,
) -> list[T | Breakdown]:
    """`job` on each task, as one piece of work to share out and resume. It `gives` JSON data.

    A task's seed follows its name, so that leaving out one task changes no other.
    """
    by_seed = {
        seeds_from(settings.seed << 32 | zlib.crc32(task.name.encode()), 1)[0]: task
        for task in tasks
    }

    def work(seed: int) -> tuple[bool, T | Breakdown]:
        found = learner.carry_out(functools.partial(job, by_seed[seed], seed))
        return isinstance(found, Breakdown), found

    inputs = {
        "learner": learner.version,
        "interface": asdict(learner.interface),
        "problems": [task.fingerprint for task in tasks],
        "runs": settings.seeds,
        "steps": settings.steps,
        "quick": settings.quick,
    }
    stored = run_seeds(work, by_seed, name=name, inputs=inputs, options=settings.runs)
    return [Breakdown(*one) if broke else msgspec.convert(one, gives) for broke, one in stored]


def names_in(given: str | Sequence[str]) -> list[str]:
    """Each item may hold several names, with commas between them."""
    items = [given] if isinstance(given, str) else given
    return [name.strip() for item in items for name in item.split(",") if name.strip()]


def to_skip(patterns: Sequence[str], groups: Sequence[CheckGroup]) -> dict[str, str]:
    """A pattern is a name, with or without its learner or its problem, and may hold a `*`."""
    spellings = {}
    for name in (name for group in groups for name in group.names):
        own = name.partition("/")[2] or name
        spellings[name] = (name, own, own.partition("/")[0])
    skipped: set[str] = set()
    for pattern in patterns:
        matching = {
            name
            for name, forms in spellings.items()
            if any(form == pattern or fnmatchcase(form.lower(), pattern.lower()) for form in forms)
        }
        if not matching:
            known = dict.fromkeys(own for _, own, _ in spellings.values())
            raise InputError(f"there is no check '{pattern}' to skip", near_name(pattern, known))
        skipped |= matching
    return dict.fromkeys(skipped, "left out on request (--skip)")
