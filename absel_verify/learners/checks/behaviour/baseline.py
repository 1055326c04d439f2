"""Saving a learner's regrets, and testing a later version's against them."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike, read_text, write_text
from absel_verify.core.parallel import seeds_from
from absel_verify.core.results import Check, Record, plain
from absel_verify.learners.checks.harness.goals import Referee, lasts
from absel_verify.learners.checks.harness.groups import (
    CheckGroup,
    Findings,
    Settings,
    for_each_task,
)
from absel_verify.learners.checks.harness.subjects import AnySubject, Breakdown, Subject
from absel_verify.learners.checks.harness.tasks import Task
from absel_verify.version import __version__

BASELINE_FORMAT = 1
ALPHA = 0.002
RUNS, STEPS = 20, 5_000

# Among runs that never vary, even one more mistake is significant.
_SMALLEST_RISE = 0.05
_MAX_BYTES = 10_000_000
_KIND = "regress-baseline"
_SAVING, _COMPARING = 1, 2


class Pairing(NamedTuple):
    """`continuing` has the tasks without their episodes, as a baseline may have been saved."""

    learner: AnySubject
    tasks: Sequence[Task]
    continuing: Callable[[], Sequence[Task]] = tuple


class Sample(Record, frozen=True, kw_only=True):
    learner: str
    task: str
    problem: str  # its fingerprint
    steps: Annotated[int, msgspec.Meta(ge=1, le=10**12)]
    regrets: Annotated[
        list[Annotated[float, msgspec.Meta(gt=-1e100, lt=1e100)]], msgspec.Meta(min_length=1)
    ]


class _Heading(Record, frozen=True, kw_only=True):
    format: int
    kind: str


class _Baseline(_Heading, frozen=True, kw_only=True):
    samples: Annotated[list[Sample], msgspec.Meta(min_length=1)]


def save_baseline(path: PathLike, pairings: Sequence[Pairing], settings: Settings) -> Findings:
    steps, samples = settings.steps or STEPS, []
    for learner, tasks, _ in pairings:
        records = _sampled(learner, tasks, steps, _SAVING, settings)
        for task, regrets in zip(tasks, records, strict=True):
            if isinstance(regrets, Breakdown):
                unsaved = Findings(notes=["No baseline was saved."])
                return unsaved.broke_down(f"{learner.name}/baseline", regrets)
            names = {"learner": learner.name, "task": task.name, "problem": task.fingerprint}
            samples.append(Sample(**names, steps=steps, regrets=regrets))
    heading = {"format": BASELINE_FORMAT, "kind": _KIND, "version": __version__}
    document = heading | {"seed": settings.seed, "samples": plain(samples)}
    write_text(path, json.dumps(document, indent=1) + "\n")
    return Findings(notes=[f"Saved a baseline to {path}."])


def read_baseline(path: PathLike) -> list[Sample]:
    text, place = read_text(path, max_bytes=_MAX_BYTES), Place(str(path))
    fix = "Give a file that --save-baseline wrote."
    try:
        heading = msgspec.json.decode(text, type=_Heading)
        if heading.kind != _KIND:
            raise InputError("it is not a baseline", fix, place)
        if heading.format != BASELINE_FORMAT:
            cause = f"it has format {heading.format}, and this version reads {BASELINE_FORMAT}"
            raise InputError(cause, "Save it again, or upgrade absel-verify.", place)
        return msgspec.json.decode(text, type=_Baseline).samples
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"it is not a baseline, or is damaged ({error})", fix, place) from None


def comparison_groups(path: PathLike, pairings: Sequence[Pairing]) -> list[CheckGroup]:
    """A baseline of one learner serves one of any name, so that a module may be renamed."""
    samples, groups = read_baseline(path), []
    any_name = len(pairings) == 1 and len({sample.learner for sample in samples}) == 1
    matched = []
    for learner, tasks, continuing in pairings:
        own = {s.problem: s for s in samples if any_name or s.learner == learner.name}
        if own and not any(task.fingerprint in own for task in tasks):
            tasks = continuing() or tasks
        if own:
            matched.append((learner, tasks, [own.get(t.fingerprint) for t in tasks]))
    count = sum(sample is not None for *_, saved in matched for sample in saved)
    if not count:
        raise InputError(
            "the baseline is for other learners or other problems",
            "Use the --learner, --model and --keep that it was saved with, or save a new one.",
            Place(str(path)),
        )
    for learner, tasks, saved in matched:
        if len({sample.steps for sample in saved if sample}) > 1:
            raise InputError(
                "its samples differ in their steps", "Save it again.", Place(str(path))
            )
        names = tuple(f"{learner.name}/baseline/{task.name}" for task in tasks)
        groups.append(
            CheckGroup(names, functools.partial(_find, names, learner, tasks, saved, count))
        )
    return groups


def _find(
    names: Sequence[str],
    learner: AnySubject,
    tasks: Sequence[Task],
    saved: Sequence[Sample | None],
    comparisons: int,
    settings: Settings,
) -> Findings:
    steps = next((sample.steps for sample in saved if sample), STEPS)
    note = (
        "Regret is compared with the baseline's on fresh seeds, by one-sided Mann-Whitney tests "
        f"with a false-alarm rate of at most {ALPHA:.1%} together. A rise in the mean of under "
        f"{_SMALLEST_RISE:.0%} passes."
    )
    share = sum(sample is not None for sample in saved) / comparisons
    found = Findings(notes=[note], false_alarm=ALPHA * share)
    records = _sampled(learner, tasks, steps, _COMPARING, settings)
    for name, sample, regrets in zip(names, saved, records, strict=True):
        if isinstance(regrets, Breakdown):
            found.broke_down(name, regrets)
        elif sample is None:
            found.checks.append(
                Check(name, "vacuous", 0, "the baseline does not hold this problem")
            )
        else:
            found.checks.append(compared(name, sample.regrets, regrets, ALPHA / comparisons))
    return found


def compared(name: str, before: Sequence[float], after: Sequence[float], level: float) -> Check:
    from scipy import stats

    def p_value(higher: Sequence[float], lower: Sequence[float]) -> float:
        found = stats.mannwhitneyu(higher, lower, alternative="greater").pvalue
        return 1.0 if math.isnan(found) else float(found)

    old, new, p = float(np.mean(before)), float(np.mean(after)), p_value(after, before)
    detail = f"mean regret {new:.4g} against {old:.4g} in the baseline (p = {p:.2g})"
    if p <= level and new > old * (1 + _SMALLEST_RISE):
        return Check(name, "failed", len(after), f"it got worse: {detail}")
    if p_value(range(len(after)), range(-len(before), 0)) > level:
        return Check(name, "vacuous", len(after), f"{detail}; so few runs can show no change")
    return Check(name, "passed", len(after), detail)


def _sampled(
    learner: AnySubject, tasks: Sequence[Task], steps: int, purpose: int, settings: Settings
) -> list[list[float] | Breakdown]:
    def regrets(task: Task, seed: int, player: Subject) -> list[float]:
        found = []
        for own in seeds_from(seed, settings.seeds or RUNS):
            # The two samples are independent even under one seed, as the test assumes.
            rng = np.random.default_rng([purpose, own])
            player.play(task.deal(rng), referee := Referee(lasts, steps), rng)
            found.append(round(referee.windows[-1].regret, 6))
        return found

    name = (
        f"{learner.name} {'for' if purpose == _SAVING else 'against'} a baseline of {steps} steps"
    )
    return for_each_task(learner, tasks, regrets, list[float], name, settings)
