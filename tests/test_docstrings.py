"""Each public function says what it takes and gives, and has an example, for the reference."""

import importlib
import inspect
import re

import pytest

MODULES = ("", ".testing", ".strategies", ".learners")
PUBLIC = {
    f"{module.__name__}.{name}": item
    for module in (importlib.import_module(f"absel_verify{part}") for part in MODULES)
    for name in module.__all__
    if callable(item := getattr(module, name))
}


def omissions(item):
    text = inspect.getdoc(item) or ""
    if inspect.isclass(item):
        return [] if text and not text.startswith(f"{item.__name__}(") else ["a summary"]
    signature = inspect.signature(item)
    missing = [n for n in signature.parameters if not re.search(rf"^ +\**{n}:", text, re.MULTILINE)]
    gives = signature.return_annotation not in (None, "None")
    return missing + [part for part in ["Returns:"] * gives + [">>> "] if part not in text]


@pytest.mark.parametrize("name", PUBLIC)
def test_nothing_is_left_out(name):
    assert omissions(PUBLIC[name]) == []


def test_what_is_left_out_is_named():
    def half(a, b):
        """Args:
        a: one.
        """

    assert omissions(half)[-3:] == ["b", "Returns:", ">>> "]
