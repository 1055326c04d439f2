"""The complete decision as a method of the schedule."""

from __future__ import annotations

from absel_verify.core.budget import Budget
from absel_verify.markov.complete.belief_basis import BasisProof, Mismatch, decide
from absel_verify.markov.complete.induced_mdp import witness_of
from absel_verify.markov.witness import Witness
from absel_verify.markov.workspace import Workspace
from absel_verify.model.factored_mdp import Abstraction


def attempt(workspace: Workspace, abstraction: Abstraction, budget: Budget) -> BasisProof | Witness:
    observed = workspace.observed(abstraction, budget)
    found = decide(observed, budget)
    if isinstance(found, Mismatch):
        return witness_of(observed, found, list(abstraction.entries))
    return found


def attempt_if_small(
    workspace: Workspace, abstraction: Abstraction, budget: Budget, most: int
) -> BasisProof | Witness | None:
    """Only if there are sure to be at most so many transitions."""
    budget.spend()
    if not workspace.is_small(abstraction, most):
        return None
    return attempt(workspace, abstraction, budget)


def attempt_if_lumpable(
    workspace: Workspace, abstraction: Abstraction, budget: Budget
) -> BasisProof | None:
    """Only for a flat model, and only if the abstraction is a bisimulation."""
    if not (workspace.structure.original.kernel and workspace.cone(abstraction)):
        return None
    # Other models do not wait for SciPy.
    from absel_verify.markov.quotient.lumping import prove_lumpable

    return prove_lumpable(workspace, abstraction, budget)
