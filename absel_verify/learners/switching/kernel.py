"""The update rules and the loop that samples a model with them, compiled.

They share one file because Numba renews a cached function only when its own file changes.
A state is an array of `slots`, as in `simulation/kernel.py`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from absel_verify.simulation.kernel import ACTION_SLOT, FAULT, SUM, Array, compiled, drawn, row_of

BANDIT, MONTE_CARLO, N_STEP, Q_LEARNING = range(4)
NONE = -1

# The row of a table of values, for one context of an abstraction.
LEAF = np.dtype(SUM)
VIEW = np.dtype([("first_leaf", np.uint32), ("leaf_slot", np.uint32)])

MIND = np.dtype(
    [
        *[(name, np.int64) for name in ("update", "warm_up", "episode", "context")],
        *[(name, np.int64) for name in ("chosen", "switch_row", "row", "action", "others")],
        *[(name, np.float64) for name in ("epsilon", "switch_epsilon", "discount")],
        *[(name, np.float64) for name in ("step", "decay", "switch_step", "switch_decay")],
        *[(name, np.float64) for name in ("gathered", "weight")],
        ("random", np.uint64),
        *[(name, np.bool_) for name in ("printed", "counts_updates", "accepted", "explored")],
        *[(name, np.bool_) for name in ("shares", "skips", "late")],
    ],
    align=True,
)
OTHER = np.dtype([("candidate", np.int64), ("row", np.int64), ("accepted", np.bool_)], align=True)
RUN = np.dtype(
    [
        *[(name, np.int64) for name in ("episodes", "max_steps", "window")],
        *[(name, np.int64) for name in ("episode", "step", "steps", "cut")],
        *[(name, np.float64) for name in ("earned", "weight")],
        ("random", np.uint64),
    ]
)


class Sight(NamedTuple):
    """What the learner sees of a state. `views` has each candidate, then the switch abstraction.

    `gates` has, for each action and then each candidate, the slot that says it is withheld.
    Candidate k is contained in `supersets[first_superset[k] : first_superset[k + 1]]`.
    """

    nodes: Array
    cells: Array
    views: Array
    leaves: Array
    gates: Array
    first_superset: Array
    supersets: Array
    actions: int
    candidates: int
    context_slot: int
    gated: bool
    always: bool


class CompiledModel(NamedTuple):
    """A model as tables. A reward term is a slot and where its values begin in `payments`."""

    start: Array
    step: Array
    cells: Array
    moves: Array
    terms: Array
    payments: Array
    end_slot: int
    noise: float
    discount: float


@compiled
def _random_word(owner: Array) -> Array:
    """64 bits from SplitMix64 (Steele, Lea and Flood), inlined for speed."""
    owner["random"] += np.uint64(0x9E3779B97F4A7C15)
    bits = owner["random"]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled
def random_bits(owner: Array) -> tuple[int, int]:
    """Two 32-bit numbers."""
    bits = _random_word(owner)
    return np.int64(bits >> np.uint64(32)), np.int64(bits & np.uint64(0xFFFFFFFF))  # type: ignore[return-value]


@compiled
def fire(nodes: Array, cells: Array, slots: Array, owner: Array) -> int:
    """Run nodes whose tables are full. Returns 0, or the outcome that is a fault."""
    for k in range(len(nodes)):
        node = nodes[k]
        # Many nodes are noise that reads nothing.
        outcome = row_of(node, slots) if node["a_stride"] else node["base"]
        if node["width"] == 1:
            outcome = cells[outcome]["outcome"]
        elif node["width"] > 1:
            bits = np.int64(_random_word(owner) >> np.uint64(11))
            column = (bits >> 21) * node["width"] >> 32
            outcome = drawn(cells, outcome + column, bits * 2.0**-53)
        if outcome >= FAULT:
            return outcome
        slots[node["out"]] = outcome
    return 0


@compiled
def locate(sight: Sight, slots: Array, view: int) -> Array:
    """Where the row of a view begins. It holds the values, then how worn each one's step is."""
    entry = sight.views[np.uint32(view)]
    return np.int64(row_of(sight.leaves[entry["first_leaf"] + slots[entry["leaf_slot"]]], slots))


@compiled
def _offered(sight: Sight, slots: Array, gate: int) -> bool:
    return not sight.gated or slots[sight.gates[gate]] == 0


@compiled
def _best(sight: Sight, slots: Array, values: Array, row: int, switches: bool) -> float:
    gate, count = (sight.actions, sight.candidates) if switches else (0, sight.actions)
    best, k = -math.inf, 0
    while k < count:
        if _offered(sight, slots, gate + k):
            best = max(best, values[np.uint32(row + k)])
        k += 1
    return best


@compiled
def _pick(
    sight: Sight, slots: Array, values: Array, row: int, switches: bool, floor: float, bits: int
) -> int:
    """An offered choice worth at least `floor`: uniform in `bits`, and the first if they are 0."""
    gate, count = (sight.actions, sight.candidates) if switches else (0, sight.actions)
    eligible = 0
    for k in range(count):
        eligible += _offered(sight, slots, gate + k) & (values[np.uint32(row + k)] >= floor)
    skipped, seen, choice = bits * eligible >> 32, 0, 0
    for k in range(count):
        seen += _offered(sight, slots, gate + k) & (values[np.uint32(row + k)] >= floor)
        choice += seen <= skipped
    return min(choice, count - 1)


