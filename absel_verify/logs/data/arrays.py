"""Logs held as named arrays, for all steps at once or an episode at a time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from absel_verify.core.defaults import REQUIRED
from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.core.results import listed
from absel_verify.logs.data import layouts
from absel_verify.logs.data.columns import Array
from absel_verify.logs.data.layouts import is_observation, role_named
from absel_verify.logs.data.packed import PACKED, unpack
from absel_verify.logs.data.table import (
    MAX_COLUMNS,
    RawTable,
    Request,
    frame_table,
    too_wide,
    unused_name,
)

Arrays = Mapping[str, object]
# A nested array as plain ones, each under the ending that it adds to the name.
Parts = dict[str, Array]

_OBSERVATIONS = "observations"
_END_ROLES = ("terminated", "truncated", "done")


def array_table(arrays: Arrays, name: str, request: Request) -> RawTable:
    """With `observations`, those are the features. Without, every array is a column."""
    if "indices" in arrays and "acts" in arrays:
        return episodes_table(_imitations_episodes(arrays), name, request)
    keys = _wanted(arrays, request)
    loaded = {key: dict(_parts(arrays, key, name)) for key in keys}
    table = _table(loaded, name, request)
    table.header.extend(arrays)
    if unread := [key for key in arrays if key not in loaded and key not in request.ignore]:
        table.notes.append(f"These arrays were not read: {listed([*map(str, unread)])}.")
    for ignored in request.ignore:
        if ignored not in arrays:
            table.leave_out(ignored)
    return table


def episodes_table(
    episodes: Iterable[Arrays], name: str, request: Request, are_whole: bool = True
) -> RawTable:
    """Each of `episodes` has its own arrays. Unless they `are_whole`, they are only batches."""
    found = [_episode(one, name, request) for one in episodes]
    if not (found := [one for one in found if one]):
        raise InputError("the log has no episodes", "Give it some steps.", Place(name))
    shapes = [{key: tuple(parts) for key, parts in one.items()} for one in found]
    if odd := [k for k, shape in enumerate(shapes) if shape != shapes[0]]:
        cause = f"episode {odd[0] + 1:,} has other arrays than the first"
        raise InputError(cause, "Give each the same ones.", Place(name))
    try:
        joined: dict[str, object] = {
            key: _nested({end: np.concatenate([one[key][end] for one in found]) for end in ends})
            for key, ends in shapes[0].items()
        }
    except ValueError:
        fix = "Give every step as many numbers."
        raise InputError("an array changes its shape between episodes", fix, Place(name)) from None
    if are_whole and not _role_keys(joined, request, "episode"):
        lengths = [_length(next(iter(one.values()))) for one in found]
        joined["episode"] = np.repeat(np.arange(len(found)), lengths)
    ignore = [key for key in request.ignore if key not in joined]
    left_out = {key for key in request.ignore if key in joined}
    joined = {key: item for key, item in joined.items() if key not in left_out}
    return array_table(joined, name, Request(request.named, ignore))


def _nested(parts: Parts) -> object:
    return parts[""] if "" in parts else {end[1:]: cells for end, cells in parts.items()}


def _episode(arrays: Arrays, source: str, request: Request) -> dict[str, Parts]:
    """The arrays of one episode, with a row a step in each."""
    every = _wanted(arrays, Request(request.named, ()))
    parts = {key: dict(_parts(arrays, key, source)) for key in every}
    steps = _length(parts[_clock(parts, request, source)])
    found = {}
    for key, own in parts.items():
        if all(not cells.ndim for cells in own.values()):
            if role_named(key) in _END_ROLES:
                # imitation's `terminal` only says that the episode is over.
                flag = "done" if key == "terminal" else key
                found[flag] = {"": (np.arange(steps) == steps - 1) * bool(own[""])}
        elif is_observation(key) and _length(own) == steps + 1:
            found[key] = {end: cells[:-1] for end, cells in own.items()}
            found[f"next_{key}"] = {end: cells[1:] for end, cells in own.items()}
        else:
            found[key] = own
    _refuse_other_lengths(found, source)
    return found if steps else {}


def _imitations_episodes(arrays: Arrays) -> Iterator[Arrays]:
    """In its .npz, `indices` says where each later episode begins among the actions."""
    cuts = np.asarray(arrays["indices"], int)
    split = {k: np.split(np.asarray(arrays[k]), cuts) for k in ("acts", "rews") if k in arrays}
    split["obs"] = np.split(np.asarray(arrays.get("obs", ())), cuts + np.arange(len(cuts)) + 1)
    for k in range(len(cuts) + 1):
        yield {key: pieces[k] for key, pieces in split.items()}


def _wanted(arrays: Arrays, request: Request) -> list[str]:
    keys = [key for key in arrays if key not in request.ignore]
    layout = layouts.layout_of(keys)
    if _OBSERVATIONS in keys:
        layout = replace(layout, observed=_OBSERVATIONS)
    unread = layouts.unread_among(keys, layout, request.named)
    return [key for key in keys if key not in unread]


def _role_keys(arrays: Iterable[str], request: Request, role: str) -> list[str]:
    if role in request.named:
        asked = {part.strip() for part in request.named[role].split(",")}
        return [key for key in arrays if key in asked]
    keys = [key for key in arrays if role_named(key) == role]
    return sorted(keys, key=lambda key: layouts.NAMES[role].index(layouts.name_key(key)))[:1]


def _clock(loaded: Mapping[str, Parts], request: Request, source: str) -> str:
    """The array that has one row for each step, whatever the others have."""
    keys = {role: _role_keys(loaded, request, role) for role in REQUIRED}
    excused = (*request.named, *["reward"] * layouts.layout_of(loaded).may_lack_reward)
    for role in (role for role in REQUIRED if not keys[role] and role not in excused):
        fix = f"{near_name(role + 's', loaded)} Name it with --{role}, or pass --{role} none."
        raise InputError(f"there is no array '{role}s'", fix.strip(), Place(source))
    if not loaded:
        raise InputError("the log has no arrays", "Give it some.", Place(source))
    for key in (*keys["action"], *keys["reward"]):
        if any(not cells.ndim for cells in loaded[key].values()):
            fix = "Give plain numbers, a row a step."
            raise InputError(f"array '{key}' is a single value", fix, Place(source))
    return next(iter((*keys["action"], *keys["reward"], *loaded)))


def _length(parts: Parts) -> int:
    return min((len(cells) if cells.ndim else 0 for cells in parts.values()), default=0)


def _table(loaded: dict[str, Parts], name: str, request: Request) -> RawTable:
    """What is no array of steps is taken out of `loaded`."""
    steps = _length(loaded[_clock(loaded, request, name)])
    stems = {k: role for role in REQUIRED for k in _role_keys(loaded, Request({}, ()), role)}
    stems = {key: role for key, role in stems.items() if role not in request.named}
    for key in list(loaded):
        is_needed = role_named(key) or is_observation(key) or layouts.may_be_next(key)
        if not is_needed and 2 * _length(loaded[key]) <= steps:  # such as a return an episode
            del loaded[key]
    _split_final_observations(loaded, steps)
    _one_environment_after_another(loaded, request, name)
    _refuse_other_lengths(loaded, name)
    taken, tables = {stems.get(key, key) for key in loaded}, []
    for key, parts in loaded.items():
        stem = stems.get(key, str(key))
        found = [one for end, cells in parts.items() for one in _columns(end, cells)]
        if not found:
            raise InputError(f"array '{key}' has no columns", "Give it some.", Place(name))
        if role_named(stem) not in (None, "action") and len(found) != 1:
            cause = f"array '{key}' has {len(found):,} numbers a row"
            raise InputError(cause, "Give one a row.", Place(name))
        is_family = len(found) > 1 or stem.endswith(_OBSERVATIONS)
        names = [unused_name(stem + (end or "_0"), taken) for end, _ in found if is_family]
        columns = dict(zip(names or [stem], (cells for _, cells in found), strict=True))
        tables.append(one := frame_table(pd.DataFrame(columns, copy=False), name))
        one.families.update({stem: tuple(names)} if names else {})
        if _OBSERVATIONS in loaded and layouts.subject_of(key)[:1] != ("obs",):
            one.extras.update(columns)
    for one in tables[1:]:
        tables[0].columns.update(one.columns)
        tables[0].families.update(one.families)
        tables[0].extras.update(one.extras)
        tables[0].notes.extend(one.notes)
    return tables[0]


def _split_final_observations(loaded: dict[str, Parts], steps: int) -> None:
    """Observations may have one more row than the actions, at the end or after each episode."""
    flags = [one[""] for k, one in loaded.items() if role_named(k) in _END_ROLES and "" in one]
    ends = np.arange(steps) == steps - 1
    for flag in (flag for flag in flags if flag.size == steps):
        ends |= flag.ravel() == 1
    for key in [key for key in loaded if is_observation(key) and f"next_{key}" not in loaded]:
        extra = _length(loaded[key]) - steps
        if steps and extra in (1, ends.sum()):
            rows = np.arange(steps) + (np.cumsum(ends) - ends) * (extra > 1)
            loaded[f"next_{key}"] = {end: cells[rows + 1] for end, cells in loaded[key].items()}
            loaded[key] = {end: cells[rows] for end, cells in loaded[key].items()}


def _one_environment_after_another(loaded: dict[str, Parts], request: Request, source: str) -> None:
    """Arrays of steps × environments, as vector environments and buffers have them, become rows."""
    flags = {role_named(k): one[""] for k, one in loaded.items() if role_named(k) and "" in one}
    key = next(iter(_role_keys(loaded, request, "reward")), "")
    shape: tuple[int, ...] = loaded[key].get("", np.zeros(0)).shape[:2] if key else ()
    shapes = [cells.shape for parts in loaded.values() for cells in parts.values()]
    # After training, a rollout buffer has flattened some of its arrays.
    if (
        len(shape) < 2
        or shape[1] == 1
        or any(one[:2] != shape and one[:1] != (math.prod(shape),) for one in shapes)
    ):
        return
    ends = [flags[role].reshape(shape) == 1 for role in _END_ROLES if role in flags]
    axis = _time_axis(loaded, shape, ends, "first" in flags)
    if axis is None:
        raise InputError(
            f"array '{key}' is {shape[0]:,} × {shape[1]:,}, and nothing shows which way time runs",
            "Give one row a step with an array `episode`, or add `next_observations`.",
            Place(source),
        )
    for parts in loaded.values():
        for end, cells in parts.items():
            if cells.shape[:2] == shape:
                parts[end] = np.moveaxis(cells, axis, 1).reshape(-1, *cells.shape[2:])
    steps, runs = shape[axis], shape[1 - axis]
    loaded["env_id"] = {"": np.repeat(np.arange(runs), steps)}


def _time_axis(
    loaded: Mapping[str, Parts], shape: tuple[int, ...], ends: Sequence[Array], has_starts: bool
) -> int | None:
    now = next((one for key, one in loaded.items() if is_observation(key)), {})
    later = next((one for key, one in loaded.items() if layouts.is_next(key)), {})
    for end in [end for end in now if end in later and now[end].shape == later[end].shape]:
        down = np.mean(now[end][1:] == later[end][:-1])
        across = np.mean(now[end][:, 1:] == later[end][:, :-1])
        if abs(down - across) > 0.05:
            return int(across > down)
    if not ends:
        return 0 if has_starts and shape[0] > shape[1] else None
    over = np.logical_or.reduce(ends)
    if over[:, -1].all() and not over[:, 0].all():
        return 1
    is_padded = (over.sum(axis=1) == 1).all()
    return 0 if shape[0] > shape[1] and not is_padded else None


def _parts(
    holder: Mapping[str, object], key: str, source: str, path: str = ""
) -> Iterator[tuple[str, Array]]:
    """The plain arrays in `holder[key]`, which may be nested, each with the ending of its name."""
    path = f"{path}/{key}" if path else str(key)
    try:
        item = holder[key]
        if isinstance(item, tuple) and all(isinstance(one, np.ndarray | Mapping) for one in item):
            item = {str(k): part for k, part in enumerate(item)}
        elif isinstance(item, list) and item and isinstance(item[0], Mapping):
            item = {inner: [row[inner] for row in item] for inner in item[0]}
        elif isinstance(item, str) and item.startswith(PACKED):
            item = unpack(item)
        if math.prod(getattr(item, "shape", ())[2:]) > MAX_COLUMNS:
            raise too_wide(source)
        cells = np.zeros(0) if isinstance(item, Mapping) else np.asarray(item)
    except InputError:
        raise
    except (ValueError, TypeError, KeyError) as error:
        cause = f"cannot read array '{path}' ({str(error).rstrip('.')})"
        raise InputError(cause, "Give plain numbers, as many on each row.", Place(source)) from None
    if isinstance(item, Mapping):
        for inner in item:
            yield from ((f"_{inner}{end}", one) for end, one in _parts(item, inner, source, path))
    elif cells.dtype.kind in "cV":
        fix = "Give plain numbers, a row a step."
        raise InputError(f"array '{path}' holds {cells.dtype}", fix, Place(source))
    else:
        yield "", cells.astype(cells.dtype.newbyteorder("="), copy=False)


def _columns(end: str, cells: Array) -> list[tuple[str, Array]]:
    if cells.ndim == 1:
        return [(end, cells)]
    flat = cells.reshape(len(cells), math.prod(cells.shape[1:]))
    return [(f"{end}_{k}", column) for k, column in enumerate(flat.T)]


def _refuse_other_lengths(loaded: Mapping[str, Parts], source: str) -> None:
    lengths = [(k, _length({"": cells})) for k, parts in loaded.items() for cells in parts.values()]
    for key, rows in lengths:
        if rows != lengths[0][1]:
            cause = f"array '{key}' has {rows:,} rows and '{lengths[0][0]}' has {lengths[0][1]:,}"
            raise InputError(cause, "Give each one row a step.", Place(source))
