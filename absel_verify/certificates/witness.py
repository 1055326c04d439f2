"""Checking a witness: its histories can happen, end alike, and forecast as it says: differently.

A history is unrolled into one network with what was seen filled in, so no state is ever listed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from absel_verify.certificates.format import (
    EventRecord,
    HistoryRecord,
    Json,
    WitnessEvidence,
    as_number,
    read_value,
    require,
)
from absel_verify.core.errors import TooLarge
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import ZERO, Probability, Value, probability
from absel_verify.model.expressions.rule import Network, Rule, topological_order
from absel_verify.model.expressions.tree import (
    ACTION,
    FALSE,
    Const,
    Expr,
    Kind,
    Var,
    make,
    next_value,
    substitute,
)
from absel_verify.model.factored_mdp import END, REWARD, Abstraction, Model, State
from absel_verify.model.inference.variable_elimination import Joint, Query

_QUICK_ROWS, _MAX_ROWS = 50_000, 2_000_000
_IMPOSSIBLE = "one of its histories cannot happen"


class SeenHistory(NamedTuple):
    start: State
    steps: Sequence[tuple[Value, Value, State]]  # action, reward, abstract state


def check_witness(model: Model, abstraction: Abstraction, evidence: WitnessEvidence) -> None:
    action, event = read_value(evidence.action), evidence.event
    views, forecasts = set(), set()
    for history in evidence.histories:
        view, steps = read_history(abstraction, history)
        belief = Belief(model, abstraction, view)
        for taken, reward, view in steps:
            belief.advance(taken, reward, view)
        belief.require_possible()
        forecast = _forecast(belief, action, event)
        require(forecast == history.forecast, "a predicted probability is not the model's")
        views.add(view)
        forecasts.add(forecast)
    require(len(views) == 1, "its histories do not end in one abstract state")
    is_uncertain = event.available and any(0 < chance < 1 for chance in forecasts)
    require(len(forecasts) > 1 or is_uncertain, "its histories predict alike")


def read_history(abstraction: Abstraction, history: HistoryRecord) -> SeenHistory:
    def view(seen: Mapping[str, Json]) -> State:
        require(seen.keys() == abstraction.entries.keys(), "a history shows other components")
        return tuple(read_value(seen[label]) for label in abstraction.entries)

    steps = [(read_value(s.action), as_number(s.reward), view(s.state)) for s in history.steps]
    return SeenHistory(view(history.start), steps)


def _forecast(belief: Belief, action: Value, event: EventRecord) -> Probability:
    if event == EventRecord(available=True):
        return belief.offer_chance(action)
    belief.require_offer(action)
    if event == EventRecord(mean_reward=True):
        return belief.expectation(action, [term.expr for term in belief.model.reward])
    require(not event.available and not event.mean_reward, "its event is of no known kind")
    wanted: list[tuple[Expr, Value]] = [] if event.ended is None else [(END, int(event.ended))]
    if event.state is not None:
        wanted.append((END, 0))
        for label, item in event.state.items():
            entry = belief.abstraction.entries[label].expr
            wanted.append(
                (substitute(entry, {v: next_value(v.name) for v in entry.reads}), read_value(item))
            )
    if event.reward is not None:
        wanted.append((REWARD, as_number(event.reward)))
    tests = (make(ops.EQUAL, expr, Const(item)) for expr, item in wanted)
    return belief.expectation(action, [make(ops.ALL, *tests)])


class Belief:
    """The draws behind a history, numbered in order of time, with the evidence on them."""

    def __init__(self, model: Model, abstraction: Abstraction, view: State) -> None:
        self.model, self.abstraction = model, abstraction
        self._draws: dict[Var, Rule] = {}
        self._evidence: dict[Var, Value] = {}
        self._current = self._kept(view)
        self._unroll(model.start_network, model.state_vars, self._current)
        self._see(view)

    def advance(self, action: Value, reward: Value, view: State) -> None:
        self.require_offer(action)
        known = self._current | {
            next_value(var.name): item for var, item in self._kept(view).items()
        }
        known |= {ACTION: Const(action), REWARD: Const(reward), END: FALSE}
        entered = list(map(next_value, self.model.components))
        self._unroll(self.model.step_network, [*entered, END, REWARD], known)
        self._current = dict(
            zip(self.model.state_vars, map(known.__getitem__, entered), strict=True)
        )
        self._see(view)

    def require_possible(self) -> None:
        for cluster in set(self._clusters().values()):
            self._joint([], cluster)

    def require_offer(self, action: Value) -> None:
        require(self.offer_chance(action) == 1, f"action {action} is not always available")

    def offer_chance(self, action: Value) -> Probability:
        require(action in self.model.actions, f"the model has no action {action}")
        return self.expectation(action, [make(ops.ANY, self.model.available.expr)])

    def expectation(self, action: Value, terms: Sequence[Expr]) -> Probability:
        """The expected sum of expressions over the variables of the next step."""
        known = self._current | {ACTION: Const(action)}
        self._unroll(self.model.step_network, sorted({v for t in terms for v in t.reads}), known)
        total, clusters = ZERO, None
        for term in (substitute(term, known) for term in terms):
            if isinstance(term, Const):
                total += probability(term.value)
                continue
            var, clusters = self._draw(Rule(term)), clusters or self._clusters()
            # Evidence on other draws is independent of this term, and cancels.
            touched = {
                clusters.get(draw, frozenset()) for draw in topological_order(self._draws, [var])
            }
            joint = self._joint([var], frozenset().union(*touched))
            weighted = sum((probability(row[0]) * chance for row, chance in joint.items()), ZERO)
            total += weighted / sum(joint.values(), ZERO)
        return total

    def _kept(self, view: State) -> dict[Var, Expr]:
        shown = zip(self.abstraction.entries.values(), view, strict=True)
        return {rule.expr: Const(item) for rule, item in shown if isinstance(rule.expr, Var)}

    def _see(self, view: State) -> None:
        for rule, item in zip(self.abstraction.entries.values(), view, strict=True):
            self._observe(rule.rewritten(substitute(rule.expr, self._current)), item)

    def _unroll(self, network: Network, wanted: Iterable[Var], known: dict[Var, Expr]) -> None:
        """Add the rules behind `wanted`: as evidence if `known` has the result, else as draws."""
        done: dict[Expr, Expr] = {}
        for var in topological_order(network, wanted):
            rule = network[var].rewritten(substitute(network[var].expr, known, done))
            if isinstance(seen := known.get(var), Const):
                self._observe(rule, seen.value)
            else:
                known[var] = rule.expr if rule.expr.op is None else self._draw(rule)

    def _draw(self, rule: Rule) -> Var:
        var = Var(Kind.DRAW, f"{len(self._draws):09}")
        self._draws[var] = rule
        return var

    def _observe(self, rule: Rule, item: Value) -> None:
        if rule.expr.reads:
            self._evidence[self._draw(rule)] = item
        else:
            require(item in rule.distribution({}), _IMPOSSIBLE)

    def _joint(self, wanted: Sequence[Var], observed: Iterable[Var]) -> Joint:
        """The distribution of `wanted`, weighted by the chance of the evidence at `observed`."""
        evidence = {var: self._evidence[var] for var in sorted(observed)}
        try:
            joint = Query(self._draws, [], wanted, evidence, max_rows=_QUICK_ROWS).distribution()
        except TooLarge:
            # A query draws as late as it can, so a long unwatched chain keeps all its inputs open.
            # Evidence that always holds, right after each draw, makes it follow time instead.
            rules = dict(self._draws)
            for var in topological_order(self._draws, [*evidence, *wanted]):
                mark = Var(var.kind, f"{var.name}+")
                rules[mark], evidence[mark] = Rule(make(ops.EQUAL, var, var)), 1
            joint = Query(
                rules, [], wanted, dict(sorted(evidence.items())), _MAX_ROWS
            ).distribution()
        require(joint, _IMPOSSIBLE)
        return joint

    def _clusters(self) -> dict[Var, frozenset[Var]]:
        """For each draw behind some evidence, all the evidence that it is tied to."""
        neighbours: dict[Var, list[Var]] = defaultdict(list)
        for var in topological_order(self._draws, self._evidence):
            for read in self._draws[var].expr.reads:
                neighbours[var].append(read)
                neighbours[read].append(var)
        clusters: dict[Var, frozenset[Var]] = {}
        for first in (var for var in self._evidence if var not in clusters):
            members, met = [first], {first}
            for var in members:
                members += set(neighbours[var]) - met
                met.update(neighbours[var])
            clusters.update(dict.fromkeys(members, frozenset(met & self._evidence.keys())))
        return clusters