@compiled
def _move(
    values: Array, entry: int, width: int, target: float, step: float, decay: float, wears: bool
) -> None:
    """One update. A `step` of -h gives the n-th the step h / (h + n - 1): -1 takes the average."""
    value, worn = np.uint32(entry), np.uint32(entry + width)
    if step < 0:
        values[worn] += 1
        values[value] -= step * (target - values[value]) / (values[worn] - step - 1)
    else:
        left = 1 - values[worn]
        values[value] += step * left * (target - values[value])
        if wears:
            values[worn] += decay * left


@compiled
def _move_action(
    sight: Sight, values: Array, mind: Array, row: int, target: float, selected: bool
) -> None:
    wears = selected or mind["counts_updates"]
    _move(values, row + mind["action"], sight.actions, target, mind["step"], mind["decay"], wears)


@compiled
def _move_switch(
    sight: Sight, values: Array, mind: Array, candidate: int, target: float, selected: bool
) -> None:
    entry, wears = mind["switch_row"] + candidate, selected or mind["counts_updates"]
    _move(values, entry, sight.candidates, target, mind["switch_step"], mind["switch_decay"], wears)


@compiled
def _choose_candidate(sight: Sight, slots: Array, values: Array, mind: Array) -> None:
    row = mind["switch_row"] = locate(sight, slots, sight.candidates)
    coin, bits = random_bits(mind)
    explores = coin < mind["switch_epsilon"] * 2**32
    just_in_time = mind["update"] == Q_LEARNING
    # As printed the update comes first, which lets the choice see the whole state.
    updates_first = just_in_time and mind["printed"]
    chosen = NONE
    if not updates_first:
        floor = -math.inf if explores else _best(sight, slots, values, row, True)
        chosen = _pick(sight, slots, values, row, True, floor, bits)
    if just_in_time:
        for k in range(sight.candidates):
            if _offered(sight, slots, sight.actions + k):
                target = _best(sight, slots, values, locate(sight, slots, k), False)
                _move_switch(sight, values, mind, k, target, k == chosen)
    if updates_first:
        floor = -math.inf if explores else _best(sight, slots, values, row, True)
        chosen = _pick(sight, slots, values, row, True, floor, bits)
        if not mind["counts_updates"] and mind["switch_step"] >= 0:
            worn = row + sight.candidates + chosen
            values[worn] += mind["switch_decay"] * (1 - values[worn])
    mind["chosen"], mind["context"] = chosen, slots[sight.context_slot]
    mind["gathered"], mind["weight"], mind["explored"] = 0.0, 1.0, False


@compiled
def _best_once_updated(sight: Sight, slots: Array, values: Array, mind: Array) -> float:
    """The best switch value here, as the just-in-time update will leave it."""
    row, best = locate(sight, slots, sight.candidates), -math.inf
    for k in range(sight.candidates):
        if _offered(sight, slots, sight.actions + k):
            value, step = (
                values[row + k],
                mind["switch_step"] * (1 - values[row + sight.candidates + k]),
            )
            target = _best(sight, slots, values, locate(sight, slots, k), False)
            best = max(best, value + step * (target - value))
    return best


@compiled
def _is_greedy(sight: Sight, slots: Array, values: Array, mind: Array, row: int) -> bool:
    best = _best(sight, slots, values, row, False)
    if mind["printed"]:
        return values[row + mind["action"]] == best
    return mind["action"] == _pick(sight, slots, values, row, False, best, 0)


@compiled
def _accept(
    sight: Sight, slots: Array, values: Array, mind: Array, others: Array, explored: bool
) -> None:
    """Which switches the bandit scheme updates with the coming reward (the paper's Eq. 12)."""
    fair = True
    if explored and sight.gated and not mind["printed"]:
        # With few actions on offer a random one is more often greedy; thinning evens that out.
        offered = 0
        for action in range(sight.actions):
            offered += _offered(sight, slots, action)
        fair = random_bits(mind)[0] * sight.actions >> 32 < offered
    mind["accepted"] = fair and _is_greedy(sight, slots, values, mind, mind["row"])
    for k in range(mind["others"]):
        allowed = fair and (explored or mind["printed"])
        others[k]["accepted"] = allowed and _is_greedy(sight, slots, values, mind, others[k]["row"])


