"""Observations and actions as rows of numbers, and back again.

A layout is plain data, so a saved policy can rebuild an observation without the environment.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from absel_verify.core.errors import InputError

if TYPE_CHECKING:
    import gymnasium

Rows = NDArray[np.float64]
Word = int | float | str

MAX_COLUMNS = 1000


@dataclass(frozen=True)
class Feature:
    """One number of a row. With `values`, it is a position among them. No bound is None."""

    name: str
    low: float | None = None
    high: float | None = None
    values: tuple[Word, ...] | None = None
    aliases: tuple[str, ...] = ()

    @cached_property
    def positions(self) -> dict[object, int]:
        return {value: k for k, value in enumerate(self.values or ())}


@dataclass(frozen=True)
class Part:
    """An array or, without a `dtype`, a plain value. `path` leads to it in dicts and tuples."""

    path: tuple[int | str, ...]
    shape: tuple[int, ...] = ()
    dtype: str | None = None


@dataclass(frozen=True)
class Layout:
    """`numbered` is for one number that stands for several features: it has each number's row."""

    features: tuple[Feature, ...]
    parts: tuple[Part, ...] = ()
    numbered: tuple[tuple[int, ...], ...] = ()

    def only(self, positions: Sequence[int]) -> Layout:
        return Layout(tuple(self.features[k] for k in positions))

    def rows(self, items: Sequence[object]) -> Rows:
        """Raises ValueError, TypeError or LookupError if an item does not fit."""
        if self.numbered:
            return self._numbered_rows[np.asarray(items, int)]
        blocks = []
        for part, columns in self._columns_of_parts:
            leaves = [_at(part.path, item) for item in items] if part.path else items
            features = self.features[columns]
            block = np.asarray(leaves, float if features[0].values is None else object)
            block = block.reshape(len(items), len(features))
            if features[0].values is not None:
                block = np.array(
                    [[f.positions[v] for f, v in zip(features, row, strict=True)] for row in block],
                    float,
                )
            blocks.append(block)
        rows = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
        if not np.isfinite(rows).all():
            raise ValueError("it is not finite")
        return rows

    def items(self, rows: Rows) -> Sequence[object]:
        """The reverse of `rows`. A row that no number stands for gets the nearest one."""
        if self.numbered:
            return [self._nearest_number(tuple(row)) for row in rows.tolist()]
        leaves = [self._leaves(part, rows[:, at], at) for part, at in self._columns_of_parts]
        if not self.parts[0].path:
            return leaves[0]
        paths = [part.path for part in self.parts]
        return [_nested(dict(zip(paths, one, strict=True))) for one in zip(*leaves, strict=True)]

    @cached_property
    def width(self) -> int:
        """The columns that `one_hot` gives."""
        return int(self._starts[-1])

    def one_hot(self, rows: Rows) -> Rows:
        """With one column for each value of a discrete feature. The last axis is the features'."""
        if self._is_real.all():
            return rows
        wide = np.zeros((*rows.shape[:-1], self.width))
        columns = self._starts[:-1] + np.where(self._is_real, 0, rows).astype(int)
        np.put_along_axis(wide, columns, np.where(self._is_real, rows, 1), axis=-1)
        return wide

    def likeliest(self, scores: Rows) -> Rows:
        """The reverse of `one_hot` for a prediction, within the bounds."""
        rows = scores[:, self._starts[:-1]].astype(float)
        for k in np.flatnonzero(~self._is_real):
            rows[:, k] = scores[:, self._starts[k] : self._starts[k + 1]].argmax(axis=1)
        return np.minimum(np.maximum(rows, self.bounds[0]), self.bounds[1])

    def at_random(self, count: int, rng: np.random.Generator) -> Rows:
        low, high = self.bounds
        low = np.where(np.isfinite(low), low, np.minimum(-1, high - 2))
        high = np.where(np.isfinite(high), high + ~self._is_real, np.maximum(1, low + 2))
        share = rng.random((count, len(self.features)))
        rows = low * (1 - share) + high * share  # the difference of huge bounds would overflow
        return np.where(self._is_real, rows, np.floor(rows))

    @cached_property
    def bounds(self) -> Rows:
        ends = [(0, len(f.values) - 1) if f.values else (f.low, f.high) for f in self.features]
        bounds = np.array(ends, float).reshape(-1, 2)
        return np.where(np.isnan(bounds), [-np.inf, np.inf], bounds).T

    @cached_property
    def _is_real(self) -> NDArray[np.bool_]:
        return np.array([feature.values is None for feature in self.features], bool)

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        return np.cumsum([0, *(len(feature.values or [0]) for feature in self.features)])

    @cached_property
    def _columns_of_parts(self) -> list[tuple[Part, slice]]:
        ends = np.cumsum([0, *(math.prod(part.shape) for part in self.parts)])
        return [(part, slice(*ends[k : k + 2])) for k, part in enumerate(self.parts)]

    @cached_property
    def _numbered_rows(self) -> Rows:
        return np.array(self.numbered, float)

    @cached_property
    def _numbers(self) -> dict[tuple[float, ...], int]:
        return {row: number for number, row in enumerate(self.numbered)}

    def _nearest_number(self, row: tuple[float, ...]) -> int:
        if row not in self._numbers:
            self._numbers[row] = int((self._numbered_rows != row).sum(axis=1).argmin())
        return self._numbers[row]

    def _leaves(self, part: Part, block: Rows, columns: slice) -> Sequence[object]:
        features = self.features[columns]
        if values := features[0].values:
            if part.dtype is None:
                return [values[int(k)] for k in block[:, 0]]
            block = block + np.array([(feature.values or [0])[0] for feature in features])
        if np.dtype(part.dtype).kind != "f":
            block = np.rint(block)
        return list(block.astype(part.dtype).reshape(-1, *part.shape))


