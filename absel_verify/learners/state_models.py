"""State models: functions from the history so far to a state."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from absel_verify.core.errors import InputError

# Observation, action, reward, observation, ...: the newest observation comes last.
History = Sequence[Any]


@dataclass(frozen=True)
class StateModel:
    """Get one from `of_observation`, `last_observations` or `of_history`."""

    name: str
    function: Callable[[History], Hashable]
    window: int | None  # how many observations it reads; None for all
    states: tuple[Hashable, ...] | None = None
    reads_actions: bool = False  # and rewards

    def __post_init__(self) -> None:
        if self.window is not None and self.window < 1:
            raise InputError(f"the window of {self.name} is {self.window}", "Use 1 or more.")
        if self.states is not None and not self.states:
            raise InputError(f"{self.name} has no states", "List the states that it can give.")

    def state_after(self, history: History) -> Hashable:
        return self.function(history[2 - 3 * self.window :] if self.window else history)


def of_observation(
    view: Callable[[int], Hashable] | Sequence[Hashable],
    *,
    states: Iterable[Hashable] | None = None,
    name: str = "observation",
) -> StateModel:
    """What `view`, a function or a list, makes of the newest observation: a subset, say.

    Args:
        view: The state for each observation.
        states: The states that it can give.
        name: Its name in reports.

    Returns:
        The state model.

    Raises:
        InputError: If `states` is empty.

    Example:
        >>> of_observation(["low", "low", "high"]).state_after([2])
        'high'
    """
    show = view if callable(view) else list(view).__getitem__
    if states is None and not callable(view):
        states = view
    return StateModel(name, lambda history: show(history[-1]), 1, _listed(states))


def last_observations(
    count: int,
    *,
    of: StateModel | None = None,
    states: Iterable[Hashable] | None = None,
    name: str | None = None,
) -> StateModel:
    """The tuple of the last `count` observations, or of what the model `of` makes of each.

    With 0 it is blind. Before there are enough, the first observation stands for the rest.

    Args:
        count: How many observations it keeps.
        of: A model from `of_observation`.
        states: The states that it can give.
        name: Its name in reports.

    Returns:
        The state model.

    Raises:
        InputError: If `count` is negative, or `of` reads the past.

    Example:
        >>> last_observations(2).state_after([5, 0, 0.0, 7])
        (5, 7)
    """
    if count < 0:
        raise InputError(f"the count of observations is {count}", "Use 0 or more.")
    if of is not None and of.window != 1:
        raise InputError(f"{of.name} reads the past already", "Give a model from of_observation.")
    if count == 0:
        return StateModel(name or "blind", lambda history: (), 1, ((),))

    def latest(history: History) -> Hashable:
        seen = [one if of is None else of.function((one,)) for one in history[::3]]
        return (*seen[:1] * (count - len(seen)), *seen)

    title = f"last {count}" + (f" of {of.name}" if of else "")
    return StateModel(name or title, latest, count, _listed(states))


def of_history(
    function: Callable[[History], Hashable],
    *,
    window: int | None = None,
    states: Iterable[Hashable] | None = None,
    name: str | None = None,
) -> StateModel:
    """Any function of `(observation, action, reward, ..., observation)`.

    With a `window` it gets at most that many observations, and long runs are compiled. Without
    one it gets the whole history, needs its `states`, and runs at the speed of Python.

    Args:
        function: Gives the state for a history.
        window: How many observations it reads.
        states: The states that it can give.
        name: Its name in reports.

    Returns:
        The state model.

    Raises:
        InputError: If `window` is below 1, or `states` is empty.

    Example:
        >>> of_history(len, window=2).state_after([5, 0, 0.0, 7])
        4
    """
    title = name or str(getattr(function, "__name__", "history"))
    return StateModel(title, function, window, _listed(states), reads_actions=True)


class RecentHistory:
    """As much of the history as some models need."""

    def __init__(self, models: Sequence[StateModel]) -> None:
        windows = [model.window for model in models]
        self.window = None if None in windows else max(filter(None, windows))
        self._keeps_actions = any(model.reads_actions for model in models)

    def extended(self, history: History, action: int, reward: float, observation: int) -> History:
        if self.window is None:
            # One growing list, since a copy at each step would take quadratic time.
            whole = history if isinstance(history, list) else list(history)
            whole += action, reward, observation
            return whole
        step = (action, reward) if self._keeps_actions else (None, None)
        return (*history, *step, observation)[2 - 3 * self.window :]


def _listed(states: Iterable[Hashable] | None) -> tuple[Hashable, ...] | None:
    return None if states is None else tuple(dict.fromkeys(states))
