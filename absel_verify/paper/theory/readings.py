"""Other readings of "irrelevant" (Definition 2), for a kept set that is empty.

Under each of them Theorem 1 fails with irrelevant components alone. The second is not what the
paper prints. Each gives None if every component is irrelevant in its sense.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from absel_verify.analysis.off_policy import bias
from absel_verify.markov.complete.state_space import ReachableStates
from absel_verify.model.expressions.numbers import ONE, ZERO
from absel_verify.model.flat.exact import Vector
from absel_verify.paper.theory.case import TheoremCase
from absel_verify.paper.theory.hypotheses import Fault, first


def _rewards(ground: ReachableStates, belief: Vector) -> dict[Any, Any]:
    """The distribution of the reward under each action."""
    distribution: dict[Any, Any] = defaultdict(lambda: ZERO)
    mass = sum(belief.values(), ZERO)
    for state, weight in belief.items():
        for action, outcomes in ground.moves(state).items():
            for signal, _, chance in outcomes:
                distribution[action, signal] += weight * chance / mass
    return distribution


def irrelevant_on_average(case: TheoremCase) -> Fault:
    """Equation 7 as it stands: the other components are averaged out, here under random play."""
    ground = case.ground

    def at_random(state: int) -> dict[Any, Any]:
        return dict.fromkeys(ground.moves(state), ONE / len(ground.moves(state)))

    return first(
        f"{name} tells about the reward"
        for visits in bias.state_distributions(ground, [at_random])
        for name in ground.names
        for value in {ground.part(state, [name]) for state in visits}
        if _rewards(ground, {s: p for s, p in visits.items() if ground.part(s, [name]) == value})
        != _rewards(ground, visits)
    )


def irrelevant_where_reachable(case: TheoremCase) -> Fault:
    """Changing one component alone, from one reachable state to another, changes nothing."""
    ground = case.ground
    return first(
        ground.clash(
            (state, ground.part(state, set(ground.names) - {name}), _rewards(ground, {state: ONE}))
            for state in ground.states
        )
        for name in ground.names
    )


def irrelevant_but_for_the_end(case: TheoremCase) -> Fault:
    """No component changes the reward, and the end of the episode is not counted."""
    ground = case.ground
    return ground.clash((state, (), _rewards(ground, {state: ONE})) for state in ground.states)
