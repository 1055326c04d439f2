"""Listing the states of an environment, by trying each action on a copy of each."""

from __future__ import annotations

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from flint import fmpq
from scipy import special

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError
from absel_verify.core.progress import announce
from absel_verify.formats.importers.environments import USE_ANOTHER_COMMAND
from absel_verify.formats.importers.gymnasium.branching import CannotBranch, Symbol, Tally, Time
from absel_verify.formats.importers.gymnasium.copies import Held, Key
from absel_verify.formats.importers.gymnasium.simulator import Seen, Simulator
from absel_verify.model.expressions.numbers import ZERO, Probability

MAX_STATES = 200_000
MAX_RUNS = 4_000_000
CONFIDENCE = 0.95

_MOST_PATHS_A_STEP = 5_000
_LONGEST_COUNT = 10_000  # the times at which one action is tried in one state
_STEP_SAMPLES, _RESET_SAMPLES = 250, 1_500  # the first batch; each later one doubles the total
_MOST_BATCHES = 5
_FEW_REWARDS = 20  # with more, a sampled step's rewards are real-valued
_MOST_EPISODE_LENGTHS = 10
_MOST_TWINS = 5_000
_WHAT_IT_DREW = (
    "draws from a distribution that is not finite, such as normal",
    "draws from NumPy's global generator or a RandomState",
    "draws from Python's random module",
)


class End(IntEnum):
    NONE = 0
    TERMINATED = 1
    TRUNCATED = 2

    @classmethod
    def of(cls, seen: Seen) -> End:
        return cls.TERMINATED if seen.terminated else cls.TRUNCATED if seen.truncated else cls.NONE


class Outcome(NamedTuple):
    sight: int  # a position in `Enumeration.sights`
    reward: float
    end: End


class Move(NamedTuple):
    """What an action does from step `first` to step `last` of an episode."""

    first: int
    last: float
    outcomes: dict[Outcome, Probability]
    is_sampled: bool


@dataclass(slots=True, eq=False)
class Node:
    """A copy of the environment, with the `moves` of each action that it offers."""

    state: Hashable
    key: Key
    offered: tuple[int, ...]
    saved: bytes | Held | None  # None while it has been met only at an episode's end
    came_by: tuple[Node, int] | None
    depth: int
    moves: dict[int, list[Move]] = field(default_factory=dict)

    def move(self, action: int, time: int) -> Move | None:
        return next((m for m in self.moves.get(action, ()) if m.first <= time <= m.last), None)


