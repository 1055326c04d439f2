"""Enumerating the reachable part of a model over some of its components, as a `SparseMDP`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy import sparse

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.core.progress import announce
from absel_verify.model.expressions.numbers import ZERO, Value
from absel_verify.model.expressions.rule import Network, topological_order
from absel_verify.model.expressions.tree import ACTION, Var, next_value, now
from absel_verify.model.factored_mdp import END
from absel_verify.model.flat.batch_inference import BatchQuery, Column, grouped, rows_of
from absel_verify.model.flat.enumerated_mdp import (
    BYTES_A_TRANSITION,
    MAX_TRANSITIONS,
    EnumeratedMDP,
)
from absel_verify.model.flat.expected_rewards import RuleMean, expected_rewards
from absel_verify.model.flat.kernel_enumeration import enumerate_kernel
from absel_verify.model.flat.sparse import (
    Array,
    RationalNumbers,
    RationalRow,
    remembered,
    steps_from,
    with_end,
)
from absel_verify.model.flat_model import STATE
from absel_verify.model.graph.graph import DependencyGraph

_TRANSITIONS_A_BATCH = 500_000
_LEVELS_BEFORE_ADDING_ALL = 64
MAX_PAIRS = 4_000_000
_MAX_COMPONENTS = 3_000  # planning the inference takes time and memory in the square of this
_FEW_COMPONENTS = 20
_STEPS_TRIED = 3


def enumerate_states(
    structure: DependencyGraph,
    cone: Sequence[str],
    budget: Budget,
    max_transitions: int = MAX_TRANSITIONS,
) -> EnumeratedMDP:
    """`cone` has to hold all that can reach it, the reward, the end or the available actions."""
    flat = structure.original.without_memory
    if flat.kernel and list(cone) == [STATE] and not structure.iid_noise(cone):
        return enumerate_kernel(flat, budget)
    _refuse_if_hopeless(structure, cone)
    return _Enumerator(structure, cone, budget, max_transitions).enumerated()


class _Enumerator:
    def __init__(
        self, structure: DependencyGraph, cone: Sequence[str], budget: Budget, max_transitions: int
    ) -> None:
        model, noise = structure.model, structure.iid_noise(cone)
        self.model, self.budget, self.max_transitions = model, budget, max_transitions
        self.lasting = [now(name) for name in cone if name not in noise]
        self.noise = [now(name) for name in cone if name in noise]
        self.values = {now(name): model.components[name].values for name in cone}
        self.noise_count = math.prod(len(self.values[var]) for var in self.noise)
        self._check_size(1)
        self.given = [*self.lasting, *self.noise, ACTION]
        self.ends_at_once = structure.is_bandit
        entered = [] if self.ends_at_once else [next_value(var.name) for var in self.lasting]
        self.step = BatchQuery(model, model.step_network, self.given, [*entered, END])
        self.terms = [RuleMean(model, term) for term in model.reward]
        self.available = RuleMean(model, model.available)
        self.first_noise = BatchQuery(model, model.start_network, [], self.noise)
        self.first_node = BatchQuery(model, model.start_network, [], self.lasting)
        self.numbers: dict[bytes, int] = {}
        self.nodes: list[
            bytes
        ] = []  # the codes of each, after a 0 that keeps them from being empty
        self.error = 0.0

    def _check_size(self, nodes: int) -> None:
        if nodes * self.noise_count * len(self.model.actions) > MAX_PAIRS:
            raise TooLarge(f"there are over {MAX_PAIRS:,} state-action pairs to enumerate")

    def enumerated(self) -> EnumeratedMDP:
        noise = self.first_noise.run([], 1, self.budget)
        self.noise_count = len(noise.chance)
        first = self.first_node.run([], 1, self.budget)
        starts = self._numbered(first.columns, len(first.chance))
        batches = list(self._batches(noise.columns))
        situation, action, reward, reward_error, pair, target, chance = map(
            np.concatenate, zip(*batches, strict=True)
        )
        del batches
        count, each = len(self.nodes), self.noise_count
        arcs = situation[pair] // each, np.where(target < 0, count, target)
        graph = sparse.csr_array((np.ones(len(pair), bool), arcs), shape=(count + 1, count + 1))
        reached = np.isfinite(steps_from(graph, starts))[:-1]
        del arcs, graph
        renumbered = np.append(np.cumsum(reached) - 1, -1)
        pairs_kept = reached[situation // each]
        moves_kept = pairs_kept[pair]
        situation = renumbered[situation // each] * each + situation % each
        nodes = self._rows(self.nodes)[reached]
        columns = self._situations(nodes, noise.columns)
        situation, action = situation[pairs_kept], action[pairs_kept]
        self._refuse_dead_ends(situation, columns, len(nodes) * each)
        self.numbers, self.nodes = {}, []  # `rational` keeps the rest of this object alive
        mdp = with_end(
            np.bincount(renumbered[starts], first.chance, len(nodes)),
            (np.repeat(np.arange(len(nodes)), each), np.tile(noise.chance, len(nodes))),
            (situation, action, reward[pairs_kept]),
            [
                (np.cumsum(pairs_kept) - 1)[pair[moves_kept]],
                renumbered[target[moves_kept]],
                chance[moves_kept],
            ],
            reward_error=reward_error[pairs_kept],
            probability_error=max(self.error, noise.error, first.error),
            rational=remembered(partial(self._rational, columns, len(nodes), situation, action)),
        )
        return EnumeratedMDP(mdp, columns)

    def _rational(
        self,
        columns: dict[Var, Column],
        count: int,
        situation: Array,
        action: Array,
        budget: Budget,
    ) -> RationalNumbers:
        """The same nodes, situations and pairs again, by exact inference."""
        situations = np.arange(count * self.noise_count)
        nodes = rows_of([columns[var] for var in self.lasting], situations[:: self.noise_count])
        number = {node: k for k, node in enumerate(nodes)}
        first, noise = self.first_node.exactly(()), self.first_noise.exactly(())
        draws = rows_of([columns[var] for var in self.noise], situations)
        by_pair = {var: column.take(situation) for var, column in columns.items()}
        by_pair[ACTION] = Column(action, self.model.actions)
        rewards, moves = [], []
        for row in rows_of([by_pair[var] for var in self.given], np.arange(len(action))):
            known = dict(zip(self.given, row, strict=True))
            rewards.append(sum((term.exactly(known) for term in self.terms), ZERO))
            following: RationalRow = {}
            for outcome, chance in self.step.exactly(row).items():
                target = count if outcome[-1] else number[outcome[:-1]]
                following[target] = following.get(target, ZERO) + chance
            moves.append(following)
            budget.spend(20 + 8 * len(following))
        start = [first.get(node, ZERO) for node in nodes]
        return RationalNumbers(start, [noise[draw] for draw in draws], rewards, moves).with_end()

    def _refuse_dead_ends(self, situation: Array, columns: dict[Var, Column], count: int) -> None:
        for state in rows_of(list(columns.values()), np.setdiff1d(np.arange(count), situation)[:1]):
            self.model.available_actions(dict(zip(columns, state, strict=True)))

    def _batches(self, noise: Sequence[Column]) -> Iterator[tuple[Array, ...]]:
        """For ever more nodes: their pairs' situation, action and reward, and their moves."""
        done = pairs = transitions = levels = 0
        batch_size = 1
        while done < len(self.nodes):
            levels += done + batch_size > len(self.nodes)
            if levels == _LEVELS_BEFORE_ADDING_ALL:
                self._add_every_node()
            nodes = self._rows(self.nodes[done : done + batch_size])
            columns = self._situations(nodes, noise)
            situation, action, *reward, pair, target, chance = self._expanded(columns, len(nodes))
            yield situation + done * self.noise_count, action, *reward, pair + pairs, target, chance
            done, pairs, transitions = (
                done + len(nodes),
                pairs + len(action),
                transitions + len(pair),
            )
            # The nodes already met show early whether the rest can fit.
            most = self.max_transitions
            if transitions * len(self.nodes) > most * done * (1 if done > 8 else 20):
                raise TooLarge(f"there are over {most:,} transitions to enumerate")
            if transitions > _TRANSITIONS_A_BATCH:
                self.budget.reserve(transitions * BYTES_A_TRANSITION)
            batch_size = max(
                1, min(8 * done + 64, _TRANSITIONS_A_BATCH * done // (transitions + 1))
            )
            announce(f"enumerating states for the value: {done:,}")

    def _add_every_node(self) -> None:
        """A long, thin model is quicker to enumerate whole than level by level."""
        shape = [len(self.values[var]) for var in self.lasting]
        if math.prod(shape) * self.noise_count * len(self.model.actions) <= MAX_PAIRS // 2:
            codes = np.indices(shape).reshape(len(shape), -1)
            self._numbered(list(map(Column, codes, map(range, shape))), codes.shape[1])

    def _situations(self, nodes: Array, noise: Sequence[Column]) -> dict[Var, Column]:
        columns = {
            var: Column(np.repeat(nodes[:, k], self.noise_count), self.values[var])
            for k, var in enumerate(self.lasting)
        }
        for var, column in zip(self.noise, noise, strict=True):
            columns[var] = Column(np.tile(column.codes, len(nodes)), column.values)
        return columns

    def _expanded(self, situations: dict[Var, Column], nodes: int) -> tuple[Array, ...]:
        actions = self.model.actions
        situation, action = np.divmod(
            np.arange(nodes * self.noise_count * len(actions)), len(actions)
        )
        columns = {var: column.take(situation) for var, column in situations.items()}
        columns[ACTION] = Column(action, actions)
        offered = np.flatnonzero(self.available.on(columns, self.budget).mean)
        columns = {var: column.take(offered) for var, column in columns.items()}
        reward, reward_error = expected_rewards(self.terms, columns, self.budget)
        pair, chance, (*entered, end), error = self.step.run(
            [columns[var] for var in self.given], len(offered), self.budget
        )
        self.error = max(self.error, error)
        self.budget.spend(200 + 4 * nodes + len(pair) / 6)
        going = np.flatnonzero(np.array(end.values)[end.codes] == 0)
        target = np.full(len(pair), -1, np.int32)
        if len(going):
            target[going] = self._numbered([column.take(going) for column in entered], len(going))
        return situation[offered], action[offered], reward, reward_error, pair, target, chance

    def _numbered(self, columns: Sequence[Column], length: int) -> Array:
        examples, case = grouped(columns, length)
        rows = np.zeros((len(examples), 1 + len(columns)), np.int32)
        for k, column in enumerate(columns, 1):
            rows[:, k] = column.codes[examples]
        nodes = rows.view(f"V{rows.strides[0]}").ravel().tolist()
        new = list(itertools.filterfalse(self.numbers.__contains__, nodes))
        self.numbers.update(zip(new, itertools.count(len(self.nodes))))
        self.nodes += new
        self._check_size(len(self.nodes))
        return np.fromiter(map(self.numbers.__getitem__, nodes), np.intp, len(nodes))[case]

    @staticmethod
    def _rows(nodes: Sequence[bytes]) -> Array:
        return np.frombuffer(b"".join(nodes), np.int32).reshape(len(nodes), -1)[:, 1:]


def _refuse_if_hopeless(structure: DependencyGraph, cone: Sequence[str]) -> None:
    """Raises `TooLarge` if the start, or one of the first steps of one episode, is too wide."""
    if len(cone) <= _FEW_COMPONENTS:
        return
    if len(cone) > _MAX_COMPONENTS:
        raise TooLarge(f"over {_MAX_COMPONENTS:,} components bear on it")
    model, current = structure.model, [now(name) for name in cone]
    state = _one_outcome(model.start_network, current, {})
    following = [next_value(name) for name in cone]
    for _ in range(0 if structure.is_bandit else _STEPS_TRIED):
        given = {**state, ACTION: model.available_actions(state)[0]}
        drawn = _one_outcome(model.step_network, [*following, END], given)
        if drawn[END]:
            return
        state = {var: drawn[later] for var, later in zip(current, following, strict=True)}


def _one_outcome(
    network: Network, wanted: Sequence[Var], given: dict[Var, Value]
) -> dict[Var, Value]:
    """Wanted variables that read only `given` are independent, so their outcomes multiply."""
    known, counted, outcomes = dict(given), set(wanted), 1
    for var in topological_order(network, wanted):
        reads = network[var].expr.reads
        distribution = network[var].distribution({read: known[read] for read in reads})
        known[var] = max(distribution, key=distribution.__getitem__)
        if var in counted and all(read in given for read in reads):
            outcomes *= len(distribution)
            if outcomes > MAX_TRANSITIONS:
                raise TooLarge(f"there are over {MAX_TRANSITIONS:,} transitions to enumerate")
    return known
