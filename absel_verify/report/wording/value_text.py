"""Values and losses with their ranges, and what the gate makes of them."""

from __future__ import annotations

from collections.abc import Sequence

from absel_verify.analysis.results import AbstractionResult, EvaluateResult, StudyResult, Valued
from absel_verify.analysis.values.gate import Gate
from absel_verify.analysis.values.value import ValueStatus
from absel_verify.report.page import Block, Paragraph
from absel_verify.report.wording import phrases

# Ends this near, as a share of their size, print alike.
_ONE_FIGURE = 1e-6

Figures = Valued | EvaluateResult


def optimum_blocks(result: StudyResult) -> list[Block]:
    """The model with its optimum, and what kept it from passing or cut the run short."""
    best = result.optimal_value_reason or phrases.number(result.optimal_value)
    blocks = phrases.model_paragraphs(
        result.model, f"Best {phrases.CRITERIA[result.criterion]}: {best}."
    )
    if result.stopped_by == "timeout":
        blocks.append(Paragraph("The deadline cut this run short, so another run may differ."))
    return blocks


def next_step_if_open(result: StudyResult) -> str:
    """What would let the search go further."""
    if result.model.estimated and result.doubt:
        return "check an exact model, or give `cost` a log or a trained agent"
    option = result.stopped_by if result.stopped_by in ("timeout", "memory") else "effort"
    return "change the model's rewards or criterion" if result.doubt else f"raise --{option}"


def _is_one_figure(low: float | None, high: float | None) -> bool:
    return low is not None and high is not None and high - low <= _ONE_FIGURE * abs(high)


def is_bound(one: Figures) -> bool:
    """Whether the loss is known only to lie in a range."""
    low, high = one.loss_range
    return (bool(low) or high is not None) and not _is_one_figure(low, high)


def loss_text(result: StudyResult, one: Figures) -> str:
    (low, high), optimum = one.loss_range, result.optimal_value
    if one.value_loss is None and one.value_status == ValueStatus.UNBOUNDED_BELOW:
        return "unbounded"
    if high is None:
        return f"≥ {phrases.loss(low, optimum)}" if low else phrases.number(None)
    if not is_bound(one):
        return phrases.loss(one.value_loss or high, optimum)
    if not one.value_loss:
        return f"≤ {high:.2g}"
    if not low or low < _ONE_FIGURE * high:
        return phrases.loss(high, optimum, at_most=True)
    return _span(low, high, optimum)


def _span(low: float, high: float, optimum: float | None) -> str:
    digits = next(n for n in range(3, 9) if f"{low:.{n}g}" != f"{high:.{n}g}")
    first, last = (phrases.number(float(f"{end:.{digits}g}")) for end in (low, high))
    if not optimum:
        return f"{first} to {last}"
    shares = (f"{100 * end / abs(optimum):,.{int(high <= abs(optimum))}f}" for end in (low, high))
    return f"{first} to {last} ({'–'.join(dict.fromkeys(shares))}%)"


def random_play_distance(result: StudyResult) -> float | None:
    """How far the optimum is above random play, if it is itself negative or near zero."""
    optimum, random = result.optimal_value, result.random_play_value
    if optimum is None or random is None or random >= optimum:
        return None
    return optimum - random if optimum <= 0 or optimum < -random else None


def share_of_distance(one: Figures, distance: float) -> str:
    if (high := one.loss_range[1]) is None:
        return phrases.number(None)
    if not one.value_loss:
        return "0%"
    return f"{'≤ ' * is_bound(one)}{100 * high / distance:,.3g}%"


def gate_text(result: StudyResult, one: Figures) -> str:
    """What the figures show about `max_loss`."""
    if one.max_loss_outcome == Gate.WITHIN:
        return f"shown to lose at most {result.max_loss}"
    if one.max_loss_outcome == Gate.EXCEEDED:
        return f"shown to lose more than {result.max_loss}"
    return f"not shown to lose at most {result.max_loss}" + f", as {result.doubt}" * bool(
        result.doubt
    )


def range_blocks(result: StudyResult, abstractions: Sequence[AbstractionResult]) -> list[Block]:
    """What a reader needs in order to read the losses."""
    lines = []
    low, high = result.optimal_range
    if (low, high) != (None, None) and not _is_one_figure(low, high):
        ends = [f"at least {low:.9g}"] if low is not None else []
        ends += [f"at most {high:.9g}"] if high is not None else []
        lines.append(f"The optimum is shown to be {' and '.join(ends)}.")
    if any(is_bound(one) and one.markov != "proved" for one in abstractions):
        lines.append(
            "Where the loss is a range or has ≤, its high end is what the best policy found loses "
            "in the true model. No memoryless policy on the abstraction loses less than "
            "its low end."
        )
    if random_play_distance(result):
        lines.append(
            f"Random play earns {phrases.number(result.random_play_value)}. The optimum is "
            "negative or near zero, so the loss is also given as a share of the way down to that."
        )
    return list(map(Paragraph, lines))