class Enumeration:
    """A sight is a state with an observation of it. A twin is another copy with the same state,
    which only a state that the user gave can have."""

    def __init__(self, simulator: Simulator, limit: int | None) -> None:
        self.simulator, self.copies, self.limit = simulator, simulator.copies, limit
        self.nodes: dict[tuple[Hashable, tuple[int, ...]], Node] = {}
        self.sights: dict[tuple[Node, Hashable], int] = {}
        self.twins: dict[tuple[Node, Key], Node] = {}
        self.has_all_twins, self.is_cut, self.tally = True, False, Tally()
        self.sampled: dict[str, None] = {}  # why, for each kind of run that was sampled
        self.unseen = {"reset": 0.0, "step": 0.0}
        self._pending: list[Node] = []
        self._time, self._runs = Time(0), 0
        self._latest: float = 0  # the last step of an episode at which an action may be due
        self.copies.start_afresh(strictly=True)
        self._forget_draws()
        self.start = self._move(self._reset, "reset", MAX_STATES, _RESET_SAMPLES)
        self._runs = 0
        self._explore()
        self.copies.watch(thoroughly=True)

    def _explore(self) -> None:
        done, waiting = 0, list[tuple[Node, int]]()
        while True:
            for node in self._from(done):
                # Past the end of the longest episode, the states may go on without end.
                lengths = 0 if done else node.depth / min(self.limit or math.inf, self._latest + 1)
                is_full = len(self.nodes) > MAX_STATES
                if lengths >= (1 if is_full else _MOST_EPISODE_LENGTHS):
                    self.is_cut = True
                    break
                if is_full:
                    raise self._too_many(f"it has over the limit of {MAX_STATES:,} states")
                waiting += [(node, a) for a in node.offered if not self._try(node, a)]
            done, latest = len(self._pending), self._latest
            waiting = [pair for pair in waiting if not self._try(*pair)]
            if self.is_cut or (done, latest) == (len(self._pending), self._latest):
                return

    def _from(self, first: int) -> Iterator[Node]:
        position = first
        while position < len(self._pending):
            if position % 500 == 0:
                announce(f"state {position:,} of {len(self._pending):,} so far")
            if position > 10 and self._runs * len(self._pending) > MAX_RUNS * position:
                raise self._too_many(f"listing its states takes over {MAX_RUNS:,} steps")
            yield self._pending[position]
            position += 1

    def _too_many(self, cause: str) -> InputError:
        return self.simulator.too_many(cause, [node.state for node in self.nodes.values()])

    def _try(self, node: Node, action: int) -> bool:
        """Runs the action for all times at which an episode may go on. True if no more can come."""
        moves, run = node.moves.setdefault(action, []), functools.partial(self._step, node, action)
        while (time := moves[-1].last + 1 if moves else 0) < (self.limit or math.inf):
            if time > self._latest:
                return False
            if len(moves) > _LONGEST_COUNT:
                self.simulator.drop_counters()
            self._time = Time(int(time))
            moves.append(move := self._move(run, "step", _MOST_PATHS_A_STEP, _STEP_SAMPLES))
            if move.last >= self._latest and not all(outcome.end for outcome in move.outcomes):
                self._latest = move.last + 1
        return True

    def _move(self, run: Callable[..., Outcome], what: str, paths: int, samples: int) -> Move:
        checkpoint()
        outcomes: dict[Outcome, Probability] = {}
        try:
            for outcome, chance in self.copies.draws.paths(run, paths):
                outcomes[outcome] = outcomes.get(outcome, ZERO) + chance
                if self.copies.made_a_generator():
                    raise CannotBranch("makes a generator of its own")
            drawn = self.copies.drawn_so_far()
            if drawn != self._drawn:
                kind = next(k for k, part in enumerate(drawn) if part != self._drawn[k])
                raise CannotBranch(_WHAT_IT_DREW[kind])
        except (CannotBranch, Exception) as why:  # it may fail on a stand-in for a number
            if isinstance(why, InputError) or self.copies.freeze.caused(why):
                raise
            self.copies.draws.is_branching = False
            outcomes = self._sample(run, what, samples)
            reason = why if isinstance(why, CannotBranch) else "computes with a draw"
            self.sampled[f"its {what} {reason}"] = None
            return Move(self._time.now, self._time.last, outcomes, is_sampled=True)
        return Move(self._time.now, self._time.last, outcomes, is_sampled=False)

    def _sample(self, run: Callable[..., Outcome], what: str, size: int) -> dict[Outcome, fmpq]:
        """Batches, until one shows nothing new. The last tells how much the others had missed."""
        # The same seed everywhere gives the same frequencies to states that move alike.
        self.copies.seed(0)
        counts: Counter[Outcome] = Counter(map(run, range(size)))
        for _ in range(_MOST_BATCHES):
            known, size = {(one.sight, one.end) for one in counts}, counts.total()
            counts.update(batch := list(map(run, range(size, 2 * size))))
            checkpoint()
            if not (new := sum((one.sight, one.end) not in known for one in batch)):
                break
            if size >= _RESET_SAMPLES and _fewest_sights(counts) > MAX_STATES:
                if len(self.nodes) < size:
                    cause = "its observations are drawn from real numbers, or from too many"
                    raise InputError(cause, USE_ANOTHER_COMMAND)
                cause = f"{2 * size:,} runs of its {what} point to over {MAX_STATES:,} states"
                raise self._too_many(cause)
        level = 1 - (1 - CONFIDENCE) / _MOST_BATCHES  # by Clopper and Pearson, for each batch
        unseen = special.betaincinv(new + 1, size - new, level) if new < size else 1.0
        self.unseen[what] = max(self.unseen[what], float(unseen))
        self._forget_draws()
        if len({one.reward for one in counts}) > _FEW_REWARDS:
            self.sampled["real-valued rewards stand as their means"] = None
            counts = _with_mean_rewards(counts)
        return {outcome: fmpq(count, counts.total()) for outcome, count in counts.items()}

    def _forget_draws(self) -> None:
        self.copies.seed(0)  # this also drops a spare normal draw, which would be used unseen
        self.copies.made_a_generator()
        self._drawn = self.copies.drawn_so_far()

    def _reset(self, seed: int | None = None) -> Outcome:
        self.copies.restore(self.copies.at_first)
        self._put_tallies()
        return self._arrive(self.simulator.reset(seed), None)

    def _step(self, node: Node, action: int, _: int | None = None) -> Outcome:
        assert node.saved is not None
        simulator, copies = self.simulator, self.copies
        copies.restore(node.saved)
        if simulator.tallies:
            self._put_tallies()
        if counters := simulator.counters:
            copies.put({slot: Symbol(self._time, *line) for slot, line in counters.items()})
        seen = simulator.step(action)
        for slot, (rate, first) in counters.items():
            value = copies.get(slot)
            is_symbol = isinstance(value, Symbol) and value.unknown is self._time
            if not is_symbol or (value.scale, value.offset) != (rate, first + rate):  # type: ignore[attr-defined]
                simulator.drop_counters()
        return self._arrive(seen, (node, action))

    def _put_tallies(self) -> None:
        tallies = self.simulator.tallies.items()
        self.copies.put({slot: Symbol(self.tally) + first for slot, first in tallies})

    def _arrive(self, seen: Seen, came_by: tuple[Node, int] | None) -> Outcome:
        self._runs += 1
        self.simulator.check_tallies(self.tally)
        key, held = self.copies.state()
        state = self.simulator.state(key)
        self.copies.watch()
        end, depth = End.of(seen), came_by[0].depth + 1 if came_by else 0
        if (node := self.nodes.get((state, seen.offered))) is None:
            node = Node(state, key, seen.offered, None, came_by, depth)
            self.nodes[state, seen.offered] = node
        if not end and node.saved is None:
            node.key, node.came_by, node.depth = key, came_by, depth
            node.saved = self.copies.saved(held)
            self._pending.append(node)
        elif not end and state is not key and key != node.key and (node, key) not in self.twins:
            if len(self.twins) < max(_MOST_TWINS, len(self.nodes)):
                twin = Node(state, key, seen.offered, self.copies.saved(held), came_by, depth)
                self._pending.append(self.twins.setdefault((node, key), twin))
            else:
                self.has_all_twins = False
        sight = self.sights.setdefault((node, seen.observation), len(self.sights))
        return Outcome(sight, seen.reward, end)

    def horizon(self) -> tuple[bool, int | None]:
        """Whether the steps taken matter only as a limit on an episode, and that limit."""
        rows = [moves for node in self.nodes.values() for moves in node.moves.values()]
        cuts = [
            move.first + 1
            for moves in rows
            for move in moves[1:]
            if any(outcome.end is End.TRUNCATED for outcome in move.outcomes)
        ]
        own = min(cuts, default=None)
        is_plain = not self.is_cut and all(_only_truncates(moves, own) for moves in rows)
        return (True, own or self.limit) if is_plain else (False, self.limit)


