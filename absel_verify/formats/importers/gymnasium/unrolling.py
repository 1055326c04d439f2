"""An enumerated environment as a list of transitions, with the time in the state if it matters."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError
from absel_verify.formats.importers.environments import USE_ANOTHER_COMMAND
from absel_verify.formats.importers.explicit import ExactFloats, ExplicitMDP
from absel_verify.formats.importers.gymnasium.enumeration import End, Enumeration, Move
from absel_verify.model.expressions.numbers import ZERO, Probability, fraction, tidy
from absel_verify.model.flat.sparse import steps_from
from absel_verify.model.transition_kernel import Integers, as_meant

MAX_TIMED_TRANSITIONS = 12_000_000

_TRANSITIONS_ONCE_CUT = 1_200_000  # about what the default effort can value
_MOST_BACKUPS = 10**9


class Unrolled(NamedTuple):
    mdp: ExplicitMDP
    sight: Integers  # this and the next by state
    time: Integers
    cut_at: int | None


class Unrolling:
    """A state of the model is an arrival at some time. An arrival is a sight, whether the episode
    has ended, and which reward was paid where one step can pay several on the way to one sight."""

    def __init__(self, found: Enumeration, is_plain: bool, horizon: int | None) -> None:
        self.found, self.floats, self.is_plain = found, ExactFloats(), is_plain
        self.limit = None if is_plain else horizon
        self._arrivals: dict[tuple[int, bool, int], int] = {}
        self._rows: list[tuple[float, ...]] = []
        self._chances: dict[Probability, float] = {}
        self.start = {target: chance for target, chance, _ in self._entries(found.start)}
        nodes, listed = [node for node, _ in found.sights], 0
        while fresh := list(itertools.islice(self._arrivals, listed, None)):
            for sight, ended, _ in fresh:
                checkpoint()
                for action, moves in () if ended else nodes[sight].moves.items():
                    for move in moves[:1] if is_plain else moves:
                        span = (0, math.inf) if is_plain else move[:2]
                        self._rows += [(listed, action, *span, *e) for e in self._entries(move)]
                listed += 1
        self._sight, self._ended, _ = np.array(list(self._arrivals)).T
        source, action, self._first, self._last, target, *numbers = np.array(self._rows).T
        self._source, self._action, self._target = (k.astype(int) for k in (source, action, target))
        self._chance, self._reward = numbers
        self._starts = np.array(list(self.start))

    def _entries(self, move: Move) -> list[tuple[int, float, float]]:
        chances: dict[tuple[int, bool], dict[float, Probability]] = defaultdict(dict)
        for (sight, reward, end), chance in move.outcomes.items():
            paid = chances[sight, end is not End.NONE]
            paid[reward] = paid.get(reward, ZERO) + chance
        return [
            (
                self._arrivals.setdefault((*way, k), len(self._arrivals)),
                self._chances.get(chance) or self._float(chance),
                self.floats(as_meant(reward)),
            )
            for way, paid in chances.items()
            for k, (reward, chance) in enumerate(paid.items())
        ]

    def _float(self, chance: Probability) -> float:
        return self._chances.setdefault(chance, self.floats(tidy(fraction(chance))))

    def mdp(self) -> Unrolled:
        # Without a limit, the count of steps stops where it no longer matters.
        stop = self.limit or int(self._first.max()) + (not self.is_plain)
        layers, total, cut_at = list[Integers](), 0, None
        for layer in self._layers(stop):
            if (total := total + len(layer)) > MAX_TIMED_TRANSITIONS:
                layers = self._shortened(layers, stop)
                cut_at = len(layers)
                break
            layers.append(layer)
        count, rows = len(self._sight), np.concatenate(layers)
        when = np.repeat(np.arange(len(layers)), list(map(len, layers)))
        sources = when * count + self._source[rows]
        targets = np.minimum(when + 1, stop) * count + self._target[rows]
        states, numbers = np.unique(
            np.concatenate([sources, targets, self._starts]), return_inverse=True
        )
        times, arrivals = np.divmod(states, count)
        start = np.zeros(len(states))
        start[numbers[2 * len(rows) :]] = list(self.start.values())
        terminal = (self._ended[arrivals] == 1) | (times == (cut_at or self.limit or -1))
        left, entered = numbers[: len(rows)], numbers[len(rows) : 2 * len(rows)]
        transitions = left, self._action[rows], entered, self._chance[rows], self._reward[rows]
        names = list(self.found.simulator.actions)
        mdp = ExplicitMDP(names, start, terminal, *transitions, self.floats)
        return Unrolled(mdp, self._sight[arrivals], times, cut_at)

    def _due(self, time: int) -> NDArray[np.bool_]:
        return (self._first <= time) & (time <= self._last)

    def _layers(self, stop: int) -> Iterator[Integers]:
        """For each time, the rows that an episode may take."""
        count, source, target = len(self._sight), self._source, self._target
        alive = np.isin(np.arange(count), self._starts)
        for time in range(stop + (self.limit is None)):
            due = self._due(time)
            if time == stop:
                arcs = np.ones(due.sum()), (source[due], target[due])
                graph = sparse.csr_array(arcs, shape=(count, count))
                alive = np.isfinite(steps_from(graph, alive.nonzero()[0]))
            yield (layer := np.flatnonzero(due & alive[source]))
            alive = np.bincount(target[layer], minlength=count).astype(bool) & (self._ended == 0)
            if not alive.any():
                return

    def _shortened(self, layers: list[Integers], stop: int) -> list[Integers]:
        """The first layers, if they hold the optimum. With no costs, no policy gains by the cut."""
        steps = int(np.searchsorted(np.cumsum(list(map(len, layers))), _TRANSITIONS_ONCE_CUT))
        is_safe = self._reward.min() >= 0 and not self.found.is_cut
        if is_safe and stop * len(self._source) <= _MOST_BACKUPS and self._ends_by(stop):
            optimum = self._optimum(stop + 1)
            while 0 < steps <= len(layers):
                if math.isclose(self._optimum(steps), optimum, rel_tol=1e-9):
                    return layers[:steps]
                steps *= 2
        cause = f"with its count of steps it has over {MAX_TIMED_TRANSITIONS:,} transitions"
        raise InputError(cause, f"Cut it short, as by --set horizon=50. {USE_ANOTHER_COMMAND}")

    def _ends_by(self, stop: int) -> bool:
        return bool(self.limit or self._ended[self._target[self._due(stop)]].all())

    def _optimum(self, steps: int) -> float:
        """By backward induction, in floats."""
        values, width = np.zeros(len(self._sight)), len(self.found.simulator.actions)
        pairs = self._source * width + self._action
        for time in reversed(range(min(steps, self.limit or steps))):
            gains = self._due(time) * self._chance * (self._reward + values[self._target])
            values = np.bincount(pairs, gains, len(values) * width).reshape(-1, width).max(axis=1)
        return float(values[self._starts] @ list(self.start.values()))
