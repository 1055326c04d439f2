"""An environment as it is stepped for a model: its actions, its state and its counters."""

from __future__ import annotations

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, NoReturn

import numpy as np
from flint import fmpq
from gymnasium import spaces

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError
from absel_verify.formats.importers.environments import USE_ANOTHER_COMMAND, Environment
from absel_verify.formats.importers.gymnasium.branching import Symbol, Tally, Time
from absel_verify.formats.importers.gymnasium.copies import Copies, Key, Slot, StartAgain
from absel_verify.formats.importers.gymnasium.frozen import Fields, is_real, text_of
from absel_verify.model.expressions.numbers import Value

StateFunction = Callable[[Environment], Mapping[str, object]]

MAX_ACTIONS = 1_000

_TRIAL_STEPS, _LONGEST_TRIAL = 1_000, 100


class Seen(NamedTuple):
    """What a reset or a step shows. `offered` are the positions of the available actions."""

    observation: Hashable
    reward: float
    terminated: bool
    truncated: bool
    offered: tuple[int, ...]


class Simulator:
    """`counters` are the attributes that count an episode's steps: their rate and first value.
    `tallies` are the numbers that a reset leaves as they are, with their present values."""

    def __init__(self, copies: Copies, given: StateFunction | None, obeys_masks: bool) -> None:
        self.copies, self._given, self._obeys_masks = copies, given, obeys_masks
        self.actions = _actions_of(getattr(copies.env, "action_space", None))
        self._all = tuple(range(len(self.actions)))
        self._played = list(self.actions.values())
        self.counters: dict[Slot, tuple[fmpq, fmpq]] = {}
        self.tallies: dict[Slot, float] = {}
        self.carried: set[str] = set()  # what earlier episodes leave behind, and this one reads
        self.has_masks = False
        self._asked = copies.env
        copies.seed(0)
        self.reset(0)
        copies.take_as_first()
        list(self.episode(0, _LONGEST_TRIAL))
        self._learn_what_changes()
        self._try_out()

    def reset(self, seed: int | None) -> Seen:
        observation, info = (
            self.copies.env.reset() if seed is None else self.copies.env.reset(seed=seed)
        )
        return Seen(self.copies.freeze(observation), 0.0, False, False, self._offered(info))

    def step(self, action: int) -> Seen:
        played = self._played[action]
        played = played.copy() if isinstance(played, np.ndarray) else played
        observation, reward, ended, cut, info = self.copies.env.step(played)
        if not math.isfinite(paid := float(str(reward) if type(reward) is np.float32 else reward)):
            raise InputError(f"it pays a reward of {paid}", "Give finite rewards.")
        offered = () if ended and self.has_masks else self._offered(info, bool(cut))
        return Seen(self.copies.freeze(observation), paid, bool(ended), bool(cut), offered)

    def _offered(self, info: object, may_be_none: bool = False) -> tuple[int, ...]:
        mask = info.get("action_mask") if self._obeys_masks and isinstance(info, dict) else None
        if mask is None:
            return self._all
        self.has_masks, offered = True, tuple(np.flatnonzero(mask).tolist())
        if np.shape(mask) != (len(self._all),) or not (offered or may_be_none):
            cause = 'its info["action_mask"] does not mark some of its actions'
            raise InputError(cause, "Correct it, or add --set action_mask=false.")
        return offered

    def state(self, key: Key) -> Hashable:
        """The user's state if there is one, and else `key`."""
        if self._given is None:
            return key
        try:
            state = self._given(self._asked)
        except Exception as error:  # a user's function may raise anything
            if self.copies.freeze.caused(error):
                raise
            if isinstance(error, AttributeError) and self._asked is not self.copies.layers[-1]:
                self._asked = self.copies.layers[-1]  # wrappers do not pass attributes on
                return self.state(key)
            cause = f"the state function raised {type(error).__name__}: {error}"
            raise InputError(cause, "It takes the environment, and returns a dict.") from error
        if not isinstance(state, Mapping) or not all(isinstance(name, str) for name in state):
            cause = f"the state function returned a {type(state).__name__}"
            raise InputError(cause, 'Return a dict of components, such as {"x": env.x}.')
        return Fields(sorted((name, self.copies.freeze(part)) for name, part in state.items()))

    def columns(self, states: Sequence[Value]) -> dict[Slot, list[Hashable]]:
        """Each attribute that is not the same in all of `states`, with its value in each."""
        rows, first = [dict(state) for state in states], self.copies.first
        if self._given:
            names = dict.fromkeys([*self._order, *(name for row in rows for name in row)])
            return {(0, name): [row.get(name) for row in rows] for name in names}
        order = {slot: k for k, slot in enumerate(first)}
        slots = sorted(set().union(*rows), key=lambda s: (-s[0], order.get(s, len(order)), s[1]))
        return {slot: [row.get(slot, first.get(slot)) for row in rows] for slot in slots}

    def too_many(self, cause: str, states: Sequence[Hashable]) -> InputError:
        sizes = {slot[1]: set(column) for slot, column in self.columns(states).items()}
        name = max(sizes, key=lambda name: len(sizes[name]), default="its observation")
        if name in sizes and is_real(tuple(itertools.islice(sizes[name], 100))):
            cause = f"its state is real-valued: {name} took {len(sizes[name]):,} values"
        elif name in sizes:
            cause += f", and {name} has taken {len(sizes[name]):,} values"
        return InputError(
            cause, f"If {name} does not matter, give a --state without it. {USE_ANOTHER_COMMAND}"
        )

    def episode(self, seed: int, longest: int) -> Iterator[tuple[int | None, Seen]]:
        """Random play on the real draws: the reset, and then each action with what it shows."""
        self.copies.seed(seed)
        seen, rng = self.reset(seed), random.Random(f"actions {seed}")
        yield None, seen
        for _ in range(longest):
            checkpoint()
            yield (action := rng.choice(seen.offered)), (seen := self.step(action))
            if seen.terminated or seen.truncated:
                return

    def _try_out(self) -> None:
        """Plays episodes one after another, and then each on a new copy. They have to agree."""
        copies, longest = self.copies, min(_LONGEST_TRIAL, self.copies.time_limit or _LONGEST_TRIAL)
        episodes: list[list[tuple[int | None, Seen]]] = []
        starts, states, steps, changing = [], [], 0, set[Slot]()
        lines: dict[Slot, set[tuple[int, Value]]] = defaultdict(set)
        while steps < _TRIAL_STEPS:
            episodes.append([])
            for time, event in enumerate(self.episode(len(episodes), longest)):
                episodes[-1].append(event)
                key, _ = copies.state()
                changing |= {slot for slot, _ in key}
                starts += [key] * (time == 0)
                states.append(self.state(key))
                for slot, value in copies.attributes().items():
                    lines[slot].add((time, value if isinstance(value, int | np.integer) else None))
                steps += 1
        self._order = list(self._given(self._asked)) if self._given else []
        self._learn_what_changes()
        copies.copied |= changing
        copies.start_afresh(strictly=False)
        carried: set[Slot] = set()
        for seed, (events, start) in enumerate(zip(episodes, starts, strict=True), 1):
            copies.restore(copies.at_first)
            again = self.episode(seed, longest)
            first = next(again)
            carried |= {slot for slot, _ in copies.state()[0] ^ start}
            if [first, *again] != events:
                raise _not_repeatable(carried)
            self._learn_what_changes()
        copies.restore(copies.at_first)
        numbers = {slot: copies.get(slot) for slot in carried}
        self.tallies = {slot: n for slot, n in numbers.items() if isinstance(n, int | float)}
        self.counters = {
            slot: line
            for slot, points in lines.items()
            if slot not in carried
            and not copies.freeze.only_draws(slot[1])
            and (line := _line(points))
        }
        copies.aside |= {*self.counters, *self.tallies}
        if self._state_reads_the_time():
            self._forget(self.counters)
        for slot, column in self.columns(states).items():
            if (
                slot not in copies.aside
                and len(values := set(column)) > steps / 2
                and is_real(tuple(values))
            ):
                raise self.too_many("its state is real-valued", states)

    def _learn_what_changes(self) -> None:
        try:
            self.copies.watch(thoroughly=True)
        except StartAgain:
            self.copies.start_afresh(strictly=False)

    def _state_reads_the_time(self) -> bool:
        time = Time(0)
        self.copies.put({slot: Symbol(time, *line) for slot, line in self.counters.items()})
        try:
            self.state(frozenset())
        except InputError:
            return True
        return time.last < math.inf

    def _forget(self, symbolic: dict[Slot, Value]) -> None:
        self.copies.aside -= symbolic.keys()
        symbolic.clear()

    def drop_counters(self) -> NoReturn:
        """From now on they are attributes like any other, which is slower and always right."""
        self._forget(self.counters)
        raise StartAgain

    def check_tallies(self, tally: Tally) -> None:
        """They stay out of the state for as long as they are only added to."""
        for slot in self.tallies:
            value = self.copies.get(slot)
            if tally.is_read:
                self.carried |= {name for _, name in self.tallies}
            if not isinstance(value, Symbol) or value.unknown is not tally:
                self.copies.aside.remove(slot)
                del self.tallies[slot]
                raise StartAgain

    def learn_from(self, error: Exception) -> bool:
        """Whether a stand-in or a missing attribute may have caused `error`, and is now gone."""
        if isinstance(error, AttributeError) and self.copies.freeze.caused(error):
            self.copies.freeze.needed.add(str(error.name))
            return True
        if not (symbolic := self.counters or self.tallies):
            return False
        self.carried |= {name for _, name in symbolic} if symbolic is self.tallies else set()
        self._forget(symbolic)
        return True


