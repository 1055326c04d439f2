"""What the entries of an observation are called: by Gymnasium's own tasks, or by the user."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium

from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike, read_text
from absel_verify.formats.importers.environments import core_of, layers_of

Names = PathLike | Sequence[str]

_MAX_NAMES_BYTES = 1_000_000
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


def shows_its_core(env: object) -> bool:
    """A wrapper that changes the observation makes the names of the inner one wrong."""
    *wrappers, core = layers_of(env)
    return not any(
        isinstance(one, gymnasium.ObservationWrapper)
        or getattr(one, "observation_space", None) is not getattr(core, "observation_space", None)
        for one in wrappers
    )


def own_names(env: object) -> list[str]:
    return _CLASSIC.get(type(core_of(env)).__name__, "").split() if shows_its_core(env) else []


def aliases(env: object) -> list[str]:
    if not shows_its_core(env):
        return []
    return _ALIASES.get(type(core := core_of(env)).__name__, "").split() or list(_joints(core))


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


def given_names(names: Names, count: int) -> list[str]:
    """Names with commas or line breaks between them, or a file of those."""
    place = Place(part="names")
    if isinstance(names, os.PathLike) or (isinstance(names, str) and os.path.isfile(names)):
        names, place = read_text(names, max_bytes=_MAX_NAMES_BYTES), Place(str(names))
    pieces = re.split(r"[,;\t\n]", names) if isinstance(names, str) else names
    found = [name for piece in pieces if (name := piece.strip().strip('"'))]
    if len(found) != count:
        cause = f"there are {len(found)} names for {count} sensors"
        raise InputError(cause, "Name each entry of the observation, in order.", place)
    if twice := next((name for k, name in enumerate(found) if name in found[:k]), None):
        raise InputError(f"two sensors are called '{twice}'", "Name them apart.", place)
    return found
