"""What `select` reports. Every return is a mean over fresh episodes of greedy play."""

from __future__ import annotations

from enum import StrEnum, auto
from typing import ClassVar

import msgspec

from absel_verify.core.errors import InputError, near_name
from absel_verify.core.results import Outcome, Record, Result
from absel_verify.model.factored_mdp import CriterionKind

CONFIDENCE = 0.95


class Doubt(StrEnum):
    """Why the leading candidate is not chosen. It equals its word."""

    FEW_SEEDS = auto()
    NOTHING_LEARNED = auto()
    UNFINISHED = auto()
    SEEDS_DISAGREE = auto()
    TOO_CLOSE = auto()
    BETTER_ALONE = auto()


class Baseline(Record, frozen=True, kw_only=True):
    """One run of Q-learning on a fixed abstraction, for as many steps as the selector had."""

    return_: float = msgspec.field(name="return")
    interval: tuple[float, float]
    curve: tuple[float, ...]


class CandidateResult(Record, frozen=True, kw_only=True):
    """`lead_interval` is for its return less that of the leading candidate, over seeds.

    `tells_more` says that it may see something that matters, which the leading one does not.
    """

    name: str
    keep: tuple[str, ...]
    states: int
    chosen_share: float
    return_: float = msgspec.field(name="return")
    lead_interval: tuple[float, float] | None
    tells_more: bool
    eliminated_at: int | None
    alone: Baseline | None
    policy: str | None


class SelectResult(Result, frozen=True, kw_only=True):
    """The candidate that `select` chose, what its policy earns, and how the others did.

    `chosen` is None while there is a `doubt`, which may be about a `rival`. `return_`, `interval`
    and `policy` are those of the `leading` candidate, which most seeds picked.
    """

    kind: ClassVar[str] = "select"

    source: str
    method: str
    criterion: CriterionKind
    chosen: str | None
    leading: str
    doubt: Doubt | None
    rival: str | None
    return_: float = msgspec.field(name="return")
    interval: tuple[float, float]
    confidence: float
    episodes: int
    policy: str | None
    tolerance: float
    random_play_return: float
    candidates: tuple[CandidateResult, ...]
    full_state: Baseline | None
    checkpoints: tuple[int, ...]
    curve: tuple[float, ...]
    steps: int
    steps_needed: int | None
    time_limit: int
    seeds: int
    seed: int
    compiled: bool

    @property
    def outcome(self) -> Outcome:
        return Outcome.UNDECIDED if self.chosen is None else Outcome.PASSED

    def __getitem__(self, name: str) -> CandidateResult:
        by_name = {one.name: one for one in self.candidates}
        if name not in by_name:
            raise InputError(f"'{name}' is not a candidate", near_name(name, by_name))
        return by_name[name]
