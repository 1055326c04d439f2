"""Conditions (A) and (B), under which dropped components are mere noise. See docs/theory.md.

The dropped components are split into the *noise* G and the rest H. Each function gives None if its
condition holds on the reachable states, and otherwise a `Violation`.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum

from absel_verify.core.results import listed
from absel_verify.markov.complete.belief_basis import successors
from absel_verify.markov.complete.state_space import Clash, ReachableStates
from absel_verify.model.expressions.numbers import ONE, ZERO, Probability
from absel_verify.model.factored_mdp import Abstraction, State
from absel_verify.model.flat.exact import ENDED

Noise = Collection[str]

_MAX_SPLITS = 256


class Requirement(Enum):
    """The parts of the two conditions, each with how its failure reads."""

    AVAILABILITY = "(A) fails: the look-alike states {where} have different available actions"
    OUTPUTS = (
        "(A) fails: the states {where} agree on what is kept and on the noise, yet behave "
        "differently"
    )
    STEP = "(B) fails: the next {noise} has more than one distribution, after {where}"
    START = "(B) fails: {noise} has another distribution at the start, at {where}"


@dataclass(frozen=True)
class Violation:
    requirement: Requirement
    where: Clash
    noise: tuple[str, ...] = ()

    @property
    def is_of_condition_b(self) -> bool:
        return self.requirement in (Requirement.STEP, Requirement.START)

    def __str__(self) -> str:
        return self.requirement.value.format(where=self.where, noise=listed(self.noise))


def availability_violation(ground: ReachableStates, seen: Abstraction) -> Violation | None:
    where = ground.unfixed(seen, [tuple(ground.moves(state)) for state in ground.states])
    return Violation(Requirement.AVAILABILITY, where) if where else None


def outputs_violation(ground: ReachableStates, seen: Abstraction, noise: Noise) -> Violation | None:
    """(A): S fixes the available actions, and S, G and the action fix the distribution of (S',
    reward, end)."""
    observed = ground.observed(seen)

    def distribution(state: int) -> dict[Hashable, Probability]:
        return {
            (action, observation): sum(child.values(), ZERO)
            for action in ground.moves(state)
            for observation, child in successors(
                observed, {state: ONE}, action, ground.budget
            ).items()
        }

    if found := availability_violation(ground, seen):
        return found
    where = ground.clash(
        (state, (observed.observation_id[state], ground.part(state, noise)), distribution(state))
        for state in ground.states
    )
    return Violation(Requirement.OUTPUTS, where, tuple(noise)) if where else None


def step_violation(
    ground: ReachableStates, seen: Abstraction, noise: Noise, apart: bool = False
) -> Violation | None:
    """(B) for steps: one table q(g | s) is the distribution of G' given all that came before, S'
    and the reward. With `apart`, also given H'."""
    where = ground.clash(_step_distributions(ground, seen, noise, apart))
    return Violation(Requirement.STEP, where, tuple(noise)) if where else None


def start_violation(
    ground: ReachableStates, seen: Abstraction, noise: Noise, apart: bool = False
) -> Violation | None:
    """(B) for the start: G starts with that distribution given S. With `apart`, given H too."""
    later: dict[int, object] = {}
    for _, label, distribution in _step_distributions(ground, seen, noise, apart):
        if later.setdefault(label, distribution) != distribution:
            later[label] = None  # no table to hold the start against; `step_violation` says so
    first = ((None, state, chance) for state, chance in ground.start.items())
    for state, label, distribution in _distributions(ground, seen, noise, apart, first):
        if later.setdefault(label, distribution) not in (distribution, None):
            return Violation(Requirement.START, Clash((ground.values(state),)), tuple(noise))
    return None


def violation(
    ground: ReachableStates, seen: Abstraction, noise: Noise, apart: bool = False
) -> Violation | None:
    """The first of (A) and (B) to fail."""
    return (
        outputs_violation(ground, seen, noise)
        or step_violation(ground, seen, noise, apart)
        or start_violation(ground, seen, noise, apart)
    )


def find_noise(
    ground: ReachableStates, seen: Abstraction, apart: bool = False
) -> tuple[tuple[str, ...], Violation | None]:
    """A smallest G with (A) and (B), and None; or a smallest with (A), and where (B) fails."""
    dropped = tuple(name for name in ground.names if name not in seen.kept_components)
    sizes = range(len(dropped) + 1)
    splits = (noise for size in sizes for noise in itertools.combinations(dropped, size))
    nearest = None
    for noise in [*itertools.islice(splits, _MAX_SPLITS), dropped]:
        if (found := violation(ground, seen, noise, apart)) is None:
            return noise, None
        if nearest is None and found.is_of_condition_b:
            nearest = noise, found
    return nearest or (dropped, found)


def _step_distributions(
    ground: ReachableStates, seen: Abstraction, noise: Noise, apart: bool
) -> Iterator[tuple[int, int, dict[State, Probability]]]:
    for state in ground.states if noise else ():
        for outcomes in ground.moves(state).values():
            ground.budget.spend(10 + 8 * len(outcomes))
            going = (outcome for outcome in outcomes if outcome[1] != ENDED)
            for _, label, distribution in _distributions(ground, seen, noise, apart, going):
                yield state, label, distribution


def _distributions(
    ground: ReachableStates,
    seen: Abstraction,
    noise: Noise,
    apart: bool,
    outcomes: Iterable[tuple[Hashable, int, Probability]],
) -> Iterator[tuple[int, int, dict[State, Probability]]]:
    """The noise's distribution given the reward and the rest, with such a state and its label."""
    label = ground.observed(seen).observation_id
    rest = [name for name in ground.names if apart and name not in noise]
    distributions: dict[tuple[Hashable, int, State], dict[State, Probability]] = defaultdict(
        lambda: defaultdict(lambda: ZERO)
    )
    example = {}
    for reward_id, state, chance in outcomes:
        given = reward_id, label[state], ground.part(state, rest)
        distributions[given][ground.part(state, noise)] += chance
        example[given] = state
    for given, distribution in distributions.items():
        mass = sum(distribution.values(), ZERO)
        yield example[given], given[1], {values: p / mass for values, p in distribution.items()}
