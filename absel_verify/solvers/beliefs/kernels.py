"""The inner loops of the point-based search. They are few and plain, to compile quickly.

Matrices come as the three arrays of SciPy's compressed formats. A *table* holds vectors that each
cover one block, by column: all states of a block list the same vectors, so the loops over vectors
run through adjacent memory.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from absel_verify.core.compiling import cached_njit
from absel_verify.model.flat.sparse import Array

Compressed = tuple[Array, Array, Array]  # bounds, positions, entries

# Fused multiply-adds only: infinities and the order of operations keep their meaning.
compiled = cached_njit(nogil=True, error_model="numpy", fastmath={"contract"})


def parts(matrix: sparse.csr_array | sparse.csc_array) -> Compressed:
    """With one type of index, so that each loop is compiled once."""
    bounds, positions = matrix.indptr, matrix.indices
    return bounds.astype(np.int32, copy=False), positions.astype(np.int32, copy=False), matrix.data


def products(beliefs: sparse.csr_array, columns: Array) -> float:
    """In one pass of some beliefs over a table with these column bounds."""
    return float((columns[beliefs.indices + 1] - columns[beliefs.indices]).sum(dtype=float))


@compiled
def best_vectors(
    beliefs: Compressed, table: Compressed, totals: Array, best: Array, value: Array
) -> None:
    """For each belief, the `best` vector and its `value`. `totals` is scratch space."""
    bounds, states, chances = beliefs
    columns, vectors, entries = table
    for k in range(len(best)):
        first = columns[states[bounds[k]]]
        count = columns[states[bounds[k]] + 1] - first
        for j in range(count):
            totals[j] = 0.0
        for e in range(bounds[k], bounds[k + 1]):
            chance, column = chances[e], entries[columns[states[e]] :]
            for j in range(count):
                totals[j] += chance * column[j]
        winner, highest = 0, totals[0]
        for j in range(count):
            if totals[j] > highest:
                winner, highest = j, totals[j]
        best[k], value[k] = vectors[first + winner], highest


@compiled
def back_up_vectors(
    order: Array,
    actions: Array,
    plans: Compressed,
    default: Array,
    witnesses: Compressed,
    vectors: Compressed,
    moves: Compressed,
    label: Array,
    offset: Array,
    reward: Array,
    error: float,
    following: Array,
    fresh: Array,
) -> float:
    """Recompute each vector in `order` from its plan, rounding down; return the largest gain.

    A vector is replaced only if that is better at its witness. `following` comes as a copy of
    `default`, and `fresh` is scratch space.
    """
    bounds, states, entries = vectors
    rows, arrivals, chances = moves
    largest = 0.0
    for j in order:
        for e in range(plans[0][j], plans[0][j + 1]):
            following[plans[1][e]] = plans[2][e]
        first, size = states[bounds[j]], bounds[j + 1] - bounds[j]
        for s in range(size):
            row = (first + s) * reward.shape[1] + actions[j]
            total = reward[first + s, actions[j]]
            magnitude = abs(total)
            for e in range(np.uint32(rows[row]), np.uint32(rows[row + 1])):
                arrival = np.uint32(arrivals[e])
                start = bounds[np.uint32(following[np.uint32(label[arrival])])]
                term = chances[e] * entries[np.uint32(start + offset[arrival])]
                total += term
                magnitude += abs(term)
            fresh[s] = total - error * magnitude
        for e in range(plans[0][j], plans[0][j + 1]):
            following[plans[1][e]] = default[plans[1][e]]
        old = new = 0.0
        for e in range(witnesses[0][j], witnesses[0][j + 1]):
            old += witnesses[2][e] * entries[bounds[j] + witnesses[1][e] - first]
            new += witnesses[2][e] * fresh[witnesses[1][e] - first]
        if new > old:
            if new - old > largest:
                largest = new - old
            for s in range(size):
                entries[bounds[j] + s] = fresh[s]
    return largest


@compiled
def sweep_points(
    keys: Array, constant: Array, rows: Compressed, scores: Array, value: Array, error: float
) -> float:
    """Lower each point's best scores by their rows, rounding up; return the largest fall."""
    bounds, points, weights = rows
    actions, largest = scores.shape[1], 0.0
    for row in range(len(keys) - 1, -1, -1):
        point, action = keys[row] // actions, keys[row] % actions
        if scores[point, action] < value[point]:
            continue
        total = constant[row]
        magnitude = abs(total)
        for e in range(np.uint32(bounds[row]), np.uint32(bounds[row + 1])):
            term = weights[e] * value[np.uint32(points[e])]
            total += term
            magnitude += abs(term)
        total += error * magnitude
        if total < value[point]:
            if value[point] - total > largest:
                largest = value[point] - total
            scores[point, action] = total
            for other in range(actions):
                if scores[point, other] > total:
                    total = scores[point, other]
            value[point] = total
    return largest


