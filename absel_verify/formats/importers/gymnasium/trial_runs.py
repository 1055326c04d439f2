"""Holding a `P` table against seeded steps of the environment as it was given.

A wrapper, or a subclass with its own `step`, can change the process and leave `P` as it was.
"""

from __future__ import annotations

import contextlib
import copy
import math
import random
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

import gymnasium
import numpy as np

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError
from absel_verify.formats.importers.environments import (
    USE_ANOTHER_COMMAND,
    Environment,
    Key,
    can_step,
    core_of,
    is_gymnasiums,
    is_patched,
    layers_of,
    only_watches,
    time_limit_of,
)
from absel_verify.formats.importers.gymnasium.table import EnvironmentTable, read_table

T = TypeVar("T")
Masks = Mapping[Key, frozenset[Key]]

_STEPS, _RESETS, _LONGEST_EPISODE = 20_000, 1_000, 2_000
_MOST_PLANNING = 500_000  # table entries looked at, on the way to untried actions
_FALSE_ALARM = 1e-9
_MOST_ROWS = _STEPS + 2  # each is a test, and so is their product
_REWARD_TOLERANCE = 1e-6  # relative: a reward may pass through a 32-bit float

# These remember earlier steps, however seldom it shows.
_WITH_MEMORY = frozenset({"StickyAction", "DelayObservation", "RepeatAction"})
_STEPPING_BY_P = frozenset({"TaxiEnv", "FrozenLakeEnv", "CliffWalkingEnv"})
START = ("start",)
_BARE = f"To judge the bare table, pass env.unwrapped. {USE_ANOTHER_COMMAND}"


def _is_trusted(layer: object) -> bool:
    """Whether its `step` and `reset` are Gymnasium's own, and follow `P` or pass things on."""
    if is_patched(layer):
        return False
    kinds = type(layer).__mro__
    owners = [next((k for k in kinds if name in vars(k)), object) for name in ("step", "reset")]
    follows_p = all(is_gymnasiums(owner, _STEPPING_BY_P) for owner in owners)
    return follows_p or only_watches(layer)


def untrusted_layers(env: object) -> list[object]:
    return [layer for layer in layers_of(env) if not _is_trusted(layer)]


def refuse_memory(env: object) -> None:
    for layer in layers_of(env):
        if any(is_gymnasiums(kind, _WITH_MEMORY) for kind in type(layer).__mro__):
            cause = f"{type(layer).__name__} makes it depend on earlier steps, which P leaves out"
            raise InputError(cause, _BARE)


def spare_copy(env: T) -> T:
    """A copy to run, so that the user's episode and generator stay as they are, if there is one."""
    core = core_of(env)
    # EzPickle copies by calling the constructor again, which loses what was changed since; and
    # a function that was put in place of a method would go on acting on the original.
    if not isinstance(core, gymnasium.utils.EzPickle) and not any(map(is_patched, layers_of(env))):
        with contextlib.suppress(Exception):  # a user's environment may hold anything
            return copy.deepcopy(env, {id(core.P): core.P})
    return env