@compiled
def choose(sight: Sight, slots: Array, values: Array, mind: Array, others: Array) -> int:
    """The action for the state in `slots`. Notes which other candidates may learn from it."""
    if mind["chosen"] == NONE:
        _choose_candidate(sight, slots, values, mind)
    chosen = mind["chosen"]
    row = mind["row"] = locate(sight, slots, chosen)
    coin, bits = random_bits(mind)
    explored = mind["episode"] < mind["warm_up"] or coin < mind["epsilon"] * 2**32
    mind["explored"] |= explored
    if mind["update"] == BANDIT and not mind["printed"] and not explored:
        bits = 0
    floor = -math.inf if explored else _best(sight, slots, values, row, False)
    mind["action"] = _pick(sight, slots, values, row, False, floor, bits)
    # Theorem 3: all others if the coin fired, and else those that see all that this one sees.
    first = sight.first_superset[np.uint32(chosen)]
    count = sight.first_superset[np.uint32(chosen + 1)] - first
    mind["others"] = sight.candidates - 1 if explored else count
    for k in range(mind["others"]):
        other = k + (k >= chosen) if explored else sight.supersets[first + k]
        others[k]["candidate"], others[k]["row"] = other, locate(sight, slots, other)
    if mind["update"] == BANDIT:
        _accept(sight, slots, values, mind, others, explored)
    elif mind["shares"]:
        for k in range(mind["others"]):
            others[k]["accepted"] = explored and _offered(
                sight, slots, sight.actions + others[k]["candidate"]
            )
    return mind["action"]


@compiled
def learn(
    sight: Sight,
    slots: Array,
    values: Array,
    mind: Array,
    others: Array,
    reward: float,
    ended: bool,
    cut: bool,
) -> None:
    """Learn from the last choice. Unless the episode `ended`, `slots` holds the next state."""
    chosen, discount = mind["chosen"], mind["discount"]
    switches = not ended and (sight.always or slots[sight.context_slot] != mind["context"])
    goes_on = not ended and not switches
    ahead = 0.0
    if switches and mind["late"]:
        ahead = _best_once_updated(sight, slots, values, mind)
    elif switches:
        ahead = _best(sight, slots, values, locate(sight, slots, sight.candidates), True)
    own = _best(sight, slots, values, locate(sight, slots, chosen), False) if goes_on else ahead
    _move_action(sight, values, mind, mind["row"], reward + discount * own, True)
    for k in range(mind["others"]):
        candidate = others[k]["candidate"]
        its = ahead
        if goes_on:
            its = _best(sight, slots, values, locate(sight, slots, candidate), False)
        _move_action(sight, values, mind, others[k]["row"], reward + discount * its, False)
        if others[k]["accepted"]:
            _move_switch(sight, values, mind, candidate, reward + discount * ahead, False)
    mind["gathered"] += mind["weight"] * reward
    mind["weight"] *= discount
    if goes_on and not cut:
        return
    # Where the switch lasts the whole episode, the n-step return is the Monte Carlo return.
    on_policy = mind["update"] == MONTE_CARLO or mind["update"] == N_STEP
    on_policy = on_policy and not (mind["skips"] and mind["explored"])
    if on_policy or (mind["update"] == BANDIT and mind["accepted"]):
        _move_switch(sight, values, mind, chosen, mind["gathered"] + mind["weight"] * ahead, True)
    mind["chosen"] = NONE
    mind["episode"] += ended or cut


@compiled
def advance(world: CompiledModel, slots: Array, run: Array, action: int) -> tuple[int, float, bool]:
    """Move `slots` one step. Returns a fault or 0, the reward, and whether the episode ended."""
    slots[ACTION_SLOT] = action
    fault = fire(world.step, world.cells, slots, run)
    if fault:
        return fault, 0.0, True
    reward = 0.0
    for k in range(len(world.terms)):
        reward += world.payments[world.terms[k, 1] + slots[world.terms[k, 0]]]
    if world.noise > 0:
        radius, angle = random_bits(run)
        length = math.sqrt(-2 * math.log((radius + 0.5) / 2**32))
        reward += world.noise * length * math.cos(2 * math.pi * angle / 2**32)
    ended = slots[world.end_slot] != 0
    for k in range(len(world.moves)):
        slots[world.moves[k, 0]] = slots[world.moves[k, 1]]
    return 0, reward, ended


@compiled
def play(
    world: CompiledModel,
    sight: Sight,
    slots: Array,
    values: Array,
    mind: Array,
    others: Array,
    run: Array,
    returns: Array,
    steps: int,
) -> int:
    """Go on for at most `steps`, adding each return to its window. Returns a fault or 0."""
    for _ in range(steps):
        if run["step"] == 0:
            if run["episode"] == run["episodes"]:
                break
            run["earned"], run["weight"] = 0.0, 1.0
            fault = fire(world.start, world.cells, slots, run)
            fault = fault or fire(sight.nodes, sight.cells, slots, run)
            if fault:
                return fault
        action = choose(sight, slots, values, mind, others)
        fault, reward, ended = advance(world, slots, run, action)
        if not ended:
            fault = fire(sight.nodes, sight.cells, slots, run)
        if fault:
            return fault
        run["step"] += 1
        cut = not ended and run["step"] == run["max_steps"]
        learn(sight, slots, values, mind, others, reward, ended, cut)
        run["earned"] += run["weight"] * reward
        run["weight"] *= world.discount
        if ended or cut:
            returns[run["episode"] // run["window"]] += run["earned"]
            run["steps"] += run["step"]
            run["cut"] += cut
            run["episode"] += 1
            run["step"] = 0
    return 0