def _line(points: set[tuple[int, Value]]) -> tuple[fmpq, fmpq] | None:
    """The rate and first value of a number that goes up or down by one each step."""
    values = dict(points)
    if len(values) < max(len(points), 2) or None in values.values() or 0 not in values:
        return None
    for rate in (1, -1):
        if all(type(v) is not bool and v == values[0] + rate * t for t, v in values.items()):
            return fmpq(rate), fmpq(int(values[0]))
    return None


def _not_repeatable(carried: set[Slot]) -> InputError:
    names = ", ".join(sorted(name for _, name in carried)[:5])
    cause = "two copies with the same seed and actions differ, so "
    if carried:
        cause += f"{names} carries over from one episode to the next, or is not seeded"
    else:
        cause += "it keeps state outside itself, or draws without a seed"
    return InputError(cause, USE_ANOTHER_COMMAND)


def _actions_of(space: object) -> dict[Value, Value]:
    """Each action under its name."""
    if isinstance(space, spaces.Discrete):
        axes = [range(int(space.start), int(space.start + space.n))]
    elif isinstance(space, spaces.MultiDiscrete):
        axes = [range(a, a + n) for a, n in zip(space.start.flat, space.nvec.flat, strict=True)]
    elif isinstance(space, spaces.MultiBinary):
        axes = [range(2)] * math.prod(space.shape)
    elif isinstance(space, spaces.Tuple) and all(isinstance(one, spaces.Discrete) for one in space):
        axes = [range(int(one.start), int(one.start + one.n)) for one in space]
    else:
        raise InputError(f"its actions are not discrete ({str(space)[:60]})", USE_ANOTHER_COMMAND)
    if (count := math.prod(map(len, axes))) > MAX_ACTIONS:
        cause = f"it has {count:,} actions, over the limit of {MAX_ACTIONS:,}"
        raise InputError(cause, USE_ANOTHER_COMMAND)
    if isinstance(space, spaces.Discrete):
        return {action: action for action in axes[0]}
    if isinstance(space, spaces.Tuple):
        return {text_of(parts): parts for parts in itertools.product(*axes)}
    return {
        text_of(parts): np.array(parts, space.dtype).reshape(space.shape)
        for parts in itertools.product(*axes)
    }
