"""Pricing abstractions for each kind of agent, in stages that share one budget.

Every stage keeps what it has when its time ends, and passes on the time that it does not need.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from absel_verify.analysis.assessment import AbstractionResult, Assessor
from absel_verify.analysis.cost.learner import DataPolicy, learner_of
from absel_verify.analysis.cost.remedies import (
    Priced,
    PriceList,
    RemedySearch,
    priced_by,
    shown_by,
)
from absel_verify.analysis.cost.results import Advice, LearnerOutcome, LeftOut, Remedy, WithMemory
from absel_verify.analysis.values.max_loss import Gate, MaxLoss
from absel_verify.analysis.values.valuation import NO_LOSS, Loss, Valuation
from absel_verify.analysis.workers import portable
from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.core.files import PathLike
from absel_verify.core.progress import announce
from absel_verify.markov.decision import Verdict
from absel_verify.model.expressions.tree import ACTION, Expr, Var
from absel_verify.model.factored_mdp import Abstraction
from absel_verify.solvers.ceilings import (
    DEFAULT_TOLERANCE,
    informed_ceiling,
    memory_range,
    memoryless_ceiling,
)
from absel_verify.solvers.ranges import WIDE, Range

T = TypeVar("T")

# Each stage's share of the time that is left when it begins. The search over beliefs gets the rest.
_ON_VERDICTS, _ON_THE_OPTIMUM, _ON_POLICIES = 0.15, 0.5, 0.5
_ON_COMPONENTS, _ON_FRAMES, _ON_MEMORY = 0.2, 0.55, 0.85
_SECOND_EFFORT = 2.0
_WEIGHT_OF_AN_OPEN_QUESTION = 4
_FINE_TOLERANCE = 1e-8  # where the advice hangs on it


class Costs(NamedTuple):
    """All of one abstraction. `result` is judged against the limit of the advice."""

    result: AbstractionResult
    with_memory: WithMemory
    learned: LearnerOutcome | None
    remedies: tuple[Remedy, ...]
    left_out: tuple[LeftOut, ...]
    advice: Advice


class Pricing(NamedTuple):
    costs: list[Costs]
    optimum: Valuation


def price(
    assessor: Assessor,
    abstractions: Sequence[Abstraction],
    budget: Budget,
    *,
    limit: MaxLoss,
    behaviour: DataPolicy | None,
    policies: PathLike | None = None,
) -> Pricing:
    results = assessor.verdicts(abstractions, budget.part(share=_ON_VERDICTS))
    assessor.valuer.optimum(budget.part(share=_ON_THE_OPTIMUM))
    known: PriceList = {}
    pricers = [_Pricer(assessor, result, limit, known) for result in results]
    # A finer abstraction starts from the policies of the coarser ones.
    coarse_first = sorted(pricers, key=lambda p: (p.result.log10_states, len(p.result.keep)))
    for pricer, part in _portions(coarse_first, budget, _ON_POLICIES):
        pricer.without_memory(behaviour, part)
    if policies is not None:
        found = [(pricer.result, pricer.value) for pricer in pricers]
        for pricer, result in zip(
            pricers, assessor.with_policies(found, policies, budget), strict=True
        ):
            pricer.result = result
    losing = [pricer for pricer in pricers if pricer.loses]
    for pricer, part in _portions(losing, budget, _ON_COMPONENTS):
        pricer.remedies.try_components(part)
    # Frames are costly, so they go first where memory may be the answer.
    forgetful = sorted((p for p in losing if p.may_gain_by_memory), key=lambda p: p.loss.range.low)
    for pricer, part in budget.shared(forgetful, _ON_FRAMES):
        pricer.remedies.try_frames(part)
    # Those that lose most are the quickest to decide, and leave their time to the others.
    forgetful.reverse()
    weights = [1 if p.is_settled else _WEIGHT_OF_AN_OPEN_QUESTION for p in forgetful]
    for pricer, part in _portions(forgetful, budget, _ON_MEMORY, weights):
        pricer.with_memory(part, DEFAULT_TOLERANCE)
    for pricer, part in _portions([p for p in forgetful if p.is_near_the_limit], budget, 0.5):
        pricer.with_memory(part, _FINE_TOLERANCE)
    optimum = replace(assessor.valuer.optimum(budget), policy=None, exactly=None)
    return Pricing([pricer.costs() for pricer in pricers], optimum)


def _portions(
    items: Sequence[T], budget: Budget, share: float, weights: Sequence[int] = ()
) -> Iterator[tuple[T, Budget]]:
    """Each item with its part of the time, by weight or else in equal parts."""
    stage, weights = budget.part(share=share), weights or [1] * len(items)
    for done, item in enumerate(items):
        yield item, stage.part(share=weights[done] / sum(weights[done:]))


class _Pricer:
    """One abstraction. `value` and `loss` are the memoryless agent's."""

    value: Valuation
    loss: Loss
    remedies: RemedySearch

    def __init__(
        self, assessor: Assessor, result: AbstractionResult, limit: MaxLoss, known: PriceList
    ) -> None:
        self._assessor, self._valuer, self._limit, self._known = (
            assessor,
            assessor.valuer,
            limit,
            known,
        )
        self.result, self._abstraction = result, result._decision.abstraction
        self._learned: LearnerOutcome | None = None
        self._memory = Range(-math.inf, math.inf)

    @property
    def _optimum(self) -> Valuation:
        return self._valuer.optimum(Budget(0))

    @property
    def loses(self) -> bool:
        return self.loss.number != 0 or self.result.max_loss_outcome != Gate.WITHIN

    @property
    def may_gain_by_memory(self) -> bool:
        """In a Markov abstraction the history tells nothing more."""
        return self.result.markov != Verdict.PROVED or self.value.ceiling is not None

    @property
    def is_settled(self) -> bool:
        return self.advice != Advice.UNDECIDED

    @property
    def is_near_the_limit(self) -> bool:
        """Whether the range with memory has all but closed, and still holds the limit."""
        width, size = self._with_memory()[0].width, abs(self._optimum.finite or 0)
        return self.advice == Advice.UNDECIDED and width <= 10 * DEFAULT_TOLERANCE * size

    def without_memory(self, behaviour: DataPolicy | None, budget: Budget) -> None:
        announce(f"learning on {self.result.name}")
        with contextlib.suppress(TooLarge, np.linalg.LinAlgError):
            part = budget.part(share=0.4)
            self._learned = learner_of(self._assessor, self._abstraction, behaviour, part)
        self.result, self.value, self.loss = priced_by(
            self._assessor, self.result, budget.part(share=0.8), self._limit
        )
        if self.value.ceiling is not None and self.value.number is not None and self.loses:
            with contextlib.suppress(TooLarge):
                self._narrow_memoryless(budget)
        priced = Priced(self.result, self.value, self.loss)
        self._known[shown_by(self._abstraction)] = priced
        self.remedies = RemedySearch(self._assessor, priced, self._limit, self._known)

    def _narrow_memoryless(self, budget: Budget) -> None:
        valuer, abstraction = self._valuer, self._abstraction
        observed = valuer.enumerations.observed(abstraction, budget)
        if observed.is_whole:
            mdp, labels, part = observed.mdp, observed.labels, budget.part(share=0.3)
            quick = informed_ceiling(mdp, labels, valuer.criterion, part, optimal=observed.optimal)
            self._memory = Range(-math.inf, quick)
        if self.value.range.is_within(WIDE):
            return
        announce(f"searching for a policy on {self.result.name}")
        self._take(valuer.searched(abstraction, budget.part(share=0.4), effort=_SECOND_EFFORT))
        if not observed.is_whole:
            return
        floor, ceiling = self.value.range
        ceiling, policy = memoryless_ceiling(
            observed.mdp,
            observed.labels,
            valuer.criterion,
            budget.part(share=0.25),
            optimal=observed.optimal,
            floor=floor,
            ceiling=ceiling,
        )
        if policy is not None:
            self._take(valuer.searched(abstraction, budget, effort=0.1, starts=[policy]))
        self._settle(self.value.capped(ceiling), budget)

    def _take(self, found: Valuation) -> None:
        if found.earned.low > self.value.earned.low:
            self._settle(found.capped(self.value.range.high), Budget(0))

    def _settle(self, value: Valuation, budget: Budget) -> None:
        self.value, self.loss = self._valuer.priced(value, budget, self._limit)
        self.result = self.result.with_value(self.value, self.loss, self._optimum, self._limit)

    def with_memory(self, budget: Budget, tolerance: float) -> None:
        announce(f"valuing {self.result.name} with memory")
        with contextlib.suppress(TooLarge):
            observed = self._valuer.enumerations.observed(_essential(self._abstraction), budget)
            found = memory_range(
                observed.mdp,
                observed.labels,
                self._valuer.criterion,
                budget,
                optimal=observed.optimal,
                floor=self._with_memory()[0].low,
                tolerance=tolerance,
            )
            self._memory &= found if observed.is_whole else Range(found.low, math.inf)
            self._settle(self.value.capped(self._memory.high), Budget(0))

    def _with_memory(self) -> tuple[Range, Loss]:
        if self.loss is NO_LOSS or not self.may_gain_by_memory:
            return self.value.range, self.loss
        # An agent with memory can play as one without it does, or as one with frames.
        framed = [one for added, one in self.remedies.found.items() if not added.components]
        floor = max(one.earned.low for one in (self.value, *(one.value for one in framed)))
        values = self._memory & Range(floor, self._optimum.range.high)
        most = min(one.range.high for one in (self.loss, *(one.loss for one in framed)))
        losses = (self._optimum.range - values) & Range(0.0, most)
        return values, Loss(None, losses, losses)

    @property
    def advice(self) -> Advice:
        if self.result.max_loss_outcome == Gate.WITHIN:
            return Advice.KEEP
        gate = self._limit.judge(self._with_memory()[1], self._optimum)
        framed = (added for added in self.remedies.found if not added.components)
        if gate == Gate.WITHIN or any(map(self.remedies.is_enough, framed)):
            return Advice.ADD_MEMORY
        return Advice.ADD_FEATURE if gate == Gate.EXCEEDED else Advice.UNDECIDED

    def costs(self) -> Costs:
        (values, loss), advice = self._with_memory(), self.advice
        return Costs(
            result=portable(self.result),
            with_memory=WithMemory(value_range=values.ends, loss_range=loss.range.ends),
            learned=self._learned,
            remedies=_recommending(self.remedies.remedies(loss, values.high), advice),
            left_out=tuple(self.remedies.left_out()),
            advice=advice,
        )


def _essential(abstraction: Abstraction) -> Abstraction:
    """Without the earlier values that an agent with memory knows anyway."""
    shown = shown_by(abstraction)

    def is_remembered(expr: Expr) -> bool:
        if not isinstance(expr, Var) or (memory := abstraction.memory.get(expr.name)) is None:
            return False
        return memory.source is ACTION or memory.source in shown or is_remembered(memory.source)

    entries = {k: rule for k, rule in abstraction.entries.items() if not is_remembered(rule.expr)}
    return replace(abstraction, entries=entries)


def _recommending(remedies: Sequence[Remedy], advice: Advice) -> tuple[Remedy, ...]:
    """Marks the smallest remedy that is enough; of frames alone, if memory is what is needed."""

    def burden(remedy: Remedy) -> tuple[bool, float, int]:
        needs_a_sensor = advice == Advice.ADD_MEMORY and bool(remedy.components)
        return needs_a_sensor, round(remedy.log10_states, 9), len(remedy.add)

    enough = [remedy for remedy in remedies if remedy.is_enough and advice != Advice.KEEP]
    best = min(enough, key=burden, default=None)
    return tuple(replace(remedy, recommended=remedy is best) for remedy in remedies)
