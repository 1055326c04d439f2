"""Which states of a block behave alike, in exact arithmetic.

A state's *signature* gives, for each available action, the distribution of the reward and the next
block. A partition is a bisimulation exactly when the states of each block have one signature.
*Twins* send the very same numbers to the same blocks. Arrays of transitions show which states are
twins, so a signature is worked out in rationals only where a block holds more than twins.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Probability
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import (
    ACTION,
    FALSE,
    local,
    make,
    next_value,
    now,
)
from absel_verify.model.factored_mdp import END, REWARD, State
from absel_verify.model.flat.batch_inference import BatchQuery, Column, grouped, rows_of
from absel_verify.model.flat.exact import ExactStep
from absel_verify.model.flat.sparse import Array
from absel_verify.model.graph.graph import DependencyGraph
from absel_verify.model.graph.partition import AVAILABLE

_TRANSITIONS_A_BATCH = 200_000
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Signatures:
    """`columns` give the values of the components of `cone` in `size` states, which hold all that
    they lead to. A partition is an array with a block for each of them, and one for the end."""

    def __init__(
        self, structure: DependencyGraph, cone: Sequence[str], columns: Sequence[Column], size: int
    ) -> None:
        self._model, self._cone, self._columns, self._size = structure.model, cone, columns, size
        self._kernel = structure.original.kernel if cone else None
        self._step = ExactStep(self._model, cone)

    @cached_property
    def states(self) -> list[State]:
        return rows_of(self._columns, np.arange(self._size))

    def twins(self, blocks: Array, budget: Budget) -> Array:
        """For each state a twin in its block, which is its own twin."""
        twins = np.arange(self._size)
        crowded = np.flatnonzero(np.bincount(blocks)[blocks] > 1)
        pending, batch_size = crowded[np.argsort(blocks[crowded], kind="stable")], 2
        find = self._rows_of_the_kernel if self._kernel else self._rows_of_the_rules
        while len(batch := pending[:batch_size]) > 1:
            source, target, *marks = find(batch, budget)
            budget.spend(200 + len(source) / 6)
            twins[batch] = twins[batch[_twins(blocks[batch], source, [blocks[target], *marks])]]
            pending = pending[batch_size - 1 :]  # the overlap joins the twins of two batches
            batch_size = max(2, _TRANSITIONS_A_BATCH * len(batch) // len(source))
        return twins

    def in_doubt(
        self, blocks: Array, twins: Array, budget: Budget
    ) -> Iterator[tuple[int, Hashable]]:
        """Block by block where not all are twins, each that is its own twin, with its signature."""
        firsts = np.flatnonzero(twins == np.arange(self._size))
        doubted = firsts[np.bincount(blocks[firsts])[blocks[firsts]] > 1]
        if not len(doubted):
            return
        budget.spend(self._size)
        block_of = dict(zip([*self.states, None], blocks.tolist(), strict=True))
        for number in doubted[np.argsort(blocks[doubted], kind="stable")].tolist():
            state, chances = self.states[number], dict[Hashable, Probability]()
            for action in self._step.available_actions(state):
                outcomes = self._step.outcomes(state, action, budget)
                budget.spend(3 + 2 * len(outcomes))
                for reward, entered, chance in outcomes:
                    key = action, reward, block_of[entered]
                    chances[key] = chances[key] + chance if key in chances else chance
            # A rational's text is in lowest terms, and far quicker to hash than the rational.
            yield number, frozenset((key, str(chance)) for key, chance in chances.items())

    def _rows_of_the_kernel(self, batch: Array, budget: Budget) -> tuple[Array, ...]:
        """By transition: its place in `batch`, the next state, and whole numbers that fix its
        action, its reward and, with the rest of its row, its chance."""
        kernel, [(states, _)] = self._kernel, self._columns
        assert kernel is not None
        source, action = np.nonzero(kernel.available[states[batch]])
        rows = states[batch][source].astype(np.int64) * kernel.n_actions + action
        firsts = kernel.first_entry[rows]
        lengths = kernel.first_entry[rows + 1] - firsts
        row = np.repeat(np.arange(len(rows)), lengths)
        entries = np.arange(len(row)) + (firsts - np.cumsum(lengths) + lengths)[row]
        entered = kernel.next_state[entries]
        target = np.where(kernel.terminal[entered], self._size, self._numbers[entered])
        floats = (one[entries].view(np.int64) for one in (kernel.reward, kernel.weight))
        return source[row], target, action[row], *floats

    @cached_property
    def _numbers(self) -> Array:
        [(states, values)] = self._columns
        numbers = np.zeros(len(values), np.intp)
        numbers[states] = np.arange(self._size)
        return numbers

    def _rows_of_the_rules(self, batch: Array, budget: Budget) -> tuple[Array, ...]:
        """The same for a factored model."""
        actions = self._model.actions
        source, action = np.divmod(np.arange(len(batch) * len(actions)), len(actions))
        given = [*(one.take(batch[source]) for one in self._columns), Column(action, actions)]
        [(codes, truths)] = self._queries[0].run(given, len(source), budget).columns
        pairs = np.flatnonzero(np.array(list(map(bool, truths)))[codes])
        given = [column.take(pairs) for column in given]
        pair, weights, (reward, end, *entered), _ = self._queries[1].run(
            given, len(pairs), budget, whole=True
        )
        both = [
            Column(np.append(known.codes, new.codes), known.values)
            for known, new in zip(self._columns, entered, strict=True)
        ]
        _, case = grouped(both, self._size + len(pair))
        number = np.zeros(case.max() + 1, np.intp)
        number[case[: self._size]] = np.arange(self._size)
        ends = np.array(end.values, bool)[end.codes]
        target = np.where(ends, self._size, number[case[self._size :]])
        numbering = map(dict[int, int]().setdefault, weights.tolist(), count())
        chance = np.fromiter(numbering, np.intp, len(pair))
        return source[pairs][pair], target, action[pairs][pair], reward.codes, chance

    @cached_property
    def _queries(self) -> tuple[BatchQuery, BatchQuery]:
        model, given = self._model, [*map(now, self._cone), ACTION]
        totals, total = dict(model.locals), Rule(FALSE)
        for k, term in enumerate(model.reward):  # a running total has few cases, and a sum many
            totals[f"reward {k}"] = term.rewritten(make(ops.ADD, total.expr, term.expr))
            total = Rule(local(f"reward {k}"))
        model = replace(model, locals=totals, reward=(total,))
        return (
            BatchQuery(model, {AVAILABLE: model.available}, given, [AVAILABLE]),
            BatchQuery(
                model, model.step_network, given, [REWARD, END, *map(next_value, self._cone)]
            ),
        )


def _twins(blocks: Array, source: Array, marks: Sequence[Array]) -> Array:
    """For each state, the first of its block whose transitions have the same `marks`.

    `source` is ascending. Hashes only propose a twin: the marks themselves are then compared.
    """
    hashes = np.zeros(len(source), np.uint64)
    for mark in marks:
        hashes = (hashes + mark.astype(np.uint64)) * _MIXER
        hashes ^= hashes >> 29
    order = np.argsort(source.astype(np.uint64) << 44 | hashes >> 20)
    own = np.arange(len(blocks))
    first = np.searchsorted(source, own)
    lengths = np.diff(first, append=len(source))
    totals = np.add.reduceat(hashes * hashes, first) + blocks.astype(np.uint64) * _MIXER
    _, examples, case = np.unique(totals, return_index=True, return_inverse=True)
    twins = examples[case]
    twins = np.where((lengths[twins] == lengths) & (blocks[twins] == blocks), twins, own)
    counterpart = order[np.arange(len(source)) + (first[twins] - first)[source]]
    for mark in marks:
        unlike = source[mark[order] != mark[counterpart]]
        twins[unlike] = unlike
    return twins
