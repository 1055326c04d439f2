"""One module per kind of result, each with `page(result) -> Page`."""

from __future__ import annotations

import dataclasses
import importlib
import typing

from absel_verify.core.results import Document, Result
from absel_verify.report.page import Page

# A kind of result, and after it the subject if that is no model.
KINDS = (
    "audit",
    "check",
    "classify",
    "cost",
    "cost_agent",
    "evaluate",
    "fit",
    "recheck",
    "regress",
    "reproduce",
    "suggest",
    "suggest_agent",
    "theorems",
)


def kind_of(document: Document) -> str:
    return (
        f"{document['kind']}_{document['subject']}" if "subject" in document else document["kind"]
    )


def result_type(kind: str) -> type[Result] | None:
    """The struct that the view of this kind takes."""
    view = importlib.import_module(f"{__name__}.{kind}")
    return typing.get_type_hints(view.page).get("result")


def page_of(document: Document) -> Page:
    if (kind := kind_of(document)) not in KINDS:
        raise KeyError(kind)
    page = importlib.import_module(f"{__name__}.{kind}").page
    if not (struct := result_type(kind)):
        return page(document)
    result = struct.from_dict(document)
    return dataclasses.replace(page(result), outcome=result.outcome)
