"""A selection set-up: the candidates that an agent switches among, and when it may."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from absel_verify.core.argument_types import AbstractionLike
from absel_verify.core.errors import InputError, Place, near_name, nearest
from absel_verify.model.expressions.compiler import Context
from absel_verify.model.expressions.numbers import Value, show
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import Kind
from absel_verify.model.factored_mdp import Abstraction, Model
from absel_verify.model.factored_mdp import Selection as Selection
from absel_verify.model.spec.abstractions import (
    read_abstraction,
    read_condition,
    scope_of,
    spec_name,
)
from absel_verify.model.spec.located import Located
from absel_verify.model.validation import check_state_rule

KEYS = ("candidates", "switch", "context", "offers", "always")


def selection_of(
    model: Model,
    candidates: Iterable[AbstractionLike] | str | None = None,
    switch: AbstractionLike | None = None,
    context: str | None = None,
    offers: Mapping[Value, Iterable[AbstractionLike] | str] | None = None,
    always: bool = False,
) -> Selection:
    """The set-up under the model's `selection` key, with the parts given here in its place.

    Args:
        model: The model whose abstractions are selected among.
        candidates: The abstractions to choose from; by default all the model's.
        switch: What the agent sees while it chooses; by default nothing.
        context: An expression. The agent chooses again whenever its value changes.
        offers: For a value of the context, the candidates that are available there.
        always: Whether the agent chooses again after every step.

    Returns:
        The set-up, with those five parts.

    Raises:
        InputError: There is no candidate, or a part names what the model does not have.

    Example:
        >>> from absel_verify import load
        >>> [one.name for one in selection_of(load("two-arm-bandit")).candidates]
        ['first', 'second']
    """
    parts = dict(zip(KEYS, (candidates, switch, context, offers, always or None), strict=True))
    return read_selection(model, Located(parts, Place(model.name, part="selection")))


def read_selection(model: Model, given: Located) -> Selection:
    """What `given` leaves out is as in the model's own set-up, if it has one."""
    given.allow_keys(KEYS)
    reader, own = _SelectionReader(model), model.selection
    entry = given.get("candidates")
    found = own.candidates if own and not entry else reader.candidates(entry)
    entry = given.get("switch")
    switch = own.switch if own and not entry else reader.abstraction(entry or Located([]))
    entry = given.get("context")
    rule = reader.context(entry) if entry else own.context if own else None
    offers = given.get("offers")
    if own and own.offers is not None and not offers:
        named = {key: [own.candidates[k] for k in some] for key, some in own.offers.items()}
        offers = Located(named, given.place)
    every_step = given.get("always")
    if every_step and not isinstance(every_step.data, bool):
        raise every_step.error("always is true or false", "Write always: true.")
    for one in (*found, switch):
        if one.memory:
            cause = f"'{one.name}' has memory, which a selection task cannot have"
            raise given.error(cause, "Add a component that remembers, or leave this one out.")
    return Selection(
        candidates=found,
        switch=switch,
        context=rule,
        offers=reader.offers(offers, rule, found) if offers else None,
        always=every_step.data if every_step else bool(own and own.always),
    )


class _SelectionReader:
    def __init__(self, model: Model) -> None:
        self.model, self.scope = model, scope_of(model)

    def abstraction(self, entry: Located) -> Abstraction:
        if isinstance(entry.data, Abstraction):
            return entry.data
        if isinstance(entry.data, str) and entry.data in self.model.abstractions:
            return self.model.abstractions[entry.data]
        try:
            found = read_abstraction(spec_name(entry.data), entry, Context(self.scope))
        except InputError as error:
            fix = near_name(entry.data, self.model.abstractions)
            if not isinstance(entry.data, str) or not nearest(entry.data, self.model.abstractions):
                raise
            raise entry.error(f"unknown abstraction '{entry.data}'", fix) from error
        for rule in () if found.memory else found.entries.values():
            check_state_rule(self.model, rule)
        return found

    def _named(self, entry: Located) -> list[Abstraction]:
        """One abstraction, or the members of a family of them."""
        known = self.model.abstractions
        members: list[Abstraction] = []
        while isinstance(entry.data, str) and f"{entry.data}_{len(members)}" in known:
            members.append(known[f"{entry.data}_{len(members)}"])
        return members if members and entry.data not in known else [self.abstraction(entry)]

    def candidates(self, entry: Located | None) -> tuple[Abstraction, ...]:
        if entry is None:
            found = list(self.model.abstractions.values())
        else:
            items = entry.elements("abstractions") if entry.is_list else [entry]
            found = [candidate for item in items for candidate in self._named(item)]
        place = entry.place if entry else Place(self.model.name)
        if not found:
            raise InputError("there is no candidate", "List some under abstractions.", place)
        if len({candidate.name for candidate in found}) < len(found):
            raise InputError("a candidate is listed twice", "List each once.", place)
        return tuple(found)

    def context(self, entry: Located) -> Rule:
        condition = read_condition(entry, Context(self.scope), "the context", [Kind.NOW])
        check_state_rule(self.model, rule := Rule(condition.expr, entry.place))
        return rule

    def offers(
        self, entry: Located, context: Rule | None, candidates: tuple[Abstraction, ...]
    ) -> dict[Value, tuple[int, ...]]:
        if context is None or not entry.is_map:
            raise entry.error(
                "offers map each value of the context to candidates",
                "Write context: ground and offers: {sand: [a, b], rock: [a]}.",
            )
        values = self.model.ranges.of(context.expr).values
        position = {candidate.name: k for k, candidate in enumerate(candidates)}
        offers = {}
        for key in entry.data:
            listed = entry.child(key)
            if values is not None and key not in values:
                fix = near_name(key, sorted(values, key=str))
                raise listed.error(f"the context is never {show(key)}", fix)
            names = [candidate.name for candidate in self.candidates(listed)]
            for name in names:
                if name not in position:
                    raise listed.error(f"'{name}' is not a candidate", near_name(name, position))
            offers[key] = tuple(sorted(position[name] for name in names))
        return offers