class TrialRuns:
    """Runs that make for the actions not yet tried. `masks` holds the action masks they saw."""

    def __init__(
        self, env: Environment, table: EnvironmentTable, culprit: str, obeys_masks: bool
    ) -> None:
        self.env, self.table, self.culprit, self.obeys_masks = env, table, culprit, obeys_masks
        self.masks: dict[Key, frozenset[Key]] = {}
        self.masks_vary = self.truncates = False
        self.counts: dict[tuple[Key, ...], Counter[Hashable]] = defaultdict(Counter)
        self._rng, self._planning_left = random.Random(0), _MOST_PLANNING
        self._route: dict[Key, Key] = {}

    def run(self, start_is_given: bool) -> str:
        """Raises `InputError` if the steps contradict the table, and else returns a note."""
        self.env.reset(seed=0)
        for _ in range(0 if start_is_given else _RESETS):
            self.counts[START][self._reset(start_is_given)] += 1
        state, length = self._reset(start_is_given), 0
        for _ in range(_STEPS):
            checkpoint()
            action = self._choice(state)
            observation, reward, ended, cut, info = self.env.step(action)
            state = self._entered(state, action, observation, float(reward), bool(ended))
            self.truncates |= bool(cut and not ended)
            if ended or cut or (length := length + 1) == _LONGEST_EPISODE:
                state, length = self._reset(start_is_given), 0
            else:
                self._arrive(state, info)
        self._check_frequencies()
        return (
            f"P agreed with {_STEPS:,} steps of {self.culprit}, which tried "
            f"{len(self.counts.keys() - {START}):,} state-action pairs. "
            "A rarer difference would go unseen."
        )

    def _differs(self, how: str) -> InputError:
        is_wrapped = isinstance(self.env, gymnasium.Wrapper)
        fix = _BARE if is_wrapped else "Correct P, or let `audit` test the environment as it runs."
        if self.masks and not self.obeys_masks:
            fix += " If P holds only where the mask allows, pass action_mask=True."
        return InputError(f"{self.culprit} does not follow P: {how}", fix)

    def _reset(self, start_is_given: bool) -> Key:
        observation, info = self.env.reset()
        state, states = _key(observation), self.table.moves if start_is_given else self.table.start
        if state not in states:
            raise self._differs(f"it starts with {_shown(observation)}, which is no start of P")
        self._arrive(state, info)
        return state

    def _arrive(self, state: Key, info: object) -> None:
        if isinstance(info, Mapping) and info.get("action_mask") is not None:
            allowed = allowed_by(info["action_mask"], self.env)
            self.masks_vary |= self.masks.setdefault(state, allowed) != allowed
        if not self._actions(state):
            raise InputError(f"P has no moves for state {state}", "Add them.")

    def _actions(self, state: Key) -> list[Key]:
        mask = self.masks.get(state) if self.obeys_masks else None
        return [a for a in self.table.moves.get(state, ()) if mask is None or a in mask]

    def _entered(self, state: Key, action: Key, observation: Key, paid: float, ended: bool) -> Key:
        entered = _key(observation)
        for entry in self.table.moves[state][action]:
            alike = math.isclose(paid, entry.reward, rel_tol=_REWARD_TOLERANCE)
            if alike and (entry.state, entry.ended) == (entered, ended):
                self.counts[state, action][entry[1:]] += 1
                return entry.state
        raise self._differs(
            f"action {action} in state {state} gave {_shown(observation)} with reward {paid:g}"
            f"{' and the end' * ended}, which P rules out"
        )

    def _untried(self, state: Key) -> list[Key]:
        return [action for action in self._actions(state) if (state, action) not in self.counts]

    def _choice(self, state: Key) -> Key:
        if untried := self._untried(state):
            self._route = {}
            return self._rng.choice(untried)
        if state not in self._route and self._planning_left > 0:
            self._route = self._route_from(state)
        actions, planned = self._actions(state), self._route.pop(state, None)
        return planned if planned in actions else self._rng.choice(actions)

    def _route_from(self, first: Key) -> dict[Key, Key]:
        """The actions on a shortest way to a state with an untried action, if there is one."""
        came_from: dict[Key, tuple[Key, Key] | None] = {first: None}
        pending, route = deque([first]), {}
        while pending:
            if self._untried(state := pending.popleft()):
                while step := came_from[state]:
                    state, route[step[0]] = step
                break
            for action in self._actions(state):
                entries = self.table.moves[state][action]
                self._planning_left -= len(entries)
                for entry in entries:
                    if not entry.ended and entry.state not in came_from:
                        came_from[entry.state] = state, action
                        pending.append(entry.state)
        return route

    def _check_frequencies(self) -> None:
        chances: dict[tuple[Key, ...], dict[Hashable, float]] = {START: self.table.start}
        for state, action in self.counts.keys() - {START}:
            row = chances[state, action] = defaultdict(float)
            for entry in self.table.moves[state][action]:
                row[entry[1:]] += entry.chance
        if worst := most_unlikely(self.counts, chances):
            what = (
                "starts" if worst is START else f"outcomes of action {worst[1]} in state {worst[0]}"
            )
            raise self._differs(f"its {what} have other frequencies")


