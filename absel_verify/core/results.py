"""What all results share: they are frozen, and each has one JSON document.

Every report is made from that document, so a saved result renders as a fresh one does.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from decimal import MAX_EMAX, Context, Decimal
from enum import Enum
from fractions import Fraction
from typing import Any, ClassVar

from absel_verify.version import __version__

RESULT_FORMAT = 1

Document = dict[str, Any]

# Field metadata for what stays in Python and out of the document.
NOT_IN_JSON = {"json": False}


@dataclasses.dataclass(frozen=True)
class Result:
    """The base of what commands report. Field names are the keys of the JSON."""

    kind: ClassVar[str]

    def to_dict(self) -> Document:
        """The result as JSON data: exact numbers are strings, and what is missing is None."""
        return {"format": RESULT_FORMAT, "kind": self.kind, "version": __version__, **plain(self)}

    def _repr_html_(self) -> str:
        # Jupyter asks the object itself, so this one import has to point upwards.
        from absel_verify.report.renderers.html import render_fragment

        return render_fragment(self.to_dict())


@dataclasses.dataclass(frozen=True)
class Check:
    """One named check of `theorems` or `regress`: passed, failed, vacuous or skipped."""

    name: str
    status: str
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
    if dataclasses.is_dataclass(item):
        fields = (f.name for f in dataclasses.fields(item) if f.metadata.get("json", True))
        return {name: plain(getattr(item, name)) for name in fields}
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
