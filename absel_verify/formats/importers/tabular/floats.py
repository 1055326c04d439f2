"""Users' arrays as 64-bit floats that stand for the numbers which were meant."""

from __future__ import annotations

from typing import Any

import numpy as np

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError, Place
from absel_verify.model.expressions.numbers import Rounding
from absel_verify.model.transition_kernel import Floats

_EXAMPLES_TRIED = 100
_FITS_THE_CACHE = 16_384


def numeric(data: Any, name: str) -> np.ndarray:
    """`data` as an array of real numbers, in the width that it has."""
    try:
        array = np.asarray(data)
        array = array.astype(float) if array.dtype == object else array
    except (ValueError, TypeError, OverflowError):
        fix = "Give numbers, in rows of equal length."
        raise InputError("this is not an array of numbers", fix, Place(part=name)) from None
    if array.dtype.kind not in "biuf":
        cause = f"it holds {'text' if array.dtype.kind in 'SU' else array.dtype}, not real numbers"
        raise InputError(cause, "Convert it with astype(float).", Place(part=name))
    return array


def is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" and dtype.itemsize < 8


class FloatReader:
    """Widens floats, and keeps the notes that tell the user what was rounded."""

    def __init__(self) -> None:
        self._rounding, self._notes = Rounding(), dict[str, None]()

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self._notes, *self._rounding.notes)

    def note(self, text: str) -> None:
        self._notes[text] = None

    def widened(self, numbers: np.ndarray) -> Floats:
        """A copy of finite `numbers`. A 32-bit 0.1 becomes one tenth, and 0.33333334 one third."""
        if is_narrow(numbers.dtype):
            self.note(f"Each {numbers.dtype} is read as a short fraction that rounds to it.")
            pieces = np.array_split(numbers, 1 + len(numbers) // _FITS_THE_CACHE)
            return np.concatenate(list(map(_meant, pieces)))
        wide = numbers.astype(float)
        with np.errstate(over="ignore"):
            for example in wide[wide.round(4) != wide][:_EXAMPLES_TRIED].tolist():
                self._rounding.exact(example)
        return wide


def _meant(narrow: np.ndarray) -> Floats:
    """For each float, a small fraction or else a short decimal that rounds to it, or itself."""
    checkpoint()
    digits, wide = np.finfo(narrow.dtype).precision, narrow.astype(float)
    with np.errstate(all="ignore"):
        scale = 10.0 ** (digits - 1 - np.floor(np.log10(np.abs(wide))))
        decimal = np.round(wide * scale) / scale
        meant = np.where((decimal.astype(narrow.dtype) == narrow) & (wide % 1 != 0), decimal, wide)
        # The convergents of all continued fractions at once, while their denominators are small.
        position, rest = np.arange(len(wide)), wide
        top, bottom, earlier_top, earlier_bottom = (np.full(len(wide), k) for k in (1.0, 0, 0, 1))
        while len(position):
            whole = np.floor(rest)
            top, earlier_top = whole * top + earlier_top, top
            bottom, earlier_bottom = whole * bottom + earlier_bottom, bottom
            small = bottom <= 10 ** (digits // 2)
            found = small & ((top / bottom).astype(narrow.dtype) == narrow[position])
            meant[position[found]] = top[found] / bottom[found]
            parts = position, 1 / (rest - whole), top, bottom, earlier_top, earlier_bottom
            going = np.flatnonzero(small & ~found)
            position, rest, top, bottom, earlier_top, earlier_bottom = (p[going] for p in parts)
    return meant