def most_unlikely(
    counts: Mapping[T, Counter[Hashable]], chances: Mapping[T, Mapping[Hashable, float]]
) -> T | None:
    """The row whose counts fit its chances worst, if the counts contradict the chances.

    Each row's likelihood ratio of a Jeffreys mixture to the chances is a martingale, and so is
    their product. By Ville's inequality true chances are refused with at most `_FALSE_ALARM`.
    """
    evidence = {}
    for row, seen in counts.items():
        half = len(chances[row]) / 2
        evidence[row] = math.lgamma(half) - math.lgamma(half + seen.total())
        for outcome, count in seen.items():
            evidence[row] += math.lgamma(count + 0.5) - math.lgamma(0.5)
            evidence[row] -= count * math.log(chances[row][outcome])
    strongest = max([*evidence.values(), sum(evidence.values())])
    is_contradicted = strongest > math.log(_MOST_ROWS / _FALSE_ALARM)
    return max(evidence, key=evidence.__getitem__) if is_contradicted else None


def allowed_by(mask: Key, env: object) -> frozenset[Key]:
    return frozenset(
        (np.flatnonzero(mask) + getattr(core_of(env).action_space, "start", 0)).tolist()
    )


def _key(observation: Key) -> Key:
    if isinstance(observation, np.ndarray):
        return tuple(observation.ravel().tolist()) if observation.ndim else observation.item()
    return observation if isinstance(observation, Hashable) else None


def _shown(observation: Key) -> str:
    text = " ".join(str(observation).split())
    return f"the observation {text if len(text) < 40 else text[:37] + '...'}"


def obeys(core: object, asked: bool | None) -> bool:
    """Whether action masks count. Taxi's only marks the moves that do nothing."""
    is_taxi = any(is_gymnasiums(kind, {"TaxiEnv"}) for kind in type(core).__mro__)
    return not is_taxi if asked is None else asked


def table_as_it_runs(
    env: object, start: object, asked: bool | None, has_horizon: bool
) -> EnvironmentTable:
    """The table, held against whatever might step in another way, and cut down to the masks."""
    core = core_of(env)
    obeys_masks = obeys(core, asked)
    suspects = untrusted_layers(env) if can_step(env) or env is not core else []
    refuse_memory(env)
    spare: Key = spare_copy(suspects[0] if suspects else core)
    table = read_table(core_of(spare), start)
    _check_actions(table, *(getattr(layer, "action_space", None) for layer in (env, core)))
    masks: Masks = {}
    if suspects:
        masks = _tried(spare, table, suspects, start is not None, obeys_masks, has_horizon)
    elif can_step(core) and hasattr(core, "action_mask"):
        masks = {state: allowed_by(core.action_mask(state), core) for state in table.moves}
    if asked or (obeys_masks and masks):
        _obey(masks, table)
    return table


def _check_actions(table: EnvironmentTable, space: object, bare_space: object) -> None:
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
    env: Environment,
    table: EnvironmentTable,
    suspects: Sequence[object],
    start_is_given: bool,
    obeys_masks: bool,
    has_horizon: bool,
) -> Masks:
    names = [type(layer).__name__ for layer in suspects]
    runs = TrialRuns(env, table, " around ".join(names), obeys_masks)
    try:
        table.notes.append(runs.run(start_is_given))
    except InputError:
        raise
    except Exception as error:  # a user's environment may raise anything
        raised = f"running it raised {type(error).__name__}: {error}"[:200]
        # One that never ran is a table in a class. One that fails on the way has left its table.
        if runs.counts.keys() - {START} or runs.masks or isinstance(env, gymnasium.Wrapper):
            fix = "Check its step."
            raise InputError(raised, fix) from error
        table.notes.append(f"P was not held against the environment's steps, as {raised}.")
    is_limited = any(map(time_limit_of, layers_of(env)))
    if runs.truncates and not is_limited and not has_horizon:
        raise InputError("it truncates episodes by itself", "Give its limit as the horizon.")
    if runs.masks_vary and obeys_masks:
        raise InputError("the action mask does not follow from the state", USE_ANOTHER_COMMAND)
    return runs.masks


def _obey(masks: Masks, table: EnvironmentTable) -> None:
    if not masks:
        raise InputError('the environment gives no info["action_mask"]', "Leave out action_mask.")
    for state, allowed in masks.items():
        table.moves[state] = {a: row for a, row in table.moves[state].items() if a in allowed}
    if unseen := {*table.reachable()[0], *table.start} - masks.keys():
        cause = f"no run came to state {min(unseen, key=str)}, so its action mask is not known"
        raise InputError(cause, "Leave the masked actions out of P, and pass action_mask=False.")
