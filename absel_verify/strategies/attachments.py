"""Strategies for what goes with a model. Each gives plain data, as a user would write it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from fractions import Fraction

from hypothesis import assume
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.tree import ACTION, Const, now
from absel_verify.model.factored_mdp import Model
from absel_verify.model.spec.writer import expression_text
from absel_verify.strategies.rules import Description, Picker

KINDS = ("subset", "expression", "context")


def abstractions(model: Model, *, kinds: Sequence[str] = KINDS) -> st.SearchStrategy[list[object]]:
    """Abstractions of a model, as `check` takes them.

    Args:
        model: The model.
        kinds: Some of "subset" (a list of components), "expression" (a list with an expression)
            and "context" (a context-specific list).

    Returns:
        A strategy. It shrinks to the first of `kinds`, and to keeping less.

    Raises:
        hypothesis.errors.InvalidArgument: If `kinds` is empty or holds another word.

    Example:
        >>> from hypothesis import given, settings
        >>> from absel_verify import load
        >>> @settings(max_examples=5, deadline=None, database=None)
        ... @given(abstractions(load("inventory"), kinds=["subset"]))
        ... def test(keep):
        ...     assert set(keep) <= {"stock", "season", "weekday"}
        >>> test()
    """
    if not kinds or not set(kinds) <= set(KINDS):
        raise InvalidArgument(f"kinds={kinds!r} has to hold some of {KINDS}")

    @st.composite
    def drawn(draw: st.DrawFn) -> list[object]:
        pick, names = Picker(draw), list(model.components)
        kind, kept = pick.one(kinds), pick.some(names)
        if kind == "subset":
            return list(kept)
        condition = _condition(pick, model)
        if kind == "context":
            return [{"when": condition, "keep": pick.some(names)}, {"when": True, "keep": kept}]
        if pick.rarely(2):
            condition = f"({condition}) ^ ({_condition(pick, model)})"
        return [*kept, condition]

    return drawn()


def policies(
    model: Model, keep: Sequence[str], *, deterministic: bool = False
) -> st.SearchStrategy[list[Description]]:
    """The rows of a policy table, as `evaluate` takes them.

    A policy plays only actions that are available in all the states that look alike to it.

    Args:
        model: The model.
        keep: The components that the policy sees.
        deterministic: Whether it always plays one action in a state.

    Returns:
        A strategy that shrinks to the first action.

    Raises:
        hypothesis.errors.InvalidArgument: If `keep` names no component.

    Example:
        >>> from hypothesis import given, settings
        >>> from absel_verify import load
        >>> @settings(max_examples=5, deadline=None, database=None)
        ... @given(policies(load("inventory"), ["season"], deterministic=True))
        ... def test(rows):
        ...     assert len(rows) == 2
        >>> test()
    """
    if unknown := [name for name in keep if name not in model.components]:
        raise InvalidArgument(f"keep={keep!r} names {unknown[0]!r}, which is no component")

    @st.composite
    def drawn(draw: st.DrawFn) -> list[Description]:
        pick, rows = Picker(draw), []
        mixes = not deterministic and pick.rarely(3)
        for view in itertools.product(*(model.components[name].values for name in keep)):
            seen = dict(zip(keep, view, strict=True))
            assume(offered := _always_on_offer(model, seen))
            actions = (mixes and pick.some(offered)) or [pick.one(offered)]
            chance = {"probability": str(Fraction(1, len(actions)))} if mixes else {}
            rows += [{**seen, "action": action, **chance} for action in actions]
        return rows

    return drawn()


def selections(
    model: Model, *, max_candidates: int = 2, contexts: bool = True, nested: bool = False
) -> st.SearchStrategy[Description]:
    """Selection set-ups, with the keys of the model file's `selection`.

    Args:
        model: The model.
        max_candidates: The most candidates.
        contexts: Whether the agent may pick again. If not, it picks once and sees nothing.
        nested: Whether each candidate holds the switch abstraction.

    Returns:
        A strategy that shrinks to one candidate that keeps nothing.

    Raises:
        hypothesis.errors.InvalidArgument: If `max_candidates` is less than 1.

    Example:
        >>> from hypothesis import given, settings
        >>> from absel_verify import load
        >>> @settings(max_examples=5, deadline=None, database=None)
        ... @given(selections(load("inventory")))
        ... def test(setup):
        ...     assert 1 <= len(setup["candidates"]) <= 2
        >>> test()
    """
    if not isinstance(max_candidates, int) or max_candidates < 1:
        raise InvalidArgument(f"max_candidates={max_candidates!r} has to be at least 1")

    @st.composite
    def drawn(draw: st.DrawFn) -> Description:
        pick, names = Picker(draw), list(model.components)
        switch = pick.some(names) if contexts else []
        candidates = some_candidates(pick, names, switch * nested, max_candidates)
        if not contexts:
            return {"candidates": candidates}
        watched = switch if switch and not pick.rarely(3) else names
        return {
            "candidates": candidates,
            "switch": switch,
            **when(pick, watched, candidates, model),
        }

    return drawn()


def some_candidates(pick: Picker, names: list[str], held: list[str], most: int) -> list[list[str]]:
    """Different lists of components, each with all of `held`."""
    found: list[list[str]] = []
    for _ in range(pick.one(range(1, most + 1))):
        candidate = [name for name in names if name in held or pick.rarely(2)]
        found += [candidate] * (candidate not in found)
    return found


def when(
    pick: Picker, watched: list[str], candidates: list[list[str]], model: Model | None = None
) -> Description:
    """When the agent picks again: at the borders of a context among `watched`, or always."""
    if not watched or pick.rarely(4):
        return {"always": True}
    context = pick.one(watched)
    if len(candidates) < 2 or pick.rarely(3):
        return {"context": context}
    values = model.components[context].values if model else (0, 1)
    listed = values[: pick.one([1, 2])]
    return {"context": context, "offers": {value: [pick.one(candidates)] for value in listed}}


def _condition(pick: Picker, model: Model) -> str:
    name = pick.one(list(model.components))
    sides = now(name), Const(pick.one(model.components[name].values))
    return " == ".join(expression_text(model, side) for side in sides)


def _always_on_offer(model: Model, seen: dict[str, Value]) -> list[Value]:
    reads = sorted(model.available.expr.reads - {ACTION})
    axes = [[seen[v.name]] if v.name in seen else model.components[v.name].values for v in reads]
    offers = [
        model.available_actions(dict(zip(reads, row, strict=True)))
        for row in itertools.product(*axes)
    ]
    return [action for action in model.actions if all(action in offered for offered in offers)]
