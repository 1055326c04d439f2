"""Drawing the text of rules. Each list of options starts with the simplest, for shrinking."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from hypothesis import strategies as st
from hypothesis.vendor.pretty import RepresentationPrinter

from absel_verify.model.factored_mdp import Model
from absel_verify.model.spec.builder import build_model
from absel_verify.model.spec.writer import inline, yaml_text

T = TypeVar("T")

Description = dict[str, Any]  # plain data with the keys of a model file

# The number of values of each thing that a rule may read, by the text that reads it.
Pool = Mapping[str, int]


@functools.cache
def _below(count: int) -> st.SearchStrategy[int]:
    return st.sampled_from(range(count))


class Picker:
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def one(self, options: Sequence[T]) -> T:
        return options[self._draw(_below(len(options)))] if len(options) > 1 else options[0]

    def rarely(self, one_in: int) -> bool:
        return self.one(range(one_in)) == one_in - 1

    def some(self, options: Sequence[T]) -> list[T]:
        return [option for option in options if self.rarely(2)]

    def noise(self, size: int) -> str:
        """A draw that reads nothing."""
        if size == 1:
            return "0"
        fair = "bernoulli(1/2)" if size == 2 else f"uniform(range({size}))"
        return self.one([fair, fair, "bernoulli(1/3)"])

    def start(self, size: int, pool: Pool) -> int | str:
        form = self.one(["zero", "noise", "noise", "noise", "tied"])
        if form == "tied" and pool:
            return self.rule(size, pool)
        return 0 if form == "zero" else self.noise(size)

    def rule(self, size: int, pool: Pool, *, draws: bool = True) -> int | str:
        """A rule with values below `size`."""
        forms = ["zero", *["copy", "copy", "sum", "sum", "look-up", "idle"] * bool(pool)]
        forms += ["noise", *["noisy", "either"] * bool(pool)] * draws
        form = self.one(forms)
        if form in ("zero", "noise"):
            return 0 if form == "zero" else self.noise(size)
        first = self.one(list(pool))
        copy = first if pool[first] <= size else f"{first} % {size}"
        if form == "copy":
            return copy
        if form == "look-up":
            return f"{[self.one(range(size)) for _ in range(pool[first])]}[{first}]"
        if form == "noisy":
            return f"({first} + bernoulli(1/4)) % {size}"
        second = self.one([name for name in pool if name != first] or ["1"])
        if form == "sum":
            return f"({first} + {second}) % {size}"
        if form == "idle":
            return f"({first} + {size} * {second}) % {size}"
        return f"{self.noise(size)} if {second} else {copy}"


@dataclass(frozen=True, eq=False, repr=False)
class DrawnModel(Model):
    """A model that prints as the file that it was drawn as."""

    description: Description = field(default_factory=dict)

    def __repr__(self) -> str:
        return "# model file\n" + yaml_text(_flowing(self.description))

    def _repr_pretty_(self, printer: RepresentationPrinter, cycle: bool) -> None:
        for line in repr(self).splitlines():
            printer.break_()
            printer.text(line)
        printer.break_()


def drawn_model(description: Description) -> DrawnModel:
    description = {key: part for key, part in description.items() if part not in (None, {})}
    model = build_model(**description)
    parts = {part.name: getattr(model, part.name) for part in fields(model)}
    return DrawnModel(**parts, description=description)


def _flowing(description: Description) -> Description:
    """One line for each component, abstraction and the like."""

    def line(part: object) -> object:
        return inline(part) if isinstance(part, dict | list) else part

    return {
        key: {k: line(v) for k, v in part.items()} if isinstance(part, dict) else line(part)
        for key, part in description.items()
    }
