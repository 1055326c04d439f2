"""Expected next values for every state and action, by running a schedule; and its transpose."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.model.expressions.tree import Var
from absel_verify.model.flat.sparse import EPSILON, Array
from absel_verify.solvers.factored.schedule import Branch, EliminationStep, schedule
from absel_verify.solvers.factored.tables import RuleTables

_COMPILED_FROM = 1_000_000  # products in a backup; below that, loading Numba costs more
_THREADS_FROM = 1 << 18  # cells of a result
_RUN, _PARTS = 2048, 8


class Contraction:
    """Multiplies a flat tensor by a table, and sums out the axes that the result lacks."""

    def __init__(self, step: EliminationStep, sizes: Mapping[Var, int], is_compiled: bool) -> None:
        self._table = np.ascontiguousarray(step.table.entries).ravel()
        self.cells = math.prod(sizes[axis] for axis in step.after)
        strides = [_strides(axes, sizes) for axes in (step.before, step.table.axes)]

        def offsets(axes: Sequence[Var]) -> Array:
            found = np.zeros((2, 1), np.uint32)
            for axis in axes:
                moves = np.outer([s.get(axis, 0) for s in strides], np.arange(sizes[axis]))
                found = (found[:, :, None] + moves[:, None].astype(np.uint32)).reshape(2, -1)
            return found

        cut = len(step.after)
        while cut and math.prod(sizes[axis] for axis in step.after[cut:]) < _RUN:
            cut -= 1
        # A shorter run is quicker if the table then stays the same along it.
        touched = [k + 1 for k, axis in enumerate(step.after) if axis in step.table.axes]
        if touched and math.prod(sizes[axis] for axis in step.after[touched[-1] :]) >= 32:
            cut = max(cut, touched[-1])
        gone = [a for a in dict.fromkeys([*step.before, *step.table.axes]) if a not in step.after]
        self._summed, self._inner = offsets(gone), offsets(step.after[cut:])
        self._outer = offsets(step.after[:cut]).T.copy()
        self._is_straight = bool((self._inner[0] == np.arange(self._inner.shape[1])).all())
        self._is_flat = not self._inner[1].any()
        self.work = 8 + self.cells * self._summed.shape[1] / (1_200 if is_compiled else 350)
        self._gathered: tuple[Array, Array] | None = None
        if not is_compiled:
            at = self._summed[:, :, None].astype(int) + offsets(step.after)[:, None]
            self._gathered = at[0], self._table[at[1]]

    def __call__(self, tensor: Array, result: Array, threads: ThreadPoolExecutor) -> None:
        if self._gathered:
            at, chances = self._gathered
            np.einsum("kj,kj->j", tensor[at], chances, out=result[: self.cells])
            return
        from absel_verify.solvers.factored.kernel import contract_runs

        def fill(first: int, last: int) -> None:
            part, runs = result[first * self._inner.shape[1] :], self._outer[first:last]
            layout = self._summed, self._inner, self._is_straight, self._is_flat
            contract_runs(tensor, self._table, part, runs, *layout)

        if self.cells < _THREADS_FROM:
            fill(0, len(self._outer))
        else:
            # Threads, since the tensors are shared and the kernel runs without the GIL.
            bounds = [len(self._outer) * k // _PARTS for k in range(_PARTS + 1)]
            list(threads.map(fill, bounds[:-1], bounds[1:]))


def _strides(axes: Sequence[Var], sizes: Mapping[Var, int]) -> dict[Var, int]:
    return {axis: math.prod(sizes[a] for a in axes[k + 1 :]) for k, axis in enumerate(axes)}


class Expectation:
    def __init__(self, tables: RuleTables, budget: Budget) -> None:
        self._schedule = plan = schedule(tables, budget)
        self.work, self.states = plan.work, math.prod(map(tables.size, tables.state))
        self._cells = max(plan.largest, self.states)
        budget.reserve(8 * self._cells * (plan.root.depth + 3))
        self._is_compiled = plan.work >= _COMPILED_FROM
        # Its threads start on first use, and end when it is collected.
        self._threads = ThreadPoolExecutor(min(_PARTS, os.cpu_count() or 1))
        self._contractions: dict[tuple[EliminationStep, bool], Contraction] = {}
        self._spare: list[Array] = []
        terms = sum(map(tables.size, tables.conditionals))
        # Of any result, as a share of the largest value.
        self.error = 2 * (
            (len(tables.conditionals) + 1) * (tables.error + 3 * EPSILON) + terms * EPSILON
        )

    def ahead(self, values: Array, budget: Budget) -> Iterator[tuple[Array, Array]]:
        """Some actions with the mean next value by state, which the next ones overwrite."""
        yield from self._ahead(self._schedule.root, values, budget)

    def _ahead(
        self, branch: Branch, tensor: Array, budget: Budget
    ) -> Iterator[tuple[Array, Array]]:
        result = self._through(branch.steps, tensor, budget, is_transposed=False)
        for further in branch.branches:
            yield from self._ahead(further, result, budget)
        if not branch.branches:
            yield branch.actions, result[: self.states]
        if result is not tensor:
            self._spare.append(result)

    def onward(self, flow: Callable[[Array], Array], budget: Budget) -> Array:
        """The next states' weights, if `flow` weighs the states in which actions are taken."""
        result = self._onward(self._schedule.root, flow, budget)
        self._spare.append(result)
        return result[: self.states].copy()

    def _onward(self, branch: Branch, flow: Callable[[Array], Array], budget: Budget) -> Array:
        if not branch.branches:
            return self._through(
                branch.steps[::-1], flow(branch.actions), budget, is_transposed=True
            )
        first, second = branch.branches
        total, other = self._onward(first, flow, budget), self._onward(second, flow, budget)
        cells = math.prod(self._schedule.sizes[axis] for axis in next(first.all_steps()).before)
        total[:cells] += other[:cells]
        self._spare.append(other)
        result = self._through(branch.steps[::-1], total, budget, is_transposed=True)
        if result is not total:
            self._spare.append(total)
        return result

    def _through(
        self, steps: Sequence[EliminationStep], given: Array, budget: Budget, *, is_transposed: bool
    ) -> Array:
        tensor = given
        for step in steps:
            if (contraction := self._contractions.get((step, is_transposed))) is None:
                turned = EliminationStep(*step[::-1]) if is_transposed else step
                contraction = Contraction(turned, self._schedule.sizes, self._is_compiled)
                self._contractions[step, is_transposed] = contraction
            budget.spend(contraction.work)
            # Fresh pages cost as much as a step, so buffers are used again.
            result = self._spare.pop() if self._spare else np.empty(self._cells)
            contraction(tensor, result, self._threads)
            if tensor is not given:
                self._spare.append(tensor)
            tensor = result
        return tensor
