"""One instance for a theorem to be tried on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from absel_verify.analysis.off_policy.bias import Behaviour
from absel_verify.markov.complete.state_space import ReachableStates
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.factored_mdp import Abstraction, Model, keeping
from absel_verify.model.policy import Policy, policy_of
from absel_verify.model.selection_task import TASK_ABSTRACTION, task_of
from absel_verify.model.spec.selection import Selection, selection_of

EPSILON = Fraction(1, 5)

Rows = Sequence[Mapping[str, Value]]


@dataclass(frozen=True, eq=False, repr=False)
class TheoremCase:
    """`kept` is S, or the abstraction that is updated; `noise` is G. The agent is ε-greedy around
    `behaviour[t]` at step t, and the last goes on for ever. `greedy` is the updated abstraction's
    own policy. With `exploratory`, a sample is used only when the coin fired."""

    model: Model
    kept: Sequence[str] = ()
    noise: Sequence[str] = ()
    behaviour: Sequence[Rows] = ()
    greedy: Rows = ()
    exploratory: bool = False

    def __repr__(self) -> str:
        parts = ("kept", "noise", "behaviour", "greedy", "exploratory")
        notes = (f"# {name}: {getattr(self, name)}" for name in parts if getattr(self, name))
        return "\n".join([repr(self.model).rstrip(), *notes])

    @property
    def key(self) -> str:
        """The same for cases that were drawn alike."""
        parts = self.kept, self.noise, self.behaviour, self.greedy, self.exploratory
        return repr((getattr(self.model, "description", self.model), parts))

    @cached_property
    def ground(self) -> ReachableStates:
        return ReachableStates(self.model)

    @cached_property
    def seen(self) -> Abstraction:
        return keeping(self.kept)

    @cached_property
    def policies(self) -> list[Policy]:
        return [policy_of(self.model, rows) for rows in self.behaviour]

    @cached_property
    def agents(self) -> list[Behaviour]:
        return [Behaviour(self.ground, policy, EPSILON) for policy in self.policies]

    @cached_property
    def own(self) -> Behaviour:
        return Behaviour(self.ground, policy_of(self.model, self.greedy), EPSILON)

    @cached_property
    def selection(self) -> Selection:
        return selection_of(self.model)

    @cached_property
    def task(self) -> ReachableStates:
        return ReachableStates(task_of(self.model, self.selection, timed=False))

    @property
    def task_view(self) -> Abstraction:
        return self.task.model.abstractions[TASK_ABSTRACTION]
