"""The advice of `cost` in sentences, and its ranges in words."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

from absel_verify.analysis.cost.results import AbstractionCost, Addition, CostResult, LearnerOutcome
from absel_verify.analysis.values.value import ValueStatus
from absel_verify.core.results import listed

Ends = Sequence[float | None]

# A range that is this narrow for its size is shown as one figure.
_ONE_FIGURE = 1e-7
_UNBOUNDED = {
    "unbounded_above": "collects reward for ever",
    "unbounded_below": "pays costs for ever",
}
_NEEDS = {
    "keep": ("is enough", "are enough"),
    "add_memory": ("needs memory", "need memory"),
    "add_feature": ("needs another feature", "need another feature"),
    "undecided": ("is undecided", "are undecided"),
}


def _rounded(number: float, digits: int, rounding: str) -> str:
    # Through 12 digits, so that the last bit of a float does not move the figure shown.
    shown = float(Context(digits, rounding).plus(Decimal(f"{number:.12g}")))
    return f"{shown + 0.0:,.{max(digits, 6)}g}"


def span(ends: Ends | None, digits: int = 5, unit: str = "", size: float = 0.0) -> str:
    """Ends are rounded outward. Next to `size`, a width may be too small to show."""
    low, high = ends or (None, None)
    if low is None:
        return "–" if high is None else f"≤ {_rounded(high, digits, ROUND_CEILING)}{unit}"
    if high is None:
        return f"≥ {_rounded(low, digits, ROUND_FLOOR)}{unit}"
    if high - low <= _ONE_FIGURE * max(abs(low), abs(high), size):
        return "0" if low <= 0 <= high else _rounded(low, digits, ROUND_HALF_EVEN) + unit
    return f"{_rounded(low, digits, ROUND_FLOOR)} to {_rounded(high, digits, ROUND_CEILING)}{unit}"


def loss_span(result: CostResult, ends: Ends | None) -> str:
    """In the units of the limit: as a share of the optimum, or as an amount."""
    size = abs(result.optimal_value or 0)
    if not (ends and size and result.advice_limit.percent):
        return span(ends, size=size * 1e-3)
    return span([None if end is None else 100 * end / size for end in ends], 3, "%", 0.1)


def remedy_name(remedy: Addition) -> str:
    added = [listed(remedy.components, 4)] * bool(remedy.components)
    return ", ".join(added + [f"{remedy.frames} frames"] * (remedy.frames > 1))


def _instruction(remedy: Addition) -> str:
    steps = [f"keep {_joined(remedy.components)} as well"] * bool(remedy.components)
    return " and ".join(steps + [f"stack {remedy.frames} frames"] * (remedy.frames > 1))


def _joined(names: Sequence[str]) -> str:
    if 1 < len(names) <= 4:
        return f"{', '.join(names[:-1])} and {names[-1]}"
    return listed(names, 4)


def advice_sentence(result: CostResult, one: AbstractionCost) -> str:
    limit = result.advice_limit
    remedy = next((one for one in one.remedies if one.recommended), None)
    if one.advice == "undecided" and result.doubt and one.loss_range[1] is not None:
        loss = loss_span(result, one.loss_range)
        return f"Its loss in this model is {loss}. That decides nothing, as {result.doubt}."
    match one.advice:
        case "keep":
            loss = loss_span(result, [0, one.loss_range[1]]).removeprefix("0 to ")
            if loss == "0":
                return "Keep it as it is: it loses nothing beyond rounding, even without memory."
            return f"Keep it as it is: without memory it loses at most {loss}, within {limit}."
        case "add_memory":
            opening = f"Memory brings the loss within {limit}"
            if remedy and not remedy.components:
                return f"{opening}: {_instruction(remedy)}."
            other = f", or else {_instruction(remedy)}" if remedy else ""
            return (
                f"{opening}: give the agent its whole history, as a recurrent network has{other}."
            )
        case "add_feature":
            opening = f"No memory can bring the loss under {limit}"
            return f"{opening}: {_instruction(remedy) if remedy else 'the agent has to see more'}."
    if one.value is None and one.with_memory.loss_range[1] is None:
        opening = f"The loss could not be held against {limit}"
    else:
        opening = f"Whether memory can bring the loss within {limit} is undecided"
    return f"{opening}; to be sure, {_instruction(remedy)}." if remedy else f"{opening}."


def headline(result: CostResult) -> str:
    abstractions = result.abstractions
    if len(abstractions) == 1:
        return advice_sentence(result, abstractions[0]) + _learner_warning(result, abstractions[0])
    clauses = [
        f"{_joined(names)} {verbs[len(names) > 1]}"
        for advice, verbs in _NEEDS.items()
        if (names := [one.name for one in abstractions if one.advice == advice])
    ]
    return f"To lose at most {result.advice_limit}: {'; '.join(clauses)}."


def _learner_warning(result: CostResult, one: AbstractionCost) -> str:
    """Where a good policy exists, and a naive learner does not find it."""
    learned, optimum = one.learned, result.optimal_value
    if one.advice != "keep" or learned is None or optimum is None:
        return ""
    opening = " But a learner that takes it for Markov"
    if learned.earns_status == ValueStatus.UNBOUNDED_BELOW:
        return f"{opening} pays costs for ever."
    if (learned.loss_range[0] or 0) > optimum - result.advice_limit.least_value(optimum):
        return f"{opening} loses {loss_span(result, learned.loss_range)}."
    return ""


def learner_sentence(result: CostResult, learned: LearnerOutcome) -> str:
    def outcome(value: float | None, status: ValueStatus) -> str:
        if value is not None:
            return f"earns {span([value] * 2)}"
        return _UNBOUNDED.get(status, "earns an amount that is not known")

    data = result.behaviour or "uniform play"
    if result.epsilon:
        data += f" with ε = {result.epsilon:g}"
    sentence = (
        f"A learner that takes it for Markov, given endless data from {data}, believes that it "
        f"{outcome(learned.believes, learned.believes_status)}. "
        f"In truth it {outcome(learned.earns, learned.earns_status)}."
    )
    if learned.sees_available_actions:
        sentence += " Unlike the other agents, it is shown which actions are available."
    return sentence
