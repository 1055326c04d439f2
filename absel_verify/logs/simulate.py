"""Logs from a model or an environment, under a uniformly random policy or the user's."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from absel_verify.core.argument_types import ModelLike
from absel_verify.core.defaults import ROLES
from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike
from absel_verify.core.progress import announce
from absel_verify.core.results import listed
from absel_verify.formats.importers.environments import name_of
from absel_verify.formats.importers.sensor_names import Names, given_names
from absel_verify.formats.sources import simulator_of
from absel_verify.logs.data.columns import Array, Column, words_column
from absel_verify.logs.data.log import Log, log_of
from absel_verify.logs.data.table import frame_table
from absel_verify.logs.rollouts import (
    Act,
    Environment,
    PolicyLike,
    chance_of_random_action,
    load_policy,
    logging_policy,
    run_environment,
)
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.factored_mdp import Model, State
from absel_verify.simulation.agents import Agent, AgentLike

if TYPE_CHECKING:
    from absel_verify.simulation.compiled import Rollout

MAX_STEPS = 200_000_000

Columns = dict[str, Column]


def simulate(
    source: ModelLike,
    steps: int,
    *,
    seed: int = 0,
    constants: Mapping[str, object] | None = None,
    instance: PathLike | None = None,
    policy: PolicyLike | None = None,
    action_noise: float = 0.0,
    agent: AgentLike | None = None,
    vecnormalize: PathLike | None = None,
    names: Names | None = None,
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
        action_noise: From 0 to 1. The policy's real actions get Gaussian noise of this size, in
            units of half their range. Other actions are replaced by a random one with this chance,
            and with a tenth of it in every other episode.
        agent: A trained agent, as `cost` takes it, in place of `policy`.
        vecnormalize: The file of the `VecNormalize` that the agent was trained with.
        names: Names for the features, in order: a list, text with commas, or a file.

    Returns:
        The columns `episode` and `step`, the features, then `action`, `reward`, `terminated` and
        `truncated`.

    Raises:
        InputError: The source cannot be run, or the policy fails or chooses no valid action.

    Example:
        >>> list(simulate("inventory", 100, seed=1).columns)[:6]
        ['episode', 'step', 'stock', 'season', 'weekday', 'action']
    """
    if not 0 <= action_noise <= 1:
        raise InputError(f"the action noise is {action_noise}", "Give a number from 0 to 1.")
    simulator = simulator_of(source, constants, instance)
    playing = logging_policy(simulator, policy, agent, vecnormalize)
    features, rest = _sample(simulator, steps, seed, playing, action_noise)
    features = renamed(features, names)
    titles = {name: name for name in features}
    for name in features.keys() & ROLES:
        while titles[name] in features:
            titles[name] = f"state_{titles[name]}"
    first = {role: rest.pop(role) for role in ("episode", "step")}
    columns = first | {titles[name]: column for name, column in features.items()} | rest
    # Narrow integers would overflow in a user's arithmetic.
    wide = {k: np.int64 for k, column in columns.items() if column.dtype.kind == "i"}
    return pd.DataFrame(columns, copy=False).astype(wide)


def renamed(features: Mapping[str, Column], names: Names | None) -> Columns:
    new = features if names is None else given_names(names, len(features))
    return dict(zip(new, features.values(), strict=True))


def simulated_log(
    simulator: Model | Environment,
    steps: int,
    seed: int,
    policy: PolicyLike | Agent | None,
    noise: float,
    ignore: Sequence[str],
    names: Names | None = None,
) -> Log:
    features, rest = _sample(simulator, steps, seed, policy, noise)
    features = renamed(features, names)
    # No feature can be named like these, so a component may be called `step`.
    columns = {role: f"`{role}`" for role in rest}
    frame = pd.DataFrame(features | {columns[role]: rest[role] for role in rest}, copy=False)
    name = simulator.name if isinstance(simulator, Model) else name_of(simulator)
    log = log_of(frame_table(frame, name, ignore), columns, literal=True)
    return replace(log, actions={k.replace("`", ""): one for k, one in log.actions.items()})


def _sample(
    simulator: Model | Environment,
    steps: int,
    seed: int,
    policy: PolicyLike | Agent | None,
    noise: float,
) -> tuple[Columns, Columns]:
    """The features, and the other columns of a log."""
    if not isinstance(steps, int | np.integer) or not 1 <= steps <= MAX_STEPS:
        raise InputError(f"steps is {steps}", f"Give a whole number from 1 to {MAX_STEPS:,}.")
    rng = np.random.default_rng(seed)
    act = None if policy is None else load_policy(policy, rng.spawn(1)[0])
    if isinstance(simulator, Model):
        features, rest = _sample_model(simulator, steps, rng, act, noise)
    else:
        features, rest = run_environment(simulator, steps, rng, act, noise)
    begins = rest["step"] == 0
    rest["truncated"] = np.append(begins[1:], True) & ~rest["terminated"]
    return features, {"episode": np.cumsum(begins) - 1, **rest}


def _played(model: Model, steps: int, rng: np.random.Generator, act: Act, noise: float) -> Rollout:
    """A function may draw and remember, so it is run in Python, one step at a time."""
    from absel_verify.simulation.compiled import Coded, Rollout
    from absel_verify.simulation.sampler import Sampler

    sampler = Sampler(model)

    def choose(episode: int, state: State) -> Value:
        chosen, available = (
            act(dict(zip(model.components, state, strict=True)), 0),
            sampler.available_actions(state),
        )
        if np.asarray(chosen).ndim or chosen not in available:
            shown = ", ".join(f"{k} = {v}" for k, v in zip(model.components, state, strict=True))
            fix = f"The available actions are {listed([*map(str, available)], 12)}."
            raise InputError(f"the policy chose {chosen!r} when {shown}", fix, Place(model.name))
        if noise and rng.random() < chance_of_random_action(noise, episode):
            return available[rng.integers(len(available))]
        return available[available.index(chosen)]

    episodes = (
        enumerate(sampler.episode(partial(choose, k), rng.random)) for k in itertools.count()
    )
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
    model: Model, steps: int, rng: np.random.Generator, act: Act | None, noise: float
) -> tuple[Columns, Columns]:
    from absel_verify.simulation.compiled import run_model

    run = _played(model, steps, rng, act, noise) if act else run_model(model, steps, rng)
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
