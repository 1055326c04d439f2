"""From cells of text to numbers or words, however the numbers are spelt."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from absel_verify.core.errors import InputError, Place
from absel_verify.logs.data.columns import MISSING, Array, Column, compact, words_column
from absel_verify.logs.data.writers import FORMULA

# Among numbers these mean a missing cell. Among words they are words: `None` may be an action.
NO_VALUE = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "-", "?")

_GROUP = {".": r"[, '’\x{a0}\x{202f}]", ",": r"[. '’\x{a0}\x{202f}]"}
_NUMBER = {
    mark: rf"^[-+−]?(((\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][-+]?\d+)?|(?i:inf|infinity))$"
    for mark, group in _GROUP.items()
}
_MANY_NUMBERS = 32

Locate = Callable[[int], Place]


def parse_columns(
    texts: Mapping[str, pa.ChunkedArray], separator: str | None, locate: Locate, notes: list[str]
) -> dict[str, Column]:
    """Arrow columns of text as columns of a log. `separator` is None if they came typed.

    What the user should know of the reading is added to `notes`.
    """
    columns = {name: _Text(name, cells, separator, locate) for name, cells in texts.items()}
    certain = {column.marks[0] for column in columns.values() if len(column.marks) == 1}
    return {name: columns.pop(name).parsed(certain, notes) for name in texts}


def _matches(texts: pa.Array, pattern: str) -> Array:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


class _Text:
    """One column, worked on through its distinct cells."""

    def __init__(
        self, name: str, cells: pa.ChunkedArray, separator: str | None, locate: Locate
    ) -> None:
        self.name, self.separator, self.locate = name, separator, locate
        encoded = pa.chunked_array(cells).cast(pa.large_string()).combine_chunks()
        encoded = encoded.dictionary_encode()
        self.codes = compact(encoded.indices.fill_null(MISSING).to_numpy())
        texts = encoded.dictionary
        if separator:
            texts = pc.replace_substring_regex(texts, r'^\s+"(.*)"\s*$', r"\1")
        texts = pc.utf8_trim_whitespace(texts)
        self.texts = texts
        for word, digit in (("true", "1"), ("false", "0")):
            texts = pc.if_else(pc.equal(pc.utf8_lower(texts), word), digit, texts)
        self.spelt = texts
        self.absent = np.asarray(pc.is_in(texts, pa.array(["", *NO_VALUE], texts.type)))
        self.is_number = {mark: _matches(texts, pattern) for mark, pattern in _NUMBER.items()}
        # The decimal marks under which every cell is a number.
        self.marks = [mark for mark, fits in self.is_number.items() if (fits | self.absent).all()]

    def parsed(self, marks_elsewhere: set[str], notes: list[str]) -> Column:
        if not self.marks:
            self._refuse_stray_word()
            return self._words()
        if self.absent.all() and len(set(self.texts.to_pylist()) - {""}) > 1:
            return self._words()  # such as - and ?, with no number for them to be missing among
        mark = self._decimal_mark(marks_elsewhere)
        numbers = self._numbers(self.spelt.filter(~self.absent), mark)
        if len(np.unique(numbers)) < len(numbers):
            twins = self._two_spellings(numbers)
            if self._are_labels(mark) or (twins and self.separator is None):
                return self._words()
            if twins:
                notes.append(
                    f"'{twins[0]}' and '{twins[1]}' in column '{self.name}' were read as one "
                    "number. If they are different labels, put a letter before each."
                )
        if not self.absent.any() and (self.codes >= 0).all():
            return compact(numbers)[self.codes]
        if numbers.dtype.kind == "i" and len(numbers) and np.abs(numbers).max() > 2**53:
            return self._words()  # identifiers, which floats would merge
        padded = np.full(len(self.texts) + 1, np.nan)
        padded[:-1][~self.absent] = numbers
        return padded[self.codes]

    def _two_spellings(self, numbers: Array) -> tuple[str, str] | None:
        """Two cells that differ as text and are one of `numbers`, such as 1.1 and 1.10."""
        order = np.argsort(numbers, kind="stable")
        spelt = self.spelt.filter(~self.absent).take(order)
        differs = np.asarray(pc.not_equal(spelt[:-1], spelt[1:]))
        merged = np.flatnonzero(differs & (numbers[order][:-1] == numbers[order][1:]))
        return (spelt[merged[0]].as_py(), spelt[merged[0] + 1].as_py()) if len(merged) else None

    def _are_labels(self, mark: str) -> bool:
        """Whether cells that are equal as numbers may be meant apart: 007 and 7, 1,1 and 1,10."""
        return (mark == "," and self.separator in (",", None)) or bool(
            _matches(self.texts, r"^0\d|^\d{19}").any()
        )

    def _decimal_mark(self, elsewhere: set[str]) -> str:
        doubtful = _matches(self.texts, "[.,]")
        if len(self.marks) == 1 or not doubtful.any():
            return self.marks[0]
        if len(elsewhere) == 1:
            return next(iter(elsewhere))
        example = self.texts[int(doubtful.argmax())].as_py()
        if ("," in example) == (self.separator == ";"):
            return "," if "," in example else "."
        raise InputError(
            f"'{example}' in column '{self.name}' may have a decimal mark or a thousands separator",
            "Save it as CSV with commas, decimal points and no thousands separators.",
            self._place_of(doubtful),
        )

    @staticmethod
    def _numbers(texts: pa.Array, mark: str) -> Array:
        texts = pc.replace_substring_regex(texts, rf"{_GROUP[mark]}|^\+", "")
        texts = pc.replace_substring(pc.replace_substring(texts, ",", "."), "−", "-")
        try:
            return texts.cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            return texts.cast(pa.float64()).to_numpy()

    def _refuse_stray_word(self) -> None:
        """A slip among measurements would turn each of them into a word of its own."""
        fits = max(self.is_number.values(), key=np.sum)
        stray = ~fits & ~self.absent
        if (fits & _matches(self.texts, "[.,]")).sum() > max(_MANY_NUMBERS, stray.sum()):
            raise InputError(
                f"'{self.texts[int(stray.argmax())].as_py()}' in column '{self.name}' is not a "
                "number like the others",
                "Correct it, or leave the cell empty.",
                self._place_of(stray),
            )

    def _place_of(self, chosen: Array) -> Place:
        return self.locate(int(np.argmax(self.codes == chosen.argmax())))

    def _words(self) -> Column:
        texts = self.texts
        if self.separator:
            texts = pc.replace_substring_regex(texts, f"^'({FORMULA})", r"\1")
        whole = _matches(texts, r"^(0|-?[1-9][0-9]{0,30})$")
        words = zip(texts.to_pylist(), whole, strict=True)
        return words_column(self.codes, [int(w) if is_int else w or None for w, is_int in words])
