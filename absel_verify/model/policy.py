"""A policy table: what it reads, then `action` and, if it randomises, `probability`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

from absel_verify.core.argument_types import AbstractionLike, PolicyLike
from absel_verify.core.budget import checkpoint, loading
from absel_verify.core.delimited import Row, column_key, find_column, is_index_column, read_rows
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.files import PathLike
from absel_verify.core.results import listed
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Number, Rounding, Value
from absel_verify.model.factored_mdp import HIDDEN, Abstraction, Model, State, keeping
from absel_verify.model.memory import remembering
from absel_verify.model.policy_columns import (
    ACTION,
    PROBABILITY,
    TIME,
    abstraction_of_columns,
    free_title,
)
from absel_verify.model.spellings import Spellings, number_in

if TYPE_CHECKING:
    import pandas as pd

_FLAGS = {"true": 1, "false": 0}

CellReader = Callable[[str], Value]


class RandomSource(Protocol):
    """Such as `numpy.random.Generator` or `random.Random`."""

    def random(self) -> float: ...


@dataclass(frozen=True, eq=False)
class Policy:
    """For each pattern of values of `columns`, a distribution over actions. The first match counts.

    `abstraction` says what the columns mean. A last column that it lacks is the time.
    """

    name: str
    columns: tuple[str, ...]
    distributions: Mapping[State, Mapping[Value, Number]] = field(repr=False)
    abstraction: Abstraction | None = field(default=None, repr=False)

    @property
    def seen(self) -> Abstraction:
        return self.abstraction or keeping(self.columns)

    @cached_property
    def reads_the_time(self) -> bool:
        return len(self.columns) > len(self.seen.entries)

    @cached_property
    def _rows(self) -> ops.Rows:
        return ops.Rows(list(self.distributions))

    def distribution(self, view: State) -> Mapping[Value, Number] | None:
        try:
            return self.distributions[self._rows.patterns[self._rows(*view)]]
        except InputError:
            return None

    def act(self, observation: Mapping[str, object], rng: RandomSource | None = None) -> Value:
        """An action for `observation`, which has a value for each column that the table reads.

        Only a policy that randomises needs `rng`.
        """
        view = tuple(self._observed(observation, k) for k in range(len(self.columns)))
        if (distribution := self.distribution(view)) is None:
            raise self.fault(view)
        *others, last = distribution
        if others and rng is None:
            raise InputError("the policy randomises", "Give it a generator.", Place(self.name))
        left = rng.random() if others and rng else 0.0
        for action in others:
            if (left := left - float(distribution[action])) < 0:
                return action
        return last

    @cached_property
    def _written(self) -> list[set[Value]]:
        """By column, the values that the table names."""
        return [set(cells) - {ops.ANYTHING} for cells in zip(*self.distributions, strict=True)]

    def _observed(self, observation: Mapping[str, object], k: int) -> Value:
        if not self._written[k]:
            return ops.ANYTHING
        title = self.columns[k]
        if title not in observation and not (title := find_column(title, observation) or ""):
            fix = f"The policy reads {listed(self.columns, 12)}."
            raise InputError(f"the observation has no '{self.columns[k]}'", fix, Place(self.name))
        text = str(observation[title])
        if text in self._written[k] or (value := _plain(text)) in self._written[k]:
            return text if text in self._written[k] else value
        with contextlib.suppress(InputError):
            return Spellings(list(self._written[k])).value(text, title)
        return value

    def fault(self, view: State) -> InputError:
        """The error for a state that the policy gets to, and has no available action for."""
        where = listed([f"{k} = {v}" for k, v in zip(self.columns, view, strict=True)], 12)
        if (distribution := self.distribution(view)) is None:
            cause, fix = "it has no row for", "Add one, or a last row with _ for the rest."
        else:
            cause = f"{' or '.join(map(str, distribution))} is not always available at"
            fix = "Choose another action, or add the components that decide which are available."
        return InputError(f"{cause} {where}, which it gets to", fix, Place(self.name))


class _PolicyCells(NamedTuple):
    place: Place
    columns: dict[str, int]  # the positions of the columns that count, by title
    rows: Sequence[Row]

    def take(self, title: str) -> int | None:
        """The position of a column that has a role, which is then no longer among `columns`."""
        alike = [name for name in self.columns if name.casefold() == title]
        return self.columns.pop(title if title in alike else alike[0]) if alike else None


def load_policy(path: PathLike, *, ignore: str | Iterable[str] = ()) -> Policy:
    """A table to act on, where no model says what its cells may be."""
    table = _table(path, ignore)
    action = table.take(ACTION)
    weights = [title for title in table.columns if title.casefold().rstrip("_") == PROBABILITY]
    chance = table.take(max(weights, key=len).casefold()) if weights else None
    readers = dict.fromkeys(table.columns.values(), _plain)
    distributions = _distributions(table, readers, (action, _plain), chance)
    return Policy(os.fspath(path), tuple(table.columns), distributions)


def policy_of(
    model: Model,
    source: PolicyLike,
    *,
    keep: AbstractionLike | None = None,
    ignore: str | Iterable[str] = (),
) -> Policy:
    """The table in the terms of `model`. Play it on `remembering(model, [policy.seen])`.

    `keep` is the abstraction whose entries the columns are, where their titles do not say.
    """
    if isinstance(source, Policy) and source.abstraction is not None:
        return source
    table = _table(source, ignore)
    clock = free_title(TIME, model)
    action, chance, time = map(table.take, (ACTION, free_title(PROBABILITY, model), clock))
    if time is not None and model.horizon is None:
        fix = "Set a horizon, or leave the column out with --ignore."
        raise InputError(f"only under a horizon can a policy read '{clock}'", fix, table.place)
    cells = {title: {row[k] for _, row in table.rows} for title, k in table.columns.items()}
    seen = abstraction_of_columns(model, cells, keep, table.place)
    extended, readers = remembering(model, [seen]), dict[int, CellReader]()
    for k, (name, rule) in zip(table.columns.values(), seen.entries.items(), strict=True):
        values = extended.values_of_expression(rule.expr)
        readers[k] = _plain if values is None else partial(Spellings(values).value, column=name)
        if model.hidden != HIDDEN and values and model.hidden in values:
            table = _with_own_mark(table, k, values, model.hidden)
    if time is not None:
        readers[time] = _step
    actions = partial(Spellings(model.actions).value, column=ACTION)
    distributions = _distributions(table, readers, (action, actions), chance)
    columns = (*seen.entries, *[clock] * (time is not None))
    return Policy(table.place.file or "policy", columns, distributions, seen)


def _with_own_mark(table: _PolicyCells, k: int, values: Sequence[Value], mark: str) -> _PolicyCells:
    """Up to version 0.2.0 the mark for what is hidden was `#`, even where that is a value too."""
    if any(cells[k] in (mark, "_") for _, cells in table.rows):
        return table
    meant = [word for word in (HIDDEN, mark) if word in values]
    rows = [
        (line, [*cells[:k], word, *cells[k + 1 :]])
        for line, cells in table.rows
        for word in (meant if cells[k] == HIDDEN else [cells[k]])
    ]
    return table._replace(rows=rows)


def _table(source: PolicyLike, ignore: str | Iterable[str]) -> _PolicyCells:
    if isinstance(source, str | os.PathLike):
        place = Place(os.fspath(source))
        header, rows = read_rows(source, required=[ACTION])
    else:
        place = Place(source.name if isinstance(source, Policy) else "policy")
        records = _records(source)
        keys = list(dict.fromkeys(key for record in records for key in record))
        cells = [[str(record.get(key, "_")).strip() for key in keys] for record in records]
        header, rows = [str(key).strip() for key in keys], list(enumerate(cells, 1))
    columns = {title.removeprefix("'"): k for k, title in enumerate(header)}
    columns = {title: k for title, k in columns.items() if not is_index_column(title)}
    for given in [ignore] if isinstance(ignore, str) else ignore:
        for name in [given] if find_column(given, columns) else given.split(","):
            if (title := find_column(name, columns)) is None:
                cause = f"there is no column '{name.strip()}' to ignore"
                raise InputError(cause, near_name(name, columns), place)
            del columns[title]
    if ACTION not in map(column_key, columns):
        raise InputError("there is no column 'action'", "Add it.", place)
    return _PolicyCells(place, columns, rows)


def _records(
    source: Policy | pd.DataFrame | Iterable[Mapping[str, object]],
) -> list[Mapping[str, object]]:
    if not isinstance(source, Policy):
        return source.to_dict("records") if hasattr(source, "to_dict") else list(source)
    weight = PROBABILITY + "_" * (PROBABILITY in source.columns)
    return [
        {k: v for k, v in zip(source.columns, pattern, strict=True) if v is not ops.ANYTHING}
        | {ACTION: action, weight: chance}
        for pattern, distribution in source.distributions.items()
        for action, chance in distribution.items()
    ]


def _distributions(
    table: _PolicyCells,
    readers: Mapping[int, CellReader],
    action: tuple[int | None, CellReader],
    weight: int | None,
) -> dict[State, dict[Value, Number]]:
    """`readers` are by the position of their column, and `action` is a position and a reader."""
    distributions: dict[State, dict[Value, Number]] = {}
    first_line: dict[State, int] = {}
    (own, read_action), name = action, table.place.file
    assert own is not None
    with loading(table.place):
        for line, cells in table.rows:
            checkpoint()
            try:
                pattern = tuple(
                    ops.ANYTHING if cells[k] == "_" else read(cells[k])
                    for k, read in readers.items()
                )
                chosen = read_action(cells[own])
                chance = 1 if weight is None else probability_of(cells[weight])
            except InputError as error:
                raise error.at(Place(name, line)) from None
            known, first = (
                distributions.setdefault(pattern, {}),
                first_line.setdefault(pattern, line),
            )
            if known.get(chosen, 0 if known and weight is None else chance) != chance:
                fix = "Remove one, or add a probability column."
                raise InputError(f"this row contradicts line {first}", fix, Place(name, line))
            known[chosen] = chance
    if not distributions:
        raise InputError("the policy has no rows", "Add one for each state.", table.place)
    for pattern, known in distributions.items():
        chances = Rounding().row(list(known.values()))
        if sum(chances) != 1:
            cause = f"the probabilities for this state sum to {float(sum(chances)):.12g}, not 1"
            raise InputError(cause, "Correct them.", Place(name, first_line[pattern]))
        distributions[pattern] = {a: p for a, p in zip(known, chances, strict=True) if p}
    return distributions


def _plain(cell: str) -> Value:
    """A cell's value where no model says what it may be."""
    if not cell:
        raise InputError("a cell is empty", "Give a value; _ matches any state.")
    number = _FLAGS.get(cell.casefold(), number_in(cell))
    return number if number is not None else cell.removeprefix("'")


def _step(cell: str) -> int:
    if not isinstance(step := number_in(cell), int) or step < 0:
        raise InputError(f"'{cell}' is not a time", "Count the steps from 0; _ matches any.")
    return step


def probability_of(given: float | str) -> Number:
    text = str(given).strip()
    chance = number_in(text.removesuffix("%"))
    if chance is not None and text.endswith("%"):
        chance = Fraction(chance, 100)
    if chance is None or not 0 <= chance <= 1:
        raise InputError(f"'{text}' is not a probability", "Write one such as 0.25 or 1/3.")
    return chance if "/" in text else Rounding().exact(float(chance))
