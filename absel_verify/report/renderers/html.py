"""Pages as one HTML file that needs nothing else, and as a fragment for Jupyter."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jinja2

from absel_verify.core.results import Document
from absel_verify.report.documents import merged_decision, origin, printable
from absel_verify.report.views import page_of


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("absel_verify.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda item: type(item).__name__
    return environment.get_template(name)


def _rendered(name: str, documents: Sequence[Document]) -> str:
    pages = [page_of(document) for document in documents]
    results = list(zip(pages, map(origin, documents), strict=True))
    return printable(_template(name).render(results=results, decision=merged_decision(pages)))


def render(documents: Sequence[Document]) -> str:
    return _rendered("file.html", documents)


def render_fragment(document: Document) -> str:
    return _rendered("results.html", [document])
