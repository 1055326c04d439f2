"""The grammar of SPUDD.

The old dialect ends a diagram in a row of probabilities. That of the competitions, and of Symbolic
Perseus, branches on the primed variable instead. A file may mix them.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.files import PathLike
from absel_verify.formats.importers.spudd.diagrams import (
    Combination,
    Diagram,
    Diagrams,
    Variable,
    operands_of,
)
from absel_verify.formats.importers.tokens import END, Tokens, is_decimal, quoted
from absel_verify.model.expressions.limits import MAX_COMPONENTS
from absel_verify.model.expressions.numbers import Number, Value
from absel_verify.model.expressions.tree import next_value, now

MAX_DEPTH = 150
MAX_OPERANDS = 100_000

_TOKEN = re.compile(r"[()\[\]]|(?<=\[)[*#]|(?<=\[)\+(?![\d.])|[^\s()\[\]]+")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/|(?P<open>/\*)", re.DOTALL)
_NAME = re.compile(r"[^\W_][\w.-]*")
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)
_SECTIONS = ("action", "dd", "init", "belief", "reward", "discount", "horizon", "tolerance")
_UNNORMALIZED = ("unnormalized", "unnormalised")
_CLOSE_IT = "Check that each bracket before it is closed."


class Placed(NamedTuple):
    diagram: Diagram | Combination
    place: Place


@dataclass
class SpuddAction:
    place: Place
    rules: dict[str, Placed] = field(default_factory=dict)  # of variables and observations
    cost: Placed | None = None


@dataclass
class SpuddFile:
    current: dict[str, Variable] = field(default_factory=dict)
    entered: dict[str, Variable] = field(default_factory=dict)  # the observations too
    actions: dict[Value, SpuddAction] = field(default_factory=dict)
    init: Placed | None = None
    belief: dict[str, Placed] = field(default_factory=dict)
    reward: Placed | None = None
    settings: dict[str, tuple[Number, Place]] = field(default_factory=dict)
    unnormalized: bool = False

    @property
    def observations(self) -> list[str]:
        return [name for name in self.entered if name not in self.current]


def _value(word: str) -> Value:
    return int(word) if _WHOLE.fullmatch(word) else word


class SpuddParser:
    def __init__(self, path: PathLike) -> None:
        self.tokens = Tokens(path, _TOKEN, _COMMENT)
        self.diagrams, self.file = Diagrams(), SpuddFile()
        self._variables: dict[str, Variable] = {}  # as diagrams name them
        self._positions: dict[Variable, dict[str, int]] = {}
        self._named: dict[str, Diagram | Combination] = {}
        self._rows: dict[int, Variable] = {}

    def parse(self) -> SpuddFile:
        try:
            self._declarations("variables")
            if self.tokens.peek() == "(":
                self._declarations("observations")
            seen: set[str] = set()
            while self.tokens.peek() != END:
                self._section(self.tokens.take(), seen)
        except InputError as error:
            raise error.at(self.tokens.place) from None
        if not self.file.actions:
            raise self.tokens.error("there is no action", "Add 'action NAME ... endaction'.")
        return self.file

    def _name(self, what: str) -> str:
        if not _NAME.fullmatch(name := (word := self.tokens.take()).strip('"')):
            raise InputError(f"expected {what}, not {quoted(word)}", _CLOSE_IT)
        return name

    def _declarations(self, keyword: str) -> None:
        tokens, file = self.tokens, self.file
        for word in ("(", keyword):
            tokens.expect(word, f"Write ({keyword} (name value value) ...).")
        while tokens.accept("("):
            name, words = self._name("a variable"), list[str]()
            if name in file.entered or name == "action":
                raise InputError(f"the name '{name}' is taken", "Rename the variable.")
            while not tokens.accept(")"):
                words.append(self._name("a value"))
            if not words or len(set(words)) < len(words):
                raise InputError(f"'{name}' needs values, each listed once", "Correct them.")
            is_truth = sorted(words) == ["false", "true"]
            values = tuple(int(word == "true") if is_truth else _value(word) for word in words)
            spellings = [(f"{name}'", file.entered, next_value), (name, file.current, now)]
            for spelling, known, var in spellings[: 1 + (keyword == "variables")]:
                known[name] = self._variables[spelling] = Variable(var(name), values)
                self._positions[known[name]] = {word: k for k, word in enumerate(words)}
            if len(file.entered) > MAX_COMPONENTS:
                raise InputError(f"there are over the limit of {MAX_COMPONENTS:,} variables")
        tokens.expect(")", "Write each variable with its values, as in (light on off).")
        if not file.current:
            raise InputError("there are no variables", "Declare one, as in (light on off).")

    def _section(self, word: str, seen: set[str]) -> None:
        tokens, file, keyword = self.tokens, self.file, word.lower()
        if keyword not in (*_SECTIONS, *_UNNORMALIZED):
            fix = near_name(word, _SECTIONS) if word[0].isalpha() else "Count the brackets."
            raise InputError(f"{quoted(word)} is not expected here", fix)
        if (kind := "init" if keyword == "belief" else keyword) in seen - {"action", "dd"}:
            raise InputError(f"{kind} is given twice", "Remove one.")
        seen.add(kind)
        match keyword:
            case "action":
                self._action()
            case "dd":
                if (name := self._name("the diagram's name")) in self._named:
                    raise InputError(f"the diagram '{name}' is defined twice", "Rename one.")
                self._named[name] = self._diagram(0)
                tokens.expect("enddd", _CLOSE_IT)
            case "init":
                file.init = self._placed()
            case "belief":
                while not tokens.accept("endbelief"):
                    self._rule(file.belief, file.current)
            case "reward":
                file.reward = self._placed()
            case "discount" | "horizon" | "tolerance":
                file.settings[keyword] = tokens.number(f"the {keyword}"), tokens.place
            case _:
                file.unnormalized = True

    def _action(self) -> None:
        tokens, file = self.tokens, self.file
        if (name := _value(self._name("the action's name"))) in file.actions:
            raise InputError(f"the action '{name}' is defined twice", "Rename one of them.")
        action = file.actions[name] = SpuddAction(tokens.place)
        if is_decimal(tokens.peek()) and tokens.peek() not in file.current:
            action.cost = Placed(tokens.number("a cost"), tokens.place)
        while not tokens.accept("endaction"):
            is_due = tokens.peek() in file.current and tokens.peek() not in action.rules
            if not is_due and tokens.accept("cost"):
                if action.cost:
                    raise InputError("the action has two costs", "Add them with [+ ...].")
                action.cost = self._placed()
            elif not is_due and tokens.accept("observe"):
                while not tokens.accept("endobserve"):
                    self._rule(action.rules, file.observations)
            else:
                self._rule(action.rules, file.current)

    def _rule(self, rules: dict[str, Placed], known: Collection[str]) -> None:
        if (name := self.tokens.take()) not in known:
            is_word = name[:1].isalnum() and name.lower() not in _SECTIONS
            fix = near_name(name, known) if is_word else "Check the brackets, and the block's end."
            raise InputError(f"{quoted(name)} is no variable that belongs here", fix)
        if name in rules:
            raise InputError(f"'{name}' has two diagrams", "Remove one.")
        rules[name] = self._placed()

    def _placed(self) -> Placed:
        place = self.tokens.place
        return Placed(self._diagram(0), place)

    def _diagram(self, depth: int) -> Diagram | Combination:
        tokens = self.tokens
        if depth > MAX_DEPTH:
            raise InputError(f"the nesting is over the limit of {MAX_DEPTH}", "Use [+ ...] or dd.")
        if tokens.accept("["):
            return self._arithmetic(depth + 1)
        tokens.expect("(", "A diagram begins with ( or [.")
        if tokens.peek() in self._variables and tokens.peek(1) == "(":
            return self._branching(self._variables[tokens.take()], depth + 1)
        if _NAME.fullmatch(tokens.peek().rstrip("'")) and not tokens.peek()[0].isdigit():
            found = self._by_name(tokens.take())
            tokens.expect(")", "A named diagram stands alone in its brackets.")
            return found
        row = [tokens.number("a number")]
        while not tokens.accept(")"):
            row.append(tokens.number("a number or ')'"))
        if len(row) == 1:
            return row[0]
        own = self._rows.setdefault(len(row), Variable(None, range(len(row))))
        return self.diagrams.branching(own, row)

    def _branching(self, variable: Variable, depth: int) -> Diagram:
        """A value without a branch gets 0."""
        tokens, positions, children = self.tokens, self._positions[variable], dict[int, Diagram]()
        while tokens.accept("("):
            if (word := tokens.take()) not in positions:
                cause = f"{quoted(word)} is no value of {variable.var and variable.var.name}"
                raise InputError(cause, near_name(word, positions))
            if positions[word] in children:
                raise InputError(f"there are two branches for '{word}'", "Remove one.")
            children[positions[word]] = self.diagrams.worked_out(self._diagram(depth))
            tokens.expect(")", _CLOSE_IT)
        tokens.expect(")", _CLOSE_IT)
        return self.diagrams.branching(variable, [children.get(k, 0) for k in positions.values()])

    def _by_name(self, name: str) -> Diagram | Combination:
        """Besides those of the file, SAMEx keeps x as it is, and xv sets x to v."""
        file, branching = self.file, self.diagrams.branching
        if name in self._named:
            return self._named[name]

        def certain(variable: Variable, position: int) -> Diagram:
            return branching(variable, [int(k == position) for k in range(len(variable.values))])

        if name.startswith("SAME") and (kept := file.current.get(name[4:])):
            entered = file.entered[name[4:]]
            return branching(kept, [certain(entered, k) for k in range(len(kept.values))])
        for cut in range(1, min(len(name), 1000)):
            if (given := file.entered.get(name[:cut])) and name[cut:] in self._positions[given]:
                return certain(given, self._positions[given][name[cut:]])
        if name in self._variables:
            raise InputError(f"'{name}' has no branches", "Write (name (value diagram) ...).")
        fix = near_name(name, [*self._named, *self._variables])
        raise InputError(f"{quoted(name)} is no variable and no diagram", fix)

    def _arithmetic(self, depth: int) -> Diagram | Combination:
        tokens, diagrams = self.tokens, self.diagrams
        if (sign := tokens.take()) == "#":
            if (variable := self._variables.get(name := tokens.take())) is None:
                raise InputError(f"{quoted(name)} is no variable", near_name(name, self._variables))
            given = diagrams.worked_out(self._diagram(depth))
            weights = diagrams.branching(variable, diagrams.weights(given, variable))
            tokens.expect("]", _CLOSE_IT)
            return diagrams.applied(_share, weights, diagrams.summed_over(weights, variable))
        if sign not in ("+", "*"):
            raise InputError(f"{quoted(sign)} is no operator", "Use [+ ...], [* ...] or [# x ...].")
        operation, operands = operator.add if sign == "+" else operator.mul, []
        while not tokens.accept("]"):
            operands += operands_of(self._diagram(depth), operation)
            if len(operands) > MAX_OPERANDS:
                raise InputError(f"there are over the limit of {MAX_OPERANDS:,} operands")
        return Combination(operation, tuple(operands))


def _share(weight: Number, total: Number) -> Number:
    return Fraction(weight) / total if total else 0
