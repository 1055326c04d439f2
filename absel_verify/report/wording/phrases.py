"""Numbers, models and losses in words, the same way in every view."""

from __future__ import annotations

from absel_verify.core.results import magnitude
from absel_verify.model.factored_mdp import ModelSummary
from absel_verify.report.page import Block, Paragraph

CRITERIA = {
    "horizon": "return over the horizon",
    "discounted": "discounted return",
    "total": "total reward",
    "average": "average reward per step",
}


def number(amount: float | None) -> str:
    return "–" if amount is None else f"{amount:.6g}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def size(log10_states: float) -> str:
    if log10_states < 7:
        return f"{round(10**log10_states):,}"
    return magnitude(log10_states)


def loss(amount: float | None, optimum: float | None, at_most: bool = False) -> str:
    if not amount:
        return number(amount)
    share = (
        f" ({100 * amount / abs(optimum):,.{0 if amount > abs(optimum) else 1}f}%)"
        if optimum
        else ""
    )
    return f"{'≤ ' if at_most else ''}{number(amount)}{share}"


def model_paragraphs(model: ModelSummary, optimum: str = "") -> list[Block]:
    """What the model is, a sentence on its `optimum`, and what was rounded or estimated."""
    sizes = f"{count(model.components, 'component')}, {count(model.actions, 'action')}"
    lines = [f"{sizes}, {model.states} states. {optimum}".rstrip(), *model.notes]
    if model.estimated:
        lines.append(
            f"This model is estimated ({model.estimated}). "
            "Results hold for the estimate, not necessarily for the system behind it."
        )
    return list(map(Paragraph, lines))
