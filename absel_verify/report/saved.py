"""Reading the results that `--json` wrote."""

from __future__ import annotations

import json

import msgspec

from absel_verify.core.errors import InputError, Place
from absel_verify.core.files import PathLike, read_text
from absel_verify.core.results import RESULT_FORMAT, Document
from absel_verify.report.views import KINDS, kind_of, page_of

MAX_FILE_BYTES = 500_000_000
MERGED = "report"

_SAVE_ONE = "Save one with --json, as in absel-verify check MODEL --json > result.json."


class _Header(msgspec.Struct):
    format: int
    kind: str


class _Merged(msgspec.Struct):
    results: list[Document]


def read_documents(path: PathLike) -> list[Document]:
    """The results in a file, whole: with the keys that this version does not know too."""
    place = Place(str(path))
    try:
        document = json.loads(read_text(path, max_bytes=MAX_FILE_BYTES))
    except json.JSONDecodeError as error:
        place = Place(str(path), error.lineno)
        raise InputError(f"this is not valid JSON ({error.msg})", _SAVE_ONE, place) from None
    except RecursionError:
        raise _damaged("it is nested too deeply", place) from None
    try:
        documents = [document]
        if _kind(document, place) == MERGED:
            documents = msgspec.convert(document, _Merged).results
        for one in documents:
            if _kind(one, place) == MERGED:
                raise _damaged("a merged result holds another", place)
            page_of(one)
    except msgspec.ValidationError as error:
        raise _damaged(str(error), place) from None
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        if isinstance(error, InputError):
            raise
        raise _damaged(f"its parts do not fit together: {error!r}"[:200], place) from error
    return documents


def merged(documents: list[Document]) -> Document:
    return {"format": RESULT_FORMAT, "kind": MERGED, "results": documents}


def _kind(document: Document, place: Place) -> str:
    try:
        header = msgspec.convert(document, _Header)
    except msgspec.ValidationError:
        raise InputError("this is not a saved result", _SAVE_ONE, place) from None
    kind, version = kind_of(document), header.format
    if kind in ("certificate", "regress-baseline", "sensor-policy"):
        raise InputError(f"this is a {kind}, and not a saved result", _SAVE_ONE, place)
    if version != RESULT_FORMAT or kind not in (*KINDS, MERGED):
        cause = f"it is a '{kind}' result in format {version}, which this version cannot read"
        raise InputError(cause, "Upgrade.", place)
    return kind


def _damaged(cause: str, place: Place) -> InputError:
    return InputError(f"the result is damaged ({cause})", "Save it again.", place)
