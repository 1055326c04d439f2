"""What both methods keep: a pool of rows of values, and a record of the latest steps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from absel_verify.core.errors import InputError, Place
from absel_verify.learners.switching import kernel as switching
from absel_verify.live.selection import kernel
from absel_verify.live.selection.kernel import RECORDED, Tables
from absel_verify.simulation.kernel import CELL, NODE, ZERO_SLOT, Array

LONGEST_EPISODE = RECORDED // 2
MAX_STATES = 500_000
# A candidate counts as trained after so many steps for each of its states and actions.
STEPS_A_PAIR = 100

_FIRST_REVIEW = 200
_STEPS_TO_TELL_NOVELTY = 20_000
_LONGEST_LOOKAHEAD = 100
_CLEAR = 4  # standard errors
_FEWEST_COUPLES = 10_000  # of like steps; enough to notice a twenty-fifth of the variance


class TooManyStates(InputError):
    """A candidate's states hardly ever repeat, so no table can learn from them."""


@dataclass(frozen=True)
class Rules:
    """An episode is cut at `limit`, and its return has the `discount`. `gated` says that some
    states withhold actions."""

    actions: int
    limit: int
    discount: float = 1.0
    gated: bool = False

    @property
    def lookahead(self) -> float:
        """The discount of the updates. They cannot see the time, so the limit acts as one."""
        return self.discount if self.discount < 1 else 1 - 1 / min(self.limit, _LONGEST_LOOKAHEAD)


class Learning:
    """Compiled code plays whole episodes up to `due`. Then `review` decides who acts next."""

    growth: float  # of the steps from one review to the next

    def __init__(self, names: Sequence[str], rules: Rules, seed: int) -> None:
        self.names, self.rules, count = names, rules, len(names)
        self.leader, self.due, self._reviewed = 0, _FIRST_REVIEW, 0
        self.eliminated_at: list[int | None] = [None] * count
        self.owners = np.full(1, -1)
        mind, clock = np.zeros(1, switching.MIND), np.zeros(1, kernel.CLOCK)
        # The schedule picks the candidates, so the scheme is one that then needs no switch values.
        mind["update"], mind["discount"] = switching.Q_LEARNING, rules.lookahead
        mind["random"], clock["rows"] = seed, 1
        self.tables = Tables(
            _sight(count, rules),
            np.zeros(1 + count + rules.actions, np.uint32),
            np.zeros(2 * rules.actions),
            mind,
            np.zeros(count, switching.OTHER),
            np.zeros((1, rules.actions), bool),
            np.arange(count),
            np.zeros(RECORDED, kernel.STEP),
            np.zeros((RECORDED, 2, count), np.uint32),
            clock,
            rationed=False,
        )

    @property
    def steps(self) -> int:
        return int(self.tables.clock["steps"][0])

    @property
    def rows(self) -> int:
        return int(self.tables.clock["rows"][0])

    @property
    def sizes(self) -> Array:
        """How many states each candidate has met."""
        return np.bincount(self.owners[1 : self.rows], minlength=len(self.names))

    @property
    def steps_needed(self) -> Array:
        return STEPS_A_PAIR * self.rules.actions * self.sizes

    @property
    def ceiling(self) -> float:
        """The most that an episode can earn, by the highest of the latest rewards."""
        highest, rules = self.latest(RECORDED)[0]["reward"].max(), self.rules
        steps = np.arange(rules.limit if highest > 0 else 1)
        return float(highest * (rules.discount**steps).sum())

    @property
    def pool(self) -> Array:
        """By row: the actions' values, and then how often each was updated or may be played."""
        return self.tables.values.reshape(-1, 2, self.rules.actions)[: self.rows]

    @property
    def offered(self) -> Array:
        """By row and action, whether it has been on offer."""
        return self.tables.offered[: self.rows] | (not self.rules.gated)

    def reserve(self, rows: int) -> None:
        if rows > len(self.owners):
            tables, self.owners = self.tables, grown(self.owners, 2 * rows)
            values = grown(tables.values, 4 * rows * self.rules.actions)
            self.tables = tables._replace(values=values, offered=grown(tables.offered, 2 * rows))

    def new_row(self, candidate: int) -> int:
        self.reserve((row := self.rows) + 1)
        self.owners[row], self.tables.clock["rows"] = candidate, row + 1
        return row

    def review(self) -> None:
        """Call it between episodes, at the latest after the one that passes `due`."""
        if (steps := self.steps) == self._reviewed:
            return
        for name, size in zip(self.names, self.sizes, strict=True):
            if size > MAX_STATES or size > 0.95 * steps > 0.95 * _STEPS_TO_TELL_NOVELTY:
                cause = f"it has too many states to learn from: {size:,} in {steps:,} steps"
                fix = "Keep less, or round real values, as in x // 0.1."
                raise TooManyStates(cause, fix, Place(part=f"candidate {name}"))
        fresh, passed = self.latest(steps - self._reviewed)
        if not np.isfinite(fresh["reward"]).all():
            raise InputError("a reward is not finite", "Check the environment's step.")
        self._reviewed = steps
        self.due = steps + min(LONGEST_EPISODE, max(_FIRST_REVIEW, int(self.growth * steps)))
        self._digest(fresh, passed)

    def _digest(self, fresh: Array, passed: Array) -> None:
        """Take in the steps since the last review, and set the schedule."""
        raise NotImplementedError

    def action_values(self) -> Array:
        """By row and action. The policy that a candidate has learned is greedy in them."""
        raise NotImplementedError

    def latest(self, count: int) -> tuple[Array, Array]:
        """So many steps as they were recorded, and their rows."""
        at = np.arange(max(0, self.steps - count), self.steps) % RECORDED
        return self.tables.steps[at], self.tables.passed[at]

    def best_of(self, action_values: Array) -> Array:
        """By row, the value of the best action on offer."""
        offered = self.offered[: len(action_values)]
        return action_values.max(axis=1, where=offered, initial=action_values.min())

    def frozen(self, candidate: int, action_values: Array) -> Tables:
        """Tables that play a candidate's greedy policy, and leave the learner as it is."""
        values = np.zeros((self.rows, 2, self.rules.actions))
        values[: len(action_values), 0] = action_values
        mind = self.tables.mind.copy()
        mind["epsilon"], mind["chosen"] = 0, candidate
        return self.tables._replace(values=values.ravel(), mind=mind)

    def tell_more(self, than: int, action_values: Array, steps: int = RECORDED) -> Witnesses:
        """Which candidates see something that matters, and that `than` does not see."""
        record, passed = self.latest(steps)
        ahead = self.best_of(action_values)[passed[:, 1, than]] * ~record["ended"]
        pairs = passed[:, 0, than].astype(np.int64) * self.rules.actions + record["action"]
        return Witnesses(pairs, record["reward"] + self.rules.lookahead * ahead, passed[:, 0])


