"""What a learner's signatures ask for, and calling it with just that."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from absel_verify.learners.checks.harness.isolation import LearnerFault
from absel_verify.learners.problem import Array
from absel_verify.learners.tabular import require

# A user's function or object, which may be anything.
Factory = Callable[..., Any]
Observe = Callable[[int, int, float, int, bool, bool], object]

_FLAGS = ("terminated", "truncated")
_DISCOUNT_NAMES = ("discount", "gamma")
_LOWEST_DISCOUNT = 0.5


@dataclass(frozen=True)
class Interface:
    """`discount` is the one that the learner claims to use, if it claims any."""

    terminated: bool = False
    truncated: bool = False
    candidates: bool = False
    discount: float | None = None


OF_A_TRAINER = Interface(terminated=True, truncated=True)


def interface_of(factory: Factory) -> Interface:
    """It makes one learner, to look at it."""
    learner = made_by(factory, 2, 2, np.random.default_rng(0))
    names = _parameters(learner.observe)
    claims = (getattr(learner, name, None) for name in _DISCOUNT_NAMES)
    discounts = (float(one) for one in claims if isinstance(one, Real))
    return Interface(
        terminated="terminated" in names,
        truncated="truncated" in names,
        candidates="candidates" in _parameters(factory),
        discount=next((one for one in discounts if _LOWEST_DISCOUNT <= one <= 1), None),
    )


def claimed_discount(given: float | None) -> float | None:
    holds = given is None or _LOWEST_DISCOUNT <= given <= 1
    require(holds, "discount", given, f"the learner's own, from {_LOWEST_DISCOUNT} to 1")
    return given


def made_by(
    factory: Factory,
    n_states: int,
    n_actions: int,
    rng: np.random.Generator,
    candidates: Sequence[Array] = (),
) -> Any:
    """Where there are no candidates, a selector's only one is the whole state."""
    if (parameter := _parameters(factory).get("candidates")) is None:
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


def observer_of(learner: Any) -> Observe:
    """`learner.observe` as a function of all six arguments."""
    observe, parameters = learner.observe, _parameters(learner.observe)
    for name, parameter in list(parameters.items())[4:]:
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if name not in _FLAGS and parameter.default is parameter.empty and not is_variadic:
            raise LearnerFault(
                f"its observe needs '{name}'; after next_state it can get terminated and "
                "truncated, by those names"
            )
    named = [name for name in parameters if name in _FLAGS]
    if not named:
        return lambda state, action, reward, following, *_: observe(
            state, action, reward, following
        )
    by_position = parameters[named[0]].kind is inspect.Parameter.POSITIONAL_ONLY
    wanted = [(name, _FLAGS.index(name)) for name in named]

    def call(state: int, action: int, reward: float, following: int, *flags: bool) -> object:
        given = {name: flags[position] for name, position in wanted}
        if by_position:
            return observe(state, action, reward, following, *given.values())
        return observe(state, action, reward, following, **given)

    return call


class Endless:
    """A learner of episodes, for a world in which none ends."""

    def __init__(self, learner: Any) -> None:
        self._learner, self._observe = learner, observer_of(learner)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._learner, name)

    def observe(self, state: int, action: int, reward: float, next_state: int) -> None:
        self._observe(state, action, reward, next_state, False, False)


def _parameters(function: Factory) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:  # compiled code may have no signature
        return {}
