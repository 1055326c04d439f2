"""The compiled loops of the test. docs/logs.md explains the method.

Rows come grouped into cells, in time order within each: cell c is `bounds[c]:bounds[c + 1]`.
An outcome is a class from 0 to MOST_CLASSES - 1, or negative where it was not seen.
"""

from __future__ import annotations

import math

import numpy as np

from absel_verify.core.compiling import cached_njit
from absel_verify.logs.data.columns import Array

MOST_CLASSES = 32
CONTEXTS = 65_521  # a prime; beyond it, contexts share codes, which costs only power

_SCANNED_CONTEXTS = 1024  # a power of two
_ROWS_A_CLASS = 8
# A context's record is shrunk as if this many more outcomes had gone as the cell's own do.
_SHRINKAGE = 16.0
_POOLED_SHRINKAGE = 8.0
_STAKES = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_SHARES = (1 / 8, 1 / 64, 1 / 512)

_compiled = cached_njit(nogil=True, error_model="numpy", fastmath={"reassoc", "arcp"})


@_compiled
def grouped(keys: Array, size: int, fewest: int) -> tuple[Array, Array]:
    """The rows by key, and the bounds. Negative keys and those of too few rows are left out."""
    counts = np.zeros(size, np.int64)
    for key in keys:
        if key >= 0:
            counts[key] += 1
    bounds = np.zeros(size + 1, np.int64)
    cells = 0
    for key in range(size):
        count, counts[key] = counts[key], -1
        if count >= fewest:
            counts[key] = bounds[cells]
            bounds[cells + 1] = bounds[cells] + count
            cells += 1
    rows = np.empty(bounds[cells], np.int32)
    for row, key in enumerate(keys):
        if key >= 0 and counts[key] >= 0:
            rows[counts[key]] = row
            counts[key] += 1
    return rows, bounds[: cells + 1].copy()


@_compiled
def refine(contexts: Array, codes: Array, size: int) -> None:
    """Split `contexts` by `codes`, which go from -1 to size - 1."""
    for k in range(len(codes)):
        contexts[k] = np.uint64(contexts[k] * (size + 1) + codes[k] + 1) % np.uint64(CONTEXTS)


@_compiled
def last_of_kind(keys: Array, size: int, codes: Array) -> Array:
    """For each row, 1 + the code of the latest earlier row with its key; 0 if there is none."""
    latest = np.zeros(size, np.int32)
    found = np.zeros(len(keys), np.int32)
    for row, key in enumerate(keys):
        if key >= 0:
            found[row] = latest[key]
            latest[key] = codes[row] + 1
    return found


@_compiled
def tally(codes: Array, value: int, age: Array) -> tuple[Array, Array]:
    """Of earlier steps in the episode with `value`: the bits in the time since, and how many."""
    since, times = np.zeros(len(codes), np.int32), np.zeros(len(codes), np.int32)
    latest = 0
    for row in range(1, len(codes)):
        if age[row] and codes[row - 1] == value:
            latest, since[row], times[row] = row - 1, 1, times[row - 1] + 1
        elif age[row] and times[row - 1]:
            times[row] = times[row - 1]
            since[row] = since[row - 1] + ((row - latest) >> since[row - 1])
    return since, times


