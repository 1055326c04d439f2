"""Reading one abstraction: components or expressions, what to drop, contexts, or labels."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absel_verify.core.argument_types import AbstractionLike
from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.results import listed
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions import parser
from absel_verify.model.expressions.compiler import Context, UnknownFunction
from absel_verify.model.expressions.memory import HIDDEN, Memories, guarded
from absel_verify.model.expressions.numbers import is_number
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.scope import Scope
from absel_verify.model.expressions.tree import FALSE, TRUE, Const, Expr, Kind, Var, make
from absel_verify.model.factored_mdp import Abstraction, Model
from absel_verify.model.memory import remembering
from absel_verify.model.spec import labels
from absel_verify.model.spec.labels_file import read_labels_file
from absel_verify.model.spec.located import Located
from absel_verify.model.spec.rules import read_rule
from absel_verify.model.validation import check_state_rule

_MOST_STARS = 4  # more would make matching slow


def scope_of(model: Model) -> Scope:
    """The names that an abstraction of `model` may use."""
    base = model.without_memory
    return Scope(
        {name: part.values for name, part in base.components.items()},
        base.families,
        base.constants,
        base.actions,
        {name: (lambda rule=rule: rule.expr) for name, rule in base.locals.items()},  # type: ignore[misc]
        features=base.features,
        hidden=base.hidden,
        feature_values=[base.values_of_expression(r.expr) or () for r in base.features.values()],
        memories=Memories(
            {k: m for one in base.abstractions.values() for k, m in one.memory.items()}
            | dict(model.memory)
        ),
    )


def abstraction_of(
    model: Model, spec: AbstractionLike, name: str | None = None, scope: Scope | None = None
) -> Abstraction:
    """The abstraction that `spec` means for `model`. Judge it on `remembering(model, [it])`.

    `spec` is an `Abstraction`, the name of one of the model's, text such as "a,b // 2", the path
    of a file of labels, or anything that the model file accepts under `abstractions`.
    """
    if isinstance(spec, Abstraction):
        return spec
    scope = scope or scope_of(model)
    if isinstance(spec, str) and spec in model.abstractions and not scope.knows(spec):
        return model.abstractions[spec]
    if isinstance(spec, os.PathLike):
        found = Abstraction(name or Path(spec).stem, read_labels_file(spec, model, scope))
    else:
        found = _of_spec(scope, spec, name, Place(model.name))
    extended = remembering(model, [found])
    for rule in found.entries.values():
        check_state_rule(extended, rule)
    return found


def abstraction_in(
    scope: Scope, spec: AbstractionLike, name: str | None, place: Place
) -> Abstraction:
    """What `spec` means where there is no model, as among the features of a log."""
    found = _of_spec(scope, spec, name, place)
    for label in filter(str.isdigit, found.entries):
        if isinstance(found.entries[label].expr, Const):
            fix = f"The features are {listed(list(scope.components), 12)}."
            raise InputError(f"'{label}' is not a feature", fix, place)
    return found


def _of_spec(scope: Scope, spec: Any, name: str | None, place: Place) -> Abstraction:
    spec = sorted(spec) if isinstance(spec, set | frozenset) else spec
    if hasattr(spec, "iloc") and spec.ndim == 1:  # a pandas Series, whose index names the states
        spec = spec.tolist() if list(spec.index) == list(range(len(spec))) else spec.to_dict()
    if not name and labels.are_labels(spec, scope):
        own = getattr(spec, "__name__", "")
        name = own if own.isidentifier() else "labels"
    return read_abstraction(name or spec_name(spec), Located(spec, place), Context(scope))


def spec_name(spec: object) -> str:
    if isinstance(spec, dict):
        if "labels" in spec:
            return "labels"
        return "without " * ("drop" in spec) + spec_name(spec.get("drop", spec.get("keep", "")))
    entries = parser.split_list(spec) if isinstance(spec, str) else spec
    if not isinstance(entries, Sequence) or any(isinstance(item, dict) for item in entries):
        return "by context"
    return ",".join(map(str, entries)) or "nothing"


def read_abstraction(name: str, entry: Located, context: Context) -> Abstraction:
    entries = _entries(entry.called(f"abstraction {name}"), context.with_memory())
    return Abstraction(
        name, entries, context.scope.memories.behind(r.expr for r in entries.values())
    )


def _entries(entry: Located, context: Context) -> dict[str, Rule]:
    if labels.are_labels(entry.data, context.scope):
        return labels.read_labels(entry, context.scope)
    if entry.is_map and "labels" in entry.data:
        return labels.read_label_rows(entry, context)
    if entry.is_map:
        entry.allow_keys(labels.ABSTRACTION_KEYS)
        if ("keep" in entry.data) == ("drop" in entry.data):
            raise entry.error("give one of keep and drop", "For example drop: [noise].")
        if "drop" in entry.data:
            return _all_but(entry.child("drop"), context)
        entry = entry.child("keep")
    if entry.is_list and any(item.is_map for item in entry.elements("contexts")):
        return _by_context(entry, context)
    return _kept(entry, context)


def read_condition(entry: Located, context: Context, what: str, kinds: Sequence[Kind]) -> Rule:
    """A rule that may not draw, and reads only variables of the given kinds."""
    expr = read_rule(entry, context)
    if expr.random:
        raise entry.error(f"{what} may not draw", "Draw into a component, and read that.")
    for var in sorted(expr.reads):
        if var.kind not in kinds:
            raise entry.error(f"{what} cannot read {var}", "It can read the components.")
    return Rule(expr, entry.place, numeric=True)


def matching(text: str, scope: Scope) -> Sequence[str] | None:
    """The components, or else features, that a name, a family or a pattern stands for."""
    if text in scope.components or text in scope.features:
        return [text]
    if text in scope.families and all(m in scope.named for m in scope.families[text]):
        return scope.families[text]
    compact = text.replace(" ", "")
    if compact.count("*") > _MOST_STARS:
        return None
    wanted = re.compile(re.escape(compact).replace(r"\*", ".*").replace(r"\?", "."))
    for names in (scope.components, scope.features):
        if found := [name for name in names if wanted.fullmatch(name.replace(" ", ""))]:
            return found
    return None


def _items(entry: Located, scope: Scope) -> list[Located]:
    if isinstance(entry.data, str):
        texts = [entry.data] if scope.knows(entry.data) else parser.split_list(entry.data)
        return [Located(text, entry.place) for text in texts]
    return entry.elements("components or expressions")


def _kept(entry: Located, context: Context) -> dict[str, Rule]:
    entries: dict[str, Rule] = {}
    for item in _items(entry, context.scope):
        checkpoint()
        entries.update(_seen(item, context))
    return entries


def _seen(item: Located, context: Context) -> dict[str, Rule]:
    """The labelled rules that one entry of a list stands for."""
    text, scope = getattr(item.data, "__name__", None) or str(item.data).strip(), context.scope
    is_name = any(text in names for names in (scope.components, scope.families, scope.features))
    if is_name and not callable(item.data) and (names := matching(text, scope)):
        return {name: scope.named[name] for name in names}
    try:
        if text in scope.words and not scope.knows(text):
            raise item.error(f"'{text}' is a value", "List components or expressions.")
        expr = read_condition(item, context, "an abstraction", [Kind.NOW]).expr
    except InputError as error:
        # `a*b` is a product if it can be; only what is no expression is tried as a pattern.
        if names := matching(text, scope):
            return {name: scope.named[name] for name in names}
        if isinstance(error, parser.NotAnExpression) and "*" in text.replace("**", ""):
            raise item.error(f"no component matches '{text}'", _near(text, scope)) from None
        if isinstance(error, UnknownFunction) and text.partition("(")[0] in scope.families:
            raise item.error(f"unknown component '{text}'", _near(text, scope)) from None
        raise
    parts = expr.args if expr.op is ops.LIST else [expr]
    if all(isinstance(part, Var) for part in parts):
        return {part.name: Rule(part, item.place) for part in parts if isinstance(part, Var)}
    feature = {rule.expr: name for name, rule in scope.features.items()}
    if expr.op is ops.LIST and all(part in feature for part in parts):
        return {feature[part]: scope.features[feature[part]] for part in parts}
    if isinstance(index := context.bound.get("i"), Const) and is_number(index.value):
        text = parser.with_index(text, index.value)
    return {text: Rule(guarded(expr, scope.memories, scope.hidden), item.place)}


def _near(text: str, scope: Scope) -> str:
    return near_name(text, [*scope.families, *scope.components, *scope.features])


def _all_but(entry: Located, context: Context) -> dict[str, Rule]:
    scope = context.scope
    dropped = [scope.declared_name(label) for label in _kept(entry, context)]
    among_features = dropped and scope.droppable.keys() >= set(dropped)
    entries = dict(scope.droppable if among_features else scope.component_rules)
    for label in dict.fromkeys(dropped):
        if entries.pop(label, None) is None:
            fix = f"Only these can be dropped: {listed(list(scope.droppable), 12)}."
            raise entry.error(f"'{label}' is not a {scope.word_for_component}", fix)
    return entries


def _by_context(entry: Located, context: Context) -> dict[str, Rule]:
    """One entry a component, which shows its value where it is kept and the mark elsewhere."""
    contexts: list[tuple[Expr, dict[str, Rule]]] = []
    for case in entry.elements("contexts"):
        case.allow_keys(("when", "keep"))
        when = case.get("when")
        holds = read_condition(when, context, "an abstraction", [Kind.NOW]).expr if when else TRUE
        holds = guarded(holds, context.scope.memories, context.scope.hidden, FALSE)
        contexts.append((holds, _kept(case.need("keep", "[a, b]"), context)))
    names = dict.fromkeys([*context.scope.components, *(k for _, kept in contexts for k in kept)])
    entries = {}
    for name in names:
        is_ever_kept = any(name in kept for _, kept in contexts)
        hidden = Const(context.scope.hidden if is_ever_kept else HIDDEN)
        shown: Expr = hidden
        for holds, kept in reversed(contexts):
            shown = make(ops.IF, holds, kept[name].expr if name in kept else hidden, shown)
        entries[name] = Rule(shown, entry.place)
    return entries
