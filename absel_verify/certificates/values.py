"""Checking bounds on values. proofs/Bounds.v proves the argument.

By induction on the steps that are left, no agent earns more than a vector that no backup raises,
and a policy earns at least a vector that its backup does not lower. Without a horizon, the
induction starts from 0, not from the vector. Each step gains `margin`, which in the end covers it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from flint import fmpq

from absel_verify.certificates.format import (
    BoundRecord,
    ControllerRecord,
    PolicyRecord,
    ValuesRecord,
    read_value,
    require,
)
from absel_verify.certificates.process import Process, Vector, model_process
from absel_verify.certificates.reduction import read_components
from absel_verify.certificates.result import Advice, CertifiedValues, Ends, RecheckStatus
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.model.expressions.numbers import (
    ONE,
    ZERO,
    Distribution,
    Value,
    fraction,
    from_decimal,
    probability,
)
from absel_verify.model.factored_mdp import Abstraction, CriterionKind, Model, State, keeping

# The distributions over actions that have to be tried, at a time and in a state.
Choices = Callable[[int, State], Sequence[Distribution]]
PolicyTables = Sequence[Mapping[State, Distribution]]

ABOVE, BELOW = 1, -1
NOTHING = keeping([])


def check_optimum(model: Model, record: BoundRecord) -> None:
    process = model_process(model, NOTHING, read_components(model, NOTHING, record.components))
    check_bound(model, Backups(model, process), record, ABOVE, every_action(process))


def check_policy(model: Model, abstraction: Abstraction, record: PolicyRecord) -> None:
    seen = consulted(abstraction, record.reads)
    process = model_process(model, seen, read_components(model, seen, record.earns.components))
    choices = following(process, read_tables(record))
    check_bound(model, Backups(model, process), record.earns, BELOW, choices)


def check_bound(
    model: Model, backups: Backups, record: BoundRecord, side: int, choices: Choices
) -> None:
    """`side` is `ABOVE` for a bound on the optimum, and `BELOW` for one on a policy's value."""
    require(model.criterion != CriterionKind.AVERAGE, "it has values, and the criterion is average")
    vectors, margin = read_vectors(record), record.margin
    require(
        len(vectors) == (model.horizon or 1), "it needs one vector for each step of the horizon"
    )
    is_harmless = model.horizon or all(side * value >= 0 for value in vectors[0].values())
    require(margin > 0 or (margin == 0 and is_harmless), "its vector needs a positive margin")
    [start] = backups.process.starts
    require(start.keys() <= vectors[0].keys(), "a vector leaves out a state that can be reached")
    first = sum((chance * vectors[0][state] for state, chance in start.items()), ZERO)
    require(
        side * first <= side * record.bound, "a bound is not what its vector gives at the start"
    )
    failure = f"a backup {'raises' if side == ABOVE else 'lowers'} its vector of values"
    later_ones: Sequence[Vector | None] = [*vectors[1:], None] if model.horizon else vectors
    for time, (vector, later) in enumerate(zip(vectors, later_ones, strict=True)):
        for state, value in vector.items():
            for choice in choices(time, state):
                require(side * backups.of(state, choice, later) + margin <= side * value, failure)


class Backups:
    """The Bellman backups of a process, in exact arithmetic."""

    def __init__(self, model: Model, process: Process) -> None:
        self.process, self._discount = process, probability(model.discount)
        self.step = functools.cache(self._step)

    def _step(self, state: State, action: Value) -> tuple[fmpq, Vector]:
        """The mean reward, and the chance of each next state."""
        moves = self.process.moves(state)
        require(action in moves, "its policy takes an action that is not available")
        mean = ZERO
        entered: Vector = {}
        for reward, after, chance in moves[action]:
            mean += chance * probability(reward)
            if after is not None:
                entered[after] = entered.get(after, ZERO) + chance
        return mean, entered

    def of(self, state: State, choice: Distribution, later: Vector | None) -> fmpq:
        """`later` is None after the last step."""
        total = ZERO
        for action, share in choice.items():
            mean, entered = self.step(state, action)
            if later is not None:
                inside = entered.keys() <= later.keys()
                require(inside, "a vector leaves out a state that can be reached")
                mean += self._discount * sum((p * later[s] for s, p in entered.items()), ZERO)
            total += share * mean
        return total

    def reached(self, horizon: int | None, choices: Choices, most: int) -> list[list[State]]:
        """The states at each time, or without a horizon all in one list.

        `most` limits the transitions between them.
        """

        spent = 0

        def successors(time: int, state: State) -> Iterator[State]:
            nonlocal spent
            for action in dict.fromkeys(a for choice in choices(time, state) for a in choice):
                spent += len(self.process.moves(state).get(action, ()))
                if spent > most:
                    raise TooLarge(f"its values rest on over {most:,} transitions")
                yield from self.step(state, action)[1]

        layers = [list(self.process.starts[0])]
        if horizon is None:
            met = set(layers[0])
            for state in layers[0]:
                new = [s for s in dict.fromkeys(successors(0, state)) if s not in met]
                met.update(new)
                layers[0] += new
        for time in range(horizon or 0):
            layers.append(list({s: 0 for state in layers[-1] for s in successors(time, state)}))
        return layers[: horizon or 1]


