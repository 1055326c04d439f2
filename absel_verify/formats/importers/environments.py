"""Gymnasium environments as they run: making one, and naming the parts of its observation."""

from __future__ import annotations

import contextlib
import importlib
import io
import math
import warnings
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, Protocol, SupportsFloat, TypeVar

import gymnasium
import numpy as np

from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.formats.importers import require
from absel_verify.model.expressions.numbers import Value

T = TypeVar("T")
Key = Any  # a state, an observation or an action, as the environment has it
Factors = tuple[Sequence[str], Callable[[Key], Sequence[Value]]]

USE_ANOTHER_COMMAND = "`audit` tests it as it runs, and `cost --agent` prices what an agent sees."

_ONLY_WATCHING = frozenset(
    {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"}
    | {"RenderCollection", "RecordVideo", "HumanRendering"}
)
# The package that registers the ids which begin so.
_PACKAGES = {
    "minigrid": ("MiniGrid-", "BabyAI-"),
    "ale_py": ("ALE/",),
    "gymnasium_robotics": ("Fetch", "PointMaze", "AntMaze", "Adroit"),
    "popgym": ("popgym-",),
}


class Environment(Protocol):
    """A Gymnasium environment, or anything else that runs like one."""

    def reset(self, *, seed: int | None = None) -> tuple[Key, object]: ...

    def step(self, action: Key) -> tuple[Key, SupportsFloat, bool, bool, object]: ...


def make_environment(name: str, arguments: Mapping[str, object]) -> gymnasium.Env:
    arguments = {k: float(v) if isinstance(v, Fraction) else v for k, v in arguments.items()}
    for package, beginnings in _PACKAGES.items():
        if name.startswith(beginnings) and name not in gymnasium.registry:
            require(package, package.replace("_", "-"), Place(f"gym:{name}"))
            with contextlib.redirect_stdout(io.StringIO()):  # pygame greets its importer
                importlib.import_module(package)
    try:
        with warnings.catch_warnings(action="ignore"):
            return gymnasium.make(name, **arguments)  # type: ignore[arg-type]
    except Exception as error:  # an environment's constructor may raise anything
        known = name in gymnasium.registry
        fix = "Check the --set arguments." if known else near_name(name, gymnasium.registry)
        cause = str(error).partition(" was raised from")[0].rstrip(".")
        raise InputError(f"Gymnasium cannot make it ({cause})", fix, Place(f"gym:{name}")) from None


def core_of(env: object) -> Any:
    """The environment inside its wrappers, whose attributes are the user's own."""
    return getattr(env, "unwrapped", env)


def can_step(item: object) -> bool:
    """Whether `item` runs as an environment, and is not only a `P` table."""
    step = getattr(type(core_of(item)), "step", gymnasium.Env.step)
    return step is not gymnasium.Env.step and hasattr(item, "action_space")


def layers_of(env: T) -> Iterator[T]:
    """The wrappers from the outside in, and then the environment itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env  # type: ignore[assignment]
    yield env


def is_gymnasiums(kind: type, names: Container[str]) -> bool:
    return kind.__module__.startswith("gymnasium.") and kind.__name__ in names


def is_patched(layer: object) -> bool:
    return not {"step", "reset"}.isdisjoint(getattr(layer, "__dict__", ()))


def only_watches(layer: object) -> bool:
    """Whether it is a wrapper that changes nothing, or only limits the steps."""
    return is_gymnasiums(type(layer), _ONLY_WATCHING) and not is_patched(layer)


def time_limit_of(layer: object) -> int | None:
    return layer._max_episode_steps if isinstance(layer, gymnasium.wrappers.TimeLimit) else None


def name_of(env: object) -> str:
    return getattr(getattr(env, "spec", None), "id", type(core_of(env)).__name__)


def factors_of(env: object) -> Factors | None:
    """The names of an observation's parts and how to split one, where they are known."""
    core = core_of(env)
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


def declared_factors(factors: object, example: Key) -> Factors:
    if callable(factors) and isinstance(parts := factors(example), Mapping):
        return list(parts), lambda state: tuple(map(factors(state).__getitem__, parts))
    if not isinstance(factors, Mapping) or not all(type(n) is int for n in factors.values()):
        fix = "Give sizes such as {row: 4, column: 12}, or a function that returns a dict."
        raise InputError("cannot read the factors", fix)

    def decode(state: Key) -> Sequence[Value]:
        if not isinstance(state, int | np.integer) or not 0 <= state < math.prod(factors.values()):
            raise InputError(f"state {state} does not fit the factors", "Check their sizes.")
        return np.unravel_index(state, tuple(factors.values()))

    return list(factors), decode
