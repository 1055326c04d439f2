"""Values and losses with their ranges, and what the gate makes of them."""

from __future__ import annotations

from collections.abc import Sequence

from absel_verify.core.results import Document
from absel_verify.report.page import Block, Paragraph
from absel_verify.report.wording import phrases

# Ends this near, as a share of their size, print alike.
_ONE_FIGURE = 1e-6
_STORED_STATUSES = {
    "unbounded above": "unbounded_above",
    "unbounded below": "unbounded_below",
    "no policy": "no_policy",
    "not computed": "not_computed",
    "not asked": "not_asked_for",
}


def status_of(result: Document) -> str:
    """Results of version 0.1 have no `value_status`, and say it only in their reason."""
    if status := result.get("value_status"):
        return str(status)
    reason = result["value_reason"] or ""
    stored = (status for words, status in _STORED_STATUSES.items() if reason.startswith(words))
    return next(stored, "computed")


def _is_one_figure(low: float | None, high: float | None) -> bool:
    return low is not None and high is not None and high - low <= _ONE_FIGURE * abs(high)


def loss_ends(result: Document) -> tuple[float | None, float | None]:
    if "loss_range" in result:
        low, high = result["loss_range"]
        return low, high
    loss = result["value_loss"]
    return loss if result.get("markov", "proved") == "proved" else 0, loss


def is_bound(result: Document) -> bool:
    """Whether the loss is known only to lie in a range."""
    low, high = loss_ends(result)
    return (bool(low) or high is not None) and not _is_one_figure(low, high)


def loss_text(document: Document, result: Document) -> str:
    (low, high), optimum = loss_ends(result), document["optimal_value"]
    if result["value_loss"] is None and status_of(result) == "unbounded_below":
        return "unbounded"
    if high is None:
        return f"≥ {phrases.loss(low, optimum)}" if low else phrases.number(None)
    if not is_bound(result):
        return phrases.loss(result["value_loss"] or high, optimum)
    if not result["value_loss"]:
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


def random_play_distance(document: Document) -> float | None:
    """How far the optimum is above random play, if it is itself negative or near zero."""
    optimum, random = document["optimal_value"], document.get("random_play_value")
    if optimum is None or random is None or random >= optimum:
        return None
    return optimum - random if optimum <= 0 or optimum < -random else None


def share_of_distance(result: Document, distance: float) -> str:
    if (high := loss_ends(result)[1]) is None:
        return phrases.number(None)
    if not result["value_loss"]:
        return "0%"
    return f"{'≤ ' * is_bound(result)}{100 * high / distance:,.3g}%"


def gate_text(document: Document, result: Document) -> str:
    """What the result shows about `max_loss`."""
    limit = phrases.max_loss(document["max_loss"])
    if result["within_max_loss"]:
        return f"shown to lose at most {limit}"
    if result.get("max_loss_outcome") == "exceeded":
        return f"shown to lose more than {limit}"
    return f"not shown to lose at most {limit}"


def range_blocks(document: Document, results: Sequence[Document]) -> list[Block]:
    """What a reader needs in order to read the losses."""
    lines = []
    low, high = document.get("optimal_range") or (None, None)
    if (low, high) != (None, None) and not _is_one_figure(low, high):
        ends = [f"at least {low:.9g}"] if low is not None else []
        ends += [f"at most {high:.9g}"] if high is not None else []
        lines.append(f"The optimum is shown to be {' and '.join(ends)}.")
    if any(is_bound(one) and one.get("markov", "proved") != "proved" for one in results):
        lines.append(
            "Where the loss is a range or has ≤, its high end is what the best policy found loses "
            "in the true model. No memoryless policy on the abstraction loses less than "
            "its low end."
        )
    if random_play_distance(document):
        lines.append(
            f"Random play earns {phrases.number(document['random_play_value'])}. The optimum is "
            "negative or near zero, so the loss is also given as a share of the way down to that."
        )
    return list(map(Paragraph, lines))
