"""Building a model from its description: the keys of the model file, as plain data."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.files import PathLike, read_text
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions import parser as syntax
from absel_verify.model.expressions.compiler import Context
from absel_verify.model.expressions.evaluation import value
from absel_verify.model.expressions.limits import (
    MAX_COMPONENTS,
    MAX_FILE_BYTES,
    MAX_HORIZON,
    MAX_TOTAL_ENTRIES,
    MAX_TOTAL_VALUES,
    MAX_VALUES,
)
from absel_verify.model.expressions.memory import unused_mark
from absel_verify.model.expressions.numbers import Number, Rounding, Value, is_number, show
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.scope import Scope
from absel_verify.model.expressions.tree import FALSE, TRUE, Const, Expr, Kind, local, make, now
from absel_verify.model.factored_mdp import Abstraction, Component, Model
from absel_verify.model.spec.abstractions import read_abstraction, read_condition, scope_of
from absel_verify.model.spec.located import Located, blaming
from absel_verify.model.spec.rules import exact, read_constant, read_rule
from absel_verify.model.spec.selection import read_selection
from absel_verify.model.spec.yaml_reader import naming_pasted_text, read_yaml
from absel_verify.model.validation import check_abstractions, validate

MODEL_FORMAT = 1
CRITERION_KEYS = ("discount", "horizon")
SETTINGS = (*CRITERION_KEYS, "name", "abstractions", "selection", "reward_noise", "estimated")
KEYS = (
    *("format", "constants", "actions", "components", "locals", "reward", "terminal", "available"),
    *("features", "notes", *SETTINGS),
)
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,99})", re.ASCII)


def build_model(**description: object) -> Model:
    """A model from Python, with the keys of the model file.

    Args:
        **description: The keys of the model file. A rule may also be a function or an array.

    Returns:
        The model, with every rule checked.

    Raises:
        InputError: A key or a rule is wrong. The message names it.

    Example:
        >>> lamp = {"values": [0, 1], "start": 0, "next": "lamp ^ (action == flip)"}
        >>> build_model(
        ...     actions=["stay", "flip"],
        ...     components={"lamp": lamp},
        ...     reward=lambda lamp: {lamp: 0.9, 2: 0.1},
        ... )
        <Model model: 1 components, 2 actions>
    """
    return _Builder(Located(description), "model", {}).model()


def read_model_file(path: PathLike, constants: Mapping[str, object] | None = None) -> Model:
    return read_model_text(read_text(path, max_bytes=MAX_FILE_BYTES), str(path), constants)


def read_model_text(text: str, file: str, constants: Mapping[str, object] | None = None) -> Model:
    def read(text: str) -> Model:
        entry = Located(read_yaml(text, file), Place(file, 1))
        return _Builder(entry, Path(file).stem, constants or {}).model()

    return naming_pasted_text(read, text, file)


def with_settings(model: Model, settings: Mapping[str, object], place: Place) -> Model:
    """A model whose rules were made elsewhere, with the model file's other keys read into it."""
    entry = Located(settings, place)
    entry.allow_keys(SETTINGS)
    scope = scope_of(model)
    scope.hidden = unused_mark(scope.words)
    builder = _Builder(entry, model.name, {})
    return builder.with_settings(replace(model, hidden=scope.hidden), Context(scope))


def with_criterion(model: Model, settings: Mapping[str, object], place: Place) -> Model:
    """`model` with another `discount` or `horizon`. None takes either away."""
    for name in settings.keys() - CRITERION_KEYS:
        fix = near_name(name, CRITERION_KEYS)
        raise InputError(f"this source has no constant '{name}'", fix, place)
    return _Builder(Located(settings, place), model.name, {}).with_criterion(model)


