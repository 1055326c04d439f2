"""Playing a learner on its task: in the compiled loop where that can be, and else in Python."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numba.core.errors import NumbaExperimentalFeatureWarning

from absel_verify.core.errors import InputError
from absel_verify.learners.switching.kernel import RUN
from absel_verify.learners.switching.layout import ValueLayout
from absel_verify.live.selection import kernel
from absel_verify.live.selection.learning import Learning, grown
from absel_verify.live.selection.selector import Driver
from absel_verify.live.selection.task import ModelEnvironment, Task
from absel_verify.live.selection.views import Watcher
from absel_verify.model.factored_mdp import Abstraction, Model, Selection, State, keeping
from absel_verify.model.memory import remembering
from absel_verify.simulation.kernel import FAULT, Array

MOST_EPISODES = 50_000  # of one trial


class PythonPlayer:
    def __init__(self, task: Task, learning: Learning, seed: int) -> None:
        self._task, self._env, self._rng = task, task.environment(), np.random.default_rng(seed)
        is_gated = task.rules.gated and isinstance(self._env, ModelEnvironment)
        withheld = self._env.withheld if is_gated else None  # type: ignore[attr-defined]
        self._driver = Driver(learning, Watcher(task.senses, task.candidates), withheld)
        self._watchers = [Watcher(task.senses, [one]) for one in task.candidates]

    def train(self, until: int) -> None:
        """Whole episodes, until the learner has taken so many steps."""
        env, driver, actions = self._env, self._driver, self._task.actions
        limit, left = self._task.rules.limit, until - driver.learning.steps
        seed: int | None = int(self._rng.integers(2**31))
        with self._task.running():
            while left > 0:
                choice, seed = driver.begin(env.reset(seed=seed)[0]), None
                for step in range(1, limit + 1):
                    observation, reward, ended, cut, _ = env.step(action := actions[choice])
                    cut = bool(cut or step == limit) and not ended
                    choice = driver.advance(action, float(reward), observation, bool(ended), cut)
                    if ended or cut:
                        break
                left -= step

    def trial(self, candidate: int, values: Array, seed: int, least: int, steps: int) -> Array:
        """The returns of greedy play on fresh episodes: `least`, or as many as `steps` allow."""
        env, driver, rules = self._env, self._driver, self._task.rules
        tables, watcher = driver.learning.frozen(candidate, values), self._watchers[candidate]
        rows, returns = driver.rows[candidate], list[float]()
        with self._task.running():
            while len(returns) < least or (steps > 0 and len(returns) < MOST_EPISODES):
                tables.mind["random"] = luck = seed + len(returns)
                [state], earned = watcher.start(observation := env.reset(seed=luck)[0]), 0.0
                for step in range(rules.limit):
                    tables.slots[1 + candidate] = rows.get(state, 0)
                    driver.gate(observation)
                    action = self._task.actions[kernel.choose(tables)]
                    observation, reward, ended, cut, _ = env.step(action)
                    earned += rules.discount**step * float(reward)
                    if ended or cut:
                        break
                    [state] = watcher.step(action, float(reward), observation)
                returns.append(earned)
                steps -= step + 1
        return np.array(returns)

    def states(self, candidate: int) -> dict[int, State]:
        """By row."""
        is_bare = len(self._task.candidates[candidate].entries) == 1
        rows = self._driver.rows[candidate].items()
        return {row: (state,) if is_bare else state for state, row in rows}  # type: ignore[misc]


class CompiledPlayer:
    """It does what a `PythonPlayer` does."""

    def __init__(self, task: Task, layout: ValueLayout, learning: Learning, seed: int) -> None:
        self._task, self._layout, self._learning = task, layout, learning
        run, world = np.zeros(1, RUN), layout.world()
        assert world is not None
        run["random"] = seed
        self._stage = kernel.Stage(
            world,
            layout.sight,
            np.zeros(layout.slots.count, np.uint32),
            run,
            np.zeros(layout.size // (2 * task.rules.actions), np.uint32),
            learning.owners,
            np.array([layout.slots.of[var] for var in layout.seen], np.uint32),
            np.zeros((0, len(layout.seen)), np.uint32),
            task.rules.limit,
        )

    def train(self, until: int) -> None:
        learning, stage = self._learning, self._stage
        in_an_episode = min(len(stage.rows), len(learning.names) * (stage.limit + 1))
        while learning.steps < until:
            if learning.steps >= learning.due:
                learning.review()
            learning.reserve(learning.rows + in_an_episode)
            if (room := len(learning.owners)) > len(stage.examples):
                stage = stage._replace(owners=learning.owners, examples=grown(stage.examples, room))
            due, self._stage = min(until, learning.due), stage
            # Numba remarks on it when a function that it has compiled fits a longer record too.
            with warnings.catch_warnings(action="ignore", category=NumbaExperimentalFeatureWarning):
                self._raise_if(kernel.train(stage, learning.tables, due, room - in_an_episode))

    def trial(self, candidate: int, values: Array, seed: int, least: int, steps: int) -> Array:
        stage, returns = self._stage._replace(run=np.zeros(1, RUN)), np.zeros(MOST_EPISODES)
        tables = self._learning.frozen(candidate, values)
        fault, count = kernel.trial(stage, tables, seed, least, steps, returns)
        self._raise_if(fault)
        return returns[:count].copy()

    def states(self, candidate: int) -> dict[int, State]:
        layout, learning = self._layout, self._learning
        view, found = self._task.candidates[candidate].view, {}
        for row in np.flatnonzero(learning.owners[: learning.rows] == candidate).tolist():
            codes = zip(layout.seen, self._stage.examples[row].tolist(), strict=True)
            found[row] = view({var: layout.slots.values[var][code] for var, code in codes})
        return found

    def _raise_if(self, fault: int) -> None:
        if fault:
            raise self._layout.slots.faults[fault - FAULT]


Player = PythonPlayer | CompiledPlayer


def player_for(task: Task, learning: Learning, seed: int) -> Player:
    if isinstance(task.source, Model) and (layout := _tabulated(task.source, (*task.candidates,))):
        return CompiledPlayer(task, layout, learning, seed)
    return PythonPlayer(task, learning, seed)


@functools.lru_cache(maxsize=1)
def _tabulated(model: Model, candidates: Sequence[Abstraction]) -> ValueLayout | None:
    """None if a candidate calls Python, or the tables would be too large."""
    reads = {name for one in candidates for name in one.reads - one.memory.keys()}
    if reads <= model.components.keys():
        with suppress(InputError):
            selection = Selection(tuple(candidates), keeping(()))
            layout = ValueLayout(remembering(model, candidates), selection)
            return layout if layout.world() else None
    return None
