"""Cassandra's .pomdp format. The observation is a component, and seeing it an abstraction."""

from __future__ import annotations

from collections.abc import Mapping

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike
from absel_verify.formats.importers.pomdp.parsing import (
    Matrices,
    PomdpFile,
    PomdpParser,
    Row,
    tokens_of,
)
from absel_verify.formats.importers.settings import OBSERVED, with_criterion
from absel_verify.formats.importers.tables import Pattern, RoundedRows, drawn, first_match, lookup
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import ACTION, FALSE, Const, Expr, Var, next_value, now
from absel_verify.model.factored_mdp import HIDDEN, Component, Model, keeping

__all__ = ["read_pomdp"]

STATE, OBSERVATION = "state", "observation"


def read_pomdp(path: PathLike, constants: Mapping[str, object]) -> Model:
    """The model of a file. `constants` may set its `discount` and a `horizon`."""
    tokens = tokens_of(path)
    file, place = PomdpParser(tokens).parse(), Place(tokens.file)
    if file.discount is None and "discount" not in constants:
        raise InputError("the discount is missing", "Add a line such as 'discount: 0.95'.", place)
    rules = _PomdpRules(file, tokens.file)
    components = {part.name: part for part in rules.components()}
    notes = [*rules.rounded.notes, *tokens.rounding.notes]
    if file.is_cost:
        notes.append("The file states costs, so rewards and values are their negatives.")
    elif file.is_cost is None:
        notes.append("The file has no 'values:' line, so its R lines are read as rewards.")
    model = Model(
        name=tokens.name,
        actions=tuple(file.actions.values),
        components=components,
        reward=(Rule(rules.reward(), Place(tokens.file, part="R"), numeric=True),),
        discount=1 if file.discount is None else file.discount,
        abstractions={OBSERVED: keeping([OBSERVATION], OBSERVED)} if file.sensor else {},
        notes=tuple(notes),
    )
    return with_criterion(model, constants, place)


class _PomdpRules:
    def __init__(self, file: PomdpFile, path: str) -> None:
        self.file, self.path = file, path
        self.rounded = RoundedRows()

    def components(self) -> list[Component]:
        file = self.file
        place = Place(self.path, file.start_line)
        start = self._draw(file.start, file.transitions, "the start probabilities", place)
        moving = self._rule("T", file.transitions, now(STATE))
        found = [self._component(STATE, tuple(file.states.values), start, moving)]
        if file.sensor:
            values = (*file.sensor.columns.values, HIDDEN)
            sensing = self._rule("O", file.sensor, next_value(STATE))
            found.append(self._component(OBSERVATION, values, Const(HIDDEN), sensing))
        return found

    def _component(
        self, name: str, values: tuple[Value, ...], start: Expr, moving: Expr
    ) -> Component:
        place, allowed = Place(self.path, part=name), frozenset(values)
        return Component(name, values, Rule(start, place, allowed), Rule(moving, place, allowed))

    def _draw(self, row: Row, matrices: Matrices, what: str, place: Place) -> Expr:
        try:
            self.rounded.check(list(row.values()), what)
            return drawn({matrices.columns.values[k]: row[k] for k in sorted(row)})
        except InputError as error:
            raise error.at(place) from None

    def _rule(self, letter: str, matrices: Matrices, state: Var) -> Expr:
        draws: dict[int, Expr] = {}
        rows: dict[Pattern, Expr] = {}
        for s, name in enumerate(self.file.states.values):
            checkpoint()
            by_action = {}
            for a, action in enumerate(self.file.actions.values):
                if (row := matrices.rows.get((a, s))) is None:
                    cause = f"no line sets '{letter}: {action} : {name}'"
                    raise InputError(cause, "Give each action and state a row.", Place(self.path))
                if id(row) not in draws:
                    what = f"the probabilities of '{letter}: {action} : {name}'"
                    place = Place(self.path, matrices.lines[a, s])
                    draws[id(row)] = self._draw(row, matrices, what, place)
                by_action[name, action] = draws[id(row)]
            alike = set(by_action.values())
            rows |= {(name, ops.ANYTHING): alike.pop()} if len(alike) == 1 else by_action
        return lookup([state, ACTION], rows)

    def reward(self) -> Expr:
        file, sign = self.file, -1 if self.file.is_cost else 1
        given: list[Expr] = [ACTION, now(STATE), next_value(STATE)]
        axes = [file.actions, file.states, file.states]
        if file.sensor:
            given.append(next_value(OBSERVATION))
            axes.append(file.sensor.columns)
        rows = []
        # Later lines override earlier ones, and in a table the first match wins.
        for selectors, amount in reversed(file.rewards):
            pairs = zip(axes, selectors, strict=True)
            pattern = tuple(ops.ANYTHING if k is None else axis.values[k] for axis, k in pairs)
            rows.append((pattern, Const(sign * amount)))
        return first_match(given, rows, FALSE)
