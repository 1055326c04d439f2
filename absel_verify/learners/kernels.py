"""All compiled code of the learners that plan.

It is one file because Numba's cache does not notice a change in a function of another file.
`table` is a problem's first outcome by pair, then by outcome its cumulative chance, next state,
reward and tally. Each step takes one uniform number from the world's generator.
"""

from __future__ import annotations

import math

import numpy as np

from absel_verify.core.compiling import cached_njit
from absel_verify.learners.problem import Array

Table = tuple[Array, Array, Array, Array, Array]

TIE = 1e-12
_MAX_SWEEPS = 1_000_000


@cached_njit()
def threshold(errors: float, diameter: float, steps: float, time: float, delta: float) -> float:
    """Γ: estimation error, an Azuma bound over all starts and ends, and telescoping."""
    noise = math.sqrt(steps * math.log(4 * time**3 / delta) / 2)
    return errors + (diameter + 1) * noise + diameter


@cached_njit()
def extended_value_iteration(
    rewards: Array, moves: Array, visits: Array, radii: Array, precision: float
) -> tuple[float, float, Array]:
    """The promise min(Lu − u), the span of u and a policy, over all laws within `radii` in L1.

    `moves` divided by `visits` are the estimates. Ties go to the action that was tried least.
    """
    n_states, n_actions = rewards.shape
    values, change = np.zeros(n_states), np.zeros(n_states)
    policy = np.zeros(n_states, np.int64)
    for _ in range(_MAX_SWEEPS):
        order = np.argsort(values)
        top = values[order[-1]]
        for state in range(n_states):
            best = -np.inf
            for action in range(n_actions):
                # Mass moves from the worst states to the best one; `loss` is what stays behind.
                spare, loss = radii[state, action] / 2, 0.0
                if spare < 1:
                    for target in order:
                        chance = moves[state, action, target] / visits[state, action]
                        loss += max(0.0, chance - spare) * (top - values[target])
                        spare = max(0.0, spare - chance)
                score = rewards[state, action] + top - loss
                rarer = visits[state, action] < visits[state, policy[state]]
                if score > best + TIE or (score >= best - TIE and rarer):
                    best, policy[state] = score, action
            change[state] = best - values[state]
        if change.max() - change.min() < precision:
            break
        # Half a step, or the iteration never settles on a periodic problem.
        values += (change - change.min()) / 2
    return change.min(), values.max() - values.min(), policy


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
