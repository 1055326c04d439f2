"""From the options of a command to the abstractions that it judges, for models and logs alike."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from absel_verify.core.argument_types import AbstractionLike, AbstractionsLike
from absel_verify.core.budget import checkpoint, loading
from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike
from absel_verify.model.expressions.scope import Scope
from absel_verify.model.factored_mdp import Abstraction, Model
from absel_verify.model.memory import remembering, with_frames
from absel_verify.model.spec.abstractions import abstraction_in, abstraction_of, scope_of

LabelsLike = PathLike | Iterable[PathLike]


class Candidates(NamedTuple):
    model: Model  # with a component for each `prev(...)` of the abstractions
    abstractions: list[Abstraction]


def read_candidates(
    model: Model,
    keep: AbstractionLike | None = None,
    drop: AbstractionLike | None = None,
    abstractions: AbstractionsLike | None = None,
    leave_one_out: bool = False,
    *,
    frames: int = 1,
    labels: LabelsLike | None = None,
) -> Candidates:
    """Those that were asked for, or else the model's own. `labels` are files of labels."""
    scope, place = scope_of(model), Place(model.name)
    files = [labels] if isinstance(labels, str | os.PathLike) else labels or ()
    asked = [*asked_for(keep, drop, abstractions), *((None, Path(file)) for file in files)]
    with loading(place):
        found = [_named(abstraction_of(model, spec, name, scope), name) for name, spec in asked]
        found += _each_left_out(scope) if leave_one_out else []
        if not (found := found or list(model.abstractions.values())):
            raise InputError(
                "there is no abstraction to check",
                "Use --keep a,b, --drop c or --leave-one-out, or let `suggest` find some.",
                place,
            )
        found = framed(found, frames, scope)
        return Candidates(remembering(model, found), found)


def candidates_in(
    scope: Scope,
    place: Place,
    keep: AbstractionLike | None = None,
    drop: AbstractionLike | None = None,
    abstractions: AbstractionsLike | None = None,
    leave_one_out: bool = False,
) -> list[Abstraction]:
    """The same where there is no model, as among the features of a log. It may be none."""
    asked = asked_for(keep, drop, abstractions)
    found = [_named(abstraction_in(scope, spec, name, place), name) for name, spec in asked]
    return found + (_each_left_out(scope) if leave_one_out else [])


def framed(abstractions: Iterable[Abstraction], frames: int, scope: Scope) -> list[Abstraction]:
    return [with_frames(one, frames, scope.memories, scope.components) for one in abstractions]


def asked_for(
    keep: AbstractionLike | None, drop: AbstractionLike | None, several: AbstractionsLike | None
) -> list[tuple[str | None, AbstractionLike]]:
    """Each abstraction that was asked for, with its name if it has one."""
    specs: list[AbstractionLike] = [] if keep is None else [keep]
    specs += [] if drop is None else [{"drop": drop}]
    if isinstance(several, Mapping):
        return [*((None, spec) for spec in specs), *((str(k), v) for k, v in several.items())]
    if several is not None:
        is_one = isinstance(several, str) or getattr(several, "ndim", 0) == 1 or callable(several)
        specs += [several] if is_one else several  # type: ignore[list-item]
    return [(None, spec) for spec in specs]


def _named(abstraction: Abstraction, name: str | None) -> Abstraction:
    return replace(abstraction, name=name) if name and name != abstraction.name else abstraction


def _each_left_out(scope: Scope) -> list[Abstraction]:
    every, found = scope.droppable, []
    for name in every:
        checkpoint()
        found.append(Abstraction(f"without {name}", {k: v for k, v in every.items() if k != name}))
    return found
