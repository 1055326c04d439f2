"""What a command asks about abstractions, and what is known of one so far."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from functools import cached_property
from typing import TYPE_CHECKING

from absel_verify.analysis.values.gate import Advice, Gate, MaxLoss, advise
from absel_verify.analysis.values.value import NO_LOSS, NOT_ASKED_FOR, Loss, Value, ValueStatus
from absel_verify.markov.decision import Decision, Verdict
from absel_verify.model.expressions.tree import Expr
from absel_verify.model.factored_mdp import Abstraction
from absel_verify.solvers.ranges import UNKNOWN, Range

if TYPE_CHECKING:
    from absel_verify.analysis.cost.learner import DataPolicy
    from absel_verify.analysis.cost.results import Addition, LearnerOutcome
    from absel_verify.model.policy import Policy


class Asked(Flag):
    """The parts of a question. Each stage serves some of them."""

    VALUE = auto()  # what a good memoryless policy earns
    CEILING = auto()  # a quick bound on the best one
    ESTIMATE = auto()  # figures from simulation, where there is no value
    POLICY = auto()  # a table, even where nothing is lost
    GATE = auto()  # whether the memoryless loss is within the limit
    ADVICE = auto()  # what would bring it there
    TABLE = auto()  # what the user's own table earns


@dataclass(frozen=True)
class Question:
    """If it `is_aside`, the user came for the verdicts, and values get little effort."""

    asked: Asked
    limit: MaxLoss | None = None
    behaviour: DataPolicy | None = None
    table: Policy | None = None
    is_aside: bool = False

    def is_settled(self, finding: Finding) -> bool:
        """Whether more work on the value could not change the answer."""
        if self.asked & (Asked.GATE | Asked.TABLE) and finding.gate(self.limit) == Gate.NOT_SHOWN:
            return False
        if Asked.ADVICE in self.asked:
            return finding.advice(self.limit) != Advice.UNDECIDED
        if Asked.GATE in self.asked:
            return True
        return finding.value.status != ValueStatus.NOT_COMPUTED or bool(finding.value.estimate)


@dataclass(eq=False)
class Finding:
    """`value` and `loss` are the memoryless agent's. `memory` holds what the best agent with
    memory earns. If it `is_lossless`, that is known without any number."""

    decision: Decision
    log10_states: float = 0.0
    bisimulation: bool | None = None
    is_lossless: bool = False
    optimum: Value = NOT_ASKED_FOR
    value: Value = NOT_ASKED_FOR
    loss: Loss = field(default=Loss.within(UNKNOWN))
    memory: Range = UNKNOWN
    learned: LearnerOutcome | None = None
    remedies: dict[Addition, Finding] = field(default_factory=dict)
    left_out: list[Addition] = field(default_factory=list)

    @property
    def abstraction(self) -> Abstraction:
        return self.decision.abstraction

    @property
    def name(self) -> str:
        return self.abstraction.name

    @property
    def markov(self) -> Verdict:
        return self.decision.verdict

    @cached_property
    def shown(self) -> frozenset[Expr]:
        return shown_by(self.abstraction)

    def take(self, value: Value, optimum: Value | None = None) -> None:
        """`value` replaces what was known."""
        self.optimum = optimum or self.optimum
        if self.is_lossless:
            self.value = replace(self.optimum, policy=value.policy, estimate=value.estimate)
            self.loss = NO_LOSS
        else:
            self.value = value.capped(self.optimum.range.high)
            self.loss = Loss.between(self.optimum, self.value)

    def offer(self, earned: Value) -> None:
        """What some memoryless policy earns, or why none was found. The better one is kept."""
        if earned.merit > self.value.merit:
            self.take(replace(earned, ceiling=math.inf).capped(self.value.range.high))

    def cap_every_agent(self, bounds: Range) -> None:
        """`bounds` hold the best agent with memory, which no memoryless one beats."""
        self.memory &= bounds
        self.take(self.value.capped(bounds.high))

    def gate(self, limit: MaxLoss | None) -> Gate | None:
        return limit.judge(self.loss, self.optimum) if limit else None

    @property
    def may_gain_by_memory(self) -> bool:
        """In a Markov abstraction the history tells nothing more."""
        is_best = self.markov == Verdict.PROVED and self.value.ceiling is None
        return not (self.is_lossless or is_best)

    def with_memory(self) -> tuple[Range, Loss]:
        """An agent with memory can play as one without it does, or as one with frames."""
        if not self.may_gain_by_memory:
            return self.value.range, self.loss
        floor = max(one.value.earned.low for one in self._imitated)
        values = self.memory & Range(floor, self.optimum.range.high)
        most = min(one.loss.range.high for one in self._imitated)
        return values, Loss.within((self.optimum.range - values) & Range(0.0, most))

    @property
    def _imitated(self) -> list[Finding]:
        return [self, *(one for added, one in self.remedies.items() if not added.components)]

    def advice(self, limit: MaxLoss | None) -> Advice:
        if limit is None:
            return Advice.UNDECIDED
        gates = [limit.judge(one.loss, one.optimum) for one in self._imitated]
        with_memory = limit.judge(self.with_memory()[1], self.optimum)
        return advise(gates[0], Gate.WITHIN if Gate.WITHIN in gates else with_memory)


def shown_by(abstraction: Abstraction) -> frozenset[Expr]:
    return frozenset(rule.expr for rule in abstraction.entries.values() if rule.expr.reads)
