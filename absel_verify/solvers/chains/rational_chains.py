"""What a Markov chain earns, in rationals, one strongly connected block at a time."""

from __future__ import annotations

from collections.abc import Sequence
from graphlib import TopologicalSorter

import numpy as np
from flint import fmpq, fmpq_mat, fmpz
from scipy import sparse
from scipy.sparse import csgraph

from absel_verify.core.budget import Budget
from absel_verify.model.expressions.numbers import ONE, ZERO
from absel_verify.model.flat.sparse import RationalRow

# Solving a block cannot be interrupted, so its work is foreseen: about a microsecond for so many
# of size³ × bits², as in Dixon's method.
_OPERATIONS_A_UNIT = 250_000

ByNode = list[fmpq]


def expected(row: RationalRow, values: Sequence[fmpq]) -> fmpq:
    return sum((chance * values[target] for target, chance in row.items()), ZERO)


def work_of(values: Sequence[fmpq], terms: int) -> int:
    """The work of so many products with such numbers."""
    return terms * (1 + max(value.height_bits() for value in values) // 200)


class RationalChain:
    """The rows sum to 1, or all to the same discount."""

    def __init__(self, rows: Sequence[RationalRow], budget: Budget) -> None:
        self._rows, self._budget = rows, budget
        self._blocks = _downstream_first(rows)
        self._stationary: dict[int, ByNode] = {}  # by a recurrent class's first node
        for block in self._blocks:
            members = set(block)
            if (
                all(rows[node].keys() <= members for node in block)
                and sum(rows[block[0]].values()) == 1
            ):
                first = [rows[block[0]].get(node, ZERO) for node in block[1:]]
                visits = [ONE, *self._solved(block[1:], first, transposed=True)]
                total = sum(visits, ZERO)
                self._stationary[block[0]] = [count / total for count in visits]

    def gain(self, reward: ByNode) -> ByNode:
        """The long-run reward per step."""
        values, nothing = [ZERO] * len(reward), [ZERO] * len(reward)
        for block in self._blocks:
            if shares := self._stationary.get(block[0]):
                mean = expected(dict(zip(block, shares, strict=True)), reward)
                for node in block:
                    values[node] = mean
            else:
                self._fill(values, block, nothing)
        return values

    def total(self, surplus: ByNode) -> ByNode:
        """The sum of `surplus`, whose gain is 0; its Cesàro limit if it keeps swinging."""
        values = [ZERO] * len(surplus)
        for block in self._blocks:
            if shares := self._stationary.get(block[0]):
                self._fill(values, block[1:], surplus)
                mean = expected(dict(zip(block, shares, strict=True)), values)
                for node in block:
                    values[node] -= mean
            else:
                self._fill(values, block, surplus)
        return values

    def _fill(self, values: ByNode, block: Sequence[int], amounts: ByNode) -> None:
        """Solves x = `amounts` + P x on `block`, where `values` are still 0."""
        right = [amounts[node] + expected(self._rows[node], values) for node in block]
        for node, value in zip(block, self._solved(block, right), strict=True):
            values[node] = value

    def _solved(self, block: Sequence[int], right: ByNode, *, transposed: bool = False) -> ByNode:
        if not any(right):
            return right
        self._budget.spend(work_of(right, sum(len(self._rows[node]) for node in block)))
        if len(block) == 1:
            return [right[0] / (ONE - self._rows[block[0]].get(block[0], ZERO))]
        self._foresee(block, right)
        position = {node: k for k, node in enumerate(block)}
        system = fmpq_mat(len(block), len(block))
        for k, node in enumerate(block):
            system[k, k] = ONE
            for target, chance in self._rows[node].items():
                if target in position:
                    system[k, position[target]] -= chance
        system = system.transpose() if transposed else system
        return system.solve(fmpq_mat(len(block), 1, right)).entries()

    def _foresee(self, block: Sequence[int], right: ByNode) -> None:
        bits = 32
        for node in block:
            common = fmpz(1)
            for chance in self._rows[node].values():
                common = common.lcm(chance.q)
            bits = max(bits, common.bit_length())
        bits += max(value.height_bits() for value in right) // len(block)
        work = len(block) ** 3 * bits**2 // _OPERATIONS_A_UNIT
        self._budget.afford(work)
        self._budget.spend(work)


def _downstream_first(rows: Sequence[RationalRow]) -> list[list[int]]:
    sources = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    targets = np.array([target for row in rows for target in row], int)
    graph = sparse.csr_array((np.ones(len(sources)), (sources, targets)), shape=(len(rows),) * 2)
    count, group = csgraph.connected_components(graph, connection="strong")
    blocks: list[list[int]] = [[] for _ in range(count)]
    for node, number in enumerate(group.tolist()):
        blocks[number].append(node)
    after: dict[int, set[int]] = {number: set() for number in range(count)}
    for source, target in zip(group[sources].tolist(), group[targets].tolist(), strict=True):
        if source != target:
            after[source].add(target)
    return [blocks[number] for number in TopologicalSorter(after).static_order()]
