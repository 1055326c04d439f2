"""One module per kind of result, each with `page(document) -> Page`."""

from __future__ import annotations

import importlib

from absel_verify.core.results import Document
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


def page_of(document: Document) -> Page:
    if document["kind"] not in KINDS:
        raise KeyError(document["kind"])
    page: Page = importlib.import_module(f"{__name__}.{document['kind']}").page(document)
    return page
