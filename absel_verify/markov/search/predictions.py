"""Comparing the exact predictions of two histories that end in one abstract state."""

from __future__ import annotations

import contextlib
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from absel_verify.core.budget import Budget
from absel_verify.core.errors import InputError, TooLarge
from absel_verify.markov.search.belief_filter import FactoredBelief, Filter
from absel_verify.markov.search.proposals import TrajectoryNode
from absel_verify.markov.witness import (
    Difference,
    Event,
    Path,
    Witness,
    availability_difference,
    distribution_difference,
    make_witness,
)
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import ZERO, Probability, Value, probability
from absel_verify.model.expressions.tree import (
    ACTION,
    FALSE,
    Const,
    Expr,
    Kind,
    Var,
    make,
    now,
    substitute,
)
from absel_verify.model.expressions.value_sets import representatives
from absel_verify.model.factored_mdp import END
from absel_verify.model.graph.partition import AVAILABLE, ObservationPartition
from absel_verify.model.inference.parent_divorcing import intervals

_MAX_OUTPUTS = 8
_MAX_ACTIONS = 6
_MAX_COSTLY_LOOKS_OF_A_KIND = 3
_MAX_REMEMBERED = 2_000
_WORK_ON_A_LOOK, _WORK_A_RULE = 40_000, 400

_Look = Callable[..., Difference | None]