@_compiled
def classes(bounds: Array, values: Array, size: int, most: int) -> Array:
    """Within each cell, a class for each value; where they are many, for each quantile range."""
    found = np.full(len(values), -1, np.int8)
    counts, met = np.zeros(size, np.int32), np.zeros(size, np.int32)
    for cell in range(len(bounds) - 1):
        own = values[bounds[cell] : bounds[cell + 1]]
        count, seen = 0, 0
        for value in own:
            if value >= 0:
                if counts[value] == 0:
                    met[count] = value
                    count += 1
                counts[value] += 1
                seen += 1
        distinct = met[:count]
        distinct.sort()
        ranges = min(most, max(2, seen // _ROWS_A_CLASS))
        below, label, last = 0, -1, -1
        for rank, value in enumerate(distinct):
            middle = (2 * below + counts[value]) * ranges // (2 * seen)
            place = rank if len(distinct) <= ranges else middle
            label += place != last
            below, last, counts[value] = below + int(counts[value]), int(place), label
        for k, value in enumerate(own):
            if value >= 0:
                found[bounds[cell] + k] = counts[value]
        for value in distinct:
            counts[value] = 0
    return found


@_compiled
def _frequencies(outcomes: Array, distribution: Array) -> tuple[int, int]:
    """Fill `distribution`; give the number of outcomes and of classes."""
    distribution[:] = 0
    seen, width = 0, 0
    for outcome in outcomes:
        if outcome >= 0:
            distribution[outcome] += 1
            seen += 1
            width = max(width, outcome + 1)
    for y in range(width):
        distribution[y] /= seen
    return seen, width


@_compiled
def _spread(weights: Array, distribution: Array, width: int) -> tuple[float, float]:
    """The mean and the variance of the weight of an outcome drawn from `distribution`."""
    mean = square = 0.0
    for y in range(width):
        mean += distribution[y] * weights[y]
        square += distribution[y] * weights[y] * weights[y]
    return mean, max(square - mean * mean, 0.0)


@_compiled
def agreement(
    rows: Array, bounds: Array, outcomes: Array, codes: Array, age: Array, lags: Array
) -> Array:
    """How much more often than by chance two rows with one code, `lag` steps ago, go on alike.

    Each lag gets two scores, in standard errors: of all cells together, and of the best one.
    """
    scores, cells = np.zeros((len(lags), 2)), 0
    joint = np.zeros((_SCANNED_CONTEXTS, MOST_CLASSES), np.int32)
    visits, mass = np.zeros(_SCANNED_CONTEXTS, np.int32), np.zeros(_SCANNED_CONTEXTS)
    distribution, met = np.empty(MOST_CLASSES), np.empty(_SCANNED_CONTEXTS + 1, np.int32)
    for cell in range(len(bounds) - 1):
        seen, width = _frequencies(outcomes[bounds[cell] : bounds[cell + 1]], distribution)
        if width < 2:
            continue
        cells += 1
        alike = (distribution[:width] ** 2).sum()
        variance = alike - 2 * (distribution[:width] ** 3).sum() + alike**2
        for place, lag in enumerate(lags):
            excess, pairs, used = 0.0, 0.0, 0
            for k in range(bounds[cell], bounds[cell + 1]):
                outcome = outcomes[k]
                if outcome < 0 or age[rows[k]] < lag:
                    continue
                context = codes[rows[k] - lag] & (_SCANNED_CONTEXTS - 1)
                earlier, chance = visits[context], distribution[outcome]
                met[used] = context
                used += earlier == 0
                excess += joint[context, outcome] - mass[context] + earlier * (alike - chance)
                pairs += earlier
                joint[context, outcome] += 1
                visits[context] += 1
                mass[context] += chance
            for context in met[:used]:
                for y in range(width):
                    joint[context, y] = 0
                visits[context], mass[context] = 0, 0.0
            # The 1 keeps a single pair of rare outcomes from looking decisive.
            score = (excess + pairs * (1 - alike) / (seen - 1)) / math.sqrt(pairs * variance + 1)
            scores[place, 0] += score
            scores[place, 1] = max(scores[place, 1], score)
    scores[:, 0] /= math.sqrt(max(cells, 1))
    return scores


@_compiled
def bet(bounds: Array, contexts: Array, outcomes: Array, signs: bool) -> Array:
    """Bet on each outcome from what its context has brought in the cell so far.

    Each cell gives the winnings, their variance, and what estimating its distribution may have
    added to them. With `signs`, every stake is ±1/2, so that the winnings estimate the summed total
    variation between the contexts and the cell.
    """
    results = np.zeros((len(bounds) - 1, 3))
    room = min(CONTEXTS, len(outcomes))
    slots, owners = np.full(CONTEXTS, -1, np.int32), np.empty(room, np.int32)
    joint, visits = np.empty((room, MOST_CLASSES)), np.empty(room)
    distribution, totals = np.empty(MOST_CLASSES), np.empty(MOST_CLASSES)
    stakes, staked = np.empty(MOST_CLASSES), np.empty(MOST_CLASSES)
    for cell in range(len(bounds) - 1):
        seen, width = _frequencies(outcomes[bounds[cell] : bounds[cell + 1]], distribution)
        if width < 2:
            continue
        totals[:] = 0
        staked[:] = 0
        used, earlier, won, variance = 0, 0.0, 0.0, 0.0
        for k in range(bounds[cell], bounds[cell + 1]):
            outcome, slot = outcomes[k], slots[contexts[k]]
            if outcome < 0:
                continue
            if slot < 0:
                slot = slots[contexts[k]] = used
                owners[slot], visits[slot] = contexts[k], 0
                joint[slot, :width] = 0
                used += 1
            share = visits[slot] / max(earlier, 1.0)
            # Stakes that add up to nothing win the same whatever the distribution is.
            pull = 1 / math.sqrt(earlier + 4)
            mean = square = 0.0
            for y in range(width):
                expected = share * totals[y]
                excess = joint[slot, y] - expected
                if signs:
                    stake = 0.5 * (excess > 1e-6) - 0.5 * (excess < -1e-6)
                else:
                    stake = excess / (expected + _SHRINKAGE) - pull * staked[y]
                stakes[y] = stake
                staked[y] += stake
                mean += distribution[y] * stake
                square += distribution[y] * stake * stake
            gain = stakes[outcome] - mean
            won += gain
            variance += (gain * gain + 2 * (square - mean * mean)) / 3
            joint[slot, outcome] += 1
            totals[outcome] += 1
            visits[slot] += 1
            earlier += 1
        for slot in range(used):
            slots[owners[slot]] = -1
        results[cell, 0], results[cell, 1] = won, max(variance, 0.0)
        results[cell, 2] = math.sqrt(_spread(staked, distribution, width)[1] / seen)
    return results


@_compiled
def bet_pooled(cells: Array, count: int, contexts: Array, outcomes: Array, signs: bool) -> Array:
    """As `bet`, on outcomes 0 and 1, from what the context has brought in all cells so far.

    The rows come in time order, each with the number of its cell.
    """
    # One record a cell, so that a row touches one line of the processor's cache.
    records = np.zeros((count, 8))
    seen, distribution, earlier, ones, leaned, staked, won, variance = 0, 1, 2, 3, 4, 5, 6, 7
    for k, outcome in enumerate(outcomes):
        if outcome >= 0:
            records[cells[k], seen] += 1
            records[cells[k], distribution] += outcome
    records[:, distribution] /= np.maximum(records[:, seen], 1)
    excess, weight = np.zeros(CONTEXTS), np.zeros(CONTEXTS)
    for k, outcome in enumerate(outcomes):
        cell, context = cells[k], contexts[k]
        if outcome < 0:
            continue
        chance, visits = records[cell, distribution], records[cell, earlier]
        lean = excess[context] / (weight[context] + _POOLED_SHRINKAGE)
        stake = np.sign(lean) if signs else 0.0
        if visits:
            if not signs:
                usual = records[cell, leaned] / visits
                stake = lean - usual - records[cell, staked] / math.sqrt(visits + 4)
            predicted = (records[cell, ones] + outcome) / (visits + 1)
            excess[context] += outcome - predicted
            weight[context] += predicted * (1 - predicted)
        gain = stake * (outcome - chance)
        records[cell, won] += gain
        records[cell, variance] += (gain * gain + 2 * stake * stake * chance * (1 - chance)) / 3
        records[cell, staked] += stake
        records[cell, leaned] += lean
        records[cell, ones] += outcome
        records[cell, earlier] += 1
    error = np.sqrt(
        records[:, distribution] * (1 - records[:, distribution]) / np.maximum(records[:, seen], 1)
    )
    return np.column_stack(
        (records[:, won], records[:, variance], np.abs(records[:, staked]) * error)
    )


@_compiled
def largest_distance(bounds: Array, contexts: Array, outcomes: Array, z: float) -> float:
    """Above the summed total variation between contexts and their cells, by `z` standard errors.

    It is the smaller of two bounds. The table's own distance errs high, and far so if the table is
    sparse. Pairs of rows with one context estimate a squared distance without that bias, and
    Cauchy's inequality leads from it to the total variation.
    """
    room = min(CONTEXTS, len(outcomes))
    slots, owners = np.full(CONTEXTS, -1, np.int32), np.empty(room, np.int32)
    joint, distribution = np.empty((room, MOST_CLASSES), np.int32), np.empty(MOST_CLASSES)
    distance = distance_variance = unpaired = paired = squares = squares_variance = slope = 0.0
    for cell in range(len(bounds) - 1):
        seen, width = _frequencies(outcomes[bounds[cell] : bounds[cell + 1]], distribution)
        if width < 2:
            continue
        used = 0
        for k in range(bounds[cell], bounds[cell + 1]):
            if outcomes[k] >= 0:
                if slots[contexts[k]] < 0:
                    slots[contexts[k]], owners[used] = used, contexts[k]
                    joint[used, :width] = 0
                    used += 1
                joint[slots[contexts[k]], outcomes[k]] += 1
        slots[owners[:used]] = -1
        if used < 2:
            continue
        chances = distribution[:width]
        roots = np.sqrt(chances)
        scale, overlap = roots.sum(), (chances * roots).sum()
        pair_variance = scale**2 * (1 - 2 * (chances**2).sum() + overlap**2)
        distance_variance += seen * min(0.25, 1 - chances.max())
        slope = max(slope, scale * roots.max())
        for slot in range(used):
            visits, apart, pairs = float(joint[slot, :width].sum()), 0.0, 0.0
            for y in range(width):
                count, gap = joint[slot, y], joint[slot, y] - visits * distribution[y]
                apart += abs(gap) / 2
                pairs += (
                    gap * gap - count * (1 - 2 * distribution[y]) - visits * distribution[y] ** 2
                ) / roots[y]
            distance += apart
            if visits == 1:
                unpaired += apart
                continue
            paired += visits
            squares += scale * (pairs / (visits - 1) + visits * (scale - overlap) / (seen - 1))
            squares_variance += 2 * pair_variance * visits / (visits - 1) * (1 - visits / seen)
    # The largest mean from which `squares` is z standard errors down; the variance grows with it.
    half, squares = 2 * z * z * slope, max(squares, 0.0)
    most = squares + half + math.sqrt(half * half + 2 * half * squares + z * z * squares_variance)
    by_pairs = unpaired + math.sqrt(paired * most) / 2
    return min(distance + z * math.sqrt(distance_variance), by_pairs)


@_compiled
def log_e_value(winnings: Array, variances: Array) -> float:
    """The mean, over stakes and over the share of cells bet on, of the product of the cells' bets.

    exp(stake * winnings - stake² * variance / 2) has a mean of at most 1 for any martingale
    (Delyon, "Exponential inequalities for sums of weakly dependent variables").
    """
    logs = np.zeros((len(_STAKES), len(_SHARES) + 1))
    for cell in range(len(winnings)):
        if variances[cell] == 0:
            continue
        for i, stake in enumerate(_STAKES):
            exponent = stake * winnings[cell] - stake * stake * variances[cell] / 2
            logs[i, -1] += exponent
            growth = math.exp(min(exponent, 50.0))
            for j, share in enumerate(_SHARES):
                logs[i, j] += math.log(1 - share + share * growth) + max(exponent - 50, 0.0)
    best = logs.max()
    return best + math.log(np.exp(logs - best).mean())
