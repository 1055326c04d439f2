"""Gymnasium environments as they run: making one, and naming the parts of its observation."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import gymnasium
import numpy as np

from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.model.expressions.numbers import Value

Factors = tuple[Sequence[str], Callable[[Any], Sequence[Value]]]


def make_environment(name: str, arguments: Mapping[str, Any]) -> gymnasium.Env[Any, Any]:
    arguments = {k: float(v) if isinstance(v, Fraction) else v for k, v in arguments.items()}
    try:
        with warnings.catch_warnings(action="ignore"):
            return gymnasium.make(name, **arguments)
    except Exception as error:  # an environment's constructor may raise anything
        known = name in gymnasium.registry
        fix = "Check the --set arguments." if known else near_name(name, gymnasium.registry)
        cause = str(error).partition(" was raised from")[0].rstrip(".")
        raise InputError(f"Gymnasium cannot make it ({cause})", fix, Place(f"gym:{name}")) from None


def can_step(item: Any) -> bool:
    """Whether `item` runs as an environment, and is not only a `P` table."""
    step = getattr(type(getattr(item, "unwrapped", item)), "step", gymnasium.Env.step)
    return step is not gymnasium.Env.step and hasattr(item, "action_space")


def layers_of(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def name_of(env: Any) -> str:
    return getattr(getattr(env, "spec", None), "id", type(getattr(env, "unwrapped", env)).__name__)


def factors_of(env: Any) -> Factors | None:
    """The names of an observation's parts and how to split one, where they are known."""
    core = getattr(env, "unwrapped", env)
    if any(isinstance(layer, gymnasium.ObservationWrapper) for layer in layers_of(env)):
        return None
    kinds = {kind.__name__ for kind in type(core).__mro__}
    if (declared := getattr(core, "factors", None)) is not None:
        return declared_factors(declared, next(iter(getattr(core, "P", None) or [0])))
    if "TaxiEnv" in kinds:
        return ("row", "column", "passenger", "destination"), lambda s: tuple(core.decode(int(s)))
    if kinds & {"FrozenLakeEnv", "CliffWalkingEnv"}:
        width = core.ncol if "FrozenLakeEnv" in kinds else core.shape[1]
        return ("row", "column"), lambda state: divmod(int(state), width)
    if isinstance(space := getattr(core, "observation_space", None), gymnasium.spaces.Tuple):
        return [f"x{k}" for k in range(len(space))], tuple
    return None


def declared_factors(factors: Any, example: Any) -> Factors:
    if callable(factors) and isinstance(parts := factors(example), Mapping):
        return list(parts), lambda state: tuple(map(factors(state).__getitem__, parts))
    if not isinstance(factors, Mapping) or not all(type(n) is int for n in factors.values()):
        fix = "Give sizes such as {row: 4, column: 12}, or a function that returns a dict."
        raise InputError("cannot read the factors", fix)

    def decode(state: Any) -> Sequence[Value]:
        if not isinstance(state, int | np.integer) or not 0 <= state < math.prod(factors.values()):
            raise InputError(f"state {state} does not fit the factors", "Check their sizes.")
        return np.unravel_index(state, tuple(factors.values()))

    return list(factors), decode
