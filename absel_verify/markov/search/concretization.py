"""Leads for the witness search: where a group fails by itself, its two histories are acted out.

That finds what chance would not, such as the ten right actions that open a lock. A lead may be
false, since a group by itself has more histories than in the model; it only proposes runs.
"""

from __future__ import annotations

import contextlib
import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.markov.complete import belief_basis as complete
from absel_verify.markov.compositional import OpenSubsystem, widened
from absel_verify.markov.search.proposals import Stepper, TrajectoryNode, leading
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.tree import ACTION, Kind, Var
from absel_verify.model.flat.exact import POMDP
from absel_verify.model.graph.partition import ObservationPartition
from absel_verify.simulation.sampler import Chooser

_WORK = 300_000
_MAX_GROUPS, _MAX_WIDENINGS = 8, 3
_ATTEMPTS, _TRIES_A_STEP = 6, 8


class Stop(NamedTuple):
    """The values that components should have, and the action to take there if it matters."""

    values: Mapping[str, Value]
    action: Value = None


class Guide:
    def __init__(
        self, partition: ObservationPartition, stepper: Stepper, rng: random.Random, budget: Budget
    ) -> None:
        self._partition, self._stepper, self._rng, self._budget = partition, stepper, rng, budget
        self._position = partition.structure.position

    def pairs(self) -> Iterator[tuple[TrajectoryNode, TrajectoryNode]]:
        """Runs that may end in one abstract state and predict differently."""
        owned = set(itertools.chain(*self._partition.groups))
        for group in self._partition.groups[:_MAX_GROUPS]:
            with contextlib.suppress(InputError, TooLarge):
                for rules in itertools.islice(
                    widened(self._partition, group, owned), _MAX_WIDENINGS
                ):
                    allowance = self._budget.part(work=_WORK)
                    observed = (
                        process := OpenSubsystem(self._partition, rules, allowance)
                    ).observed()
                    found = complete.decide(observed, allowance)
                    if isinstance(found, complete.BasisProof):
                        break
                    yield from self._acted_out(process, observed, found)

    def _acted_out(
        self, process: OpenSubsystem, observed: POMDP, mismatch: complete.Mismatch
    ) -> Iterator[tuple[TrajectoryNode, TrajectoryNode]]:
        for attempt in range(_ATTEMPTS):
            # The two may differ only under some inputs, so both end on the same ones.
            last = self._rng.choice(process.inputs) if attempt else {}
            one, other = (
                self._route(process, observed, node, last)
                for node in (mismatch.first, mismatch.second)
            )
            if (first := self._follow(one, {})) is not None:
                copied = dict(zip(self._position, first.state, strict=True))
                if (second := self._follow(other, copied)) is not None:
                    yield first, second

    def _route(
        self,
        process: OpenSubsystem,
        observed: POMDP,
        end: complete.HistoryNode,
        last: Mapping[Var, Value],
    ) -> list[Stop]:
        """One of the runs of the process that look as the history does."""
        first, *steps = end.line()
        dynamics, label = observed.dynamics, observed.observation_id
        runs = {s: [s] for start in dynamics.starts() for s in start if label[s] == first.label}
        for step in steps:
            runs = {
                following: [*run, following]
                for state, run in runs.items()
                for reward_id, following, _ in dynamics.moves(state, self._budget).get(
                    step.action, ()
                )
                if (reward_id, label[following]) == (step.reward_id, step.label)
            }
        inputs = [*(process.inputs[step.action[0]] for step in steps), last]
        route = []
        for state, given in zip(self._rng.choice(list(runs.values())), inputs, strict=True):
            values = {var.name: item for var, item in given.items() if var.kind == Kind.NOW}
            values.update(zip(process.names, dynamics.states[state], strict=True))
            route.append(Stop(values, given.get(ACTION)))
        return route

    def _follow(self, route: Sequence[Stop], at_last: Mapping[str, Value]) -> TrajectoryNode | None:
        """As near to the route as the model allows. What it leaves open ends up as `at_last`."""
        final = {**at_last, **route[-1].values}
        aims = [*(stop.values for stop in route[:-1]), final]
        choose = self._steering(aims[0])
        starts = (self._stepper.start(choose, self._budget)[0] for _ in range(_TRIES_A_STEP))
        node = self._nearest(starts, aims[0])
        if node and self._misses(node, aims[0]):
            # The inputs cannot start as the route needs them, so a step goes to setting them.
            node = self._step(node, None, aims[0])
        for stop, aim in zip(route, aims[1:], strict=False):
            node = node and self._step(node, stop.action, aim)
        return node

    def _step(
        self, node: TrajectoryNode, action: Value, aim: Mapping[str, Value]
    ) -> TrajectoryNode | None:
        available = self._stepper.available_actions(node)

        def tried(number: int) -> TrajectoryNode | None:
            keeps = action in available and number < _TRIES_A_STEP - 2
            taken = action if keeps else self._rng.choice(available)
            return self._stepper.step(node, taken, self._steering(aim), self._budget)[0]

        return self._nearest(map(tried, range(_TRIES_A_STEP)), aim)

    def _nearest(
        self, nodes: Iterator[TrajectoryNode | None], aim: Mapping[str, Value]
    ) -> TrajectoryNode | None:
        found = []
        for node in filter(None, nodes):
            if not self._misses(node, aim):
                return node
            found.append(node)
        return min(found, key=lambda node: self._misses(node, aim), default=None)

    def _misses(self, node: TrajectoryNode, aim: Mapping[str, Value]) -> int:
        known = aim.keys() & self._position.keys()
        return sum(node.state[self._position[name]] != aim[name] for name in known)

    def _steering(self, aim: Mapping[str, Value]) -> Chooser:
        otherwise = leading(self._rng, self._partition.model.locals, 0)

        def choose(var: Var, values: Sequence[Value], thresholds: Sequence[float]) -> Value:
            is_aimed = var.kind in (Kind.NOW, Kind.NEXT) and aim.get(var.name) in values
            return aim[var.name] if is_aimed else otherwise(var, values, thresholds)

        return choose
