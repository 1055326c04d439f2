"""The model of an enumerated environment."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from absel_verify.core.errors import Place
from absel_verify.formats.importers.environments import Factors
from absel_verify.formats.importers.explicit import (
    ExplicitMDP,
    explicit_model,
    feature_name,
)
from absel_verify.formats.importers.gymnasium.enumeration import CONFIDENCE, Enumeration
from absel_verify.formats.importers.gymnasium.factored import factored_model
from absel_verify.formats.importers.gymnasium.frozen import components_of, text_of
from absel_verify.formats.importers.gymnasium.table import EnvironmentTable, TableEntry
from absel_verify.formats.importers.gymnasium.unrolling import Unrolling
from absel_verify.model.expressions.numbers import ONE, ZERO, Value
from absel_verify.model.factored_mdp import OBSERVED, Model
from absel_verify.model.transition_kernel import Integers

_MOST_TRANSITIONS_AS_RULES = 10_000  # more are held in arrays, with features for components
_TIME = "step_count"  # where the environment has no counter of its own


def enumerated_model(
    found: Enumeration, factors: Factors | None, keys: Mapping[str, Value], place: Place
) -> Model:
    """`factors` name the parts of the attribute `s`, which Gymnasium's toy tasks have."""
    is_plain, horizon = found.horizon()
    mdp, sight, time, cut_at = Unrolling(found, is_plain, horizon).mdp()
    columns, families, seen = _columns(found, factors, sight, time)
    components = {name: _as_array(column)[sight] for name, column in columns.items()}
    notes = []
    if not is_plain:
        counters = found.simulator.counters or {(0, _TIME): (ONE, ZERO)}
        (_, name), (rate, first) = max(counters.items())
        components[name := _unused(name, components)] = int(first) + int(rate) * time
        notes.append(f"The steps taken do more than end an episode, so {name} is in the state.")
    if not found.has_all_twins:
        notes.append(
            f"The state that was given held for {len(found.twins):,} further copies of the "
            "environment. For the rest it is taken on trust."
        )
    components = components or {"nothing": np.zeros(len(sight), int)}
    settings = {"name": place.file, "horizon": horizon if is_plain else None, **keys}
    settings["estimated"] = settings.get("estimated") or _estimated(found, cut_at)
    if len(mdp.source) > _MOST_TRANSITIONS_AS_RULES:
        observed = list(map(feature_name, seen)) if isinstance(seen, list) else seen[sight]
        settings["abstractions"] = {OBSERVED: observed, **(keys.get("abstractions") or {})}
        return explicit_model(mdp, components, settings, place, families).with_notes(notes)
    states = list(zip(*(column.tolist() for column in components.values()), strict=True))
    if not isinstance(seen, list):
        labels = dict(zip(states, seen[sight].tolist(), strict=True))
        rows = [[*state, label] for state, label in labels.items()]
        seen = {"given": list(components), "labels": [*rows, [*"_" * len(components), rows[0][-1]]]}  # type: ignore[assignment]
    settings["abstractions"] = {OBSERVED: seen, **(keys.get("abstractions") or {})}
    model = factored_model(_table(mdp, states), (list(components), tuple), settings)
    return replace(model, families=families).with_notes(notes)


def _estimated(found: Enumeration, cut_at: int | None) -> str | None:
    reasons = [f"enumerated by sampling, as {' and '.join(found.sampled)}"] * bool(found.sampled)
    for what, share in found.unseen.items():
        if share:
            reasons.append(
                f"outcomes that were never seen may hold up to {share:.2%} of a {what}'s chance, "
                f"at {CONFIDENCE:.0%} confidence"
            )
    if cut_at:
        reasons.append(
            f"to fit, its episodes are cut at {cut_at:,} steps, which leaves the best total reward "
            "as it is, though a slow policy may earn more than is shown"
        )
    if carried := ", ".join(sorted(found.simulator.carried)):
        reasons.append(f"it is the next episode only, as {carried} carries over to later ones")
    inherited = getattr(found.copies.layers[-1], "estimated", None)  # as `to_gymnasium` sets it
    return "; ".join([*reasons, inherited] if isinstance(inherited, str) else reasons) or None


def _as_array(column: Sequence[Value]) -> np.ndarray:
    is_whole = all(type(item) is int and abs(item) < 2**62 for item in column)
    return np.array(column, int if is_whole else object)


def _unused(name: str, taken: Mapping[str, object]) -> str:
    name = name.lstrip("_") or name
    while name in taken or name in ("action", OBSERVED):
        name += "_"
    return name


def _columns(
    found: Enumeration, factors: Factors | None, sight: Integers, time: Integers
) -> tuple[dict[str, list[Value]], dict[str, tuple[str, ...]], list[str] | np.ndarray]:
    """By sight: the components, and their families. Then what the agent observes, as the names
    of components if those show it, and else as a label for each sight."""
    nodes, observations = zip(*found.sights, strict=True)
    columns: dict[str, list[Value]] = {}
    families: dict[str, tuple[str, ...]] = {}

    def add(name: str, column: Sequence[Hashable]) -> None:
        parts = components_of(name := _unused(name, {**columns, **families}), column)
        members = []
        for part, values in parts.items():
            members.append(part := _unused(part, {**columns, **families}))
            columns[part] = values
        if members and members != [name]:
            families[name] = tuple(members)

    states, core = [node.state for node in nodes], len(found.copies.layers) - 1
    for slot, column in found.simulator.columns(states).items():
        if factors and slot == (core, "s") and all(isinstance(item, int) for item in column):
            for name, part in zip(
                factors[0], zip(*map(factors[1], column), strict=True), strict=True
            ):
                add(name, list(map(found.copies.freeze, part)))
        else:
            add(slot[1], column)
    # What does not follow from the attributes and the time was drawn during the step.
    for name, drawn in (("action_mask", [node.offered for node in nodes]), ("obs", observations)):
        if len(set(zip(states, drawn, strict=True))) > len(set(states)):
            met = {
                (states[k], t, drawn[k]) for k, t in zip(sight.tolist(), time.tolist(), strict=True)
            }
            if len(met) > len({one[:2] for one in met}):
                add(name, drawn)
    return columns, families, _observed(columns, observations)


def _observed(
    columns: Mapping[str, list[Value]], seen: Sequence[Hashable]
) -> list[str] | np.ndarray:
    parts = components_of("obs", seen)
    kept = [
        next((name for name in columns if columns[name] == part), None) for part in parts.values()
    ]
    if None not in kept:
        return list(dict.fromkeys(map(str, kept)))
    if len(parts) > 1:
        parts = components_of("obs", list(map(text_of, seen)))
    return _as_array(next(iter(parts.values())))


def _table(mdp: ExplicitMDP, states: Sequence[tuple[Value, ...]]) -> EnvironmentTable:
    """States that differ only in the reward that led to them have the same moves."""
    exact, moves = mdp.floats.exact, defaultdict(lambda: defaultdict(list))  # type: ignore[var-annotated]
    stands_for: dict[tuple[Value, ...], int] = {}
    columns = (mdp.source, mdp.action, mdp.target, mdp.chance, mdp.reward)
    for source, action, target, chance, reward in zip(*(c.tolist() for c in columns), strict=True):
        if stands_for.setdefault(states[source], source) == source:
            entry = TableEntry(
                exact(chance), states[target], exact(reward), bool(mdp.terminal[target])
            )
            moves[states[source]][mdp.actions[action]].append(entry)
    start = {states[k]: exact(float(mdp.start[k])) for k in np.flatnonzero(mdp.start).tolist()}
    return EnvironmentTable({state: dict(row) for state, row in moves.items()}, start, [])
