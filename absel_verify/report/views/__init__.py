"""One module per kind of result, each with `page(result) -> Page`."""

from __future__ import annotations

import dataclasses
import importlib
import typing

from absel_verify.core.results import Document, Result
from absel_verify.report.page import Page

KINDS = (
    "audit",
    "check",
    "classify",
    "cost",
    "evaluate",
    "fit",
    "recheck",
    "regress",
    "reproduce",
    "suggest",
    "theorems",
)


def result_type(kind: str) -> type[Result] | None:
    """The struct that the view of this kind takes."""
    view = importlib.import_module(f"{__name__}.{kind}")
    return typing.get_type_hints(view.page).get("result")


def page_of(document: Document) -> Page:
    if document["kind"] not in KINDS:
        raise KeyError(document["kind"])
    page = importlib.import_module(f"{__name__}.{document['kind']}").page
    if not (struct := result_type(document["kind"])):
        return page(document)
    result = struct.from_dict(document)
    return dataclasses.replace(page(result), outcome=result.outcome)
