"""Writing a Coq file that a person can read, and in which no name of the user's can become code.

A name appears only as a string literal, or as the letters and digits of an identifier.
"""

from __future__ import annotations

import copy
import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from absel_verify.certificates.format import exact_text
from absel_verify.model.expressions.numbers import Number, Probability, Value
from absel_verify.model.factored_mdp import Model

_LONGEST_STRING, _LONGEST_IDENTIFIER = 200, 40
_LONGEST_LIST = 100  # Coq reads a long list slowly, and a very long one overflows its stack
_WIDTH = 96


def quoted(text: str) -> str:
    """A string literal in ASCII. Different texts give different literals."""
    plain = text.encode("unicode_escape").decode("ascii")
    if len(plain) > _LONGEST_STRING:
        plain = f"{plain[:_LONGEST_STRING]}...{hashlib.sha256(plain.encode()).hexdigest()}"
    return '"{}"%string'.format(plain.replace('"', '""'))


def fraction_term(number: Number | Probability) -> str:
    top, _, bottom = exact_text(number).partition("/")
    return f"frac {f'({top})' if top.startswith('-') else top} {bottom or 1}"


class CoqFile:
    """Each term is defined once and then named, since Coq reads many small terms best."""

    def __init__(self, model: Model) -> None:
        self._imports: dict[str, None] = {}
        self._lines: list[str] = []
        self._names: dict[tuple[str, str], str] = {}
        self._taken: set[str] = set()
        self.theorems: dict[str, str] = {}  # statements, by name
        self.say("The model that this file is about. Its hash is the one that reports show.")
        self.add(f"Definition model_name := {quoted(model.name)}.")
        self.add(f"Definition model_hash := {quoted(model.summary.hash)}.")

    def needs(self, module: str) -> None:
        self._imports[module] = None

    def add(self, line: str) -> None:
        self._lines.append(line)

    def say(self, remark: str) -> None:
        """A comment. It must not hold any of the user's text."""
        self.add(f"\n(* {remark} *)")

    def define(self, term: str, kind: str, prefix: str = "t", name: str = "") -> str:
        """An identifier for `term`, made of `prefix` and what is plain in `name`."""
        if (term, kind) not in self._names:
            plain = "_".join(re.findall(r"[A-Za-z0-9]+", name))[:_LONGEST_IDENTIFIER]
            chosen = f"{prefix}_{plain}"
            if not plain or chosen in self._taken:
                chosen = f"{prefix}{len(self._names)}{f'_{plain}' * bool(plain)}"
            self._taken.add(chosen)
            self._names[term, kind] = chosen
            self.add(f"Definition {chosen} : {kind} := {term}.")
        return self._names[term, kind]

    def listed(self, items: Iterable[str], kind: str) -> str:
        """A list whose items have the type `kind`."""
        terms = list(items)
        if len(terms) > _LONGEST_LIST:
            parts = (terms[k : k + _LONGEST_LIST] for k in range(0, len(terms), _LONGEST_LIST))
            named = [self.define(self.listed(part, kind), f"list ({kind})") for part in parts]
            return f"(concat {self.listed(named, f'list ({kind})')})"
        if sum(map(len, terms)) <= _WIDTH or max(map(len, terms)) < _WIDTH / 4:
            return f"[{'; '.join(terms)}]"
        return "[\n  {}]".format(";\n  ".join(terms))

    def law(self, kind: str, pairs: Iterable[tuple[str, Probability]]) -> str:
        """Weights of terms of the type `kind`, in the form that Coq reads fastest."""
        terms = (f"@weighs ({kind}) {x}{fraction_term(w).removeprefix('frac')}" for x, w in pairs)
        return self.listed(terms, f"{kind} * Qc")

    def number(self, number: Number | Probability) -> str:
        return self.define(fraction_term(number), "Qc", "q", _spoken(number))

    def value(self, item: Value) -> str:
        if isinstance(item, tuple):
            return self.define(f"list_of {self.listed(map(self.value, item), 'value')}", "value")
        if isinstance(item, str):
            return self.define(f"Word {quoted(item)}", "value", "w", item)
        return self.define(f"Number ({fraction_term(item)})", "value", "n", _spoken(item))

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If the block raises, the file is as it was before."""
        before = {name: copy.copy(part) for name, part in vars(self).items()}
        try:
            yield
        except Exception:
            vars(self).update(before)
            raise

    def prove(self, name: str, claim: str, by: str) -> None:
        """`by` proves `claim` from one more argument: that a checker answers true."""
        self.conclude(name, claim, f"refine ({by} _). vm_cast_no_check (eq_refl true).")

    def conclude(self, name: str, claim: str, proof: str) -> None:
        self.add(f"Theorem {name} : {claim}.")
        self.add(f"Proof. {proof} Qed.")
        self.theorems[name] = " ".join(claim.split())

    @property
    def source(self) -> str:
        # One term that mentions all theorems is far quicker to trace than each by itself.
        lines = [
            "From Coq Require String.",
            "Import String.StringSyntax.",
            "Delimit Scope string_scope with string.",
            f"From AbselVerify Require Import {' '.join(self._imports)}.",
            *self._lines,
            f"\nDefinition all_theorems := ({', '.join(self.theorems)}).",
            "Print Assumptions all_theorems.\n",
        ]
        return "\n".join(lines)


def _spoken(number: Number | Probability) -> str:
    text = exact_text(number)
    return text.replace("-", "minus ").replace("/", " over ") if len(text) < 12 else ""
