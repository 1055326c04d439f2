"""Saving the state of an environment, and putting it back.

The user's own wrappers and environment are run, on copies of their attributes. So a function that
refers to the environment acts on the copy too, and in the end all is put back as it was.
"""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import random
import types
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from unittest import mock

import gymnasium
import numpy as np
from numpy.random import mtrand

from absel_verify.core.errors import InputError
from absel_verify.formats.importers.environments import (
    USE_ANOTHER_COMMAND,
    Environment,
    layers_of,
    only_watches,
    time_limit_of,
)
from absel_verify.formats.importers.gymnasium.branching import Draws
from absel_verify.formats.importers.gymnasium.frozen import ATOMS, GENERATORS, UNCHANGING, Freezer

Slot = tuple[int, str]  # an attribute: the position of its layer, and its name
Held = dict[Slot, object]
Key = frozenset[tuple[Slot, Hashable]]  # what differs from the first state

_ABSENT = "absent"
_PICTURE_LIBRARIES = ("pygame", "pyglet", "matplotlib", "tkinter", "PIL")
_FREE_WATCHING = 500_000  # items looked at to see that the shared attributes have not changed
_WATCHING_A_STEP = 2
_PLAIN = frozenset({*ATOMS, float})
# What stands in for the other two kinds of `GENERATORS`.
_GLOBAL_GENERATORS = np.random.random.__self__, random.random.__self__  # type: ignore[attr-defined]


class StartAgain(BaseException):
    """Something has been learnt about the environment that makes earlier copies wrong."""


class _Saver(pickle.Pickler):
    persistent_id: Callable[[object], int | None]


class _Loader(pickle.Unpickler):
    persistent_load: Callable[[int], object]


