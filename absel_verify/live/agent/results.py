"""What `cost` and `suggest` report about a trained agent. All returns are means of episodes."""

from __future__ import annotations

from typing import ClassVar, Literal

import msgspec

from absel_verify.analysis.values.gate import Advice, Gate, MaxLoss
from absel_verify.core.budget import StoppedBy
from absel_verify.core.errors import InputError, near_name
from absel_verify.core.results import Outcome, Record, Result

Way = Literal["constant", "observer", "student", "retrained"]
Interval = tuple[float, float]

CONFIDENCE = 0.95

_OUTCOMES = {
    Gate.WITHIN: Outcome.PASSED,
    Gate.EXCEEDED: Outcome.FAILED,
    Gate.NOT_SHOWN: Outcome.UNDECIDED,
}


class SimulatorSummary(Record, frozen=True, kw_only=True):
    """`meanings` says what a sensor such as `obs_8` reads, where that is known. `time_limit` is
    the one that an environment without any was given."""

    name: str
    sensors: tuple[str, ...]
    meanings: dict[str, str]
    time_limit: int | None
    discount: float


class AgentReturn(Record, frozen=True, kw_only=True):
    """The agent as it was trained, with all its sensors."""

    name: str
    return_: float = msgspec.field(name="return")
    interval: Interval
    episodes: int


class Trial(Record, frozen=True, kw_only=True):
    """What a policy earned on the seeds that it was chosen on: an estimate, and a hopeful one."""

    keep: tuple[str, ...]
    frames: int
    return_: float = msgspec.field(name="return")


class Measurement(Trial, frozen=True, kw_only=True):
    """What a policy earned on fresh seeds, and lost against the agent on the same ones.

    The interval allows for episodes that were not seen, and lose up to `worst_loss`.
    """

    way: Way
    loss: float
    loss_interval: Interval
    max_loss_outcome: Gate
    episodes: int
    worst_loss: float
    policy: str | None = None


class SensorRemedy(Measurement, frozen=True, kw_only=True):
    add: tuple[str, ...]


class SensorCost(Record, frozen=True, kw_only=True):
    """`as_is` is None if the agent fails on a constant. `policy` is the advised row's file."""

    name: str
    keep: tuple[str, ...]
    as_is: Measurement | None
    memoryless: Measurement
    with_memory: Measurement
    retrained: Measurement | None
    remedies: tuple[SensorRemedy, ...]
    by_frames: tuple[Trial, ...]
    confidence: float
    advice: Advice
    policy: str | None


class AgentResult(Result, frozen=True, kw_only=True):
    """`advice_limit` is `max_loss`, or else the default. `steps` counts the simulator's."""

    subject: Literal["agent"] = "agent"
    simulator: SimulatorSummary
    agent: AgentReturn
    random_play_return: float
    max_loss: MaxLoss | None
    advice_limit: MaxLoss
    seed: int
    steps: int
    stopped_by: StoppedBy


class AgentCostResult(AgentResult, frozen=True, kw_only=True):
    """What `cost` found for a trained agent. `result[name]` is one abstraction's part."""

    kind: ClassVar[str] = "cost"

    abstractions: tuple[SensorCost, ...]

    def __getitem__(self, name: str) -> SensorCost:
        known = {one.name: one for one in self.abstractions}
        if name not in known:
            raise InputError(f"there is no abstraction '{name}'", near_name(name, known))
        return known[name]

    def outcome_of(self, one: SensorCost) -> Outcome:
        """Without a limit of the user's, advice is an answer and no failure."""
        if self.max_loss:
            return _OUTCOMES[one.memoryless.max_loss_outcome]
        return Outcome.UNDECIDED if one.advice == Advice.UNDECIDED else Outcome.PASSED

    @property
    def outcome(self) -> Outcome:
        return Outcome.worst(map(self.outcome_of, self.abstractions))


class Importance(Measurement, frozen=True, kw_only=True):
    """The best memoryless policy found without one sensor."""

    sensor: str


class AgentSuggestResult(AgentResult, frozen=True, kw_only=True):
    """Small sets of sensors whose loss was shown to be within the limit, without memory and with.

    `not_shown` has smaller ones that looked good in the search, and did not pass on fresh seeds.
    """

    kind: ClassVar[str] = "suggest"

    memoryless: Measurement
    with_memory: Measurement
    not_shown: tuple[Measurement, ...]
    front: tuple[Trial, ...]
    ranking: tuple[Importance, ...]
    confidence: float

    @property
    def outcome(self) -> Outcome:
        """Keeping every sensor loses nothing, so there is always a set within the limit."""
        return Outcome.worst(
            _OUTCOMES[one.max_loss_outcome] for one in (self.memoryless, self.with_memory)
        )
