"""A selector that is stepped from Python, by `select` or by a user's own loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence

import gymnasium

from absel_verify.core.argument_types import AbstractionsLike
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.learners.switching.scheme import require_whole
from absel_verify.live.agent.sensors import sensors_of
from absel_verify.live.selection import kernel
from absel_verify.live.selection.candidates import (
    DEFAULT_TILES,
    among_features,
    require_distinct,
    scope_of_layout,
    split_off_functions,
    tiled,
)
from absel_verify.live.selection.learning import LONGEST_EPISODE, Learning, Rules
from absel_verify.live.selection.methods import method_named
from absel_verify.live.selection.views import Observation, Senses, Watcher
from absel_verify.model.spec.candidates import asked_for
from absel_verify.simulation.spaces import Feature, Layout, layout_of


class Driver:
    """Numbers the candidates' states as they come, and takes a learner's compiled steps.

    `withheld` flags the actions that an observation does not offer.
    """

    def __init__(
        self,
        learning: Learning,
        watcher: Watcher,
        withheld: Callable[[Observation], Sequence[bool]] | None = None,
    ) -> None:
        self.learning, self._watcher, self._withheld = learning, watcher, withheld
        self.rows: list[dict[Hashable, int]] = [{} for _ in learning.names]
        self._slots = learning.tables.slots[1 : 1 + len(self.rows)]

    def begin(self, observation: Observation) -> int:
        self._look(self._watcher.start(observation), observation)
        return self.pick()

    def pick(self) -> int:
        """The first action of a candidate that is picked afresh."""
        if self.learning.steps >= self.learning.due:
            self.learning.review()
        return kernel.begin(self.learning.tables)

    def advance(
        self, action: object, reward: float, observation: Observation, ended: bool, cut: bool
    ) -> int:
        if not ended:
            self._look(self._watcher.step(action, reward, observation), observation)
        return kernel.advance(self.learning.tables, reward, ended, cut)

    def gate(self, observation: Observation) -> None:
        if self._withheld:
            self.learning.tables.slots[1 + len(self.rows) :] = self._withheld(observation)

    def _look(self, states: list[Hashable], observation: Observation) -> None:
        rows = list(map(dict.get, self.rows, states))
        while None in rows:
            k = rows.index(None)
            rows[k] = self.rows[k][states[k]] = self.learning.new_row(k)
        self._slots[:] = rows
        self.gate(observation)


class Selector:
    """Learns on every candidate at once, and decides which of them acts.

    Call `act` and then `observe` at each step. Actions are the numbers below `n_actions`.

    Args:
        candidates: Features and expressions as text, or functions of the history. They may be
            named in a dict.
        n_actions: How many actions there are.
        features: What names the parts of an observation: an environment, which is never stepped,
            its observation space, or a list of names. Functions need none.
        method: "switching" or "ucb-ms".
        limit: The steps after which it picks a candidate again, though the episode goes on.
        seed: The seed of its exploration.

    Example:
        >>> selector = Selector(["sign", "noise"], 2, features=["sign", "noise"])
        >>> for step in range(3000):
        ...     sign, noise = step % 2, step % 7 < 3
        ...     action = selector.act({"sign": sign, "noise": noise})
        ...     selector.observe(action == sign, None, terminated=True)
        >>> selector.leader
        'sign'
    """

    def __init__(
        self,
        candidates: AbstractionsLike,
        n_actions: int,
        *,
        features: gymnasium.Env[object, object] | gymnasium.Space[object] | Sequence[str] = (),
        method: str = "switching",
        limit: int = 1000,
        seed: int = 0,
    ) -> None:
        for name, given, least in (("n_actions", n_actions, 1), ("limit", limit, 2)):
            require_whole(name, given, least)
        require_whole("seed", seed, 0)
        layout, place = _layout(features), Place("Selector")
        scope = scope_of_layout(layout, range(n_actions))
        asked, functions = split_off_functions(asked_for(None, None, candidates), scope)
        senses = Senses(layout, functions=functions)
        found = among_features(asked, layout, scope, place)
        found = [tiled(one, senses, {}, DEFAULT_TILES) for one in found]
        require_distinct(found, place)
        rules = Rules(int(n_actions), min(limit, LONGEST_EPISODE))
        self._learning = method_named(method)(found, rules, seed)
        self._driver = Driver(self._learning, Watcher(senses, found))
        self._action: int | None = None
        self._age, self._has_acted = 0, False

    @property
    def leader(self) -> str:
        """The candidate that it favours now. Only `select` measures how sure that is."""
        return self._learning.names[self._learning.leader]

    @property
    def eliminated_at(self) -> dict[str, int | None]:
        """For each candidate, the step since which it has been out of play."""
        return dict(zip(self._learning.names, self._learning.eliminated_at, strict=True))

    def policy(self, candidate: str | None = None) -> dict[Hashable, int]:
        """The best action so far in each state of a candidate, which by default is the leader."""
        names = self._learning.names
        if (candidate := candidate or self.leader) not in names:
            raise InputError(f"'{candidate}' is not a candidate", near_name(candidate, names))
        best = self._learning.action_values().argmax(axis=1).tolist()
        rows = self._driver.rows[names.index(candidate)]
        return {state: best[row] for state, row in rows.items() if row < len(best)}

    def act(self, observation: Observation) -> int:
        """The action for an episode's first observation, or for the one that `observe` just got."""
        if self._action is None:
            self._action = self._driver.begin(observation)
        self._has_acted = True
        return self._action

    def observe(
        self, reward: float, observation: Observation, terminated: bool, truncated: bool = False
    ) -> None:
        """Learn from what the last action led to. After an end the observation is not read."""
        if not self._has_acted:
            raise InputError("observe was called without an action", "Call it once after each act.")
        if not math.isfinite(reward):
            raise InputError(f"the reward is {reward}", "It has to be a finite number.")
        self._age += 1
        ended, is_over = bool(terminated), bool(terminated or truncated)
        cut = not ended and (is_over or self._age == self._learning.rules.limit)
        action = self._driver.advance(self._action, float(reward), observation, ended, cut)
        if cut and not is_over:
            action = self._driver.pick()
        self._action, self._has_acted = None if is_over else action, False
        self._age *= not (ended or cut)


def _layout(features: object) -> Layout:
    if isinstance(features, gymnasium.Env):
        return sensors_of(features)
    if isinstance(features, gymnasium.Space):
        stem = "state" if isinstance(features, gymnasium.spaces.Discrete) else "obs"
        return layout_of(features, stem)
    names = features.split(",") if isinstance(features, str) else features
    return Layout(tuple(Feature(name.strip()) for name in names))  # type: ignore[attr-defined]
