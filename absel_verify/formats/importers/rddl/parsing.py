"""Running pyRDDLGym's grammar so that every fault, and every part, has a file and a line."""

from __future__ import annotations

import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from absel_verify.core.budget import checkpoint
from absel_verify.core.errors import NOWHERE, InputError, Place
from absel_verify.core.files import PathLike, read_text
from absel_verify.model.expressions.limits import MAX_FILE_BYTES

if TYPE_CHECKING:
    from ply.lex import LexToken
    from ply.yacc import YaccProduction

_BLOCKS = ("domain_block", "nonfluent_block", "instance_block")
_PLACED = (*_BLOCKS, "expr", "cpf_def", "pvar_def", "pvar_inst_def", "type_def", "objects_def")
_SECTION_LISTS = ("domain_list", "instance_list", "nonfluent_list")
_one_at_a_time = threading.Lock()


Parts = Sequence[Any]  # nested tuples of names and trees, whose shape each kind of node sets


class Tree(Protocol):
    """An expression: its kind at 0, and its parts at 1."""

    def __getitem__(self, position: int) -> Any: ...


class Fluent(Protocol):
    name: str
    fluent_type: str
    range: str
    param_types: tuple[str, ...] | None
    default: str | float | None


class Cpf(Protocol):
    pvar: Parts
    expr: Tree


class Block(Protocol):
    """A domain, an instance or its non-fluents. The sections are those of a domain."""

    name: str
    types: Parts
    pvariables: list[Fluent]
    cpfs: tuple[str, list[Cpf]]
    reward: Tree
    preconds: list[Tree]
    constraints: list[Tree]
    invariants: list[Tree]
    terminals: list[Tree]


@dataclass
class Parsed:
    """The blocks of some files by kind (`domain`, `non_fluents`, `instance`), as parse trees."""

    files: list[str]
    blocks: dict[str, list[Block]] = field(default_factory=lambda: defaultdict(list))
    _places: dict[int, tuple[object, Place]] = field(default_factory=dict)

    def place(self, part: object) -> Place:
        return self._places.get(id(part), (part, NOWHERE))[1]

    def note(self, production: str, part: Any, place: Place) -> None:
        if production in _BLOCKS:
            kind, part = part
            part = part[0] if kind == "instance" else part
            self.blocks[kind].append(part)
        self._places[id(part)] = part, place  # holding the part keeps its id its own


def parse_files(paths: Sequence[PathLike]) -> Parsed:
    parsed = Parsed(list(dict.fromkeys(map(str, paths))))
    for file in parsed.files:
        # RDDL is ASCII, and published domains have comments in other encodings than UTF-8.
        text = read_text(file, max_bytes=MAX_FILE_BYTES, errors="replace")
        with _one_at_a_time:
            _grammar().parse(text, file, parsed)
    return parsed


@functools.cache
def _grammar() -> _Grammar:
    return _Grammar()


class _Grammar:
    def __init__(self) -> None:
        from ply.yacc import NullLogger
        from pyRDDLGym.core.parser.parser import RDDLParser

        rules = RDDLParser()
        # This hook insists on an objects section beside inline non-fluents; without it they stay.
        rules.fake_nonfluents_block = lambda sections: None
        rules.build(start="rddl_block", write_tables=False, debug=False, errorlog=NullLogger())
        self._parser, self._lexer = rules._parser, rules.lexer._lexer
        self._parser.errorfunc = self._unexpected
        # pyRDDLGym skips a stray character, which would read `!a` as `a`.
        self._lexer.lexerrorf = self._stray
        self._keywords = frozenset(rules.lexer.reserved)
        self._file, self._parsed = "", Parsed([])
        for production in self._parser.productions:
            if production.name in _PLACED:
                production.callable = self._placing(production.name, production.callable)
            elif production.name in _SECTION_LISTS and production.len == 2:
                production.callable = self._add_section

    def parse(self, text: str, file: str, parsed: Parsed) -> None:
        self._file, self._parsed, self._lexer.lineno = file, parsed, 1
        try:
            self._parser.parse(text, lexer=self._lexer, tracking=True)
        except InputError:
            raise
        except ValueError:
            raise InputError("a number is too long", place=self._here()) from None

    def _here(self) -> Place:
        return Place(self._file, self._lexer.lineno)

    def _placing(
        self, name: str, reduce: Callable[[YaccProduction], None]
    ) -> Callable[[YaccProduction], None]:
        def placed(symbols: YaccProduction) -> None:
            checkpoint()
            place = Place(self._file, symbols.lineno(1))
            try:
                reduce(symbols)
            except KeyError as error:
                raise InputError(f"the domain has no {error} section", "Add it.", place) from None
            self._parsed.note(name, symbols[0], place)

        return placed

    def _add_section(self, symbols: YaccProduction) -> None:
        """Of two sections of one kind pyRDDLGym keeps the last. Here both count."""
        symbols[0] = sections = symbols[1]
        name, section = symbols[2]
        if name not in sections:
            sections[name] = section
        elif name == "cpfs":
            sections[name][1].extend(section[1])
        elif isinstance(section, list):
            sections[name] += section
        elif hasattr(section, "etype") or sections[name] != section:
            cause = f"{name.replace('_', '-')} is given twice"
            raise InputError(cause, "Remove one.", Place(self._file, symbols.lineno(2)))

    def _stray(self, token: LexToken) -> NoReturn:
        character = token.value[0]
        if character in "\0\ufffd":
            raise InputError("the file is not UTF-8 text", "Save it as UTF-8.", self._here())
        fixes = {"!": "Write ~ for not, and ~= for unequal.", "#": "Comments start with //."}
        cause = f"the character {character!r} is not RDDL"
        raise InputError(cause, fixes.get(character, "Remove or retype it."), self._here())

    def _unexpected(self, token: LexToken) -> NoReturn:
        if token is None:
            raise InputError("the file ends too early", "Close its brackets.", self._here())
        expected = self._parser.action[self._parser.state]
        if "DOUBLE" in expected and "INTEGER" not in expected and token.type == "INTEGER":
            fix = f"Write {token.value}.0."
        elif "SEMI" in expected:
            fix = "Is a ; or a bracket missing before it?"
        elif token.value in self._keywords and "IDENT" in expected:
            fix = "It is a reserved word; or is a bracket missing before it?"
        else:
            fix = "Check the brackets and separators before it."
        place = Place(self._file, token.lineno)
        raise InputError(f"'{token.value}' is not expected here", fix, place)
