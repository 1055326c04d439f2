"""All compiled code of the learners that plan.

It is one file because Numba's cache does not notice a change in a function of another file.
`table` is a problem's first outcome by pair, then by outcome its cumulative chance, next state,
reward and tally. Each step takes one uniform number from the world's generator.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from absel_verify.core.compiling import cached_njit
from absel_verify.learners.problem import Array

Table = tuple[Array, Array, Array, Array, Array]
# Laws near an estimate in L1: counts of moves by state, action and next state, and the radii.
Balls = tuple[Array, Array]


class Boxes(NamedTuple):
    """Laws whose every chance lies in an interval.

    A pair's next states that were seen are listed from `first[pair]`, each with its `lower` and
    `upper` end. Any other has a chance from 0 to `unseen[pair]`.
    """

    first: Array
    target: Array
    lower: Array
    upper: Array
    unseen: Array


TIE = 1e-12
_MAX_SWEEPS = 1_000_000
_NEWTON_STEPS = 6


@cached_njit()
def threshold(errors: float, diameter: float, steps: float, time: float, delta: float) -> float:
    """Γ: estimation error, an Azuma bound over all starts and ends, and telescoping."""
    noise = math.sqrt(steps * math.log(4 * time**3 / delta) / 2)
    return errors + (diameter + 1) * noise + diameter


@cached_njit()
def highest_mean(mean: float, divergence: float) -> float:
    """The largest q with kl(mean, q) ≤ divergence, or a little more.

    It starts above that q. As kl is convex, Newton's method then stays above it.
    """
    if mean >= 1:
        return 1.0
    own = mean * math.log(mean) if mean > 0 else 0.0
    q = 1 - (1 - mean) * math.exp((own - divergence) / (1 - mean))
    q = min(q, mean + math.sqrt(divergence / 2))
    for _ in range(_NEWTON_STEPS if mean > 0 and q < 1 else 0):
        excess = own - mean * math.log(q) + (1 - mean) * math.log((1 - mean) / (1 - q)) - divergence
        q -= max(0.0, excess) * q * (1 - q) / (q - mean)
    return q


@cached_njit()
def kl_intervals(means: Array, divergences: Array) -> tuple[Array, Array]:
    lower, upper = np.empty(len(means)), np.empty(len(means))
    for k in range(len(means)):
        lower[k] = 1 - highest_mean(1 - means[k], divergences[k])
        upper[k] = highest_mean(means[k], divergences[k])
    return lower, upper


@cached_njit()
def most_in_box(boxes: Boxes, pair: int, values: Array, order: Array, widths: Array) -> float:
    """The highest mean of `values`. What the lower ends leave goes to the best states first.

    `order` is by rising value. `widths` is scratch space, which is -1 before and after.
    """
    total, spare = 0.0, 1.0
    for k in range(boxes.first[pair], boxes.first[pair + 1]):
        total += boxes.lower[k] * values[boxes.target[k]]
        spare -= boxes.lower[k]
        widths[boxes.target[k]] = boxes.upper[k] - boxes.lower[k]
    for rank in range(len(order) - 1, -1, -1):
        target = order[rank]
        more = min(spare, boxes.unseen[pair] if widths[target] < 0 else widths[target])
        total += more * values[target]
        if (spare := spare - more) <= 0:
            break
    for k in range(boxes.first[pair], boxes.first[pair + 1]):
        widths[boxes.target[k]] = -1
    return total


@cached_njit()
def spreads(boxes: Boxes, pairs: Array, values: Array) -> Array:
    """For each of `pairs`, the highest mean of `values` over its box, less the lowest."""
    order, widths, found = np.argsort(values), np.full(len(values), -1.0), np.empty(len(pairs))
    negated, reverse = -values, order[::-1].copy()
    for k in range(len(pairs)):
        highest = most_in_box(boxes, pairs[k], values, order, widths)
        found[k] = highest + most_in_box(boxes, pairs[k], negated, reverse, widths)
    return found


@cached_njit()
def extended_value_iteration(
    rewards: Array, visits: Array, precision: float, balls: Balls | None, boxes: Boxes | None
) -> tuple[float, Array, Array]:
    """The promise min(Lu − u), the values u and a policy, over the laws in `balls` or in `boxes`.

    Ties go to the action that was tried least.
    """
    n_states, n_actions = rewards.shape
    values, change, widths = np.zeros(n_states), np.zeros(n_states), np.full(n_states, -1.0)
    policy = np.zeros(n_states, np.int64)
    for sweep in range(1, _MAX_SWEEPS + 1):
        order = np.argsort(values)
        top = values[order[-1]]
        for state in range(n_states):
            best = -np.inf
            for action in range(n_actions):
                ahead = top
                if boxes is not None:
                    ahead = most_in_box(boxes, state * n_actions + action, values, order, widths)
                if balls is not None:
                    # Mass moves from the worst states to the best one.
                    moves, spare = balls[0], balls[1][state, action] / 2
                    for rank in range(n_states if spare < 1 else 0):
                        chance = moves[state, action, order[rank]] / visits[state, action]
                        ahead -= max(0.0, chance - spare) * (top - values[order[rank]])
                        spare = max(0.0, spare - chance)
                score = rewards[state, action] + ahead
                rarer = visits[state, action] < visits[state, policy[state]]
                if score > best + TIE or (score >= best - TIE and rarer):
                    best, policy[state] = score, action
            change[state] = best - values[state]
        if change.max() - change.min() < precision or sweep == _MAX_SWEEPS:
            break
        # Half a step, or the iteration never settles on a periodic problem.
        values += (change - change.min()) / 2
    return change.min(), values, policy


@cached_njit()
def play_plan(
    table: Table,
    rng: np.random.Generator,
    state: int,
    steps: int,
    labels: Array,
    pairs: Array,
    room: Array,
    errors: Array,
    terms: tuple[float, float, float, float],
    ledger: Array,
) -> tuple[int, int, bool]:
    """Play `pairs[state]` until `room` runs out for the label or the promise is broken.

    Gives the state reached, the steps taken, and whether it was broken.
    """
    first, cumulative, target, reward, tally = table
    promise, diameter, start, delta = terms
    played, shortfall, error = ledger[0], ledger[1], ledger[2]
    done, broken = 0, False
    while done < steps and not broken:
        seen = labels[state]
        if room[seen] == 0:
            break
        room[seen] -= 1
        outcome, draw = first[pairs[state]], rng.random()
        while draw >= cumulative[outcome]:
            outcome += 1
        tally[outcome] += 1
        state = target[outcome]
        done += 1
        shortfall += promise - reward[outcome]
        error += errors[seen]
        # The logarithm is costly, and below the first term it cannot matter.
        if shortfall >= error:
            length = played + done
            broken = shortfall >= threshold(error, diameter, length, start + length, delta)
    ledger[0], ledger[1], ledger[2] = played + done, shortfall, error
    return state, done, broken
