"""All that is found out about one abstraction: its verdict, a refinement, and its value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from absel_verify.analysis.values.max_loss import Gate, MaxLoss
from absel_verify.analysis.values.valuation import NO_LOSS, Loss, Valuation, ValueStatus
from absel_verify.core.budget import Budget
from absel_verify.core.files import PathLike
from absel_verify.core.progress import announce
from absel_verify.core.results import NOT_IN_JSON
from absel_verify.markov.decision import Decision, Method, Verdict
from absel_verify.markov.procedure import Decider
from absel_verify.markov.quotient.cluster_split import ClusterSplit, cluster_split
from absel_verify.markov.refinement import Refiner
from absel_verify.markov.witness import Witness
from absel_verify.model.factored_mdp import Abstraction, Model
from absel_verify.model.graph.state_count import log10_states
from absel_verify.solvers.ranges import Ends

if TYPE_CHECKING:
    from absel_verify.analysis.values.abstraction_value import Valuer
    from absel_verify.analysis.values.estimates import ValueEstimate


@dataclass(frozen=True)
class AbstractionResult:
    """The verdict on one abstraction. docs/commands.md and docs/values.md describe each field."""

    name: str
    keep: tuple[str, ...]
    markov: Verdict
    method: Method
    reason: str
    bisimulation: bool | None
    log10_states: float
    witness: Witness | None
    first_step_only: bool = False
    mend: tuple[str, ...] | None = None
    mend_is_fewest: bool | None = None
    value: float | None = None
    value_loss: float | None = None
    value_reason: str | None = None
    within_max_loss: bool | None = None
    certificate: str | None = None
    value_status: ValueStatus = ValueStatus.NOT_ASKED_FOR
    value_range: Ends = (None, None)
    loss_range: Ends = (None, None)
    max_loss_outcome: Gate | None = None
    policy: str | None = None
    estimate: ValueEstimate | None = None
    mend_frames: int | None = None
    mend_memory: tuple[str, ...] | None = None
    split: ClusterSplit | None = None
    _decision: Decision = field(kw_only=True, repr=False, compare=False, metadata=NOT_IN_JSON)

    def __bool__(self) -> bool:
        raise TypeError('a result is not true or false: test result.markov == "proved"')

    def with_value(
        self, value: Valuation, loss: Loss, optimum: Valuation, limit: MaxLoss | None
    ) -> AbstractionResult:
        return replace(
            self,
            value=value.finite,
            value_loss=loss.finite,
            value_reason=value.reason,
            within_max_loss=limit.admits(loss, optimum) if limit else None,
            value_status=value.status,
            value_range=value.range.ends,
            loss_range=loss.range.ends,
            max_loss_outcome=limit.judge(loss, optimum) if limit else None,
        )


class Assessor:
    """Each method adds to a result. All abstractions of the model share their work."""

    def __init__(self, model: Model, seed: int) -> None:
        self.model, self.decider = model, Decider(model, seed)
        self._refiner = Refiner(self.decider)

    @cached_property
    def valuer(self) -> Valuer:
        # Verdicts alone do not wait for SciPy.
        from absel_verify.analysis.values.abstraction_value import Valuer

        return Valuer(self.decider)

    def verdicts(
        self, abstractions: Sequence[Abstraction], budget: Budget, *, quick: bool = False
    ) -> list[AbstractionResult]:
        decisions = self.decider.decide(abstractions, budget.part(share=0.9), quick=quick)
        return [self._verdict(*pair) for pair in budget.shared(decisions, 0.3)]

    def _verdict(self, decision: Decision, budget: Budget) -> AbstractionResult:
        abstraction, evidence = decision.abstraction, decision.evidence
        return AbstractionResult(
            name=abstraction.name,
            keep=abstraction.keep,
            markov=decision.verdict,
            method=decision.method,
            reason=decision.reason,
            bisimulation=self.decider.bisimulation(decision, budget),
            log10_states=log10_states(self.model, abstraction),
            witness=evidence if isinstance(evidence, Witness) else None,
            _decision=decision,
        )

    def explained(
        self, result: AbstractionResult, budget: Budget, *, work_on_frames: float = math.inf
    ) -> AbstractionResult:
        """A refuted result with what would make it Markov."""
        if result.markov != Verdict.REFUTED:
            return result
        announce(f"refining {result.name}")
        decision, refiner = result._decision, self._refiner
        split = cluster_split(self.decider, decision, budget.part(share=0.4))
        first_only = self.decider.only_first_step_differs(decision, budget.part(share=0.4))
        components, fewest = refiner.by_components(decision.abstraction, budget.part(share=0.7))
        allowance = budget.part(work=work_on_frames)
        stacked = refiner.by_frames(decision.abstraction, allowance) if work_on_frames else None
        frames, memory = stacked or (None, None)
        return replace(
            result,
            first_step_only=first_only,
            mend=components,
            mend_is_fewest=fewest,
            mend_frames=frames,
            mend_memory=memory,
            split=split,
        )

    def priced(
        self,
        results: Sequence[AbstractionResult],
        budget: Budget,
        limit: MaxLoss | None = None,
        *,
        ceilings: bool = True,
    ) -> list[tuple[AbstractionResult, Valuation]]:
        """Each result with its value. The coarse ones go first, for the finer to start from."""
        order = sorted(
            range(len(results)), key=lambda k: (results[k].log10_states, len(results[k].keep))
        )
        found = {
            k: self._priced(results[k], part, limit, ceilings) for k, part in budget.shared(order)
        }
        return [found[k] for k in range(len(results))]

    def _priced(
        self, result: AbstractionResult, budget: Budget, limit: MaxLoss | None, ceilings: bool
    ) -> tuple[AbstractionResult, Valuation]:
        announce(f"valuing {result.name}")
        valuer, abstraction = self.valuer, result._decision.abstraction
        value, loss = (
            valuer.value(result._decision, result.bisimulation, budget.part(share=0.8)),
            NO_LOSS,
        )
        if not valuer.loses_nothing(abstraction, result.bisimulation):
            if ceilings:
                value = valuer.with_ceiling(value, abstraction, budget.part(share=0.5))
            value, loss = valuer.priced(value, budget, limit)
        return result.with_value(value, loss, valuer.optimum(budget), limit), value

    def with_policies(
        self,
        priced: Sequence[tuple[AbstractionResult, Valuation]],
        folder: PathLike,
        budget: Budget,
    ) -> list[AbstractionResult]:
        """Writes the policy behind each value."""
        from absel_verify.analysis.values.policy_files import write_policies

        decisions = [(result._decision, value) for result, value in priced]
        found = [(d.abstraction, self.valuer.policy(d, value, budget)) for d, value in decisions]
        paths = write_policies(self.model, found, folder)
        return [replace(one, policy=path) for (one, _), path in zip(priced, paths, strict=True)]
