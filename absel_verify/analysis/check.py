"""`check`: for each abstraction, Markov or not, why, and what it costs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from absel_verify.analysis.budget import Budget
from absel_verify.analysis.decision import Decider, Decision, Verdict
from absel_verify.analysis.defaults import DEFAULT_MEGABYTES, DEFAULT_SECONDS
from absel_verify.analysis.graph_proof import GraphProof
from absel_verify.analysis.invariant import InvariantProof
from absel_verify.analysis.local_proof import LocalProof
from absel_verify.analysis.mending import Mender
from absel_verify.analysis.network import NetworkNode, describe_network
from absel_verify.analysis.tolerance import MaxLoss
from absel_verify.analysis.witness import Witness
from absel_verify.errors import InputError, Place, near_name
from absel_verify.model.abstractions import abstraction_of, keeping
from absel_verify.model.model import Abstraction, Model, ModelSummary
from absel_verify.progress import announce
from absel_verify.results import NOT_IN_JSON, Result, listed
from absel_verify.sources import load


@dataclass(frozen=True)
class AbstractionResult:
    """The verdict on one abstraction. docs/commands.md describes each field."""

    name: str
    keep: tuple[str, ...]
    markov: Verdict
    method: str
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
    _decision: Decision | None = field(
        default=None, repr=False, compare=False, metadata=NOT_IN_JSON
    )

    def __bool__(self) -> bool:
        raise TypeError('a result is not true or false: test result.markov == "proved"')


@dataclass(frozen=True)
class CheckResult(Result):
    """`result["name"]` gives the verdict on the abstraction of that name."""

    kind: ClassVar[str] = "check"

    model: ModelSummary
    seed: int
    criterion: str
    optimal_value: float | None
    optimal_value_reason: str | None
    max_loss: MaxLoss | None
    abstractions: tuple[AbstractionResult, ...]
    network: tuple[NetworkNode, ...] = field(repr=False)
    off_policy: Any = None

    def __getitem__(self, name: str) -> AbstractionResult:
        for result in self.abstractions:
            if result.name == name:
                return result
        raise KeyError(f"{name!r}. {near_name(name, (a.name for a in self.abstractions))}")

    def __bool__(self) -> bool:
        raise TypeError('a result is not true or false: test result["name"].markov == "proved"')


def check(
    model: Any,
    keep: Any = None,
    *,
    drop: Any = None,
    abstractions: Mapping[str, Any] | Iterable[Any] | None = None,
    leave_one_out: bool = False,
    max_loss: float | str | None = None,
    verdict_only: bool = False,
    timeout: float = DEFAULT_SECONDS,
    memory: float = DEFAULT_MEGABYTES,
    seed: int = 0,
) -> CheckResult:
    """Prove or refute abstractions of `model`, which is anything that `load` takes.

    `keep` and `drop` each give one abstraction, as a list or as text such as "row,col".
    `abstractions` gives several, named or not, in any form that the model file takes. With none
    of these, the model's own are checked. `verdict_only` leaves out values and mends. What is
    undecided after `timeout` seconds or with `memory` megabytes stays unknown.

    >>> check("reversed-controls", ["position"])["position"].markov == "proved"
    True
    """
    model, tolerance = load(model), MaxLoss.parse(max_loss)
    if tolerance and verdict_only:
        raise InputError("a maximum loss needs values", "Leave out one of the two options.")
    candidates = candidates_of(model, keep, drop, abstractions, leave_one_out)
    budget, decider = Budget(timeout, memory), Decider(model, seed)
    decisions = decider.decide(candidates, budget.part(share=0.9))
    results = [
        _verdict(decider, decision, share) for decision, share in budget.shared(decisions, 0.3)
    ]
    result = CheckResult(
        model.summary,
        seed,
        model.criterion,
        None,
        "not asked for",
        tolerance,
        tuple(results),
        describe_network(decider.structure),
    )
    if verdict_only:
        return result
    mender = Mender(decider)
    results = [_explained(decider, mender, *pair) for pair in budget.shared(results, 0.15)]
    return _valued(replace(result, abstractions=tuple(results)), decider, budget.part(share=0.6))


def candidates_of(
    model: Model,
    keep: Any = None,
    drop: Any = None,
    abstractions: Mapping[str, Any] | Iterable[Any] | None = None,
    leave_one_out: bool = False,
) -> list[Abstraction]:
    specs = [] if keep is None else [keep]
    specs += [] if drop is None else [{"drop": drop}]
    if not isinstance(abstractions, Mapping):
        specs += [abstractions] if isinstance(abstractions, str) else abstractions or ()
    found = [abstraction_of(model, spec) for spec in specs]
    if isinstance(abstractions, Mapping):
        found += [replace(abstraction_of(model, v), name=k) for k, v in abstractions.items()]
    every = keeping(model.components).entries
    for name in model.components if leave_one_out else ():
        found.append(Abstraction(f"without {name}", {k: v for k, v in every.items() if k != name}))
    if not found and not model.abstractions:
        raise InputError(
            "there is no abstraction to check",
            "Use --keep a,b, --drop c or --leave-one-out, or let `suggest` find some.",
            Place(model.name),
        )
    return found or list(model.abstractions.values())


def log10_states(model: Model, abstraction: Abstraction) -> float:
    """An upper bound on the number of abstract states: each entry's values, multiplied."""

    def size(names: Iterable[str]) -> float:
        return sum(math.log10(len(model.components[name].values)) for name in sorted(names))

    total = 0.0
    for rule in abstraction.entries.values():
        values = model.ranges.of(rule.expr).values
        total += math.log10(len(values)) if values else size(v.name for v in rule.expr.reads)
    return min(total, size(abstraction.reads))


