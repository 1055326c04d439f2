"""A refutation in the user's own names, and choosing the plainest event to state it with."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Annotated, NamedTuple, TypedDict

from msgspec import Meta, field

from absel_verify.core.results import Record
from absel_verify.model.expressions.numbers import ZERO, Number, Probability, Value, fraction
from absel_verify.model.factored_mdp import State


class Event(TypedDict, total=False):
    """What is predicted of a step: that it leads to the entries in `state`, pays `reward` and has
    `ended` the episode, where each part that is left out may be anything. Or its `mean_reward`.
    Or that its action is `available`."""

    state: dict[str, Value]
    reward: Fraction
    ended: bool
    mean_reward: bool
    available: bool


class HistoryStep(Record, frozen=True, kw_only=True):
    action: Value
    reward: Fraction
    state: dict[str, Value]


class History(Record, frozen=True, kw_only=True):
    """What an agent saw and did, and the exact probability of the event after it."""

    start: dict[str, Value]
    steps: tuple[HistoryStep, ...]
    prediction: Fraction = field(name="forecast")

    @property
    def forecast(self) -> Fraction:
        """`prediction`, under its name in the JSON."""
        return self.prediction


class Witness(Record, frozen=True, kw_only=True):
    """Histories that end in one abstract state, yet predict `event` under `action` differently.

    Attributes:
        action: The action that is taken after the histories.
        event: It has any of `state` (which may be partial), `reward` and `ended`. Or it is
            `mean_reward`. Or it is `available`, for which one history is enough.
        histories: Each has a `start`, its `steps`, and as `prediction` the exact probability of
            the event after it, or the mean reward.
        shortest: Whether it is known that no witness has fewer steps.
    """

    action: Value
    event: Event
    histories: Annotated[tuple[History, ...], Meta(min_length=1, max_length=2)]
    shortest: bool

    @property
    def length(self) -> int:
        return max(len(history.steps) for history in self.histories)

    @property
    def reason(self) -> str:
        if "available" in self.event:
            return "what is kept does not fix the available actions"
        return "two histories end in one abstract state and predict differently"

    @property
    def bisimulation(self) -> bool:
        return False


class Path(NamedTuple):
    """An abstract history, as the views seen and the action and reward between each two."""

    views: Sequence[State]
    moves: Sequence[tuple[Value, Number]]


class Difference(NamedTuple):
    """An event and what is predicted of it after each of one or two histories."""

    action: Value
    event: Event
    predictions: tuple[Probability, ...]


# The distribution of the next observation: whether it ended, the reward, then the entries or None.
ObservationDistribution = Mapping[tuple[Value, ...], Probability]
_ENDED, _REWARD = 0, 1


def make_witness(
    labels: Sequence[str], paths: Sequence[Path], difference: Difference, shortest: bool
) -> Witness:
    def history(path: Path, predicted: Probability) -> History:
        start, *rest = (dict(zip(labels, view, strict=True)) for view in path.views)
        moves = zip(path.moves, rest, strict=True)
        steps = tuple(
            HistoryStep(action=a, reward=Fraction(r), state=seen) for (a, r), seen in moves
        )
        return History(start=start, steps=steps, prediction=fraction(predicted))

    histories = sorted(map(history, paths, difference.predictions), key=lambda h: len(h.steps))
    action, event, _ = difference
    return Witness(action=action, event=event, histories=tuple(histories), shortest=shortest)


def availability_difference(chances: Sequence[Mapping[Value, Probability]]) -> Difference | None:
    """From each history's chance that each action is available. One that is unsure goes last."""
    for action, chance in chances[-1].items():
        if 0 < chance < 1:
            return Difference(action, Event(available=True), (chance,))
    for action in itertools.chain(*chances):
        predictions = tuple(available.get(action, ZERO) for available in chances)
        if len(set(predictions)) > 1:
            return Difference(action, Event(available=True), predictions)
    return None


def plainest(differences: Iterable[Difference | None]) -> Difference | None:
    """The difference that mentions the least and, among those, is the widest."""

    def rank(difference: Difference) -> tuple[int, Probability]:
        parts = len(difference.event) + len(difference.event.get("state", [0])) - 1
        return parts, -abs(difference.predictions[0] - difference.predictions[1])

    return min(filter(None, differences), key=rank, default=None)


def distribution_difference(
    action: Value,
    labels: Sequence[str],
    first: ObservationDistribution,
    second: ObservationDistribution,
    with_reward: bool = True,
) -> Difference | None:
    """The plainest event to which two distributions give different probabilities."""
    if first == second:
        return None

    def on(parts: Sequence[int]) -> Difference | None:
        distributions = [_marginal(distribution, parts) for distribution in (first, second)]
        found = []
        for seen in itertools.chain(*distributions):
            event = _event(labels, dict(zip(parts, seen, strict=True)))
            predictions = tuple(distribution.get(seen, ZERO) for distribution in distributions)
            if event and predictions[0] != predictions[1]:
                found.append(Difference(action, event, predictions))
        return plainest(found)

    parts = [part for part in range(len(labels) + 2) if with_reward or part != _REWARD]
    if single := on([_ENDED]) or plainest(on([part]) for part in parts[1:]):
        return single
    for part in reversed(parts[:]):
        fewer = [other for other in parts if other != part]
        parts = fewer if on(fewer) else parts
    return on(parts)


def _marginal(
    distribution: ObservationDistribution, parts: Sequence[int]
) -> ObservationDistribution:
    result: dict[tuple[Value, ...], Probability] = {}
    for seen, chance in distribution.items():
        key = tuple(seen[part] for part in parts)
        result[key] = result.get(key, ZERO) + chance
    return result


def _event(labels: Sequence[str], seen: Mapping[int, Value]) -> Event | None:
    """The event that these parts of an observation name; None if it would be a negation."""
    state = {labels[part - 2]: item for part, item in seen.items() if part > _REWARD}
    ended = bool(seen.get(_ENDED)) or None in state.values()
    if _ENDED in seen and not ended and not state:
        return None
    event = Event(state=state) if state and not ended else Event()
    if _REWARD in seen:
        event["reward"] = Fraction(seen[_REWARD])
    return event | Event(ended=True) if ended else event
