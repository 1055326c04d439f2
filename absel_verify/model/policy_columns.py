"""What the columns of a policy table mean in a model."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping, Sequence, Set
from pathlib import Path

from absel_verify.core.argument_types import AbstractionLike
from absel_verify.core.delimited import find_column
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.files import PathLike
from absel_verify.model.expressions.memory import HIDDEN
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.scope import Scope
from absel_verify.model.expressions.tree import Const
from absel_verify.model.factored_mdp import Abstraction, Model
from absel_verify.model.memory import with_frames
from absel_verify.model.spec.abstractions import abstraction_of, scope_of

ACTION, PROBABILITY, TIME = "action", "probability", "time"

_LONGEST_STEM = 80
_LAG = re.compile(r"prev\(.*?(?:, (\d{1,3}))?\)'*")


def free_title(title: str, model: Model) -> str:
    """`title`, with as many underscores after it as set it apart from the model's own names."""
    scope = scope_of(model)
    while scope.knows(title):
        title += "_"
    return title


def file_stem(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name)[:_LONGEST_STEM].strip("-.") or "policy"


def labels_beside(policy: PathLike) -> Path:
    return Path(policy).with_suffix(".labels")


def abstraction_of_columns(
    model: Model, cells: Mapping[str, Set[str]], keep: AbstractionLike | None, place: Place
) -> Abstraction:
    """One entry for each title in `cells`, in order.

    A title is an entry of `keep`, or else a component, a feature or an expression. Labels and
    contexts cannot be spelt in a title, so those are looked for in a file beside the table, and
    then among the model's own abstractions.
    """
    scope = scope_of(model)
    lags = (int(match[1] or 1) for title in cells if (match := _LAG.fullmatch(title)))
    frames = 1 + max(lags, default=0)

    def framed(abstraction: Abstraction) -> Abstraction:
        return with_frames(abstraction, frames, scope.memories, scope.components)

    def read(given: Abstraction | None) -> Abstraction:
        entries: dict[str, Rule] = {}
        for title in cells:
            if given and (name := find_column(title, given.entries)):
                rule = given.entries[name]
            else:
                name, rule = _entry(model, scope, title, place)
            if entries.setdefault(name, rule) is not rule or len(entries) <= list(cells).index(
                title
            ):
                raise InputError(f"there are two columns '{name}'", "Remove one.", place)
        memory = scope.memories.behind(rule.expr for rule in entries.values())
        return Abstraction(place.file or "policy", entries, memory)

    if keep is not None:
        return read(framed(abstraction_of(model, keep, scope=scope)))
    beside = labels_beside(place.file or "policy")
    if free_title("label", model) in cells and os.path.isfile(beside):
        return read(framed(abstraction_of(model, beside, scope=scope)))
    failure = None
    try:
        plain = read(None)
        if not _shows_hidden(model, plain, list(cells.values())):
            return plain
    except InputError as error:
        failure = error
    own = [one for one in map(framed, model.abstractions.values()) if set(cells) <= set(one.keep)]
    named = [one for one in own if file_stem(one.name) == Path(place.file or "").stem] or own
    if len({tuple(one.entries[title].expr for title in cells) for one in named}) > 1:
        fix = f"Say which it reads, as in --keep {named[0].name}."
        raise InputError("several of the model's abstractions have these columns", fix, place)
    if named:
        return read(named[0])
    if failure:
        raise failure
    return plain


def _shows_hidden(model: Model, plain: Abstraction, cells: Sequence[Set[str]]) -> bool:
    """Whether a component's column has a mark that is none of its values, as a context shows."""
    return any(
        name in model.components
        and bool(column & ({HIDDEN, model.hidden} - {*model.components[name].values}))
        for name, column in zip(plain.entries, cells, strict=True)
    )


def _entry(model: Model, scope: Scope, title: str, place: Place) -> tuple[str, Rule]:
    known = [*scope.components, *scope.features]
    if name := find_column(title, known):
        return name, scope.named[name]
    fix = near_name(title, [*known, ACTION, PROBABILITY])
    if title.casefold().rstrip("_") == "label":
        fix = "Give the file of labels with --labels."
    try:
        entries = abstraction_of(model, [title], scope=scope).entries
    except InputError as error:
        if title != title.lower():
            with contextlib.suppress(InputError):
                return _entry(model, scope, title.lower(), place)
        if "(" in title:
            cause = f"the column '{title}' is no expression of the state: {error.cause}"
            raise InputError(cause, "Correct it, or leave it out with --ignore.", place) from None
        entries = {}
    if len(entries) != 1 or any(
        isinstance(rule.expr, Const) and title.isidentifier() for rule in entries.values()
    ):
        fix += " To leave it out, use --ignore."
        raise InputError(f"the column '{title}' is no component", fix, place)
    [entry] = entries.items()
    return entry
