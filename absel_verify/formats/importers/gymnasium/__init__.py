"""Reading a Gymnasium environment: from its `P` table, or by copying it and trying each action."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import gymnasium
import numpy as np

from absel_verify.core.argument_types import TransitionTable
from absel_verify.core.errors import InputError, Place
from absel_verify.core.factories import find_factory
from absel_verify.formats.importers.environments import (
    Factors,
    Key,
    can_step,
    core_of,
    declared_factors,
    factors_of,
    layers_of,
    make_environment,
    name_of,
    time_limit_of,
)
from absel_verify.formats.importers.gymnasium import cross_checks, trial_runs
from absel_verify.formats.importers.gymnasium.copies import StartAgain, copies_of
from absel_verify.formats.importers.gymnasium.enumerated import enumerated_model
from absel_verify.formats.importers.gymnasium.enumeration import Enumeration
from absel_verify.formats.importers.gymnasium.factored import factored_model
from absel_verify.formats.importers.gymnasium.simulator import Simulator, StateFunction
from absel_verify.formats.importers.gymnasium.table import (
    EnvironmentTable,
    flat_model_of,
    read_table,
)
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.factored_mdp import OBSERVED, Model, keeping
from absel_verify.model.flat_model import STATE
from absel_verify.model.spec.located import blaming

_SETTINGS = ("factors", "start", "action_mask", "discount", "horizon")
_MOST_STATES_TO_CONFIRM = 5_000  # a larger table is only held against seeded runs


def running_environment(name: str, constants: Mapping[str, Value]) -> gymnasium.Env | Model:
    """The environment itself, unless `constants` say how to read it as a model."""
    is_model = constants.keys() & _SETTINGS
    return load_gymnasium(name, constants) if is_model else make_environment(name, constants)


def load_gymnasium(
    name: str, constants: Mapping[str, Value], state: StateFunction | str | None = None
) -> Model:
    """The `_SETTINGS` are ours, and the rest go to the environment."""
    ours = {k: v for k, v in constants.items() if k in _SETTINGS}
    env = make_environment(name, {k: v for k, v in constants.items() if k not in ours})
    return from_gymnasium(env, state=state, **ours)


def from_gymnasium(
    env: gymnasium.Env | TransitionTable,
    *,
    state: StateFunction | str | None = None,
    factors: Mapping[str, int] | Callable[[Key], Mapping[str, int | str]] | None = None,
    start: Mapping[Key, float] | Sequence[float] | int | str | None = None,
    action_mask: bool | None = None,
    **keys: object,
) -> Model:
    """The model of an environment with discrete actions and finitely many states.

    It is the environment's `P` table, if the environment follows one. Otherwise each action is
    tried on a copy of each state. The abstraction `observed` is what the agent sees.

    Args:
        env: The environment, with its wrappers. It is left as it was.
        state: A function from the environment to a dict of components, or its `module:function`.
            By default the state is every attribute that varies.
        factors: The parts of a state of `P`. Give a map from names to sizes, the slowest first, or
            a function from a state to a map from names to values.
        start: The probability of each first state of `P`, in place of the environment's.
        action_mask: Whether only the actions that `info["action_mask"]` allows are available. By
            default that holds wherever there is a mask, except in Taxi.
        **keys: Further keys of the model file, such as `discount` and `abstractions`. A time
            limit is the horizon, and `horizon=None` takes it away.

    Returns:
        The model. It is `estimated` if some draw had to be sampled.

    Raises:
        InputError: If it cannot be copied, has real-valued or too many states, or if `state` is not
            complete.

    Example:
        >>> lake = from_gymnasium(gymnasium.make("FrozenLake-v1"), factors={"y": 4, "x": 4})
        >>> list(lake.components)
        ['y', 'x']
    """
    with blaming(Place(name_of(env))):
        reader = _Reader(env, factors, action_mask, keys)
        if state is not None or not reader.has_table:
            if start is not None:
                raise InputError(
                    "start goes with a P table", "Leave it out; reset gives the start."
                )
            return reader.enumerated(find_factory(state) if isinstance(state, str) else state)
        is_fickle = getattr(reader.core, "fickle_passenger", False)  # Taxi's P leaves it out
        if is_fickle and start is None:
            return reader.enumerated(None)
        if is_fickle:
            raise InputError("its P table leaves out the fickle passenger", "Leave out start.")
        if start is not None or not can_step(env) or not trial_runs.untrusted_layers(env):
            return reader.tabled(start)
        return reader.tabled_or_enumerated()


class _Reader:
    def __init__(
        self, env: Key, factors: object, action_mask: bool | None, keys: Mapping[str, object]
    ) -> None:
        self.env, self.core, self.place = env, core_of(env), Place(name_of(env))
        self.factors, self.action_mask, self.keys = factors, action_mask, keys
        table = getattr(self.core, "P", None)
        self.has_table = isinstance(table, Mapping | list | tuple | np.ndarray) and len(table) > 0

    def tabled_or_enumerated(self) -> Model:
        """A wrapper or a `step` of its own may leave the table. An exact enumeration shows even
        the rarest difference, and seeded runs decide where there is none."""
        model: Model | InputError | None = None
        if len(self.core.P) <= _MOST_STATES_TO_CONFIRM:
            try:
                if not (model := self.enumerated(None)).estimated:
                    return model
            except InputError as error:
                model = error
        try:
            return self.tabled(None)
        except InputError as error:
            if isinstance(model, InputError):
                raise InputError(f"{error.cause}; and {model.cause}", error.fix) from None
            return model or self.enumerated(None)

    def tabled(self, start: object) -> Model:
        table = trial_runs.table_as_it_runs(
            self.env, start, self.action_mask, "horizon" in self.keys
        )
        limits = filter(None, map(time_limit_of, layers_of(self.env)))
        return self._of_table(table, min(limits, default=None))

    def _factors(self, example: Key) -> Factors | None:
        given = self.factors
        return factors_of(self.core) if given is None else declared_factors(given, example)

    def _of_table(self, table: EnvironmentTable, horizon: int | None) -> Model:
        keys = {"name": self.place.file, "horizon": horizon, **self.keys}
        found = self._factors(example := next(iter(table.moves)))
        if found is None and isinstance(example, tuple):
            found = [f"x{k}" for k in range(len(example))], tuple
        model = flat_model_of(table, keys, self.place) if found is None else None
        model = model or factored_model(table, found or ([STATE], lambda state: (state,)), keys)
        if not model.abstractions:
            model = replace(
                model, abstractions={OBSERVED: keeping(found[0] if found else [STATE], OBSERVED)}
            )
        return model.with_notes(table.notes)

    def enumerated(self, state: StateFunction | None) -> Model:
        if isinstance(self.env, gymnasium.vector.VectorEnv) or hasattr(self.env, "num_envs"):
            raise InputError("it is a vector environment", "Give one of the environments in it.")
        if not can_step(self.env):
            raise InputError("it has no P table, and no step with an action_space", "Give it one.")
        with copies_of(self.env) as copies:
            given = self.keys.get("horizon", copies.time_limit)
            simulator = None
            while True:
                try:
                    simulator = simulator or Simulator(
                        copies, state, trial_runs.obeys(self.core, self.action_mask)
                    )
                    found = Enumeration(simulator, given if isinstance(given, int) else None)
                    cross_checks.check_given_state(found)
                    cross_checks.check_against_runs(found)
                    break
                except StartAgain:
                    continue
                except InputError:
                    raise
                except Exception as error:  # a user's environment may raise anything
                    if not simulator or not simulator.learn_from(error):
                        cause = f"running it raised {type(error).__name__}: {error}"[:200]
                        raise InputError(
                            cause, "Check it with gymnasium.utils.env_checker.check_env."
                        ) from error
        if self.action_mask and not simulator.has_masks:
            raise InputError(
                'the environment gives no info["action_mask"]', "Leave out action_mask."
            )
        if self.has_table and state is None and (table := _table_if_followed(found, self.core)):
            return self._of_table(table, found.horizon()[1])
        factors = self._factors(0) if self.has_table and state is None else None
        return enumerated_model(found, factors, self.keys, self.place)


def _table_if_followed(found: Enumeration, core: object) -> EnvironmentTable | None:
    """`P` with the real start and masks, if each observation moves exactly as `P` says."""
    if found.sampled or found.simulator.carried or not found.horizon()[0]:
        return None
    sights, start = list(found.sights), Counter[Key]()
    for outcome, chance in found.start.outcomes.items():
        start[sights[outcome.sight][1]] += float(chance)  # type: ignore[assignment]
    try:
        table = read_table(core, start)
    except InputError:
        return None
    offers: dict[Key, list[Key]] = {}
    names = list(found.simulator.actions)
    for node, seen in sights:
        offered = [names[action] for action in node.moves]
        if offered and offers.setdefault(seen, offered) != offered:
            return None
        for name, moves in zip(offered, node.moves.values(), strict=True):
            real = [
                (p, sights[one.sight][1], one.reward, bool(one.end))
                for one, p in moves[0].outcomes.items()
            ]
            if not _are_alike(real, table.moves.get(seen, {}).get(name, ())):
                return None
    for seen, offered in offers.items():
        table.moves[seen] = {
            name: row for name, row in table.moves[seen].items() if name in offered
        }
    return table


def _are_alike(*rows: Iterable[tuple[Value, Key, Value, bool]]) -> bool:
    first, second = shares = Counter[Hashable](), Counter[Hashable]()
    for share, row in zip(shares, rows, strict=True):
        for chance, entered, reward, ended in row:
            share[entered, np.float32(reward), ended] += float(chance)  # type: ignore[assignment]
    return first.keys() == second.keys() and all(
        math.isclose(first[k], second[k], rel_tol=1e-7) for k in first
    )
