"""Pages as JUnit XML: a suite for each result, and a case for each abstraction or check."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree import ElementTree

from absel_verify.core.results import Document
from absel_verify.report.documents import origin, printable
from absel_verify.report.page import Case, Tone
from absel_verify.report.views import page_of

# JUnit knows no "undecided"; skipped at least does not read as a pass.
_ELEMENTS = {Tone.BAD: "failure", Tone.UNDECIDED: "skipped", Tone.NEUTRAL: "skipped"}


def render(documents: Sequence[Document]) -> str:
    pages = [page_of(document) for document in documents]
    every = [case for page in pages for case in page.cases]
    root = ElementTree.Element("testsuites", _counts(every), name="absel-verify")
    del root.attrib["skipped"]  # Jenkins's schema has it on each suite only
    for page, document in zip(pages, documents, strict=True):
        suite = ElementTree.SubElement(root, "testsuite", _counts(page.cases), name=page.title)
        properties = ElementTree.SubElement(suite, "properties")
        for name, fact in origin(document):
            ElementTree.SubElement(properties, "property", name=name.lower(), value=fact)
        for case in page.cases:
            test = ElementTree.SubElement(suite, "testcase", name=case.name, classname=page.title)
            tag = _ELEMENTS.get(case.tone)
            outcome = ElementTree.SubElement(test, tag or "system-out")
            outcome.attrib.update({"message": case.message} if tag else {})
            outcome.text = f"{case.message}\n{case.detail}".strip()
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    return printable(f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n')


def _counts(cases: Sequence[Case]) -> dict[str, str]:
    tags = [_ELEMENTS.get(case.tone) for case in cases]
    counts = len(tags), tags.count("failure"), 0, tags.count("skipped")
    return dict(zip(("tests", "failures", "errors", "skipped"), map(str, counts), strict=True))
