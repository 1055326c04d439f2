"""What an environment holds, as values that can be compared, and as components with names."""

from __future__ import annotations

import dis
import enum
import functools
import hashlib
import logging
import random
import re
import sys
import types
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from typing import TypeVar

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from absel_verify.formats.importers.gymnasium.branching import Symbol
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.factored_mdp import Abstraction, Model
from absel_verify.simulation.sampler import Sampler

T = TypeVar("T")

ATOMS = frozenset({int, bool, str, bytes, type(None)})
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# No step changes these, so copies share them.
UNCHANGING = (type, types.ModuleType, gymnasium.Space, EnvSpec, logging.Logger)
UNCHANGING += (Model, Abstraction, Sampler)  # type: ignore[assignment]

_DRAWS_PICTURES = re.compile(r"render|close$|plot|_gui|__str__|__repr__")
_LONGEST_ARRAY = 64  # a longer one stands as its digest
_MOST_PARTS = 24  # of one attribute; with more it is one component
_LONGEST_WORD = 24


class Fields(tuple[tuple[Hashable, Hashable], ...]):
    """A dict or an object, as pairs of a key and a value."""

    __slots__ = ()


class Freezer:
    """Makes a value hashable. Equal results mean that the values hold the same.

    An attribute of an object inside is left out if no code reads it, and it is not `needed`.
    """

    def __init__(self, layers: Sequence[object]) -> None:
        self.needed: set[str] = set()
        self.left_out: set[str] = set()
        self.deletes = False  # what is left out, so that a read which was overlooked fails
        self.generators: set[int] = set()  # the ids of those that were met
        self._open = {id(layer): 0 for layer in layers}
        self._kinds = tuple(dict.fromkeys(map(type, layers)))
        self.work = 0
        self.aliased: set[Hashable] = set()  # attributes that have an object in common
        self._holder: Hashable = None
        self._met: dict[int, tuple[Hashable, int]] = {}
        self._count = 0
        self._read: dict[type, frozenset[str]] = {}  # for each class of objects that was met

    def together(self, attributes: Mapping[T, object]) -> dict[T, Hashable]:
        """An object that an earlier one of the attributes holds too stands as its place there."""
        frozen = {}
        for holder, value in attributes.items():
            self._holder, self._count = holder, 0
            frozen[holder] = value if type(value) is int else self(value)
        self._holder, self._met = None, {}
        return frozen

    def only_draws(self, name: str) -> bool:
        """Whether only the code that draws pictures reads this attribute of a layer."""
        for_pictures, otherwise = _names_read(self._kinds)
        return name in for_pictures and name not in otherwise and name not in self.needed

    def caused(self, error: BaseException) -> bool:
        """Whether the error is about an attribute that was left out."""
        return isinstance(error, AttributeError) and error.name in self.left_out - self.needed

    def __call__(self, value: object) -> Hashable:
        if type(value) in ATOMS:
            return value
        if type(value) in self._read:  # a grid holds many such, so they skip the tests below
            return self._opened(value, self._object)
        if isinstance(value, float):
            return float(value) if value == value else "nan"
        if isinstance(value, np.generic):
            return self(float(str(value)) if value.dtype.kind == "f" else value.item())
        if isinstance(value, np.ndarray):
            self.work += 1 + value.size // 100
            if value.size > _LONGEST_ARRAY and value.dtype != object:
                return hashlib.blake2b(value.tobytes(), digest_size=16).digest()
            if not value.ndim:
                return self(value[()])
            return tuple(
                value.ravel().tolist() if value.dtype.kind in "biu" else map(self, value.flat)
            )
        return self._opened(value, self._whole)

    def _opened(self, value: object, freeze: Callable[[object], Hashable]) -> Hashable:
        if (key := id(value)) in self._open:
            return f"back {self._open[key]}"
        self._open[key] = len(self._open)
        try:
            return freeze(value)
        finally:
            del self._open[key]

    def _whole(self, value: object) -> Hashable:
        self.work += len(value) if isinstance(value, list | tuple | dict | set) else 1
        if isinstance(value, list | tuple | deque):
            return tuple([item if type(item) in ATOMS else self(item) for item in value])
        if isinstance(value, Mapping):
            return Fields([(self(key), self(item)) for key, item in value.items()])
        if isinstance(value, Set):
            return frozenset(map(self, value))
        if isinstance(value, Symbol):
            return value.number()
        if isinstance(value, enum.Enum):
            return int(value) if isinstance(value, int) else value.name
        if isinstance(value, GENERATORS):
            self.generators.add(id(value))
            return "generator"
        if isinstance(value, UNCHANGING):
            return getattr(value, "__qualname__", type(value).__name__)
        if isinstance(value, types.FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return value.__qualname__, value.__code__.co_firstlineno, self(cells)
        if not _holds_only_attributes(type(value)) or not hasattr(value, "__dict__"):
            recipe = value.__reduce_ex__(4)
            items = [list(part or ()) for part in recipe[3:5]]
            return recipe if isinstance(recipe, str) else self([recipe[1:3], items])
        self._read[type(value)] = _names_read((*self._kinds, type(value)))[1].union(
            dir(type(value))
        )
        return self._object(value)

    def _object(self, value: object) -> Hashable:
        self.work += 1
        if self._holder is not None:
            self._count += 1
            holder, count = self._met.setdefault(id(value), (self._holder, self._count))
            if holder != self._holder:
                self.aliased |= {holder, self._holder}
                return f"object {count} of {text_of(holder)}"
        own, read = vars(value), self._read[type(value)]
        held: list[tuple[Hashable, Hashable]] = [("class", type(value).__name__)]
        for name, item in list(own.items()):
            if name in read or name in self.needed:
                held.append((name, item if type(item) in ATOMS else self(item)))
            else:
                self.left_out.add(name)
                if self.deletes:
                    del own[name]
        return Fields(held)


def _holds_only_attributes(kind: type) -> bool:
    """Whether `vars` shows all of such an object. Of any other, its pickle tells."""
    return kind.__new__ is object.__new__ and not getattr(kind, "__slots__", ())


@functools.lru_cache(maxsize=256)
def _names_read(kinds: tuple[type, ...]) -> tuple[frozenset[str], frozenset[str]]:
    """The attributes that are read near these classes: to draw pictures, and otherwise."""
    classes = {base for kind in kinds for base in kind.__mro__}
    for name in {kind.__module__ for kind in classes} & sys.modules.keys():
        classes.add(sys.modules[name])  # type: ignore[arg-type]
    found: dict[bool, set[str]] = {True: set(), False: set()}
    for function in {function for holder in classes for function in _functions_in(holder)}:
        found[bool(_DRAWS_PICTURES.search(function.__name__))] |= _loaded(function.__code__)
    # Gymnasium's toy tasks all keep `lastaction` for pictures, though not all draw it.
    return frozenset({"lastaction", *found[True]}), frozenset(found[False])


def _functions_in(holder: type | types.ModuleType) -> Iterator[types.FunctionType]:
    is_module = isinstance(holder, types.ModuleType)
    for item in list(vars(holder).values()):
        if is_module and getattr(item, "__module__", None) != holder.__name__:
            continue
        if is_module and isinstance(item, type):
            yield from _functions_in(item)
        parts = (getattr(item, k, None) for k in ("fget", "__func__", "func", "__wrapped__"))
        yield from (part for part in (item, *parts) if isinstance(part, types.FunctionType))


@functools.lru_cache(maxsize=4096)
def _loaded(code: types.CodeType) -> frozenset[str]:
    """A text counts too, as `getattr` may be given it."""
    names = {
        op.argval for op in dis.get_instructions(code) if op.opname in ("LOAD_ATTR", "LOAD_METHOD")
    }
    inner = (_loaded(part) for part in code.co_consts if isinstance(part, types.CodeType))
    return frozenset(names.union(filter(lambda c: isinstance(c, str), code.co_consts), *inner))


def is_real(value: Hashable) -> bool:
    if isinstance(value, tuple | frozenset):
        return any(map(is_real, value))
    return isinstance(value, float) and not value.is_integer()


def components_of(name: str, column: Sequence[Hashable]) -> dict[str, list[Value]]:
    """The parts of an attribute that vary, each with its value in every state."""
    distinct = list(dict.fromkeys(column))
    parts = dict(_parts(name, distinct, depth=2))
    if len(parts) > _MOST_PARTS or (len(parts) > 1 and not all(map(_are_scalars, parts.values()))):
        parts = {name: distinct}
    position = dict(zip(distinct, range(len(distinct)), strict=True))
    rows = [position[value] for value in column]
    return {
        k: [words[row] for row in rows] for k, part in parts.items() for words in [_words(part)]
    }


def _are_scalars(values: Iterable[Hashable]) -> bool:
    return not any(isinstance(value, tuple | frozenset | bytes) for value in values)


def _parts(name: str, values: Sequence[Value], depth: int) -> Iterator[tuple[str, Sequence[Value]]]:
    if len(set(values)) < 2:
        return
    if depth and all(isinstance(value, tuple) for value in values):
        maps = [dict(v if isinstance(v, Fields) else enumerate(v)) for v in values]
        if all(list(one) == list(maps[0]) for one in maps):
            for key in maps[0]:
                part = re.sub(r"\W+", "_", text_of(key)).strip("_")
                yield from _parts(f"{name}_{part}", [one[key] for one in maps], depth - 1)
            return
    yield name, values


def _words(values: Sequence[Hashable]) -> list[Value]:
    """Whole numbers stay. Others become words or, where those are long or alike, are numbered."""
    words = {value: _word(value) for value in values}
    is_long = any(len(str(word)) > _LONGEST_WORD for word in words.values())
    if is_long or len(set(words.values())) < len(words):
        words = {value: number for number, value in enumerate(words)}
    return [words[value] for value in values]


def _word(value: Hashable) -> Value:
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    text = text_of(value)
    return f"({text})" if re.fullmatch(r"_?|[-+]?\d+", text) else text


def text_of(value: Hashable) -> str:
    if isinstance(value, Fields):
        named = dict(value)
        if kind := named.pop("class", None):
            return f"{kind}({', '.join(text_of(v) for v in named.values() if v is not None)})"
        return f"{{{', '.join(f'{text_of(key)}: {text_of(item)}' for key, item in value)}}}"
    if isinstance(value, frozenset):
        return f"{{{', '.join(sorted(map(text_of, value)))}}}"
    if isinstance(value, tuple):
        return f"({', '.join(map(text_of, value))})"
    return value.hex() if isinstance(value, bytes) else "none" if value is None else str(value)
