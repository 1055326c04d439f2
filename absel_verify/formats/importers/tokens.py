"""The words and numbers of a text format, each with its line."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike, read_text
from absel_verify.model.expressions.numbers import DECIMAL, Number, Rounding, from_decimal

MAX_TEXT_BYTES = 64_000_000
END = ""

# A double prints with this many digits. Shorter numbers were typed, and are exact.
_DIGITS_OF_A_FLOAT = 15


def is_decimal(word: str) -> bool:
    return DECIMAL.fullmatch(word) is not None


def quoted(word: str) -> str:
    """A token as a message shows it."""
    return "the end of the file" if word == END else repr(word[:40])


class Tokens:
    """A file read from the front. Past its last token come any number of `END`."""

    def __init__(self, path: PathLike, token: re.Pattern[str], comment: re.Pattern[str]) -> None:
        self.file, self.name = str(path), Path(path).stem
        self.rounding = Rounding()
        self.line = 1  # that of the token last taken
        # These formats are ASCII, and published files have comments in other encodings.
        text = read_text(path, max_bytes=MAX_TEXT_BYTES, errors="replace")
        if "\0" in text:
            raise InputError("the file is not UTF-8 text", "Save it as UTF-8.", Place(self.file))
        self._rest = _split(comment.sub(self._blanked, text), token)
        self._ahead: deque[tuple[str, int]] = deque()
        self._numbers: dict[str, Number] = {}

    def _blanked(self, comment: re.Match[str]) -> str:
        """A comment keeps its lines. In the pattern, the group `open` is one that never ends."""
        if comment.groupdict().get("open"):
            self.line = comment.string.count("\n", 0, comment.start()) + 1
            raise self.error("this comment never ends", "Close it with */.")
        return " " + "\n" * comment[0].count("\n")

    def check_row(self, chances: Sequence[Number], what: str) -> None:
        """Accepts a sum that is off 1 only since it was printed with four digits or more."""
        if (total := sum(chances)) != 1:
            # Each entry may be off by a unit in its fourth digit or, if it has more, its fifth.
            units = sum(1 if chance * 10_000 % 1 else 10 for chance in chances if 0 < chance < 1)
            self.rounding.check_sum(total, Fraction(min(max(units, 1), 1_000), 100_000), what)

    def peek(self, skip: int = 0) -> str:
        while len(self._ahead) <= skip:
            self._ahead.append(next(self._rest, None) or (END, self.line))
        return self._ahead[skip][0]

    def take(self) -> str:
        self.peek()
        word, self.line = self._ahead.popleft()
        return word

    def accept(self, word: str) -> bool:
        """Take the next token if it is `word`, in any letter case."""
        return self.peek().lower() == word and self.take() != END

    def expect(self, word: str, fix: str) -> None:
        if not self.accept(word):
            raise self.error(f"expected '{word}', not {quoted(self.take())}", fix)

    def number(self, what: str) -> Number:
        word = self.take()
        if word in ("+", "-"):
            word += self.take()
        if (found := self._numbers.get(word)) is None:
            found = self._numbers[word] = self._exact(word, what)
        return found

    def _exact(self, word: str, what: str) -> Number:
        if not (decimal := DECIMAL.fullmatch(word)):
            fix = "Write a finite decimal such as 0.25, and put spaces between numbers."
            raise self.error(f"expected {what}, not {quoted(word)}", fix)
        try:
            exact = from_decimal(word)
            is_float = len(decimal[1].replace(".", "").strip("0")) >= _DIGITS_OF_A_FLOAT
            return self.rounding.exact(float(word)) if is_float and exact % 1 else exact
        except InputError as error:
            raise error.at(self.place) from None

    @property
    def place(self) -> Place:
        return Place(self.file, self.line)

    def error(self, cause: str, fix: str = "") -> InputError:
        return InputError(cause, fix, self.place)


def _split(text: str, token: re.Pattern[str]) -> Iterator[tuple[str, int]]:
    for number, line in enumerate(text.split("\n"), 1):
        for k, match in enumerate(token.finditer(line)):
            if k % 1000 == 0:
                checkpoint()
            yield match[0], number
