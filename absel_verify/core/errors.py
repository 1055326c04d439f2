"""The errors that callers tell apart: bad input, and work that outgrows its budget."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, IntEnum, auto


@dataclass(frozen=True)
class Place:
    """Where something was written: a file, a line in it, and the part it belongs to."""

    file: str | None = None
    line: int | None = None
    part: str | None = None

    def __str__(self) -> str:
        if self.file and self.line:
            position: str | None = f"{self.file}:{self.line}"
        else:
            position = self.file or (f"line {self.line}" if self.line else None)
        return ": ".join(piece for piece in (position, self.part) if piece)


NOWHERE = Place()

_MOST_NAMES_COMPARED = 20_000


class InputError(ValueError):
    """Bad input: where it is, what is wrong and a likely fix. Commands exit with status 2."""

    def __init__(self, cause: str, fix: str = "", place: Place = NOWHERE) -> None:
        super().__init__(cause, fix, place)
        self.cause, self.fix, self.place = cause, fix, place

    def __str__(self) -> str:
        where = f"{self.place}: " if str(self.place) else ""
        return f"{where}{self.cause}." + (f" {self.fix}" if self.fix else "")

    def at(self, place: Place) -> InputError:
        """The same error, placed, unless it already knows its place."""
        return self if self.place != NOWHERE else type(self)(self.cause, self.fix, place)


class ExitStatus(IntEnum):
    PASSED = 0
    FAILED = 1
    BAD_INPUT = 2
    UNDECIDED = 3
    CRASHED = 4
    CLOSED_PIPE = 141  # what a shell reports for a program that SIGPIPE ended


class Limit(Enum):
    TIME = auto()
    MEMORY = auto()
    WORK = auto()  # the allowance of a quick try
    SIZE = auto()  # a fixed limit of the method


class TooLarge(Exception):
    """Work that does not fit its budget. `limit` is what ran out."""

    def __init__(self, cause: str, limit: Limit = Limit.SIZE) -> None:
        super().__init__(cause, limit)
        self.cause, self.limit = cause, limit

    def __str__(self) -> str:
        return self.cause


def nearest(name: object, known: Iterable[object]) -> str | None:
    """The one of `known` that `name` is probably a slip for."""
    by_folded = {str(choice).casefold(): str(choice) for choice in known}
    close = difflib.get_close_matches(str(name).casefold()[:200], by_folded, n=1)
    return by_folded[close[0]] if close else None


def near_name(name: object, known: Iterable[object]) -> str:
    """A fix for a name that is not among `known`: the nearest one, or else the first few."""
    choices = [str(choice) for choice in itertools.islice(known, _MOST_NAMES_COMPARED)]
    if close := nearest(name, choices):
        return f"Did you mean '{close}'?"
    if not choices:
        return ""
    return f"Choose from: {', '.join(choices[:8])}{', ...' if len(choices) > 8 else '.'}"