class Copies:
    """An attribute is `copied` once it has been seen to change in place. Others are shared."""

    def __init__(self, env: Environment, cleanup: contextlib.ExitStack) -> None:
        self._cleanup, self.draws = cleanup, Draws()
        self.layers, self.time_limit = self._without_watchers(env)
        self.env = self.layers[0]
        self.freeze = Freezer(list(layers_of(env)) + self.layers)
        self.copied: set[Slot] = set()
        self.aside: set[Slot] = {(len(self.layers) - 1, "_np_random_seed")}
        self._own = [vars(layer) for layer in self.layers]
        self._kept: list[object] = [self.draws, *_GLOBAL_GENERATORS, *self.layers]
        self._unchanging = {id(item): k for k, item in enumerate(self._kept)}
        self._shared: dict[int, int] = {}
        self._quieten()
        for layer in self.layers:  # a space may belong to the class
            self._position_if_unchanging(getattr(layer, "action_space", None))
        if isinstance(core := self.layers[-1], gymnasium.Env):
            core.np_random = self.draws
        if getattr(core, "render_mode", None) is not None and "render_mode" in vars(core):
            vars(core)["render_mode"] = None
        self.take_as_first()

    def _without_watchers(self, env: Environment) -> tuple[list[Environment], int | None]:
        """A time limit is taken out too, unless a wrapper around it might act on it."""
        layers, limits, is_plain = list[Environment](), [], True
        for layer in list(layers_of(env)):
            if not hasattr(layer, "__dict__"):
                raise InputError("it has only slots, and cannot be copied", USE_ANOTHER_COMMAND)
            self._cleanup.callback(_put_back, vars(layer), dict(vars(layer)))
            if only_watches(layer) and (is_plain or not time_limit_of(layer)):
                limits.append(time_limit_of(layer))
                continue
            if layers:
                vars(layers[-1])["env"] = layer
            layers.append(layer)
            is_plain &= type(layer).step.__module__ == "gymnasium.core" and "step" not in vars(
                layer
            )
        return layers, min(filter(None, limits), default=None)

    def _quieten(self) -> None:
        """Until the cleanup, nothing is printed, and a new generator without a seed is ours."""
        enter, real = self._cleanup.enter_context, np.random.default_rng
        enter(contextlib.redirect_stdout(enter(open(os.devnull, "w"))))  # noqa: SIM115
        enter(warnings.catch_warnings(action="ignore"))
        self._cleanup.callback(random.setstate, random.getstate())
        self._cleanup.callback(np.random.set_state, np.random.get_state(legacy=False))
        self._cleanup.callback(mtrand.set_bit_generator, mtrand.get_bit_generator())
        mtrand.set_bit_generator(np.random.PCG64(0))  # its state is quick to read

        def generator(seed: int | None = None) -> np.random.Generator:
            return self.draws if seed is None else real(seed)

        enter(mock.patch.object(np.random, "default_rng", generator))

    def take_as_first(self) -> None:
        """The present state becomes the one that keys are relative to."""
        self._shared, held = {}, {}
        for slot, value in self.attributes().items():
            if type(value).__module__.startswith(_PICTURE_LIBRARIES):
                value = None
            try:
                self.saved({slot: value})
            except Exception as error:  # a user's object may raise anything
                if not self.freeze.only_draws(slot[1]):
                    cause = f"its attribute {slot[1]} cannot be copied ({str(error)[:80]})"
                    raise InputError(cause, USE_ANOTHER_COMMAND) from None
                value = None
            held[slot] = value
        self._first = self.saved(held)
        self.start_afresh(strictly=False)

    def start_afresh(self, *, strictly: bool) -> None:
        """`strictly`, what is thought to be unread is taken away, so that reading it fails."""
        self._shared, self.freeze.deletes = {}, strictly
        first = self._loaded(self._first)
        self._pictures = {slot for slot in first if self.freeze.only_draws(slot[1])}
        self.freeze.left_out |= {name for _, name in self._pictures}
        self._fixed: list[dict[str, object]] = [{} for _ in self.layers]
        for (k, name), value in first.items():
            if not (strictly and (k, name) in self._pictures):
                self._fixed[k][name] = value
        first = {slot: value for slot, value in first.items() if slot not in self._pictures}
        self.first = self.freeze.together(first)
        self.copied.update(slot for slot in first if slot in self.freeze.aliased)
        self._watched = {
            slot: value
            for slot, value in first.items()
            if slot not in self.copied and not self._is_constant(value)
        }
        self._watching_left = _FREE_WATCHING
        inside: list[object] = []
        self.saved(self._watched, inside.append)
        for item in inside:
            self._shared[id(item)] = len(self._kept)
            self._kept.append(item)
        self.at_first = self.saved({slot: first[slot] for slot in self.copied & first.keys()})
        self.restore(self.at_first)

    def _is_constant(self, value: object) -> bool:
        if isinstance(value, tuple | frozenset):
            return all(map(self._is_constant, value))
        is_scalar = type(value) in _PLAIN or isinstance(value, np.generic)
        return is_scalar or id(value) in self._unchanging

    def attributes(self) -> Held:
        return {(k, name): v for k, own in enumerate(self._own) for name, v in own.items()}

    def saved(self, held: Held, meet: Callable[[object], None] | None = None) -> bytes | Held:
        """`held` in a form that later steps leave alone. `meet` is shown each part of it."""
        if not meet and all(type(value) in _PLAIN for value in held.values()):
            return held

        def position(item: object) -> int | None:
            if type(item) in _PLAIN:
                return None
            found = self._shared.get(id(item)) or self._position_if_unchanging(item)
            if found is None and meet:
                meet(item)
            return found

        saver = _Saver(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        saver.persistent_id = position
        saver.dump(held)
        return stream.getvalue()

    def _position_if_unchanging(self, item: object) -> int | None:
        if (found := self._unchanging.get(id(item))) is not None:
            return found
        if isinstance(item, GENERATORS):
            return next(k for k, ours in enumerate(GENERATORS) if isinstance(item, ours))
        if not isinstance(item, (*UNCHANGING, types.FunctionType)):
            return None
        if isinstance(item, gymnasium.Space):
            self._cleanup.callback(vars(item).update, _np_random=vars(item).get("_np_random"))
            vars(item)["_np_random"] = self.draws
        self._kept.append(item)
        return self._unchanging.setdefault(id(item), len(self._kept) - 1)

    def _loaded(self, saved: bytes | Held) -> Held:
        if isinstance(saved, dict):
            return saved
        loader = _Loader(io.BytesIO(saved))
        loader.persistent_load = self._kept.__getitem__
        return loader.load()

    def restore(self, saved: bytes | Held) -> None:
        for own, fixed in zip(self._own, self._fixed, strict=True):
            _put_back(own, fixed)
        self.put(self._loaded(saved))

    def put(self, held: Mapping[Slot, object]) -> None:
        for (k, name), value in held.items():
            self._own[k][name] = value

    def get(self, slot: Slot) -> object:
        return getattr(self.layers[slot[0]], slot[1], None)

    def state(self) -> tuple[Key, Held]:
        """What tells the present state from others, and what has to be saved of it."""
        moved = {}
        for k, (own, fixed) in enumerate(zip(self._own, self._fixed, strict=True)):
            for name, value in own.items():
                if value is fixed.get(name, _ABSENT) or (slot := (k, name)) in self.aside:
                    continue
                if slot in self.first or not self.freeze.only_draws(name):
                    moved[slot] = value
                else:
                    self.freeze.left_out.add(name)
        frozen = self.freeze.together(moved).items()
        key = {slot: value for slot, value in frozen if value != self.first.get(slot, _ABSENT)}
        held = {slot: v for slot, v in moved.items() if slot in key or slot in self.copied}
        return frozenset(key.items()), held

    def watch(self, *, thoroughly: bool = False) -> None:
        """Starts again if a shared attribute has changed. A large one is seldom looked at."""
        if not self.freeze.aliased.isdisjoint(self._watched):
            raise StartAgain
        self._watching_left += _WATCHING_A_STEP
        if not self._watched or not (thoroughly or self._watching_left > 0):
            return
        before = self.freeze.work
        changed = {k for k, value in self._watched.items() if self.freeze(value) != self.first[k]}
        self._watching_left -= self.freeze.work - before
        if changed:
            self.copied |= changed
            raise StartAgain

    def seed(self, seed: int) -> None:
        self.draws.bit_generator.state = np.random.PCG64([seed, 1]).state  # not what `reset` seeds
        random.seed(seed)
        np.random.seed([seed, 2])

    def drawn_so_far(self) -> Sequence[object]:
        """For each of `GENERATORS`, something that changes whenever ours really draws."""
        words = random.getstate()[1]
        ours, numpys = self.draws.bit_generator, mtrand.get_bit_generator()
        return ours.state, numpys.state, (words[0], words[-1])

    def made_a_generator(self) -> bool:
        """Whether one that is not ours was met since the last time that this was asked."""
        met, self.freeze.generators = self.freeze.generators, set()
        return not met <= self._unchanging.keys()


def _put_back(own: dict[str, object], saved: Mapping[str, object]) -> None:
    own.clear()
    own.update(saved)


@contextlib.contextmanager
def copies_of(env: Environment) -> Iterator[Copies]:
    with contextlib.ExitStack() as cleanup:
        yield Copies(env, cleanup)
