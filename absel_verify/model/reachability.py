"""Whether the agent can be in a state that meets a condition."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.evaluation import value
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import roots
from absel_verify.model.expressions.tree import ACTION, Expr, Var, next_value
from absel_verify.model.factored_mdp import END, Model, State
from absel_verify.model.inference.variable_elimination import Query
from absel_verify.model.transition_kernel import TransitionKernel

_MAX_TRANSITIONS = 3_000_000


def find_reachable(model: Model, condition: Expr) -> dict[Var, Value] | None:
    """Such a state, over the components that bear on it. It may raise `TooLarge`."""
    current = _ancestors(model, condition)
    for state in _of_kernel(model.kernel) if model.kernel else _of_rules(model, current):
        checkpoint()
        if value(condition, dict(found := dict(zip(current, state, strict=True)))):
            return found
    return None


def _ancestors(model: Model, condition: Expr) -> list[Var]:
    found: set[Var] = set()
    more = {*condition.reads, *model.available.expr.reads, *roots(model.step_network, [END])}
    while more := more - found - {ACTION}:
        found |= more
        more = set(roots(model.step_network, [next_value(var.name) for var in more]))
    return sorted(found)


def _of_rules(model: Model, current: list[Var]) -> Iterator[State]:
    entered = [next_value(var.name) for var in current]
    step = Query(model.step_network, [*current, ACTION], [*entered, END])
    order = list(Query(model.start_network, [], current).distribution())
    seen, transitions = set(order), 0
    for state in order:
        yield state
        for action in model.available_actions(dict(zip(current, state, strict=True))):
            outcomes = step.distribution(*state, action)
            if (transitions := transitions + len(outcomes)) > _MAX_TRANSITIONS:
                raise TooLarge(f"there are over {_MAX_TRANSITIONS:,} transitions")
            new = [row[:-1] for row in outcomes if not row[-1] and row[:-1] not in seen]
            seen.update(new)
            order += new


def _of_kernel(kernel: TransitionKernel) -> Iterator[State]:
    from scipy import sparse
    from scipy.sparse import csgraph

    count, starts = kernel.n_states, np.flatnonzero(kernel.start_weight)
    row = np.repeat(np.arange(kernel.available.size), np.diff(kernel.first_entry))
    taken = kernel.available.ravel()[row] & ~kernel.terminal[kernel.next_state]
    sources = np.append(row[taken] // kernel.n_actions, np.full(len(starts), count))
    arcs = np.ones(len(sources), bool), (sources, np.append(kernel.next_state[taken], starts))
    graph = sparse.csr_array(arcs, shape=(count + 1, count + 1))
    order = csgraph.breadth_first_order(graph, count, return_predecessors=False)
    return ((state,) for state in order[1:].tolist())
