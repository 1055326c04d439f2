"""Rules as small look-up tables, which one compiled loop can run for any model.

A rule that reads too much for one table is split along its expression, so the tables follow the
size of the model's text and not of its state space. Every row comes from the exact distribution.
A small table is filled at once. A larger one is hashed, and gets a row when a run first needs it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import SupportsFloat

import numpy as np

from absel_verify.core.errors import InputError, Place, TooLarge
from absel_verify.model.expressions import evaluation
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.evaluation import Environment
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import ACTION, Const, Expr, Kind, Var, make
from absel_verify.model.factored_mdp import Model
from absel_verify.simulation.kernel import (
    ACTION_SLOT,
    CELL,
    FAULT,
    NODE,
    ROW_CODES,
    TIME_SLOT,
    ZERO_SLOT,
    Array,
    Tables,
    reindex,
)

_ROWS_BEFORE_SPLITTING = 4_096
# Hashed rows are worked out one by one, so more and smaller tables are met in full sooner.
_HASHED_ROWS_BEFORE_SPLITTING = 512
_ROWS_FILLED_AT_ONCE = 64
_LONGEST_CHAIN = 256
# What splitting assumes of a variable whose values are found only as a run meets them.
_USUAL_VALUES = 16
_BYTES_OF_HASHED_ROWS = 2**27

Term = tuple[int, int]  # a slot and its stride
Row = dict[int, float]  # the probability of each outcome
Cell = tuple[float, int, int]

_FIRST_INDEX = 256


class _Pool:
    def __init__(self, dtype: np.dtype) -> None:
        # Position 0 stands for none.
        self.items: Array = np.zeros(64, dtype)
        self.used = 1

    def add(self, items: Sequence[Cell] | Sequence[int]) -> int:
        begin, self.used = self.used, self.used + len(items)
        if self.used > len(self.items):
            self.items = np.resize(self.items, 2 * self.used)
        self.items[begin : self.used] = items
        return begin


class RowStore:
    def __init__(self) -> None:
        self._cells, self._keys = _Pool(CELL), _Pool(np.dtype(np.uint32))
        self._index = np.zeros(_FIRST_INDEX, np.uint32)
        self._hashed = self.hashed_bytes = 0

    @property
    def tables(self) -> Tables:
        return Tables(self._cells.items, self._keys.items, self._index)

    def add_table(self, rows: Sequence[Row], width: int) -> int:
        """Lay out `width` cells a row, one for each equal share of [0, 1). Returns the first."""
        guides: list[Cell] = []
        chains: list[Cell] = []
        first_chain = self._cells.used + len(rows) * width
        for row in rows:
            chain, k = _chain(row, first_chain + len(chains) - 1), 0
            for column in range(width):
                while chain[k][0] <= column / width:
                    k += 1
                guides.append(chain[k])
            chains += chain[1:]
        return self._cells.add(guides + chains)

    def add_key(self, slots: Sequence[int]) -> int:
        return self._keys.add([len(slots), *slots])

    def add_hashed(self, key: int, codes: Sequence[int], row: Row, cursor: Array) -> None:
        """Keep the row that a loop has just missed."""
        cell = self._cells.add(_chain(row, self._cells.used))
        self._index[cursor["place"]] = self._keys.add([cursor["hash"], key, cell, *codes])
        self._hashed += 1
        self.hashed_bytes += CELL.itemsize * len(row) + self._index.itemsize * (
            ROW_CODES + len(codes)
        )
        if 2 * self._hashed > len(self._index):
            old, self._index = self._index, np.zeros(4 * len(self._index), np.uint32)
            reindex(self._keys.items, old, self._index)

    def mark(self) -> tuple[int, int]:
        return self._cells.used, self._keys.used

    def forget_since(self, mark: tuple[int, int]) -> None:
        """Drop every hashed row, and the room of those that were added since `mark`."""
        for pool, used in zip((self._cells, self._keys), mark, strict=True):
            pool.items, pool.used = pool.items[:used].copy(), used
        self._index = np.zeros(_FIRST_INDEX, np.uint32)
        self._hashed = self.hashed_bytes = 0


def _chain(row: Row, first: int) -> list[Cell]:
    """The cells of a row whose first cell lies at `first`."""
    limits = [*itertools.accumulate(row.values())][:-1]
    return list(zip([*limits, math.inf], row, itertools.count(first + 1)))


class Slots:
    """Where each variable is kept, and its values in the order of their codes."""

    def __init__(self, actions: Sequence[Value]) -> None:
        self.of: dict[Var, int] = {ACTION: ACTION_SLOT}
        self.values: dict[Var, Sequence[Value]] = {ACTION: actions}
        # For each variable whose values grow with a run, a guess at their number.
        self.growing: dict[Var, int] = {}
        self.faults: list[InputError] = []
        self.count = TIME_SLOT + 1

    def new(self) -> int:
        self.count += 1
        return self.count - 1

    def declare(self, var: Var, values: Sequence[Value]) -> int:
        if var not in self.of:
            self.of[var] = self.new()
        self.values[var] = values
        return self.of[var]

    def rows(self, variables: Iterable[Var]) -> int:
        return math.prod(self.growing.get(var) or len(self.values[var]) for var in variables)


@dataclass
class _Table:
    """A part's error is one of its values: it counts only if the whole rule reads the part."""

    parents: Sequence[Var]
    distribution: Callable[[Environment], Mapping[Value, SupportsFloat]]
    values: list[Value]
    is_part: bool = False
    errors: dict[str, InputError] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._codes = {value: k for k, value in enumerate(self.values)}

    def row(self, given: Iterable[Value], faults: list[InputError]) -> Row:
        try:
            distribution = self.distribution(dict(zip(self.parents, given, strict=True)))
        except InputError as error:
            if self.is_part:
                return {self._code(self.errors.setdefault(error.fix, error)): 1.0}
            faults.append(error)
            return {FAULT + len(faults) - 1: 1.0}
        return {self._code(value): float(p) for value, p in distribution.items() if p}

    def _code(self, value: Value) -> int:
        if (code := self._codes.setdefault(value, len(self.values))) == len(self.values):
            self.values.append(value)
        return code


