"""Splitting states in floating point, wherever rounding cannot be the cause of their difference.

Each state gets a score: a random weighted sum of its probabilities of reaching each block. States
that are bisimilar have the same exact score, so a gap wider than twice the error never parts them.
This only saves work. What it leaves together is compared exactly afterwards.
"""

from __future__ import annotations

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.model.flat.sparse import EPSILON, UNDERFLOW, Array, SparseMDP

# A long chain needs a round for each state, and the exact refinement does that with less work.
_MAX_ROUNDS = 64
_MARGIN = 8  # on the error bounds, which cover one backup and not the sums around it


def surely_different(mdp: SparseMDP, budget: Budget) -> Array:
    """A block for each state, the end included. States in different blocks are not bisimilar."""
    rng, count = np.random.default_rng(0), len(mdp.node)
    n_actions = int(mdp.action.max()) + 1
    by_pair = rng.random(n_actions)[mdp.action]

    def by_state(amounts: Array) -> Array:
        return np.bincount(mdp.situation, by_pair * amounts, count)

    blocks = (np.arange(count) == count - 1).astype(np.intp)
    with np.errstate(all="ignore"):  # an overflow gives an infinite error, which splits nothing
        errors = by_state(mdp.reward_error + n_actions * EPSILON * np.abs(mdp.reward))
        blocks = _split(blocks, by_state(mdp.reward), _MARGIN * errors.max() + UNDERFLOW)
    error = _MARGIN * n_actions * (mdp.rounding + n_actions * EPSILON)
    for _ in range(_MAX_ROUNDS):
        budget.spend(count // 5 + mdp.sparse_moves.nnz // 500 + len(by_pair) // 100)
        before = blocks.max()
        worth = mdp.averaged(rng.random(before + 1)[blocks])
        # The 1 counts for the action being available.
        blocks = _split(blocks, by_state(1 + mdp.sparse_moves @ worth), error)
        if blocks.max() in (before, count - 1):
            break
    return blocks


def _split(blocks: Array, scores: Array, error: float) -> Array:
    order = np.lexsort((scores, blocks))
    is_cut = (np.diff(blocks[order]) != 0) | (np.diff(scores[order]) > 2 * error)
    finer = np.empty_like(blocks)
    finer[order] = np.append(0, np.cumsum(is_cut))
    return finer