def _fewest_sights(counts: Counter[Outcome]) -> float:
    """An estimate from how many were seen once and twice (Chao, 1984). It errs on the low side."""
    times = Counter(Counter(one.sight for one in counts.elements()).values())
    return times.total() + times[1] * (times[1] - 1) / (2 * times[2] + 2)


def _only_truncates(moves: Sequence[Move], horizon: int | None) -> bool:
    usual = moves[0].outcomes
    if horizon is None or all(outcome.end for outcome in usual):
        return all(move.outcomes == usual for move in moves[1:])
    last = {outcome._replace(end=outcome.end or End.TRUNCATED): p for outcome, p in usual.items()}
    before = all(move.outcomes == usual for move in moves[:-1])
    return before and moves[-1].first == horizon - 1 and moves[-1].outcomes == last


def _with_mean_rewards(counts: Mapping[Outcome, int]) -> Counter[Outcome]:
    rewards: dict[tuple[int, End], list[float]] = defaultdict(list)
    for outcome, count in counts.items():
        rewards[outcome.sight, outcome.end] += [outcome.reward] * count
    return Counter(
        {
            Outcome(sight, float(f"{math.fsum(paid) / len(paid):.6g}"), end): len(paid)
            for (sight, end), paid in rewards.items()
        }
    )
