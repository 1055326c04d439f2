"""Bounds on values, and the advice, as theorems in a Coq file. proofs/Returns.v defines them."""

from __future__ import annotations

from absel_verify.certificates import memory
from absel_verify.certificates.coq.bounds import MAX_NUMBERS_IN_COQ, TASK, BoundWriter
from absel_verify.certificates.coq.file import fraction_term
from absel_verify.certificates.coq.memory import MemoryWriter
from absel_verify.certificates.coq.rules import RuleWriter
from absel_verify.certificates.coq.tables import TableWriter
from absel_verify.certificates.format import (
    BoundRecord,
    PolicyRecord,
    ValuesRecord,
)
from absel_verify.certificates.values import (
    Goal,
    LossLimit,
    lost_share,
)
from absel_verify.core.errors import TooLarge
from absel_verify.model.factored_mdp import Abstraction, Model

_GRID = 10**6


def prove_values(
    writer: RuleWriter | TableWriter,
    model: Model,
    abstraction: Abstraction,
    values: ValuesRecord,
    goal: Goal | None = None,
) -> None:
    """Each bound, and then what they show of `goal`. It may raise `TooLarge` at any point."""
    if values.ceiling and memory.numbers_in(values.ceiling) > MAX_NUMBERS_IN_COQ:
        raise TooLarge(f"its ceiling has over {MAX_NUMBERS_IN_COQ:,} numbers")
    file, view, bounds = writer.file, writer.view_term, BoundWriter(writer, model, abstraction)
    high = bounds.optimum(values.optimum)
    advice, limit = goal or (None, None)
    if values.policy:
        low = bounds.memoryless(values.policy)
        most = _limit(limit) if limit and advice == "keep" else _met(values.policy, values.optimum)
        file.say("So the abstraction loses no more than this, even without memory.")
        by = f"keep_sound {TASK} _ policy {low} {high} {most} earnings ceiling"
        file.prove("loss", f"loses_at_most {TASK} {view} {most}", by)
    hidden = values.controller.earns if values.controller else values.ceiling
    if hidden is None:
        return
    with_memory = MemoryWriter(bounds, hidden.components)
    if values.controller:
        low = with_memory.controller(values.controller)
        if limit and advice == "add_memory":
            file.say("So memory brings the loss within the limit.")
            by = f"add_memory_sound {TASK} _ _ {low} {high} {_limit(limit)} memory_floor ceiling"
            file.prove("advice", f"with_memory_loses_at_most {TASK} {view} {_limit(limit)}", by)
    best = bounds.best(values.best) if values.best else None
    if values.ceiling:
        most = with_memory.ceiling(values.ceiling)
        if best and limit and advice == "add_feature":
            file.say("So no memory brings the loss within the limit.")
            by = f"add_feature_sound {TASK} _ _ {best} {high} {most} {_limit(limit)}"
            claim = f"with_memory_loses_more_than {TASK} {view} {_limit(limit)}"
            file.prove("advice", claim, f"{by} best_earnings ceiling memory_ceiling")


def _limit(limit: LossLimit) -> str:
    return f"({'Share' if limit.is_share else 'Amount'} ({fraction_term(limit.amount)}))"


def _met(policy: PolicyRecord, optimum: BoundRecord) -> str:
    """A short limit that the bounds meet."""
    low, high = policy.earns.bound, optimum.bound
    share = lost_share(low, high)
    kind, loss = ("Amount", high - low) if share is None else ("Share", share)
    return f"({kind} (frac {(loss * _GRID).ceil()} {_GRID}))"