def layout_of(space: gymnasium.Space[object], stem: str) -> Layout:
    """An array's entries are `stem_0`, `stem_1`, …, and a dict's are named by their keys."""
    parts, features = [], list[Feature]()
    for part, found in _walk(space, stem, ()):
        parts.append(part)
        features += found
    return Layout(tuple(features), tuple(parts))


def also_called(layout: Layout, names: Sequence[str], *, first: bool) -> Layout:
    """With one more name for each feature: its main one if `first`, and else an alias."""
    features = []
    for feature, new in zip(layout.features, names, strict=True):
        known = (feature.name, *feature.aliases)
        name, *aliases = dict.fromkeys((new, *known) if first else (*known, new))
        features.append(replace(feature, name=name, aliases=tuple(aliases)))
    return replace(layout, features=tuple(features))


def _walk(
    space: object, name: str, path: tuple[int | str, ...]
) -> Iterator[tuple[Part, list[Feature]]]:
    from gymnasium import spaces

    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            yield from _walk(space[key], f"{name}_{key}" if path else str(key), (*path, key))
    elif isinstance(space, spaces.Tuple):
        for k, inner in enumerate(space):
            yield from _walk(inner, f"{name}_{k}", (*path, k))
    elif isinstance(space, spaces.Discrete):
        yield Part(path), [Feature(name, values=_whole_numbers(space.start, space.n))]
    elif isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        size = math.prod(space.shape)
        if size > MAX_COLUMNS or (len(space.shape) == 3 and space.dtype == np.uint8):
            fix = "Wrap the environment so that it shows features, such as those of an encoder."
            raise InputError(f"'{name}' is an image, or as large: its shape is {space.shape}", fix)
        names = [f"{name}_{k}" for k in range(size)] if space.shape else [name]
        if isinstance(space, spaces.Box):
            found = [
                *map(Feature, names, map(_bound, space.low.flat), map(_bound, space.high.flat))
            ]
        else:
            counts = np.ravel(getattr(space, "nvec", [2] * size))
            starts = np.ravel(getattr(space, "start", [0] * size))
            values = map(_whole_numbers, starts, counts)
            found = [Feature(n, values=some) for n, some in zip(names, values, strict=True)]
        yield Part(path, space.shape, str(space.dtype)), found
    else:
        fix = "Wrap the environment so that its spaces are Box, Discrete, Tuple or Dict."
        raise InputError(f"'{name}' is a {type(space).__name__} space", fix)


def _whole_numbers(start: np.integer, count: np.integer) -> tuple[int, ...]:
    if count > MAX_COLUMNS**2:
        raise InputError(f"a discrete space has {count:,} values", "Show its parts instead.")
    return tuple(range(int(start), int(start) + int(count)))


def _bound(end: float) -> float | None:
    return float(end) if math.isfinite(end) else None


def _at(path: tuple[int | str, ...], item: object) -> object:
    return functools.reduce(operator.getitem, path, item)  # type: ignore[arg-type]


def _nested(leaves: Mapping[tuple[int | str, ...], object]) -> object:
    if () in leaves:
        return leaves[()]
    inner: dict[int | str, dict[tuple[int | str, ...], object]] = {}
    for (key, *rest), leaf in leaves.items():
        inner.setdefault(key, {})[tuple(rest)] = leaf
    built = {key: _nested(below) for key, below in inner.items()}
    return tuple(built.values()) if isinstance(key, int) else built
