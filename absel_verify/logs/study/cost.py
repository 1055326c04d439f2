"""`cost` on a log of discrete features: an interval for the loss, and a gate on it."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy.special import chdtrc
from threadpoolctl import threadpool_limits

from absel_verify.analysis.values.gate import ADVICE_LIMIT, Advice, Gate, MaxLoss, advise
from absel_verify.analysis.values.value import Loss, Value, ValueStatus
from absel_verify.core.argument_types import AbstractionLike, AbstractionsLike
from absel_verify.core.budget import Budget, budgeted, enclosing
from absel_verify.core.defaults import DEFAULT_MEGABYTES
from absel_verify.core.errors import InputError, Place, TooLarge
from absel_verify.core.progress import announce
from absel_verify.core.results import Outcome, listed
from absel_verify.logs.data.columns import Array, Codes, combined
from absel_verify.logs.data.log import Log
from absel_verify.logs.data.reading import LogLike, read_log
from absel_verify.logs.examiner import Examiner, finished
from absel_verify.logs.features.expressions import log_scope
from absel_verify.logs.independence.findings import AuditSettings
from absel_verify.logs.study import plausible_models as models
from absel_verify.logs.study.plausible_models import BEST, DRAWS, WORST, Tally
from absel_verify.logs.study.results import (
    CONFIDENCE,
    Lack,
    LogCost,
    LogCostResult,
    Shortfall,
    Visits,
)
from absel_verify.logs.study.sample import lacks_an_action
from absel_verify.model.factored_mdp import Abstraction, CriterionKind, keeping
from absel_verify.model.flat.sparse import SparseMDP
from absel_verify.model.memory import with_frames
from absel_verify.model.spec.candidates import candidates_in
from absel_verify.solvers.ceilings import memory_range, memoryless_ceiling
from absel_verify.solvers.criterion import Criterion
from absel_verify.solvers.planning.dynamic_programming import solve
from absel_verify.solvers.policies.memoryless_policies import find_memoryless_policy
from absel_verify.solvers.ranges import Range

_AUDIT_LEVEL = 0.01
_MOST_PAIRS = 200_000
_MORE_FRAMES = (1, 2)
_MOST_NAMED = 8
_FEW_EPISODES = 200
# An action that is not taken in this many turns of each other action was not left out by chance.
_TURNS = 20
_NUMBERS_A_UNIT = 150  # of work


@budgeted
def cost_of_log(
    source: LogLike,
    keep: AbstractionLike | None = None,
    *,
    drop: AbstractionLike | None = None,
    abstractions: AbstractionsLike | None = None,
    leave_one_out: bool = False,
    frames: int = 1,
    max_loss: float | str | None = None,
    discount: float | None = None,
    horizon: int | None = None,
    untried: str | None = None,
    columns: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
    effort: float | None = None,
    timeout: float | None = None,
    memory: float = DEFAULT_MEGABYTES,
    seed: int = 0,
) -> LogCostResult:
    limit, log = MaxLoss.parse(max_loss), read_log(source, columns, ignore)
    if untried not in (None, "available", "unavailable"):
        raise InputError(f"untried is '{untried}'", "Give available or unavailable.")
    place, examiner = Place(log.summary.name), Examiner(log, AuditSettings(_AUDIT_LEVEL, seed=seed))
    named = {**log.features, **log.actions}
    if real := [name for name, column in named.items() if examiner.coding.is_real(column)]:
        raise InputError(
            f"the cost of real-valued columns ({listed(real, 3)}) needs a simulator",
            "Use `cost gym:ID --agent FILE`. `classify` and `suggest` take this log as it is.",
            place,
        )
    asked = candidates_in(log_scope(log), place, keep, drop, abstractions, leave_one_out)
    if not asked:
        raise InputError("there is no abstraction to price", "Give --keep, or --leave-one-out.")
    criterion = _criterion(log, discount, horizon)
    with threadpool_limits(1):
        audit = finished(examiner.examine(keeping(log.features, "all features"), advise=False), 1)
        pricing = _Pricing(examiner, criterion, limit or ADVICE_LIMIT, untried, audit.outcome)
        found = [pricing.cost(one, frames, part) for one, part in enclosing().shared(asked)]
    return LogCostResult(
        log=log.summary,
        seed=seed,
        discount=criterion.discount,
        horizon=criterion.horizon or None,
        actions=tuple(examiner.coding.action.labels),
        reward_range=models.reward_range(log),
        max_loss=limit,
        advice_limit=limit or ADVICE_LIMIT,
        audit=audit,
        abstractions=tuple(found),
        stopped_by=enclosing().stopped_by(settled=not pricing.was_cut),
    )


def _criterion(log: Log, discount: float | None, horizon: int | None) -> Criterion:
    if discount is not None and not 0 <= discount <= 1:
        raise InputError(f"the discount is {discount}", "Give a number such as 0.99.")
    if horizon is not None and (horizon != int(horizon) or horizon < 1):
        raise InputError(f"the horizon is {horizon}", "Give a whole number of steps.")
    discount = 1.0 if discount is None else float(discount)
    if discount == 1 and not (horizon := horizon or models.time_limit(log)):
        cause = "the log shows no time limit, so it does not say how rewards add up"
        raise InputError(cause, "Give --discount below 1, or --horizon.", Place(log.summary.name))
    kind = CriterionKind.HORIZON if horizon else CriterionKind.DISCOUNTED
    return Criterion(kind, discount, int(horizon or 0))


@dataclasses.dataclass
class _Pricing:
    """`markov` is the outcome of the audit of all features."""

    examiner: Examiner
    criterion: Criterion
    limit: MaxLoss
    untried: str | None
    markov: Outcome
    was_cut: bool = False

    def cost(self, asked: Abstraction, frames: int, budget: Budget) -> LogCost:
        announce(f"pricing {asked.name}")
        log = self.examiner.log
        found = LogCost(name=asked.name, keep=with_frames(asked, frames, taken=log.features).keep)
        if self.markov is Outcome.FAILED:
            return found
        if lacks_an_action(log) or not np.nanstd(log.reward) + (log.ended == 1).any():
            lack = Lack.ACTIONS if lacks_an_action(log) else Lack.REWARDS
            return replace(found, shortfall=Shortfall(lack=lack))
        try:
            bounds = _Bounds(self, asked, frames, budget)
        except TooLarge:
            self.was_cut = True
            return replace(found, shortfall=Shortfall(lack=Lack.STATES))
        if self.markov is Outcome.PASSED:
            found = self._judged(found, bounds, asked, frames, budget)
        if found.advice is Advice.UNDECIDED:
            is_few = 1 < log.summary.episodes < _FEW_EPISODES
            shortfall = Shortfall(lack=Lack.EPISODES) if is_few else None
            found = replace(found, log_more=bounds.least_known(), shortfall=shortfall)
        return replace(
            found,
            loss_interval=tuple(bounds.loss),
            with_memory_interval=tuple(bounds.loss_with_memory),
            optimum_interval=tuple(bounds.optimum),
            unavailable=bounds.unavailable(),
        )

    def _judged(
        self, found: LogCost, bounds: _Bounds, asked: Abstraction, frames: int, budget: Budget
    ) -> LogCost:
        def gate(loss: Range) -> Gate:
            optimum = Value(ValueStatus.COMPUTED, earned=bounds.optimum)
            return self.limit.judge(Loss.within(loss), optimum)

        try:
            if gate(bounds.loss) is Gate.NOT_SHOWN:
                bounds.search_ceiling(with_memory=False)
            for more in _MORE_FRAMES:
                if gate(bounds.loss_with_memory) is Gate.NOT_SHOWN:
                    bounds.note_memory(_Bounds(self, asked, frames + more, budget.part(share=0.5)))
                    is_enough = gate(bounds.loss_with_memory) is Gate.WITHIN
                    found = replace(found, frames=frames + more if is_enough else None)
        except TooLarge:
            self.was_cut = True
        if (gate(bounds.loss), gate(bounds.loss_with_memory)) == (Gate.EXCEEDED, Gate.NOT_SHOWN):
            with contextlib.suppress(TooLarge):
                bounds.search_ceiling(with_memory=True)
        advice = advise(gate(bounds.loss), gate(bounds.loss_with_memory))
        return replace(found, max_loss_outcome=gate(bounds.loss), advice=advice)


class _Bounds:
    """The optimum and the losses of one abstraction, in each plausible model and over them all.

    What the abstraction remembers is a part of the state.
    """

    def __init__(self, pricing: _Pricing, asked: Abstraction, frames: int, budget: Budget) -> None:
        self.pricing, self.budget, examiner = pricing, budget, pricing.examiner
        log, self.seed, self.actions = examiner.log, examiner.settings.seed, examiner.coding.action
        self.whole = self._codes(keeping(log.features, ""))
        self.kept = self._codes(asked)
        seen = self._codes(with_frames(asked, frames, taken=log.features))
        states = self._numbered([*self.whole.values(), *seen.values()])
        if not 0 < (int(states.max()) + 1) * self.actions.size <= _MOST_PAIRS:
            raise TooLarge("too many states")
        self.tally = tally = Tally(log, states, self.actions.codes, pricing.criterion)
        self.examples = np.unique(states, return_index=True)[1][-tally.n_states :]
        self.labels = self._by_state(seen)
        self.allowed = self._allowed()
        self._spend(4 + tally.n_actions)
        policy, parts = self._policy(), []
        for drawn in tally.drawn(self.seed):
            budget.spend()
            best, low = (drawn.values(side, self.allowed) for side in (BEST, WORST))
            lost = best - drawn.values(WORST, self.allowed, policy)
            ceiling = drawn.informed_ceiling(self.allowed, self.labels)
            means = drawn.mean(low, WORST), drawn.mean(best, BEST), drawn.mean(lost, BEST)
            parts.append([*means, ceiling])
        self._low, high, lost, self._ceiling = np.hstack(parts)
        self.optimum = _interval(self._low, high)
        self.loss = self.loss_with_memory = _interval(
            np.maximum(self._low - self._ceiling, 0), lost
        )

    def _spend(self, passes: int) -> None:
        size = len(self.tally.pair) + self.tally.n_pairs
        self.budget.afford(work := passes * self.tally.steps * size * DRAWS / _NUMBERS_A_UNIT)
        self.budget.spend(work)

    def _codes(self, abstraction: Abstraction) -> dict[str, Codes]:
        examiner = self.pricing.examiner
        features = examiner.observer.features(abstraction)
        found = {name: examiner.coding.kept(feature) for name, feature in features.items()}
        if binned := [name for name, codes in found.items() if codes.binned]:
            raise InputError(f"'{binned[0]}' is real-valued", "Round it, or leave it out.")
        return found

    def _numbered(self, columns: Iterable[Codes]) -> Array:
        joint, _ = combined([(one.codes, one.size) for one in columns], len(self.actions.codes))
        return pd.factorize(np.where(joint < 0, np.nan, joint), sort=True)[0]

    def _by_state(self, columns: Mapping[str, Codes]) -> Array:
        return pd.factorize(self._numbered(columns.values())[self.examples])[0]

    def _allowed(self) -> Array:
        """A log does not say which actions are available, but one of random play shows it.

        Unless the user says otherwise, that is believed only where the kept features tell.
        """
        untried, visits = self.pricing.untried, self.tally.visits
        groups = self._by_state(self.whole if untried else self.kept)
        totals = pd.DataFrame(visits).groupby(groups).transform("sum").to_numpy()
        is_taken, rows = totals > 0, visits.sum(axis=1)
        choices = np.maximum(is_taken.sum(axis=1), 1)
        expected = (rows / choices)[:, None] * is_taken
        misfit = ((visits - expected) ** 2 / np.maximum(expected, 1e-9)).sum()
        is_random = (
            rows[choices > 1].sum() > rows.sum() / 2
            and chdtrc((choices - 1) @ (rows > 0), misfit) > 1e-4
        )
        if untried == "available" or not (untried or is_random):
            return np.ones_like(is_taken)
        return is_taken | (totals.sum(axis=1) < _TURNS * choices)[:, None]

    @property
    def _problem(self) -> tuple[SparseMDP, Array, Criterion]:
        labels = np.append(self.labels, self.labels.max() + np.arange(1, 3))
        return self.tally.mdp, labels, self.pricing.criterion

    def _policy(self) -> Array:
        """By step, state and action: the best memoryless policy that is found for the estimate."""
        mdp, labels, criterion = self._problem
        budget = self.budget.part(share=0.5)
        optimal = solve(mdp, criterion, budget)
        found = find_memoryless_policy(mdp, labels, criterion, budget, optimal=optimal)
        self._earned = found.value
        return found.probabilities[:, self.labels]

    @cached_property
    def _excess(self) -> Array:
        self._spend(3)
        return np.hstack([drawn.excess(self.allowed) for drawn in self.tally.drawn(self.seed)])

    def search_ceiling(self, with_memory: bool) -> None:
        """Raise a loss's low end by a search in the estimate, if that might exceed the limit."""
        most = self.pricing.limit.least_value(self.optimum.low)
        if (threshold := most - float(np.quantile(self._excess, CONFIDENCE))) <= self._earned:
            return
        (mdp, labels, criterion), budget = self._problem, self.budget.part(share=0.5)
        floor, goal = self._earned, (threshold + self._earned) / 2
        if with_memory:
            ceiling = memory_range(mdp, labels, criterion, budget, floor=floor, threshold=goal).high
        else:
            bound = memoryless_ceiling(mdp, labels, criterion, budget, floor=floor, threshold=goal)
            ceiling = bound.ceiling
        least = self._low - np.minimum(self._ceiling, ceiling + self._excess)
        found = Range(min(_interval(least, least).low, self.loss_with_memory.high), math.inf)
        self.loss &= found
        if with_memory:
            self.loss_with_memory &= found

    def note_memory(self, longer: _Bounds) -> None:
        high = min(self.loss_with_memory.high, longer.loss.high)
        self.loss_with_memory = Range(min(self.loss_with_memory.low, high), high)

    def least_known(self) -> tuple[Visits, ...]:
        """The pairs that have the fewest rows for how often their state is met."""
        visits = self.tally.visits
        need = self.allowed * np.sqrt(visits.sum(axis=1, keepdims=True) + 1) / (visits + 1)
        return self._visits(np.argsort(-need, axis=None, kind="stable"), self.whole, self.allowed)

    def unavailable(self) -> tuple[Visits, ...]:
        columns = self.whole if self.pricing.untried else self.kept
        return self._visits(np.flatnonzero(~self.allowed), columns, ~self.allowed)

    def _visits(
        self, pairs: Array, columns: Mapping[str, Codes], among: Array
    ) -> tuple[Visits, ...]:
        found: list[Visits] = []
        for state, action in zip(*np.divmod(pairs, self.tally.n_actions), strict=True):
            row = self.examples[state]
            one = Visits(
                state={name: codes.labels[codes.codes[row]] for name, codes in columns.items()},
                action=self.actions.labels[action],
                rows=int(self.tally.visits[state, action]),
            )
            if among[state, action] and one not in found:
                found.append(one)
            if len(found) == _MOST_NAMED:
                break
        return tuple(found)


def _interval(lows: Array, highs: Array) -> Range:
    tail = (1 - CONFIDENCE) / 2
    low = float(np.quantile(lows, tail, method="lower"))
    return Range(low, max(low, float(np.quantile(highs, 1 - tail, method="higher"))))
