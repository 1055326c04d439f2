"""What the two histories of a witness predict differently."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from fractions import Fraction

from absel_verify.model.expressions.numbers import Number, Value


class Event(Mapping[str, Value]):
    """An event also reads as the mapping that its JSON holds, such as `{"ended": True}`."""

    @abstractmethod
    def _parts(self) -> dict[str, Value]: ...

    def __getitem__(self, key: str) -> Value:
        return self._parts()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts())

    def __len__(self) -> int:
        return len(self._parts())

    def __repr__(self) -> str:
        return repr(self._parts())


class ActionAvailable(Event):
    """The action is available. One history with a probability between 0 and 1 refutes."""

    def _parts(self) -> dict[str, Value]:
        return {"available": True}


class MeanReward(Event):
    """The predictions are expected rewards, and not probabilities."""

    def _parts(self) -> dict[str, Value]:
        return {"mean_reward": True}


class NextObservation(Event):
    """The step leads to the entries in `state`, pays `reward`, and has `ended` the episode.

    Each part that is left out may be anything. A step that ends the episode shows no state.
    """

    def __init__(
        self,
        state: Mapping[str, Value] | None = None,
        reward: Fraction | None = None,
        ended: bool = False,
    ) -> None:
        self.state, self.reward, self.ended = dict(state or {}), reward, ended

    @property
    def size(self) -> int:
        """How many things it mentions."""
        return len(self.state) + (self.reward is not None) + self.ended

    def holds(self, reward: Number, entries: Mapping[str, Value] | None) -> bool:
        """Of a step that pays `reward` and shows `entries`, which are None at the end."""
        if self.reward not in (None, reward):
            return False
        if entries is None:
            return not self.state
        return not self.ended and self.state.items() <= entries.items()

    def _parts(self) -> dict[str, Value]:
        parts: dict[str, Value] = {"state": self.state} if self.state else {}
        if self.reward is not None:
            parts["reward"] = self.reward
        return parts | ({"ended": True} if self.ended else {})
