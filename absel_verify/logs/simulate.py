"""Logs from a model or an environment, under a uniformly random policy or the user's."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from absel_verify.core.argument_types import ModelLike
from absel_verify.core.defaults import ROLES
from absel_verify.core.errors import InputError, Place
from absel_verify.core.factories import find_factory
from absel_verify.core.files import PathLike
from absel_verify.core.progress import announce
from absel_verify.core.results import listed
from absel_verify.formats.sources import simulator_of
from absel_verify.logs.data.columns import Array, Column, words_column
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.factored_mdp import Model, State

if TYPE_CHECKING:
    import gymnasium

    from absel_verify.simulation.compiled import Rollout

MAX_STEPS = 200_000_000

LoggingPolicy: TypeAlias = Callable[[Any, np.random.Generator], object] | str
"""`function(observation, rng)`, which gives the action, or its name as module:function."""

Columns = dict[str, Column]


def simulate(
    source: ModelLike,
    steps: int,
    *,
    seed: int = 0,
    constants: Mapping[str, Any] | None = None,
    instance: PathLike | None = None,
    policy: LoggingPolicy | None = None,
) -> pd.DataFrame:
    """A log of a model or an environment, with one row a step.

    The horizon, a time limit and the end of the log truncate an episode. A component named like
    another column, such as `step`, is logged as `state_step`.

    Args:
        source: Anything that `load` takes, or a Gymnasium environment without a `P` table.
        steps: How many rows.
        seed: The seed of everything random.
        constants: Constants of a model file, or arguments of an environment or a factory.
        instance: The instance of an RDDL domain file.
        policy: `function(observation, rng)`, or its name as "module:function". A model's
            observation is a dict of its components. Without a policy, each action is drawn
            uniformly from the available ones.

    Returns:
        The columns `episode` and `step`, the features, then `action`, `reward`, `terminated` and
        `truncated`.

    Raises:
        InputError: The source cannot be run, or the policy fails or chooses no valid action.

    Example:
        >>> list(simulate("inventory", 100, seed=1).columns)[:6]
        ['episode', 'step', 'stock', 'season', 'weekday', 'action']
    """
    features, rest = sample(simulator_of(source, constants, instance), steps, seed, policy)
    names = {name: name for name in features}
    for name in features.keys() & ROLES:
        while names[name] in features:
            names[name] = f"state_{names[name]}"
    first = {role: rest.pop(role) for role in ("episode", "step")}
    columns = first | {names[name]: column for name, column in features.items()} | rest
    # Narrow integers would overflow in a user's arithmetic.
    wide = {k: np.int64 for k, column in columns.items() if column.dtype.kind == "i"}
    return pd.DataFrame(columns, copy=False).astype(wide)


def policy_name(policy: LoggingPolicy) -> str:
    return policy if isinstance(policy, str) else getattr(policy, "__name__", "a function")


def sample(
    simulator: Model | gymnasium.Env[Any, Any],
    steps: int,
    seed: int,
    policy: LoggingPolicy | None = None,
) -> tuple[Columns, Columns]:
    """The features, and the other columns of a log."""
    if not isinstance(steps, int | np.integer) or not 1 <= steps <= MAX_STEPS:
        raise InputError(f"steps is {steps}", f"Give a whole number from 1 to {MAX_STEPS:,}.")
    rng = np.random.default_rng(seed)
    act = None if policy is None else _acting(policy, rng.spawn(1)[0])
    if isinstance(simulator, Model):
        features, rest = _sample_model(simulator, steps, rng, act)
    else:
        from absel_verify.logs.gymnasium_rollouts import run_environment

        features, rest = run_environment(simulator, steps, rng, act)
    begins = rest["step"] == 0
    rest["truncated"] = np.append(begins[1:], True) & ~rest["terminated"]
    return features, {"episode": np.cumsum(begins) - 1, **rest}


def _acting(policy: LoggingPolicy, rng: np.random.Generator) -> Callable[[Any], Any]:
    function = find_factory(policy) if isinstance(policy, str) else policy

    def act(observation: object) -> object:
        try:
            return function(observation, rng)
        except Exception as error:  # a user's function may raise anything
            fix = "It is called as function(observation, rng), and returns the action."
            cause = f"the policy raised {type(error).__name__}: {error}"
            raise InputError(cause, fix, Place(policy_name(policy))) from error

    return act


def _played(
    model: Model, steps: int, rng: np.random.Generator, act: Callable[[Any], Any]
) -> Rollout:
    """A function may draw and remember, so it is run in Python, one step at a time."""
    from absel_verify.simulation.compiled import Coded, Rollout
    from absel_verify.simulation.sampler import Sampler

    sampler = Sampler(model)

    def choose(state: State) -> Value:
        chosen, available = (
            act(dict(zip(model.components, state, strict=True))),
            sampler.available_actions(state),
        )
        if np.ndim(chosen) or chosen not in available:
            shown = ", ".join(f"{k} = {v}" for k, v in zip(model.components, state, strict=True))
            fix = f"The available actions are {listed([*map(str, available)], 12)}."
            raise InputError(f"the policy chose {chosen!r} when {shown}", fix, Place(model.name))
        return available[available.index(chosen)]

    episodes = (enumerate(sampler.episode(choose, rng.random)) for _ in itertools.count())
    rows: list[tuple[object, ...]] = []
    for time, (state, action, outcome) in itertools.islice(
        itertools.chain.from_iterable(episodes), steps
    ):
        if len(rows) % 1000 == 0:
            announce(f"step {len(rows):,} of {steps:,}")
        rows.append((time, outcome.ended, action, outcome.reward, *state))
    times, ended, *columns = zip(*rows, strict=True)
    coded = (pd.factorize(np.array(column, object)) for column in columns)
    actions, rewards, *parts = (Coded(codes, values.tolist()) for codes, values in coded)
    return Rollout(
        state=dict(zip(model.components, parts, strict=True)),
        action=actions,
        reward_terms=[rewards],
        ended=np.array(ended),
        step=np.array(times),
    )


def _sample_model(
    model: Model, steps: int, rng: np.random.Generator, act: Callable[[Any], Any] | None
) -> tuple[Columns, Columns]:
    from absel_verify.simulation.compiled import run_model

    run = _played(model, steps, rng, act) if act else run_model(model, steps, rng)
    reward = _summed(run.reward_terms, steps)
    if model.reward_noise:
        reward += rng.normal(0, float(model.reward_noise), steps)
    rest = {"step": run.step, "action": _column(*run.action), "reward": reward}
    features = {name: _column(*coded) for name, coded in run.state.items()}
    return features, rest | {"terminated": run.ended}


def _column(codes: Array, values: Sequence[Value]) -> Column:
    if all(type(value) is int and abs(value) < 2**63 for value in values):
        return np.array(values)[codes]
    return words_column(codes, [str(value) for value in values])


def _summed(terms: Sequence[tuple[Array, Sequence[Value]]], steps: int) -> Array:
    """The sum in exact numbers, so that equal rewards are equal floats whatever their terms."""
    codes, totals = np.zeros(steps, np.int64), [0]
    for term, values in terms:
        inverse, pairs = pd.factorize(codes * len(values) + term)
        sums = [totals[pair // len(values)] + values[pair % len(values)] for pair in pairs]
        position = {total: k for k, total in enumerate(dict.fromkeys(sums))}
        codes, totals = np.array([position[total] for total in sums])[inverse], list(position)
    try:
        return np.array([float(total) for total in totals])[codes]
    except OverflowError:
        raise InputError("a reward is too large for a log", "Scale the rewards down.") from None