def every_action(process: Process) -> Choices:
    return lambda _, state: [{action: ONE} for action in process.moves(state)]


def following(process: Process, tables: PolicyTables) -> Choices:
    def choices(time: int, state: State) -> list[Distribution]:
        view = process.view(state)
        require(time < len(tables) and view in tables[time], "its policy lacks a row that it needs")
        return [tables[time][view]]

    return choices


def consulted(abstraction: Abstraction, labels: Sequence[str]) -> Abstraction:
    """The part of the abstraction that a policy reads."""
    entries = {k: rule for k, rule in abstraction.entries.items() if k in labels}
    require(list(entries) == list(labels), "its policy reads what is not kept")
    return Abstraction(abstraction.name, entries, abstraction.memory)


def read_vectors(record: BoundRecord) -> list[Vector]:
    states = dict(enumerate(map(read_value, record.states)))
    return [{states[number]: value for number, value in vector} for vector in record.vectors]


def read_tables(record: PolicyRecord) -> PolicyTables:
    tables = [
        {read_value(view): {read_value(a): chance for a, chance in row} for view, row in table}
        for table in record.tables
    ]
    for row in (row for table in tables for row in table.values()):
        is_distribution = all(p > 0 for p in row.values()) and sum(row.values(), ZERO) == 1
        require(is_distribution, "a row of its policy is no probability distribution")
    return tables


def lost_share(low: fmpq, high: fmpq) -> fmpq | None:
    """The most that is lost, as a share of the optimum's size; None if that may be 0."""
    if low == high:
        return ZERO
    return (high - low) / abs(high) if low >= 0 or high < 0 else None


def certified_values(record: ValuesRecord) -> CertifiedValues:
    """A memoryless policy is an agent with memory too, and that is one of all agents."""

    def floor(*players: PolicyRecord | ControllerRecord | None) -> fmpq | None:
        return max((player.earns.bound for player in players if player), default=None)

    def ends(low: fmpq | None, high: fmpq | None) -> Ends:
        return _outward(low, -math.inf), _outward(high, math.inf)

    best, high = floor(record.policy, record.controller, record.best), record.optimum.bound
    most = min(record.ceiling.bound, high) if record.ceiling else high

    def ranges(low: fmpq | None) -> tuple[Ends, Ends]:
        if best is None:
            return (None, None), (None, None)
        return ends(low, most), ends(max(best - most, ZERO), None if low is None else high - low)

    memoryless = floor(record.policy)
    value_range, loss_range = ranges(memoryless)
    memory_range, memory_loss_range = ranges(floor(record.policy, record.controller))
    return CertifiedValues(
        status=RecheckStatus.ACCEPTED,
        reason="no backup raises a ceiling, or lowers a floor",
        optimal_range=ends(best, high),
        value_range=value_range,
        loss_range=loss_range,
        loss_share=None if memoryless is None else _outward(lost_share(memoryless, high), math.inf),
        memory_range=memory_range,
        memory_loss_range=memory_loss_range,
    )


def _outward(exact: fmpq | None, towards: float) -> float | None:
    if exact is None:
        return None
    try:
        near = float(number := fraction(exact))
    except OverflowError:
        return None
    return near if near == number else math.nextafter(near, towards)


class LossLimit(NamedTuple):
    """An amount of value, or a share of the size of the optimum."""

    text: str
    amount: fmpq
    is_share: bool

    @staticmethod
    def parse(given: float | str) -> LossLimit:
        text = str(given).strip()
        try:
            amount = from_decimal(text.removesuffix("%").strip())
        except (ArithmeticError, ValueError):
            amount = -1
        if amount < 0:
            raise InputError(f"'{text}' is no maximum loss", "Write one such as 0.5 or 5%.")
        is_share = text.endswith("%")
        return LossLimit(text, probability(amount) / (100 if is_share else 1), is_share)

    def supports(self, advice: Advice, record: ValuesRecord | None) -> bool:
        """Whether these bounds, if they hold, show the advice against this limit."""
        if record is None:
            return False
        high = record.optimum.bound
        if advice == "add_feature":
            if not record.best or not record.ceiling:
                return False
            low = record.best.earns.bound
            size = max(abs(low), abs(high)) if self.is_share else ONE
            return low - record.ceiling.bound > self.amount * size
        if (player := record.policy if advice == "keep" else record.controller) is None:
            return False
        low = player.earns.bound
        loss = lost_share(low, high) if self.is_share else high - low
        return loss is not None and loss <= self.amount


# Advice, and the limit that it is against.
Goal = tuple[Advice, LossLimit]
