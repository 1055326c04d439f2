"""A small continuing MDP, listed outcome by outcome, for learners to be run on."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from absel_verify.core.errors import InputError

Array = np.ndarray
Outcome = tuple[int, int, float, int, float]  # state, action, reward, next state, chance

UNIT = (0.0, 1.0)
# Planning holds a count for each state, action and next state.
MAX_CELLS = 4_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Get one from `problem_of` or `Problem.from_arrays`.

    `name`, `n_states`, `n_actions`, `n_observations`, `state_names`, `reward_range` and `notes`
    are public. Rewards lie in [0, 1]; 0 and 1 stand for the two ends of `reward_range`.
    """

    name: str
    n_actions: int
    start: Array  # by state
    observation: Array  # by state: what a learner sees
    pair: Array  # by outcome, ascending: state * n_actions + action
    reward: Array  # by outcome
    target: Array  # by outcome
    chance: Array  # by outcome
    reward_range: tuple[float, float] = UNIT
    state_names: Sequence[str] = ()
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Problem {self.name}: {self.n_states} states, {self.n_actions} actions>"

    @classmethod
    def from_arrays(
        cls, transitions: ArrayLike, rewards: ArrayLike, *, name: str = "problem", start: int = 0
    ) -> Problem:
        """`transitions[s, a, s']` are probabilities, and `rewards[s, a]` are mean rewards.

        Each reward is drawn from the two ends of the range, so within [0, 1] it is Bernoulli.
        """
        moves, means = np.asarray(transitions, float), np.asarray(rewards, float)
        if means.ndim != 2 or not means.size or moves.shape != (*means.shape, len(means)):
            raise InputError(
                f"transitions have shape {moves.shape} and rewards {means.shape}",
                "They need shapes (states, actions, states) and (states, actions).",
            )
        if not np.isfinite(means).all():
            raise InputError("a reward is not a finite number")
        for state, action in np.argwhere(~(abs(moves.sum(2) - 1) < 1e-6) | (moves.min(2) < 0)):
            raise InputError(
                f"transitions[{state}, {action}] is not a probability distribution",
                "Its entries must be at least 0 and sum to 1.",
            )
        if not 0 <= start < len(means):
            raise InputError(f"the start is {start}", f"States run from 0 to {len(means) - 1}.")
        low, high = _range_of(means)
        shares, moves = (means - low) / (high - low), moves / moves.sum(2, keepdims=True)
        outcomes = [
            (state, action, reward, target, moves[state, action, target] * chance)
            for state, action, target in np.argwhere(moves)
            for reward, chance in ((high, shares[state, action]), (low, 1 - shares[state, action]))
            if chance
        ]
        first = np.eye(1, len(means), start)[0]
        return enumerated_problem(name, means.shape[1], first, outcomes, reward_range=(low, high))

    @property
    def n_states(self) -> int:
        return len(self.start)

    @cached_property
    def n_observations(self) -> int:
        return int(self.observation.max()) + 1

    def seen_through(self, labels: Sequence[int] | Array) -> Problem:
        """The same problem, in which a learner sees only `labels[state]`: a fixed abstraction."""
        seen = np.asarray(labels)
        if seen.shape != (self.n_states,):
            raise InputError(f"there are {seen.size} labels for {self.n_states} states")
        return replace(self, observation=np.unique(seen, return_inverse=True)[1].astype(np.int64))

    def state_name(self, state: int) -> str:
        return self.state_names[state] if self.state_names else f"state {state}"

    @cached_property
    def first_outcome(self) -> Array:
        """Where each pair's outcomes begin, and at last where they end."""
        return np.searchsorted(self.pair, np.arange(self.n_states * self.n_actions + 1))

    @cached_property
    def cumulative(self) -> Array:
        """Each outcome's chance with those before it in its pair. The last is past every draw."""
        parts = np.split(self.chance, self.first_outcome[1:-1])
        total = np.concatenate([np.cumsum(part) for part in parts])
        total[self.first_outcome[1:] - 1] = 2.0
        return total

    @cached_property
    def mean_rewards(self) -> Array:
        return np.bincount(self.pair, self.chance * self.reward).reshape(self.n_states, -1)

    @cached_property
    def moves(self) -> sparse.csr_array:
        """Pairs × next states."""
        shape = (self.n_states * self.n_actions, self.n_states)
        return sparse.csr_array((self.chance, (self.pair, self.target)), shape=shape)

    @cached_property
    def graph(self) -> sparse.csr_array:
        """States × the states that some action can lead to."""
        arcs = (self.pair // self.n_actions, self.target)
        return sparse.csr_array((self.chance, arcs), shape=(self.n_states, self.n_states))

    @cached_property
    def fingerprint(self) -> str:
        parts = (self.start, self.observation, self.pair, self.reward, self.target, self.chance)
        digest = hashlib.sha256()
        for part in parts:
            digest.update(np.round(part.astype("<f8"), 12).tobytes())
        return digest.hexdigest()[:16]


def enumerated_problem(
    name: str,
    n_actions: int,
    start: Array,
    outcomes: Iterable[Outcome],
    *,
    reward_range: tuple[float, float] | None = None,
) -> Problem:
    """A problem from its outcomes, with the rewards rescaled if any lies outside [0, 1]."""
    state, action, reward, target, chance = np.array(list(outcomes), float).T
    pair = (state * n_actions + action).astype(np.int64)
    order = np.argsort(pair, kind="stable")
    low, high = reward_range or _range_of(reward)
    return Problem(
        name,
        n_actions,
        start,
        np.arange(len(start), dtype=np.int64),
        pair[order],
        (reward[order] - low) / (high - low),
        target[order].astype(np.int64),
        chance[order],
        (low, high),
    )


def check_size(name: str, n_states: int, n_actions: int) -> None:
    if n_states * n_states * n_actions > MAX_CELLS:
        raise InputError(
            f"{name} has at least {n_states:,} states and {n_actions:,} actions, and tabular "
            f"learners hold states² × actions counts, here at most {MAX_CELLS:,}",
            "Use a smaller instance (--set name=value), or smaller candidates.",
        )


def require(holds: bool, name: str, value: object, wanted: str) -> None:
    if not holds:
        raise InputError(f"{name} is {value!r}", f"Use {wanted}.")


def _range_of(rewards: Array) -> tuple[float, float]:
    low, high = float(rewards.min()), float(rewards.max())
    if low >= 0 and high <= 1:
        return UNIT
    return (low, high) if low < high else (low, low + 1)
