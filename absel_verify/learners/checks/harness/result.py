"""What `regress` reports, and the groups of checks that it is made from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

from scipy import special

from absel_verify.core.errors import near_name
from absel_verify.core.parallel import IN_THIS_PROCESS, RunOptions
from absel_verify.core.results import Check, UntypedResult
from absel_verify.model.factored_mdp import CriterionKind, ModelSummary


@dataclass(frozen=True)
class Elimination:
    """A model broke its promise. Unless it is `eliminated`, it rests and its guess doubles."""

    time: int
    model: str
    diameter: float
    eliminated: bool


@dataclass(frozen=True)
class Curve:
    """The run with the most regret, in the rewards that the learner is given.

    `regret` sums Bellman gaps, and `realised` is T ρ* less the rewards. `episode_bound` is summed
    over the visits that happened.
    """

    name: str
    times: tuple[int, ...]
    regret: tuple[float, ...]
    random_loss: float
    bound: tuple[float, ...] | None = None
    vacuous_until: float | None = None
    eliminations: tuple[Elimination, ...] = ()
    realised: tuple[float, ...] | None = None
    episode_bound: tuple[float, ...] | None = None


@dataclass(frozen=True)
class CandidateFacts:
    """`markov` says that the candidate is a bisimulation. Only then has it a `diameter`."""

    name: str
    states: int
    markov: bool
    diameter: float | None


@dataclass(frozen=True)
class EpisodeFacts:
    """A user's model under its own criterion, in episodes of at most `limit` steps."""

    criterion: CriterionKind
    optimal_value: float
    random_loss: float
    limit: int


@dataclass(frozen=True)
class ProblemFacts:
    """A user's model as a continuing problem, in its own reward units."""

    states: int
    gain: float
    span: float
    diameter: float
    random_loss: float
    reward_range: tuple[float, float]
    candidates: tuple[CandidateFacts, ...]
    effective_size: int | None
    episodes: EpisodeFacts | None = None


@dataclass(frozen=True)
class RegressResult(UntypedResult):
    """`result["name"]` gives the check of that name.

    `skipped` names the checks that were left out on request. `false_alarm_rate` bounds the chance
    that a sound learner fails any check, under the assumptions in the `notes`.
    """

    kind: ClassVar[str] = "regress"

    learner: str | None
    seed: int
    model: ModelSummary | None
    problem: ProblemFacts | None
    checks: tuple[Check, ...]
    unmet_premises: tuple[str, ...]
    notes: tuple[str, ...]
    curves: tuple[Curve, ...] = field(repr=False)
    skipped: tuple[str, ...] = ()
    false_alarm_rate: float | None = None

    @property
    def failed(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if check.status == "failed")

    def __getitem__(self, name: str) -> Check:
        for check in self.checks:
            if check.name == name:
                return check
        raise KeyError(f"{name!r}. {near_name(name, (check.name for check in self.checks))}")

    def __bool__(self) -> bool:
        raise TypeError("a result is not true or false: test result.failed")


@dataclass(frozen=True)
class Settings:
    """None stands for each check's own default."""

    seed: int = 0
    seeds: int | None = None
    steps: int | None = None
    runs: RunOptions = IN_THIS_PROCESS
    skip: frozenset[str] = frozenset()  # whole names


@dataclass
class Findings:
    checks: list[Check] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)
    unmet_premises: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    false_alarm: float = 0.0  # at most, for all of the checks


@dataclass(frozen=True)
class CheckGroup:
    """Checks that share their runs. `names` are known before `find` is called."""

    names: tuple[str, ...]
    find: Callable[[Settings], Findings]


@dataclass(frozen=True)
class BinomialThreshold:
    """A sound learner may miss in a run with probability `slip`; so many misses are no accident."""

    runs: int
    slip: float
    level: float

    @property
    def misses(self) -> int:
        return next((k for k in range(1, self.runs) if self._tail(k) <= self.level), self.runs)

    @property
    def false_alarm(self) -> float:
        return self._tail(self.misses)

    def _tail(self, misses: int) -> float:
        return float(special.bdtrc(misses - 1, self.runs, self.slip))
