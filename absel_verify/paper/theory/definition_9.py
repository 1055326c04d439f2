"""Definition 9: Markov with respect to relevant components.

A task meets it for some entries S of its abstraction if, after every history of all entries, the
available actions and the distribution of (S', reward, end) depend only on the current S and the
action. That is Equation 18 together with the other entries being irrelevant for S.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable

from absel_verify.core.errors import TooLarge
from absel_verify.markov.complete.belief_basis import by_label, successors
from absel_verify.markov.complete.linear_span import Span
from absel_verify.markov.complete.state_space import ReachableStates, shown
from absel_verify.model.expressions.numbers import ZERO, Probability, Value
from absel_verify.model.factored_mdp import Abstraction, State
from absel_verify.model.flat.exact import ENDED

_MAX_ENTRIES = 12


class SpanningPredictions:
    """Predictions after histories whose beliefs span all others, so that they stand for all."""

    def __init__(self, ground: ReachableStates, abstraction: Abstraction) -> None:
        self._ground, self._abstraction = ground, abstraction
        self._observed = observed = ground.observed(abstraction)
        self._rows: list[tuple[int, dict[tuple[Value, int, int], Probability] | None]] = []
        spans: dict[int, Span] = defaultdict(Span)
        pending = list(by_label(observed, ground.start).items())
        for label, belief in pending:
            if label == ENDED or spans[label].add(belief) is None:
                continue
            mass, distribution = sum(belief.values(), ZERO), {}
            available = {tuple(ground.moves(state)) for state in belief}
            for action in next(iter(available)) if len(available) == 1 else ():
                for seen, child in successors(observed, belief, action, ground.budget).items():
                    distribution[action, *seen] = sum(child.values(), ZERO) / mass
                    pending.append((seen[1], {state: p / mass for state, p in child.items()}))
            self._rows.append((label, distribution or None))

    def fault(self, relevant: Collection[str]) -> str | None:
        """Where Definition 9 fails for these entries, if anywhere."""
        labels = list(self._abstraction.entries)
        positions = [k for k, label in enumerate(labels) if label in relevant]

        def part(label: int) -> State | None:
            views = self._observed.views
            return None if label == ENDED else tuple(views[label][k] for k in positions)

        table: dict[State | None, dict[Hashable, Probability]] = {}
        for label, distribution in self._rows:
            self._ground.budget.spend(5 + 3 * len(distribution or ()))
            coarse: dict[Hashable, Probability] = defaultdict(lambda: ZERO)
            for (action, reward_id, entered), chance in (distribution or {}).items():
                coarse[action, reward_id, part(entered)] += chance
            if distribution is None or table.setdefault(part(label), coarse) != coarse:
                where = shown(dict(zip(labels, self._observed.views[label], strict=True)))
                what = "the actions are not fixed" if distribution is None else "predictions differ"
                return f"{what} at ({where})"
        return None

    def relevant_entries(self) -> tuple[str, ...] | None:
        """The most entries for which Definition 9 holds; None if it holds for no set of them."""
        keep = self._abstraction.keep
        for size in range(len(keep), -1, -1):
            for relevant in itertools.combinations(keep, size):
                if self.fault(relevant) is None:
                    return relevant
            if len(keep) > _MAX_ENTRIES:
                raise TooLarge(f"there are over {_MAX_ENTRIES} entries to try the subsets of")
        return None
