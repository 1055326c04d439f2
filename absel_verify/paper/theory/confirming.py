"""A counterexample, and confirming its numbers in exact arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from absel_verify.core.results import Check
from absel_verify.markov.complete.state_space import ReachableStates
from absel_verify.model.expressions.numbers import ZERO, Value, fraction
from absel_verify.model.flat.exact import ENDED, Vector
from absel_verify.paper.theory.case import TheoremCase
from absel_verify.paper.theory.statements import Condition

# What is seen of the start and then of each step: `action`, `reward`, `ended` and components.
History = Sequence[Mapping[str, Value]]


@dataclass(frozen=True)
class Counterexample:
    """`premises` hold and `conclusion` fails, and `measure` gives the `numbers` that show it."""

    name: str
    lesson: str
    case: TheoremCase
    premises: Condition
    conclusion: Condition
    measure: Callable[[TheoremCase], Sequence[Fraction | None]]
    numbers: str

    def confirm(self) -> Check:
        found = " against ".join(map(str, self.measure(self.case)))
        if fault := self.premises(self.case):
            problem = f"Its premises fail: {fault}."
        elif not self.conclusion(self.case):
            problem = "Its conclusion holds after all."
        else:
            problem = "" if found == self.numbers else f"It gives {found}, not {self.numbers}."
        status = "failed" if problem else "passed"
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


def predictions(*histories: History) -> Callable[[TheoremCase], list[Fraction]]:
    """A measure: the chance of each history's last entry, in the selection task if there is one."""
    return lambda case: [
        _chance(case.task if case.model.selection else case.ground, one) for one in histories
    ]
