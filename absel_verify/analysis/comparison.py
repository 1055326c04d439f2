"""Comparing the exact forecasts of two histories that end in one abstract state."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator, Sequence
from functools import cached_property

from absel_verify.analysis.belief import Belief, Filter
from absel_verify.analysis.budget import Budget
from absel_verify.analysis.exploration import Node
from absel_verify.analysis.groups import OFFER, Split
from absel_verify.analysis.witness import (
    Difference,
    Path,
    Witness,
    law_difference,
    make_witness,
    offer_difference,
)
from absel_verify.errors import InputError
from absel_verify.model import operators as ops
from absel_verify.model.evaluation import TooLarge
from absel_verify.model.expression import ACTION, FALSE, Expr, Var, make, now
from absel_verify.model.model import END
from absel_verify.model.numbers import ZERO, Probability, Value, probability
from absel_verify.model.ranges import representatives

_MAX_OUTPUTS = 8
_MAX_ACTIONS = 6
_MAX_REMEMBERED = 2_000


class Comparer:
    def __init__(self, split: Split, budget: Budget, rng: random.Random) -> None:
        self.split, self._rng = split, rng
        self.filter = Filter(split, budget)
        self._beliefs: dict[Node, Belief] = {}
        self.offers_are_hidden = not split.step[OFFER].expr.reads.isdisjoint(split.unseen_vars)

    def witness(self, first: Node, second: Node) -> Witness | None:
        """A witness from the two histories, if their forecasts differ where they are tried."""
        # Filling in what was seen can meet values for which a rule need not be valid.
        with contextlib.suppress(InputError, TooLarge):
            for node in (first, second) if self.offers_are_hidden else ():
                for earlier in node.line():
                    if mixed := offer_difference([self._offers(self._belief(earlier))]):
                        return self._stated([earlier], mixed)
            if difference := self._difference(
                self._belief(first), self._belief(second), first, second
            ):
                return self._stated([first, second], difference)
        return None

    def states_differ(self, first: Node, second: Node) -> bool:
        """Whether the two ground states are seen to have different laws."""
        with contextlib.suppress(TooLarge):
            beliefs = self.filter.certain(first.state), self.filter.certain(second.state)
            return self._difference(*beliefs, first, second) is not None
        return False

    @cached_property
    def _sources(self) -> dict[Var, frozenset[str]]:
        """For each variable of a step, the unseen components whose current value it depends on."""
        sources = {now(name): frozenset({name}) for name in self.split.unseen}
        for var, rule in self.split.step.items():
            if behind := [sources[read] for read in rule.expr.reads if read in sources]:
                sources[var] = frozenset().union(*behind)
        return sources

    @cached_property
    def outputs(self) -> list[Var]:
        """What is seen of a step and depends on the current value of something unseen."""
        return [v for v in self._sources if v is not OFFER and not self.split.is_unseen(v)]

    def _belief(self, node: Node) -> Belief:
        if len(self._beliefs) > _MAX_REMEMBERED:
            self._beliefs.clear()
        for step in node.line():
            if step not in self._beliefs:
                self._beliefs[step] = (
                    self.filter.advance(
                        self._beliefs[step.before], step.action, step.reward, step.state
                    )
                    if step.before
                    else self.filter.start(step.state)
                )
        return self._beliefs[node]

    def _offers(self, belief: Belief) -> dict[Value, Probability]:
        offered = [make(ops.ANY, OFFER)]
        actions = representatives([self.split.step[OFFER].expr], ACTION, self.split.model.actions)
        return {action: belief.forecast(action, offered).get((1,), ZERO) for action in actions}

    def _difference(self, one: Belief, other: Belief, *nodes: Node) -> Difference | None:
        if self.offers_are_hidden and (
            found := offer_difference([self._offers(one), self._offers(other)])
        ):
            return found
        model = self.split.model
        pairs = zip(model.components, nodes[0].state, nodes[1].state, strict=True)
        differing = {name for name, a, b in pairs if a != b}
        # The outputs that tell the two sampled states apart are the likeliest to tell the beliefs.
        outputs = sorted(self.outputs, key=lambda v: (not self._sources[v] & differing, v.kind))
        offered = model.offers(dict(zip(model.state_vars, nodes[0].state, strict=True)))
        exprs = [self.split.step[var].expr for var in self._sources if var in self.split.step]
        actions = list(representatives(exprs, ACTION, offered))
        if len(actions) > _MAX_ACTIONS:
            actions = [actions[0], *self._rng.sample(actions[1:], _MAX_ACTIONS - 1)]
        for action in actions:
            for found in self._differences(one, other, action, outputs[:_MAX_OUTPUTS]):
                if found:
                    return found
        return None

    def _differences(
        self, one: Belief, other: Belief, action: Value, outputs: Sequence[Var]
    ) -> Iterator[Difference | None]:
        """One output at a time, which is cheap; then all of them together."""
        entries = [var for var in outputs if var.kind == "next"]
        with_reward = any(var.kind == "term" for var in self.outputs)
        for parts in [[entry] for entry in entries] or [[]] * (END in outputs):
            yield self._law_difference(one, other, action, parts, FALSE)
        if with_reward and len(self.split.terms) > _MAX_OUTPUTS:
            terms = [var for var in self.outputs if var.kind == "term"]
            if (gap := _mean(other, action, terms) - _mean(one, action, terms)) != 0:
                first = _mean(one, action, self.split.terms)
                yield Difference(action, {"mean_reward": True}, (first, first + gap))
        if with_reward or len(entries) > 1:
            reward = make(ops.ADD, *self.split.terms) if with_reward else FALSE
            yield self._law_difference(one, other, action, entries, reward)

    def _law_difference(
        self, one: Belief, other: Belief, action: Value, entries: Sequence[Var], reward: Expr
    ) -> Difference | None:
        def law(belief: Belief) -> dict[tuple[Value, ...], Probability]:
            seen: dict[tuple[Value, ...], Probability] = {}
            for row, chance in belief.forecast(action, [END, reward, *entries]).items():
                row = (*row[:2], *[None] * len(entries)) if row[0] else row
                seen[row] = seen.get(row, ZERO) + chance
            return seen

        labels = [self._label(var) for var in entries]
        return law_difference(action, labels, law(one), law(other), with_reward=reward is not FALSE)

    def _label(self, entry: Var) -> str:
        if entry.name in self.split.derived:
            return self.split.derived[entry.name]
        rules = self.split.abstraction.entries
        return next(label for label, rule in rules.items() if rule.expr is now(entry.name))

    def _stated(self, nodes: Sequence[Node], difference: Difference) -> Witness:
        abstraction, variables = self.split.abstraction, self.split.model.state_vars

        def path(node: Node) -> Path:
            line = node.line()
            views = [abstraction.view(dict(zip(variables, s.state, strict=True))) for s in line]
            return Path(views, [(step.action, step.reward) for step in line[1:]])

        # Only a witness about the offers can be shorter than one step.
        shortest = max(node.depth for node in nodes) <= (0 if self.offers_are_hidden else 1)
        return make_witness(list(abstraction.entries), list(map(path, nodes)), difference, shortest)


def _mean(belief: Belief, action: Value, terms: Sequence[Var]) -> Probability:
    laws = (belief.forecast(action, [term]) for term in terms)
    return sum((probability(row[0]) * p for law in laws for row, p in law.items()), ZERO)
