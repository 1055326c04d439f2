"""Saving a learner's regrets, and testing a later version's against them."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike, read_text, write_text
from absel_verify.core.parallel import seeds_from
from absel_verify.core.results import Check
from absel_verify.learners.checks.behaviour.black_box import for_each_task
from absel_verify.learners.checks.behaviour.goals import lasts
from absel_verify.learners.checks.behaviour.tasks import Task
from absel_verify.learners.checks.harness.learners import AnyLearner, Outcome, Player
from absel_verify.learners.checks.harness.referee import Referee
from absel_verify.learners.checks.harness.result import CheckGroup, Findings, Settings
from absel_verify.version import __version__

BASELINE_FORMAT = 1
ALPHA = 0.002
RUNS, STEPS = 20, 5_000

# Among runs that never vary, even one more mistake is significant.
_SMALLEST_RISE = 0.05
_MAX_BYTES = 10_000_000
_MAX_STEPS = 10**12
_KIND = "regress-baseline"
_SAVING, _COMPARING = 1, 2


class Pairing(NamedTuple):
    """`continuing` has the tasks without their episodes, as a baseline may have been saved."""

    learner: AnyLearner
    tasks: Sequence[Task]
    continuing: Callable[[], Sequence[Task]] = tuple


@dataclass(frozen=True)
class Sample:
    learner: str
    task: str
    problem: str  # its fingerprint
    steps: int
    regrets: Sequence[float]


def save_baseline(path: PathLike, pairings: Sequence[Pairing], settings: Settings) -> Findings:
    steps, samples = settings.steps or STEPS, []
    for learner, tasks, _ in pairings:
        records = _sampled(learner, tasks, steps, settings.seeds or RUNS, _SAVING, settings)
        for task, record in zip(tasks, records, strict=True):
            if record.fault:
                detail = f"{record.fault}; nothing was saved"
                return Findings([Check(f"{learner.name}/baseline", "failed", 1, detail)])
            problem = task.fingerprint
            samples.append(Sample(learner.name, task.name, problem, steps, record.value))
    heading = {"format": BASELINE_FORMAT, "kind": _KIND, "version": __version__}
    document = heading | {"seed": settings.seed, "samples": [asdict(one) for one in samples]}
    write_text(path, json.dumps(document, indent=1) + "\n")
    return Findings(notes=[f"Saved a baseline to {path}."])


def read_baseline(path: PathLike) -> list[Sample]:
    place, fix = Place(str(path)), "Give a file that --save-baseline wrote."
    try:
        document = json.loads(read_text(path, max_bytes=_MAX_BYTES))
    except json.JSONDecodeError as error:
        place = Place(str(path), error.lineno)
        raise InputError(f"it is not JSON ({error.msg})", fix, place) from None
    except InputError:
        raise
    except (RecursionError, ValueError):
        document = None
    if not isinstance(document, dict) or document.get("kind") != _KIND:
        raise InputError("it is not a baseline", fix, place)
    if (found := document.get("format")) != BASELINE_FORMAT:
        cause = f"the baseline has format {found!r}, and this version reads {BASELINE_FORMAT}"
        raise InputError(cause, "Save it again, or upgrade absel-verify.", place)
    if not isinstance(entries := document.get("samples"), list) or not entries:
        raise InputError("the baseline has no samples", fix, place)
    for number, entry in enumerate(entries, 1):
        if flaw := _flaw(entry):
            raise InputError(f"sample {number} has no valid '{flaw}'", fix, place)
    return [Sample(*(entry[key] for key in Sample.__annotations__)) for entry in entries]


def _flaw(entry: Any) -> str | None:
    fields = entry if isinstance(entry, dict) else {}
    for key in ("learner", "task", "problem"):
        if not isinstance(fields.get(key), str):
            return key
    if type(fields.get("steps")) is not int or not 1 <= fields["steps"] <= _MAX_STEPS:
        return "steps"
    regrets = fields.get("regrets")
    is_valid = isinstance(regrets, list) and all(
        type(one) in (int, float) and abs(one) < 1e100 for one in regrets
    )
    return None if is_valid and regrets else "regrets"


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
    learner: AnyLearner,
    tasks: Sequence[Task],
    saved: Sequence[Sample | None],
    comparisons: int,
    settings: Settings,
) -> Findings:
    steps = next((sample.steps for sample in saved if sample), STEPS)
    records = _sampled(learner, tasks, steps, settings.seeds or RUNS, _COMPARING, settings)
    checks = []
    for name, sample, record in zip(names, saved, records, strict=True):
        if record.fault:
            checks.append(Check(name, "failed", 1, record.fault))
        elif sample is None:
            checks.append(Check(name, "vacuous", 0, "the baseline does not hold this problem"))
        else:
            checks.append(compared(name, sample.regrets, record.value, ALPHA / comparisons))
    note = (
        "Regret is compared with the baseline's on fresh seeds, by one-sided Mann-Whitney tests "
        f"with a false-alarm rate of at most {ALPHA:.1%} together. A rise in the mean of under "
        f"{_SMALLEST_RISE:.0%} passes."
    )
    share = sum(sample is not None for sample in saved) / comparisons
    return Findings(checks, notes=[note], false_alarm=ALPHA * share)


def compared(name: str, before: Sequence[float], after: Sequence[float], level: float) -> Check:
    from scipy import stats

    def p_value(higher: Any, lower: Any) -> float:
        found = stats.mannwhitneyu(higher, lower, alternative="greater").pvalue
        return 1.0 if math.isnan(found) else float(found)

    old, new, p = float(np.mean(before)), float(np.mean(after)), p_value(after, before)
    detail = f"mean regret {new:.4g} against {old:.4g} in the baseline (p = {p:.2g})"
    if p <= level and new > old * (1 + _SMALLEST_RISE):
        return Check(name, "failed", len(after), f"it got worse: {detail}")
    if p_value(len(before) + np.arange(len(after)), np.arange(len(before))) > level:
        return Check(name, "vacuous", len(after), f"{detail}; so few runs can show no change")
    return Check(name, "passed", len(after), detail)


def _sampled(
    learner: AnyLearner,
    tasks: Sequence[Task],
    steps: int,
    runs: int,
    purpose: int,
    settings: Settings,
) -> list[Outcome]:
    name = f"{learner.name} {'for' if purpose == _SAVING else 'against'} the baseline"
    job = functools.partial(_regrets, steps, runs, purpose)
    return for_each_task(learner, tasks, job, name, {"steps": steps, "runs": runs}, settings)


def _regrets(
    steps: int, runs: int, purpose: int, task: Task, seed: int, player: Player
) -> list[float]:
    regrets = []
    for own in seeds_from(seed, runs):
        # The two samples are independent even under one seed, as the test assumes.
        rng = np.random.default_rng([purpose, own])
        player.play(referee := Referee(task.deal(rng), lasts, steps), rng)
        regrets.append(round(referee.regret[-1], 6))
    return regrets
