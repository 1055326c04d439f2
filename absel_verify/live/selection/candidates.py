"""Reading candidates among the features of an observation, and tiling their real values."""

from __future__ import annotations

import inspect
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from absel_verify.core.argument_types import AbstractionLike
from absel_verify.core.errors import InputError, Place
from absel_verify.learners.state_models import StateModel
from absel_verify.live.agent.sensors import chosen
from absel_verify.live.selection.views import HistoryFunction, Senses
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions import parser
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Rule
from absel_verify.model.expressions.scope import Scope
from absel_verify.model.expressions.tree import Const, Expr, Var, make, now
from absel_verify.model.factored_mdp import Abstraction, keeping
from absel_verify.model.spec.candidates import candidates_in
from absel_verify.simulation.spaces import Layout

DEFAULT_TILES = 10

_SLICE = re.compile(r"\w+\[[-\d\s]*:[-\d\s]*\]")
_FEW_VALUES = 32
_LOOSEST_BOUNDS = 20  # times the range that random play meets

Asked = list[tuple[str | None, AbstractionLike]]


@dataclass
class _SensorScope(Scope):
    aliases: Mapping[str, str] = field(default_factory=dict)

    word_for_component = "feature"

    def declared_name(self, name: str) -> str:
        return self.aliases.get(name, name)


def scope_of_layout(layout: Layout, actions: Sequence[Value]) -> Scope:
    values = {feature.name: feature.values for feature in layout.features}
    aliases = {a: one.name for one in layout.features for a in one.aliases if a not in values}
    families: dict[str, tuple[str, ...]] = {}
    for name in (name for one in layout.features for name in (one.name, *one.aliases)):
        if (member := re.fullmatch(r"(\w+)_\d+", name)) and member[1] not in values:
            families[member[1]] = (*families.get(member[1], ()), name)
    features = {alias: Rule(now(name)) for alias, name in aliases.items()}
    return _SensorScope(values, families, actions=actions, features=features, aliases=aliases)


def split_off_functions(asked: Asked, scope: Scope) -> tuple[Asked, dict[str, HistoryFunction]]:
    """Each function of the history becomes a variable, and a candidate that keeps it."""
    functions: dict[str, HistoryFunction] = {}
    found: Asked = []
    for number, (name, spec) in enumerate(asked, 1):
        if isinstance(spec, StateModel):
            name, spec = name or spec.name, spec.state_after
        if callable(spec) and not _takes_components(spec, scope):
            own = getattr(spec, "__name__", type(spec).__name__)
            name = name or (own if own.isidentifier() else f"function_{number}")
            functions[variable := f"{name}(history)"] = spec
            spec = keeping([variable], name)
        found.append((name, spec))
    return found, functions


def _takes_components(function: HistoryFunction, scope: Scope) -> bool:
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # compiled code may have no signature
        return False
    return bool(parameters) and all(scope.named.keys() >= {name} for name in parameters)


def among_features(asked: Asked, layout: Layout, scope: Scope, place: Place) -> list[Abstraction]:
    def without_slices(spec: AbstractionLike) -> AbstractionLike:
        if isinstance(spec, Mapping):
            return {key: without_slices(entries) for key, entries in spec.items()}  # type: ignore[arg-type]
        if isinstance(spec, str):
            return _SLICE.sub(lambda found: ",".join(chosen(layout, [found[0]]).values()), spec)
        return spec

    found = []
    for name, spec in asked:
        if isinstance(spec, Abstraction):
            found.append(spec)
            continue
        name = name or (",".join(parser.split_list(spec)) if isinstance(spec, str) else None)
        found += candidates_in(scope, place, abstractions={name or "": without_slices(spec)})
    return found


def require_distinct(candidates: Sequence[Abstraction], place: Place) -> None:
    if not candidates:
        fix = "Give several, as in --keep a,b --keep a,b,c."
        raise InputError("there is no candidate to select", fix, place)
    [(name, times)] = Counter(one.name for one in candidates).most_common(1)
    if times > 1:
        raise InputError(f"the candidate '{name}' is given twice", "Give each once.", place)


def tiled(
    candidate: Abstraction, senses: Senses, samples: Mapping[Expr, Iterable[Value]], tiles: int
) -> Abstraction:
    """With each entry of real values cut into so many tiles. `samples` are what random play saw."""
    entries = {}
    for label, rule in candidate.entries.items():
        if ends := _ends(rule.expr, candidate, senses, samples.get(rule.expr)):
            width = Fraction(f"{(ends[1] - ends[0]) / tiles:.2g}")
            first = round(ends[0] / width)
            tile = make(ops.FLOOR_DIVIDE, rule.expr, Const(width))
            tile = make(ops.MIN, make(ops.MAX, tile, Const(first)), Const(first + tiles - 1))
            if candidate.memory:
                mark = Const(senses.hidden)
                tile = make(ops.IF, make(ops.EQUAL, rule.expr, mark), mark, tile)
            subject = label if isinstance(rule.expr, Var) else f"({label})"
            label = f"clip({subject} // {float(width):g}, {first}, {first + tiles - 1})"
            rule = rule.rewritten(tile)
        entries[label] = rule
    return replace(candidate, entries=entries)


def _ends(
    expr: Expr, candidate: Abstraction, senses: Senses, sample: Iterable[Value] | None
) -> tuple[float, float] | None:
    """The range to tile: a feature's bounds if they are of use, and else that of the sample."""
    while isinstance(expr, Var) and expr.name in candidate.memory:
        expr = candidate.memory[expr.name].source
    real = (one for one in senses.layout.features if one.values is None)
    feature = next((one for one in real if now(one.name) is expr), None)
    is_bounded = feature and feature.low is not None and feature.high is not None
    bounds = (feature.low or 0, feature.high or 0) if feature and is_bounded else None
    if sample is None:
        return bounds if bounds and bounds[0] < bounds[1] else None
    numbers = np.array([x for x in sample if isinstance(x, float) and math.isfinite(x)])
    if len(np.unique(numbers)) <= _FEW_VALUES or (numbers % 1 == 0).all():
        return None
    if bounds and bounds[1] - bounds[0] <= _LOOSEST_BOUNDS * np.ptp(numbers):
        return bounds
    low, high = np.quantile(numbers, [0.005, 0.995]).tolist()
    return (low, high) if low < high else (numbers.min(), numbers.max())
