"""A model and a selection set-up as the arrays that the compiled code reads."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np

from absel_verify.core.errors import InputError, Place, TooLarge
from absel_verify.learners.switching.kernel import LEAF, VIEW, CompiledModel, Sight
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.rule import Rule, topological_order
from absel_verify.model.expressions.tree import (
    ACTION,
    FALSE,
    Const,
    Expr,
    Kind,
    Var,
    make,
    next_value,
    nodes,
    now,
    substitute,
)
from absel_verify.model.factored_mdp import END, HIDDEN, Abstraction, Model
from absel_verify.model.spec.selection import Selection
from absel_verify.simulation.kernel import ZERO_SLOT
from absel_verify.simulation.tables import Slots, Tabulator, summands

MAX_VALUES_LEARNED = 100_000_000
_MAX_SIGHT_CELLS = 3_000_000
_MAX_WORLD_CELLS = 1_000_000
_BITS = (0, 1)
_building = threading.Lock()  # the threads of a Dask worker share layouts


class ValueLayout:
    """`sight` is what a learner sees, `size` the length of its values, `world` the dynamics."""

    def __init__(self, model: Model, selection: Selection) -> None:
        self.model, self.slots, self.size = model, Slots(model.actions), 0
        for name, component in model.components.items():
            self.slots.declare(now(name), component.values)
        rules = [model.available, *([selection.context] if selection.context else [])]
        for abstraction in (*selection.candidates, selection.switch):
            rules += abstraction.entries.values()
        self.seen = sorted({var for rule in rules for var in rule.expr.reads} - {ACTION})
        if foreign := [var for var in self.seen if var not in self.slots.of]:
            cause = f"the selection reads '{foreign[0]}', so it is for another model"
            raise InputError(cause, "Make it with selection_of(model).", Place(model.name))
        self._leaves: list[tuple[int, ...]] = []
        self._world: CompiledModel | None = None
        self._world_tried = False
        try:
            self.sight = self._sight(selection)
        except TooLarge as error:
            cause = f"the abstractions and offers read too much at once: {error}"
            fix = "Keep components, or simpler expressions of them."
            raise InputError(cause, fix, Place(model.name)) from None
        self.codes = {
            var: {value: k for k, value in enumerate(self.slots.values[var])} for var in self.seen
        }

    def _sight(self, selection: Selection) -> Sight:
        tables, candidates = Tabulator(self.slots, _MAX_SIGHT_CELLS), selection.candidates
        views = [self._view(tables, one, len(self.model.actions)) for one in candidates]
        views.append(self._view(tables, selection.switch, len(candidates)))
        context = tables.variable_for(selection.context) if selection.context else None
        gates = self._action_gates(tables)
        for k in range(len(candidates)):
            withheld = tuple(key for key, ks in (selection.offers or {}).items() if k not in ks)
            test = make(ops.IN, context, Const(withheld)) if context and withheld else FALSE
            gates.append(self._flag(tables, Rule(test)))
        supersets = supersets_of(candidates)
        return Sight(
            tables.take_nodes(),
            tables.store.tables.cells,
            np.array(views, VIEW),
            np.array(self._leaves, LEAF),
            np.array(gates, np.uint32),
            np.cumsum([0, *map(len, supersets)], dtype=np.int64),
            np.array([*itertools.chain(*supersets)], np.int64),
            len(self.model.actions),
            len(candidates),
            self.slots.of[context] if context else ZERO_SLOT,
            any(gate != ZERO_SLOT for gate in gates),
            selection.always,
        )

    def _flag(self, tables: Tabulator, rule: Rule) -> int:
        return ZERO_SLOT if rule.expr is FALSE else self.slots.of[tables.variable_for(rule, _BITS)]

    def _action_gates(self, tables: Tabulator) -> list[int]:
        rule = self.model.available
        offered = [substitute(rule.expr, {ACTION: Const(action)}) for action in self.model.actions]
        gates = [self._flag(tables, rule.rewritten(make(ops.NOT, test))) for test in offered]
        if ZERO_SLOT not in gates:
            # A rule that may only give 1, so that a state without any offer is a fault.
            first = len(self.slots.faults)
            some = Rule(make(ops.ANY, *offered), rule.place, frozenset({1}))
            tables.variable_for(some, _BITS)
            cause, fix = "no action is on offer", "Every state has to offer at least one."
            for k in range(first, len(self.slots.faults)):
                self.slots.faults[k] = InputError(cause, fix, rule.place)
        return gates

    def _view(self, tables: Tabulator, abstraction: Abstraction, width: int) -> tuple[int, int]:
        """Reserve a row of `width` values for each abstract state."""
        context, shown_by_context = _contexts(abstraction)
        first_leaf, held = len(self._leaves), {}
        for shown in shown_by_context:
            variables = []
            for label, expr in shown.items():
                if not isinstance(expr, Var) and label not in held:
                    held[label] = tables.variable_for(abstraction.entries[label])
                variables.append(expr if isinstance(expr, Var) else held[label])
            variables = list(dict.fromkeys(variables))
            base = self.size
            self.size += 2 * width * self.slots.rows(variables)
            if self.size > 2 * MAX_VALUES_LEARNED:
                raise InputError(
                    f"with '{abstraction.name}' there are over {MAX_VALUES_LEARNED:,} values"
                    " to learn",
                    "Use candidates that keep less, or fewer of them.",
                    Place(self.model.name),
                )
            self._leaves.append(tables.weighted_sum(base, variables, 2 * width))
        if len(shown_by_context) == 1:
            return first_leaf, ZERO_SLOT
        leaf = tables.variable_for(Rule(context), range(len(shown_by_context)))
        return first_leaf, self.slots.of[leaf]

    def world(self) -> CompiledModel | None:
        """The dynamics of all that can matter to the learner; None if they do not fit in tables."""
        with _building:
            if not self._world_tried:
                with suppress(TooLarge):
                    self._world = self._tabulated_world()
                self._world_tried = True
        return self._world

    def _tabulated_world(self) -> CompiledModel:
        model, slots = self.model, self.slots
        tables, network = Tabulator(slots, _MAX_WORLD_CELLS), model.step_network
        terms = [rule.rewritten(term) for rule in model.reward for term in summands(rule.expr)]
        outputs = [var for rule in (*terms, network[END]) for var in sorted(rule.expr.reads)]
        live = _live_components(model, [*self.seen, *outputs])
        for var in topological_order(model.start_network, live):
            tables.define(var, model.start_network[var], slots.values[var])
        start = tables.take_nodes()
        moving = [var for var in live if network[next_value(var.name)].expr is not var]
        for var in topological_order(
            network, [*outputs, *(next_value(var.name) for var in moving)]
        ):
            values = model.components[var.name].values if var.kind == Kind.NEXT else None
            tables.define(var, network[var], values)
        places = []
        payments: list[float] = []
        for term in terms:
            if isinstance(term.expr, Const):
                slot, amounts = ZERO_SLOT, [term.expr.value]
            else:
                paid = tables.variable_for(Rule(term.expr, term.place, numeric=True))
                slot, amounts = slots.of[paid], list(slots.values[paid])
            places.append((slot, len(payments)))
            payments += map(float, amounts)
        end_slot = self._flag(tables, network[END])
        moves = [(slots.of[var], slots.of[next_value(var.name)]) for var in moving]
        return CompiledModel(
            start,
            tables.take_nodes(),
            tables.store.tables.cells,
            np.array(moves, np.uint32).reshape(-1, 2),
            np.array(places, np.uint32).reshape(-1, 2),
            np.array(payments, np.float64),
            end_slot,
            float(model.reward_noise),
            float(model.discount),
        )


_layouts: WeakKeyDictionary[Selection, ValueLayout] = WeakKeyDictionary()


def layout_of(model: Model, selection: Selection) -> ValueLayout:
    """The layout, built once for as long as `selection` lives."""
    with _building:
        if selection not in _layouts or _layouts[selection].model is not model:
            _layouts[selection] = ValueLayout(model, selection)
        return _layouts[selection]


def _live_components(model: Model, wanted: Iterable[Var]) -> list[Var]:
    """The components that `wanted` depend on, over any number of steps."""
    found, pending = set(wanted), list(wanted)
    while pending:
        var = pending.pop()
        if var.kind == Kind.NOW:
            parents = {next_value(var.name), *model.start_network[var].expr.reads}
        else:
            parents = set() if var is ACTION else set(model.step_network[var].expr.reads)
        pending += parents - found
        found |= parents
    return [var for var in model.state_vars if var in found]


def _contexts(abstraction: Abstraction) -> tuple[Expr, list[dict[str, Expr]]]:
    """Each set of entries that is shown together, and an expression for which set it is.

    Hidden entries then take no room: the sizes of a context-specific abstraction add up.
    """
    hidden = Const(HIDDEN)
    entries = {label: rule.expr for label, rule in abstraction.entries.items()}
    numbers: dict[tuple[tuple[str, Expr], ...], int] = {}

    def number(exprs: dict[str, Expr]) -> Expr:
        shown = tuple(item for item in exprs.items() if item[1] is not hidden)
        return Const(numbers.setdefault(shown, len(numbers)))

    def branch(condition: Expr, side: int) -> dict[str, Expr]:
        return {
            label: expr.args[side] if label in varying and expr.args[0] is condition else expr
            for label, expr in entries.items()
        }

    cases = []
    while varying := [k for k, e in entries.items() if e.op is ops.IF and hidden in nodes([e])]:
        condition = entries[varying[0]].args[0]
        cases.append((condition, number(branch(condition, 1))))
        entries = branch(condition, 2)
    which = number(entries)
    for condition, then in reversed(cases):
        which = make(ops.IF, condition, then, which)
    return which, [dict(shown) for shown in numbers]


def supersets_of(candidates: Sequence[Abstraction]) -> list[list[int]]:
    """For each candidate, the others whose view plainly fixes its own."""
    shown = [{rule.expr for rule in one.entries.values()} for one in candidates]
    return [
        [
            k
            for k, large in enumerate(shown)
            if large is not small and all(expr in large or expr.reads <= large for expr in small)
        ]
        for small in shown
    ]