class _Builder:
    def __init__(self, top: Located, default_name: str, overrides: Mapping[str, object]) -> None:
        if not top.is_map:
            raise top.error("this is not a model", "A model file is a map with 'components'.")
        self.top, self.default_name = top, default_name
        self._check_format()
        top.allow_keys(KEYS)
        self.rounding = Rounding()
        self.declared: dict[str, str] = {"action": "the action"}
        self.families: dict[str, tuple[str, ...]] = {}
        self.constants: dict[str, Value] = {}
        self._read_constants(overrides)

    def model(self) -> Model:
        top = self.top
        actions = top.get("actions")
        action_values = self._values(actions.called("actions")) if actions else ("act",)
        members = self._members("component", top.need("components", "{x: {values: ...}}"))
        if not members:
            raise top.child("components").error("there are no components", "Add at least one.")
        values = self._component_values(members)
        local_members = self._members("local", top.get("locals"))
        local_rules: dict[str, Callable[[], Expr]] = {}
        section, features = top.get("features"), dict[str, Rule]()
        declared = section.named("rules") if section else {}
        scope = Scope(
            values,
            self.families,
            self.constants,
            action_values,
            local_rules,
            self.rounding,
            features=features,
            feature_values=[
                self._values(e.child("values")) for e in declared.values() if _has_values(e)
            ],
        )
        scope.hidden = unused_mark(scope.words)
        context = Context(scope)
        for name, (entry, index) in local_members.items():
            rule = entry.child("rule") if index else entry
            local_rules[name] = _on_demand(name, rule, context.member(*index) if index else context)
        for name, entry in declared.items():
            self._declare(name, "feature", entry)
            rule = (entry.child("rule") if _has_values(entry) else entry).called(f"feature {name}")
            features[name] = Rule(
                read_condition(rule, context, "a feature", [Kind.NOW]).expr, rule.place
            )
        model = Model(
            name=self.default_name,
            actions=action_values,
            components=dict(self._components(members, values, context)),
            locals={k: Rule(local_rules[k](), e.place) for k, (e, _) in local_members.items()},
            reward=self._reward(context),
            terminal=self._terminal(context),
            available=self._available(context),
            episodic=top.data.get("terminal") not in (None, False),
            families={k: names for k, names in self.families.items() if k not in local_rules},
            constants=self.constants,
            notes=self._notes(),
            features=features,
            hidden=scope.hidden,
        )
        return self.with_settings(model, context, validate)

    def with_settings(
        self, model: Model, context: Context, check: Callable[[Model], None] = check_abstractions
    ) -> Model:
        top = self.top
        model = replace(
            self.with_criterion(model),
            name=str(top.data.get("name") or self.default_name),
            reward_noise=self._number("reward_noise", 0, "of at least 0", lambda x: x >= 0),
            abstractions={**model.abstractions, **self._abstractions(context)},
            estimated=str(top.data["estimated"]) if top.data.get("estimated") else model.estimated,
        )
        check(model)
        if selection := top.get("selection"):
            model = replace(model, selection=read_selection(model, selection.called("selection")))
        return model.with_notes([*model.notes, *self.rounding.notes])

    def _notes(self) -> tuple[str, ...]:
        if (entry := self.top.get("notes")) is None:
            return ()
        return tuple(map(str, entry.data if entry.is_list else [entry.data]))

    def _check_format(self) -> None:
        if (entry := self.top.get("format")) and entry.data != MODEL_FORMAT:
            raise entry.error(
                f"the model has format {entry.data}, and this version reads format {MODEL_FORMAT}",
                "Upgrade absel-verify.",
            )

    def _declare(self, name: str, what: str, entry: Located) -> None:
        if name in self.declared:
            raise entry.error(f"'{name}' is already {self.declared[name]}", "Rename one of them.")
        self.declared[name] = f"a {what}"

    def _constant_context(self) -> Context:
        return Context(Scope(constants=self.constants, rounding=self.rounding))

    def _read_constants(self, overrides: Mapping[str, object]) -> None:
        section = self.top.get("constants")
        entries = section.named("numbers or lists") if section else {}
        for name in overrides:
            if name not in entries:
                fix = near_name(name, entries) or "This model has no constants."
                raise InputError(f"unknown constant '{name}'", fix, Place(self.top.place.file))
        for name, entry in entries.items():
            self._declare(name, "constant", entry)
            source = Located(overrides[name], entry.place) if name in overrides else entry
            source = source.called(f"constant {name}")
            found = self._constant(source)
            if isinstance(found, str) and not isinstance(entry.data, str):
                raise source.error(f"'{found}' is not a number or a list", "Set it to one.")
            self.constants[name] = found

    def _constant(self, entry: Located) -> Value:
        if entry.is_list:
            items = [Const(self._constant(item)) for item in entry.elements("values")]
            with blaming(entry.place):
                return value(make(ops.LIST, *items), {})
        text = entry.data
        if isinstance(text, str) and syntax.is_plain_name(text) and text not in self.constants:
            return text
        return read_constant(entry, self._constant_context())

    def _number(
        self, key: str, default: Number, wanted: str, fits: Callable[[Number], bool]
    ) -> Number:
        if (entry := self.top.get(key)) is None:
            return default
        found = read_constant(entry := entry.called(key), self._constant_context())
        if not is_number(found) or not fits(found):
            raise entry.error(f"{show(found)} is out of range", f"Give a number {wanted}.")
        return found

    def with_criterion(self, model: Model) -> Model:
        wanted = f"of whole steps from 1 to the limit of {MAX_HORIZON:,}"
        steps = self._number("horizon", 0, wanted, lambda x: x % 1 == 0 and 0 < x <= MAX_HORIZON)
        discount = self._number("discount", 1, "from 0 to 1", lambda x: 0 <= x <= 1)
        return replace(
            model,
            discount=discount if "discount" in self.top.data else model.discount,
            horizon=int(steps) or None if "horizon" in self.top.data else model.horizon,
        )

    def _count(self, entry: Located, already: int) -> int | None:
        if not entry.is_map or (given := entry.get("count")) is None:
            return None
        count = read_constant(given, self._constant_context())
        if type(count) is not int or count < 0:
            raise given.error(f"the count {show(count)} is not a whole number", "Give 0 or more.")
        if already + count > MAX_COMPONENTS:
            raise given.error(f"the count is over the limit of {MAX_COMPONENTS:,}", "Use fewer.")
        return count

    def _members(
        self, what: str, section: Located | None
    ) -> dict[str, tuple[Located, tuple[int, int] | None]]:
        """Each name of a section, families spelled out, with its index and its family's size."""
        members: dict[str, tuple[Located, tuple[int, int] | None]] = {}
        for name, entry in (section.named(f"{what}s") if section else {}).items():
            entry = entry.called(f"{what} {name}")
            self._declare(name, what, entry)
            is_family = what == "component" or (entry.is_map and "rule" in entry.data)
            count = self._count(entry, len(members)) if is_family else None
            if count is None:
                members[name] = entry, None
                if len(members) > MAX_COMPONENTS:
                    raise entry.error(f"there are over the limit of {MAX_COMPONENTS:,} {what}s")
                continue
            self.families[name] = tuple(f"{name}_{k}" for k in range(count))
            for k, member in enumerate(self.families[name]):
                self._declare(member, what, entry)
                members[member] = entry.called(f"{what} {member}"), (k, count)
        return members

    def _component_values(
        self, members: Mapping[str, tuple[Located, tuple[int, int] | None]]
    ) -> dict[str, tuple[Value, ...]]:
        values, shared, total = {}, {}, 0
        for name, (entry, index) in members.items():
            entry.allow_keys(("values", "start", "next", "count"))
            given = entry.need("values", "[0, 1]")
            varies = isinstance(given.data, str) and syntax.with_index(given.data, 0) != given.data
            key = name if varies else id(given.data)
            if key not in shared:
                shared[key] = self._values(given, index)
                if (total := total + len(shared[key])) > MAX_TOTAL_VALUES:
                    raise given.error(
                        f"the components have over the limit of {MAX_TOTAL_VALUES:,} values in all",
                        "Use fewer.",
                    )
            values[name] = shared[key]
        return values

    def _values(self, entry: Located, index: tuple[int, int] | None = None) -> tuple[Value, ...]:
        if entry.is_list:
            if len(entry.data[: MAX_VALUES + 1]) > MAX_VALUES:
                raise entry.error(f"there are over the limit of {MAX_VALUES:,} values")
            with blaming(entry.place):
                values = tuple(self._listed_value(item) for item in entry.data)
        else:
            context = self._constant_context()
            values = read_constant(entry, context.member(*index) if index else context)
        if not isinstance(values, tuple) or not values:
            raise entry.error("expected a list of values", "Write [a, b] or range(n).")
        checkpoint()
        for item in values:
            if type(item) is not int and (type(item) is not str or item in ("", "_")):
                fix = "Values are integers or words; look other numbers up in a constant list."
                raise entry.error(f"'{show(item)}' cannot be a value", fix)
        if len(set(values)) < len(values):
            raise entry.error("a value is listed twice", "List each once.")
        return values

    def _listed_value(self, data: object) -> Value:
        item = exact(data, self.rounding)
        if isinstance(item, str) and _INTEGER.fullmatch(item):
            return int(item)
        return self.constants[item] if type(self.constants.get(item)) is int else item

    def _components(
        self,
        members: Mapping[str, tuple[Located, tuple[int, int] | None]],
        values: Mapping[str, tuple[Value, ...]],
        outside: Context,
    ) -> Iterator[tuple[str, Component]]:
        allowed_in: dict[int, frozenset[Value]] = {}
        for name, (entry, index) in members.items():
            context, own = outside.member(*index) if index else outside, values[name]
            checkpoint()
            if id(own) not in allowed_in:
                allowed_in[id(own)] = frozenset(own)
            if len(own) == 1 and entry.get("start") is None:
                first = Located({own[0]: 1}, entry.place)
            else:
                first = entry.need("start", show(own[0]))
            first = first.called(f"start of {name}")
            start = Rule(read_rule(first, context, own), first.place, allowed_in[id(own)])
            for var in sorted(start.expr.reads):
                if var.kind != Kind.NOW:
                    raise first.error(f"a start rule cannot read {var}", "Read other components.")
            moving = (entry.get("next") or entry).called(f"next of {name}")
            expr = read_rule(moving, context, own) if entry.get("next") else now(name)
            yield name, Component(name, own, start, Rule(expr, moving.place, start.values))

    def _reward(self, context: Context) -> tuple[Rule, ...]:
        if (entry := self.top.get("reward")) is None:
            return ()
        entry = entry.called("reward")
        terms = entry.elements("rules") if entry.is_list else [entry]
        return tuple(Rule(read_rule(term, context), term.place, numeric=True) for term in terms)

    def _terminal(self, context: Context) -> Rule:
        if (entry := self.top.get("terminal")) is None:
            return Rule(FALSE)
        entered = replace(context, when=Kind.NEXT)
        return read_condition(entry.called("terminal"), entered, "terminal", [Kind.NEXT])

    def _available(self, context: Context) -> Rule:
        if (entry := self.top.get("available")) is None:
            return Rule(TRUE)
        return read_condition(
            entry.called("available"), context, "available", [Kind.NOW, Kind.ACTION]
        )

    def _abstractions(self, context: Context) -> dict[str, Abstraction]:
        section = self.top.get("abstractions")
        found: dict[str, Abstraction] = {}
        total = 0
        for name, entry in (section.named("lists of components") if section else {}).items():
            count = self._count(entry, len(found))
            for k in [None] if count is None else range(count):
                member = name if k is None else f"{name}_{k}"
                if member in found:
                    raise entry.error(f"there are two abstractions '{member}'", "Rename one.")
                inside = context if k is None else context.member(k, count or 0)
                found[member] = read_abstraction(member, entry, inside)
                total += len(found[member].entries)
                if max(total, len(found[member].entries) * (count or 0)) > MAX_TOTAL_ENTRIES:
                    cause = f"in all they keep over the limit of {MAX_TOTAL_ENTRIES:,} entries"
                    raise entry.error(cause, "List fewer, and name others with --keep or --drop.")
        return found


def _has_values(feature: Located) -> bool:
    """A feature that gives words of its own lists them, as a component does."""
    return feature.is_map and feature.data.keys() == {"values", "rule"}


def _on_demand(name: str, entry: Located, context: Context) -> Callable[[], Expr]:
    """A local's rule, read when first needed, since locals may be written in any order."""
    reading = False

    @functools.cache
    def rule() -> Expr:
        nonlocal reading
        if reading:
            raise entry.error(
                f"there is a cycle of same-step arcs through {local(name)}",
                "Let one of them read a current value.",
            )
        reading = True
        return read_rule(entry, context)

    return rule
