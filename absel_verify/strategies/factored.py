"""Strategies for whole models."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from absel_verify.model.factored_mdp import Model
from absel_verify.strategies.rules import Description, Picker, drawn_model


@dataclass(frozen=True)
class Shape:
    min_components: int = 1
    max_components: int = 3
    max_values: int = 3
    max_actions: int = 2
    start_correlations: bool = True
    locals: bool = True
    same_step_arcs: bool = True
    terminals: bool = True
    offers: bool = True

    def __post_init__(self) -> None:
        least = {"min_components": 1, "max_components": self.min_components}
        for name, bound in (least | {"max_values": 2, "max_actions": 1}).items():
            if not isinstance(value := getattr(self, name), int) or value < bound:
                raise InvalidArgument(f"{name}={value!r} has to be an integer of at least {bound}")


def models(
    *,
    min_components: int = 1,
    max_components: int = 3,
    max_values: int = 3,
    max_actions: int = 2,
    start_correlations: bool = True,
    locals: bool = True,
    same_step_arcs: bool = True,
    terminals: bool = True,
    offers: bool = True,
) -> st.SearchStrategy[Model]:
    """Discounted factored MDPs over the components x0, x1 and so on.

    Args:
        min_components: The fewest components.
        max_components: The most components.
        max_values: The most values of a component.
        max_actions: The most actions.
        start_correlations: Whether a component's start may depend on others.
        locals: Whether rules may share a draw.
        same_step_arcs: Whether a rule may read the next value of another component.
        terminals: Whether episodes may end.
        offers: Whether an action may be unavailable in some states.

    Returns:
        A strategy. It shrinks to fewer components, values and actions, and to simpler rules.

    Raises:
        hypothesis.errors.InvalidArgument: If a size is out of range.

    Example:
        >>> from hypothesis import given, settings
        >>> @settings(max_examples=5, deadline=None, database=None)
        ... @given(models(min_components=2))
        ... def test(model):
        ...     assert "x1" in model.components
        >>> test()
    """
    sizes = min_components, max_components, max_values, max_actions
    shape = Shape(*sizes, start_correlations, locals, same_step_arcs, terminals, offers)
    return _described_by(describe_model, shape)


def bandits(
    *,
    min_components: int = 1,
    max_components: int = 3,
    max_values: int = 3,
    max_actions: int = 3,
    offers: bool = False,
) -> st.SearchStrategy[Model]:
    """Contextual bandits over the components x0, x1 and so on.

    Args:
        min_components: The fewest components.
        max_components: The most components.
        max_values: The most values of a component.
        max_actions: The most actions.
        offers: Whether an action may be unavailable in some states.

    Returns:
        A strategy that shrinks as `models` does.

    Raises:
        hypothesis.errors.InvalidArgument: If a size is out of range.

    Example:
        >>> from hypothesis import given, settings
        >>> @settings(max_examples=5, deadline=None, database=None)
        ... @given(bandits())
        ... def test(model):
        ...     assert len(model.actions) > 1
        >>> test()
    """
    shape = Shape(min_components, max_components, max_values, max_actions, offers=offers)
    return _described_by(describe_bandit, shape)


@st.composite
def _described_by(
    draw: st.DrawFn, describe: Callable[[Picker, Shape], Description], shape: Shape
) -> Model:
    return drawn_model(describe(Picker(draw), shape))


def describe_model(pick: Picker, shape: Shape) -> Description:
    components, sizes = _started(pick, shape)
    actions = pick.one(range(1, shape.max_actions + 1))
    shared = {"u": pick.noise(2)} if shape.locals and pick.rarely(4) else {}
    pool = sizes | ({"action": actions} if actions > 1 else {}) | dict.fromkeys(shared, 2)
    for name, size in sizes.items():
        if pick.rarely(3):
            components[name]["start"] = components[name]["next"] = pick.noise(size)
        else:
            components[name]["next"] = pick.rule(size, pool)
        if shape.same_step_arcs and pick.rarely(4):
            pool[f"next({name})"] = size
    terms = [pick.rule(2, pool) for _ in range(pick.one([1, 1, 2]))]
    ends = shape.terminals and pick.rarely(4)
    return {
        "actions": list(range(actions)) if actions > 1 else None,
        "discount": "9/10",
        "components": components,
        "locals": shared,
        "reward": terms[0] if len(terms) == 1 else terms,
        "terminal": f"{pick.one(list(sizes))} == 1" if ends else None,
        "available": some_offers(pick, list(sizes), actions if shape.offers else 1),
    }


def describe_bandit(pick: Picker, shape: Shape) -> Description:
    components, sizes = _started(pick, shape)
    actions = pick.one(range(min(2, shape.max_actions), shape.max_actions + 1))
    arms = ", ".join(str(pick.rule(3, sizes)) for _ in range(actions))
    return {
        "actions": list(range(actions)),
        "components": components,
        "reward": f"[{arms}][action]",
        "terminal": True,
        "available": some_offers(pick, list(sizes), actions if shape.offers else 1),
    }


def some_offers(pick: Picker, names: list[str], actions: int) -> str | None:
    """Now and then, a condition that withholds the last action in some states."""
    if actions < 2 or not names or not pick.rarely(4):
        return None
    return f"action < {actions - 1} or {pick.one(names)} == 0"


def _started(pick: Picker, shape: Shape) -> tuple[dict[str, Description], dict[str, int]]:
    """The components with their start rules, and their sizes."""
    components, sizes = {}, dict[str, int]()
    for k in range(pick.one(range(shape.min_components, shape.max_components + 1))):
        size = pick.one([2, 2, *range(3, shape.max_values + 1)] if shape.max_values > 2 else [2])
        start = pick.start(size, sizes if shape.start_correlations else {})
        components[f"x{k}"], sizes[f"x{k}"] = {"values": list(range(size)), "start": start}, size
    return components, sizes
