"""A log as seen through an abstraction: what history may predict, and from what."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from absel_verify.logs.data.columns import MISSING, Array, Codes, combined
from absel_verify.logs.data.episode_order import run_lengths
from absel_verify.logs.features.discretization import Discretizer
from absel_verify.logs.features.observed import Feature
from absel_verify.logs.independence import betting_kernels as kernels
from absel_verify.logs.independence.e_values import (
    Hypothesis,
    LaggedColumn,
    Predictor,
    Strata,
    Target,
)

_CLASSES = 16
_FEW_VALUES = 4
# With more entries than this, the past of one is not tried on the next value of each other one.
_MOST_CROSSED = 12
_COUNTED_STEPS = 32
_QUARTERS = ("first", "second", "third", "last")
_MOST_DRIFTING = 8


class AbstractLog:
    """The abstract history. A row counts if its state, action, reward and end are all known."""

    def __init__(self, coding: Discretizer, features: Mapping[str, Feature]) -> None:
        self.coding = coding
        self.entries = {label: coding.kept(feature) for label, feature in features.items()}
        log, action = coding.log, coding.action
        parts = [(entry.codes, entry.size) for entry in self.entries.values()]
        self.state, self.states = combined(parts, coding.rows)
        known = self.state >= 0
        self.usable = known & (action.codes >= 0) & (coding.reward.codes >= 0) & (log.ended >= 0)
        self.has_next = self.usable & log.continues & np.append(known[1:], False)
        self.age = run_lengths(self.has_next)
        keys, size = combined([(self.state, self.states), (action.codes, action.size)], coding.rows)
        keys[~self.usable] = MISSING
        self.keys = keys, size
        self.cells = Strata.by(keys, size, self.age)

    @cached_property
    def parts(self) -> dict[str, Codes]:
        """The entries that vary, if there are several and few enough to try one by one."""
        moving = {label: entry for label, entry in self.entries.items() if entry.size > 1}
        return moving if 1 < len(moving) <= _MOST_CROSSED else {}

    def state_at(self, lag: int) -> LaggedColumn:
        return LaggedColumn(self.state, self.states, lag, self.entries)

    @cached_property
    def _reward_level(self) -> Codes:
        """The reward in few values. A real one is judged against its own state and action."""
        reward = self.coding.reward
        if not reward.binned:
            return reward
        halves = np.zeros(self.coding.rows, np.int8)
        halves[self.cells.rows] = self.cells.outcomes(self._reward_halves)
        return Codes(halves, ["below its usual", "above its usual"])

    @cached_property
    def _reward_halves(self) -> Target:
        return Target("the reward", (LaggedColumn.of("reward", self.coding.fine_reward),), 2)

    @cached_property
    def targets(self) -> list[Target]:
        """The broadest comes first.

        The reward and the end are known on rows whose next state is not, such as truncated ones,
        so they are targets of their own. Tested only together, a time limit would look like a leak.
        """
        coding, seen, known = self.coding, self.has_next, self.coding.log.end_known
        level, ended = (
            LaggedColumn.of("reward", self._reward_level),
            LaggedColumn.of("ended", coding.ended),
        )
        varies, ends = coding.reward.size > 1, bool((coding.log.ended == 1).any())
        moving = {k: entry for k, entry in self.entries.items() if entry.size > 1}
        most, found = kernels.MOST_CLASSES, []
        if moving and seen.any() and varies:
            found.append(
                Target("the next state and reward", (level, self.state_at(-1)), most, seen)
            )
        if len(moving) > 1 and seen.any():
            found.append(Target("the next state", (self.state_at(-1),), most, seen))
        for label, entry in moving.items() if seen.any() else ():
            found += _by_value_and_half(
                f"the next {label}", LaggedColumn.of(label, entry, -1), seen
            )
        if varies and ends:
            found.append(Target("the reward and the end", (ended, level), most, known))
        if varies:
            rewards = _by_value_and_half("the reward", self._reward_halves.readings[0], None)
            found += [replace(target, is_reward=True) for target in rewards]
        if ends or not found:
            found += _by_value_and_half("the end", ended, known)
        return found

    @cached_property
    def single_targets(self) -> list[Target]:
        """One each for the next state, its parts, the reward and the end."""
        found, is_wide = {}, sum(one.size > 1 for one in self.entries.values()) > _MOST_CROSSED
        for target in self.targets:
            part = target.readings[0]
            is_one_of_many = part.lag and part.codes is not self.state and is_wide
            is_coarse = target.classes == 2 and not (target.is_reward and self.coding.reward.binned)
            if len(target.readings) == 1 and not (target.pooled or is_one_of_many or is_coarse):
                found[target.name] = target
        return list(found.values())

    @cached_property
    def step_number(self) -> Predictor:
        return Predictor("the step number", (LaggedColumn.of("step", counted(self.age)),))

    def questions(self, depth: int) -> list[Hypothesis]:
        """Each predictor from the last `depth` steps with each target; the broadest pair first."""
        lags = range(1, min(depth, max(1, int(self.age.max()))) + 1)
        predictors = [predictor for lag in lags for predictor in self._predictors(lag)]
        found = list(itertools.product([*predictors, self.step_number], self.targets))
        for label, entry in self.entries.items() if len(self.entries) > 1 else ():
            own = [
                target
                for target in self.targets
                if len(self.entries) <= _MOST_CROSSED
                or not target.readings[-1].lag
                or target.readings[0].codes is entry.codes
            ]
            if entry.size > 1:
                found += itertools.product(self._entry_predictors(label, lags), own)
        return found

    def drifts(self) -> list[Hypothesis]:
        """That what follows a state and action changes in the course of the log."""
        bounds = np.linspace(0, self.coding.rows, len(_QUARTERS) + 1).astype(int)
        quarters = np.repeat(np.arange(len(_QUARTERS), dtype=np.int8), np.diff(bounds))
        column = LaggedColumn.of("quarter of the log", Codes(quarters, _QUARTERS))
        halves = [target for target in self.targets[1:] if target.pooled][-_MOST_DRIFTING:]
        place = Predictor("the place in the log", (column,))
        return [(place, replace(target, pooled=False)) for target in (self.targets[0], *halves)]

    def _entry_predictors(self, label: str, lags: range) -> list[Predictor]:
        entry, action = self.entries[label], LaggedColumn.of("action", self.coding.action, 1)
        found = [
            Predictor(f"{label} {ago(lag)}", (LaggedColumn.of(label, entry, lag),)) for lag in lags
        ]
        if action.size > 1:
            both = (*found[0].readings, action)
            found.append(Predictor(f"{label} and the action {ago(1)}", both))
        return found

    def step_at(self, lag: int) -> tuple[LaggedColumn, ...]:
        action = LaggedColumn.of("action", self.coding.action, lag)
        return self.state_at(lag), action, LaggedColumn.of("reward", self._reward_level, lag)

    def _predictors(self, lag: int) -> list[Predictor]:
        step = self.step_at(lag)
        parts = list(zip(("the state", "the action", "the reward"), step, strict=True))
        if self.coding.reward.binned:
            parts.append(("the reward", LaggedColumn.of("reward", self.coding.reward, lag)))
        varying = [(name, part) for name, part in parts if part.size > 1]
        found = [Predictor("the previous step" if lag == 1 else f"the step {ago(lag)}", step)]
        if len(varying) > 1:
            found += [Predictor(f"{name} {ago(lag)}", (part,)) for name, part in varying]
        if lag == 1 and len(varying) > 2:
            for (first, one), (second, other) in itertools.combinations(varying, 2):
                if first != second:
                    found.append(Predictor(f"{first} and {second} {ago(1)}", (one, other)))
        if lag > 1:
            window = [self.step_at(back) for back in range(1, lag + 1)]
            found.append(Predictor(f"the last {lag} steps", sum(window, ())))
            for noun, readings in zip(
                ("states", "actions", "rewards"), zip(*window, strict=True), strict=True
            ):
                if len(varying) > 1 and readings[0].size > 1:
                    found.append(Predictor(f"the last {lag} {noun}", readings))
        return found


def ago(lag: int) -> str:
    return "1 step ago" if lag == 1 else f"{lag} steps ago"


def _by_value_and_half(name: str, reading: LaggedColumn, seen: Array | None) -> list[Target]:
    """Halves show a shift that many classes would spread thin."""
    counts = (_CLASSES, 2) if reading.size > _FEW_VALUES else (_CLASSES,)
    apart = [Target(name, (reading,), classes, seen) for classes in counts]
    return [*apart, Target(name, (reading,), 2, seen, pooled=True)]


def counted(age: Array) -> Codes:
    """Counts of steps: the first ones singly, then in ranges that grow by a quarter."""
    oldest, edges = int(age.max()), list(range(_COUNTED_STEPS + 1))
    while edges[-1] <= oldest:
        edges.append(edges[-1] * 5 // 4)
    spans = np.diff(edges)
    labels = [
        low if n == 1 else f"{low} to {low + n - 1}" for low, n in zip(edges, spans, strict=False)
    ]
    return Codes(np.repeat(np.arange(len(spans), dtype=np.int8), spans)[age], labels)
