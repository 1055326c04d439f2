"""The model of an enumerated environment."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError, Place
from absel_verify.formats.importers.environments import USE_ANOTHER_COMMAND, Factors
from absel_verify.formats.importers.explicit import (
    ExactFloats,
    ExplicitMDP,
    explicit_model,
    feature_name,
)
from absel_verify.formats.importers.gymnasium.enumeration import CONFIDENCE, End, Enumeration, Move
from absel_verify.formats.importers.gymnasium.factored import factored_model
from absel_verify.formats.importers.gymnasium.frozen import components_of, text_of
from absel_verify.formats.importers.gymnasium.table import EnvironmentTable, TableEntry
from absel_verify.model.expressions.numbers import ONE, ZERO, Probability, Value, fraction, tidy
from absel_verify.model.factored_mdp import OBSERVED, Model
from absel_verify.model.transition_kernel import Integers, as_meant

MAX_TIMED_TRANSITIONS = 12_000_000

_MOST_TRANSITIONS_AS_RULES = 10_000  # more are held in arrays, with features for components
_TIME = "step_count"  # where the environment has no counter of its own


def enumerated_model(
    found: Enumeration, factors: Factors | None, keys: Mapping[str, Value], place: Place
) -> Model:
    """`factors` name the parts of the attribute `s`, which Gymnasium's toy tasks have."""
    is_plain, horizon = found.horizon()
    mdp, sight, time = _Unrolling(found, is_plain, horizon).mdp()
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
    settings["estimated"] = settings.get("estimated") or _estimated(found)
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


def _estimated(found: Enumeration) -> str | None:
    reasons = [f"enumerated by sampling, as {' and '.join(found.sampled)}"] * bool(found.sampled)
    for what, share in found.unseen.items():
        if share:
            reasons.append(
                f"outcomes that were never seen may hold up to {share:.2%} of a {what}'s chance, "
                f"at {CONFIDENCE:.0%} confidence"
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


class _Unrolling:
    """A state of the model is an arrival at some time. An arrival is a sight, whether the episode
    has ended, and which reward was paid where one step can pay several on the way to one sight."""

    def __init__(self, found: Enumeration, is_plain: bool, horizon: int | None) -> None:
        self.found, self.floats, self.is_plain = found, ExactFloats(), is_plain
        self.limit = None if is_plain else horizon
        self._arrivals: dict[tuple[int, bool, int], int] = {}
        self._rows: list[tuple[float, ...]] = []
        self._chances: dict[Probability, float] = {}
        self.start = {target: chance for target, chance, _ in self._entries(found.start)}
        nodes, listed = [node for node, _ in found.sights], 0
        while fresh := list(itertools.islice(self._arrivals, listed, None)):
            for sight, ended, _ in fresh:
                checkpoint()
                for action, moves in () if ended else nodes[sight].moves.items():
                    for move in moves[:1] if is_plain else moves:
                        span = (0, math.inf) if is_plain else move[:2]
                        self._rows += [(listed, action, *span, *e) for e in self._entries(move)]
                listed += 1

    def _entries(self, move: Move) -> list[tuple[int, float, float]]:
        chances: dict[tuple[int, bool], dict[float, Probability]] = defaultdict(dict)
        for (sight, reward, end), chance in move.outcomes.items():
            paid = chances[sight, end is not End.NONE]
            paid[reward] = paid.get(reward, ZERO) + chance
        return [
            (
                self._arrivals.setdefault((*way, k), len(self._arrivals)),
                self._chances.get(chance) or self._float(chance),
                self.floats(as_meant(reward)),
            )
            for way, paid in chances.items()
            for k, (reward, chance) in enumerate(paid.items())
        ]

    def _float(self, chance: Probability) -> float:
        return self._chances.setdefault(chance, self.floats(tidy(fraction(chance))))

    def mdp(self) -> tuple[ExplicitMDP, Integers, Integers]:
        """The model, and the sight and time of each of its states."""
        sight, ended, _ = np.array(list(self._arrivals)).T
        source, action, first, last, target, chance, reward = np.array(self._rows).T
        source, action, target = (column.astype(int) for column in (source, action, target))
        count, starts = len(sight), np.array(list(self.start))
        # Without a limit, the count of steps stops where it no longer matters.
        stop = self.limit or int(first.max()) + (not self.is_plain)
        alive, layers, total = np.isin(np.arange(count), starts), [], 0
        for time in range(stop + (self.limit is None)):
            due = (first <= time) & (time <= last)
            if time == stop:
                arcs = np.ones(due.sum()), (source[due], target[due])
                graph = sparse.csr_array(arcs, shape=(count, count))
                alive = np.isfinite(
                    csgraph.dijkstra(graph, indices=alive.nonzero()[0], min_only=True)
                )
            layers.append(np.flatnonzero(due & alive[source]))
            alive = np.bincount(target[layers[-1]], minlength=count).astype(bool) & (ended == 0)
            if (total := total + len(layers[-1])) > MAX_TIMED_TRANSITIONS:
                cause = f"with its count of steps it has over {MAX_TIMED_TRANSITIONS:,} transitions"
                raise InputError(cause, f"Give it a shorter limit on steps. {USE_ANOTHER_COMMAND}")
            if not alive.any():
                break
        rows = np.concatenate(layers)
        when = np.repeat(np.arange(len(layers)), list(map(len, layers)))
        ends = when * count + source[rows], np.minimum(when + 1, stop) * count + target[rows]
        states, numbers = np.unique(np.concatenate([*ends, starts]), return_inverse=True)
        times, arrivals = np.divmod(states, count)
        start = np.zeros(len(states))
        start[numbers[2 * len(rows) :]] = list(self.start.values())
        terminal = (ended[arrivals] == 1) | (times == (self.limit or -1))
        left, entered = numbers[: len(rows)], numbers[len(rows) : 2 * len(rows)]
        names = list(self.found.simulator.actions)
        transitions = left, action[rows], entered, chance[rows], reward[rows]
        return (
            ExplicitMDP(names, start, terminal, *transitions, self.floats),
            sight[arrivals],
            times,
        )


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
