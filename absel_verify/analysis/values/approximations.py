"""What is left to say of a model that is too large for values: a ceiling, and estimates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from absel_verify.analysis.assessment import AbstractionResult
from absel_verify.analysis.values.valuation import Valuation, ValueStatus
from absel_verify.core.budget import Budget
from absel_verify.core.defaults import DEFAULT_SECONDS
from absel_verify.model.graph.graph import DependencyGraph

if TYPE_CHECKING:
    from absel_verify.analysis.values.estimates import OptimalEstimate

# Approximating takes far longer than a verdict. With more components × actions than this, it is
# done only if a longer timeout than the default asks for it.
_APPROXIMATED_UNASKED = 8_000
_LEAST_SECONDS = 5.0  # loading the compiled code takes about as long
_BITS_BEYOND_RANGES = 32


class Approximated(NamedTuple):
    results: list[AbstractionResult]
    optimum: Valuation
    estimate: OptimalEstimate | None = None


def before_estimates(structure: DependencyGraph, budget: Budget, timeout: float) -> Budget:
    """The budget of the exact methods. On a vast model, a long timeout keeps time for estimates."""
    if timeout <= DEFAULT_SECONDS or structure.bits(structure.core) <= _BITS_BEYOND_RANGES:
        return budget
    return budget.part(share=max(DEFAULT_SECONDS / timeout, 0.5))


def approximated(
    structure: DependencyGraph,
    results: Sequence[AbstractionResult],
    optimum: Valuation,
    budget: Budget,
    *,
    seed: int,
    timeout: float,
) -> Approximated:
    model, found = structure.original, list(results)
    missing = [k for k, one in enumerate(found) if one.value_status == ValueStatus.NOT_COMPUTED]
    is_huge = len(model.components) * len(model.actions) > _APPROXIMATED_UNASKED
    if (
        not missing
        or budget.seconds_left < _LEAST_SECONDS
        or (is_huge and timeout <= DEFAULT_SECONDS)
    ):
        return Approximated(found, optimum)
    from absel_verify.analysis.values.estimates import estimate_values
    from absel_verify.solvers.factored.linear_ceiling import linear_ceiling

    if optimum.range.ends[1] is None and optimum.status == ValueStatus.NOT_COMPUTED:
        optimum = optimum.capped(linear_ceiling(structure, budget.part(share=0.25)))
    best, estimates = estimate_values(
        model,
        [found[k]._decision.abstraction for k in missing],
        budget.part(share=0.9),
        seed=seed,
        effort=timeout / DEFAULT_SECONDS,
    )
    for k, estimate in zip(missing, estimates, strict=True):
        low, high = found[k].value_range
        bounds = low, optimum.range.ends[1] if high is None else high
        found[k] = replace(found[k], estimate=estimate, value_range=bounds)
    return Approximated(found, optimum, best)
