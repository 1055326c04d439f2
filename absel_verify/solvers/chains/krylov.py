"""Iterative solutions of large sparse systems, whose factors would fill in."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from absel_verify.core.budget import Budget
from absel_verify.model.flat.sparse import Array

_ITERATIONS_A_TRY = 100


def iterated(
    system: sparse.sparray,
    right: Array,
    budget: Budget,
    *,
    tolerance: float,
    tries: int,
    first: Array | None = None,
) -> Array | None:
    """The solution within a relative residual of `tolerance`, or None if BiCGSTAB is too slow."""
    scale = abs(right).max()
    if not scale:
        return np.zeros(len(right))
    # From zero it breaks down at once on a start distribution that is never returned to.
    found = np.random.default_rng(0).random(len(right)) if first is None else first / scale
    for _ in range(tries):
        with np.errstate(all="ignore"):
            found, failed = linalg.bicgstab(
                system,
                right / scale,
                found,
                rtol=tolerance,
                maxiter=_ITERATIONS_A_TRY,
                callback=lambda _: budget.spend(50 + system.nnz / 400 + len(right) / 100),
            )
        if not np.isfinite(found).all():
            return None
        if not failed:
            return scale * found
    return None
