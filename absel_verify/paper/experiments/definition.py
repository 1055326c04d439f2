"""What an experiment is made of, and what its runs measure."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from absel_verify.core.results import Check, CheckStatus
from absel_verify.learners.switching import Scheme, SwitchingLearner, Training
from absel_verify.model.factored_mdp import Model
from absel_verify.model.spec.selection import Selection

# A gap counts from this many combined standard errors.
TOLERANCE = 4

SetUp = tuple[Model, Selection]


class Trains(Protocol):
    def train(self, episodes: int, max_steps: int, window: int, /) -> Training: ...


class Estimate(NamedTuple):
    mean: float
    stderr: float  # NaN after a single run

    def gap_to(self, other: Estimate) -> float:
        """How far this is above `other`, in combined standard errors."""
        spread = math.hypot(self.stderr, other.stderr)
        return (self.mean - other.mean) / spread if spread else math.nan


@dataclass(frozen=True)
class ComparedMethod:
    """One curve. `set_up` gets a seed, for what is drawn once a run."""

    name: str
    set_up: Callable[[int], SetUp]
    scheme: Scheme
    parameters: str
    paper: Estimate | None = None
    learner: Callable[[Model, Scheme, Selection, int], Trains] = SwitchingLearner


@dataclass(frozen=True)
class Plot:
    """One of the paper's figures. Rows give the mean over all episodes or else the windows that end
    at `read_at`."""

    name: str
    caption: str
    unit: str
    episodes: int
    window: int
    methods: tuple[ComparedMethod, ...]
    max_steps: int = 1
    table: str | None = None
    read_at: tuple[int, ...] = ()
    paper_crossing: int | None = None
    start: Mapping[str, int] | None = None  # a state in which to read the switch values


@dataclass(frozen=True)
class Measured:
    method: ComparedMethod
    plot: Plot
    curve: tuple[Estimate, ...]
    so_far: tuple[Estimate, ...]  # the mean up to each window
    beliefs: Mapping[str, Estimate]  # each candidate's last switch value in the plot's `start`

    @property
    def overall(self) -> Estimate:
        return self.so_far[-1]

    def at(self, episode: int) -> Estimate:
        """The window that ends with this episode."""
        return self.curve[episode // self.plot.window - 1]


@dataclass(frozen=True)
class Experiment:
    """`batch` runs share a seed, so that very short runs are not sent out one by one.

    `paper_runs` is 0 where the paper did not run it.
    """

    name: str
    title: str
    paper_runs: int
    batch: int
    plots: tuple[Plot, ...]
    assumptions: tuple[str, ...]
    claims: Callable[[Mapping[str, Measured], int], list[Check]]


def _certain_gap(runs: int) -> float:
    """The gap that chance passes as rarely as `TOLERANCE`, when the error itself is estimated."""
    from scipy.special import ndtr, stdtrit

    return float(stdtrit(runs - 1, ndtr(TOLERANCE))) if runs > 1 else math.inf


def ordering(name: str, pairs: list[tuple[Estimate, Estimate]], runs: int, detail: str) -> Check:
    """The claim that in each pair the first is higher. Too few runs to tell make it vacuous."""
    gaps, needed = [high.gap_to(low) for high, low in pairs], _certain_gap(runs)
    if any(gap < -needed for gap in gaps):
        return Check(name, "failed", runs, detail)
    return Check(name, "passed" if all(gap > needed for gap in gaps) else "vacuous", runs, detail)


def beats(name: str, found: Mapping[str, Measured], runs: int, *pairs: tuple[str, str]) -> Check:
    means = [(found[high].overall, found[low].overall) for high, low in pairs]
    detail = "; ".join(
        f"'{high}' should earn more than '{low}': {ours.mean:.4g} against {other.mean:.4g}"
        for (high, low), (ours, other) in zip(pairs, means, strict=True)
    )
    return ordering(name, means, runs, detail)


def agreeing(one: Estimate, other: Estimate, runs: int) -> CheckStatus:
    """The status of the claim that two means are the same."""
    gap = abs(one.gap_to(other))
    return "passed" if gap <= TOLERANCE else "failed" if gap > _certain_gap(runs) else "vacuous"


def agreement(name: str, one: Estimate, other: Estimate, runs: int) -> Check:
    detail = f"it should earn {other.mean:.4g}, and earns {one.mean:.4g}"
    return Check(name, agreeing(one, other, runs), runs, detail)
