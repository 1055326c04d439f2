"""The `invariant` method: what is seen fixes what is not, as in a one-hot code.

Only the components upstream of the hidden ones are enumerated, so the rest of the model may be
huge. If what is seen fixes everything that matters, the abstraction is a bisimulation.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError
from absel_verify.core.results import listed
from absel_verify.markov.workspace import Workspace
from absel_verify.model.expressions.rule import topological_order
from absel_verify.model.expressions.tree import ACTION, next_value, now
from absel_verify.model.factored_mdp import Abstraction, State
from absel_verify.model.flat.exact import ExactMDP
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.inference.variable_elimination import tuple_getter


@dataclass(frozen=True)
class InvariantProof:
    """In every state that `tracked` can reach, its components seen whole fix those of `fixed`."""

    tracked: tuple[str, ...]
    fixed: tuple[str, ...]

    @property
    def reason(self) -> str:
        return f"in every reachable state, what is kept fixes {listed(self.fixed)}"

    @property
    def bisimulation(self) -> bool:
        return True


def attempt(
    workspace: Workspace, abstraction: Abstraction, budget: Budget
) -> InvariantProof | None:
    budget.spend(10 * workspace.n_rules)
    kept = abstraction.kept_components
    hidden = tuple(name for name in workspace.cone(abstraction) if name not in kept)
    dynamics = fixing(workspace, kept, hidden, budget)
    return InvariantProof(dynamics.names, hidden) if dynamics else None


def fixing(
    workspace: Workspace, kept: Collection[str], hidden: Sequence[str], budget: Budget
) -> ExactMDP | None:
    """A part of the model in all of whose states `kept` fix `hidden`, if one is found."""
    upstream = workspace.structure.upstream(map(now, hidden))
    for tracked in dict.fromkeys([upstream, _with_twins(workspace.structure, upstream)]):
        # With `available` left out, a rule may meet an action for which it need not be valid.
        with contextlib.suppress(InputError):
            dynamics = workspace.dynamics(tracked, budget, outputs=False)
            if find_violation(dynamics, kept, hidden, budget) is None:
                return dynamics
    return None


def _with_twins(structure: DependencyGraph, upstream: Sequence[str]) -> tuple[str, ...]:
    """`upstream`, and the components that might be twins of some of it."""
    model = structure.model
    inside = {
        *map(now, upstream),
        *topological_order(model.step_network, map(next_value, upstream)),
    }
    copied_at_start = set(topological_order(model.start_network, map(now, upstream)))

    def may_be_twin(name: str) -> bool:
        part = model.components[name]
        reads = part.next.expr.reads - {now(name), ACTION}
        tied = reads or now(name) in copied_at_start or part.start.expr.reads & inside
        return next_value(name) in inside or (
            bool(tied) and reads <= inside and not part.next.expr.random
        )

    return structure.upstream(map(now, [*upstream, *filter(may_be_twin, model.components)]))


def find_violation(
    dynamics: ExactMDP, seen: Collection[str], hidden: Iterable[str], budget: Budget
) -> tuple[State, State] | None:
    """Two reachable states that agree on `seen` and differ on `hidden`, if there are any."""
    position = {name: k for k, name in enumerate(dynamics.names)}
    visible = tuple_getter([k for name, k in position.items() if name in seen])
    unseen = tuple_getter([position[name] for name in hidden])
    first: dict[State, State] = {}
    for number in dynamics.reachable(budget):
        state = dynamics.states[number]
        earlier = first.setdefault(visible(state), state)
        if unseen(earlier) != unseen(state):
            return earlier, state
    return None
