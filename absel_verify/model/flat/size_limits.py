"""How large an enumeration may be, and a quick way to see that one will be larger."""

from __future__ import annotations

from collections.abc import Sequence

from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Network, topological_order
from absel_verify.model.expressions.tree import ACTION, Var, next_value, now
from absel_verify.model.factored_mdp import END
from absel_verify.model.graph.graph import DependencyGraph

MAX_PAIRS = 4_000_000
MAX_TRANSITIONS = 20_000_000
BYTES_A_TRANSITION = 80  # at the peak, while the matrix is put together
_MAX_COMPONENTS = 3_000  # planning the inference takes time and memory in the square of this
_FEW_COMPONENTS = 20
_STEPS_TRIED = 3


def refuse_if_hopeless(structure: DependencyGraph, cone: Sequence[str]) -> None:
    """Raises `TooLarge` if the start, or one of the first steps of one episode, is too wide."""
    if len(cone) <= _FEW_COMPONENTS:
        return
    if len(cone) > _MAX_COMPONENTS:
        raise TooLarge(f"over {_MAX_COMPONENTS:,} components bear on it")
    model, current = structure.model, [now(name) for name in cone]
    state = _one_outcome(model.start_network, current, {})
    following = [next_value(name) for name in cone]
    for _ in range(0 if structure.is_bandit else _STEPS_TRIED):
        given = {**state, ACTION: model.available_actions(state)[0]}
        drawn = _one_outcome(model.step_network, [*following, END], given)
        if drawn[END]:
            return
        state = {var: drawn[later] for var, later in zip(current, following, strict=True)}


def _one_outcome(
    network: Network, wanted: Sequence[Var], given: dict[Var, Value]
) -> dict[Var, Value]:
    """Wanted variables that read only `given` are independent, so their outcomes multiply."""
    known, counted, outcomes = dict(given), set(wanted), 1
    for var in topological_order(network, wanted):
        reads = network[var].expr.reads
        distribution = network[var].distribution({read: known[read] for read in reads})
        known[var] = max(distribution, key=distribution.__getitem__)
        if var in counted and all(read in given for read in reads):
            outcomes *= len(distribution)
            if outcomes > MAX_TRANSITIONS:
                raise TooLarge(f"there are over {MAX_TRANSITIONS:,} transitions to enumerate")
    return known
