"""The compiled inner loop of a contraction."""

from __future__ import annotations

import numpy as np

from absel_verify.core.compiling import cached_njit
from absel_verify.model.flat.sparse import Array


@cached_njit(nogil=True, error_model="numpy", fastmath={"contract"})
def contract_runs(
    tensor: Array,
    table: Array,
    result: Array,
    outer: Array,
    summed: Array,
    inner: Array,
    is_straight: bool,
    is_flat: bool,
) -> None:
    """Fill `result` run by run, two terms of the sum at a time.

    `outer`, `summed` and `inner` each have offsets into `tensor` and into `table`, and the three
    add up to a position. Within a run the tensor's offsets may be 0, 1, 2, ... (`is_straight`), and
    the table's all 0 (`is_flat`). Positions are unsigned, which spares a test for each.
    """
    length, terms = np.uint64(inner.shape[1]), summed.shape[1]
    for run in range(len(outer)):
        out = np.uint64(run) * length
        for term in range(0, terms, 2):
            other, keep = (term + 1, 1.0) if term + 1 < terms else (term, 0.0)
            x, y = outer[run, 0] + summed[0, term], outer[run, 0] + summed[0, other]
            p, q = outer[run, 1] + summed[1, term], outer[run, 1] + summed[1, other]
            if is_straight and is_flat:
                first, second = table[p], keep * table[q]
                # Reading memory is the cost, so a value that cannot come is not read.
                x, y = x if first else y, y if second else x
                for j in range(length):
                    added = first * tensor[x + j] + second * tensor[y + j]
                    result[out + j] = added + result[out + j] if term else added
            elif is_straight:
                for j in range(length):
                    cell = inner[1, j]
                    added = table[p + cell] * tensor[x + j] + keep * table[q + cell] * tensor[y + j]
                    result[out + j] = added + result[out + j] if term else added
            else:
                for j in range(length):
                    at, cell = inner[0, j], inner[1, j]
                    added = table[p + cell] * tensor[x + at]
                    added += keep * table[q + cell] * tensor[y + at]
                    result[out + j] = added + result[out + j] if term else added