@compiled
def mix_points(
    beliefs: Compressed,
    table: Compressed,
    saving: Array,
    support: Array,
    by_point: Array,
    by_state: Array,
    steps: Array,
    indices: Array,
    mixes: Compressed,
) -> None:
    """Write each belief as a mix of the table's points, and of corners for what is left.

    The mix seeks the most `saving` by a few steps of the simplex method in product form, of which
    the first is the sawtooth rule. It is then shrunk to fit under the belief, so a poor solution
    only loosens the bound. A corner has its state's number, and the table's points follow them.
    `by_point`, `by_state`, `steps` and `indices` are scratch space.
    """
    bounds, states, chances = beliefs
    columns, points, entries = table
    reach, gain, reduced = by_point[0], by_point[1], by_point[2]
    level, cost, price, entering = by_state[0], by_state[1], by_state[2], by_state[3]
    basis, pivots = indices[0], indices[1]
    filled = 0
    for k in range(len(bounds) - 1):
        held, belief = states[bounds[k] : bounds[k + 1]], chances[bounds[k] : bounds[k + 1]]
        size, first = len(held), columns[held[0]]
        count = columns[held[0] + 1] - first

        # How much of each point fits under the belief: none, if it has other states.
        for j in range(count):
            reach[j] = reduced[j] = 0.0
        for s in range(size):
            column, inverse = entries[columns[held[s]] :], 1 / belief[s]
            for j in range(count):
                ratio = column[j] * inverse
                reach[j] = ratio if ratio > reach[j] else reach[j]
                reduced[j] += 1.0 if column[j] > 0 else 0.0
            level[s], cost[s], basis[s] = 1.0, 0.0, -1
        for j in range(count):
            point = points[first + j]
            reach[j] = 1 / reach[j] if reduced[j] == support[point] else 0.0
            gain[j] = saving[point]

        saved = 0.0
        for step in range(len(steps) if count else 0):
            for s in range(size):
                price[s] = cost[s]
            for earlier in range(step - 1, -1, -1):
                total = 0.0
                for s in range(size):
                    total += price[s] * steps[earlier, s]
                price[pivots[earlier]] = total
            for j in range(count):
                reduced[j] = gain[j]
            highest, chosen, released = 1e-6 * saved, -1, -1
            for s in range(size):
                if price[s] != 0:
                    column, factor = entries[columns[held[s]] :], price[s] / belief[s]
                    for j in range(count):
                        reduced[j] -= factor * column[j]
                    if -price[s] > highest:
                        highest, released = -price[s], s
            for j in range(count):
                if reduced[j] * reach[j] > highest:
                    highest, chosen = reduced[j] * reach[j], j
            if chosen < 0 and released < 0:
                break
            for s in range(size):
                if chosen < 0:
                    entering[s] = 1.0 if s == released else 0.0
                else:
                    entering[s] = entries[columns[held[s]] + chosen] * reach[chosen] / belief[s]
            for earlier in range(step):
                factor, entering[pivots[earlier]] = entering[pivots[earlier]], 0.0
                for s in range(size):
                    entering[s] += factor * steps[earlier, s]
            amount, pivot = np.inf, -1
            for s in range(size):
                if entering[s] > 1e-9 and level[s] < amount * entering[s]:
                    amount, pivot = level[s] / entering[s], s
            if pivot < 0:
                break
            factor = 1 / entering[pivot]
            for s in range(size):
                left = level[s] - amount * entering[s]
                level[s], steps[step, s] = left if left > 0 else 0.0, -entering[s] * factor
            level[pivot], steps[step, pivot], pivots[step] = amount, factor, pivot
            basis[pivot], cost[pivot] = chosen, gain[chosen] * reach[chosen] if chosen >= 0 else 0.0
            saved += amount * highest

        used, shrink = entering, 1.0
        for s in range(size):
            used[s] = 0.0
        for r in range(size):
            if basis[r] >= 0:
                level[r] *= reach[basis[r]]
                for s in range(size):
                    used[s] += level[r] * entries[columns[held[s]] + basis[r]]
        for s in range(size):
            if shrink * used[s] > belief[s]:
                shrink = belief[s] / used[s]
        for s in range(size):
            if basis[s] >= 0 and level[s] > 0:
                mixes[1][filled] = len(columns) - 1 + points[first + basis[s]]
                mixes[2][filled] = shrink * level[s]
                filled += 1
            # A remainder this small is within the error that is allowed for on every belief.
            if belief[s] - shrink * used[s] > 1e-15 * belief[s]:
                mixes[1][filled], mixes[2][filled] = held[s], belief[s] - shrink * used[s]
                filled += 1
        mixes[0][k + 1] = filled
