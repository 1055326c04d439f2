"""YAML 1.2 as plain data that remembers its lines and keeps decimals exact."""

from __future__ import annotations

import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import TypeVar

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import InputError, Place
from absel_verify.model.expressions.limits import MAX_ALIASED_NODES, MAX_YAML_DEPTH
from absel_verify.model.expressions.numbers import DECIMAL, from_decimal

T = TypeVar("T")

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False, ".nan": math.nan}
_WORDS |= {".inf": math.inf, "+.inf": math.inf, "-.inf": -math.inf}
_FIXED = {case(k): v for k, v in _WORDS.items() for case in (str.lower, str.title, str.upper)}
_FIXED[".NaN"] = math.nan
_OTHER_BASE = re.compile(r"0x[0-9a-fA-F]{1,2000}|0o[0-7]{1,2000}")
_ODD_SPACE = re.compile(r"[\xa0\u1680\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]")
_FENCE = re.compile(r"^[ \t]*(```|~~~)", re.MULTILINE)
_SURROGATES = re.compile(r"\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})", re.IGNORECASE)
# A double prints with this many digits; shorter or longer numbers were typed, and are exact.
_DIGITS_OF_A_FLOAT = range(15, 18)
_QUOTE_IT = 'Inside [...] or {...}, quote an expression with brackets or commas: "min(a, b[0])".'


class LinedDict(dict[object, object]):
    lines: dict[object, int]


class LinedList(list[object]):
    lines: dict[int, int]


def line_of(container: object, key: object) -> int | None:
    """The line of an entry, if `container` came from a file."""
    return getattr(container, "lines", {}).get(key)


def naming_pasted_text(read: Callable[[str], T], text: str, file: str) -> T:
    """`read(text)`. If it fails over what came along from a web page, the error says so."""
    try:
        return read(text)
    except InputError as error:
        if fence := _FENCE.search(text):
            place = Place(file, text.count("\n", 0, fence.end()) + 1)
            cause = "the model is inside a Markdown fence"
            raise InputError(cause, f"Remove the lines with {fence[1]}.", place) from None
        odd = [
            (text.count("\n", 0, m.start()) + 1, m[0])
            for m in itertools.islice(_ODD_SPACE.finditer(text), 1000)
        ]
        if not odd or _fails_alike(read, _ODD_SPACE.sub(" ", text), error):
            raise
        blamed = error.place.line or 0
        line, space = min(odd, key=lambda found: abs(found[0] - blamed))
        cause = f"there is a {unicodedata.name(space).lower()} (U+{ord(space):04X})"
        raise InputError(cause, "Retype it as a plain space.", Place(file, line)) from None


def _fails_alike(read: Callable[[str], object], text: str, error: InputError) -> bool:
    try:
        read(text)
    except InputError as other:
        return other.args == error.args
    return False


def read_yaml(text: str, file: str) -> object:
    # JSON spells a character past U+FFFF as two escapes, which libyaml does not join.
    text = _SURROGATES.sub(lambda pair: bytes.fromhex(pair[1] + pair[2]).decode("utf-16-be"), text)
    try:
        return _EventReader(YAML(typ="safe").parse(text), file).document()
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = min(mark.line + 1, len(text.splitlines())) if mark else None
        problem = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be read")
        if "flow" in (getattr(error, "context", None) or ""):
            fix = f"{_QUOTE_IT} Check that each bracket is closed."
        elif line and "\t" in text.splitlines()[line - 1]:
            fix = "Indent with spaces, not tabs."
        else:
            fix = "Check the indentation, and quote an expression that starts with a bracket."
        raise InputError(f"this is not valid YAML ({problem})", fix, Place(file, line)) from None


