"""Reading a Gymnasium environment that lists its transitions in a `P` table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import gymnasium

from absel_verify.core.argument_types import TransitionTable
from absel_verify.core.errors import InputError, Place
from absel_verify.formats.importers.environments import (
    can_step,
    declared_factors,
    factors_of,
    layers_of,
    make_environment,
    name_of,
)
from absel_verify.formats.importers.gymnasium.factored import FactoredTable
from absel_verify.formats.importers.gymnasium.flat import flat_model_of
from absel_verify.formats.importers.gymnasium.table import EnvironmentTable, Key, read_table
from absel_verify.formats.importers.gymnasium.trial_runs import (
    START,
    TrialRuns,
    allowed_by,
    spare_copy,
    untrusted_layers,
)
from absel_verify.model.factored_mdp import Model
from absel_verify.model.flat_model import STATE
from absel_verify.model.spec.builder import build_model
from absel_verify.model.spec.located import blaming

__all__ = ["factors_of", "from_gymnasium", "make_environment"]

Masks = Mapping[Key, frozenset[Key]]

_SETTINGS = ("factors", "start", "action_mask", "discount", "horizon")


def running_environment(name: str, constants: Mapping[str, Any]) -> Any:
    """The environment itself, unless `constants` say how to read it as a model."""
    is_model = constants.keys() & _SETTINGS
    return load_gymnasium(name, constants) if is_model else make_environment(name, constants)


def load_gymnasium(name: str, constants: Mapping[str, Any]) -> Model:
    """The `_SETTINGS` are ours, and the rest go to the environment."""
    ours = {k: v for k, v in constants.items() if k in _SETTINGS}
    env = make_environment(name, {k: v for k, v in constants.items() if k not in ours})
    return from_gymnasium(env, **ours)


def from_gymnasium(
    env: gymnasium.Env[Any, Any] | TransitionTable,
    *,
    factors: Mapping[str, int] | Callable[[Any], Mapping[str, int | str]] | None = None,
    start: Mapping[Any, float] | Sequence[float] | int | str | None = None,
    action_mask: bool | None = None,
    **keys: Any,
) -> Model:
    """The model of an environment with a `P` table.

    If a wrapper or the environment's own `step` may differ from `P`, seeded steps are held
    against the table first.

    Args:
        env: The environment, with its wrappers.
        factors: The parts of a state. Give a map from names to sizes, the slowest first, or a
            function from a state to a map from names to values.
        start: The probability of each first state, if there is no `initial_state_distrib`.
        action_mask: Whether only the actions that `info["action_mask"]` allows are available. By
            default that holds wherever there is a mask, except in Taxi.
        **keys: Further keys of the model file, such as `discount` and `abstractions`. A time
            limit is the horizon, and `horizon=None` takes it away.

    Returns:
        The model. Its notes say what was left out.

    Raises:
        InputError: If there is no valid table, or the environment does not follow it.

    Example:
        >>> lake = from_gymnasium(gymnasium.make("FrozenLake-v1"), factors={"y": 4, "x": 4})
        >>> list(lake.components)
        ['y', 'x']
    """
    core: Any = getattr(env, "unwrapped", env)
    place = Place(name_of(env))
    with blaming(place):
        if getattr(core, "P", None) is None or not len(core.P):
            raise InputError("the environment has no P table", "Test it with `audit` instead.")
        if getattr(core, "fickle_passenger", False):
            raise InputError("its P table leaves out the fickle passenger", "Use `audit` instead.")
        table = _as_it_runs(env, start, action_mask, "horizon" in keys)
        limits = [getattr(layer, "_max_episode_steps", None) for layer in layers_of(env)]
        keys = {"name": place.file, "horizon": min(filter(None, limits), default=None), **keys}
        return _model(table, core, factors, keys, place).with_notes(table.notes)


def _model(
    table: EnvironmentTable, core: Any, factors: Any, keys: Mapping[str, Any], place: Place
) -> Model:
    example = next(iter(table.moves))
    found = factors_of(core) if factors is None else declared_factors(factors, example)
    if found is None and isinstance(example, tuple):
        found = [f"x{k}" for k in range(len(example))], tuple
    if found is None and (model := flat_model_of(table, keys, place)):
        return model
    reader = FactoredTable(table, found or ([STATE], lambda state: (state,)))
    model = build_model(**reader.description() | dict(keys))
    return replace(model, notes=(*reader.notes, *reader.rounding.notes, *model.notes))


def _as_it_runs(env: Any, start: Any, asked: bool | None, has_horizon: bool) -> EnvironmentTable:
    """The table, held against whatever might step in another way, and cut down to the masks."""
    core = getattr(env, "unwrapped", env)
    # Taxi's mask only marks the moves that do nothing.
    obeys_masks = type(core).__name__ != "TaxiEnv" if asked is None else asked
    suspects = untrusted_layers(env) if can_step(env) or env is not core else []
    spare = spare_copy(suspects[0] if suspects else core)
    table = read_table(getattr(spare, "unwrapped", spare), start)
    _check_actions(table, *(getattr(layer, "action_space", None) for layer in (env, core)))
    masks: Masks = {}
    if suspects:
        masks = _tried(spare, table, suspects, start is not None, obeys_masks, has_horizon)
    elif can_step(core) and hasattr(core, "action_mask"):
        masks = {state: allowed_by(core.action_mask(state), core) for state in table.moves}
    if asked or (obeys_masks and masks):
        _obey(masks, table)
    return table


def _check_actions(table: EnvironmentTable, space: Any, bare_space: Any) -> None:
    if isinstance(space, gymnasium.spaces.Discrete):
        listed = {action for row in table.moves.values() for action in row}
        if foreign := [action for action in listed if not space.contains(action)]:
            cause = f"P has the action {foreign[0]}, which is not in the action space {space}"
            raise InputError(cause, "Make them agree, or pass env.unwrapped if a wrapper differs.")
        if len(listed) < space.n and space != bare_space:
            added = min({*range(space.start, space.start + space.n)} - listed)
            raise InputError(f"a wrapper adds the action {added}, which P lacks", "Add it to P.")
        if len(listed) < space.n:
            table.notes.append(f"P has only {len(listed)} of the {space.n} actions of the space.")


def _tried(
    env: Any,
    table: EnvironmentTable,
    suspects: Sequence[Any],
    start_is_given: bool,
    obeys: bool,
    has_horizon: bool,
) -> Masks:
    names = [type(layer).__name__ for layer in suspects]
    runs = TrialRuns(env, table, " around ".join(names), obeys)
    try:
        table.notes.append(runs.run(start_is_given))
    except InputError:
        raise
    except Exception as error:  # a user's environment may raise anything
        raised = f"running it raised {type(error).__name__}: {error}"[:200]
        # One that never ran is a table in a class. One that fails on the way has left its table.
        if runs.counts.keys() - {START} or runs.masks or isinstance(env, gymnasium.Wrapper):
            fix = "Check its step, or pass action_mask=True if it refuses masked actions."
            raise InputError(raised, fix) from error
        table.notes.append(f"P was not held against the environment's steps, as {raised}.")
    is_limited = any(hasattr(layer, "_max_episode_steps") for layer in layers_of(env))
    if runs.truncates and not is_limited and not has_horizon:
        raise InputError("it truncates episodes by itself", "Give its limit as the horizon.")
    if runs.masks_vary and obeys:
        raise InputError("the action mask does not follow from the state", "Use `audit` instead.")
    return runs.masks


def _obey(masks: Masks, table: EnvironmentTable) -> None:
    if not masks:
        raise InputError('the environment gives no info["action_mask"]', "Leave out action_mask.")
    for state, allowed in masks.items():
        table.moves[state] = {a: row for a, row in table.moves[state].items() if a in allowed}
    if unseen := {*table.reachable()[0], *table.start} - masks.keys():
        cause = f"no run came to state {min(unseen, key=str)}, so its action mask is not known"
        raise InputError(cause, "Leave the masked actions out of P, and leave out action_mask.")
