"""Cassandra's format, as his pomdp-solve reads it.

The observation is a component, and seeing it an abstraction.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.files import PathLike
from absel_verify.formats.importers.tables import Pattern, drawn, first_match, lookup
from absel_verify.formats.importers.tokens import END, Tokens, is_decimal, quoted
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Number, Value, tidy
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.tree import ACTION, FALSE, Const, Expr, Var, next_value, now
from absel_verify.model.factored_mdp import HIDDEN, OBSERVED, Component, Model, component, keeping
from absel_verify.model.spec.builder import with_criterion
from absel_verify.model.spec.located import blaming

STATE, OBSERVATION = "state", "observation"
MAX_PAIRS = 1_000_000
MAX_ENTRIES = 10_000_000

Row = dict[int, Number]  # the probabilities that are not 0, by position
Selector = int | None  # a position, or None for the wildcard

_TOKEN = re.compile(r"[^\s:*]+|[:*]")
_COMMENT = re.compile(r"#.*")
_NAME = re.compile(r"[^\W\d_][\w.-]*")
_POSITION = re.compile(r"\d{1,18}", re.ASCII)
_PREAMBLE = ("discount", "values", "states", "actions", "observations")


class Axis:
    """The states, actions or observations. A file names them or gives their positions."""

    def __init__(self, kind: str, values: Sequence[Value]) -> None:
        self.kind, self.values = kind, values
        self.positions = {} if isinstance(values, range) else {v: k for k, v in enumerate(values)}

    def __len__(self) -> int:
        return len(self.values)

    def selected(self, selector: Selector) -> Sequence[int]:
        return range(len(self)) if selector is None else (selector,)


class Matrices:
    """A row for each action and state. Rows that a wildcard sets are shared until one changes."""

    def __init__(self, columns: Axis) -> None:
        self.columns = columns
        self.rows: dict[tuple[int, int], Row] = {}
        self.lines: dict[tuple[int, int], int] = {}
        self._unshared: set[tuple[int, int]] = set()

    def set_row(self, key: tuple[int, int], row: Row, line: int) -> None:
        self.rows[key], self.lines[key] = row, line
        self._unshared.discard(key)

    def set_entry(self, key: tuple[int, int], column: int, chance: Number, line: int) -> int:
        """Returns how many entries had to be copied."""
        copied = 0
        if key not in self._unshared:
            self._unshared.add(key)
            self.rows[key] = dict(self.rows.get(key, ()))
            copied = len(self.rows[key])
        self.lines[key] = line
        if chance:
            self.rows[key][column] = chance
        else:
            self.rows[key].pop(column, None)
        return copied


@dataclass
class PomdpFile:
    """What a file states. Without observations it is an MDP."""

    discount: Number | None
    is_cost: bool | None
    states: Axis
    actions: Axis
    transitions: Matrices
    sensor: Matrices | None
    start: Row
    start_line: int | None = None
    # By action, state, next state and observation, in the order of the file.
    rewards: list[tuple[tuple[Selector, ...], Number]] = field(default_factory=list)


class PomdpParser:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self._entries_left = MAX_ENTRIES
        self.file = self._preamble()

    def parse(self) -> PomdpFile:
        tokens, file = self.tokens, self.file
        if tokens.accept("start"):
            file.start_line = tokens.line
            file.start = self._start()
        while tokens.peek() != END:
            keyword = self._keyword(("T", "O", "R"))
            if keyword == "r":
                self._reward()
            elif (matrices := file.transitions if keyword == "t" else file.sensor) is None:
                raise tokens.error("O needs observations", "Add 'observations:' at the top.")
            else:
                self._probabilities(matrices)
        return file

    def _keyword(self, allowed: Sequence[str]) -> str:
        word = self.tokens.take()
        if word.lower() not in map(str.lower, allowed):
            if word.lower() in (*_PREAMBLE, "start"):
                fix = "Give each setting once; then start; then the T, O and R lines."
                raise self.tokens.error(f"'{word}' is out of place", fix)
            if is_decimal(word):
                fix = "Count the entries of the row or matrix before it."
                raise self.tokens.error(f"the number {quoted(word)} is one too many", fix)
            fix = near_name(word, allowed)
            raise self.tokens.error(f"{quoted(word)} is not expected here", fix)
        self.tokens.expect(":", f"Write '{word}:'.")
        return word.lower()

    def _preamble(self) -> PomdpFile:
        tokens, axes = self.tokens, dict[str, Axis]()
        discount, is_cost, missing = None, None, list(_PREAMBLE)
        while missing and tokens.peek().lower() not in ("start", "t", "o", "r", END):
            missing.remove(keyword := self._keyword(missing))
            if keyword == "discount":
                if not 0 <= (discount := tokens.number("the discount")) <= 1:
                    raise tokens.error("the discount is out of range", "Give 0 to 1.")
            elif keyword == "values":
                if not (is_cost := tokens.accept("cost")):
                    tokens.expect("reward", "Write 'values: reward' or 'values: cost'.")
            else:
                axes[keyword] = self._axis(keyword.removesuffix("s"))
        for keyword in ("states", "actions"):
            if keyword not in axes:
                fix = f"Begin the file with '{keyword}:' and their number or their names."
                raise tokens.error(f"the {keyword} are not declared", fix)
        states, actions, seen = axes["states"], axes["actions"], axes.get("observations")
        if (pairs := len(states) * len(actions)) > MAX_PAIRS:
            cause = f"there are {pairs:,} state-action pairs, over the limit of {MAX_PAIRS:,}"
            raise tokens.error(cause, "Give a larger model as arrays.")
        return PomdpFile(
            discount=discount,
            is_cost=is_cost,
            states=states,
            actions=actions,
            transitions=Matrices(states),
            sensor=Matrices(seen) if seen else None,
            start=self._uniform(range(len(states))),
        )

    def _at_statement(self) -> bool:
        word, following = self.tokens.peek().lower(), self.tokens.peek(1).lower()
        starts = word == "start" and following in ("include", "exclude")
        return word == END or following == ":" or (starts and self.tokens.peek(2) == ":")

    def _axis(self, kind: str) -> Axis:
        tokens, names = self.tokens, dict[str, None]()
        if _POSITION.fullmatch(tokens.peek()) and not is_decimal(tokens.peek(1)):
            if not 0 < (count := int(tokens.take())) < MAX_PAIRS:
                fix = f"Give at least 1, and fewer than the limit of {MAX_PAIRS:,}."
                raise tokens.error(f"there cannot be {count:,} {kind}s", fix)
            return Axis(kind, range(count))
        while not (names and self._at_statement()):
            if self._at_statement() or not _NAME.fullmatch(name := tokens.take()):
                fix = "Give their number, or names that begin with a letter, with spaces between."
                raise tokens.error(f"cannot read the {kind}s", fix)
            if name in names:
                raise tokens.error(f"the {kind} '{name}' is listed twice", "Rename one of them.")
            names[name] = None
        return Axis(kind, tuple(names))

    def _selector(self, axis: Axis) -> Selector:
        if (word := self.tokens.take()) == "*":
            return None
        if word in axis.positions:
            return axis.positions[word]
        if _POSITION.fullmatch(word) and int(word) < len(axis):
            return int(word)
        numbered = is_decimal(word) or not axis.positions
        fix = f"They count from 0 to {len(axis) - 1}." if numbered else near_name(word, axis.values)
        raise self.tokens.error(f"{quoted(word)} is no {axis.kind}", fix)

    def _selectors(self, axes: Sequence[Axis]) -> list[Selector]:
        found = [self._selector(axes[0])]
        while self.tokens.accept(":"):
            if len(found) == len(axes):
                fix = f"At most {' : '.join(axis.kind for axis in axes)} come before the numbers."
                raise self.tokens.error("there is one ':' too many", fix)
            found.append(self._selector(axes[len(found)]))
        return found

    def _start(self) -> Row:
        tokens, states = self.tokens, self.file.states
        excludes = tokens.accept("exclude")
        lists = excludes or tokens.accept("include")
        tokens.expect(":", "Write 'start:', 'start include:' or 'start exclude:'.")
        if not lists and tokens.accept("uniform"):
            return self.file.start
        is_position = _POSITION.fullmatch(tokens.peek()) and not is_decimal(tokens.peek(1))
        is_certain = len(states) == 1 and tokens.peek() == "1"
        if not lists and is_decimal(tokens.peek()) and (is_certain or not is_position):
            return self._row(states)
        named: set[int] = set()
        while not self._at_statement():
            named.update(states.selected(self._selector(states)))
        if not (kept := [k for k in range(len(states)) if (k in named) != excludes]):
            raise tokens.error("no state is left to start in", "Let it start in at least one.")
        return self._uniform(kept)

    def _uniform(self, positions: Sequence[int]) -> Row:
        self._charge(len(positions))
        return dict.fromkeys(positions, tidy(Fraction(1, len(positions))))

    def _charge(self, entries: int) -> None:
        checkpoint()
        self._entries_left -= entries
        if self._entries_left < 0:
            cause = f"the lines set over the limit of {MAX_ENTRIES:,} entries"
            raise self.tokens.error(cause, "Use fewer wildcards, or give the model as arrays.")

    def _number(self, what: str, position: int, count: int) -> Number:
        if self._at_statement():
            cause = f"the row ends after {position} of its {count} numbers"
            raise self.tokens.error(cause, "Add the missing rows or numbers.")
        return self.tokens.number(what)

    def _probability(self, position: int = 0, count: int = 1) -> Number:
        chance = self._number("a probability", position, count)
        # Some files have a lone 1.000001, which the sum of its row then judges.
        if not 0 <= chance < 2:
            raise self.tokens.error("a probability is out of range", "Keep it within 0 to 1.")
        return chance

    def _row(self, columns: Axis) -> Row:
        return {k: p for k in range(len(columns)) if (p := self._probability(k, len(columns)))}

    def _probabilities(self, matrices: Matrices) -> None:
        tokens, file, columns = self.tokens, self.file, matrices.columns
        action, *rest = self._selectors([file.actions, file.states, columns])
        actions, states = file.actions.selected(action), file.states.selected([*rest, None][0])
        self._charge(len(actions) * len(states))
        if len(rest) == 2 and rest[1] is not None:
            chance = self._probability()
            for key in ((a, s) for a in actions for s in states):
                self._charge(matrices.set_entry(key, rest[1], chance, tokens.line))
            return
        shared: Row | None = None
        if len(rest) == 2:
            chance = self._probability()
            shared = dict.fromkeys(self._uniform(range(len(columns))), chance) if chance else {}
        elif tokens.accept("uniform"):
            shared = self._uniform(range(len(columns)))
        elif tokens.accept("reset"):
            if not rest or matrices is not file.transitions:
                raise tokens.error("reset is a row of T", "Write 'T: action : state reset'.")
            shared = file.start
        is_identity = shared is None and tokens.accept("identity")
        if is_identity and (rest or len(columns) != len(file.states)):
            raise tokens.error("identity is a whole square matrix", "Write 'T: action identity'.")
        if shared is None and rest:
            shared = self._row(columns)
        for s in states:
            row: Row = (
                shared if shared is not None else {s: 1} if is_identity else self._row(columns)
            )
            for a in actions:
                matrices.set_row((a, s), row, tokens.line)

    def _reward(self) -> None:
        file = self.file
        axes = [file.actions, file.states, file.states]
        axes += [file.sensor.columns] if file.sensor else []
        named = self._selectors(axes)
        if len(listed := axes[len(named) :]) > 2:
            raise self.tokens.error("R needs a state", "Write 'R: action : state : * : * value'.")
        for head in [(k,) for k in range(len(listed[0]))] if len(listed) == 2 else [()]:
            count = len(listed[-1]) if listed else 1
            self._charge(count)
            row = [self._number("a reward", k, count) for k in range(count)]
            if not listed:
                file.rewards.append((tuple(named), row[0]))
            elif len(set(row)) == 1:
                file.rewards.append(((*named, *head, None), row[0]))
            else:
                file.rewards += [((*named, *head, k), amount) for k, amount in enumerate(row)]


def read_pomdp(path: PathLike, constants: Mapping[str, object]) -> Model:
    """The model of a file. `constants` may set its `discount` and a `horizon`."""
    tokens = Tokens(path, _TOKEN, _COMMENT)
    file, place = PomdpParser(tokens).parse(), Place(tokens.file)
    if file.discount is None and "discount" not in constants:
        raise InputError("the discount is missing", "Add a line such as 'discount: 0.95'.", place)
    rules = _PomdpRules(file, tokens)
    components = {part.name: part for part in rules.components()}
    notes = list(tokens.rounding.notes)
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
    def __init__(self, file: PomdpFile, tokens: Tokens) -> None:
        self.file, self.tokens, self.path = file, tokens, tokens.file

    def components(self) -> Iterator[Component]:
        file = self.file
        start = self._draw(file.start, file.states, "the start probabilities", file.start_line)
        moving = self._rule("T", file.transitions, now(STATE))
        yield component(STATE, file.states.values, start, moving, Place(self.path, part=STATE))
        if file.sensor:
            values, place = (
                (*file.sensor.columns.values, HIDDEN),
                Place(self.path, part=OBSERVATION),
            )
            sensing = self._rule("O", file.sensor, next_value(STATE))
            yield component(OBSERVATION, values, Const(HIDDEN), sensing, place)

    def _draw(self, row: Row, columns: Axis, what: str, line: int | None) -> Expr:
        with blaming(Place(self.path, line)):
            self.tokens.check_row(list(row.values()), what)
            return drawn({columns.values[k]: row[k] for k in sorted(row)})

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
                    draws[id(row)] = self._draw(row, matrices.columns, what, matrices.lines[a, s])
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
