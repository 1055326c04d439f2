"""The reachable states of a model, found without making any probability exact."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from absel_verify.core.budget import Budget
from absel_verify.model.expressions.tree import now
from absel_verify.model.factored_mdp import State
from absel_verify.model.flat.batch_inference import rows_of
from absel_verify.model.flat.enumeration import EnumeratedMDP, enumerate_states
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.transition_kernel import TransitionKernel


def reachable_states(
    structure: DependencyGraph, cone: tuple[str, ...], budget: Budget
) -> list[State]:
    """As values of the components in `cone`, which is a cone of influence."""
    budget.spend()
    if cone and (kernel := structure.original.kernel):
        return [(state,) for state in reachable_in(kernel).tolist()]
    return states_of(enumerate_states(structure, cone, budget), cone)


def states_of(enumerated: EnumeratedMDP, cone: tuple[str, ...]) -> list[State]:
    """In the order of the enumeration, without the end."""
    columns = [enumerated.columns[now(name)] for name in cone]
    return list(rows_of(columns, np.arange(len(enumerated.mdp.node) - 1)))


def reachable_in(kernel: TransitionKernel) -> NDArray[np.intp]:
    """The states, ascending, that an agent can be in. It never sees one that ends the episode."""
    count, starts = kernel.n_states, np.flatnonzero(kernel.start_weight)
    row = np.repeat(np.arange(kernel.available.size), np.diff(kernel.first_entry))
    going = kernel.available.ravel()[row] & ~kernel.terminal[kernel.next_state]
    sources = np.append(row[going] // kernel.n_actions, np.full(len(starts), count))
    targets = np.append(kernel.next_state[going], starts)
    arcs = np.ones(len(sources), bool), (sources, targets)
    graph = sparse.csr_array(arcs, shape=(count + 1, count + 1))
    return np.sort(csgraph.breadth_first_order(graph, count, return_predecessors=False)[1:])
