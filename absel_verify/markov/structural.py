"""The `graph` method: a proof read off the graph, at a cost that follows the model's size.

If all that matters and is not seen whole is i.i.d. noise, then after every history the belief is
the noise's own distribution given what is seen now. So one transition kernel predicts what is next.
"""

from __future__ import annotations

from dataclasses import dataclass

from absel_verify.core.budget import Budget
from absel_verify.core.results import listed
from absel_verify.markov.workspace import Workspace
from absel_verify.model.factored_mdp import Abstraction
from absel_verify.model.graph.graph import DependencyGraph


@dataclass(frozen=True)
class GraphProof:
    """In the `cone` of influence, all that is not seen whole is i.i.d. `noise`; or every episode
    is one step."""

    cone: tuple[str, ...]
    noise: tuple[str, ...]
    one_step: bool = False

    @property
    def reason(self) -> str:
        if self.one_step:
            return "every episode is one step long, so there is no history"
        if self.noise:
            return f"all that matters and is not kept whole is i.i.d. noise: {listed(self.noise)}"
        return (
            "nothing that is dropped can reach what is kept, the reward, the end or the available "
            "actions"
        )

    @property
    def bisimulation(self) -> bool | None:
        return None if self.noise or self.one_step else True


def attempt(workspace: Workspace, abstraction: Abstraction, budget: Budget) -> GraphProof | None:
    workspace.count_a_walk(budget)
    return prove_by_graph(workspace.structure, abstraction)


def prove_by_graph(
    structure: DependencyGraph, abstraction: Abstraction, *, from_the_start: bool = True
) -> GraphProof | None:
    cone = structure.cone_of_influence(abstraction.reads)
    hidden = tuple(name for name in cone if name not in abstraction.kept_components)
    if not hidden or structure.iid_noise(cone, from_the_start=from_the_start).issuperset(hidden):
        return GraphProof(cone, hidden)
    if structure.is_bandit and structure.availability_reads <= abstraction.kept_components:
        return GraphProof(cone, (), one_step=True)
    return None
