"""Parsing the text of an expression into a Python syntax tree. Nothing is ever executed.

Names and literals are swapped for placeholders first, so that `pass` can be a word, `0.1` stays
exact, and a name in backticks can hold any character.
"""

from __future__ import annotations

import ast
import functools
import itertools
import re
import warnings

from absel_verify.core.errors import InputError
from absel_verify.model.expressions.limits import MAX_EXPRESSION_CHARACTERS, MAX_EXPRESSION_DEPTH
from absel_verify.model.expressions.numbers import from_decimal

KEYWORDS = frozenset({"and", "else", "for", "if", "in", "not", "or"})
_TRUTHS = {"True": 1, "true": 1, "False": 0, "false": 0}
_NAME = r"[^\W\d][\w\u0300-\u036f\u0900-\u0dff]*"
_TOKEN = re.compile(
    r"""(?P<quoted>'[^']*'|"[^"]*")|(?P<ticked>`[^`]*`)"""
    r"|(?P<number>(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)"
    rf"|(?P<name>{_NAME})"
)
_SLIPS = {
    r"(?<![=!<>])=(?!=)": "Compare with ==.",
    r"&|\||!(?!=)": "Write and, or, not.",
    r"\?": "Write a if condition else b.",
}


class NotAnExpression(InputError):
    pass


def names_in(text: str) -> list[str]:
    """What stands in `text` as a name, whether or not the text is an expression."""
    return [
        token["name"] or token[0][1:-1]
        for token in _TOKEN.finditer(text)
        if token["name"] or token["ticked"]
    ]


def is_plain_name(text: str) -> bool:
    """Whether `text` can stand in an expression without quotes or backticks."""
    return bool(re.fullmatch(_NAME, text)) and text not in KEYWORDS and text not in _TRUTHS


def with_index(text: str, index: int) -> str:
    """`text` with the family index `i` spelled out."""
    return _TOKEN.sub(lambda token: str(index) if token[0] == "i" else token[0], text)


def split_list(text: str) -> list[str]:
    """The entries of `a, min(b, c)`: split at the commas outside brackets and quotes."""
    entries, depth, begin = [], 0, 0
    for mark in re.finditer(r"""'[^']*'|"[^"]*"|`[^`]*`|[][(),]""", text):
        depth += (mark[0] in "([") - (mark[0] in ")]")
        if mark[0] == "," and depth <= 0:
            entries.append(text[begin : mark.start()])
            begin = mark.end()
    return [entry.strip() for entry in [*entries, text[begin:]] if entry.strip()]


def too_deep() -> InputError:
    return InputError(
        f"the expression is nested over the limit of {MAX_EXPRESSION_DEPTH} levels",
        "Use a table, sum(...) or locals.",
    )


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> ast.expr:
    if len(text) > MAX_EXPRESSION_CHARACTERS:
        raise InputError(
            f"the expression is over the limit of {MAX_EXPRESSION_CHARACTERS:,} characters",
            "Use a table or sum(...).",
        )
    leaves: list[ast.expr] = []

    def placeholder(token: re.Match[str]) -> str:
        word = token[0]
        if word in KEYWORDS:
            return word
        if token["number"]:
            leaves.append(ast.Constant(from_decimal(word.replace("_", ""))))  # type: ignore[arg-type]
        elif token["quoted"] or word in _TRUTHS:
            leaves.append(ast.Constant(_TRUTHS.get(word, word[1:-1])))
        else:
            leaves.append(ast.Name(word[1:-1] if token["ticked"] else word))
        return f" _{len(leaves) - 1} "

    source = _TOKEN.sub(placeholder, text).replace("\n", " ").strip()
    try:
        if "#" in source:
            raise SyntaxError("a stray #")
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval")
    except (RecursionError, MemoryError):
        raise too_deep() from None
    except (SyntaxError, ValueError):
        depths = itertools.accumulate((mark in "([{") - (mark in ")]}") for mark in source)
        if max(depths, default=0) > MAX_EXPRESSION_DEPTH:
            raise too_deep() from None
        raise not_an_expression(text) from None
    for node in list(ast.walk(tree)):
        for name, child in ast.iter_fields(node):
            if isinstance(child, list):
                child[:] = [_leaf(item, leaves) for item in child]
            else:
                setattr(node, name, _leaf(child, leaves))
    return tree.body


def not_an_expression(text: str) -> InputError:
    fixes = (fix for slip, fix in _SLIPS.items() if re.search(slip, text))
    fix = next(fixes, "Check its brackets and operators; docs/model-file.md lists what is allowed.")
    shown = text if len(text) <= 80 else text[:77] + "..."
    return NotAnExpression(f"cannot read the expression '{shown}'", fix)


def _leaf(node: object, leaves: list[ast.expr]) -> object:
    if isinstance(node, ast.Name) and re.fullmatch(r"_\d+", node.id):
        return leaves[int(node.id[1:])]
    return node