class Witnesses:
    """`candidate in witnesses` if its state predicts what the `pairs` leave open of `targets`.

    Were it of no use, steps with the same pair would be exchangeable. So the test is whether the
    residuals of steps that also share its state are more alike than chance makes them. A
    candidate is in too if the steps are too few to tell.
    """

    def __init__(self, pairs: Array, targets: Array, rows: Array) -> None:
        _, self._pairs, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        residuals = targets - (np.bincount(self._pairs, targets) / counts)[self._pairs]
        rounding = 1e-9 * np.abs(targets).max()
        self._residuals = residuals * (np.abs(residuals) > rounding)
        squares, self._rows = np.bincount(self._pairs, self._residuals**2), rows
        # An F-test of whether the pairs predict anything themselves.
        free, left = max(1, len(counts) - 1), max(1, len(targets) - len(counts))
        explained, noise = len(targets) * (targets - residuals).var() / free, squares.sum() / left
        self._is_blank = explained <= noise * (1 + _CLEAR * math.sqrt(2 / free)) + rounding**2
        self._mean_product = -squares / np.maximum(1, counts * (counts - 1))

    def __contains__(self, candidate: int) -> bool:
        if self._is_blank:
            return True  # values that say nothing yet cannot show what matters
        keys = self._pairs << 32 | self._rows[:, candidate]
        distinct, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
        if counts @ (counts - 1) < 2 * _FEWEST_COUPLES:
            return True
        squared = self._residuals**2
        sums, squares = np.bincount(groups, self._residuals), np.bincount(groups, squared)
        by_chance = self._mean_product[distinct >> 32] @ (counts * (counts - 1))
        variance = 2 * (squares**2 - np.bincount(groups, squared**2)).sum()
        excess = (sums**2 - squares).sum() - by_chance
        return bool(variance > 0 and excess > _CLEAR * math.sqrt(variance))


def grown(array: Array, length: int) -> Array:
    """With zeros after it, up to `length`."""
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def _sight(candidates: int, rules: Rules) -> switching.Sight:
    views, leaves = np.zeros(candidates, switching.VIEW), np.zeros(candidates, switching.LEAF)
    views["first_leaf"] = np.arange(candidates)
    leaves["a"], leaves["a_stride"] = 1 + np.arange(candidates), 2 * rules.actions
    return switching.Sight(
        nodes=np.zeros(0, NODE),
        cells=np.zeros(0, CELL),
        views=views,
        leaves=leaves,
        gates=np.arange(rules.actions, dtype=np.uint32) + np.uint32(1 + candidates),
        first_superset=np.zeros(candidates + 1, np.int64),
        supersets=np.zeros(0, np.int64),
        actions=rules.actions,
        candidates=candidates,
        context_slot=ZERO_SLOT,
        gated=rules.gated,
        always=False,
    )
