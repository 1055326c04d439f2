"""The compiled steps of a selector, around the update rules of the switching learners.

Each abstract state that is met gets the next row of one pool of values, and row 0 stays blank.
Numba renews a cached function only when its own file changes: after a change to the kernels of
the learners, touch this one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from absel_verify.core.compiling import cached_njit
from absel_verify.learners.kernels import Boxes, most_in_box
from absel_verify.learners.switching import kernel as switching
from absel_verify.learners.switching.kernel import NONE, CompiledModel, Sight
from absel_verify.simulation.kernel import Array

# Nothing here allocates. Inlining these too would only make them slow to compile.
compiled = cached_njit(nogil=True, error_model="numpy", _nrt=False)

RECORDED = 2**17  # how many of the latest steps are kept
SPENT = -1e300  # the value of an action that has used up its ration

STEP = np.dtype(
    [
        *[(name, np.int64) for name in ("action", "chosen", "age")],
        ("reward", np.float64),
        *[(name, np.bool_) for name in ("ended", "cut")],
    ],
    align=True,
)
CLOCK = np.dtype([(name, np.int64) for name in ("steps", "age", "rows")])


class Tables(NamedTuple):
    """`slots` has a 0, each candidate's row now, and a flag for each action that is withheld.

    `schedule` names the candidate of each episode, in a cycle. `steps` and `passed` record the
    latest steps, and each candidate's row before and after. If `rationed`, the second half of a
    row says how often each action may still be played.
    """

    sight: Sight
    slots: Array
    values: Array
    mind: Array
    others: Array
    offered: Array
    schedule: Array
    steps: Array
    passed: Array
    clock: Array
    rationed: bool


class Stage(NamedTuple):
    """A compiled model, and the row that each of its abstract states has been given.

    `examples` has, for each row, the codes that the slots `seen` held when it was first met.
    """

    world: CompiledModel
    sight: Sight
    slots: Array
    run: Array
    rows: Array
    owners: Array
    seen: Array
    examples: Array
    limit: int


@compiled
def _note(tables: Tables, side: int) -> None:
    sight, slots, at = tables.sight, tables.slots, tables.clock[0]["steps"] % RECORDED
    for k in range(sight.candidates):
        tables.passed[at, side, k] = slots[1 + k]
        for action in range(sight.actions if sight.gated else 0):
            tables.offered[slots[1 + k], action] |= slots[sight.gates[action]] == 0


@compiled
def choose(tables: Tables) -> int:
    """An action for the rows in the slots, with no record of it."""
    mind = tables.mind[0]
    if mind["chosen"] == NONE:
        mind["chosen"] = tables.schedule[mind["episode"] % len(tables.schedule)]
    return switching.choose(tables.sight, tables.slots, tables.values, mind, tables.others)


@compiled
def begin(tables: Tables) -> int:
    """The first action of an episode."""
    tables.mind[0]["chosen"], tables.clock[0]["age"] = NONE, 0
    _note(tables, 0)
    return choose(tables)


@compiled
def advance(tables: Tables, reward: float, ended: bool, cut: bool) -> int:
    """Learn from the last action, and give the next one unless the episode is over."""
    mind, clock, values = tables.mind[0], tables.clock[0], tables.values
    step = tables.steps[clock["steps"] % RECORDED]
    step["action"], step["chosen"], step["age"] = mind["action"], mind["chosen"], clock["age"]
    step["reward"], step["ended"], step["cut"] = reward, ended, cut
    _note(tables, 1)
    if tables.rationed:
        played = mind["row"] + mind["action"]
        values[played + tables.sight.actions] -= 1
        if values[played + tables.sight.actions] <= 0:
            values[played] = SPENT
    switching.learn(tables.sight, tables.slots, values, mind, tables.others, reward, ended, cut)
    clock["steps"] += 1
    clock["age"] += 1
    if ended or cut:
        return NONE
    _note(tables, 0)
    return choose(tables)


@compiled
def _look(stage: Stage, tables: Tables, learns: np.bool_) -> int:
    """Put the rows for the model's state in the slots. Returns a fault or 0."""
    sight, clock = stage.sight, tables.clock[0]
    fault = switching.fire(sight.nodes, sight.cells, stage.slots, stage.run[0])
    if fault:
        return fault
    for k in range(sight.candidates):
        state = switching.locate(sight, stage.slots, k) // (2 * sight.actions)
        if learns and stage.rows[state] == 0:
            row = stage.rows[state] = clock["rows"]
            stage.owners[row], clock["rows"] = k, row + 1
            for j in range(len(stage.seen)):
                stage.examples[row, j] = stage.slots[stage.seen[j]]
        tables.slots[1 + k] = stage.rows[state]
    for action in range(sight.actions if sight.gated else 0):
        tables.slots[tables.sight.gates[action]] = stage.slots[sight.gates[action]]
    return 0


@compiled
def _episode(stage: Stage, tables: Tables, learns: np.bool_) -> tuple[int, float, int]:
    """A fault or 0, the return, and the steps. A literal `learns` would compile it twice."""
    world, run = stage.world, stage.run[0]
    fault = switching.fire(world.start, world.cells, stage.slots, run)
    fault = fault or _look(stage, tables, learns)
    earned, weight, steps, over = 0.0, 1.0, 0, fault != 0
    action = NONE if over else begin(tables) if learns else choose(tables)
    while not over:
        fault, reward, ended = switching.advance(world, stage.slots, run, action)
        if not ended:
            fault = _look(stage, tables, learns)
        earned, weight, steps = earned + weight * reward, weight * world.discount, steps + 1
        over = ended or fault != 0 or steps == stage.limit
        if learns:
            action = advance(tables, reward, ended, over and not ended)
        elif not over:
            action = choose(tables)
    return fault, earned, steps


@compiled
def train(stage: Stage, tables: Tables, until: int, most_rows: int) -> int:
    """Play whole episodes up to a number of steps or of rows. Returns a fault or 0."""
    clock, fault = tables.clock[0], 0
    while not fault and clock["steps"] < until and clock["rows"] <= most_rows:
        fault = _episode(stage, tables, np.bool_(True))[0]
    return fault


@compiled
def trial(
    stage: Stage, tables: Tables, seed: int, least: int, steps: int, returns: Array
) -> tuple[int, int]:
    """Fill `returns` with `least` episodes, or as many as `steps` allow. Gives a fault or 0, and
    their number. Each has a seed of its own, so that two policies meet the same luck."""
    count = fault = 0
    while not fault and count < len(returns) and (count < least or steps > 0):
        stage.run[0]["random"], tables.mind[0]["random"] = seed + count, -seed - count
        fault, returns[count], taken = _episode(stage, tables, np.bool_(False))
        count, steps = count + 1, steps - taken
    return fault, count


@cached_njit()
def optimistic_values(
    rewards: Array, boxes: Boxes, values: Array, discount: float, sweeps: int
) -> Array:
    """Lower `values` towards the most that the boxes allow, and give the actions' values by them.

    State 0 is the end of an episode.
    """
    found, widths = rewards.copy(), np.full(len(values), -1.0)
    for sweep in range(sweeps + 1):
        for state in range(1, len(values) if sweep else 0):
            values[state] = found[state].max()
        order = np.argsort(values)
        for state in range(1, len(values)):
            for action in range(rewards.shape[1]):
                ahead = most_in_box(boxes, state * rewards.shape[1] + action, values, order, widths)
                found[state, action] = rewards[state, action] + discount * ahead
    return found
