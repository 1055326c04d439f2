"""Holding a `P` table against seeded steps of the environment as it was given.

A wrapper, or a subclass with its own `step`, can change the process and leave `P` as it was.
"""

from __future__ import annotations

import contextlib
import copy
import math
import random
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Mapping
from typing import Any

import gymnasium
import numpy as np

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError
from absel_verify.formats.importers.environments import layers_of
from absel_verify.formats.importers.gymnasium.table import EnvironmentTable, Key

_STEPS, _RESETS, _LONGEST_EPISODE = 20_000, 1_000, 2_000
_MOST_PLANNING = 500_000  # table entries looked at, on the way to untried actions
_FALSE_ALARM = 1e-9
_REWARD_TOLERANCE = 1e-6  # relative: a reward may pass through a 32-bit float

_ONLY_WATCHING = frozenset(
    {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"}
    | {"RenderCollection", "RecordVideo", "HumanRendering"}
)
# These remember earlier steps, however seldom it shows.
_WITH_MEMORY = frozenset({"StickyAction", "DelayObservation", "RepeatAction"})
_STEPPING_BY_P = frozenset({"TaxiEnv", "FrozenLakeEnv", "CliffWalkingEnv"})
START = ("start",)
_BARE = "To judge the bare table, pass env.unwrapped. `audit` tests the environment as it runs."


def _is_gymnasiums(item: Any, names: frozenset[str]) -> bool:
    kind = item if isinstance(item, type) else type(item)
    return kind.__module__.startswith("gymnasium.") and kind.__name__ in names


def _is_patched(layer: Any) -> bool:
    return not {"step", "reset"}.isdisjoint(getattr(layer, "__dict__", ()))


def _is_trusted(layer: Any) -> bool:
    """Whether its `step` and `reset` are Gymnasium's own, and follow `P` or pass things on."""
    if _is_patched(layer):
        return False
    kinds = type(layer).__mro__
    owners = [next((k for k in kinds if name in vars(k)), object) for name in ("step", "reset")]
    follows_p = all(_is_gymnasiums(owner, _STEPPING_BY_P) for owner in owners)
    return follows_p or _is_gymnasiums(layer, _ONLY_WATCHING)


def untrusted_layers(env: Any) -> list[Any]:
    layers = [layer for layer in layers_of(env) if not _is_trusted(layer)]
    for layer in layers:
        if any(_is_gymnasiums(kind, _WITH_MEMORY) for kind in type(layer).__mro__):
            cause = f"{type(layer).__name__} makes it depend on earlier steps, which P leaves out"
            raise InputError(cause, _BARE)
    return layers


def spare_copy(env: Any) -> Any:
    """A copy to run, so that the user's episode and generator stay as they are, if there is one."""
    core = getattr(env, "unwrapped", env)
    # EzPickle copies by calling the constructor again, which loses what was changed since; and
    # a function that was put in place of a method would go on acting on the original.
    if not isinstance(core, gymnasium.utils.EzPickle) and not any(map(_is_patched, layers_of(env))):
        with contextlib.suppress(Exception):  # a user's environment may hold anything
            return copy.deepcopy(env, {id(core.P): core.P})
    return env


class TrialRuns:
    """Runs that make for the actions not yet tried. `masks` holds the action masks they saw."""

    def __init__(self, env: Any, table: EnvironmentTable, culprit: str, obeys_masks: bool) -> None:
        self.env, self.table, self.culprit, self.obeys_masks = env, table, culprit, obeys_masks
        self.masks: dict[Key, frozenset[Key]] = {}
        self.masks_vary = self.truncates = False
        self.counts: dict[tuple[Key, ...], Counter[Any]] = defaultdict(Counter)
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

    def _arrive(self, state: Key, info: Any) -> None:
        if isinstance(info, Mapping) and info.get("action_mask") is not None:
            allowed = allowed_by(info["action_mask"], self.env)
            self.masks_vary |= self.masks.setdefault(state, allowed) != allowed
        if not self._actions(state):
            raise InputError(f"P has no moves for state {state}", "Add them.")

    def _actions(self, state: Key) -> list[Key]:
        mask = self.masks.get(state) if self.obeys_masks else None
        return [a for a in self.table.moves.get(state, ()) if mask is None or a in mask]

    def _entered(self, state: Key, action: Key, observation: Any, paid: float, ended: bool) -> Key:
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
        """Each row's likelihood ratio of a Jeffreys mixture to P is a martingale, and so is their
        product. By Ville's inequality a true table is refused with at most `_FALSE_ALARM`."""
        evidence = {}
        for pair, counts in self.counts.items():
            chances: dict[Any, float] = defaultdict(float)
            if pair is START:
                chances.update(self.table.start)
            for entry in self.table.moves[pair[0]][pair[1]] if pair is not START else ():
                chances[entry[1:]] += entry.chance
            half = len(chances) / 2
            evidence[pair] = math.lgamma(half) - math.lgamma(half + counts.total())
            for outcome, count in counts.items():
                evidence[pair] += math.lgamma(count + 0.5) - math.lgamma(0.5)
                evidence[pair] -= count * math.log(chances[outcome])
        tests = 2 + sum(map(len, self.table.moves.values()))
        worst = max(evidence, key=evidence.__getitem__)
        if max(evidence[worst], sum(evidence.values())) > math.log(tests / _FALSE_ALARM):
            what = (
                "starts" if worst is START else f"outcomes of action {worst[1]} in state {worst[0]}"
            )
            raise self._differs(f"its {what} have other frequencies")


def allowed_by(mask: Any, env: Any) -> frozenset[Key]:
    return frozenset((np.flatnonzero(mask) + getattr(env.action_space, "start", 0)).tolist())


def _key(observation: Any) -> Key:
    if isinstance(observation, np.ndarray):
        return tuple(observation.ravel().tolist()) if observation.ndim else observation.item()
    return observation if isinstance(observation, Hashable) else None


def _shown(observation: Any) -> str:
    text = " ".join(str(observation).split())
    return f"the observation {text if len(text) < 40 else text[:37] + '...'}"
