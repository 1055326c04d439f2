"""The names of a simulator's sensors, and choosing among them."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.files import PathLike, read_text
from absel_verify.formats.importers.environments import factors_of
from absel_verify.simulation.spaces import MAX_COLUMNS, Feature, Layout, also_called, layout_of

Names = PathLike | Sequence[str]

_MAX_NAMES_BYTES = 1_000_000
_SLICE = re.compile(r"(\w+)\[\s*(-?\d*)\s*(:?)\s*(-?\d*)\s*\]")
_CLASSIC = {
    "CartPoleEnv": "position velocity angle angular_velocity",
    "MountainCarEnv": "position velocity",
    "Continuous_MountainCarEnv": "position velocity",
    "PendulumEnv": "cos_angle sin_angle angular_velocity",
}
# These are known as obs_k first. The MuJoCo tasks here do not show their joints as they are.
_ALIASES = {
    "AcrobotEnv": "cos_angle1 sin_angle1 cos_angle2 sin_angle2 velocity1 velocity2",
    "InvertedDoublePendulumEnv": "slider_position sin_hinge sin_hinge2 cos_hinge cos_hinge2 "
    "slider_velocity hinge_velocity hinge2_velocity slider_force",
    "ReacherEnv": "cos_joint0 cos_joint1 sin_joint0 sin_joint1 target_x target_y "
    "joint0_velocity joint1_velocity from_target_x from_target_y",
    "PusherEnv": " ".join(
        [f"joint{k}_{what}" for what in ("position", "velocity") for k in range(7)]
        + [f"{body}_{axis}" for body in ("fingertip", "object", "goal") for axis in "xyz"]
    ),
}


def sensors_of(env: Any, names: Names | None = None) -> Layout:
    from gymnasium.spaces import Discrete

    space, core = env.observation_space, getattr(env, "unwrapped", env)
    layout = layout_of(space, "state" if isinstance(space, Discrete) else "obs")
    # A wrapper that changes the observation makes the names of the inner one wrong.
    if _shows_what_it_wraps(env):
        factors, kind = factors_of(env), type(core).__name__
        if factors and isinstance(space, Discrete) and not space.start:
            layout = _factored(factors[0], [factors[1](k) for k in range(space.n)])
        own = factors[0] if factors else _CLASSIC.get(kind, "").split()
        aliases = _ALIASES.get(kind, "").split() or list(_joints(core))
        for known, first in ((own, True), (aliases, False)):
            if len(known) == len(layout.features):
                layout = also_called(layout, known, first=first)
    if layout.width > MAX_COLUMNS:
        cause = f"an observation has {layout.width:,} numbers and values, over {MAX_COLUMNS:,}"
        raise InputError(cause, "Wrap the environment so that it shows fewer features.")
    return layout if names is None else also_called(layout, _given(names, layout), first=True)


def _shows_what_it_wraps(env: Any) -> bool:
    from gymnasium import ObservationWrapper, Wrapper

    while isinstance(env, Wrapper):
        changes_the_space = env.observation_space is not env.env.observation_space
        if changes_the_space or isinstance(env, ObservationWrapper):
            return False
        env = env.env
    return True


def _factored(names: Sequence[str], states: Sequence[Iterable[Any]]) -> Layout:
    rows = [[v if isinstance(v, str) else _number(v) for v in state] for state in states]
    columns = zip(names, zip(*rows, strict=True), strict=True)
    features = tuple(Feature(name, values=tuple(dict.fromkeys(all_))) for name, all_ in columns)
    numbered = (tuple(f.positions[v] for f, v in zip(features, row, strict=True)) for row in rows)
    return Layout(features, numbered=tuple(numbered))


def _number(value: float) -> float:
    return int(value) if value == int(value) else float(value)


def _joints(core: Any) -> Iterator[str]:
    """The sensors of Gymnasium's MuJoCo tasks, whose observations begin with their joints."""
    if not (structure := dict(getattr(core, "observation_structure", {}))):
        return
    positions, velocities = [], []
    for joint in map(core.model.joint, range(core.model.njnt)):
        is_free = len(joint.qpos0) == 7
        places = ["_x", "_y", "_z", "_qw", "_qx", "_qy", "_qz"] if is_free else [""]
        axes = ["_x", "_y", "_z", "_roll", "_pitch", "_yaw"] if is_free else [""]
        positions += [f"{joint.name}{place}_position" for place in places]
        velocities += [f"{joint.name}{axis}_velocity" for axis in axes]
    yield from positions[structure.pop("skipped_qpos", 0) :] + velocities
    for block, size in structure.items():
        yield from (f"{block}_{k}" for k in range(0 if block in ("qpos", "qvel") else size))


def _given(names: Names, layout: Layout) -> list[str]:
    """Names with commas or line breaks between them, or a file of those."""
    place = Place(part="names")
    if isinstance(names, os.PathLike) or (isinstance(names, str) and os.path.isfile(names)):
        names, place = read_text(names, max_bytes=_MAX_NAMES_BYTES), Place(str(names))
    pieces = re.split(r"[,;\t\n]", names) if isinstance(names, str) else names
    found = [name for piece in pieces if (name := piece.strip().strip('"'))]
    if len(found) != len(layout.features):
        cause = f"there are {len(found)} names for {len(layout.features)} sensors"
        raise InputError(cause, "Name each entry of the observation, in order.", place)
    if twice := next((name for k, name in enumerate(found) if name in found[:k]), None):
        raise InputError(f"two sensors are called '{twice}'", "Name them apart.", place)
    return found


def positions_by_name(features: Sequence[Feature]) -> dict[str, int]:
    """A main name wins over another feature's alias."""
    aliases = {alias: k for k, feature in enumerate(features) for alias in feature.aliases}
    return aliases | {feature.name: k for k, feature in enumerate(features)}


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
