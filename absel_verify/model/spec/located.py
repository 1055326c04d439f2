"""A part of a model's description together with where it stands, for messages."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from absel_verify.core.errors import NOWHERE, InputError, Place, near_name
from absel_verify.model.spec.yaml_reader import line_of


@contextmanager
def blaming(place: Place) -> Iterator[None]:
    """Errors in the block get those parts of `place` that they lack."""
    try:
        yield
    except InputError as error:
        own = error.place
        line = own.line if own.file or own.line else place.line
        whole = Place(own.file or place.file, line, own.part or place.part)
        raise type(error)(error.cause, error.fix, whole) from error.__cause__


@dataclass(frozen=True)
class Located:
    data: Any
    place: Place = NOWHERE

    def error(self, cause: str, fix: str = "") -> InputError:
        return InputError(cause, fix, self.place)

    def called(self, part: str) -> Located:
        return Located(self.data, replace(self.place, part=part))

    def child(self, key: object) -> Located:
        line = line_of(self.data, key) or self.place.line
        return Located(self.data[key], Place(self.place.file, line, self.place.part))

    def get(self, key: str) -> Located | None:
        return self.child(key) if self.data.get(key) is not None else None

    def need(self, key: str, example: str) -> Located:
        if (found := self.get(key)) is None:
            raise self.error(f"'{key}' is missing", f"Add it, for example {key}: {example}.")
        return found

    @property
    def is_list(self) -> bool:
        return isinstance(self.data, list | tuple | range) or getattr(self.data, "ndim", 0) > 0

    @property
    def is_map(self) -> bool:
        return isinstance(self.data, Mapping)

    def elements(self, what: str) -> list[Located]:
        if not self.is_list:
            raise self.error(f"expected a list of {what}", "Write it as [a, b].")
        return [self.child(k) for k in range(len(self.data))]

    def named(self, what: str) -> dict[str, Located]:
        """The entries of a map from names to `what`."""
        if not self.is_map:
            raise self.error(f"expected a map from names to {what}", "Write name: ... per line.")
        entries: dict[str, Located] = {}
        for key in self.data:
            if not isinstance(key, str | numbers.Number) or not str(key).strip():
                raise self.child(key).error("a name is missing", "Quote null and ~ as names.")
            if str(key) in entries:
                raise self.child(key).error(f"duplicate key '{key}'", "Remove or rename one.")
            entries[str(key)] = self.child(key)
        return entries

    def allow_keys(self, allowed: Collection[str]) -> None:
        if not self.is_map:
            raise self.error(f"expected a map with the keys {', '.join(allowed)}", "Add them.")
        for key in self.data:
            if key not in allowed:
                raise self.child(key).error(f"unknown key '{key}'", near_name(key, allowed))
