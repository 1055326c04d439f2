"""The coarsest bisimulation: the fewest abstract states that lose nothing at any single step.

It is found by partition refinement (Givan, Dean and Greig, "Equivalence notions and model
minimization in Markov decision processes", 2003). Actions keep their names, and the whole
distribution of the reward counts, as it does for a verdict.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from absel_verify.core.budget import Budget
from absel_verify.core.files import PathLike
from absel_verify.core.progress import announce
from absel_verify.core.results import NOT_IN_JSON
from absel_verify.markov.quotient import results
from absel_verify.markov.quotient.float_splits import surely_different
from absel_verify.markov.quotient.signatures import KernelSignatures, Signatures
from absel_verify.markov.quotient.states import states_of
from absel_verify.markov.workspace import Workspace
from absel_verify.model.factored_mdp import Model, State
from absel_verify.model.flat.enumeration import enumerate_states
from absel_verify.model.flat.exact import ENDED
from absel_verify.model.spec.labels_file import write_labels_file


@dataclass(frozen=True)
class Quotient:
    """The `reachable_states` of `components`, which are all that matter, fall into `size` blocks.

    `labels` gives each of those states its block, counted from 0.
    """

    size: int
    reachable_states: int
    components: tuple[str, ...]
    labels: Mapping[State, int] = field(repr=False, metadata=NOT_IN_JSON)

    def write(self, path: PathLike, model: Model) -> None:
        """As a labels file, which `--labels` reads."""
        if self.components:
            rows = [(*state, label) for state, label in self.labels.items()]
            write_labels_file(path, model, self.components, rows)
        else:  # the file needs a column, though none matters
            name, component = next(iter(model.components.items()))
            write_labels_file(path, model, [name], [(item, 0) for item in component.values])


def coarsest_bisimulation(workspace: Workspace, budget: Budget) -> Quotient:
    """It raises `TooLarge` if the states cannot be enumerated and compared within `budget`."""
    announce("finding the coarsest bisimulation")
    structure, core = workspace.structure, workspace.structure.core
    budget.spend()
    enumerated = enumerate_states(structure, core, budget)
    states = states_of(enumerated, core)
    first_blocks = surely_different(enumerated.mdp, budget)[:-1].tolist()
    del enumerated
    if core and (kernel := structure.original.kernel):
        signatures: Signatures = KernelSignatures(kernel, budget)
    else:
        signatures = Signatures(workspace.dynamics(core), budget)
    numbers = list(map(signatures.number, states))
    block = refined(dict(zip(numbers, first_blocks, strict=True)), signatures)
    ranks = [
        {item: rank for rank, item in enumerate(structure.model.components[name].values)}
        for name in core
    ]
    in_order = sorted(
        zip(states, numbers, strict=True), key=lambda one: list(map(dict.get, ranks, one[0]))
    )
    names: dict[int, int] = {}
    labels = {state: names.setdefault(block[number], len(names)) for state, number in in_order}
    return Quotient(size=len(names), reachable_states=len(states), components=core, labels=labels)


def refined(first_blocks: Mapping[int, int], signatures: Signatures) -> dict[int, int]:
    """The coarsest bisimulation within the given blocks, as a block for each state.

    A state is looked at again only when one of its successors has moved to a new block, and the
    largest part of a block never moves. So each state moves at most log n times.
    """
    block = {**first_blocks, ENDED: ENDED}
    members: dict[int, set[int]] = defaultdict(set)
    for state, number in first_blocks.items():
        members[number].add(state)
    stale = {state for state, number in first_blocks.items() if len(members[number]) > 1}
    predecessors: dict[int, list[int]] = defaultdict(list)
    for state in stale:
        for following in signatures.successors(state):
            predecessors[following].append(state)
    newest = max(members)
    while stale:
        by_block: dict[int, list[int]] = defaultdict(list)
        for state in stale:
            by_block[block[state]].append(state)
        leaving = [
            part
            for number, states in by_block.items()
            if len(members[number]) > 1
            for part in _all_but_the_largest(members[number], signatures.grouped(states, block))
        ]
        for part in leaving:
            newest += 1
            members[block[part[0]]].difference_update(part)
            members[newest] = set(part)
            block.update(dict.fromkeys(part, newest))
        stale = {before for part in leaving for state in part for before in predecessors[state]}
    return block


def _all_but_the_largest(members: set[int], stale_parts: list[list[int]]) -> list[list[int]]:
    """The members that are not stale are one more part: only they reach none of the new blocks."""
    *smaller, largest = sorted(stale_parts, key=len)
    others = len(members) - sum(map(len, stale_parts))
    if others >= len(largest):
        return stale_parts
    return [*smaller, list(members.difference(*stale_parts))] if others else smaller


def quotient_of(
    workspace: Workspace, budget: Budget, labels_out: PathLike | None = None
) -> results.Quotient:
    """The coarsest bisimulation, which is also written to `labels_out` as a labels file."""
    found = coarsest_bisimulation(workspace, budget)
    if labels_out is not None:
        found.write(labels_out, workspace.structure.original)
    return results.Quotient(
        size=found.size, reachable_states=found.reachable_states, components=found.components
    )
