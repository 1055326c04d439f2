"""One module per kind of result, each with `page(result) -> Page`."""

from __future__ import annotations

import dataclasses
import importlib
import typing

from absel_verify.core.results import Document, Result
from absel_verify.report.page import Page

# A kind of result, after its subject if that is no model.
KINDS = (
    "agent.cost",
    "agent.suggest",
    "audit",
    "check",
    "classify",
    "cost",
    "evaluate",
    "fit",
    "log.classify",
    "log.cost",
    "log.suggest",
    "recheck",
    "regress",
    "reproduce",
    "select",
    "suggest",
    "theorems",
)


def kind_of(document: Document) -> str:
    return ".".join(str(document[key]) for key in ("subject", "kind") if key in document)


def page_of(document: Document) -> Page:
    """Raises `msgspec.ValidationError` if the document is not the result that its view takes."""
    if (kind := kind_of(document)) not in KINDS:
        raise KeyError(kind)
    page = importlib.import_module(f"{__name__}.{kind}").page
    result: Result = typing.get_type_hints(page)["result"].from_dict(document)
    return dataclasses.replace(page(result), outcome=result.outcome)
