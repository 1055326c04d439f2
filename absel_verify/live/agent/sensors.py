"""The names of a simulator's sensors, and choosing among them."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Sequence
from typing import Any

from absel_verify.core.errors import InputError, near_name
from absel_verify.formats.importers.environments import factors_of
from absel_verify.formats.importers.sensor_names import (
    Names,
    aliases,
    given_names,
    own_names,
    shows_its_core,
)
from absel_verify.simulation.spaces import Feature, Layout, also_called, layout_of

_SLICE = re.compile(r"(\w+)\[\s*(-?\d*)\s*(:?)\s*(-?\d*)\s*\]")


def sensors_of(env: Any, names: Names | None = None) -> Layout:
    from gymnasium.spaces import Discrete

    space = env.observation_space
    layout = layout_of(space, "state" if isinstance(space, Discrete) else "obs")
    factors = factors_of(env) if shows_its_core(env) else None
    if factors and isinstance(space, Discrete) and not space.start:
        layout = _factored(factors[0], [factors[1](k) for k in range(space.n)])
    for known, first in (factors[0] if factors else own_names(env), True), (aliases(env), False):
        if len(known) == len(layout.features):
            layout = also_called(layout, known, first=first)
    if names is None:
        return layout
    return also_called(layout, given_names(names, len(layout.features)), first=True)


def _factored(names: Sequence[str], states: Sequence[Iterable[Any]]) -> Layout:
    rows = [[v if isinstance(v, str) else _number(v) for v in state] for state in states]
    columns = zip(names, zip(*rows, strict=True), strict=True)
    features = tuple(Feature(name, values=tuple(dict.fromkeys(all_))) for name, all_ in columns)
    numbered = (tuple(f.positions[v] for f, v in zip(features, row, strict=True)) for row in rows)
    return Layout(features, numbered=tuple(numbered))


def _number(value: float) -> float:
    return int(value) if value == int(value) else float(value)


def positions_by_name(features: Sequence[Feature]) -> dict[str, int]:
    """A main name wins over another feature's alias."""
    others = {alias: k for k, feature in enumerate(features) for alias in feature.aliases}
    return others | {feature.name: k for k, feature in enumerate(features)}


def chosen(layout: Layout, entries: str | Iterable[str]) -> dict[int, str]:
    """The sensors that names, families, patterns and slices choose, each as it was called."""
    known, found = positions_by_name(layout.features), dict[int, str]()
    for entry in entries.split(",") if isinstance(entries, str) else entries:
        if not isinstance(entry, str):
            raise InputError(f"{entry!r} is no sensor's name", "Write obs_0, or obs[0:5].")
        if not (entry := entry.strip()):
            continue
        if not (names := _matches(entry, sorted(known, key=known.__getitem__))):
            fix = "Use --frames for memory." if "(" in entry else near_name(entry, known)
            raise InputError(f"there is no sensor '{entry}'", fix)
        found |= {known[name]: name for name in names if known[name] not in found}
    return dict(sorted(found.items()))


def _matches(entry: str, names: Sequence[str]) -> list[str]:
    if entry in names:
        return [entry]
    part = _SLICE.fullmatch(entry)
    stem = re.escape(part[1] if part else entry)
    family = [name for name in names if re.fullmatch(rf"{stem}_\d+", name)]
    if not part:
        return family or [name for name in names if fnmatch.fnmatchcase(name, entry)]
    start, stop = (int(end) if end.strip("-") else None for end in (part[2], part[4]))
    if max(abs(start or 0), abs(stop or 0)) > len(family) > 0:
        raise InputError(f"'{entry}' is out of range", f"'{part[1]}' has {len(family)} entries.")
    return family[start:stop] if part[3] else family[start:][:1]