def _verdict(decider: Decider, decision: Decision, budget: Budget) -> AbstractionResult:
    abstraction, evidence = decision.abstraction, decision.evidence
    return AbstractionResult(
        abstraction.name,
        abstraction.keep,
        decision.verdict,
        decision.method,
        _reason(decision),
        decider.bisimulation(decision, budget),
        log10_states(decider.structure.original, abstraction),
        evidence if isinstance(evidence, Witness) else None,
        _decision=decision,
    )


def _reason(decision: Decision) -> str:
    match decision.evidence:
        case None:
            return (
                "no proof on the graph or on groups of components, and no witness among the "
                f"histories tried; listing the states stopped because {decision.obstacle}"
            )
        case Witness(event={"available": True}):
            return "what is kept does not fix the actions on offer"
        case Witness():
            return "two histories end in one abstract state and forecast differently"
        case GraphProof(one_step=True):
            return "every episode is one step long, so there is no history"
        case GraphProof(fresh=()):
            return (
                "nothing that is dropped can reach what is kept, the reward, the end or the offers"
            )
        case GraphProof(fresh=fresh):
            return f"all that matters and is not kept whole is fresh noise: {listed(fresh)}"
        case InvariantProof(fixed=fixed):
            return f"in every reachable state, what is kept fixes {listed(fixed)}"
        case LocalProof(regions):
            return f"each group of dropped components ({len(regions)}) passes whatever its inputs"
    states = len(decision.evidence.observed.dynamics.states)
    return f"one table forecasts after every history, over all {states:,} reachable states"


def _explained(
    decider: Decider, mender: Mender, result: AbstractionResult, budget: Budget
) -> AbstractionResult:
    if result._decision is None or result.markov != Verdict.REFUTED:
        return result
    announce(f"mending {result.name}")
    first_step_only = decider.only_first_step_differs(result._decision, budget.part(share=0.5))
    components, fewest = mender.mend(result._decision.abstraction, budget)
    return replace(result, first_step_only=first_step_only, mend=components, mend_is_fewest=fewest)


def _valued(result: CheckResult, decider: Decider, budget: Budget) -> CheckResult:
    from absel_verify.analysis.value.valuer import Valuer, loss_between

    valuer = Valuer(decider)
    optimum = valuer.optimum(budget.part(share=0.7))

    def valued(one: AbstractionResult, share: Budget) -> AbstractionResult:
        assert one._decision is not None
        announce(f"valuing {one.name}")
        value = valuer.value(one._decision, one.bisimulation, share)
        lossless = valuer.loses_nothing(one._decision.abstraction, one.bisimulation)
        loss = 0.0 if lossless else loss_between(optimum, value)
        limit = result.max_loss
        return replace(
            one,
            value=value.finite,
            value_loss=None if loss == math.inf else loss,
            value_reason=value.reason or None,
            within_max_loss=limit.admits(loss, optimum.finite) if limit else None,
        )

    results: Sequence[AbstractionResult] = result.abstractions
    return replace(
        result,
        optimal_value=optimum.finite,
        optimal_value_reason=optimum.reason or None,
        abstractions=tuple(valued(*pair) for pair in budget.shared(results)),
    )