class _EventReader:
    def __init__(self, stream: Iterator[events.NodeEvent], file: str) -> None:
        self._stream, self._file = stream, file
        self._anchors: dict[str, tuple[object, int, int]] = {}
        self._nodes = self._aliased = self._deepest = 0

    def document(self) -> object:
        found: list[object] = []
        for event in self._stream:
            if isinstance(event, events.NodeEvent):
                if found:
                    raise self._error(event, "there is a second document", "Remove the --- line.")
                found.append(self._node(event, 0, in_flow=False))
        return found[0] if found else None

    def _error(self, event: events.Event, cause: str, fix: str) -> InputError:
        return InputError(cause, fix, Place(self._file, event.start_mark.line + 1))

    def _reach(self, event: events.Event, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_YAML_DEPTH:
            cause = f"the nesting is over the limit of {MAX_YAML_DEPTH} levels"
            raise self._error(event, cause, "Flatten it.")

    def _node(self, event: events.NodeEvent, depth: int, in_flow: bool) -> object:
        if isinstance(event, events.AliasEvent):
            return self._alias(event, depth)
        nodes_before, deepest_before, self._deepest = self._nodes, self._deepest, 0
        self._reach(event, depth)
        self._nodes += 1
        checkpoint()
        if isinstance(event, events.ScalarEvent):
            result = self._scalar(event, in_flow)
        elif isinstance(event, events.SequenceStartEvent):
            result = self._list(depth + 1, bool(event.flow_style))
        else:
            result = self._dict(depth + 1, bool(getattr(event, "flow_style", False)))
        if event.anchor:
            self._anchors[event.anchor] = result, self._nodes - nodes_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return result

    def _alias(self, event: events.AliasEvent, depth: int) -> object:
        if event.anchor not in self._anchors:
            raise self._error(event, f"*{event.anchor} has no anchor before it", "Define it first.")
        result, size, height = self._anchors[event.anchor]
        self._reach(event, depth + height)
        self._nodes += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_NODES:
            cause = f"the aliases expand to over the limit of {MAX_ALIASED_NODES:,} entries"
            raise self._error(event, cause, "Use count or constants for what repeats.")
        return result

    def _scalar(self, event: events.ScalarEvent, in_flow: bool) -> object:
        text = event.value
        if event.tag and not str(event.tag).startswith("tag:yaml.org,2002:str"):
            raise self._error(event, "a tag (!) has no meaning here", "Write not, or quote it.")
        if event.style or event.tag:
            return text
        if text in _FIXED:
            return _FIXED[text]
        if _OTHER_BASE.fullmatch(text):
            return int(text, 0)
        if decimal := DECIMAL.fullmatch(text):
            digits = decimal[1].replace(".", "").strip("0")
            try:
                exact = from_decimal(text)
            except InputError as error:
                raise self._error(event, error.cause, error.fix) from None
            is_float = len(digits) in _DIGITS_OF_A_FLOAT and exact.denominator > 1
            return float(text) if is_float else exact
        if in_flow and text.count("(") != text.count(")"):
            raise self._error(event, f"the expression '{text}' has an unclosed bracket", _QUOTE_IT)
        return text

    def _list(self, depth: int, in_flow: bool) -> LinedList:
        result = LinedList()
        result.lines = {}
        while not isinstance(event := next(self._stream), events.SequenceEndEvent):
            result.lines[len(result)] = event.start_mark.line + 1
            result.append(self._node(event, depth, in_flow))
        return result

    def _dict(self, depth: int, in_flow: bool) -> LinedDict:
        result, merged = LinedDict(), list[LinedDict]()
        result.lines = {}
        while not isinstance(event := next(self._stream), events.MappingEndEvent):
            key = self._node(event, depth, in_flow)
            if isinstance(key, list | dict):
                raise self._error(event, "a key has to be a word or a number", _QUOTE_IT)
            if key in result:
                fix = f"Remove or rename one; the first is on line {result.lines[key]}."
                raise self._error(event, f"duplicate key '{key}'", fix)
            item = self._node(next(self._stream), depth, in_flow)
            if key == "<<" and isinstance(item, LinedDict | LinedList):
                for defaults in item if isinstance(item, LinedList) else [item]:
                    if not isinstance(defaults, LinedDict):
                        raise self._error(event, "<< merges only maps", "Write <<: [*a, *b].")
                    merged.append(defaults)
            else:
                result[key], result.lines[key] = item, event.start_mark.line + 1
        for defaults in merged:
            for key, item in defaults.items():
                if key not in result:
                    result[key], result.lines[key] = item, defaults.lines[key]
        return result
