"""In which order to sum the next state out of a value tensor, for all actions at once.

Each step sums out one variable by its table, and brings in the axes that the table reads. Actions
share a step where they share the table. When no shared step is left that keeps the tensor small,
they are split in halves. With n actions that each change one of n rules, that takes about
n·log₂(n) steps in place of n².
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions.tree import Kind, Var, next_value
from absel_verify.model.factored_mdp import END
from absel_verify.model.flat.sparse import Array
from absel_verify.solvers.factored.tables import RuleTable, RuleTables

_MAX_CELLS = 1 << 27
_ROOMS = (1, 2, 4)  # how far shared steps may outgrow the largest tensor of one action
_MAX_TRIES, _WORK_A_TRY = 150, 8_000_000
_ONE = RuleTable((), np.ones(()))


class EliminationStep(NamedTuple):
    before: tuple[Var, ...]
    table: RuleTable
    after: tuple[Var, ...]


class Branch(NamedTuple):
    """Steps that `actions` share. Then either `branches` go on, or the result is by state."""

    actions: Array
    steps: list[EliminationStep]
    branches: list[Branch]

    def all_steps(self) -> Iterator[EliminationStep]:
        yield from self.steps
        for branch in self.branches:
            yield from branch.all_steps()

    @property
    def depth(self) -> int:
        return 1 + max((branch.depth for branch in self.branches), default=0)


class Schedule(NamedTuple):
    root: Branch
    sizes: dict[Var, int]
    largest: int  # cells of a tensor
    work: int  # products in one backup


def schedule(tables: RuleTables, budget: Budget) -> Schedule:
    planner, actions = _Planner(tables, budget), np.arange(tables.actions)
    if planner.cells(tables.state) > _MAX_CELLS:
        raise TooLarge(f"there are over {_MAX_CELLS:,} states")
    single, rng = planner.planned(actions[:1], math.inf), np.random.default_rng(0)
    found = min((planner.planned(actions, room * single.largest) for room in _ROOMS), key=_cost)
    # Where backups are slow, it pays to try other orders and keep those that do no worse.
    for _ in range(
        min(_MAX_TRIES, found.work // _WORK_A_TRY) if found.largest <= _MAX_CELLS else 0
    ):
        earlier = planner.order.copy()
        planner.order.insert(
            rng.integers(len(earlier)), planner.order.pop(rng.integers(len(earlier)))
        )
        tried = planner.planned(actions, rng.choice(_ROOMS) * single.largest)
        if _cost(tried) <= _cost(found):
            found = tried
        else:
            planner.order = earlier
    if found.largest > _MAX_CELLS:
        raise TooLarge("the rules are too entangled to sum out one at a time")
    return found


def _cost(plan: Schedule) -> tuple[bool, int]:
    return plan.largest > _MAX_CELLS, plan.work


def _commonest(numbers: Array) -> int:
    return int(np.bincount(numbers).argmax())


class _Planner:
    def __init__(self, tables: RuleTables, budget: Budget) -> None:
        self._tables, self._budget = tables, budget
        self.order = list(tables.conditionals)  # it settles ties, and which actions go together
        self._sizes = {var: tables.size(var) for var in (*tables.state, *tables.conditionals)}
        # A component's two values lie side by side, so a step leaves the other axes as they are.
        paired = [axis for var in tables.state for axis in (var, next_value(var.name))]
        others = [var for var in tables.conditionals if var.kind is not Kind.NEXT]
        self._rank = {var: k for k, var in enumerate([*others, *paired])}

    def cells(self, axes: Sequence[Var] | set[Var]) -> int:
        return math.prod(self._sizes[axis] for axis in axes)

    def planned(self, actions: Array, room: float) -> Schedule:
        axes = tuple(next_value(var.name) for var in self._tables.state)
        # Actions that change the same early rules go together, so that the halves share the rest.
        forms = [self._tables.conditionals[var].of_action for var in reversed(self.order)]
        actions = actions[np.lexsort([actions, *((f != _commonest(f))[actions] for f in forms)])]
        root = self._branch(axes, self.order, actions, room)
        steps = list(root.all_steps())
        largest = max(self.cells(step.after) for step in steps)
        work = sum(self.cells({*step.before, *step.after}) for step in steps)
        return Schedule(root, self._sizes, largest, work)

    def _branch(
        self, axes: tuple[Var, ...], left: list[Var], actions: Array, room: float
    ) -> Branch:
        self._budget.spend(20 * len(left) + 2 * len(left) ** 2)
        forms = {
            var: [conditional.tables[k] for k in np.unique(conditional.of_action[actions])]
            for var in left
            for conditional in [self._tables.conditionals[var]]
        }
        are_alike = all(len(tables) == 1 for tables in forms.values())
        steps: list[EliminationStep] = []
        while forms:
            read = {axis for tables in forms.values() for t in tables for axis in t.axes[:-1]}
            ready = [var for var in forms if var not in read]
            if idle := [var for var in ready if var not in axes and var is not END]:
                del forms[idle[0]]
                continue
            options = {
                var: {*axes, *forms[var][0].axes} - {var} for var in ready if len(forms[var]) == 1
            }
            var = min(options, key=lambda v: self.cells(options[v]), default=END)
            if not options or (self.cells(options[var]) > room and not are_alike):
                halves = np.array_split(actions, 2)
                return Branch(
                    actions, steps, [self._branch(axes, [*forms], h, room) for h in halves]
                )
            after = tuple(sorted(options[var], key=self._rank.__getitem__))
            steps.append(EliminationStep(axes, forms.pop(var)[0], after))
            axes = after
        last = steps.pop() if steps else EliminationStep(axes, _ONE, axes)
        return Branch(actions, [*steps, last._replace(after=self._tables.state)], [])
