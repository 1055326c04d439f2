"""What all results share: each is a frozen struct that writes its JSON and reads it back.

Every report is made from what was read back, so a saved result renders as a fresh one does.
"""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import MAX_EMAX, Context, Decimal
from enum import Enum, StrEnum
from fractions import Fraction
from typing import Any, ClassVar, Literal, Self

import msgspec

from absel_verify.core.errors import ExitStatus
from absel_verify.version import __version__

RESULT_FORMAT = 1

Document = dict[str, Any]

_EXACT_NUMBER = re.compile(r"(-?\d+)(?:/([1-9]\d*))?")

CheckStatus = Literal["passed", "failed", "vacuous", "skipped"]


class Outcome(StrEnum):
    """What a result comes to, for a gate in CI."""

    PASSED = "passed"
    FAILED = "failed"
    UNDECIDED = "undecided"

    @classmethod
    def of(cls, holds: bool | None) -> Outcome:
        """None stands for what is not known."""
        return cls.UNDECIDED if holds is None else cls.PASSED if holds else cls.FAILED

    @classmethod
    def worst(cls, outcomes: Iterable[Outcome]) -> Outcome:
        found = set(outcomes)
        return next((one for one in (cls.FAILED, cls.UNDECIDED) if one in found), cls.PASSED)

    @property
    def exit_status(self) -> ExitStatus:
        return ExitStatus[self.name]


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """A part of a result. Its fields are the keys of the JSON.

    Subclasses repeat both options, as mypy and msgspec want. A field that a stored result
    may lack has a default, and a float that may be infinite is `float | None`, as JSON has it.
    """


class Result(Record, frozen=True, kw_only=True):
    """What a command reports."""

    kind: ClassVar[str]

    version: str = __version__

    @property
    def outcome(self) -> Outcome:
        """It follows from the fields, so results of earlier releases have one too."""
        raise NotImplementedError

    def to_dict(self) -> Document:
        """The result as JSON data: exact numbers are strings, and what is missing is None."""
        header = {"format": RESULT_FORMAT, "kind": self.kind, "outcome": self.outcome.value}
        return header | plain(self)

    @classmethod
    def from_dict(cls, document: Document) -> Self:
        """The result that `to_dict` gave, in this release or an earlier one."""
        return msgspec.convert(document, cls, dec_hook=_exact_number, str_keys=True)

    def _repr_html_(self) -> str:
        # Jupyter asks the object itself, so this one import has to point upwards.
        from absel_verify.report.renderers.html import render_fragment

        return render_fragment(self.to_dict())


def _exact_number(wanted: type, text: object) -> Fraction:
    if wanted is not Fraction:
        raise NotImplementedError(wanted)
    if not isinstance(text, str) or not (parts := _EXACT_NUMBER.fullmatch(text)):
        raise ValueError("Expected an exact number such as '1/3'")
    return Fraction(int(Decimal(parts[1])), int(Decimal(parts[2] or 1)))


@dataclasses.dataclass(frozen=True)
class Check:
    """One named check of `theorems` or `regress`: passed, failed, vacuous or skipped."""

    name: str
    status: CheckStatus
    cases: int
    detail: str


def plain(item: Any) -> Any:
    """`item` as JSON data."""
    if item is None or type(item) in (str, int, bool):
        return item
    if isinstance(item, Enum):
        return item.value
    if isinstance(item, Fraction):
        # Through Decimal, because `str` refuses integers of over 4,300 digits.
        text = f"{Decimal(item.numerator):f}/{Decimal(item.denominator):f}"
        return text.removesuffix("/1")
    if isinstance(item, float):
        return float(item) if math.isfinite(item) else None
    if isinstance(item, msgspec.Struct):
        values = msgspec.structs.astuple(item)
        return dict(zip(item.__struct_encode_fields__, map(plain, values), strict=True))
    if dataclasses.is_dataclass(item):
        return {field.name: plain(getattr(item, field.name)) for field in dataclasses.fields(item)}
    if isinstance(item, Mapping):
        return {str(key): plain(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [plain(value) for value in item]
    return plain(item.tolist()) if hasattr(item, "tolist") else item


def listed(names: Sequence[str], most: int = 6) -> str:
    """Names for a sentence: all of a few, or the first ones and a count."""
    if len(names) <= most:
        return ", ".join(names) or "nothing"
    return f"{', '.join(names[: most - 1])} and {len(names) - most + 1:,} more"


def magnitude(log10: float) -> str:
    """A number too large for a float, from its logarithm: 2.6e20."""
    return f"{Context(Emax=MAX_EMAX).power(10, Decimal(log10)):.1e}".replace("e+", "e")
