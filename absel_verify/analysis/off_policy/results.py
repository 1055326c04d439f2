"""What results say about updating one abstraction with the data of another."""

from __future__ import annotations

from enum import StrEnum
from fractions import Fraction

from absel_verify.core.results import Record
from absel_verify.markov.witness import Event
from absel_verify.model.expressions.numbers import Value


class OneStepBias(Record, frozen=True, kw_only=True):
    """At `step`, the samples for `state` and `action` give `event` the chance `sampled`, where
    the abstraction's own table has `true`. The mean rewards go with them."""

    step: int
    state: dict[str, Value]
    action: Value
    event: Event
    sampled: Fraction
    true: Fraction
    sampled_reward: Fraction
    true_reward: Fraction


class SwitchEstimate(Record, frozen=True, kw_only=True):
    """What a switch value tends to; None if no sample is ever accepted."""

    estimate: Fraction | None
    true: Fraction

    @property
    def is_biased(self) -> bool:
        return self.estimate not in (None, self.true)


class Safety(StrEnum):
    """Which steps give unbiased updates."""

    ALWAYS = "always"
    EXPLORATORY = "exploratory"  # those on which the ε-coin fired
    NOT_GUARANTEED = "not_guaranteed"


class OffPolicyPair(Record, frozen=True, kw_only=True):
    """Whether data `gathered` under one abstraction may update another, and on what `ground`.

    It is not `settled` if more effort might still show it safe.
    """

    gathered: str
    updated: str
    safe: Safety
    ground: str
    settled: bool = True


class UpdateBias(Record, frozen=True, kw_only=True):
    """The bias of one abstraction's updates from all steps, and from those on which the coin
    fired; None where there is none. Switch estimates are for bandits. `reason` says why not
    everything was computed."""

    updated: str
    all_steps: OneStepBias | None = None
    exploratory_steps: OneStepBias | None = None
    switch_all_steps: SwitchEstimate | None = None
    switch_exploratory_steps: SwitchEstimate | None = None
    reason: str | None = None


class OffPolicy(Record, frozen=True, kw_only=True):
    pairs: tuple[OffPolicyPair, ...]
    behaviour: str | None = None
    epsilon: Fraction | None = None
    biases: tuple[UpdateBias, ...] = ()
