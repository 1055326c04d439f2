"""The `complete` method: the decision on the reachable states.

The unnormalised belief after an abstract history is linear in the start distribution, and so is its
prediction. Histories are walked breadth first, and one is expanded only if its belief is outside
the span found so far for its abstract state. The abstraction is Markov exactly when, in each
abstract state, all of those have the same actions and predict alike. The first mismatch is a
shortest one.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from absel_verify.core.budget import Budget
from absel_verify.markov.complete.linear_span import (
    Entry,
    Span,
    Vector,
    cost_of_arithmetic,
    modular,
    rational,
)
from absel_verify.model.expressions.numbers import ONE, Value
from absel_verify.model.flat.exact import ENDED, POMDP

Observation = tuple[int, int]  # a reward_id, and the next abstract state or ENDED
Predictions = dict[Value, dict[Observation, Entry]]  # by available action


_LARGE_NUMBER_BITS = 256


class HistoryNode(NamedTuple):
    """An abstract history, by its last step. At the start there is no `before`."""

    label: int
    before: HistoryNode | None = None
    action: Value = None
    reward_id: int = 0

    def line(self) -> list[HistoryNode]:
        """The nodes from the start to this one."""
        nodes = [self]
        while nodes[-1].before is not None:
            nodes.append(nodes[-1].before)
        return nodes[::-1]


@dataclass(frozen=True)
class Mismatch:
    """Two histories that end in one abstract state and differ, or one (twice) of mixed
    availability."""

    first: HistoryNode
    second: HistoryNode


@dataclass(frozen=True)
class BasisProof:
    """The evidence for "Markov": every belief is a combination of its abstract state's `bases`,
    and all of them predict as `table` does."""

    observed: POMDP
    bases: Mapping[int, list[Vector]]
    table: Mapping[int, Predictions]
    bisimulation: bool
    n_states: int  # that can be reached

    @property
    def reason(self) -> str:
        count = f"{self.n_states:,}"
        return f"one kernel predicts the step after every history, on all {count} reachable states"


class _NumbersGrew(Exception):
    pass


def decide(observed: POMDP, budget: Budget, *, skip_start: bool = False) -> BasisProof | Mismatch:
    """With `skip_start`, the predictions of the first step are left out."""
    if closure := bisimulation(observed, budget):
        return closure
    try:
        return _BasisSearch(observed, budget, skip_start, max_bits=_LARGE_NUMBER_BITS).run()
    except _NumbersGrew:
        pass
    # The final spans mostly have small numbers although the way there has huge ones. So find them
    # modulo a prime, and confirm them in rationals. A mismatch modulo a prime is a real one.
    try:
        found = _BasisSearch(observed, budget, skip_start, convert=modular).run()
    except ZeroDivisionError:
        return _BasisSearch(observed, budget, skip_start).run()
    if isinstance(found, Mismatch):
        return found
    guesses = [
        {state: rational(entry) for state, entry in vector.items()}
        for basis in found.bases.values()
        for vector in basis
    ]
    confirmed = _BasisSearch(observed, budget, skip_start).run(guesses)
    if isinstance(confirmed, BasisProof):
        return confirmed
    return _BasisSearch(observed, budget, skip_start).run()


def bisimulation(observed: POMDP, budget: Budget) -> BasisProof | None:
    """The evidence, if all reachable states that look alike behave alike."""
    label = observed.observation_id
    table: dict[int, Predictions] = {}
    bases: dict[int, list[Vector]] = defaultdict(list)
    for state in observed.dynamics.reachable(budget):
        predictions = state_predictions(observed, state, budget)
        if table.setdefault(label[state], predictions) != predictions:
            return None
        bases[label[state]].append({state: ONE})
    count = sum(map(len, bases.values()))
    return BasisProof(observed, bases, table, bisimulation=True, n_states=count)


def state_predictions(observed: POMDP, state: int, budget: Budget) -> Predictions:
    """What someone who knows the state predicts of the next observation."""
    label, predictions = observed.observation_id, Predictions()
    for action, outcomes in observed.dynamics.moves(state, budget).items():
        distribution = predictions[action] = {}
        for reward_id, following, chance in outcomes:
            seen = reward_id, label[following]
            distribution[seen] = distribution[seen] + chance if seen in distribution else chance
        budget.spend(2 + len(outcomes))
    return predictions


def by_label(observed: POMDP, vector: Vector) -> dict[int, Vector]:
    parts: dict[int, Vector] = defaultdict(dict)
    for state, weight in vector.items():
        parts[observed.observation_id[state]][state] = weight
    return parts


def successors(
    observed: POMDP,
    vector: Vector,
    action: Value,
    budget: Budget,
    convert: Callable[[Entry], Entry] | None = None,
) -> dict[Observation, Vector]:
    """The unnormalised belief after each observation. Its sum is the observation's weight."""
    label, moves = observed.observation_id, observed.dynamics.moves
    children: dict[Observation, Vector] = defaultdict(dict)
    work = 0
    for state, weight in vector.items():
        outcomes = moves(state, budget).get(action, ())
        work += len(outcomes)
        for reward_id, following, chance in outcomes:
            child = children[reward_id, label[following]]
            share = weight * (convert(chance) if convert else chance)
            child[following] = child[following] + share if following in child else share
    budget.spend(3 + len(children) + work * cost_of_arithmetic(vector))
    return children


