"""What `regress` reports."""

from __future__ import annotations

from typing import ClassVar

from absel_verify.core.budget import StoppedBy
from absel_verify.core.errors import near_name
from absel_verify.core.results import Check, Outcome, Record, Result
from absel_verify.model.factored_mdp import CriterionKind, ModelSummary

# The seconds that 1,000 steps of a user's learner may take.
DEFAULT_TIMEOUT = 30.0


class Elimination(Record, frozen=True, kw_only=True):
    """A model broke its promise. Unless it is `eliminated`, it rests and its guess doubles."""

    time: int
    model: str
    diameter: float
    eliminated: bool


class Curve(Record, frozen=True, kw_only=True):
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


class CandidateFacts(Record, frozen=True, kw_only=True):
    """`markov` says that the candidate is a bisimulation. Only then has it a `diameter`."""

    name: str
    states: int
    markov: bool
    diameter: float | None


class EpisodeFacts(Record, frozen=True, kw_only=True):
    """A user's model under its own criterion, in episodes of at most `limit` steps."""

    criterion: CriterionKind
    optimal_value: float
    random_loss: float
    limit: int


class ProblemFacts(Record, frozen=True, kw_only=True):
    """A user's model as a continuing problem, in its own reward units."""

    states: int
    gain: float
    span: float
    diameter: float | None
    random_loss: float
    reward_range: tuple[float, float]
    candidates: tuple[CandidateFacts, ...]
    effective_size: int | None
    episodes: EpisodeFacts | None = None


class LikelyCause(Record, frozen=True, kw_only=True):
    """`explains` names the failed checks that it may account for."""

    name: str
    text: str
    explains: tuple[str, ...]


class RegressResult(Result, frozen=True, kw_only=True):
    """`result["name"]` gives the check of that name.

    `skipped` names the checks that were left out. `false_alarm_rate` bounds the chance that a sound
    learner fails any check, under the assumptions in the `notes`. `measured_discount` is what the
    choices of a learner that claims no discount show it to be.
    """

    kind: ClassVar[str] = "regress"

    learner: str | None
    seed: int
    model: ModelSummary | None
    problem: ProblemFacts | None
    checks: tuple[Check, ...]
    unmet_premises: tuple[str, ...]
    notes: tuple[str, ...]
    curves: tuple[Curve, ...]
    skipped: tuple[str, ...] = ()
    false_alarm_rate: float | None = None
    measured_discount: float | None = None
    causes: tuple[LikelyCause, ...] = ()  # the likeliest first
    bound: str | None = None
    quick: bool = False
    stopped_by: StoppedBy | None = None

    @property
    def outcome(self) -> Outcome:
        statuses = {check.status for check in self.checks}
        if "failed" in statuses:
            return Outcome.FAILED
        is_open = "vacuous" in statuses or "passed" not in statuses or self.unmet_premises
        return Outcome.UNDECIDED if is_open else Outcome.PASSED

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
