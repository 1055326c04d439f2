"""What the formats other than the model file have in common, such as what `--set` changes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.model.expressions.compiler import Context
from absel_verify.model.expressions.limits import MAX_HORIZON
from absel_verify.model.expressions.numbers import Rounding, is_number, show
from absel_verify.model.expressions.scope import Scope
from absel_verify.model.factored_mdp import Model
from absel_verify.model.spec.located import Located
from absel_verify.model.spec.rules import read_constant

OBSERVED = "observed"  # the abstraction that keeps a source's own observations
CRITERION_KEYS = ("discount", "horizon")


def with_criterion(model: Model, settings: Mapping[str, object], place: Place) -> Model:
    """`model` with another `discount` or `horizon`. A horizon of None takes it away."""
    for name, given in settings.items():
        if name not in CRITERION_KEYS:
            fix = near_name(name, CRITERION_KEYS)
            raise InputError(f"this source has no constant '{name}'", fix, place)
        if given is None:
            model = replace(model, horizon=None) if name == "horizon" else model
            continue
        entry = Located(given, replace(place, part=name))
        number = read_constant(entry, Context(Scope(rounding=Rounding())))
        if name == "discount" and is_number(number) and 0 <= number <= 1:
            model = replace(model, discount=number)
        elif name == "horizon" and type(number) is int and 0 < number <= MAX_HORIZON:
            model = replace(model, horizon=number)
        else:
            wanted = "0 to 1" if name == "discount" else f"1 to {MAX_HORIZON:,} whole steps"
            raise entry.error(f"{show(number)} is out of range", f"Give {wanted}.")
    return model
