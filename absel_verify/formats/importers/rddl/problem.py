"""What a domain and an instance declare together: objects, fluents, values and settings."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from absel_verify.core.errors import InputError, Place, near_name
from absel_verify.formats.importers.rddl.parsing import Block, Cpf, Fluent, Parsed, Parts
from absel_verify.model.expressions.limits import MAX_COMPONENTS
from absel_verify.model.expressions.numbers import Rounding, Value, from_decimal, is_number, show
from absel_verify.model.spec.located import blaming

Objects = tuple[str, ...]

STATE, ACTION, NON_FLUENT = "state-fluent", "action-fluent", "non-fluent"
OBSERVATION = "observ-fluent"
INTERMEDIATE = ("interm-fluent", "derived-fluent")
_UNPRIMED = (*INTERMEDIATE, OBSERVATION)
_NUMERIC = ("bool", "int", "real")
_TYPED_DIGITS = 12


def ground_name(name: str, objects: Objects) -> str:
    return f"{name}({','.join(objects)})" if objects else name


class RddlProblem:
    def __init__(self, parsed: Parsed) -> None:
        self.place, self.rounding = parsed.place, Rounding()
        self.domain = _only(parsed, "domain", parsed.files[0], "Name the domain file first.")
        self.instance = _only(parsed, "instance", parsed.files[-1], "Give one with --instance.")
        blocks = [*self._non_fluents(parsed), self.instance]
        self.types = self._types(blocks)
        self._members = {name: frozenset(objects) for name, objects in self.types.items()}
        self.objects = frozenset().union(*self.types.values())
        self.fluents: dict[str, Fluent] = {}
        for fluent in self.domain.pvariables:
            self._declare(fluent)
        self.cpfs: dict[str, Cpf] = {}
        for cpf in self.domain.cpfs[1]:
            self._define(cpf)
        self._given: dict[tuple[str, Objects], Value] = {}
        for block in blocks:
            self._assign(getattr(block, "init_non_fluent", ()), NON_FLUENT)
        self._assign(getattr(self.instance, "init_state", ()), STATE)
        horizon: Parts = [getattr(self.instance, "horizon", None)]
        self.endings = [*self.domain.terminals, *(h for h in horizon if hasattr(h, "etype"))]

    def error(self, part: object, cause: str, fix: str = "") -> InputError:
        return InputError(cause, fix, self.place(part))

    def of_kind(self, *kinds: str) -> Iterator[tuple[Fluent, Objects]]:
        """Each ground fluent of these kinds."""
        for fluent in self.fluents.values():
            if fluent.fluent_type in kinds:
                axes = [self.types[name] for name in fluent.param_types or ()]
                if math.prod(map(len, axes)) > MAX_COMPONENTS:
                    cause = f"'{fluent.name}' has over the limit of {MAX_COMPONENTS:,} groundings"
                    raise self.error(fluent, cause, "Use fewer objects.")
                yield from ((fluent, objects) for objects in itertools.product(*axes))

    def objects_of(self, name: str) -> Objects:
        if name not in self.types:
            raise InputError(f"unknown type '{name}'", near_name(name, self.types))
        return self.types[name]

    def types_with(self, text: str) -> frozenset[str]:
        """The types that have this object or enumerated value."""
        spellings = {text, text.removeprefix("@"), f"@{text}"}
        return frozenset(name for name, members in self._members.items() if members & spellings)

    def values_of(self, fluent: Fluent) -> tuple[Value, ...] | None:
        """None for a number, whose values its type does not tell."""
        return (0, 1) if fluent.range == "bool" else self.types.get(fluent.range)

    def place_of_rule(self, fluent: Fluent, objects: Objects) -> Place:
        return replace(self.place(self.cpfs[fluent.name]), part=ground_name(fluent.name, objects))

    def initial(self, fluent: Fluent, objects: Objects) -> Value:
        """The value that the instance gives, or else the default."""
        if (found := self._given.get((fluent.name, objects))) is not None:
            return found
        if fluent.default is None:
            cause = f"{ground_name(fluent.name, objects)} has no value"
            raise self.error(fluent, cause, "Give it one in the instance, or a default.")
        return self._typed(fluent, fluent.default, fluent)

    def exact(self, number: float) -> Value:
        """A decimal as it was typed. One with all the digits of a float was printed by a tool."""
        if not isinstance(number, float):
            return int(number)
        if math.isfinite(number) and float(f"{number:.{_TYPED_DIGITS}g}") == number:
            return from_decimal(repr(number))
        return self.rounding.exact(number)

    def literal(self, text: str, kind: str | None = None) -> str:
        """An object or enumerated value as it was declared; the @ may be left out or added."""
        known = self.objects if kind is None else self._members[kind]
        for spelling in (text, text.removeprefix("@"), f"@{text}"):
            if spelling in known:
                return spelling
        cause = f"'{text}' is not of type {kind}" if kind else f"unknown value '{text}'"
        raise InputError(cause, near_name(text, sorted(known)))

    def arguments(self, fluent: Fluent, given: Sequence[object]) -> Objects:
        kinds = fluent.param_types or ()
        if len(kinds) != len(given):
            cause = f"'{fluent.name}' takes {len(kinds)} arguments, not {len(given)}"
            raise InputError(cause, f"It is declared as {ground_name(fluent.name, kinds)}.")
        return tuple(map(self.literal, map(str, given), kinds))

    def _non_fluents(self, parsed: Parsed) -> list[Block]:
        blocks: dict[str, Block] = {}
        for block in parsed.blocks["non_fluents"]:
            other = blocks.get(block.name)
            if other and self.place(other).file == self.place(block).file:
                raise self.error(block, f"there are two blocks '{block.name}'", "Merge them.")
            blocks[block.name] = block
        if (name := getattr(self.instance, "non_fluents", None)) in blocks:
            return [blocks[name]]
        # Published instances misname their one block, and pyRDDLGym does not mind.
        if len(blocks) == 1 or name is None or hasattr(self.instance, "init_non_fluent"):
            return list(blocks.values())[: len(blocks) == 1]
        fix = near_name(name, blocks) or "Put it in the instance file."
        raise self.error(self.instance, f"there is no non-fluents block '{name}'", fix)

    def _types(self, blocks: Sequence[Block]) -> dict[str, Objects]:
        types: dict[str, Objects] = {}
        for declared in self.domain.types:
            name, kind = declared
            if name in types:
                raise self.error(declared, f"the type '{name}' is declared twice", "Remove one.")
            types[name] = () if kind == "object" else tuple(kind)
            if len(set(types[name])) < len(types[name]):
                raise self.error(declared, f"a value of '{name}' is listed twice", "Remove one.")
        for listing in itertools.chain(*(getattr(block, "objects", ()) for block in blocks)):
            name, objects = listing
            if name not in types:
                fix = f"{near_name(name, types)} Is it an instance of {self.domain.name}?"
                raise self.error(listing, f"unknown type '{name}'", fix.strip())
            if len(set(objects)) < len(objects):
                raise self.error(listing, f"an object of '{name}' is listed twice", "Remove one.")
            types[name] = tuple(dict.fromkeys([*types[name], *objects]))
        for declared in self.domain.types:
            if not types[declared[0]]:
                cause = f"the type '{declared[0]}' has no objects"
                raise self.error(declared, cause, "List them in the instance.")
        return types

    def _declare(self, fluent: Fluent) -> None:
        name = fluent.name
        if self.fluents.setdefault(name, fluent) is not fluent:
            raise self.error(fluent, f"'{name}' is declared twice", "Rename one of them.")
        if fluent.range == "real" and fluent.fluent_type in (STATE, ACTION, OBSERVATION):
            cause = f"the {fluent.fluent_type} '{name}' is real-valued"
            fix = "Only finite domains can be decided. Make it an enumerated type or a bounded int."
            raise self.error(fluent, cause, fix)
        for kind in [*(fluent.param_types or ()), *[fluent.range] * (fluent.range not in _NUMERIC)]:
            if kind not in self.types:
                raise self.error(fluent, f"unknown type '{kind}'", near_name(kind, self.types))

    def _define(self, cpf: Cpf) -> None:
        head, parameters = cpf.pvar[1]
        fluent = self._fluent(head.removesuffix("'"), cpf)
        if fluent.fluent_type not in ((STATE,) if head.endswith("'") else _UNPRIMED):
            fix = "Write x' for a state-fluent, and x for an interm-fluent or observ-fluent."
            raise self.error(cpf, f"{head} cannot have a cpf", fix)
        if len(parameters or ()) != (count := len(fluent.param_types or ())):
            raise self.error(cpf, f"'{fluent.name}' takes {count} arguments", "Name each as ?x.")
        if len(set(parameters or ())) < count:
            raise self.error(cpf, f"{head} names a parameter twice", "Give each its own name.")
        if self.cpfs.setdefault(fluent.name, cpf) is not cpf:
            raise self.error(cpf, f"{head} has two cpfs", "Remove one.")

    def _fluent(self, name: str, where: object) -> Fluent:
        if name not in self.fluents:
            raise self.error(where, f"unknown fluent '{name}'", near_name(name, self.fluents))
        return self.fluents[name]

    def _assign(self, assignments: Parts, kind: str) -> None:
        for assignment in assignments:
            (name, given), value = assignment
            fluent = self._fluent(name, assignment)
            if fluent.fluent_type != kind:
                cause = f"'{name}' is not a {kind}"
                raise self.error(assignment, cause, f"It is declared as a {fluent.fluent_type}.")
            with blaming(self.place(assignment)):
                key = name, self.arguments(fluent, given or ())
            value = self._typed(fluent, value, assignment)
            if self._given.setdefault(key, value) != value:
                cause = f"{ground_name(*key)} is set twice, to different values"
                raise self.error(assignment, cause, "Remove one of them.")

    def _typed(self, fluent: Fluent, given: str | float, where: object) -> Value:
        with blaming(self.place(where)):
            if fluent.range not in _NUMERIC:
                return self.literal(str(given), fluent.range)
            value = given if isinstance(given, str) else self.exact(given)
        fits = {"bool": value in (0, 1), "int": type(value) is int, "real": is_number(value)}
        if not fits[fluent.range]:
            cause = f"'{fluent.name}' cannot be {show(given)}"
            raise self.error(where, cause, f"Give it a finite value of type {fluent.range}.")
        return value


def _only(parsed: Parsed, kind: str, file: str, fix: str) -> Block:
    blocks = parsed.blocks[kind]
    if not blocks:
        raise InputError(f"there is no {kind} block", fix, Place(file))
    in_file = [block for block in blocks if parsed.place(block).file == file] or blocks
    if len(in_file) > 1:
        raise InputError(f"there are two {kind} blocks", "Keep one.", parsed.place(in_file[1]))
    return in_file[0]