class PredictionTest:
    def __init__(self, partition: ObservationPartition, rng: random.Random) -> None:
        self.partition, self._rng, self.filter = partition, rng, Filter(partition)
        self._beliefs: dict[TrajectoryNode, FactoredBelief] = {}
        self._costly: Counter[object] = Counter()
        self.availability_is_hidden = not partition.step[AVAILABLE].expr.reads.isdisjoint(
            partition.hidden_vars
        )

    def witness(
        self, first: TrajectoryNode, second: TrajectoryNode, budget: Budget
    ) -> Witness | None:
        """A witness from the two histories, if their predictions differ where they are tried."""
        nodes = first, second
        # Filling in what was seen can meet values for which a rule need not be valid.
        with contextlib.suppress(InputError, TooLarge):
            for node in nodes if self.availability_is_hidden else ():
                for earlier in node.line():
                    chances = self._availability(self._belief(earlier, budget), budget)
                    if mixed := availability_difference([chances]):
                        return self._stated([earlier], mixed)
            beliefs = [self._belief(node, budget) for node in nodes]
            if difference := self._difference(beliefs, nodes, budget):
                return self._stated(nodes, difference)
        return None

    def states_differ(self, first: TrajectoryNode, second: TrajectoryNode, budget: Budget) -> bool:
        """Whether the two ground states are seen to behave differently."""
        with contextlib.suppress(TooLarge):
            beliefs = self.filter.certain(first.state), self.filter.certain(second.state)
            return self._difference(beliefs, (first, second), budget) is not None
        return False

    @cached_property
    def _sources(self) -> dict[Var, frozenset[str]]:
        """For each variable of a step, the hidden components whose current value it depends on."""
        sources = {now(name): frozenset({name}) for name in self.partition.hidden}
        for var, rule in self.partition.step.items():
            if behind := [sources[read] for read in rule.expr.reads if read in sources]:
                sources[var] = frozenset().union(*behind)
        return sources

    @cached_property
    def outputs(self) -> list[Var]:
        """What is seen of a step and depends on the current value of something hidden."""
        return [v for v in self._sources if v is not AVAILABLE and not self.partition.is_hidden(v)]

    def _belief(self, node: TrajectoryNode, budget: Budget) -> FactoredBelief:
        if len(self._beliefs) > _MAX_REMEMBERED:
            self._beliefs.clear()
        for step in node.line():
            if step not in self._beliefs:
                budget.spend(self.filter.work_a_step)
                self._beliefs[step] = (
                    self.filter.advance(
                        self._beliefs[step.before], step.action, step.reward, step.state
                    )
                    if step.before
                    else self.filter.start(step.state)
                )
        return self._beliefs[node]

    def _availability(self, belief: FactoredBelief, budget: Budget) -> dict[Value, Probability]:
        available = [make(ops.ANY, AVAILABLE)]
        actions = representatives(
            [self.partition.step[AVAILABLE].expr], ACTION, self.partition.model.actions
        )
        return {
            action: belief.predict(action, available, budget).get((1,), ZERO) for action in actions
        }

    def _difference(
        self, beliefs: Sequence[FactoredBelief], nodes: Sequence[TrajectoryNode], budget: Budget
    ) -> Difference | None:
        if self.availability_is_hidden:
            chances = [self._availability(belief, budget) for belief in beliefs]
            if found := availability_difference(chances):
                return found
        model = self.partition.model
        budget.spend(50 + len(model.components) + len(model.actions) + 10 * len(self._sources))
        pairs = zip(model.components, nodes[0].state, nodes[1].state, strict=True)
        differing = {name for name, a, b in pairs if a != b}
        # The outputs that tell the two sampled states apart are the likeliest to tell the beliefs.
        outputs = sorted(self.outputs, key=lambda v: (not self._sources[v] & differing, v.kind))
        available = model.available_actions(
            dict(zip(model.state_vars, nodes[0].state, strict=True))
        )
        looks, failures = list(self._looks(outputs[:_MAX_OUTPUTS])), Counter[_Look]()
        allowance = _WORK_ON_A_LOOK + _WORK_A_RULE * len(self.partition.step)
        for action in self._actions_to_try(available, nodes):
            # What proved costly goes last, and gets twice the work half as often.
            for look, what in sorted(looks, key=self._costly.__getitem__):
                if failures[look] == _MAX_COSTLY_LOOKS_OF_A_KIND:
                    continue
                tries = self._costly[look, what] + 1
                part = budget.part(work=allowance * (tries & -tries))
                try:
                    if found := look(beliefs, action, part, *what):
                        return found
                except TooLarge:
                    budget.spend()
                    self._costly[look, what] = tries
                    failures[look] += 1
        return None

    def _actions_to_try(
        self, available: Sequence[Value], nodes: Sequence[TrajectoryNode]
    ) -> Iterator[Value]:
        exprs = [
            self.partition.step[var].expr for var in self._sources if var in self.partition.step
        ]
        actions = representatives(exprs, ACTION, available)
        if len(actions) > _MAX_ACTIONS >= len(self.partition.hidden):
            yield actions[0]  # it mostly does, and what follows is slow
            # Which action matters can depend on what is hidden, as with the code of a lock.
            known = (self.filter.certain(node.state).current for node in nodes)
            hidden = [{var: one[var] for var in map(now, self.partition.hidden)} for one in known]
            together = make(ops.LIST, *exprs)
            exprs = [substitute(together, values) for values in hidden]
            actions = [a for a in representatives(exprs, ACTION, available) if a != actions[0]]
        if len(actions) > _MAX_ACTIONS:
            # Beliefs differ where the two last actions acted, so doing one again tends to show it.
            again = [node.action for node in nodes if node.before and node.action in available]
            others = [actions[0], *self._rng.sample(actions[1:], _MAX_ACTIONS - 1)]
            actions = list(dict.fromkeys([*again, *others]))[:_MAX_ACTIONS]
        yield from actions

    def _looks(self, outputs: Sequence[Var]) -> Iterator[tuple[_Look, tuple[Expr, ...]]]:
        """One output at a time, which is cheap; then all of them together."""
        entries = [var for var in outputs if var.kind == Kind.NEXT]
        terms = [var for var in self.outputs if var.kind == Kind.TERM]
        for entry in entries:
            if len(self._sources[entry]) > _MAX_OUTPUTS and entry.name in self.partition.derived:
                yield self._at_extremes, (entry,)
            yield self._distribution_difference, (FALSE, entry)
        if END in outputs and not entries:
            yield self._distribution_difference, (FALSE,)
        if terms and len(self.partition.terms) > _MAX_OUTPUTS:
            yield self._mean_difference, tuple(terms)
        if terms or len(entries) > 1:
            reward = make(ops.ADD, *self.partition.terms) if terms else FALSE
            yield self._distribution_difference, (reward, *entries)

    def _at_extremes(
        self, beliefs: Sequence[FactoredBelief], action: Value, budget: Budget, entry: Var
    ) -> Difference | None:
        """A wide sum's distribution is costly, but the chance of its extreme values is cheap."""
        expr = self.partition.step[entry].expr
        for bounds in intervals(self.partition.step, [expr]) or ():
            for extreme in (bounds.high, bounds.low):
                event = [END, make(ops.EQUAL, expr, Const(extreme))]
                chances = tuple(b.predict(action, event, budget).get((0, 1), ZERO) for b in beliefs)
                if chances[0] != chances[1]:
                    return Difference(action, Event(state={self._label(entry): extreme}), chances)
        return None

    def _mean_difference(
        self, beliefs: Sequence[FactoredBelief], action: Value, budget: Budget, *terms: Var
    ) -> Difference | None:
        """`terms` are those of the reward that depend on what is hidden."""

        def mean(belief: FactoredBelief, of: Iterable[Var]) -> Probability:
            distributions = (belief.predict(action, [term], budget) for term in of)
            return sum(
                (
                    probability(row[0]) * p
                    for distribution in distributions
                    for row, p in distribution.items()
                ),
                ZERO,
            )

        first, second = (mean(belief, terms) for belief in beliefs)
        if first == second:
            return None
        rest = mean(beliefs[0], set(self.partition.terms).difference(terms))
        return Difference(action, Event(mean_reward=True), (first + rest, second + rest))

    def _distribution_difference(
        self,
        beliefs: Sequence[FactoredBelief],
        action: Value,
        budget: Budget,
        reward: Expr,
        *entries: Var,
    ) -> Difference | None:
        def distribution(belief: FactoredBelief) -> dict[tuple[Value, ...], Probability]:
            seen: dict[tuple[Value, ...], Probability] = {}
            for row, chance in belief.predict(action, [END, reward, *entries], budget).items():
                row = (*row[:2], *[None] * len(entries)) if row[0] else row
                seen[row] = seen.get(row, ZERO) + chance
            return seen

        labels, (first, second) = [self._label(var) for var in entries], map(distribution, beliefs)
        return distribution_difference(
            action, labels, first, second, with_reward=reward is not FALSE
        )

    def _label(self, entry: Var) -> str:
        if entry.name in self.partition.derived:
            return self.partition.derived[entry.name]
        rules = self.partition.abstraction.entries
        return next(label for label, rule in rules.items() if rule.expr is now(entry.name))

    def _stated(self, nodes: Sequence[TrajectoryNode], difference: Difference) -> Witness:
        abstraction, variables = self.partition.abstraction, self.partition.model.state_vars

        def path(node: TrajectoryNode) -> Path:
            line = node.line()
            views = [abstraction.view(dict(zip(variables, s.state, strict=True))) for s in line]
            return Path(views, [(step.action, step.reward) for step in line[1:]])

        # Only a witness about the available actions can be shorter than one step.
        shortest = max(node.depth for node in nodes) <= (0 if self.availability_is_hidden else 1)
        return make_witness(list(abstraction.entries), list(map(path, nodes)), difference, shortest)
