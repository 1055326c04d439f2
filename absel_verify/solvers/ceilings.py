"""What no agent that sees only an abstraction can beat, and the range of the best with memory.

`labels` say what each situation looks like, and the MDP has to hold all that they depend on. An
agent sees a label before each action, the first included. It never sees the reward. It does know
that the episode has not ended, since it is asked to act. Where look-alike states differ in their
available actions, ceilings hold even for an agent that is shown them, and floors are earned by one
that is not. Out of work or size, each function gives what it has.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.core.progress import announce
from absel_verify.model.factored_mdp import CriterionKind
from absel_verify.model.flat.sparse import UNDERFLOW, Array, SparseMDP
from absel_verify.solvers.beliefs import informed_bound
from absel_verify.solvers.beliefs.decision_rules import rule_model
from absel_verify.solvers.beliefs.hidden_model import Observed, observe, with_masks_shown
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.dynamic_programming import evaluate_policy, solve
from absel_verify.solvers.policies.policy_boxes import branch_and_bound
from absel_verify.solvers.ranges import Range
from absel_verify.solvers.solution import Solution

if TYPE_CHECKING:
    from absel_verify.solvers.beliefs.search import BeliefSearch

DEFAULT_TOLERANCE = 1e-5
# Under the average reward, searches with these discounts supply points and policies.
_GUIDES = ((0.9, 0.2), (0.99, 0.5), (0.999, 1.0))  # with the share of the work that is left


class MemorylessBound(NamedTuple):
    ceiling: float
    policy: Array | None  # by pair, or steps × pairs; given if it seems to beat the floor


def informed_ceiling(
    mdp: SparseMDP,
    labels: Array,
    criterion: Criterion,
    budget: Budget,
    *,
    optimal: Solution | None = None,
) -> float:
    """A quick ceiling on every agent, with memory or without. It does not load Numba."""
    best = _Best()
    with _as_far_as_it_gets():
        optimal = optimal or solve(mdp, criterion, budget)
        best.note(high=optimal.range.high)
        budget.spend(3_000 + 20 * mdp.work)
        observed = observe(mdp, with_masks_shown(mdp, labels))
        best.note(high=_informed(observed, criterion, optimal, budget))
    return best.range.high


def memory_range(
    mdp: SparseMDP,
    labels: Array,
    criterion: Criterion,
    budget: Budget,
    *,
    optimal: Solution | None = None,
    floor: float = -math.inf,
    tolerance: float = DEFAULT_TOLERANCE,
    threshold: float | None = None,
) -> Range:
    """What the best agent with memory earns. `floor` is what some such agent is known to earn.

    The search stops once the width is within `tolerance`, as a share of the values, or once the
    range lies on one side of `threshold`.
    """
    best = _Best(floor, tolerance, threshold=threshold)
    with _as_far_as_it_gets():
        optimal = optimal or solve(mdp, criterion, budget)
        best.note(high=optimal.range.high)
        budget.spend(3_000 + 20 * mdp.work)
        shown = with_masks_shown(mdp, labels)
        hides_masks = shown.max() + 1 > len(np.unique(labels))
        observed = observe(mdp, shown)
        best.note(high=_informed(observed, criterion, optimal, budget.part(share=0.3)))
        if not hides_masks:
            _narrow(observed, criterion, optimal, budget, best)
        else:
            aided = _Best(floor, tolerance, high=best.range.high, threshold=threshold)
            with _as_far_as_it_gets():
                _narrow(observed, criterion, optimal, budget.part(share=0.5), aided)
            best.note(high=aided.range.high)
            unaided = _Best(floor, tolerance, high=best.range.high, threshold=threshold)
            with _as_far_as_it_gets():
                _narrow(observe(mdp, labels), criterion, optimal, budget, unaided, is_aided=False)
            best.note(low=unaided.range.low)
    return best.range


def memoryless_ceiling(
    mdp: SparseMDP,
    labels: Array,
    criterion: Criterion,
    budget: Budget,
    *,
    optimal: Solution | None = None,
    floor: float = -math.inf,
    ceiling: float = math.inf,
    tolerance: float = DEFAULT_TOLERANCE,
    threshold: float | None = None,
) -> MemorylessBound:
    """A ceiling on the memoryless agent, which may randomise, and sees the time under a horizon.

    It lowers a known `ceiling` toward `floor`, the value of the best policy so far. It stops
    early once it knows on which side of `threshold` the value lies. On a model that is not small
    it returns at once.
    """
    best, policy = _Best(floor, tolerance, "memoryless value", ceiling, threshold), None
    with _as_far_as_it_gets():
        best.note(high=(optimal or solve(mdp, criterion, budget)).range.high)
        if best.is_done():
            return MemorylessBound(best.range.high, None)
        budget.spend(3_000 + 20 * mdp.work)
        shown = with_masks_shown(mdp, labels)
        observed = observe(mdp, shown)
        if criterion.name is CriterionKind.HORIZON:
            table = _best_in_time(observed, criterion, budget, best)
        else:
            low, high = best.range
            high, table = branch_and_bound(
                observed.model,
                criterion,
                budget,
                floor=low,
                ceiling=high,
                goal=best.goal,
                threshold=threshold,
            )
            best.note(high=high + UNDERFLOW)
        if table is not None and shown.max() + 1 == len(np.unique(labels)):
            label = np.unique(shown[:-1], return_inverse=True)[1][mdp.situation[:-1]]
            at_end = np.ones((*table.shape[:-2], 1))
            policy = np.concatenate([table[..., label, mdp.action[:-1]], at_end], axis=-1)
    return MemorylessBound(best.range.high, policy)


class _Best:
    """The narrowest range so far, which is announced under `title`."""

    def __init__(
        self,
        low: float = -math.inf,
        tolerance: float = 0.0,
        title: str = "value with memory",
        high: float = math.inf,
        threshold: float | None = None,
    ) -> None:
        self.range, self._tolerance, self._title = Range(low, high), tolerance, title
        self.threshold, self._scale = threshold, 0.0

    def note(self, *, low: float = -math.inf, high: float = math.inf) -> None:
        # Comparisons with NaN, which overflow can give, are false.
        self.range = Range(
            float(low) if low > self.range.low else self.range.low,
            float(high) if high < self.range.high else self.range.high,
        )
        if math.isfinite(self.range.high):
            self._scale = max(self._scale, abs(self.range.high))

    @property
    def goal(self) -> float:
        return self._tolerance * self._scale

    def is_done(self, found: Range | None = None) -> bool:
        if found:
            self.note(low=found.low - UNDERFLOW, high=found.high + UNDERFLOW)
            announce(f"{self._title}: {self.range.low:.6g} to {self.range.high:.6g}")
        if self.threshold is not None and not self.range.low < self.threshold <= self.range.high:
            return True
        return self.range.width <= self.goal


@contextlib.contextmanager
def _as_far_as_it_gets() -> Iterator[None]:
    with contextlib.suppress(TooLarge, FloatingPointError), np.errstate(over="raise"):
        yield


def _informed(observed: Observed, criterion: Criterion, optimal: Solution, budget: Budget) -> float:
    model = observed.model.discounted(criterion.discount)
    if criterion.name is CriterionKind.HORIZON:
        ceiling = informed_bound.timed_ceiling(model, criterion.horizon, budget)
    elif criterion.name is CriterionKind.AVERAGE:
        ceiling = informed_bound.gain_ceiling(observed, optimal.upper, budget)
    else:
        discount = criterion.discount
        ceiling = informed_bound.informed_scores(observed, model, optimal.upper, discount, budget)[
            0, 0
        ]
    return ceiling + UNDERFLOW


def _narrow(
    observed: Observed,
    criterion: Criterion,
    optimal: Solution,
    budget: Budget,
    best: _Best,
    *,
    is_aided: bool = True,
) -> None:
    """Search over beliefs. Unless labels show the available actions, only the floor is used."""
    if best.is_done():
        return
    _load_search(budget)
    from absel_verify.solvers.beliefs import long_run
    from absel_verify.solvers.beliefs.search import endless_search, timed_search

    mdp, model = observed.mdp, observed.model
    if criterion.name is CriterionKind.HORIZON:
        search = timed_search(model.discounted(criterion.discount), criterion.horizon, budget)
        search.run(budget, best.goal, best.is_done)
    elif criterion.name is not CriterionKind.AVERAGE:
        search = endless_search(observed, criterion, optimal.upper, budget)
        search.run(budget, best.goal, best.is_done)
    else:
        for discount, share in _GUIDES:
            guide, part = Criterion(CriterionKind.DISCOUNTED, discount, 0), budget.part(share=share)
            with _as_far_as_it_gets():
                search = endless_search(observed, guide, solve(mdp, guide, part).upper, part)
                _run_to(search, part.part(share=0.6), best.goal / guide.leak / 4)
                if chain := long_run.controlled(model, search.lower, budget):
                    earned = evaluate_policy(chain, np.ones(len(chain.action)), criterion, budget)
                    best.note(low=earned.range.low)
                if is_aided and not best.is_done():
                    gain = long_run.gain_at_points(model, search.upper, part)
                    best.note(high=gain + UNDERFLOW)
            if best.is_done(best.range):
                return


def _run_to(search: BeliefSearch, budget: Budget, width: float) -> None:
    search.run(budget, width, lambda found: found.width <= width)


def _load_search(budget: Budget) -> None:
    budget.spend()
    announce("loading the search over beliefs; it is compiled on first use")


def _best_in_time(
    observed: Observed, criterion: Criterion, budget: Budget, best: _Best
) -> Array | None:
    """Steps × labels × actions: the best table found, if it seems to beat the floor."""
    model, floor = observed.model.discounted(criterion.discount), best.range.low
    blind, rules = rule_model(model)
    _load_search(budget)
    from absel_verify.solvers.beliefs.search import timed_search

    search = timed_search(blind, criterion.horizon * len(rules), budget)
    search.run(budget, best.goal, best.is_done)
    if search.range.low <= floor:
        return None
    chosen = np.resize(search.blind_plan(), (criterion.horizon, len(rules)))
    actions = rules[np.arange(len(rules)), chosen].max(axis=1)
    return np.eye(model.actions)[actions]
