"""The coarsest bisimulation: the fewest abstract states that lose nothing at any single step.

It is found by partition refinement (Givan, Dean and Greig, "Equivalence notions and model
minimization in Markov decision processes", 2003). Actions keep their names, and the whole
distribution of the reward counts, as it does for a verdict.

Floats do most of the splitting. A state's score is a random weighted sum of its chances of reaching
each block. Bisimilar states have the same exact score, so a gap wider than twice the error never
parts them. What the floats leave together is then compared exactly, until nothing splits.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from absel_verify.core.budget import Budget
from absel_verify.core.files import PathLike
from absel_verify.core.progress import announce
from absel_verify.markov.quotient.results import Quotient
from absel_verify.markov.quotient.signatures import Signatures
from absel_verify.markov.workspace import Workspace
from absel_verify.model.expressions.tree import now
from absel_verify.model.flat.batch_inference import Column, grouped, rows_of
from absel_verify.model.flat.enumeration import enumerate_states
from absel_verify.model.flat.sparse import EPSILON, UNDERFLOW, Array, SparseMDP
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.spec.labels_file import write_labels_file

_MARGIN = 8  # on the error bounds, which cover one backup and not the sums around it
_ROUNDS_BETWEEN_DISTANCES = 12


def quotient_of(
    workspace: Workspace, budget: Budget, labels_out: PathLike | None = None
) -> Quotient:
    """The coarsest bisimulation, which is also written to `labels_out` as a labels file.

    It raises `TooLarge` if the states cannot be enumerated and compared within `budget`.
    """
    model, core = workspace.structure.original, workspace.structure.core
    columns, blocks = coarsest_blocks(workspace.structure, budget)
    if labels_out is not None and core:
        order, names = grouped(columns, len(blocks))[0], dict[int, int]()
        pairs = zip(rows_of(columns, order), blocks[order].tolist(), strict=True)
        rows = [(*state, names.setdefault(block, len(names))) for state, block in pairs]
        write_labels_file(labels_out, model, core, rows)
    elif labels_out is not None:  # the file needs a column, though none matters
        name, component = next(iter(model.components.items()))
        write_labels_file(labels_out, model, [name], [(item, 0) for item in component.values])
    return Quotient(size=len(np.unique(blocks)), reachable_states=len(blocks), components=core)


def coarsest_blocks(structure: DependencyGraph, budget: Budget) -> tuple[list[Column], Array]:
    """The reachable states of the components that matter, and a block for each."""
    announce("finding the coarsest bisimulation")
    budget.spend()
    core = structure.core
    enumerated = enumerate_states(structure, core, budget)
    mdp, columns = enumerated.mdp, [enumerated.columns[now(name)] for name in core]
    size = len(mdp.node) - 1
    signatures = Signatures(structure, core, columns, size)
    blocks = (np.arange(size + 1) == size).astype(np.intp)  # the end is by itself
    while True:
        _split_in_floats(mdp, blocks, budget)
        twins = signatures.twins(blocks, budget)
        kinds, numbers = np.zeros(size), dict[Hashable, int]()
        for state, signature in signatures.in_doubt(blocks, twins, budget):
            kinds[state] = numbers.setdefault(signature, len(numbers))
        if not _split(blocks, np.append(kinds[twins], 0), 0, budget):
            return columns, blocks[:-1]


def _split_in_floats(mdp: SparseMDP, blocks: Array, budget: Budget) -> None:
    """Cut `blocks`, in place, between states that are surely not bisimilar."""
    rng, n_actions = np.random.default_rng(0), int(mdp.action.max()) + 1
    by_pair = rng.random(n_actions)[mdp.action]

    def by_state(amounts: Array) -> Array:
        return np.bincount(mdp.situation, by_pair * amounts, len(blocks))

    with np.errstate(all="ignore"):  # an overflow gives an infinite error, which splits nothing
        errors = by_state(mdp.reward_error + n_actions * EPSILON * np.abs(mdp.reward))
        _split(blocks, by_state(mdp.reward), _MARGIN * errors.max() + UNDERFLOW, budget)
    error = _MARGIN * n_actions * (mdp.rounding + n_actions * EPSILON)
    for number in itertools.count(1):
        budget.spend(mdp.work + len(blocks) / 30)
        worth = mdp.averaged(rng.random(blocks.max() + 1)[blocks])
        # The 1 counts for the action being available.
        if not _split(blocks, by_state(1 + mdp.sparse_moves @ worth), error, budget):
            return
        if number % _ROUNDS_BETWEEN_DISTANCES == 0:
            budget.spend(20 * mdp.work)
            _split(blocks, _distances(mdp, blocks == blocks.max()), 0, budget)


def _distances(mdp: SparseMDP, block: Array) -> Array:
    """How far each state is from a block. Bisimilar states are equally far, so this splits at once
    a long chain that would take a round for each state."""
    moves, size = mdp.sparse_moves.tocoo(), len(block)
    # Backwards, from a state to its node, and on to the states that can enter that node.
    heads = np.append(np.arange(size), size + moves.col)
    tails = np.append(size + mdp.node, mdp.situation[moves.row])
    graph = sparse.csr_array((np.ones(len(heads)), (heads, tails)), (size + mdp.size,) * 2)
    steps = csgraph.dijkstra(graph, indices=np.flatnonzero(block), unweighted=True, min_only=True)
    return np.nan_to_num(steps[:size], posinf=-1)


def _split(blocks: Array, scores: Array, error: float, budget: Budget) -> bool:
    """Cut `blocks`, in place, at each gap in `scores` of over twice `error`. Was there one?"""
    typical = np.empty(count := blocks.max() + 1)
    typical[blocks] = scores
    is_uneven = np.zeros(count, bool)
    is_uneven[blocks[abs(scores - typical[blocks]) > 2 * error]] = True
    states = np.flatnonzero(is_uneven[blocks])
    budget.spend(50 + len(states) / 7)
    states = states[np.argsort(scores[states])]
    states = states[np.argsort(blocks[states], kind="stable")]
    begins = np.diff(blocks[states], prepend=-1) != 0
    is_cut = ~begins & (np.diff(scores[states], prepend=0) > 2 * error)
    cuts = np.cumsum(is_cut)
    # The part before a block's first cut keeps the block's number.
    moves = cuts > np.maximum.accumulate(np.where(begins, cuts, 0))
    blocks[states[moves]] = count - 1 + cuts[moves]
    return bool(is_cut.any())
