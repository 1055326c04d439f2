"""What a learner's signatures ask for, and calling it with just that."""

from __future__ import annotations

import functools
import inspect
import operator
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Protocol, SupportsIndex

import numpy as np

from absel_verify.core.errors import InputError
from absel_verify.learners.problem import Array

LOWEST_DISCOUNT = 0.5

_MEANING_OF_FLAG = {
    **dict.fromkeys(("terminated", "is_terminated", "terminal", "is_terminal"), "terminated"),
    **dict.fromkeys(("truncated", "is_truncated"), "truncated"),
    **dict.fromkeys(("done", "is_done"), "done"),
}


class Learner(Protocol):
    """All that a learner needs. There is no base class."""

    def act(self, state: int, /) -> int: ...

    def observe(self, state: int, action: int, reward: float, next_state: int, /) -> None: ...


Factory = Callable[..., Learner]
Observe = Callable[[int, int, float, int], object]


class LearnerFault(InputError):
    """What went wrong in a learner, as a phrase."""


@dataclass(frozen=True)
class Interface:
    """`discount` is the one that the learner claims to use, if it claims any.

    `unfilled` are the parameters that keep their defaults. `unknown_flags` are those among them
    that may be waiting for the end of an episode, which the learner is then never told of.
    """

    terminated: bool = False
    truncated: bool = False
    candidates: bool = False
    discount: float | None = None
    unfilled: tuple[str, ...] = ()
    unknown_flags: tuple[str, ...] = ()


class Observer:
    """A learner's `observe`, with the flags that it names after `next_state`."""

    def __init__(self, learner: Learner) -> None:
        self._observe = learner.observe
        further = list(parameters_of(self._observe).values())[4:]
        self._flags = [one for one in further if one.name in _MEANING_OF_FLAG]
        self.unfilled = [one for one in further if one not in self._flags]
        for one in self.unfilled:
            if one.default is one.empty and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
                raise LearnerFault(
                    f"its observe needs '{one.name}'; after next_state it can get terminated, "
                    "truncated and done, by those names"
                )
        meanings = {_MEANING_OF_FLAG[one.name] for one in self._flags}
        self.terminated = not meanings.isdisjoint(("terminated", "done"))
        self.truncated = "truncated" in meanings
        # In `done, truncated`, the first is an old name for `terminated`.
        self._done_if_truncated = meanings != {"done", "truncated"}

    def given(self, *, terminated: bool = False, truncated: bool = False) -> Observe:
        done = terminated or (truncated and self._done_if_truncated)
        meant = {"terminated": terminated, "truncated": truncated, "done": done}
        flags = {one.name: meant[_MEANING_OF_FLAG[one.name]] for one in self._flags}
        if any(one.kind is one.POSITIONAL_ONLY for one in self._flags):
            return lambda *step: self._observe(*step, *flags.values())
        return functools.partial(self._observe, **flags) if flags else self._observe


def interface_of(factory: Factory) -> Interface:
    """It makes one learner, to look at it."""
    learner = made_by(factory, 2, 2, np.random.default_rng(0))
    observer, parameters = Observer(learner), parameters_of(factory)
    claims = (getattr(learner, name, None) for name in ("discount", "gamma"))
    discounts = (float(one) for one in claims if isinstance(one, Real))
    bound = {"candidates", *getattr(factory, "keywords", ())}
    flags = (one.name for one in observer.unfilled if one.default is False)
    return Interface(
        terminated=observer.terminated,
        truncated=observer.truncated,
        candidates="candidates" in parameters,
        discount=next((one for one in discounts if LOWEST_DISCOUNT <= one <= 1), None),
        unfilled=(
            *(f"{name} of the factory" for name in list(parameters)[3:] if name not in bound),
            *(f"{one.name} of observe" for one in observer.unfilled),
            *(f"{name} of act" for name in list(parameters_of(learner.act))[1:]),
        ),
        unknown_flags=() if observer.terminated else tuple(flags),
    )


def made_by(
    factory: Factory,
    n_states: int,
    n_actions: int,
    rng: np.random.Generator,
    candidates: Sequence[Array] = (),
) -> Learner:
    """Where there are no candidates, a selector's only one is the whole state."""
    if (parameter := parameters_of(factory).get("candidates")) is None:
        learner = factory(n_states, n_actions, rng)
    else:
        labels = [row.copy() for row in candidates] or [np.arange(n_states)]
        if parameter.kind is parameter.POSITIONAL_ONLY:
            learner = factory(n_states, n_actions, rng, labels)
        else:
            learner = factory(n_states, n_actions, rng, candidates=labels)
    for method in ("act", "observe"):
        if not callable(getattr(learner, method, None)):
            kind = type(learner).__name__
            raise LearnerFault(f"the factory gave a {kind}, which has no method {method}")
    return learner


def checked_action(action: SupportsIndex, n_actions: int) -> int:
    try:
        if 0 <= (number := operator.index(action)) < n_actions:
            return int(number)
    except TypeError:
        pass
    raise LearnerFault(
        f"act returned the bad action {reprlib.repr(action)} ({type(action).__name__})",
        f"An action is an integer from 0 to {n_actions - 1}.",
    )


def parameters_of(function: Callable[..., object]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:  # compiled code may have no signature
        return {}