class Tabulator:
    """Builds nodes in the order in which they run.

    With `max_cells` it hashes nothing, so that a run never misses a row, and raises `TooLarge`
    past that many cells.
    """

    def __init__(self, slots: Slots, max_cells: int | None = None) -> None:
        self.slots, self.store = slots, RowStore()
        self._max_cells, self._cells = max_cells, 0
        self._nodes: list[tuple[int, ...]] = []
        self._known: dict[Expr, Expr] = {}
        self._packed: dict[tuple[Term, ...], int] = {}
        self._hashed: dict[int, _Table] = {}
        self._built = self.store.mark()

    def take_nodes(self) -> Array:
        """The nodes so far. Later ones share no work with them, as they may run at other times."""
        nodes, self._nodes, self._known, self._packed = self._nodes, [], {}, {}
        self._built = self.store.mark()
        return np.array(nodes, NODE)

    def define(self, var: Var, rule: Rule, values: Sequence[Value] | None = None) -> None:
        """Draw `var` by `rule`. Without `values`, it has those that the rule can give."""
        narrow = rule.rewritten(self._narrowed(rule.expr, rule.place))
        table = _Table(sorted(narrow.expr.reads), narrow.distribution, list(values or ()))
        self._add(var, table, narrow.expr.random, self._guess(narrow.expr) * (values is None))

    def define_uniform_play(self, model: Model) -> None:
        """Draw the action evenly from those that are available."""

        def distribution(state: Environment) -> dict[Value, float]:
            available = model.available_actions(state)
            return dict.fromkeys(available, 1 / len(available))

        reads = sorted(model.available.expr.reads - {ACTION})
        table = _Table(reads, distribution, list(model.actions))
        self._add_hashed(ACTION, table, draws=True)

    def variable_for(self, rule: Rule, values: Sequence[Value] | None = None) -> Var:
        """A variable that holds the value of `rule`."""
        if isinstance(rule.expr, Var) and values is None and not rule.numeric:
            return rule.expr
        self.define(var := self._helper_variable(), rule, values)
        return var

    def weighted_sum(self, base: int, variables: Sequence[Var], unit: int) -> tuple[int, ...]:
        """The fields of a sum that numbers the combinations of `variables`, `unit` apart."""
        terms, stride = [], unit * self.slots.rows(variables)
        for var in variables:
            stride //= len(self.slots.values[var])
            terms.append((self.slots.of[var], stride))
        while len(terms) > 3:
            if (head := tuple(terms[:3])) not in self._packed:
                self._packed[head] = self.slots.new()
                self._nodes.append((0, *itertools.chain(*head), self._packed[head], 0, 0, 0))
            terms[:3] = [(self._packed[head], 1)]
        return (base, *itertools.chain(*terms), *(ZERO_SLOT, 0) * (3 - len(terms)))

    def fill(self, key: int, held: Array, cursor: Array) -> None:
        """Work out the row that a loop has missed, for the codes that the slots hold."""
        if self.store.hashed_bytes > _BYTES_OF_HASHED_ROWS:
            self.store.forget_since(self._built)
            return  # the loop misses the row again, at its place in the new index
        table, slots = self._hashed[key], self.slots
        codes = [held.item(slots.of[parent]) for parent in table.parents]
        given = (slots.values[var][code] for var, code in zip(table.parents, codes, strict=True))
        self.store.add_hashed(key, codes, table.row(given, slots.faults), cursor)

    def _helper_variable(self) -> Var:
        self.slots.declare(var := Var(Kind.PART, f"#{self.slots.count}"), ())
        return var

    def _is_small(self, expr: Expr) -> bool:
        if self._max_cells:
            return self.slots.rows(expr.reads) <= _ROWS_BEFORE_SPLITTING
        return len(expr.reads) <= 2 or self.slots.rows(expr.reads) <= _HASHED_ROWS_BEFORE_SPLITTING

    def _narrowed(self, expr: Expr, place: Place) -> Expr:
        """`expr` with parts replaced by helper variables, until its own table is small."""
        op, args = expr.op, list(expr.args)
        if op is None or self._is_small(expr):
            return expr
        if op is ops.INDEX and args[0].op is ops.LIST:
            # A table that was written out row by row has no more rows than its text.
            is_written_out = not self._max_cells and args[0].reads <= args[1].reads
            return expr if is_written_out else self._chain(expr, place)
        if op is ops.IN and args[1].op is ops.LIST:
            item = self._helper(args[0], place)
            tests = (make(ops.EQUAL, item, other) for other in args[1].args)
            return self._narrowed(make(ops.ANY, *tests), place)
        if op.associative and len(args) > 2:
            total = args[0]
            for term in args[1:]:
                total = self._helper(make(op, total, term), place)
            return total
        for k in sorted(range(len(args)), key=lambda k: -self.slots.rows(args[k].reads)):
            args[k] = self._helper(args[k], place)
            if self._is_small(narrower := make(op, *args)):
                break
        return narrower

    def _chain(self, expr: Expr, place: Place) -> Expr:
        """A look-up in a list of rules, as one test for each distinct rule."""
        items, index = expr.args
        number_of = {item: k for k, item in enumerate(dict.fromkeys(items.args))}
        if len(number_of) > _LONGEST_CHAIN:
            return expr
        numbers = Const(tuple(number_of[item] for item in items.args))
        number = self._helper(make(ops.INDEX, numbers, index), place)
        found = items.args[0]
        for item, k in list(number_of.items())[1:]:
            test = make(ops.EQUAL, number, Const(k))
            found = self._helper(make(ops.IF, test, item, found), place)
        return self._helper(found, place)

    def _helper(self, expr: Expr, place: Place) -> Expr:
        if expr.op is None:
            return expr
        if (found := self._known.get(expr)) is None:
            found = part = self._narrowed(expr, place)
            if part.op is not None:
                table = _Table(
                    sorted(part.reads), lambda env: evaluation.distribution(part, env), [], True
                )
                self._add(found := self._helper_variable(), table, part.random, self._guess(part))
            if not expr.random:  # each occurrence of a draw is a draw of its own
                self._known[expr] = found
        return found

    def _guess(self, expr: Expr) -> int:
        return 2 if expr.op in ops.CONDITIONS or expr.op is ops.BERNOULLI else _USUAL_VALUES

    def _add(self, var: Var, table: _Table, draws: bool, guess: int) -> None:
        """`guess` is at the number of values, or 0 if the table was given them all."""
        slots = self.slots
        is_known = slots.growing.keys().isdisjoint(table.parents)
        if self._max_cells or (is_known and slots.rows(table.parents) <= _ROWS_FILLED_AT_ONCE):
            self._add_filled(var, table)
            return
        self._add_hashed(var, table, draws)
        if guess:
            slots.growing[var] = guess

    def _add_hashed(self, var: Var, table: _Table, draws: bool) -> None:
        key = self.store.add_key([self.slots.of[parent] for parent in table.parents])
        self._hashed[key] = table
        out = self.slots.declare(var, table.values)
        self._nodes.append((*self.weighted_sum(0, (), 0), out, 1 + draws, 0, key))

    def _add_filled(self, var: Var, table: _Table) -> None:
        slots = self.slots
        count = slots.rows(table.parents)
        self._afford(count)
        rows, width = [], 1
        for given in itertools.product(*(slots.values[parent] for parent in table.parents)):
            rows.append(table.row(given, slots.faults))
            if len(rows[-1]) > width:
                width = len(rows[-1])
                self._afford(count * width)
        self._cells += count * width
        fields = self.weighted_sum(self.store.add_table(rows, width), table.parents, width)
        self._nodes.append((*fields, slots.declare(var, table.values or [0]), width, 0, 0))

    def _afford(self, cells: int) -> None:
        if self._max_cells and self._cells + cells > self._max_cells:
            raise TooLarge(f"its tables need over {self._max_cells:,} entries")


def summands(expr: Expr) -> list[Expr]:
    """The terms of a sum. Apart, they have far fewer values than together."""
    return [term for arg in expr.args for term in summands(arg)] if expr.op is ops.ADD else [expr]
