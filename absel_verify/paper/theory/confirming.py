"""A counterexample, and what confirms one in exact arithmetic."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from absel_verify.analysis.off_policy import bias
from absel_verify.core.results import Check, CheckStatus
from absel_verify.markov.complete.state_space import ReachableStates
from absel_verify.model.expressions.numbers import ONE, ZERO, Probability, Value, fraction
from absel_verify.model.flat.exact import ENDED, Vector
from absel_verify.paper.theory.case import TheoremCase
from absel_verify.paper.theory.hypotheses import Fault, first
from absel_verify.paper.theory.statements import Condition

# What is seen of the start and then of each step: `action`, `reward`, `ended` and components.
History = Sequence[Mapping[str, Value]]
Measure = Callable[[TheoremCase], Sequence[Fraction | None]]


@dataclass(frozen=True)
class Counterexample:
    """`premises` hold and `conclusion` fails, and `measure` gives the `numbers` that show it."""

    name: str
    lesson: str
    case: TheoremCase
    premises: Condition
    conclusion: Condition
    measure: Measure
    numbers: str

    def confirm(self) -> Check:
        found = " against ".join(map(str, self.measure(self.case)))
        if fault := self.premises(self.case):
            problem = f"Its premises fail: {fault}."
        elif not self.conclusion(self.case):
            problem = "Its conclusion holds after all."
        else:
            problem = "" if found == self.numbers else f"It gives {found}, not {self.numbers}."
        status: CheckStatus = "failed" if problem else "passed"
        return Check(
            f"counterexample-{self.name}", status, 1, problem or f"{self.lesson}: {found}."
        )


def _chance(ground: ReachableStates, history: History) -> Fraction:
    """The probability of the last entry of `history`, given the others."""

    def fits(state: int, seen: Mapping[str, Value]) -> bool:
        if state == ENDED or seen.get("ended"):
            return state == ENDED and seen.get("ended", seen.keys() <= {"action", "reward"})
        return all(seen.get(var.name, v) == v for var, v in ground.environment(state).items())

    belief: Vector = {s: p for s, p in ground.start.items() if fits(s, history[0])}
    for seen in history[1:]:
        going = {state: weight for state, weight in belief.items() if state != ENDED}
        belief, mass = {}, sum(going.values(), ZERO)
        for state, weight in going.items():
            for reward_id, entered, p in ground.moves(state)[seen.get("action", "act")]:
                reward = ground.dynamics.rewards[reward_id]
                if seen.get("reward", reward) == reward and fits(entered, seen):
                    belief[entered] = belief.get(entered, ZERO) + weight * p / mass
    return fraction(sum(belief.values(), ZERO))


def predictions(*histories: History) -> Measure:
    """A measure: the chance of each history's last entry, in the selection task if there is one."""
    return lambda case: [
        _chance(case.task if case.model.selection else case.ground, one) for one in histories
    ]


# Other readings of "irrelevant" (Definition 2), for a kept set that is empty. Under each, Theorem 1
# fails with irrelevant components alone. The second is not what the paper prints. Each gives None
# if every component is irrelevant in its sense.


def _rewards(ground: ReachableStates, belief: Vector) -> dict[Value, Probability]:
    """The distribution of the reward under each action."""
    distribution: dict[Value, Probability] = defaultdict(lambda: ZERO)
    mass = sum(belief.values(), ZERO)
    for state, weight in belief.items():
        for action, outcomes in ground.moves(state).items():
            for signal, _, chance in outcomes:
                distribution[action, signal] += weight * chance / mass
    return distribution


def irrelevant_on_average(case: TheoremCase) -> Fault:
    """Equation 7 as it stands: the other components are averaged out, here under random play."""
    ground = case.ground

    def at_random(state: int) -> dict[Value, Probability]:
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