class _BasisSearch:
    def __init__(
        self,
        observed: POMDP,
        budget: Budget,
        skip_start: bool,
        convert: Callable[[Entry], Entry] | None = None,
        max_bits: int | None = None,
    ) -> None:
        self.observed, self.budget, self.skip_start = observed, budget, skip_start
        self.convert, self.max_bits = convert, max_bits
        self.spans: dict[int, Span] = defaultdict(Span)
        self.table: dict[int, Predictions] = {}
        self.first: dict[int, HistoryNode] = {}
        self.queue: deque[tuple[Vector, HistoryNode]] = deque()

    def run(self, guesses: Iterable[Vector] = ()) -> BasisProof | Mismatch:
        """`guesses` are put in the spans first. They can spoil a closure but never fake one."""
        for guess in guesses:
            self._visit(guess, HistoryNode(self.observed.observation_id[next(iter(guess))]))
        for vector, node in self._first_beliefs():
            self._visit(vector, node)
        while self.queue:
            vector, node = self.queue.popleft()
            if not self._agrees(vector, node):
                return Mismatch(self.first.get(node.label, node), node)
        bases = {label: list(span.rows.values()) for label, span in self.spans.items() if span.rows}
        count = len({state for basis in bases.values() for vector in basis for state in vector})
        return BasisProof(self.observed, bases, self.table, bisimulation=False, n_states=count)

    def _first_beliefs(self) -> Iterator[tuple[Vector, HistoryNode]]:
        dynamics = self.observed.dynamics
        for start in dynamics.starts():
            weights = {s: self.convert(p) for s, p in start.items()} if self.convert else start
            for label, vector in by_label(self.observed, weights).items():
                if not self.skip_start:
                    yield vector, HistoryNode(label)
                    continue
                choices = (dynamics.moves(state, self.budget) for state in vector)
                for action in dict.fromkeys(action for moves in choices for action in moves):
                    for (reward_id, seen), child in self._successors(vector, action).items():
                        yield child, HistoryNode(seen, HistoryNode(label), action, reward_id)

    def _successors(self, vector: Vector, action: Value) -> dict[Observation, Vector]:
        return successors(self.observed, vector, action, self.budget, self.convert)

    def _visit(self, vector: Vector, node: HistoryNode) -> None:
        if node.label == ENDED:
            return
        span = self.spans[node.label]
        new = span.add({state: weight for state, weight in vector.items() if weight})
        if span.work > 64:
            self.budget.spend(span.work)
            span.work = 0
        if new is None:
            return
        if self.max_bits and any(entry.height_bits() > self.max_bits for entry in new.values()):
            raise _NumbersGrew
        # Only the new part is expanded: what the rest leads to is in the spans already.
        self.queue.append((new, node))

    def _agrees(self, vector: Vector, node: HistoryNode) -> bool:
        """Whether `vector` fits its abstract state's row of the table; the first one sets it."""
        moves, mass = self.observed.dynamics.moves, sum(vector.values())
        row = self.table.get(node.label)
        actions = (row if row is not None else moves(next(iter(vector)), self.budget)).keys()
        if any(moves(state, self.budget).keys() != actions for state in vector):
            return False
        if row is None and not mass:
            if self.convert:
                raise ZeroDivisionError
            return False  # only a wrong guess has no mass
        predictions: Predictions = {}
        for action in actions:
            children = self._successors(vector, action)
            weights = {seen: w for seen, child in children.items() if (w := sum(child.values()))}
            if row is None:
                predictions[action] = {seen: weight / mass for seen, weight in weights.items()}
            elif weights != ({seen: p * mass for seen, p in row[action].items()} if mass else {}):
                return False
            for (reward_id, label), child in children.items():
                self._visit(child, HistoryNode(label, node, action, reward_id))
        if row is None:
            self.table[node.label], self.first[node.label] = predictions, node
        return True
