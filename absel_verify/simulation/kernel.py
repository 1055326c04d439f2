"""The compiled sampler's loops, which run the tables of `tables.py`.

A state is an array of `slots`, each holding the position of a variable's value. A node gives one
slot its value. The switching learners inline `row_of` and `drawn`, and Numba renews a cached
function only when its own file changes: after a change to them, touch `switching/kernel.py`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from absel_verify.core.compiling import cached_njit

Array = Any  # NumPy's stubs do not know records or Numba's scalars

ZERO_SLOT, ACTION_SLOT, TIME_SLOT = range(3)
FAULT = 2**31  # outcomes from here up number the errors that rules raise
MISSING = 2**32 - 1  # the outcome of a row that has not been worked out yet

# A sum of three slots times their strides, plus a base. Unused terms read ZERO_SLOT.
SUM = [(name, np.uint32) for name in ("base", "a", "a_stride", "b", "b_stride", "c", "c_stride")]
# Width 0 writes the sum itself to `out`, and 1 looks it up. A wider row takes the uniform number
# `draw`, and starts at one of that many cells. A node with a `key` finds its row by hashing.
NODE = np.dtype([*SUM, *((name, np.uint32) for name in ("out", "width", "draw", "key"))])
# The inverse of a distribution function: `outcome` below `limit`, and else on to the cell `next`.
CELL = np.dtype([("limit", np.float64), ("outcome", np.uint32), ("next", np.uint32)])
# Where a loop stands, and where the row that it misses belongs in the index.
CURSOR = np.dtype([(name, np.int64) for name in ("row", "node", "hash", "place")])

# In `keys`, a node's key is a count and that many slots. A row is these three, then their codes.
ROW_HASH, ROW_KEY, ROW_CELL, ROW_CODES = range(4)


class Tables(NamedTuple):
    """`index` is an open-addressing hash table of positions in `keys`, where 0 is empty."""

    cells: Array
    keys: Array
    index: Array


# Nothing here allocates, and counting references to the arrays would cost more than the work.
_WITHOUT_COUNTING: dict[str, Any] = {"_nrt": False}
compiled = cached_njit(nogil=True, error_model="numpy", forceinline=True, **_WITHOUT_COUNTING)


@compiled
def row_of(item: Array, slots: Array) -> Array:
    return np.uint32(
        item["base"]
        + slots[item["a"]] * item["a_stride"]
        + slots[item["b"]] * item["b_stride"]
        + slots[item["c"]] * item["c_stride"]
    )


@compiled
def drawn(cells: Array, first: int, uniform: float) -> Array:
    """Inversion, so close distributions give close outcomes. In a row of several cells, `first`
    is the one for the share of [0, 1) that holds `uniform`: a guide table (Chen and Asau)."""
    at = np.uint32(first)
    while uniform >= cells[at]["limit"]:
        at = cells[at]["next"]
    return cells[at]["outcome"]


@compiled
def _hashed_row(tables: Tables, key: Array, slots: Array, cursor: Array) -> int:
    """The first cell of the row for the current parents, or -1."""
    keys, index = tables.keys, tables.index
    count, mixed = np.int64(keys[key]), np.uint64(key)
    for j in range(count):
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
        mixed += np.uint64(slots[keys[key + 1 + j]])
    digest = np.int64(mixed * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(32))
    place = digest & (len(index) - 1)
    while index[place]:
        at = np.int64(index[place])
        if keys[at + ROW_HASH] == digest and keys[at + ROW_KEY] == key:
            j = 0
            while j < count and keys[at + ROW_CODES + j] == slots[keys[key + 1 + j]]:
                j += 1
            if j == count:
                return np.int64(keys[at + ROW_CELL])  # type: ignore[return-value]
        place = (place + 1) & (len(index) - 1)
    cursor["hash"], cursor["place"] = digest, place
    return -1


@compiled
def reindex(keys: Array, old: Array, new: Array) -> None:
    for k in range(len(old)):
        if old[k]:
            place = keys[old[k] + ROW_HASH] & (len(new) - 1)
            while new[place]:
                place = (place + 1) & (len(new) - 1)
            new[place] = old[k]


@compiled
def _fire(nodes: Array, tables: Tables, slots: Array, uniforms: Array, cursor: Array) -> Array:
    """Run the nodes from the cursor on. Returns 0, a fault or `MISSING`."""
    for k in range(cursor["node"], len(nodes)):
        node = nodes[k]
        width = np.int64(node["width"])
        uniform = uniforms[cursor["row"], node["draw"]] if width > 1 else 0.0
        if node["key"]:
            row = _hashed_row(tables, np.int64(node["key"]), slots, cursor)
            outcome = drawn(tables.cells, row, uniform) if row >= 0 else np.uint32(MISSING)
        elif width:
            outcome = drawn(tables.cells, row_of(node, slots) + np.int64(uniform * width), uniform)
        else:
            outcome = row_of(node, slots)
        if outcome >= FAULT:
            cursor["node"] = k
            return outcome
        slots[node["out"]] = outcome
    cursor["node"] = 0
    return 0


@compiled
def run_batch(
    nodes: Array,
    given_slots: Array,
    given: Array,
    wanted_slots: Array,
    wanted: Array,
    uniforms: Array,
    cells: Array,
    keys: Array,
    index: Array,
    slots: Array,
    cursors: Array,
) -> int:
    """For each row of `given`, run the nodes once and fill that row of `wanted`."""
    tables, cursor = Tables(cells, keys, index), cursors[0]
    while cursor["row"] < len(given):
        row = cursor["row"]
        for j in range(len(given_slots)):
            slots[given_slots[j]] = given[row, j]
        stop = _fire(nodes, tables, slots, uniforms, cursor)
        if stop:
            return stop
        for j in range(len(wanted_slots)):
            wanted[row, j] = slots[wanted_slots[j]]
        cursor["row"] += 1
    return 0


@compiled
def run_episodes(
    nodes: Array,
    first_of_step: int,
    moves: Array,
    end_slot: int,
    horizon: int,
    wanted_slots: Array,
    wanted: Array,
    uniforms: Array,
    cells: Array,
    keys: Array,
    index: Array,
    slots: Array,
    cursors: Array,
) -> int:
    """Fill a row of `wanted` with each step. The nodes before `first_of_step` draw a start."""
    tables, cursor = Tables(cells, keys, index), cursors[0]
    while cursor["row"] < len(wanted):
        stop = _fire(nodes, tables, slots, uniforms, cursor)
        if stop:
            return stop
        for j in range(len(wanted_slots)):
            wanted[cursor["row"], j] = slots[wanted_slots[j]]
        for j in range(len(moves)):
            slots[moves[j, 0]] = slots[moves[j, 1]]
        slots[TIME_SLOT] += 1
        if slots[end_slot] or slots[TIME_SLOT] == horizon:
            slots[TIME_SLOT] = 0
        else:
            cursor["node"] = first_of_step
        cursor["row"] += 1
    return 0
